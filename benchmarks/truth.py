"""Data to fit, and the true optimum by a plain Newton iteration that shares no code with any contender."""

import os
from collections.abc import Callable

import numpy as np
from scipy import sparse

SEED = int(os.environ.get("BENCH_SEED", "0"))  # another gives inputs that nothing was tuned to
SCALE = float(os.environ.get("BENCH_SCALE", "1"))  # shrinks the largest cases, for a quick look

# For each family: the mean, then the score and curvature of a row given its response and mean.
FAMILIES: dict[str, tuple[Callable, Callable, Callable]] = {
    "gaussian": (lambda eta: eta, lambda y, mu: y - mu, lambda y, mu: np.ones_like(mu)),
    "binomial": (lambda eta: 1 / (1 + np.exp(-eta)), lambda y, mu: y - mu, lambda y, mu: mu * (1 - mu)),
    "poisson": (np.exp, lambda y, mu: y - mu, lambda y, mu: mu),
    "gamma": (np.exp, lambda y, mu: y / mu - 1, lambda y, mu: y / mu),
    "inverse_gaussian": (np.exp, lambda y, mu: (y / mu - 1) / mu, lambda y, mu: 1 / mu),
    "tweedie": (np.exp, lambda y, mu: (y - mu) / np.sqrt(mu), lambda y, mu: (y + mu) / np.sqrt(mu) / 2),
}


def generator(seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, SEED])


def correlated(rows: int, columns: int, seed: int = 0, rho: float = 0.7) -> np.ndarray:
    """Standard normal columns, each correlated `rho` with the one before."""
    X = generator(seed).standard_normal((rows, columns))
    mixing = np.linalg.cholesky(rho ** np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))).T
    for first in range(0, rows, 50_000):
        X[first : first + 50_000] = X[first : first + 50_000] @ mixing
    return X


def draw(family: str, eta: np.ndarray, seed: int = 1) -> np.ndarray:
    random, mean = generator(seed), FAMILIES[family][0](eta)
    if family == "gaussian":
        return mean + random.standard_normal(len(eta))
    if family == "binomial":
        return (random.random(len(eta)) < mean) * 1.0
    if family == "gamma":
        return random.gamma(2.0, mean / 2)
    if family == "inverse_gaussian":
        return random.wald(mean, 4.0)
    counts = random.poisson(mean if family == "poisson" else np.sqrt(mean)) * 1.0
    return counts if family == "poisson" else random.gamma(np.maximum(counts, 1e-300), np.sqrt(mean)) * (counts > 0)


def effects(columns: int, strength: float = 1.5, seed: int = 2) -> np.ndarray:
    return generator(seed).standard_normal(columns) * strength / np.sqrt(columns)


def standard_errors_off(X: np.ndarray, y: np.ndarray, family: str, offset: np.ndarray | float = 0.0) -> Callable:
    """A judge of coefficients (the intercept first): their largest distance from the optimum, in standard errors."""
    mean, score, curvature = FAMILIES[family]
    coef = np.zeros(X.shape[1] + 1)
    coef[0] = 0.0 if family == "gaussian" else np.log(y.mean() / np.mean(np.exp(offset)))
    for _ in range(60):
        mu = mean(X @ coef[1:] + coef[0] + offset)
        r, w = score(y, mu), curvature(y, mu)
        hessian = np.block([[w.sum(), X.T @ w], [(X.T @ w)[:, None], _weighted_gram(X, w)]])
        step = np.linalg.solve(hessian, np.append(r.sum(), X.T @ r))
        coef += step / max(1.0, np.abs(step).max() / 2) if family != "gaussian" else step
        dispersion = 1.0 if family in ("binomial", "poisson") else np.mean(r * r) / np.mean(w)
        se = np.sqrt(np.linalg.inv(hessian).diagonal() * dispersion)
        if np.abs(step / se).max() < 1e-6:
            return lambda answer: np.abs((np.asarray(answer) - coef) / se).max()
    raise RuntimeError("The reference fit did not converge.")


def _weighted_gram(X: np.ndarray, w: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return (X.T @ X.multiply(w[:, None]).tocsr()).toarray()
    slices = (slice(first, first + 20_000) for first in range(0, len(w), 20_000))
    return sum((X[rows].T * w[rows]) @ X[rows].astype(float) for rows in slices)
