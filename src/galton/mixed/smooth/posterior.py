"""The coefficients and effects given the data, where the loss is quadratic and the variances are known.

A penalised coefficient is its SD times a standard normal, so nothing divides by a variance and any may be zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy

from galton.linalg.banded import Full
from galton.mixed.smooth.rows import Rows, Sums, Variances

if TYPE_CHECKING:  # these load Numba, which a small model without groups can spare
    from galton.linalg.shrinkage import Shrinkage


class Posterior:
    def __init__(self, sums: Sums, penalised: np.ndarray, sds: np.ndarray, roots: Sequence[np.ndarray]) -> None:
        """`sds` is one for a free coefficient. `log_determinant` is NaN unless the curvature is positive."""
        self.sums, self.penalised, self.sds, self.width = sums, penalised, sds, len(sds)
        self.shrinkage: Shrinkage | None = None
        self.lifted, self.reduced = sums.across, sums.gram  # the effects' slopes on the columns; and what they leave
        if sums.groups:
            from galton.linalg import shrinkage

            self.shrinkage = shrinkage.Shrinkage(sums.groups, roots)
            self.lifted = self.shrinkage.times(sums.across)
            self.reduced = sums.gram - sums.across.T @ self.lifted
        self.scaled = self.reduced * sds * sds[:, None]
        self.upper, failed = scipy.linalg.lapack.dpotrf(self.scaled + np.diag(penalised))
        self.log_determinant = np.nan if failed else 2 * np.log(self.upper.diagonal()).sum()
        self.log_determinant += self.shrinkage.log_determinant if self.shrinkage else 0.0

    def standardised(self, vector: np.ndarray) -> np.ndarray:
        """The coefficients' part of `times`, over their SDs."""
        own = vector[: self.width] - vector[self.width :] @ self.lifted
        return scipy.linalg.lapack.dpotrs(self.upper, self.sds * own)[0]

    def times(self, vector: np.ndarray) -> np.ndarray:
        """By the covariance."""
        coef = self.sds * self.standardised(vector)
        if self.shrinkage is None:
            return coef
        return np.append(coef, self.shrinkage.times(vector[self.width :]) - self.lifted @ coef)

    @cached_property
    def mode(self) -> tuple[np.ndarray, np.ndarray]:
        """And its pull, the penalty's gradient there. Free coefficients, which may be huge, only take a step."""
        sums, shrunk = self.sums, np.append(self.penalised, np.ones(len(self.lifted))) * self.sums.vector
        vector = sums.vector - shrunk + self.times(sums.score + sums.times(shrunk))
        pull = sums.score - sums.times(vector - sums.vector)
        pull[: self.width] = self.penalised * vector[: self.width] / np.maximum(self.sds**2, 1e-300)
        return vector, pull

    @cached_property
    def step(self) -> np.ndarray:
        return self.mode[0] - self.sums.vector

    @cached_property
    def decrement(self) -> float:
        return float(self.step @ self.sums.times(self.step))

    @property
    def loss(self) -> float:
        """At the mode, without the penalty."""
        return float(self.sums.loss - self.sums.score @ self.step + self.decrement / 2)

    @cached_property
    def _root(self) -> np.ndarray:
        return scipy.linalg.lapack.dtrtri(self.upper)[0]

    @cached_property
    def inverse(self) -> np.ndarray:
        """The covariance of the standardised coefficients."""
        return self._root @ self._root.T

    @cached_property
    def edf(self) -> np.ndarray:
        """Of each coefficient, in whichever form doesn't cancel."""
        large = 1 - self.penalised * self.inverse.diagonal()
        return np.where(large > 0.1, large, np.einsum("ij,ij->i", self.scaled, self.inverse))

    @cached_property
    def test_df(self) -> np.ndarray:
        """The diagonal of 2 F - F F, where that of F is the edf."""
        return 1 - np.square(self.inverse * self.penalised * self.penalised[:, None]).sum(axis=1)

    @cached_property
    def root_slopes(self) -> list[np.ndarray]:
        """Of half the log determinant, for each grouping's root."""
        if not (shrinkage := self.shrinkage):
            return []
        left = (self.sums.across - shrinkage.gram @ self.lifted) @ (self.sds[:, None] * self._root)
        parts = shrinkage.log_determinant_slopes(), _by_grouping(left, shrinkage), shrinkage.roots
        return [own / 2 - np.tensordot(x, x, ((0, 2), (0, 2))) @ root for own, x, root in zip(*parts, strict=True)]

    def slopes(self, dispersion: float) -> tuple[np.ndarray, list[np.ndarray]]:
        """Of the restricted loss, for each log SD and for each root, allowing for the mode's moving."""
        (vector, pull), sums, width = self.mode, self.sums, self.width
        normals = vector[:width] / np.maximum(self.sds, 1e-300)
        of_sds = self.penalised * (self.edf + normals * (2 * self.standardised(sums.drift) - normals / dispersion))
        if not (shrinkage := self.shrinkage):
            return of_sds, []
        moved = sums.drift - sums.times(self.times(sums.drift)) - pull / (2 * dispersion)
        moves, pulls = (_by_grouping(each[width:], shrinkage) for each in (moved, pull))
        parts = zip(self.root_slopes, moves, pulls, shrinkage.roots, strict=True)
        return of_sds, [own + (a.T @ b + b.T @ a) @ root for own, a, b, root in parts]

    def variances(self, mix: np.ndarray) -> Variances:
        root, lifted, shrinkage = mix @ (self.sds[:, None] * self._root), self.lifted, self.shrinkage
        covariance = root @ root.T

        def of(rows: Rows) -> np.ndarray:
            if not (shrinkage and (groups := rows.groups) and isinstance(rows.columns, Full)):
                return rows.columns.quadratic_forms(covariance)
            beyond = Full(rows.columns.matrix - groups.matrix @ lifted)
            return beyond.quadratic_forms(covariance) + shrinkage.of_rows(groups.columns, groups.values)

        return of


def _by_grouping(values: np.ndarray, shrinkage: Shrinkage) -> list[np.ndarray]:
    from galton.linalg.shrinkage import by_grouping

    return by_grouping(values, shrinkage.gram.shapes)
