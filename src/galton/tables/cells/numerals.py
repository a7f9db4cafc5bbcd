"""Numbers as people write them: 1,234.5  1.234,5  $12  5%  (3.50).

Cells are judged by their *shape*, the cell with its digits blanked, because a million cells have only a few shapes.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u2212\u2013\u2014\u00a0\u2009\u202f\u3000\u2019￥", "---    '¥"
)
_BLANK_DIGITS = bytes.maketrans(b"0123456789\x01", b"11111111110")
_CURRENCY = r"(?:(?:US|HK|NT|[ACR])?\$|[€£¥₹₩₽元]|USD|EUR|GBP|CNY|RMB|CHF)"


def _pattern(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"(?:1{{1,3}}(?P<group>[{groups}])111(?:(?P=group)111){{0,5}}|11?(?:[{groups}]11)+[{groups}]111|[01]*)"
    return re.compile(
        rf"(?P<before>[-+(]? ?{_CURRENCY}? *[-+(]?)"
        rf"(?P<digits>(?=[{point}]?[01]){whole}(?:[{point}][01]*)?(?P<exponent>[eE][-+]?[01]+)?|(?i:inf|infinity))"
        rf"(?P<after>[-)]? ?(?:%|{_CURRENCY})?[-)]?)"
    )


_PATTERNS = {".": _pattern(".", ", '"), ",": _pattern(",", ". '")}
_LEADING_ZERO = re.compile(r"\n *0\d", re.ASCII)
_DECIMAL_POINT = re.compile(r"\.(?!\d{3}(?![\deE]))|(?<!\d)0?\.|\d{4}\.", re.ASCII)
MANY_LEVELS = 20
_ONE_DIGIT = re.compile(r"\n *-?\d(?:\.|\n)", re.ASCII)
_SIGNIFICANT = re.compile("[1-9]")
_DASH = re.compile(rf"{_CURRENCY}? *- *{_CURRENCY}?")


@dataclass(frozen=True)
class Form:
    """How to read every cell of one shape."""

    digits: slice
    decimal: str
    negative: bool
    percent: bool

    def read(self, cells: Iterable[str]) -> list[float]:
        text = "\n".join([cell[self.digits] for cell in cells])
        for mark in ".,' ".replace(self.decimal, ""):
            text = text.replace(mark, "")
        numerals = text.replace(",", ".").split("\n")
        sign = -1.0 if self.negative else 1.0
        if not self.percent:
            return [sign * float(numeral) for numeral in numerals]
        if "e" in text.lower() or "f" in text.lower():
            return [sign * float(numeral) / 100 for numeral in numerals]
        return [sign * float(numeral + "e-2") for numeral in numerals]  # rounds once: 12.3% is exactly 0.123


def narrowed(cells: Sequence[str]) -> list[str]:
    """The cells without padding, and with ASCII for full-width and typographic signs."""
    return [cell.strip() if cell.isascii() else cell.translate(_NARROW).strip() for cell in cells]


def shapes(cells: Sequence[str]) -> list[str]:
    """Each narrowed cell with 1 for every digit, but for a leading 0, which tells 0,123 from 1,123."""
    text = "\0".join(["", *cells])
    if text.count("\0") != len(cells):
        return shapes([cell.replace("\0", "?") for cell in cells])
    data = text.encode(errors="replace").replace(b"\x01", b"?")
    for lead in (b"\0", b"\0-", b"$"):
        data = data.replace(lead + b"0", lead + b"\x01")
    return data.translate(_BLANK_DIGITS).decode().split("\0")[1:]


@lru_cache(maxsize=4096)
def form(shape: str, decimal: str) -> Form | None:
    """None unless the shape is a number under this decimal mark."""
    match = _PATTERNS[decimal].fullmatch(shape)
    if not match:
        return None
    signs = "".join(sign for sign in match["before"] + match["after"] if sign in "+-()")
    if signs not in ("", "+", "-", "()"):
        return None
    return Form(slice(*match.span("digits")), decimal, signs in ("-", "()"), "%" in match["after"])


def is_padded(cells: Iterable[str]) -> bool:
    """Whether one of these numbers, or shapes, has a leading zero, as a code does."""
    return _LEADING_ZERO.search("\n" + "\n".join(cells)) is not None


def are_quantities(distinct: Collection[str]) -> bool:
    """Many numbers, some too short to have been padded to any width. Among these, 07 is only a way to write 7."""
    return len(distinct) > MANY_LEVELS and _ONE_DIGIT.search("\n".join(["", *distinct, ""])) is not None


def settles_point(cells: Iterable[str]) -> bool:
    """Whether one of these numbers, or shapes, has a point that can't be a thousands mark."""
    return _DECIMAL_POINT.search("\n".join(cells)) is not None


def is_zero(cell: str) -> bool:
    return _SIGNIFICANT.search(cell) is None


def is_dash(shape: str) -> bool:
    return _DASH.fullmatch(shape) is not None


def decimal_votes(counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """How many cells are numbers under only one decimal mark, from shapes and their counts."""
    votes: Counter[str] = Counter()
    for shape, count in counts:
        marks = [mark for mark in ".," if form(shape, mark)]
        if len(marks) == 1:
            votes[marks[0]] += count
    return votes


def elect_decimal(votes: Counter[str]) -> str | None:
    return None if not votes else "," if votes[","] > votes["."] else "."
