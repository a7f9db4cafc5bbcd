"""interaction(a, b): one factor whose levels are the combinations of others'."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from galton.errors import DataError
from galton.formula.levels import MISSING, UNSEEN, Levels
from galton.tables.columns import Labels, Level

MAX_COMBINATIONS = 1_000_000


@dataclass(frozen=True)
class Crossing:
    """Named and ordered as in R: a.x, b.x, a.y, b.y."""

    parts: tuple[tuple[Level, ...], ...]
    separator: str

    def __post_init__(self) -> None:
        if math.prod(map(len, self.parts)) > MAX_COMBINATIONS:
            raise DataError(f"interaction() has over {MAX_COMBINATIONS:,} combinations of levels. Cross fewer.")
        if len(set(self.labels)) < len(self.labels):
            raise DataError("In interaction(), two combinations would have one name. Give another sep=, such as '|'.")

    @cached_property
    def labels(self) -> tuple[str, ...]:
        words = [list(map(_word, part)) for part in reversed(self.parts)]
        return tuple(self.separator.join(reversed(cell)) for cell in product(*words))

    @cached_property
    def _levels(self) -> list[Levels]:
        return list(map(Levels, self.parts))

    def __call__(self, columns: Sequence[Labels]) -> Labels:
        codes = np.array([known.codes(column) for known, column in zip(self._levels, columns, strict=True)])
        missing = (codes == MISSING).any(axis=0)
        strides = np.cumprod([1, *map(len, self.parts[:-1])])
        cells, labels = np.where(missing, MISSING, strides @ codes), self.labels
        if (unseen := (codes == UNSEEN).any(axis=0) & ~missing).any():  # the first stands for all, in the message
            words = (_word(column.levels[column.codes[unseen.argmax()]]) for column in columns)
            name = self.separator.join(words)
            cells[unseen], labels = len(labels), (*labels, name + " (new)" * (name in labels))
        return Labels(cells, labels, declared=True)


def _word(level: Level) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)
