"""Designs so wide that gradients alone steer."""

import numpy as np
import pytest
from oracles import simulate, with_ones
from scipy.special import expit, softmax

import galton
from galton.solvers import exact


@pytest.fixture
def approaches(monkeypatch):
    found, approach = [], exact.approach
    monkeypatch.setattr(exact, "approach", lambda *given, **more: found.append(approach(*given, **more)) or found[-1])
    return found


@pytest.fixture
def X(approaches):
    yield np.random.default_rng(0).standard_normal((11_000, 302))
    assert any(approaches)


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


@pytest.mark.parametrize("shape", ["plain", "shifted", "a common factor", "a chain"])
def test_without_errors_no_curvature_of_all_the_rows_is_needed(X, approaches, shape):
    y = simulate("binomial", X[:, 0], np.random.default_rng(4))
    X += {
        "plain": 0,
        "shifted": np.linspace(-2, 2, 302),
        "a common factor": X[:, :1],
        "a chain": 0.8 * np.roll(X, 1, 1),
    }[shape]
    fit = galton.fit_arrays(X, y, cov="none")
    assert approaches[0].converged
    np.testing.assert_allclose(fit.coef, galton.fit_arrays(X, y).coef, atol=2e-7)


@pytest.mark.parametrize("apart", [1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 0])
def test_a_flat_direction_that_gradients_barely_show(X, apart):
    y = simulate("binomial", X[:, 0], np.random.default_rng(5))
    plain = np.array(galton.fit_arrays(X if apart else X[:, :-1], y).coef)
    X[:, -1] = X[:, -2] + apart * X[:, -1]
    coef = np.array(galton.fit_arrays(X, y, cov="none").coef)
    assert np.isnan(coef[-1]) == (not apart)
    found = np.r_[coef[:-2], coef[-2] + coef[-1], coef[-1] * apart] if apart else coef[:-1]
    np.testing.assert_allclose(found, plain, atol=2e-7)


def test_the_trace_runs_from_the_null_model(X):
    fit = galton.fit_arrays(X, simulate("binomial", X[:, 0], np.random.default_rng(6)))
    losses = fit._result.trace()[0]
    assert 2 * losses[[0, -1]] == pytest.approx([fit.null_deviance, fit.deviance])
    assert (np.diff(losses) < 1e-8).all()


@pytest.mark.parametrize("cov", ["classical", "none"])
def test_separation(X, cov):
    y = simulate("binomial", X[:, 0], np.random.default_rng(3))
    X[:, -1] = y * (np.arange(len(y)) < 200)
    with pytest.raises(galton.SeparationError, match=f"in {X[:, -1].sum():.0f} of 11,000 rows"):
        galton.fit_arrays(X, y, cov=cov)


def test_many_classes_make_a_narrow_design_wide(approaches):
    random = np.random.default_rng(7)
    X = with_ones(random.standard_normal((13_000, 28)))
    y = (X[:, 1:13] + random.gumbel(size=(len(X), 12))).argmax(axis=1)
    runs = np.reshape(galton.fit_arrays(X[:, 1:], y, family="multinomial").coef, (11, -1))
    residuals = np.eye(12)[y] - softmax(np.pad(X @ runs.T, ((0, 0), (1, 0))), axis=1)
    np.testing.assert_allclose(X.T @ residuals, 0, atol=1e-7)
    assert any(approaches)
