"""Proportions strictly between 0 and 1, with variance mean * (1 - mean) / (1 + precision)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.binomial import QuasiBinomial
from galton.families.family import Ancillary, Derivatives, Family, Information, chosen
from galton.families.special import trigamma
from galton.linalg.block import Block


@dataclass(frozen=True, eq=False)
class Beta(Ancillary):
    precision: float = np.inf
    mean_range, title = (0.0, 1.0), "Beta regression"
    continuous = fixed_dispersion = takes_probability_links = True
    logged = ("precision",)

    @property
    def settings(self) -> dict[str, float]:
        return {"precision": self.precision}

    def requirement(self, value: object) -> str:
        advice = ' For proportions that reach 0 or 1, use family="quasibinomial".' if value in (0, 1) else ""
        return f"lie strictly between 0 and 1.{advice}"

    def variance(self, mean: Any) -> Any:
        return mean * (1 - mean) / (1 + self.precision)

    def _loss(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        a, b, log_gamma = mean * self.precision, (1 - mean) * self.precision, scipy.special.gammaln
        return log_gamma(a) + log_gamma(b) - log_gamma(self.precision) - (a - 1) * np.log(y) - (b - 1) * np.log1p(-y)

    def _by_shape(self, y: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, ...]:
        """The score for each of the two shapes, but for a term that they share; and the information likewise."""
        a, b, digamma = mean * self.precision, (1 - mean) * self.precision, scipy.special.digamma
        return np.log(y) - digamma(a), np.log1p(-y) - digamma(b), trigamma(a), trigamma(b)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        mean, slope = self.valid_mean(eta), self.precision * self.link.derivative(eta)
        score_a, score_b, weight_a, weight_b = self._by_shape(y, mean)
        score, expected = slope * (score_a - score_b), slope * slope * (weight_a + weight_b)
        hessian = information and chosen(information, expected - score * self.link.log_slope_at(eta), expected)
        return self._loss(y, mean), score, hessian

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        """The mean that suits a row best is not its response, and has no closed form."""
        if self.precision == np.inf:
            return None
        log_odds = scipy.special.logit((y * self.precision + 0.5) / (self.precision + 1))
        for _ in range(100):
            mean = scipy.special.expit(log_odds)
            score_a, score_b, weight_a, weight_b = self._by_shape(y, mean)
            step = (score_a - score_b) / ((weight_a + weight_b) * self.precision * mean * (1 - mean))
            log_odds += step.clip(-1, 1)
            if not np.abs(step).max(initial=0.0) > 1e-5:
                break
        return self._loss(y, scipy.special.expit(log_odds))

    @property
    def values(self) -> np.ndarray:
        return np.log([self.precision])

    def with_values(self, values: np.ndarray) -> Ancillary:
        return replace(self, precision=float(np.exp(values[0])))

    @property
    def pilot(self) -> Family:
        return QuasiBinomial(self.name, self.link)

    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, float]:
        return block.total(np.square(block.y - mean)), block.total(mean * (1 - mean))

    def matching(self, *moments: float) -> Ancillary:
        squares, most = moments
        return replace(self, precision=max(most / (squares + 1e-14 * most) - 1, 0.1))

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean, precision, slope = self.valid_mean(eta), self.precision, self.precision * self.link.derivative(eta)
        score_a, score_b, weight_a, weight_b = self._by_shape(block.y, mean)
        a, b = mean * precision, (1 - mean) * precision
        score = a * score_a + b * score_b + precision * scipy.special.digamma(precision)
        across = slope * (a * weight_a - b * weight_b)
        own = a * a * weight_a + b * b * weight_b - precision**2 * trigamma(np.array(precision))
        if information == "observed":
            across, own = across - slope * (score_a - score_b), own - score
        return score[:, None], across[:, None], np.array([[block.total(own)]])
