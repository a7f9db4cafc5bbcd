"""Average marginal effects, with their gradients for the delta method.

A numeric column's effect is the mean slope of the fitted mean, through every term that uses it. A factor's is the mean
change from putting every row at a level, instead of at the reference. Offsets stay as they were observed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.errors import DataError, note
from galton.families.family import Family
from galton.families.multinomial import Multinomial
from galton.formula.encoding import Encoding, Rows
from galton.formula.functions import FACTORS, evaluate, function_name
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Call, Chain, Name, Node, Unary, column_names, label
from galton.inference.slopes import Slopes
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.sources.source import Source
from galton.tables.columns import Chunk, Labels, Level, Numbers

MOST_LEVELS = 1_000  # each costs as much as a pass


@dataclass(frozen=True)
class _Slope:
    column: str
    variables: tuple[Node, ...]

    @property
    def names(self) -> list[str]:
        return [self.column]


@dataclass(frozen=True)
class _Switch:
    """Put a column at each of its levels; or, with no column, a step made from numbers, such as cut(age, 3)."""

    name: str
    column: str | None
    variables: tuple[Node, ...]
    levels: Sequence[Level] = ()  # none for a truth value

    @property
    def settings(self) -> Sequence[Level]:
        return self.levels or (False, True)

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]] if self.levels else [self.name]


def average_effects(
    encoding: Encoding, family: Family, coef: np.ndarray, pairs: Source[tuple[Chunk, Block]]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names; effects as outcomes x names; and gradients as outcomes x names x coefficients."""
    plans = list(filter(_manageable, _plans(encoding)))
    places = _plain_places(encoding, plans)
    others = [plan for plan in plans if plan not in places]
    parts = {plan.variables: encoding.part(plan.variables) for plan in others}
    parts |= {(v,): encoding.part([v]) for plan in others if isinstance(plan, _Slope) for v in plan.variables}
    shaped = coef.reshape(family.n_predictors, -1).T

    def summarise(pair: tuple[Chunk, Block]) -> tuple[float, np.ndarray, tuple[np.ndarray, ...]]:
        at = _Effects(encoding, *pair, family, shaped, parts)
        found = tuple(at.slope(plan)[None] if isinstance(plan, _Slope) else at.switch(plan) for plan in others)
        return at.weights.sum(), at.unit_slopes() if places else np.empty(0), found

    weight, units, found = pairs.reduce(summarise)
    sums = dict(zip(others, found, strict=True)) | {plan: _plain(units, shaped, at) for plan, at in places.items()}
    none = np.empty((0, family.n_classes if isinstance(family, Multinomial) else 1, 1 + len(coef)))
    means = np.concatenate([none, *(sums[plan] for plan in plans)]).swapaxes(0, 1) / weight
    return [name for plan in plans for name in plan.names], means[..., 0], means[..., 1:]


def _manageable(plan: _Slope | _Switch) -> bool:
    if isinstance(plan, _Switch) and len(plan.levels) > MOST_LEVELS:
        note(f"The margins leave out {plan.name}, which has over {MOST_LEVELS:,} levels.")
        return False
    return bool(plan.names)


def _plain_places(encoding: Encoding, plans: list[_Slope | _Switch]) -> dict[_Slope | _Switch, int]:
    """The coefficient of each column that enters the model once, as it is. These share one computation."""
    crossed = {variable for term in encoding.terms if len(term.variables) > 1 for variable in term.variables}
    return {
        plan: encoding.spans[plan.column][0]
        for plan in plans
        if isinstance(plan, _Slope) and plan.variables == (Name(plan.column),) and plan.variables[0] not in crossed
    }


def _plain(units: np.ndarray, coef: np.ndarray, place: int) -> np.ndarray:
    """A plain column moves each linear predictor by its coefficient."""
    sums = np.tensordot(coef[place], units, 1)
    sums[:, 1 + place :: len(coef)] += units[:, :, 0].T
    return sums[None]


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


def _plans(encoding: Encoding) -> Iterator[_Slope | _Switch]:
    shapes, users = encoding.shapes, {column: list[Node]() for column in encoding.inputs}
    for variable in shapes:
        for column in column_names(variable):
            users[column].append(variable)
    steps: dict[Node, None] = {}
    for column, variables in users.items():
        own = [(v, shape) for v in variables if isinstance(shape := shapes[v], Levels) and _own_factor(v, column)]
        if own:
            yield _Switch(label(own[0][0]), column, tuple(variables), own[0][1].values)
        elif variables and encoding.inputs[column] == "boolean":
            yield _Switch(column, column, tuple(variables))
        else:
            if smooth := tuple(v for v in variables if not isinstance(shapes[v], Levels) and not _is_test(v)):
                yield _Slope(column, smooth)
            steps |= dict.fromkeys(v for v in variables if v not in smooth)
    for step in steps:
        yield _Switch(label(step), None, (step,), shape.values if isinstance(shape := shapes[step], Levels) else ())


class _Effects:
    """Sums over one block. Each result is outcomes x (the effect, then its gradient)."""

    def __init__(
        self,
        encoding: Encoding,
        chunk: Chunk,
        block: Block,
        family: Family,
        coef: np.ndarray,
        parts: dict[tuple[Node, ...], tuple[Encoding, np.ndarray]],
    ) -> None:
        self.encoding, self.chunk, self.kept, self.design = encoding, chunk, block.kept, block.design
        self.family, self.coef, self.parts = family, coef, parts
        self.weights = block.weighted(np.ones(len(block)))
        self.eta = block.design.times(coef) + (0.0 if block.offset is None else block.offset[:, None])
        self.mean, self.jacobian = _respond(family, self.eta)
        self.bend = None if isinstance(family, Multinomial) else family.link.bend_at(self.eta)

    @cached_property
    def rows(self) -> Rows:
        return self.encoding.rows(self.chunk, self.kept)

    def _part(self, variables: tuple[Node, ...], values: dict[Node, np.ndarray]) -> tuple[Design, np.ndarray]:
        encoding, columns = self.parts[variables]
        return replace(self.rows, encoding=encoding, values=self.rows.values | values).design(), columns

    def _pulled(self, design: Design, jacobian: np.ndarray) -> np.ndarray:
        """Columns x outcomes x predictors."""
        flat = jacobian.reshape(len(jacobian), jacobian.shape[1] * jacobian.shape[2]) * self.weights[:, None]
        return design.transposed_times(flat).reshape(-1, *jacobian.shape[1:])

    def _packed(self, values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.column_stack([self.weights @ values, gradient.transpose(1, 2, 0).reshape(gradient.shape[1], -1)])

    def _along(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means' slopes when the predictors move at a fixed `speed`, and the gradient of their sums."""
        change = (self.jacobian * speed[..., None, :]).sum(axis=2)
        turning = _softmax_turning(self.mean, change) if self.bend is None else (change * self.bend)[:, :, None]
        return change, self._pulled(self.design, turning[:, :, -self.coef.shape[1] :])

    def unit_slopes(self) -> np.ndarray:
        """With respect to each linear predictor."""
        return np.array([self._packed(*self._along(speed)) for speed in np.eye(self.coef.shape[1])])

    def slope(self, plan: _Slope) -> np.ndarray:
        slope_of = Slopes(plan.column, self.chunk, self.encoding.transforms)
        moved = [self._part((variable,), {variable: slope_of(variable)}) for variable in plan.variables]
        speed = sum((design.times(self.coef[columns]) for design, columns in moved), np.zeros_like(self.eta))
        change, gradient = self._along(speed)
        for design, columns in moved:
            gradient[columns] += self._pulled(design, self.jacobian)
        return self._packed(change, gradient)

    def switch(self, plan: _Switch) -> np.ndarray:
        observed, columns = self._part(plan.variables, {})
        rest, sums = self.eta - observed.times(self.coef[columns]), []
        for code in range(len(plan.settings)):
            design, _ = self._part(plan.variables, self._values_at(plan, code))
            mean, jacobian = _respond(self.family, rest + design.times(self.coef[columns]))
            gradient = self._pulled(self.design, jacobian)
            gradient[columns] = self._pulled(design, jacobian)
            sums.append(self._packed(mean, gradient))
        return np.array(sums[1:]) - sums[0]

    def _values_at(self, plan: _Switch, code: int) -> dict[Node, np.ndarray]:
        chunk, encoding, level = self.chunk, self.encoding, plan.settings[code]
        if plan.column is None:
            return {plan.variables[0]: np.full_like(self.rows.values[plan.variables[0]], code)}
        column = (
            Labels(np.zeros(chunk.n_rows, np.int8), (level,))
            if isinstance(level, str)
            else Numbers(np.full(chunk.n_rows, level, float))
        )
        chunk, values = replace(chunk, columns=chunk.columns | {plan.column: column}), {}
        for variable in plan.variables:
            value, shape = evaluate(variable, chunk, encoding.transforms), encoding.shapes[variable]
            values[variable] = shape.codes(as_labels(value)) if isinstance(shape, Levels) else value
            if isinstance(shape, Levels) and (self.rows.kept(values[variable]) < 0).any():
                raise DataError(
                    f"Setting {plan.column} to {level!r} gives {variable} a level that the model never saw."
                )
        return values


def _respond(family: Family, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means as rows x outcomes, and their derivatives as rows x outcomes x predictors."""
    mean = family.mean(eta)
    if not isinstance(family, Multinomial):
        return mean, family.link.derivative(eta)[:, :, None]
    return mean, (mean[:, :, None] * (np.eye(family.n_classes) - mean[:, None, :]))[:, :, -family.n_predictors :]


def _softmax_turning(mean: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The derivative of `change` with respect to each class's predictor."""
    return change[:, :, None] * (np.eye(mean.shape[1]) - mean[:, None, :]) - mean[:, :, None] * change[:, None, :]
