"""Where Newton begins: a point in the model's domain and, on many rows, the fit of a sample."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton.errors import ConvergenceError
from galton.families.distributions import Gaussian
from galton.families.family import Curvature, Terms
from galton.families.links import IDENTITY, LOG
from galton.families.multinomial import Multinomial
from galton.linalg.block import Block
from galton.linalg.gram import Cholesky, Gram
from galton.linalg.rank import well_conditioned
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Ridged
from galton.solvers.newton import Result, newton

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
    coef = np.zeros((likelihood.family.n_predictors, basis.layout.width))
    if likelihood.intercept and 0 in basis.kept[:1]:
        coef[:, 0] = null_intercepts(likelihood)
    return basis.to_working(coef.ravel())


def valid_start(likelihood: Likelihood) -> np.ndarray:
    """A point in the domain, even with an awkward link and an offset or no intercept. The basis must have full rank."""
    start, family = null_start(likelihood), likelihood.family
    plain = likelihood.intercept and 0 in likelihood.basis.kept[:1] and not likelihood.totals.has_offset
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


def data_start(likelihood: Likelihood) -> np.ndarray | None:
    """R's start: one scoring step from means equal to the responses. It matters where the loss isn't convex."""
    family = likelihood.family

    def summarise(block: Block) -> tuple[np.ndarray, Gram]:
        eta = family.link.link(block.y)
        weights = block.weighted(np.square(family.link.derivative(eta)) / family.variance(block.y))
        target = eta if block.offset is None else eta - block.offset
        usable = np.isfinite(weights * target)
        return block.design.transposed_times(np.where(usable, weights * target, 0)), block.design.gram(
            np.where(usable, weights, 0)
        )

    moments, gram = likelihood.blocks.reduce(summarise)
    return cholesky.solve(moments) if (cholesky := gram.cholesky()) else None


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
    scale, start = replace(sample.scale, reach=likelihood.scale.reach), null_start(sample)
    ridged = Ridged(sample, 0.2 * scale.information / scale.n_rows * np.square(scale.reach) + 1e-300, start)
    guess = fit_sample(sample)
    if guess is None:
        result = newton(ridged, start, scale, SAMPLE_TOLERANCE, 15)
    else:
        result = newton(ridged, guess.coef, scale, 2 * SAMPLE_TOLERANCE, 15, guess.solve if guess.full_rank else None)
    if result.cholesky is None:
        return None
    share = sample.totals.weight / likelihood.totals.weight
    return Guess(
        result.coef,
        result.loss,
        result.cholesky,
        share,
        *_verdicts(ridged, result, scale.reach, likelihood.family.n_predictors),
    )


def _verdicts(ridged: Ridged, result: Result, reach: np.ndarray, n_predictors: int) -> tuple[bool, bool]:
    plain = ridged.without_ridge(result.point)
    assert plain.curvature is not None
    if not (plain.curvature.diagonal() > 1e-6 * ridged.precision).all() or not well_conditioned(plain.curvature):
        return False, False
    cholesky = plain.curvature.cholesky()
    assert cholesky is not None
    # The next step's largest possible change in any predictor. Under separation, some log odds would change by about 1.
    moves = (np.abs(cholesky.solve(plain.gradient)) * reach).reshape(n_predictors, -1).sum(axis=1)
    return True, bool(moves.max() < 0.25)
