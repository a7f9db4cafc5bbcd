"""Figures that hold the groups' effects, against Henderson's equations written out in full."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import galton

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
random = np.random.default_rng(3)
N = 300
g, rater = random.choice(12, N, p=np.arange(1, 13) / 78), random.integers(0, 6, N)
x, arm = random.normal(size=N) + g / 6, random.integers(0, 2, N)
own = random.normal(size=(3, 12))[:, g]
eta = 0.4 * (own[0] + x * (1 + own[1] / 2) + random.normal(size=6)[rater])
DATA = pl.DataFrame({"g": g, "rater": rater, "x": x, "arm": np.array(["a", "b"])[arm], "dose": arm})
DATA = DATA.with_columns(y=eta + random.normal(size=N) / 2, count=random.poisson(np.exp(eta)))
DATA = DATA.with_columns(treated=random.poisson(np.exp(1 + own[0] / 3 + arm * own[2] / 2)))


def columns(data):
    ones, x = np.ones(len(data)), data["x"].to_numpy()
    groups, raters = (data[name].to_numpy()[:, None] == np.arange(size) for name, size in (("g", 12), ("rater", 6)))
    return np.column_stack([ones, x, groups, groups * x[:, None], raters])


@pytest.fixture(scope="module", params=["y", "count"])
def henderson(request):
    """The fit, the joint covariance of its coefficients and effects, and one group's covariance."""
    linear = request.param == "y"
    fit = galton.fit(f"{request.param} ~ x + (x | g) + (1 | rater)", DATA, family="gaussian" if linear else "poisson")
    sds, correlation = fit.variances()["sd"].to_numpy(), fit.variances()["correlation"][2]
    spread = np.outer(sds[:2], sds[:2]) * [[1, correlation], [correlation, 1]]
    prior = linalg.block_diag(np.zeros((2, 2)), np.kron(np.linalg.inv(spread), np.eye(12)), np.eye(6) / sds[3] ** 2)
    design, weights = columns(DATA), np.full(N, sds[-1] ** -2) if linear else fit.predict()
    return fit, np.linalg.inv(design.T * weights @ design + prior), spread, 1e-6 if linear else 0.01


def test_limits_hold_the_errors_of_effects_and_the_spread_of_new_groups(henderson):
    fit, covariance, spread, tolerance = henderson
    new = pl.DataFrame({"x": [0.5, 2, -1, 2, None], "g": [0, 11, 99, 99, 1], "rater": [0, 5, 2, 3, 0]})
    rows = columns(new[:4])
    variances = np.vecdot(rows @ covariance, rows) + [0, 0, 1, 1] * np.vecdot(rows[:, :2] @ spread, rows[:, :2])
    found = fit.predict_interval(new, level=0.01).to_numpy()
    assert np.isnan(found[4]).all()
    assert_allclose(found[:4, 0], fit.predict(new[:4]))
    reach = np.diff(found[:4] if tolerance < 0.01 else np.log(found[:4]))[:, 1] / 2 / stats.norm.ppf(0.505)
    assert_allclose(reach, np.sqrt(variances), rtol=0.05 if tolerance < 0.01 else tolerance)  # t is a little wider
    assert_allclose(fit.predict_interval().to_numpy(), fit.predict_interval(DATA).to_numpy())


def test_figures_by_group_follow_each_groups_own_slope(henderson):
    fit, covariance, _, tolerance = henderson
    shares = (g == np.arange(12)[:, None]) / np.bincount(g)[:, None]

    def means(data):
        values = fit.predict(data)
        return np.column_stack([shares @ values, shares * (1 if tolerance < 0.01 else values) @ columns(data)])

    def check(found, name, expected):
        assert_allclose(found[name], expected[:, 0], rtol=1e-6)
        assert_allclose(found["se"], np.sqrt(np.vecdot(expected[:, 1:] @ covariance, expected[:, 1:])), rtol=tolerance)

    check(fit.means(by="g"), "estimate", means(DATA))
    check(fit.means(by="g", at={"x": 2}), "estimate", means(DATA.with_columns(x=2.0)))
    slopes = (means(DATA.with_columns(x=x + 1e-4)) - means(DATA.with_columns(x=x - 1e-4))) / 2e-4
    check(fit.margins(by="g"), "effect", slopes)
    assert fit.margins()["effect"][0] == pytest.approx(np.bincount(g) @ slopes[:, 0] / N)
    with pytest.raises(galton.DataError, match="g has random effects, so each row keeps its own"):
        fit.means("g")


@pytest.mark.parametrize("terms", ["arm + x + (arm | g)", "C(dose) + x + (dose || g)"])
def test_setting_a_factor_sets_its_random_slope(terms):
    fit, name = galton.fit(f"treated ~ {terms}", DATA, family="poisson"), "arm" if "arm" in terms else "dose"
    levels = [DATA.with_columns(pl.lit(level).alias(name)) for level in DATA[name].unique().sort()]
    assert_allclose(fit.means(name)["estimate"], expected := [fit.predict(rows).mean() for rows in levels])
    assert fit.margins()["effect"][0] == pytest.approx(expected[1] - expected[0])
    expected = [fit.predict(rows.with_columns(x=1.0)).mean() for rows in levels]
    assert_allclose(fit.means(at={name: DATA[name].unique().sort().to_list(), "x": 1})["estimate"], expected)


def test_a_contrast_that_no_effect_moves_is_the_coefficient():
    fit = galton.fit("y ~ arm + (1 | g)", DATA)
    found = fit.contrasts("arm", by="g")["estimate", "se", "p_value"].to_numpy()
    assert_allclose(found, fit.table()["estimate", "se", "p_value"].to_numpy()[[1] * 12], rtol=1e-6)


def test_random_effects_need_no_fixed_term():
    """In balanced groups the estimates have a closed form."""
    y = (random.normal(1, 1, (10, 1)) + random.normal(size=(10, 5))).ravel()
    fit = galton.fit("y ~ 0 + (1 | g)", {"y": y, "g": np.arange(50) // 5})
    within = y.reshape(10, 5).var(axis=1, ddof=1).mean()
    between = np.square(y.reshape(10, 5).mean(axis=1)).mean() - within / 5
    assert_allclose(fit.variances()["sd"], np.sqrt([between, within]), rtol=1e-5)
    assert "SD of Intercept" in str(fit)
    _, lower, upper = fit.predict_interval({"g": [99]}, kind="prediction").row(0)
    assert stats.t.ppf(0.975, 49) < upper / np.sqrt(between + within) < stats.t.ppf(0.975, 9)
    assert lower == pytest.approx(-upper)


@pytest.mark.parametrize(
    ("fault", "added"),
    [
        (None, lambda x, g, noise: 0),
        ("curvature", lambda x, g, noise: 0.4 * x * x),
        ("unequal variance", lambda x, g, noise: noise * np.exp(x / 2)),
        ("outlying group", lambda x, g, noise: 9.0 * (g == 7)),
        ("normal effects", lambda x, g, noise: 9.0 * (g % 4 == 0)),
    ],
)
def test_checks_find_each_fault_of_a_linear_model(fault, added):
    random, g = np.random.default_rng(1), np.arange(300) // 5
    x, noise = random.normal(size=(2, 300))
    fit = galton.fit(
        "y ~ x + (1 | g)", {"y": x + random.normal(size=60)[g] + noise + added(x, g, noise), "x": x, "g": g}
    )
    problems = dict(fit.check().filter(verdict="problem")["check", "finding"].rows())
    assert next(iter(problems), None) == fault
    assert ("Intercept of g 7" in problems.get("outlying group", "")) == (fault == "outlying group")


def test_the_test_of_curvature_is_that_of_generalized_least_squares():
    fit = galton.fit("y ~ x + (1 | g) + (1 | rater)", DATA)
    a, b, own = np.square(fit.variances()["sd"].to_numpy())
    root = np.linalg.cholesky(a * (g == g[:, None]) + b * (rater == rater[:, None]) + own * np.eye(N))
    z, fixed = (x - x.mean()) / x.std(), np.linalg.qr(np.linalg.solve(root, columns(DATA)[:, :2]))[0]
    left = np.linalg.solve(root, np.column_stack([DATA["y"], np.sqrt(1 + z * z), z / np.sqrt(1 + z * z)]))
    left -= fixed @ (fixed.T @ left)
    expected = np.square(left[:, 0] @ left[:, 1:]) / np.square(left[:, 1:]).sum(axis=0)
    assert fit.check().filter(check="curvature")["figure"][0] == pytest.approx(expected.max(), rel=1e-6)
