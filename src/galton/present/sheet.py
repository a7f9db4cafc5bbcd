"""A table of strings, and how its numbers line up."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

# What follows an interval's "to", or else a number's whole part.
_ANCHOR = re.compile(r"(?:[-?\d]\S*+ to |[<-]?\d[\d,]*+(?![.\d]*+e))(.*)", re.DOTALL)


class Row(NamedTuple):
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
            anchors = enumerate(map(_ANCHOR.match, [row.cells[column] for row in self.body]))
            tails = {at: width(found[1]) for at, found in anchors if found}
            longest = max(tails.values(), default=0)
            for at, tail in tails.items():
                room[at][column] = longest - tail
        return room


def digits_wide(text: str) -> float:
    """Roughly, in a proportional font."""
    return sum(0.5 if char in ".,ilt " else 0.66 if char in "()-fr" else 0.9 if char in "ace" else 1.0 for char in text)
