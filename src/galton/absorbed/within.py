"""Columns less their projection on the effects. By Frisch, Waugh and Lovell, they give the coefficients and errors."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from galton.absorbed.projection import PRECISION, Projection
from galton.errors import DataError
from galton.linalg.basis import Basis
from galton.linalg.block import Block
from galton.linalg.curvature import Dense
from galton.linalg.dense import dense_gram
from galton.linalg.rank import FLOAT64_PRECISION, find_basis
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import UNSQUARABLE

AT_ONCE = 9  # columns in a solve


@dataclass(frozen=True, eq=False)
class Within:
    """Each of the original columns is a row of `columns`, plus the spread of that row of `effects`."""

    projection: Projection
    columns: np.ndarray
    effects: np.ndarray

    @staticmethod
    def of(projection: Projection, columns: np.ndarray) -> Within:
        return Within.in_runs(projection, len(columns), lambda run: columns[:, run])

    @staticmethod
    def in_runs(projection: Projection, count: int, columns_of: Callable[[slice], Iterable[np.ndarray]]) -> Within:
        """A column that the effects nearly explain is projected again, so that what is left of it keeps its digits."""
        within = Within(projection, projection.levels.blank(count), np.zeros((count, projection.width)))

        def fill(run: slice) -> None:
            for own, column in zip(within.columns, columns_of(run), strict=True):
                own[run] = column

        projection.levels.over_runs(fill)
        going, before = np.arange(count), within.squares
        for _ in range(5):
            within.project(going)
            if not len(going := np.flatnonzero((after := within.squares) < 1e-4 * before)):
                break
            before = after
        return within

    def __getitem__(self, chosen: slice | np.ndarray) -> Within:
        if isinstance(chosen, slice):
            return Within(self.projection, self.columns[chosen], self.effects[chosen])
        columns = self.columns.take(chosen, 0, self.projection.levels.blank(len(chosen)), "clip")
        return Within(self.projection, columns, self.effects[chosen])

    def _summed(self, summarise: Callable[[np.ndarray, np.ndarray | None], np.ndarray]) -> np.ndarray:
        weights = self.projection.weights
        parts = self.projection.levels.over_runs(
            lambda run: summarise(self.columns[:, run], None if weights is None else weights[run])
        )
        return np.asarray(sum(parts))

    @property
    def squares(self) -> np.ndarray:
        return self._summed(
            lambda columns, weights: np.vecdot(columns, columns if weights is None else columns * weights)
        )

    @property
    def gram(self) -> Dense:
        return Dense(self._summed(gram_of))

    def project(self, chosen: np.ndarray, precision: float = PRECISION, score: np.ndarray | None = None) -> np.ndarray:
        """In place. Gives the effects that a `score` calls for, which cost less to find beside the columns'."""
        levels, found = self.projection.levels, np.empty((1, 0))
        for first in range(0, len(chosen) + (score is not None), AT_ONCE):
            rows = [(self.columns[at], self.projection.weights) for at in chosen[first : first + AT_ONCE]]
            rows += [(score, None)] if score is not None and len(rows) < AT_ONCE else []
            found = self.projection.solve(np.array(levels.each(lambda pair: levels.sums(*pair), rows)), precision)
            some = chosen[first : first + AT_ONCE]
            for at, effects in zip(some, found, strict=False):
                self.effects[at] += effects
            levels.over_runs(partial(self._add, some, -found[: len(some)]))
        return found[-1]

    def _add(self, chosen: np.ndarray, effects: np.ndarray, run: slice) -> None:
        for at, own in zip(chosen, effects, strict=True):
            self.projection.levels.add(own, self.columns[at, run], run)


def gram_of(columns: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if len(columns) > 4:
        return dense_gram(columns.T, weights, False)
    products = np.vecdot(columns[:, None], columns if weights is None else columns * weights)
    return np.asarray(products + products.T) / 2


def independent(likelihood: Likelihood, block: Block, projection: Projection) -> tuple[Basis, Within, Within]:
    """A well-conditioned basis for what the effects leave of the design, with its columns.

    Last, for least squares, what they leave of the response, which costs less to find beside the columns.
    """
    squares, plain = np.sum(projection.levels.over_runs(lambda run: _squares(block[run])), axis=0), likelihood.basis
    odd, over_runs = ~((squares > 1e-280) & (squares < 1e280)), projection.levels.over_runs
    if odd.any() and any(over_runs(lambda run: block.design[run].apply(np.abs).times(odd * 1.0).any())):
        raise DataError(UNSQUARABLE)
    precision = np.maximum(likelihood.precision, FLOAT64_PRECISION)

    def within_of(basis: Basis) -> Within:
        return Within.in_runs(projection, len(basis.kept), lambda run: basis.working(block.design[run]).to_array().T)

    def with_response(run: slice) -> list[np.ndarray]:
        y = block.y[run] if block.offset is None else block.y[run] - block.offset[run]
        return [*block.design[run].to_array().T, y][:count]

    both = Within.in_runs(projection, count := len(squares) + likelihood.family.least_squares, with_response)
    within, response = both[: len(squares)], both[len(squares) :]
    within.columns[within.squares <= squares * precision**2] = 0.0
    found = within.gram, np.sqrt(squares), precision, likelihood.totals.weight
    basis = find_basis(lambda basis: within_of(basis).gram, plain, *found)
    if len(basis.mixed):
        return basis, within_of(basis), response
    return basis, within if basis.is_plain else within[basis.kept], response


def _squares(block: Block) -> np.ndarray:
    return block.design.squares(block.weights)
