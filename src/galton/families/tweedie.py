"""Amounts whose variance is a power of their mean. Gamma (2) and inverse gaussian (3) are two of these."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.errors import DataError
from galton.families.compound import log_series
from galton.families.exponential import ExponentialFamily, normal_loglik
from galton.families.family import Ancillary, Derivatives, Family, Information, RowFormula, Tails, chosen
from galton.families.gaussian import Gaussian
from galton.families.links import INVERSE, INVERSE_SQUARED, LOG
from galton.families.poisson import QuasiPoisson
from galton.families.predicting import FLOOR, below_floor, positive_mean
from galton.families.support import Edge
from galton.linalg.block import Block


@dataclass(frozen=True, eq=False)
class PowerVariance(ExponentialFamily):
    power: float

    @property
    def variance_form(self) -> tuple[float, float]:
        return self.power, 0.0

    @property
    def canonical(self) -> bool:
        return (self.power, self.link) in ((2, INVERSE), (3, INVERSE_SQUARED))

    @property
    def convex(self) -> bool:
        return self.canonical or (self.power <= 2 and self.link is LOG)

    @property
    def continuous(self) -> bool:
        return self.power >= 2

    @property
    def attainable_ends(self) -> tuple[float, ...]:
        return () if self.continuous else (0.0,)

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        """Above a power of 2, even an infinite mean costs a finite loss."""
        return (Edge(0.0),) if self.power > 2 and self.link is INVERSE else super().edges

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        if self.link is not LOG:
            return super().derivatives(y, eta, information)
        loss, score, hessian = _log_link(y, eta, self.power, information is not None)
        if hessian is not None and information != "expected":
            hessian = chosen(information, _observed(hessian, score, self.power), hessian)
        return loss, score, hessian

    def row_formula(self, information: Information) -> tuple[RowFormula, float] | None:
        formulas = {None: _observed_log_link, "observed": _observed_log_link, "expected": _log_link}
        return (formulas[information], self.power) if self.link is LOG and information in formulas else None

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return _half_deviance(y, mean, self.power)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        residuals = super().pearson(y, eta)
        if self.link is LOG and np.any(eta < FLOOR):
            return residuals * np.exp((self.power / 2 - (y == 0)) * below_floor(eta))
        return residuals

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        """Only two powers have a closed form."""
        ratio, special = y / self.mean(eta), scipy.special
        if self.power == 2:
            return special.gammainc(precision, precision * ratio), special.gammaincc(precision, precision * ratio)
        if self.power != 3:
            return None
        root = np.sqrt(precision / y)
        z, mirrored = root * (ratio - 1), np.exp(2 * precision * ratio / y + special.log_ndtr(-root * (ratio + 1)))
        return special.ndtr(z) + mirrored, np.maximum(special.ndtr(-z) - mirrored, 0.0)

    def likelihood_constant(self, block: Block) -> float:
        return block.total(np.log(block.y))

    def log_density_at_mean(self, y: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        if self.power == 2:
            return -(np.log(dispersion) + 1) / dispersion - scipy.special.gammaln(1 / dispersion) - np.log(y)
        if self.power == 3:
            return -np.log(2 * np.pi * dispersion * y**3) / 2
        if self.power > 2:
            return super().log_density_at_mean(y, dispersion)
        logs, some = np.zeros(len(y)), y > 0
        log_y = np.log(y[some])
        logs[some] = self._series(log_y, dispersion[some])[0] - log_y
        return logs

    def _series(self, log_y: np.ndarray, dispersion: np.ndarray, slopes: bool = False) -> np.ndarray:
        rest = 2 - self.power
        return log_series(rest * log_y - np.log(rest * dispersion), rest / (self.power - 1), slopes)


def _half_deviance(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    ratio, rest = y / mean, 2 - power
    if rest == 0:
        return (ratio - 1) - np.log(ratio)
    if rest == -1:
        return np.square(ratio - 1) / (2 * y)
    if rest == 0.5:
        return 2 * np.square(np.sqrt(ratio) - 1) * np.sqrt(mean)
    return mean**rest * (np.expm1(rest * np.log(ratio)) / rest - (ratio - 1)) / (rest - 1)


def _log_link(y: np.ndarray, eta: np.ndarray, power: float, curved: bool) -> Derivatives:
    mean = positive_mean(eta)
    ratio = 1 / (mean if power == 2 else np.sqrt(mean) if power == 1.5 else mean ** (power - 1))
    loss, score, hessian = _half_deviance(y, mean, power), (y - mean) * ratio, mean * ratio
    if power < 2 and np.any(eta < FLOOR):  # a low power of even the smallest mean is far from zero
        rise = y * ratio * np.where(y > 0, np.expm1((power - 1) * below_floor(eta)), 0.0)
        fall = hessian * np.expm1((power - 2) * below_floor(eta))
        loss, score = loss + rise / (power - 1) + fall / (2 - power), score + rise - fall
        hessian = hessian + fall
    return loss, score, hessian if curved else None


def _observed(expected: np.ndarray, score: np.ndarray, power: float) -> np.ndarray:
    return expected + (power - 1) * score


def _observed_log_link(y: np.ndarray, eta: np.ndarray, power: float, curved: bool) -> Derivatives:
    loss, score, expected = _log_link(y, eta, power, curved)
    return loss, score, _observed(expected, score, power) if curved else None


class Gamma(PowerVariance):
    def loglik(self, loss: float, constant: float, n_obs: int, total_weight: float) -> float:
        if loss <= 0:
            return math.inf
        shape = total_weight / (2 * loss)
        return total_weight * (shape * math.log(shape) - shape - math.lgamma(shape) - 0.5) - constant


class InverseGaussian(PowerVariance):
    def loglik(self, loss: float, constant: float, n_obs: int, total_weight: float) -> float:
        return normal_loglik(2 * loss, total_weight) - 1.5 * constant


class _ChosenPower(ExponentialFamily):
    """What family="tweedie" is at any power."""

    has_likelihood = False
    title, ratio_name = Family.title, Family.ratio_name

    @property
    def label(self) -> str:
        return f"{self.name} (power {self.variance_form[0]:g})"

    @property
    def settings(self) -> dict[str, float]:
        return {"power": self.variance_form[0]}

    def configured(self, **settings: Any) -> Family:
        if (power := settings["power"]) == "estimate":
            return EstimatedTweedie(self.name, self.link, 1.5)
        if power in (0, 1):
            return (_PowerOne if power else _PowerZero)(self.name, self.link)
        if not 1 < power < math.inf:
            raise DataError(f"No tweedie distribution has power={power}. Use 0, or 1 and above; 1.5 suits claim costs.")
        return Tweedie(self.name, self.link, float(power))


class Tweedie(_ChosenPower, PowerVariance):
    pass


class _PowerZero(_ChosenPower, Gaussian):
    pass


class _PowerOne(_ChosenPower, QuasiPoisson):
    pass


@dataclass(frozen=True, eq=False)
class EstimatedTweedie(Ancillary, Tweedie):
    """With a power between 1 and 2, by maximum likelihood. Weights divide the dispersion."""

    dispersion: float = math.nan
    tilt: float = 0.0  # how fast the likeliest log(dispersion) changes with the power
    has_likelihood = orthogonal = True
    form, logged, misfit = "estimated", ("power",), "minus_2_loglik"

    @staticmethod
    def of(family: Family) -> EstimatedTweedie:
        return EstimatedTweedie(family.name, family.link, family.settings["power"])

    @property
    def label(self) -> str:
        return f"{self.name} (estimated power)"

    @property
    def likeliest_dispersion(self) -> float:
        return self.dispersion

    def likelihood_constant(self, block: Block) -> float:
        weights = block.weighted_once(np.ones(len(block)))
        return block.total(self.log_density_at_mean(block.y, self.dispersion / weights) / weights)

    def loglik(self, loss: float, constant: float, n_obs: int, total_weight: float) -> float:
        return constant - loss / self.dispersion

    @property
    def values(self) -> np.ndarray:
        return np.log([self.power])

    @property
    def is_valid(self) -> bool:
        return 1.001 < self.power < 1.9999

    def with_values(self, values: np.ndarray) -> EstimatedTweedie:
        return replace(self, power=float(np.exp(values[0])))

    @property
    def pilot(self) -> Family:
        return Tweedie(self.name, self.link, self.power)

    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, float]:
        return block.total(np.square(block.y - mean) / self.variance(mean)), block.n_obs

    def matching(self, *moments: float) -> Ancillary:
        return self if self.dispersion > 0 else replace(self, dispersion=moments[0] / moments[1])

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """With the dispersion following the power, so that its error allows for both."""
        (scores, hessian), along = self.power_derivatives(block, eta), self.power * np.array([1.0, self.tilt])
        return (along @ scores)[:, None], np.zeros((len(block), 1)), np.array([[along @ hessian @ along]])

    def power_derivatives(self, block: Block, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the power and log(dispersion): each row's two scores for a unit of weight, and the summed Hessian."""
        y, log_mean, some = block.y, np.log(self.valid_mean(eta)), np.flatnonzero(block.y)
        rest, past, log_y = 2 - self.power, self.power - 1, np.log(y[some])
        # Half the deviance is three parts. Each has a rate of growth with the power, which grows too.
        fitted, rate = np.exp(rest * log_mean) / rest, 1 / rest - log_mean
        halves = fitted * np.array([np.ones(len(y)), rate, rate * rate + rest**-2])
        for part, rate, bend in (
            (y[some] * np.exp(-past * log_mean[some]) / past, -1 / past - log_mean[some], past**-2),
            (-np.exp(rest * log_y) / (past * rest), 1 / rest - 1 / past - log_y, past**-2 + rest**-2),
        ):
            halves[:, some] += [part, part * rate, part * (rate * rate + bend)]
        half, slope, curve = halves / self.dispersion
        rows = np.array([-slope, half, curve, -slope, half])
        weights = block.weighted_once(np.ones(len(y)))[some]
        _, t, a, tt, ta, aa = self._series(log_y, self.dispersion / weights, slopes=True) / weights
        t_rate, a_rate = 1 / rest - log_y, -(past**-2)
        own = t_rate * (tt * t_rate + 2 * ta * a_rate) + aa * a_rate**2 + t / rest**2 + 2 * a / past**3
        rows[:, some] += [t * t_rate + a * a_rate, -t, -own, tt * t_rate + ta * a_rate, -tt]
        return rows[:2], np.array([block.total(row) for row in rows[2:]])[[[0, 1], [1, 2]]]
