"""Normal errors. With the identity link this is least squares."""

from functools import cached_property

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.families.exponential import ExponentialFamily, normal_loglik
from galton.families.family import Derivatives, Information, RowFormula, Tails
from galton.families.links import IDENTITY, SQRT
from galton.families.support import Edge
from galton.linalg.block import Block


class Gaussian(ExponentialFamily):
    mean_range, variance_form = (-np.inf, np.inf), (0.0, 0.0)
    continuous = normal = takes_probability_links = True

    @property
    def canonical(self) -> bool:
        return self.link is IDENTITY

    convex = least_squares = canonical

    @property
    def title(self) -> str:
        return "Linear regression" if self.canonical else super().title

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return (Edge(0.0),) if self.link is SQRT else ()

    def requirement(self, value: object) -> str:
        return "be finite."

    def null_fits_mean(self, has_offset: bool) -> bool:
        return self.canonical or not has_offset

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return 0.5 * np.square(y - mean)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        if not self.canonical:
            return super().derivatives(y, eta, information)
        return *_squares(y, eta, 0.0, False)[:2], np.broadcast_to(1.0, len(y)) if information else None

    def row_formula(self, information: Information) -> tuple[RowFormula, float] | None:
        return (_squares, 0.0) if self.canonical else None

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        z = (y - self.mean(eta)) * np.sqrt(precision)
        return scipy.special.ndtr(z), scipy.special.ndtr(-z)

    def likelihood_constant(self, block: Block) -> float:
        if block.weights is None:
            return 0.0
        logs = np.log(block.weighted_once(np.ones_like(block.y)))
        return float(logs.sum() if block.frequency is None else logs @ block.frequency) / 2

    def log_density_at_mean(self, y: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        return -np.log(2 * np.pi * dispersion) / 2

    def loglik(self, loss: float, constant: float, n_obs: int, total_weight: float) -> float:
        return normal_loglik(2 * loss, n_obs) + constant


def _squares(y: np.ndarray, eta: np.ndarray, _: float, curved: bool) -> Derivatives:
    residual = y - eta
    return 0.5 * residual * residual, residual, 0 * eta + 1 if curved else None
