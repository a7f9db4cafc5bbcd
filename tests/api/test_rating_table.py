"""A tariff must multiply out to `predict`, whatever the shape of the model."""

import json
from datetime import date, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def book(n=900):
    rng = np.random.default_rng(0)
    zone, years, age = rng.integers(0, 9, n), rng.uniform(0.2, 1, n), rng.integers(18, 41, n)
    claims = rng.poisson(years * np.exp(age / 40 + np.sin(zone) / 2 - 0.5))
    return pl.DataFrame(
        {"age": age, "power": rng.integers(1, 6, n), "years": years, "zone": [f"z{at}" for at in zone]}
        | {"a": rng.choice(["p", "q", "r"], n), "b": rng.choice(["u", "v"], n), "g": rng.choice([4, 6, 8], n)}
        | {"make": rng.choice(list("ABCDE"), n, p=[0.5, 0.3, 0.16, 0.02, 0.02]), "flag": rng.random(n) < 0.5}
        | {"gap": rng.choice(np.array(["m", "n", None]), n).tolist(), "claims": claims, "any": claims > 0}
        | {"day": [date(2024, 1, 1) + timedelta(days) for days in rng.integers(0, 9, n).tolist()]}
    )


BOOK = book()


def poisson(right, data=BOOK, **options):
    return galton.fit(f"claims ~ {right}", data, family="poisson", offset="log(years)", **options)


def looked_up(table, rows, column="relativity", **spelt):
    """Tables x rows, found as a rating engine would. `spelt` gives the levels that aren't the data's own."""
    rows, found = rows.with_columns(pl.col("gap").fill_null("(missing)"), **spelt).to_dicts(), []
    for (variable,), own in table.group_by("variable", maintain_order=True):
        entries = dict(own.select("level", column).rows())
        keys = (
            ":".join(str(row[name]) for name in variable.split(":")) if variable != "base" else None for row in rows
        )
        found.append(
            [entries[key if key in entries else key.replace("D", "Other").replace("E", "Other")] for key in keys]
        )
    return np.array(found, float)


BANDS = {"age": pl.Series(np.array(["(17,25]", "(25,30]", "(30,40]"])[np.searchsorted([25, 30], BOOK["age"])])}
SHAPES = [
    ("1", {}, {}),
    ("a + C(g, ref=6) + flag + age + day", {}, {}),
    ("0 + a + ns(age, 3) + log(power)", {}, {}),
    ("a * b + age + I(age ** 2) + cut(age, c(17, 25, 40))", {}, {}),
    ("a * b * flag + bs(age, 4):b", {}, {}),
    ("a:age + I(age / power) + b / C(g)", {}, {}),
    ("cut(age, c(17, 25, 30, 40)) * b", {}, BANDS),
    ("interaction(a, b) + I(power > 3):age + power + g + C(g):flag", {}, {}),
    ("lump(make, rows=50) * b + merge(a, c('p', 'r')) + C(gap, missing='level')", {}, {}),
    ("C(make, base='largest') + a * b + poly(age, 2)", {"alpha": 0.01}, {}),
    ("a + age + (1 | zone) + (1 | zone:b)", {}, {}),
    ("a + power + (1 + power || zone)", {}, {}),
    ("b + s(age, by=b, k=5) + te(power, g, k=3)", {}, {}),
    ("s(age) + power + (1 | zone)", {}, {}),
    ("a + ns(age, 2) + C(g)", {"monotone": {"g": "increasing"}}, {}),
    ("a + age | zone + b:g", {}, {}),
]


@pytest.mark.parametrize(("right", "options", "spelt"), SHAPES, ids=[shape[0] for shape in SHAPES])
def test_it_multiplies_out_to_the_prediction(right, options, spelt, tmp_path):
    fit = poisson(right, **options)
    table = fit.rating_table()
    assert_allclose(looked_up(table, BOOK, **spelt).prod(axis=0) * BOOK["years"], fit.predict(BOOK), rtol=1e-11)
    totals = table.group_by("variable").agg(pl.col("exposure").sum())
    assert_allclose(totals["exposure"], BOOK["years"].sum())
    fit.save(tmp_path / "model.json")
    loaded = galton.load(tmp_path / "model.json")
    assert_allclose(loaded.rating_table(data=BOOK)[:, 2:], table[:, 2:], rtol=1e-9)


def test_a_one_way_table_is_the_observed_rates():
    table = poisson("C(a, ref='q')").rating_table()
    claims, years = BOOK.group_by("a").agg(pl.col("claims", "years").sum()).sort("a")[[1, 0, 2], 1:].to_numpy().T
    assert table["level"].to_list() == [None, "q", "p", "r"]
    assert_allclose(table["relativity"], [claims[0] / years[0], *claims / years / (claims[0] / years[0])])
    assert_allclose(table["exposure"], [years.sum(), *years])
    margin = 1.959963984540054 * np.sqrt(1 / claims[0] + 1 / claims[1])
    assert_allclose(table[2, ["lower", "upper"]].row(0), table[2, "relativity"] * np.exp([-margin, margin]), rtol=1e-6)


def test_chosen_values_and_bases():
    fit = poisson("a + ns(age, 3)")
    table = fit.rating_table(at={"age": [20, 35]}, base={"age": 30, "a": "r"})
    assert table.filter(pl.col("relativity") == 1)["level"].to_list() == ["r", "30"]
    rates = fit.predict({"age": [20, 30, 35], "a": "r", "years": 1})
    assert_allclose(table["relativity"][[0, 4, 5, 6]], [rates[1], *rates / rates[1]])
    assert_allclose(table["exposure"][-1], BOOK.filter(pl.col("age") > 32)["years"].sum())


def test_default_values_are_round_and_span_the_data():
    rng = np.random.default_rng(1)
    data = BOOK.with_columns(
        share=rng.permutation(np.linspace(0, 1, len(BOOK))), value=rng.lognormal(9, 1.5, len(BOOK))
    )
    levels = dict(poisson("share + log(value)", data).rating_table().group_by("variable").agg("level").rows())
    assert_allclose(np.array(levels["share"], float), np.linspace(0, 1, 21))
    assert {"1000", "2000", "5000", "100000"} < set(levels["value"])
    assert [float(levels["value"][at]) for at in (0, -1)] == [data["value"].min(), data["value"].max()]


@pytest.mark.parametrize("empty", [("q", "u"), ("q", "v"), ("p", "u")])
@pytest.mark.parametrize("right", ["a * b", "interaction(a, b)"])
def test_only_an_empty_cell_is_blank(right, empty):
    fit = poisson(right, BOOK.filter((pl.col("a") != empty[0]) | (pl.col("b") != empty[1])))
    rates = looked_up(fit.rating_table(), BOOK).prod(axis=0)
    assert_allclose(rates * BOOK["years"], fit.predict(BOOK, unseen="nan"))


def test_tests_of_a_column_are_its_levels():
    fit = poisson("I(a == 'q') + I(age > 30)")
    table = fit.rating_table()
    assert table["level"].to_list() == [None, "q", "(other)", "False", "True"]
    spelt = {"a": pl.col("a").replace(["p", "r"], "(other)"), "I(age > 30)": pl.col("age") > 30}
    assert_allclose(looked_up(table, BOOK, **spelt).prod(axis=0) * BOOK["years"], fit.predict(BOOK))


def test_exposure_is_weights_or_rows_and_arrays_have_tables():
    premium = galton.fit("claims / years ~ a", BOOK, family="tweedie", power=1.5, weights="years")
    assert_allclose(premium.rating_table()[0, "exposure"], BOOK["years"].sum())
    additive = galton.fit("claims ~ a * age", BOOK, frequency="power")
    assert additive.rating_table()[0, "exposure"] == BOOK["power"].sum()
    assert_allclose(looked_up(additive.rating_table(), BOOK, "addition").sum(axis=0), additive.predict(BOOK))
    X, offset = BOOK.select("age", "power").to_numpy(), np.log(BOOK["years"].to_numpy())
    fit = galton.fit_arrays(X, BOOK["claims"].to_numpy(), names=["age", "power"], family="poisson", offset=offset)
    assert_allclose(fit.rating_table()[:, 2:], poisson("age + power").rating_table()[:, 2:], rtol=1e-6)


def test_scorecard_points_add_up_to_the_score():
    fit = galton.fit("any ~ a * b + age", BOOK)
    card, p = fit.scorecard(points=500, odds=30, double=40), fit.predict(BOOK)
    assert_allclose(looked_up(card, BOOK).prod(axis=0), p / (1 - p))
    assert_allclose(looked_up(card, BOOK, "points").sum(axis=0), 500 + 40 * np.log2((1 - p) / p / 30))


def test_the_workbook(tmp_path):
    odd = "=1+1", "<r>x</r>", "007"
    data = BOOK.with_columns(pl.col("a").replace(["p", "q", "r"], odd)).rename({"b": "a/b"})
    table = poisson("a * `a/b` + age", data).rating_table(path=tmp_path / "tariff.xlsx")
    sheets = openpyxl.load_workbook(tmp_path / "tariff.xlsx")
    assert sheets.sheetnames == ["Summary", "a", "a_b", "age", "a × a_b", "All tables"]
    assert not any(cell.data_type == "f" for sheet in sheets for row in sheet for cell in row)
    assert sheets["Summary"]["B3"].value == pytest.approx(table[0, "relativity"], rel=1e-14)
    assert sheets["age"]["A4"].value == 18
    header, *rows = sheets["a × a_b"].iter_rows(min_row=4, max_col=3, values_only=True)
    grid = {f"{row[0]}:{level}": value for row in rows for level, value in zip(header[1:], row[1:], strict=True)}
    assert grid == pytest.approx(dict(table.filter(variable="a:a/b").select("level", "relativity").rows()))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: galton.fit("any ~ a", BOOK, link="probit").rating_table(), DataError, "neither multiply nor add"),
        (lambda: galton.fit("a ~ age", BOOK).rating_table(), DataError, "no rating table"),
        (lambda: poisson("a").scorecard(), DataError, "for a logistic model"),
        (lambda: poisson("a").rating_table(at={"years": 1}), OptionError, "not among the columns"),
        (lambda: poisson("a").rating_table(base={"a": "s"}), DataError, "not a level of a"),
        (lambda: poisson("a").rating_table(path="tariff.pdf"), OptionError, "ends in .xlsx"),
        (lambda: poisson("a").rating_table(att={}), OptionError, "att is no option"),
        (lambda: poisson("age:g").rating_table(dict.fromkeys(["age", "g"], range(1001))), DataError, "limit"),
    ],
)
def test_mistakes(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_command_line(cli, tmp_path):
    (fit := galton.fit("any ~ a + age", BOOK)).save(model := tmp_path / "model.json")
    BOOK.write_csv(rows := tmp_path / "book.csv")
    options = "--at", "age=20:40:10", "--base", "a=q", "--double", "40"
    assert cli("rating-table", model, rows, *options, "-o", tmp_path / "card.csv").status == 0
    card = fit.scorecard({"age": [20, 30, 40]}, {"a": "q"}, double=40)
    assert_allclose(pl.read_csv(tmp_path / "card.csv")[:, 2:], card[:, 2:])
    assert json.loads(cli("rating-table", model, "--json").out)[0]["exposure"] is None
    assert "odds of any = True" in cli("rating-table", model).out


def notes_of(table):
    return " ".join(table.whole_sheet().notes)


@pytest.mark.parametrize("bands", ["cut(value, 4)", "cut(value, 3, right=FALSE)", "qcut(value, 4)"])
def test_bands_state_their_exact_ends(bands):
    fit = poisson(bands, BOOK.with_columns(value=pl.col("age") * 1234.5678 + pl.col("years")))
    table = fit.rating_table()
    for level, relativity in table[1:, 1:3].rows():
        ends = np.array(level[1:-1].split(","), float).clip(0, 1e6)
        inside = np.where([level[0] == "[", level[-1] == "]"], ends, np.nextafter(ends, ends[::-1]))
        assert_allclose(fit.predict({"value": inside, "years": 1}), table[0, "relativity"] * relativity)
    assert fit.rating_table(base={"value": level})[-1, "relativity"] == 1


def test_named_bands_are_explained():
    table = poisson("cut(age, c(18, 25, 40), labels=c('young', 'old'), include.lowest=TRUE)").rating_table()
    assert table["level"].to_list() == [None, "young", "old"]
    assert "In age, young is [18,25]; old is (25,40]." in notes_of(table)


def test_a_new_zone_has_a_row_which_takes_its_exposure():
    fit = poisson("(1 | zone)", BOOK.filter(pl.col("zone") != "z0"))
    table = fit.rating_table(data=BOOK)
    assert table[-1, :3].row(0) == ("zone", "(new)", 1)
    assert_allclose(table[-1, "exposure"], BOOK.filter(zone="z0")["years"].sum())
    assert_allclose(fit.predict({"zone": "z0", "years": 1}), table[0, "relativity"])
    assert f"give it {np.exp(fit.variances()['sd'][0] ** 2 / 2):.4f}" in notes_of(table)


def test_a_tariff_that_misses_its_total_says_so():
    thin = BOOK.with_columns(street=pl.col("zone") + (pl.int_range(len(BOOK)) % 40).cast(pl.String))
    fit = poisson("a + (1 | street)", thin)
    assert f"actual is {thin['claims'].sum() / fit.predict(thin).sum():.4f} times" in notes_of(fit.rating_table())
    assert "balance" not in notes_of(poisson("a").rating_table())


@pytest.mark.parametrize(("family", "response", "exposed"), [("poisson", "claims", True), ("binomial", "any", False)])
@pytest.mark.parametrize("offset", ["shift", "log(years)"])
def test_exposure_is_the_same_everywhere(family, response, exposed, offset):
    years = pl.col("years") * pl.when(make="C").then(5).otherwise(1)
    data = BOOK.with_columns(years=years, shift=years.log())
    fit = galton.fit(f"{response} ~ C(make, base='largest')", data, family=family, offset=offset)
    table, total = fit.rating_table(), data["years"].sum() if exposed else len(data)
    assert table[1, "level"] == ("C" if exposed else "A")
    found = [table[0, "exposure"], fit.rating_table(data=data)[0, "exposure"], fit.evaluate(data)["exposure"]]
    assert_allclose(found, total)


def test_columns_that_could_be_mistaken():
    table = poisson("base", BOOK.rename({"a": "base"})).rating_table()
    assert table["variable"].to_list() == ["base", *["`base`"] * 3]
    assert "before the offset log(years)" in notes_of(poisson("years").rating_table())


def test_a_value_picks_the_base_band():
    fit = poisson("cut(age, c(17, 25, 30, 40))")
    assert fit.rating_table(base={"age": 30}).filter(relativity=1)["level"].to_list() == ["(25,30]"]
    with pytest.raises(DataError, match="99 is not a level"):
        fit.rating_table(base={"age": 99})


@pytest.mark.parametrize("right", ["cut(age / power, c(0, 10, 50)) * b", "I(age / power > 10) * b"])
def test_a_banded_ratio_is_one_factor(right):
    fit, high = poisson(right), pl.col("age") / pl.col("power") > 10
    spelt = {"age / power": pl.when(high).then(pl.lit("(10,50]")).otherwise(pl.lit("(0,10]"))}
    table = fit.rating_table()
    assert len(table) == 1 + 2 + 2 + 4
    rates = looked_up(table, BOOK, **spelt, **{"I(age / power > 10)": high}).prod(axis=0)
    assert_allclose(rates * BOOK["years"], fit.predict(BOOK))
    assert_allclose(table.group_by("variable").agg(pl.col("exposure").sum())["exposure"], BOOK["years"].sum())
    for other in (poisson(f"{right} + power").rating_table(), fit.rating_table(at={"power": [1, 2]})):
        assert "age:power" in other["variable"]


def test_missing_values_that_were_lumped_keep_a_row():
    data = BOOK.with_columns(make=pl.when(pl.col("make") != "E").then("make"))
    fit = poisson("lump(C(make, missing='level'), rows=50)", data)
    table = fit.rating_table()
    rates = looked_up(table, data, make=pl.col("make").fill_null("(missing)")).prod(axis=0)
    assert_allclose(rates * data["years"], fit.predict(data))
    assert_allclose(table[1:, "exposure"].sum(), data["years"].sum())
