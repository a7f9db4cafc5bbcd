"""The training rows of a matched study: gathered into whole sets, and measured from each set's first case."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from galton import plan
from galton.data.subsetting import input_rows
from galton.errors import DataError, OptionError
from galton.families.choice import CONDITIONAL
from galton.formula.exposure import counts_of
from galton.formula.levels import Levels
from galton.formula.syntax import label
from galton.formula.terms import Formula
from galton.linalg.block import Block, Places, one_in
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.linalg.sets import Sets, differences
from galton.options import Options
from galton.present.text import counted
from galton.sources.source import Source
from galton.tables import Chunk

MAX_SET_ROWS = 1_000_000
MAX_COPIES = 10_000_000  # of rows, that frequencies may add
STRIDE = 64  # of the sample that decides which sets share a block
Keep = Callable[[Block], np.ndarray]


def require_matchable(formula: Formula, options: Options) -> Options:
    """The options, with the family that strata() stands for."""
    if options.family not in (None, "binomial", CONDITIONAL):
        raise OptionError(
            f"strata() is for conditional logistic regression, not the {options.family} family. "
            f"For an intercept in each group, write C({formula.strata[0]})."
        )
    methods = {"firth": options.firth, "penalty (alpha)": options.penalised, "gradient solver": options.solver}
    for name in (name for name, used in methods.items() if used):
        raise OptionError(f"A model with strata() is fitted by exact conditional likelihood, and takes no {name}.")
    if options.is_survey and options.cluster is None:
        raise OptionError("A survey samples whole sets. Name them, or the units that hold them, with cluster=.")
    if counts_of(formula.response):
        raise DataError("With strata(), give cases and controls rows of their own, and their counts as frequency=.")
    return replace(options, family=CONDITIONAL)


class Piece(NamedTuple):
    """Some rows in the input's order, with their sets' keys and their places in it."""

    block: Block
    keys: np.ndarray
    rows: np.ndarray
    n_input: int = 0  # as far as these show


class Tally(NamedTuple):
    n_sets: int
    n_cases: int
    n_left_out: int  # sets
    rows_left_out: int
    squares: np.ndarray  # of each dense column, before it is measured within sets


@dataclass(frozen=True, eq=False)
class Matching:
    """A block's last keys are the codes of `levels`."""

    formula: Formula
    levels: Sequence[Levels]
    block_rows: int
    filters: tuple[Keep, ...] = ()  # of the rows that separation left out

    @property
    def name(self) -> str:
        return " and ".join(map(label, self.formula.strata))

    def regrouped(self, pairs: Source[tuple[Chunk, Block]]) -> tuple[Source[Block], Tally]:
        """Sets are put in the order of their keys, whatever the size of a block."""
        if math.prod(map(len, self.levels)) >= 2**62:
            raise DataError(f"There are too many combinations of {self.name}. Number the sets in one column.")
        pieces = pairs.map(self._piece)
        pieces = pieces.cache() if pieces.in_memory else pieces
        samples, lengths, n_copies = pieces.reduce(_sampled)
        keys = np.sort(np.concatenate(samples))
        self._require_room(Sets.starting(keys[1:] > keys[:-1], len(keys)).sizes * (STRIDE // 2), n_copies)
        step = math.ceil(len(keys) / plan.shuffled_parts(len(keys) * STRIDE, self.block_rows)) or 1
        bounds = np.setdiff1d(keys[step::step], keys[:1])
        piles = pieces.shuffle(partial(_dealt, bounds), len(bounds) + 1)
        gathered = piles.map(partial(self._whole_sets, max(lengths))).cache()
        tally = Tally(*gathered.reduce(lambda pair: (*pair[1][:-1], pair[1].squares.copy())))
        if not tally.n_sets:
            raise DataError(f"No set of {self.name} has both a case and a control, so there is nothing to compare.")
        blocks = gathered.map(lambda pair: pair[0])
        for keep in self.filters:
            blocks = blocks.map(partial(_remaining, keep))
        return blocks, tally

    def keeping(self, keep: Keep, blocks: Source[Block]) -> tuple[Matching, Source[Block]]:
        return replace(self, filters=(*self.filters, keep)), blocks.map(partial(_remaining, keep))

    @staticmethod
    def count(blocks: Source[Block]) -> int:
        return blocks.reduce(lambda block: len(Sets.of(block.y)))

    def note(self, tally: Tally) -> str:
        sets, cases = counted(tally.n_sets, "set"), counted(tally.n_cases, "case")
        left_out = (
            f" {counted(tally.n_left_out, 'more set')} ({counted(tally.rows_left_out, 'row')}) had no case or no "
            "control, which carries no information, and so took no part."
        )
        return f"Rows are compared within {sets} of {self.name}, with {cases}." + left_out * bool(tally.n_left_out)

    def _piece(self, pair: tuple[Chunk, Block]) -> Piece:
        chunk, block = pair
        assert block.clusters is not None
        clusters, codes = np.split(block.clusters, [-len(self.levels)], axis=1)
        keys = codes[:, 0].astype(np.int64)
        for column, levels in zip(codes.T[1:], self.levels[1:], strict=True):
            keys = keys * len(levels) + column
        rows, n_input = input_rows(chunk)
        rows = rows if block.kept is None else rows[block.kept]
        return Piece(replace(block, clusters=clusters if clusters.shape[1] else None), keys, rows, n_input)

    def _whole_sets(self, n_input: int, pieces: list[Piece]) -> tuple[Block, Tally]:
        def joined(part: Callable[[Piece], np.ndarray | None]) -> np.ndarray | None:
            return None if part(pieces[0]) is None else np.concatenate(list(map(part, pieces)))

        keys, y = np.concatenate([piece.keys for piece in pieces]), np.concatenate([piece.block.y for piece in pieces])
        order = np.argsort(2 * keys + (y == 0), kind="stable")
        keys, frequency = keys[order], joined(lambda piece: piece.block.frequency)
        sets = Sets.starting(keys[1:] > keys[:-1], len(keys))
        copies = np.ones(len(y), np.intp) if frequency is None else frequency[order].astype(np.intp)
        sizes, cases = sets.sums(copies), sets.sums(copies * y[order])
        self._require_room(sizes)
        useful = (cases > 0) & (cases < sizes)
        if frequency is not None or not useful.all():
            order = order.repeat(copies * sets.spread(useful))
        design, y = Design.stack([piece.block.design for piece in pieces]), y[order]
        firsts = order[(sets := Sets.of(y)).starts].repeat(sets.sizes)
        block = Block(differences(design, order, firsts), y)
        block.places = Places(np.concatenate([piece.rows for piece in pieces])[order], n_input)
        if (offset := joined(lambda piece: piece.block.offset)) is not None:
            block.offset = offset[order] - offset[firsts]
        if self.formula.weights is not None:
            weights = joined(lambda piece: piece.block.weighted_once(np.ones(len(piece.block))))
            assert weights is not None
            block.weights = weights[firsts]
            self._require_one(np.abs(weights[order] / block.weights - 1) > 1e-12, block, "weight")
        if (clusters := joined(lambda piece: piece.block.clusters)) is not None:
            block.clusters = clusters[firsts]
            self._require_one((clusters[order] != block.clusters).any(axis=1), block, "cluster")
        idle = sizes[~useful]
        return block, Tally(len(sets), int(y.sum()), len(idle), int(idle.sum()), _squares(design))

    def _require_one(self, differs: np.ndarray, block: Block, what: str) -> None:
        assert block.places is not None
        for row in block.places.rows[differs][:1].tolist():
            advice = "For counts of identical rows, use frequency=." if what == "weight" else "Use wider clusters."
            raise DataError(
                f"A set has one {what}, but row {row + 1:,} differs from others in its set of {self.name}. {advice}"
            )

    def _require_room(self, sizes: np.ndarray, n_copies: int = 0) -> None:
        if sizes.max(initial=0) > MAX_SET_ROWS or n_copies > MAX_COPIES:
            raise DataError(
                f"A set of {self.name} may hold at most {MAX_SET_ROWS:,} rows, and frequencies may add "
                f"{MAX_COPIES:,} in all. For large sets, a factor in place of strata() gives nearly the same fit."
            )


def _sampled(piece: Piece) -> tuple[list[np.ndarray], list[int], int]:
    sample = piece.keys[one_in(STRIDE, len(piece.keys) // STRIDE)]
    return [sample], [piece.n_input], piece.block.n_obs - len(piece.block)


def _dealt(bounds: np.ndarray, piece: Piece) -> Iterator[tuple[int, Piece]]:
    """By the range that each key is in. Rows that are already in order aren't copied."""
    keys = piece.keys
    if not len(bounds) or (keys[1:] >= keys[:-1]).all():
        order, ends = None, [0, *np.searchsorted(keys, bounds).tolist(), len(keys)]
    else:
        parts = np.searchsorted(bounds, keys, "right").astype(np.int16)
        order, ends = np.argsort(parts, kind="stable"), [0, *np.bincount(parts).cumsum().tolist()]
    for part, (first, end) in enumerate(pairwise(ends)):
        if end > first:
            rows = slice(first, end) if order is None else order[first:end]
            yield part, Piece(piece.block[rows], keys[rows], piece.rows[rows])


def within_sets(
    blocks: Source[Block], tally: Tally, layout: Layout, precision: np.ndarray | float
) -> tuple[Source[Block], Layout, np.ndarray]:
    """Differences keep the rounding error of the values, so a column that hardly varies within sets has few digits."""
    within = blocks.reduce(lambda block: _squares(block.design))
    lost = np.nan_to_num(np.sqrt(tally.squares / within), nan=1.0, posinf=1.0).clip(1.0)
    precision = precision * np.append(lost, np.ones(layout.n_sparse))[layout.stored]
    if (noise := precision >= 1).any():
        real = 1.0 - layout.spread(noise * 1.0)[: layout.n_dense]
        blocks = blocks.map(lambda old: old.with_design(replace(old.design, dense=old.design.dense * real))).cache()
    return blocks, replace(layout, indicators=False), np.where(noise, 0.0, precision)


def _squares(design: Design) -> np.ndarray:
    return np.array([column.dot(column) for column in design.dense.T])


def _remaining(keep: Keep, block: Block) -> Block:
    """What separation leaves of a set is nothing, or tied cases and controls. They are measured from their first."""
    assert block.places is not None
    rows = np.flatnonzero(keep(block))
    kept, sets = block[rows], Sets.of(block.y[rows])
    design = differences(block.design, rows, rows[sets.starts].repeat(sets.sizes))
    return replace(kept, design=design, places=block.places._replace(rows=block.places.rows[rows]))
