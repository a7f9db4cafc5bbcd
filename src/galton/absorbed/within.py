"""Columns less their projection on the effects. By Frisch, Waugh and Lovell, they give the coefficients and errors."""

from __future__ import annotations

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Within:
    """Each of the original columns is a row of `columns`, plus the spread of that row of `effects`."""

    projection: Projection
    columns: np.ndarray
    effects: np.ndarray

    @staticmethod
    def of(projection: Projection, columns: np.ndarray) -> Within:
        """A column that the effects nearly explain is projected again, so that what is left of it keeps its digits."""
        within = Within(projection, np.array(columns, float, order="C"), np.zeros((len(columns), projection.width)))
        going, before = np.arange(len(columns)), within.squares
        for _ in range(5):
            within.project(going)
            going, before = np.flatnonzero((after := within.squares) < 1e-4 * before), after
        return within

    @property
    def squares(self) -> np.ndarray:
        weights = self.projection.weights
        return np.array([column @ (column if weights is None else column * weights) for column in self.columns])

    @property
    def gram(self) -> Dense:
        return Dense(dense_gram(self.columns.T, self.projection.weights, False))

    def project(self, chosen: np.ndarray, precision: float = PRECISION) -> None:
        """In place."""
        levels, weights = self.projection.levels, self.projection.weights
        for some in np.split(chosen, range(8, len(chosen), 8)) if len(chosen) else ():
            found = self.projection.solve(np.array([levels.sums(self.columns[at], weights) for at in some]), precision)
            self.effects[some] += found
            for at, effects in zip(some, found, strict=True):
                levels.add(-effects, self.columns[at])


def independent(likelihood: Likelihood, block: Block, projection: Projection) -> tuple[Basis, Within]:
    """A well-conditioned basis for what the effects leave of the design, with its columns."""
    squares, plain = block.design.squares(block.weights), likelihood.basis
    if (odd := ~((squares > 1e-280) & (squares < 1e280))).any() and block.design.apply(np.abs).times(odd * 1.0).any():
        raise DataError(UNSQUARABLE)
    precision = np.maximum(likelihood.precision, FLOAT64_PRECISION)

    def within_of(basis: Basis) -> Within:
        return Within.of(projection, basis.working(block.design).to_array().T)

    within = Within.of(projection, block.design.to_array().T)
    within.columns[within.squares <= squares * precision**2] = 0.0
    found = within.gram, np.sqrt(squares), precision, likelihood.totals.weight
    basis = find_basis(lambda basis: within_of(basis).gram, plain, *found)
    if len(basis.mixed):
        return basis, within_of(basis)
    return basis, within if basis.is_plain else Within(
        projection, within.columns[basis.kept], within.effects[basis.kept]
    )
