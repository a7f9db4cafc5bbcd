"""Seeded folds. They depend on what the rows hold, and not on their order or on how they are cut into blocks."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.devices import OnDevice, looked_up
from galton.errors import DataError
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import Moments, shifted
from galton.sources.local import in_memory
from galton.sources.source import Source

Rows = Callable[[Block], np.ndarray]  # marks some of a block's rows


@dataclass(frozen=True, eq=False)
class Folds:
    source: Source[Block]
    splits: Sequence[tuple[Rows, Rows]]  # those to train on, and those to test on


def seeded_folds(likelihood: Likelihood, count: int, seed: int, grouped: bool) -> Folds:
    """If `grouped`, blocks carry each row's group as its cluster."""
    fold_of = (_by_group if grouped else _by_stratum)(likelihood, count, seed)
    return Folds(
        likelihood.source,
        [
            (partial(_marks, fold_of, np.not_equal, fold), partial(_marks, fold_of, np.equal, fold))
            for fold in range(count)
        ],
    )


def given_folds(likelihood: Likelihood, splits: Sequence[tuple[np.ndarray, np.ndarray]]) -> Folds:
    """From the numbers of the input's rows. The blocks must be in memory."""
    numbers, first = {}, 0
    for block in likelihood.source:
        kept = block.aligned(np.ones(len(block), bool, like=block.y), False)
        numbers[block], first = first + np.flatnonzero(kept), first + len(kept)

    def listed(rows: np.ndarray) -> Rows:
        return lambda block: np.isin(numbers[block], rows)

    return Folds(in_memory(list(numbers), likelihood.source.threads), [(listed(a), listed(b)) for a, b in splits])


def _marks(fold_of: Rows, compare: np.ufunc, fold: int, block: Block) -> np.ndarray:
    return compare(fold_of(block), fold)


def _groups(block: Block) -> np.ndarray:
    assert block.clusters is not None
    return block.clusters[:, 0]


def _by_group(likelihood: Likelihood, count: int, seed: int) -> Rows:
    """Groups are dealt from the largest down, back and forth, which evens out the folds."""
    n_codes = 1 + likelihood.source.reduce(lambda block: int(_groups(block).max(initial=-1)), max)
    sizes = likelihood.source.reduce(lambda block: np.bincount(_groups(block), minlength=n_codes))
    _require_enough(int(np.count_nonzero(sizes)), "groups in fold_group", count)
    key_of, _ = _sort_keys(likelihood)
    # Plain sums would tie for groups that only pair the same values differently.
    keys = likelihood.source.reduce(lambda block: np.bincount(_groups(block), np.cos(key_of(block)), n_codes))
    order = np.random.default_rng(seed).permutation(np.argsort(keys))  # so that the groups' names don't matter
    order = order[np.argsort(-sizes[order], kind="stable")]
    turn, folds = np.arange(n_codes) % (2 * count), np.empty(n_codes, np.intp)
    folds[order] = np.minimum(turn, 2 * count - 1 - turn)
    return lambda block: looked_up(folds, _groups(block))


def _by_stratum(likelihood: Likelihood, count: int, seed: int) -> Rows:
    """Rows are put in an order of their own, shuffled, and then dealt round the folds a stratum at a time."""
    _require_enough(likelihood.totals.n_rows, "rows", count)
    (key_of, y_of), family = _sort_keys(likelihood), likelihood.family
    prints, keys, strata = zip(
        *likelihood.source.gather(lambda block: (_fingerprint(block), key_of(block), family.strata(y_of(block)))),
        strict=True,
    )
    random = np.random.default_rng(seed)
    order = np.argsort(np.concatenate(keys))[random.permutation(likelihood.totals.n_rows)]
    order = order[np.argsort(np.concatenate(strata)[order], kind="stable")]
    folds = np.empty(len(order), np.min_scalar_type(-count), like=order)
    folds[order] = np.resize(np.arange(count, dtype=folds.dtype), len(order))
    by_block = dict(zip(prints, np.split(folds, np.cumsum(list(map(len, keys)))), strict=False))
    return lambda block: by_block[_fingerprint(block)]


def _nameless_response(likelihood: Likelihood, means: np.ndarray, deviations: np.ndarray) -> Rows:
    """Classes are numbered by their sizes, and then by how far out their rows lie."""
    if not likelihood.family.classifies or likelihood.totals.saturated:
        return lambda block: block.y
    n_classes, scales = max(len(likelihood.totals.response), 2), deviations**-2.0

    def summarise(block: Block) -> np.ndarray:
        distances = block.design.apply(np.square).times(scales) - 2 * block.design.times(means * scales)
        return np.array([np.bincount(block.y.astype(np.intp), each, n_classes) for each in (distances, None)])

    ranks = np.argsort(np.lexsort(likelihood.source.reduce(summarise))).astype(float)
    return lambda block: looked_up(ranks, block.y.astype(np.intp))


def _sort_keys(likelihood: Likelihood) -> tuple[Rows, Rows]:
    """A number for each row that only equal rows share, and its response, whatever the units and the names."""
    totals, moments = likelihood.totals, Moments.of(likelihood)
    deviations = np.where(moments.deviations > 0, moments.deviations, np.inf)
    centred = shifted(likelihood, moments.shift)
    y_of = _nameless_response(centred, moments.remainders, deviations)
    mean = centred.source.reduce(lambda block: block.total(y_of(block))) / totals.weight
    products, squares = centred.source.reduce(
        lambda block: (block.design.transposed_times(block.weighted(y := y_of(block) - mean)), block.total(y * y))
    )
    spread = np.sqrt(squares / totals.weight) or 1.0
    correlations = products / (totals.weight * spread * deviations)
    # Columns that are alike in every way would otherwise be told apart by rounding.
    slopes = (correlations + 1e-10 * np.cos(np.arange(len(deviations)))) / deviations

    def key_of(block: Block) -> np.ndarray:
        weights = block.weighted(np.full(len(block), totals.n_rows / totals.weight))
        own = block.predictor(slopes) - moments.means @ slopes  # centred, so that no reference level shows
        return own + np.e * (y_of(block) - mean) / spread + np.sqrt(2) * weights

    return key_of, y_of


def _fingerprint(block: Block) -> tuple[int, int]:
    """A block doesn't know its place in the data. Two that look alike would merely share a pattern of folds."""
    design = block.design
    if isinstance(block.y, OnDevice):  # sums stand for the rows
        some = block[:: len(block) // 64 + 1]
        return len(block), hash((block.total(block.y), *some.design.transposed_times(np.cos(np.arange(len(some))))))
    parts = [
        block.y,
        design.dense[:: len(block) // 8 + 1],
        *([] if design.sparse is None else [design.sparse.indices[:4096]]),
    ]
    return len(block), zlib.crc32(b"".join(part.tobytes() for part in parts))


def _require_enough(available: int, what: str, count: int) -> None:
    if available < count:
        raise DataError(
            f"{count:,} folds need at least {count:,} {what}, and there are {available:,}. Use fewer folds."
        )
