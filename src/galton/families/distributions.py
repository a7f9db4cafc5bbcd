"""The distributions with one linear predictor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.families.family import Curvature, Edge, Family, Terms, log_factorial, x_log_x
from galton.families.links import CLOGLOG, IDENTITY, INVERSE, INVERSE_SQUARED, LOG, LOGIT, PROBIT, SQRT
from galton.linalg.block import Block
from galton.linalg.gram import Gram


def _normal_loglik(deviance: float, n: float) -> float:
    return -n / 2 * (math.log(2 * math.pi * deviance / n) + 1) if deviance > 0 else math.inf


class Gaussian(Family):
    mean_range = (-np.inf, np.inf)
    attainable_ends = ()

    @property
    def canonical(self) -> bool:
        return self.link is IDENTITY

    @property
    def least_squares(self) -> bool:
        return self.canonical

    @property
    def convex(self) -> bool:
        return self.canonical

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return (Edge(0.0),) if self.link is SQRT else ()

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return np.zeros_like(mean)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(y - mean)

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        if not self.canonical:
            return super().terms(y, eta, curvature)
        residual = y - eta
        return 0.5 * residual * residual, residual, np.broadcast_to(1.0, len(y)) if curvature else None

    def gram(self, block: Block, curvature: np.ndarray) -> Gram:
        """The identity link's curvature is a broadcast 1, which needs no scaled copy of the rows."""
        return block.design.gram(block.weights) if curvature.strides == (0,) else super().gram(block, curvature)

    def likelihood_constant(self, block: Block) -> float:
        if block.weights is None:
            return 0.0
        logs = np.log(block.weighted_once(np.ones(len(block))))
        return float(logs.sum() if block.frequency is None else logs @ block.frequency) / 2

    def loglik(self, deviance: float, constant: float, n_rows: int, total_weight: float) -> float:
        return _normal_loglik(deviance, n_rows) + constant


class Binomial(Family):
    """The response is a proportion, and its weight is the number of trials."""

    mean_range = (0.0, 1.0)
    attainable_ends = (0.0, 1.0)

    @property
    def canonical(self) -> bool:
        return self.link is LOGIT

    @property
    def convex(self) -> bool:
        return self.link in (LOGIT, PROBIT, CLOGLOG, LOG, IDENTITY, SQRT)

    def initial_mean(self, block: Block) -> np.ndarray:
        return (block.weighted(block.y) + 0.5) / (block.weighted(np.ones(len(block))) + 1)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return (1 - 2 * mean) / self.variance(mean)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return -y * np.log(mean) - (1 - y) * np.log1p(-mean)

    def valid_mean(self, eta: np.ndarray) -> np.ndarray:
        if self.link.built_in:
            return super().valid_mean(eta) if self.edges else self.link.inverse(eta)
        mean = self.link.inverse(eta)  # a user's link rounds to 0 or 1 far out in its tails
        return np.where((mean >= 0) & (mean <= 1), np.clip(mean, 1e-300, 1 - 1e-16), np.nan)

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        if self.canonical:
            return _logistic_terms(y, eta, curvature)
        if self.link.log_tails is None:
            return super().terms(y, eta, curvature)
        log_mean, log_rest, log_slope = self.link.log_tails(eta)
        up, down = np.exp(log_slope - log_mean), np.exp(log_slope - log_rest)
        weight = up * down if curvature else None
        if curvature in ("observed", "larger"):
            bend = self.link.bend_at(eta)
            observed = y * up * (up - bend) + (1 - y) * down * (down + bend)
            weight = np.maximum(observed, up * down) if curvature == "larger" else observed
        return -y * log_mean - (1 - y) * log_rest, y * up - (1 - y) * down, weight

    @property
    def if_overdispersed(self) -> str:
        return 'family="quasibinomial"' * self.fixed_dispersion

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        return None if _is_binary(y) else -x_log_x(y) - x_log_x(1 - y)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if self.link.log_tails is None:
            return super().pearson(y, eta)
        log_mean, log_rest, _ = self.link.log_tails(eta)
        root_odds = np.exp(np.clip((log_mean - log_rest) / 2, -700, 700))
        return y / root_odds - (1 - y) * root_odds

    def likelihood_constant(self, block: Block) -> float:
        if self.name != "binomial":
            return np.nan
        if (saturated := self.saturated_loss(block.y)) is None:
            return 0.0
        repeats = 1.0 if block.repeats is None else block.repeats
        trials = block.weighted(np.ones(len(block))) / repeats
        ways = log_factorial(trials) - log_factorial(trials * block.y) - log_factorial(trials * (1 - block.y))
        return float((repeats * ways).sum()) - block.total(saturated)


def _is_binary(y: np.ndarray) -> bool:
    return not y.dot(1 - y)


def _logistic_terms(y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
    odds = np.exp(eta)
    if odds.size and odds.item(odds.argmax()) > 1e5:
        # 1 - mean would lose digits, so see each row from its less likely outcome.
        side = np.copysign(1.0, -eta)
        loss, score, weight = _logistic_terms(np.where(side < 0, 1 - y, y), side * eta, curvature)
        return loss, side * score, weight
    total = odds + 1
    mean = odds / total
    return np.log1p(odds) - y * eta, y - mean, mean / total if curvature else None


class Poisson(Family):
    @property
    def if_overdispersed(self) -> str:
        return 'family="negative_binomial" or "quasipoisson"' * self.fixed_dispersion

    @property
    def canonical(self) -> bool:
        return self.link is LOG

    @property
    def convex(self) -> bool:
        return self.link in (LOG, IDENTITY, SQRT)

    def initial_mean(self, block: Block) -> np.ndarray:
        return block.y + 0.1

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 1 / mean

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio = y / mean
        return mean * (x_log_x(ratio) - (ratio - 1))

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        if not self.canonical:
            return super().terms(y, eta, curvature)
        mean = self.valid_mean(eta)
        return self.half_deviance(y, mean), y - mean, mean if curvature else None

    def likelihood_constant(self, block: Block) -> float:
        y = block.y
        return block.total(x_log_x(y) - y - log_factorial(y)) if self.name == "poisson" else np.nan


@dataclass(frozen=True, eq=False)
class Tweedie(Family):
    """Variance mean ** power. Gamma (2) and inverse gaussian (3) are two of these."""

    power: float

    @property
    def canonical(self) -> bool:
        return (self.power, self.link) in ((2, INVERSE), (3, INVERSE_SQUARED))

    @property
    def convex(self) -> bool:
        return self.canonical or (self.power <= 2 and self.link is LOG)

    @property
    def attainable_ends(self) -> tuple[float, ...]:
        return (0.0,) if self.power < 2 else ()

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Above a power of 2, even an infinite mean costs a finite loss."""
        return (Edge(0.0),) if self.power > 2 and self.link is INVERSE else super().edges

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * np.sqrt(mean) if self.power == 1.5 else mean**self.power

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return self.power / mean

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio, rest = y / mean, 2 - self.power
        if rest == 0:
            return (ratio - 1) - np.log(ratio)
        if rest == -1:
            return np.square(ratio - 1) / (2 * y)
        if rest == 0.5:
            return 2 * np.square(np.sqrt(ratio) - 1) * np.sqrt(mean)
        return mean**rest * (np.expm1(rest * np.log(ratio)) / rest - (ratio - 1)) / (rest - 1)

    def likelihood_constant(self, block: Block) -> float:
        return np.nan if self.name == "tweedie" else block.total(np.log(block.y))

    def loglik(self, deviance: float, constant: float, n_rows: int, total_weight: float) -> float:
        if self.name != "gamma":
            return _normal_loglik(deviance, total_weight) - 1.5 * constant
        if deviance <= 0:
            return math.inf
        shape = total_weight / deviance
        return total_weight * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5) - constant


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Family):
    """Variance mean + mean ** 2 / theta, with theta held fixed. At infinite theta it is the Poisson."""

    theta: float = np.inf

    @property
    def convex(self) -> bool:
        return self.link is LOG

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 + mean / self.theta)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return 1 / mean + 1 / (self.theta + mean)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if self.theta == np.inf:
            return mean * x_log_x(y / mean) - (y - mean)
        # Written so that large counts don't cancel. The floors matter only where a factor is zero, or a fit is absurd.
        theta, floor = self.theta, -1 + 1e-16
        own = np.log1p(np.maximum(theta * (y - mean) / (mean * (y + theta)), floor))
        return y * own + theta * np.log1p(np.maximum((mean - y) / (y + theta), floor))

    def likelihood_constant(self, block: Block) -> float:
        from scipy.special import betaln

        y, theta = block.y, self.theta
        if theta == np.inf:
            return block.total(x_log_x(y) - y - log_factorial(y))
        counts, inverse = np.unique(y, return_inverse=True)
        ways = -np.log(counts + theta) - betaln(theta, counts + 1)
        best = ways - theta * np.log1p(counts / theta) + x_log_x(counts) - counts * np.log(counts + theta)
        return block.total(best[inverse])
