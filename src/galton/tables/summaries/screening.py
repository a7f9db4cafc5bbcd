"""Quick signs of summary rows in a table too large to search on spec. A false alarm costs only time."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from galton.tables.summaries.search import FOOT_ROWS, GIANT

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

    starts: dict[str, np.ndarray] = field(default_factory=dict)
    sums: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: Counter[str] = field(default_factory=Counter)
    latest: list[pl.Series] = field(default_factory=list)  # which are summed only if a piece follows

    def sees_summary(self, columns: list[pl.Series]) -> bool:
        for column in self.latest:
            self.sums[column.name] += _total(column)
            self.counts[column.name] += column.count()
        self.latest = [column for column in columns if column.count() >= 2 * FOOT_ROWS]
        return any(map(self._has_sum, self.latest)) or self._ends_in_means()

    def _has_sum(self, column: pl.Series) -> bool:
        start = self.starts.setdefault(column.name, np.append(np.zeros(5), column[:_TYPICAL_ROWS].fill_null(0)))
        large = 10 * np.sort(np.abs(start))[-5]
        extremes = np.array([column.max(), column.min() if start.min() < 0 else 0], float)
        if not (largest := np.abs(extremes).max()) > large > 0:
            return False
        return _ends_run(column, largest) or _holds_sum(column, self.sums[column.name], large, largest)

    def _ends_in_means(self) -> bool:
        """Whether one of the last two rows is the mean as nearly as digits allow, in all columns of many values."""
        is_near, n_columns = np.ones(2, bool), 0
        for column in self.latest:
            end = column[-200:].to_numpy()
            if len(distinct := np.unique(end[np.isfinite(end)])) > 20:
                mean = (self.sums[column.name] + _total(column)) / (self.counts[column.name] + column.count())
                is_near &= np.abs(end[-2:] - mean) < 0.004 * distinct.std() + 0.5 * np.median(np.diff(distinct))
                n_columns += 1
            if not is_near.any():
                return False
        return n_columns > 1


def _total(column: pl.Series) -> float:
    total = float(column.sum())
    return total if np.isfinite(total) else float(column.filter(column.is_finite()).sum())


def _ends_run(column: pl.Series, largest: float) -> bool:
    """Whether one row dwarfs every other, and is the sum of some just above it."""
    if (giants := column.abs() > largest / GIANT).sum() != 1:
        return False
    values = np.nan_to_num(column[: giants.arg_true().item() + 1].to_numpy())
    return bool(np.isclose(values[-2::-1].cumsum(), values[-1], 1e-7).any())


def _holds_sum(column: pl.Series, before: float, large: float, largest: float) -> bool:
    """Of the rows above it, or of all the others. Those still to come can only make it dwarf these."""
    heads = (column[: _TYPICAL_ROWS << 3 * step] for step in range(5))
    if (
        np.array([column.min(), before], float).min() >= 0
    ):  # once such a sum has outgrown every value, no later row can be it
        column = next((head for head in heads if before + _total(head) > 3 * largest), column)
    if not np.isfinite((values := column.to_numpy()).sum()):
        values = values[np.isfinite(values)]
    if not len(rows := np.flatnonzero((sizes := np.abs(values)) > large)):
        return False
    shown, total = values[rows], before + values.sum()
    above, others = total - np.add.reduceat(values, rows)[::-1].cumsum()[::-1], total - shown
    dwarfs = sizes[rows] > 0.499 * (sizes.sum() + abs(before))
    return bool((dwarfs | np.isclose(shown, above, 1e-3) | np.isclose(shown, others, 1e-3)).any())
