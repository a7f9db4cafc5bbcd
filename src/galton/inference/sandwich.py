"""Heteroskedasticity-consistent and clustered covariances, as R's sandwich package defines them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np

from galton.devices import OnDevice, on_host
from galton.errors import DataError
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Curvature, Factorisation
from galton.linalg.design import Design, csr, transposed
from galton.linalg.rows import Outer
from galton.solvers.estimate import Estimate
from galton.sources.source import Source

PINNED = 1e-9  # a leverage this close to one is one
ROUNDING = 1e-11  # a robust variance under this share of the classical one is zero
Sums = tuple[np.ndarray, Any]  # cluster keys, and each one's summed score as a row of a dense or CSR matrix


@dataclass(frozen=True, eq=False)
class Robust:
    covariance: Covariance
    counts: tuple[int, ...] = ()  # of clusters, each way
    unseen: Covariance | None = None  # the part of the bread that rests on rows with no residual


def bread(estimate: Estimate) -> Covariance:
    """The inverse of the expected information, in the working basis."""
    assert estimate.information is not None
    return Covariance.inverse_of(estimate.information)


def negligible(estimate: Estimate) -> float:
    """The multiple of the bread below which a variance is only rounding error."""
    return ROUNDING * 2 * estimate.loss / estimate.likelihood.totals.n_obs


def leverages(estimate: Estimate) -> Callable[[Block], np.ndarray]:
    """Of one copy of each row, with any ancillary values held."""
    assert estimate.information is not None
    held = estimate.information.curvature.select(np.arange(len(estimate.parameters)) < len(estimate.working))
    factor = held.factorise() if estimate.is_joint else None
    inverse, family = Covariance.inverse_of(factor or estimate.information), estimate.likelihood.family

    def of(block: Block) -> np.ndarray:
        weight = family.working_weights(block.y, block.predictor(estimate.working))
        return block.weighted_once(weight) * inverse.of_rows(block.design)

    return of


class Leveraged(NamedTuple):
    block: Block
    of_columns: np.ndarray
    of_effects: np.ndarray | float = 0.0  # absorbed ones


@singledispatch
def leveraged(estimate: Estimate) -> Source[Leveraged]:
    """The working blocks, beside their leverages."""
    of = leverages(estimate)
    return estimate.likelihood.blocks.map(lambda block: Leveraged(block, of(block)))


def row_scores(estimate: Estimate, block: Block) -> np.ndarray:
    """A column for each linear predictor, and then for each ancillary value among the parameters."""
    family = estimate.likelihood.family
    eta = block.predictor(family.shaped(estimate.working))
    scores = family.derivatives(block.y, eta, None)[1].reshape(len(block), family.n_predictors + family.n_submodels)
    if family.ancillary and estimate.is_joint:
        scores = np.hstack([scores, family.ancillary.ancillary_derivatives(block, eta, None)[0]])
    return block.weighted(scores)


def outer_scores(estimate: Estimate, block: Block, scores: np.ndarray) -> Curvature:
    """The sum over rows of each row's gradient times itself."""
    family, design = estimate.likelihood.family, block.design
    own, rest = np.split(scores, [size := family.n_predictors + family.n_submodels], axis=1)
    gram = design.gram(np.square(own[:, 0])) if size == 1 else Outer(size, own).curvature(Block(design, block.y))
    across = rest * own if size == 1 else own[:, :, None] * rest[:, None]
    return gram.extended(design.pulled(across), on_host(rest.T @ rest)) if rest.shape[1] else gram


def _residual_df(estimate: Estimate, name: str, n_units: int) -> int:
    likelihood, n_units = estimate.likelihood, n_units + estimate.n_binding
    if (df := n_units - likelihood.width - likelihood.family.lead - likelihood.n_effects) <= 0:
        raise DataError(f"{name} standard errors are undefined: the model leaves no residual degrees of freedom.")
    return df


@dataclass(frozen=True, eq=False)
class Meat:
    """A sum of rows' outer scores, and of groups'. A large factor's own block of it is dense, and is never formed."""

    rows: Curvature | None = None
    groups: tuple[tuple[Any, np.ndarray], ...] = ()  # their summed scores, and a factor for each

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros(vectors.shape) if self.rows is None else self.rows @ vectors
        for sums, factors in self.groups:
            scaled = sums.T * factors
            product += (scaled @ sums) @ vectors if len(vectors) <= vectors.shape[1] else scaled @ (sums @ vectors)
        return product

    def diagonal(self) -> Any:
        own = 0.0 if self.rows is None else self.rows.diagonal()
        return sum((factors @ (sums * sums) for sums, factors in self.groups), own)


def sandwich(estimate: Estimate, meat: Meat, inflation: float = 1.0, rank: int | None = None) -> Robust:
    """Between two slices of bread. `rank` bounds that of a meat which can't be negative."""
    assert estimate.information is not None
    (root, extra), floor = estimate.information.inverse(), negligible(estimate)
    product = meat @ root
    if estimate.prior is not None:  # which allows for the bias of smoothing
        product, rank = product + estimate.prior[:, None] * root / inflation, None
    values, vectors = np.linalg.eigh(root.T @ product)
    values[np.abs(values) <= max(1e-14 * np.abs(values).max(initial=0.0), floor)] = 0.0
    if rank is not None:
        values = np.maximum(values, 0.0)
        values[:-rank] = 0.0
    signs = np.where(values < 0, -1.0, 1.0) if (values < 0).any() else None
    covariance = Covariance(root @ (vectors * np.sqrt(inflation * np.abs(values))), None, signs)
    unseen = Covariance(root @ vectors[:, values <= 0])
    if extra is not None:
        own = extra * meat.diagonal()
        covariance.extra, covariance.inexact = inflation * extra * (own + 2 * np.vecdot(product, root)), extra > 0
        covariance.exact, unseen.extra = (
            partial(_between, estimate.information, meat, inflation),
            extra * (own <= floor),
        )
    blind = meat.rows is not None and (extra is not None or unseen.root.size)  # where rows have no residual
    return Robust(covariance, unseen=unseen if blind else None)


def _between(information: Factorisation, meat: Meat, inflation: float, combinations: np.ndarray) -> np.ndarray:
    n_ancillary = len(information.curvature.diagonal()) - combinations.shape[1]
    sliced = information.solve(np.pad(combinations, ((0, 0), (0, n_ancillary))).T)
    return inflation * sliced.T @ (meat @ sliced)


def heteroskedastic(estimate: Estimate, kind: str) -> Robust:
    likelihood, exponent = estimate.likelihood, {"HC2": 0.5, "HC3": 1.0}.get(kind, 0.0)

    def summarise(block: Block, own: np.ndarray | None = None, effects: Any = 0.0) -> tuple[Curvature, int, int]:
        (block, scores), n_pinned = likelihood.family.independent(block, row_scores(estimate, block)), 0
        if block.frequency is not None:  # the copies' squares add up, and not the copies
            scores = scores / np.sqrt(block.frequency)[:, None]
        if own is not None:  # a row that absorbed effects fit exactly has no bearing on the coefficients
            room = np.where(effects > 1 - PINNED, 1.0, 1 - own - effects)
            scores, n_pinned = scores / (room**exponent)[:, None], int(np.count_nonzero(room < PINNED))
        return outer_scores(estimate, block, scores), n_pinned, block.n_obs

    gram, n_pinned, n_units = (
        leveraged(estimate).reduce(lambda rows: summarise(*rows)) if exponent else likelihood.blocks.reduce(summarise)
    )
    if n_pinned:
        raise DataError(
            f"{kind} is undefined here: {n_pinned:,} {'row has' if n_pinned == 1 else 'rows have'} a leverage of one, "
            "as when a level occurs only once. Use HC0 or HC1, or leave those rows out (see influence())."
        )
    inflation = n_units / _residual_df(estimate, kind, n_units)
    return sandwich(estimate, Meat(gram), inflation if kind == "HC1" else 1.0, n_units)


def clustered(estimate: Estimate, names: Sequence[str]) -> Robust:
    """Two ways are first + second - intersection. With absorbed effects, the fewer clusters scale all, as in fixest."""
    likelihood, parts, counts = estimate.likelihood, [], []
    for ways, sign in [((0,), 1)] if len(names) == 1 else [((0,), 1), ((1,), 1), ((0, 1), -1)]:
        keys, sums = cluster_sums(estimate, partial(cluster_keys, ways))
        require_clusters(count := len(keys), names[ways[0]])
        parts.append((sums, sign))
        counts.append(count)
    sizes, n_obs = [min(counts)] * len(counts) if likelihood.n_effects > 0 else counts, likelihood.totals.n_obs
    groups = [(sums, np.full(sums.shape[0], sign * n / (n - 1))) for (sums, sign), n in zip(parts, sizes, strict=True)]
    inflation = (n_obs - 1) / (_residual_df(estimate, "Clustered", n_obs) + likelihood.n_nested)
    rank, inflation = counts[0] - 1 if len(names) == 1 else None, inflation if likelihood.family.least_squares else 1.0
    return replace(sandwich(estimate, Meat(None, tuple(groups)), inflation, rank), counts=tuple(counts[:2]))


def require_clusters(count: int, name: str) -> None:
    if count < 2:
        raise DataError(f"Clustered standard errors need at least two clusters, but {name} has only one.")


def cluster_keys(ways: tuple[int, ...], block: Block) -> np.ndarray:
    assert block.clusters is not None
    keys = block.clusters[:, ways[0]].astype(np.int64)
    return keys if len(ways) == 1 else (keys << 32) | block.clusters[:, ways[1]]


def cluster_sums(estimate: Estimate, keys_of: Callable[[Block], np.ndarray]) -> Sums:
    family = estimate.likelihood.family

    def summarise(block: Block) -> list[Sums]:
        from scipy import sparse

        distinct, places = _distinct(keys_of(block))
        design, scores = block.design, row_scores(estimate, block)
        runs, rest = scores[:, : (end := family.n_predictors + family.n_submodels)], scores[:, end:]
        parts = [_summed_design(places, len(distinct), score, design.feeding(at)) for at, score in enumerate(runs.T)]
        parts += [np.bincount(places, score, len(distinct))[:, None] for score in rest.T]
        return [(distinct, np.hstack(parts) if design.sparse is None else sparse.hstack(parts, format="csr"))]

    return _compact(estimate.likelihood.blocks.reduce(summarise, _merge_sums))


def sums_by_cluster(
    blocks: Source[Block], keys_of: Callable[[Block], np.ndarray], values: Callable[[Block], np.ndarray]
) -> np.ndarray:
    """Clusters x columns."""

    def summarise(block: Block) -> list[Sums]:
        distinct, places = _distinct(keys_of(block))
        return [(distinct, summed(places, len(distinct), np.ones(len(block)), values(block)))]

    return np.asarray(_compact(blocks.reduce(summarise, _merge_sums))[1])


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, without sorting where the keys are small."""
    if isinstance(keys, OnDevice) or not len(keys) or keys.max() - (least := keys.min()) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys := keys - least) > 0
    return np.flatnonzero(present) + least, keys if present.all() else (np.cumsum(present) - 1).take(keys)


def _summed_design(places: np.ndarray, n_places: int, weights: np.ndarray, design: Design) -> Any:
    """Summed as it is stored, and only then laid out as a plain matrix."""
    add_up = partial(summed, places, n_places, weights)
    if design.dense.shape[1] in (1, 2, 3) and not design.dense.flags.c_contiguous:  # SciPy would copy it first
        dense = np.column_stack([np.bincount(places, weights * column, n_places) for column in design.dense.T])
    else:
        dense = add_up(design.dense)
    if design.layout.ones:
        dense = np.column_stack([np.bincount(places, weights, n_places), dense])
    layout = replace(design.layout, ones=False, n_dense=dense.shape[1])
    if design.sparse is None:
        return Design(layout, dense).to_array()
    return Design(layout, dense, add_up(design.sparse).tocsr()).to_csr()


def summed(places: np.ndarray, n_places: int, weights: np.ndarray, rows: Any) -> Any:
    if isinstance(rows, OnDevice):
        from galton.devices.functions import sums_by

        return sums_by(places, n_places, weights[:, None] * rows)
    return transposed(csr(np.ascontiguousarray(weights), places, np.arange(len(places) + 1), n_places)) @ rows


def _merge_sums(left: list[Sums], right: list[Sums]) -> list[Sums]:
    """Clusters span blocks. Compacting only when the backlog has doubled keeps the work linear."""
    left += right
    return [_compact(left)] if sum(len(keys) for keys, _ in left) > 3 * len(left[0][0]) + 100_000 else left


def _compact(pending: list[Sums]) -> Sums:
    if len(pending) == 1:
        return pending[0]
    from scipy import sparse

    keys, parts = zip(*pending, strict=True)
    distinct, places = _distinct(np.concatenate(keys))
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    return distinct, summed(places, len(distinct), np.ones(len(places)), rows)
