"""The unit of every pass: some rows of the design, with their response, weights and offset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from galton.linalg.design import Design


class Places(NamedTuple):
    """Where in the input some rows are, that no longer follow its order."""

    rows: np.ndarray
    n_input: int


@dataclass(slots=True, eq=False)
class Block:
    design: Design
    y: np.ndarray
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    clusters: np.ndarray | None = None  # rows x ways, integer keys
    repeats: np.ndarray | None = None  # the part of a binomial weight that is not a number of trials
    frequency: np.ndarray | None = None  # the copies that each row stands for; a factor of `weights` and `repeats`
    kept: np.ndarray | None = None  # which of the input's rows these are; None if all of them
    places: Places | None = field(default=None, kw_only=True)  # in place of that, if they were regrouped

    def __len__(self) -> int:
        return len(self.y)

    @property
    def per_row(self) -> tuple[Any, ...]:
        return self.weights, self.offset, self.clusters, self.repeats, self.frequency

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        return Block(self.design[rows], self.y[rows], *(None if part is None else part[rows] for part in self.per_row))

    def keep(self, mask: np.ndarray) -> Block:
        """The marked rows, remembering their places in the input."""
        if mask.all():
            return self
        block = self[np.flatnonzero(mask)]
        block.kept = self.aligned(mask, False)
        return block

    def aligned(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """One value for each of the input's rows."""
        if self.kept is None:
            return values
        whole = np.full((len(self.kept), *values.shape[1:]), fill, values.dtype, like=self.y)
        whole[self.kept] = values
        return whole

    def with_design(self, design: Design) -> Block:
        extras = (self.weights, self.offset, self.clusters, self.repeats, self.frequency, self.kept)
        return Block(design, self.y, *extras, places=self.places)

    def weighted(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else (values.T * self.weights).T

    def weighted_once(self, values: np.ndarray) -> np.ndarray:
        """By the weight of one copy of each row."""
        return self.weighted(values) if self.frequency is None else (self.weighted(values).T / self.frequency).T

    @property
    def n_obs(self) -> int:
        return len(self.y) if self.frequency is None else int(self.frequency.sum())

    def total(self, values: np.ndarray) -> float:
        return float(np.add.reduce(values, None) if self.weights is None else self.weights.dot(values))

    def predictor(self, coef: np.ndarray) -> np.ndarray:
        return self.design.predictor(coef, self.offset)

    def predictors(self, runs: np.ndarray) -> np.ndarray:
        """Runs x rows, for many runs of coefficients. Of very many columns, only those in use are read."""
        design, wide = self.design, runs.shape[1] > 2000 and self.design.sparse is None
        if wide and 0 < len(used := np.flatnonzero(runs.any(axis=0))) <= runs.shape[1] / 16:
            design, runs = design.compact(used), runs[:, used]
        eta = (
            design.times(runs[0])[None] if len(runs) == 1 else np.ascontiguousarray(design.times(runs.T).T, like=self.y)
        )
        return eta if self.offset is None else np.add(eta, self.offset, out=eta)


@dataclass(slots=True, eq=False)
class Cut:
    """Rows that lie together, as blocks that fit the cache."""

    whole: Block
    rows: int

    def __iter__(self) -> Iterator[Block]:
        return (self.whole[first : first + self.rows] for first in range(0, len(self.whole), self.rows))


def uncut(blocks: Iterable[Block]) -> Iterable[Block]:
    """For a pass that reads each row only once. Fewer blocks take less Python, and so less of the GIL."""
    return [blocks.whole] if isinstance(blocks, Cut) else blocks


def lined_up(parts: list[tuple[Places | None, np.ndarray]]) -> np.ndarray:
    """Blocks' places and `aligned` values, as one value for each of the input's rows."""
    values, places = np.concatenate([some for _, some in parts]), [where for where, _ in parts if where]
    if not places:
        return values
    whole = np.full((places[0].n_input, *values.shape[1:]), np.nan)
    whole[np.concatenate([where.rows for where in places])] = values
    return whole


def combined_weights(
    given: np.ndarray | None, trials: np.ndarray | None, frequency: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A block's `weights` and `repeats`. Without counts of trials, the given weights take their place."""
    repeats = frequency if trials is None else _product(given, frequency)
    return _product(given if trials is None else trials, repeats), repeats


def _product(left: np.ndarray | None, right: np.ndarray | None) -> np.ndarray | None:
    return right if left is None else left if right is None else left * right


def thin(blocks: Iterable[Block], stride: int) -> Iterator[Block]:
    """About one row in `stride`, spread across the blocks because files come sorted, as one block."""
    if pieces := [block[_sampled(block.y, stride)] for block in blocks]:
        yield stack(pieces)


def _sampled(rows: np.ndarray, stride: int) -> np.ndarray:
    count = len(rows) // stride
    return one_in(stride, count) if type(rows) is np.ndarray else _wandering(np.arange(count, like=rows), stride)


@lru_cache(maxsize=8)
def one_in(stride: int, count: int) -> np.ndarray:
    return _wandering(np.arange(count), stride)


def _wandering(steps: np.ndarray, stride: int) -> np.ndarray:
    """The phase wanders, so that rows that repeat with a period are all sampled."""
    phases = steps * 0.6180339887
    return steps * stride + ((phases - np.floor(phases)) * stride).astype(int)


def stack(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]

    columns = zip(*(block.per_row for block in blocks), strict=True)
    joined = [None if parts[0] is None else np.concatenate(parts) for parts in columns]
    return Block(
        Design.stack([block.design for block in blocks]), np.concatenate([block.y for block in blocks]), *joined
    )
