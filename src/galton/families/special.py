"""Functions that likelihoods share, in forms that are quick on many rows."""

from collections.abc import Callable

import numpy as np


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


def trigamma(x: np.ndarray) -> np.ndarray:
    """By recurrence and the asymptotic series. SciPy's takes ten times as long."""
    inverse = 1 / (x + 12)
    series = np.polyval([-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6, 1], inverse * inverse)
    return sum((1 / np.square(x + shift) for shift in range(12)), inverse * (series + inverse / 2))
