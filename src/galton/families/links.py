"""Link functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy  # which loads scipy.special on first use

from galton.errors import DataError

Function = Callable[[np.ndarray], np.ndarray]
Tails = tuple[np.ndarray, np.ndarray, np.ndarray]


class Sql(Protocol):
    """Arithmetic in some dialect."""

    def clamped(self, x: str, low: float, high: float) -> str: ...
    def total(self, operands: Sequence[str]) -> str: ...
    def normal_cdf(self, x: str) -> str: ...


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
    log_slope: Function | None = None  # of `derivative`
    log_tails: Callable[[np.ndarray], Tails] | None = None  # logs of mean, 1 - mean and `derivative`, far out
    sql: Callable[[Sql, str], str] | None = None  # `inverse`, of a predictor that is not NULL
    positive: bool = False  # the linear predictor must be above zero

    @property
    def built_in(self) -> bool:
        return LINKS.get(self.name) is self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (find_link, (self.name,)) if self.built_in else super().__reduce_ex__(protocol)

    def log_slope_at(self, eta: np.ndarray) -> np.ndarray:
        if self.log_slope:
            return self.log_slope(eta)
        step = 1e-5 * np.maximum(np.abs(eta), 1e-2)
        slope = (self.derivative(eta + step) - self.derivative(eta - step)) / (2 * step * self.derivative(eta))
        return np.nan_to_num(slope, posinf=0.0, neginf=0.0)

    def inverse_in(self, sql: Sql, eta: str) -> str:
        if self.sql is None:
            raise DataError(
                f"The link {self.name!r} is Python code, which SQL can't run. "
                'Ask for scale="link", and invert that in SQL.'
            )
        return self.sql(sql, eta)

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


def _logit_tails(eta: np.ndarray) -> Tails:
    shared = np.log1p(np.exp(-np.abs(eta)))
    log_mean, log_rest = np.minimum(eta, 0) - shared, np.minimum(-eta, 0) - shared
    return log_mean, log_rest, log_mean + log_rest


def normal_cdf(eta: np.ndarray) -> np.ndarray:
    return scipy.special.ndtr(eta)


def _probit_tails(eta: np.ndarray) -> Tails:
    small = scipy.special.log_ndtr(-np.abs(eta))
    large, log_density = np.log1p(-np.exp(small)), -0.5 * eta * eta - 0.5 * np.log(2 * np.pi)
    return np.where(eta < 0, small, large), np.where(eta < 0, large, small), log_density


def _cloglog_tails(eta: np.ndarray) -> Tails:
    rate = np.exp(np.minimum(eta, 300))
    return np.where(eta < -40, eta, np.log(-np.expm1(-rate))), -rate, np.minimum(eta, 300) - rate


def _cloglog_sql(sql: Sql, eta: str) -> str:
    rate = f"EXP({sql.clamped(eta, -700, 4)})"  # 1 - exp(-rate) would lose a small one
    return f"CASE WHEN {eta} < -11 THEN {rate} * (1 - {rate} / 2) ELSE 1 - EXP(-{rate}) END"


def _power(name: str, power: float, sql: Callable[[Sql, str], str]) -> Link:
    """mean = eta ** power"""
    return Link(
        name,
        link=lambda mean: mean ** (1 / power),
        inverse=lambda eta: eta**power,
        derivative=lambda eta: power * eta ** (power - 1),
        log_slope=lambda eta: (power - 1) / eta,
        sql=sql,
        positive=power != -1,
    )


# SGD compiles each `inverse` and `derivative` for a single number, so they keep to what Numba knows.
IDENTITY = Link("identity", np.positive, np.positive, lambda eta: eta**0, np.zeros_like, sql=lambda _, eta: eta)
LOG = Link(
    "log",
    link=np.log,
    inverse=np.exp,
    derivative=np.exp,
    log_slope=np.ones_like,
    log_tails=lambda eta: (eta, np.log(-np.expm1(eta)), eta),
    sql=lambda sql, eta: f"EXP(NULLIF({sql.clamped(eta, -700, 709)}, 709))",
)
LOGIT = Link(
    "logit",
    link=lambda mean: np.log(mean / (1 - mean)),
    inverse=lambda eta: 1 / (1 + np.exp(-eta)),
    derivative=lambda eta: np.square(0.5 / np.cosh(eta / 2)),
    log_slope=lambda eta: -np.tanh(eta / 2),
    log_tails=_logit_tails,
    sql=lambda sql, eta: f"1 / (1 + EXP(-{sql.clamped(eta, -700, 700)}))",
)
PROBIT = Link(
    "probit",
    link=lambda mean: scipy.special.ndtri(mean),
    inverse=normal_cdf,
    derivative=lambda eta: np.exp(-0.5 * eta * eta) / np.sqrt(2 * np.pi),
    log_slope=np.negative,
    log_tails=_probit_tails,
    sql=lambda sql, eta: sql.normal_cdf(eta),
)
CLOGLOG = Link(
    "cloglog",
    link=lambda mean: np.log(-np.log1p(-mean)),
    inverse=lambda eta: -np.expm1(-np.exp(eta)),
    derivative=lambda eta: np.exp(eta - np.exp(eta)),
    log_slope=lambda eta: -np.expm1(np.minimum(eta, 300)),
    log_tails=_cloglog_tails,
    sql=_cloglog_sql,
)
CAUCHIT: Link = Link(
    "cauchit",
    link=lambda mean: -np.cos(np.pi * mean) / np.sin(np.pi * np.minimum(mean, 1 - mean)),
    inverse=lambda eta: np.arctan2(1, -eta) / np.pi,
    derivative=lambda eta: 1 / (np.pi * (1 + eta * eta)),
    log_slope=lambda eta: -2 * eta / (1 + eta * eta),
    log_tails=lambda eta: (
        np.log(CAUCHIT.inverse(eta)),
        np.log(CAUCHIT.inverse(-eta)),
        np.log(CAUCHIT.derivative(eta)),
    ),
    sql=lambda _, eta: f"ATAN2(1e0, -{eta}) / {np.pi!r}e0",
)
INVERSE = _power("inverse", -1.0, lambda _, eta: f"1 / NULLIF({eta}, 0)")
INVERSE_SQUARED = _power(
    "inverse_squared", -0.5, lambda sql, eta: f"1 / SQRT(NULLIF({sql.clamped(eta, 0, np.inf)}, 0))"
)
SQRT = _power("sqrt", 2.0, lambda _, eta: f"POWER({eta}, 2)")

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, PROBIT, CLOGLOG, CAUCHIT, INVERSE, INVERSE_SQUARED, SQRT)}
PROBABILITY_LINKS = (LOGIT, PROBIT, CLOGLOG, CAUCHIT)


def find_link(link: str | Link) -> Link:
    if isinstance(link, Link):
        return link
    if not isinstance(link, str) or link not in LINKS:
        raise DataError(f"Unknown link {link!r}. Choose one of {', '.join(LINKS)}, or give a galton.Link.")
    return LINKS[link]
