"""A code left in a column makes a low peak, where its slope is about 0, and a high one, where its rows are given up."""

import numpy as np
import pytest
from scipy.optimize import minimize

import galton


def cauchy(x):
    return 0.5 + np.arctan(x) / np.pi


MODELS = {
    ("gaussian", "log"): (
        -999,
        lambda random, eta: np.exp(eta) + random.normal(size=len(eta)),
        lambda y, eta: np.square(np.exp(eta) - y),
    ),
    ("binomial", "cauchit"): (
        -99_999,
        lambda random, eta: 1.0 * (random.random(len(eta)) < cauchy(3 * (eta - 1))),
        lambda y, eta: -2 * np.log(cauchy((2 * y - 1) * eta)),
    ),
    ("inverse_gaussian", "log"): (
        999,
        lambda random, eta: random.wald(np.exp(eta), 20),
        lambda y, eta: np.square(y * np.exp(-eta) - 1) / y,
    ),
    ("gamma", "identity"): (
        999,
        lambda random, eta: random.gamma(20, (eta + 1) / 20),
        lambda y, eta: 2 * (y / eta - 1 - np.log(y / eta)),
    ),
}
SLIGHT = {"alpha": 1e-9, "standardize": False}
ROUTES = {
    "exact": ("y ~ a + b + g", {}),
    "absorbed": ("y ~ a + b | g", {}),
    "ridge": ("y ~ a + b + g", SLIGHT | {"l1_ratio": 0}),
    "bounded lasso": ("y ~ a + b + g", SLIGHT | {"bounds": {"b": (-50, 50)}}),
}


def coded(draw, code, n_coded=1):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400)).clip(-2.5, 2.5)
    y = draw(random, 1 + 0.4 * a - 0.3 * b)
    a[:n_coded] = code
    return {"y": y, "a": a, "b": b, "g": np.resize(["p", "q"], 400)}


def least(deviance, start):
    return minimize(deviance, start, method="Nelder-Mead", options={"fatol": 1e-10, "xatol": 1e-8}).fun


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_far_rows_are_given_up_where_that_is_likelier(family, link, route):
    (code, draw, deviances), (formula, options) = MODELS[family, link], ROUTES[route]
    table = coded(draw, code, 1 if link in ("cauchit", "identity") else 3)
    X = np.c_[np.ones(400), table["a"], table["b"], table["g"] == "q"]
    expected = least(lambda coef: deviances(table["y"], X @ coef).sum(), [1.5, 0.4, -0.3, 0.1])
    fit = galton.fit(formula, table, family=family, link=link, **options)
    assert fit.coef["a"] > 0.1
    assert fit.deviance == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("options", [{}, SLIGHT | {"l1_ratio": 0}])
def test_an_ordinal_model_gives_them_up_too(options):
    table = coded(lambda random, eta: np.digitize(3 * (eta - 1) + random.standard_cauchy(400), [-1, 1]), 999, 2)
    table = {name: np.tile(column, 3) for name, column in table.items()}  # too many rows for a search around the peak

    def deviance(coef):
        cuts, eta = np.r_[-np.inf, coef[2:], np.inf], coef[0] * table["a"] + coef[1] * table["b"]
        return -2 * np.log(cauchy(cuts[table["y"] + 1] - eta) - cauchy(cuts[table["y"]] - eta)).sum()

    fit = galton.fit("y ~ a + b", table, family="ordinal", link="cauchit", **options)
    assert fit.deviance == pytest.approx(least(deviance, [1.2, -0.9, -1, 1]), rel=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("other", "start"), [(("a", -99_999), [1, 0.4, -0.3, 0]), (("b", -999), [1, 0.4, 0, 0])], ids=["hidden", "kept"]
)
def test_a_second_code(other, start, route):
    """One hides a smaller code in its column. The other can't be given up, since its mean would be vast."""
    (code, draw, deviances), (formula, options) = MODELS["gaussian", "log"], ROUTES[route]
    table = coded(draw, code)
    table[other[0]][1] = other[1]
    X = np.c_[np.ones(400), table["a"], table["b"], table["g"] == "q"]
    expected = least(lambda coef: deviances(table["y"], X @ coef).sum(), start)
    fit = galton.fit(formula, table, family="gaussian", link="log", **options)
    assert fit.deviance == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_a_peak_with_an_infinite_mean_is_refused_by_name(route):
    formula, options = ROUTES[route]
    with pytest.raises(galton.ConvergenceError, match="a has a value of size 99999"):
        galton.fit(
            formula,
            coded(MODELS["inverse_gaussian", "log"][1], 99_999),
            family="inverse_gaussian",
            link="log",
            **options,
        )


def test_the_usual_peak_stands_where_giving_up_would_overflow():
    table = coded(MODELS["gaussian", "log"][1], 999, 3)
    dummies, absorbed = (galton.fit(f"y ~ a + b {sign} g", table, family="gaussian", link="log") for sign in "+|")
    assert abs(dummies.coef["a"]) < 0.01
    assert absorbed.deviance == pytest.approx(dummies.deviance)
