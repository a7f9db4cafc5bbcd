"""Means, contrasts and margins: against emmeans (effects.R), and against predictions on altered copies of the rows."""

import json
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import galton
from galton.inference.multiplicity import range_quantile, range_tail

ANSWERS = json.loads(Path(__file__).with_name("effects.json").read_text())
MODELS = {
    "linear": ("y ~ g * h + log(z) + x:C(p)", {"weights": "w"}),
    "logistic": ("event ~ g * x + h + z", {}),
    "counts": ("count ~ g + h + x + offset(log(years))", {"family": "poisson"}),
    "clustered": ("cost ~ g * ns(x, 2) + h", {"family": "gamma", "link": "log", "cluster": "firm", "weights": "w"}),
    "classes": ("kind ~ x + h + g", {}),
    "ordered": ("w ~ x * g + h", {"family": "ordinal"}),
    "zeros": ("count ~ g + x + h", {"family": "poisson", "hurdle": "~ x + g"}),
}


@pytest.fixture(scope="module")
def rows(data):
    return data.with_columns(p=pl.col("period") % 2)


def fitted(name, rows, **more):
    formula, options = MODELS[name]
    return galton.fit(formula, rows, **options | more)


@pytest.mark.parametrize(
    ("name", "options"), [("linear", {"by": "h"}), ("logistic", {"at": {"x": [-1, 1]}}), ("counts", {})]
)
def test_means_over_a_grid(name, options, rows):
    found = fitted(name, rows).means("g", over="grid", **options)
    assert_allclose(found.select("estimate", "se", "lower", "upper"), ANSWERS["means"][name], rtol=1e-6)


@pytest.mark.parametrize(
    ("answer", "name", "options"),
    [
        ("tukey", "linear", {"by": "h", "against": "all"}),
        ("holm", "linear", {"against": "all", "adjust": "holm"}),
        ("odds", "logistic", {"against": "all", "scale": "odds_ratio"}),
        ("risks", "logistic", {}),
        ("rates", "counts", {"scale": "ratio"}),
    ],
)
def test_contrasts_over_a_grid(answer, name, options, rows):
    found = fitted(name, rows).contrasts("g", over="grid", **options)
    assert_allclose(found.select("estimate", "lower", "upper", "p_value"), ANSWERS["contrasts"][answer], rtol=2e-5)


def test_each_class_has_its_means(rows):
    found = fitted("classes", rows).means("h", over="grid")
    assert found.select("h", "outcome").rows()[:3] == [("no", "bus"), ("yes", "bus"), ("no", found["outcome"][2])]
    assert_allclose(found.select("estimate", "se"), ANSWERS["classes"], rtol=1e-4)


def by_differences(fit, figure):
    """A figure that is computed from a fit's predictions, and its standard error."""
    coef, steps = fit.model.coef, 1e-5 * np.eye(len(fit.model.coef))

    def moved(coef):
        return galton.Fit(replace(fit.model, coef=coef, family=fit.model.family.holding(coef)))

    ends = [[figure(moved(coef + sign * step)) for step in steps] for sign in (1, -1)]
    gradient = np.subtract(*ends) / 2e-5
    return np.column_stack([figure(fit), np.sqrt(np.einsum("if,ij,jf->f", gradient, fit.vcov(), gradient))])


@pytest.mark.parametrize("name", ["logistic", "clustered", "classes", "ordered", "zeros"])
def test_averages_over_rows_are_those_of_predictions(name, rows):
    fit, some = fitted(name, rows), rows.filter(h="yes").drop_nulls(["z"] if name == "logistic" else ["x"])
    weights = some["w"] if name == "clustered" else None
    copies = pl.concat(
        some.with_columns(g=pl.lit(g), x=x) for g, x in [("a", 0.5), ("c", 0.5), ("c", 0.5001), ("c", 0.4999)]
    )

    def figures(fit):
        a, c, above, below = np.average(fit.predict(copies).reshape(4, len(some), -1), axis=1, weights=weights)
        return np.concatenate([c, c - a, np.log(c / a), (above - below) / 2e-4])

    where = {"by": "h", "at": {"x": 0.5}}
    slopes = fit.margins(by="h", at={"x": 0.5, "g": "c"}).rename({"effect": "estimate"})
    found = (
        fit.means("g", **where).filter(g="c"),
        fit.contrasts("g", **where).filter(level="c"),
        fit.contrasts("g", **where, scale="ratio").filter(level="c").with_columns(pl.col("estimate").log()),
        slopes.filter(pl.col("term").str.ends_with("x")),
    )
    found = np.vstack([table.filter(h="yes").select("estimate", "se") for table in found])
    assert_allclose(found, by_differences(fit, figures), rtol=2e-5)


@pytest.mark.parametrize(
    "options",
    [{"cluster": "firm", "cov": "CR2"}, {"survey_weights": "w", "survey_strata": "p"}, {"cov": "HC3"}],
    ids=str,
)
def test_a_contrast_that_is_a_coefficient_has_its_degrees_of_freedom(options, rows):
    fit, columns = galton.fit("y ~ g + x", rows, **options), ("estimate", "se", "p_value", "lower", "upper")
    assert_allclose(fit.contrasts("g").select(columns), fit.table()[1:3].select(columns), rtol=1e-7)


@pytest.mark.parametrize("over", ["rows", "grid"])
def test_frequencies_are_the_rows_repeated(over, rows):
    long = rows.select(pl.all().repeat_by("w").explode())
    found, expected = fitted("logistic", rows, frequency="w"), fitted("logistic", long)
    assert_allclose(*(fit.means("g", over=over).drop("g") for fit in (found, expected)), rtol=1e-6)


def test_an_exposure_can_be_set(rows):
    found = fitted("counts", rows).means(at={"years": [1, 2]})["estimate"]
    assert found[1] == pytest.approx(2 * found[0])


def test_bands_truth_values_and_dates(rows):
    rows = rows.with_columns(
        late=pl.col("period") > 4, day=pl.Series([date(2024, 1, 1) + timedelta(n) for n in range(90)])
    )
    fit = galton.fit("y ~ cut(x, c(-9, 0, 9)) + late + day + C(w)", rows)
    coef = np.asarray(fit.coef)
    assert fit.contrasts("x").row(0)[:3] == ("(0,9]", "(-9,0]", pytest.approx(coef[1]))
    assert fit.contrasts("late").row(0)[:3] == (True, False, pytest.approx(coef[2]))
    days = fit.contrasts("day", at={"day": ["2024-01-01", date(2024, 1, 11)]})
    assert days.row(0)[:3] == ("2024-01-11", "2024-01-01", pytest.approx(10 * coef[3]))
    assert fit.contrasts("C(w)", against="3")["estimate"][0] == pytest.approx(-fit.coef["C(w)[T.3]"])
    assert fit.means(["late", "w"], by="x").select("late", "w", "x").row(5) == (True, 2, "(-9,0]")


def test_a_number_that_is_only_compared_has_two_levels(rows):
    fit = galton.fit("y ~ I(x > 0) * h", rows)
    found = fit.contrasts("I(x>0)", by="h", over="grid")
    assert found.row(0)[:4] == (True, False, "no", pytest.approx(np.asarray(fit.coef)[1]))
    with pytest.raises(galton.DataError, match="many values"):
        galton.fit("y ~ cut(x, 3) + x + h", rows).means("h", by="x", over="grid")


def test_what_an_empty_cell_hides_is_named(rows):
    fit = galton.fit("y ~ g * h", rows.filter((pl.col("g") != "a") | (pl.col("h") != "no")))
    with pytest.warns(galton.GaltonNote, match="No mean for g=a: .* empty cell"):
        assert fit.means("g")["estimate"].is_nan().to_list() == [True, False, False]
    with pytest.warns(galton.GaltonNote, match="No contrast for b against a h=no"):
        found = fit.contrasts("g", by="h", against="all")
    assert found["estimate"].is_nan().to_list() == [True, True, False, False, False, False]
    assert found["p_value"][2] == pytest.approx(fit.test("g[c] = g[b]")["p_value"][0])  # one pair needs no adjusting
    assert len(fit.means(by=["g", "h"])) == 5


def test_a_column_named_like_a_result_keeps_both(rows):
    found = galton.fit("y ~ g * level", rows.rename({"h": "level"})).contrasts("g", by="level")
    assert found.select("level", "by:level").row(1) == ("c", "no")


@pytest.mark.parametrize(("q", "k", "df"), [(3.5, 3, 1), (0.3, 20, 2.5), (5, 8, 12), (7, 100, 400), (4, 5, np.inf)])
def test_the_studentized_range(q, k, df):
    assert (tail := range_tail(q, k, df)) == pytest.approx(stats.studentized_range.sf(q, k, df), rel=1e-6)
    assert range_tail(10 * q, 2, df) == pytest.approx(2 * stats.t.sf(10 * q / 2**0.5, df), rel=1e-6, abs=0)
    assert tail > 0.5 or range_quantile(1 - tail, k, df) == pytest.approx(q)


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("G", {}, "not among the model's predictors"),
        ("x", {}, "many values. Choose some"),
        ("g", {"by": "g"}, "can't be in by"),
        ("g", {"at": {"h": "maybe"}}, "not a level of h"),
        ("g", {"at": {"x": "high"}}, "not a number"),
        ("g", {"at": {"z": 0}}, r"Setting z to 0 gives log\(z\) no finite value"),
        ("g", {"at": {"g": "a"}}, "two values or more"),
        ("g", {"at": {"x": range(200), "z": range(1, 200)}}, "over the limit"),
        ("g", {"scale": "odds_ratio"}, "not a probability"),
        ("g", {"against": "d"}, "against must be"),
        ("g", {"over": "cells"}, "over must be"),
    ],
)
def test_mistakes(variable, options, message, rows):
    with pytest.raises(galton.DataError, match=message):
        fitted("linear", rows).contrasts(variable, **options)


def test_the_command_line(cli, rows, tmp_path):
    rows.write_csv(path := tmp_path / "rows.csv")
    flags = "--means g --contrasts g --margins --within h --at x=-1,1 --scale ratio --versus b --anova-type 3 --json"
    found, fit = json.loads(cli("fit", path, MODELS["logistic"][0], *flags.split()).out), fitted("logistic", rows)
    where = {"by": "h", "at": {"x": [-1, 1]}}
    expected = {
        "means": fit.means("g", **where),
        "contrasts": fit.contrasts("g", **where, scale="ratio", against="b"),
        "margins": fit.margins(**where),
        "anova": fit.anova(type=3),
    }
    for name, table in expected.items():
        assert found[name] == [pytest.approx(row) for row in table.to_dicts()]
    assert "--scale goes with --contrasts" in cli("fit", path, "y ~ g", "--means", "g", "--scale", "ratio").err


def test_the_interval_of_the_auc_is_delongs(rows):
    scores = galton.fit("event ~ g + h", rows).evaluate(rows, level=0.9)
    assert_allclose([scores.auc_lower, scores.auc, scores.auc_upper], ANSWERS["auc"])
    assert "90% interval" in str(scores)
    for options in ({"cluster": "firm"}, {"weights": "years"}):
        assert "no interval" in str(galton.fit("event ~ g + h", rows, **options).evaluate(rows))
