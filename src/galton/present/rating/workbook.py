"""A tariff as a workbook: a summary, a sheet for each table, and all of them in one list. Numbers keep every digit."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from functools import cache
from itertools import count, product
from typing import Any, BinaryIO

import numpy as np

from galton.errors import OptionError
from galton.present.formats.office import legal, library, write_text
from galton.present.formats.rendering import Path
from galton.present.frames import Table
from galton.present.rating.tariff import Heading, RatingTable, Tariff
from galton.present.text import display_width
from galton.tables import write_table, write_whole

LOOKS: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14},
    "bold": {"bold": True},
    "header": {"bold": True, "font_color": "white", "bg_color": "#1F3864"},
    "base": {"bg_color": "#DDEBF7"},
    "left": {"align": "left"},
    "right": {"align": "right"},
    "prose": {"text_wrap": True, "valign": "top", "align": "left"},
    "faint": {"font_color": "#666666"},
    "link": {"font_color": "#0563C1", "underline": 1},
}
SHAPES = {"exposure": "#,##0.0", "points": "0.0"}
PROSE_WIDTH, TOP = 100, 2  # in characters; the row of a table's headings


def tariff_suffix(path: Path) -> str:
    """Refuses a file that can't be written, so call it before long work."""
    suffix = os.path.splitext(path)[1].lower() if isinstance(path, str | os.PathLike) else None
    if suffix not in (".xlsx", ".csv", ".parquet"):
        raise OptionError(f"Can't write {path}: a rating table's name ends in .xlsx, .csv or .parquet.")
    if suffix == ".xlsx":
        library("xlsxwriter")
    return suffix


def written(tariff: Tariff, path: Path | None) -> Table:
    """The frame, which is also written, whole or not at all."""
    frame = tariff.frame()
    if path is not None and tariff_suffix(path) == ".xlsx":
        with write_whole(path) as stream:
            _write_book(tariff, frame, stream)
    elif path is not None:
        write_table([frame], path)
    return frame


def _write_book(tariff: Tariff, frame: Table, stream: BinaryIO) -> None:
    with library("xlsxwriter").Workbook(stream, {"in_memory": True}) as book:
        look = cache(lambda shape, *names: book.add_format({"num_format": shape, **_merged(names)}))
        taken = {"history"}  # which Excel keeps for itself

        def page(name: str) -> _Page:
            return _Page(book.add_worksheet(_sheet_name(name, taken)), look)

        summary, tables = page("Summary"), tariff.tables[1:]
        pages = [page(table.name.replace(":", " × ")) for table in tables]
        for own, table in zip(pages, tables, strict=True):
            own.put(0, 0, " × ".join(heading.name for heading in table.headings), "title")
            (_one_way if len(table.headings) == 1 else _grids)(own, tariff, table)
        _summary(summary, tariff, [own.sheet.name for own in pages])
        _listed(page("All tables"), frame)


def _merged(names: Sequence[str]) -> dict[str, Any]:
    return {key: value for name in names if name for key, value in LOOKS[name].items()}


def _sheet_name(name: str, taken: set[str]) -> str:
    stem = re.sub(r"[\[\]:*?/\\']", "_", legal(name)).encode("utf-16-le")[:52].decode("utf-16-le", "ignore") or "_"
    names = (stem if at == 1 else f"{stem} {at}" for at in count(1))
    taken.add((chosen := next(each for each in names if each.lower() not in taken)).lower())
    return chosen


class _Page:
    def __init__(self, sheet: Any, look: Any) -> None:
        self.sheet, self.look = sheet, look
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)

    def put(self, row: int, column: int, value: Any, *looks: str, shape: str = "General") -> None:
        """A level that is a number is stored as one, so that a lookup finds it. Text stays text."""
        if (
            isinstance(value, int | float)
            and not isinstance(value, bool)
            and math.isfinite(value)
            and abs(value) < 1e15
        ):
            self.sheet.write_number(row, column, value, self.look(shape, *looks))
        else:
            text = "" if value is None or value != value else str(value)
            write_text(self.sheet, row, column, text, self.look("@" if len(text) < 255 else "General", *looks))

    def fit(self, column: int, texts: Sequence[Any]) -> None:
        self.sheet.set_column(column, column, min(max(*(display_width(str(text)) + 3 for text in texts), 12), 60))


def _shape(name: str, values: Any) -> str:
    """Four decimals, or enough to show the largest."""
    largest = np.fmax.reduce(np.abs(np.asarray(values, float)), None, initial=0.0)
    return SHAPES.get(name, "#,##0." + "0" * (min(3 - math.floor(math.log10(largest)), 20) if 0 < largest < 0.1 else 4))


def _titles(tariff: Tariff, figures: dict[str, np.ndarray]) -> dict[str, str]:
    """Of the figures that are known. Exposure goes last."""
    known = sorted((name for name, values in figures.items() if not np.isnan(values).all()), key="exposure".__eq__)
    return {name: name.capitalize() + f" {100 * tariff.level:g}%" * (name in ("lower", "upper")) for name in known}


def _one_way(page: _Page, tariff: Tariff, table: RatingTable) -> None:
    [heading], figures = table.headings, tariff.figures(table)
    page.put(TOP, 0, heading.name, "header")
    page.fit(0, [heading.name, *heading.labels])
    for row, level in enumerate(heading.labels):
        page.put(TOP + 1 + row, 0, level, "left", "base" * (row == heading.base))
    for column, (name, title) in enumerate(_titles(tariff, figures).items(), 1):
        page.put(TOP, column, title, "header", "right")
        page.sheet.set_column(column, column, 14)
        shape, faint = _shape(name, figures[name]), "faint" * (name in ("lower", "upper"))
        for row, value in enumerate(figures[name].tolist()):
            page.put(TOP + 1 + row, column, value, faint, "base" * (row == heading.base), shape=shape)
    page.sheet.freeze_panes(TOP + 1, 1)
    page.sheet.repeat_rows(TOP)


def _grids(page: _Page, tariff: Tariff, table: RatingTable) -> None:
    """The factor with fewest levels goes across, and the others down. Each figure has a grid, side by side."""
    figures, shortest = tariff.figures(table), len(table.shape) - 1 - int(np.argmin(table.shape[::-1]))
    across, down = table.headings[shortest], [each for at, each in enumerate(table.headings) if at != shortest]
    rows = list(product(*(range(len(heading.labels)) for heading in down)))
    is_base = [all(code == heading.base for code, heading in zip(codes, down, strict=True)) for codes in rows]
    for column, heading in enumerate(down):
        page.put(TOP + 1, column, heading.name, "header")
        page.fit(column, [heading.name, *heading.labels])
        for row, codes in enumerate(rows):
            page.put(TOP + 2 + row, column, heading.labels[codes[column]], "left", "base" * is_base[row])
    titles = {name: title for name, title in _titles(tariff, figures).items() if name not in ("lower", "upper")}
    for left, (name, title) in zip(count(len(down), len(across.labels) + 1), titles.items(), strict=False):
        page.put(TOP, left, f"{title}, by {across.name}", "bold")
        grid = np.moveaxis(figures[name].reshape(table.shape), shortest, 0).reshape(len(across.labels), -1)
        _grid(page, left, across, grid, is_base, _shape(name, grid))
    page.sheet.freeze_panes(TOP + 2, len(down))
    page.sheet.repeat_rows(TOP, TOP + 1)
    page.sheet.set_landscape()


def _grid(page: _Page, left: int, across: Heading, columns: np.ndarray, is_base: list[bool], shape: str) -> None:
    for at, (level, values) in enumerate(zip(across.labels, columns.tolist(), strict=True)):
        page.put(TOP + 1, left + at, level, "header", "right")
        page.fit(left + at, [level])
        for row, value in enumerate(values):
            page.put(TOP + 2 + row, left + at, value, "base" * (is_base[row] or at == across.base), shape=shape)


def _summary(page: _Page, tariff: Tariff, sheets: Sequence[str]) -> None:
    base, rows = tariff.figures(tariff.tables[0]), count(TOP)
    page.put(0, 0, "Scorecard" if tariff.points else "Rating table", "title")
    page.fit(0, ["Total exposure", *(table.name for table in tariff.tables)])
    page.sheet.set_column(1, 1, PROSE_WIDTH)
    page.sheet.set_landscape()
    names = {"points": "Base points", tariff.entry: "Base odds" if tariff.link == "logit" else "Base"}
    for name, title in (names | ({"exposure": "Total exposure"} if tariff.exposure else {})).items():
        if name in base:
            page.put(row := next(rows), 0, title, "bold")
            page.put(row, 1, float(base[name][0]), "left", "bold", shape=_shape(name, base[name]))
    about = [*({"Exposure": tariff.exposure} if tariff.exposure else {}).items(), *tariff.about.items()]
    for title, texts in [("Use", tariff.rules), *((title, [text]) for title, text in about), ("Notes", tariff.notes)]:
        for at, text in enumerate(texts):
            page.put(row := next(rows), 0, title * (at == 0), "bold", "prose")
            page.put(row, 1, text, "prose")
            page.sheet.set_row(row, min(15 * math.ceil(display_width(text) / PROSE_WIDTH), 400))
    next(rows)
    for column, title in enumerate(("Table", "Base level, shaded on its sheet")):
        page.put(row := next(rows) if column == 0 else row, column, title, "header")
    for table, sheet, row in zip(tariff.tables[1:], sheets, rows, strict=False):
        page.sheet.write_url(row, 0, f"internal:'{sheet}'!A1")
        page.put(row, 0, table.name.replace(":", " × "), "link")
        page.put(row, 1, " × ".join(str(each.labels[each.base]) for each in table.headings))


def _listed(page: _Page, frame: Table) -> None:
    for column, values in enumerate(frame.iter_columns()):
        worded = not values.dtype.is_float()
        page.put(0, column, values.name, "header", "" if worded else "right")
        page.fit(column, [values.name, *(values.unique() if worded else ())])
        for row, value in enumerate(values, 1):
            page.put(row, column, value, shape=SHAPES.get(values.name, "#,##0.0000"))
    page.sheet.freeze_panes(1, 0)
    page.sheet.repeat_rows(0)
    page.sheet.autofilter(0, 0, len(frame), frame.width - 1)
