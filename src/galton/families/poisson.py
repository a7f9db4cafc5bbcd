"""Counts whose variance is their mean."""

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.exponential import ExponentialFamily
from galton.families.family import Derivatives, Information, RowFormula, Tails
from galton.families.links import IDENTITY, LOG, SQRT
from galton.families.predicting import FLOOR, below_floor, positive_mean
from galton.families.special import by_count, whole, x_log_x
from galton.linalg.block import Block


class Poisson(ExponentialFamily):
    attainable_ends, variance_form = (0.0,), (1.0, 0.0)
    fixed_dispersion = takes_firth = True
    if_overdispersed = 'family="negative_binomial" or "quasipoisson"'

    @property
    def canonical(self) -> bool:
        return self.link is LOG

    @property
    def convex(self) -> bool:
        return self.link in (LOG, IDENTITY, SQRT)

    @property
    def title(self) -> str:
        return "Poisson regression" if self.canonical and self.fixed_dispersion else super().title

    @property
    def ratio_name(self) -> str | None:
        return "Rate ratio" if self.link is LOG else None

    def initial_mean(self, block: Block) -> np.ndarray:
        return block.y + 0.1

    def null_fits_mean(self, has_offset: bool) -> bool:
        return self.canonical or not has_offset

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return _half_deviance(y, mean)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        if not self.canonical:
            return super().derivatives(y, eta, information)
        return _log_linear(y, eta, 0.0, information is not None)

    def row_formula(self, information: Information) -> tuple[RowFormula, float] | None:
        return (_log_linear, 0.0) if self.canonical else None

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        if not self.has_likelihood:
            return None
        count, mean = whole(y * precision), self.mean(eta) * precision
        return np.where(count == 0, 0.0, scipy.special.gammaincc(count, mean)), scipy.special.gammainc(count + 1, mean)

    def likelihood_constant(self, block: Block) -> float:
        return block.total(by_count(lambda y: x_log_x(y) - y - scipy.special.gammaln(y + 1), block.y))


class QuasiPoisson(Poisson):
    fixed_dispersion = has_likelihood = takes_firth = False
    if_overdispersed = ""


def _half_deviance(y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    ratio = y / mean
    return mean * (x_log_x(ratio) - (ratio - 1))


def _log_linear(y: np.ndarray, eta: np.ndarray, _: float, curved: bool) -> Derivatives:
    mean = positive_mean(eta)
    loss = _half_deviance(y, mean)
    if np.any(eta < FLOOR):
        loss, mean = loss + loss_below_floor(y, eta), np.exp(eta)
    return loss, y - mean, mean if curved else None


def loss_below_floor(y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    return y * np.where(y > 0, below_floor(eta), 0.0)
