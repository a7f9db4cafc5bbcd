import math
import pickle

import numpy as np
import polars as pl
import pytest
from IPython.core.formatters import DisplayFormatter

import galton
from galton.present.text import justified

DATA = {
    "y": [1.0, 3, 2, 5, 4, 7, 9],
    "x": [1, 2, np.nan, 4, 5, 6, 7],
    "<b>": [*list("ababab"), "a"],
    "w": [1] * 6 + [0],
}


@pytest.fixture(scope="module")
def fit():
    return galton.fit("y ~ x + `<b>`", DATA, weights="w")


def test_text_and_frames_show_formatted_and_stay_what_they_were(fit):
    for shown, kind in ((fit.summary(), str), (fit.publish(), str), (fit.table(), pl.DataFrame)):
        forms = DisplayFormatter().format(shown)[0]
        assert isinstance(shown, kind) and isinstance(pickle.loads(pickle.dumps(shown)), kind)
        assert forms["text/plain"] == str(shown) and "f64" not in str(shown)
        assert "<table" in forms["text/html"] and "&lt;b&gt;" in forms["text/html"] and "<b>" not in forms["text/html"]
    assert fit.table().filter(term="x")["estimate"].item() == fit.coef["x"]
    assert DisplayFormatter().format(fit.publish("latex"))[0] == {"text/plain": fit.publish("latex")}


def test_a_long_frame_shows_its_ends():
    x = np.arange(500.0)
    assert "first and last 10 of 500" in str(galton.fit("y ~ x", {"x": x, "y": x % 7}).influence())


def test_a_mistake_shows_its_message_and_the_users_line(fit):
    with pytest.raises(KeyError) as caught:
        fit.coef["xx"]
    message, place = caught.value._render_traceback_()
    assert message.endswith("Close to it: x.") and place.endswith(': fit.coef["xx"]')


def test_predictions_without_data_are_the_fitted_values(fit):
    left_out = np.array([0, 0, np.nan, 0, 0, 0, np.nan])
    assert fit.predict() == pytest.approx(fit.predict(DATA) + left_out, nan_ok=True)
    assert fit.predict_interval()["lower"][0] == pytest.approx(fit.predict_interval(DATA)["lower"][0])
    X, offset = np.c_[DATA["x"]], np.arange(7) / 10
    counts = galton.fit_arrays(X, DATA["y"], family="poisson", offset=offset)
    assert counts.predict(scale="link") == pytest.approx(counts.predict(X, "link", offset=offset), nan_ok=True)
    with pytest.raises(galton.DataError, match="training rows"):
        pickle.loads(pickle.dumps(fit)).predict()


def test_the_covariance_with_names(fit):
    named = fit.vcov(names=True)
    assert named.columns == ["term", *fit.coef] == ["term", *named["term"]]
    assert (named.drop("term").to_numpy() == fit.vcov()).all()


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((0.39284333, 0.028677, 0.33656, 0.44912), ["0.393", "0.029", "0.337", "0.449"]),
        ((1.23456, 0.0996), ["1.23", "0.10", "", ""]),
        ((-0.0001, 0.5), ["0.00", "0.50", "", ""]),
        ((123456.7, 2345.6), ["123457", "2346", "", ""]),
        ((1.23456e-12, 3.21e-14), ["1.235e-12", "3.2e-14", "", ""]),
        ((5.4321, 3.8, 0.00312, 9456.7), ["5.4", "3.8", "0.0031", "9457"]),  # a ratio
        ((1 / 3, 1e-17), ["0.333333333333", "1.0e-17", "", ""]),
        ((1 / 3, math.nan), ["0.33333333", "", "", ""]),
    ],
)
def test_digits_follow_the_error(values, shown):
    assert justified(*values) == shown
