"""Where a table's rows came from, so that a message can point at one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Origin:
    name: str = ""
    first_line: int | None = None  # of row 0, when every row is one line of a file

    def locate(self, row: int) -> str:
        place = f"{'row' if self.first_line is None else 'line'} {(self.first_line or 1) + row}"
        return f"{place} of {self.name}" if self.name else place


@dataclass(frozen=True, eq=False)
class _Scattered(Origin):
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
        return _Scattered(name, numbers=np.asarray(lines))
    return Origin(name, int(lines[0]) if len(lines) else None)
