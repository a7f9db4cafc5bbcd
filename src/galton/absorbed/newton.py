"""Newton's method in the coefficients and the effects at once. Each step is least squares within the effects."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from galton import plan
from galton.absorbed.levels import runs
from galton.absorbed.projection import Projection
from galton.absorbed.within import Within, gram_of
from galton.errors import ConvergenceError, GaltonError, SeparationError
from galton.families.exponential import ExponentialFamily
from galton.families.family import Ancillary, Family
from galton.linalg.block import Block
from galton.linalg.curvature import Dense, Factorisation
from galton.linalg.design import Design
from galton.linalg.rank import GROWTH_LIMIT
from galton.objectives.likelihood import Likelihood
from galton.solvers.ancillary import take_turns
from galton.solvers.estimate import Trace, traced
from galton.solvers.far_rows import FarRowsOverflow, near_ranges
from galton.solvers.joint import matched
from galton.sources.local import in_memory

LEAP = 4.0  # a longer step for a row is not to be trusted
ROUGH, FAIR, FINE = 1e-2, 1e-4, 1e-7  # to which a step is solved: far from the peak, nearer, and at it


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


@dataclass(frozen=True, eq=False)
class Visit:
    """A point, with each row's weighted derivatives there."""

    point: Point
    loss: float
    rounding: float  # of the loss
    score: np.ndarray
    weights: np.ndarray


@dataclass(eq=False)
class Climb:
    likelihood: Likelihood  # of the block's rows
    block: Block
    within: Within  # under the latest weights
    family: Family
    point: Point = field(init=False)
    loss: float = field(init=False)
    trace: Trace = field(default_factory=list)
    shifts: list[np.ndarray] = field(default_factory=list)  # the fall in the effects as each ancillary value rises
    squares_within: float = np.nan  # of the response, in least squares
    given_up: np.ndarray | None = None  # rows without weight, whose means may overflow

    def run(self, response: Within) -> Factorisation:
        """To the maximum. Gives the expected information there, with the effects eliminated."""
        if (family := self.family).least_squares:
            return self._least_squares(response)
        self.family = family.ancillary.pilot or family if family.ancillary else family
        self._climb(self._start())
        starts = [self._give_up(~ranges.near(self.block)) for ranges in near_ranges(self.likelihood)]
        if any(map(self._is_lower_than, starts)):
            raise FarRowsOverflow
        if family.ancillary:
            self._refit(matched(family.ancillary, *self._held()))
            take_turns(self.family.ancillary, self._refit, plan.newton_tolerance(len(self.block)))  # type: ignore[arg-type]
        return self._information()

    def _give_up(self, far: np.ndarray) -> float:
        """Climb without these rows and then with them, and move there if that is higher. Gives the loss between."""
        block, between = replace(self.block, weights=self.block.weighted(1.0 - far)), np.inf
        within = self.within[np.arange(len(self.within.columns))]
        other = replace(self, block=block, within=within, trace=[], given_up=far)
        with suppress(GaltonError):
            other._climb(other._start())
            other.block, other.trace, other.given_up = self.block, [], None
            between = (start := other._visit(other.point)).loss
            other._climb(start)
            if self._is_lower_than(other.loss):
                vars(self).update(vars(other))
        return between

    def _is_lower_than(self, loss: float) -> bool:
        return loss < self.loss - 1e-10 * abs(self.loss)

    def _least_squares(self, response: Within) -> Factorisation:
        block, within, factor = self.block, self.within, self._factorised(self.within.gram)
        residuals, coef, self.squares_within = (
            response.columns[0],
            np.zeros(len(within.columns)),
            float(response.squares[0]),
        )
        if not np.isfinite(self.squares_within):
            raise ConvergenceError("The response is too large to square. Rescale it.")
        self.trace.append(traced(self.squares_within / 2, coef))
        for attempt in range(2):
            step = factor.solve(within.columns @ block.weighted(residuals))
            coef = coef + step
            self._add_columns(-step, residuals)
            self.loss = float(response.squares[0]) / 2
            if attempt or (factor.growth < 10 and 2 * self.loss > 1e-4 * self.squares_within):
                break
            response.project(np.arange(1))  # small residuals would show the solve's error
        eta = np.subtract(block.y, residuals, out=residuals)
        self.point = Point(coef, response.effects[0] - coef @ within.effects, eta)
        self.trace.append(traced(self.loss, coef))
        return factor

    def _blank(self) -> np.ndarray:
        return self.within.projection.levels.blank()

    def _add_columns(self, coef: np.ndarray, rows: np.ndarray) -> None:
        def add(run: slice) -> None:
            rows[run] += coef @ self.within.columns[:, run]

        self.within.projection.levels.over_runs(add)

    def _start(self) -> Visit:
        """As R does, from the response itself. Failing that, from one mean for all rows."""
        family, block, levels = self.family, self.block, self.within.projection.levels
        assert isinstance(family, ExponentialFamily)
        offset = np.broadcast_to(0.0, len(block)) if block.offset is None else block.offset
        origin = Point(np.zeros(len(self.within.columns)), np.zeros(levels.spans[-1].stop), offset)
        constant = family.link.at(self.likelihood.typical.mean) - float(offset.mean())
        effects = np.where(np.arange(len(origin.effects)) < levels.sizes[0], constant, 0.0)
        level = self._visit(origin, Point(origin.coef, effects, np.broadcast_to(constant, len(block))))
        score, weights = levels.blank(2)

        def fill(run: slice) -> None:
            eta = family.link.link(family.initial_mean(rows := block[run]))
            _, own, information = family.derivatives(rows.y, eta, "expected")
            score[run], weights[run] = (
                rows.weighted(own + information * (eta - offset[run])),
                rows.weighted(information),
            )

        levels.over_runs(fill)
        if np.isfinite(score).all():
            other = self._visit(origin, self._step(score, weights, ROUGH))
            if other.loss <= np.nan_to_num(level.loss, nan=np.inf):
                return other
        return level

    def _visit(self, point: Point, step: Point | None = None, length: float = 1.0) -> Visit:
        block, (eta, score, weights) = self.block, (self._blank() for _ in range(3))

        def fill(run: slice) -> tuple[float, float]:
            eta[run], rows = point.eta[run] + (0.0 if step is None else length * step.eta[run]), block[run]
            safe = eta[run] if self.given_up is None else np.where(self.given_up[run], 1.0, eta[run])
            losses, own, information = self.family.derivatives(rows.y, safe, "positive")
            score[run], weights[run] = rows.weighted(own), rows.weighted(information)
            return rows.total(losses), np.abs(losses).sum()

        loss, size = np.sum(self.within.projection.levels.over_runs(fill), axis=0)
        if step is not None:
            point = Point(point.coef + length * step.coef, point.effects + length * step.effects, eta)
        return Visit(point, float(loss), 1e-13 * (abs(loss) + size / len(block)), score, weights)

    def _climb(self, here: Visit) -> None:
        block, typical, precision = self.block, self.likelihood.typical, ROUGH if not self.trace else FINE
        for _ in range(200 if np.isfinite(here.loss) else 0):
            self.trace.append(traced(here.loss - self.likelihood.totals.saturated, here.point.coef))
            step = self._step(here.score, here.weights, precision)
            size = float(max(step.eta.max(), -step.eta.min())) / typical.step
            if len(self.trace) > 8:  # a far row's move is judged beside its own predictor
                size = float((np.abs(step.eta) / np.maximum(typical.step, np.abs(here.point.eta) / 30)).max())
            is_last = size <= plan.newton_tolerance(len(block)) and precision == FINE
            if is_last and np.isfinite((last := self._visit(here.point, step)).loss):
                self.point, self.loss = last.point, last.loss
                return
            if size > 1e-3 and len(self.trace) > 5:
                self._require_no_escape(step)
            if size > LEAP:  # a small level can overshoot without raising the total loss
                damped = np.maximum(here.weights, np.abs(here.score) / (LEAP * typical.step))
                step = self._step(here.score, damped, precision)
            precision = FINE if size < 0.01 else FAIR if size < 0.3 or len(self.trace) > 4 else ROUGH
            for length in 0.5 ** np.arange(30):
                trial = self._visit(here.point, step, length)
                if trial.loss <= here.loss + here.rounding or (size < 1e-4 and np.isfinite(trial.loss)):
                    break
            else:
                break
            here = trial
        raise self._no_optimum()

    def _reweight(self, weights: np.ndarray, precision: float, score: np.ndarray | None = None) -> np.ndarray:
        """The columns start from their last projection. Gives the effects that the score calls for."""
        old, floor = self.within, 1e-30 * weights.mean()
        weights = weights if weights.min() >= floor else np.maximum(weights, floor)
        self.within = replace(old, projection=Projection(old.projection.levels, weights, old.projection))
        return self.within.project(np.arange(len(old.columns)), precision, score)

    def _step(self, score: np.ndarray, weights: np.ndarray, precision: float) -> Point:
        effects, within, moves = self._reweight(weights, precision, score), self.within, self._blank()
        weights = np.asarray(within.projection.weights)

        def summarise(run: slice) -> np.ndarray:
            columns, moves[run] = within.columns[:, run], 0.0
            within.projection.levels.add(effects, moves[run], run)
            return np.vstack(
                [gram_of(columns, weights[run]), np.vecdot(columns, score[run] - weights[run] * moves[run])]
            )

        sums = np.sum(within.projection.levels.over_runs(summarise), axis=0)
        if not (factor := Dense(sums[:-1]).factorise()):
            raise self._no_optimum()
        self._add_columns(coef := factor.solve(sums[-1]), moves)
        return Point(coef, effects - coef @ within.effects, moves)

    def _require_no_escape(self, step: Point) -> None:
        if self.family.escapes:
            gains = self.family.gains(self.block.y, step.eta[:, None], step.eta[:, None])[0][:, 0]
            if gains.min() >= -1e-8 * gains.max():
                raise Escapes(gains > 1e-4 * gains.max(), step.coef / gains.max())

    def _held(self) -> tuple[Likelihood, np.ndarray]:
        block = replace(self.block, design=Design.of(np.empty((len(self.block), 0))), offset=self.point.eta)
        return replace(self.likelihood, source=in_memory([block[run] for run in runs(len(block))])), np.empty(0)

    def _refit(self, family: Ancillary) -> tuple[None, Likelihood, np.ndarray]:
        if family is not self.family:
            self.family = family
            self._climb(self._visit(self.point))
        return None, *self._held()

    def _information(self) -> Factorisation:
        block, family, eta = self.block, self.family, self.point.eta
        if not family.canonical:
            weights = self._blank()

            def fill(run: slice) -> None:
                weights[run] = block[run].weighted(family.working_weights(block.y[run], eta[run]))

            self.within.projection.levels.over_runs(fill)
            self._reweight(weights, 1e-10)
        within = self.within
        if not family.ancillary or family.ancillary.orthogonal:
            return self._factorised(within.gram)
        _, across, own = family.ancillary.ancillary_derivatives(block, eta, "expected")
        sums = np.array([within.projection.levels.sums(column, block.weights) for column in across.T])
        self.shifts = list(shifts := within.projection.solve(sums))
        own = own - sums @ shifts.T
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
