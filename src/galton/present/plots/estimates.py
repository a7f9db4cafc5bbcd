"""A table of means, contrasts or the like as a forest plot."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from galton.errors import OptionError
from galton.present.captions import LOG_ERRORS, Note
from galton.present.entries import Wording
from galton.present.plots.forest import Forest, Line
from galton.present.results import ESTIMATES, row_cells

MOST_LINES = 100
MEASURES = {"Odds ratios": "Odds ratio", "Differences": "Difference", "Adjusted means": "Adjusted mean"}


def forest_of_table(frame: pl.DataFrame, title: str, notes: Sequence[Note], level: float, wording: Wording) -> Forest:
    centre = next((name for name in ESTIMATES if name in frame.columns), None)
    if centre is None or not {"lower", "upper"} <= set(frame.columns):
        raise OptionError("plot() draws estimates with their intervals, such as those of contrasts(). This has none.")
    if len(frame) > MOST_LINES:
        raise OptionError(f"plot() draws up to {MOST_LINES} estimates, and this table has {len(frame):,}.")
    keys = frame.columns[: frame.columns.index(centre)]
    names = [
        _names(row_cells({key: row[key] for key in keys}, set(keys), wording), wording) for row in frame.to_dicts()
    ]
    values = frame.select(centre, "lower", "upper").to_numpy().astype(float)
    lines, heading = [], None
    for (compared, within), own in sorted(zip(names, values, strict=True), key=lambda pair: _first(names, pair[0][0])):
        if within and compared and compared != heading:
            lines.append(Line(heading := compared))
        numbers = None if np.isnan(own[0]) else tuple(own)
        lines.append(Line(within or compared, numbers, int(bool(within and compared)), remark="not estimable"))
    ratios = LOG_ERRORS in notes
    remark = next((note(wording) for note in notes if not isinstance(note, str)), "")
    measure = MEASURES.get(title, "Ratio" if ratios else "Estimate")
    return Forest(lines, measure, title or f"{measure}s", remark, ratios, level)


def _first(names: list[tuple[str, str]], compared: str) -> int:
    return [own for own, _ in names].index(compared)


def _names(cells: dict[str, str], wording: Wording) -> tuple[str, str]:
    """What is estimated, and in which subgroup."""
    compared = " against ".join(cells.pop(key) for key in ("level", "against", "term", "hypothesis") if key in cells)
    return compared, ", ".join(f"{wording.written(key)}: {text}" for key, text in cells.items())
