"""A table of strings, and how its numbers line up."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

_INTERVAL, _WHOLE_PART = re.compile(r"[-?\d]\S* to "), re.compile(r"[<-]?\d[\d,]*+(?![.\d]*e)")


@dataclass(frozen=True)
class Row:
    cells: list[str]
    depth: int = 0  # a level is indented under its factor


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[Row]
    figures: list[Row] = field(default_factory=list)  # below a rule
    notes: list[str] = field(default_factory=list)
    title: str = ""
    worded: Collection[int] = (0,)  # the columns that hold names, and not numbers

    @property
    def body(self) -> list[Row]:
        return self.rows + self.figures

    def slack(self, width: Callable[[str], float]) -> list[list[float]]:
        """The room to leave after each cell of the body, so that decimal points, and intervals' "to", line up."""
        room = [[0.0] * len(self.header) for _ in self.body]
        for column in set(range(len(self.header))).difference(self.worded):
            cells = enumerate(row.cells[column] for row in self.body)
            anchors = {at: found for at, cell in cells if (found := _INTERVAL.match(cell) or _WHOLE_PART.match(cell))}
            tails = {at: width(found.string[found.end() :]) for at, found in anchors.items()}
            longest = max(tails.values(), default=0)
            for at, tail in tails.items():
                room[at][column] = longest - tail
        return room


def digits_wide(text: str) -> float:
    """Roughly, in a proportional font."""
    return sum(0.5 if char in ".,ilt " else 0.66 if char in "()-fr" else 0.9 if char in "ace" else 1.0 for char in text)
