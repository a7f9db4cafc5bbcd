"""How surprising it is that a row equals a statistic of other rows, in bits: n bits happen by chance once in 2ⁿ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MISS = 2.0  # the cost of a number that doesn't match, as a rate or an ID in a row of totals doesn't
_MOST_PLACES = 9


@dataclass(frozen=True)
class Figures:
    """A table's numbers, as rows by columns with NaN for any other cell."""

    values: np.ndarray
    marks: np.ndarray  # for each row, the bits by which its labels set it apart
    places: np.ndarray  # the unit of each number's last digit
    density: np.ndarray  # of the other numbers in its column, around each
    unit: np.ndarray  # the usual last digit of each column

    @classmethod
    def of(cls, values: np.ndarray, marks: np.ndarray) -> Figures:
        places, density = np.empty((2, *values.shape), np.float32)
        unit = np.empty(values.shape[1])
        for at, column in enumerate(values.T):
            places[:, at] = _last_place(column)
            present = places[column == column, at]
            unit[at] = np.sort(present)[len(present) // 2] if len(present) else 1
            density[:, at] = _density(column, np.minimum(places[:, at], unit[at]))
        finer = (places < unit / 2) & (values == values)  # as a mean of whole numbers is
        return cls(values, np.maximum(marks, rarity(finer.any(axis=1), 2)), places, density, unit)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> Figures:
        return Figures(self.values[rows], self.marks[rows], self.places[rows], self.density[rows], self.unit)

    def surprise(self, rows: int | slice | np.ndarray, expected: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Bits for each cell, negative unless it shows `expected`, which its rounded parts blur by `noise` units."""
        shown, places = self.values[rows], self.places[rows]
        error = np.abs(shown - expected)
        blur = np.minimum(noise * self.unit, 0.05 * np.abs(shown)) + 1e-7 * np.abs(shown)
        chance = (2 * error + np.minimum(places, self.unit)) * self.density[rows]
        bits = np.where(error <= 0.501 * places + blur, np.maximum(-np.log2(chance), 0), -_MISS)
        return np.where(shown == shown, bits, 0)

    def as_sum(self, rows: int | slice | np.ndarray, total: np.ndarray, n: np.ndarray, top: np.ndarray) -> np.ndarray:
        """The surprise at the `total` of `n` parts, of which the largest in size is `top`."""
        bits = self.surprise(rows, total, np.sqrt(n))
        # Even in a skewed column, few rows are as large as several of the largest together.
        parts = np.abs(total) / np.maximum(top, 1e-300)
        bonus = np.clip(2 * (parts - 2), 0, 12)
        is_copy = (top == 0) | (np.abs(parts - 1) < 1e-9)
        return np.where(bits > 0, np.where(is_copy, 0, bits + bonus), bits)


def rarity(odd: np.ndarray, bits: float) -> np.ndarray:
    """The marks of the rows that are odd in one way: `bits`, and more if they are few. A majority isn't odd."""
    share = np.count_nonzero(odd) / max(len(odd), 1)
    return odd * np.float32(bits + min(-np.log2(share), 6) if 0 < share <= 0.5 else 0)


def _last_place(column: np.ndarray) -> np.ndarray:
    places = np.full(len(column), 10.0**-_MOST_PLACES)
    undecided = np.flatnonzero(column == column)
    for digits in range(_MOST_PLACES):
        numbers = column[undecided]
        is_round = np.abs(numbers.round(digits) - numbers) <= 1e-14 * np.abs(numbers)
        places[undecided[is_round]] = 10.0**-digits
        if not len(undecided := undecided[~is_round]):
            break
    return places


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
