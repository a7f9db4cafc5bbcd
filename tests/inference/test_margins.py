"""Margins against brute force: change the data, predict, and differentiate the average numerically."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import galton
from galton.formula.functions import MATHEMATICS
from galton.inference.slopes import SLOPES, STEPS

STEP = 1e-4


def slope(column):
    return [pl.col(column) + STEP], [pl.col(column) - STEP], 2 * STEP


def switch(column, level, reference):
    return [pl.lit(level).alias(column)], [pl.lit(reference).alias(column)], 1


def brute_force(fit, data, change, weights=None):
    """The effect on each outcome, and its standard error."""
    above, below, distance = change
    both = pl.concat([data.with_columns(above), data.with_columns(below)], how="vertical_relaxed")

    def effect(coef):
        high, low = np.split(galton.Fit(replace(fit.model, coef=coef)).predict(both), 2)
        return np.atleast_1d(np.average(high - low, axis=0, weights=weights) / distance)

    coef, steps = fit.model.coef, 1e-4 * np.asarray(fit.se)
    moves = zip(np.diag(steps), steps, strict=True)
    gradient = np.array([(effect(coef + move) - effect(coef - move)) / (2 * step) for move, step in moves])
    return effect(coef), np.sqrt(np.diag(gradient.T @ fit.vcov() @ gradient))


G = {"g[T.b]": switch("g", "b", "a"), "g[T.c]": switch("g", "c", "a")}
X, Z, H = {"x": slope("x")}, {"z": slope("z")}, {"h[T.yes]": switch("h", "yes", "no")}
CASES = [
    ("y ~ x * z + I(x^2) + g", {}, X | Z | G),
    ("event ~ x * g + log(z)", {"cov": "HC3"}, X | G | Z),
    ("event ~ ns(x, 3) + poly(z, 2):h", {"link": "probit"}, X | Z | H),
    ("event ~ 0 + g + bs(z, 4) + scale(x)", {"link": "cloglog", "cluster": "firm"}, G | Z | X),
    ("event ~ x + z + h", {"firth": True}, X | Z | H),
    ("count ~ x + z * h", {"family": "poisson", "offset": "log(years)", "weights": "w"}, X | Z | H),
    ("count ~ I(x / z) + sqrt(z) + x:I(h == 'yes') + h", {"family": "negative_binomial"}, X | Z | H),
    ("cost ~ z + h", {"family": "gamma", "weights": "w"}, Z | H),
    ("kind ~ x * h + z", {}, X | H | Z),
    ("kind ~ x + log(z)", {"cluster": "firm"}, X | Z),
    ("event ~ x * flag", {}, X | {"flag": switch("flag", True, False)}),
    ("event ~ C(bit) * x", {}, {"C(bit)[T.1]": switch("bit", 1, 0)} | X),
    ("y ~ C(h, ref='yes') * x", {}, {"C(h, ref='yes')[T.no]": switch("h", "no", "yes")} | X),
    ("event ~ x * cut(z, c(0, 3, 6))", {}, X | {"cut(z, c(0, 3, 6))[T.(3,6]]": switch("z", 4, 2)}),
    ("event ~ x * I(z > 3)", {}, X | {"I(z > 3)": switch("z", 4, 2)}),
]


@pytest.mark.parametrize(("formula", "options", "changes"), CASES, ids=[case[0] for case in CASES])
def test_margins_equal_brute_force(formula, options, changes, data):
    data = data.with_columns(flag=pl.col("w") > 2, bit=pl.col("w") % 2)
    fit = galton.fit(formula, data, **options)
    table, used = fit.margins(), data.drop_nulls() if "z" in formula else data
    prefixes = [f"{outcome}:" for outcome in fit.classes] if fit.family == "multinomial" else [""]
    assert table["term"].to_list() == [prefix + name for prefix in prefixes for name in changes]
    weights = used["w"].to_numpy() if "weights" in options else None
    expected = np.array([brute_force(fit, used, change, weights) for change in changes.values()])
    assert_allclose(table["effect"], expected[:, 0].T.ravel(), rtol=1e-5)
    assert_allclose(table["se"], expected[:, 1].T.ravel(), rtol=1e-5)


OTHERS = [
    "log(u, 3)", "log(2, base=u)", "power(u, 3)", "I(2^u)", "I(u^u)", "I(-u / (1 + u) * x)", "I(u %% 0.31234)",
    "pmax(u, 0.4567)", "pmin(u, x + 0.00321, 0.7891)", "ifelse(x > 0, u, u^2)", "ifelse(x > 0, no=u, yes=u^2)",
    "I(u * (u > 0.4567))", "I(u + floor(3.21 * u))", "poly(log(u), 1)",
]  # fmt: skip


@pytest.mark.filterwarnings("ignore:No marginal effect for x")
@pytest.mark.parametrize("term", [f"{name}(u)" for name in SLOPES] + OTHERS)
def test_each_function_has_its_slope(term, data):
    data = data.with_columns(u=pl.col("years") / 2.5)
    fit = galton.fit(f"y ~ {term}", data)
    above, below = (fit.predict(data.with_columns(u=pl.col("u") + step)) for step in (1e-6, -1e-6))
    assert fit.margins().filter(term="u")["effect"][0] == pytest.approx(np.mean(above - below) / 2e-6, rel=1e-7)


def test_no_function_is_forgotten():
    assert set(MATHEMATICS) <= {*SLOPES, *STEPS, "power", "minimum", "maximum", "ifelse"}


@pytest.mark.parametrize("formula", ["y ~ t + I(t^2)", "y ~ poly(t, 2, raw=TRUE)", "y ~ poly(t, 2)"])
def test_a_quadratic_in_timestamps(formula, data):
    data = data.with_columns(s=(1e5 * pl.col("x")).round()).with_columns(t=pl.col("s") + 1.7e9)
    found, expected = galton.fit(formula, data).margins(), galton.fit("y ~ s + I(s^2)", data).margins()
    assert_allclose(found.select("effect", "se"), expected.select("effect", "se"), rtol=1e-6)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_arrays(kind, data):
    data = data.with_columns(pl.col("z").fill_null(np.nan))
    X, offset = data.select("x", "z").to_numpy(), data["years"].to_numpy()
    found = galton.fit_arrays(kind(X), data["count"].to_numpy(), family="poisson", offset=offset).margins()
    expected = galton.fit("count ~ x + z", data, family="poisson", offset="years").margins()
    assert_allclose(found.drop("term"), expected.drop("term"), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "unknown"),
    [
        ("y ~ x + twice + z", ["x", "twice"]),
        ("y ~ sqrt(count) + z", ["count"]),
        ("y ~ floor(x) + z", ["x"]),
        ("y ~ g * cell + z", ["g[T.b]", "g[T.c]", "cell[T.yes]"]),
    ],
)
def test_an_effect_that_does_not_exist_is_nan_with_a_note(formula, unknown, data):
    data = data.with_columns(cell=pl.when(pl.col("g") == "a").then(pl.lit("no")).otherwise("h"))
    with pytest.warns(galton.GaltonNote, match="No marginal effect"):
        table = galton.fit(formula, data).margins()
    assert table.filter(pl.col("effect").is_nan())["term"].to_list() == unknown
    assert np.isfinite(table["se"][-1])


def test_models_without_terms_or_errors(data):
    assert galton.fit("event ~ 1", data).margins().height == 0
    table = galton.fit("event ~ x", data, cov="none").margins()
    assert table["effect"][0] == pytest.approx(galton.fit("event ~ x", data).margins()["effect"][0])
    assert np.isnan(table["se"][0])


def change(fit, data, column, low, high):
    means = [fit.predict(data.with_columns(pl.lit(value).alias(column))).mean() for value in (low, high)]
    return means[1] - means[0]


@pytest.mark.parametrize("right", ["t + x", "t * x", "t:x + exp(t)"])
def test_a_0_1_column_has_the_change_from_0_to_1(right, data):
    data = data.with_columns(t=(pl.col("h") == "yes").cast(int))
    fit = galton.fit(f"event ~ {right}", data)
    as_truth = galton.fit(f"event ~ {right}", data.with_columns(pl.col("t").cast(bool)))
    assert fit.margins()["effect"][0] == pytest.approx(change(fit, data, "t", 0, 1))
    assert fit.margins()["se"][0] == pytest.approx(as_truth.margins()["se"][0])


def test_a_0_1_column_of_an_array_and_one_that_is_not_quite(data):
    t = (data["h"] == "yes").to_numpy() * 1.0
    fit = galton.fit_arrays(t[:, None], data["event"])
    assert fit.margins()["effect"][0] == pytest.approx(np.diff(fit.predict(np.array([[0.0], [1.0]])))[0])
    t[-1] = 2
    fit = galton.fit_arrays(t[:, None], data["event"])
    mean = fit.predict(t[:, None])
    assert fit.margins()["effect"][0] == pytest.approx(fit.coef["x1"] * (mean * (1 - mean)).mean())


@pytest.mark.parametrize(
    ("right", "reference", "levels"),
    [
        ("ifelse(g == 'a', 1, 0) + x", "b", "a"),
        ("I(g == 'a') + I(g == 'b') + x", "c", "ab"),
        ("I(x * (g %in% c('a', 'c'))) + x", "b", "ac"),
    ],
)
def test_text_that_is_only_compared_is_put_at_each_level(right, reference, levels, data):
    fit = galton.fit(f"event ~ {right}", data)
    effects = {term: effect for term, effect, *_ in fit.margins().rows() if term != "x"}
    assert effects == pytest.approx({f"g[T.{level}]": change(fit, data, "g", reference, level) for level in levels})
