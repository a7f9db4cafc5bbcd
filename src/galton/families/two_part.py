"""Counts with a model of their own for the zeros. The predictors are the log of the counts' mean, and a logit."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from galton.errors import OptionError
from galton.families.family import Ancillary, Derivatives, Family, Information, JointDerivatives, Tails
from galton.families.links import LOG, LOGIT, Sql
from galton.families.negative_binomial import NegativeBinomial
from galton.families.poisson import Poisson
from galton.linalg.block import Block

FAR = 300.0  # a predictor beyond this is as good as infinite
ByTheta = tuple[np.ndarray, ...]  # as `NegativeBinomial.theta_derivatives`, with a column across each predictor


@dataclass(frozen=True, eq=False)
class TwoPart(Ancillary):
    """The mean is (1 - p) times the count part's. As in pscl, the information is always the observed one."""

    counts: NegativeBinomial  # whose theta is infinite, and stays so, for a Poisson
    has_theta: bool
    kind: ClassVar[str]
    zero_event: ClassVar[str]  # what p is the probability of
    attainable_ends, n_submodels, fixed_dispersion, observed_errors = (0.0,), 1, True, True
    ratio_name, limit_name, logged = "Ratio", "poisson", ("theta",)

    @classmethod
    def of(cls, family: Family) -> TwoPart:
        if not (isinstance(family, Poisson) and family.has_likelihood):
            raise OptionError(f'{cls.form} is for family="poisson" or "negative_binomial", not {family.name}.')
        if family.link is not LOG:
            raise OptionError(f"A {cls.kind} model has the log link for its counts, and the logit for its zeros.")
        counts = family if isinstance(family, NegativeBinomial) else NegativeBinomial(family.name, LOG)
        return cls(family.name, LOG, counts, counts is family)

    @abstractmethod
    def _count_moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The count part's mean, with its first two derivatives."""

    @abstractmethod
    def _count_sql(self, eta: str, sql: Sql) -> str: ...

    @abstractmethod
    def _rows(
        self, y: np.ndarray, eta: np.ndarray, information: Information, theta: bool
    ) -> tuple[Derivatives, ByTheta]:
        """In the predictors, and if asked for in theta too."""

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        return self._rows(y, eta, information, theta=False)[0]

    def likelihood_constant(self, block: Block) -> float:
        return self.counts.likelihood_constant(block)

    def outside_range(self, y: np.ndarray) -> np.ndarray:
        return super().outside_range(y) | (y != np.floor(y))

    def requirement(self, value: object) -> str:
        return f"be a whole number, zero or more, in a {self.kind} model."

    def variance(self, mean: Any) -> Any:
        """The counts' own, which only sets the units."""
        return self.counts.variance(mean)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        squares = mean * (1 + np.exp(eta[:, 0]) * (1 + 1 / self.counts.theta))  # the mean of y², in both forms
        return (y - mean) / np.sqrt(squares - mean * mean)

    def poisson_kurtosis(self, eta: np.ndarray) -> np.ndarray:
        """The mean of a Pearson residual's fourth power, if the counts are Poisson."""
        mean, counts = self.mean(eta), np.exp(eta[:, 0])
        share, gap = mean / counts, counts - mean
        fourth = (1 - share) * mean**4 + share * (counts * (1 + 3 * counts + 4 * gap + 6 * gap**2) + gap**4)
        return fourth / np.square((1 - share) * mean**2 + share * (counts + gap**2))

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        """Above zero, both forms are the counts' own, scaled to their mean. Weights take no part."""
        scale, counts = self.mean(eta) / np.exp(eta[:, 0]), self.counts.tails(y, eta[:, 0], np.ones(len(y)))
        return counts and (np.where(y == 0, 0.0, 1 - scale * (1 - counts[0])), scale * counts[1])

    # Predicting

    @property
    def scales(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        return super().scales | {"count": lambda eta: np.exp(eta[:, 0]), "zero": lambda eta: LOGIT.inverse(eta[:, 1])}

    def scale_sql(self, scale: str, runs: np.ndarray, predictor: Callable[..., str], sql: Sql) -> list[str]:
        if scale == "link":
            return [predictor(runs[0])]
        link, eta = (LOG, predictor(runs[0])) if scale == "count" else (LOGIT, predictor(runs[1], with_offset=False))
        return [link.inverse_in(sql, eta)]

    def link_scale(self, eta: np.ndarray) -> np.ndarray:
        return eta[:, 0]

    def own_predictor(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return np.log(self.mean(eta))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return LOGIT.inverse(-eta[:, 1]) * self._count_moments(eta[:, 0])[0]

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        (mean, slope, _), logit = self._count_moments(eta[:, 0]), eta[:, 1]
        return np.column_stack([LOGIT.inverse(-logit) * slope, -LOGIT.derivative(logit) * mean])[:, None]

    def jacobian_slope(self, eta: np.ndarray, speed: np.ndarray) -> np.ndarray:
        (mean, slope, second), logit = self._count_moments(eta[:, 0]), eta[:, 1]
        density, (a, b) = LOGIT.derivative(logit), np.moveaxis(speed, -1, 0)
        by_count = LOGIT.inverse(-logit) * second * a - density * slope * b
        return np.column_stack([by_count, -density * (slope * a + mean * LOGIT.log_slope_at(logit) * b)])[:, None]

    def mean_sql(self, runs: np.ndarray, predictor: Callable[..., str], sql: Sql) -> list[str]:
        rest = LOGIT.inverse_in(sql, predictor(-runs[1], with_offset=False))
        return [f"{self._count_sql(predictor(runs[0]), sql)} * {rest}"]

    # Theta

    @property
    def ancillary(self) -> Any:
        return self if self.has_theta else None

    @property
    def settings(self) -> dict[str, float]:
        return self.counts.settings if self.has_theta else {}

    @property
    def values(self) -> np.ndarray:
        return self.counts.values

    def with_values(self, values: np.ndarray) -> TwoPart:
        return replace(self, counts=self.counts.with_values(values))

    @property
    def reach(self) -> np.ndarray:
        return self.counts.reach

    @property
    def remarks(self) -> tuple[str, ...]:
        return self.counts.remarks * self.has_theta

    @property
    def pilot(self) -> Family:
        return self.counts.pilot

    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, ...]:
        return self.counts.moments(block, mean)

    def matching(self, *moments: float) -> Ancillary:
        return self.with_values(self.counts.matching(*moments).values)

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        score, across, own = self._rows(block.y, eta, None, theta=True)[1]
        return score[:, None], across[:, :, None], np.array([[block.total(own)]])

    def joint_derivatives(self, block: Block, eta: np.ndarray, information: Information) -> JointDerivatives:
        (loss, score, hessian), (own_score, across, own) = self._rows(block.y, eta, information, theta=True)
        totals = np.array([block.total(own_score)]), np.array([[block.total(own)]])
        return JointDerivatives(loss, score, totals[0], hessian, across[:, :, None], totals[1])

    # In words

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def part_titles(self, response: str) -> tuple[str, ...]:
        return f"Count part: mean of {response}", f"Zero part: odds of {self.zero_event}"

    @property
    def title(self) -> str:
        return f"{self.kind.capitalize()} {'negative binomial' if self.has_theta else 'Poisson'} regression"


def odds_of(logit: np.ndarray) -> np.ndarray:
    odds = np.clip(logit, -FAR, FAR)
    return np.exp(odds, out=odds)
