"""Exact statistics of one column, by passes, so that they are the same wherever the column lives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.sources.source import Source

SKETCH_POINTS = 1025

Bracket = tuple[int, np.ndarray, np.ndarray]  # how many values lie below it, and those inside with their counts


@dataclass(frozen=True, eq=False)
class Counted:
    """Values, each of which occurs `counts` times, or else once."""

    x: np.ndarray
    counts: np.ndarray | None = None

    @property
    def n(self) -> int:
        return len(self.x) if self.counts is None else int(self.counts.sum())

    def total(self, terms: np.ndarray) -> float:
        return float(terms.sum() if self.counts is None else terms @ self.counts)

    def where(self, marks: np.ndarray) -> "Counted":
        return Counted(self.x[marks], None if self.counts is None else self.counts[marks])

    def tallied(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values in order, and how often each occurs."""
        if self.counts is None:
            return np.unique(self.x, return_counts=True)
        distinct, places = np.unique(self.x, return_inverse=True)
        return distinct, np.bincount(places, self.counts).astype(np.int64)


def extent(values: Source[Counted]) -> tuple[int, float, float]:
    """Count, smallest and largest."""
    return values.reduce(
        lambda some: (some.n, float(some.x.min(initial=np.inf)), float(some.x.max(initial=-np.inf))),
        lambda a, b: (a[0] + b[0], min(a[1], b[1]), max(a[2], b[2])),
    )


def quantiles(values: Source[Counted], probabilities: np.ndarray) -> np.ndarray:
    """R's default quantiles. A sketch brackets each one, and a second pass looks only inside the brackets."""
    sketches = [sketch for sketch in values.gather(_sketch) if sketch[1]]
    wanted = probabilities * (sum(count for _, count in sketches) - 1)
    wanted = np.where(np.abs(wanted - wanted.round()) < 1e-15 * wanted, wanted.round(), wanted)  # keeps ties exact
    points = np.concatenate([points for points, _ in sketches])
    spans = np.concatenate([np.full(len(points), count / len(points)) for points, count in sketches])
    order = np.argsort(points)
    points, ranks = points[order], np.cumsum(spans[order])
    doubt = 2 * sum(count / len(points) for points, count in sketches) + 2
    lows, highs = (points[np.searchsorted(ranks, wanted + side).clip(0, len(points) - 1)] for side in (-doubt, doubt))
    brackets = zip(*values.gather(partial(_inside, lows, highs)), strict=True)
    return np.array([_interpolate(rank, found) for rank, found in zip(wanted, brackets, strict=True)])


def _sketch(some: Counted) -> tuple[np.ndarray, int]:
    ranks = np.linspace(0, some.n - 1, min(some.n, SKETCH_POINTS)).round().astype(np.int64)
    if some.counts is None:
        return np.sort(some.x)[ranks], some.n
    distinct, counts = some.tallied()
    return distinct[np.searchsorted(np.cumsum(counts), ranks, side="right")], some.n


def _inside(lows: np.ndarray, highs: np.ndarray, some: Counted) -> list[Bracket]:
    distinct, counts = some.tallied()
    below = np.concatenate([[0], np.cumsum(counts)])
    spans = zip(np.searchsorted(distinct, lows), np.searchsorted(distinct, highs, side="right"), strict=True)
    return [(int(below[first]), distinct[first:end].copy(), counts[first:end].copy()) for first, end in spans]


def _interpolate(rank: float, parts: Sequence[Bracket]) -> float:
    below, values, counts = zip(*parts, strict=True)
    inside = np.concatenate(values)
    order = np.argsort(inside)
    ends = sum(below) + np.cumsum(np.concatenate(counts)[order])
    low, high = inside[order][np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], side="right")]
    return float(low + (rank % 1) * (high - low))
