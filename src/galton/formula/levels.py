"""The levels of a factor: their names, their order, and matching a column's labels to them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from galton.tables.columns import Labels, Level, plain_level

MISSING, UNSEEN = -1, -2
MISSING_LEVEL = "(missing)"
ANSWERS = {"yes": True, "no": False, "true": True, "false": False}  # in any letter case


def as_labels(value: np.ndarray | Labels) -> Labels:
    if isinstance(value, Labels):
        return value
    distinct, codes = np.unique(value, return_inverse=True)
    present = np.count_nonzero(~np.isnan(distinct))
    return Labels(np.where(codes < present, codes, MISSING), tuple(map(plain_level, distinct[:present].tolist())))


def missing_as_level(labels: Labels, absent: np.ndarray) -> Labels:
    levels = labels.levels if MISSING_LEVEL in labels.levels else (*labels.levels, MISSING_LEVEL)
    return replace(labels, codes=np.where(absent, np.int32(levels.index(MISSING_LEVEL)), labels.codes), levels=levels)


def in_order(levels: Iterable[Level]) -> list[Level]:
    """Numbers by value, then text by code point."""
    levels = list(levels)
    with suppress(TypeError):  # most are of one kind
        return sorted(levels)
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


@dataclass(frozen=True, eq=False)
class Levels:
    """The first is the reference."""

    values: tuple[Level, ...]
    _recent: list[tuple[Sequence[Level], np.ndarray]] = field(default_factory=list, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    def among(self, words: Set[str]) -> set[str]:
        return self._exact.keys() & words  # type: ignore[return-value]

    def __reduce__(self) -> tuple[type, tuple[tuple[Level, ...]]]:
        return Levels, (self.values,)

    @cached_property
    def _exact(self) -> dict[Level, int]:
        return dict(zip(self.values, range(len(self.values)), strict=True))

    @cached_property
    def _retyped(self) -> dict[str, int]:
        """A spelling that two levels share, as Yes and yes do in C(), finds neither."""
        codes: dict[str, int] = {}
        for code, level in enumerate(self.values):
            codes[_spelling(level)] = UNSEEN if _spelling(level) in codes else code
        return codes

    def code(self, level: Level) -> int:
        """Also finds a level that has changed type on its way through a file: 6 as "6", True as "TRUE"."""
        code = self._exact.get(level)
        if code is None and isinstance(level, str):
            try:
                code = self._exact.get(int(level) if level.removeprefix("-").isdigit() else float(level))
            except ValueError:
                if level.lower() not in ANSWERS:  # a plain word has no other spelling
                    return UNSEEN
        return self._retyped.get(_spelling(level), UNSEEN) if code is None else code

    def codes(self, labels: Labels) -> np.ndarray:
        """Each row's level, or MISSING or UNSEEN."""
        # Chunks of one table share their levels, which may number a million.
        if labels.levels is self.values:
            return labels.codes
        lookup = next((lookup for levels, lookup in self._recent[:] if levels is labels.levels), None)
        if lookup is None:
            lookup = np.array([*map(self._exact.get, labels.levels, repeat(UNSEEN)), MISSING], np.int32)
            for at in np.flatnonzero(lookup == UNSEEN).tolist():
                lookup[at] = self.code(labels.levels[at])
            self._recent[:] = [(labels.levels, lookup)]
        return lookup.take(labels.codes)


def _spelling(level: Level) -> str:
    text = str(plain_level(level))
    if text.endswith(".0") and text[:-2].removeprefix("-").isdigit():
        return text[:-2]
    return text.lower() if text.lower() in ANSWERS else text
