"""Newton within a region: each step goes to the exact constrained minimum of the loss's quadratic."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from galton import plan
from galton.errors import ConvergenceError, GaltonError
from galton.families.family import Ancillary
from galton.linalg.curvature import Dense, Factorisation
from galton.linalg.restricted import Restricted, explicit_inverse
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Objective, Point, Units
from galton.objectives.penalty import Penalty
from galton.objectives.region import Region
from galton.solvers.ancillary import maximise_fully, take_turns
from galton.solvers.conditioning import conditioned
from galton.solvers.constrained.programme import Programme
from galton.solvers.edge import rows_on_edge
from galton.solvers.estimate import Estimate, traced
from galton.solvers.newton import SLOW
from galton.solvers.start import valid_start

DAMPING = 1e-7  # of a penalised problem's curvature, which may be singular. It shortens steps, and moves no optimum


class Unsettled(ConvergenceError):
    def __init__(self) -> None:
        super().__init__(
            "No optimum was found within the constraints, as when they push some means to the end of what the link "
            "can give. Loosen them, or use the log link (logit for a probability)."
        )


class _Metric(NamedTuple):
    """The inverse of a curvature plus a ridge. While it lasts, so does the programme's own factor."""

    factor: Factorisation
    ridge: np.ndarray
    root: np.ndarray
    extra: np.ndarray | None
    viewed_root: np.ndarray

    @staticmethod
    def of(factor: Factorisation, ridge: np.ndarray, view: np.ndarray) -> _Metric:
        ridged = factor.curvature.plus_diagonal(ridge).factorise() if ridge.any() else None
        root, extra = explicit_inverse(ridged or factor, view)
        return _Metric(factor, ridge, root, extra, view @ root)


@dataclass(eq=False)
class ConstrainedNewton:
    """Each search begins with the last one's active set and curvature."""

    programme: Programme
    view: np.ndarray  # the programme's values, as combinations of the parameters
    units: Units
    factor: Factorisation | None = None  # of the loss's curvature, without any penalty
    inside: bool = False  # whether the next start is known to lie in the region
    metric: _Metric | None = None

    def minimise(
        self, objective: Objective, start: np.ndarray | Point, tolerance: float, penalty: Penalty | None = None
    ) -> Point:
        point = start if isinstance(start, Point) else objective.at(start, None if self.factor else "positive")
        region, last, longest = self.programme.region, np.inf, 3.0
        self.inside = self.inside or region.holds(self.view[: len(region.columns)] @ point.coef)
        for _ in range(200):
            if not point.is_valid:
                break
            if point.curvature is not None:
                self.factor = self._factorised(point, penalty)
            step, remaining = self._step(point, penalty)
            if remaining <= tolerance or (remaining >= last and remaining < 1e3 * tolerance and point.curvature):
                return Point(point.coef + step, point.loss + point.gradient @ step, point.gradient)
            size = self.units.size(step)
            length = longest / max(size, longest) if self.inside else 1.0  # a rare level can overshoot unseen
            eager = penalty is None and (size > 0.5 or plan.curvature_is_cheap(self.units.n_rows))
            fresh = eager or remaining > SLOW * last
            point = self._searched(objective, point, step * length, penalty, fresh)
            longest *= 1 + (length < 1)
            last = remaining
        raise Unsettled

    def _factorised(self, point: Point, penalty: Penalty | None) -> Factorisation:
        assert point.curvature is not None
        damping = 0.0 if penalty is None else DAMPING * point.curvature.diagonal().max()
        if not (factor := point.curvature.plus_diagonal(np.full(len(point.coef), damping)).factorise()):
            raise Unsettled
        return factor

    def _step(self, point: Point, penalty: Penalty | None) -> tuple[np.ndarray, float]:
        """With how far the point is from the optimum: the step's size, or under a penalty the KKT conditions' error."""
        gradient, strengths, ridge = point.gradient, np.empty(0), np.zeros(len(point.coef))
        if penalty is not None:
            gradient, strengths, ridge = gradient + penalty.l2 * point.coef, penalty.l1[penalty.l1 > 0], penalty.l2
        assert self.factor is not None
        if not (self.metric and self.metric.factor is self.factor and np.array_equal(self.metric.ridge, ridge)):
            self.metric = _Metric.of(self.factor, ridge, self.view)
        root, extra, viewed_root = self.metric[2:]
        step = root @ self.programme.solve(self.view @ point.coef, viewed_root, gradient @ root, strengths)
        if penalty is None:
            step -= 0.0 if extra is None else extra * gradient
            return step, self.units.size(step, point.coef)
        zeros = np.flatnonzero(penalty.l1)[self.programme.zeros]
        step[zeros] = -point.coef[zeros]
        return step, float(np.abs(self.factor.curvature @ step + ridge * step).max())

    def _searched(
        self, objective: Objective, point: Point, step: np.ndarray, penalty: Penalty | None, fresh: bool
    ) -> Point:
        """The region is convex, so any part of a step stays inside. On the way in, the loss may rise."""
        cost: Callable[[np.ndarray], float] = (lambda _: 0.0) if penalty is None else penalty.value
        slope = point.gradient @ step + cost(point.coef + step) - cost(point.coef)
        ceiling = point.loss + cost(point.coef) + self.units.rounding(point.loss) if self.inside else np.inf
        for length in 0.4 ** np.arange(40):
            trial = objective.at(point.coef + length * step, "positive" if fresh or length < 1 else None)
            if trial.is_valid and trial.loss + cost(trial.coef) <= ceiling + length * slope * (
                1e-4 if slope < 0 else 2
            ):
                self.inside |= bool(length == 1)
                return trial
        raise Unsettled


def viewed(likelihood: Likelihood, region: Region) -> np.ndarray:
    """The region's coefficients, as combinations of the working ones."""
    basis = likelihood.basis
    picks = np.zeros((basis.layout.width, len(region.columns)))
    picks[region.columns, range(len(region.columns))] = 1.0
    return basis.pull_back(picks).T


def scales_of(likelihood: Likelihood, loss: float, magnitudes: np.ndarray) -> np.ndarray:
    """The change in each coefficient that would move a mean by about a residual."""
    _, step, information = likelihood.typical
    return step * (min(np.sqrt(2 * max(loss, 0.0) / information), 1.0) + 1e-5) / np.where(magnitudes, magnitudes, 1.0)


def without_terms(likelihood: Likelihood) -> Estimate:
    """A start, where the likelihood has no maximum outside the region."""
    likelihood = conditioned(likelihood)
    if likelihood.family.ancillary:
        null = maximise_fully(likelihood.only(np.arange(int(likelihood.intercept))), False)
        likelihood = likelihood.with_family(null.likelihood.family)
    return Estimate(likelihood, start := valid_start(likelihood), likelihood.at(start).loss)


def from_sample(likelihood: Likelihood, region: Region) -> Estimate | None:
    """A start: the constrained fit of a sample. If that has a free maximum and a sound design, so have all the rows."""
    family = likelihood.family
    if not family.convex or family.least_squares or family.edges or (sample := likelihood.sample) is None:
        return None
    try:
        if not (free := maximise_fully(sample, False)).likelihood.basis.is_plain:
            return None
        rough = maximise_within(free, region, scales_of(sample, free.loss, sample.rough_magnitudes[region.columns]))
    except GaltonError:
        return None
    share = sample.totals.weight / likelihood.totals.weight
    curvature = rough.information and rough.information.curvature
    guide = Dense(curvature.matrix / share).factorise() if isinstance(curvature, Dense) else None
    likelihood = likelihood.with_family(rough.likelihood.family) if family.ancillary else likelihood
    return Estimate(likelihood, rough.working, rough.loss / share, guide)


def maximise_within(start: Estimate, region: Region, scales: np.ndarray) -> Estimate:
    """Its information is that of every direction, until `restricted`."""
    likelihood, working = start.likelihood, start.working
    factor = None if start.is_joint else start.information
    first = None if likelihood.family.ancillary else likelihood.first_point(working, None if factor else "positive")
    solver = ConstrainedNewton(Programme(region, scales), viewed(likelihood, region), likelihood.units, factor)
    tolerance = plan.newton_tolerance(likelihood.totals.n_rows)

    def refit(family: Ancillary | None) -> tuple[Likelihood, Likelihood, np.ndarray]:
        nonlocal working
        held = likelihood.with_family(family) if family else likelihood
        working = solver.minimise(held, first or working, tolerance).coef
        return held, held, working

    ancillary = likelihood.family.ancillary
    likelihood = take_turns(ancillary, refit, tolerance) if ancillary else refit(None)[0]
    if likelihood.family.edges and rows_on_edge(likelihood, working):
        raise Unsettled
    point = likelihood.at(working, "expected")
    estimate = Estimate(likelihood, working, max(point.loss, 0.0), remarks=likelihood.family.remarks)
    point = estimate.objective.at(estimate.parameters, "expected") if estimate.is_joint else point
    if not (information := point.factorised()):
        raise Unsettled
    return replace(estimate, information=information, trace=[traced(estimate.loss, estimate.parameters)])


def restricted(estimate: Estimate, region: Region, scales: np.ndarray) -> Estimate:
    """Given the constraints that bind."""
    assert estimate.information is not None
    rows, binding = region.binding(estimate.coef[region.columns], scales)
    if not binding:
        return estimate
    coef = estimate.coef.copy()
    coef[region.columns] = region.snapped(coef[region.columns], scales)
    held = np.pad(
        rows @ viewed(estimate.likelihood, region), ((0, 0), (0, len(estimate.parameters) - len(estimate.working)))
    )
    return replace(
        estimate, information=Restricted.of(estimate.information, held), refined=coef, binding=tuple(binding)
    )
