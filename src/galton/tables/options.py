"""The flags that settle what a file leaves ambiguous."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from galton.errors import DataError, GaltonError

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " ", "spaces": "  "}
_CHOICES = {
    "decimal": (".", ","),
    "header": (True, False),
    "date_order": ("dmy", "mdy"),
    "dash": ("zero", "missing"),
    "percent": ("all", "marked"),
    "summary_rows": ("drop", "keep"),
}


@dataclass(frozen=True)
class Learnt:
    """What a fitted model remembers of its columns, by name."""

    levels: Mapping[str, frozenset[str]] = field(default_factory=dict)  # those that could pass for missing, such as NA
    first_years: Mapping[str, int] = field(default_factory=dict)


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
    missing: Any = None  # markers, or a dict of them by column; kept as a tuple such as ("-99", "age=0")
    percent: Literal["all", "marked"] | None = None
    first_year: int | None = None  # that two digits may mean
    summary_rows: Literal["drop", "keep"] | None = None
    learnt: Learnt = Learnt()  # not the user's to give

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise DataError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        if self.skip is not None and (type(self.skip) is not int or self.skip < 0):
            raise DataError(f"skip must be a number of lines, not {self.skip!r}.")
        if self.sheet is not None and type(self.sheet) not in (str, int):
            raise DataError(f"sheet must be a name, or a position counted from 1, not {self.sheet!r}.")
        if self.first_year is not None and (type(self.first_year) is not int or not 100 <= self.first_year <= 9900):
            raise DataError(f"first_year must be a year, such as 1925, not {self.first_year!r}.")
        object.__setattr__(self, "missing", () if self.missing is None else _markers(self.missing))
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, TypeError, ValueError):
                raise DataError(f"Unknown encoding {self.encoding!r}. Try utf-8, gbk, cp1252 or utf-16.") from None

    def markers(self, column: str) -> set[str]:
        """The user's markers of a missing value in one column."""
        return {marker.removeprefix(f"{column}=") for marker in self.missing}

    def refuse_markers(self) -> None:
        if self.missing:
            raise DataError(
                "missing= is for a table that is fitted with a formula. In arrays, mark such values as NaN."
            )

    def require_columns(self, names: tuple[str, ...]) -> None:
        """A marker for a misspelt column would do nothing, in silence."""
        for marker in self.missing:
            if re.match(r"\w.*=", marker) and not marker.startswith(tuple(f"{name}=" for name in names)):
                raise DataError(
                    f"missing= names the column {marker.rpartition('=')[0]!r}, which the data doesn't have."
                )


def _markers(given: object) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(f"{column}={marker}" for column, some in given.items() for marker in _markers(some))
    markers = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for marker in markers:
        if not isinstance(marker, str | Real) or isinstance(marker, bool):
            raise DataError(f"missing must be a number, text, a list of them or a dict by column, not {marker!r}.")
        if re.fullmatch(r"(.*=)?-?[\d.]+([, ]+-?[\d.]+)+", str(marker)):
            raise DataError(f"{marker!r} is several markers. Give missing= a list, or repeat --missing.")
    return tuple(str(marker).strip() for marker in markers)


def _separator(given: str) -> str:
    separator = (SEPARATORS | {"\\t": "\t"}).get(str(given), str(given))
    if separator != "  " and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise DataError(f"separator must be one character or one of {', '.join(SEPARATORS)}, not {given!r}.")
    return separator


def flag(name: str, value: str) -> str:
    """An option in both of its spellings, for a message."""
    typed = value if re.fullmatch(r"[\w.,]+|-\d+", value) else f"'{value}'"
    return f'{name}="{value}" (--{name.replace("_", "-")} {typed})'


class NoHeader(str):
    """The note on a header that was not found, which a reader who knows the columns may reword."""


class Notes(list[str]):
    """Guesses and omissions, each kept once."""

    def add(self, *notes: str) -> None:
        self.extend(note for note in dict.fromkeys(notes) if note not in self)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """An error raised inside carries these notes, since a wrong guess may be its cause."""
        try:
            yield
        except GaltonError as error:
            error.guesses = tuple(self)
            raise
