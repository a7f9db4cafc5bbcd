"""Amounts whose variance is a power of their mean. Gamma (2) and inverse gaussian (3) are two of these."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.errors import DataError
from galton.families.exponential import ExponentialFamily, normal_loglik
from galton.families.family import Edge, Family, Tails
from galton.families.gaussian import Gaussian
from galton.families.links import INVERSE, INVERSE_SQUARED, LOG
from galton.families.poisson import QuasiPoisson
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

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        ratio, rest = y / mean, 2 - self.power
        if rest == 0:
            return (ratio - 1) - np.log(ratio)
        if rest == -1:
            return np.square(ratio - 1) / (2 * y)
        if rest == 0.5:
            return 2 * np.square(np.sqrt(ratio) - 1) * np.sqrt(mean)
        return mean**rest * (np.expm1(rest * np.log(ratio)) / rest - (ratio - 1)) / (rest - 1)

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
        # A Poisson number of gammas. Dunn and Smyth's series, summed about its largest term
        logs, some, rest = np.zeros(len(y)), y > 0, 2 - self.power
        shape, count = rest / (self.power - 1), y[some] ** rest / (rest * dispersion[some])
        spread = np.sqrt(count / (1 + shape))
        stride = np.maximum(np.floor(spread / 2), 1.0)  # so smooth a sum is its own integral
        first, rate = np.maximum(np.floor(count) - 30 * stride, 1.0), np.log(count) + shape * np.log(shape * count)
        total = np.full(len(count), -np.inf)
        for at in range(80):
            n = first + at * stride
            total = np.logaddexp(total, n * rate - scipy.special.gammaln(n + 1) - scipy.special.gammaln(n * shape))
        logs[some] = total + np.log(stride / y[some]) - count * (1 + shape)
        return logs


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
        if (power := settings["power"]) in (0, 1):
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
