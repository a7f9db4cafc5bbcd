"""Each row's sum of random effects, as a column that follows when a variable with a random slope is set or moved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from galton.formula.encoding import GROUP_EFFECTS, Rows
from galton.formula.groups import Groups
from galton.formula.levels import Levels
from galton.formula.syntax import column_names
from galton.inference.mean_function import Predictions
from galton.inference.slopes import Slopes
from galton.tables.columns import Chunk, Numbers


class Part(NamedTuple):
    """Some of a grouping's effects. Its arrays are kept rows x effects."""

    rows: Rows
    places: np.ndarray  # among all effects, which run by grouping, then level, then effect
    effects: np.ndarray
    design: np.ndarray

    def at(self, rows: Rows) -> Part:
        return self._replace(rows=rows, design=rows.design(expand=True).dense)


@dataclass(frozen=True)
class RandomSums(Numbers):
    fitted: tuple[tuple[Groups, np.ndarray], ...] = ()
    changed: tuple[Part, ...] = ()  # once the chunk's own columns no longer give them

    def __getitem__(self, rows: slice | np.ndarray) -> RandomSums:
        return RandomSums(self.values[rows], self.kind, self.fitted)

    def parts(self, chunk: Chunk, kept: np.ndarray | None) -> Iterator[Part]:
        yield from self.changed
        start = 0
        for groups, effects in () if self.changed else self.fitted:
            codes, end = groups.codes(chunk)[slice(None) if kept is None else kept], 0
            for encoding in groups.parts:
                own, rows = np.arange(end, end := end + len(encoding.names)), encoding.rows(chunk, kept)
                places = codes[:, None] * np.int64(effects.shape[1]) + own
                yield Part(rows, start + places, effects.take(places), rows.design(expand=True).dense)
            start += effects.size


def with_parts(rows: Rows, change: Callable[[Part], Part]) -> Chunk:
    """The rows' chunk, with each part of any random effects changed."""
    if not isinstance(sums := rows.chunk.columns.get(GROUP_EFFECTS), RandomSums):
        return rows.chunk
    bare = replace(rows.chunk, columns={name: each for name, each in rows.chunk.columns.items() if each is not sums})
    parts, values = tuple(map(change, sums.parts(bare, rows.complete))), np.zeros(bare.n_rows)
    values[slice(None) if rows.complete is None else rows.complete] = sum(
        np.vecdot(part.effects, part.design) for part in parts
    )
    return replace(bare, columns=bare.columns | {GROUP_EFFECTS: replace(sums, values=values, changed=parts)})


def along(rows: Rows, column: str) -> Rows:
    """The rows with the slopes of their random effects along a column, in place of those effects."""

    def slope(part: Part) -> Part:
        own, design = part.rows, np.zeros(part.design.shape)
        slope_of = Slopes(column, own.chunk, own.encoding.transforms)
        for variable, shape in own.encoding.shapes.items():
            if column in column_names(variable) and not isinstance(shape, Levels):
                encoding, places = own.encoding.part([variable])
                moved = replace(own, encoding=encoding, values=own.values | {variable: slope_of(variable)})
                design[:, places] += moved.design().to_array()
        return part._replace(design=design)

    return replace(rows, chunk=with_parts(rows, slope))


def in_groups_of(rows: Rows, at: Predictions) -> Predictions:
    """So that its gradient by level is for the random effects as these rows have them."""
    if at.function.by_level is None or not isinstance(rows.chunk.columns.get(GROUP_EFFECTS), RandomSums):
        return at
    return replace(at, by_level=at.function.by_level(rows.chunk, rows.complete))


def random_sums(rows: Rows) -> np.ndarray | float:
    """Of the kept rows, as a column to add to their linear predictor."""
    sums = rows.chunk.columns.get(GROUP_EFFECTS)
    return rows.kept(sums.values)[:, None] if isinstance(sums, RandomSums) else 0.0
