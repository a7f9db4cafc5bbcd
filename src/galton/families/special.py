"""Functions that likelihoods share, in forms that are quick on many rows."""

from collections.abc import Callable
from functools import cache

import numpy as np

from galton import plan
from galton.devices import OnDevice

COARSE = 42  # the bits of a double that a table ignores, which leaves 1,024 nodes between powers of two
FIRST_NODE, LAST_NODE = (np.array([2.0**-10, 2.0**14]).view(np.int64) >> COARSE).tolist()


def x_log_x(values: np.ndarray) -> np.ndarray:
    return values * np.log(values + 1e-300)


def by_count(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """`function(values)`, from a table if they are small counts, which repeat."""
    largest = values.max(initial=0.0)
    is_short = 8 * largest < len(values) and not largest % 1
    if is_short and np.array_equal(whole := np.abs(values).astype(np.intp), values):
        return np.asarray(function(np.arange(largest + 1)), like=whole)[whole]
    return function(values)


def log_factorial(values: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    return by_count(lambda counts: gammaln(counts + 1), values)


def log_gamma(x: np.ndarray) -> list[np.ndarray]:
    """With its two derivatives, digamma and trigamma. On many rows, by Taylor's series at the nearest node of a table.

    That is twenty times as quick as SciPy, and agrees to 14 digits, 13 and 9.
    """
    if not plan.tabulates(x.size) or isinstance(x, OnDevice):
        return _log_gamma(x)
    nodes = (x.view(np.int64) + (1 << COARSE - 1)) >> COARSE
    away = x - (nodes << COARSE).view(float)
    nodes -= FIRST_NODE
    terms = [row.take(nodes, mode="clip") for row in _taylor_table()]
    terms[4] *= away
    for order in range(3):  # Horner's rule, repeated, moves the series from the node to x
        terms[3] += terms[4]
        for power in range(2, order - 1, -1):
            terms[power] += terms[power + 1] * away
    terms[2] *= 2
    if (outside := nodes.view(np.uint64) >= LAST_NODE - FIRST_NODE).any():
        for term, exact in zip(terms, _log_gamma(x[outside]), strict=False):
            term[outside] = exact
    return terms[:3]


def reduced_log_gamma(x: np.ndarray) -> list[np.ndarray]:
    """`log_gamma`, less x log x - x and its slope, which would swamp the rest for large x. Trigamma stays whole."""
    (value, slope, trigamma), log, tiny = log_gamma(x), np.log(x), 1 / np.maximum(x, 1e3)
    value = np.where(x > 1e3, (np.log(2 * np.pi) - log) / 2 + tiny / 12 - tiny**3 / 360, value - x * log + x)
    return [value, np.where(x > 1e3, tiny**4 / 120 - tiny**2 / 12 - tiny / 2, slope - log), trigamma]


def _log_gamma(x: np.ndarray) -> list[np.ndarray]:
    from scipy.special import digamma, gammaln, zeta

    return [gammaln(x), digamma(x), zeta(2, x)]


@cache
def _taylor_table() -> list[np.ndarray]:
    from scipy.special import zeta

    nodes = (np.arange(FIRST_NODE, LAST_NODE, dtype=np.int64) << COARSE).view(float)
    return [*_log_gamma(nodes)[:2], *((-1) ** power * zeta(power, nodes) / power for power in (2, 3, 4))]


def whole(counts: np.ndarray) -> np.ndarray:
    """Without rounding error; NaN for a fraction."""
    return np.where(np.abs(counts - (rounded := counts.round())) <= 1e-6 * (1 + counts), rounded, np.nan)
