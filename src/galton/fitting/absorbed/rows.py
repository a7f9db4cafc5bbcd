"""The training rows as one block beside their levels, since absorbed effects tie every row to the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton import plan
from galton.absorbed.levels import Levels, runs, tally
from galton.absorbed.room import OnDisk, Room
from galton.data.training import Training
from galton.errors import DataError
from galton.linalg.block import Block
from galton.options import Options
from galton.sources.budget import budget
from galton.sources.local import in_memory
from galton.sources.source import Source
from galton.tables import Chunk


@dataclass(frozen=True, eq=False)
class Rows:
    """All in one block, beside each grouping's codes."""

    block: Block
    codes: list[np.ndarray]
    sizes: list[int]  # some levels may not occur
    threads: int
    room: Room

    def keep(self, marks: np.ndarray) -> Rows:
        if marks.all():
            return self
        block, codes = self.room.keep(self.block, self.codes, marks)
        return replace(self, block=block, codes=codes)

    @cached_property
    def as_coded(self) -> Levels:
        return Levels(self.codes, self.sizes, self.threads, self.room)

    @cached_property
    def places(self) -> dict[int, np.ndarray]:
        """The levels of each grouping that occur, in the solver's order of groupings."""
        present = self.as_coded.each(
            lambda at: np.flatnonzero(tally(self.codes[at], None, self.sizes[at]) > 0), range(len(self.codes))
        )
        return dict(sorted(enumerate(present), key=lambda item: -len(item[1])))

    @cached_property
    def levels(self) -> Levels:
        def compact(at: int) -> np.ndarray:
            codes, places = self.codes[at], self.places[at]
            if places[-1] < len(places):
                return codes
            return self.room.held((np.bincount(places).cumsum(dtype=np.int32) - 1).take(codes))

        codes = self.as_coded.each(compact, self.places)
        return replace(self.as_coded, codes=codes, sizes=list(map(len, self.places.values())))

    @cached_property
    def _starts(self) -> list[int]:
        """Where in the input each run begins."""
        return [0, *np.flatnonzero(np.asarray(self.block.kept))[plan.PART_ROWS :: plan.PART_ROWS]]

    def kept(self, run: slice) -> np.ndarray | None:
        """The run's share of the block's `kept`."""
        if self.block.kept is None:
            return None
        start, end = [*self._starts, None][run.start // plan.PART_ROWS :][:2]
        return self.block.kept[start:end]

    def in_runs(self, block_of: Callable[[slice], Block]) -> Source[Block]:
        """Made anew on every pass, in pieces that stay in cache."""
        return in_memory(runs(len(self.block), plan.PART_ROWS), self.threads).map(block_of)


def gathered(training: Training, options: Options) -> Rows:
    def codes_of(pair: tuple[Chunk, Block]) -> list[np.ndarray]:
        found = (groups.codes(pair[0]) for groups in training.groups)
        return [codes if pair[1].kept is None else codes[pair[1].kept] for codes in found]

    likelihood, sizes = training.likelihood, list(map(len, training.groups))
    is_mapped = plan.maps_rows(likelihood.totals.n_rows, likelihood.width, len(sizes), budget(options.memory))
    block, codes = (room := OnDisk() if is_mapped else Room()).joined(likelihood.source, training.pairs.map(codes_of))
    for groups, own in zip(training.groups, codes, strict=True):
        if own.min() < 0:
            raise DataError(f"Some rows have no value for {groups.grouping}. Leave them out, or widen the breaks.")
    kept = np.concatenate(likelihood.source.gather(lambda block: block.aligned(np.ones(len(block), bool), False)))
    return Rows(replace(block, kept=None if kept.all() else kept), codes, sizes, options.n_threads, room)
