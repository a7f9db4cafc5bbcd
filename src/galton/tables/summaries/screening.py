"""Quick signs of summary rows in a table too large to search on spec. A false alarm costs only time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from galton.tables.summaries.search import FOOT_ROWS

if TYPE_CHECKING:
    import polars as pl

_TYPICAL_ROWS = 1000
_STRONG_MARK = 14  # bits, which only a rare word has


def odd_at_end(values: np.ndarray, marks: np.ndarray) -> set[int]:
    """Those of the last rows of a sample that may sum up more rows than it holds."""
    first = max(len(values) - FOOT_ROWS, 0)
    if first < FOOT_ROWS:
        return set(np.flatnonzero(marks).tolist())
    body, foot, usual_mark, marks = values[:first], values[first:], np.sort(marks)[first * 9 // 10], marks[first:]
    count = np.maximum((body == body).sum(axis=0), 1)
    mean = np.nansum(body, axis=0) / count
    sd = np.sqrt(np.nansum((body - mean) ** 2, axis=0) / count)
    columns = np.arange(len(count))
    is_varied = (body != np.sort(body, axis=0)[count // 2, columns]).mean(axis=0) > 0.2
    distance = np.abs(foot - mean)[:, is_varied] / np.maximum(sd[is_varied], 1e-300)
    is_sum = (np.abs(foot) > 0.5 * np.nansum(np.abs(body), axis=0)) & (np.count_nonzero(body, axis=0) > 20)
    is_far = np.abs(foot - mean) > 1.2 * np.fmax.reduce(np.abs(body - mean), axis=0)
    is_mean = 2 * (distance < 3 / np.sqrt(first)).sum(axis=1) > max(distance.shape[1], 1)
    # Only a run of marked rows that ends the table counts, as a rare level is marked too.
    is_apart = np.logical_and.accumulate(marks[::-1] > usual_mark)[::-1]
    odd = is_sum.any(axis=1) | (marks >= _STRONG_MARK) | (is_apart & (is_mean | is_far.any(axis=1)))
    rows = np.flatnonzero(
        ~odd & (np.abs(foot) > 4 * np.sort(np.abs(body), axis=0)[count * 3 // 4, columns]).any(axis=1)
    )
    odd[rows] = [_ends_in_sum(values[: first + row + 1]) for row in rows]
    return set((first + np.flatnonzero(odd)).tolist())


def _ends_in_sum(values: np.ndarray) -> bool:
    """Of some of the rows just above, none of which is near it in size."""
    last, above = values[-1], np.nan_to_num(values[-2::-1])
    is_large = np.abs(last) > 4 * np.maximum.accumulate(np.abs(above))
    matches = (np.isclose(above.cumsum(axis=0), last, 1e-3) & is_large).sum(axis=1)
    return bool(2 * matches.max() >= np.count_nonzero(last == last))


@dataclass
class Watch:
    """Over columns that pass by in pieces, for a row that is the sum of others, or for means that end a piece."""

    totals: dict[str, np.ndarray] = field(default_factory=dict)  # the sum, count, size of a large value, and sign

    def sees_summary(self, columns: Iterable[pl.Series]) -> bool:
        near_mean = []
        for column in columns:
            if not np.isfinite(total := float(column.sum())):
                total = float((column := column.filter(column.is_finite())).sum())
            if column.count() < 2 * FOOT_ROWS:
                continue
            if column.name not in self.totals:
                start = column[:_TYPICAL_ROWS].drop_nulls().to_numpy()
                typical = np.sort(np.append(np.zeros(5), np.abs(start)))[-5]
                self.totals[column.name] = np.array([0, 0, 10 * typical, start.min(initial=0) < 0], float)
            before, count, large, is_signed = self.totals[column.name]
            extremes = np.array([column.max(), column.min() if is_signed else 0], float)
            if np.abs(extremes).max() > large > 0 and _holds_sum(column.drop_nulls().to_numpy(), before, large):
                return True
            self.totals[column.name][:2] += total, column.count()
            near_mean += _ends_near(column[-200:].to_numpy(), (before + total) / (count + column.count()))
        return len(near_mean) > 1 and bool(np.all(near_mean, axis=0).any())


def _holds_sum(values: np.ndarray, before: float, large: float) -> bool:
    """Of the rows above it, or of all the others. Those still to come can only make it dwarf these."""
    rows = np.flatnonzero(np.abs(values) > large)
    running = before + values.cumsum()
    shown, above, others = values[rows], running[rows] - values[rows], running[-1] - values[rows]
    dwarfs = np.abs(shown) > 0.499 * (np.abs(values).sum() + abs(before))
    return bool((dwarfs | np.isclose(shown, above, 1e-3) | np.isclose(shown, others, 1e-3)).any())


def _ends_near(values: np.ndarray, mean: float) -> list[np.ndarray]:
    """For each of the last two, whether it is the mean as nearly as digits allow; nothing if few values occur."""
    distinct = np.unique(values[values == values])
    if len(distinct) <= 20:
        return []
    return [np.abs(values[-2:] - mean) < 0.004 * distinct.std() + 0.5 * np.median(np.diff(distinct))]
