"""What a solver sees of a problem."""

import math
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import scipy

from galton.families.family import Information
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature, Factorisation
from galton.linalg.rank import if_sound
from galton.objectives.kernel import Kernel
from galton.sources.source import Source


@dataclass(slots=True, eq=False)
class Point:
    coef: np.ndarray
    loss: float  # not finite outside the model's domain
    gradient: np.ndarray
    curvature: Curvature | None = None
    _factor: Factorisation | None = field(default=None, init=False)

    @property
    def is_valid(self) -> bool:
        return math.isfinite(self.loss + scipy.linalg.blas.dasum(self.gradient) if len(self.gradient) else self.loss)

    def factorised(self) -> Factorisation | None:
        """Its curvature's, if it has one that is positive definite."""
        if self._factor is None and self.curvature:
            self._factor = self.curvature.factorise()
        return self._factor

    def soundly_factorised(self) -> Factorisation | None:
        """None unless it is well conditioned too."""
        return if_sound(self.factorised())


class Objective(Protocol):
    def at(self, coef: np.ndarray, information: Information = None) -> Point: ...


@dataclass(slots=True, eq=False)
class Units:
    """The problem's own, so that no stopping rule depends on those of the response, columns or weights."""

    reach: np.ndarray  # how much a unit of each coefficient can change a mean, as a share of that mean
    information: float  # twice the loss if every mean were off by its own size
    n_rows: int
    levels: np.ndarray | None = None  # which coefficients belong to a column of zeros and ones
    n_dense: int = 0

    def size(self, step: np.ndarray, coef: np.ndarray | None = None) -> float:
        """Given `coef`, a column with a far outlier, whose mean is long since saturated, counts relative to itself."""
        moves = step * self.reach if coef is None else step / (1 / self.reach + 1e-3 * np.abs(coef))
        return abs(moves.item(scipy.linalg.blas.idamax(moves))) if len(moves) else 0.0

    def rounding(self, loss: float) -> float:
        """Changes in the loss below this mean nothing."""
        return 1e-13 * (abs(loss) + self.information)


@dataclass(frozen=True, eq=False)
class Summed:
    """Any loss of one linear predictor, over the rows."""

    blocks: Source[Block]
    kernel: Kernel

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        loss, score, curvature = self.kernel.summed(self.blocks, coef, information)
        return Point(coef, loss, -score, curvature)


@dataclass(frozen=True, eq=False)
class Ridged:
    """An objective plus sum(precision * (coef - centre) ** 2) / 2."""

    inner: Objective
    precision: np.ndarray
    centre: np.ndarray

    def at(self, coef: np.ndarray, information: Information = None) -> Point:
        return self._shifted(self.inner.at(coef, information), self.precision)

    def without_ridge(self, point: Point) -> Point:
        return self._shifted(point, -self.precision)

    def _shifted(self, point: Point, precision: np.ndarray) -> Point:
        away, curvature = point.coef - self.centre, point.curvature and point.curvature.plus_diagonal(precision)
        return Point(point.coef, point.loss + precision @ away**2 / 2, point.gradient + precision * away, curvature)
