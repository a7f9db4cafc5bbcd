"""A ridge on wide sparse data, beside Newton's method on the rows' own inner products."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import galton
from galton import plan
from galton.solvers.penalised import descent, dual

MEANS = {
    "gaussian": (lambda eta: eta, np.ones_like),
    "binomial": (expit, lambda m: m * (1 - m)),
    "poisson": (np.exp, abs),
}


@pytest.fixture
def answers(monkeypatch):
    found, by_rows = [], dual.by_rows

    def recorded(problem, *given):
        coef = by_rows(problem, *given)
        found.append(None if coef is None else problem.original(coef))
        return coef

    monkeypatch.setattr(plan, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(dual, "by_rows", recorded)
    return found


def problem(family):
    random = np.random.default_rng(0)
    X = sparse.random_array((200, 1500), density=0.01, format="csr", rng=random)
    X = sparse.csr_array(X * (np.arange(200) > 0)[:, None])  # an empty row, and some columns are empty too
    mean = MEANS[family][0](X @ random.normal(0, 0.4, 1500))
    y = {"gaussian": mean + 3, "binomial": (random.random(200) < mean) * 1.0, "poisson": random.poisson(abs(mean))}
    return X, y[family], random.uniform(0.5, 2, 200), random.normal(0, 0.2, 200)


def optimum(X, y, family, weights, offset, precisions, intercept):
    """The intercept, and then the slopes."""
    kernel, (inverse, variance) = (X / precisions) @ X.T, MEANS[family]
    basis, found = np.column_stack([np.full(len(y), float(intercept)), kernel]), np.zeros(len(y) + 1)
    for _ in range(70):
        mean = inverse(basis @ found + offset)
        errors = np.r_[found[1:].sum() if intercept else found[0], found[1:] - weights * (y - mean)]
        top = np.r_[0.0, np.ones(len(y))] if intercept else np.eye(len(found))[0]
        slopes = np.vstack([top, np.eye(len(found))[1:] + (weights * variance(mean))[:, None] * basis])
        found -= np.linalg.solve(slopes, errors)
    return np.r_[found[0], found[1:] @ X / precisions][1 - intercept :]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("family", MEANS)
def test_sweeps_alone_reach_the_optimum(answers, family, intercept):
    X, y, weights, offset = problem(family)
    factors, given = np.linspace(0.5, 2, 1500), {"family": family, "weights": weights, "offset": offset}
    penalty = {"alpha": 0.1, "l1_ratio": 0, "standardize": False, "penalty_factor": factors}
    fit = galton.fit_arrays(X, y, intercept=intercept, **given, **penalty)
    expected = optimum(X.toarray(), y, family, weights, offset, 0.1 * weights.sum() * factors, intercept)
    np.testing.assert_allclose(fit.coef, expected, atol=1e-9)
    [swept] = answers
    np.testing.assert_allclose(swept, expected, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-4, 1e-6])
def test_where_sweeps_are_slow_or_overflow_the_answer_is_the_same(answers, alpha):
    X, y, _, _ = problem("poisson")
    fit = galton.fit_arrays(X, 20 * y, family="poisson", alpha=alpha, l1_ratio=0, standardize=False)
    residuals, slopes = (20 * y - fit.predict(X)) / len(y), np.asarray(fit.coef)[1:]
    np.testing.assert_allclose(np.r_[residuals.sum(), residuals @ X - alpha * slopes], 0, atol=1e-10)
    assert len(answers) == 1


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("family", MEANS)
def test_steps_by_rows_converge_as_newtons_do(monkeypatch, family, intercept, standardize):
    X, y, weights, offset = problem(family)
    common = np.random.default_rng(1).poisson(3, (200, 4)) * 1.0
    X, steps, step = sparse.hstack([X, sparse.csr_array(common)], format="csr"), [], descent.woodbury_step
    monkeypatch.setattr(plan, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(plan, "COMMONEST_COLUMNS", 10)
    monkeypatch.setattr(dual, "by_rows", lambda *_: None)
    monkeypatch.setattr(descent, "STIFF", -1)
    monkeypatch.setattr(descent, "woodbury_step", lambda *given: steps.append(step(*given)) or steps[-1])
    given = {"family": family, "weights": weights, "offset": offset, "intercept": intercept}
    fit = galton.fit_arrays(X, y, alpha=1e-3, l1_ratio=0, standardize=standardize, **given)
    dense = X.toarray()
    variances = (
        np.average(np.square(dense - np.average(dense, 0, weights)), 0, weights) if standardize else np.ones(1504)
    )
    expected = optimum(
        dense, y, family, weights, offset, 1e-3 * weights.sum() * (variances + (variances == 0)), intercept
    )
    np.testing.assert_allclose(fit.coef, expected, rtol=1e-7, atol=1e-8)
    assert 0 < len(steps) < 18 and all(coef is not None for coef in steps)


def test_steps_by_rows_leave_free_columns_free(monkeypatch):
    X, y, _, _ = problem("poisson")
    X = sparse.hstack([sparse.csr_array(np.random.default_rng(1).poisson(3, (200, 3)) * 1.0), X], format="csr")
    steps, step, factors = [], descent.woodbury_step, np.r_[0, 0, np.ones(1501)]
    monkeypatch.setattr(plan, "COMPILE_ABOVE", 0)
    monkeypatch.setattr(plan, "COMMONEST_COLUMNS", 10)
    monkeypatch.setattr(descent, "STIFF", -1)
    monkeypatch.setattr(descent, "woodbury_step", lambda *given: steps.append(step(*given)) or steps[-1])
    fit = galton.fit_arrays(X, y, family="poisson", alpha=1e-3, l1_ratio=0, standardize=False, penalty_factor=factors)
    residuals, slopes = (y - fit.predict(X)) / len(y), np.asarray(fit.coef)[1:]
    np.testing.assert_allclose(np.r_[residuals.sum(), residuals @ X - 1e-3 * factors * slopes], 0, atol=1e-10)
    assert 0 < len(steps) < 18


def test_a_few_free_columns_among_very_many_are_fitted_on_a_copy(monkeypatch):
    X, y, _, _ = problem("poisson")
    X = sparse.hstack([X, sparse.csr_array(np.random.default_rng(1).poisson(3, (200, 2)) * 1.0)], format="csr")
    monkeypatch.setattr(plan, "MAX_FREE", 1000)
    fit = galton.fit_arrays(X, y, family="poisson", alpha=1e3, penalty_factor=np.r_[np.ones(1500), 0, 0])
    alone = galton.fit_arrays(X[:, -2:].toarray(), y, family="poisson")
    np.testing.assert_allclose(np.asarray(fit.coef)[[0, -2, -1]], alone.coef, rtol=1e-7)
