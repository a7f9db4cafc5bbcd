"""Row order, level names, units, the order of terms and size choose the route at most, never the answer."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import plain_fit, simulate, with_ones
from scipy.special import expit

import galton
from galton import plan

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def zones(family, n_levels=12, rows=600, seed=0):
    random = np.random.default_rng(seed)
    zone, sex, x = random.zipf(1.3, rows) % n_levels, random.integers(0, 2, rows), random.standard_normal(rows)
    y = simulate(family, np.sin(zone) / 2 + 0.3 * x * sex, random)
    return pd.DataFrame({"zone": [f"z{code:02}" for code in zone], "sex": np.array(["f", "m"])[sex], "x": x, "y": y})


def disguised(frame):
    """The same study: its levels in the reverse order, its rows shuffled, and x in other units."""
    other = frame.assign(
        zone=[f"z{99 - int(name[1:])}" for name in frame["zone"]],
        sex=frame["sex"].map({"f": "woman", "m": "man"}),
        x=frame["x"] * 1e3,
    )
    return other, other.sample(frac=1, random_state=1)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("formula", ["y ~ zone + sex + x", "y ~ zone + sex * x", "y ~ 0 + x + zone + sex"])
@pytest.mark.parametrize("penalty", [{"alpha": 0.01}, {"alpha": 0.05, "l1_ratio": 0}, {"alpha": "cv", "folds": 3}])
def test_a_penalised_fit_ignores_names_order_and_units(family, formula, penalty):
    if penalty["alpha"] == "cv" and (family, formula) != ("poisson", "y ~ zone + sex + x"):
        penalty = {"alpha": 0.003, "l1_ratio": 0.5}
    frame = zones(family)
    renamed, shuffled = disguised(frame)
    one, other = (galton.fit(formula, data, family=family, **penalty) for data in (frame, shuffled))
    np.testing.assert_allclose(other.predict(renamed), one.predict(frame), rtol=1e-6, atol=1e-8)
    assert other.alpha == pytest.approx(one.alpha)


def test_a_lasso_gives_each_level_the_same_coefficient_under_any_name():
    frame = zones("gaussian", n_levels=4)
    one, other = (galton.fit("y ~ zone", data, alpha=1e-4) for data in (frame, disguised(frame)[1]))
    np.testing.assert_allclose(other.coef[:0:-1], one.coef[1:], atol=1e-9)


def test_thin_levels_shrink_most(tmp_path):
    sizes = {"a": 200, "b": 20, "c": 2, "d": 400}
    frame = pd.DataFrame({"g": np.repeat(list(sizes), list(sizes.values()))}).assign(y=lambda d: (d.g != "d") * 1.0)
    fit = galton.fit("y ~ g", frame, family="gaussian", alpha=0.1, l1_ratio=0)
    shares = np.array(list(sizes.values())) / len(frame)
    strength = 0.1 * np.mean(shares * (1 - shares))
    expected = shares / (shares + strength) * (np.array([1, 1, 1, 0]) - fit.coef["Intercept"])
    np.testing.assert_allclose([fit.coef[f"g[{name}]"] for name in sizes], expected, rtol=1e-8)
    fit.save(tmp_path / "model.json")
    assert np.array_equal(galton.load(tmp_path / "model.json").predict(frame), fit.predict(frame))


def test_a_free_factor_keeps_its_reference():
    fit = galton.fit("y ~ zone + x", zones("gaussian", 3), alpha=0.1, penalty_factor={"zone": 0})
    assert list(fit.coef) == ["Intercept", "zone[T.z01]", "zone[T.z02]", "x"]


def test_cross_validation_keeps_no_noise_on_sorted_rows():
    zone = np.repeat(np.arange(60), 100)
    frame = {"zone": zone.astype(str).tolist(), "y": np.random.default_rng(1).poisson(0.14, len(zone))}
    path = galton.path("y ~ C(zone)", frame, family="poisson", folds=5, n_alphas=5)
    assert path.cv_deviance[-1] > path.cv_deviance[0]


def test_folds_by_group_ignore_the_groups_names():
    frame = zones("gaussian")
    paths = [galton.path("y ~ x", d, fold_group="zone", folds=3, n_alphas=3) for d in (frame, disguised(frame)[1])]
    np.testing.assert_allclose(paths[0].cv_deviance, paths[1].cv_deviance, rtol=1e-7)


@pytest.mark.parametrize("far", [1e3, 999_999, 1e9])
def test_a_far_value_outside_the_sample_decides_convergence_too(far):
    random = np.random.default_rng(2)
    X = random.normal(size=(20_000, 3))
    y = (random.random(20_000) < expit(X @ [0.5, -0.3, 0.1])) * 1.0
    X[np.flatnonzero(y == 0)[1234], 2] = far
    fit = galton.fit_arrays(X, y)
    A, coef = with_ones(X), np.array(fit.coef)
    for _ in range(60):
        information = (A.T * (expit(A @ coef) * expit(-A @ coef))) @ A
        coef += np.linalg.solve(information, A.T @ (y - expit(A @ coef)))
    np.testing.assert_allclose([fit.coef, fit.se], [coef, np.sqrt(np.linalg.inv(information).diagonal())], rtol=2e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("rows", [4_990, 5_010, 14_990, 15_010, 34_100, 34_200, 149_990, 150_010, 200_010])
def test_the_stated_digits_hold_on_both_sides_of_each_size(family, rows):
    random = np.random.default_rng(rows)
    X = np.column_stack([random.normal(size=rows), random.lognormal(size=rows), random.random(rows) < 0.01])
    y = simulate(family, X @ [0.4, -0.2, 0.8], random)
    fit, (coef, se) = galton.fit_arrays(X, y, family=family), plain_fit(with_ones(X), y, family)
    np.testing.assert_allclose(fit.se, se, rtol=1e-6)
    np.testing.assert_allclose(fit.coef, coef, rtol=0, atol=1e-8 * se.min())


@pytest.mark.parametrize(("seed", "coef"), [(4, (11.87391933, -7.10817372)), (45, (5.628226835, -6.403036670))])
def test_a_fit_is_no_worse_than_the_one_from_rs_start(seed, coef):
    """The coefficients are R 4.2's."""
    random = np.random.default_rng(seed)
    x = random.normal(size=30)
    y = random.gamma(1, np.exp(0.7 * x))
    fit = galton.fit_arrays(x[:, None], y, family="gaussian", link="inverse")
    assert fit.deviance <= np.square(y - 1 / (coef[0] + coef[1] * x)).sum() * (1 + 1e-9)


@pytest.mark.parametrize("people", [40, 1_002])
@pytest.mark.parametrize(
    "formula", ["educ + sex + age + x + C(id) + C(year)", "C(id) + x + C(year) + age + sex + educ"]
)
def test_what_a_factor_determines_has_no_estimate(people, formula):
    random = np.random.default_rng(3)
    person, year = np.repeat(np.arange(people), 3), np.tile(np.arange(3), people)
    educ, born = random.integers(8, 18, (2, people))[:, person]
    x, y = random.standard_normal((2, len(person)))
    frame = {"id": person, "year": year, "educ": educ, "age": year - born, "x": x, "y": y}
    frame["sex"] = np.array(["f", "m"])[person % 2]
    fit, without = galton.fit(f"y ~ {formula}", frame), galton.fit("y ~ x + C(id) + C(year)", frame)
    assert {name for name, value in fit.coef.items() if np.isnan(value)} == {"educ", "sex[T.m]", "age"}
    np.testing.assert_allclose([fit.coef[name] for name in without.coef], without.coef, atol=1e-9)


@pytest.mark.parametrize("levels", [5, 40])
def test_an_empty_cell_costs_an_interaction_and_never_a_main_effect(levels):
    a, b = np.divmod(np.tile(np.arange(levels**2), 2), levels)
    kept = ~((a == 2) & (b == 0))
    y = np.random.default_rng(4).standard_normal(len(a))
    fit = galton.fit("y ~ C(a) * C(b)", {"a": a[kept], "b": b[kept], "y": y[kept]})
    assert [name for name, value in fit.coef.items() if np.isnan(value)] == [f"C(a)[T.2]:C(b)[T.{levels - 1}]"]
    assert fit.coef["Intercept"] == pytest.approx(y[(a == 0) & (b == 0)].mean())


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "site"}, {"survey_weights": "w"}])
def test_an_absorbed_factor_leaves_every_method_as_it_was(options, monkeypatch, tmp_path):
    frame = zones("poisson", 6).assign(site=np.arange(600) % 50, w=1 + np.arange(600) % 3)

    def results():
        fit = galton.fit("y ~ zone + sex * x", frame, family="poisson", **options)
        fit.save(tmp_path / "model.json")
        tables = fit.anova(test="wald"), fit.test("zone[T.z01] = zone[T.z02]"), fit.margins(), fit.vif()
        limits = [one.predict_interval(frame).to_numpy() for one in (fit, galton.load(tmp_path / "model.json"))]
        return [fit.vcov(), fit.se, *limits, *(table[:, 1:].to_numpy() for table in tables)]

    expected = results()
    monkeypatch.setattr(plan, "ABSORB_ABOVE", 2)
    for sparse_above in (0, 10**9):
        monkeypatch.setattr(plan, "SPARSE_BORDER_ABOVE", sparse_above)
        for found, plain in zip(results(), expected, strict=True):
            np.testing.assert_allclose(found, plain, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "site"}, {"family": "binomial", "firth": True}])
def test_no_test_reports_on_what_is_not_identified(options):
    frame = zones("binomial", 5).assign(site=np.arange(600) % 50, z=np.sin(np.arange(600)))
    frame = frame.assign(total=frame["x"] + frame["z"], far=frame["zone"] > "z02")
    table = galton.fit("y ~ x + z + total + far + zone + sex", frame, **options).anova()
    assert table["df"].to_list() == [0, 0, 0, 0, 3, 1]
    assert np.isnan(table["p_value"].to_numpy()).tolist() == [True] * 4 + [False] * 2


def test_many_more_columns_than_rows_take_no_square_matrix():
    X, y = np.random.default_rng(5).normal(size=(20, 3000)), np.arange(20.0)
    tracemalloc.start()
    fit = galton.fit_arrays(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 2
    np.testing.assert_allclose(fit.coef[:20], np.linalg.solve(with_ones(X[:, :19]), y), rtol=1e-9)
    assert np.isnan(fit.coef[20:]).all()


@pytest.mark.parametrize("formula", ["y ~ a:b", "y ~ a:poly(x, 2)", "y ~ x + (x | a)", "y ~ x | a:b"])
def test_the_short_codes_of_a_pandas_categorical_do_not_overflow(formula):
    random, rows = np.random.default_rng(0), np.arange(1_500)
    frame = pd.DataFrame({"a": [f"a{at:03}" for at in rows % 100], "b": [f"b{at}" for at in rows % 3]})
    frame = frame.assign(x=random.normal(size=1_500), y=random.normal(size=1_500) + np.cos(rows % 100))
    coded = frame.astype({"a": "category", "b": "category"})
    assert galton.fit(formula, coded).predict(coded) == pytest.approx(galton.fit(formula, frame).predict(frame))
