"""Average marginal effects, with their gradients for the delta method.

A numeric column's effect is the mean slope of the fitted mean, through every term that uses it. A factor's is the mean
change from putting every row at a level, instead of at the reference, and a 0/1 column's is that from 0 to 1. Offsets
stay as they were observed.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from galton.formula.encoding import Encoding
from galton.formula.syntax import Name, Node, column_names
from galton.inference.margin_plans import Slope, Switch, is_zero_one, plan_effects
from galton.inference.mean_function import MeanFunction, Predictions
from galton.inference.means import sums_along
from galton.inference.populations import Pairs, Population, Scenarios
from galton.inference.random_sums import along, in_groups_of, random_sums
from galton.inference.slopes import Slopes
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.tables.columns import Chunk

Parts = dict[tuple[Node, ...], tuple[Encoding, np.ndarray]]  # the terms that hold some variables, and their columns


@dataclass(frozen=True, eq=False)
class Margins:
    scenarios: Scenarios
    plans: list[Slope | Switch]
    shown: np.ndarray | slice  # among the plans' names

    @staticmethod
    def settled(
        scenarios: Scenarios, function: MeanFunction, pairs: Pairs, binary: frozenset[str] = frozenset()
    ) -> tuple[Margins, np.ndarray]:
        """With their `effects`.

        Columns are first taken to be continuous, since the same pass shows which are `binary`; most models have none.
        """
        margins = Margins(scenarios, plans := plan_effects(scenarios.encoding, pairs, binary), slice(None))
        # In a linear model, a plain column's slope is also its change from 0 to 1.
        doubtful = margins._others if function.family.least_squares else plans
        sloped = [plan.column for plan in doubtful if isinstance(plan, Slope)]
        means, continuous = margins._means(function, pairs, sloped)
        if not continuous.all():
            return Margins.settled(scenarios, function, pairs, frozenset(compress(sloped, ~continuous)))
        if any(compared := [isinstance(plan, Switch) and plan.compared for plan in plans for _ in plan.names]):
            # Leave out the levels that the model can't tell from the reference.
            margins = replace(margins, shown=~np.array(compared) | means.any(axis=(0, 1, 3)))
        return margins, means[:, :, margins.shown].reshape(-1, means.shape[-1])

    @property
    def names(self) -> list[str]:
        return np.array([name for plan in self.plans for name in plan.names], object)[self.shown].tolist()

    def effects(self, function: MeanFunction, pairs: Pairs) -> np.ndarray:
        """For each scenario, outcome and name in turn: the effect, then its gradient."""
        return self._means(function, pairs, [])[0][:, :, self.shown].reshape(-1, 1 + len(function.coef))

    @cached_property
    def _places(self) -> dict[Slope | Switch, int]:
        """Of each column that enters the model once, as it is. These share one computation."""
        encoding = self.scenarios.encoding
        crossed = {
            variable
            for term in encoding.terms
            if len(term.variables) > 1 or term.predictor
            for variable in term.variables
        }
        random = (
            variable for each in encoding.formula.groupings for part in each.parts for term in part for variable in term
        )
        crossed |= {Name(name) for variable in random for name in column_names(variable)}
        return {
            plan: encoding.spans[plan.column][0]
            for plan in self.plans
            if isinstance(plan, Slope) and plan.variables == (Name(plan.column),) and plan.variables[0] not in crossed
        }

    @cached_property
    def _others(self) -> list[Slope | Switch]:
        return [plan for plan in self.plans if plan not in self._places]

    def _means(self, function: MeanFunction, pairs: Pairs, sloped: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Scenarios x outcomes x names x (the effect, then its gradient); and which of `sloped` are continuous."""
        scenarios, others, places = self.scenarios, self._others, self._places
        part = scenarios.encoding.part
        parts = {plan.variables: part(plan.variables) for plan in others}
        parts |= {(v,): part([v]) for plan in others if isinstance(plan, Slope) for v in plan.variables}

        def sums(population: Population) -> tuple:
            at = _Effects(population, population.predicted(function), parts)
            found = tuple(at.slope(plan)[None] if isinstance(plan, Slope) else at.switch(plan) for plan in others)
            return population.weights.sum(), at.unit_slopes() if places else np.empty(0), found

        def summarise(pair: tuple[Chunk, Block]) -> tuple[tuple, np.ndarray]:
            continuous = np.array([not is_zero_one(pair[0].columns[name], pair[1].kept) for name in sloped], bool)
            return tuple(map(sums, scenarios.populations(*pair))), continuous

        totals, continuous = pairs.reduce(summarise)
        return np.array([self._assembled(function, *total) for total in totals]), continuous

    def _assembled(self, function: MeanFunction, weight: float, units: np.ndarray, found: tuple) -> np.ndarray:
        sums: dict[Slope | Switch, np.ndarray] = dict(zip(self._others, found, strict=True))
        owners = function.split(np.arange(1, len(function.coef) + 1))[0].T.astype(int)  # 0 where there is none
        for plan, place in self._places.items():  # a plain column moves each predictor by its coefficient
            own = (units.T @ function.runs[place]).T
            used = owners[place] > 0
            own[:, owners[place][used]] += units[used, :, 0].T
            sums[plan] = own[None]
        if not self.plans:
            return np.empty((1, 0, 1 + len(function.coef)))
        return np.concatenate([sums[plan] for plan in self.plans]).swapaxes(0, 1) / weight


@dataclass(frozen=True, eq=False)
class _Effects:
    """Sums over one block. Each result is outcomes x (the effect, then its gradient)."""

    population: Population
    at: Predictions
    parts: Parts

    def _part(self, variables: tuple[Node, ...], values: dict[Node, np.ndarray]) -> tuple[Design, np.ndarray]:
        (encoding, columns), rows = self.parts[variables], self.population.rows
        return replace(rows, encoding=encoding, values=rows.values | values).design(), columns

    def _pulled(self, design: Design, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return replace(self.at, design=design).pulled(slopes, self.population.weights)

    def _packed(self, values: np.ndarray, by_column: np.ndarray, constants: np.ndarray) -> np.ndarray:
        return np.column_stack([self.population.weights @ values, self.at.function.joined(by_column, constants)])

    def _along(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means' slopes when the predictors move at a fixed `speed`, and the gradient of their sums."""
        at = self.at
        change = (at.jacobian[:, :, : speed.shape[1]] * speed[:, None, :]).sum(axis=2)
        return change, *self._pulled(at.design, at.function.family.jacobian_slope(at.eta, speed))

    def unit_slopes(self) -> np.ndarray:
        """With respect to each linear predictor."""
        return np.array([self._packed(*self._along(speed[None])) for speed in np.eye(self.at.eta.shape[1])])

    def slope(self, plan: Slope) -> np.ndarray:
        rows, runs = self.population.rows, self.at.function.runs
        slope_of = Slopes(plan.column, rows.chunk, rows.encoding.transforms)
        moved = [self._part((variable,), {variable: slope_of(variable)}) for variable in plan.variables]
        speed = sum((design.times(runs[columns]) for design, columns in moved), np.zeros_like(self.at.eta))
        change, by_column, constants = self._along(speed + random_sums(sloped := along(rows, plan.column)))
        if (own := in_groups_of(sloped, self.at)) is not self.at:
            constants = constants + own.pulled(self.at.jacobian, self.population.weights)[1]
        for design, columns in moved:
            by_column[columns] += self._pulled(design, self.at.jacobian)[0]
        return self._packed(change, by_column, constants)

    def switch(self, plan: Switch) -> np.ndarray:
        sums = sums_along(plan.axis, self.population, self.at, self.parts[plan.variables])
        return sums[1:] - sums[0]
