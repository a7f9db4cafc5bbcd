"""Typed columns in plain NumPy: the one form in which the rest of galton sees a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from galton.tables.origins import Origin, Stitched

Level = str | bool | int | float
Kind = Literal["float", "integer", "boolean", "date"]

# How a model uses a column, which settles how its cells are read:
#   auto    a bare term: numbers, dates or text, whichever the column holds
#   number  inside arithmetic, or known to a fitted model as a number
#   date    known to a fitted model as a date
#   label   inside C() or lower(), or a cluster: always Labels, whose levels are numbers if every cell is one
#   text    known to a fitted model as text: always Labels, each cell as it is written
Role = Literal["auto", "number", "date", "label", "text"]


def plain_level(level: Level) -> Level:
    """6.0 and 6 are one level, whichever type the column had."""
    return int(level) if isinstance(level, float) and level.is_integer() and abs(level) < 2**53 else level


@dataclass(frozen=True)
class Numbers:
    """Float values, NaN where missing. Dates are days since 1970. Only a float32 input stays float32."""

    values: np.ndarray
    kind: Kind = "float"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> Numbers:
        return Numbers(self.values[rows], self.kind)

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)


@dataclass(frozen=True)
class Labels:
    """Signed integer codes into distinct `levels`, -1 where missing. Some levels may be unused.

    `declared` marks a categorical column, whose order of levels is the user's own. Any other order is arbitrary.
    `ordered` says whether that order is a ranking, if the source tells: pandas and Arrow do, and polars doesn't.
    """

    codes: np.ndarray
    levels: tuple[Level, ...]
    declared: bool = False
    ordered: bool | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> Labels:
        return replace(self, codes=self.codes[rows])

    @property
    def missing(self) -> np.ndarray:
        return self.codes < 0


Column = Numbers | Labels


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table. `start` counts the rows of `origin` before them."""

    columns: dict[str, Column]
    n_rows: int
    start: int = 0
    origin: Origin = field(default_factory=Origin)

    def locate(self, row: int) -> str:
        return self.origin.locate(self.start + int(row))

    def starting_at(self, start: int) -> Chunk:
        """As part of a longer table."""
        return replace(self, start=start, origin=Stitched(self.origin.name, runs=((start, self.origin, self.start),)))

    def split(self, rows: int) -> Iterator[Chunk]:
        """Views of at most `rows` rows each; an empty chunk gives itself."""
        for first in range(0, max(self.n_rows, 1), rows):
            part = {name: column[first : first + rows] for name, column in self.columns.items()}
            yield Chunk(part, min(rows, self.n_rows - first), self.start + first, self.origin)
