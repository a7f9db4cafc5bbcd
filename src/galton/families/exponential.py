"""The classical generalized linear model, where a variance function and a deviance say everything."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from galton.families.family import Derivatives, Family, Information, chosen
from galton.linalg.block import Block


class ExponentialFamily(Family):
    exponential = True

    @property
    @abstractmethod
    def variance_form(self) -> tuple[float, float]:
        """p and c, where the variance is mean ** p * (1 + c * mean)."""

    @abstractmethod
    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray: ...

    def variance(self, mean: Any) -> Any:
        power, excess = self.variance_form
        leading = mean if power == 1 else mean * np.sqrt(mean) if power == 1.5 else mean**power
        return leading * (1 + excess * mean) if excess else leading

    def variance_slope(self, mean: np.ndarray) -> np.ndarray | float:
        """V'(mean) / V(mean)"""
        power, excess = self.variance_form
        return (power and power / mean) + (excess and excess / (1 + excess * mean))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        mean, slope = self.valid_mean(eta), self.link.derivative(eta)
        ratio = slope / self.variance(mean)
        score, hessian = (y - mean) * ratio, ratio * slope if information else None
        if hessian is not None and information != "expected" and not self.canonical:
            excess = score * (slope * self.variance_slope(mean) - self.link.log_slope_at(eta))
            hessian = chosen(information, hessian + excess, hessian)
        return self.half_deviance(y, mean), score, hessian

    def null_fits_mean(self, has_offset: bool) -> bool:
        return not has_offset

    def initial_mean(self, block: Block) -> np.ndarray:
        """R's: the response, moved off the ends of its range."""
        return block.y + 0.1 * (block.y == 0) if self.attainable_ends else block.y


def normal_loglik(deviance: float, n: float) -> float:
    return -n / 2 * (math.log(2 * math.pi * deviance / n) + 1) if deviance > 0 else math.inf
