import numpy as np
import pytest


@pytest.fixture(scope="session")
def rows():
    """Effects that mostly rise, with a dip in x and two levels out of order."""
    random, n = np.random.default_rng(0), 600
    x, z, g, site = random.uniform(0, 10, n), random.normal(size=n), random.integers(0, 5, n), random.integers(0, 20, n)
    x[:2] = 0, 10
    eta = 0.5 * np.sin(x) + 0.1 * x + 0.4 * z + np.array([0, -0.4, 0.6, 0.2, 1.0])[g] + random.normal(0, 0.3, 20)[site]
    mean, share = np.exp(eta), 1 / (1 + np.exp(-eta))
    return {
        "x": x,
        "z": z,
        "g": g,
        "site": site,
        "band": np.array(["<20", "20-39", "40-79", "80-119", "120+"])[g],
        "word": np.array(["nil", "low", "fair", "high", "top"])[g],
        "pooled": np.array([0, 0, 1, 1, 2])[g],
        "w": random.uniform(0.5, 2, n),
        "gaussian": eta + random.normal(size=n),
        "poisson": random.poisson(mean),
        "binomial": (random.random(n) < share) * 1,
        "gamma": random.gamma(3, mean / 3),
        "negative_binomial": random.negative_binomial(2, 2 / (2 + mean)),
        "beta": random.beta(8 * share + 1, 9 - 8 * share),
        "ordinal": np.digitize(eta + random.logistic(size=n), [0, 1, 2]),
        "tweedie": random.gamma(2 * random.poisson(mean**0.5), mean**0.5 / 2),
    }
