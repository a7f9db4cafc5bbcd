"""Covariances, leverages and errors that depend on absorbed effects, against the same model written with dummies."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import DATA, assert_same, both, panel
from scipy import stats

import galton
from galton import plan
from galton.absorbed import dummies, levels
from galton.fitting.absorbed import trained

HERE = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
TEAMS = DATA.with_columns(team=pl.col("worker") // 2, half=pl.col("region") % 2, shift=pl.col("year") // 4)
POISSON, GAMMA = {"family": "poisson"}, {"family": "gamma", "link": "log"}
CASES = [
    ("y", {}),
    ("y", {"cov": "HC1", "weights": "w"}),
    ("y", {"cov": "HC2", "frequency": "copies"}),
    ("y", {"cov": "CR2", "cluster": "region"}),
    ("count", {**POISSON, "offset": "log(w)"}),
    ("count", {**POISSON, "cov": "HC3", "subset": "year > 0"}),
    ("count", {**POISSON, "cluster": "region"}),
    ("count", {**POISSON, "survey_weights": "w", "survey_strata": "half"}),
    ("count", {"family": "negative_binomial"}),
    ("cost", {**GAMMA, "survey_weights": "w", "cluster": "region"}),
    ("event", {"family": "binomial", "link": "probit", "cov": "HC2"}),
    ("share", {"family": "beta"}),
]


def assert_tables(got, wanted, rtol=1e-5):
    numbers = [name for name in ("estimate", "effect", "prediction", "se", "lower", "upper") if name in got.columns]
    assert_allclose(got[numbers], wanted[numbers], rtol=rtol, atol=1e-7, equal_nan=False)


@pytest.mark.parametrize(("response", "options"), CASES, ids=str)
def test_errors_are_those_with_dummies(response, options):
    absorbed, plain = both(f"{response} ~ x * arm", TEAMS, ("firm", "worker", "shift"), **options)
    assert_allclose(list(absorbed.se.values()), [plain.se[name] for name in absorbed.model.names], rtol=1e-5)
    for call in (lambda fit: fit.means("arm", by="shift"), lambda fit: fit.contrasts("arm")):
        assert_tables(call(absorbed), call(plain))
    assert_tables(absorbed.margins(), plain.margins().tail(3))
    if options.get("cov") != "CR2":  # whose limits take the least of all the coefficients' degrees of freedom
        new = TEAMS.head(9).with_columns(pl.col("firm").reverse(), pl.col("x") + 1)
        assert_tables(absorbed.predict_interval(new), plain.predict_interval(new))


@pytest.mark.parametrize("factors", [("worker",), ("firm", "worker"), ("team", "worker", "shift")])
@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"weights": "w"}), ("count", {**POISSON, "frequency": "copies"})],
    ids=str,
)
def test_cr2_with_effects_inside_clusters(response, options, factors):
    assert_same(*both(f"{response} ~ x + z", TEAMS, factors, cov="CR2", cluster="team", **options))


@pytest.mark.parametrize("factors", [("worker",), ("firm", "worker", "year"), ("team", "worker", "firm")])
@pytest.mark.parametrize(("response", "options"), [("y", {"weights": "w"}), ("count", POISSON)], ids=str)
def test_influence_and_limits_of_the_fits_own_rows(response, options, factors):
    absorbed, plain = both(f"{response} ~ x + z", TEAMS, factors, subset="year != 2", **options)
    for call in (
        lambda fit: fit.influence(),
        lambda fit: fit.residuals("standardized"),
        lambda fit: fit.predict_interval(kind="prediction" if response == "y" else "confidence"),
    ):
        assert_allclose(call(absorbed), call(plain), rtol=1e-5, atol=1e-7)


def test_a_grid_holds_the_effects_at_their_mean():
    absorbed, plain = both("count ~ x + arm", TEAMS, ("worker", "year"), **POISSON)  # which are balanced
    assert_tables(absorbed.means("arm", over="grid"), plain.means("arm", over="grid"))


def test_effects_inside_clusters_leave_a_mean_no_error():
    absorbed, plain = both("count ~ x + arm", cluster="worker", **POISSON)
    with pytest.warns(galton.GaltonNote, match="lie within clusters"):
        assert absorbed.means("arm")["se"].is_nan().all()
    with pytest.warns(galton.GaltonNote, match="NaN limits"):
        assert absorbed.predict_interval(DATA.head(3))["lower"].is_nan().all()
    assert plain.means("arm")["se"].is_nan().all()
    assert_tables(absorbed.contrasts("arm"), plain.contrasts("arm"))


def test_a_row_that_only_effects_fit_leaves_hc3_defined():
    islands = DATA.with_columns(firm=pl.col("firm") + 8 * (pl.col("worker") // 15))
    bridged = pl.concat([islands.head(1).with_columns(firm=pl.lit(9, pl.Int64)), islands])
    fits = [galton.fit("y ~ x | worker + firm", data, cov="HC3") for data in (islands, bridged)]
    assert fits[1].influence()["leverage"][0] == pytest.approx(1)
    assert fits[1].se["x"] == pytest.approx(fits[0].se["x"])
    assert fits[1].predict_interval(bridged.head(2))["lower"].is_nan().to_list() == [True, False]


def test_sizes_past_the_limits_are_refused(monkeypatch):
    absorbed, plain = both("count ~ x + arm", **POISSON)
    monkeypatch.setattr(dummies, "MOST_INVERTED", 5)
    monkeypatch.setattr(trained, "MOST_SOLVED_CELLS", 3_000)
    monkeypatch.setattr(trained, "MOST_GRADIENT_CELLS", 100)
    with pytest.raises(galton.DataError, match="limited to 5 absorbed levels"):
        galton.fit("y ~ x | worker + firm", DATA, cov="HC2")
    assert_tables(absorbed.predict_interval(DATA.head(10)), plain.predict_interval(DATA.head(10)))
    with pytest.raises(galton.DataError, match="limited to 10 predictions"):
        absorbed.predict_interval()
    with pytest.warns(galton.GaltonNote, match="only 2 at a time"):
        assert absorbed.means("arm")["se"].is_nan().all()


@pytest.mark.parametrize(("response", "options"), [("y", {"cov": "HC3"}), ("count", {**POISSON, "cluster": "firm"})])
def test_runs_and_threads_change_nothing(response, options, monkeypatch):
    def results(threads):
        data = pl.concat([DATA.head(1).with_columns(worker=pl.lit(99, pl.Int64)), DATA])
        formula = f"{response} ~ x + z + arm * w + I(x^2) + x:z | worker + firm + year"  # nine columns fill a solve
        fit = galton.fit(formula, data, subset="region != 3", threads=threads, **options)
        return np.concatenate([fit.coef, fit.se, fit.residuals(), fit.predict(), fit.influence()["leverage"]])

    whole = results(1)
    monkeypatch.setattr(plan, "compiles_levels", lambda _: True)
    monkeypatch.setattr(plan, "PART_ROWS", 70)
    monkeypatch.setattr(levels.runs, "__defaults__", (64,))
    assert_allclose(results(1), whole, rtol=1e-6)
    assert np.array_equal(results(1), results(3), equal_nan=True)


@pytest.mark.parametrize("case", json.loads((HERE / "errors.json").read_text()), ids=lambda case: str(case["options"]))
def test_agrees_with_r(case):
    data = pl.read_csv(HERE / "panel.csv").filter(pl.len().over("worker") > 1).with_columns(half=pl.col("year") % 2)
    fit = galton.fit("y ~ x + z | worker + firm", data, **case["options"])
    assert_allclose(list(fit.se.values()), case["se"], rtol=1e-8)
    limits = fit.predict_interval(data.head(3))
    assert_allclose(
        (limits["upper"] - limits["prediction"]) / stats.t.isf(0.025, fit.df_resid), case["rows"], rtol=1e-8
    )


@pytest.mark.parametrize(("response", "options"), [("y", {}), ("count", {**POISSON, "cluster": "region"})], ids=str)
def test_checks_are_those_with_dummies(response, options):
    absorbed, plain = (fit.check() for fit in both(f"{response} ~ x + z", subset="year != 2", **options))
    shared = pl.col("check").is_in(["dispersion", "excess zeros", "curvature", "influence"])
    assert_allclose(*(each.filter(shared)["figure", "p_value"] for each in (absorbed, plain)), rtol=1e-4)
    assert "not checked" not in absorbed["verdict"]


def test_checks_find_a_bend_but_not_the_zeros_that_small_groups_lose():
    data = panel(n_workers=400, n_years=3)
    counts = np.random.default_rng(0).poisson(np.exp(data["z"].abs() - 1))
    found = galton.fit("count ~ z | worker", data.with_columns(count=counts), **POISSON).check()
    verdicts = dict(zip(found["check"], found["verdict"], strict=True))
    assert (verdicts["curvature"], verdicts["excess zeros"]) == ("problem", "not checked")


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cov": "CR2", "cluster": "region"}], ids=str)
def test_effects_alone_beside_an_estimated_theta(options):
    absorbed, plain = both("count ~ 1", factors=["firm"], family="negative_binomial", **options)
    assert_tables(absorbed.means(), plain.means())
    row, firm = absorbed.predict_interval(DATA.filter(firm=0).head(1)), plain.means("firm", over="grid").head(1)
    assert_allclose(row["lower", "upper"], firm["lower", "upper"], rtol=1e-5)  # with its own degrees of freedom
    assert absorbed.model.settings_se == pytest.approx(plain.model.settings_se, rel=1e-5)


def test_a_new_level_gets_the_limits_of_the_base():
    fit = galton.fit("y ~ x | worker + firm", DATA.filter((pl.col("worker") > 5) | (pl.col("year") > 4)))
    known = fit.predict_interval({"x": [1.0] * 30, "worker": range(30), "firm": [1] * 30})
    new = fit.predict_interval({"x": [1.0], "worker": [99], "firm": [1]}, unseen="base")
    assert_tables(new, known[int((known["prediction"] - new["prediction"][0]).abs().arg_min())])


def test_effects_that_cancel_a_large_column_are_no_change_in_the_data():
    far, near = (
        galton.fit("count ~ x + I(x^2) + arm | worker", DATA.with_columns(pl.col("x") + shift), **POISSON)
        for shift in (1e5, 0)
    )
    assert_tables(far.means("arm"), near.means("arm"), rtol=1e-4)


def test_the_fits_own_rows_say_why_they_have_no_limits():
    fit = galton.fit("y ~ x | worker", DATA, cluster="worker")
    with pytest.warns(galton.GaltonNote) as own:
        fit.predict_interval()
    with pytest.warns(galton.GaltonNote) as new:
        fit.predict_interval(DATA)
    assert str(own[0].message) in [str(each.message) for each in new]


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ i(year, ref=1) | worker", "For a factor, write C"),
        ("y ~ lag(x) | worker", "compute that column first"),
        ("y ~ 1 | worker | x ~ z", "no instrumental variables"),
        ("y ~ x | worker[year]", "For a slope in each group"),
    ],
)
def test_fixests_syntax_gets_advice(formula, advice):
    with pytest.raises(galton.FormulaError, match=advice):
        galton.fit(formula, DATA)
