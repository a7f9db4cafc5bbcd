"""Functions that likelihoods share, in forms that are quick on many rows."""

from collections.abc import Callable

import numpy as np

HALF_LOG_TWO_PI = 0.9189385332046728


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(values + 1e-300)


def by_count(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function(values)`, from a table if they are small counts, which repeat."""
    largest = values.max(initial=0.0)
    if 8 * largest < len(values) and np.array_equal(whole := values.astype(np.intp), values):
        return function(np.arange(largest + 1))[whole]
    return function(values)


def log_factorial(values: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    return by_count(lambda counts: gammaln(counts + 1), values)


def log_gamma(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With its two derivatives, digamma and trigamma: Stirling's series at x + 8, and the recurrence back from there.

    SciPy's three take over ten times as long.
    """
    # x (x + 1) ... (x + 7), taken in pairs from the ends, is a polynomial in the first pair.
    pair, z = x * (x + 7), x + 8
    product = pair * (720 + pair * (252 + pair * (28 + pair)))
    first = (720 + pair * (504 + pair * (84 + 4 * pair))) / product
    second = first * first - (504 + pair * (168 + 12 * pair)) / product
    rise, log_z, r = x + x + 7, np.log(z), 1 / z
    s = r * r
    series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188 - s * (691 / 360360))))))
    value = (z - 0.5) * log_z - z + HALF_LOG_TWO_PI + series - np.log(product)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132 - s * (691 / 32760))))))
    digamma = log_z - r / 2 - series - rise * first
    series = r * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66 - s * (691 / 2730))))))
    return value, digamma, r + s * (0.5 + series) + rise * rise * second - 2 * first
