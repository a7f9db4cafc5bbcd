"""Tests that a penalised curve is zero, from Wood's two papers in Biometrika 100 (2013)."""

from __future__ import annotations

import math

import numpy as np
import scipy


def curve_test(
    coef: np.ndarray, covariance: np.ndarray, gram: np.ndarray, rank: float, df: float
) -> tuple[float, float]:
    """Wald's statistic for the curve's values, with an inverse of fractional rank; and its p-value."""
    values, vectors = np.linalg.eigh(gram / (lengths := np.sqrt(gram.diagonal()) + 1e-150) / lengths[:, None])
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths
    variances, directions = np.linalg.eigh(root @ covariance @ root.T)
    real = variances > 1e-14 * variances[-1]
    z = (directions.T @ root @ coef)[real][::-1] / np.sqrt(variances[real][::-1])
    whole, part = int(rank := min(max(rank, 1.0), len(z))), rank % 1
    if part < 1e-9:
        return (statistic := float(z[:whole] @ z[:whole])), weighted_tail(statistic, np.ones(whole), df)
    statistic = float(z[:whole] @ z[:whole] + part * z[whole] ** 2)
    cross, larger = math.sqrt(2 * part * (1 - part)) * z[whole - 1] * z[whole], (1 + part + math.sqrt(1 - part**2)) / 2
    weights = np.append(np.ones(whole - 1), [larger, 1 + part - larger])
    return statistic, sum(
        weighted_tail(statistic + sign * cross, weights, df) for sign in (1, -1)
    ) / 2  # signs are open


def variance_test(normals: np.ndarray, covariance: np.ndarray, inverse: np.ndarray, df: float) -> tuple[float, float]:
    """For a curve that the penalty can remove entirely, from its standardised coefficients and their covariance.

    `inverse` is the Bayesian covariance, and its square is the part of any covariance that allows for bias.
    """
    left, directions = np.linalg.eigh(inverse)
    if left[0] > 1 - 1e-9:
        return 0.0, 1.0
    root = directions * np.sqrt(np.maximum(1 / left - 1, 0))
    statistic, weights = (
        np.square(normals @ root).sum(),
        np.linalg.eigvalsh(root.T @ (covariance - inverse @ inverse) @ root),
    )
    return float(statistic), weighted_tail(statistic, np.maximum(weights, 1e-300), df)


def weighted_tail(x: float, weights: np.ndarray, df: float) -> float:
    """P(a weighted sum of squared normals > x), where x was divided by a variance on `df` degrees of freedom.

    The moment generating function is inverted along a ray from its saddle point, so tiny tails keep their digits.
    """
    if not 0 < x < math.inf or not df > 0:
        return 1.0 if x <= 0 else 0.0 if x == math.inf else math.nan

    def log_integrand(s: np.ndarray) -> np.ndarray:
        own = -s * x if df == math.inf else -df / 2 * scipy.special.log1p(2 * s * x / df)
        return own - np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) / 2 - np.log(s)

    grid = scipy.special.expit(np.linspace(-25, 25, 501)) / (2 * weights.max())
    saddle = grid[log_integrand(grid).argmin()]
    moves = saddle * np.exp(np.arange(-40, 60, 0.1) + 1j * np.pi * 0.4)
    return min(max(float((np.exp(log_integrand(saddle + moves)) * moves).imag.sum() * 0.1 / np.pi), 0.0), 1.0)
