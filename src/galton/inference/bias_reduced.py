"""Bell and McCaffrey's CR2 covariance, with Satterthwaite's degrees of freedom and Tipton and Pustejovsky's joint test.

Each cluster's residuals are stretched until, under a working model, they vary as much as its errors do. As in R's
clubSandwich, the working variances are equal for least squares, and otherwise the family's own. The residuals'
covariance is then a diagonal plus U C U', where U is narrow, so no matrix has a large cluster's rows on both sides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, singledispatch
from itertools import pairwise, starmap

import numpy as np

from galton.errors import DataError
from galton.inference.sandwich import PINNED, bread, require_clusters, summed
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.solvers.estimate import Estimate

MOST_CELLS = 10**8
MOST_COEFFICIENTS = 1_500
FEW_ROWS = 200  # in a cluster, for which a dense eigendecomposition is quickest


@dataclass(frozen=True, eq=False)
class Span:
    """Of the model, in columns that are orthonormal under its information's weights."""

    shared: np.ndarray | None = None  # rows x columns, if they are not just the whitened design
    local: Callable[[np.ndarray], np.ndarray] | None = None  # more of them, that are zero outside these rows' cluster


@singledispatch
def spanned(estimate: Estimate) -> Span:
    require_room(estimate.likelihood.totals.n_rows, estimate.likelihood.width)
    return Span()


def require_room(n_rows: int, width: int, besides: str = "") -> None:
    if width > MOST_COEFFICIENTS or n_rows * width > MOST_CELLS:
        raise DataError(
            f'cov="CR2" holds the design in memory, and is limited to {MOST_COEFFICIENTS:,} coefficients{besides} and '
            f"{MOST_CELLS:,} cells. Leave cov out for the usual clustered errors."
        )


@dataclass(frozen=True, eq=False)
class BiasReduced:
    """Rows are sorted by cluster. Combinations are of the working coefficients, one in each row."""

    root: np.ndarray  # of the bread
    clusters: np.ndarray
    residuals: np.ndarray
    variances: np.ndarray
    narrow: np.ndarray  # U
    core: np.ndarray  # C
    influence: np.ndarray  # of each stretched residual on the whitened coefficients

    @staticmethod
    def of(estimate: Estimate, name: str) -> BiasReduced:
        likelihood, span, inverse = estimate.likelihood, spanned(estimate), bread(estimate)
        root = inverse.root
        if inverse.extra is not None:
            root = np.hstack([root, np.diag(np.sqrt(inverse.extra))[:, inverse.extra > 0]])
        keys, *rows = map(np.concatenate, zip(*likelihood.blocks.gather(partial(_rows, estimate, root)), strict=True))
        order = np.argsort(keys, kind="stable")
        slopes, lengths, residuals, weights = (values[order] for values in rows)
        _, clusters, sizes = np.unique(keys[order], return_inverse=True, return_counts=True)
        require_clusters(len(sizes), name)
        weighted, lengths = slopes * weights[:, None], lengths[:, None]
        shared = slopes if span.shared is None else span.shared[order] * lengths
        if not likelihood.family.least_squares:  # the bread is a small step behind, which would blur null directions
            values, vectors = np.linalg.eigh(shared.T @ (shared * weights[:, None]))
            shared = shared @ (vectors / np.sqrt(values))
        variances, narrow, core = 1 / weights, shared, -np.eye(shared.shape[1])
        if equal := bool(likelihood.family.least_squares and np.ptp(weights)):
            variances, narrow = np.ones(len(weights)), np.hstack([shared, pulled := shared * weights[:, None]])
            core = np.block([[pulled.T @ pulled, core], [core, 0 * core]])
        for own in starmap(slice, pairwise([0, *np.cumsum(sizes).tolist()])):
            if span.local is None:
                weighted[own] = _stretched(weighted[own], variances[own], narrow[own], core)
                continue
            local = span.local(order[own]) * lengths[own]
            pulled = local * weights[own, None]
            found = _stretched(weighted[own], variances[own], *_widened(narrow[own], core, local, pulled, equal))
            weighted[own] = found - pulled @ (local.T @ found)  # which no residual sees, so `df` needn't know of them
        return BiasReduced(root, clusters, residuals, variances, narrow, core, weighted)

    @property
    def n_clusters(self) -> int:
        return int(self.clusters[-1]) + 1

    def _by_cluster(self, factors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.asarray(summed(self.clusters, self.n_clusters, factors, rows))

    def covariance(self, floor: float) -> Covariance:
        _, sizes, directions = np.linalg.svd(self._by_cluster(self.residuals, self.influence), full_matrices=False)
        return Covariance(self.root @ (directions.T * np.where(sizes**2 > floor, sizes, 0.0)))

    def df(self, combinations: np.ndarray) -> float:
        """Of the Wishart that varies as much as their estimated covariance does. For one, Satterthwaite's."""
        pulls, size = self.influence @ (combinations @ self.root).T, len(combinations)
        own = np.array([self._by_cluster(pull * self.variances, pulls) for pull in pulls.T])  # s, cluster, t
        loads = np.array([self._by_cluster(pull, self.narrow) for pull in pulls.T])  # s, cluster, column of U
        shared = (loads @ self.core).swapaxes(0, 1) @ loads.transpose(1, 2, 0)  # cluster, s, t
        own = own.swapaxes(0, 1) + shared
        values, vectors = np.linalg.eigh(own.sum(axis=0) / np.outer(*[lengths := np.linalg.norm(pulls, axis=0)] * 2))
        if not values[0] > 1e-12 * self.variances.min():
            return np.nan
        white = vectors / np.sqrt(values) / lengths[:, None]
        own, shared, loads = white.T @ own @ white, white.T @ shared @ white, np.tensordot(white.T, loads, 1)
        spread = _wishart_spread(own) - _wishart_spread(shared) + _spread_of_pairs(loads, self.core)
        return size * (size + 1) / spread


def _rows(estimate: Estimate, root: np.ndarray, block: Block) -> tuple[np.ndarray, ...]:
    """Clusters; the means' slopes in the whitened coefficients, and in the predictor; residuals; one copy's weights.

    Copies of a row are stretched alike, so they act as one row that is the root of their number times as long.
    """
    assert block.clusters is not None
    family, eta = estimate.likelihood.family, block.predictor(estimate.working)
    mean, length = family.valid_mean(eta), 1.0 if block.frequency is None else np.sqrt(block.frequency)
    slope = family.link.derivative(eta) * length
    weights = block.weighted_once(1 / np.maximum(family.variance(mean), 1e-100))
    return block.clusters[:, 0], block.design.times(root) * slope[:, None], slope, (block.y - mean) * length, weights


def _widened(
    narrow: np.ndarray, core: np.ndarray, local: np.ndarray, pulled: np.ndarray, equal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One cluster's U and C, with its own columns too. `equal` says that the working variances ignore the weights."""
    more = np.hstack([local, pulled]) if equal else local
    old, count = len(core), local.shape[1]
    wider = np.pad(core, (0, more.shape[1]))
    wider[old:, old:] = -np.eye(count) if not equal else np.kron([[0, -1], [-1, 0]], np.eye(count))
    if equal:
        own = slice(old, old + count)
        wider[own, own], wider[own, : old // 2] = pulled.T @ pulled, pulled.T @ narrow[:, old // 2 :]
        wider[: old // 2, own] = wider[own, : old // 2].T
    return np.hstack([narrow, more]), wider


def _wishart_spread(blocks: np.ndarray) -> float:
    return float(np.vdot(blocks, blocks.swapaxes(1, 2)) + np.square(blocks.trace(axis1=1, axis2=2)).sum())


def _spread_of_pairs(loads: np.ndarray, core: np.ndarray) -> float:
    """The same sum over every pair of clusters, without forming the pairs."""
    total = 0.0
    for load in loads:
        moments = load.T @ loads  # for each other combination, columns x columns
        turned = core @ moments @ core
        total += np.vdot(turned, moments + moments.swapaxes(1, 2))
    return float(total)


def _stretched(columns: np.ndarray, variances: np.ndarray, narrow: np.ndarray, core: np.ndarray) -> np.ndarray:
    """D (D (V + U C U') D)^(-1/2) D times the columns, where D² = V. No residual lies along a null direction."""
    scale = np.sqrt(variances / variances.max())[:, None]
    diagonal, outer, columns = scale[:, 0] ** 4, narrow * scale / np.sqrt(variances.max()), columns * scale
    if len(columns) <= FEW_ROWS:
        return scale * _inverse_root(np.diag(diagonal) + outer @ core @ outer.T, columns, diagonal)
    if np.ptp(diagonal):
        return scale * _inverse_root_by_quadrature(diagonal, outer, columns)
    basis, upper = np.linalg.qr(outer)
    inside, ones = basis.T @ columns, np.ones(len(upper))
    return columns + basis @ (_inverse_root(np.diag(ones) + upper @ core @ upper.T, inside, ones) - inside)


def _inverse_root(matrix: np.ndarray, columns: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """A direction is null if next to nothing is left of what the diagonal gave it."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > np.maximum(PINNED * (diagonal @ np.square(vectors)), 1e-15)
    return (vectors[:, kept] / np.sqrt(values[kept])) @ (vectors[:, kept].T @ columns)


def _inverse_root_by_quadrature(diagonal: np.ndarray, outer: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For B = diag - outer outer', as 2/π times the integral of (B + t²)⁻¹ dt, by the trapezoid rule in log t.

    Each node is one of Woodbury's solves. Null directions are first given an eigenvalue of one.
    """
    lengths = np.sqrt(diagonal)[:, None]
    left, sizes, _ = np.linalg.svd(outer / lengths, full_matrices=False)
    pinned, used = sizes**2 > 1 - PINNED, sizes > 1e-8
    null = np.linalg.qr(left[:, pinned] / lengths)[0]
    narrow = np.hstack([(left * sizes * lengths)[:, used], null])
    signs = np.diag(np.repeat([-1.0, 1.0], [np.count_nonzero(used), null.shape[1]]))
    lowest = max(diagonal.min() * (1 - sizes[~pinned].max(initial=0.0) ** 2), 1e-24)
    total, step = np.zeros_like(columns), 0.5
    for node in np.exp(np.arange(np.log(lowest) / 2 - 20, 20, step)):
        inverse = (1 / (diagonal + node * node))[:, None]
        scaled = narrow * inverse
        total += node * (columns * inverse - scaled @ np.linalg.solve(signs + narrow.T @ scaled, scaled.T @ columns))
    return total * (2 * step / np.pi)
