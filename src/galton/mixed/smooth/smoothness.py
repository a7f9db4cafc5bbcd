"""Find the smoothness. Working linear models steer, one pass each, and exact gradients decide."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.families.family import Family
from galton.mixed.problem import Problem
from galton.mixed.search import NEGLIGIBLE, examine, search
from galton.mixed.smooth.dispersion import Dispersion
from galton.mixed.smooth.marginal import Fitted, Smoothing, SmoothMarginal, WorkingMarginal
from galton.mixed.smooth.posterior import Posterior
from galton.mixed.smooth.rows import Passes, Sums
from galton.mixed.uncertainty import Uncertainty

START = 3.0  # of a penalty's parameter
SCAN = np.array([0.0, 0.4, 0.8, 1.3, 1.8, 2.4, 3.0, 3.7, 4.5, 5.5, 6.5, 8.0, 10.0])
HOPEFUL = 4.0  # a dip in a scan this far above the best loss may still lead to a better peak
SETTLED = 1e-10  # for each row, the square of the last step in standard errors. The next would be far shorter
NEAR = 100.0  # the same, in all, below which a working model shows the true peaks
UNSETTLED = (
    "The smoothness did not settle, as when a curve can predict the response perfectly, or takes some mean to the "
    "end of its link's range. Lower k, or use the log link (logit for classes)."
)


@dataclass(frozen=True, eq=False)
class Smoothness:
    marginal: WorkingMarginal | SmoothMarginal
    point: Fitted
    scales: np.ndarray

    @property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(examine(self.marginal, self.point, self.scales), self.marginal.smoothing.dispersion.df)

    def choice_df(self, posterior: Posterior) -> float:
        """What choosing the smoothness costs in the AIC, which is at most what it costs in a test."""
        most = float((posterior.test_df - posterior.edf).sum())
        return max(min(self.marginal.smoothing.choice_df(self.point.posterior, self.point), most), 0.0)

    def climbed(self, start: np.ndarray) -> Smoothness:
        return _climbed(self.marginal, start, self.scales)


def _climbed(marginal: WorkingMarginal | SmoothMarginal, start: np.ndarray, scales: np.ndarray) -> Smoothness:
    point = search(marginal, [start], scales)
    assert isinstance(point, Fitted)
    return Smoothness(marginal, point, scales)


def solve_smooths(
    groups: Problem, passes: Passes, sample: Passes | None, penalties: np.ndarray, family: Family, pilot: np.ndarray
) -> tuple[Smoothness, np.ndarray]:
    """And what each penalty was multiplied by. `pilot` and `family` are from the fit of the free columns alone."""
    likelihood, safe = passes.likelihood, np.pad(pilot, (0, groups.width))
    sums, totals = (sample or passes).sums(family, safe, "expected"), likelihood.totals
    share = (sample or passes).likelihood.totals.weight / totals.weight
    units = (sums.gram.diagonal() / share / np.where(penalties > 0, penalties, np.inf)).max(axis=1)
    units = np.where(units > 0, units, 1.0)
    counts, single = np.count_nonzero(penalties, axis=1).tolist(), [np.ones((1, 1), bool)] * len(penalties)
    problem = replace(groups, n_levels=(*groups.n_levels, *counts), patterns=(*groups.patterns, *single))
    dispersion = Dispersion(likelihood, int((~penalties.any(axis=0)).sum()))
    smoothing = Smoothing(problem, passes, penalties * units[:, None], dispersion)
    scales = np.full(
        len(problem.unit_theta), likelihood.typical.step * (totals.n_obs / likelihood.typical.information) ** 0.5 / 2
    )
    scales[smoothing.places] = 1.0
    start = problem.unit_theta * scales
    start[smoothing.places] = START + 4 * bool(sample)  # a sample should stand for all the rows, which can bend more
    if not family.least_squares:
        rough = SmoothMarginal(replace(smoothing, passes=sample or passes), sums, family, safe)
        sums = mode.sums._replace(vector=mode.mode[0]) if (mode := rough.mode(start, family, 1e-3)) else sums
    try:
        return _solved(smoothing, family, sums.vector, safe, start, scales), units
    except ConvergenceError:
        raise ConvergenceError(UNSETTLED) from None


def _solved(
    smoothing: Smoothing, family: Family, vector: np.ndarray, safe: np.ndarray, start: np.ndarray, scales: np.ndarray
) -> Smoothness:
    steered, settled = _steered(smoothing, family, vector, start, scales)
    if steered and settled:
        return steered
    sums = steered.point.posterior.sums if steered else smoothing.passes.sums(family, safe, "expected")
    sums, start = sums._replace(drift=0 * safe), steered.point.parameters if steered else start

    def exact(family: Family) -> Smoothness:
        return _exact(SmoothMarginal(smoothing, sums, family, safe), start, scales)

    if not (family.limit_name and (ancillary := family.ancillary)):
        return exact(family)
    # The curves may explain all of the excess variance, and leave the family at its limit.
    size, inside = np.log(max(smoothing.passes.likelihood.typical.mean, 1.0)), None
    with suppress(ConvergenceError):  # which is how a search may end that heads there
        inside = exact(ancillary.with_values(np.minimum(ancillary.values, size + 3)))
        if inside.point.parameters[-1] < size + 2:
            return inside
    limit = exact(ancillary.with_values(np.array([np.inf])))
    return inside if inside and inside.point.loss < limit.point.loss - 1e-6 else limit


def _steered(
    smoothing: Smoothing, family: Family, vector: np.ndarray, start: np.ndarray, scales: np.ndarray
) -> tuple[Smoothness | None, bool]:
    """With the drift as one more sum, the working models' fixed point is the exact optimum. Many rows soon reach it."""
    passes, found, last, explored = smoothing.passes, None, np.inf, False
    n_rows = passes.likelihood.totals.n_rows
    decides = family.least_squares or not (plan.curvature_is_cheap(n_rows) or family.ancillary or passes.shapes)
    for turn in range(12 if decides else 2):
        marginal = WorkingMarginal(smoothing, _next_sums(passes, family, found.point if found else vector), family)
        try:
            following = _climbed(marginal, start if found else _off_zero(start, scales), scales)
        except ConvergenceError:
            break
        if decides and not explored and (family.least_squares or (turn and _move(following) < NEAR)):
            following, explored, last = _explored(following), True, np.inf
        if not (move := _move(following)) < last / 2 and turn > 3:
            break
        found, start, last, posterior = following, following.point.parameters, move, following.point.posterior
        if family.least_squares and posterior.sums.loss < 1e3 * posterior.loss:  # or else its squares have cancelled
            return found, True
        if explored and turn and move < min(SETTLED * _telling_rows(passes, found.point), 1e-3):
            return found, True
    return found, False


def _telling_rows(passes: Passes, point: Fitted) -> int:
    """Where events are rare, many rows tell no more than a few."""
    likelihood = passes.likelihood
    return min(likelihood.totals.n_rows, int(8 * likelihood.typical.information / point.dispersion))


def _move(solution: Smoothness) -> float:
    return solution.point.posterior.decrement / solution.point.dispersion


def _next_sums(passes: Passes, family: Family, last: Fitted | np.ndarray) -> Sums:
    """At the last mode. The drift is costly, and matters less on more rows, so after a slight move it stays."""
    if isinstance(last, np.ndarray):
        return passes.sums(family, last, "observed")
    posterior, before = last.posterior, last.posterior.sums
    slight = posterior.decrement < last.dispersion * plan.slight_move(_telling_rows(passes, last))
    kept = before.drift.any() and slight
    variances = None if kept or family.least_squares else posterior.variances(passes.mix)
    for length in 0.3 ** np.arange(6):  # a rare level may overshoot
        sums = passes.sums(family, before.vector + length * posterior.step, "observed", variances)
        if sums.loss < max(before.loss, posterior.loss) + posterior.decrement + last.dispersion:
            break
    return sums._replace(drift=before.drift) if kept else sums


def _off_zero(parameters: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Zero is always a stationary point, from which no search would move."""
    return np.where(np.abs(parameters) < 1e-3 * scales, 0.05 * scales, parameters)


def _exact(marginal: SmoothMarginal, start: np.ndarray, scales: np.ndarray) -> Smoothness:
    start, scales = np.append(_off_zero(start, scales), marginal.rest), np.append(scales, np.ones(len(marginal.rest)))
    return _explored(_climbed(marginal, start, scales))


def _explored(best: Smoothness) -> Smoothness:
    """REML often has several peaks. Scan each penalty on the working model, and climb from any other dip."""
    for _ in range(4):
        before = best
        for at in range(len(best.scales))[best.marginal.smoothing.places]:
            for start in [*_dips(best, at), *_handed_over(best, at)]:
                with suppress(ConvergenceError):
                    rival = best.climbed(start)
                    gain, simpler = best.point.loss - rival.point.loss, not rival.point.parameters[at]
                    if gain > (-NEGLIGIBLE if simpler else 1e-7) + 1e-13 * abs(best.point.loss):
                        best = rival
        if best.point.loss > before.point.loss - 1e-6:
            break
    return best


def _dips(solution: Smoothness, at: int) -> Iterator[np.ndarray]:
    """A surface may bend along one variable in place of another, so its scans are repeated with the others moved."""
    point, smoothing = solution.point, solution.marginal.smoothing
    own, sums, used = abs(point.parameters[at]), point.posterior.sums, smoothing.penalties > 0
    values = np.union1d(SCAN[np.abs(SCAN - own) > 0.2], [own, 0.0, 0.05])
    others = np.setdiff1d(np.flatnonzero(used @ used[at - smoothing.places.start]) + smoothing.places.start, [at])
    trials = np.tile(point.parameters, (len(values), 1))
    trials[:, at], ceiling = values, smoothing.loss(point.posterior, point.family) + HOPEFUL
    for moved in [None, *[0.05, START] * bool(len(others))]:
        trials[:, others] = point.parameters[others] if moved is None else moved
        losses = np.array([smoothing.loss(smoothing.posterior(sums, trial), point.family) for trial in trials])
        around = np.pad(losses, 1, constant_values=np.inf)
        dips = (losses <= around[2:] + NEGLIGIBLE) & (losses < around[:-2] - NEGLIGIBLE) & (losses < ceiling)
        yield from trials[dips & ((values != own) | (moved is not None))]


def _handed_over(solution: Smoothness, at: int) -> list[np.ndarray]:
    """If the other curves could do this one's work, a start where they have learnt to."""
    point, smoothing, count = solution.point, solution.marginal.smoothing, len(solution.marginal.problem.unit_theta)
    sums, own = point.posterior.sums, point.parameters[:count]
    loose, others = own.copy(), np.setdiff1d(np.arange(count)[smoothing.places], [at])
    loose[others] = np.abs(own[smoothing.places]).max()

    def without(parameters: np.ndarray) -> np.ndarray:
        return parameters * (np.arange(count) != at)

    def cost(parameters: np.ndarray) -> float:
        after, before = (smoothing.posterior(sums, each) for each in (without(parameters), parameters))
        return smoothing.loss(after, point.family) - smoothing.loss(before, point.family)

    if not (own[at] and len(others) and cost(loose) < cost(own) / 2 - 0.1):
        return []
    with suppress(ConvergenceError):
        taught = _climbed(WorkingMarginal(smoothing, sums, point.family), without(loose), solution.scales[:count])
        return [np.append(_off_zero(taught.point.parameters, taught.scales), point.parameters[count:])]
    return []
