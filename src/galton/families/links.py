"""Link functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from galton.errors import DataError

Function = Callable[[np.ndarray], np.ndarray]
Tails = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Link:
    """A link function. For one of your own, give a name and three functions of NumPy arrays:

    `link` takes the mean to the linear predictor, `inverse` takes it back, and `derivative` is the derivative of
    `inverse`. The other fields are optional refinements.
    """

    name: str
    link: Function
    inverse: Function
    derivative: Function
    bend: Function | None = None  # second derivative of `inverse` over its first
    log_tails: Callable[[np.ndarray], Tails] | None = (
        None  # logs of mean, 1 - mean and `derivative`, far into the tails
    )
    positive: bool = False  # the linear predictor must be above zero

    @property
    def built_in(self) -> bool:
        return LINKS.get(self.name) is self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (find_link, (self.name,)) if self.built_in else super().__reduce_ex__(protocol)

    def bend_at(self, eta: np.ndarray) -> np.ndarray:
        if self.bend:
            return self.bend(eta)
        step = 1e-5 * np.maximum(np.abs(eta), 1e-2)
        bend = (self.derivative(eta + step) - self.derivative(eta - step)) / (2 * step * self.derivative(eta))
        return np.nan_to_num(bend, posinf=0.0, neginf=0.0)

    @np.errstate(all="ignore")
    def at(self, mean: float) -> float:
        return float(self._of_number(self.link, mean))

    def slope_at(self, mean: float) -> float:
        return self._of_number(self.derivative, self._of_number(self.link, mean))

    def _of_number(self, function: Function, value: float) -> Any:
        """A user's functions are promised arrays. Ours are quicker on a scalar."""
        number: Any = np.float64(value)
        return function(number) if self.built_in else function(np.array([number]))[0]

    def check(self, mean: float) -> None:
        """A user's three functions must agree, or the fit would be quietly wrong."""
        eta = self.link(mean * np.array([0.9, 0.99, 1.0]))
        step = 1e-5 * np.abs(eta[2] - eta[0])
        slope = (self.inverse(eta + step) - self.inverse(eta - step)) / (2 * step)
        if not np.allclose(self.inverse(eta) / mean, [0.9, 0.99, 1.0], rtol=1e-7):
            raise DataError(f"In the link {self.name!r}, inverse does not undo link near a mean of {mean:.4g}.")
        if not np.allclose(self.derivative(eta), slope, rtol=1e-4, atol=0):
            raise DataError(f"In the link {self.name!r}, derivative is not the derivative of inverse (d mean / d eta).")


def _expit(eta: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-eta))


def _logit_tails(eta: np.ndarray) -> Tails:
    shared = np.log1p(np.exp(-np.abs(eta)))
    log_mean, log_rest = np.minimum(eta, 0) - shared, np.minimum(-eta, 0) - shared
    return log_mean, log_rest, log_mean + log_rest


def _special(name: str) -> Function:
    def call(values: np.ndarray) -> np.ndarray:
        import scipy.special

        return getattr(scipy.special, name)(values)

    return call


def _log_normal_density(eta: np.ndarray) -> np.ndarray:
    return -0.5 * eta * eta - 0.5 * np.log(2 * np.pi)


def _probit_tails(eta: np.ndarray) -> Tails:
    small = _special("log_ndtr")(-np.abs(eta))
    large = np.log1p(-np.exp(small))
    return np.where(eta < 0, small, large), np.where(eta < 0, large, small), _log_normal_density(eta)


def _cloglog_tails(eta: np.ndarray) -> Tails:
    rate = np.exp(np.minimum(eta, 300))
    return np.where(eta < -40, eta, np.log(-np.expm1(-rate))), -rate, np.minimum(eta, 300) - rate


def _cauchy(eta: np.ndarray) -> np.ndarray:
    return np.arctan2(1, -eta) / np.pi


def _cauchy_density(eta: np.ndarray) -> np.ndarray:
    return 1 / (np.pi * (1 + eta * eta))


def _power(name: str, power: float, positive: bool) -> Link:
    """mean = eta ** power"""
    return Link(
        name,
        link=lambda mean: mean ** (1 / power),
        inverse=lambda eta: eta**power,
        derivative=lambda eta: power * eta ** (power - 1),
        bend=lambda eta: (power - 1) / eta,
        positive=positive,
    )


IDENTITY = Link("identity", np.positive, np.positive, np.ones_like, np.zeros_like)
LOG = Link("log", np.log, np.exp, np.exp, np.ones_like, lambda eta: (eta, np.log(-np.expm1(eta)), eta))
LOGIT = Link(
    "logit",
    link=lambda mean: np.log(mean / (1 - mean)),
    inverse=_expit,
    derivative=lambda eta: np.square(0.5 / np.cosh(eta / 2)),
    bend=lambda eta: -np.tanh(eta / 2),
    log_tails=_logit_tails,
)
PROBIT = Link(
    "probit",
    link=_special("ndtri"),
    inverse=_special("ndtr"),
    derivative=lambda eta: np.exp(_log_normal_density(eta)),
    bend=np.negative,
    log_tails=_probit_tails,
)
CLOGLOG = Link(
    "cloglog",
    link=lambda mean: np.log(-np.log1p(-mean)),
    inverse=lambda eta: -np.expm1(-np.exp(eta)),
    derivative=lambda eta: np.exp(eta - np.exp(eta)),
    bend=lambda eta: -np.expm1(np.minimum(eta, 300)),
    log_tails=_cloglog_tails,
)
CAUCHIT = Link(
    "cauchit",
    link=lambda mean: -np.cos(np.pi * mean) / np.sin(np.pi * np.minimum(mean, 1 - mean)),
    inverse=_cauchy,
    derivative=_cauchy_density,
    bend=lambda eta: -2 * eta / (1 + eta * eta),
    log_tails=lambda eta: (np.log(_cauchy(eta)), np.log(_cauchy(-eta)), np.log(_cauchy_density(eta))),
)
INVERSE = _power("inverse", -1.0, positive=False)
INVERSE_SQUARED = _power("inverse_squared", -0.5, positive=True)
SQRT = _power("sqrt", 2.0, positive=True)

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, CAUCHIT, INVERSE, INVERSE_SQUARED, SQRT)}
PROBABILITY_LINKS = (LOGIT, PROBIT, CLOGLOG, CAUCHIT)


def find_link(link: str | Link) -> Link:
    if isinstance(link, Link):
        return link
    if not isinstance(link, str) or link not in LINKS:
        raise DataError(f"Unknown link {link!r}. Choose one of {', '.join(LINKS)}, or give a galton.Link.")
    return LINKS[link]
