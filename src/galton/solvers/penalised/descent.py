"""Proximal Newton. An old curvature steers for as long as that is cheaper than a new one; exact gradients decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.quadratic import Quadratic
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.active_set import ActiveSet
from galton.solvers.penalised.conjugate import conjugate_step
from galton.solvers.penalised.preconditioner import Preconditioner
from galton.solvers.penalised.woodbury import suits_woodbury, woodbury_step

if TYPE_CHECKING:
    from galton.solvers.penalised.columns import Columns

CALL_COST = 2e7  # costs are in floating-point operations; this is the Python around one pass
MOST_ROUNDS = 400
MEMORY = 4
STIFF = 80  # products in one step
FREE_TURNS = 1  # even a new curvature would need these, after the first
FLOOR = 1e-6
TOO_SLIGHT = (
    "The columns depend on each other, and the ridge is too slight for their scales to divide their effects accurately "
    "in a design this large. Try a larger alpha, or put the columns on a common scale."
)


@dataclass(frozen=True)
class Tolerance:
    """How nearly the KKT conditions must hold, in the problem's own units."""

    share: float
    unit: float  # the size of a row's score under the null model
    rounding: float  # changes in the loss below this mean nothing
    floor: float = FLOOR  # the share that will do once the steps stall

    def at(self, point: Point) -> float:
        """At the optimum the gradient balances the penalty, so a slight penalty calls for a closer look."""
        balanced = 100 * np.abs(point.gradient).max(initial=0.0)
        return max(self.share * min(self.unit, balanced), 1e-15 * self.unit)


class Descent:
    """One penalty's way to its optimum. It proposes coefficients, and is told what was found there."""

    def __init__(self, penalty: Penalty, point: Point, anchor: Point, tolerance: Tolerance) -> None:
        self.penalty, self.tolerance, self.point = penalty, tolerance, point
        self.anchor = anchor  # coefficients and gradient near the optimum, estimated from points that were seen
        self.history: list[Point] = []
        self.active_set: ActiveSet | None = None
        self.retreat: np.ndarray | None = None
        self.value, self.slope = point.loss + penalty.value(point.coef), penalty.slope(point)
        self.violation, self.limit = _steepest(self.slope), tolerance.at(point)
        self.least, self.failures = self.violation, 0
        self.idle = self.stalls = 0  # steps since the last progress; and those of them that may be rounding's doing

    @property
    def done(self) -> bool:
        # Rounding in the predictor, as for a response far from zero, puts a floor under the gradient.
        floor = self.tolerance.floor * self.tolerance.unit
        return self.violation <= (self.limit if self.stalls < 6 else max(self.limit, floor))

    def receive(self, trial: Point) -> bool:
        value, slope = trial.loss + self.penalty.value(trial.coef), self.penalty.slope(trial)
        violation = _steepest(slope)
        better = value <= self.value + self.tolerance.rounding and np.isfinite(violation)
        progress = better and (violation < 0.9 * self.least or value < self.value - self.tolerance.rounding)
        self.idle, self.stalls = (0, 0) if progress else (self.idle + 1, self.stalls + bool(better))
        if better:
            self.history = [*self.history[1 - MEMORY :], trial]
            self.point, self.value, self.violation = trial, value, violation
            self.slope, self.limit = slope, self.tolerance.at(trial)
            self.least, self.failures = min(self.least, violation), 0
            self.anchor, self.retreat = trial, None
        else:
            shortened = self.point.coef + (0.5 if self.failures < 4 else 0.1) * (trial.coef - self.point.coef)
            self.retreat = shortened if self.anchor is self.point else None
            self.anchor, self.history, self.failures = self.point, [], self.failures + 1
        return bool(better)

    def accelerate(self) -> None:
        """Anchor at the best mixture of recent points, which makes up for much of a stale curvature."""
        self.anchor = best_mixture(self.point, self.history[:-1], self.penalty) or self.anchor


def best_mixture(
    point: Point, earlier: Sequence[Point], penalty: Penalty, rcond: float = 1e-6, most: float = 10
) -> Point | None:
    """Where the gradients of some points put the minimum, among their combinations. None if that is in doubt."""
    if not earlier:
        return None
    steps = np.array([other.coef for other in earlier]) - point.coef
    changes = np.array([other.gradient for other in earlier]) - point.gradient
    curvatures = steps @ (changes + penalty.l2 * steps).T
    if not (curvatures.diagonal() > 0).all():
        return None
    sizes = np.sqrt(curvatures.diagonal())
    right = -(steps @ penalty.slope(point)) / sizes
    shares = np.linalg.lstsq(curvatures / sizes / sizes[:, None], right, rcond=rcond)[0] / sizes
    if not np.abs(shares).max() < most:
        return None
    return Point(point.coef + shares @ steps, np.nan, point.gradient + shares @ changes)


def _steepest(slope: np.ndarray) -> float:
    return float(np.abs(slope).max(initial=0.0))


def curvature_price(problem: Standardised) -> tuple[float, float]:
    """The cost of a pass, and that of a new curvature, in passes."""
    (dense, sparse), likelihood = problem.entries, problem.likelihood
    n_rows, runs = likelihood.totals.n_rows, likelihood.family.n_predictors
    pass_cost = n_rows * runs * (8 * dense + 60 * sparse + 300)
    gram_cost = n_rows * runs * (runs + 1) / 2 * (dense**2 + 30 * sparse * (dense + sparse)) + problem.width**3 / 2
    return pass_cost, 1 + gram_cost / (pass_cost + CALL_COST)


def goes_by_columns(problem: Standardised) -> bool:
    """Whether a lasso is to be solved by coordinate descent, which knows a number for each row, or a softmax."""
    likelihood, family = problem.likelihood, problem.likelihood.family
    n_rows, price = likelihood.totals.n_rows, curvature_price(problem)[1]
    if not (likelihood.source.in_memory and plan.sweeps_columns(n_rows, *problem.entries, price, likelihood.memory)):
        return False
    return family.nominal or isinstance(family.derivatives(np.zeros(1), np.ones(1), "positive")[2], np.ndarray)


def goes_by_rows(problem: Standardised, penalty: Penalty) -> bool:
    """Whether a ridge is worth trying in the dual, which knows a number for each row."""
    likelihood, family, layout = problem.likelihood, problem.likelihood.family, problem.likelihood.basis.layout
    suits = family.is_plain and not penalty.l1.any() and not layout.n_dense and penalty.l2[layout.ones :].all()
    sizes = likelihood.totals.n_rows, problem.width, problem.entries[1], likelihood.memory
    return bool(suits) and likelihood.source.in_memory and plan.sweeps_rows(*sizes)


class Newton:
    """Solves one problem under penalty after penalty."""

    def __init__(self, problem: Standardised, lasso: bool) -> None:
        self.problem, (self.pass_cost, self.price) = problem, curvature_price(problem)
        self.too_wide = plan.is_matrix_free(problem.width, lasso, problem.likelihood.memory)
        self.by_columns = lasso and goes_by_columns(problem)
        self.too_wide |= not self.by_columns and plan.steers_by_class(
            problem.likelihood.family.n_predictors, self.price
        )
        self.quadratic: Quadratic | None = None
        self.gram: np.ndarray | None = None
        self.latest: ActiveSet | None = None
        self.is_stiff = False  # so that steps are quicker to solve for by rows
        self.wasted = 0.0  # passes that a new curvature might have saved

    @property
    def matrix_free(self) -> bool:
        return self.by_columns or self.too_wide

    @property
    def constant(self) -> bool:
        return self.problem.likelihood.family.least_squares and not self.matrix_free

    @property
    def together(self) -> bool:
        """Whether penalties share passes."""
        return self.pass_cost > 2 * CALL_COST and not (self.matrix_free or self.constant)

    @cached_property
    def preconditioner(self) -> Preconditioner:
        return Preconditioner(self.problem)

    @cached_property
    def columns(self) -> Columns:
        from galton.solvers.penalised.columns import Columns

        return Columns(self.problem)

    def solve(self, descents: Sequence[Descent]) -> list[Point]:
        for turn in range(MOST_ROUNDS):
            pending = [descent for descent in descents if not descent.done]
            if not pending:
                return [descent.point for descent in descents]
            if any(descent.idle > 60 for descent in pending):
                break
            proposals = [self._step(pending[0])] if self.matrix_free else self._steps(pending, turn)
            for descent, trial in zip(pending, self.at(proposals, pending[0].tolerance), strict=False):
                self.wasted += (
                    (turn > FREE_TURNS) * (1 if turn < 12 else turn) if descent.receive(trial) else self.price / 2
                )
        tolerance = descents[0].tolerance
        if tolerance.floor < FLOOR and all(descent.violation <= FLOOR * tolerance.unit for descent in pending):
            raise ConvergenceError(TOO_SLIGHT)
        family = self.problem.likelihood.family
        raise ConvergenceError(
            f"The penalised fit found no optimum for the {family.name} family with the {family.link.name} link. "
            "Its means may run to the end of what the link can give. Try a larger alpha, or another link."
        )

    def at(self, coefs: list[np.ndarray], tolerance: Tolerance) -> list[Point]:
        if self.quadratic is None:
            return self.problem.at(coefs)
        [coef] = coefs
        if not (point := self.quadratic.at(coef, tolerance.share * tolerance.unit)):
            [point] = self.problem.at(coefs)
            self.quadratic = replace(self.quadratic, origin=point)
        return [point]

    def _steps(self, pending: list[Descent], turn: int) -> list[np.ndarray]:
        if self.gram is None or (self.wasted >= self.price and not self.constant):
            self.gram, self.wasted = self.problem.curvature(pending[len(pending) // 2].point.coef), 0.0
            if self.constant:
                self.quadratic = Quadratic(pending[0].point, self.gram, self.problem.curvature_rounding)
            if len(pending) == 1 and turn:
                pending[0].history = pending[0].history[-1:]
        proposals: list[np.ndarray] = []
        for descent in pending:
            if descent.retreat is not None:
                proposals.append(descent.retreat)
                continue
            if descent.active_set is None or descent.active_set.gram is not self.gram:
                descent.active_set = ActiveSet(self.gram, descent.penalty, self.latest)
            descent.accelerate()
            start = proposals[-1] if proposals and not turn else descent.point.coef
            limit = descent.limit / 2
            proposals.append(descent.active_set.minimise(descent.anchor, start, limit))
            self.latest = descent.active_set
        return proposals

    def _step(self, descent: Descent) -> np.ndarray:
        point, anchor, tolerance = descent.point, descent.anchor, descent.tolerance
        if descent.retreat is not None:
            return descent.retreat
        if anchor is not point:
            return np.where((anchor.coef * point.coef > 0) | (descent.penalty.l1 == 0), anchor.coef, 0.0)
        share = min(0.3, np.sqrt(descent.violation / tolerance.unit))
        is_first = not (descent.history or descent.failures or point.coef[1:].any())
        if is_first and goes_by_rows(self.problem, descent.penalty):
            from galton.solvers.penalised.dual import by_rows

            if (coef := by_rows(self.problem, descent.penalty, descent.limit)) is not None:
                return coef
        if self.by_columns:
            limit = max(share * descent.violation, descent.limit / 2)
            coef, reached = self.columns.step(descent.penalty, point, descent.slope, limit)
            self.by_columns = reached or self.too_wide  # a Gram matrix doesn't mind correlation
            return coef
        if self.is_stiff and (coef := woodbury_step(self.problem, descent.penalty, point, share)) is not None:
            return coef
        spent = self.preconditioner.spent
        coef = conjugate_step(self.preconditioner, descent.penalty, point, share, descent.limit / 2)
        self.is_stiff = self.preconditioner.spent - spent > STIFF and suits_woodbury(self.problem, descent.penalty)
        return coef
