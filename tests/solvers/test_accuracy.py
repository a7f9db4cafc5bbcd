"""Ill-conditioned designs against an 80-digit solution of the same float64 problem."""

import numpy as np
import pytest
from oracles import plain_fit, precise_fit, simulate, with_ones
from scipy.optimize import nnls

import galton
from galton import plan

FAMILIES = {"gaussian": {}, "binomial": {}, "poisson": {}, "gamma": {"link": "log"}}


def hard_design(name, random, rows=60):
    u, v = random.uniform(-1, 1, (2, rows))
    year = np.round(2005 + 15 * u)
    return u + v / 2, np.column_stack(
        {
            "timestamps": [1.75e12 + np.round(5e4 * u), v],
            "quartic in years": [year, year**2, year**3, year**4],
            "money beside rates": [3e12 * (2 + u), 1e-9 * v],
            "nearly collinear": [u, u + 1e-10 * v, random.standard_normal(rows)],
            "degree nine": [(u * 3 - 6) ** power for power in range(1, 10)],
        }[name]
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "name", ["timestamps", "quartic in years", "money beside rates", "nearly collinear", "degree nine"]
)
def test_hard_designs_are_solved_in_every_family(name, family):
    random = np.random.default_rng(5)
    eta, X = hard_design(name, random)
    y = simulate(family, eta / 2, random)
    fit = galton.fit_arrays(X, y, family=family, **FAMILIES[family])
    np.testing.assert_allclose(
        [fit.coef, fit.se], precise_fit(X, y, family, fit.coef, 12 if family == "gamma" else 4), rtol=1e-7
    )


def test_least_squares_has_every_digit_despite_a_huge_residual():
    x = np.arange(21.0)
    X = np.column_stack([x**power for power in range(1, 6)])
    y = 1 + X.sum(axis=1) + np.round(np.random.default_rng(0).normal(0, 2e7, 21))
    fit = galton.fit_arrays(X, y)
    np.testing.assert_allclose([fit.coef, fit.se], precise_fit(X, y, "gaussian", fit.coef), rtol=1e-13)
    exact = galton.fit_arrays(X, 1 + X.sum(axis=1))
    assert list(exact.coef.values()) == [1.0] * 6
    assert exact.deviance < 1e-25


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_timestamps_within_levels_on_many_rows(family):
    """Sampling, coded columns and a change of basis all at once."""
    random = np.random.default_rng(6)
    seconds, group = random.integers(0, 1000, 150_000), random.integers(0, 8, 150_000)
    y = simulate(family, seconds / 1000 * (group % 3 - 1), random)
    fit = galton.fit("y ~ C(g) * t", {"y": y, "g": group, "t": 1.7e9 + seconds}, family=family)
    dummies = np.eye(8)[group][:, 1:]
    coef, se = plain_fit(with_ones(np.column_stack([dummies, seconds, dummies * seconds[:, None]])), y, family)
    np.testing.assert_allclose([fit.coef[8:], fit.se[8:]], [coef[8:], se[8:]], rtol=2e-6)


@pytest.mark.parametrize("rows", [50, 60_000])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_only_true_aliases_are_dropped_and_in_order(rows, family):
    random = np.random.default_rng(7)
    a, b, c = np.round(random.uniform(0, 100, (3, rows)), 2)
    start = 1.7e9 + np.round(a * 100)
    X = np.column_stack(
        [a, b, np.round(a + b, 2), np.full(rows, 0.3), c, np.zeros(rows), start, start + np.round(c * 100)]
    )
    y = simulate(family, (a - c) / 100, random)
    fit = galton.fit_arrays(X, y)
    assert [name for name, value in fit.coef.items() if np.isnan(value)] == ["x3", "x4", "x6", "x7", "x8"]
    coef, se = plain_fit(with_ones(X[:, [0, 1, 4]]), y, family)
    np.testing.assert_allclose([fit.coef[[0, 1, 2, 5]], fit.se[[0, 1, 2, 5]]], [coef, se], rtol=2e-6)
    assert np.isfinite(fit.predict(X)).all()
    X[0, 7] += 5
    with pytest.warns(galton.GaltonNote, match="1 row got NaN"):
        assert np.isnan(fit.predict(X[:2])).tolist() == [True, False]


def test_float32_is_fitted_in_float64_and_aliased_at_its_own_precision():
    random = np.random.default_rng(8)
    year, a, b = random.integers(1990, 2020, 80), *random.standard_normal((2, 80)).astype(np.float32)
    X = np.column_stack([year, year**2, a, b, a + b]).astype(np.float32)
    y = simulate("gaussian", a, random)
    fit = galton.fit_arrays(X, y)
    assert np.isnan(fit.coef["x5"])
    np.testing.assert_allclose(
        fit.coef[:5], precise_fit(X[:, :4].astype(float), y, "gaussian", fit.coef[:5])[0], rtol=1e-11
    )


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "gamma", "tweedie", "inverse_gaussian", "gaussian"])
def test_group_means_of_wildly_different_sizes(family):
    means = np.array([1e9, 1e-3, 1e3])
    y = (means[:, None] * [0.5, 0.9, 1.6]).ravel()
    fit = galton.fit("y ~ g", {"y": y, "g": np.repeat(list("abc"), 3)}, family=family, link="log")
    np.testing.assert_allclose(fit.predict({"g": list("abc")}), means, rtol=1e-7)


def test_a_nearly_perfect_fit_on_many_rows_keeps_its_residual():
    random = np.random.default_rng(9)
    X, noise = random.standard_normal((50_000, 3)), 1e-6 * random.standard_normal(50_000)
    fit = galton.fit_arrays(X, 1e3 + X @ [100, 200, 300] + noise)
    np.testing.assert_allclose(fit.se, plain_fit(with_ones(X), noise, "gaussian")[1], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_columns_beyond_squaring_are_refused(scale):
    with pytest.raises(galton.DataError, match="Rescale"):
        galton.fit_arrays(np.arange(9.0) * scale, np.cos(np.arange(9.0)))


# The slope of the log-likelihood in the predictor, and the predictor's limits.
EDGES = {
    ("binomial", "log"): (lambda y, eta: y - (1 - y) * np.exp(eta) / -np.expm1(eta), -np.inf, 0),
    ("binomial", "identity"): (lambda y, eta: y / eta - (1 - y) / (1 - eta), 0, 1),
    ("poisson", "identity"): (lambda y, eta: y / eta - 1, 0, np.inf),
    ("poisson", "sqrt"): (lambda y, eta: 2 * y / eta - 2 * eta, 0, np.inf),
}


@pytest.mark.parametrize(("family", "link"), EDGES)
def test_a_maximum_on_the_edge_is_found_and_has_no_wald_errors(family, link, seeds=range(8)):
    """At a constrained maximum the gradient is a non-negative mix of the outward normals of the rows on the edge."""
    slope, low, high = EDGES[family, link]
    on_edge = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        X = with_ones(random.random((40, 2)))
        y = simulate(family, 5 * X[:, 1] - 2.5, random)
        fit = galton.fit_arrays(X[:, 1:], y, family=family, link=link)
        eta = X @ fit.coef
        assert fit.converged
        assert low < eta.min() <= eta.max() < high
        normals = np.vstack([np.zeros(3), -X[eta < low + 1e-7], X[eta > high - 1e-7]])
        assert nnls(normals.T, X.T @ slope(y, eta))[1] < 1e-6, seed
        on_edge.append(len(normals) > 1)
        assert np.isnan(fit.se).all() == on_edge[-1] == ("edge" in fit.summary())
    assert any(on_edge)


def test_a_group_outside_the_links_range_has_no_optimum():
    with pytest.raises(galton.ConvergenceError, match="No finite optimum"):
        galton.fit("y ~ g", {"y": [1.0, 2, 3, -1, -2, -0.5], "g": list("aaabbb")}, family="gaussian", link="log")


@pytest.mark.parametrize(("family", "link"), [("gamma", "inverse"), ("poisson", "identity"), ("binomial", "log")])
def test_a_valid_start_is_found_despite_an_awkward_offset(family, link):
    random = np.random.default_rng(10)
    x, z = random.random((2, 400))
    eta = {"inverse": 0.5 + x, "identity": 5 + 3 * x, "log": -2 + x}[link]
    y = simulate(family, {"inverse": -np.log(np.abs(eta)), "identity": np.log(np.abs(eta)), "log": eta}[link], random)
    plain = galton.fit_arrays(np.column_stack([x, z]), y, family=family, link=link)
    shifted = galton.fit_arrays(np.column_stack([x, z]), y, family=family, link=link, offset=100 * z)
    np.testing.assert_allclose(np.asarray(shifted.coef) + [0, 0, 100], plain.coef, rtol=1e-6)  # noqa: RUF005


def test_a_power_is_kept_while_float64_can_tell_it_from_the_lower_ones():
    seconds = np.linspace(0, 86_400, 2000).round()
    y = (seconds / 43_200 - 1) ** 3 + np.random.default_rng(11).normal(0, 0.01, 2000)
    data = {"y": y, "t": 1.7e9 + seconds, "two": np.where(seconds > 5e4, 0.1, 0.7)}
    cubic = galton.fit("y ~ t + I(t^2) + I(t^3)", data)
    assert cubic.deviance < 2 * galton.fit("y ~ poly(t, 3)", data).deviance  # the cubes have only two digits to spare
    assert np.isnan(galton.fit("y ~ two + I(two^2) + I(two^3)", data).coef[2:]).all()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("far", [1250.0, 4000.0])
def test_a_count_whose_mean_underflows_still_pulls(far, family, compiled, monkeypatch):
    monkeypatch.setattr(plan, "fuses", lambda *_: compiled)
    random = np.random.default_rng(0)
    x = random.normal(size=60_000)
    y = random.poisson(np.exp(0.5 - 0.3 * x) * random.gamma(9, 1 / 9, len(x)))
    x[7], y[7] = far, 1
    fit = galton.fit_arrays(x, y, family=family)
    mean, theta = np.exp(eta := fit.coef[0] + fit.coef[1] * x), fit.theta or np.inf
    assert eta[7] < -346
    np.testing.assert_allclose(with_ones(x[:, None]).T @ ((y - mean) / (1 + mean / theta)), 0, atol=1e-3)
    rest = mean - y if family == "poisson" else (y + theta) * np.log((mean + theta) / (y + theta))
    assert fit.deviance == pytest.approx(2 * (y * (np.log(np.maximum(y, 1)) - eta) + rest).sum(), rel=1e-10)


def test_so_does_one_above_a_hurdle():
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(0.5 - 0.3 * (x := random.normal(size=60_000))))
    x[7], y[7] = 4000, 2
    coef = galton.fit("y ~ x", {"x": x, "y": y}, family="poisson", hurdle="~ 1").coef
    x, y = x[y > 0], y[y > 0]
    mean = np.exp(coef[0] + coef[1] * x) + 1e-300
    np.testing.assert_allclose(with_ones(x[:, None]).T @ (y - mean / -np.expm1(-mean)), 0, atol=1e-3)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("power", "far", "amount"), [(1.5, 1e38, 0), (1.9, 1e9, 0), (1.99, 1e3, 0), (1.001, 2e3, 1)])
def test_a_tweedies_mean_that_underflows_has_its_true_weight(power, far, amount, compiled, monkeypatch):
    monkeypatch.setattr(plan, "fuses", lambda *_: compiled)
    random = np.random.default_rng(0)
    y = 1.3 * random.poisson(np.exp(-0.5 * (x := random.normal(size=20_000))))
    x[7], y[7] = far, amount
    fit = galton.fit_arrays(x, y, family="tweedie", power=power)
    eta, X = fit.coef[0] + fit.coef[1] * x, with_ones(x[:, None])
    assert eta[7] < -346
    weight, pull = np.exp((2 - power) * eta), y * np.exp((1 - power) * eta * (y > 0))
    dispersion = np.sum((pull - weight) ** 2 / np.maximum(weight, 1e-300)) / (len(y) - 2)
    np.testing.assert_allclose(X.T @ (pull - weight), 0, atol=1e-2)
    deviance = 2 * np.sum(y ** (2 - power) / (1 - power) / (2 - power) - pull / (1 - power) + weight / (2 - power))
    assert fit.deviance == pytest.approx(deviance, rel=1e-9)
    if not amount:
        np.testing.assert_allclose(fit.se, np.sqrt(dispersion * np.linalg.inv(X.T * weight @ X).diagonal()), rtol=1e-5)


@pytest.mark.parametrize(
    ("far", "options"),
    [
        (-1e30, {}),
        (-1e30, {"separation": "drop"}),
        (-1e38, {"link": "probit"}),
        (1e99, {"family": "poisson", "separation": "drop"}),
    ],
)
def test_a_value_that_dwarfs_its_column_is_named_and_not_taken_for_separation(far, options):
    random = np.random.default_rng(0)
    y = 1.0 * ((x := random.normal(size=300)) + random.logistic(size=300) > 0)
    x[7], y[7] = far, far < 0
    with pytest.raises(galton.ConvergenceError, match=r"x has a value of size 1e\+\d\d where others are near"):
        galton.fit("y ~ g + x", {"x": x, "y": y, "g": np.resize(list("abc"), 300)}, **options)


def coded(code, dtype=float):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(3, 1, (3, 400))
    table = {"y": a + b + noise, "a": a.astype(dtype), "b": b.astype(dtype), "g": np.resize(list("pqrst"), 400)}
    table["a"][1] = table["b"][1] = code
    return table | {"z": random.random(400)}


@pytest.mark.parametrize(
    "formula", ["y ~ a + b", "y ~ g * a", "y ~ a + b | g", "y ~ a + b + (1 | g)", "y ~ a + b + s(z)"]
)
@pytest.mark.parametrize(("code", "dtype"), [(1e30, float), (9_999_999_999, np.float32)])
def test_columns_that_share_a_far_value_are_not_taken_for_aliased(formula, code, dtype):
    with pytest.raises(galton.ConvergenceError, match=r"a has a value of size 1e\+\d0 where others are near 3"):
        galton.fit(formula, coded(code, dtype))


def test_a_copy_is_aliased_though_it_holds_a_far_value():
    assert np.isnan(galton.fit("y ~ a + I(2 * a)", coded(1e30)).coef).tolist() == [False, False, True]


def test_so_is_the_last_of_shares_that_are_mostly_tiny():
    random = np.random.default_rng(0)
    odds = np.exp(random.normal(size=(300, 3)) * 12 - [0, 0, 25])
    shares = (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)
    assert np.isnan(galton.fit_arrays(shares, random.normal(size=300)).coef).sum() == 1


@pytest.mark.parametrize("far", [1e11, 1e12, 1e15, 1e30])
def test_a_far_row_on_its_own_side_leaves_a_probit_as_it_is(far):
    random = np.random.default_rng(0)
    y = 1.0 * ((x := random.normal(size=300)) + random.normal(size=300) > 0)
    fit = galton.fit_arrays(np.r_[far, -0.7 * far, x], np.r_[1, 0, y], link="probit")
    expected = galton.fit_arrays(x, y, link="probit")
    np.testing.assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-6)


def test_a_far_value_is_not_blamed_for_a_levels_separation():
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(0.3 * (x := random.normal(size=400))))
    zeros, marks = np.flatnonzero(y == 0), np.zeros(400)
    x[zeros[0]], marks[zeros[5:25]] = 99_999_999_999, 1
    with pytest.raises(galton.SeparationError, match=r"(?s)in 20 of 400 rows.*responsible: x2\."):
        galton.fit_arrays(np.c_[x, marks], y, family="poisson")
