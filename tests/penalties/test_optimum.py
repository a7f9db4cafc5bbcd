import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize, sparse, stats

import galton
from galton import plan

MODELS = [
    *(("gaussian", link) for link in ("identity", "log")),
    *(("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")),
    *(("poisson", link) for link in ("log", "sqrt", "identity")),
    *(("gamma", link) for link in ("inverse", "log")),
    ("inverse_gaussian", "inverse_squared"),
    ("tweedie", "log"),
    ("negative_binomial", "log"),
    ("multinomial", "logit"),
]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_paths_match_glmnet(examples, family):
    heights = galton.read(examples / "heights.csv").with_columns(w=1 + pl.int_range(1, pl.len() + 1) % 3)
    height = heights["height"].to_numpy()
    y, options = {
        "gaussian": (height, {"weights": "w"}),
        "binomial": (height > 67, {"l1_ratio": 0.5}),
        "poisson": (np.floor(height) % 60, {"l1_ratio": 0.3, "offset": "log(w)"}),
        "multinomial": (1 * (height > 64) + (height > 68), {"l1_ratio": 0.5}),
    }[family]
    formula = "y ~ father + mother + sex + I(father * mother)"
    path = galton.path(formula, heights.with_columns(y=y), family=family, alphas=[0.1, 0.03, 0.01], **options)
    expected = json.loads(Path(__file__).with_name("glmnet.json").read_text())[family]
    np.testing.assert_allclose(path.coef, expected, rtol=1e-5)


@pytest.mark.parametrize("matrix_free", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_every_family_reaches_the_optimum(kkt, simulate, monkeypatch, family, link, l1_ratio, matrix_free):
    if matrix_free:
        monkeypatch.setattr(plan, "WIDEST_GRAM", 0)
        monkeypatch.setattr(plan, "WIDEST_LASSO_GRAM", 0)
    X, y = simulate(family)
    random = np.random.default_rng(1)
    options = {"family": family, "link": link, "l1_ratio": l1_ratio, "weights": random.uniform(0.5, 2, len(y))}
    options |= {"standardize": l1_ratio != 0.5, "penalty_factor": [1, 1, 0, 2, 1, 1, 1, 0.5]}
    if family != "multinomial":
        options["offset"] = random.uniform(0, 0.05, len(y))
    fit = galton.fit_arrays(X, y, alpha=0.01, **options)
    assert kkt(X, y, fit.coef, 0.01, theta=fit.theta, **options) < 1e-8
    assert np.isnan(fit.p_value).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("family", "link"), [("gaussian", "identity"), ("binomial", "logit"), MODELS[-1]])
def test_wide_paths_are_optimal_throughout(kkt, simulate, family, link, l1_ratio, intercept):
    X, y = simulate(family, 40, 150 if l1_ratio else 70, density=0.4)
    X[:, 7], X[:, 8], X[:, 9] = X[:, 0], 0.0, -2 * X[:, 1]
    options = {"family": family, "link": link, "l1_ratio": l1_ratio, "intercept": intercept}
    for matrix in (X, sparse.csc_array(X)):
        path = galton.path_arrays(matrix, y, n_alphas=15, alpha_min_ratio=1e-4, **options)
        assert max(kkt(X, y, coef, alpha, **options) for alpha, coef in zip(path.alphas, path.coef, strict=True)) < 1e-8
        assert not l1_ratio or (path.n_nonzero[0] == 0 and path.n_nonzero[1] > 0)


def test_penalties_that_share_passes(kkt, simulate):
    X, y = simulate("binomial", 20_000, 300)
    path = galton.path_arrays(X, y, n_alphas=14)
    assert max(kkt(X, y, path.coef[at], path.alphas[at], "binomial", "logit") for at in (3, 9, 13)) < 1e-5


def test_a_lasso_on_many_dense_columns(kkt, simulate):
    X, y = simulate("binomial", 60, 3000)
    fit = galton.fit_arrays(X, y, alpha=0.01)
    assert kkt(X, y, fit.coef, 0.01, "binomial", "logit") < 1e-9


def test_sparse_ridge_is_never_densified_and_matches_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(0)
    X = sparse.random_array((30_000, 100_000), density=1e-4, rng=random, format="csr")  # 24 GB if dense
    y = random.logistic(size=X.shape[0]) < X @ random.standard_normal(X.shape[1])
    fit = galton.fit_arrays(X, y, alpha=1 / len(y), l1_ratio=0, standardize=False)
    peer = LogisticRegression(solver="newton-cg", tol=1e-11).fit(X, y)
    np.testing.assert_allclose(fit.coef, np.append(peer.intercept_, peer.coef_), atol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_units_and_origins_of_columns_do_not_matter(simulate, family, store):
    X, y = simulate(family)
    X[:, 0] = np.round(X[:, 0] * 100)
    scales = np.array([1, 1e-12, 1e12, 1, 1, 1, 1, 1])
    moved = np.column_stack([X * scales + [1.7e12, *[0] * 7], np.full(len(y), 0.1)])
    plain, fit = (np.asarray(galton.fit_arrays(store(m), y, alpha=0.01, l1_ratio=0.8).coef) for m in (X, moved))
    np.testing.assert_allclose(fit[1:-1] * scales, plain[1:], rtol=1e-8)
    assert fit[-1] == 0


@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_and_origin_of_the_response_do_not_matter(simulate, unit, origin):
    X, y = simulate("gaussian")
    fit, plain = galton.fit_arrays(X, y * unit + origin, alpha=0.02 * unit), galton.fit_arrays(X, y, alpha=0.02)
    np.testing.assert_allclose(fit.coef[1:] / unit, plain.coef[1:], atol=1e-6)


def test_a_fit_on_timestamps_has_residuals(simulate):
    X, y = simulate("gaussian")
    fit = galton.fit_arrays(X + 1.7e9, y, alpha=0.01)
    np.testing.assert_allclose(fit.residuals(), galton.fit_arrays(X, y, alpha=0.01).residuals(), atol=1e-5)


@pytest.mark.parametrize("count", [3.0, 7.0, 1e6])
def test_a_constant_count_gets_only_an_intercept(simulate, count):
    fit = galton.fit_arrays(simulate("poisson")[0], np.full(200, count), family="poisson", alpha=0.1)
    np.testing.assert_allclose(fit.coef, [np.log(count), *np.zeros(8)], rtol=1e-12)


def test_a_constant_response_has_a_path_of_zeros(simulate):
    X, _ = simulate("gaussian")
    path = galton.path_arrays(X, np.full(len(X), 2.3))
    np.testing.assert_allclose(path.coef, np.tile([2.3, *[0] * 8], (100, 1)), atol=1e-13)


def test_theta_is_the_likeliest_for_the_fitted_means(simulate):
    X, y = simulate("negative_binomial")
    fit = galton.fit_arrays(X, y, family="negative_binomial", alpha=0.05)
    mean = fit.predict(X)
    best = optimize.minimize_scalar(lambda t: -stats.nbinom.logpmf(y, t, t / (t + mean)).sum(), (1, 3))
    assert fit.theta == pytest.approx(best.x, rel=1e-5)
    assert galton.fit_arrays(X, 4 + (y > 2), family="negative_binomial", alpha=0.05).theta == np.inf


def test_theta_is_infinite_where_the_columns_explain_all_the_excess_variance():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y = np.round(np.exp(1 + x[:, 0]))
    fit, poisson = (galton.fit_arrays(x, y, family=family, alpha=0.01) for family in ("negative_binomial", "poisson"))
    assert fit.theta == np.inf
    np.testing.assert_allclose(fit.coef, poisson.coef, atol=1e-9)


def test_theta_settles_with_more_columns_than_rows(kkt, simulate):
    for seed in range(4):
        X, y = simulate("negative_binomial", 8, 12, seed)
        path = galton.path_arrays(X, y, family="negative_binomial", n_alphas=12, alpha_min_ratio=0.1)
        for coef, alpha, theta in zip(path.coef, path.alphas, path.theta, strict=True):
            assert kkt(X, y, coef, alpha, "negative_binomial", "log", theta=theta) < 1e-7


def test_a_slight_penalty_on_separable_data_is_still_exact():
    x, y, alpha = np.array([-2.0, -1, 1, 2]), np.array([0, 0, 1, 1]), 1e-10
    slope = optimize.brentq(lambda b: (1 / (1 + np.exp(b)) + 2 / (1 + np.exp(2 * b))) / 2 - alpha * b, 1, 50)
    assert galton.fit_arrays(x, y, alpha=alpha, l1_ratio=0, standardize=False).coef[1] == pytest.approx(slope)


def test_free_terms_that_separate_are_an_error():
    data = {"y": [0, 0, 0, 1, 1, 1], "x": [1, 2, 3, 4, 5, 6], "z": [1, 3, 2, 2, 1, 3]}
    with pytest.raises(galton.SeparationError, match="penalty_factor above 0 to x"):
        galton.fit("y ~ x + z", data, alpha=0.1, penalty_factor={"x": 0})
    with pytest.raises(galton.SeparationError, match="Leave 0 out"):
        galton.path("y ~ x + z", data, alphas=[0.1, 0])


def test_free_columns_that_repeat_are_held_at_zero(simulate):
    X, y = simulate("gaussian")
    fit = galton.fit_arrays(X[:, [0, 0, 1]], y, alpha=0.1, penalty_factor=[0, 0, 1])
    alone = galton.fit_arrays(X[:, :2], y, alpha=0.1, penalty_factor=[0, 1])
    np.testing.assert_allclose(fit.coef, np.insert(alone.coef, 2, 0))
    assert "Held at zero" in fit.summary()


def test_an_awkward_link_without_an_intercept(kkt, simulate):
    X, y = simulate("gamma")
    fit = galton.fit_arrays(np.abs(X), y, family="gamma", alpha=0.01, intercept=False)
    assert kkt(np.abs(X), y, fit.coef, 0.01, "gamma", "inverse", intercept=False) < 1e-8


def test_factors_as_codes_match_their_dummies():
    random, n_rows = np.random.default_rng(0), 8000
    a, b, x = random.integers(90, size=n_rows), random.integers(5, size=n_rows), random.random(n_rows)
    y = random.poisson(np.exp(0.5 * (a == 3) + 0.2 * b + x))
    options = {"family": "poisson", "l1_ratio": 0.5, "n_alphas": 12, "alpha_min_ratio": 0.01}
    coded = galton.path("y ~ C(a) + x + C(b)", {"a": a, "b": b, "x": x, "y": y}, penalty_factor={"C(b)": 0}, **options)
    dummies = np.column_stack([np.eye(90)[a], x, np.eye(5)[b][:, 1:]])
    scales = np.array([*[np.sqrt(dummies[:, :90].var(axis=0).mean())] * 90, x.std(), 1, 1, 1, 1])
    plain = galton.path_arrays(dummies / scales, y, penalty_factor=[1] * 91 + [0] * 4, standardize=False, **options)
    np.testing.assert_allclose(coded.coef * [1, *scales], plain.coef, atol=1e-7)


def test_an_unpenalised_sparse_fit_matches_the_dense_one(simulate):
    X, y = simulate("binomial", density=0.4)
    dense, fit = galton.fit_arrays(X, y), galton.fit_arrays(sparse.csr_array(X), y)
    np.testing.assert_allclose([fit.coef, fit.se], [dense.coef, dense.se], rtol=1e-7)


@pytest.mark.parametrize("n_rows", [19_000, 21_000])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_stated_precision_holds_on_both_sides_of_a_million_values(simulate, kkt, family, n_rows):
    X, y = simulate(family, n_rows, 49)
    fit = galton.fit_arrays(X, y, family=family, alpha=0.002, l1_ratio=0.5)
    assert kkt(X, y, fit.coef, 0.002, family, fit.link, 0.5) < 1e-8 * y.std()
