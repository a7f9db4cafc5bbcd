"""What a column of codes means, when some or all of them have labels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from galton.tables.cells.cells import relabel
from galton.tables.cells.reading import UnclearText, term
from galton.tables.columns import Labels, plain_level
from galton.tables.options import Notes, flag

_LONGEST_SCALE = 11  # points, as from 0 to 10
_OPEN_END = re.compile(r"(\d+) ?(\+|or |and |years? (or|and) )", re.IGNORECASE)


def holds_categories(name: str, values: np.ndarray, labels: Mapping[Any, str], notes: Notes) -> bool:
    """Numbers that are only partly labelled get a question, since 99 among ages may well mean Refused."""
    present = np.unique(values[~np.isnan(values)]).tolist()
    marked = [code for code in present if code in labels and not _names_itself(code, labels[code])]
    bare = [code for code in present if code not in labels]
    if not marked or not bare:
        return bool(marked)
    example = f"{plain_level(marked[-1])} as {labels[marked[-1]]!r}"
    if _is_scale(present, labels):
        notes.add(f"Read {name!r} as numbers, since it labels only some points of a scale, such as {example}.")
        return False
    raise UnclearText(
        name,
        f"Column {name!r} labels {example}, but has no label for {plain_level(bare[0])}",
        f"Write as.numeric({term(name)}) if all its codes are amounts, or C({term(name)}) if they are categories. "
        f"If that code means no answer, pass {flag('missing', f'{name}={plain_level(marked[-1])}')}.",
    )


def _names_itself(code: float, label: str) -> bool:
    """Such as 89 for '89 or older'."""
    match = _OPEN_END.match(label)
    return bool(match and int(match[1]) == code)


def _is_scale(present: list[float], labels: Mapping[Any, str]) -> bool:
    """A run of whole numbers with a label just beyond each end of the unlabelled ones, such as 1 Low, 2, 3, 4 High."""
    bare = [code for code in present if code not in labels]
    low, high = bare[0] - 1, bare[-1] + 1
    anchored = low in labels and high in labels and high - low < _LONGEST_SCALE
    return anchored and all(low <= code <= high and code.is_integer() for code in present)


def as_levels(name: str, values: np.ndarray, labels: Mapping[Any, str], notes: Notes) -> Labels:
    """In the codes' order. As in haven, a code with no label is its own level, and codes with one label are one."""
    is_text = values.dtype.kind == "O"
    present = np.not_equal(values, np.array(None)) if is_text else ~np.isnan(values)
    distinct, found = np.unique(values[present], return_inverse=True)
    codes = np.full(len(values), -1, np.int32)
    # An unused label keeps its place, so that files which hold different codes agree on the order.
    order = sorted({*distinct.tolist(), *(code for code in labels if isinstance(code, str) == is_text)})
    codes[present] = np.searchsorted(np.array(order, values.dtype), distinct)[found]
    words = {code: labels.get(code) or str(plain_level(code)) for code in order}
    if len({words[code] for code in distinct.tolist()}) < len(distinct):
        notes.add(f"Some codes of {name!r} share a label, and so are one level.")
    return replace(relabel(codes, list(words.values())), declared=True)
