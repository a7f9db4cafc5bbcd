"""The KKT conditions, from designs, gradients and multipliers that are computed here."""

import numpy as np
import pytest
from scipy import interpolate, optimize, sparse, special

import galton

RISING = {"x": "increasing", "g": "increasing"}
KNOTS = np.array([0, 0, 0, 0, 2, 4, 6, 8, 10, 10, 10, 10.0])
SCORES = {
    "gaussian": lambda y, eta: y - eta,
    "poisson": lambda y, eta: y - np.exp(eta),
    "binomial": lambda y, eta: y - special.expit(eta),
    "gamma": lambda y, eta: 1 / eta - y,
    "tweedie": lambda y, eta: (y - np.exp(eta)) * np.exp(-eta / 2),
}


def kkt_error(gradient, coef, rows, limits, lasso=0.0):
    """The part of the gradient that no multipliers of the right signs can balance."""
    slack, lasso = rows @ coef - limits, lasso * np.ones(len(coef))
    assert slack.min() > -1e-11
    tight, zero = rows[slack < 1e-9], (coef == 0) & (lasso > 0)
    normals = np.vstack([tight, np.eye(len(coef))[zero], np.zeros(len(coef))]).T
    low = np.concatenate([np.zeros(len(tight)), -lasso[zero], [0]])
    high = np.concatenate([np.full(len(tight), np.inf), lasso[zero], [1]])
    return np.abs(optimize.lsq_linear(normals, gradient + lasso * np.sign(coef), (low, high), "bvls", 1e-15).fun).max()


@pytest.mark.parametrize(
    ("family", "alpha", "l1_ratio"),
    [*((family, 0, 1) for family in SCORES), ("gaussian", 0.02, 1), ("poisson", 0.05, 0.5), ("binomial", 0.01, 0)],
)
def test_curve_levels_and_bounds_together(rows, family, alpha, l1_ratio):
    penalty = {"alpha": alpha, "l1_ratio": l1_ratio, "standardize": False} if alpha else {}
    formula, bounds = f"{family} ~ bs(x, knots=c(2, 4, 6, 8)) + z + C(g)", {"z": (-0.02, 0.1)}
    fit = galton.fit(formula, rows, family=family, offset="w / 9", monotone=RISING, bounds=bounds, **penalty)
    coef, basis = np.asarray(fit.coef), interpolate.BSpline(KNOTS, np.eye(8)[:, 1:], 3)
    levels = np.eye(5)[:, (not alpha) :]
    X = np.column_stack([np.ones(600), basis(rows["x"]), rows["z"], levels[rows["g"]]])
    turns = interpolate.PPoly.from_spline((KNOTS, np.append(0, coef[1:8]), 3)).derivative(2).roots(extrapolate=False)
    slopes, sign = basis(np.append(np.linspace(0, 10, 41), turns[np.isfinite(turns)]), 1), 1 - 2 * (family == "gamma")
    limited = sparse.block_diag([sign * slopes, [[1], [-1]], sign * np.diff(levels, axis=0)]).toarray()
    limits = np.concatenate([np.zeros(len(slopes)), [-0.02, -0.1], np.zeros(4)])
    strength = alpha * (np.arange(len(coef)) > 0)
    gradient = -SCORES[family](rows[family], X @ coef + rows["w"] / 9) @ X / 600 + (1 - l1_ratio) * strength * coef
    assert kkt_error(gradient, coef, np.pad(limited, ((0, 0), (1, 0))), limits, l1_ratio * strength) < 1e-6
    assert np.abs(gradient).max() > 1e-3


@pytest.mark.parametrize("seed", range(12))
def test_bounded_lasso_on_arrays_of_any_shape(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n := (15, 80)[seed % 2], 25)) + random.normal(size=(n, 1))
    X[:, 3], y = X[:, 2], X[:, :6].sum(axis=1) + random.normal(size=n)
    low, alpha = random.choice([-0.2, 0.0, 0.1], 25), 10 ** random.uniform(-3, 0)
    high = low + random.choice([0.0, 0.3, 5.0], 25)
    bounds = {f"x{at + 1}": (low[at], high[at]) for at in range(25)}
    coef = np.asarray(galton.fit_arrays(X, y, alpha=alpha, standardize=False, bounds=bounds).coef)
    X, picks = np.column_stack([np.ones(n), X]), np.eye(26)[1:]
    limits = np.vstack([picks, -picks]), np.append(low, -high)
    assert kkt_error((X @ coef - y) @ X / n, coef, *limits, alpha * picks.sum(axis=0)) < 1e-7
    assert ((low <= coef[1:]) & (coef[1:] <= high)).all()


def test_nonnegative_least_squares_is_scipys():
    random = np.random.default_rng(1)
    X, y = random.normal(size=(50, 12)) * 10.0 ** random.integers(-4, 5, 12), random.normal(size=50)
    bounds = {f"x{at + 1}": (0, None) for at in range(12)}
    for design in (X, sparse.csr_array(X)):
        fit = galton.fit_arrays(design, y, intercept=False, bounds=bounds)
        np.testing.assert_allclose(fit.coef, optimize.nnls(X, y)[0], rtol=1e-9)


def test_many_levels_give_isotonic_regression():
    random = np.random.default_rng(2)
    g, weights = np.arange(900) % 300, random.uniform(0.1, 10, 900)
    y = g / 100 + random.normal(size=900)
    fit = galton.fit("y ~ C(g, ref=70)", {"y": y, "g": g, "w": weights}, weights="w", monotone={"g": "increasing"})
    totals, found = np.bincount(g, weights), np.asarray(fit.predict({"g": np.arange(300)}))
    expected = optimize.isotonic_regression(np.bincount(g, weights * y) / totals, weights=totals)
    np.testing.assert_allclose(found, expected.x, atol=1e-11)
    assert np.diff(found).min() == 0
    assert fit.df_resid == 900 - (len(expected.blocks) - 1)


@pytest.mark.parametrize(
    "curve",
    ["ns(x, 7)", "bs(x, 8, degree=5)", "poly(x, 9)", "x + I(x^2) + I(x^3) + I(x^4)", "ns(-x, 5)", "cut(-x, 9)", "s(x)"],
)
def test_a_curve_is_monotone_between_the_rows_too(rows, curve):
    grid = {"x": np.linspace(0, 10, 20_001)}
    assert np.diff(galton.fit(f"gaussian ~ {curve}", rows).predict(grid)).min() < -1e-6
    values = galton.fit(f"gaussian ~ {curve}", rows, monotone={"x": "increasing"}).predict(grid)
    assert np.diff(values).min() > -1e-13
    assert np.ptp(values) > 0.5


def test_a_monotone_curve_is_left_alone_though_its_coefficients_are_out_of_order():
    x = np.linspace(0, 1, 50)
    data = {"x": x, "y": (x - 0.5) ** 3 + 0.01 * x + 1e-4 * np.cos(50 * x)}
    free, fit = galton.fit("y ~ bs(x)", data), galton.fit("y ~ bs(x)", data, monotone={"x": "increasing"})
    assert np.diff(free.coef[1:]).min() < 0
    np.testing.assert_array_equal([fit.coef, fit.se], [free.coef, free.se])
    assert "No constraint binds" in str(fit.summary())


def test_a_monotone_smooth_minimises_the_penalised_deviance(rows):
    fit = galton.fit("poisson ~ s(x)", rows, family="poisson", monotone={"x": "increasing"})
    [(_, smooth)], [curve], coef = fit.model.predictors.smooths, fit.model.curves, np.asarray(fit.coef)
    assert curve.smoothness == galton.fit("poisson ~ s(x)", rows, family="poisson").model.curves[0].smoothness
    X, ridge = np.column_stack([np.ones(600), smooth(rows["x"])]), np.append(0, curve.smoothness[0] * smooth.penalties)
    gradient = ((np.exp(X @ coef) - rows["poisson"]) @ X + ridge * coef) / 600
    turns = interpolate.CubicSpline(knots := np.array(smooth.knots[0]), smooth(knots) @ coef[1:], bc_type="natural")
    places = np.concatenate([knots, np.linspace(0, 10, 41), turns.derivative(2).roots(extrapolate=False)])
    slopes = np.pad(smooth.slope(places[np.isfinite(places)]), ((0, 0), (1, 0)))
    assert kkt_error(gradient, coef, slopes, 0.0) < 1e-6 < np.abs(gradient).max()
    assert np.isnan(curve.p_value)


def test_a_smooth_finds_its_way_into_bounds_under_the_inverse_link(rows):
    fit = galton.fit("gamma ~ s(x) + z", rows, family="gamma", bounds={"z": (0.5, 1)})
    [(_, smooth)], [curve], coef = fit.model.predictors.smooths, fit.model.curves, np.asarray(fit.coef)
    X = np.column_stack([np.ones(600), smooth(rows["x"]), rows["z"]])
    gradient = (rows["gamma"] - 1 / (X @ coef)) @ X + np.pad(curve.smoothness[0] * smooth.penalties[0], 1) * coef
    assert kkt_error(gradient / 600, coef, np.eye(len(coef))[-1:], 0.5) < 1e-6 < gradient[-1]


def test_a_constraint_stops_separation_beside_a_smooth(rows):
    data = rows | {"y": rows["poisson"] * (rows["g"] != 1)}
    fit = galton.fit("y ~ s(x) + C(g)", data, family="poisson", monotone={"g": "increasing"})
    [(_, smooth)], [curve], coef = fit.model.predictors.smooths, fit.model.curves, np.asarray(fit.coef)
    rest = galton.fit(f"y ~ s(x, knots=c{smooth.knots[0]}) + C(g)", data, family="poisson", subset="g != 1")
    assert curve.smoothness == pytest.approx(rest.model.curves[0].smoothness, rel=1e-4)
    X, steps = np.column_stack([np.ones(600), smooth(rows["x"]), np.eye(5)[rows["g"], 1:]]), np.diff(np.eye(5), axis=0)
    gradient = (np.exp(X @ coef) - data["y"]) @ X + np.pad(curve.smoothness[0] * smooth.penalties[0], (1, 4)) * coef
    assert kkt_error(gradient / 600, coef, np.pad(steps[:, 1:], ((0, 0), (10, 0))), 0.0) < 1e-6
    with pytest.raises(galton.SeparationError, match="perfectly"):
        galton.fit("y ~ s(x) + C(g) + z", data, family="poisson", bounds={"z": (0, None)})


def test_constraints_that_stop_separation():
    data = {"g": np.repeat([1, 2, 3], 4), "y": [0, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 0]}
    fit = galton.fit("y ~ C(g)", data, monotone={"g": "increasing"})
    np.testing.assert_allclose(fit.predict({"g": [1, 2, 3]}), [0.25, 0.25, 0.75], rtol=1e-10)
    assert galton.fit("y ~ C(g)", data, bounds={"C(g)": (-15, 15)}).coef["C(g)[T.2]"] == -15
    with pytest.raises(galton.SeparationError, match="don't stop"):
        galton.fit("y ~ C(g)", data, bounds={"C(g)": (None, 1)})


def test_each_fold_is_constrained(rows):
    """If the folds were free, the wrong direction would still seem to help."""
    path = galton.path("gaussian ~ z", rows, alpha="cv", folds=3, n_alphas=5, monotone={"z": "decreasing"})
    assert not path.coef[:, 1].any()
    assert np.ptp(path.cv_deviance) < 1e-9


def test_many_rows_start_from_a_sample_and_reach_the_same_optimum():
    random = np.random.default_rng(3)
    X = random.normal(size=(n := 200_000, 4))
    y = random.poisson(np.exp(X @ [0.2, -0.2, 0.0, 0.1]))
    coef = np.asarray(galton.fit_arrays(X, y, family="poisson", bounds={f"x{at}": (0, None) for at in (1, 2, 3)}).coef)
    X = np.column_stack([np.ones(n), X])
    assert kkt_error((np.exp(X @ coef) - y) @ X / n, coef, np.eye(5)[1:4], 0.0) < 1e-6
    assert coef[2] == 0
