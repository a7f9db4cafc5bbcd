"""unseen="base": factors that take a level which they never saw for their base level."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from galton.formula.coding import Shape
from galton.formula.crossing import Crossing
from galton.formula.encoding import Encoding
from galton.formula.functions import evaluate
from galton.formula.levels import UNSEEN, Levels, as_labels
from galton.formula.syntax import Node
from galton.formula.transforms import Transform
from galton.model.groups import GroupEffects
from galton.tables import Chunk, Labels


@dataclass(frozen=True, eq=False)
class OrBase(Levels):
    base: int = 0

    def codes(self, labels: Labels) -> np.ndarray:
        codes = super().codes(labels)
        return np.where(codes == UNSEEN, self.base, codes)

    def __reduce__(self) -> tuple[type, Any]:
        return OrBase, (self.values, [], self.base)


class CrossingOrBase(Crossing):
    """Only the part that is new falls back, as it would in a:b."""

    @cached_property
    def _levels(self) -> list[Levels]:
        return list(map(OrBase, self.parts))


def or_base(encoding: Encoding, bases: tuple[int, ...] = ()) -> Encoding:
    """`bases` has a code for each variable, if they are not the first levels."""
    shapes: dict[Node, Shape] = {
        variable: OrBase(shape.values, base=bases[at] if bases else 0) if isinstance(shape, Levels) else shape
        for at, (variable, shape) in enumerate(encoding.shapes.items())
    }
    transforms: dict[str, Transform] = {
        call: CrossingOrBase(learnt.parts, learnt.separator) if isinstance(learnt, Crossing) else learnt
        for call, learnt in encoding.transforms.items()
    }
    return replace(encoding, shapes=shapes, transforms=transforms)


def groups_or_base(fitted: GroupEffects) -> GroupEffects:
    """A new group's random effects stay zero."""
    groups, keys = fitted.groups, fitted.groups.keys
    if not fitted.spread:
        cell = fitted.base if groups.cells is None else groups.cells[fitted.base]
        keys = or_base(keys, tuple(map(int, np.unravel_index(cell, list(map(len, groups.factors))))))
    return replace(fitted, groups=replace(groups, keys=keys, parts=tuple(map(or_base, groups.parts))))


def n_at_base(encoding: Encoding, fitted: tuple[GroupEffects, ...], chunk: Chunk) -> int:
    """Of rows that hold a level which these, as they were fitted, never saw."""
    encodings = [encoding, *(part for each in fitted for part in each.groups.parts)]
    encodings += [each.groups.keys for each in fitted if not each.spread]
    unseen = (
        shape.codes(as_labels(evaluate(variable, chunk, each.transforms))) == UNSEEN
        for each in encodings
        for variable, shape in each.shapes.items()
        if isinstance(shape, Levels)
    )
    return int(np.count_nonzero(sum(unseen)))
