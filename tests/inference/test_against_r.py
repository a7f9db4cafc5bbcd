"""answers.R wrote the answers, with MASS, car, sandwich and nnet."""

import json
from pathlib import Path

import numpy as np
import pytest

import galton

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())
MODELS = {
    "linear": ("y ~ x * g + log(z) + h", {}),
    "weighted": ("y ~ x + z + g * h", {"weights": "w"}),
    "logistic": ("event ~ x * h + ns(z, 2) + g", {}),
    "probit": ("cbind(wins, w + 2 - wins) ~ x + z + g", {"link": "probit"}),
    "poisson": ("count ~ x + z + g * h + offset(log(years))", {"family": "poisson", "weights": "w"}),
    "quasipoisson": ("count ~ x + z + g", {"family": "quasipoisson"}),
    "gamma": ("cost ~ x + z + g", {"family": "gamma", "link": "log", "weights": "w"}),
    "negative_binomial": ("count ~ x + z + g", {"family": "negative_binomial", "offset": "log(years)"}),
}
each_model = pytest.mark.parametrize("name", MODELS)


def fitted(name, data, **more):
    formula, options = MODELS[name]
    return galton.fit(formula, data, **options, **more)


def terms(table):
    return table.filter(table["term"] != "Residuals")


def agree(found, expected, rtol=1e-6):
    np.testing.assert_allclose(np.asarray(found, float), np.array(expected, float), rtol=rtol, atol=1e-9)


def tables_agree(table, expected, rtol=1e-6):
    for column, values in expected.items():
        agree(table[column], values, rtol)


@each_model
@pytest.mark.parametrize("cov", ["classical", "none"])
def test_residuals_and_influence_line_up_with_the_input(name, cov, data):
    fit, expected = fitted(name, data, cov=cov), ANSWERS[name]
    for kind, values in expected["residuals"].items():
        agree(fit.residuals(kind), values)
    for column in ("leverage", "cooks_distance"):
        agree(fit.influence()[column], expected[column])


@each_model
@pytest.mark.parametrize("cov", ["classical", "HC3", "none"])
def test_variance_inflation_ignores_the_chosen_covariance(name, cov, data):
    agree(fitted(name, data, cov=cov).vif()["vif"], ANSWERS[name]["vif"])


@each_model
@pytest.mark.filterwarnings("ignore:Two-way")
def test_robust_errors(name, data):
    clusters = {"firm": {"cluster": "firm"}, "both": {"cluster": ["firm", "period"]}}
    for kind, expected in ANSWERS[name]["se"].items():
        agree(fitted(name, data, **clusters.get(kind, {"cov": kind})).se, expected)


@each_model
@pytest.mark.parametrize("cov", ["classical", "none"])
def test_profile_intervals(name, cov, data):
    limits = fitted(name, data, cov=cov).conf_int(method="profile").select("lower", "upper").to_numpy()
    agree(limits, ANSWERS[name]["profile"])
    np.testing.assert_allclose(limits, ANSWERS[name]["confint"], atol=2e-3)  # R interpolates


@each_model
def test_type_two_tests(name, data):
    expected = ANSWERS[name]
    tables_agree(terms(fitted(name, data).anova()), expected["anova"], 1e-5)
    tables_agree(terms(fitted(name, data, cov="none").anova()), expected["anova"], 1e-5)
    tables_agree(fitted(name, data, cov="HC3").anova(), expected["anova_hc3"], 1e-5)
    if expected["anova_f"]:
        tables_agree(terms(fitted(name, data).anova(test="F")), expected["anova_f"], 1e-5)


@each_model
def test_a_joint_hypothesis(name, data):
    fit = fitted(name, data)
    _, a, b, c = list(fit.coef)[:4]
    tables_agree(fit.test(f"2 * {a} - {b} = 1, {c} = 0"), ANSWERS[name]["joint"], 1e-5)


def test_type_two_tests_with_an_alias(data):
    tables_agree(galton.fit("count ~ x + twice + z + g", data, family="poisson").anova(), ANSWERS["aliased"])


def test_type_two_tests_of_a_multinomial(data):
    tables_agree(galton.fit("kind ~ x * h + z", data).anova(), ANSWERS["multinomial"], 1e-5)


@pytest.mark.parametrize(
    ("name", "formulas", "options"),
    [
        ("linear", ["y ~ z + g", "y ~ z + g * x", "y ~ z"], {}),
        ("logistic", ["event ~ z", "event ~ ns(z, 3) + x"], {}),
        ("gamma", ["cost ~ z", "cost ~ z + g"], {"family": "gamma", "link": "log"}),
        ("negative_binomial", ["count ~ z", "count ~ z + x + g"], {"family": "negative_binomial"}),
    ],
)
def test_nested_fits(name, formulas, options, data):
    first, *others = (galton.fit(formula, data, **options) for formula in formulas)
    tables_agree(first.anova(*others)[1:], ANSWERS["nested"][name], 1e-5)
