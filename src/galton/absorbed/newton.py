"""Newton's method in the coefficients and the effects at once. Each step is least squares within the effects."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from galton import plan
from galton.absorbed.projection import Projection
from galton.absorbed.within import Within
from galton.errors import ConvergenceError, SeparationError
from galton.families.exponential import ExponentialFamily
from galton.families.family import Ancillary, Family
from galton.linalg.block import Block
from galton.linalg.curvature import Dense, Factorisation
from galton.linalg.design import Design
from galton.linalg.rank import GROWTH_LIMIT
from galton.objectives.likelihood import Likelihood
from galton.solvers.ancillary import take_turns
from galton.solvers.estimate import Trace, traced
from galton.solvers.joint import matched
from galton.sources.local import in_memory

LEAP = 4.0  # a longer step for a row is not to be trusted
ROUGH, FINE = 1e-4, 1e-7  # to which a step is solved, far from the peak and near it


class Escapes(SeparationError):
    """Along a direction that moves only these rows, each towards its outcome, the likelihood rises for ever."""

    def __init__(self, rows: np.ndarray, direction: np.ndarray) -> None:
        super().__init__("Some outcomes are predicted perfectly, so the likelihood has no maximum.")
        self.rows, self.direction = rows, direction


@dataclass(frozen=True, eq=False)
class Point:
    """Or a step between two."""

    coef: np.ndarray
    effects: np.ndarray
    eta: np.ndarray

    def moved(self, step: Point, length: float = 1.0) -> Point:
        return Point(self.coef + length * step.coef, self.effects + length * step.effects, self.eta + length * step.eta)


@dataclass(eq=False)
class Climb:
    likelihood: Likelihood  # of the one block
    block: Block
    within: Within  # under the latest weights
    family: Family
    point: Point = field(init=False)
    trace: Trace = field(default_factory=list)
    squares_within: float = np.nan  # of the response, in least squares

    @property
    def loss(self) -> float:
        return self._loss(self.point)

    def run(self) -> Factorisation:
        """To the maximum. Gives the expected information there, with the effects eliminated."""
        family, n_rows = self.family, len(self.block)
        offset = np.zeros(n_rows) if self.block.offset is None else self.block.offset
        self.point = Point(np.zeros(len(self.within.columns)), np.zeros(self.within.projection.width), offset)
        if family.least_squares:
            return self._least_squares()
        self.family = family.ancillary.pilot or family if family.ancillary else family
        self._start()
        self._climb()
        if family.ancillary:
            self._refit(matched(family.ancillary, *self._held()))
            take_turns(self.family.ancillary, self._refit, plan.newton_tolerance(n_rows))  # type: ignore[arg-type]
        return self._information()

    def _least_squares(self) -> Factorisation:
        block, within, factor = self.block, self.within, self._factorised(self.within.gram)
        response = Within.of(within.projection, (block.y - self.point.eta)[None])
        residuals, coef, self.squares_within = response.columns[0], self.point.coef, float(response.squares[0])
        if not np.isfinite(self.squares_within):
            raise ConvergenceError("The response is too large to square. Rescale it.")
        self.trace.append(traced(self.squares_within / 2, coef))
        for attempt in range(2):
            step = factor.solve(within.columns @ block.weighted(residuals))
            coef, residuals[:] = coef + step, residuals - step @ within.columns
            if attempt or (factor.growth < 10 and response.squares[0] > 1e-4 * self.squares_within):
                break
            response.project(np.arange(1))  # small residuals would show the solve's error
        self.point = Point(coef, response.effects[0] - coef @ within.effects, block.y - residuals)
        self.trace.append(traced(block.total(residuals * residuals) / 2, coef))
        return factor

    def _start(self) -> None:
        """As R does, from the response itself. Failing that, from one mean for all rows."""
        family, origin, levels = self.family, self.point, self.within.projection.levels
        assert isinstance(family, ExponentialFamily)
        constant = family.link.at(self.likelihood.typical.mean) - float(origin.eta.mean())
        effects = np.where(np.arange(len(origin.effects)) < levels.sizes[0], constant, 0.0)
        self.point, eta = (
            Point(origin.coef, effects, origin.eta + constant),
            family.link.link(family.initial_mean(self.block)),
        )
        _, score, weights = family.derivatives(self.block.y, eta, "expected")
        if np.isfinite(score := score + weights * (eta - origin.eta)).all():
            other = origin.moved(self._step(score, weights, ROUGH))
            if self._loss(other) <= np.nan_to_num(self._loss(self.point), nan=np.inf):
                self.point = other

    def _loss(self, point: Point) -> float:
        return self.block.total(self.family.derivatives(self.block.y, point.eta, None)[0])

    def _climb(self) -> None:
        block, typical, precision = self.block, self.likelihood.typical, ROUGH if not self.trace else FINE
        losses, score, weights = self.family.derivatives(block.y, self.point.eta, "positive")
        loss, tolerance = block.total(losses), plan.newton_tolerance(len(block))
        for _ in range(200 if np.isfinite(loss) else 0):
            self.trace.append(traced(loss - self.likelihood.totals.saturated, self.point.coef))
            step = self._step(score, weights, precision)
            size = float(np.abs(step.eta).max()) / typical.step
            if size <= tolerance and precision == FINE and np.isfinite(self._loss(last := self.point.moved(step))):
                self.point = last
                return
            if size > 1e-3 and len(self.trace) > 5:
                self._require_no_escape(step)
            if size > LEAP:  # a small level can overshoot without raising the total loss
                step = self._step(score, np.maximum(weights, np.abs(score) / (LEAP * typical.step)), precision)
            precision, allowance = (
                ROUGH if size > 0.03 else FINE,
                1e-13 * (abs(loss) + np.abs(losses).sum() / len(block)),
            )
            for length in 0.5 ** np.arange(30):
                trial = self.point.moved(step, length)
                losses, score, weights = self.family.derivatives(block.y, trial.eta, "positive")
                if (lower := block.total(losses)) <= loss + allowance or (size < 1e-4 and np.isfinite(lower)):
                    break
            else:
                break
            self.point, loss = trial, lower
        raise self._no_optimum()

    def _reweighted(self, weights: np.ndarray, precision: float) -> Within:
        old, weights = self.within, self.block.weighted(np.maximum(weights, 1e-30 * weights.mean()))
        self.within = replace(old, projection=Projection(old.projection.levels, weights, old.projection))
        self.within.project(np.arange(len(old.columns)), precision)
        return self.within

    def _step(self, score: np.ndarray, weights: np.ndarray, precision: float) -> Point:
        within, score = self._reweighted(weights, precision), self.block.weighted(score)
        projection = within.projection
        effects = projection.solve(projection.levels.sums(score)[None], precision)[0]
        moves = projection.levels.add(effects, np.zeros(len(score)))
        if not (factor := within.gram.factorise()):
            raise self._no_optimum()
        coef = factor.solve(within.columns @ (score - projection.weights * moves))
        return Point(coef, effects - coef @ within.effects, moves + coef @ within.columns)

    def _require_no_escape(self, step: Point) -> None:
        if self.family.escapes:
            gains = self.family.gains(self.block.y, step.eta[:, None], step.eta[:, None])[0][:, 0]
            if gains.min() >= -1e-8 * gains.max():
                raise Escapes(gains > 1e-4 * gains.max(), step.coef / gains.max())

    def _held(self) -> tuple[Likelihood, np.ndarray]:
        block = replace(self.block, design=Design.of(np.empty((len(self.block), 0))), offset=self.point.eta)
        return replace(self.likelihood, source=in_memory([block])), np.empty(0)

    def _refit(self, family: Ancillary) -> tuple[None, Likelihood, np.ndarray]:
        if family is not self.family:
            self.family = family
            self._climb()
        return None, *self._held()

    def _information(self) -> Factorisation:
        block, family, eta = self.block, self.family, self.point.eta
        if not family.canonical:
            self._reweighted(family.derivatives(block.y, eta, "expected")[2], 1e-10)
        within = self.within
        if not family.ancillary or family.ancillary.orthogonal:
            return self._factorised(within.gram)
        _, across, own = family.ancillary.ancillary_derivatives(block, eta, "expected")
        sums = np.array([within.projection.levels.sums(column, block.weights) for column in across.T])
        own = own - sums @ within.projection.solve(sums).T
        return self._factorised(within.gram.extended(within.columns @ block.weighted(across), own))

    def _factorised(self, gram: Dense) -> Factorisation:
        if not (factor := gram.factorise()) or factor.growth > 100 * GROWTH_LIMIT:
            raise self._no_optimum()
        return factor

    def _no_optimum(self) -> ConvergenceError:
        return ConvergenceError(
            f"No optimum was found for the {self.family.name} family with the {self.family.link.name} link and these "
            "absorbed effects. Some means run to the end of what the link can give, as when a term or a level all but "
            "predicts the response. Try the family's default link, or fewer terms."
        )
