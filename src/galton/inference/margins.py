"""Average marginal effects, with their gradients for the delta method.

A numeric column's effect is the mean slope of the fitted mean, through every term that uses it. A factor's is the mean
change from putting every row at a level, instead of at the reference. Offsets stay as they were observed.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.families.multinomial import Multinomial
from galton.formula.encoding import Encoding, Rows
from galton.formula.functions import FACTORS, evaluate, function_name
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Call, Chain, Name, Node, column_names, label
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.sources.source import Source
from galton.tables.columns import Chunk, Labels, Level, Numbers


@dataclass(frozen=True)
class _Slope:
    column: str
    variables: tuple[Node, ...]


@dataclass(frozen=True)
class _Switch:
    """Put a column at each of its levels; or, with no column, a step made from numbers, such as cut(age, 3)."""

    name: str
    column: str | None
    variables: tuple[Node, ...]
    levels: Sequence[Level]


def average_effects(
    encoding: Encoding, family: Family, coef: np.ndarray, pairs: Source[tuple[Chunk, Block]]
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names; effects as names x outcomes; and gradients as names x outcomes x coefficients."""
    plans = list(_plans(encoding))
    parts = {plan.variables: encoding.part(plan.variables) for plan in plans}
    parts |= {(v,): encoding.part([v]) for plan in plans if isinstance(plan, _Slope) for v in plan.variables}
    shaped = coef.reshape(family.n_predictors, -1).T

    def summarise(pair: tuple[Chunk, Block]) -> tuple[float, np.ndarray]:
        at = _Effects(encoding.rows(pair[0], pair[1].kept), pair[1], family, shaped, parts)
        found = [row for plan in plans for row in ([at.slope(plan)] if isinstance(plan, _Slope) else at.switch(plan))]
        return at.weights.sum(), np.array(found).reshape(len(found), at.jacobian.shape[1], 1 + len(coef))

    weight, sums = pairs.reduce(summarise)
    return [name for plan in plans for name in _names(plan)], sums[..., 0] / weight, sums[..., 1:] / weight


def _names(plan: _Slope | _Switch) -> list[str]:
    if isinstance(plan, _Slope):
        return [plan.column]
    return [plan.name] if plan.levels == (False, True) else [f"{plan.name}[T.{level}]" for level in plan.levels[1:]]


def _is_test(node: Node) -> bool:
    inner = node.arguments[0] if isinstance(node, Call) and node.function == "I" else None
    return isinstance(inner, Chain) and (inner.precedence <= 4 or inner.rest[0][0] == "%in%")


def _own_factor(node: Node, column: str) -> bool:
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
            yield _Switch(column, column, tuple(variables), (False, True))
        else:
            if smooth := tuple(v for v in variables if not isinstance(shapes[v], Levels) and not _is_test(v)):
                yield _Slope(column, smooth)
            steps |= dict.fromkeys(v for v in variables if v not in smooth)
    for step in steps:
        yield _Switch(
            label(step), None, (step,), shape.values if isinstance(shape := shapes[step], Levels) else (False, True)
        )


class _Effects:
    """Sums over one block. Each result is outcomes x (the effect, then its gradient)."""

    def __init__(
        self,
        rows: Rows,
        block: Block,
        family: Family,
        coef: np.ndarray,
        parts: dict[tuple[Node, ...], tuple[Encoding, np.ndarray]],
    ) -> None:
        self.rows, self.design, self.family, self.coef, self.parts = rows, block.design, family, coef, parts
        self.weights = block.weighted(np.ones(len(block)))
        self.eta = block.design.times(coef) + (0.0 if block.offset is None else block.offset[:, None])
        self.mean, self.jacobian = _respond(family, self.eta)
        self.bend = None if isinstance(family, Multinomial) else family.link.bend_at(self.eta)

    def _part(self, variables: tuple[Node, ...], values: dict[Node, np.ndarray]) -> tuple[Design, np.ndarray]:
        encoding, columns = self.parts[variables]
        return replace(self.rows, encoding=encoding, values=self.rows.values | values).design(), columns

    def _pulled(self, design: Design, jacobian: np.ndarray) -> np.ndarray:
        """Columns x outcomes x predictors."""
        flat = jacobian.reshape(len(jacobian), jacobian.shape[1] * jacobian.shape[2]) * self.weights[:, None]
        return design.transposed_times(flat).reshape(-1, *jacobian.shape[1:])

    def _packed(self, values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.column_stack([self.weights @ values, gradient.transpose(1, 2, 0).reshape(gradient.shape[1], -1)])

    def slope(self, plan: _Slope) -> np.ndarray:
        moved = [self._part((v,), {v: _derivative(v, plan.column, self.rows)}) for v in plan.variables]
        speed = sum((design.times(self.coef[columns]) for design, columns in moved), np.zeros_like(self.eta))
        change = (self.jacobian * speed[:, None, :]).sum(axis=2)
        turning = _softmax_turning(self.mean, change) if self.bend is None else (change * self.bend)[:, :, None]
        gradient = self._pulled(self.design, turning[:, :, -self.coef.shape[1] :])
        for design, columns in moved:
            gradient[columns] += self._pulled(design, self.jacobian)
        return self._packed(change, gradient)

    def switch(self, plan: _Switch) -> list[np.ndarray]:
        observed, columns = self._part(plan.variables, {})
        rest, sums = self.eta - observed.times(self.coef[columns]), []
        for code in range(len(plan.levels)):
            design, _ = self._part(plan.variables, self._values_at(plan, code))
            mean, jacobian = _respond(self.family, rest + design.times(self.coef[columns]))
            gradient = self._pulled(self.design, jacobian)
            gradient[columns] = self._pulled(design, jacobian)
            sums.append(self._packed(mean, gradient))
        return [level - sums[0] for level in sums[1:]]

    def _values_at(self, plan: _Switch, code: int) -> dict[Node, np.ndarray]:
        chunk, encoding, level = self.rows.chunk, self.rows.encoding, plan.levels[code]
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


def _derivative(variable: Node, column: str, rows: Rows) -> np.ndarray:
    """Of a variable with respect to a column, by central differences.

    The step is a sliver of the column's spread. Close to zero, where log and the like bend fast, it is a sliver of the
    value instead, unless that only adds rounding noise.
    """
    chunk, value = rows.chunk, rows.values[variable].T
    if isinstance(variable, Name):
        return np.ones(chunk.n_rows)
    x = evaluate(Name(column), chunk, {})
    spread = float(np.std(rows.kept(x))) if rows.complete.any() else 0.0
    wide = np.maximum(1e-5 * spread, 1e-13 * np.abs(x)) if spread else 1e-5 * np.where(x == 0, 1.0, np.abs(x))
    narrow = np.where(x == 0, wide, np.minimum(wide, 1e-5 * np.abs(x)))

    def difference(step: np.ndarray) -> np.ndarray:
        def one_side(to: np.ndarray) -> np.ndarray:
            moved = replace(chunk, columns=chunk.columns | {column: Numbers(to)})
            return (evaluate(variable, moved, rows.encoding.transforms).T - value) / (to - x)

        up, down = one_side(x + step), one_side(x - step)
        jump = np.abs(up - down) * step > 1e-3 * np.abs(value).mean(where=np.isfinite(value))  # as in round(x)
        return np.where(jump, np.where(np.abs(up) < np.abs(down), up, down), (up + down) / 2)

    first, second = difference(wide), difference(narrow)
    return np.where(np.abs(first - second) * narrow <= 1e-14 * np.abs(value), first, second).T
