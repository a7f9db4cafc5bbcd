"""What every kind of input offers to a Table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from galton.tables.columns import Chunk, Role
from galton.tables.options import Notes

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Marks:
    """What a file as a whole says of its cells."""

    decimal: str | None
    first_line: int  # of the data, where text in a column of numbers may well be a header
    doubts_point: bool  # whether 1.234 is as doubtful as 1,234 while nothing settles the mark


@dataclass(frozen=True)
class Piece:
    """Consecutive rows, whose text columns are still Cells."""

    chunk: Chunk
    written: pl.DataFrame | None = None  # all columns as the input has them, if asked for
    marks: Marks | None = None  # None leaves the decimal mark to the cells that are read


class Input(ABC):
    """The defaults are those of a frame in memory."""

    name: str  # for messages; empty for a frame
    names: tuple[str, ...]
    has_header = True
    has_types = True
    variable_labels: Mapping[str, str] = {}  # what the file says that its columns are

    @abstractmethod
    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        """At least one piece. Under the roles `label` and `text`, no column is Numbers."""

    @abstractmethod
    def estimated_rows(self) -> int: ...

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        """Roughly the most memory that reading these columns whole takes."""
        return 0

    def needs_polars(self) -> bool:
        return False

    def holds_words(self, columns: Sequence[str]) -> bool:
        """Whether one of these columns is seen to be a factor before it is read. It is only a hint."""
        return False

    def ready_columns(self) -> tuple[dict[str, pl.Series], Input]:
        """Those that can go into a user's frame with no converting, and an input of the rest."""
        return {}, self


def distinct_names(given: Sequence[str], notes: Notes) -> tuple[str, ...]:
    """A repeated name gets a suffix: x, x_2, x_3."""
    taken = set(given)
    if len(taken) == len(given):
        return tuple(given)
    seen: Counter[str] = Counter()
    names = []
    for name in given:
        seen[name] += 1
        unique = name
        while seen[name] > 1 and unique in taken:
            unique = f"{name}_{seen[name]}"
            seen[name] += unique in taken
        taken.add(unique)
        names.append(unique)
    renamed = [f"{old!r} as {new!r}" for old, new in zip(given, names, strict=True) if old != new]
    notes.add(f"Some column names repeat: read the later {', '.join(renamed[:5])}{', ...' * (len(renamed) > 5)}.")
    return tuple(names)
