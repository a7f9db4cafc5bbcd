"""A header of several rows: names in two levels, and rows of units or of a survey's questions below them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate

from galton.tables.cells import numerals
from galton.tables.cells.cells import meanings

_MOST_ROWS = 4
_NEARLY_A_NUMBER = re.compile(r"[<>≤≥]|[-+]?[\d.,]+ ?[^\d\W]{0,3}$")  # <5, 70 kg


def count_described(rows: Sequence[Sequence[str]], typed: Collection[int], markers: Collection[str]) -> int:
    """How many of the rows below the names only describe the columns: they have words where the data has values."""
    n_rows = n_words = 0
    for at, written in enumerate(rows[: min(_MOST_ROWS, len(rows) - 2)]):
        row, senses = [cell.strip() for cell in written], meanings(written)
        if any(senses[position] in ("number", "date") for position in typed):
            break
        columns = [[cell.strip() for cell in cells] for cells in zip(*rows[at + 1 :], strict=True)]
        words = [row[position] for position in typed if senses[position] == "word"]
        labels = [position for position, cell in enumerate(row) if cell and position not in typed]
        is_data = (
            any(word in markers or _NEARLY_A_NUMBER.match(word) for word in words)
            or any(row[position] in columns[position][_MOST_ROWS:] for position in typed if senses[position] == "word")
            or any(_is_like(row[position], columns[position]) for position in labels)
            or (labels and len(words) > 1 and len(set(words)) == 1 and len(words[0]) > 3)  # absent, absent
        )
        if is_data or not (words or (row[0] and not any(row[1:]) and n_rows)):
            break
        is_plain = (not labels and len(row) > 1) or any(word.startswith(tuple("([（")) for word in words)
        n_rows, n_words = at + 1, n_words + len(words) + senses.count("dash") + is_plain
    return n_rows if n_words > 1 else 0  # a lone word beside a label is more likely a stray


def _is_like(cell: str, column: Sequence[str]) -> bool:
    shape, *others = numerals.shapes([cell, *column])
    return shape in others


def joined(upper: Sequence[str], lower: Sequence[str], names_are_upper: bool) -> list[str]:
    """Names from two levels. An upper cell spans the empty ones to its right; it joins a lower name that repeats."""
    groups = list(accumulate(upper, lambda left, cell: cell or left, initial=""))[1:]
    spans, repeats = Counter(group for group, name in zip(groups, lower, strict=True) if name), Counter(lower)
    names = []
    for own, group, name in zip(upper, groups, lower, strict=True):
        if not name or (names_are_upper and own and spans[group] == 1):
            names.append(own)
        else:
            names.append(f"{group}_{name}" if group and repeats[name] > 1 and group != name else name)
    return names
