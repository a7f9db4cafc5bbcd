"""Training rows with their groups' fitted effects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from galton.data.subsetting import among_input
from galton.data.training import Training
from galton.formula.encoding import GROUP_EFFECTS
from galton.linalg.block import Block
from galton.model.groups import GroupEffects, with_effects
from galton.tables import Chunk, Numbers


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
