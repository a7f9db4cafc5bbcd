"""What the search needs of a table's cells: the numbers, and how far its labels set each row apart."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from galton.tables.cells import numerals
from galton.tables.cells.cells import factorize, meaning, meanings
from galton.tables.summaries.evidence import rarity

_TYPING_ROWS = 50
_MOST_NUMBERS, _MOST_LABELS = 16, 4  # columns that are looked at
STRAY_WORD = 8  # bits, for one in a column of numbers
TELLING_WORD = 10  # for one such as "total"
# Words only add to the evidence of a few rows, and catch a total that no longer adds up.
TOTAL = r"(sub|grand |overall )?totale?s?|sum|summe|gesamt(summe)?|[合总總共小]\s*[计計]|总\s*和|汇\s*总"
_TELLING = re.compile(rf"\b({TOTAL}|mean|average)\b", re.IGNORECASE)

Written = Sequence[str] | np.ndarray  # a column as it is written, or as floats if it holds only numbers


@dataclass(frozen=True)
class Sketch:
    lines: np.ndarray
    values: np.ndarray  # rows by columns
    marks: np.ndarray  # bits
    cells_at: Callable[[list[int]], Sequence[Sequence[str]]]  # a way back to the cells of a few lines

    def labels(self, rows: Collection[int]) -> list[str]:
        lines = self.cells_at([int(self.lines[row]) for row in rows])
        senses = (zip(cells, meanings(cells), strict=True) for cells in lines)
        return [" ".join(cell.strip() for cell, sense in pairs if sense == "word") for pairs in senses]


@dataclass(frozen=True)
class Sketcher:
    numeric: list[int]  # positions among the fields
    labels: list[int]
    decimal: str

    @classmethod
    def of(cls, columns: Mapping[int, Written], index: int | None, decimal: str | None) -> Sketcher:
        """From the first cells of each column. What stands beyond an empty one may be another table."""
        numeric: list[int] = []
        labels = []
        for position, cells in columns.items():
            if len(numeric) > 1 and position - 1 not in columns:
                break
            senses = ["number"] if isinstance(cells, np.ndarray) else meanings(cells[:_TYPING_ROWS])
            if position != index and senses.count("number") > senses.count("word") + senses.count("date"):
                numeric.append(position)
            elif senses.count("missing") < len(senses):
                labels.append(position)
        half = _MOST_NUMBERS // 2
        return cls(numeric[:half] + numeric[half:][-half:], labels[:_MOST_LABELS], decimal or ".")

    def sketch(self, lines: np.ndarray, columns: Mapping[int, Written]) -> tuple[np.ndarray, np.ndarray]:
        """The values and the marks."""
        values = np.empty((len(lines), len(self.numeric)), order="F")
        runs = np.cumsum(np.diff(lines, prepend=lines[:1]) > 1)  # between empty lines
        lengths = np.bincount(runs)[runs]
        signs = [(2 * lengths < lengths.max(initial=0), 3)]
        for at, position in enumerate(self.numeric):
            values[:, at], words = self._numbers(columns[position])
            signs += [(words, STRAY_WORD)] + [(np.isnan(values[:, at]), 2)] * (at == 0)
        for position in self.labels:
            signs += _odd_labels(columns[position])
        values[np.isinf(values)] = np.nan
        marks = np.zeros(len(lines), np.float32)
        for odd, bits in signs:
            marks = np.maximum(marks, rarity(odd, bits))
        return values, marks

    def _numbers(self, cells: Written) -> tuple[np.ndarray, np.ndarray]:
        """And where the words are."""
        if isinstance(cells, np.ndarray):
            return cells, np.zeros(len(cells), bool)
        if self.decimal == ".":
            try:
                return np.fromiter(map(float, cells), float, len(cells)), np.zeros(len(cells), bool)
            except ValueError:
                pass
        codes, levels = factorize(cells)
        levels = numerals.narrowed(levels)
        kinds, shapes = factorize(numerals.shapes(levels))
        numbers = np.full(len(levels), np.nan)
        for kind, shape in enumerate(shapes):
            if form := numerals.form(shape, self.decimal):
                alike = np.flatnonzero(kinds == kind)
                numbers[alike] = form.read([levels[at] for at in alike.tolist()])
        return numbers[codes], np.array([meaning(shape) == "word" for shape in shapes], bool)[kinds[codes]]


def _odd_labels(cells: Written) -> list[tuple[np.ndarray, int]]:
    """Ways in which a label can differ from the rest of its column, each with its weight. Only a minority counts."""
    codes, levels = factorize(cast(Sequence[str], cells))
    is_single = np.bincount(codes)[codes] == 1
    changes = np.diff(codes, prepend=-1, append=-1) != 0
    kinds, shapes = factorize(numerals.shapes(levels))
    traits = [("1" in s or "0" in s, " " in s, bool(_TELLING.search(s)), not s.strip()) for s in shapes]
    has_digit, has_space, is_telling, is_blank = np.array(traits, bool).reshape(-1, 4).T[:, kinds[codes]]
    is_lone = changes[:-1] & changes[1:]
    return [
        (is_single, 2),
        (~is_single, 1),
        (is_lone, 1),
        (has_space, 1),
        (~has_digit, 4),
        (is_blank, 4),
        (is_telling, TELLING_WORD),
    ]
