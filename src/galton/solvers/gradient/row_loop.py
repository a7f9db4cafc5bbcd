"""SGD's compiled loop over rows."""

import math
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from galton.families.exponential import ExponentialFamily
from galton.families.links import Function, normal_cdf
from galton.linalg.compiled import call, compiled, prefetch

TICK = 16  # rows between the updates that touch every coefficient
AHEAD = 4
Score = tuple[int, int, float, float, float, float, float]  # as `_score` unpacks it

overload(normal_cdf)(lambda eta: lambda eta: math.erfc(-eta / math.sqrt(2)) / 2)


@cache
def _for_one_number(function: Function) -> Any:
    inner = (
        function
        if isinstance(function, np.ufunc) or function is normal_cdf
        else numba.njit(function, error_model="numpy")
    )
    return numba.cfunc("float64(float64)", error_model="numpy")(lambda eta: inner(eta))


def score_of(family: ExponentialFamily) -> Score:
    """The link's own functions are called by address, so that one cached loop serves every link."""
    link, bounded = family.link, family.mean_range[1] == 1 and not family.edges
    low, high = (link.at(1e-250), link.at(1 - 1e-12)) if bounded and not family.canonical else (-np.inf, np.inf)
    ratio = link.slope_at(0.5) / family.variance(0.5) if family.canonical else 0.0
    slope = 0 if ratio else _for_one_number(link.derivative).address
    return _for_one_number(link.inverse).address, slope, round(ratio, 9), *family.variance_form, low, high


@compiled
def _score(y: float, eta: float, family: Score) -> float:
    inverse, derivative, canonical_ratio, power, excess, low, high = family
    eta = min(max(eta, low), high)
    mean = call(inverse, eta)
    return (y - mean) * (canonical_ratio or call(derivative, eta) / (mean**power * (1 + excess * mean)))


@compiled
def visit_rows(
    rows: np.ndarray,
    rates: np.ndarray,
    block: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    state: np.ndarray,
    family: Score,
    corrected: bool,
) -> None:
    """`state` has a column for the intercept and for each stored column; `stochastic.py` names its rows.

    `corrected` replaces each row's gradient at the anchor by the mean gradient there, which removes most of the noise.
    """
    dense, starts, columns, values, y, weights, offset = block
    coef, centres, gains, anchor, drift, total = state[0], state[1], state[2], state[3], state[4], state[5]
    width, pending = dense.shape[1], 0.0
    for at in range(len(rows)):
        if at + AHEAD < len(rows):
            for column in range(0, width, 8):
                prefetch(dense, rows[at + AHEAD] * width + column)
            prefetch(y, rows[at + AHEAD])
        row = rows[at]
        x, shift = dense[row], offset[row] if len(offset) else 0.0
        first, last = (starts[row], starts[row + 1]) if len(starts) else (0, 0)
        eta, anchored = coef[0] + shift, anchor[0] + shift
        for column in range(width):
            eta += coef[column + 1] * (x[column] - centres[column + 1])
            anchored += anchor[column + 1] * (x[column] - centres[column + 1])
        for entry in range(first, last):
            eta += coef[width + 1 + columns[entry]] * values[entry]
            anchored += anchor[width + 1 + columns[entry]] * values[entry]
        score = _score(y[row], eta, family)
        if corrected:
            score -= _score(y[row], anchored, family)
        move = rates[at] * score * (weights[row] if len(weights) else 1.0)
        coef[0] += move * gains[0]
        for column in range(width):
            coef[column + 1] += move * gains[column + 1] * (x[column] - centres[column + 1])
        for entry in range(first, last):
            coef[width + 1 + columns[entry]] += move * gains[width + 1 + columns[entry]] * values[entry]
        pending += rates[at]
        if corrected and ((at + 1) % max(min(TICK, len(y) // 500), len(coef) // 256, 1) == 0 or at + 1 == len(rows)):
            for column in range(len(coef)):
                coef[column] += pending * drift[column]
                total[column] += pending * coef[column]
            pending = 0.0
