"""SGD's compiled loop over rows. It needs each built-in link as scalar arithmetic."""

import math

import numpy as np

from galton.linalg.compiled import compiled, prefetch

LINK_CODES = ("logit", "identity", "log", "probit", "cloglog", "cauchit", "inverse", "inverse_squared", "sqrt")
BINOMIAL_POWER = -1.0
TICK = 16  # rows between the updates that touch every coefficient
AHEAD = 4


@compiled
def _mean_and_slope(eta: float, link: int) -> tuple[float, float]:
    if link == 0:
        mean = 1 / (1 + math.exp(min(-eta, 700.0)))
        return mean, mean * (1 - mean)
    if link == 1:
        return eta, 1.0
    if link == 2:
        mean = math.exp(eta)
        return mean, mean
    if link == 3:
        eta = min(max(eta, -7.0), 7.0)
        return math.erfc(-eta / math.sqrt(2)) / 2, math.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
    if link == 4:
        rate = math.exp(min(max(eta, -600.0), 3.3))
        return -math.expm1(-rate), rate * math.exp(-rate)
    if link == 5:
        return math.atan2(1, -eta) / math.pi, 1 / (math.pi * (1 + eta * eta))
    power = -1.0 if link == 6 else -0.5 if link == 7 else 2.0
    mean = eta**power
    return mean, power * mean / eta


@compiled
def _score(y: float, eta: float, link: int, power: float, theta: float) -> float:
    mean, slope = _mean_and_slope(eta, link)
    if power == BINOMIAL_POWER:
        return y - mean if link == 0 else (y - mean) * slope / (mean * (1 - mean))
    ratio = slope if power == 0 else 1.0 if power == 1 and link == 2 else slope / mean**power
    return (y - mean) * ratio / (1 + mean / theta)


@compiled
def visit_rows(
    rows: np.ndarray,
    rates: np.ndarray,
    block: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    state: np.ndarray,
    family: tuple[int, float, float],
    corrected: bool,
) -> None:
    """`state` has a column for the intercept and for each stored column; `stochastic.py` names its rows.

    `corrected` replaces each row's gradient at the anchor by the mean gradient there, which removes most of the noise.
    """
    dense, starts, columns, values, y, weights, offset = block
    coef, centres, gains, anchor, drift, total = state[0], state[1], state[2], state[3], state[4], state[5]
    link, power, theta = family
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
        score = _score(y[row], eta, link, power, theta)
        if corrected:
            score -= _score(y[row], anchored, link, power, theta)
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
