"""Which levels a factor has in the training data, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress, repeat

import numpy as np

from galton.errors import DataError
from galton.formula.functions import FACTORS, factor_settings, function_name
from galton.formula.levels import MISSING_LEVEL, Levels, in_order
from galton.formula.syntax import Call, Node, keeps_missing
from galton.tables.columns import Labels, Level, plain_level


class UsedLevels:
    """Which levels occur. Chunks of one table share their levels; those of other files and partitions are `others`."""

    def __init__(self, labels: Labels, complete: np.ndarray) -> None:
        self.levels, self.declared = labels.levels, labels.declared
        self.marks = np.zeros(len(labels.levels), bool)
        codes = labels.codes if complete.all() else labels.codes[complete]
        self.marks[codes[:8192]] = True
        if not self.marks.all():
            self.marks[codes[8192:]] = True
        self.others: dict[Level, bool] = {}

    def merge(self, other: UsedLevels) -> UsedLevels:
        if other.levels is self.levels:
            self.marks |= other.marks
        else:
            if other.declared:  # an unused level still holds its place in the order
                self._note(zip(other.levels, repeat(False)))
            self.others.update(zip(compress(other.levels, other.marks.tolist()), repeat(True)))
        self._note(other.others.items())
        self.declared |= other.declared
        return self

    def _note(self, marked: Iterable[tuple[Level, bool]]) -> None:
        for level, mark in marked:
            self.others[level] = mark or self.others.get(level, False)

    def any_order(self) -> Levels:
        """Far quicker, where the chunks share their levels."""
        return Levels(tuple(self.in_order()) if self.others else self.levels)

    def in_order(self) -> Sequence[Level]:
        """The chunks' own tuple if that will do, since their codes then need no matching."""
        if not self.others and set(map(type, self.levels)) <= {int, str}:
            present = self.levels if self.marks.all() else tuple(compress(self.levels, self.marks.tolist()))
            return present if self.declared or (ordered := tuple(in_order(present))) == present else ordered
        used = dict(zip(self.levels, self.marks.tolist(), strict=True))
        used.update((level, True) for level, mark in self.others.items() if mark)
        levels = [plain_level(level) for level, mark in used.items() if mark]
        return levels if self.declared else in_order(levels)


def arranged(node: Node, levels: Sequence[Level]) -> Levels:
    """Apply C(x, ref=..., levels=...)."""
    if keeps_missing(node):
        levels = sorted(levels, key=lambda level: level == MISSING_LEVEL)
    if not isinstance(node, Call) or function_name(node) not in FACTORS:
        return Levels(tuple(levels))
    levels = arranged(node.arguments[0], levels).values  # relevel(factor(g, levels=...), 'b')
    (ref, listed), found = factor_settings(node), Levels(tuple(levels))
    if ref is None and not listed:
        return found
    order = [found.code(level) for level in listed]
    if listed and (unlisted := set(range(len(levels))) - {*order, found.code(MISSING_LEVEL)}):
        raise DataError(f"{node} doesn't list the level {levels[min(unlisted)]!r}, which the data holds.")
    if ref is not None:
        order.insert(0, found.code(ref))
        if order[0] < 0:
            shown = ", ".join(map(repr, levels[:10]))
            raise DataError(f"In {node}, {ref!r} is not a level of the complete rows. They hold {shown}.")
    return Levels(tuple(levels[code] for code in dict.fromkeys([*order, *range(len(levels))]) if code >= 0))
