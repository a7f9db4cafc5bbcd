"""Results as polars frames that show as formatted tables, and can go into a paper."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from galton.model.model import Provenance
from galton.present.captions import Note
from galton.present.entries import Wording
from galton.present.formats.rendering import published, renderer
from galton.present.results import results_sheet
from galton.present.sheet import Row, Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS, MOST_COLUMNS, ENDS = 100, 30, 10


class Table(pl.DataFrame):
    """A polars frame that holds every digit, and shows those that its errors justify."""

    _title = ""
    _notes: Sequence[Note] = ()
    _level: float | None = None
    _outcomes: Sequence[str] = ()
    _about: Provenance | None = None

    def described(
        self,
        title: str = "",
        notes: Sequence[Note] = (),
        level: float | None = None,
        outcomes: Sequence[str] = (),
        about: Provenance | None = None,
    ) -> Table:
        """`level` is that of its limits, and `outcomes` and `about` are as for a `Wording`."""
        self._title, self._notes, self._level, self._outcomes, self._about = title, notes, level, outcomes, about
        return self

    def publish(
        self,
        format: str = "text",
        *,
        path: str | os.PathLike[str] | None = None,
        labels: Mapping[str, Any] | None = None,
        title: str | None = None,
    ) -> str:
        """For a paper, as `Fit.publish`. `labels` renames headings, terms and levels."""
        wording = Wording(labels, self._outcomes, self._about)
        title = self._title if title is None else str(title)
        sheet = results_sheet(title, self, list(self._notes), self._level, wording)
        wording.remark_on_unused()
        return published(sheet, format, path)

    def plot(  # type: ignore[override]
        self,
        *,
        path: str | os.PathLike[str] | None = None,
        labels: Mapping[str, Any] | None = None,
        size: tuple[float, float] | None = None,
    ) -> Figure:
        """A forest plot of the rows: of a treatment's contrasts within subgroups, say."""
        from galton.present.plots.composing import compose, require_size, saved
        from galton.present.plots.estimates import forest_of_table

        require_size(size)
        wording = Wording(labels, self._outcomes, self._about)
        forest = forest_of_table(self, self._title, self._notes, self._level or 0.95, wording)
        wording.remark_on_unused()
        return saved(compose([forest], size or forest.size), path)

    def _sheet(self) -> Sheet:
        long = len(self) > MOST_ROWS
        shown = self.head(ENDS).vstack(self.tail(ENDS)) if long else self
        sheet = results_sheet(self._title, shown, list(self._notes), self._level)
        if not long:
            return sheet
        rows = [*sheet.rows[:ENDS], Row(["…"] * self.width), *sheet.rows[ENDS:]]
        return replace(sheet, rows=rows, notes=[f"The first and last {ENDS} of {len(self):,} rows.", *sheet.notes])

    def __str__(self) -> str:
        return renderer("text")(self._sheet()) if 0 < self.width <= MOST_COLUMNS else super().__str__()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self, **options: Any) -> str:
        if options or not 0 < self.width <= MOST_COLUMNS:
            return super()._repr_html_(**options)
        return renderer("html")(self._sheet())
