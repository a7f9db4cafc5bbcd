"""R's spellings, dates and awkward column names. The coefficients are those of R 4.2's lm() on the same formulas."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, FormulaError

ROWS = range(42)
DATA = {
    "a": ["q", "p", "r"] * 14,
    "g": [10, 2] * 21,
    "x": [(row * 7 % 11) / 2 for row in ROWS],
    "day": [date(2022, 1, 1) + timedelta(row) for row in ROWS],
    "y": [float(row * row % 13) for row in ROWS],
}
ANSWERS = [
    ("interaction(a, g)", [5.4285714, 0.14285714, 0.85714286, 0.42857143, 0.14285714, 0]),
    (
        "relevel(interaction(a, g, sep='_'), 'q_10')",
        [5.5714286, -0.14285714, 0, 0.71428571, 0.28571429, -0.14285714],
    ),
    ("relevel(factor(a, c('r','q','p')), 'q')", [5.5714286, 0.28571429, 0.071428571]),
    ("relevel(as.factor(g), ref='10')", [5.6190476, 0.14285714]),
    ("I(day >= '2022-01-20')", [5.6315789, 0.10755149]),
    ("I(day == '2022-01-20')", [5.5853659, 4.4146341]),
    ("as.numeric(day - as.Date('2022-01-10'))", [5.9374173, -0.021473138]),
    ("cut(day, as.Date(c('2021-12-31','2022-01-15','2022-03-01')))", [5.5714286, 0.17857143]),
    ("I(g %in% 1:3)", [5.6190476, 0.14285714]),
    ("as.integer(x)", [5.7906169, -0.044743701]),
    ("splines::ns(x, df=2L, intercept=F)", [5.1032855, 1.6544033, -1.1032643]),
    ("as.numeric(a == 'p')", [5.7142857, -0.071428571]),
]


@pytest.mark.parametrize(("right", "expected"), ANSWERS)
def test_the_coefficients_are_rs(right, expected, tmp_path):
    pl.DataFrame(DATA).write_csv(tmp_path / "data.csv")
    for data in (DATA, tmp_path / "data.csv"):
        fit = galton.fit(f"y ~ {right}", data)
        assert_allclose(list(dict(fit.coef).values()), expected, rtol=1e-7, atol=1e-9)
    fit.save(tmp_path / "model.json")
    assert_allclose(galton.load(tmp_path / "model.json").predict(DATA), fit.predict(tmp_path / "data.csv"))


def test_an_interaction_is_named_as_in_r_and_knows_its_parts_in_any_type():
    fit = galton.fit("y ~ 0 + interaction(a, g)", DATA)
    assert [name[18:-1] for name in dict(fit.coef)] == ["p.2", "q.2", "r.2", "p.10", "q.10", "r.10"]
    new = {"a": ["r", "s", None], "g": ["10", "2", "2"]}
    with pytest.warns(galton.GaltonNote):
        assert_allclose(fit.predict(new, unseen="nan"), [fit.coef[5], np.nan, np.nan])
    with pytest.raises(DataError, match=r"'s\.2' in row 2, a level that the model never saw"):
        fit.predict(new)


def test_times_of_day_and_dates_held_as_text():
    times = [datetime(2022, 1, 1) + timedelta(hours=5 * row) for row in ROWS]
    for test, after in [("t > '2022-01-03 07:00'", 12), ("as.Date(t) > '2022/1/3'", 15), ("'2022-01-03' <= t", 10)]:
        expected = np.mean(DATA["y"][after:]) - np.mean(DATA["y"][:after])
        for column in (times, list(map(str, times))):
            assert galton.fit(f"y ~ I({test})", DATA | {"t": column}).coef[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("I(x > '2022-01-20')", "x is used as a date"),
        ("I(g %in% c('2022-01-20'))", "g is used as a date"),
        ("I(x - as.Date('2022-01-20'))", "x is used as a date"),
        ("as.Date(g)", "g is used as a date"),
        ("I(day > '01/02/2022')", "year first"),
        ("I(day > '2022-02-30')", "year first"),
        ("as.Date(day, '%d/%m/%Y')", "date_order"),
        ("as.numeric(factor(g))", "numbers the levels"),
        ("paste(a, g)", "no function paste"),
        ("log(nchar(a))", "no function nchar"),
        ("C(a, Treatment(reference='p'))", "ref="),
        ("height(cm)", "backticks: `height\\(cm\\)`"),
        ("I(x - mean(x))", "center"),
    ],
)
def test_the_formula_is_blamed_and_not_a_cell(right, message):
    with pytest.raises(FormulaError, match=message):
        galton.fit(f"y ~ {right}", DATA)


def test_combinations_that_would_share_a_name():
    data = {"u": [1, 1.5] * 4, "v": [5, 5, 5.5, 5.5] * 2, "y": DATA["y"][:8]}
    with pytest.raises(DataError, match="sep="):
        galton.fit("y ~ interaction(u, v)", data)
    assert len(galton.fit("y ~ interaction(u, v, sep='|')", data).coef) == 4


@pytest.mark.parametrize(
    ("name", "typed"),
    [("体重（kg）", "体重（kg）"), ("体重（kg）", "体重(kg)"), ("Price (USD)", "Price (USD)"), ("father's age", None)],
)
def test_an_awkward_name_needs_no_backticks(name, typed):
    typed, data = typed or name, DATA | {name: DATA["x"]}
    fit = galton.fit(f"y ~ {typed} + log1p({typed}) + I(a == 'p')", data, weights=f"1 + {typed}")
    plain = galton.fit("y ~ x + log1p(x) + I(a == 'p')", data, weights="1 + x")
    assert fit.coef[name] == pytest.approx(plain.coef["x"])


def test_a_name_that_is_also_an_expression_keeps_that_meaning():
    data = DATA | {"log(g)": DATA["x"], "unit price": DATA["x"]}
    fit = galton.fit("y ~ log(g) + unit price", data)
    assert fit.coef[1] == pytest.approx(galton.fit("y ~ log(g) + x", DATA).coef[1])


def test_a_chinese_keyboards_quotes_comparisons_and_brackets():
    data = {"y": [1, 2, 4, 8, 9, 30, 50], "组": list("甲甲乙乙乙丙乙"), "重(kg)": [1, 2, 3, 4, 6, 5, 99]}
    fit = galton.fit("y～C（组，ref＝‘乙’）", data, subset="（组！＝“丙”）＆（重（kg）＜＝6）")
    assert list(dict(fit.coef).values()) == pytest.approx([7, -5.5])
    line = galton.fit("y～重（kg）", data)
    assert line.means(at={"重（kg）": [0]})["estimate"][0] == pytest.approx(line.coef["Intercept"])


def test_a_name_with_brackets_matches_in_any_case():
    data = {"y": [1.0, 3, 2, 5], "体重(KG)": [1.0, 2, 4, 7]}
    exact, other = (galton.fit(f"y ~ 体重({unit})", data).table() for unit in ("KG", "kg"))
    assert other.equals(exact)
    with pytest.raises(galton.FormulaError, match="could mean"):
        galton.fit("y ~ 体重(kg)", data | {"体重(Kg)": [0.0, 1, 1, 0]})
