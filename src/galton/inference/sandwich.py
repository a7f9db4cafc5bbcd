"""Heteroskedasticity-consistent and clustered covariances, as R's sandwich package defines them.

With `along`, which is the bread times some combinations of coefficients, each gives the covariance of those alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.design import Design, csr
from galton.linalg.gram import Gram
from galton.objectives.likelihood import Likelihood
from galton.solvers.estimate import Estimate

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


def leverages(estimate: Estimate, inverse: Covariance, block: Block) -> np.ndarray:
    """Of one copy of each row."""
    weight = estimate.likelihood.family.terms(block.y, block.predictor(estimate.working), "expected")[2]
    assert weight is not None
    return block.weighted_once(weight) * inverse.of_rows(block.design)


def row_scores(estimate: Estimate, block: Block) -> np.ndarray:
    family = estimate.likelihood.family
    return block.weighted(family.terms(block.y, block.predictor(family.shaped(estimate.working)), None)[1])


def _residual_df(likelihood: Likelihood, name: str) -> int:
    if (df := likelihood.totals.n_obs - likelihood.width) <= 0:
        raise DataError(f"{name} standard errors are undefined: the model leaves no residual degrees of freedom.")
    return df


def seen_along(design: Design, along: np.ndarray | None) -> Design:
    return design if along is None else Design.of(design.times(along))


@dataclass(frozen=True, eq=False)
class Slices:
    """The bread B = root root' + diag(extra), which goes on both sides of a meat M.

    A large factor's own block of M is dense, and must never be formed, so a meat is M root beside M's diagonal.
    """

    bread: Covariance
    floor: float

    @staticmethod
    def of(estimate: Estimate, along: np.ndarray | None) -> Slices:
        if along is None:
            return Slices(bread(estimate), negligible(estimate))
        return Slices(Covariance(np.eye(along.shape[1])), 0.0)

    def meat_of_gram(self, gram: Gram) -> np.ndarray:
        return np.concatenate([gram @ self.bread.root, gram.diagonal()[:, None]], axis=1)

    def meat_of_sums(self, sums: Any, factors: np.ndarray) -> np.ndarray:
        root, scaled = self.bread.root, sums.T * factors
        product = (scaled @ sums) @ root if self.bread.extra is None else scaled @ (sums @ root)
        return np.concatenate([product, (factors @ (sums * sums))[:, None]], axis=1)

    def spectrum(self, meat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.bread.root.T @ meat[:, :-1])
        values[np.abs(values) <= max(1e-14 * np.abs(values).max(initial=0.0), self.floor)] = 0.0
        return values, vectors

    def of_rows(self, meat: np.ndarray) -> Robust:
        """For a meat with a term for each row, which is null only where rows have no residual."""
        (values, vectors), extra = self.spectrum(meat), self.bread.extra
        if extra is None and values.min(initial=1.0) > 0:
            return Robust(self.around(meat, values, vectors))
        lone = None if extra is None else extra * (extra * meat[:, -1] <= self.floor)
        unseen = Covariance(self.bread.root @ vectors[:, values <= 0], lone)
        return Robust(self.around(meat, np.maximum(values, 0.0), vectors), unseen=unseen)

    def sandwich(self, meat: np.ndarray, rank: int | None = None) -> Covariance:
        """`rank` bounds that of a meat which can't be negative."""
        values, vectors = self.spectrum(meat)
        if rank is not None:
            values = np.maximum(values, 0.0)
            values[:-rank] = 0.0
        return self.around(meat, values, vectors)

    def around(self, meat: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> Covariance:
        root = self.bread.root @ (vectors * np.sqrt(np.abs(values)))
        signs = np.where(values < 0, -1.0, 1.0) if (values < 0).any() else None
        if (extra := self.bread.extra) is None:
            return Covariance(root, None, signs)
        remainder = extra * (extra * meat[:, -1] + 2 * (meat[:, :-1] * self.bread.root).sum(axis=1))
        return Covariance(root, remainder, signs, inexact=extra > 0)


def heteroskedastic(estimate: Estimate, kind: str, along: np.ndarray | None = None) -> Robust:
    likelihood, inverse = estimate.likelihood, bread(estimate)
    exponent = {"HC2": 0.5, "HC3": 1.0}.get(kind)

    def summarise(block: Block) -> tuple[Gram, int]:
        scores, n_pinned = row_scores(estimate, block), 0
        if block.frequency is not None:  # the copies' squares add up, and not the copies
            scores = (scores.T / np.sqrt(block.frequency)).T
        if exponent:
            room = 1 - leverages(estimate, inverse, block)
            scores, n_pinned = scores / room**exponent, int(np.count_nonzero(room < PINNED))
        return likelihood.family.outer_scores(seen_along(block.design, along), scores), n_pinned

    gram, n_pinned = likelihood.blocks.reduce(summarise)
    if n_pinned:
        raise DataError(
            f"{kind} is undefined here: {n_pinned:,} {'row has' if n_pinned == 1 else 'rows have'} a leverage of one, "
            "as when a level occurs only once. Use HC0 or HC1, or leave those rows out (see influence())."
        )
    inflation = likelihood.totals.n_obs / _residual_df(likelihood, kind)
    slices = Slices.of(estimate, along)
    robust = slices.of_rows(slices.meat_of_gram(gram))
    return replace(robust, covariance=robust.covariance.scaled(inflation)) if kind == "HC1" else robust


def clustered(estimate: Estimate, names: Sequence[str], along: np.ndarray | None = None) -> Robust:
    """Two ways are first + second - intersection."""
    likelihood, slices = estimate.likelihood, Slices.of(estimate, along)
    meats, counts = [], []
    for ways, sign in [((0,), 1)] if len(names) == 1 else [((0,), 1), ((1,), 1), ((0, 1), -1)]:
        keys, sums = cluster_sums(estimate, along, partial(cluster_keys, ways))
        require_clusters(count := len(keys), names[ways[0]])
        meats.append(slices.meat_of_sums(sums, np.full(count, sign * count / (count - 1))))
        counts.append(count)
    inflation = (likelihood.totals.n_obs - 1) / _residual_df(likelihood, "Clustered")
    covariance = slices.sandwich(sum(meats[1:], meats[0]), counts[0] - 1 if len(names) == 1 else None)
    return Robust(covariance.scaled(inflation if likelihood.family.least_squares else 1), tuple(counts[:2]))


def require_clusters(count: int, name: str) -> None:
    if count < 2:
        raise DataError(f"Clustered standard errors need at least two clusters, but {name} has only one.")


def cluster_keys(ways: tuple[int, ...], block: Block) -> np.ndarray:
    assert block.clusters is not None
    keys = block.clusters[:, ways[0]].astype(np.int64)
    return keys if len(ways) == 1 else (keys << 32) | block.clusters[:, ways[1]]


def cluster_sums(estimate: Estimate, along: np.ndarray | None, keys_of: Callable[[Block], np.ndarray]) -> Sums:
    def summarise(block: Block) -> list[Sums]:
        from scipy import sparse

        distinct, places = _distinct(keys_of(block))
        design = seen_along(block.design, along)
        scores = row_scores(estimate, block).reshape(len(block), estimate.likelihood.family.n_predictors)
        parts = [_summed_design(places, len(distinct), score, design) for score in scores.T]
        return [(distinct, np.hstack(parts) if design.sparse is None else sparse.hstack(parts, format="csr"))]

    return _compact(estimate.likelihood.blocks.reduce(summarise, _merge_sums))


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, without sorting where the keys are small."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _summed_design(places: np.ndarray, n_places: int, weights: np.ndarray, design: Design) -> Any:
    """Summed as it is stored, and only then laid out as a plain matrix."""
    add_up = partial(summed, places, n_places, weights)
    dense = add_up(design.dense)
    if design.layout.ones:
        dense = np.column_stack([np.bincount(places, weights, n_places), dense])
    layout = replace(design.layout, ones=False, n_dense=dense.shape[1])
    if design.sparse is None:
        return Design(layout, dense).to_array()
    return Design(layout, dense, add_up(design.sparse).tocsr()).to_csr()


def summed(places: np.ndarray, n_places: int, weights: np.ndarray, rows: Any) -> Any:
    return csr(np.ascontiguousarray(weights), places, np.arange(len(places) + 1), n_places).T @ rows


def _merge_sums(left: list[Sums], right: list[Sums]) -> list[Sums]:
    """Clusters span blocks. Compacting only when the backlog has doubled keeps the work linear."""
    left += right
    return [_compact(left)] if sum(len(keys) for keys, _ in left) > 3 * len(left[0][0]) + 100_000 else left


def _compact(pending: list[Sums]) -> Sums:
    from scipy import sparse

    if len(pending) == 1:
        return pending[0]
    keys, parts = zip(*pending, strict=True)
    distinct, places = _distinct(np.concatenate(keys))
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    return distinct, summed(places, len(distinct), np.ones(len(places)), rows)
