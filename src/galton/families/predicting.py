"""What a family predicts from its linear predictors: the means, their slopes and their SQL."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from galton.families.links import LOG, Sql
from galton.families.support import Support

SMALLEST_MEAN = 1e-150
FLOOR = math.log(SMALLEST_MEAN)


def positive_mean(eta: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(eta), SMALLEST_MEAN)


def below_floor(eta: np.ndarray) -> np.ndarray:
    """How far each log of a mean is. Its row's loss and derivatives must go on changing, though the mean is held."""
    return np.maximum(FLOOR - eta, 0.0)


class Predicting(Support):
    def shaped(self, coef: np.ndarray) -> np.ndarray:
        """Flat coefficients as `Design.times` wants them."""
        return coef

    def require_mean(self) -> None:
        return None

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta)

    def valid_mean(self, eta: np.ndarray) -> np.ndarray:
        """NaN outside the model's domain, which makes a solver step back."""
        if self.link is LOG and self.mean_range[1] == np.inf:
            return positive_mean(eta)
        mean, (low, high) = self.link.inverse(eta), self.mean_range
        inside = (mean > low) & (mean < high)
        return np.where(inside & (eta > 0) if self.link.positive else inside, mean, np.nan)

    def outcomes(self, y: np.ndarray) -> np.ndarray:
        """The response in the shape of the mean."""
        return y

    @property
    def scales(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """What it can predict, from the predictors."""
        return {"response": self.mean, "link": self.link_scale}

    def link_scale(self, eta: np.ndarray) -> np.ndarray:
        """The predictors as users see them."""
        return eta

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        """Of the means, as rows x outcomes x (predictors, then any constants), from rows x predictors."""
        return self.link.derivative(eta)[:, :, None]

    def jacobian_slope(self, eta: np.ndarray, speed: np.ndarray) -> np.ndarray:
        """How fast the Jacobian changes when the predictors move at `speed`, which may be one row for all."""
        return (self.link.derivative(eta) * speed * self.link.log_slope_at(eta))[:, :, None]

    def mean_sql(self, runs: np.ndarray, predictor: Callable[..., str], sql: Sql) -> list[str]:
        """One for each outcome. `predictor` writes the SQL for a run of coefficients."""
        return [self.link.inverse_in(sql, predictor(runs[0]))]

    def scale_sql(self, scale: str, runs: np.ndarray, predictor: Callable[..., str], sql: Sql) -> list[str]:
        """For one of `scales` besides the response."""
        return list(map(predictor, self.link_scale(runs.T).T))
