"""The mean loss as a function of coefficients on centred columns of unit spread. The columns stay as they are stored.

Coefficients are flat, with one run of columns for each linear predictor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton.families.family import Family
from galton.families.multinomial import Multinomial
from galton.linalg.basis import Basis
from galton.linalg.block import Block, stack
from galton.linalg.design import Design, Layout
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import Moments, shifted
from galton.objectives.objective import Point
from galton.sources.local import in_memory

ONE_BLOCK_CELLS = 1_000_000  # fewer are quicker without threads
CACHED_CELLS = 32_768  # of a family's temporary arrays
COMPILED_ENTRIES = 200_000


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
        runs[:, 0] += runs @ (self.shift + self.centres)
        return (runs * np.where(self.scales < np.inf, self.scales, 0.0)).ravel()

    def _pulled(self, sums: np.ndarray) -> np.ndarray:
        """From sums over rows for the stored columns, to means for the standardised ones."""
        runs = self.runs(sums)
        return ((runs - runs[:, :1] * self.centres) / (self.scales * self.likelihood.totals.weight)).reshape(sums.shape)

    def at(self, coefs: Sequence[np.ndarray]) -> list[Point]:
        """One pass serves several points for little more than the price of one."""
        family, totals = self.likelihood.family, self.likelihood.totals
        stored = self.stored(np.array(coefs))
        used = np.flatnonzero(stored.any(axis=0)) if len(self.scales) > 2000 else None
        if used is None or self.likelihood.basis.layout.n_sparse or len(used) > len(self.scales) / 16:
            used = None
        losses, scores = self.likelihood.source.reduce(partial(_summarise, family, stored, used))
        gradients = -self._pulled(scores).reshape(len(coefs), -1)
        return list(map(Point, coefs, ((losses - totals.saturated) / totals.weight).tolist(), gradients))

    def _shaped(self, coef: np.ndarray) -> np.ndarray:
        return self.likelihood.family.shaped(self.stored(coef).ravel())

    def score_size(self, coef: np.ndarray) -> float:
        """The root mean square of the rows' scores, which bounds every gradient."""
        squares = self.likelihood.source.reduce(partial(_squared_scores, self.likelihood.family, self._shaped(coef)))
        return float(np.sqrt(squares / self.likelihood.totals.weight))

    def curvature(self, coef: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        gram = likelihood.source.reduce(partial(_gram, likelihood.family, self._shaped(coef)))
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
        likelihood, family, shaped = self.likelihood, self.likelihood.family, self._shaped(coef)
        pairs = likelihood.source.map(lambda block: (block, _row_curvature(family, shaped, block)))
        pairs = pairs.cache() if self._is_stored else pairs
        total = pairs.reduce(
            lambda pair: pair[0].total(family.variance(pair[1]).mean(1) if shaped.ndim > 1 else pair[1])
        )

        def product(vector: np.ndarray) -> np.ndarray:
            return self._pulled(pairs.reduce(partial(_bend, self._shaped(vector))).T.ravel())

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
        stored = likelihood.basis.layout.stored[columns]
        layout, dense, sparse = _compact_layout(likelihood.basis.layout, stored)
        source = likelihood.source.map(partial(_compact, layout, dense, sparse)).cache()
        if source.in_memory and likelihood.totals.n_rows * (len(columns) + 8) <= ONE_BLOCK_CELLS:
            source = in_memory([stack(list(source))])
        part = replace(likelihood, source=source, basis=Basis.plain(layout))
        return Standardised(part, self.shift[columns], self.centres[columns], self.scales[columns])


def _compact_layout(layout: Layout, stored: np.ndarray) -> tuple[Layout, np.ndarray, np.ndarray]:
    ordered, end = np.sort(stored), layout.ones + layout.n_dense
    dense, sparse = ordered[(ordered >= layout.ones) & (ordered < end)] - layout.ones, ordered[ordered >= end] - end
    take = None if np.array_equal(ordered, stored) else np.searchsorted(ordered, stored)
    return Layout(layout.ones, len(dense), len(sparse), 0, take, layout.indicators), dense, sparse


def _compact(layout: Layout, dense: np.ndarray, sparse: np.ndarray, block: Block) -> Block:
    design = block.design
    return block.with_design(
        Design(layout, _columns(design.dense, dense), design.sparse[:, sparse] if len(sparse) else None)
    )


def _columns(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix.take(columns, axis=1) if matrix.flags.c_contiguous else matrix[:, columns]


def predictors(block: Block, runs: np.ndarray, used: np.ndarray | None = None) -> np.ndarray:
    """Runs x rows. Given `used`, only those columns have coefficients."""
    design = block.design
    if used is not None:
        used = np.union1d(used, [0])
        layout, dense, sparse = _compact_layout(design.layout, design.layout.stored[used])
        design, runs = _compact(layout, dense, sparse, block).design, runs[:, used]
    eta = design.times(runs[0])[None] if len(runs) == 1 else np.ascontiguousarray(design.times(runs.T).T)
    if block.offset is not None:
        eta += block.offset
    return eta


def _summarise(
    family: Family, runs: np.ndarray, used: np.ndarray | None, block: Block
) -> tuple[np.ndarray, np.ndarray]:
    scores = predictors(block, runs, used)  # each predictor is overwritten by its score
    losses = np.zeros(len(runs) // family.n_predictors)
    if isinstance(family, Multinomial):
        for at, eta in enumerate(np.split(scores, len(losses))):
            loss, eta.T[:], _ = family.terms(block.y, eta.T, None)
            losses[at] = block.total(loss)
    else:
        step = CACHED_CELLS // len(runs)
        for rows in (slice(first, first + step) for first in range(0, len(block), step)):
            loss, scores[:, rows], _ = family.terms(block.y[rows], scores[:, rows], None)
            losses += loss.sum(axis=1) if block.weights is None else loss @ block.weights[rows]
    if block.weights is not None:
        scores *= block.weights
    return losses, block.design.transposed_times(scores[0] if len(runs) == 1 else scores.T).T.reshape(len(runs), -1)


def _squared_scores(family: Family, coef: np.ndarray, block: Block) -> float:
    return float(block.weighted(np.square(family.terms(block.y, block.predictor(coef), None)[1])).sum())


def _row_curvature(family: Family, coef: np.ndarray, block: Block) -> np.ndarray:
    """Observed, but kept positive. For a multinomial, the probabilities."""
    eta = block.predictor(coef)
    expected = family.terms(block.y, eta, "expected")[2]
    observed = expected if family.canonical else family.terms(block.y, eta, "observed")[2]
    assert expected is not None and observed is not None
    return expected if family.canonical else np.maximum(observed, 0.01 * expected)


def _gram(family: Family, coef: np.ndarray, block: Block) -> np.ndarray:
    return family.gram(block, _row_curvature(family, coef, block)).matrix


def _bend(vector: np.ndarray, pair: tuple[Block, np.ndarray]) -> np.ndarray:
    block, curvature = pair
    design, layout = block.design, block.design.layout
    if vector.ndim > 1:
        moves = design.times(vector)
        moves -= np.einsum("nk,nk->n", moves, curvature)[:, None]
        return design.transposed_times(block.weighted(curvature * moves))
    if design.sparse is None or len(design.sparse.data) < COMPILED_ENTRIES:
        return design.transposed_times(block.weighted(curvature * design.times(vector)))
    from galton.objectives.sparse_curvature import bend_rows

    front, sparse = Design(Layout(layout.ones, layout.n_dense), design.dense), design.sparse
    end, stored, product = front.layout.width, layout.spread(vector), np.zeros(layout.n_stored)
    rows = front.times(stored[:end])
    bend_rows(sparse.indptr, sparse.indices, sparse.data, block.weighted(curvature), stored[end:], rows, product[end:])
    product[:end] = front.transposed_times(rows)
    return product if layout.take is None else product[layout.take]
