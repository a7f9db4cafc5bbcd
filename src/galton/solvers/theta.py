"""The negative binomial's theta, by maximum likelihood. Its steps alternate with the coefficients'."""

from dataclasses import replace
from functools import partial

import numpy as np

from galton.errors import ConvergenceError
from galton.families.choice import make_family
from galton.families.family import Family
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.solvers.edge import rows_on_edge
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information, maximise, tolerance_for
from galton.solvers.newton import newton
from galton.sources.source import Source

Histogram = tuple[np.ndarray, np.ndarray]  # distinct counts and their weights, since digamma is slow
LARGEST_THETA = 1e10


def maximise_with_theta(likelihood: Likelihood, information: bool = True) -> Estimate:
    link, tolerance = likelihood.family.link, tolerance_for(likelihood)
    estimate = poisson = maximise(likelihood.with_family(make_family("poisson", link)), information=False)
    counts = histogram_of(likelihood.source)
    excess, squares = likelihood.source.reduce(partial(overdispersion, poisson.likelihood.family, poisson.coef))
    theta = squares / excess if excess > 0 else np.inf
    for _ in range(200):
        if theta > LARGEST_THETA:
            remark = "The counts vary no more than a Poisson's, so theta is infinite and this is the Poisson fit."
            estimate = replace(poisson, remarks=(*poisson.remarks, remark))
            estimate.likelihood = poisson.likelihood.with_family(make_family("negative_binomial", link))
            break
        estimate = _refit(estimate, make_family("negative_binomial", link, theta=theta), tolerance)
        change = log_theta_step(estimate.likelihood, estimate.working, counts, theta)
        if abs(change) <= max(tolerance, 1e-14 * theta**2):  # a huge theta is known only roughly, and barely matters
            break
        theta *= np.exp(change)
    else:
        raise ConvergenceError("The negative binomial's theta did not settle. Try family='quasipoisson'.")
    wanted = information and not rows_on_edge(estimate.likelihood, estimate.working)
    estimate.information = expected_information(estimate.likelihood, estimate.working) if wanted else None
    return estimate


def _refit(last: Estimate, family: Family, tolerance: float) -> Estimate:
    """At another theta. The last curvature usually steers the few steps that this takes."""
    likelihood = last.likelihood.with_family(family)
    if last.information is not None and not family.edges:
        result = newton(likelihood, last.working, likelihood.scale, tolerance, 30, last.information.solve, finish=False)
        if result.converged:
            return Estimate(likelihood, result.coef, result.loss, result.cholesky or last.information, last.trace)
    return maximise(likelihood, start=None if family.edges else last.coef)


def overdispersion(family: Family, coef: np.ndarray, block: Block) -> tuple[float, float]:
    """The first is the likelihood's slope in 1 / theta at the Poisson fit."""
    mean = family.mean(block.predictor(coef))
    return block.total(np.square(block.y - mean) - block.y), block.total(mean * mean)


def histogram_of(blocks: Source[Block]) -> Histogram:
    return blocks.reduce(lambda block: _histogram(block.y, block.weighted(np.ones(len(block)))), _merged)


def _histogram(counts: np.ndarray, weights: np.ndarray) -> Histogram:
    distinct, inverse = np.unique(counts, return_inverse=True)
    return distinct, np.bincount(inverse, weights, len(distinct))


def _merged(left: Histogram, right: Histogram) -> Histogram:
    return _histogram(np.concatenate([left[0], right[0]]), np.concatenate([left[1], right[1]]))


def log_theta_step(likelihood: Likelihood, coef: np.ndarray, histogram: Histogram, theta: float) -> float:
    """Newton's, with the means held."""
    from scipy.special import digamma, polygamma

    family = likelihood.family

    def summarise(block: Block) -> tuple[float, float]:
        mean = family.valid_mean(block.predictor(coef))
        spread = theta + mean
        short = (mean - block.y) / spread
        return block.total(short - np.log1p(mean / theta)), block.total((mean / theta - short) / spread)

    score, slope = likelihood.blocks.reduce(summarise)
    counts, weights = histogram
    if theta < 1e3:
        first, second = digamma(counts + theta) - digamma(theta), polygamma(1, counts + theta) - polygamma(1, theta)
    else:  # the differences above would cancel
        near, far = 1 / theta, 1 / (theta + counts)
        gap = counts * near * far
        first = np.log1p(counts * near) + gap / 2 + gap * (near + far) / 12
        second = -gap - gap * (near + far) / 2 - gap * (near * near + near * far + far * far) / 6
    score, slope = score + weights @ first, slope + weights @ second
    bend = theta * slope + score
    return float(np.clip(-score / bend, -1.5, 1.5)) if bend < 0 else float(np.sign(score))
