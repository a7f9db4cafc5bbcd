"""Crude estimates, counts, chosen rows, labels, and Word and Excel files."""

import sys
import warnings

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest
from bs4 import BeautifulSoup

import galton
from galton.present.ordering import shown_order

AWKWARD = ["=1+1", "<r><t>x</t></r>", "007", "http://a.b", "a\x00\x1b\uffffb", "{=A1}", "汉字"]
random = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "y": random.integers(0, 2, 300),
        "dose": random.choice(["0-39", "40-79", "120+"], 300),
        "sex": random.choice(["f", "m"], 300),
        "age": np.r_[[np.nan] * 20, random.uniform(20, 80, 280)],
        "ill": random.integers(0, 2, 300),
        "n": random.integers(1, 4, 300),
        "site": random.integers(0, 15, 300),
    }
)

SURVEY = {"survey_weights": "n", "cluster": "site", "survey_strata": "I(site %% 5)", "subset": "site > 2 & site != 7"}


def rows_of(shown):
    page = BeautifulSoup(shown._repr_html_(), "html.parser")
    return {row.th.text: [cell.text for cell in row.find_all(["th", "td"])[1:]] for row in page.find_all("tr")}


def test_the_doctors_table_has_the_published_figures(examples):
    """Breslow and Day give a crude ratio of 1.72, and 1.43 adjusted for age."""
    fit = galton.fit("deaths ~ smoking + age", examples / "doctors.csv", family="poisson", offset="log(years)")
    table = fit.publish(exponentiate=True, crude=True, counts=True, keep="smoking", p_values=False)
    rows = rows_of(table)
    assert rows[""] == ["Cases", "years", "Crude rate ratio (95% CI)", "Adjusted rate ratio (95% CI)"]
    assert rows["non-smoker"] == ["101", "39,220", "1 (reference)", "1 (reference)"]
    assert rows["smoker"] == ["630", "142,247", "1.72 (1.39 to 2.12)", "1.43 (1.15 to 1.76)"]
    assert "45-54" not in rows and "Also adjusted for age." in " ".join(table.split())


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "site", "frequency": "n"}, {"firth": True}, {"subset": "n > 1"}, SURVEY]
)
def test_crude_fits_share_the_rows_and_options(options):
    fit = galton.fit("y ~ dose + sex * ill + cut(age, c(20, 50, 70))", DATA, **options)
    rows, used = rows_of(fit.publish(crude=True, digits=6, se=True)), DATA.filter(pl.col("age") <= 70)
    alone = galton.fit("y ~ dose", used, **options)
    shown = [float(part.strip("()")) for part in rows["120+"][0].split()]
    assert shown == pytest.approx([alone.coef["dose[T.120+]"], alone.se["dose[T.120+]"]], rel=1e-5)
    assert rows["sex × ill"][0] == "" and "Intercept" not in rows


def test_thresholds_have_no_crude_estimate():
    rows = rows_of(galton.fit("n ~ sex + age", DATA, family="ordinal").publish(crude=True, digits=6))
    alone = galton.fit("n ~ sex", DATA.drop_nans(), family="ordinal")
    assert float(rows["m"][0].split()[0]) == pytest.approx(alone.coef["sex[T.m]"], rel=1e-5) and "1|2" not in rows


def test_counts_are_those_of_the_rows_repeated():
    rows = rows_of(galton.fit("y ~ dose * sex + age + ill", DATA, frequency="n").publish(counts=True))
    used, dose = DATA.drop_nans(), pl.col("dose")
    for name, chosen in {
        "0-39": dose == "0-39",
        "40-79 × m": (dose == "40-79") & (pl.col("sex") == "m"),
        "ill": pl.col("ill") == 1,
        "age": pl.col("age") > 0,
    }.items():
        part = used.filter(chosen)
        assert rows[name][:2] == [str((part["y"] * part["n"]).sum()), str(part["n"].sum())]


def test_counts_of_trials_of_classes_and_of_plain_rows():
    data = {"g": ["a", "b", "b"], "yes": [1, 2, 3], "no": [5, 7, 9]}
    assert rows_of(galton.fit("cbind(yes, no) ~ g", data).publish(counts=True))["b"][:2] == ["5", "21"]
    assert rows_of(galton.fit("yes ~ g", data).publish(counts=True))[""][:2] == ["N", "Estimate"]
    men = DATA.filter(sex="m")["dose"].value_counts().sort("dose")["count"]
    assert rows_of(galton.fit("dose ~ sex", DATA).publish(counts=True))["m"][:4] == list(map(str, [*men, men.sum()]))


@pytest.mark.parametrize(
    "levels",
    [
        ["0-39g/day", "40-79", "80-119", "120+"],
        ["<5", "5-9", "10-14", "≥15", "unknown"],
        ["Under 25", "25 to 64", "65 and over"],
        ["$5,000-9,999", "$10,000-99,999", "$100,000 or more"],
        ["-10 to -5", "-5 to 0", "0 to 5"],
        ["(-Inf,5]", "(5,100]", "(100,200]"],
        ["none", "1-9", "10-99", "100+"],
        ["1 year", "2 years", "10 years"],
        ["site 2", "site 10"],
        ["A2", "B1"],
        ["1 year", "6 months"],
    ],
)
def test_bands_are_shown_in_numeric_order(levels):
    assert [sorted(levels)[at] for at in shown_order(sorted(levels))] == levels


def test_that_order_changes_no_coefficient_and_yields_to_a_chosen_one():
    fit = galton.fit("y ~ dose", DATA)
    assert list(fit.coef)[1:] == ["dose[T.120+]", "dose[T.40-79]"]
    assert list(rows_of(fit.publish()))[3:6] == ["0-39", "40-79", "120+"]
    assert float(rows_of(fit.publish(digits=9))["120+"][0]) == pytest.approx(fit.coef["dose[T.120+]"])
    chosen = galton.fit("y ~ C(dose, levels=c('0-39', '120+', '40-79'))", DATA)
    assert list(rows_of(chosen.publish()))[3:6] == ["0-39", "120+", "40-79"]


def test_labels_reach_every_term_and_level():
    fit = galton.fit("y ~ C(sex, ref='m') * ill + ns(age, 2) + log(n) + dose", DATA)
    labels = {"sex": "Sex", "sex[f]": "Women", "m": "Men", "age": "Age", "n": "Visits", "ill:sex": "Both"}
    with warnings.catch_warnings(action="error"):
        rows = rows_of(fit.publish(labels=labels | {"dose": {"120+": "Most"}, "Intercept": "Constant", "bmi": "BMI"}))
    assert {"Constant", "Sex", "Women", "Men", "Age (spline)", "log(Visits)", "Both", "Most"} <= rows.keys()
    with pytest.warns(galton.GaltonNote, match="Did you mean 'sex'"):
        fit.publish(labels={"Sex": "Gender", "age": "Age"})


def test_keep_chooses_and_orders_rows():
    fit = galton.fit("y ~ dose + sex * ill + age", DATA)
    assert list(rows_of(fit.publish(keep=["age", "dose[T.120+]"])))[1:-2] == ["age", "dose", "0-39", "120+"]
    assert "sex × ill" in rows_of(fit.publish(keep="ill"))
    with pytest.raises(galton.OptionError, match=r"dose, sex, ill, age.*'agee'"):
        fit.publish(keep=["agee"])


def test_stars_errors_and_aligned_decimals(examples):
    fit = galton.fit("len ~ supp * C(dose)", examples / "teeth.csv")
    table = fit.publish(se=True, stars=True)
    assert [row[:2] for row in list(rows_of(table).values())[-5:-3]] == [["-0.680", "2.30"], ["5.33*", "2.30"]]
    assert rows_of(table)["VC"][0] == "-5.25**" and "*** p < 0.001" in " ".join(table.split())
    lines = [line for line in table.splitlines() if " to " in line]
    assert len({(line.index("."), line.index(" to ")) for line in lines}) == 1


def test_word_and_excel_hold_the_table_and_keep_text_as_text(tmp_path):
    fit = galton.fit("y ~ g", {"y": np.arange(21.0) % 5, "g": AWKWARD * 3})
    for suffix in ("docx", "xlsx"):
        expected = rows_of(fit.publish(path=tmp_path / f"a.{suffix}", title="=T"))
    expected = [[name.replace("\uffff", "\ufffd"), *cells] for name, cells in expected.items()]
    document = docx.Document(tmp_path / "a.docx")
    assert [[cell.text.replace("−", "-") for cell in row.cells] for row in document.tables[0].rows] == expected
    assert [paragraph.text[:9] for paragraph in document.paragraphs] == ["=T", "Estimates"]
    page = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert not any(cell.data_type == "f" or cell.hyperlink for row in page for cell in row)
    stored = list(page.iter_rows(min_row=4, max_row=len(expected) + 2, values_only=True))
    assert [row[:2] for row in stored] == [(row[0], float(row[1]) if row[1] else None) for row in expected[1:]]


def test_means_and_anova_go_to_word(examples, tmp_path):
    fit = galton.fit("len ~ supp * C(dose)", examples / "teeth.csv")
    fit.means("supp", by="dose").publish(path=tmp_path / "a.docx", labels={"OJ": "Juice", "dose": "Dose, mg"})
    header, first = ([cell.text for cell in row.cells] for row in docx.Document(tmp_path / "a.docx").tables[0].rows[:2])
    assert (header[1], header[-1], first) == ("Dose, mg", "95% CI", ["Juice", "0.5", "13.2", "1.1", "10.9 to 15.5"])
    assert "Supplement × dose" in fit.anova().publish("markdown", labels={"supp": "Supplement"})


def test_means_are_published_with_bands_in_order():
    table = galton.fit("y ~ dose * sex", DATA).means("dose", by="sex")
    lines = [line.split()[:3] for line in table.publish().splitlines()[4:10]]
    assert [line[:2] for line in lines] == [[dose, sex] for sex in "fm" for dose in ("0-39", "40-79", "120+")]
    assert float(lines[2][2]) == pytest.approx(table.filter(dose="120+", sex="f")["estimate"].item(), abs=0.005)


def test_a_file_that_cannot_be_written_is_refused(tmp_path, monkeypatch):
    fit = galton.fit("y ~ sex", DATA)
    with pytest.raises(galton.OptionError, match=r"ends in \.docx"):
        fit.publish(path=tmp_path / "a.doc")
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(galton.OptionError, match=r"galton\[office\]"):
        fit.publish(path=tmp_path / "a.docx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("other", ["C(gaps, missing='level')", "cut(held, c(0, 50, 200), missing='level')", "s(age)"])
def test_a_crude_odds_ratio_is_that_of_the_counts_whatever_else_is_in_the_model(other):
    known = pl.int_range(pl.len()) % 4 > 0
    data = DATA.drop_nans().with_columns(gaps=pl.when(known).then(pl.col("age") > 50), held=pl.when(known).then("age"))
    data = data.with_columns(case=pl.col("n") > 1, exposed=(pl.col("sex") == pl.col("sex").first()).cast(int))
    (a, b), (c, d) = (data.filter(exposed=at)["case"].value_counts().sort("case")["count"] for at in (0, 1))
    table = galton.fit(f"case ~ exposed + {other}", data).publish(exponentiate=True, crude=True, digits=8)
    crude = next(line for line in table.splitlines() if line.startswith("exposed")).split()[1]
    assert float(crude) == pytest.approx(a * d / (b * c), rel=1e-6)
