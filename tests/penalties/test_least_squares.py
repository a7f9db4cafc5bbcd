"""Penalised least squares is followed on its Gram matrix, where rounding could hide from the solver."""

import numpy as np
import pytest
from scipy import sparse

import galton

CASES = ["plain", "nearly perfect", "collinear", "far columns", "far response", "weighted", "no intercept", "sparse"]


def problem(case, n_rows, n_columns):
    random, options = np.random.default_rng(0), {}
    X = random.standard_normal((n_rows, n_columns))
    if case == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    X += {"far columns": 1e4, "sparse": 30, "no intercept": 3}.get(case, 0)
    y = X[:, :4] @ [1, -2, 0.5, 0.1] + (1e-5 if case == "nearly perfect" else 0.3) * random.standard_normal(n_rows)
    if case == "weighted":
        options = {"weights": random.lognormal(0, 2, n_rows), "offset": random.normal(0, 100, n_rows)}
    y += options.get("offset", 1e5 * (case == "far response"))
    return sparse.csr_array(X) if case == "sparse" else X, y, options | {"intercept": case != "no intercept"}


def squares(X, y, coef, intercept, weights=1.0, offset=0.0):
    return np.sum(weights * (y - offset - intercept * coef[0] - X @ coef[int(intercept) :]) ** 2)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("shape", [(300, 8), (40, 90)])
@pytest.mark.parametrize("case", CASES)
def test_every_point_of_a_path_is_optimal_and_has_its_deviance(kkt, case, shape, l1_ratio):
    X, y, options = problem(case, *shape)
    alphas = np.geomspace(3, 1e-8 if shape[0] > shape[1] else 1e-3, 25)
    path = galton.path_arrays(X, y, alphas=alphas, l1_ratio=l1_ratio, **options)
    for alpha, coef, deviance in zip(path.alphas, path.coef, path.deviance, strict=True):
        assert kkt(X, y, coef, alpha, "gaussian", "identity", l1_ratio, **options) < 1e-8
        assert deviance == pytest.approx(squares(X, y, coef, **options), rel=1e-7, abs=0)


@pytest.mark.parametrize("case", ["nearly perfect", "collinear", "weighted"])
def test_a_slight_ridge_on_many_rows_is_the_augmented_least_squares(case):
    X, y, options = problem(case, 130_000, 8)
    shares = options.get("weights", np.ones(len(y)))
    shares, response = shares / shares.sum(), y - options.get("offset", 0.0)
    centred, response = X - shares @ X, response - shares @ response
    stacked = np.vstack([centred * np.sqrt(shares)[:, None], np.diag(np.sqrt(1e-7 * shares @ centred**2))])
    expected = np.linalg.lstsq(stacked, np.append(response * np.sqrt(shares), np.zeros(8)))[0]
    fit = galton.fit_arrays(X, y, alpha=1e-7, l1_ratio=0, **options)
    np.testing.assert_allclose(fit.coef[1:], expected, atol=1e-8)
    assert fit.deviance == pytest.approx(squares(X, y, np.asarray(fit.coef), **options), rel=1e-8, abs=0)


@pytest.mark.parametrize("form", ["plain", "offset", "no intercept", "a free column"])
@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("gaussian", "log"), ("binomial", "probit"), ("poisson", None), ("gamma", "log")],
)
def test_a_penalty_leaves_the_null_deviance_alone(simulate, family, link, form):
    X, y = simulate(family)
    options = {"family": family, "link": link, "weights": 1 + np.arange(len(y)) % 3}
    options |= {"intercept": form != "no intercept", "offset": X[:, 4] / 9 if form == "offset" else None}
    factors = [form != "a free column", *[1.0] * 7]
    penalised = galton.fit_arrays(X, y, alpha=0.05, penalty_factor=factors, **options)
    assert penalised.null_deviance == pytest.approx(galton.fit_arrays(X, y, **options).null_deviance, rel=1e-10)


@pytest.mark.parametrize("case", ["nearly perfect", "collinear", "far columns"])
def test_leaving_one_out_matches_plain_ridge_solves(case):
    X, y, _ = problem(case, 20, 5)
    path, errors = galton.path_arrays(X, y, alphas=[1, 1e-3, 1e-7], l1_ratio=0, folds=20), []
    for row in range(20):
        rest, response = np.delete(X, row, axis=0), np.delete(y, row)
        for alpha in path.alphas:
            stacked = np.vstack([rest - rest.mean(axis=0), np.diag(np.sqrt(19 * alpha) * rest.std(axis=0))])
            slopes = np.linalg.lstsq(stacked, np.append(response - response.mean(), np.zeros(5)))[0]
            errors.append(y[row] - response.mean() - (X[row] - rest.mean(axis=0)) @ slopes)
    np.testing.assert_allclose(path.cv_deviance, np.square(errors).reshape(20, 3).mean(axis=0), rtol=1e-6)
