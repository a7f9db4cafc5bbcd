"""Heteroskedasticity-consistent and clustered covariances, as R's sandwich package defines them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError, note
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.design import Design, csr
from galton.linalg.gram import Gram
from galton.objectives.likelihood import Likelihood
from galton.solvers.estimate import Estimate

PINNED = 1e-9  # a leverage this close to one is one
Sums = tuple[np.ndarray, Any]  # cluster keys, and each one's summed score as a row of a dense or CSR matrix


def bread(estimate: Estimate) -> Covariance:
    """The inverse of the expected information, in the working basis."""
    assert estimate.information is not None
    return Covariance.inverse_of(estimate.information)


def leverages(estimate: Estimate, inverse: Covariance, block: Block) -> np.ndarray:
    weight = estimate.likelihood.family.terms(block.y, block.predictor(estimate.working), "expected")[2]
    assert weight is not None
    return block.weighted(weight) * inverse.of_rows(block.design)


def _scores(likelihood: Likelihood, coef: np.ndarray, block: Block) -> np.ndarray:
    return block.weighted(likelihood.family.terms(block.y, block.predictor(likelihood.family.shaped(coef)), None)[1])


def _residual_df(likelihood: Likelihood, name: str) -> int:
    if (df := likelihood.totals.n_rows - likelihood.width) <= 0:
        raise DataError(f"{name} standard errors are undefined: the model leaves no residual degrees of freedom.")
    return df


def _seen(design: Design, along: np.ndarray | None) -> Design:
    return design if along is None else Design.of(design.times(along))


def heteroskedastic(estimate: Estimate, kind: str, along: np.ndarray | None = None) -> Covariance:
    """With `along`, which is the bread times some combinations of coefficients, the covariance of those alone."""
    likelihood, inverse = estimate.likelihood, bread(estimate)
    exponent = {"HC2": 0.5, "HC3": 1.0}.get(kind)

    def summarise(block: Block) -> tuple[Gram, int]:
        scores, n_pinned = _scores(likelihood, estimate.working, block), 0
        if exponent:
            room = 1 - leverages(estimate, inverse, block)
            scores, n_pinned = scores / room**exponent, int(np.count_nonzero(room < PINNED))
        return likelihood.family.outer_scores(_seen(block.design, along), scores), n_pinned

    meat, n_pinned = likelihood.blocks.reduce(summarise)
    if n_pinned:
        raise DataError(
            f"{kind} is undefined here: {n_pinned:,} {'row has' if n_pinned == 1 else 'rows have'} a leverage of one, "
            "as when a level occurs only once. Use HC0 or HC1, or leave those rows out (see influence())."
        )
    inflation = likelihood.totals.n_rows / _residual_df(likelihood, kind)
    outer = inverse if along is None else Covariance(np.eye(along.shape[1]))
    return _sandwich(outer, meat @ outer.root, meat.diagonal()).scaled(inflation if kind == "HC1" else 1)


def clustered(
    estimate: Estimate, names: Sequence[str], along: np.ndarray | None = None
) -> tuple[Covariance, list[int]]:
    """The covariance, and the number of clusters each way. Two ways are first + second - intersection."""
    likelihood = estimate.likelihood
    outer = bread(estimate) if along is None else Covariance(np.eye(along.shape[1]))
    meat_root, diagonal, counts = np.zeros_like(outer.root), np.zeros(len(outer.root)), []
    for ways, sign in [((0,), 1)] if len(names) == 1 else [((0,), 1), ((1,), 1), ((0, 1), -1)]:
        summarise = partial(_cluster_sums, likelihood, estimate.working, along, ways)
        keys, sums = _compact(likelihood.blocks.reduce(summarise, _merge_sums))
        if len(keys) < 2:
            raise DataError(f"Clustered standard errors need at least two clusters, but {names[ways[0]]} has only one.")
        factor = sign * len(keys) / (len(keys) - 1)
        # A large factor's own block of the meat is dense, and must never be formed.
        meat_root += factor * ((sums.T @ sums) @ outer.root if outer.extra is None else sums.T @ (sums @ outer.root))
        diagonal += factor * (sums * sums).sum(axis=0)
        counts.append(len(keys))
    least_squares = likelihood.family.least_squares
    inflation = (likelihood.totals.n_rows - 1) / _residual_df(likelihood, "Clustered")
    covariance = _sandwich(outer, meat_root, diagonal).scaled(inflation if least_squares else 1)
    if along is None and len(names) > 1 and (likelihood.basis.covariance(covariance).variances() < 0).any():
        note("Two-way clustering gave a negative variance, as it can with few clusters. That standard error is NaN.")
    return covariance, counts[:2]


def _cluster_sums(
    likelihood: Likelihood, coef: np.ndarray, along: np.ndarray | None, ways: tuple[int, ...], block: Block
) -> list[Sums]:
    from scipy import sparse

    assert block.clusters is not None
    keys = block.clusters[:, ways[0]].astype(np.int64)
    distinct, places = _distinct(keys if len(ways) == 1 else (keys << 32) | block.clusters[:, ways[1]])
    design = _seen(block.design, along)
    scores = _scores(likelihood, coef, block).reshape(len(block), likelihood.family.n_predictors)
    parts = [_summed_design(places, len(distinct), score, design) for score in scores.T]
    return [(distinct, np.hstack(parts) if design.sparse is None else sparse.hstack(parts, format="csr"))]


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, without sorting where the keys are small."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _summed_design(places: np.ndarray, n_places: int, weights: np.ndarray, design: Design) -> Any:
    """Summed as it is stored, and only then laid out as a plain matrix."""
    summed = partial(_summed, places, n_places, weights)
    dense = summed(design.dense)
    if design.layout.ones:
        dense = np.column_stack([np.bincount(places, weights, n_places), dense])
    layout = replace(design.layout, ones=False, n_dense=dense.shape[1])
    if design.sparse is None:
        return Design(layout, dense).to_array()
    return Design(layout, dense, summed(design.sparse).tocsr()).to_csr()


def _summed(places: np.ndarray, n_places: int, weights: np.ndarray, rows: Any) -> Any:
    return csr(np.ascontiguousarray(weights), places, np.arange(len(places) + 1), n_places).T @ rows


def _merge_sums(left: list[Sums], right: list[Sums]) -> list[Sums]:
    """Clusters span blocks. Compacting only when the backlog has doubled keeps the work linear."""
    left += right
    return [_compact(left)] if sum(len(keys) for keys, _ in left) > 3 * len(left[0][0]) + 100_000 else left


def _compact(pending: list[Sums]) -> Sums:
    from scipy import sparse

    if len(pending) == 1:
        return pending[0]
    keys, parts = zip(*pending, strict=True)
    distinct, places = _distinct(np.concatenate(keys))
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    return distinct, _summed(places, len(distinct), np.ones(len(places)), rows)


def _sandwich(inverse: Covariance, meat_root: np.ndarray, meat_diagonal: np.ndarray) -> Covariance:
    """B M B for B = root root' + diag(extra), from M root and M's diagonal."""
    values, vectors = np.linalg.eigh(inverse.root.T @ meat_root)
    values[np.abs(values) < 1e-14 * np.abs(values).max(initial=0.0)] = 0.0
    root = inverse.root @ (vectors * np.sqrt(np.abs(values)))
    signs = np.where(values < 0, -1.0, 1.0) if (values < 0).any() else None
    if (extra := inverse.extra) is None:
        return Covariance(root, None, signs)
    remainder = extra * (extra * meat_diagonal + 2 * (meat_root * inverse.root).sum(axis=1))
    return Covariance(root, remainder, signs, inexact=extra > 0)
