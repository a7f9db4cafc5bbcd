"""What each marginal effect is: a slope, or a switch from one value to another."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.errors import note
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels, in_order
from galton.formula.syntax import Constant, Node, column_names, label, walk
from galton.inference.axes import is_test, own_factor, values_fitted
from galton.inference.populations import Axis
from galton.linalg.block import Block
from galton.sources.source import Source
from galton.tables.columns import Chunk, Column, Level, Numbers

MOST_LEVELS = 3_000  # each costs as much as a pass


@dataclass(frozen=True)
class Slope:
    column: str
    variables: tuple[Node, ...]

    @property
    def names(self) -> list[str]:
        return [self.column]


@dataclass(frozen=True)
class Switch:
    """Put a column at each of its levels; or, with no column, a step made from numbers, such as cut(age, 3)."""

    name: str
    column: str | None
    variables: tuple[Node, ...]
    levels: Sequence[Level] = ()  # none for a truth value
    compared: bool = False  # text that the model only compares, so that some levels may be alike

    @property
    def axis(self) -> Axis:
        return Axis(self.column or self.name, self.column, self.variables[0], tuple(self.levels or (False, True)))

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]] if self.levels else [self.name]


def plan_effects(
    encoding: Encoding, pairs: Source[tuple[Chunk, Block]], binary: frozenset[str]
) -> list[Slope | Switch]:
    """`binary` names the columns that are only ever 0 or 1."""
    return list(filter(partial(_manageable, encoding), _plans(encoding, pairs, binary)))


def _plans(encoding: Encoding, pairs: Source[tuple[Chunk, Block]], binary: frozenset[str]) -> Iterator[Slope | Switch]:
    shapes, users = encoding.shapes, {column: list[Node]() for column in encoding.inputs}
    for variable in shapes:
        for column in column_names(variable):
            users[column].append(variable)
    steps: dict[Node, None] = {}
    for column, variables in users.items():
        own = [(v, shape) for v in variables if isinstance(shape := shapes[v], Levels) and own_factor(v, column)]
        smooth = tuple(v for v in variables if not isinstance(shapes[v], Levels) and not is_test(v))
        if own:
            yield Switch(label(own[0][0]), column, tuple(variables), own[0][1].values)
        elif variables and (encoding.inputs[column] == "boolean" or column in binary):
            yield Switch(column, column, tuple(variables))
        elif encoding.inputs[column] == "text" and (smooth or len(variables) > 1):
            levels = pairs.reduce(partial(values_fitted, column), operator.ior)
            yield Switch(column, column, tuple(variables), _unnamed_first(levels, variables), compared=True)
        else:
            if smooth:
                yield Slope(column, smooth)
            steps |= dict.fromkeys(v for v in variables if v not in smooth)
    for step in steps:
        yield Switch(label(step), None, (step,), shape.values if isinstance(shape := shapes[step], Levels) else ())


def is_zero_one(column: Column, kept: np.ndarray | None) -> bool:
    """The first row settles most columns."""
    if not isinstance(column, Numbers) or not len(values := column.values if kept is None else column.values[kept]):
        return isinstance(column, Numbers)
    return values.item(0) in (0, 1) and bool(((values == 0) | (values == 1)).all())


def _unnamed_first(levels: set[Level], variables: list[Node]) -> tuple[Level, ...]:
    """So that arm == 'drug' gives the effect of the drug, and not of its absence."""
    named = {part.value for variable in variables for part in walk(variable) if isinstance(part, Constant)}
    return tuple(sorted(in_order(levels), key=lambda level: level in named or str(level).lower() in named))


def _manageable(encoding: Encoding, plan: Slope | Switch) -> bool:
    if encoding.formula.absorbed_among([plan.column] if plan.column else column_names(plan.variables[0])):
        return False  # a part of its effect is absorbed
    if isinstance(plan, Switch) and len(plan.levels) > MOST_LEVELS:
        note(f"The margins leave out {plan.name}, which has over {MOST_LEVELS:,} levels.")
        return False
    return bool(plan.names)
