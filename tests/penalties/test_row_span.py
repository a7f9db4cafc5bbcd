"""A slight ridge on dependent columns, beside solutions in 60 digits."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import galton
from galton import plan
from galton.solvers.penalised import descent

RAW = {"l1_ratio": 0, "standardize": False}


def counts(n_rows, n_columns, largest, spread):
    random = np.random.default_rng(n_rows + n_columns)
    X = (random.lognormal(size=(n_rows, n_columns)) * largest / spread ** random.random(n_columns)).round()
    return X, random.normal(size=n_rows), random.uniform(0.5, 2, n_rows)


@mpmath.workdps(60)
def least_squares(X, y, weights, alpha, factors, intercept=True):
    """By the rows' inner products. A free column is one whose ridge is next to nothing."""
    X, factors = (np.c_[np.ones(len(y)), X], np.r_[0, factors]) if intercept else (X, factors)
    exact = np.frompyfunc(mpmath.mpf, 1, 1)
    pulled = exact(X) / exact(np.maximum(alpha * weights.sum() * factors, 1e-30))
    products = pulled @ exact(X).T + np.diag(1 / exact(weights))
    return (pulled.T @ list(mpmath.lu_solve(mpmath.matrix(products.tolist()), y.tolist()))).astype(float)


def assert_near(found, expected, X):
    """Each slope counts for its column's size, so that small ones of large columns are tested too."""
    for scales in (1.0, X.std(axis=0)):
        slopes, right = (np.asarray(coef)[-X.shape[1] :] * scales for coef in (found, expected))
        assert_allclose(slopes, right, atol=1e-8 * np.abs(right).max())
    assert np.asarray(found)[0] == pytest.approx(expected[0], rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_columns", "largest", "spread"), [(30, 1e7, 10), (250, 1e7, 1e7), (1300, 1e3, 1e3)])
def test_more_columns_than_rows(n_columns, largest, spread, store):
    X, y, weights = counts(8, n_columns, largest, spread)
    fit = galton.fit_arrays(store(X), y, weights=weights, alpha=0.1, **RAW)
    assert_near(fit.coef, least_squares(X, y, weights, 0.1, np.ones(n_columns)), X)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("repeats", [True, False])
def test_free_columns_and_repeated_rows(repeats, intercept):
    X, y, weights = counts(9, 40, 1e6, 100)
    X[1], factors = X[int(not repeats)], np.r_[0, 0, np.linspace(0.5, 2, 38)]
    fit = galton.fit_arrays(X, y, weights=weights, alpha=0.1, penalty_factor=factors, intercept=intercept, **RAW)
    assert_near(fit.coef, least_squares(X, y, weights, 0.1, factors, intercept), X)


def test_a_total_beside_its_parts():
    X, y, weights = counts(20, 6, 1e7, 10)
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0] + X[:, 1], 3 * X[:, 2], X[:, 5] % 7
    path = galton.path_arrays(X, y, weights=weights, alphas=[10, 0.01], **RAW)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert_near(coef, least_squares(X, y, weights, alpha, np.ones(6)), X)


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial", "multinomial", "ordinal", "negative_binomial"])
@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_other_families_match_their_fit_to_principal_components(family):
    X, y, _ = counts(30, 260, 300, 100)
    y = np.exp(y) if family == "gamma" else np.digitize(y, [0] if family == "binomial" else [-0.5, 0.5])
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:-1]
    found, turned = (galton.fit_arrays(Z, y, family=family, alpha=3, **RAW) for Z in (X, X @ axes.T))
    new = np.random.default_rng(1).permuted(X, axis=0)
    assert_allclose(found.predict(new), turned.predict(new @ axes.T), rtol=1e-6, atol=1e-9)


@pytest.fixture
def too_large(monkeypatch):
    monkeypatch.setattr(plan, "spans_rows", lambda n_rows, width, memory: width < 7)


def test_too_large_a_design_is_refused_where_rounding_hides_the_ridge(too_large):
    wide, tall = counts(8, 30, 1e7, 10), counts(20, 6, 1e7, 10)
    tall[0][:, 4], tall[0][:, 5] = tall[0][:, 0] + tall[0][:, 1], tall[0][:, 5] % 7
    for X, y, _ in (wide, tall):
        with pytest.raises(galton.ConvergenceError, match="too slight for their scales"):
            galton.fit_arrays(X, y, alpha=0.1, **RAW)


def test_too_large_a_design_is_solved_where_its_columns_are_independent(too_large):
    X, y, weights = counts(20, 6, 1e7, 10)
    X[:, 5] %= 7
    fit = galton.fit_arrays(X, y, weights=weights, alpha=0.1, **RAW)
    assert_near(fit.coef, least_squares(X, y, weights, 0.1, np.ones(6)), X)


def test_stalled_steps_do_not_pass_for_a_slight_ridge(too_large, monkeypatch):
    monkeypatch.setattr(descent, "conjugate_step", stalling_at(1e-7, descent.conjugate_step))
    X, y, _ = counts(8, 1300, 1, 1)
    with pytest.raises(galton.ConvergenceError, match="too slight for their scales"):
        galton.fit_arrays(X, y, alpha=1e-5, **RAW)


def stalling_at(size, step):
    """Steps that come within `size` of where they should, as conjugate gradients do on columns of uneven scales."""
    return lambda *arguments: (coef := step(*arguments)) + size * (np.arange(len(coef)) == 1)


@pytest.mark.parametrize(("shift", "offset"), [(1e6, 0.0), (0.0, 1e6)])
def test_a_predictor_far_from_zero_is_not_taken_for_a_stall(too_large, shift, offset):
    X, y, _ = counts(8, 1300, 1, 1)
    fit = galton.fit_arrays(X, y + shift, offset=np.full(8, offset), alpha=1e-5, **RAW)
    slopes = least_squares(X, y, np.ones(8), 1e-5, np.ones(1300))[1:]
    assert_allclose(np.asarray(fit.coef)[1:], slopes, atol=1e-6 * np.abs(slopes).max())  # 1e6 leaves ten decimals


def test_a_link_with_no_optimum_is_not_blamed_on_the_ridge(too_large):
    X, y, _ = counts(8, 30, 1, 1)
    with pytest.raises(galton.ConvergenceError, match="the end of what the link can give"):
        galton.fit_arrays(X, y > 0, family="binomial", link="log", alpha=1e-5, **RAW)
