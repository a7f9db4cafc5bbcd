"""A frame of tests, margins or inflation factors as rows of strings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from galton.present.formats import Row, Sheet
from galton.present.text import number, p_value

if TYPE_CHECKING:
    import polars as pl

HEADINGS = {"se": "std. error", "p_value": "p", "df_resid": "residual df"}


def results_sheet(title: str, frame: pl.DataFrame, notes: list[str]) -> Sheet:
    rows = [Row([_cell(name, value) for name, value in row.items()]) for row in frame.iter_rows(named=True)]
    return Sheet([HEADINGS.get(name, name) for name in frame.columns], rows, notes=notes, title=title)


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return p_value(value) if name == "p_value" else number(value)
    return f"{value:,}" if isinstance(value, int) else str(value or "")
