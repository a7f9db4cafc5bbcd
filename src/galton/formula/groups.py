"""A grouping with its levels frozen: it finds each row's group, and the values that multiply that group's effects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.errors import FormulaError
from galton.formula.encoding import Encoding, InputKind, complete_rows
from galton.formula.learning.discovery import discover
from galton.formula.levels import MISSING, UNSEEN, Levels
from galton.formula.syntax import Call, column_names, walk
from galton.formula.terms import Formula, Grouping, Term
from galton.sources.source import Source
from galton.tables.columns import Chunk, Level

MOST_EFFECTS = 30  # in each group


def _key_terms(*groupings: Grouping) -> tuple[Term, ...]:
    return tuple(dict.fromkeys((Call("C", (node,)),) for grouping in groupings for node in grouping.by))


def _encoding(formula: Formula, chunks: Source[Chunk], terms: Sequence[Term]) -> Encoding:
    own = Formula(formula.response, tuple(filter(None, terms)), () in terms)
    return discover(own, chunks, False, formula)[0] if own.terms else Encoding(own, {}, {}, {})


@dataclass(frozen=True, eq=False)
class Groups:
    grouping: Grouping
    keys: Encoding  # a factor for each of its `by`
    parts: tuple[Encoding, ...]
    cells: np.ndarray | None = None  # of several keys, the combinations that occur, in order

    @staticmethod
    def discover(formula: Formula, chunks: Source[Chunk]) -> tuple[Groups, ...]:
        """For each of the formula's groupings. One pass finds the levels of all their keys."""
        keys = _encoding(formula, chunks, _key_terms(*formula.groupings))
        return tuple(Groups._of(grouping, formula, chunks, keys) for grouping in formula.groupings)

    @staticmethod
    def _of(grouping: Grouping, formula: Formula, chunks: Source[Chunk], all_keys: Encoding) -> Groups:
        own = replace(all_keys.formula, terms=_key_terms(grouping))
        inputs = {name: all_keys.inputs[name] for node in grouping.by for name in column_names(node)}
        calls = {str(part) for node in grouping.by for part in walk(node)}
        transforms = {call: learnt for call, learnt in all_keys.transforms.items() if call in calls}
        keys = Encoding(own, inputs, transforms, {node: all_keys.shapes[node] for node in own.variables})
        groups = Groups(grouping, keys, tuple(_encoding(formula, chunks, part) for part in grouping.parts))
        if (
            math.prod(map(len, groups.factors)) >= 2**63
            or sum(part.layout.width for part in groups.parts) > MOST_EFFECTS
        ):
            raise FormulaError(f"{grouping} is too large: a group may have {MOST_EFFECTS} effects, and few keys.")
        if len(grouping.by) == 1:
            return groups

        def occurring(chunk: Chunk) -> list[np.ndarray]:
            cells = groups.codes(chunk)
            return [np.unique(cells[(cells >= 0) & complete_rows(chunk, chunk.columns.keys() - formula.optional)])]

        return replace(groups, cells=np.unique(np.concatenate(chunks.reduce(occurring))))

    @cached_property
    def factors(self) -> list[Levels]:
        return [shape for shape in self.keys.shapes.values() if isinstance(shape, Levels)]

    def __len__(self) -> int:
        return len(self.factors[0] if self.cells is None else self.cells)

    @property
    def levels(self) -> Sequence[Level]:
        if self.cells is None:
            return self.factors[0].values
        codes = np.unravel_index(self.cells, list(map(len, self.factors)))
        named = ([str(levels.values[at]) for at in own] for levels, own in zip(self.factors, codes, strict=True))
        return list(map(":".join, zip(*named, strict=True)))

    @cached_property
    def names(self) -> list[str]:
        """Of each group's effects."""
        return [name for part in self.parts for name in part.names]

    @property
    def correlated(self) -> np.ndarray:
        """Which pairs of effects may be: those of one part."""
        owners = np.repeat(np.arange(len(self.parts)), [len(part.names) for part in self.parts])
        return owners == owners[:, None]

    @property
    def inputs(self) -> dict[str, InputKind]:
        return {name: kind for each in (self.keys, *self.parts) for name, kind in each.inputs.items()}

    def codes(self, chunk: Chunk) -> np.ndarray:
        """Each row's group, or MISSING or UNSEEN."""
        first, *others = (rows := self.keys.rows(chunk)).values.values()
        if not others:
            return first
        cells = np.ravel_multi_index((first, *others), list(map(len, self.factors)), mode="clip")
        known = np.minimum.reduce([first, *others]) >= 0
        if self.cells is not None:
            places = self.cells.searchsorted(cells).clip(max=len(self.cells) - 1)
            cells, known = places, known & (self.cells[places] == cells)
        return np.where(rows.complete, np.where(known, cells, UNSEEN), MISSING)

    def values(self, chunk: Chunk, usable: np.ndarray | None = None, refuse_unseen: bool = False) -> np.ndarray:
        """Effects x the chunk's rows; NaN where a row is incomplete or not `usable`."""
        found = []
        for part in self.parts:
            (rows := part.rows(chunk, usable)).exclude_unseen(refuse_unseen)
            values = own = rows.design(expand=True).dense.T
            if own.shape[1] < chunk.n_rows:
                values = np.full((len(own), chunk.n_rows), np.nan)
                values[:, rows.complete] = own
            found.append(values)
        return np.concatenate(found) if found[1:] else found[0]
