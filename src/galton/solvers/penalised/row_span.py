"""A ridge's optimum lies in the span of the rows. Outside it only the penalty acts, which rounding can hide.

So a ridge on dependent columns is solved on independent mixtures of them, which bear a plain ridge of their own.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from galton import plan
from galton.devices import on_host
from galton.errors import ConvergenceError
from galton.linalg.block import Block, stack
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.objectives.likelihood import Likelihood
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.conditioning import conditioned
from galton.solvers.penalised.descent import TOO_SLIGHT, goes_by_rows
from galton.sources.local import in_memory

SLIGHT = 1e-4  # of a column's own curvature: a ridge that the tolerance holds to few digits
LOST = 1e-7  # one that it may not hold at all
FAINT = 1e-9  # and one that even a Gram matrix holds to few
CLEAR = 1e-6  # the least pivot of the rows' inner products that is trusted, over the greatest
NOISE = 1e-12  # of the columns that a mixture is made of


@dataclass(frozen=True, eq=False)
class RowSpan:
    likelihood: Likelihood  # on the free columns, and then the mixtures
    n_free: int
    standardised: Callable[[np.ndarray], np.ndarray]  # from its columns x predictors, to the problem's

    @property
    def factors(self) -> np.ndarray:
        return 1.0 * (np.arange(self.likelihood.basis.layout.width) >= self.n_free)

    def lifted(self, coef: np.ndarray) -> np.ndarray:
        return self.standardised(coef.reshape(self.likelihood.family.n_predictors, -1).T).T.ravel()


def fits_every_row(problem: Standardised, ridge: Penalty, alpha: float, below: float = SLIGHT) -> bool:
    """Whether the columns whose ridge is next to nothing are as many as the rows."""
    is_slight = (problem.scales < np.inf) & (alpha * problem.runs(ridge.l2)[0] < below)
    return bool(problem.likelihood.totals.n_rows <= np.count_nonzero(is_slight))


def row_span(problem: Standardised, ridge: Penalty, alpha: float) -> RowSpan | None:
    """None where the columns do as well as they are. `alpha` is the least strength."""
    likelihood, l2, used = problem.likelihood, problem.runs(ridge.l2)[0], problem.scales < np.inf
    n_rows, is_faint = likelihood.totals.n_rows, used & (alpha * l2 < FAINT)
    if not l2[used].any() or goes_by_rows(problem, ridge):
        return None

    def hides_aliases() -> bool:
        return bool(l2[is_faint].any() and conditioned(likelihood.only(np.flatnonzero(is_faint))).basis.aliases)

    if not plan.spans_rows(n_rows, len(l2), likelihood.memory):
        is_lost = fits_every_row(problem, ridge, alpha, LOST)
        if is_lost or (plan.spans_rows(n_rows, int(is_faint.sum()), likelihood.memory) and hides_aliases()):
            raise ConvergenceError(TOO_SLIGHT)
        return None
    needed = fits_every_row(problem, ridge, alpha)
    if n_rows < len(l2) and (needed or plan.multiplies_rows(n_rows, problem.entries[0])) and _is_at_hand(likelihood):
        rows = stack(list(likelihood.source))
        if span := _by_inner_products(problem, rows, _Columns(_standardised(problem, rows), l2, used)):
            return span
    if needed or hides_aliases():
        return _by_reflections(problem, _Columns(_gram_root(problem), l2, used))
    return None


class _Columns:
    """The penalised ones lose their parts along the free ones, and are scaled to bear equal ridges."""

    def __init__(self, root: np.ndarray, l2: np.ndarray, used: np.ndarray) -> None:
        self.is_free, self.spread = used & (l2 == 0), np.where(used & (l2 > 0), l2, np.inf) ** -0.5
        self.free, self.penalised = root[:, self.is_free], root
        self.shares = np.linalg.pinv(self.free) @ root
        root -= self.free @ self.shares
        root *= self.spread

    def standardised(self, mixed: Callable[[np.ndarray], np.ndarray], coef: np.ndarray) -> np.ndarray:
        free, mixtures = np.split(coef, [len(self.shares)])
        whole = self.spread[:, None] * mixed(mixtures)
        whole[self.is_free] = free - self.shares @ whole
        return whole


def _by_inner_products(problem: Standardised, rows: Block, columns: _Columns) -> RowSpan | None:
    """Far quicker, but it squares the condition. None unless the rows are clearly independent."""
    whole, penalised, n_free = problem.likelihood, columns.penalised, len(columns.shares)
    products = penalised @ penalised.T
    factor, order, rank, _ = lapack.dpstrf(products, tol=CLEAR * products.diagonal().max(), lower=1)
    if not 0 < rank == len(rows) - n_free:
        return None
    factor, places = np.tril(factor[:, :rank]), np.argsort(order)

    def mixed(coef: np.ndarray) -> np.ndarray:
        pulls = solve_triangular(factor[:rank], coef, trans=1, lower=True)
        return penalised.T @ np.pad(pulls, ((0, n_free), (0, 0)))[places]

    dense = np.hstack([columns.free[:, int(whole.intercept) :], factor[places]])
    design = Design(Layout(whole.intercept, dense.shape[1]), dense)
    likelihood = whole.on_columns(in_memory([rows.with_design(design)]), design.layout)
    return RowSpan(likelihood, n_free, partial(columns.standardised, mixed))


def _by_reflections(problem: Standardised, columns: _Columns) -> RowSpan:
    """Sorting and pivoting keep the digits of small columns."""
    whole, n_free, order = problem.likelihood, len(columns.shares), np.argsort(-columns.spread, kind="stable")
    mixtures, triangle, _ = qr(columns.penalised[:, order].T, mode="economic", pivoting=True)
    mixtures, sizes = mixtures[np.argsort(order)], np.linalg.norm(triangle, axis=1) / np.sqrt(whole.totals.n_rows)
    mixtures = mixtures[:, sizes > NOISE * np.linalg.norm(mixtures * columns.spread[:, None], axis=0)]
    standardised, ones = partial(columns.standardised, mixtures.__matmul__), int(whole.intercept)
    stored = problem.stored(standardised(np.eye(n_free + mixtures.shape[1])).T)[ones:].T
    layout = Layout(whole.intercept, stored.shape[1])
    source = whole.source.map(lambda block: block.with_design(Design(layout, block.design.times(stored))))
    source = source.cache() if plan.holds_copy(whole.totals.n_rows * layout.width, whole.memory) else source
    return RowSpan(whole.on_columns(source, layout), n_free, standardised)


def _is_at_hand(likelihood: Likelihood) -> bool:
    return likelihood.source.in_memory and isinstance(next(iter(likelihood.source)).y, np.ndarray)


def _standardised(problem: Standardised, block: Block) -> np.ndarray:
    rows = block.design.to_array() - problem.centres
    rows /= problem.scales
    return rows


def _gram_root(problem: Standardised) -> np.ndarray:
    """Few rows with the Gram matrix of all of them, which isn't formed, since that would halve the digits."""

    def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        both = np.vstack([first, second])
        return np.asarray(np.linalg.qr(both, mode="r")) if len(both) > 2 * both.shape[1] else both

    source = problem.likelihood.source
    return np.array(source.reduce(lambda rows: on_host(np.linalg.qr(_standardised(problem, rows), mode="r")), merged))
