"""Training rows beside their groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from galton.data.subsetting import among_input
from galton.data.training import Training
from galton.errors import DataError
from galton.formula.encoding import GROUP_EFFECTS
from galton.formula.groups import Groups
from galton.linalg.block import Block
from galton.linalg.grouped import Grouped
from galton.model.groups import GroupEffects, with_effects
from galton.sources.source import Source
from galton.tables import Chunk, Numbers


def grouped_rows(training: Training, groups: Sequence[Groups]) -> Source[Grouped]:
    """Made anew on every pass. The columns of Z run by grouping, in this order, then level, then effect."""
    return training.pairs.map(partial(_grouped, groups))


def _grouped(groups: Sequence[Groups], pair: tuple[Chunk, Block]) -> Grouped:
    (chunk, block), columns, values, width = pair, [], [], 0
    kept = slice(None) if block.kept is None else block.kept
    for each in groups:
        codes, own = each.codes(chunk)[kept], each.values(chunk, block.kept)[:, kept]
        if (codes < 0).any() or np.isnan(own).any():
            raise DataError(f"Some rows have no value for {each.grouping}. Leave them out, or widen the breaks.")
        columns.append(codes * len(own) + np.arange(width, width + len(own))[:, None])
        values.append(own)
        width += len(each) * len(own)
    return Grouped(block, np.concatenate(columns), np.concatenate(values), width)


def given_effects(training: Training, fitted: Sequence[GroupEffects]) -> Training:
    """With each row's effects as a part of its offset."""
    pairs = training.pairs.map(partial(with_given, fitted))
    source = pairs.map(among_input).cache()
    return replace(training, pairs=pairs, likelihood=training.likelihood.over(source))


def with_given(fitted: Sequence[GroupEffects], pair: tuple[Chunk, Block]) -> tuple[Chunk, Block]:
    chunk, block = with_effects(fitted, pair[0], pair[1].kept), pair[1]
    effects = chunk.columns[GROUP_EFFECTS]
    assert isinstance(effects, Numbers)
    totals = effects.values if block.kept is None else effects.values[block.kept]
    return chunk, replace(block, offset=totals if block.offset is None else totals + block.offset)
