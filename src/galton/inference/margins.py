"""Average marginal effects, with their gradients for the delta method.

A numeric column's effect is the mean slope of the fitted mean, through every term that uses it. A factor's is the mean
change from putting every row at a level, instead of at the reference, and a 0/1 column's is that from 0 to 1. Offsets
stay as they were observed.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.formula.encoding import Encoding, Rows
from galton.formula.functions import evaluate
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Name, Node
from galton.inference.margin_plans import Slope, Switch, is_zero_one, plan_effects
from galton.inference.slopes import Slopes
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.sources.source import Source
from galton.tables.columns import Chunk, Labels, Numbers


def average_effects(
    encoding: Encoding,
    family: Family,
    coef: np.ndarray,
    pairs: Source[tuple[Chunk, Block]],
    binary: frozenset[str] = frozenset(),
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names; effects as outcomes x names; and gradients as outcomes x names x coefficients.

    Columns are first taken to be continuous, since the same pass shows which are `binary`, and most models have none.
    """
    plans = plan_effects(encoding, pairs, binary)
    places = _plain_places(encoding, plans)
    others = [plan for plan in plans if plan not in places]
    parts = {plan.variables: encoding.part(plan.variables) for plan in others}
    parts |= {(v,): encoding.part([v]) for plan in others if isinstance(plan, Slope) for v in plan.variables}
    shaped = coef.reshape(family.n_predictors, -1).T

    # In a linear model, a plain column's slope is also its change from 0 to 1.
    sloped = [plan.column for plan in (others if family.least_squares else plans) if isinstance(plan, Slope)]

    def summarise(pair: tuple[Chunk, Block]) -> tuple[float, np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
        continuous = np.array([not is_zero_one(pair[0].columns[name], pair[1].kept) for name in sloped], bool)
        at = _Effects(encoding, *pair, family, shaped, parts)
        found = tuple(at.slope(plan)[None] if isinstance(plan, Slope) else at.switch(plan) for plan in others)
        return at.weights.sum(), at.unit_slopes() if places else np.empty(0), found, continuous

    weight, units, found, continuous = pairs.reduce(summarise)
    if not continuous.all():
        return average_effects(encoding, family, coef, pairs, frozenset(compress(sloped, ~continuous)))
    sums = dict(zip(others, found, strict=True)) | {plan: _plain(units, shaped, at) for plan, at in places.items()}
    none = np.empty((0, family.mean(shaped[:1] * 0).shape[1], 1 + len(coef)))
    means = np.concatenate([none, *(sums[plan] for plan in plans)]).swapaxes(0, 1) / weight
    names = [name for plan in plans for name in plan.names]
    if not any(isinstance(plan, Switch) and plan.compared for plan in others):
        return names, means[..., 0], means[..., 1:]
    compared = np.array([isinstance(plan, Switch) and plan.compared for plan in plans for _ in plan.names], bool)
    shown = ~compared | means.any(axis=(0, 2))  # not the levels that the model can't tell from the reference
    return list(compress(names, shown)), means[:, shown, 0], means[:, shown, 1:]


def _plain_places(encoding: Encoding, plans: list[Slope | Switch]) -> dict[Slope | Switch, int]:
    """The coefficient of each column that enters the model once, as it is. These share one computation."""
    crossed = {variable for term in encoding.terms if len(term.variables) > 1 for variable in term.variables}
    return {
        plan: encoding.spans[plan.column][0]
        for plan in plans
        if isinstance(plan, Slope) and plan.variables == (Name(plan.column),) and plan.variables[0] not in crossed
    }


def _plain(units: np.ndarray, coef: np.ndarray, place: int) -> np.ndarray:
    """A plain column moves each linear predictor by its coefficient."""
    sums = np.tensordot(coef[place], units, 1)
    sums[:, 1 + place :: len(coef)] += units[:, :, 0].T
    return sums[None]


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
        self.jacobian = family.jacobian(self.eta)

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
        return change, self._pulled(self.design, self.family.jacobian_slope(self.eta, change))

    def unit_slopes(self) -> np.ndarray:
        """With respect to each linear predictor."""
        return np.array([self._packed(*self._along(speed)) for speed in np.eye(self.coef.shape[1])])

    def slope(self, plan: Slope) -> np.ndarray:
        slope_of = Slopes(plan.column, self.chunk, self.encoding.transforms)
        moved = [self._part((variable,), {variable: slope_of(variable)}) for variable in plan.variables]
        speed = sum((design.times(self.coef[columns]) for design, columns in moved), np.zeros_like(self.eta))
        change, gradient = self._along(speed)
        for design, columns in moved:
            gradient[columns] += self._pulled(design, self.jacobian)
        return self._packed(change, gradient)

    def switch(self, plan: Switch) -> np.ndarray:
        observed, columns = self._part(plan.variables, {})
        rest, sums = self.eta - observed.times(self.coef[columns]), []
        for code in range(len(plan.settings)):
            design, _ = self._part(plan.variables, self._values_at(plan, code))
            eta = rest + design.times(self.coef[columns])
            mean, jacobian = self.family.mean(eta), self.family.jacobian(eta)
            gradient = self._pulled(self.design, jacobian)
            gradient[columns] = self._pulled(design, jacobian)
            sums.append(self._packed(mean, gradient))
        return np.array(sums[1:]) - sums[0]

    def _values_at(self, plan: Switch, code: int) -> dict[Node, np.ndarray]:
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
