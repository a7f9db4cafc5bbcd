"""p-values and critical values that hold for a whole set of comparisons at once."""

import numpy as np

from galton.inference.tails import critical_value, two_sided


def adjusted(
    method: str, statistic: np.ndarray, df: np.ndarray, level: float, n_levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Holm's steps give no intervals, so those are Bonferroni's."""
    if method == "tukey" and n_levels > 2:
        ranges = [range_tail(np.sqrt(2) * abs(t), n_levels, own) for t, own in zip(statistic, df, strict=True)]
        critical = {own: range_quantile(level, n_levels, own) / np.sqrt(2) for own in set(df.tolist())}
        return np.array(ranges), np.array([critical[own] for own in df.tolist()])
    if method == "holm":
        return holm(two_sided(statistic, df)), critical_value(1 - (1 - level) / len(statistic), df)
    return two_sided(statistic, df), critical_value(level, df)


def holm(tails: np.ndarray) -> np.ndarray:
    order = np.argsort(tails)
    return np.minimum(np.maximum.accumulate(tails[order] * np.arange(len(tails), 0, -1)), 1)[np.argsort(order)]


def range_tail(q: float, k: int, df: float) -> float:
    """P(the studentized range of k means > q), by the trapezium rule, which suits these smooth, vanishing integrands.

    SciPy's takes half a second to import, and fifty times as long for each value.
    """
    from scipy.special import ndtr

    if df == np.inf:
        log_scale, density = np.zeros(1), np.ones(1)
    else:  # of the log of the estimated standard deviation; a large q draws on its far left
        spread = (2 * df) ** -0.5
        left = np.log1p(q * q / (2 * df)) / 2 + 9 * spread + 25 / df
        log_scale = np.arange(-left, 9 * spread, max(min(spread / 2, 0.08), left / 4000))
        density = np.exp(df * (log_scale - np.expm1(2 * log_scale) / 2))
    width = q * np.exp(log_scale)[:, None]
    top = np.arange(-8, 8, 0.2) + np.minimum(width, 60) / 2  # the largest of the means
    below = ndtr(top)
    with np.errstate(divide="ignore"):
        outside = -np.expm1((k - 1) * np.log1p(-np.minimum(ndtr(top - width) / below, 1)))
    tails = (k * np.exp(-top * top / 2) * below ** (k - 1) * outside).sum(axis=1) * 0.2 / np.sqrt(2 * np.pi)
    return min(float(density @ tails / density.sum()), 1.0)


def range_quantile(level: float, k: int, df: float) -> float:
    """By bisection, between the value for one pair and Bonferroni's."""
    low, high = (np.sqrt(2) * critical_value(1 - (1 - level) / count, df) for count in (1, k * (k - 1) // 2))
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if range_tail(middle, k, df) > 1 - level else (low, middle)
    return float(low + high) / 2
