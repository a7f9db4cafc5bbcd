"""Numbers and names as text that lines up in a terminal."""

import math
import unicodedata
from collections.abc import Sequence

from galton.terminal import printable


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def number(value: float, digits: int = 5) -> str:
    """With about `digits` significant digits; empty for NaN."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value):
        return "0" if value == 0 else "inf" if value > 0 else "-inf"
    size = math.floor(math.log10(abs(value)))
    return f"{value:.{max(digits - 1 - size, 0)}f}" if -4 <= size < 10 else f"{value:.{digits - 1}e}"


def interval_texts(values: Sequence[float], digits: int, ratios: bool) -> tuple[str, str]:
    """An estimate, and its limits as "a to b"."""
    estimate, lower, upper = _ratios(values, digits) if ratios else [number(value, digits) for value in values]
    return estimate, f"{lower or '?'} to {upper or '?'}" if lower or upper else ""


def _ratios(values: Sequence[float], digits: int) -> list[str]:
    """If all are close to 1, as for income in dollars, they share enough decimals."""
    reach = max((abs(value - 1) for value in values if not math.isnan(value)), default=0.0)
    if 1e-10 < reach < 0.1:
        digits = max(digits, 1 - math.floor(math.log10(reach))) + 1
        sizes = [digits - (value < 1) for value in values]
    else:
        sizes = [digits] * len(values)
    for at in (1, 2):  # a limit must show which side of 1 it is on
        while abs(values[at] - 1) > 1e-10 and float(number(values[at], sizes[at])) == 1:
            sizes[at] += 1
    return list(map(number, values, sizes))


def p_value(value: float) -> str:
    if math.isnan(value):
        return ""
    return "<1e-16" if value < 1e-16 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def aligned(rows: Sequence[Sequence[str]], rule: bool = True) -> list[str]:
    """The first column to the left and the others to the right, with a rule under the first row."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        pads = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append(
            "  ".join([row[0] + pads[0], *(pad + cell for cell, pad in zip(row[1:], pads[1:], strict=True))]).rstrip()
        )
    if rule:
        lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
