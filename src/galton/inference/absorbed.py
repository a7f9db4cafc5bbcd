"""Leverages and CR2 for a fit with absorbed effects, as its dummies would give them."""

from __future__ import annotations

import numpy as np
import scipy

from galton.absorbed.dummies import Dummies, WithinEstimate
from galton.absorbed.levels import Levels
from galton.absorbed.projection import Projection
from galton.absorbed.within import Within
from galton.inference.bias_reduced import Span, require_room, spanned
from galton.inference.sandwich import Leveraged, leveraged
from galton.linalg.covariance import Covariance
from galton.sources.local import in_memory
from galton.sources.source import Source


@leveraged.register
def _(estimate: WithinEstimate) -> Source[Leveraged]:
    blocks = estimate.likelihood.blocks.gather(lambda block: block)
    parts = np.split(estimate.dummies.leverages, np.cumsum([len(block) for block in blocks[:-1]], dtype=int), axis=1)
    return in_memory([Leveraged(block, *part) for block, part in zip(blocks, parts, strict=True)])


@spanned.register
def _(estimate: WithinEstimate) -> Span:
    """Effects that lie within clusters never become columns, but for one cluster at a time under unequal weights."""
    dummies, family, block = estimate.dummies, estimate.likelihood.family, estimate.dummies.block
    nested = np.array([marks.all() for marks in dummies.confined(np.asarray(block.clusters)[:, 0])])
    width = len(dummies.within.columns) + int(np.sum(dummies.levels.sizes, where=~nested))
    require_room(len(block), width, " and effects that span clusters")
    # The projection's own weights are one small step behind, which would hide the directions that have no residual.
    eta = np.concatenate(estimate.likelihood.blocks.gather(lambda run: run.predictor(estimate.working)))
    weights = block.weighted(family.working_weights(block.y, eta))
    shared = _shared(dummies, nested, weights).T
    if not nested.any() or (family.least_squares and not np.ptp(block.weighted_once(np.ones(len(block))))):
        return Span(shared)

    def local(rows: np.ndarray) -> np.ndarray:
        present, roots = np.unique(places := dummies.places[:, rows][nested]), np.sqrt(weights[rows])[:, None]
        require_room(len(rows), len(present), " and effects in one cluster")
        marks = (places[:, :, None] == present).any(axis=0) * roots
        return np.asarray(scipy.linalg.orth(marks / np.linalg.norm(marks, axis=0), 1e-10) / roots)

    return Span(shared, local)


def _shared(dummies: Dummies, nested: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An orthonormal basis, under the weights, for what the columns and the other effects add to the nested ones."""
    levels, places = dummies.levels, dummies.places[~nested]
    marks = np.zeros((len(present := np.unique(places)), len(weights)))
    marks[present.searchsorted(places), np.arange(len(weights))] = 1.0
    marks /= np.sqrt(marks @ weights)[:, None]
    own = Covariance.inverse_of(dummies.information).root.T @ dummies.within.columns
    columns, rank = np.vstack([own, marks]), len(own) + dummies.projection.rank
    if len(chosen := np.flatnonzero(nested).tolist()):
        inner = Levels([levels.codes[at] for at in chosen], [levels.sizes[at] for at in chosen], levels.threads)
        within = Within.of(Projection(inner, weights), columns)
        columns, rank = within.columns, rank - within.projection.rank
    values, vectors = np.linalg.eigh((columns * weights) @ columns.T)
    kept = slice(len(values) - rank, None)
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ columns)
