"""Seeded folds. They depend on the rows and their order, and not on how the rows are cut into blocks."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.families.multinomial import Multinomial
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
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
    blocks, first = [], 0
    for block in likelihood.source:
        kept = block.aligned(np.ones(len(block), bool), False)
        blocks.append(Block(block.design, block.y, block.weights, block.offset, first + np.flatnonzero(kept)[:, None]))
        first += len(kept)
    source = in_memory(blocks, likelihood.source.threads)
    return Folds(source, [(partial(_listed, train), partial(_listed, test)) for train, test in splits])


def _listed(rows: np.ndarray, block: Block) -> np.ndarray:
    return np.isin(_groups(block), rows)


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
    order = np.lexsort((np.random.default_rng(seed).random(n_codes), -sizes))
    turn, folds = np.arange(n_codes) % (2 * count), np.empty(n_codes, np.intp)
    folds[order] = np.minimum(turn, 2 * count - 1 - turn)
    return lambda block: folds[_groups(block)]


def _by_stratum(likelihood: Likelihood, count: int, seed: int) -> Rows:
    """Each run of `count` rows of one stratum is dealt to all the folds, starting at a random one."""
    family = likelihood.family
    _require_enough(likelihood.totals.n_rows, "rows", count)
    n_strata = family.n_classes if isinstance(family, Multinomial) else 3
    tallies = likelihood.source.gather(
        lambda block: (_fingerprint(block), np.bincount(_strata(family, block.y), minlength=n_strata))
    )
    counts = np.array([tally for _, tally in tallies])
    before = dict(zip((key for key, _ in tallies), np.cumsum(counts, axis=0) - counts, strict=True))
    totals = counts.sum(axis=0)
    leftovers = np.cumsum(totals % count) - totals % count  # last, short runs follow one another round the folds
    keys = np.random.default_rng(seed).integers(2**62, size=n_strata + 1).astype(np.uint64)

    def fold_of(block: Block) -> np.ndarray:
        strata, folds = _strata(family, block.y), np.empty(len(block), np.intp)
        for stratum, first in enumerate(before[_fingerprint(block)]):
            rows = np.flatnonzero(strata == stratum)
            run, place = np.divmod(first + np.arange(len(rows)), count)
            last = (leftovers[stratum] + int(keys[-1])) % count
            start = np.where(run == totals[stratum] // count, last, _scrambled(run, keys[stratum]) % count)
            folds[rows] = (start + place) % count
        return folds

    return fold_of


def _strata(family: Family, y: np.ndarray) -> np.ndarray:
    """The class; or, for counts and amounts, whether the response is zero."""
    if isinstance(family, Multinomial):
        return y.astype(np.intp)
    return sum((at * (y == end) for at, end in enumerate(family.attainable_ends, 1)), np.zeros(len(y), np.intp))


def _fingerprint(block: Block) -> tuple[int, int]:
    """A block doesn't know its place in the data. Two that look alike would merely share a pattern of folds."""
    design = block.design
    parts = [
        block.y,
        design.dense[:: len(block) // 8 + 1],
        *([] if design.sparse is None else [design.sparse.indices[:4096]]),
    ]
    return len(block), zlib.crc32(b"".join(part.tobytes() for part in parts))


def _scrambled(numbers: np.ndarray, key: np.uint64) -> np.ndarray:
    """SplitMix64's finaliser: a random number for each position, with no state."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(32)).astype(np.int64)


def _require_enough(available: int, what: str, count: int) -> None:
    if available < count:
        raise DataError(
            f"{count:,} folds need at least {count:,} {what}, and there are {available:,}. Use fewer folds."
        )
