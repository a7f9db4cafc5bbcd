"""How surprising it is that a row equals a statistic of other rows, in bits: n bits happen by chance once in 2ⁿ."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

_MISS = 2.0  # the cost of a number that doesn't match, as a rate or an ID in a row of totals doesn't
MOST_RARITY = 6  # bits
_MOST_PLACES = 9
_PLACES = np.float32(0.1) ** np.arange(_MOST_PLACES + 1, dtype=np.float32)


@dataclass(frozen=True)
class Figures:
    """A table's numbers, as rows by columns with NaN for any other cell."""

    values: np.ndarray
    marks: np.ndarray  # for each row, the bits by which its labels set it apart
    places: np.ndarray  # the unit of each number's last digit
    unit: np.ndarray  # the usual last digit of each column
    density: np.ndarray  # of the other numbers in its column, around each: NaN until `weighed`

    @classmethod
    def of(cls, values: np.ndarray, marks: np.ndarray) -> Figures:
        places = _last_places(values)
        middle = np.count_nonzero(values == values, axis=0) // 2
        unit = np.sort(places, axis=0)[middle, np.arange(len(middle))]
        finer = (places < unit / 2).any(axis=1)  # as a mean of whole numbers is
        return cls(values, np.maximum(marks, rarity(finer, 2)), places, unit, np.broadcast_to(np.nan, values.shape))

    def weighed(self) -> Figures:
        """Ready to give surprises, which cost more than matches."""
        density = np.empty_like(self.places)
        for at, column in enumerate(self.values.T):
            density[:, at] = _density(column, np.minimum(self.places[:, at], self.unit[at]))
        return replace(self, density=density)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> Figures:
        return Figures(self.values[rows], self.marks[rows], self.places[rows], self.unit, self.density[rows])

    def matches(self, rows: int | slice | np.ndarray, expected: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Whether each cell shows `expected`, which its rounded parts blur by `noise` units."""
        shown = self.values[rows]
        blur = np.minimum(noise * self.unit, 0.05 * np.abs(shown)) + 1e-7 * np.abs(shown)
        return np.abs(shown - expected) <= 0.501 * self.places[rows] + blur

    def surprise(self, rows: int | slice | np.ndarray, expected: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Bits for each cell, negative unless it matches."""
        shown = self.values[rows]
        chance = (2 * np.abs(shown - expected) + np.minimum(self.places[rows], self.unit)) * self.density[rows]
        bits = np.where(self.matches(rows, expected, noise), np.maximum(-np.log2(chance), 0), -_MISS)
        return np.where(shown == shown, bits, 0)

    def as_sum(self, rows: int | slice | np.ndarray, total: np.ndarray, n: np.ndarray, top: np.ndarray) -> np.ndarray:
        """The surprise at the `total` of `n` parts, of which the largest in size is `top`."""
        bits = self.surprise(rows, total, np.sqrt(n))
        # Even in a skewed column, few rows are as large as several of the largest together.
        parts = np.abs(total) / np.maximum(top, 1e-300)
        bonus = np.clip(2 * (parts - 2), 0, 12)
        is_copy = (top == 0) | (np.abs(parts - 1) < 1e-9)
        return np.where(bits > 0, np.where(is_copy, 0, bits + bonus), bits)


def rarity(odd: np.ndarray, bits: float) -> np.ndarray | float:
    """The marks of the rows that are odd in one way: `bits`, and more if they are few. A majority isn't odd."""
    count = np.count_nonzero(odd)
    return odd * np.float32(bits + min(math.log2(len(odd) / count), MOST_RARITY)) if 0 < 2 * count <= len(odd) else 0.0


def _last_places(values: np.ndarray) -> np.ndarray:
    """NaN for a cell without a number."""
    digits = np.zeros(values.shape, np.int8)
    for count in range(_MOST_PLACES):
        scaled = values * 10.0**count
        if not (is_finer := np.abs(scaled - np.rint(scaled)) > 1e-14 * np.abs(scaled)).any():
            break
        digits += is_finer
    places = np.where(values == values, _PLACES[digits], np.float32("nan"))
    # A number as small as 3e-14 would otherwise match any other that is as small.
    return np.minimum(places, np.abs(values) / 1000, out=places, where=digits == _MOST_PLACES)


def _density(column: np.ndarray, step: np.ndarray) -> np.ndarray:
    """From a number's ties and its nearest in size, or from the rows next to it, as in a column that is sorted."""
    order = np.argsort(column)[: np.count_nonzero(column == column)]
    ranked, density = column[order], np.ones(len(column))
    low, high = ranked.searchsorted(ranked), ranked.searchsorted(ranked, "right")
    span = ranked.take(high + 1, mode="clip") - ranked.take(low - 2, mode="clip")
    density[order] = ((high - low - 1) / step[order] + 4 / (span + step[order])) / len(order)
    padded = np.concatenate([column[:1], column[:1], column, column[-1:], column[-1:]])
    nearby = [padded[shift : shift + len(column)] for shift in range(5)]
    return np.fmax(density, 0.5 / (np.fmax.reduce(nearby) - np.fmin.reduce(nearby) + step))


def statistics(group: np.ndarray) -> dict[str, np.ndarray]:
    """What people put below a column of numbers, apart from its sum and mean."""
    ranked = np.sort(group, axis=0)
    n = np.count_nonzero(group == group, axis=0)
    mean = np.nansum(group, axis=0) / n
    squares = np.nansum((group - mean) ** 2, axis=0)
    sd = np.sqrt(squares / (n - 1))
    position = np.outer([0, 0.25, 0.5, 0.75, 1], np.maximum(n - 1, 0))
    below, above = (np.take_along_axis(ranked, side(position).astype(int), 0) for side in (np.floor, np.ceil))
    low, first, median, third, high = below + position % 1 * (above - below)
    return {
        "median": median,
        "SD": sd,
        "population SD": np.sqrt(squares / n),
        "variance": sd**2,
        "SE": sd / np.sqrt(n),
        "CV": sd / mean,
        "CV in percent": 100 * sd / mean,
        "count": n,
        "minimum": low,
        "maximum": high,
        "range": high - low,
        "lower quartile": first,
        "upper quartile": third,
    }
