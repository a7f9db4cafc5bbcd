"""Hypotheses as users write them, and which fits may be compared."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton
from galton.inference.hypotheses import parse_hypotheses

NAMES = ["a", "a:b", "g[T.x, y=1]", "I(a ** 2)", "0", "年龄", "e"]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a", [{"a": 1}]),
        ("a = 0", [{"a": 1}]),
        ("`0` == 1e-3 * e", [{"0": 1, "e": -1e-3}]),
        ("a:b - a = 2", [{"a:b": 1, "a": -1, "=": 2}]),
        ("(g[T.x, y=1] + 年龄) / 2 = -I(a^2)", [{"g[T.x, y=1]": 0.5, "年龄": 0.5, "I(a ** 2)": 1}]),
        ("a = e = 1", [{"a": 1, "=": 1}, {"e": 1, "=": 1}]),
        (["a * 3 = 1", "`a:b` = 0"], [{"a": 3, "=": 1}, {"a:b": 1}]),
    ],
)
def test_hypotheses(text, rows):
    found = parse_hypotheses(text, NAMES).at(np.zeros(len(NAMES)))
    assert_allclose(np.column_stack([found[:, 1:], -found[:, 0]]), [[r.get(n, 0) for n in [*NAMES, "="]] for r in rows])


@pytest.mark.parametrize(
    "text", ["", [], None, "a =", "a ^ e = 1", "sin(a)", "a > 0", "a = 1e999", "1 = 1", "a = 0, 2 * a = 0", "b"]
)
def test_bad_hypotheses(text):
    with pytest.raises(galton.FormulaError):
        parse_hypotheses(text, NAMES)


def test_one_hypothesis_agrees_with_the_summary(data):
    fit = galton.fit("y ~ x + g", data, cov="HC2")
    _, estimate, se, df, statistic, p_value, *limits = fit.test("x").row(0)
    assert limits == pytest.approx(fit.conf_int().row(1)[1:])
    expected = fit.coef["x"], fit.se["x"], 1, fit.statistic["x"] ** 2, fit.p_value["x"]
    assert (estimate, se, df, statistic, p_value) == pytest.approx(expected)


def test_only_what_an_alias_leaves_determined_can_be_tested(data):
    fit = galton.fit("y ~ x + twice", data)
    assert fit.test("x + 2 * twice = 0")["p_value"][0] == pytest.approx(galton.fit("y ~ x", data).p_value["x"])
    with pytest.raises(galton.DataError, match="aliased"):
        fit.test("x = 0")


@pytest.mark.parametrize(("response", "cov"), [("y", "classical"), ("y", "HC3"), ("event", "classical")])
def test_timestamps_give_the_answers_of_centred_times(response, cov, data):
    data = data.with_columns(s=(1e3 * pl.col("x")).round()).with_columns(t=pl.col("s") + 9e7)
    hard, easy = (galton.fit(f"{response} ~ poly({v}, 2, raw=TRUE) + g * h", data, cov=cov) for v in "ts")
    assert len(hard._result.trained("").estimate.likelihood.basis.mixed)
    assert_allclose(hard.anova().drop("term"), easy.anova().drop("term"), rtol=1e-5)
    assert_allclose(hard.influence(), easy.influence(), rtol=1e-6)
    assert_allclose(hard.vif()["vif"], easy.vif()["vif"], rtol=1e-5)
    assert_allclose(hard.se[2:], easy.se[2:], rtol=1e-6)
    if cov == "classical":
        found, expected = (fit.conf_int(method="profile")[2:].drop("term") for fit in (hard, easy))
        assert_allclose(found, expected, rtol=1e-5)
        assert galton.fit(f"{response} ~ s", data).anova(hard)["df"][1] == 6


@pytest.mark.parametrize("response", ["y", "event", "kind"])
def test_leaving_out_the_only_term(response, data):
    fit = galton.fit(f"{response} ~ 0 + x", data, cov="none")
    assert fit.anova()["statistic"][0] == pytest.approx((fit.null_deviance - fit.deviance) / fit.dispersion)
    assert galton.fit(f"{response} ~ 1", data).anova().height == (response == "y")  # the residuals


def test_a_test_that_does_not_suit_is_refused(data):
    for options, test in [({}, "F"), ({"cov": "HC0"}, "LR"), ({}, "score")]:
        with pytest.raises(galton.OptionError, match="test must be"):
            galton.fit("event ~ x", data, **options).anova(test=test)


def test_nested_fits_take_a_test(data):
    small, large = galton.fit("y ~ x", data), galton.fit("y ~ x + g", data)
    assert small.anova(large, test="LR")["statistic"][1] == pytest.approx(2 * small.anova(large)["statistic"][1])
    with pytest.raises(galton.OptionError):
        small.anova(large, test="wald")


def test_nesting_is_judged_on_the_numbers(data):
    large = galton.fit("count ~ z + log(years)", data, family="poisson")
    small = galton.fit("count ~ I(2 * z)", data.drop_nulls(), family="poisson", offset="log(years)")
    assert large.anova(small)["statistic"][1] == pytest.approx(small.deviance - large.deviance)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + z", {}, "different rows .90 and 88"),
        ("cost ~ x + g", {}, "different responses"),
        ("y ~ x + g", {"weights": "w"}, "or weights"),
        ("y ~ g + h", {}, "not nested"),
        ("y ~ x + g", {"offset": "years"}, "not nested"),
        ("y ~ x + g", {"cov": "HC1"}, "classical"),
        ("event ~ x + g", {}, "share a family"),
    ],
)
def test_fits_that_cannot_be_compared(formula, options, message, data):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("y ~ x", data).anova(galton.fit(formula, data, **options))


def test_different_rows_with_equal_responses_are_refused():
    data = {"y": [1, 1, 0, 1, 0, 0, 1], "a": [None, 1, 2, 3, 1, 5, 2], "b": [4, None, 2, 3, 1, 5, 2]}
    with pytest.raises(galton.DataError, match="different rows"):
        galton.fit("y ~ a", data).anova(galton.fit("y ~ b", data))


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("g[c] - g[b]", "g[T.c] - g[T.b]"),
        ("c - a", "g[T.c]"),
        ("gb = g[T.a]", "g[T.b]"),
        ("(Intercept) + w[2]", "Intercept + C(w)[T.2]"),
        ("x + g[b]:x - x:g[a]", "x + x:g[T.b]"),
    ],
)
def test_short_names_and_reference_levels(short, full, data):
    fit = galton.fit("y ~ x * g + C(w)", data)
    assert fit.test(short).row(0)[1:] == fit.test(full).row(0)[1:]


def test_short_names_are_never_guessed(data):
    fit = galton.fit("y ~ g + h + other", data.with_columns(other=pl.col("h").reverse()))
    for text, message in [("yes", "could be h.T.yes. or other"), ("g[d]", "not a coefficient"), ("b:a", "not a")]:
        with pytest.raises(galton.FormulaError, match=message):
            fit.test(text)


def test_a_ratio_of_coefficients(data):
    fit, expected = galton.fit("event ~ x", data), json.loads(Path(__file__).with_name("effects.json").read_text())
    assert_allclose(fit.test("-Intercept / x").row(0)[1:3], expected["ed50"], rtol=1e-6)
    assert_allclose(fit.test("log(sqrt(exp(x) ^ 2))").row(0)[1:], fit.test("x").row(0)[1:])
    ratios = fit.test("x", exponentiate=True, level=0.9), fit.table(True, 0.9)[1]
    assert_allclose(*(table.select("estimate", "lower", "upper") for table in ratios))
    with pytest.warns(galton.GaltonNote, match="could well be zero"):
        assert galton.fit("event ~ x + years", data).test("x / years").row(0)[-2:] == (-np.inf, np.inf)
