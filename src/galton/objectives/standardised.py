"""The mean loss as a function of coefficients on centred columns of unit spread. The columns stay as they are stored.

Coefficients are flat, with one run of columns for each linear predictor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton import plan
from galton.families.family import Family
from galton.linalg.basis import Basis
from galton.linalg.block import stack
from galton.linalg.rows import mean_diagonal
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import Moments, shifted
from galton.objectives.objective import Point
from galton.sources.local import in_memory


@dataclass(frozen=True, eq=False)
class Standardised:
    likelihood: Likelihood  # on columns less `shift`
    shift: np.ndarray
    centres: np.ndarray  # these two are zero without an intercept, and for it
    scales: np.ndarray  # infinite for a column that is to keep a coefficient of zero

    @staticmethod
    def of(likelihood: Likelihood, moments: Moments) -> Standardised:
        if not likelihood.intercept:
            zeros, sizes = np.zeros_like(moments.means), np.hypot(moments.means, moments.deviations)
            return Standardised(likelihood, zeros, zeros, np.where(sizes > 0, sizes, np.inf))
        centres, scales = moments.remainders.copy(), np.where(moments.deviations > 0, moments.deviations, np.inf)
        centres[0], scales[0] = 0.0, 1.0
        shift = np.where(scales < np.inf, moments.shift, 0.0)
        return Standardised(shifted(likelihood, shift), shift, centres, scales)

    @property
    def width(self) -> int:
        return self.likelihood.width

    def with_family(self, family: Family) -> Standardised:
        return replace(self, likelihood=self.likelihood.with_family(family))

    def runs(self, coef: np.ndarray) -> np.ndarray:
        return coef.reshape(-1, len(self.scales))

    def stored(self, coef: np.ndarray) -> np.ndarray:
        """Predictors x columns, for the blocks of `likelihood`."""
        runs = self.runs(coef) / self.scales
        runs[:, 0] -= runs @ self.centres
        return runs

    def original(self, coef: np.ndarray) -> np.ndarray:
        runs = self.stored(coef)
        runs[:, 0] -= runs @ self.shift
        return runs.reshape(coef.shape) + 0.0  # no negative zeros

    def working(self, original: np.ndarray) -> np.ndarray:
        runs = self.runs(original).copy()
        runs[:, 0] += runs @ self.shift
        return self.from_stored(runs)

    def from_stored(self, stored: np.ndarray) -> np.ndarray:
        runs = self.runs(stored).copy()
        runs[:, 0] += runs @ self.centres
        return (runs * np.where(self.scales < np.inf, self.scales, 0.0)).ravel()

    def _pulled(self, sums: np.ndarray) -> np.ndarray:
        """From sums over rows for the stored columns, to means for the standardised ones."""
        runs = self.runs(sums)
        return ((runs - runs[:, :1] * self.centres) / (self.scales * self.likelihood.totals.weight)).reshape(sums.shape)

    def at(self, coefs: Sequence[np.ndarray]) -> list[Point]:
        """One pass serves several points for little more than the price of one."""
        likelihood, totals = self.likelihood, self.likelihood.totals
        stored = self.stored(np.array(coefs)).reshape(len(coefs), -1, len(self.scales))
        losses, scores = likelihood.source.reduce(partial(likelihood.kernel.evaluate_many, stored))
        gradients = -self._pulled(scores).reshape(len(coefs), -1)
        return list(map(Point, coefs, ((losses - totals.saturated) / totals.weight).tolist(), gradients))

    def _shaped(self, coef: np.ndarray) -> np.ndarray:
        return self.likelihood.family.shaped(self.stored(coef).ravel())

    def score_size(self, coef: np.ndarray) -> float:
        """The root mean square of the rows' scores, which bounds every gradient."""
        derivatives, shaped = self.likelihood.family.derivatives, self._shaped(coef)
        squares = self.likelihood.source.reduce(
            lambda block: block.weighted(np.square(derivatives(block.y, block.predictor(shaped), None)[1])).sum()
        )
        return float(np.sqrt(squares / self.likelihood.totals.weight))

    def curvature(self, coef: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        gram = likelihood.source.reduce(partial(likelihood.kernel.curvature, self._shaped(coef))).reduced()
        width, n_runs = len(self.scales), likelihood.family.n_predictors
        blocks, inverse = gram.reshape(n_runs, width, n_runs, width), np.tile(1 / self.scales, n_runs)
        blocks -= blocks[:, :, :, :1] * self.centres
        blocks -= blocks[:, :1] * self.centres[:, None, None]
        gram = blocks.reshape(self.width, self.width)
        gram *= inverse
        gram *= inverse[:, None] / likelihood.totals.weight
        return gram

    @property
    def curvature_rounding(self) -> float:
        """Columns are centred only after they are multiplied."""
        return 1e-15 * (1 + float(np.square(self.centres / self.scales).max()))

    def curvature_product(self, coef: np.ndarray) -> tuple[Callable[[np.ndarray], np.ndarray], float]:
        """Multiplication by the curvature without forming it, and the typical size of its diagonal."""
        likelihood, kernel, shaped = self.likelihood, self.likelihood.kernel, self._shaped(coef)
        pairs = likelihood.source.map(lambda block: (block, kernel.hessian(shaped, block)))
        pairs = pairs.cache() if self._is_stored else pairs
        total = pairs.reduce(lambda pair: pair[0].total(mean_diagonal(pair[1])))

        def product(vector: np.ndarray) -> np.ndarray:
            return self._pulled(pairs.reduce(partial(kernel.curvature_times, self._shaped(vector))).T.ravel())

        return product, total / likelihood.totals.weight

    @cached_property
    def _is_stored(self) -> bool:
        """Whether blocks are views of memory, so that holding on to them costs nothing."""
        source = self.likelihood.source
        if not source.in_memory:
            return False
        first, again = (next(iter(source)).design for _ in range(2))
        return first is again or np.may_share_memory(first.dense, again.dense)

    @cached_property
    def entries(self) -> tuple[int, float]:
        """How many dense values a row holds, and how many sparse ones."""
        layout, likelihood = self.likelihood.basis.layout, self.likelihood
        count = likelihood.source.reduce(lambda block: len(block.design.sparse.data)) if layout.n_sparse else 0
        return layout.ones + layout.n_dense, count / likelihood.totals.n_rows

    def places(self, columns: np.ndarray) -> np.ndarray:
        return (np.arange(0, self.width, len(self.scales))[:, None] + columns).ravel()

    def only(self, columns: np.ndarray) -> Standardised:
        """A compact copy of some columns, which must include any intercept."""
        likelihood = self.likelihood
        source = likelihood.source.map(lambda block: block.with_design(block.design.compact(columns))).cache()
        if source.in_memory and plan.in_one_block(likelihood.totals.n_rows, len(columns)):
            source = in_memory([stack(list(source))])
        part = replace(likelihood, source=source, basis=Basis.plain(likelihood.basis.layout.compact(columns)[0]))
        return Standardised(part, self.shift[columns], self.centres[columns], self.scales[columns])
