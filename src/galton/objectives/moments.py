"""Each column's weighted mean and standard deviation, to full precision even for timestamps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.errors import DataError
from galton.linalg.block import Block
from galton.linalg.design import Design, with_values
from galton.objectives.likelihood import Likelihood

UNSQUARABLE = "A predictor or weight is too large or too small to square (beyond 1e±140). Rescale it."
FAR = 1e-4  # a variance below this share of the mean square would lose digits to cancellation


@dataclass(frozen=True, eq=False)
class Moments:
    means: np.ndarray
    deviations: np.ndarray  # with the total weight as divisor; exactly 0 for a constant column
    shift: np.ndarray  # the mean of each column that is far from zero for its spread, and 0 for the others
    remainders: np.ndarray  # the means, once shifted

    @staticmethod
    def of(likelihood: Likelihood) -> Moments:
        means, variances, squares = _moments(likelihood)
        if not np.isfinite(squares).all() or ((squares < 1e-280) & (means != 0)).any():
            raise DataError(UNSQUARABLE)
        far, remainders = variances < FAR * squares, means
        far[: int(likelihood.intercept)] = False
        if far.any() and likelihood.basis.layout.n_sparse:
            far &= likelihood.source.reduce(_stored_entries) == likelihood.totals.n_rows
        shift = np.where(far, means, 0.0)
        if far.any():
            remainders, variances, squares = _moments(shifted(likelihood, shift))
        constant = variances <= 1e-12 * squares + np.square(1e-15 * means)
        return Moments(means, np.sqrt(np.where(constant, 0.0, variances)), shift, remainders)


def shifted(likelihood: Likelihood, shift: np.ndarray) -> Likelihood:
    """With `shift` taken from the stored values. A sparse column must have one in every row."""
    if not shift.any():
        return likelihood
    return replace(likelihood, source=likelihood.source.map(partial(_shift_block, shift)))


def _shift_block(shift: np.ndarray, block: Block) -> Block:
    layout, dense, sparse = block.design.layout, block.design.dense, block.design.sparse
    front, back = np.split(layout.spread(shift)[int(layout.ones) :], [layout.n_dense])
    if back.any():
        sparse = with_values(sparse, sparse.data - back[sparse.indices])
    return block.with_design(Design(layout, dense - front, sparse))


def _moments(likelihood: Likelihood) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    means, squares = (total / likelihood.totals.weight for total in likelihood.source.reduce(sums_and_squares))
    return means, squares - means * means, squares


def sums_and_squares(block: Block) -> tuple[np.ndarray, np.ndarray]:
    return block.design.transposed_times(block.weighted(np.ones_like(block.y))), block.design.squares(block.weights)


def _stored_entries(block: Block) -> np.ndarray:
    return block.design.apply(np.ones_like).transposed_times(np.ones(len(block)))
