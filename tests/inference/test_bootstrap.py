"""Each replicate is the fit of its resample, and their spread is that of the sandwich that suits the design."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton


@pytest.fixture(scope="module")
def survey():
    random, n = np.random.default_rng(3), 900
    site, x, g = random.integers(60, size=n), random.normal(size=n), random.choice(["a", "b", "c"], n)
    eta = 0.6 * x + 0.5 * (g == "b") + random.normal(size=60)[site] + site % 3
    columns = {"site": site, "region": site % 3, "x": x, "g": g, "w": random.integers(1, 4, n)}
    return pl.DataFrame(columns | {"y": eta + random.normal(size=n), "event": eta + random.logistic(size=n) > 1})


def resample(boot, rows, replicate):
    """The rows themselves, repeated as they were drawn."""
    replicates = boot._replicates
    [block] = replicates.trained.estimate.likelihood.source
    order = np.argsort(units := replicates.resampler.units_of(block))  # equal rows share their draws
    counts = np.diff(np.cumsum(replicates.resampler.multipliers(replicate)[units[order]]).round(), prepend=0)
    used = np.flatnonzero(block.aligned(np.ones(len(block), bool), False))
    return rows[np.repeat(used[order], counts.astype(int))]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + twice + h + z", {"weights": "w"}),
        ("event ~ I(x + 1000) + I((x + 1000)^2) + h", {"link": "probit"}),
        ("count ~ x + h", {"family": "poisson", "offset": "log(years)", "cluster": "firm"}),
        ("count ~ x + h", {"family": "negative_binomial"}),
        ("event ~ x + h", {"firth": True}),
        ("kind ~ x + h", {}),
        ("w ~ x + h", {"family": "ordinal"}),
        ("count ~ x + h", {"family": "poisson", "hurdle": "~ 1"}),
    ],
)
@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_a_replicate_is_the_fit_of_its_resample(formula, options, data):
    boot = galton.fit(formula, data, **options).bootstrap(9, seed=5)
    refits = [galton.fit(formula, resample(boot, data, at), **options) for at in range(9)]
    assert_allclose(boot.coef, [np.asarray(fit.coef) for fit in refits], rtol=2e-5, atol=1e-7)
    risks = np.array([fit.means("h")["estimate"] for fit in refits])
    found = boot.means("h", level=0.8).select("se", "lower", "upper")
    assert_allclose(
        found, np.column_stack([risks.std(axis=0, ddof=1), risks.min(axis=0), risks.max(axis=0)]), rtol=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC0"},
        {"cov": "HC0", "frequency": "20 * w"},
        {"cluster": "site"},
        {"survey_weights": "w", "survey_strata": "region", "cluster": "site"},
        {"survey_weights": "w", "survey_strata": "event", "subset": "x > -1"},
    ],
    ids=str,
)
def test_errors_are_those_of_the_design(options, survey):
    fit = galton.fit("y ~ x + g", survey, **options)
    assert_allclose(fit.bootstrap(1000).table()["se"], np.asarray(fit.se), rtol=0.08)


def test_matched_sets_stay_whole(survey):
    fit = galton.fit("event ~ x + strata(site)", survey)
    boot = fit.bootstrap(60)
    assert "matched sets" in str(boot)
    assert boot.table()["se"][0] == pytest.approx(fit.se["x"], rel=0.3)


def test_only_the_seed_decides_the_draws(survey):
    def drawn(rows, formula="event ~ x + g", seed=1, **options):
        return galton.fit(formula, rows, **options).bootstrap(8, seed).coef["x"]

    expected = drawn(survey, frequency="w")
    assert_allclose(drawn(survey.reverse(), "event ~ C(g, ref='c') + x", frequency="w"), expected, rtol=1e-6)
    assert_allclose(drawn(survey.select(pl.all().repeat_by("w").explode())), expected, rtol=1e-6)
    assert not np.allclose(drawn(survey, seed=2, frequency="w"), expected)


def test_tests_and_contrasts_share_the_replicates(survey):
    fit = galton.fit("event ~ x + g", survey)
    boot, columns = fit.bootstrap(199), ("estimate", "se", "p_value", "lower", "upper")
    expected = boot.table(exponentiate=True)[2].select(columns)
    assert_allclose(expected.row(0)[3:], np.exp(np.sort(boot.coef["g[T.b]"])[[4, -5]]))
    assert expected["p_value"][0] == 2 * (1 + (boot.coef["g[T.b]"] <= 0).sum()) / 200
    assert_allclose(boot.test("b - a", exponentiate=True).select(columns), expected)
    pairs = boot.contrasts("g", over="grid", scale="odds_ratio", against="all")
    assert pairs["se"][0] == pytest.approx(expected["se"][0])
    assert pairs["lower"][0] < expected["lower"][0]
    assert_allclose(boot.margins()["se"], fit.margins()["se"], rtol=0.2)


def test_failures_are_counted_and_explained():
    rows = {"event": [0, 1] * 20 + [0, 0, 0, 1], "g": ["common"] * 40 + ["rare"] * 4}
    with pytest.warns(galton.GaltonNote, match="of 40 replicates failed: some outcomes were predicted perfectly"):
        boot = galton.fit("event ~ g", rows).bootstrap(40)
    assert sum(boot.failures.values()) == boot.coef["Intercept"].is_nan().sum() > 4
    with pytest.warns(galton.GaltonNote, match="No interval for Intercept"):
        assert boot.table()["lower"].is_nan().all()


def test_separated_rows_can_be_dropped_from_each_replicate():
    rows = {"event": [0, 1] * 20 + [0, 0, 0, 1], "g": ["common"] * 40 + ["rare"] * 4}
    coef = galton.fit("event ~ g", rows, separation="drop").bootstrap(20).coef
    assert coef["Intercept"].is_finite().all() and coef["g[T.rare]"].is_nan().any()


def test_a_level_that_a_resample_lacks_costs_only_what_depends_on_it(data):
    rows = data.with_columns(g=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("0")).otherwise("g"))
    boot = galton.fit("y ~ x + g", rows).bootstrap(40)
    with pytest.warns(galton.GaltonNote, match="No interval"):
        assert boot.table()["se"].is_nan().to_list() == [True, False, True, True, True]
    assert boot.test("c - b")["replicates"][0] == 40


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"alpha": 0.1}, (), "penalised"),
        ({"cluster": ["firm", "period"]}, (), "one kind of cluster"),
        ({}, (1,), "2 or more"),
        ({}, (20,), "at least 39 replicates"),
        ({}, (100, None), "seed must be"),
    ],
)
def test_refusals(options, arguments, message, data):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("y ~ x", data, **options).bootstrap(*arguments).table()


def test_the_command_line(cli, data, tmp_path):
    data.write_csv(path := tmp_path / "rows.csv")
    flags = "--bootstrap 50 --seed 4 --contrasts h --test x/Intercept --json"
    found, boot = (
        json.loads(cli("fit", path, "y ~ x + h", *flags.split()).out),
        galton.fit("y ~ x + h", data).bootstrap(50, 4),
    )
    expected = {"bootstrap": boot.table(), "contrasts": boot.contrasts("h"), "bootstrap_test": boot.test("x/Intercept")}
    for name, table in expected.items():
        assert found[name] == [pytest.approx(row) for row in table.to_dicts()]
