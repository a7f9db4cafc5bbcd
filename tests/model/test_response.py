"""Which family a response suggests, which value is the event, and the labels that come back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError


def three_to_one(common, rare, order=None):
    values = [common, rare, common, common] * 2
    return {"y": values if order is None else pd.Categorical(values, categories=order)}


@pytest.mark.parametrize(
    ("event", "other", "order"),
    [
        (1, 0, None), (1.0, -1.0, None), (True, False, None), ("yes", "no", None), ("case", "control", None),
        ("Positive", "unknown", None), ("是", "否", None), ("有", "没有", None), ("阳性", "阴性", None),
        ("Male", "female", None), ("z", "y", None), ("W", "T", None), ("TRUE", "FALSE", None),
        ("high", "low", ["low", "high"]), ("high", "low", ["unused", "low", "high"]), ("yes", "no", ["yes", "no"]),
        ("Y", "N", ["Y", "N"]), (1, 0, [1, 0]), (True, False, [True, False]), (2, 1, [2, 1]),
    ],
)  # fmt: skip
def test_the_default_event(event, other, order):
    data = three_to_one(event, other, order)
    fit = galton.fit("y ~ 1", data)
    assert (fit.family, fit.event) == ("binomial", event)
    assert_allclose(fit.predict(data), [0.75] * 8)
    assert fit.classify(data).tolist() == [event] * 8
    assert fit.classify(data, threshold=0.8).tolist() == [other] * 8
    assert_allclose(galton.fit("y ~ 1", data, event=other).predict(data), 0.25)
    assert_allclose(galton.fit("y ~ 1", data, event=str(other)).predict(data), 0.25)


@pytest.mark.parametrize(
    "pair",
    [
        "患病|未患病", "有并发症|无并发症", "不良反应|无不良反应", "吸烟|不吸烟", "已婚|未婚",
        "再発あり|再発なし", "흡연|비흡연",
        "event|no event", "Diabetic|Non-diabetic", "infected|uninfected", "active|inactive", "Smoker|NonSmoker",
        "current smoker|nonsmoker", "Churn|NoChurn", "DEFAULT|NO_DEFAULT", "bought|didn't buy", "1. Yes|2. No",
        "(1) Ja|(2) Nein", "1=oui|2=non", "Sí|No", "com diabetes|sem diabetes", "Raucher|Nichtraucher", "да|нет",
        "болен|не болен", "HIV+|HIV-", "ER(+)|ER(−)", "Relapse|Relapse-free", "symptomatic|asymptomatic", "J|N",
        "Yes, but not daily|Never", "case found|case not found", "fully vaccinated|fully unvaccinated", "evet|hayır",
        "abnormal|normal", "detected|Not Detected", "Ｙｅｓ|ｎｏ",
    ],
)  # fmt: skip
def test_the_negated_label_is_never_the_event(pair):
    event, other = pair.split("|")
    for order in (None, [event, other], [other, event]):
        fit = galton.fit("y ~ 1", three_to_one(event, other, order))
        assert fit.event == event and "CHECK" not in str(fit)


@pytest.mark.parametrize("pair", ["died|survived", "female|male", "No. 1|No. 2", "north|south", "indoor|outdoor"])
def test_an_event_chosen_by_order_alone_is_pointed_out_first(pair):
    other, event = pair.split("|")
    data = three_to_one(event, other)
    lines = str(galton.fit("y ~ 1", data)).splitlines()
    assert f"y = {event}" in lines[2] and lines[3].startswith("CHECK THIS")
    assert "CHECK" not in str(galton.fit("y ~ 1", data, event=event))
    assert "CHECK" not in str(galton.fit("y ~ 1", three_to_one(event, other, [event, other])))


def test_the_reference_of_c_is_never_the_event():
    assert galton.fit("C(y, ref='yes') ~ 1", three_to_one("yes", "no")).event == "no"
    assert galton.fit("C(y, ref=1) ~ 1", three_to_one(1, 0)).event == 0


def test_a_polars_enum_keeps_its_order():
    data = pl.DataFrame(three_to_one("a", "b"), schema={"y": pl.Enum(["b", "a"])})
    assert galton.fit("y ~ 1", data).event == "a"


@pytest.mark.parametrize(
    ("y", "family"),
    [([0, 1, 2], "gaussian"), ([-1, 0, 1], "gaussian"), ([0.2, 0.8], "gaussian"), (["a", "b", "c"], "multinomial")],
)
def test_other_families(y, family):
    assert galton.fit("y ~ 1", {"y": y * 3}).family == family


def test_two_other_whole_numbers_must_state_the_family():
    with pytest.raises(DataError, match="State the family"):
        galton.fit("y ~ 1", three_to_one(2, 1))
    assert galton.fit("y ~ 1", three_to_one(2, 1), family="binomial").event == 2
    assert_allclose(galton.fit("y ~ 1", three_to_one(2, 1), family="gaussian").coef, [1.75])


def test_proportions_are_never_recoded():
    data = three_to_one(0.8, 0.2)
    assert_allclose(galton.fit("y ~ 1", data, family="binomial").predict(data), 0.65)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a", "a"], {}, "nothing to tell apart"),
        ([1, 1], {}, "nothing to tell apart"),
        (["a", "b"], {"event": "c"}, "'c' is not a value of y"),
        ([0, 1, 2], {"family": "binomial"}, "two classes"),
        (["a", "b"], {"family": "poisson"}, "needs numbers"),
        ([1, 2, -3], {"family": "poisson"}, "y is -3 in row 3"),
        ([1, 0, 3], {"family": "gamma"}, "above zero"),
        ([1, 2, 3], {"family": "poisson", "event": 1}, "no meaning"),
    ],
)
def test_responses_that_are_refused(y, options, message):
    with pytest.raises(DataError, match=message):
        galton.fit("y ~ 1", {"y": y}, **options)


def test_multinomial_probabilities_and_limits_are_those_of_the_proportions():
    data = {"y": ["b"] * 5 + ["a"] * 3 + ["c"] * 2}
    fit, share = galton.fit("y ~ 1", data), np.array([0.3, 0.5, 0.2])
    assert fit.model.names == ["b:Intercept", "c:Intercept"]
    assert_allclose(fit.predict(data)[0], share)
    assert_allclose(fit.predict(data, scale="link")[0], np.log(share / 0.3), atol=1e-9)
    assert fit.classify(data).tolist() == ["b"] * 10
    lower = np.log(share / (1 - share)) - 1.959963984540054 / np.sqrt(10 * share * (1 - share))
    assert_allclose(fit.predict_interval(data).select("a:lower", "b:lower", "c:lower").row(0), 1 / (1 + np.exp(-lower)))
