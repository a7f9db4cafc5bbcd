"""Columns less their projection on the effects. By Frisch, Waugh and Lovell, they give the coefficients and errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
    def of(projection: Projection, columns: Sequence[np.ndarray] | np.ndarray) -> Within:
        """A column that the effects nearly explain is projected again, so that what is left of it keeps its digits."""
        copy = np.empty((len(columns), len(projection.levels.codes[0])))
        projection.levels.each(lambda at: np.copyto(copy[at], columns[at]), range(len(columns)))
        within = Within(projection, copy, np.zeros((len(columns), projection.width)))
        going, before = np.arange(len(columns)), within.squares
        for _ in range(5):
            within.project(going)
            if not len(going := np.flatnonzero((after := within.squares) < 1e-4 * before)):
                break
            before = after
        return within

    def __getitem__(self, chosen: slice | np.ndarray) -> Within:
        return Within(self.projection, self.columns[chosen], self.effects[chosen])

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
    if (odd := ~((squares > 1e-280) & (squares < 1e280))).any() and block.design.apply(np.abs).times(odd * 1.0).any():
        raise DataError(UNSQUARABLE)
    precision = np.maximum(likelihood.precision, FLOAT64_PRECISION)

    def within_of(basis: Basis) -> Within:
        return Within.of(projection, basis.working(block.design).to_array().T)

    wanted = [block.y if block.offset is None else block.y - block.offset] if likelihood.family.least_squares else []
    columns = block.design.to_array().T
    both = Within.of(projection, [*columns, *wanted])
    within, response = both[: len(columns)], both[len(columns) :]
    within.columns[within.squares <= squares * precision**2] = 0.0
    found = within.gram, np.sqrt(squares), precision, likelihood.totals.weight
    basis = find_basis(lambda basis: within_of(basis).gram, plain, *found)
    if len(basis.mixed):
        return basis, within_of(basis), response
    return basis, within if basis.is_plain else within[basis.kept], response


def _squares(block: Block) -> np.ndarray:
    return block.design.squares(block.weights)
