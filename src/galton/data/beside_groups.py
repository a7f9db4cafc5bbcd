"""Training rows beside the columns of their random effects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from galton.data.training import Training
from galton.errors import DataError
from galton.formula.groups import Groups
from galton.linalg.block import Block
from galton.linalg.grouped import Grouped
from galton.sources.source import Source
from galton.tables import Chunk


def grouped_rows(training: Training, groups: Sequence[Groups]) -> Source[Grouped]:
    """Made anew on every pass. The columns of Z run by grouping, in this order, then level, then effect."""
    return training.pairs.map(partial(_grouped, groups))


def _grouped(groups: Sequence[Groups], pair: tuple[Chunk, Block]) -> Grouped:
    (chunk, block), values, width, entry = pair, [], 0, 0
    kept = slice(None) if block.kept is None else block.kept
    columns = np.empty((sum(len(each.names) for each in groups), len(block)), np.int32)
    for each in groups:
        codes, own = each.codes(chunk)[kept], each.values(chunk, block.kept)[:, kept]
        if codes.min(initial=0) < 0 or np.isnan(own.sum()):
            raise DataError(f"Some rows have no value for {each.grouping}. Leave them out, or widen the breaks.")
        firsts = np.arange(width, width + len(own), dtype=np.int32)[:, None]
        np.add(codes.astype(np.int32, copy=False) * len(own), firsts, out=columns[entry : (entry := entry + len(own))])
        values.append(own)
        width += len(each) * len(own)
    return Grouped(block, columns, np.concatenate(values) if values[1:] else np.ascontiguousarray(values[0]), width)
