"""A user's own markers of a missing value, such as -99, which are emptied before a column is judged."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from galton.tables.cells.cells import relabel
from galton.tables.columns import Column, Level, Numbers
from galton.tables.input import Piece
from galton.tables.options import ReadOptions

_NUMERAL = re.compile(r"[-+]?(?!0\d)\d+(\.\d*|,00?)?([eE][-+]?\d+)?")


def without_markers(options: ReadOptions, piece: Piece) -> Piece:
    if not options.missing:
        return piece
    columns = {name: emptied(column, options.markers(name)) for name, column in piece.chunk.columns.items()}
    return replace(piece, chunk=replace(piece.chunk, columns=columns))


def emptied(column: Column, markers: set[str]) -> Column:
    values = set(map(_value, markers))
    if not isinstance(column, Numbers):
        kept = relabel(column.codes, [None if _value(level) in values else level for level in column.levels])
        return replace(column, codes=kept.codes, levels=kept.levels)
    numbers = np.array([value for value in values if not isinstance(value, str)], column.values.dtype)
    if column.kind in ("date", "boolean") or not len(numbers):
        return column
    return Numbers(np.where(np.isin(column.values, numbers), np.nan, column.values), column.kind)


def _value(cell: Level) -> Level:
    """-99 also marks -99.0, and -99,00."""
    return float(cell.replace(",", ".")) if isinstance(cell, str) and _NUMERAL.fullmatch(cell) else cell
