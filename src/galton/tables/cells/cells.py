"""Text that has been split into cells, but not yet given a meaning."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from galton.tables.cells import dates, numerals
from galton.tables.columns import Column, Labels, Level, Numbers, Role

Meaning = Literal["number", "date", "missing", "dash", "word"]

_SPREADSHEET_ERRORS = (
    "#N/A #NA #NULL! #DIV/0! #VALUE! #REF! #NAME? #NUM! #SPILL! #CALC! #ERROR! "
    "#NV #WERT! #ZAHL! #BEZUG! #N/D #N/B #¡VALOR! #¡DIV/0! #VALEUR! #Н/Д"
)
# What programs write for a missing value. Words that may be answers, such as None, are missing only among numbers.
MISSING_TEXT = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "<NA>", "\\N", *_SPREADSHEET_ERRORS.split()})
MISSING_NUMBER = frozenset({"", ".", "?", "n.a.", "-nan", "none", *map(str.lower, MISSING_TEXT)})
_MISSING_SHAPES = frozenset(numerals.shapes(list(MISSING_NUMBER)))
EXACT = "\0exact"  # the shape of a cell that holds a real number, as a workbook's may
_FULL_WIDTH = [*range(0xFF10, 0xFF1A), *range(0xFF21, 0xFF3B), *range(0xFF41, 0xFF5B)]
_LOOK_ALIKES: dict[int, int | None] = {code: code - 0xFEE0 for code in _FULL_WIDTH}
_LOOK_ALIKES |= {0xA0: 32, 0x202F: 32, 0x200B: None, 0xFEFF: None}
_PLAIN_NUMBERS = {True: re.compile(r"[-+\d.eE ]*", re.ASCII), False: re.compile(r"[-+\d ]*", re.ASCII)}
_MAYBE_VALUE = re.compile(r"[01-]|inf", re.IGNORECASE)


@dataclass(frozen=True)
class Cells(Labels):
    """Distinct cells as `levels`. `loose` marks those of a file that has no types, where text may be anything."""

    loose: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))  # stored or sent without what is cached

    @cached_property
    def narrow(self) -> list[str]:
        return numerals.narrowed([level if isinstance(level, str) else "" for level in self.levels])

    @cached_property
    def by_shape(self) -> dict[str, list[int]]:
        """The positions in `levels` of each shape."""
        groups = defaultdict(list)
        for position, (level, shape) in enumerate(zip(self.levels, numerals.shapes(self.narrow), strict=True)):
            groups[shape if isinstance(level, str) else EXACT].append(position)
        return groups


@lru_cache(maxsize=4096)
def meaning(shape: str) -> Meaning:
    if shape.lower() in _MISSING_SHAPES:
        return "missing"
    if shape == EXACT:
        return "number"
    if not _MAYBE_VALUE.search(shape):
        return "word"
    if numerals.form(shape, ".") or numerals.form(shape, ","):
        return "number"
    return "date" if dates.date_pattern(shape) else "dash" if numerals.is_dash(shape) else "word"


def meanings(cells: Sequence[str]) -> list[Meaning]:
    return [meaning(shape) for shape in numerals.shapes(numerals.narrowed(cells))]


def tidy(cell: str) -> str:
    """The cell without the differences that a reader can't see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_LOOK_ALIKES)
    return cell.strip().rstrip("\0")


def file_cells(codes: np.ndarray, levels: Iterable[Any]) -> Cells:
    """Cells of a text file or a workbook, where padding means nothing, and an empty one is missing."""
    tidied = (tidy(level) if isinstance(level, str) else level for level in levels)
    merged = relabel(codes, [None if level == "" else level for level in tidied])
    return Cells(merged.codes, merged.levels, loose=True)


def text_column(cells: Sequence[str], role: Role, decimal: str | None) -> Column:
    """Numbers at once, if nothing in their spelling could matter."""
    if role == "number" or (role == "auto" and not numerals.is_padded(cells)):
        plain = _PLAIN_NUMBERS[decimal == "." and numerals.settles_point(cells)]
        if plain.fullmatch((text := "".join(cells)).replace("NA", "")):
            filled = ["nan" if cell in ("", "NA") else cell for cell in cells] if "" in cells or "NA" in text else cells
            with suppress(ValueError):  # such as 2024-01-05
                return Numbers(np.fromiter(map(float, filled), float, len(cells)))
    return file_cells(*factorize(cells))


def factorize(values: Sequence[Hashable]) -> tuple[np.ndarray, list[Any]]:
    levels = list(dict.fromkeys(values))
    positions = dict(zip(levels, range(len(levels)), strict=True))
    return np.fromiter(map(positions.__getitem__, values), np.int32, len(values)), levels


def relabel(codes: np.ndarray, levels: Sequence[Level | None]) -> Labels:
    """Labels from levels that may repeat, or be None for missing."""
    moves, distinct = factorize([None, *levels])
    if len(distinct) <= len(levels):
        codes = np.append(moves[1:] - 1, np.int32(-1))[codes]
    return Labels(codes, tuple(distinct[1:]))
