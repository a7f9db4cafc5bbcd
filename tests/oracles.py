"""Answers by plain methods that share no code with galton."""

import mpmath
import numpy as np
from scipy.optimize import linprog

# Score and expected weight, given the response and the linear predictor.
PRECISE = {
    "gaussian": lambda y, eta: (y - eta, 1),
    "binomial": lambda y, eta: (y - (mu := 1 / (1 + mpmath.exp(-eta))), mu * (1 - mu)),
    "poisson": lambda y, eta: (y - mpmath.exp(eta), mpmath.exp(eta)),
    "gamma": lambda y, eta: (y / mpmath.exp(eta) - 1, 1),
}


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def precise_fit(X, y, family, start, steps=6):
    """Coefficients and standard errors to 80 digits, by scoring from a nearby start. Gamma has the log link."""
    with mpmath.workdps(80):
        to_precise = np.vectorize(mpmath.mpf, otypes=[object])
        X, y, coef = to_precise(with_ones(X)), to_precise(y), to_precise(np.asarray(start))
        for _ in range(2 if family == "gaussian" else steps):
            score, weight = np.array([PRECISE[family](*row) for row in zip(y, X @ coef, strict=True)], object).T
            inverse = np.array((mpmath.matrix(((X.T * weight) @ X).tolist()) ** -1).tolist(), object)
            coef = coef + inverse @ (X.T @ score)
        dispersion = 1 if family in ("binomial", "poisson") else score @ score / (len(y) - len(coef))
        return coef.astype(float), np.sqrt((inverse.diagonal() * dispersion).astype(float))


def plain_fit(X, y, family, weights=1.0, offset=0.0):
    """Coefficients and standard errors by textbook IRLS. X holds its own intercept."""
    mean = {"gaussian": lambda eta: eta, "binomial": lambda eta: 1 / (1 + np.exp(-eta)), "poisson": np.exp}[family]
    coef = np.zeros(X.shape[1])
    for _ in range(100):
        mu = mean(X @ coef + offset)
        variance = {"gaussian": np.ones(len(y)), "binomial": mu * (1 - mu), "poisson": mu}[family]
        information = (X.T * (weights * variance)) @ X
        step = np.linalg.solve(information, X.T @ (weights * (y - mu)))
        coef += step if family == "gaussian" else step / max(1, np.abs(X @ step).max() / 3)
        if np.abs(X @ step).max() < 1e-10:
            break
    dispersion = np.sum(weights * (y - mu) ** 2) / (len(y) - len(coef)) if family == "gaussian" else 1
    return coef, np.sqrt(np.linalg.inv(information).diagonal() * dispersion)


def separated_rows(X, signs):
    """The rows that some direction moves towards their outcome. A sign of 0 marks a row that may not move."""
    free = np.flatnonzero(signs)
    gains = np.hstack([-signs[free, None] * X[free], np.eye(len(free))])
    still = np.hstack([X[signs == 0], np.zeros((len(X) - len(free), len(free)))])
    bounds = [(None, None)] * X.shape[1] + [(0, 1)] * len(free)
    cost = np.append(np.zeros(X.shape[1]), -np.ones(len(free)))
    found = linprog(cost, gains, np.zeros(len(free)), still, np.zeros(len(still)), bounds).x
    return np.isin(np.arange(len(X)), free[found[X.shape[1] :] > 0.5])


def simulate(family, eta, random):
    if family == "gaussian":
        return eta + random.standard_normal(len(eta))
    if family == "binomial":
        return (random.random(len(eta)) < 1 / (1 + np.exp(-eta))) * 1.0
    return random.poisson(np.exp(eta)) * 1.0 if family == "poisson" else random.gamma(3, np.exp(eta) / 3)
