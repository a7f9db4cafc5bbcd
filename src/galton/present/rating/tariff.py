"""A tariff as plain data, and as one long frame."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from galton.present.frames import Table
from galton.present.results import results_sheet
from galton.present.sheet import Sheet
from galton.tables import Level


@dataclass(frozen=True)
class Heading:
    name: str
    labels: Sequence[Level]
    base: int


@dataclass(frozen=True, eq=False)
class RatingTable:
    """A value on the link scale for each combination of the headings' levels, of which the last varies fastest."""

    headings: tuple[Heading, ...]
    values: np.ndarray
    margins: np.ndarray  # of their intervals
    exposure: np.ndarray | None = None

    @property
    def name(self) -> str:
        joined = ":".join(heading.name for heading in self.headings)
        return "`base`" if joined == "base" else joined or "base"

    @property
    def is_neutral(self) -> bool:
        return bool((np.abs(self.values) < 1e-13).all())

    @property
    def shape(self) -> list[int]:
        return [len(heading.labels) for heading in self.headings]


@dataclass(frozen=True)
class Points:
    """A score is `points` at `odds` to one against the event, and rises by `double` each time those odds double."""

    points: float
    odds: float
    double: float

    def of(self, table: RatingTable) -> np.ndarray:
        shift = 0.0 if table.headings else self.points - self.double * math.log2(self.odds)
        return shift - self.double * table.values / math.log(2)

    def __str__(self) -> str:
        return (
            f"The base's points plus those from each table are the score. It is {self.points:g} at odds of "
            f"{self.odds:g} to 1 against the event, and changes by {self.double:+g} each time those odds double."
        )


@dataclass(frozen=True, eq=False)
class Tariff:
    tables: Sequence[RatingTable]  # the base first
    link: str
    level: float
    rule: str  # how the tables make a prediction
    exposure: str  # what it is, if it is known
    about: Mapping[str, str]
    notes: Sequence[str]
    points: Points | None = None

    @property
    def entry(self) -> str:
        return "addition" if self.link == "identity" else "relativity"

    @property
    def rules(self) -> list[str]:
        return [*[str(self.points)] * bool(self.points), self.rule]

    def figures(self, table: RatingTable) -> dict[str, np.ndarray]:
        """By column."""
        values = table.values + table.margins * np.array([[-1.0], [1.0]])
        entry, lower, upper = (each if self.link == "identity" else np.exp(each) for each in (table.values, *values))
        exposure = np.full(len(entry), np.nan) if table.exposure is None else table.exposure
        figures = {self.entry: entry, "exposure": exposure, "lower": lower, "upper": upper}
        return ({"points": self.points.of(table)} if self.points else {}) | figures

    def frame(self) -> Table:
        """A table of several factors joins their names, and their levels, with colons."""
        frames = []
        for table in self.tables:
            codes = np.unravel_index(np.arange(len(table.values)), table.shape) if table.headings else ()
            levels = [
                pl.Series(map(str, each.labels)).gather(own) for each, own in zip(table.headings, codes, strict=True)
            ]
            level = pl.concat_str(levels, separator=":") if levels else pl.lit(None, pl.String)
            figures = pl.DataFrame(self.figures(table), nan_to_null=True)
            frames.append(figures.select(pl.lit(table.name).alias("variable"), level.alias("level"), pl.all()))
        notes = [*self.rules, *[f"Exposure is {self.exposure}."] * bool(self.exposure), *self.notes]
        return TariffFrame(pl.concat(frames)).described(
            "Scorecard" if self.points else "Rating table", notes, self.level
        )


class TariffFrame(Table):
    """Shows every relativity to the same decimals, as a tariff does."""

    def whole_sheet(self) -> Sheet:
        return self._aligned(results_sheet(self._title, self._texts(), self._notes, self._level))

    def _sheet(self) -> Sheet:
        return self._aligned(Table(self._texts()).described(self._title, self._notes, self._level)._sheet())

    def _texts(self) -> pl.DataFrame:
        known = (column for column in self if column.null_count() < len(self))
        return pl.DataFrame(
            [
                pl.Series(each.name, [_figure(each.name, x) for x in each]) if each.dtype.is_float() else each
                for each in known
            ]
        )

    def _aligned(self, sheet: Sheet) -> Sheet:
        return replace(sheet, worded=[at for at, name in enumerate(sheet.header) if name in ("variable", "level")])


def _figure(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name in ("exposure", "points"):
        return f"{value:,.1f}"
    return f"{value:,.4f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.4g}"
