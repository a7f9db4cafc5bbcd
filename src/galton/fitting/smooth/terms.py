"""A model's smooths as a problem: the penalties, the fit of what they leave free, and the rows as passes want them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy

from galton import plan
from galton.data.training import Training
from galton.errors import GaltonError, SeparationError
from galton.families.links import CLOGLOG, LOG, LOGIT, PROBIT
from galton.fitting.separation import examine
from galton.linalg.banded import Banded, Bands, Full
from galton.linalg.basis import Basis
from galton.linalg.block import Block, one_in, stack
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.mixed.problem import Problem
from galton.mixed.smooth.rows import Passes, Rows
from galton.objectives.likelihood import Likelihood
from galton.present.text import counted
from galton.solvers.ancillary import maximise_fully
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Direction, Separated, Separation
from galton.sources.local import in_memory

if TYPE_CHECKING:  # these load Numba, which a small model without groups can spare
    from galton.linalg.grouped import Grouped

PRECISION = 1e-12  # of a smooth's free columns, which are lines computed as splines


def sample_of(likelihood: Likelihood) -> Likelihood | None:
    """Only under a link whose every predictor is valid, so that what suits the sample suits all the rows."""
    family, n_parts = likelihood.family, plan.sample_parts(likelihood.totals.n_rows, likelihood.width, 12)
    if not n_parts or family.edges or not (family.least_squares or family.link in (LOG, LOGIT, PROBIT, CLOGLOG)):
        return None
    return likelihood.over(likelihood.source.in_at_most(n_parts).transform(_thinned).cache())


def _thinned(blocks: Iterable[Block]) -> Iterator[Block]:
    pieces = [block[one_in(plan.SAMPLE_STRIDE, len(block) // plan.SAMPLE_STRIDE)] for block in blocks]
    banded = [piece.design for piece in pieces if isinstance(piece.design, Banded)]
    if not banded:
        yield stack(pieces)
        return
    joined = stack([piece.with_design(Design.of(np.empty((len(piece), 0)))) for piece in pieces])
    yield joined.with_design(Banded(banded[0].layout, Bands.stack([each.bands for each in banded]), banded[0].mix))


def free_fit(training: Training, sample: Likelihood | None, free: np.ndarray) -> tuple[Estimate, Basis]:
    """Of the unpenalised columns, which alone can be aliased or separate the rows; and the basis of all the columns."""
    likelihood = training.likelihood
    with suppress(GaltonError):
        if sample and (pilot := maximise_fully(_narrowed(sample, free), False)).likelihood.basis.is_plain:
            return pilot, likelihood.basis
    try:
        pilot = maximise_fully(_narrowed(likelihood, free), False)
    except Separated as separated:
        raise Separated(likelihood, _in_all_columns(separated.separation, likelihood.basis.layout, free)) from None
    return pilot, _widened(pilot.likelihood.basis, likelihood.basis.layout, free)


def _in_all_columns(separation: Separation, layout: Layout, free: np.ndarray) -> Separation:
    basis = _widened(separation.basis, layout, free)
    places = np.isin(basis.kept, free)

    def widened(direction: Direction) -> Direction:
        coef = np.append(np.zeros(len(places)), direction.coef[places.sum() :])  # any thresholds follow
        coef[: len(places)][places] = direction.coef[: places.sum()]
        return replace(direction, coef=coef)

    return replace(separation, basis=basis, directions=tuple(map(widened, separation.directions)))


def explained(training: Training, separation: Separation) -> SeparationError:
    found = examine(training, [separation])
    return SeparationError(
        f"{training.response.name} is predicted perfectly in {counted(found.n_rows, 'row')} by {found.causes()}, so "
        "the likelihood has no maximum. Leave out the term, or merge such levels."
    )


def _only(free: np.ndarray, block: Block) -> Block:
    design = block.design
    columns = (
        design.times(np.eye(design.layout.width)[:, free]) if isinstance(design, Banded) else design.dense[:, free]
    )
    return block.with_design(Design.of(np.asfortranarray(columns)))


def _narrowed(likelihood: Likelihood, free: np.ndarray) -> Likelihood:
    source = likelihood.source.map(partial(_only, free)).cache()
    order = likelihood.precedence and likelihood.precedence()
    precision = np.maximum(np.broadcast_to(likelihood.precision, likelihood.basis.layout.width)[free], PRECISION)
    columns = likelihood.intercept, precision, None if order is None else lambda: order[free]
    return Likelihood(source, likelihood.family, likelihood.totals, Basis.plain(Layout(False, len(free))), *columns)


def _widened(basis: Basis, layout: Layout, free: np.ndarray) -> Basis:
    kept = np.setdiff1d(np.arange(layout.width), np.delete(free, basis.kept))
    mix = np.zeros((layout.width, len(basis.mixed)))
    mix[free] = basis.mix
    aliases = tuple(replace(each, column=int(free[each.column]), columns=free[each.columns]) for each in basis.aliases)
    return Basis(layout, kept, kept.searchsorted(free[basis.kept[basis.mixed]]), mix, aliases)


def passes_of(likelihood: Likelihood) -> Passes:
    basis = likelihood.basis
    mix = likelihood.source.reduce(lambda block: getattr(block.design, "mix", None), lambda first, _: first)
    if mix is None or len(basis.mixed):
        return Passes(likelihood, likelihood.blocks.map(_in_full), np.eye(len(basis.kept)))
    return Passes(likelihood, likelihood.source.map(_in_bands), mix.toarray()[:, basis.kept])


def _in_full(block: Block) -> Rows:
    return Rows(block, Full(block.design.to_array()))


def _in_bands(block: Block) -> Rows:
    assert isinstance(block.design, Banded)
    return Rows(block, block.design.bands)


def grouped_passes(
    training: Training, likelihood: Likelihood, pilot: Estimate, free: np.ndarray
) -> tuple[Problem, Passes, list[np.ndarray]]:
    """With any random terms' own problem, and the matrices that take its effects to the user's."""
    if not training.groups:
        return Problem(likelihood, in_memory([]), (), ()), passes_of(likelihood), []
    from galton.data.beside_groups import grouped_rows  # late, as these load Numba
    from galton.fitting.mixed.terms import random_problem

    narrow = replace(training, pairs=training.pairs.map(lambda pair: (pair[0], _only(free, pair[1]))))
    problem, mixes = random_problem(narrow, pilot.likelihood)
    mix, basis = scipy.linalg.block_diag(*mixes), likelihood.basis

    def in_full(rows: Grouped) -> Rows:
        return Rows(rows.block, Full(basis.working(rows.block.design).to_array()), rows)

    rows = grouped_rows(training, training.groups_by_size)
    rows = rows.map(lambda some: replace(some, values=mix.T @ some.values)).cache()
    return problem, Passes(likelihood, rows.map(in_full), np.eye(len(basis.kept)), problem.shapes), mixes
