"""The checks of a fit, as a frame that reads as sentences."""

from __future__ import annotations

import textwrap

from galton.present.frames import Table
from galton.present.sheet import Row, Sheet
from galton.present.text import p_value, printable

COLUMNS = ["check", "figure", "p_value", "verdict", "finding", "remedy"]


class Verdicts(Table):
    """A polars frame with a row for each check."""

    def _sheet(self) -> Sheet:
        if self.columns != COLUMNS:
            return super()._sheet()
        rows = [
            Row([name, verdict.replace("problem", "PROBLEM"), p_value(p), f"{finding} {remedy}".strip()])
            for name, _, p, verdict, finding, remedy in self.iter_rows()
            if verdict != "does not apply"
        ]
        idle = self.filter(verdict="does not apply")["check"].to_list()
        notes = [f"Not for this model: {', '.join(idle)}."] * bool(idle)
        return Sheet(["check", "verdict", "p", "finding"], rows, notes=notes, worded=(0, 1, 3))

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
