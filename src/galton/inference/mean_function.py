"""A model's predictions and their Jacobian, from which means, contrasts, margins and intervals all follow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.families.family import Family
from galton.linalg.covariance import Covariance
from galton.linalg.design import Design
from galton.tables.columns import Chunk

MOST_GRADIENT_CELLS = 50_000_000  # figures x levels
ByLevel = Callable[[np.ndarray], np.ndarray]  # sums rows x outcomes into outcomes x absorbed levels


@dataclass(frozen=True, eq=False)
class MeanFunction:
    """`places` puts each coefficient in a full vector, whose other entries are zero.

    That vector is a run of `width` for each linear predictor, then any constants that have no column, such as
    thresholds. The family's Jacobian has a slope for each predictor, and then for each constant.
    """

    family: Family
    coef: np.ndarray
    places: np.ndarray
    width: int
    by_level: Callable[[Chunk, np.ndarray | None], ByLevel] | None = None  # of kept rows, if the constants are effects

    def split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along the first axis, a value for each coefficient becomes predictors x columns, and the constants."""
        end = (n_predictors := self.family.n_predictors + self.family.n_submodels) * self.width
        full = np.zeros((max(end, self.places.max(initial=-1) + 1), *values.shape[1:]))
        full[self.places] = values
        return full[:end].reshape(n_predictors, self.width, *values.shape[1:]), full[end:]

    def joined(self, by_column: np.ndarray, constants: np.ndarray) -> np.ndarray:
        """Outcomes x coefficients, from columns x outcomes x predictors and outcomes x constants."""
        return np.hstack([by_column.transpose(1, 2, 0).reshape(len(constants), -1), constants])[:, self.places]

    def in_each_run(self, rows: np.ndarray) -> np.ndarray:
        """Combinations of the design's columns, as combinations of each predictor's coefficients in turn."""
        count = self.runs.shape[1]
        full = np.zeros((count, len(rows), count * self.width + len(self.coef)))  # with room for any constants
        for run in range(count):
            full[run, :, run * self.width : (run + 1) * self.width] = rows
        full = full.reshape(-1, full.shape[2])[:, self.places]
        return full[full.any(axis=1)]

    @cached_property
    def per_column(self) -> np.ndarray:
        """How many coefficients each column has."""
        return self.split(np.ones(len(self.coef)))[0].sum(axis=0)

    @cached_property
    def runs(self) -> np.ndarray:
        """Columns x predictors."""
        return self.split(self.coef)[0].T

    def with_levels(self, count: int, by_level: Callable[[Chunk, np.ndarray | None], ByLevel]) -> MeanFunction:
        """Its gradients go on to so many groups' effects."""
        coef, places = np.pad(self.coef, (0, count)), np.append(self.places, self.width + np.arange(count))
        return replace(self, coef=coef, places=places, by_level=by_level)

    def at(self, design: Design, offset: np.ndarray | None = None) -> Predictions:
        eta = design.times(self.runs)
        if offset is not None:
            eta[:, 0] += offset
        return Predictions(self, design, eta)


@dataclass(frozen=True, eq=False)
class Predictions:
    function: MeanFunction
    design: Design
    eta: np.ndarray  # rows x predictors
    by_level: ByLevel | None = None

    @cached_property
    def mean(self) -> np.ndarray:
        """Rows x outcomes."""
        mean = self.function.family.mean(self.eta)
        return mean[:, None] if mean.ndim == 1 else mean

    @cached_property
    def jacobian(self) -> np.ndarray:
        return self.function.family.jacobian(self.eta)

    def pulled(self, slopes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sum of slopes shaped like the Jacobian, by the chain rule, as `joined` takes it."""
        weighted, (n_rows, n_outcomes), count = slopes * weights[:, None, None], slopes.shape[:2], self.eta.shape[1]
        by_column = self.design.transposed_times(weighted[:, :, :count].reshape(n_rows, n_outcomes * count))
        constants = weighted[:, :, count:].sum(axis=0) if self.by_level is None else self.by_level(weighted[:, :, 0])
        return by_column.reshape(-1, n_outcomes, count), constants

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """Of the weighted sum of the means, as outcomes x coefficients."""
        return self.function.joined(*self.pulled(self.jacobian, weights))

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """Outcomes x (the weighted sum of the means, then its gradient)."""
        return np.column_stack([weights @ self.mean, self.gradient(weights)])

    def variances(self, covariance: Covariance) -> np.ndarray:
        """Of each mean, by the delta method."""
        runs, constants = self.function.split(covariance.root)
        rooted = np.stack([self.design.times(run) for run in runs], axis=1)
        slopes = self.jacobian[:, :, : len(runs)] @ rooted
        if len(constants):
            slopes += self.jacobian[:, :, len(runs) :] @ constants
        return np.vecdot(slopes, slopes if covariance.signs is None else slopes * covariance.signs)
