"""The search for summary rows. Each way to place them pays, in bits, for the freedom that it has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from galton.tables.summaries.evidence import Figures, statistics

SURE, LIKELY = 20.0, 13.0  # bits
FOOT_ROWS = 12  # the most summary rows and notes that stand together
GIANT = 10  # times the largest of the other rows
PARTIAL_MEAN = "average, in some columns,"
MEANS = {"mean", PARTIAL_MEAN}
_LAGS = np.arange(1, 5)  # the numbers of rows, such as n and the minimum, that may stand above a mean
_FIRST_WINDOW, _LARGEST_WINDOW = 128, 1 << 16
_PATIENCE = 10.0  # bits that a run of groups may lose before it is given up
_MOST_ROUNDS = 4
_STAND_ALONE = {"median", "SD", "maximum"}  # statistics that need no sum or mean beside them


@dataclass(frozen=True)
class Finding:
    statistics: dict[int, str] = field(default_factory=dict)  # what each row is
    bits: float = 0.0
    is_below: bool = True  # the rows that it sums up

    def among(self, rows: np.ndarray) -> Finding:
        return replace(self, statistics={int(rows[row]): name for row, name in self.statistics.items()})


def find_summaries(values: np.ndarray, marks: np.ndarray) -> Iterator[Finding]:
    """Each likely set of summary rows among the rows that those before it leave."""
    rows = np.flatnonzero((values == values).any(axis=1))
    if len(rows) < 3:
        return
    with np.errstate(all="ignore"):
        figures = Figures.of(values[rows], marks[rows])
        if len(rows) < _LARGEST_WINDOW and not (_has_match(figures) or _has_match(figures[::-1])):
            return
        figures = figures.weighed()
    for _ in range(_MOST_ROUNDS):
        with np.errstate(all="ignore"):
            best = max(_placings(figures), key=lambda finding: finding.bits)
        if best.bits < LIKELY:
            return
        yield best.among(rows)
        left = np.delete(np.arange(len(rows)), list(best.statistics))
        if len(left) < 3:
            return
        figures, rows = figures[left], rows[left]


def _has_match(figures: Figures) -> bool:
    """Whether any row could close a first group, or be the grand total. Most tables need no more than this."""
    n, present = len(figures), figures.values == figures.values
    values = np.where(present, figures.values, 0)
    totals, counts = values.cumsum(axis=0), present.cumsum(axis=0)
    # Only the first rows, and those larger than all above them, can be sums, unless signs are mixed.
    sizes = np.abs(values[1:])
    tops = np.maximum.accumulate(sizes, axis=0)
    rows = np.append((sizes == tops).any(axis=1).nonzero()[0] + 1, n - 1)
    expected = np.array([totals[rows - 1], totals[rows - 1] - values[0], totals[-1] - values[rows]])
    sums = figures.matches(rows, expected, np.sqrt(n))
    dwarfs = sums & (sizes[rows - 1] > 3 * tops[rows - 2]) & (rows > 3)[:, None]
    if dwarfs.any() or _last_group(figures) or (2 * sums.sum(axis=2) > present[rows].sum(axis=1)).any():
        return True
    rows = np.flatnonzero(_is_apart(figures, np.arange(1, n))) + 1
    above = np.maximum(rows - 1 - np.append(0, _LAGS)[:, None], 0)
    means = figures.matches(rows, totals[above] / counts[above], counts[above] ** -0.5)
    foot = _foot(figures)
    is_apart = figures.marks[foot:].max(initial=0) > figures.marks[:foot].max()
    return bool(is_apart or (2 * means.sum(axis=2) > present[rows].sum(axis=1)).any())


def _placings(figures: Figures) -> Iterator[Finding]:
    yield _grand_total(figures)
    rows, tops = np.arange(len(figures)), np.fmax.reduce(np.abs(figures.values), axis=0)
    for step in (1, -1):
        ordered = figures[::step]
        # A pivot table has its subtotals above their groups, and its grand total at the other end.
        is_grand = 2 * np.count_nonzero(np.abs(ordered.values[0]) == tops) >= len(tops)
        prices = {0: 0.0, 1: 1.0} if is_grand else {0: 0.0}
        if last := _last_group(ordered):
            prices.setdefault(last, float(_price(len(rows) - last)) + 4)
        for first, price in prices.items():
            found = _groups(ordered[first:]).among(rows[::step][first:])
            yield Finding(found.statistics, found.bits - (step < 0) - price, is_below=step > 0)


def _last_group(figures: Figures) -> int:
    """Where a group begins that the last row seems to sum up, whatever stands above it; else 0."""
    shown, last = np.abs(figures.values[-1]), len(figures) - 1
    if not (shown > 2 * np.fmax.reduce(np.abs(figures.values[-4:-1]), axis=0)).any():
        return 0
    matches = figures.matches(last, np.nancumsum(figures.values[-2::-1], axis=0), np.array(1)).sum(axis=1)
    return last - 1 - int(matches.argmax()) if 2 * matches.max() > np.count_nonzero(shown == shown) else 0


def _grand_total(figures: Figures) -> Finding:
    """A row anywhere that is the sum of all the others."""
    n, sizes = len(figures), np.abs(np.nan_to_num(figures.values))
    rows = np.unique(sizes.argmax(axis=0))
    others = np.nansum(figures.values, axis=0) - np.nan_to_num(figures.values[rows])
    sizes.partition(n - 2, axis=0)
    top = np.where(np.abs(figures.values[rows]) == sizes[-1], sizes[-2], sizes[-1])
    bits = _capped(figures.as_sum(rows, others, np.array(n), top).sum(axis=1), n - 1)
    bits += _credit(figures.marks[rows] - np.partition(figures.marks, -2)[-2], bits) - np.log2(n) - 1
    return Finding({int(rows[bits.argmax()]): "sum"}, bits.max(), is_below=False)


def _groups(figures: Figures) -> Finding:
    """Groups that follow one another from the first row, each with its summary rows below it."""
    n, foot, found = len(figures), _foot(figures), dict[int, str]()
    start, bits, best, n_best = 0, 0.0, 0.0, 0
    seen = np.zeros((2, figures.values.shape[1]))  # the sum and count of the data so far
    outer: list[np.ndarray] = []  # the same, wherever a group of groups may begin
    # A label sets a row apart only as far as no row of data has its like.
    later_mark = np.append(np.maximum.accumulate(figures.marks[:foot][::-1])[::-1], np.zeros(n + 1 - foot))
    usual_mark, credit, shown_before = 0.0, 0.0, set[bytes]()
    while start < n - 1 and bits + max(credit - len(found) * usual_mark, 0) > best - _PATIENCE:
        since = seen - np.reshape(outer[:1] + outer[1:][-64:], (-1, *seen.shape))
        stacks = [stack for end in _ends(figures, start) if (stack := _stack(figures, start, end, since))]
        if not stacks:
            break
        stack = max(stacks, key=lambda stack: stack.bits + stack.credit)
        end = min(stack.statistics)
        group, usual_mark = figures.values[start:end], max(usual_mark, figures.marks[start:end].max())
        outer += [seen] * (not outer)
        seen = seen + np.array([np.nansum(group, axis=0), (group == group).sum(axis=0)])
        outer += [seen] * (len(stack.statistics) > 1)
        found |= stack.statistics
        is_new = (shown := figures.values[start : end + 1].tobytes()) not in shown_before
        shown_before.add(shown)  # a coincidence proves no more for being repeated
        start, credit = end + len(stack.statistics), credit + stack.credit
        bits += stack.bits if is_new else min(stack.bits, 0)
        worth = bits + _credit(credit - len(found) * max(usual_mark, later_mark[start]), bits) - 8 * (start < foot)
        if worth >= best or (start == n and best >= SURE):
            best, n_best = max(best, float(worth)), len(found)
    return Finding(dict(list(found.items())[:n_best]), best)


def _ends(figures: Figures, start: int) -> list[int]:
    """The few likeliest ends of the group that begins at `start`, by running sums and means."""
    if figures.marks[start + 1] and np.array_equal(figures.values[start], figures.values[start + 1], equal_nan=True):
        return [start + 1]  # a group of one row
    scores: dict[int, float] = {}
    n, first, size = len(figures), start, _FIRST_WINDOW
    carried = np.zeros((3, figures.values.shape[1]))
    while first < n - 1 and max(scores.values(), default=0) < 6:
        part = figures.values[first : min(first + size, n - 1)]
        present = part == part
        part = np.where(present, part, 0)
        total, count = carried[0] + part.cumsum(axis=0), carried[1] + present.cumsum(axis=0)
        top = np.maximum(carried[2], np.maximum.accumulate(np.abs(part), axis=0))
        ends = np.arange(first + 1, first + 1 + len(part))
        # A sum may be any row. A mean is one that is set apart, or at the foot, maybe below its companions.
        apart = np.flatnonzero(_is_apart(figures, ends))
        at = np.append(np.arange(len(part)), np.repeat(apart, len(_LAGS)))
        rows = np.minimum(np.append(ends, np.add.outer(ends[apart], _LAGS)), n - 1)
        cells = figures.as_sum(rows, total[at], count[at], top[at])
        free = np.flatnonzero(_is_apart(figures, rows) | (cells > 0).any(axis=1))
        means = figures.surprise(rows[free], (total / count)[at[free]], count[at[free]] ** -0.5)
        cells[free] = np.maximum(cells[free], means)
        bits, lengths = cells.sum(axis=1), ends[at] - start
        price = np.minimum(_price(lengths), 2 * np.log2(n - ends[at])) + (rows > ends[at])
        net = _capped(bits, lengths) + _credit(figures.marks[ends[at]], bits) - price
        hopeful = np.flatnonzero((bits >= 0) & (net > -3))
        for place in hopeful[np.argsort(-net[hopeful], kind="stable")[:8]]:
            scores.setdefault(int(ends[at[place]]), net[place])
        carried = np.array([total[-1], count[-1], top[-1]])
        first, size = first + len(part), min(8 * size, _LARGEST_WINDOW)
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:3]
    foot = _foot(figures)  # where a median may stand alone
    return best + [foot] * (start < foot < n and foot not in best and first >= n - 1)


@dataclass(frozen=True)
class _Stack:
    statistics: dict[int, str]
    bits: float  # from arithmetic
    credit: float  # from labels


def _stack(figures: Figures, start: int, end: int, since: np.ndarray) -> _Stack | None:
    """The rows from `end` on that sum up the group above. `since` has the sums and counts of larger groups so far."""
    group, usual_mark = figures.values[start:end], figures.marks[start:end].max()
    count, top = (group == group).sum(axis=0), np.fmax.reduce(np.abs(group), axis=0, initial=0)
    sums = np.nansum(group, axis=0) + np.vstack([0 * count, since[:, 0]])
    counts = count + np.vstack([0 * count, since[:, 1]])
    others = cache(lambda: statistics(group))
    found: dict[int, str] = {}
    stack, bits, credit, is_anchored = None, 0.0, 0.0, False
    for row in range(end, min(end + 2 * FOOT_ROWS, len(figures))):
        shown, larger = figures.values[row], slice(None if found else 1)
        as_sums = figures.as_sum(row, sums[larger], counts[larger], top)
        as_means = figures.surprise(row, (sums / counts)[larger], counts[larger] ** -0.5)
        cells = np.where((as_sums > 0).any(axis=1, keepdims=True), np.maximum(as_sums, as_means), as_sums)
        names, price = ["sum"] * len(cells), [np.log2(len(cells))] * len(cells)
        has_mean, mark = not MEANS.isdisjoint(found.values()), figures.marks[row] * (figures.marks[row] > usual_mark)
        if has_mean or _is_apart(figures, row):
            names, price = names + ["mean"] * len(cells) + list(others()), price * 2 + [4] * len(others())
            as_others = figures.surprise(row, np.array(list(others().values())), np.array(0.5))
            cells = np.vstack([cells, as_means, as_others])
        cells[:, (group == shown).all(axis=0)] = 0  # as the group's year is, which proves nothing
        net = _capped(cells.sum(axis=1), counts[larger].max()) - price
        best = int(net.argmax())
        is_whole, is_anchor = (cells[best] >= 0).all(), names[best] in ("sum", "mean")
        is_again = is_anchored and len(group) > 1 and (shown == figures.values[row - 1]).all()  # a group of one group
        is_expected = mark or is_again or (is_anchor and not found) or (has_mean and names[best] == "SD")
        is_firm = net[best] > 10 or (is_expected and (is_whole or net[best] > 2))
        # Any other row that matches counts only if a firm one follows it, or the table's end.
        if not is_firm and not (is_whole and (has_mean or not is_anchored)):
            break
        if len(found) >= len(group) and not is_anchor:
            break  # more statistics than numbers
        if mark and found and not figures.marks[end] and (len(found) == 1 or names[best] == found[end] == "mean"):
            bits -= 6  # more likely the last row of data
        found[row] = PARTIAL_MEAN if names[best] in ("mean", "median") and not is_whole else names[best]
        is_anchored |= is_anchor
        bits += net[best] - 3 * (not is_firm and row == end)
        credit += float(_credit(mark, net[best] + price[best]))
        if (is_firm or row == len(figures) - 1) and (is_anchored or (credit and _STAND_ALONE & set(found.values()))):
            stack = _Stack(dict(found), bits - _price(end - start) * (row + 1 < _foot(figures)), credit)
    return stack


def _foot(figures: Figures) -> int:
    """The first of the last rows that are all set apart, and may hold statistics of unknown kinds."""
    return len(figures) - int(np.argmin(figures.marks[: -FOOT_ROWS - 1 : -1] > 0))


def _is_apart(figures: Figures, rows: np.ndarray | int) -> np.ndarray:
    return (figures.marks[rows] > 0) | (rows >= len(figures) - FOOT_ROWS)


def _price(length: np.ndarray | int) -> np.ndarray:
    """Of the freedom to choose where a group ends."""
    return 2 + 1.5 * np.log2(length)


def _credit(marks: np.ndarray | float, bits: np.ndarray | float) -> np.ndarray:
    """Labels strengthen the evidence of arithmetic, and can't stand in for it."""
    return np.minimum(marks, 3 * bits).clip(0)


def _capped(bits: np.ndarray, n_rows: np.ndarray | float) -> np.ndarray:
    """Columns that follow from each other match together, so a few rows can't prove much."""
    return np.minimum(bits, 8 * (n_rows - 1))
