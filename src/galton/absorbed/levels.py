"""Each row's level of several factors: sums by level, tables of two factors, and which levels rows connect."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from galton import plan
from galton.absorbed.room import Room
from galton.sources.local import in_memory

T = TypeVar("T")
U = TypeVar("U")
RUN = 65_536  # rows whose temporaries stay in cache


def runs(n_rows: int, length: int = RUN) -> list[slice]:
    return [slice(first, first + length) for first in range(0, n_rows, length)]


def tally(codes: np.ndarray, weights: np.ndarray | None, size: int) -> np.ndarray:
    """As np.bincount, which would first widen the codes and scan them."""
    if not plan.compiles_levels(len(codes)):
        return np.bincount(codes, weights, size).astype(float, copy=False)
    from galton.absorbed import loops

    loops.tally(_unsigned(codes), weights, totals := np.zeros(size))
    return totals


def _unsigned(codes: np.ndarray) -> np.ndarray:
    return codes.view(f"u{codes.itemsize}")


@dataclass(frozen=True, eq=False)
class Cells:
    """Each row's place in the table of two factors, which is sparse unless it is small."""

    shape: tuple[int, int]
    places: np.ndarray
    pattern: tuple[np.ndarray, np.ndarray] | None = None

    @staticmethod
    def of(down: np.ndarray, across: np.ndarray, shape: tuple[int, int]) -> Cells:
        if plan.tabulates_densely(shape[0] * shape[1], len(down)):
            places = np.multiply(down, shape[1], dtype=np.int32 if shape[0] * shape[1] < 2**31 else np.int64)
            return Cells(shape, np.add(places, across, out=places))
        if plan.compiles_levels(len(down)):
            from galton.absorbed import loops

            places, *pattern = loops.cells(_unsigned(down), _unsigned(across), *shape)
            return Cells(shape, places, tuple(pattern))
        keys, places = np.unique(down * np.int64(shape[1]) + across, return_inverse=True)
        rows, columns = np.divmod(keys, shape[1])
        starts = np.append(0, np.bincount(rows, minlength=shape[0]).cumsum())
        return Cells(shape, places, (columns.astype(np.int32), starts.astype(np.int32)))

    def table(self, weights: np.ndarray | None) -> Any:
        if self.pattern is None:
            return tally(self.places, weights, self.shape[0] * self.shape[1]).reshape(self.shape)
        pattern = map(np.copy, self.pattern)  # SciPy may sort it in place
        return sparse.csr_array((tally(self.places, weights, len(self.pattern[0])), *pattern), self.shape)


@dataclass(frozen=True, eq=False)
class Levels:
    """The factor with most levels is first, and every level occurs. Effects are levels x columns, factor by factor."""

    codes: Sequence[np.ndarray]
    sizes: Sequence[int]
    threads: int = 1
    room: Room = field(default_factory=Room)

    @property
    def is_large(self) -> bool:
        return plan.compiles_levels(len(self.codes[0]))

    def each(self, function: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """On threads, if there are rows enough. No sum is shared among them, so they never change an answer."""
        if not (items := list(items)) or not self.is_large or self.threads == 1:
            return list(map(function, items))
        return in_memory(items, self.threads).gather(function)

    def blank(self, *leading: int) -> np.ndarray:
        """To be filled, with the rows along its last axis."""
        return self.room.empty(*leading, len(self.codes[0]))

    def over_runs(self, function: Callable[[slice], U]) -> list[U]:
        return self.each(function, runs(len(self.codes[0])))

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(int(end - size), int(end)) for size, end in zip(self.sizes, np.cumsum(self.sizes), strict=True)]

    @cached_property
    def cells(self) -> dict[tuple[int, int], Cells]:
        def of(pair: tuple[int, int]) -> Cells:
            cells = Cells.of(self.codes[pair[0]], self.codes[pair[1]], (self.sizes[pair[0]], self.sizes[pair[1]]))
            return replace(cells, places=self.room.held(cells.places))

        return dict(zip(pairs := list(combinations(range(len(self.sizes)), 2)), self.each(of, pairs), strict=True))

    def _for_loops(self, run: slice = slice(None)) -> tuple[Any, Any]:
        return tuple(_unsigned(own[run]) for own in self.codes), tuple(np.uint64(span.start) for span in self.spans)

    def varies_alone(self, at: int) -> bool:
        """Whether rows that differ only in this factor join all its levels. A sample can prove it, or give up."""
        most = (2_000 + 50 * self.sizes[at]) * self.sizes[0] // len(self.codes[0])
        rows = np.flatnonzero(self.codes[0] <= min(most, self.sizes[0]))
        others = np.array([codes[rows] for other, codes in enumerate(self.codes) if other != at])
        own, alike = self.codes[at][rows[order := np.lexsort(others)]], ~np.diff(others[:, order]).any(axis=0)
        return not _joined(own[:-1][alike], own[1:][alike], self.sizes[at]).any()

    def sums(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        if self.is_large:
            from galton.absorbed import loops

            loops.sums(*self._for_loops(), values, weights, totals := np.zeros(self.spans[-1].stop))
            return totals
        values = values if weights is None else values * weights
        return np.concatenate([np.bincount(codes, values) for codes in self.codes])

    def add(self, effects: np.ndarray, rows: np.ndarray, run: slice = slice(None)) -> np.ndarray:
        """Each row's effects, in place. `rows` are those of the run."""
        if self.is_large:
            from galton.absorbed import loops

            loops.add(*self._for_loops(run), effects, rows)
            return rows
        for codes, span in zip(self.codes, self.spans, strict=True):
            rows += effects[span].take(codes[run])
        return rows


def components(table: Any) -> np.ndarray:
    """A label for each column, shared by those that a chain of rows joins."""
    if isinstance(table, np.ndarray):
        starts, ends = np.nonzero(table.T @ table)
        return _joined(starts, ends, table.shape[1])
    first = np.repeat(table.indices[table.indptr[:-1]], np.diff(table.indptr))
    moves = np.flatnonzero(first != table.indices)
    return _joined(first[moves], table.indices[moves], table.shape[1])


def _joined(starts: np.ndarray, ends: np.ndarray, size: int) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    links = sparse.coo_array((np.ones(len(starts)), (starts, ends)), (size, size))
    return np.asarray(connected_components(links, directed=False)[1])
