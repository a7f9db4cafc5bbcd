"""The rows' covariance is a sum of known matrices, one for each variance or covariance, times those parameters.

So parameters can be told apart if their matrices are independent, and one model lies within another if its matrices lie
in the other's span. Products with a few arbitrary vectors show both, without forming any matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from galton.linalg.grouped import Grouped
from galton.sources.source import Source

Pairs = Sequence[tuple[int, int]]  # of a row's entries in Z, whose effects have a variance or covariance


def free_pairs(patterns: Sequence[np.ndarray]) -> Pairs:
    starts = np.cumsum([0, *map(len, patterns)])
    return [
        (start + a, start + b)
        for start, pattern in zip(starts, patterns, strict=False)
        for a, b in np.argwhere(pattern)
    ]


def probed(rows: Source[Grouped], pairs: Pairs, residual: bool, n_probes: int, most: int | None = None) -> np.ndarray:
    """A row for each pair, of length one, and then for the residual. `most` rows are taken from each block."""
    columns, values, noise = (
        np.concatenate(part, axis=-1) for part in zip(*rows.gather(partial(_taken, most)), strict=True)
    )
    found = np.empty((len(pairs) + residual, n_probes, len(noise)))
    for at, probe in enumerate(np.random.default_rng(0).uniform(-1, 1, (n_probes, len(noise)))):
        sums = [np.bincount(own, value * probe)[own] for own, value in zip(columns, values, strict=True)]
        found[:, at] = [*(values[a] * sums[b] + values[b] * sums[a] for a, b in pairs), *[probe * noise] * residual]
    flat = found.reshape(len(found), -1)
    return flat / np.maximum(np.linalg.norm(flat, axis=1), 1e-300)[:, None]


def _taken(most: int | None, rows: Grouped) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows.columns[:, :most], rows.values[:, :most], 1 / rows.block.weighted(np.ones(len(rows.block)))[:most]


def dependent(components: np.ndarray) -> np.ndarray:
    """Marks those that take part in some dependence."""
    values, vectors = np.linalg.eigh(components @ components.T)
    return (np.abs(vectors[:, values < 1e-13]) > 1e-4).any(axis=1)


def lie_within(some: np.ndarray, others: np.ndarray) -> bool:
    basis = np.linalg.qr(others.T)[0]
    return bool((np.linalg.norm(some - some @ basis @ basis.T, axis=1) < 1e-6).all())
