"""Where Newton begins: a point in the model's domain and, on many rows, the fit of a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.families.family import Derivatives, Information
from galton.families.links import LOG, LOGIT
from galton.linalg.block import Block
from galton.linalg.curvature import Factorisation
from galton.linalg.rank import soundly_factorised
from galton.objectives.kernel import Kernel
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Ridged, Summed
from galton.solvers.newton import Result, newton

SAMPLE_TOLERANCE = 0.02


def null_intercepts(likelihood: Likelihood) -> np.ndarray:
    """The intercept-only fit: exact without an offset, and a fair guess with one."""
    family, totals = likelihood.family, likelihood.totals
    levels = family.intercepts(totals.means, likelihood.typical.mean)
    if not totals.has_offset:
        return levels
    if family.link is LOG:
        return levels + np.log(totals.weight) - likelihood.source.reduce(_log_exposure, np.logaddexp)
    return levels - likelihood.source.reduce(_total_offset) / totals.weight


def _total_offset(block: Block) -> float:
    assert block.offset is not None
    return block.total(block.offset)


def _log_exposure(block: Block) -> float:
    assert block.offset is not None
    top = block.offset.max(initial=-np.inf)
    return top + np.log(block.total(np.exp(block.offset - top)))


def null_start(likelihood: Likelihood) -> np.ndarray:
    """The null model's coefficients, or zeros if the basis has no intercept."""
    basis = likelihood.basis
    coef = np.zeros(likelihood.family.n_predictors * basis.layout.width)
    if likelihood.keeps_intercept:
        coef[:: basis.layout.width] = null_intercepts(likelihood)
    return basis.to_working(coef)


def valid_start(likelihood: Likelihood) -> np.ndarray:
    """A point in the domain, even with an awkward link and an offset or no intercept. The basis must have full rank."""
    start, family = null_start(likelihood), likelihood.family
    plain = likelihood.keeps_intercept and not likelihood.totals.has_offset
    if plain or family.n_predictors > 1:
        return start
    typical = family.link.at(likelihood.typical.mean)
    ends = (family.link.at(end) for end in (max(family.mean_range[0], 0.0), family.mean_range[1]))
    low, high = sorted(np.nan_to_num(list(ends), nan=np.inf, posinf=np.inf, neginf=-np.inf))
    for margin, pull in ((1.0, 1.0), (0.5, 1e-3), (0.05, 1e-6), (1e-3, 1e-10), (1e-6, 1e-16)):
        inside = [end + margin * (typical - end) if np.isfinite(end) else end for end in (low, high)]
        aim = Summed(likelihood.blocks, Kernel(_Aim(typical, inside[0], inside[1], pull)))
        found = newton(aim, start, replace(likelihood.units, information=0.0), 1e-3 * margin, 30).coef
        losses = np.nan_to_num([likelihood.at(start).loss, likelihood.at(found).loss], nan=np.inf, posinf=np.inf)
        if np.isfinite(losses.min()):
            return found if losses[1] < losses[0] else start
        start = found
    raise ConvergenceError(
        f"No coefficients give every row a valid mean under the {family.name} family with the {family.link.name} "
        "link. Add an intercept, check the offset, or use the log link (logit for a probability)."
    )


@dataclass(frozen=True, eq=False)
class _Aim:
    """A loss that pushes every predictor into [low, high], and pulls it gently towards a typical value."""

    typical: float
    low: float
    high: float
    pull: float

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        outside, away = eta - np.clip(eta, self.low, self.high), eta - self.typical
        weight = (outside != 0) + self.pull if information else None
        return (outside**2 + self.pull * away**2) / 2, -outside - self.pull * away, weight


def level_start(likelihood: Likelihood) -> np.ndarray:
    """A rough fit without a very large factor, then each of its levels moved to its mean. That saves curvatures."""
    start, layout, link = null_start(likelihood), likelihood.basis.layout, likelihood.family.link
    suits = layout.n_absorbed and layout.indicators and link in (LOG, LOGIT)
    if not (suits and likelihood.keeps_intercept and likelihood.basis.is_plain):
        return start
    if layout.n_free > 1 and (others := fit_sample(likelihood.only(np.flatnonzero(~layout.absorbed)))):
        start[~layout.absorbed] = others.coef

    def summarise(block: Block) -> np.ndarray:
        pair = block.y, link.inverse(block.predictor(start))
        return np.column_stack([block.design.transposed_times(block.weighted(values)) for values in pair])

    sums, mean = likelihood.blocks.reduce(summarise), likelihood.typical.mean
    sums = np.vstack([sums[0] - sums[layout.absorbed].sum(axis=0), sums[layout.absorbed]])  # the reference level first
    typical_row = mean * likelihood.totals.weight / likelihood.totals.n_rows  # keeps each move finite
    observed, expected = sums.T + typical_row * ((link is LOGIT) | (sums[:, 0] < 1e-3 * typical_row))
    moves = np.nan_to_num(link.link(mean * observed / expected) - link.at(mean), posinf=0.0, neginf=0.0)
    start[0] += moves[0]
    start[layout.absorbed] += moves[1:] - moves[0]
    return start


def discriminant_start(likelihood: Likelihood, null: Point, factor: Factorisation) -> np.ndarray | None:
    """A logistic model's first Newton step, over 1 - R², is Fisher's discriminant. Starting there saves a step."""
    family = likelihood.family
    logistic = family.canonical and family.link is LOGIT and family.n_predictors == 1
    if not (logistic and plan.curvature_is_cheap(likelihood.totals.n_rows)):
        return None
    step = factor.solve(null.gradient)
    r_squared = step.dot(null.gradient) / likelihood.totals.weight
    return null.coef - step / (1 - min(r_squared, 0.4))


@dataclass(frozen=True, eq=False)
class Guess:
    """The fit of a sample."""

    coef: np.ndarray
    loss: float
    factor: Factorisation
    share: float  # of the total weight
    full_rank: bool  # and well conditioned, so the whole design is too
    has_maximum: bool  # if the sample has one, so does the whole

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.factor.solve(gradient) * self.share


def fit_sample(likelihood: Likelihood) -> Guess | None:
    """A faint ridge keeps the sample's fit finite, though it may be separated or miss some levels."""
    if (sample := likelihood.sample) is None:
        return None
    units, start = sample.units_for(likelihood.rough_magnitudes), null_start(sample)
    rows = 0.2 if units.levels is None else np.where(units.levels, 3.0, 0.2)  # the ridge, in rows' worth of evidence
    ridged = Ridged(sample, rows * units.information / units.n_rows * np.square(units.reach) + 1e-300, start)
    guess, coded = fit_sample(sample), units.levels is not None and likelihood.family.n_predictors == 1
    if guess is None:
        result = newton(
            ridged, start, units, 0.35 if coded else min(SAMPLE_TOLERANCE, 0.3 / len(sample.basis.kept)), 15
        )
    else:
        result = newton(ridged, guess.coef, units, 2 * SAMPLE_TOLERANCE, 15, guess.solve if guess.full_rank else None)
    if result.factor is None:
        return None
    share = sample.totals.weight / likelihood.totals.weight
    full_rank, has_maximum = _verdicts(ridged, result, units.reach, likelihood.family.n_predictors)
    return Guess(result.coef, result.loss, result.factor, share, full_rank, has_maximum)


def _verdicts(ridged: Ridged, result: Result, reach: np.ndarray, n_predictors: int) -> tuple[bool, bool]:
    plain = ridged.without_ridge(result.point)
    assert plain.curvature is not None
    filled = (plain.curvature.diagonal() > 1e-6 * ridged.precision).all()
    if not (filled and (factor := soundly_factorised(plain.curvature))):
        return False, False
    # The next step's largest possible change in any predictor. Under separation, some log odds would change by about 1.
    moves = (np.abs(factor.solve(plain.gradient)) * reach).reshape(n_predictors, -1).sum(axis=1)
    return True, bool(moves.max() < 0.25)
