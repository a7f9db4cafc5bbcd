"""Where a row's loss is bounded, giving up the rows that lie far out in a column can make a higher peak."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from galton.devices import on_host
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood

FAR = 2.0  # standard deviations, which a code in up to a fifth of the rows exceeds
DOMINANT = 0.75  # of a column's variance. In a normal one, such rows hold a quarter


def without_far_rows(likelihood: Likelihood) -> Likelihood | None:
    """None if there are none, or if they are most of the rows."""
    if (near := near_rows(likelihood)) is None:
        return None
    rest = likelihood.over(likelihood.source.map(lambda block: block.keep(near(block))).cache())
    return rest if 2 * rest.totals.weight > likelihood.totals.weight else None


def near_rows(likelihood: Likelihood) -> Callable[[Block], np.ndarray] | None:
    """What marks the others. None if no row is far, or the likelihood has only one peak."""
    if likelihood.family.convex:
        return None
    source, weight = likelihood.source, likelihood.totals.weight

    def summed(block: Block, values: np.ndarray) -> np.ndarray:
        return on_host(block.weighted(values).sum(axis=0))

    mean = source.reduce(lambda block: summed(block, block.design.dense)) / weight
    squares = source.map(lambda block: (block, np.square(block.design.dense - mean)))
    variance = squares.reduce(lambda pair: summed(*pair)) / weight
    limit = FAR**2 * variance
    held = squares.reduce(lambda pair: summed(pair[0], pair[1] * (pair[1] > limit))) / weight
    if not len(columns := np.flatnonzero(held > DOMINANT * variance)):
        return None

    def is_near(block: Block) -> np.ndarray:
        return np.square(block.design.dense[:, columns] - mean[columns]) <= limit[columns]

    def near_ends(block: Block) -> np.ndarray:
        values, near = block.design.dense[:, columns], is_near(block)
        return np.array([on_host(np.where(near, v, -np.inf).max(axis=0, initial=-np.inf)) for v in (values, -values)])

    ends: np.ndarray = source.reduce(near_ends, np.maximum)
    varies = ends.sum(axis=0) > 0  # else it is a rare level's dummy
    return (lambda block: (is_near(block) | ~varies).all(axis=1)) if varies.any() else None
