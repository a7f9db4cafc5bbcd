"""Model matrices, predictions and intervals against R's (see answers.R), and names against formulaic's."""

import json
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import galton
from galton.formula.building import build_formula
from galton.formula.learning.discovery import discover, training_roles
from galton.sources.local import in_memory
from galton.sources.statistics import Counted, quantiles
from galton.tables import open_table

R = json.loads((Path(__file__).parent / "answers.json").read_text())
TRAIN, NEW = R["train"], {**R["new"], "y": 0.0}


def encode(right, rows_at_a_time=100):
    formula = build_formula(f"y ~ {right}", list(TRAIN))
    whole = open_table(TRAIN).read(training_roles(formula))
    return discover(formula, in_memory(list(whole.split(rows_at_a_time))), classes=False)[0]


def matrix(encoding, data, expand=False):
    return encoding.rows(open_table(data).read(training_roles(encoding.formula))).design(expand).to_array()


@pytest.mark.parametrize("right", R["matrices"])
@pytest.mark.parametrize(("rows_at_a_time", "expand"), [(100, True), (7, False)])
def test_model_matrix_on_training_rows_and_beyond_their_range(right, rows_at_a_time, expand):
    encoding = encode(right, rows_at_a_time)
    got = np.vstack([matrix(encoding, TRAIN, expand)[:4], matrix(encoding, NEW, expand)])
    assert_allclose(got, R["matrices"][right], rtol=1e-9, atol=1e-11)
    assert len(encoding.names) == got.shape[1]


def test_equal_bins_have_the_names_and_rows_that_r_gives():
    encoding = encode("0 + cut(x, 3)")
    assert encoding.names == [f"cut(x, 3)[{level}]" for level in R["bins"]["levels"]]
    assert matrix(encoding, TRAIN).argmax(axis=1).tolist() == R["bins"]["codes"]


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])
def test_predictions_and_intervals(case):
    fit = galton.fit(case["formula"], TRAIN, family=case["family"], link=case["link"])
    assert_allclose(fit.predict(NEW, scale="link"), case["eta"], rtol=1e-6)
    for kind in {"confidence", "prediction"} & set(case):
        assert_allclose(fit.predict_interval(NEW, level=0.9, kind=kind).to_numpy(), case[kind], rtol=1e-6)


@pytest.mark.parametrize(
    "right",
    [
        "x + a", "0 + a + b", "a * b", "b + a + a:b", "x * a", "a + a:x", "0 + a:b", "a / b", "(a + b + x)**2",
        "C(g) * b", "I(x**2) + I(x*z) + I(-x/2+1e3) + I((x+1)*z)", "np.log(x) + log(z)", "scale(x) + center(z)",
        "poly(x,3)", "bs(x,df=5)", "a * poly(x, degree=2)", "a * b * C(g)", "C(x > 5) + I((x*z)/2) + I((x-z)-(x+z))",
    ],
)  # fmt: skip
def test_names_and_columns_are_formulaics(right):
    theirs, encoding = formulaic.model_matrix(right, pd.DataFrame(TRAIN)), encode(right)
    assert encoding.names == list(theirs.columns)
    assert_allclose(matrix(encoding, TRAIN), theirs.to_numpy(float), atol=1e-12)


def test_awkward_names_are_formulaics():
    data = pd.DataFrame({"y": TRAIN["y"], "unit price": TRAIN["x"], "地区": TRAIN["a"]})
    right = "`unit price` * 地区 + log(`unit price`)"
    assert list(galton.fit(f"y ~ {right}", data).model.names) == list(formulaic.model_matrix(right, data).columns)


@pytest.mark.parametrize("draw", ["normal", "ties", "sorted"])
def test_quantiles_over_uneven_parts_are_exact(draw):
    rng = np.random.default_rng(0)
    x = rng.poisson(2, 30_000).astype(float) if draw == "ties" else rng.standard_cauchy(30_000)
    parts = np.split(np.sort(x) if draw == "sorted" else x, [0, 1, 700, 9000, 9000, 25_000])
    probabilities = np.arange(1, 40) / 40
    assert_allclose(quantiles(in_memory(parts).map(Counted), probabilities), np.quantile(x, probabilities), rtol=1e-12)


def levels_of(parts, right):
    formula = build_formula(f"y ~ {right}", ["y", "g"])
    chunks = [open_table({"y": 1.5, "g": part}).read(training_roles(formula)) for part in parts]
    return discover(formula, in_memory(chunks), classes=False)[0].terms[0].shapes[0].values


def test_levels_of_parts_that_each_have_their_own():
    assert levels_of([[np.nan, np.nan], [8, 10], [4, 8]], "C(g)") == (4, 8, 10)
    assert levels_of([["b", "a"], ["C"], ["a"]], "g") == ("C", "a", "b")
    parts = [pd.Categorical([level], categories=["low", "unused", "mid", "high"]) for level in ("high", "low", "mid")]
    assert levels_of([*parts, parts[0]], "g") == ("low", "mid", "high")
