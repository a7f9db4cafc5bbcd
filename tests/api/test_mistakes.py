"""A user's mistake gets one of galton's own errors, naming the cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import galton

X = np.column_stack([np.arange(12.0), np.cos(np.arange(12.0))])
COUNTS = np.array([1.0, 0, 2, 5, 3, 1, 0, 4, 2, 6, 3, 7])
DATA = {"x": X[:, 0], "z": X[:, 1], "y": COUNTS, "g": list("abc") * 4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"famly": "poisson"}, "no option 'famly'. Did you mean family"),
        ({"family": "poison"}, "family must be one of"),
        ({"link": "lgo"}, "Unknown link 'lgo'"),
        ({"family": "poisson", "link": "logit"}, "for probabilities"),
        ({"link": "logit"}, "State the family"),
        ({"power": 1.3}, "tweedie"),
        ({"family": "tweedie", "power": 0.5}, "power=0.5"),
        ({"family": "gamma"}, "y is 0 in row 2, but a gamma response must be above zero"),
        ({"family": "binomial"}, "two classes"),
        ({"family": "poisson", "event": 1}, "event"),
        ({"firth": True}, "binomial and poisson"),
        ({"family": "poisson", "firth": True, "alpha": 1}, "not both"),
        ({"cov": "cluster"}, "go together"),
        ({"cov": "HC9"}, "cov must be one of"),
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"threads": 0}, "threads must be"),
        ({"solver": "sgd"}, "galton.SGD"),
        ({"separation": "ignore"}, "separation must be"),
    ],
)
def test_options(options, message):
    for call in (lambda: galton.fit("y ~ x", DATA, **options), lambda: galton.fit_arrays(X, COUNTS, **options)):
        with pytest.raises(galton.GaltonError, match=message):
            call()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, COUNTS[:-1]), {}, "each of the 12 rows"),
        ((X[:0], COUNTS[:0]), {}, "no rows"),
        ((X[:, :, None], COUNTS), {}, "rows x columns"),
        ((X * 1j, COUNTS), {}, "real numbers"),
        (([["a"]] * 12, COUNTS), {}, "real numbers"),
        ((X * np.nan, COUNTS), {}, "No row is complete"),
        ((X, COUNTS + np.inf), {}, "y is inf in row 1"),
        ((X, COUNTS * 0), {"family": "poisson"}, "y is 0 in every row"),
        ((X, COUNTS % 2 + 1), {}, "only the values 1, 2"),
        ((X, COUNTS), {"weights": COUNTS - 1}, "weights is -1 in row 2"),
        ((X, COUNTS), {"weights": COUNTS * 0}, "weight of zero"),
        ((X, COUNTS > 2), {"weights": COUNTS > 2}, "True in every row"),
        ((X, COUNTS), {"weights": "w"}, "is an array"),
        ((X, COUNTS), {"names": ["a", "a"]}, "2 different names"),
    ],
)
def test_arrays(arguments, options, message):
    with pytest.raises(galton.DataError, match=message):
        galton.fit_arrays(*arguments, **options)


def test_arguments_in_the_wrong_order_or_form():
    with pytest.raises(galton.GaltonError, match="formula comes first"):
        galton.fit(DATA, "y ~ x")
    with pytest.raises(galton.OptionError, match="names a column"):
        galton.fit("y ~ x", DATA, weights=np.ones(12))


def test_other_spellings_of_an_option_are_understood():
    fit = galton.fit("I(y + 1) ~ x", DATA, family="inverse.gaussian", cov="hc1")
    assert fit.family == "inverse_gaussian"
    assert "HC1" in fit.summary()


@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pd.Categorical])
def test_labels_for_arrays_come_in_any_container(wrap):
    labels = ["yes" if count > 2 else "no" for count in COUNTS]
    fit = galton.fit_arrays(pd.DataFrame(X, columns=["a", "b"]), wrap(labels))
    assert (fit.event, list(fit.coef)) == ("yes", ["Intercept", "a", "b"])
    np.testing.assert_allclose(fit.coef, galton.fit_arrays(X, COUNTS > 2).coef)


def test_successes_and_failures_as_two_columns():
    fit = galton.fit_arrays(X, np.column_stack([COUNTS, 8 - COUNTS]))
    expected = galton.fit("cbind(y, 8 - y) ~ x + z", DATA)
    np.testing.assert_allclose([*fit.se.values(), fit.aic], [*expected.se.values(), expected.aic])


@pytest.mark.parametrize("rows", [12, 240_000])
def test_masked_values_are_missing(rows):
    masked = np.ma.masked_greater(np.tile(X, (rows // 12, 1)), 10)
    fit = galton.fit_arrays(masked, np.tile(COUNTS, rows // 12))
    assert fit.n_dropped == rows // 12
    np.testing.assert_allclose(fit.coef, galton.fit_arrays(X[:11], COUNTS[:11]).coef)


def test_coefficients_by_name_and_place():
    fit = galton.fit("y ~ x + I(x^2) + g", DATA)
    assert fit.coef["I(x^2)"] == fit.coef["I(x ** 2)"] == fit.coef[2] == dict(fit.coef)["I(x ** 2)"]
    np.asarray(fit.coef)[:] = 0
    assert fit.coef["x"] != 0
    with pytest.raises(KeyError, match=r"g\[T.b\]"):
        fit.coef["g[b]"]


def test_a_pickled_fit_predicts_and_holds_no_rows():
    fit = galton.fit("y ~ ns(x, 2) + g", DATA, family="poisson", link="sqrt")
    again = pickle.loads(pickle.dumps(fit))
    assert np.array_equal(again.predict(DATA), fit.predict(DATA))
    with pytest.raises(galton.DataError, match="training rows"):
        again.residuals()


def test_a_rate_without_its_family_is_pointed_out():
    data = {"claims": [0, 1, 3, 0, 2], "years": [1.0, 0.5, 2.0, 0.2, 1.5]}
    data["ln_years"] = data["catalogue"] = data["years"]
    for formula in (
        "claims ~ offset(log(years) - 1)",
        "I(claims > 0) ~ offset(log(years))",
        "claims ~ offset(ln_years)",
    ):
        with pytest.raises(galton.OptionError, match='family="poisson"'):
            galton.fit(formula, data)
    assert galton.fit("claims ~ 1", data, offset="log(years)", family="gaussian").family == "gaussian"
    for formula in ("log(claims + 1) ~ offset(log(years))", "claims ~ offset(catalogue)"):
        assert galton.fit(formula, data).family == "gaussian"
    with pytest.raises(galton.OptionError, match="Give its logarithm"):
        galton.fit("claims ~ 1", data, exposure="years")


def test_blank_predictions_are_explained(cli, tmp_path):
    galton.fit("y ~ x + z", {"x": [1, 2, 3, 5], "z": [0, 1, 1, 0], "y": [1.5, 2, 4, 4]}).save(model := tmp_path / "m")
    (rows := tmp_path / "rows.csv").write_text("x,z\n1,\n2,\n3,1\n")
    assert "missing in z (2)" in cli("predict", model, rows).err


@pytest.mark.parametrize(("family", "value"), [("gaussian", 0.1), ("poisson", 3.0), ("binomial", 0.3), ("gamma", 7e5)])
def test_a_constant_response_has_no_r_squared(family, value):
    fit = galton.fit_arrays(np.random.default_rng(0).normal(size=(99, 2)), np.full(99, value), family=family)
    assert fit.null_deviance == 0
    assert np.isnan(fit.r_squared)
