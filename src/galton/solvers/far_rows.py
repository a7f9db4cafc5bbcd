"""Where a row's loss is bounded, giving up the rows that lie far out in a column can make a higher peak."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from galton.devices import on_host
from galton.errors import ConvergenceError
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood

FAR = 2.0  # standard deviations, which a code in up to a fifth of the rows exceeds
DOMINANT = 0.75  # of a column's variance. In a normal one, such rows hold a quarter
DEPTH = 3  # screenings, since a larger code hides a smaller
FEW = 4  # columns, whose far rows are also tried apart from the others'


class FarRowsOverflow(ConvergenceError):
    """The fit without them is likelier than any peak, but no climb can start from it."""

    def __str__(self) -> str:
        return (
            "The likelihood is highest where rows that lie far out in a predictor have infinite means. If they hold a "
            "code for a missing value, mark it as missing. Otherwise use the column's logarithm, or cap it."
        )


@dataclass(frozen=True, eq=False)
class Ranges:
    """Of the values that are not far, in some dense columns."""

    columns: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __getitem__(self, marks: np.ndarray) -> Ranges:
        return Ranges(self.columns[marks], self.low[marks], self.high[marks])

    def inside(self, block: Block) -> tuple[np.ndarray, Any]:
        values = block.design.dense[:, self.columns]
        return values, (values >= self.low) & (values <= self.high)

    def near(self, block: Block) -> np.ndarray:
        return self.inside(block)[1].all(axis=1)

    def keep(self, block: Block) -> Block:
        return block.keep(self.near(block))


def without_far_rows(likelihood: Likelihood) -> Iterator[Likelihood]:
    return (likelihood.over(likelihood.source.map(each.keep).cache()) for each in near_ranges(likelihood))


def near_ranges(likelihood: Likelihood) -> Iterator[Ranges]:
    """One for each set of rows that a peak may give up, which is never most of them."""
    if likelihood.family.convex:
        return
    endless, seen = np.full(likelihood.basis.layout.n_dense, np.inf), set()
    ranges = Ranges(np.arange(len(endless)), -endless, endless)
    for _ in range(DEPTH):
        if not (narrowed := _narrowed(likelihood, ranges)):
            return
        ranges = narrowed
        alone = np.eye(min(len(ranges.columns), FEW), len(ranges.columns), dtype=bool)
        for some in (ranges, *map(ranges.__getitem__, np.vstack([alone, ~alone]))):
            weight, which = _signature(likelihood, some) if len(some.columns) else (0.0, 0.0)
            if 2 * weight > likelihood.totals.weight and which not in seen:
                seen.add(which)
                yield some


def _signature(likelihood: Likelihood, ranges: Ranges) -> tuple[float, float]:
    """The near rows' weight, and a sum that tells one set of them from another."""

    def of_block(block: Block) -> tuple[float, float]:
        near = 1.0 * ranges.near(block)
        return block.total(near), block.total(near * np.sin(block.design.dense).sum(axis=1))

    return likelihood.source.reduce(of_block)


def _narrowed(likelihood: Likelihood, ranges: Ranges) -> Ranges | None:
    """With the most dominated columns first. None if no value within them is far."""
    cells = likelihood.source.map(lambda block: (block, *ranges.inside(block)))

    def total(of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return cells.reduce(lambda cell: on_host(cell[0].weighted(of(cell[1]) * cell[2]).sum(axis=0)))

    mean = total(lambda values: values) / (weight := total(np.ones_like))
    limit = FAR**2 * (squares := total(lambda values: np.square(values - mean))) / weight
    held = total(lambda values: (square := np.square(values - mean)) * (square > limit))
    if not (dominated := held > DOMINANT * squares).any():
        return None

    def near_ends(cell: tuple[Block, np.ndarray, np.ndarray]) -> np.ndarray:
        near = cell[2] & (np.square((values := cell[1]) - mean) <= limit)
        return np.array([on_host(np.where(near, v, -np.inf).max(axis=0, initial=-np.inf)) for v in (-values, values)])

    ends: np.ndarray = cells.reduce(near_ends, np.maximum)
    low, high = -ends[0], ends[1]
    if not (dominated := dominated & (low < high)).any():  # the others are rare levels' dummies
        return None
    narrowed = Ranges(ranges.columns, np.where(dominated, low, ranges.low), np.where(dominated, high, ranges.high))
    order = np.argsort(-held / np.where(dominated, squares, np.inf), kind="stable")
    return narrowed[order[np.isfinite(narrowed.low[order])]]
