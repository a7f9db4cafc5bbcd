"""A frame of means, contrasts, tests or the like as rows of strings."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from galton.present.captions import Note
from galton.present.entries import Wording
from galton.present.ordering import shown_order
from galton.present.sheet import Row, Sheet
from galton.present.text import justified, number, p_value, paper_p_value

if TYPE_CHECKING:
    import polars as pl

HEADINGS = {
    "se": "std. error", "p_value": "p", "df_resid": "residual df", "sum_sq": "sum of squares", "mean_sq": "mean square",
    "cooks_distance": "Cook's distance",
}  # fmt: skip
ESTIMATES = ("estimate", "effect", "prediction")
TOTALS = ("exposure", "actual", "expected")  # the columns of actual against expected


def results_sheet(
    title: str, frame: pl.DataFrame, notes: Sequence[Note], level: float | None = None, wording: Wording | None = None
) -> Sheet:
    """With a `wording` it is for a paper: bands are in order, headings are capitalised, and limits are one column."""
    names, said = frame.columns, [note if isinstance(note, str) else note(wording or Wording()) for note in notes]
    leading = TOTALS[:1] if set(TOTALS) <= set(names) else ESTIMATES
    first = next((at for at, name in enumerate(names) if name in leading), 0)  # what comes before says whose it is
    worded = {name for at, name in enumerate(names) if at < first or not frame[name].dtype.is_numeric()}
    if wording and "verdict" in worded and "finding" in worded:
        frame = frame.filter(frame["verdict"] != "does not apply")
    if wording and first and len(frame):
        frame = frame[_row_order([frame[name].to_list() for name in names[:first] if name != "term"], len(frame))]
        if "adjust" in names[first:]:
            said.append(f"Adjusted for multiple comparisons by {frame['adjust'][0].capitalize()}'s method.")
        shown = [name for name in names[first:] if name not in ("adjust", "statistic") or "lower" not in names]
        names = names[:first] + sorted(shown, key=lambda name: name == "p_value")
    rows = [row_cells(row, worded, wording) for row in frame.iter_rows(named=True)]
    if leading is not ESTIMATES:
        _show_totals(rows, frame, names[:first])
    confidence = "" if level is None else f"{100 * level:g}% "
    headings = HEADINGS | {name: confidence + name for name in ("lower", "upper")}
    if wording and {"lower", "upper"} <= set(names):
        names, headings["lower"] = [name for name in names if name != "upper"], f"{confidence}CI"
        for row in rows:
            row["lower"] = f"{row['lower'] or '?'} to {row['upper'] or '?'}" if row["lower"] or row["upper"] else ""
    header = [headings.get(name, name) for name in names]
    if wording:
        own = set(names[:first]) - {"term", "level", "against", "outcome", "hypothesis"}  # the user's columns
        header = ["F" if text == "statistic" and "mean_sq" in names else text for text in header]
        header = [
            wording.find(name, text, _capitalised(text))
            or (wording.written(name) if name in own else _capitalised(text))
            for name, text in zip(names, header, strict=True)
        ]
    body = [Row([row[name] for name in names]) for row in rows]
    return Sheet(header, body, notes=said, title=title, worded=[at for at, name in enumerate(names) if name in worded])


def _show_totals(rows: list[dict[str, str]], frame: pl.DataFrame, levels: Sequence[str]) -> None:
    """A column of totals shares its decimals, and a level that is null stands for the missing values."""
    for name in {*TOTALS, "against"} & set(frame.columns) - set(levels):
        values = frame[name].to_list()
        largest = max(map(abs, values), default=0)
        if 1e-3 < largest < 1e15:
            whole = all(abs(value - round(value)) < 1e-9 for value in values)
            decimals = 0 if whole else max(4 - math.floor(math.log10(largest)), 0)
            for row, value in zip(rows, values, strict=True):
                row[name] = f"{value:,.{decimals}f}"
    for row, own in zip(rows, frame.iter_rows(named=True), strict=True):
        row |= {name: "(missing)" for name in levels if own[name] is None}
        for name in {"ratio", "lower", "upper"} & set(own):
            row[name] = f"{own[name]:.3f}" if abs(own[name]) < 1e4 else number(own[name], 3)


def _row_order(columns: list[list], n_rows: int) -> list[int]:
    """Each run of rows stays together. The column that changes least often is the outermost."""
    ranks = []
    for column in sorted(columns, key=lambda values: sum(map(operator.ne, values, values[1:]))):
        levels = list(dict.fromkeys(column))
        order = shown_order(levels) if all(isinstance(level, str) for level in levels) else range(len(levels))
        ranks.append(({levels[at]: rank for rank, at in enumerate(order)}, column, list(order) != sorted(order)))
    if not any(moved for *_, moved in ranks):
        return list(range(n_rows))
    return sorted(range(n_rows), key=lambda row: [rank[column[row]] for rank, column, _ in ranks])


def verdict_sheet(checks: dict[str, list[Any]]) -> Sheet:
    found = list(zip(*(checks[name] for name in ("check", "verdict", "p_value", "finding", "remedy")), strict=True))
    rows = [
        Row([name, verdict.replace("problem", "PROBLEM"), p_value(p), f"{finding} {remedy}".strip()])
        for name, verdict, p, finding, remedy in found
        if verdict != "does not apply"
    ]
    idle = [name for name, verdict, *_ in found if verdict == "does not apply"]
    notes = [f"Not for this model: {', '.join(idle)}."] * bool(idle)
    return Sheet(["check", "verdict", "p", "finding"], rows, notes=notes, worded=(0, 1, 3))


def _capitalised(heading: str) -> str:
    if heading in ("vif", "aic", "bic"):
        return heading.upper()
    return heading[:1].upper() + heading[1:] if heading.islower() and heading not in ("p", "df") else heading


def row_cells(row: dict[str, Any], worded: set[str], wording: Wording | None = None) -> dict[str, str]:
    figures = {name: value for name, value in row.items() if isinstance(value, float) and name not in worded}
    cells = {name: _figure(name, value, wording is not None) for name, value in figures.items()}
    centre = next((name for name in ESTIMATES if name in figures), "estimate")
    rounded = (centre, "se", "lower", "upper")
    if figures.keys() & rounded[1:]:
        cells |= zip(rounded, justified(*(figures.get(name, math.nan) for name in rounded)), strict=True)
    for name, value in row.items():
        if name in worded:
            text = "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
            cells[name] = wording.cell(name, text) if wording else text
        elif name not in figures:
            cells[name] = "" if value is None else f"{value:,}"
    return cells


def _figure(name: str, value: float, for_paper: bool) -> str:
    if name == "p_value":
        return paper_p_value(value) if for_paper else p_value(value)
    if name.startswith("df") and value.is_integer():
        return f"{value:,.0f}"
    return f"{value:.2f}" if name == "statistic" and abs(value) < 1e6 else number(value)
