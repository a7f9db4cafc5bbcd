"""Actual against expected: totals along a number, such as the predicted rate, and what follows from their order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from galton.inference.scores import equal_groups, tie_groups
from galton.inference.tails import critical_value
from galton.tables import Level

MOST_VALUES = 1 << 18  # beyond which neighbours are pooled


class Totals(NamedTuple):
    """One entry for each row, or each group of rows."""

    exposure: np.ndarray
    actual: np.ndarray
    expected: np.ndarray
    variance: np.ndarray  # of `actual`, by the model; NaN where the rows aren't independent
    squares: np.ndarray  # its robust variance, for a fit that doesn't trust the model's; otherwise zero

    @property
    def ratio(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.where(self.expected > 0, self.actual / self.expected, np.nan)

    def limits(self, level: float, mean_range: tuple[float, float]) -> np.ndarray:
        """Of the total that `actual` estimates. A positive one is taken as a scaled Poisson count, so 0 has some."""
        from scipy.special import gammaincinv

        variance, tail = np.maximum(self.variance, self.squares), (1 - level) / 2
        if mean_range[0] < 0:
            return self.actual + np.outer([-1, 1], critical_value(level) * np.sqrt(variance))
        with np.errstate(all="ignore"):
            unit = variance / self.expected
            count = self.actual / unit
            ends = unit * [np.where(count > 0, gammaincinv(count, tail), 0), gammaincinv(count + 1, 1 - tail)]
            return np.minimum(ends, mean_range[1] * self.exposure)


def summed(places: np.ndarray, sums: Sequence[np.ndarray] | np.ndarray, n_places: int = 0) -> np.ndarray:
    return np.array([np.bincount(places, part, n_places) for part in sums], float)


@dataclass(frozen=True, eq=False)
class Along:
    """Sums at each distinct value of a number, from the lowest up. The first sum is exposure.

    Too many values are pooled by dropping their last bits. Those pools nest, so the rows' order can't change them.
    """

    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray  # sums x values
    dropped: int = 0  # bits

    @staticmethod
    def of(values: np.ndarray, *sums: np.ndarray) -> Along:
        return Along.joined([Along(values, values, np.array(sums))])

    @staticmethod
    def joined(parts: Sequence[Along]) -> Along:
        low, high = np.concatenate([part.low for part in parts]), np.concatenate([part.high for part in parts])
        order, dropped = low.argsort(kind="stable" if len(parts) > 1 else None), max(part.dropped for part in parts)
        low, high = low[order], high[order]
        bits = np.abs(low).view(np.int64) * np.where(low < 0, -1, 1)
        changes = (bits[1:] ^ bits[:-1]).view(np.uint64)
        if len(changes) >= MOST_VALUES:
            dropped = max(dropped, int(np.partition(changes, -MOST_VALUES)[-MOST_VALUES]).bit_length())
        starts = np.flatnonzero(np.r_[True, changes >> np.uint64(dropped) > 0][: len(low)])
        sums = np.hstack([part.sums for part in parts]).take(order, axis=1)
        return Along(low[starts], np.maximum.reduceat(high, starts), np.add.reduceat(sums, starts, axis=1), dropped)

    def tied(self) -> np.ndarray:
        """The sums, with values that differ only by rounding as one. Else the rows' order could look like skill."""
        return summed(tie_groups(self.low, self.high, np.abs(self.low)), self.sums)

    def in_groups(self, n_groups: int) -> np.ndarray:
        """The sums in runs of about equal exposure."""
        sums = self.tied()
        return sums if sums.shape[1] <= n_groups else summed(equal_groups(sums[0], n_groups), sums)


@dataclass(eq=False)
class Pile:
    """Blocks' sums on their way to one `Along`. They are joined only once they add up to many."""

    parts: list[Along]

    @staticmethod
    def of(values: np.ndarray, *sums: np.ndarray) -> Pile:
        return Pile([Along.of(values, *sums)])

    def __add__(self, other: Pile) -> Pile:
        parts = self.parts + other.parts
        return Pile([Along.joined(parts)] if sum(len(part.low) for part in parts) > 2 * MOST_VALUES else parts)

    def whole(self) -> Along:
        return self.parts[0] if len(self.parts) == 1 else Along.joined(self.parts)


class Lorenz(NamedTuple):
    """Running shares of exposure and of the response, from the lowest prediction up. A tie is a straight line."""

    exposure: np.ndarray
    actual: np.ndarray

    @staticmethod
    def of(exposure: np.ndarray, actual: np.ndarray) -> Lorenz:
        running = np.r_[0.0, np.cumsum(exposure)], np.r_[0.0, np.cumsum(actual)]
        with np.errstate(all="ignore"):
            return Lorenz(*(part / part[-1] for part in running))

    @property
    def gini(self) -> float:
        """Twice the area between the curve and the diagonal."""
        gaps = self.exposure - self.actual
        return float(np.diff(self.exposure) @ (gaps[1:] + gaps[:-1]))

    @property
    def widest_gap(self) -> float:
        return float(np.abs(self.exposure - self.actual).max())


class Ordering(NamedTuple):
    """How well predictions order the rows, beside the order of their own outcomes."""

    curve: Lorenz
    perfect: Lorenz

    @property
    def normalized_gini(self) -> float:
        return self.curve.gini / most if (most := self.perfect.gini) > 1e-12 else math.nan

    def gini(self, of_events: bool) -> float:
        """For events the normalised one is the custom, since it is 2 AUC - 1."""
        return self.normalized_gini if of_events else self.curve.gini


class Breakdown(NamedTuple):
    """Totals for each level of a column."""

    name: str
    levels: list[Level | None]  # None for missing values, which come last
    totals: list[Totals]  # for the response, or for each of its classes
    ordered: bool  # as numbers and bands are


class Contest(NamedTuple):
    """A model against a rival, on the rows that both predict."""

    name: str  # the rival's
    bands: np.ndarray  # exposure, actual, expected and the rival's, from the lowest ratio of those two up
    ordering: Ordering | None  # by the rival's rates
