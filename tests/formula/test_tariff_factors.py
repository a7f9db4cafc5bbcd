"""Lumping, merging, quantile bands, the largest base, missing levels and rows without exposure.

Each is compared with a fit on columns that pandas made ready.
"""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, FormulaError

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
RATE = {"family": "poisson", "offset": "log(years)"}


@pytest.fixture(scope="module")
def book():
    rng, n = np.random.default_rng(3), 1500
    zone = rng.choice(list("abcdef"), n, p=[0.2, 0.4, 0.3, 0.06, 0.02, 0.02])
    frame = pd.DataFrame({"zone": zone, "age": rng.uniform(18, 80, n), "power": rng.integers(4, 9, n)})
    frame["years"] = rng.uniform(0.1, 1, n) * np.where(zone == "c", 2, 1)
    frame["claims"] = rng.poisson(frame.years)
    frame["gappy"], frame["unsure"] = frame.zone.mask(rng.random(n) < 0.1), frame.age.mask(rng.random(n) < 0.1)
    frame["doors"] = frame.power.mask(rng.random(n) < 0.1)
    return frame


def lumped(book, stay):
    return book.zone.where(book.zone.isin(list(stay)), "Other")


PREPARED = {
    "lump(zone, rows=50)": lambda d: lumped(d, "abcd"),
    "lump(zone, exposure=100)": lambda d: lumped(d, "abc"),
    "lump(zone, share=0.1)": lambda d: lumped(d, "abc"),
    "lump(zone, keep=1)": lambda d: lumped(d, "c"),
    "lump(power, rows=1)": lambda d: d.power.astype(str),
    "merge(zone, c('a', 'd'), Far=c('e', 'f'))": lambda d: d.zone.replace({"d": "a", "f": "e"}),
    "merge(power, 6:8)": lambda d: d.power.clip(upper=6).astype(str),
    "qcut(age, 5)": lambda d: pd.qcut(d.age, 5).astype(str),
    "qcut(power, c(0.1, 0.11, 0.5))": lambda d: pd.cut(d.power, [0, 4, 6, 9]).astype(str),
    "C(zone, base='largest')": lambda d: d.zone,
    "C(gappy, missing='level')": lambda d: d.gappy.fillna("?"),
    "C(doors, missing='level')": lambda d: d.doors.fillna(0).astype(str),
    "cut(unsure, c(0, 40, 99), missing='level')": lambda d: np.sign(d.unsure - 40).fillna(0).astype(str),
    "C(qcut(unsure, 3, missing='level'), base='largest')": lambda d: pd.qcut(d.unsure, 3).cat.codes.astype(str),
    "lump(gappy, rows=50, missing='level')": lambda d: d.gappy.replace({"f": "e"}).fillna("?"),
    "lump(C(gappy, missing='level'), rows=50)": lambda d: d.gappy.replace({"f": "e"}).fillna("?"),
}


@pytest.mark.parametrize("term", PREPARED)
def test_a_term_is_its_prepared_column_also_when_saved_and_in_sql(term, book, tmp_path):
    fit = galton.fit(f"claims ~ {term}", book, **RATE)
    expected = galton.fit("claims ~ ready", ready := book.assign(ready=PREPARED[term](book)), **RATE).predict(ready)
    fit.save(tmp_path / "model.json")
    assert fit.n_obs == len(book)
    assert_allclose(galton.load(tmp_path / "model.json").predict(book), expected, rtol=1e-7)
    assert_allclose(duckdb.sql(f"SELECT {fit.to_sql()} FROM book").df().iloc[:, 0], expected, rtol=1e-7)
    assert len(fit.margins()) == len(fit.coef) - 1
    assert len(fit.means(term)) == len(fit.coef)


def test_levels_are_named_and_ordered_as_a_tariff_shows_them(book):
    def levels(term, **options):
        return list(galton.fit(f"claims ~ 0 + {term}", book, **options).means(term)[:, 0])

    assert levels("lump(zone, rows=50)") == ["a", "b", "c", "d", "Other"]
    assert levels("merge(zone, c('a', 'd'), Far=c('e', 'f'))") == ["a+d", "b", "c", "Far"]
    assert levels("C(gappy, missing='level')")[-1] == "(missing)"
    assert levels("qcut(power, 2)") == ["(-Inf,6]", "(6,Inf]"]
    assert "C(zone, base='largest')[T.b]" not in galton.fit("claims ~ C(zone, base='largest')", book).coef
    assert "C(zone, base='largest')[T.c]" not in galton.fit("claims ~ C(zone, base='largest')", book, **RATE).coef


def test_bands_by_exposure_share_it_evenly(book):
    book = book.assign(years=book.years * book.age)
    bins = galton.fit("claims ~ qcut(age, 4, by='exposure')", book, **RATE).model.predictors.transforms.popitem()[1]
    assert_allclose(book.years.groupby(bins(book.age.to_numpy()).codes).sum() / book.years.sum(), 0.25, atol=0.003)


def test_a_new_level_is_a_rare_one_and_is_otherwise_refused(book):
    new = {"zone": ["e", "z"], "years": 1}
    rare, unseen = galton.fit("claims ~ lump(zone, rows=50)", book, **RATE).predict(new)
    assert rare == unseen
    with pytest.raises(DataError, match="'z' in row 2"):
        galton.fit("claims ~ merge(zone, c('a', 'b'))", book, **RATE).predict(new)


def test_a_column_that_another_term_needs_still_drops_its_rows(book):
    fit = galton.fit("claims ~ unsure + cut(unsure, c(0, 40, 99), missing='level')", book, **RATE)
    assert fit.n_dropped == book.unsure.isna().sum()
    assert len(fit.coef) == 3


@pytest.mark.parametrize("formula", ["claims ~ age + (1 | {})", "claims ~ age | {}"])
def test_groups_can_keep_their_missing_rows(formula, book):
    fit = galton.fit(formula.format("C(gappy, missing='level')"), book, **RATE)
    expected = galton.fit(formula.format("gappy"), book.fillna({"gappy": "?"}), **RATE)
    assert fit.loglik == pytest.approx(expected.loglik)


def test_rows_without_exposure_are_left_out_counted_and_predicted_as_zero(book):
    idle = book[:7].assign(years=0.0, claims=0, zone=["a"] * 6 + ["only here"])
    both = pd.concat([idle, book], ignore_index=True)
    for response, options in (("claims", RATE), ("claims / years", {"family": "poisson", "weights": "years"})):
        fit, expected = (galton.fit(f"{response} ~ zone", data, **options) for data in (both, book))
        assert_allclose(list(fit.coef.values()), list(expected.coef.values()))
        assert fit.n_obs == len(book)
        assert "Left out 7 rows with no exposure" in " ".join(str(fit).split())
    fit = galton.fit("claims ~ age", both, **RATE)
    assert not fit.predict(idle).any()
    assert_allclose(duckdb.sql(f"SELECT {fit.to_sql()} FROM idle").df().iloc[:, 0], 0, atol=1e-300)
    with pytest.raises(DataError, match=r"row 3.* no exposure"):
        galton.fit("claims ~ age", both.assign(claims=np.arange(len(both)) == 2), **RATE)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("lump(zone)", "how large"),
        ("lump(zone, exposure=5)", "no exposure"),
        ("lump(zone, rows=5000)", "no level is large enough"),
        ("merge(zone, c('a', 'q'))", "'q' is not a level"),
        ("merge(zone, c('a', 'b'), c('b', 'c'))", "two of the sets"),
        ("merge(zone, c=c('a', 'b'))", "a level already"),
        ("qcut(age, c(10, 50))", "between 0 and 1"),
        ("qcut(age, 3, by='exposure')", "weights, or an offset"),
        ("C(zone, base='a')", "base='largest'"),
        ("ns(unsure, 3, missing='level')", "missing can only be"),
        ("C(gappy, missing='drop')", "missing can only be"),
    ],
)
def test_mistakes_are_named(term, message, book):
    with pytest.raises((DataError, FormulaError), match=message):
        galton.fit(f"claims ~ {term}", book)


def test_selection_and_pictures_keep_the_rows_with_a_missing_level(book):
    formula = "claims ~ C(gappy, missing='level') + qcut(unsure, 3, missing='level') + age"
    assert galton.stepwise(formula, book, **RATE).n_obs == len(book)
    panel = galton.fit(formula, book, **RATE).plot("effects").axes[0]
    assert "(missing)" in [label.get_text() for label in (*panel.get_xticklabels(), *panel.get_yticklabels())]


@pytest.mark.parametrize("rates", [False, True])
def test_arrays_leave_out_rows_with_no_exposure_as_a_formula_does(rates):
    x, years, claims = np.array([[1, 2, 3, 4, 5, np.nan, 7], [1, 0, 2, 1, 0, 0, 3], [1, 0, 0, 2, 0, 0, 5]])
    with np.errstate(all="ignore"):
        y, (name, values) = (claims / years, ("weights", years)) if rates else (claims, ("offset", np.log(years)))
    data = {"x": x, "years": years, "claims": claims}
    written = ("claims / years ~ x", {"weights": "years"}) if rates else ("claims ~ x", {"offset": "log(years)"})
    expected = galton.fit(written[0], data, family="quasipoisson", **written[1])
    fit = galton.fit_arrays(x[:, None], y, family="quasipoisson", **{name: values})
    assert_allclose(fit.table()[:, 1:], expected.table()[:, 1:])
    assert (fit.n_obs, fit.n_dropped) == (expected.n_obs, expected.n_dropped) == (4, 1)
    assert "Left out 2 rows with no exposure" in " ".join(str(fit).split())
    if not rates:
        assert fit.predict(x[:2, None], offset=values[:2])[1] == 0
        with pytest.raises(DataError, match="row 2: the row has no exposure"):
            galton.fit_arrays(x[:, None], y + 1, family="poisson", offset=values)
