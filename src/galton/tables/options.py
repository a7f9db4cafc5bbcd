"""The flags that settle what a file leaves ambiguous."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import Literal

from galton.errors import DataError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " ", "spaces": "  "}
_CHOICES = {"decimal": (".", ","), "header": (True, False), "date_order": ("dmy", "mdy"), "dash": ("zero", "missing")}


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the file."""

    encoding: str | None = None
    separator: str | None = None  # one character, or a name in SEPARATORS
    decimal: str | None = None
    header: bool | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sheet: str | int | None = None  # a name, or a position counted from 1
    dash: Literal["zero", "missing"] | None = None
    skip: int | None = None  # lines above the table

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise DataError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        if self.skip is not None and (type(self.skip) is not int or self.skip < 0):
            raise DataError(f"skip must be a number of lines, not {self.skip!r}.")
        if self.sheet is not None and type(self.sheet) not in (str, int):
            raise DataError(f"sheet must be a name, or a position counted from 1, not {self.sheet!r}.")
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError, ValueError):
                raise DataError(f"Unknown encoding {self.encoding!r}. Try utf-8, gbk, cp1252 or utf-16.") from None


def _separator(given: str) -> str:
    separator = (SEPARATORS | {"\\t": "\t"}).get(str(given), str(given))
    if separator != "  " and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise DataError(f"separator must be one character or one of {', '.join(SEPARATORS)}, not {given!r}.")
    return separator


def flag(name: str, value: str) -> str:
    """An option in both of its spellings, for a message."""
    return f'{name}="{value}" (--{name.replace("_", "-")} {value})'


class Notes(list[str]):
    """Guesses and omissions, each kept once."""

    def add(self, note: str) -> None:
        if note not in self:
            self.append(note)
