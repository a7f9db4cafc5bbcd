"""What the mixed likelihoods share: the rows, the shape of each grouping's covariance, and what an evaluation gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Protocol

import numpy as np

from galton.families.family import Family
from galton.objectives.likelihood import Likelihood
from galton.sources.source import Source

if TYPE_CHECKING:  # these load Numba, which a small model without groups can spare
    from galton.linalg.grouped import Grouped
    from galton.linalg.shrinkage import Shrinkage


@dataclass(frozen=True, eq=False)
class Problem:
    """Each grouping's covariance is a root times its transpose. Theta lists the roots' free entries."""

    likelihood: Likelihood  # of the fixed effects, in a well-conditioned basis
    rows: Source[Grouped]  # in that basis. The largest grouping comes first
    n_levels: tuple[int, ...]
    patterns: tuple[np.ndarray, ...]  # mark the free entries, all on or below the diagonal

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        return [(levels, len(pattern)) for levels, pattern in zip(self.n_levels, self.patterns, strict=True)]

    @property
    def width(self) -> int:
        return sum(levels * effects for levels, effects in self.shapes)

    @cached_property
    def unit_theta(self) -> np.ndarray:
        return self.theta([np.eye(len(pattern)) for pattern in self.patterns])

    def theta(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([matrix[pattern] for matrix, pattern in zip(matrices, self.patterns, strict=True)])

    def roots(self, theta: np.ndarray) -> list[np.ndarray]:
        roots = [np.zeros(pattern.shape) for pattern in self.patterns]
        starts = accumulate((int(pattern.sum()) for pattern in self.patterns), initial=0)
        for root, pattern, start in zip(roots, self.patterns, starts, strict=False):
            root[pattern] = theta[start : start + pattern.sum()]
        return roots

    # Under constraints on the coefficients, which are the last of these parameters

    def into_region(self, parameters: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The least move, in standard errors, that meets them."""
        return np.zeros(len(parameters))

    def held(self, parameters: np.ndarray) -> np.ndarray:
        """The combinations that bind."""
        return np.empty((0, len(parameters)))


@dataclass(eq=False)
class Evaluation:
    """At some parameters, of which theta comes first."""

    parameters: np.ndarray
    loss: float  # minus the log-likelihood, or the restricted one
    gradient: np.ndarray
    coef: np.ndarray
    effects: np.ndarray
    shrinkage: Shrinkage
    information: np.ndarray  # of the coefficients, with the variances taken as known
    family: Family
    dispersion: float
    variance_unit: float = 1.0  # in which the roots and `shrinkage` are
    rough_hessian: Callable[[], np.ndarray] | None = None  # to steer by, if one is cheaper than differences


class Marginal(Protocol):
    problem: Problem
    n_searched: int  # the leading parameters, whose curvature must be found by differences
    rest: np.ndarray  # the starting values of the parameters after theta

    def at(self, parameters: np.ndarray) -> Evaluation | None:
        """None outside the model's domain."""
