"""The SQL is executed, and must give what `predict` gives, with NULL for NaN."""

import sys
from datetime import date, datetime, timedelta

import numpy as np
import pytest
import sqlglot
from numpy.testing import assert_allclose

import galton
from galton import DataError, GaltonError
from galton.families.links import LINKS
from galton.formula.functions import MATHEMATICS
from galton.model.sql.dialects import DIALECTS
from galton.model.sql.writing import to_sql

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def table(n, seed):
    rng = np.random.default_rng(seed)
    columns = {
        "x": rng.uniform(0.1, 0.9, n),
        "z": rng.normal(size=n).round(1),
        "n": rng.integers(1, 9, n),
        "big": rng.integers(2**32, 2**33, n),
        "a": rng.choice(["p", "q", "r"], n),
        "mixed": rng.choice(["One", "one", "TWO"], n),
        "g": rng.choice([4, 6, 8], n),
        "flag": rng.random(n) < 0.5,
        "answer": rng.choice(["Yes", "No"], n),
        "y": rng.gamma(9, size=n),
    }
    days = rng.integers(0, 3, n).tolist()
    return {name: values.tolist() for name, values in columns.items()} | {
        "day": [date(2024, 1, 1) + timedelta(40 * day) for day in days],
        "moment": [datetime(2024, 1, 1) + timedelta(hours=int(hours)) for hours in rng.integers(0, 999, n)],
    }


TRAIN, NEW = table(120, 0), table(40, 1)
for row, column in enumerate(NEW.values()):
    column[row] = None
NEW["a"][20], NEW["g"][21], NEW["a"][22], NEW["z"][23:28] = "never", 5, "P", [-9.0, 9.0, 0.0, 2.5, -0.5]

RIGHT_SIDES = [
    "1",
    "x * a * C(g) + z:flag + answer",
    "0 + a:x + C(flag) + C(z > 0) + C(a == 'p'):n",
    "C(g, ref=8) + g:x + lower(mixed) + C(mixed):x",
    "day + moment + scale(day):x + C(day):z",
    "I(n / g) + I(big * big * big) + big:n + I(n %/% 2) + I(z %% -0.75) + I(-n ** 2) + I(g ** -1) + I(x - z - -n * x)",
    "I(x ** z) + I(2 ** n) + I(z ** n) + power(x, 0.5) + log(n, 2) + log(x, base=g) + round(z) + round(big, -8)",
    "I(z > 0 & a != 'p') + I(!flag | z <= x) + I(a %in% c('q', 'r')) + I(g %in% c(4, 8)) + I(answer == 'yes'):x",
    "I(a == C(mixed)) + I(lower(mixed) == 'one') + I(g == 6):x + I(C(g) != 6):z",
    "ifelse(z > 0, log(z), n) + pmin(x, z, Inf) + pmax(z, 0)",
    "poly(z, 4) + a:poly(x, 2, raw=TRUE) + scale(n) + center(big) + I(scale(x) ** 3)",
    "poly(x, 14) + poly(moment, 3)",
    "ns(z, 4) * a + bs(x, 6) + bs(n, 3, degree=1):z + I(ns(log(big), 2))",
    "ns(z, 2):C(g):poly(x, 2):n",
    "cut(z, c(-2, -0.5, 0, 2.5)) + cut(n, c(1, 4, 8), include.lowest=TRUE, labels=c('low', \"it's high\")):x",
    "cut(n, c(1, 4, 8), right=FALSE, include.lowest=TRUE) + I(cut(x, c(0, 0.5, 1)) == '(0,0.5]')",
    "x + offset(log(n)) + offset(z)",
    "interaction(a, g) + interaction(answer, z > 0):x + I(interaction(flag, mixed) %in% c('TRUE.one', 'none'))",
    "relevel(factor(a), 'q') + as.numeric(z > 0) + as.integer(3 * z) + I(n %in% 2:4)",
    "I(day >= '2024-02-10') + I(as.Date(moment) - as.Date('2024-01-05')) + I(day %in% c('2024-01-01')):x",
    "I(moment < '2024-01-20 10:30') + cut(moment, as.Date(c('2024-01-01', '2024-01-09', '2024-03-01')))",
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_formulas(database, right):
    got = database.agrees(galton.fit(f"y ~ {right}", TRAIN, family="gaussian"), NEW, rtol=1e-8)
    assert np.isfinite(got).sum() > 25


@pytest.mark.parametrize("name", sorted(set(MATHEMATICS) - {"power", "minimum", "maximum", "ifelse"}))
def test_each_function_inside_and_outside_its_domain(database, name):
    x = [-1e6, -30.0, -2.5, -1.0, -0.3, -1e-9, 0.0, 1e-12, 2e-5, 0.5, 1.0, 1.5, 40.0, 1e6]
    fit = galton.fit(f"y ~ 0 + z + offset({name}(x))", TRAIN, family="gaussian")
    with np.errstate(all="ignore"):
        expected = MATHEMATICS[name](np.array(x))
    got = database.select(fit.to_sql(database.dialect), {"x": x, "z": [0] * len(x)})
    assert_allclose(got, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-10)


def test_arithmetic_that_has_no_answer_is_null(database):
    fit = galton.fit("y ~ I(x / n) + I(x %% n) + I(x ** z) + I(x ** -2) + log(x, n + 1)", TRAIN, link="log")
    new = {"x": [1.0, -2.0, 0.0, 9.0], "n": [0, 1, 1, 1], "z": [1.0, 0.5, -1.0, 999.0]}
    assert np.isnan(database.select(fit.to_sql(database.dialect), new)).all()


@pytest.mark.parametrize("link", LINKS)
def test_each_link_far_into_its_tails(database, link):
    eta = [-1e9, -800.0, -36.0, -20.0, -11.5, -10.5, -3.0, -1e-3, 0.0, 0.7, 2.0, 5.0, 30.0, 800.0, 1e9]
    data = {"y": [0.2, 0.3, 0.5], "z": [1, 1, 1], "eta": [0.0] * 3}
    fit = galton.fit("y ~ 0 + z + offset(eta)", data, family="gaussian", link=link)
    new = {"eta": eta, "z": [0] * len(eta)}
    expected = fit.predict(new)
    got = database.select(fit.to_sql(database.dialect), new)
    assert_allclose(got, np.where(np.isfinite(expected), expected, np.nan), rtol=1e-10, atol=1e-298)
    assert_allclose(database.select(to_sql(fit.model, database.dialect, scale="link"), new), eta)


def test_the_normal_distribution_function(database):
    fit = galton.fit("flag ~ 0 + z + offset(x)", TRAIN, link="probit")
    database.agrees(fit, {"x": np.linspace(-37, 9, 400).tolist(), "z": [0] * 400}, rtol=1e-12)


def test_probit_around_a_deep_model(database):
    database.agrees(galton.fit("flag ~ a:ns(log(x), 2) + poly(z, 2) + answer", TRAIN, link="probit"), NEW, atol=1e-298)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}])
def test_a_multinomial_gives_a_column_for_each_class(database, options):
    fit = galton.fit("a ~ z + C(g)", TRAIN, **options)
    assert database.agrees(fit, {**NEW, "z": [1e6, -1e6, *NEW["z"][2:]]}, atol=1e-298).shape == (40, 3)
    assert_allclose(database.select(to_sql(fit.model, database.dialect, "link"), NEW), fit.predict(NEW, "link", "nan"))
    assert sqlglot.parse_one(f"SELECT {fit.to_sql()}", "duckdb").named_selects == ["p", "q", "r"]


def test_aliases_and_empty_cells(database):
    data = {"a": list("ppqq" * 2), "b": list("uvuu" * 2), "x": [1.0, 2, 4, 3, 9, 5, 7, 8], "y": TRAIN["y"][:8]}
    fit = galton.fit("y ~ a * b + ns(x, 2) + w", {**data, "w": [0.1 + x / 3 for x in data["x"]]})
    new = {"a": list("pqqp"), "b": list("vvuu"), "x": [3.0, 3.0, 30.0, 3.0], "w": [1.1, 1.1, 10.1, 1.2]}
    assert np.isnan(database.agrees(fit, new)).tolist() == [False, True, False, True]


def test_nan_infinity_and_empty_text_are_missing(database):
    sql = galton.fit("flag ~ x", TRAIN).to_sql(database.dialect)
    for odd in [["", "NA", "0.5"], *[[float("nan"), float("inf"), 0.5]] * (database.dialect != "mysql")]:
        assert np.isnan(database.select(sql, {"x": odd})).tolist() == [True, True, False]
    with pytest.raises(Exception, match="column"):
        database.select(sql, {"other": [1.0]})


def test_columns_that_the_database_holds_as_another_type(database):
    fit = galton.fit("y ~ flag + answer + C(g) + C(day)", TRAIN)
    given = {"flag": [True, False], "answer": ["Yes", "No"], "g": [4, 8], "day": [date(2024, 1, 1)] * 2}
    held = {"flag": [1, 0], "answer": [True, False], "g": ["4", "8"], "day": [datetime(2024, 1, 1)] * 2}
    assert_allclose(database.select(fit.to_sql(database.dialect), held), fit.predict(given))


def test_integer_levels_too_large_for_a_float(database):
    data = {"id": [2**60, 2**60 + 1, 2**60 + 2], "y": [1.5, 2.5, None]}
    assert_allclose(database.agrees(galton.fit("y ~ C(id)", data), data), [1.5, 2.5, np.nan])


ODD_NAME = "a\"b'c`d {x} -- ;"
ODD = {
    ODD_NAME: ["it's", "'); DROP TABLE new_rows; --", "back\\", '"{y}" %s ?', "北\n"],
    "y": [1.5, 2.0, 3.0, 4.0, 5.0],
}


def test_quotes_in_names_and_levels_stay_text(database):
    assert_allclose(database.agrees(galton.fit("y ~ `a\"b'c``d {x} -- ;`", ODD), ODD), ODD["y"])


def test_hundreds_of_terms_and_thousands_of_levels(database):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 1010))
    fit = galton.fit_arrays(X, [1.0, 2.0, 4.0], alpha=1.0, l1_ratio=0.0)
    database.agrees(fit, dict(zip(fit.model.names[1:], X.T.tolist(), strict=True)))
    many = {"g": [f"g{level}" for level in range(2100)], "y": rng.normal(size=2100).tolist()}
    database.agrees(galton.fit("y ~ g", many), {"g": [*many["g"][::300], "never"]})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_and_keeps_names_and_levels(dialect):
    fit = galton.fit("flag ~ a:ns(x, 2) + answer + day + pmax(z, 0) + cut(n, 2)", TRAIN, link="cloglog")
    tree = sqlglot.parse_one(f"SELECT {fit.to_sql(dialect)}", dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == set(fit.model.predictors.inputs)
    tree = sqlglot.parse_one("SELECT " + galton.fit("y ~ `a\"b'c``d {x} -- ;`", ODD).to_sql(dialect), dialect)
    assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == {ODD_NAME}
    assert {part.this for part in tree.find_all(sqlglot.exp.Literal) if part.is_string} == set(ODD[ODD_NAME])


def test_refusals(monkeypatch):
    cube = galton.Link("log", np.cbrt, lambda eta: eta**3, lambda eta: 3 * eta**2)
    with pytest.raises(DataError, match="Python code"):
        galton.fit("y ~ x", TRAIN, link=cube).to_sql()
    with pytest.raises(DataError, match="limit"):
        galton.fit(f"y ~ {'tanh(' * 30}x{')' * 30}", TRAIN).to_sql()
    fit = galton.fit("y ~ x", TRAIN)
    with pytest.raises(DataError, match="duckdb, postgres, sqlite"):
        fit.to_sql("excel")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(GaltonError, match=r"\[sql\]"):
        fit.to_sql()


def test_a_column_that_the_lasso_left_out_is_only_checked_for_a_value(database):
    fit = galton.fit("y ~ x + z + n + big + I(n * n)", TRAIN, alpha=9.0, penalty_factor={"x": 0})
    assert np.count_nonzero(fit.model.coef) == 2
    assert [fit.to_sql(database.dialect).count("big") <= 3, np.isnan(database.agrees(fit, NEW)).sum()] == [True, 4]
    spelt = ["-.5", "1e-9", "NaN", "-inf", "", "NA", "#DIV/0!"]
    new = {"x": [0.5] * 7, "n": [1] * 7, "big": [1] * 7, "z": spelt}
    assert np.isnan(database.select(fit.to_sql(database.dialect), new)).tolist() == [False] * 2 + [True] * 5
