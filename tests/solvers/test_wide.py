"""Designs so wide that a sample's curvature steers Newton."""

import numpy as np
import pytest
from oracles import simulate, with_ones
from scipy.special import expit

import galton
from galton.solvers import exact


@pytest.fixture
def X(monkeypatch):
    guesses, guess = [], exact.sample_curvature
    monkeypatch.setattr(exact, "sample_curvature", lambda *given: guesses.append(guess(*given)) or guesses[-1])
    yield np.random.default_rng(0).standard_normal((11_000, 302))
    assert any(guesses)


def assert_optimal(fit, X, y, family, weights=1.0, offset=0.0):
    coef, se = (np.asarray(figures)[: X.shape[1]] for figures in (fit.coef, fit.se))
    mean = (expit if family == "binomial" else np.exp)(X @ coef + offset)
    covariance = np.linalg.inv((X.T * (weights * mean * (1 - mean if family == "binomial" else 1))) @ X)
    np.testing.assert_allclose(covariance @ (X.T @ (weights * (y - mean))), 0, atol=1e-9)
    np.testing.assert_allclose(se, np.sqrt(covariance.diagonal()), rtol=1e-6)


def test_weights_an_offset_and_no_intercept(X):
    random = np.random.default_rng(1)
    extras = {"weights": random.lognormal(size=len(X)), "offset": X[:, 1] ** 2 / 8}
    y = simulate("poisson", X[:, 0] / 2 + extras["offset"], random)
    assert_optimal(galton.fit_arrays(X, y, family="poisson", intercept=False, **extras), X, y, "poisson", **extras)


def test_an_aliased_column(X):
    y = simulate("binomial", X[:, 0], np.random.default_rng(2))
    fit = galton.fit_arrays(np.column_stack([X, X[:, 0] - X[:, 1]]), y)
    assert np.isnan(fit.coef[-1])
    assert_optimal(fit, with_ones(X), y, "binomial")


def test_without_errors_no_curvature_of_all_the_rows_is_needed(X, monkeypatch):
    y = simulate("binomial", X[:, 0], np.random.default_rng(4))
    expected, verdicts, proves = galton.fit_arrays(X, y), [], exact.sample_proves_maximum
    monkeypatch.setattr(exact, "sample_proves_maximum", lambda *given: verdicts.append(proves(*given)) or verdicts[-1])
    np.testing.assert_allclose(galton.fit_arrays(X, y, cov="none").coef, expected.coef, atol=1e-7)
    assert verdicts == [True]


@pytest.mark.parametrize("cov", ["classical", "none"])
def test_separation(X, cov):
    y = simulate("binomial", X[:, 0], np.random.default_rng(3))
    X[:, -1] = y * (np.arange(len(y)) < 200)
    with pytest.raises(galton.SeparationError, match=f"in {X[:, -1].sum():.0f} of 11,000 rows"):
        galton.fit_arrays(X, y, cov=cov)
