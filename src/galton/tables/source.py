"""What every kind of input offers to a Table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from galton.tables.columns import Chunk, Origin, Role

if TYPE_CHECKING:
    import polars as pl


class Marks(Protocol):
    """The decimal mark of one file, which may take a search to find."""

    def decimal(self) -> str | None: ...

    @property
    def first_line(self) -> int:
        """Of the file's data, where text in a column of numbers may well be a header."""

    @property
    def doubts_point(self) -> bool:
        """Whether 1.234 is as doubtful as 1,234 while nothing settles the mark."""


@dataclass(frozen=True)
class Piece:
    """Consecutive rows, whose text columns are still Cells."""

    chunk: Chunk
    written: pl.DataFrame | None = None  # all columns as the input has them, if asked for
    marks: Marks | None = None  # None leaves the decimal mark to the cells that are read


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def names(self) -> tuple[str, ...]: ...

    @property
    def has_header(self) -> bool: ...

    @property
    def has_types(self) -> bool: ...

    def needs_polars(self) -> bool: ...

    def estimated_rows(self) -> int: ...

    def estimated_bytes(self, columns: Sequence[str]) -> int: ...

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        """At least one piece. Under the roles `label` and `text`, no column is Numbers."""


@dataclass(frozen=True, eq=False)
class Lines(Origin):
    """Rows that are not on consecutive lines."""

    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def locate(self, row: int) -> str:
        return f"line {self.numbers[row]} of {self.name}"


@dataclass(frozen=True, eq=False)
class Stitched(Origin):
    """Runs of rows from several origins: the first row of each here, its origin, and its first row there."""

    runs: tuple[tuple[int, Origin, int], ...] = ()

    def locate(self, row: int) -> str:
        here, origin, there = next(run for run in reversed(self.runs) if run[0] <= row)
        return origin.locate(row - here + there)


def origin_of(name: str, lines: Sequence[int] | np.ndarray) -> Origin:
    if len(lines) and lines[-1] - lines[0] != len(lines) - 1:
        return Lines(name, numbers=np.asarray(lines))
    return Origin(name, int(lines[0]) if len(lines) else None)


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a suffix: x, x_2, x_3."""
    taken = set(names)
    if len(taken) == len(names):
        return tuple(names)
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        seen[name] += 1
        unique = name
        while seen[name] > 1 and unique in taken:
            unique = f"{name}_{seen[name]}"
            seen[name] += unique in taken
        taken.add(unique)
        result.append(unique)
    return tuple(result)


def repeats_note(given: Sequence[str], names: Sequence[str]) -> str:
    renamed = [f"{old!r} as {new!r}" for old, new in zip(given, names, strict=True) if old != new]
    return f"Some column names repeat: read the later {', '.join(renamed[:5])}{', ...' * (len(renamed) > 5)}."
