"""Counts with variance mean + mean ** 2 / theta. At infinite theta it is the Poisson."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.family import Ancillary, Derivatives, Family, Information, Tails, chosen
from galton.families.links import LOG
from galton.families.poisson import Poisson, loss_below_floor
from galton.families.predicting import FLOOR
from galton.families.special import by_count, whole
from galton.linalg.block import Block

LARGEST_THETA = 1e10


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Ancillary, Poisson):
    theta: float = np.inf
    orthogonal, takes_firth, if_overdispersed = True, False, ""
    limit_name, logged = "poisson", ("theta",)

    @property
    def variance_form(self) -> tuple[float, float]:
        return 1.0, 1 / self.theta

    @property
    def canonical(self) -> bool:
        return self.link is LOG and self.theta == np.inf

    @property
    def convex(self) -> bool:
        return self.link is LOG

    @property
    def title(self) -> str:
        return "Negative binomial regression"

    @property
    def settings(self) -> dict[str, float]:
        return {"theta": self.theta}

    @property
    def remarks(self) -> tuple[str, ...]:
        poisson = "The counts vary no more than a Poisson's, so theta is infinite and this is the Poisson fit."
        return (poisson,) * (self.theta == np.inf)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        if self.theta == np.inf:
            return super().half_deviance(y, mean)
        # Written so that large counts don't cancel. The floors matter only where a factor is zero, or a fit is absurd.
        theta, floor = self.theta, -1 + 1e-16
        own = np.log1p(np.maximum(theta * (y - mean) / (mean * (y + theta)), floor))
        return y * own + theta * np.log1p(np.maximum((mean - y) / (y + theta), floor))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        if self.link is not LOG or self.canonical:
            return super().derivatives(y, eta, information)
        loss = self.half_deviance(y, mean := self.valid_mean(eta))
        if np.any(eta < FLOOR):
            loss, mean = loss + loss_below_floor(y, eta), np.exp(eta)
        share = self.theta / (self.theta + mean)
        hessian = mean * share if information else None
        if hessian is not None and information != "expected":
            hessian = chosen(information, hessian * share * (1 + y / self.theta), hessian)
        return loss, (y - mean) * share, hessian

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        if self.theta == np.inf:
            return super().tails(y, eta, precision)
        count, size, mean = whole(y * precision), self.theta * precision, self.mean(eta)
        below = scipy.special.betainc(size, count, self.theta / (self.theta + mean))
        return np.where(count == 0, 0.0, below), scipy.special.betainc(count + 1, size, mean / (self.theta + mean))

    def likelihood_constant(self, block: Block) -> float:
        from scipy.special import betaln

        def saturated(y: np.ndarray) -> np.ndarray:
            ways = -np.log(y + theta) - betaln(theta, y + 1)
            return ways - theta * np.log1p(y / theta) + y * np.log(y / (y + theta) + 1e-300)

        theta = self.theta
        return super().likelihood_constant(block) if theta == np.inf else block.total(by_count(saturated, block.y))

    @property
    def values(self) -> np.ndarray:
        return np.log([self.theta])

    def with_values(self, values: np.ndarray) -> NegativeBinomial:
        theta = float(np.exp(values[0]))
        return replace(self, theta=theta if theta <= LARGEST_THETA else np.inf)

    @property
    def reach(self) -> np.ndarray:
        """A huge theta is known only roughly, and barely matters."""
        return np.array([min(1.0, 1e7 / self.theta**2)])

    @property
    def pilot(self) -> Family:
        return Poisson(self.name, self.link)

    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, float]:
        """The first is the likelihood's slope in 1 / theta at the Poisson fit."""
        return block.total(np.square(block.y - mean) - block.y), block.total(mean * mean)

    def matching(self, *moments: float) -> Ancillary:
        excess, squares = moments
        return self.with_values(np.log([squares / excess if excess > 0 else np.inf]))

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        score, across, own = self.theta_derivatives(block.y, eta)
        across = across if information == "observed" else np.zeros(len(block), like=across)
        return score[:, None], across[:, None], np.array([[block.total(own)]])

    def theta_derivatives(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In log(theta), for each row: the score, and the loss's second derivatives across the predictor and alone."""
        mean, theta = self.valid_mean(eta), self.theta
        spread = theta + mean
        short = (mean - y) / spread
        score = theta * (by_count(self._digamma_rise, y) + short - np.log1p(mean / theta))
        own = theta * theta * ((short - mean / theta) / spread - by_count(self._trigamma_rise, y)) - score
        return score, theta * short * (mean if self.link is LOG else self.link.derivative(eta)) / spread, own

    def _digamma_rise(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import digamma

        if self.theta < 1e3:
            return digamma(y + self.theta) - digamma(self.theta)
        near, far = 1 / self.theta, 1 / (self.theta + y)  # the difference above would cancel
        return np.log1p(y * near) + y * near * far * (1 / 2 + (near + far) / 12)

    def _trigamma_rise(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import zeta

        if self.theta < 1e3:
            return zeta(2, y + self.theta) - zeta(2, self.theta)
        near, far = 1 / self.theta, 1 / (self.theta + y)
        return -y * near * far * (1 + (near + far) / 2 + (near * near + near * far + far * far) / 6)
