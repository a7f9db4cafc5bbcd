"""A ridge on wide sparse data, by rows. Each in turn takes the score that its own predictor calls for.

At the optimum the coefficients are X' scores / precision. Rows that share few columns hardly disturb each other.
"""

from __future__ import annotations

import numpy as np

from galton.linalg.block import stack
from galton.linalg.compiled import compiled, prefetch
from galton.linalg.scatter import sparse_dot
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.start import null_intercepts

MOST_SWEEPS = 600
PATIENCE = 25  # sweeps, in which the slope must halve, or conjugate gradients take over


def by_rows(problem: Standardised, penalty: Penalty, limit: float) -> np.ndarray | None:
    """Coefficients with no slope above about `limit`, or as near as it got while it was quick. None if it got nowhere.

    The design must be sparse, but for any intercept, and every sparse column penalised.
    """
    likelihood, first = problem.likelihood, int(problem.likelihood.intercept)
    rows, random, weight = stack(list(likelihood.source)), np.random.default_rng(0), likelihood.totals.weight
    layout, sparse = rows.design.layout, rows.design.sparse
    # Columns are scaled to a precision of 1. A unit of such a coefficient then balances this much slope.
    roots = layout.spread((penalty.l2 * weight) ** -0.5 / problem.scales)[first:]
    pulls = layout.spread(np.sqrt(penalty.l2 / weight))[first:]
    entries = sparse.indptr, sparse.indices, sparse.data * roots.take(sparse.indices)
    own = _squared_lengths(*entries)  # how far a unit of its score moves each row
    loose = 0.1 * own.mean() * first  # the intercept has a ridge too, towards where it last was
    intercept, offset = null_intercepts(likelihood)[0] if first else 0.0, rows.predictor(np.zeros(layout.width))
    order, scores, coef, eta = np.arange(len(rows)), np.zeros(len(rows)), np.zeros(len(roots)), offset + intercept
    reach = np.inf if likelihood.family.least_squares else 2 * likelihood.typical.step  # of one move in a predictor
    slopes: list[float] = []
    for _ in range(MOST_SWEEPS):
        score, hessian = map(rows.weighted, likelihood.family.derivatives(rows.y, eta, "positive")[1:])
        model, before = (score + hessian * eta, np.array(hessian), own + loose, offset), coef.copy()
        random.shuffle(order)
        intercept = _sweep(entries, order, model, loose, reach, intercept + loose * scores.sum(), coef, scores, eta)
        slopes.append(np.abs((coef - before) * pulls).max() * (1 + hessian @ own / len(own)))  # which the sweep met
        if not slopes[-1] > limit or (len(slopes) > PATIENCE and min(slopes) > min(slopes[:-PATIENCE]) / 2):
            break
    stored = np.concatenate([[intercept] * first, coef * roots])[layout.stored]
    return problem.from_stored(stored) if slopes[-1] < slopes[0] else None


@compiled
def _squared_lengths(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    lengths = np.zeros(len(starts) - 1)
    for row in range(len(lengths)):
        for value in values[starts[row] : starts[row + 1]]:
            lengths[row] += value * value
    return lengths


@compiled
def _sweep(
    entries: tuple[np.ndarray, np.ndarray, np.ndarray],
    order: np.ndarray,
    model: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    loose: float,
    reach: float,
    intercept: float,
    coef: np.ndarray,
    scores: np.ndarray,
    eta: np.ndarray,
) -> float:
    """A row's score is taken to be `level - hessian * eta`. Gives the intercept."""
    (starts, columns, values), (level, hessian, own, offset) = entries, model
    for turn, row in enumerate(order):
        coming = order[min(turn + 2, len(order) - 1)]
        for entry in range(starts[coming], starts[coming + 1], 8):
            prefetch(values, entry)
            prefetch(columns, entry)
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        found = offset[row] + intercept + sparse_dot(columns, values, first, last, coef)
        change = (level[row] - hessian[row] * found - scores[row]) / (1 + hessian[row] * own[row])
        change = min(max(change, -reach / own[row]), reach / own[row])
        for entry in range(first, last):
            coef[np.uint32(columns[entry])] += change * values[entry]
        scores[row] += change
        eta[row], intercept = found + change * own[row], intercept + change * loose
    return intercept
