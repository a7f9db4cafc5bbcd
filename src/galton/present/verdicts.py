"""The checks of a fit, as a frame that reads as sentences."""

from __future__ import annotations

import textwrap

from galton.present.frames import Table
from galton.present.results import verdict_sheet
from galton.present.sheet import Sheet
from galton.present.text import printable

COLUMNS = ["check", "figure", "p_value", "verdict", "finding", "remedy"]


class Verdicts(Table):
    """A polars frame with a row for each check."""

    def _sheet(self) -> Sheet:
        return verdict_sheet(self.to_dict(as_series=False)) if self.columns == COLUMNS else super()._sheet()

    def __str__(self) -> str:
        if self.columns != COLUMNS:
            return super().__str__()
        sheet, lines = self._sheet(), []
        for name, verdict, p, text in (row.cells for row in sheet.rows):
            told = printable(text) + f" (p = {p})".replace("= <", "< ") * bool(p)
            lines += textwrap.wrap(
                f"{name:18}{verdict:13}{told}", 100, subsequent_indent=" " * 31, break_on_hyphens=False
            )
        return "\n".join([*lines, *(f"\n{note}" for note in sheet.notes)])
