"""Successes in trials. The response is a proportion, and its weight is the number of trials."""

import math

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.exponential import ExponentialFamily
from galton.families.family import Derivatives, Information, RowFormula, Tails, chosen
from galton.families.links import CLOGLOG, IDENTITY, LOG, LOGIT, PROBIT, SQRT
from galton.families.special import log_factorial, whole, x_log_x
from galton.linalg.block import Block

LOPSIDED = math.log(1e5)


class Binomial(ExponentialFamily):
    mean_range = attainable_ends = (0.0, 1.0)
    variance_form = (1.0, -1.0)
    classifies = fixed_dispersion = takes_firth = takes_probability_links = True
    if_overdispersed = 'family="quasibinomial"'

    @property
    def canonical(self) -> bool:
        return self.link is LOGIT

    @property
    def convex(self) -> bool:
        return self.link in (LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY, SQRT)

    @property
    def if_many_small_groups(self) -> str:
        return "strata({group})" * (self.link is LOGIT)

    @property
    def title(self) -> str:
        titles = {LOGIT: "Logistic regression", PROBIT: "Probit regression"} if self.fixed_dispersion else {}
        return titles.get(self.link, super().title)

    @property
    def ratio_name(self) -> str | None:
        return "Risk ratio" if self.link is LOG else super().ratio_name

    def requirement(self, value: object) -> str:
        return "lie between 0 and 1."

    def initial_mean(self, block: Block) -> np.ndarray:
        return (block.weighted(block.y) + 0.5) / (block.weighted(np.ones_like(block.y)) + 1)

    def null_loss(self, means: np.ndarray) -> float:
        return -sum(share * math.log(share) for share in (float(means[0]), 1 - float(means[0])) if share > 0)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return -y * np.log(mean) - (1 - y) * np.log1p(-mean)

    def valid_mean(self, eta: np.ndarray) -> np.ndarray:
        if self.link.built_in:
            return super().valid_mean(eta) if self.edges else self.link.inverse(eta)
        mean = self.link.inverse(eta)  # a user's link rounds to 0 or 1 far out in its tails
        return np.where((mean >= 0) & (mean <= 1), np.clip(mean, 1e-300, 1 - 1e-16), np.nan)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        if self.link is LOGIT:
            lopsided = eta.size and eta.item(eta.argmax()) > LOPSIDED
            return (_from_the_rarer_outcome if lopsided else _logistic)(y, eta, 0.0, information is not None)
        if self.link.log_tails is None:
            return super().derivatives(y, eta, information)
        log_mean, log_rest, log_density = self.link.log_tails(eta)
        # Far out in a tail these differences are mostly rounding. They must stay finite, for a y of 0 to cancel them.
        up, down = (np.exp(np.minimum(log_density - log_tail, 300)) for log_tail in (log_mean, log_rest))
        hessian = up * down if information else None
        if hessian is not None and information != "expected":
            slope = self.link.log_slope_at(eta)
            hessian = chosen(information, y * up * (up - slope) + (1 - y) * down * (down + slope), hessian)
        return -y * log_mean - (1 - y) * log_rest, y * up - (1 - y) * down, hessian

    def row_formula(self, information: Information) -> tuple[RowFormula, float] | None:
        return (_from_the_rarer_outcome, 0.0) if self.link is LOGIT else None

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        return -x_log_x(y) - x_log_x(1 - y) if y.dot(1 - y) else None

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.link.log_tails is None:
            return super().pearson(y, eta)
        log_mean, log_rest, _ = self.link.log_tails(eta)
        root_odds = np.exp(np.clip((log_mean - log_rest) / 2, -700, 700))
        return y / root_odds - (1 - y) * root_odds

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        if not self.has_likelihood:
            return None
        mean, hits, misses = self.mean(eta).clip(0, 1), whole(y * precision), whole((1 - y) * precision)
        below, above = scipy.special.betainc(misses + 1, hits, 1 - mean), scipy.special.betainc(hits + 1, misses, mean)
        return np.where(hits == 0, 0 * misses, below), np.where(misses == 0, 0 * hits, above)

    def likelihood_constant(self, block: Block) -> float:
        repeats = 1.0 if block.repeats is None else block.repeats
        trials = block.weighted(np.ones_like(block.y)) / repeats
        ways = log_factorial(trials) - log_factorial(trials * block.y) - log_factorial(trials * (1 - block.y))
        return float((repeats * ways).sum())


class QuasiBinomial(Binomial):
    fixed_dispersion = has_likelihood = takes_firth = False
    if_overdispersed = ""


def _logistic(y: np.ndarray, eta: np.ndarray, _: float, curved: bool) -> Derivatives:
    odds = np.exp(eta)
    total = odds + 1
    mean = odds / total
    log_total = np.log(total) + (odds - (total - 1)) / total  # log1p, which without AVX-512 is far slower
    return log_total - y * eta, y - mean, mean / total if curved else None


def _from_the_rarer_outcome(y: np.ndarray, eta: np.ndarray, _: float, curved: bool) -> Derivatives:
    """Near 1, the mean's complement would lose digits."""
    side = np.copysign(1.0, -eta)
    loss, score, hessian = _logistic(np.where(side < 0, 1 - y, y), side * eta, _, curved)
    return loss, side * score, hessian
