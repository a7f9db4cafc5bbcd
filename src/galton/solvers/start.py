"""Where Newton begins: a point in the model's domain and, on many rows, the fit of a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.errors import ConvergenceError
from galton.families.distributions import Binomial, Gaussian
from galton.families.family import Curvature, Terms
from galton.families.links import IDENTITY, LOG, LOGIT
from galton.families.multinomial import Multinomial
from galton.linalg.block import Block, thin
from galton.linalg.gram import Cholesky
from galton.linalg.rank import sound_cholesky
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Ridged
from galton.solvers.newton import MANY_ROWS, Result, newton

SAMPLE_TOLERANCE = 0.02


def null_intercepts(likelihood: Likelihood) -> np.ndarray:
    """The intercept-only fit: exact without an offset, and a fair guess with one."""
    family, totals = likelihood.family, likelihood.totals
    if isinstance(family, Multinomial):
        return np.log(totals.response[-family.n_predictors :] / totals.response[0])
    level = family.link.at(likelihood.typical_mean)
    if not totals.has_offset:
        return np.array([level])
    if family.link is LOG:
        exposure = likelihood.source.reduce(_log_exposure, np.logaddexp)
        return np.array([level + np.log(totals.weight) - exposure])
    return np.array([level - likelihood.source.reduce(_total_offset) / totals.weight])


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
    if plain or isinstance(family, Multinomial):
        return start
    typical = family.link.at(likelihood.typical_mean)
    ends = (family.link.at(end) for end in (max(family.mean_range[0], 0.0), family.mean_range[1]))
    low, high = sorted(np.nan_to_num(list(ends), nan=np.inf, posinf=np.inf, neginf=-np.inf))
    for margin, pull in ((1.0, 1.0), (0.5, 1e-3), (0.05, 1e-6), (1e-3, 1e-10), (1e-6, 1e-16)):
        inside = [end + margin * (typical - end) if np.isfinite(end) else end for end in (low, high)]
        aim = likelihood.with_family(_Aim("aim", IDENTITY, typical, inside[0], inside[1], pull))
        found = newton(aim, start, replace(likelihood.scale, information=0.0), 1e-3 * margin, 30).coef
        losses = np.nan_to_num([likelihood.at(start).loss, likelihood.at(found).loss], nan=np.inf, posinf=np.inf)
        if np.isfinite(losses.min()):
            return found if losses[1] < losses[0] else start
        start = found
    raise ConvergenceError(
        f"No coefficients give every row a valid mean under the {family.name} family with the {family.link.name} "
        "link. Add an intercept, check the offset, or use the log link (logit for a probability)."
    )


@dataclass(frozen=True, eq=False)
class _Aim(Gaussian):
    """A loss that pushes every predictor into [low, high], and pulls it gently towards a typical value."""

    typical: float
    low: float
    high: float
    pull: float

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        outside, away = eta - np.clip(eta, self.low, self.high), eta - self.typical
        weight = (outside != 0) + self.pull if curvature else None
        return (outside**2 + self.pull * away**2) / 2, -outside - self.pull * away, weight


def level_start(likelihood: Likelihood) -> np.ndarray:
    """The null model, with each level of a very large factor moved to its own mean. That saves costly curvatures."""
    start, layout, link = null_start(likelihood), likelihood.basis.layout, likelihood.family.link
    suits = layout.n_absorbed and layout.indicators and link in (LOG, LOGIT)
    if not (suits and likelihood.keeps_intercept and likelihood.basis.is_plain):
        return start

    def summarise(block: Block) -> np.ndarray:
        pair = block.y, link.inverse(block.predictor(start))
        return np.column_stack([block.design.transposed_times(block.weighted(values)) for values in pair])

    sums, mean = likelihood.blocks.reduce(summarise), likelihood.typical_mean
    sums = np.vstack([sums[0] - sums[layout.absorbed].sum(axis=0), sums[layout.absorbed]])  # the reference level first
    observed, expected = sums.T + mean * likelihood.totals.weight / likelihood.totals.n_rows  # and one typical row
    moves = np.nan_to_num(link.link(mean * observed / expected) - link.at(mean), posinf=0.0, neginf=0.0)
    start[0] += moves[0]
    start[layout.absorbed] += moves[1:] - moves[0]
    return start


def discriminant_start(likelihood: Likelihood, null: Point, cholesky: Cholesky) -> np.ndarray | None:
    """A logistic model's first Newton step, over 1 - R², is Fisher's discriminant. Starting there saves a step."""
    family = likelihood.family
    if not (isinstance(family, Binomial) and family.canonical and likelihood.totals.n_rows < MANY_ROWS):
        return None
    step = cholesky.solve(null.gradient)
    r_squared = step.dot(null.gradient) / likelihood.totals.weight
    return null.coef - step / (1 - min(r_squared, 0.4))


@dataclass(frozen=True, eq=False)
class Guess:
    """The fit of a sample."""

    coef: np.ndarray
    loss: float
    cholesky: Cholesky
    share: float  # of the total weight
    full_rank: bool  # and well conditioned, so the whole design is too
    has_maximum: bool  # if the sample has one, so does the whole

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.cholesky.solve(gradient) * self.share


def fit_sample(likelihood: Likelihood) -> Guess | None:
    """A faint ridge keeps the sample's fit finite, though it may be separated or miss some levels."""
    if (sample := likelihood.sample) is None:
        return None
    scale, start = sample.scale_for(likelihood.rough_magnitudes), null_start(sample)
    rows = 0.2 if scale.levels is None else np.where(scale.levels, 3.0, 0.2)  # the ridge, in rows' worth of evidence
    ridged = Ridged(sample, rows * scale.information / scale.n_rows * np.square(scale.reach) + 1e-300, start)
    guess, coded = fit_sample(sample), scale.levels is not None and likelihood.family.n_predictors == 1
    if guess is None:
        result = newton(ridged, start, scale, 0.1 if coded else min(SAMPLE_TOLERANCE, 0.3 / len(sample.basis.kept)), 15)
    else:
        result = newton(ridged, guess.coef, scale, 2 * SAMPLE_TOLERANCE, 15, guess.solve if guess.full_rank else None)
    if result.cholesky is None:
        return None
    share = sample.totals.weight / likelihood.totals.weight
    full_rank, has_maximum = _verdicts(ridged, result, scale.reach, likelihood.family.n_predictors)
    return Guess(result.coef, result.loss, result.cholesky, share, full_rank, has_maximum)


def sample_curvature(likelihood: Likelihood) -> Guess | None:
    """A very wide design may have too few rows to fit a sample of, yet enough to steer by a sample's curvature."""
    if not likelihood.is_costly or (stride := likelihood.totals.n_rows // (12 * likelihood.width)) < 3:
        return None
    sample = likelihood.over(likelihood.source.transform(partial(thin, stride=stride)).cache())
    point = sample.at(null_start(likelihood), "expected")
    if not (point.curvature and point.is_valid and (cholesky := sound_cholesky(point.curvature))):
        return None
    return Guess(point.coef, point.loss, cholesky, sample.totals.weight / likelihood.totals.weight, True, False)


def _verdicts(ridged: Ridged, result: Result, reach: np.ndarray, n_predictors: int) -> tuple[bool, bool]:
    plain = ridged.without_ridge(result.point)
    assert plain.curvature is not None
    filled = (plain.curvature.diagonal() > 1e-6 * ridged.precision).all()
    if not (filled and (cholesky := sound_cholesky(plain.curvature))):
        return False, False
    # The next step's largest possible change in any predictor. Under separation, some log odds would change by about 1.
    moves = (np.abs(cholesky.solve(plain.gradient)) * reach).reshape(n_predictors, -1).sum(axis=1)
    return True, bool(moves.max() < 0.25)
