"""Proportions strictly between 0 and 1, with variance mean * (1 - mean) / (1 + precision)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.binomial import QuasiBinomial
from galton.families.family import Ancillary, Derivatives, Family, Information, JointDerivatives, Tails, chosen
from galton.families.links import LOGIT, PROBABILITY_LINKS
from galton.families.special import log_gamma, reduced_log_gamma
from galton.linalg.block import Block

HIGH, HIGHEST = 1e5, 1e13  # precisions above which the plain likelihood cancels, and any form of it does


@dataclass(frozen=True, eq=False)
class Beta(Ancillary):
    """The distribution's two shapes are the precision times the mean, and times one minus the mean."""

    precision: float = np.inf
    mean_range, title = (0.0, 1.0), "Beta regression"
    continuous = fixed_dispersion = takes_probability_links = True
    logged, misfit = ("precision",), "minus_2_loglik"

    @property
    def settings(self) -> dict[str, float]:
        return {"precision": self.precision}

    def requirement(self, value: object) -> str:
        advice = ' For proportions that reach 0 or 1, use family="quasibinomial".' if value in (0, 1) else ""
        return f"lie strictly between 0 and 1.{advice}"

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        a, b = (mean := self.mean(eta)) * self.precision, (1 - mean) * self.precision
        return scipy.special.betainc(a, b, y), scipy.special.betainc(b, a, 1 - y)

    def variance(self, mean: Any) -> Any:
        return mean * (1 - mean) / (1 + self.precision)

    def _shares(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean; one minus it, with all its digits; and the mean's slope."""
        if self.link is LOGIT:
            mean = 1 / (1 + (against := np.exp(-eta)))
            return mean, (rest := against * mean), mean * rest
        if self.link in PROBABILITY_LINKS and self.link.log_tails:
            mean, rest, slope = map(np.exp, self.link.log_tails(eta))
            return mean, rest, slope
        return (mean := self.valid_mean(eta)), 1 - mean, self.link.derivative(eta)

    @cached_property
    def _of_precision(self) -> list[np.ndarray]:
        terms = (reduced_log_gamma if self.precision > HIGH else log_gamma)(np.array(self.precision))
        return terms if self.precision <= HIGHEST else [np.array(np.nan)] * 3

    def _by_shape(self, log_y: np.ndarray, log_rest: np.ndarray, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        """The loss; the score for each shape, but for a term that they share; and the information likewise."""
        of_shape = reduced_log_gamma if self.precision > HIGH else log_gamma
        (loss, mean_a, weight_a), (loss_b, mean_b, weight_b) = of_shape(a), of_shape(b)
        loss += loss_b - self._of_precision[0]
        if self.precision > HIGH:  # what was taken out comes back as the logs of the mean and of one minus it
            loss += log_y + log_rest
            log_y, log_rest = log_y + np.log1p(b / a), log_rest + np.log1p(a / b)
            loss -= a * log_y + b * log_rest
        else:
            loss -= (a - 1) * log_y + (b - 1) * log_rest
        return [loss, np.subtract(log_y, mean_a, mean_a), np.subtract(log_rest, mean_b, mean_b), weight_a, weight_b]

    def _rows(self, y: np.ndarray, eta: np.ndarray, information: Information) -> tuple[Any, ...]:
        """`derivatives`; then the score for the log of the precision, and its second derivatives across and alone."""
        precision, (_, shared_mean, shared_weight) = self.precision, self._of_precision
        a, b, slope = (precision * share for share in self._shares(eta))
        loss, score_a, score_b, weight_a, weight_b = self._by_shape(np.log(y), np.log1p(-y), a, b)
        score, own_score = slope * (score_a - score_b), a * score_a + b * score_b + precision * shared_mean
        if not information:
            return loss, score, None, own_score, None, None
        hessian = slope * (weight_a + weight_b) * slope
        weight_a *= a
        weight_b *= b
        across, own = slope * (weight_a - weight_b), a * weight_a + b * weight_b - precision * precision * shared_weight
        if information != "expected":
            hessian = chosen(information, hessian - score * self.link.log_slope_at(eta), hessian)
        if information == "observed":
            across, own = across - score, own - own_score
        return loss, score, hessian, own_score, across, own

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        return self._rows(y, eta, information)[:3]

    def sides(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """A row's deviance is zero where its score is, which is not quite at its response."""
        return self._rows(y, eta, None)[1] * self.link.derivative(eta)

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        score, across, own = self._rows(block.y, eta, information or "expected")[3:]
        return score[:, None], across[:, None], np.array([[block.total(own)]])

    def joint_derivatives(self, block: Block, eta: np.ndarray, information: Information) -> JointDerivatives:
        loss, score, hessian, own_score, across, own = self._rows(block.y, eta, information)
        seconds = (hessian, across[:, None], np.array([[block.total(own)]])) if information else ()
        return JointDerivatives(loss, score, np.array([block.total(own_score)]), *seconds)

    def _least_loss(self, log_y: np.ndarray, log_rest: np.ndarray, odds: np.ndarray, tries: int = 100) -> np.ndarray:
        """Over all means, by Newton from these. Once a step is short, what it would gain is known without taking it."""
        a = odds * (b := self.precision / (1 + odds))
        loss, score_a, score_b, weight_a, weight_b = self._by_shape(log_y, log_rest, a, b)
        move = (score := score_a - score_b) / (weight_a + weight_b)
        gain, step = move * score / 2, move * self.precision / (a * b)
        loss -= gain
        if tries and len(far := np.flatnonzero(gain * np.abs(step) > 1e-9)):
            loss[far] = self._least_loss(
                log_y[far], log_rest[far], odds[far] * np.exp(step[far].clip(-1, 1)), tries - 1
            )
        return loss

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        """The mean that suits a row best is not its response, and has no closed form."""
        if self.precision == np.inf:
            return None
        # There exp(digamma(a)) and exp(digamma(b)) are as y to 1 - y. Each is about u + 1 / (24 u), for u = a - 1 / 2.
        u, v = y * (total := max(self.precision - 1, 0.0)), (1 - y) * total
        shift = (y / (v + 0.1) - (1 - y) / (u + 0.1)) / 24
        return self._least_loss(np.log(y), np.log1p(-y), (u + 0.5 + shift) / (v + 0.5 - shift))

    def response_totals(self, block: Block) -> np.ndarray:
        return np.array([block.total(values) for values in (block.y, np.log(block.y), np.log1p(-block.y))])

    def null_fits_mean(self, has_offset: bool) -> bool:
        """Not the response's own mean, but one that follows from those of its two logs."""
        return not has_offset

    def null_loss(self, means: np.ndarray) -> float:
        return float(self._least_loss(means[1:2], means[2:], np.ones(1))[0])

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
