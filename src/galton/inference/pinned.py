"""What a clustered sandwich can't see: whatever the model fits within one cluster, whose residuals it then cancels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy

from galton.inference.sandwich import bread, negligible
from galton.linalg.basis import Basis
from galton.linalg.block import Block, stack
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Curvature
from galton.solvers.estimate import Estimate

Keys = Callable[[Block], np.ndarray]
SLACK = 1e-10


def pinned_part(estimate: Estimate, sandwich: Covariance, keys_of: Keys) -> Covariance | None:
    """The part of the bread that comes from such directions; None if the sandwich plainly has none.

    They are those that stay in the design's span when each cluster's rows are multiplied by an arbitrary number.
    """
    if estimate.likelihood.n_effects > 0 and (confined := _confined_part(estimate, keys_of)) is not None:
        return confined
    full_rank = sandwich.root.any(axis=0).all()
    if full_rank and sandwich.extra is None:
        return None
    inverse = bread(estimate)
    if (
        full_rank
        and sandwich.extra is not None
        and inverse.extra is not None
        and not (np.abs(sandwich.extra) < negligible(estimate) * inverse.extra).any()
    ):
        return None
    plain, once, twice = (_multiplied(estimate, keys_of, power) for power in (0, 1, 2))
    information = plain.factorise() or estimate.information  # the fit's own may be a small step behind
    assert information is not None
    inverse = Covariance.inverse_of(information)
    root, moved = inverse.root, once @ inverse.root
    outside, directions = np.linalg.eigh(root.T @ (twice @ root) - moved.T @ information.solve(moved))
    if (extra := inverse.extra) is not None:
        extra = extra * (twice.diagonal() * extra - np.square(once.diagonal() * extra) < SLACK)
    return Covariance(root @ directions[:, outside < SLACK], extra)


def _confined_part(estimate: Estimate, keys_of: Keys) -> Covariance | None:
    """For columns that are zero outside one cluster, as when one state is treated. Absorbing effects spreads them."""
    likelihood = estimate.likelihood
    first = next(iter(likelihood.source))[:1000]
    if all(len(np.unique(keys_of(first)[column != 0])) > 1 for column in first.design.to_array().T):
        return None
    block, within = (stack(source.gather(lambda run: run)) for source in (likelihood.source, likelihood.blocks))
    keys = keys_of(block)
    columns = [column for column in block.design.to_array().T if column.any() and not np.ptp(keys[column != 0])]
    if not columns or estimate.information is None:
        return None
    if likelihood.n_nested:
        columns += [keys == keys[np.abs(column).argmax()] for column in columns]
    rows = np.flatnonzero(np.any(columns, axis=0))
    within, chosen = within[rows], np.column_stack(columns)[rows]
    weights = likelihood.family.working_weights(within.y, within.predictor(estimate.working))
    roots = np.sqrt(within.weighted(weights))[:, None]
    basis = scipy.linalg.orth(roots * chosen / (np.abs(chosen).max(axis=0, initial=0.0) + 1e-300))
    return Covariance(estimate.information.solve(within.design.transposed_times(roots * basis)))


def _multiplied(estimate: Estimate, keys_of: Keys, power: int) -> Curvature:
    def multiply(block: Block) -> Block:
        keys = keys_of(block)
        arbitrary = 1 + ((keys & 0xFFFFFFFF) * 0.6180339887498949 + (keys >> 32) * 0.4142135623730951) % 1
        return replace(block, weights=block.weighted(arbitrary**power))

    basis = Basis.plain(estimate.likelihood.basis.working_layout)
    likelihood = replace(estimate.likelihood, source=estimate.likelihood.blocks.map(multiply), basis=basis)
    curvature = replace(estimate, likelihood=likelihood).objective.at(estimate.parameters, "expected").curvature
    assert curvature is not None
    return curvature
