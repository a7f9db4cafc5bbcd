"""lump() and merge(): a factor with several of its levels made one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.levels import MISSING, UNSEEN, Levels
from galton.tables.columns import Labels, Level


@dataclass(frozen=True)
class Recoding:
    old: tuple[Level, ...]
    new: tuple[Level, ...]  # for each of those
    other: str | None = None  # for any level besides

    def __post_init__(self) -> None:
        if len(self.old) != len(self.new):
            raise ValueError("a recoding's levels don't pair up")

    @cached_property
    def labels(self) -> tuple[Level, ...]:
        return tuple(dict.fromkeys([*self.new, *[self.other] * (self.other is not None)]))  # type: ignore[list-item]

    @cached_property
    def places(self) -> np.ndarray:
        """Among the labels, of each old level, then of UNSEEN and MISSING."""
        known = {name: at for at, name in enumerate(self.labels)}
        return np.array([*map(known.__getitem__, self.new), known.get(self.other, len(known)), MISSING])  # type: ignore[arg-type]

    @cached_property
    def _old(self) -> Levels:
        return Levels(self.old)

    def __call__(self, column: Labels) -> Labels:
        codes, labels = self._old.codes(column), self.labels
        if self.other is None and (unseen := codes == UNSEEN).any():  # the first stands for all, in the message
            name = column.levels[column.codes[unseen.argmax()]]
            labels = (*labels, f"{name} (new)" if Levels(labels).code(name) >= 0 else name)
        return Labels(self.places[codes], labels, declared=True)


@dataclass(frozen=True, eq=False)
class Sizes:
    """Of a factor's levels, in the rows that are fitted."""

    levels: Sequence[Level]
    rows: np.ndarray
    exposure: np.ndarray | None

    @property
    def natural(self) -> np.ndarray:
        """Rounded, so that the order of the sums settles no tie."""
        return self.rows if self.exposure is None else self.exposure.astype(np.float32).astype(float)


def learn_lump(
    sizes: Sizes, rows: Any = None, exposure: Any = None, share: Any = None, keep: Any = None, other: Any = "Other"
) -> Recoding:
    limits = {"rows": rows, "exposure": exposure, "share": share, "keep": keep}
    given = {name: limit for name, limit in limits.items() if limit is not None}
    if not given or not all(isinstance(limit, int | float) and limit > 0 for limit in given.values()):
        raise FormulaError("say how large a level must be to stay: rows=50, exposure=100, share=0.01 or keep=10")
    if given.get("share", 0) >= 1 or given.get("keep", 1) % 1 or not isinstance(other, str):
        raise FormulaError("share is below 1, keep is a whole number, and other is a name in quotes")
    if exposure is not None and sizes.exposure is None:
        raise FormulaError(
            "the model has no exposure, which takes weights, or an offset and the log link. Lump by rows="
        )
    size = sizes.natural
    least = max(exposure or 0, (share or 0) * size.sum(), np.sort(size)[-int(keep or 0) :].min(initial=np.inf))
    stays = (sizes.rows >= (rows or 0)) & (size >= least * (1 - 1e-7))
    kept = tuple(level for level, mark in zip(sizes.levels, stays, strict=True) if mark and level != other)
    if not kept:
        raise DataError(f"no level is large enough to stay: the most rows that one has is {sizes.rows.max():,.0f}")
    return Recoding(kept, kept, other if len(kept) < len(sizes.levels) else None)


def learn_merge(sizes: Sizes, unnamed: Sequence[Any], named: Mapping[str, Any]) -> Recoding:
    sets = [("+".join(map(str, each)), each) for each in unnamed if isinstance(each, list)]
    if len(sets) < len(unnamed) or not (sets or named):
        raise FormulaError("list the levels to merge, as in merge(g, c('a', 'b')) or merge(g, north=c('a', 'b'))")
    known, old, targets = Levels(tuple(sizes.levels)), list(sizes.levels), dict[Level, Level]()
    for name, given in (*sets, *named.items()):
        for member in given if isinstance(given, list) else [given]:
            if (code := known.code(member)) < 0:
                raise DataError(f"{member!r} is not a level of the complete rows. They hold {_shown(old)}")
            if targets.setdefault(old[code], name) != name:
                raise FormulaError(f"{member!r} is in two of the sets")
    for taken in set(targets.values()).intersection(old).difference(targets):
        raise FormulaError(f"{taken!r} is a level already. List it among those to merge, or choose another name")
    return Recoding(tuple(old), tuple(targets.get(level, level) for level in old))


def _shown(levels: Sequence[Level]) -> str:
    return ", ".join(map(repr, levels[:10])) + ", …" * (len(levels) > 10)
