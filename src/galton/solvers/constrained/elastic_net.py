"""A penalised problem within a region."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from galton import plan
from galton.families.family import Family, Information
from galton.linalg.curvature import Dense
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Units
from galton.objectives.penalty import Penalty
from galton.objectives.region import Region
from galton.objectives.standardised import Standardised
from galton.solvers.ancillary import take_turns
from galton.solvers.constrained.newton import ConstrainedNewton, scales_of
from galton.solvers.constrained.programme import Programme
from galton.solvers.penalised.elastic_net import ElasticNet, Shape, Solution


@dataclass(frozen=True, eq=False)
class ConstrainedShape(Shape):
    region: Region = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class _Loss:
    problem: Standardised

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        (point,) = self.problem.at([coef])
        return replace(point, curvature=Dense(self.problem.curvature(coef))) if information else point


class ConstrainedNet(ElasticNet):
    def __init__(self, likelihood: Likelihood, shape: ConstrainedShape) -> None:
        self.region = region = shape.region
        bounded = region.columns[region.rows[np.count_nonzero(region.rows, axis=1) == 1].any(axis=0)]
        movable = tuple(columns for columns in shape.exhaustive if not np.isin([0, *columns], bounded).any())
        super().__init__(likelihood, replace(shape, exhaustive=movable))
        # A level that these rows lack must not hold its neighbours at zero.
        idle = region.columns[self.problem.scales[region.columns] == np.inf]
        self.problem.scales[idle], self.penalty.l1[idle], self.penalty.l2[idle] = 1.0, 0.0, 0.0
        self.sizes = scales_of(likelihood, self.null.loss * likelihood.totals.weight, np.ones(1))
        self.scales = self.sizes / self.problem.scales[region.columns]

    def _descend(self, alphas: Sequence[float], share: float) -> Iterator[Solution]:
        problem, likelihood, region = self.problem, self.likelihood, self.region
        identity, lasso, (_, step, information) = np.eye(problem.width), self.penalty.l1 > 0, likelihood.typical
        view = np.vstack([problem.original(identity).T[region.columns], identity[lasso]])
        programme = Programme(region, np.append(self.scales, self.sizes.repeat(lasso.sum())), int(lasso.sum()))
        units = Units(
            np.full(problem.width, 1 / step), information / likelihood.totals.weight, likelihood.totals.n_rows
        )
        solver, coef, family = ConstrainedNewton(programme, view, units), self.null.coef, likelihood.family
        share = plan.kkt_tolerance(share, likelihood.totals.n_rows * sum(problem.entries))

        def refit(penalty: Penalty, family: Family) -> tuple[tuple[Point, Family], Likelihood, np.ndarray]:
            nonlocal coef
            held = problem.with_family(family) if family.ancillary else problem
            point = solver.minimise(_Loss(held), coef, share * self.unit + 1e-13 * units.information / step, penalty)
            return (point, family), held.likelihood, held.stored(coef := point.coef)[0]

        for alpha in alphas:
            fit = partial(refit, self.penalty * max(alpha, 1e-30 * self.largest_alpha))
            point, family = (
                take_turns(family.ancillary, fit, max(10 * share, 1e-10)) if family.ancillary else fit(family)[0]
            )
            original = self._original(point.coef)
            original[region.columns] = region.snapped(original[region.columns], self.scales)
            yield Solution(alpha, original, max(point.loss, 0.0) * likelihood.totals.weight, family)
