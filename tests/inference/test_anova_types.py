"""Types 1 and 3, against R's anova and car's Anova under sum-to-zero contrasts (effects.R)."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton

ANSWERS = json.loads(Path(__file__).with_name("effects.json").read_text())["anova"]


def agree(table, columns, expected):
    numbers = [[np.nan if cell == "NA" else cell for cell in row] for row in expected]
    assert_allclose(table.select(columns.split()), numbers, rtol=1e-5)


def test_type_one(data):
    table = galton.fit("y ~ x + g * h", data, weights="w").anova(type=1)
    agree(table, "df sum_sq mean_sq statistic p_value", ANSWERS["first"])
    agree(galton.fit("event ~ x + g * h", data).anova(type="I"), "df statistic p_value", ANSWERS["first_logistic"])


@pytest.mark.parametrize("formula", ANSWERS["third"])
@pytest.mark.parametrize("cov", ["classical", "none"])
def test_type_three_of_least_squares(formula, cov, data):
    rows = data.with_columns(p=pl.format("p{}", pl.col("period") % 2), late=pl.col("period") > 4)
    agree(galton.fit(formula, rows, cov=cov).anova(type=3), "sum_sq df statistic p_value", ANSWERS["third"][formula])


def test_type_three_of_other_fits(data):
    agree(galton.fit("event ~ g * h + x", data).anova(type=3), "statistic df p_value", ANSWERS["third_logistic"])
    gamma = galton.fit("cost ~ g * h + x", data, family="gamma", link="inverse")
    agree(gamma.anova(type=3), "statistic df p_value", ANSWERS["third_gamma"])
    agree(galton.fit("y ~ g * h + x", data, cov="HC3").anova(type=3), "df statistic p_value", ANSWERS["third_robust"])


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("kind", {}),
        ("w", {"family": "ordinal"}),
        ("event", {"firth": True}),
        ("y", {"cluster": "firm", "cov": "CR2"}),
        ("count", {"family": "poisson", "hurdle": "~ x"}),
    ],
)
def test_type_three_ignores_the_references(response, options, data):
    formulas = f"{response} ~ g * h", f"{response} ~ C(g, ref='c') * C(h, ref='yes')"
    assert_allclose(*(galton.fit(text, data, **options).anova(type=3).drop("term") for text in formulas), rtol=1e-5)


def test_an_empty_cell_costs_degrees_of_freedom(data):
    rows, tables = data.filter((pl.col("g") != "a") | (pl.col("h") != "no")), []
    for formula in ("y ~ g * h", "y ~ C(g, ref='c') * C(h, ref='yes')"):
        with pytest.warns(galton.GaltonNote, match="of the . degrees of freedom of the type 3 test"):
            tables.append(galton.fit(formula, rows).anova(type=3).drop("term"))
    assert tables[0]["df"].to_list()[:3] == [1, 0, 1]
    assert_allclose(*tables)


def test_an_unknown_type(data):
    with pytest.raises(galton.OptionError, match="type must be"):
        galton.fit("y ~ x", data).anova(type=4)
