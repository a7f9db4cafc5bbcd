"""What each marginal effect is: a slope, or a switch from one value to another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.errors import note
from galton.formula.encoding import Encoding
from galton.formula.functions import FACTORS, function_name
from galton.formula.levels import Levels, in_order
from galton.formula.syntax import Call, Chain, Constant, Name, Node, Unary, column_names, label, walk
from galton.linalg.block import Block
from galton.sources.source import Source
from galton.tables.columns import Chunk, Labels, Level

MOST_LEVELS = 1_000  # each costs as much as a pass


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
    def settings(self) -> Sequence[Level]:
        return self.levels or (False, True)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]] if self.levels else [self.name]


def plan_effects(encoding: Encoding, pairs: Source[tuple[Chunk, Block]], linear: bool) -> list[Slope | Switch]:
    """If the mean is `linear`, a plain column's slope is also its change from 0 to 1."""
    users = {column: list[Node]() for column in encoding.inputs}
    for variable in encoding.shapes:
        for column in column_names(variable):
            users[column].append(variable)
    unsettled = [
        column
        for column, variables in users.items()
        if variables and not _own_factors(encoding, column, variables) and not (linear and variables == [Name(column)])
    ]
    texts = [column for column in unsettled if encoding.inputs[column] == "text"]
    numbers = [column for column in unsettled if encoding.inputs[column] == "number"]
    found = pairs.reduce(partial(_values, [*texts, *numbers]), _merged) if texts or numbers else {}
    binary = {column for column in numbers if not found[column]}
    return list(filter(_manageable, _plans(encoding, users, {column: found[column] for column in texts}, binary)))


def _values(names: list[str], pair: tuple[Chunk, Block]) -> dict[str, set[Level]]:
    """The levels of text in the rows that were fitted; and for numbers, a value besides 0 and 1 if there is one."""
    (chunk, block), found = pair, dict[str, set[Level]]()
    rows = slice(None) if block.kept is None else np.flatnonzero(block.kept)
    first = rows[:1] if isinstance(rows, np.ndarray) else slice(1)
    for name in names:
        column = chunk.columns[name]
        if isinstance(column, Labels):
            found[name] = {column.levels[code] for code in np.unique(column.codes[rows]).tolist()}
        else:  # the first row settles most columns
            found[name] = set(column.values[first].tolist()) - {0, 1} or _another(column.values[rows])
    return found


def _another(values: np.ndarray) -> set[Level]:
    return set(values[(values != 0) & (values != 1)][:1].tolist())


def _merged(left: dict[str, set[Level]], right: dict[str, set[Level]]) -> dict[str, set[Level]]:
    for name, values in right.items():
        left[name] |= values
    return left


def _plans(
    encoding: Encoding, users: Mapping[str, list[Node]], texts: Mapping[str, set[Level]], binary: set[str]
) -> Iterator[Slope | Switch]:
    shapes, steps = encoding.shapes, dict[Node, None]()
    for column, variables in users.items():
        smooth = tuple(v for v in variables if not isinstance(shapes[v], Levels) and not _is_test(v))
        if own := _own_factors(encoding, column, variables):
            yield Switch(label(own[0][0]), column, tuple(variables), own[0][1].values)
        elif (variables and encoding.inputs[column] == "boolean") or (smooth and column in binary):
            yield Switch(column, column, tuple(variables))
        elif column in texts and (smooth or len(variables) > 1):
            yield Switch(column, column, tuple(variables), _unnamed_first(texts[column], variables), compared=True)
        else:
            if smooth:
                yield Slope(column, smooth)
            steps |= dict.fromkeys(v for v in variables if v not in smooth)
    for step in steps:
        yield Switch(label(step), None, (step,), shape.values if isinstance(shape := shapes[step], Levels) else ())


def _unnamed_first(levels: set[Level], variables: list[Node]) -> tuple[Level, ...]:
    """So that arm == 'drug' gives the effect of the drug, and not of its absence."""
    named = {part.value for variable in variables for part in walk(variable) if isinstance(part, Constant)}
    return tuple(sorted(in_order(levels), key=lambda level: level in named or str(level).lower() in named))


def _own_factors(encoding: Encoding, column: str, variables: list[Node]) -> list[tuple[Node, Levels]]:
    return [(v, shape) for v in variables if isinstance(shape := encoding.shapes[v], Levels) and _own_factor(v, column)]


def _manageable(plan: Slope | Switch) -> bool:
    if isinstance(plan, Switch) and len(plan.levels) > MOST_LEVELS:
        note(f"The margins leave out {plan.name}, which has over {MOST_LEVELS:,} levels.")
        return False
    return bool(plan.names)


def _is_test(node: Node) -> bool:
    inner = node.arguments[0] if isinstance(node, Call) and node.function in ("I", "as.numeric", "as.integer") else None
    if isinstance(inner, Unary):
        return inner.operator == "!"
    return isinstance(inner, Chain) and (inner.precedence <= 4 or inner.rest[0][0] == "%in%")


def _own_factor(node: Node, column: str) -> bool:
    """Whether the node's levels are values of the column itself."""
    while isinstance(node, Call) and function_name(node) in (*FACTORS, "lower"):
        node = node.arguments[0]
    return node == Name(column)
