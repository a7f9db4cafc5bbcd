"""The density of a Poisson number of gammas, at its own mean: Dunn and Smyth's series.

Given the gammas' shape, it depends on a row only through the Poisson's mean. So many rows share one table.
"""

from functools import lru_cache

import numpy as np

from galton import plan
from galton.families.special import reduced_log_gamma

TERMS, TERMS_BELOW = np.arange(80.0), 30
PANELS = 16  # in each unit of (1 + shape) * log_count, whose singularities are about pi off the real line
NODES = (1 + np.cos(np.pi * (np.arange(5) + 0.5) / 5)) / 2  # Chebyshev's, in a panel. They give 11 digits
PAGE = 128  # panels that are tabulated together


def log_series(log_count: np.ndarray, shape: float, slopes: bool = False) -> np.ndarray:
    """The log of y times the density. With `slopes`, also its derivatives in t = `log_count` and a = `shape`.

    The rows are the value, and then the derivatives in t, a, tt, ta and aa.
    """
    places = log_count * (PANELS * (1 + shape))
    if not plan.tabulates(len(places)) or not np.ptp(places) < len(places):
        pieces = np.array_split(log_count, len(places) // 512 + 1)
        return np.hstack([_summed(piece, shape, slopes) for piece in pieces])
    panels = np.floor(places)
    first, last = int(panels.min() // PAGE), int(panels.max() // PAGE)
    table = np.concatenate([_page(page, shape, slopes) for page in range(first, last + 1)], axis=-1)
    within, panels = places - panels, (panels - first * PAGE).astype(np.intp)
    values = table[0].take(panels, axis=1)
    for coefficients in table[1:]:
        values *= within
        values += coefficients.take(panels, axis=1)
    return values


@lru_cache(256)
def _page(page: int, shape: float, slopes: bool) -> np.ndarray:
    """Falling powers x figures x panels."""
    places = np.add.outer(NODES, np.arange(page * PAGE, (page + 1) * PAGE))
    values = _summed(places.ravel() / (PANELS * (1 + shape)), shape, slopes).reshape(-1, *places.shape)
    return np.linalg.solve(np.vander(NODES), values).swapaxes(0, 1)


def _summed(log_count: np.ndarray, shape: float, slopes: bool) -> np.ndarray:
    """About the largest term, with each written so that a large count cancels nothing."""
    count = np.exp(log_count)[:, None]
    stride = np.maximum(np.floor(np.sqrt(count / (1 + shape)) / 2), 1.0)  # so smooth a sum is its own integral
    n = np.maximum(np.floor(count) - TERMS_BELOW * stride, 1.0) + stride * TERMS
    distinct, places = np.unique(n, return_inverse=True)
    gamma, digamma, trigamma = reduced_log_gamma(distinct * shape)
    excess = n - count
    deviance = n * np.log1p(excess / count) - excess
    terms = -(1 + shape) * deviance - (np.log(distinct) + reduced_log_gamma(distinct)[0] + gamma)[places]
    shares = np.exp(terms - (top := terms.max(axis=1, keepdims=True)))
    total = shares.sum(axis=1, keepdims=True)
    value = (top + np.log(total * stride)).T
    if not slopes:
        return value
    shares /= total
    size = distinct * shape
    bend = np.where(size > 1e3, 1 / 2 + 1 / (6 * size), size * (size * trigamma - 1)) / shape**2
    by_t, by_a = (1 + shape) * excess, -deviance - (distinct * digamma)[places]
    t, a = np.vecdot(shares, by_t), np.vecdot(shares, by_a)
    by_t, by_a = by_t - t[:, None], by_a - a[:, None]
    seconds = by_t * by_t - (1 + shape) * count, by_t * by_a + excess, by_a * by_a - bend[places]
    return np.vstack([value, t, a, *(np.vecdot(shares, second) for second in seconds)])
