"""What a response distribution and its link give the solvers, row by row and for a weight of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from galton.families.links import LOG, Link
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.linalg.gram import Gram

Curvature = Literal["observed", "expected", "larger"] | None  # the last is the larger of the two, row by row
Terms = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # loss, score (minus its slope), curvature if asked for
SMALLEST_MEAN = 1e-150


@dataclass(frozen=True)
class Edge:
    """An end of the link's domain at which some rows' loss stays finite, so that a maximum can lie on it."""

    eta: float
    response: float | None = None  # of those rows; None for all

    def reachable(self, y: np.ndarray) -> np.ndarray | bool:
        return True if self.response is None else y == self.response


@dataclass(frozen=True, eq=False)
class Family(ABC):
    name: str
    link: Link

    @abstractmethod
    def variance(self, mean: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        """V'(mean) / V(mean)"""

    @abstractmethod
    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray: ...

    @property
    def n_predictors(self) -> int:
        return 1

    @property
    def canonical(self) -> bool:
        """Whether observed and expected curvature are the same."""
        return False

    @property
    def least_squares(self) -> bool:
        return False

    @property
    def convex(self) -> bool:
        """False where a far-off mean costs too little, so that a poor start can strand the solver on a plateau."""
        return True

    @property
    def fixed_dispersion(self) -> bool:
        return self.name in ("binomial", "poisson", "negative_binomial", "multinomial")

    @property
    def if_overdispersed(self) -> str:
        """What to fit instead if rows vary more than this family allows; nothing if it allows any amount."""
        return ""

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, np.inf

    @property
    def attainable_ends(self) -> tuple[float, ...]:
        """The ends of `mean_range` that a response may equal."""
        return (0.0,)

    @cached_property
    def escapes(self) -> tuple[tuple[float, float], ...]:
        """(response, direction) wherever a row is fitted perfectly only as the predictor goes to infinity."""
        ends = ((end, self.link.at(end)) for end in self.attainable_ends)
        return tuple((end, float(np.sign(eta))) for end, eta in ends if np.isinf(eta))

    @cached_property
    def edges(self) -> tuple[Edge, ...]:
        return tuple(Edge(eta, end) for end in self.attainable_ends if np.isfinite(eta := self.link.at(end)))

    def initial_mean(self, block: Block) -> np.ndarray:
        """R's: the response, moved off the ends of its range."""
        return block.y + 0.1 * (block.y == 0) if self.attainable_ends else block.y

    def shaped(self, coef: np.ndarray) -> np.ndarray:
        """Flat coefficients as `Design.times` wants them."""
        return coef

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta)

    def valid_mean(self, eta: np.ndarray) -> np.ndarray:
        """NaN outside the model's domain, which makes a solver step back."""
        mean = self.link.inverse(eta)
        if self.link is LOG:
            return np.add(mean, SMALLEST_MEAN, out=mean)  # quicker than a maximum
        low, high = self.mean_range
        inside = (mean > low) & (mean < high)
        return np.where(inside & (eta > 0) if self.link.positive else inside, mean, np.nan)

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        mean, slope = self.valid_mean(eta), self.link.derivative(eta)
        ratio = slope / self.variance(mean)
        score = (y - mean) * ratio
        weight = ratio * slope if curvature else None
        if curvature in ("observed", "larger") and not self.canonical:
            excess = -score * (self.link.bend_at(eta) - slope * self.variance_slope(mean))
            weight = weight + (np.maximum(excess, 0) if curvature == "larger" else excess)
        return self.half_deviance(y, mean), score, weight

    def gram(self, block: Block, curvature: np.ndarray) -> Gram:
        return block.design.gram(block.weighted(curvature))

    def outer_scores(self, design: Design, scores: np.ndarray) -> Gram:
        """The sum over rows of each row's gradient times itself."""
        return design.gram(scores * scores)

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        """What the loss in `terms` holds beyond half the deviance."""
        return None

    def deviances(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        loss, saturated = self.terms(y, eta, None)[0], self.saturated_loss(y)
        return 2 * np.maximum(loss if saturated is None else loss - saturated, 0)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = self.valid_mean(eta)
        return (y - mean) / np.sqrt(self.variance(mean))

    def likelihood_constant(self, block: Block) -> float:
        """The sum over rows that `loglik` needs besides the deviance."""
        return np.nan

    def loglik(self, deviance: float, constant: float, n_rows: int, total_weight: float) -> float:
        return constant - deviance / 2


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(values + 1e-300)


def log_factorial(values: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    largest = values.max(initial=0.0)
    if 8 * largest < len(values) and np.array_equal(whole := values.astype(np.intp), values):
        return gammaln(np.arange(largest + 1) + 1)[whole]  # counts repeat, and gammaln is slow
    return gammaln(values + 1)
