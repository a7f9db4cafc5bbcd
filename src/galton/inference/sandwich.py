"""Heteroskedasticity-consistent and clustered covariances, as R's sandwich package defines them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.families.distributions import Gaussian
from galton.linalg.block import Block
from galton.linalg.covariance import Covariance
from galton.linalg.design import csr
from galton.linalg.gram import Gram
from galton.objectives.likelihood import Likelihood
from galton.solvers.estimate import Estimate

Sums = tuple[np.ndarray, Any]  # cluster keys, and each one's summed score as a row of a dense or CSR matrix


def bread(estimate: Estimate) -> Covariance:
    assert estimate.information is not None
    return Covariance.inverse_of(estimate.information)


def leverages(estimate: Estimate, inverse: Covariance, block: Block) -> np.ndarray:
    weight = estimate.likelihood.family.terms(block.y, block.predictor(estimate.working), "expected")[2]
    assert weight is not None
    return block.weighted(weight) * inverse.of_rows(block.design)


def _scores(likelihood: Likelihood, coef: np.ndarray, block: Block) -> np.ndarray:
    return block.weighted(likelihood.family.terms(block.y, block.predictor(likelihood.shaped(coef)), None)[1])


def _residual_df(likelihood: Likelihood, name: str) -> int:
    if (df := likelihood.totals.n_rows - likelihood.width) <= 0:
        raise DataError(f"{name} standard errors are undefined: the model leaves no residual degrees of freedom.")
    return df


def heteroskedastic(estimate: Estimate, kind: str) -> Covariance:
    likelihood, inverse = estimate.likelihood, bread(estimate)
    exponent = {"HC2": 0.5, "HC3": 1.0}.get(kind)

    def summarise(block: Block) -> tuple[Gram, int]:
        scores, n_pinned = _scores(likelihood, estimate.working, block), 0
        if exponent:
            room = 1 - leverages(estimate, inverse, block)
            scores, n_pinned = scores / room**exponent, np.count_nonzero(room < 1e-9)
        return likelihood.family.outer_scores(block.design, scores), n_pinned

    meat, n_pinned = likelihood.blocks.reduce(summarise)
    if n_pinned:
        raise DataError(
            f"{kind} is undefined here: {n_pinned:,} {'row has' if n_pinned == 1 else 'rows have'} a leverage of one, "
            "as when a level occurs only once. Use HC0 or HC1, or leave those rows out (see influence())."
        )
    df = _residual_df(likelihood, kind)
    return _sandwich(inverse, meat @ inverse.root, meat.diagonal()).scaled(
        likelihood.totals.n_rows / df if kind == "HC1" else 1
    )


def clustered(estimate: Estimate, names: Sequence[str]) -> tuple[Covariance, list[int]]:
    """The covariance, and the number of clusters each way. Two ways are first + second - intersection."""
    likelihood, inverse = estimate.likelihood, bread(estimate)
    meat_root, diagonal, counts = np.zeros_like(inverse.root), np.zeros(len(inverse.root)), []
    for ways, sign in [((0,), 1)] if len(names) == 1 else [((0,), 1), ((1,), 1), ((0, 1), -1)]:
        pending = likelihood.blocks.reduce(partial(_cluster_sums, likelihood, estimate.working, ways), _merge_sums)
        keys, sums = _compact(pending)
        if len(keys) < 2:
            raise DataError(f"Clustered standard errors need at least two clusters, but {names[ways[0]]} has only one.")
        factor = sign * len(keys) / (len(keys) - 1)
        meat_root += factor * (
            (sums.T @ sums) @ inverse.root if inverse.extra is None else sums.T @ (sums @ inverse.root)
        )
        diagonal += factor * (sums * sums).sum(axis=0)
        counts.append(len(keys))
    least_squares = isinstance(likelihood.family, Gaussian) and likelihood.family.canonical
    df = _residual_df(likelihood, "Clustered")
    return _sandwich(inverse, meat_root, diagonal).scaled(
        (likelihood.totals.n_rows - 1) / df if least_squares else 1
    ), counts[:2]


def _cluster_sums(likelihood: Likelihood, coef: np.ndarray, ways: tuple[int, ...], block: Block) -> list[Sums]:
    from scipy import sparse

    assert block.clusters is not None
    keys = block.clusters[:, ways[0]].astype(np.int64)
    distinct, places = np.unique(
        keys if len(ways) == 1 else (keys << 32) | block.clusters[:, ways[1]], return_inverse=True
    )
    rows = block.design.to_array() if block.design.sparse is None else block.design.to_csr()
    scores = _scores(likelihood, coef, block).reshape(len(block), likelihood.family.n_predictors)
    parts = [_summed(places, len(distinct), score, rows) for score in scores.T]
    return [(distinct, sparse.hstack(parts, format="csr") if sparse.issparse(rows) else np.hstack(parts))]


def _summed(places: np.ndarray, n_places: int, weights: np.ndarray, rows: Any) -> Any:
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
    distinct, places = np.unique(np.concatenate(keys), return_inverse=True)
    rows = sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
    return distinct, _summed(places, len(distinct), np.ones(len(places)), rows)


def _sandwich(inverse: Covariance, meat_root: np.ndarray, meat_diagonal: np.ndarray) -> Covariance:
    """B M B for B = root root' + diag(extra), from M root and M's diagonal."""
    values, vectors = np.linalg.eigh(inverse.root.T @ meat_root)
    values[np.abs(values) < 1e-14 * np.abs(values).max(initial=0.0)] = 0.0
    root = inverse.root @ (vectors * np.sqrt(np.abs(values)))
    signs = np.where(values < 0, -1.0, 1.0) if (values < 0).any() else None
    if (extra := inverse.extra) is None:
        return Covariance(root, None, signs)
    return Covariance(
        root, extra * (extra * meat_diagonal + 2 * (meat_root * inverse.root).sum(axis=1)), signs, extra > 0
    )
