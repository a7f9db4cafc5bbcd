"""Put a likelihood in a well-conditioned basis, without aliased columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from galton import plan
from galton.errors import DataError
from galton.linalg.basis import Basis
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature
from galton.linalg.rank import GROWTH_LIMIT, by_precedence, find_basis, without_empty
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import UNSQUARABLE
from galton.objectives.objective import Point


def require_room(likelihood: Likelihood) -> None:
    layout, memory = likelihood.basis.layout, np.inf if is_wide(likelihood) else likelihood.memory
    plan.require_room(likelihood.width - layout.width + layout.n_free, layout.width - layout.n_free, memory)


def is_wide(likelihood: Likelihood) -> bool:
    """With so many more columns than rows that their whole Gram matrix should never be formed."""
    layout = likelihood.basis.layout
    return likelihood.basis.is_plain and plan.rank_panel(likelihood.totals.n_rows, layout.n_free) < layout.n_free


def conditioned(likelihood: Likelihood, limit: float = GROWTH_LIMIT, gram: Curvature | None = None) -> Likelihood:
    """`gram` is that of the present basis, if it is at hand."""
    basis, source, totals = likelihood.basis, likelihood.source, likelihood.totals
    squares = gram.diagonal() if gram else likelihood.blocks.reduce(lambda block: block.design.squares(block.weights))
    if (odd := ~_representable(squares)).any() and not _are_empty(likelihood, odd):
        raise DataError(UNSQUARABLE)
    lengths = np.zeros(basis.layout.width)
    lengths[basis.kept] = np.sqrt(squares)

    def improved(basis: Basis, gram: Curvature | None = None) -> Basis:
        def gram_of(basis: Basis) -> Curvature:
            return source.reduce(lambda block: basis.working(block.design).gram(block.weights))

        return find_basis(gram_of, basis, gram or gram_of(basis), lengths, likelihood.precision, totals.weight, limit)

    if is_wide(likelihood) and not basis.layout.n_absorbed:
        panel, basis = plan.rank_panel(totals.n_rows, len(lengths)), replace(basis, kept=basis.kept[:0])
        for more in np.split(likelihood.basis.kept, range(panel, len(lengths), panel)):
            basis = improved(replace(basis, kept=np.append(basis.kept, more)))
    else:
        basis = improved(basis, gram)
    order = likelihood.precedence() if likelihood.precedence and likelihood.basis.is_plain else None
    if order is not None and (chosen := by_precedence(basis, order, lengths)) is not basis:
        basis = chosen if len((chosen := improved(chosen)).kept) == len(basis.kept) else basis
    return likelihood if basis is likelihood.basis else replace(likelihood, basis=basis)


def reconditioned(likelihood: Likelihood, weights: Callable[[Block], np.ndarray]) -> Likelihood:
    """Under other weights than the rows' own, which drop nothing."""

    def gram_of(basis: Basis) -> Curvature:
        return likelihood.source.reduce(lambda block: basis.working(block.design).gram(weights(block)))

    basis, gram = likelihood.basis, gram_of(likelihood.basis)
    if _representable(gram.diagonal()).all():
        basis = find_basis(gram_of, basis, gram, np.zeros(basis.layout.width), 0.0)
    return likelihood if basis is likelihood.basis else replace(likelihood, basis=basis)


def without_empty_columns(likelihood: Likelihood, point: Point) -> tuple[Likelihood, Point] | None:
    """If empty cells are all that is wrong with the design, the point can stay."""
    assert point.curvature is not None
    filled = point.curvature.diagonal() != 0
    if filled.all() or likelihood.family.n_predictors > 1 or len(likelihood.basis.mixed) or not point.is_valid:
        return None
    point = Point(point.coef[filled], point.loss, point.gradient[filled], point.curvature.select(filled))
    if not (point.soundly_factorised() and _are_empty(likelihood, ~filled)):
        return None
    trimmed = replace(likelihood, basis=without_empty(likelihood.basis, filled))
    if "magnitudes" in vars(likelihood):
        vars(trimmed)["magnitudes"] = likelihood.magnitudes[filled]
    return trimmed, point


def _representable(squares: np.ndarray) -> np.ndarray:
    return (squares > 1e-280) & (squares < 1e280)


def _are_empty(likelihood: Likelihood, columns: np.ndarray) -> bool:
    layout = likelihood.basis.working_layout
    unsigned = layout.indicators and (layout.stored[columns] >= layout.n_stored - layout.n_sparse).all()

    def size(block: Block) -> float:
        return block.total((block.design if unsigned else block.design.apply(np.abs)).times(columns * 1.0))

    return not likelihood.blocks.reduce(size)
