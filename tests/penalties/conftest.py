import numpy as np
import pytest
from scipy import sparse, special, stats

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "cauchit": stats.cauchy.cdf,
    "inverse": np.reciprocal,
    "inverse_squared": lambda eta: eta**-0.5,
    "sqrt": np.square,
}
VARIANCES = {
    "gaussian": np.ones_like,
    "binomial": lambda mean: mean * (1 - mean),
    "poisson": lambda mean: mean,
    "gamma": np.square,
    "inverse_gaussian": lambda mean: mean**3,
    "tweedie": lambda mean: mean**1.5,
}


def _scores(y, eta, family, link, theta):
    if family == "multinomial":
        return np.eye(eta.shape[1])[y.astype(int)] - special.softmax(eta, axis=1)
    mean = MEANS[link](eta)
    if (family, link) in (("binomial", "logit"), ("gaussian", "identity")):
        return y[:, None] - mean
    slope = (MEANS[link](eta + 1e-6) - MEANS[link](eta - 1e-6)) / 2e-6
    return (y[:, None] - mean) * slope / (mean + mean**2 / theta if theta else VARIANCES[family](mean))


@pytest.fixture(scope="session")
def kkt():
    """The largest violation of the KKT conditions, for columns of unit spread, from the documented objective alone."""

    def violation(X, y, coef, alpha, family, link, l1_ratio=1.0, standardize=True, intercept=True, **more):
        X = X.toarray() if sparse.issparse(X) else X
        weights = np.asarray(more.get("weights", np.ones(len(y))), float)
        weights, offset = weights / weights.sum(), more.get("offset", np.zeros(len(y)))
        runs = np.asarray(coef).reshape(-1, X.shape[1] + intercept).T
        slopes, centred = runs[int(intercept) :], X - weights @ X
        spreads = np.sqrt(weights @ centred**2)[:, None]
        eta = X @ slopes + intercept * runs[0] + offset[:, None]
        scores = weights[:, None] * _scores(y, eta, family, link, more.get("theta"))
        sizes = spreads if standardize else 1.0
        strength = alpha * np.asarray(more.get("penalty_factor", np.ones(X.shape[1])))[:, None] * sizes
        pull = (centred if intercept else X).T @ scores - strength * (1 - l1_ratio) * sizes * slopes
        bound = strength * l1_ratio
        off = np.where(slopes == 0, np.maximum(np.abs(pull) - bound, 0), np.abs(pull - bound * np.sign(slopes)))
        return max((off / np.where(spreads > 1e-12, spreads, 1)).max(), intercept * np.abs(scores.sum(axis=0)).max())

    return violation


@pytest.fixture(scope="session")
def simulate():
    def draw(family, n_rows=200, n_columns=8, seed=0, density=1.0):
        random = np.random.default_rng(seed)
        X = random.standard_normal((n_rows, n_columns)) + 0.7 * random.standard_normal((n_rows, 1))
        X *= random.random(X.shape) < density
        eta = X[:, :3] @ [0.5, -0.4, 0.2]
        y = {
            "gaussian": lambda: 5 + eta + 0.5 * random.standard_normal(n_rows),
            "binomial": lambda: random.logistic(size=n_rows) < 2 * eta,
            "poisson": lambda: random.poisson(5 * np.exp(eta / 3)),
            "negative_binomial": lambda: random.poisson(np.exp(1 + eta) * random.gamma(2, 0.5, n_rows)),
            "tweedie": lambda: random.gamma(random.poisson(np.exp(eta))),
            "multinomial": lambda: (X[:, :3] + random.gumbel(size=(n_rows, 3))).argmax(axis=1),
        }.get(family, lambda: np.exp(eta / 4) * random.gamma(8, 1 / 8, n_rows))()
        return X, y.astype(float)

    return draw
