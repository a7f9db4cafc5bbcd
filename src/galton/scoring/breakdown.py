"""Actual against expected by the levels of columns. One pass finds the levels or bands, and another fills them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from galton.errors import OptionError
from galton.formula.levels import Levels, as_labels, in_order
from galton.inference.experience import Along, Breakdown, Pile, Totals, summed
from galton.present.ordering import shown_order
from galton.scoring.scored import Scored
from galton.sources.source import Source
from galton.tables import Labels, Level, Numbers

BANDS, MOST_BANDS = 20, 10_000
MOST_COMBINATIONS = 2**62


def require_bands(bands: Any) -> None:
    if isinstance(bands, bool) or not (isinstance(bands, Integral) and 2 <= int(bands) <= MOST_BANDS):
        raise OptionError(
            f"bands is a whole number from 2 to {MOST_BANDS:,}; got {bands!r}. "
            'For breaks of your own, write by="cut(age, c(17, 25, 60, 100))".'
        )


@dataclass(eq=False)
class Seen:
    """What a column holds: labels, or numbers with their exposure."""

    labels: dict[Level, None]
    numbers: Pile
    kind: str  # of the numbers, or "declared" or "labels"

    @staticmethod
    def of(column: Numbers | Labels, exposure: np.ndarray) -> Seen:
        if isinstance(column, Numbers):
            present = ~column.missing
            return Seen({}, Pile.of(column.values[present].astype(float), exposure[present]), column.kind)
        if column.declared:
            return Seen(dict.fromkeys(column.levels), Pile([]), "declared")
        used = np.unique(column.codes[~column.missing]).tolist()
        return Seen(dict.fromkeys(column.levels[code] for code in used), Pile([]), "labels")

    def __add__(self, other: Seen) -> Seen:
        self.labels |= other.labels
        return Seen(self.labels, self.numbers + other.numbers, self.kind)

    def axis(self, name: str, n_bands: int) -> Axis:
        if not self.numbers.parts:
            levels = list(self.labels) if self.kind == "declared" else in_order(self.labels)
            levels = [levels[at] for at in shown_order(levels)]
            return Axis(name, levels, Levels(tuple(levels)))
        along = self.numbers.whole()
        if len(along.low) <= n_bands:
            return Axis(name, self._stated(along.low), along.low)
        whole = self.kind == "date" or _are_whole(np.r_[along.low, along.high])
        breaks = _breaks(along, n_bands, self.kind != "date")
        if not len(breaks):
            return Axis(name, [" to ".join(map(str, self._stated(np.r_[along.low[0], along.high[-1]])))], breaks)
        if not whole:
            texts = [f"{value:.15g}" for value in breaks]
            return Axis(name, [f"<= {texts[0]}", *map("({}, {}]".format, texts, texts[1:]), f"> {texts[-1]}"], breaks)
        firsts = self._stated(np.r_[along.low[0], np.floor(breaks) + 1])
        lasts = self._stated(np.r_[np.floor(breaks), along.high[-1]])
        return Axis(name, [f"{a}" if a == b else f"{a} to {b}" for a, b in zip(firsts, lasts, strict=True)], breaks)

    def _stated(self, values: np.ndarray) -> list[Level]:
        if self.kind == "date":
            return [str(np.datetime64(round(days * 86400), "s")).removesuffix("T00:00:00") for days in values]
        if self.kind == "boolean":
            return values.astype(bool).tolist()
        return values.astype(int if _are_whole(values) else float).tolist()


def _are_whole(values: np.ndarray) -> bool:
    return bool(((values == values.round()) & (np.abs(values) < 2**53)).all())


def _breaks(along: Along, n_bands: int, rounded: bool) -> np.ndarray:
    """Near the quantiles of exposure, at the roundest number within a tenth of a band."""
    shares = np.cumsum(along.sums[0]) / along.sums[0].sum()
    targets = (np.arange(1, n_bands)[:, None] + [-0.1, 0, 0.1]) / n_bands
    near = along.high[np.searchsorted(shares, targets - 1e-9)]
    breaks = np.unique([_roundest(*three) if rounded else three[1] for three in near.tolist()])
    return breaks[np.isfinite(breaks) & (breaks < along.high[-1])]


def _roundest(low: float, middle: float, high: float) -> float:
    if low <= 0 <= high or not math.isfinite(middle):
        return 0.0
    candidates = (float(f"{middle:.{digits}e}") for digits in range(17))
    return next(value for value in candidates if low <= value <= high)


@dataclass(frozen=True, eq=False)
class Axis:
    name: str
    levels: list[Level]
    rule: Levels | np.ndarray  # or the upper ends of its bands

    def codes(self, column: Numbers | Labels) -> np.ndarray:
        """Missing values come after the levels."""
        if isinstance(self.rule, Levels):
            found = self.rule.codes(as_labels(column if isinstance(column, Labels) else column.values))
        else:
            assert isinstance(column, Numbers)
            found = np.searchsorted(self.rule, column.values)
        return np.where(column.missing, len(self.levels), found)

    def named(self, codes: np.ndarray) -> list[Level | None]:
        levels = [*self.levels, None]
        return [levels[code] for code in codes.tolist()]


@dataclass(frozen=True, eq=False)
class _Cells:
    """Sums for those combinations of levels that have rows."""

    keys: np.ndarray
    sums: np.ndarray

    @staticmethod
    def of(keys: np.ndarray, sums: Sequence[np.ndarray] | np.ndarray) -> _Cells:
        distinct, places = np.unique(keys, return_inverse=True)
        return _Cells(distinct, summed(places, sums))

    def __add__(self, other: _Cells) -> _Cells:
        return _Cells.of(np.r_[self.keys, other.keys], np.hstack([self.sums, other.sums]))

    @property
    def totals(self) -> list[Totals]:
        return [Totals(*own) for own in self.sums.reshape(-1, len(Totals._fields), len(self.keys))]


@dataclass(frozen=True, eq=False)
class Breakdowns:
    one_way: list[Breakdown]
    levels: dict[str, list[Level | None]]  # of each combination
    totals: list[Totals]


def break_down(rows: Source[Scored], axes: Sequence[Axis], crossed: bool = True) -> Breakdowns:
    """By each column alone, and by their combinations."""
    shape = [len(axis.levels) + 1 for axis in axes]
    crossed = crossed and len(axes) > 1
    if crossed and math.prod(shape) > MOST_COMBINATIONS:
        raise OptionError(f"These {len(axes)} columns have too many combinations of levels. Give fewer in by.")
    cells = rows.reduce(partial(_fill, axes, shape if crossed else None))
    one_way = [
        Breakdown(axis.name, axis.named(own.keys), own.totals, not isinstance(axis.rule, Levels))
        for axis, own in zip(axes, cells, strict=False)
    ]
    codes = np.unravel_index(cells[-1].keys, shape) if crossed else [cells[-1].keys]
    levels = {axis.name: axis.named(own) for axis, own in zip(axes[-len(codes) :], codes, strict=True)}
    return Breakdowns(one_way, levels, cells[-1].totals)


def _fill(axes: Sequence[Axis], shape: list[int] | None, rows: Scored) -> tuple[_Cells, ...]:
    codes = [axis.codes(column) for axis, column in zip(axes, rows.by, strict=True)]
    sums = [part for totals in rows.totals for part in totals]
    return tuple(_Cells.of(keys, sums) for keys in codes + ([np.ravel_multi_index(codes, shape)] if shape else []))
