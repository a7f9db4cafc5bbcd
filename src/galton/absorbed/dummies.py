"""What inference needs of the dummies that were never formed: leverages, and each row's sway over an estimate."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from galton import plan
from galton.absorbed.levels import Levels, runs
from galton.absorbed.projection import Projection
from galton.absorbed.within import Within
from galton.errors import DataError
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Factorisation
from galton.linalg.design import Design
from galton.objectives.joint import Joint
from galton.objectives.likelihood import Likelihood
from galton.solvers.estimate import Estimate

MOST_INVERTED = 4_000  # levels beyond the largest factor's


@dataclass(frozen=True, eq=False)
class Dummies:
    """At the estimate, under the weights of its information."""

    block: Block
    within: Within
    information: Factorisation
    shifts: np.ndarray  # parameters x levels: how far the effects fall as each parameter rises

    @property
    def projection(self) -> Projection:
        return self.within.projection

    @property
    def levels(self) -> Levels:
        return self.projection.levels

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.block)) if self.projection.weights is None else self.projection.weights

    @property
    def is_invertible(self) -> bool:
        return len(self.projection.free) <= MOST_INVERTED

    @cached_property
    def _inverse(self) -> np.ndarray:
        if not self.is_invertible:
            raise DataError(
                f"Leverages, which HC2 and HC3 use too, are limited to {MOST_INVERTED:,} absorbed levels besides those "
                f"of the largest factor, and this model has {len(self.projection.free):,}. HC1 and clusters need none."
            )
        return self.projection.inverse()

    def variances(self, places: np.ndarray) -> np.ndarray:
        """Of sums of effects, were the coefficients known and the dispersion one. `places` are factors x sums."""
        projection, own, rest = self.projection, places[0], places[1:] - self.levels.sizes[0]
        found = 1 / projection.first[own]
        if not len(rest):
            return np.asarray(found)
        inverse, order = self._inverse, np.argsort(own, kind="stable")
        tables = sparse.hstack([sparse.csr_array(projection.tables[0, at]) for at in projection.spans], format="csr")
        used, ranks, counts = np.unique(own, return_inverse=True, return_counts=True)
        ends = np.append(0, counts.cumsum())
        for some in runs(len(used), plan.TILE_CELLS // len(inverse)):
            shares = sparse.diags_array(1 / projection.first[used[some]]) @ tables[used[some]]
            rows, moved = order[ends[some.start] : ends[min(some.stop, len(used))]], shares @ inverse
            at = ranks[rows] - some.start
            found[rows] += (shares * moved).sum(axis=1)[at] - 2 * moved[at, rest[:, rows]].sum(axis=0)
        return np.asarray(found + sum(inverse[a, b] for a in rest for b in rest))

    @cached_property
    def places(self) -> np.ndarray:
        """Factors x rows, among all the levels."""
        return np.array([codes + span.start for codes, span in zip(self.levels.codes, self.levels.spans, strict=True)])

    @cached_property
    def leverages(self) -> np.ndarray:
        """Of one copy of each row: through the columns, and through the effects."""
        count, curvature = len(self.within.columns), self.information.curvature
        held = curvature.select(np.arange(len(self.shifts)) < count).factorise() or self.information
        own = Covariance.inverse_of(held).of_rows(Design.of(self.within.columns.T))
        once = self.weights if self.block.frequency is None else self.weights / self.block.frequency
        return np.array([own, self.variances(self.places)]) * once

    def sways(self, by_parameter: np.ndarray, by_level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimates x rows: how each moves with each row's score; and its classical variance, for a dispersion of one.

        `by_parameter` is its gradient with the effects following the parameters, and `by_level` with those held.
        """
        effects, coef = self.projection.solve(by_level, 1e-10), self.information.solve(by_parameter.T).T
        rows = np.ascontiguousarray(coef[:, : len(self.within.columns)] @ self.within.columns)
        for own, row in zip(effects, rows, strict=True):
            self.levels.add(own, row)
        return rows, np.vecdot(effects, by_level) + np.vecdot(coef, by_parameter)

    def confined(self, clusters: np.ndarray) -> list[np.ndarray]:
        """For each factor, marks the levels that lie within one cluster."""
        found = []
        for codes, size in zip(self.levels.codes, self.levels.sizes, strict=True):
            one = np.empty(size, clusters.dtype)
            one[codes] = clusters
            found.append(np.bincount(codes[one[codes] != clusters], minlength=size) == 0)
        return found


@dataclass(eq=False)
class WithinEstimate(Estimate):
    """Its effects are a part of the offset, and its working columns are those within them."""

    dummies: Dummies = field(kw_only=True)

    @property
    def objective(self) -> Likelihood | Joint:
        """The effects are parameters too, so orthogonal ancillary values stay apart even with no columns."""
        ancillary = self.likelihood.family.ancillary
        return self.likelihood if ancillary and ancillary.orthogonal else super().objective
