"""A penalised problem: where its path begins, and the optimum at each strength."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton import plan
from galton.errors import ConvergenceError, GaltonError, SeparationError
from galton.families.family import Ancillary, Family
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import Moments
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.ancillary import maximise_fully, take_turns
from galton.solvers.conditioning import conditioned, require_room
from galton.solvers.far_rows import FarRowsOverflow, without_far_rows
from galton.solvers.penalised.descent import FLOOR, Tolerance, goes_by_columns
from galton.solvers.penalised.row_span import fits_every_row, row_span
from galton.solvers.penalised.screening import Follower
from galton.solvers.separation import Separated
from galton.solvers.start import null_start, valid_start

SMALLEST_L1_RATIO = 1e-3  # a ridge has no strength that gives zeros, so its grid begins where this one's would
RUNG = 0.5  # the most that a lasso's strength falls between two solves


@dataclass(frozen=True, eq=False)
class Shape:
    """All of a penalty but its strength."""

    l1_ratio: float
    standardize: bool
    factors: np.ndarray  # for each column; 0 for the intercept
    shared: tuple[np.ndarray, ...] = ()  # sets of columns, such as a factor's, that are standardised as one
    exhaustive: tuple[np.ndarray, ...] = ()  # those of them that add up to the intercept

    def sizes(self, problem: Standardised, moments: Moments) -> np.ndarray:
        """What is penalised, for a unit of each standardised coefficient."""
        if not self.standardize:
            return 1.0 / problem.scales
        deviations = moments.deviations.copy()
        for columns in self.shared:  # each on its own scale, the thinnest level would be shrunk least
            if len(present := columns[deviations[columns] > 0]):
                deviations[present] = np.sqrt(np.square(deviations[present]).mean())
        return deviations / problem.scales

    def penalty(self, problem: Standardised, moments: Moments) -> Penalty:
        """Of strength 1. Any penalty holds an idle column at zero, since its gradient is zero."""
        sizes, idle, runs = self.sizes(problem, moments), problem.scales == np.inf, problem.width // len(self.factors)
        l1, l2 = (np.tile(np.where(idle, 1.0, self.factors * sizes**power), runs) for power in (1, 2))
        return Penalty(self.l1_ratio * l1, (1 - self.l1_ratio) * l2)


@dataclass(frozen=True, eq=False)
class Solution:
    alpha: float
    coef: np.ndarray  # for the design's own columns
    loss: float  # half the deviance
    family: Family  # with its ancillary values


class FreeColumnsSeparate(SeparationError):
    def __init__(self, columns: np.ndarray) -> None:
        super().__init__("Without a penalty some outcomes are predicted perfectly. Leave 0 out of alphas.")
        self.columns = columns


class ElasticNet:
    """Raises FreeColumnsSeparate if the unpenalised columns leave no optimum."""

    def __init__(self, likelihood: Likelihood, shape: Shape) -> None:
        self.shape, self.moments = shape, (moments := Moments.of(likelihood))
        problem = Standardised.of(likelihood, moments)
        self.free = (shape.factors * shape.sizes(problem, moments) == 0) & (problem.scales < np.inf)
        start, self.aliased, family = _fit_free(likelihood, self.free)
        if family.ancillary:
            likelihood, problem = likelihood.with_family(family), problem.with_family(family)
        self.likelihood, self.problem = likelihood, problem
        problem.scales[self.aliased] = np.inf
        self.penalty = shape.penalty(problem, moments)
        self.null = self._valid(problem.at([problem.working(start)])[0])
        if likelihood.family.least_squares:
            self.unit = (2 * max(self.null.loss, 0.0)) ** 0.5
        else:  # the scores of a constant response are only rounding, which no step can shrink
            self.unit = max(problem.score_size(self.null.coef), 1e-8 * self._response_score)

    @property
    def _response_score(self) -> float:
        """Of a row whose residual is as large as a typical response."""
        _, reach, information = self.likelihood.typical
        return information / self.likelihood.totals.weight / reach

    @property
    def null_is_plain(self) -> bool:
        """Whether `null` is the model with only an intercept."""
        alone = self.likelihood.intercept and np.count_nonzero(self.free) == 1
        return bool(alone) and not self.likelihood.family.ancillary

    def _valid(self, point: Point) -> Point:
        """Without an intercept, zeros may lie outside the link's domain."""
        if np.isfinite(point.loss + point.gradient.sum()):
            return point
        require_room(self.likelihood)
        sound = conditioned(self.likelihood)
        return self.problem.at([self.problem.working(sound.basis.to_original(valid_start(sound)))])[0]

    @cached_property
    def largest_alpha(self) -> float:
        """The weakest penalty that leaves every penalised coefficient at zero."""
        null, l1 = self.null, replace(self.shape, l1_ratio=1.0).penalty(self.problem, self.moments).l1
        pull = (np.abs(null.gradient[l1 > 0]) / l1[l1 > 0]).max(initial=0.0)
        return float(pull * (1 + 1e-9) / max(self.shape.l1_ratio, SMALLEST_L1_RATIO)) or 1.0

    def grid(self, n_alphas: int, ratio: float | None = None) -> np.ndarray:
        """Evenly spaced in the logarithm. It stops early with more columns than rows, where the fit becomes perfect."""
        if ratio is None:
            ratio = 1e-4 if self.likelihood.totals.n_obs > len(self.free) else 1e-2
            if self.shape.l1_ratio < SMALLEST_L1_RATIO:  # it began far out, and raw columns of small spread come last
                sizes = self.shape.sizes(self.problem, self.moments)[self.moments.deviations > 0]
                sizes = sizes[sizes > 0]
                ratio *= SMALLEST_L1_RATIO * (max(sizes.min() / sizes.max(), 1e-3) if len(sizes) else 1.0)
        return self.largest_alpha * np.geomspace(1.0, ratio, n_alphas)

    def _tolerance(self, share: float) -> Tolerance:
        likelihood = self.likelihood
        rounding = 1e-13 * (abs(self.null.loss) + likelihood.typical.information / likelihood.totals.weight)
        return Tolerance(share, self.unit, rounding)

    def solve(self, alphas: Sequence[float], share: float) -> Iterator[Solution]:
        """From strong to weak. `share` is the KKT tolerance."""
        others = [self._by_way_of(near, alphas, share) for near in without_far_rows(self.likelihood)]
        for best in self._descend(alphas, share):
            is_peak = True
            for rival in filter(None, (next(rivals, None) for rivals in others)):
                if self._value(rival[0]) < self._value(best) - 1e-10 * self.null.loss:
                    best, is_peak = rival
            if not is_peak:
                raise FarRowsOverflow
            yield best

    def _by_way_of(self, near: Likelihood, alphas: Sequence[float], share: float) -> Iterator[tuple[Solution, bool]]:
        """From the optimum of other rows at each strength: the peak, or that start if none is found from it."""
        with suppress(GaltonError):
            for start in type(self)(near, self.shape)._descend(alphas, share):
                net = copy(self)
                net.likelihood = self.likelihood.with_family(start.family)
                net.problem = self.problem.with_family(start.family)
                net.null, net.largest_alpha = net.problem.at([net.problem.working(start.coef)])[0], start.alpha
                found = replace(start, loss=net.null.loss * self.likelihood.totals.weight), False
                with suppress(GaltonError):
                    found = (next(net._descend([start.alpha], share)), True) if net.null.is_valid else found
                yield found

    def _value(self, found: Solution) -> float:
        likelihood, family = self.likelihood, found.family
        loss = -likelihood.with_family(family).loglik(found.loss) if family.ancillary else found.loss
        return loss / likelihood.totals.weight + (self.penalty * found.alpha).value(self.problem.working(found.coef))

    def _descend(self, alphas: Sequence[float], share: float) -> Iterator[Solution]:
        if alphas[-1] == 0:
            yield from self._descend(alphas[:-1], share) if len(alphas) > 1 else ()
            unpenalised = ElasticNet(self.likelihood, replace(self.shape, factors=0 * self.shape.factors))
            yield replace(next(unpenalised.solve([1.0], share)), alpha=0.0)
            return
        from_zero = self.shape.l1_ratio == 0 and not self.null.coef[self.penalty.l2 > 0].any()
        if from_zero and (span := row_span(self.problem, self.penalty, alphas[-1])):
            for found in ElasticNet(span.likelihood, Shape(0.0, False, span.factors))._on_own_columns(alphas, share):
                yield replace(found, coef=self._original(span.lifted(found.coef)))
            return
        floor = FLOOR
        if from_zero and self.unit and self.penalty.l2.any() and fits_every_row(self.problem, self.penalty, alphas[-1]):
            # A stall could leave the coefficients far off, so only the predictor's rounding excuses one.
            size = max(1.0, np.abs(self.null.coef).max() / self.likelihood.typical.step)
            floor = min(FLOOR, 1e-15 * size * self._response_score / self.unit)
        yield from self._on_own_columns(alphas, share, floor)

    def _on_own_columns(self, alphas: Sequence[float], share: float, floor: float = FLOOR) -> Iterator[Solution]:
        n_values = self.likelihood.totals.n_rows * sum(self.problem.entries)
        tolerance = replace(self._tolerance(plan.kkt_tolerance(share, n_values, self.problem.width)), floor=floor)
        top = self.largest_alpha if self.shape.l1_ratio or len(alphas) > 1 else alphas[0]
        climbs = self.shape.l1_ratio and plan.climbs_down(len(self.free)) and not goes_by_columns(self.problem)
        rungs = _ladder(top, alphas) if climbs else list(alphas)
        wanted = set(alphas)
        for alpha, (point, family) in zip(rungs, self._follow(top, rungs, tolerance), strict=True):
            if alpha in wanted:
                loss = max(point.loss, 0.0) * self.likelihood.totals.weight
                yield Solution(alpha, self._original(point.coef), loss, family)

    def _follow(self, top: float, alphas: list[float], tolerance: Tolerance) -> Iterator[tuple[Point, Family]]:
        family, point = self.likelihood.family, self.null
        if (held := family.ancillary) is None:
            points = Follower(self.problem, self.penalty, tolerance, [(top, point)]).follow(alphas)
            yield from ((point, family) for point in points)
            return

        def refit(alpha: float, family: Ancillary) -> tuple[tuple[Point, Ancillary], Likelihood, np.ndarray]:
            nonlocal point
            problem = self.problem.with_family(family)
            (point,) = Follower(problem, self.penalty, tolerance, [(alpha, problem.at([point.coef])[0])]).follow(
                [alpha]
            )
            return (point, family), problem.likelihood, problem.stored(point.coef)[0]

        for alpha in alphas:
            point, held = take_turns(held, partial(refit, alpha), max(10 * tolerance.share, 1e-10))
            yield point, held

    def _original(self, coef: np.ndarray) -> np.ndarray:
        original = self.problem.original(coef)
        if self.shape.l1_ratio == 1:
            _settle_classes(self.likelihood.family, self.problem.runs(original))
        self.likelihood.family.centre(self.problem.runs(original), self.free)
        for columns in self.shape.exhaustive if self.shape.l1_ratio == 1 and self.likelihood.intercept else ():
            # With an even number of levels, a lasso can't choose among their medians. Take the middle one.
            present, runs = columns[self.problem.scales[columns] < np.inf], self.problem.runs(original)
            if len(present) and not len(present) % 2 and np.ptp(self.shape.factors[present]) == 0:
                middle = np.median(runs[:, present], axis=1)
                runs[:, present] -= middle[:, None]
                runs[:, 0] += middle
        if not np.isfinite(original).all():
            raise ConvergenceError("The penalised fit has coefficients too large to hold. Rescale the predictors.")
        return original


def _settle_classes(family: Family, runs: np.ndarray) -> None:
    """Of an even number of classes, a lasso may put zero anywhere between the middle two. Take the smallest answer."""
    half, odd = divmod(len(runs), 2)
    if odd:
        return
    columns = np.flatnonzero(np.count_nonzero(runs, axis=0) >= half)
    some, centred = runs[:, columns], runs[:, columns]
    if family.centre(centred, np.ones(len(columns), bool)):
        runs[:, columns] -= np.clip(some[0] - centred[0], *np.sort(some, axis=0)[half - 1 : half + 1])


def _ladder(top: float, alphas: Sequence[float]) -> list[float]:
    """With more strengths wherever the gap is wide, since a lasso started far away admits too many columns."""
    rungs = []
    for alpha in alphas:
        count = min(int(np.log(alpha / top) / np.log(RUNG)), 12)
        rungs += [*(top * RUNG**step for step in range(1, count)), alpha]
        top = min(top, alpha)
    return rungs


def _fit_free(likelihood: Likelihood, free: np.ndarray) -> tuple[np.ndarray, list[int], Family]:
    """The fit of the unpenalised columns alone, and those of them that are aliased. If it exists, so does the path."""
    family, columns = likelihood.family, np.flatnonzero(free)
    start = null_start(likelihood).reshape(family.n_predictors, -1)
    only_intercept = likelihood.intercept and len(columns) == 1
    known = not len(columns) or (only_intercept and family.null_fits_mean(bool(likelihood.totals.has_offset)))
    if known and not family.ancillary:
        return start, [], family
    part = likelihood.only(columns).with_family(family.under_penalty(False))
    try:
        estimate = maximise_fully(part, information=False)
    except Separated as separated:
        raise FreeColumnsSeparate(columns[separated.separation.moved_columns]) from None
    start[:] = 0.0
    start[-part.family.n_predictors :, columns] = estimate.coef.reshape(part.family.n_predictors, -1)
    aliased = [int(columns[alias.column]) for alias in estimate.likelihood.basis.aliases]
    return start, aliased, estimate.likelihood.family.under_penalty()
