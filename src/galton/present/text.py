"""Numbers and names as text that lines up in a terminal."""

import math
import unicodedata
from collections.abc import Collection, Sequence

from galton.terminal import printable


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def number(value: float, digits: int = 5) -> str:
    """With about `digits` significant digits; empty for NaN."""
    if not 0 < abs(value) < math.inf:
        return "" if math.isnan(value) else "0" if value == 0 else "inf" if value > 0 else "-inf"
    size = math.floor(math.log10(abs(value)))
    return f"{value:.{max(digits - 1 - size, 0)}f}" if -4 <= size < 10 else f"{value:.{digits - 1}e}"


def justified(estimate: float, se: float, lower: float = math.nan, upper: float = math.nan) -> list[str]:
    """All four, to the place of the error's second digit. An estimate without an error keeps eight digits."""
    near, far = sorted((estimate - lower, upper - estimate))
    lopsided = far > 1.001 * near  # as a ratio's limits are, whose standard error is of its logarithm
    error = near / 2 if lopsided else se if se >= 0 else (upper - lower) / 4
    if not 0 < error < math.inf:
        return [number(estimate, 8), number(se, 2), number(lower), number(upper)]
    place = int(f"{error:.1e}".partition("e")[2]) - 1
    most = 3 if lopsided and upper > 5 * lower > 0 else 12  # as for 0.008 (1e-05 to 4.7)

    def rounded(value: float) -> str:
        if not math.isfinite(value):
            return number(value)
        digits = int(f"{value:.15e}".partition("e")[2]) - place + 1
        if digits > most or (lopsided and digits < 2):
            return number(value, min(max(digits, 2), most))
        if place >= -8 and abs(value) < 1e10:
            return f"{value:z.{max(-place, 0)}f}"
        return f"{value:.{digits - 1}e}" if digits > 0 else "0"

    return [rounded(estimate), number(se, 2) if lopsided else rounded(se), rounded(lower), rounded(upper)]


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


def paper_p_value(value: float) -> str:
    return "" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def aligned(rows: Sequence[Sequence[str]], rule: bool = True, left: Collection[int] = (0,)) -> list[str]:
    """The `left` columns to the left and the others to the right, with a rule under the first row."""
    columns = [_padded(column, at in left) for at, column in enumerate(zip(*rows, strict=True))]
    lines = list(map("  ".join, zip(*columns, strict=True)))
    width, ragged = display_width(lines[0]) if lines else 0, len(columns) - 1 in left
    lines = [line if row[-1] and not ragged else line.rstrip() for row, line in zip(rows, lines, strict=True)]
    if rule:
        lines.insert(1, "-" * width)
    return lines


def _padded(column: Sequence[str], left: bool) -> list[str]:
    pad, whole = str.ljust if left else str.rjust, "".join(column)
    cells = column if whole.isprintable() else list(map(printable, column))
    widths = list(map(len if whole.isascii() else display_width, cells))
    widest = max(widths)
    return [pad(cell, len(cell) + widest - width) for cell, width in zip(cells, widths, strict=True)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
