import re

import numpy as np
import pytest
from bs4 import BeautifulSoup

import galton
from galton.present.text import _ratios

# Odds of 1/4, 1 and 4, so the ratios against a are 4 and 16, with Woolf's errors sqrt(1/10 + 1/40 + ...).
COUNTS = {"g": ["a", "b", "c"], "yes": [10, 25, 40], "no": [40, 25, 10]}
AWKWARD = ["a|b", "<b>&amp;</b>", "50% _x_ $1 #{~^}", "\\textbf{x}", "*[l](u)`", "two\nlines\x1b[0m", "汉字"]


def cells(*fits, **options):
    page = BeautifulSoup(galton.side_by_side(*fits, format="html", **options), "html.parser")
    return [[cell.text.strip() for cell in row.find_all(["th", "td"])] for row in page.find_all("tr")]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(list(levels), 200) for name, levels in {"g": "abc", "h": "uvw", "k": "pqr"}.items()}
    return columns | {"x": rng.normal(size=200), "y": rng.poisson(3, 200)}


def test_odds_ratios_with_their_reference():
    fit = galton.fit("cbind(yes, no) ~ g", COUNTS)
    assert cells(fit, exponentiate=True, labels={"g": "Group"})[:6] == [
        ["", "Odds ratio", "95% CI", "p"],
        ["Intercept", "0.250", "0.125 to 0.500", "<0.001"],
        ["Group", "", "", ""],
        ["a", "1", "reference", ""],
        ["b", "4.00", "1.65 to 9.72", "0.002"],
        ["c", "16.0", "6.01 to 42.6", "<0.001"],
    ]
    assert fit.publish() == galton.side_by_side([fit])


def test_profile_limits_at_a_level():
    fit = galton.fit("cbind(yes, no) ~ g", COUNTS)
    rows, (_, lower, upper) = cells(fit, method="profile", level=0.9, digits=6), fit.conf_int(0.9, "profile").row(2)
    assert (rows[0][2], rows[5][2]) == ("90% CI", f"{lower:.5f} to {upper:.5f}")


def test_models_share_rows_whatever_their_reference_or_order(data):
    first, second = galton.fit("y ~ g * h", data), galton.fit("y ~ x + h * C(g, ref='c')", data, cov="HC1")
    rows = {name: rest for name, *rest in cells({"one": first, "two": second}, digits=8)}
    assert rows[""] == ["one", "two"] and rows["x"][0] == "" and rows["Observations"] == ["200", "200"]
    assert (rows["a"][0], rows["c"][1]) == ("0 (reference)", "0 (reference)")
    expected = first.coef["g[T.b]:h[T.w]"], second.coef["h[T.w]:C(g, ref='c')[T.b]"]
    assert [float(cell.split()[0]) for cell in rows["b × w"]] == pytest.approx(expected)
    assert "For (2): Standard errors are HC1" in " ".join(galton.side_by_side(first, second).split())


def test_a_multinomial_has_a_section_for_each_class(data):
    fit = galton.fit("k ~ x + g", data)
    rows = cells(fit, exponentiate=True, digits=8)
    assert [row[0] for row in rows if "against" in row[0]] == ["k = q (against p)", "k = r (against p)"]
    shown = [float(row[1]) for row in rows if " to " in row[2]]
    assert shown == pytest.approx(np.exp(fit.coef))


def test_aliases_arrays_and_fits_without_errors(data):
    fit = galton.fit_arrays(np.c_[data["x"], data["x"]], data["y"], family="poisson", cov="none")
    rows = cells(fit, exponentiate=True)
    assert (rows[0], rows[3]) == (["", "Rate ratio"], ["x2", "aliased"])


def test_a_ratio_close_to_one_keeps_its_digits():
    fit = galton.fit("cbind(yes, no) ~ x", COUNTS | {"x": [0, 10_000, 20_000]})
    assert cells(fit, exponentiate=True)[2][1] == "1.00014"


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([1.0049, 0.99943, 1.0104], ["1.005", "0.999", "1.010"]),
        ([1.0262, 1.0221, 1.0304], ["1.026", "1.022", "1.030"]),
        ([1.0044, 0.853, 1.183], ["1.00", "0.853", "1.18"]),
        ([1.318, 1.0017, 1.731], ["1.32", "1.002", "1.73"]),
        ([0.8, 0.64, 0.99996], ["0.800", "0.640", "0.99996"]),
        ([1.0004, np.nan, np.nan], ["1.00040", "", ""]),
        ([1.0, 0.0, np.inf], ["1.00", "0", "inf"]),
    ],
)
def test_a_ratio_and_its_limits_are_rounded_together(values, shown):
    assert _ratios(np.array(values), 3) == shown


def test_users_text_stays_text():
    data = {"<i>y</i>": np.arange(21.0) ** 2, "g_1": AWKWARD * 3}
    fit = galton.fit(None, dict(reversed(data.items())))
    shown = sorted(level.replace("\n", r"\n").replace("\x1b", r"\x1b") for level in AWKWARD)
    assert [row[0] for row in cells(fit)[3:10]] == shown
    page = BeautifulSoup(galton.side_by_side(fit, fit, names=["<u>", "&"], format="html"), "html.parser")
    assert {tag.name for tag in page.find_all()} == {"table", "thead", "tbody", "tr", "th", "td", "p"}
    assert "\x1b" not in fit.publish()
    markdown = fit.publish("markdown")
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.split("\n\n")[0].split("\n")} == {5}
    assert "<" not in markdown and r"\*\[l\](u)\`" in markdown and "&lt;b&gt;&amp;amp;" in markdown
    latex = fit.publish("latex")
    assert r"50\% \_x\_ \$1 \#\{\textasciitilde{}\textasciicircum{}\}" in latex and r"\textbf" not in latex
    assert {len(re.findall(r"(?<!\\)&", line)) for line in latex.split("\n") if line.endswith(r"\\")} == {3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "word"}, "format must be"),
        ({"exponentiate": True}, "not a ratio"),
        ({"exponentate": True}, "exponentiate"),
        ({"names": ["a", "b"]}, "one name for each"),
        ({"method": "exact"}, "method must be"),
        ({"level": 95}, "between 0 and 1"),
        ({"digits": 0}, "digits"),
    ],
)
def test_bad_options(options, message, data):
    with pytest.raises(galton.OptionError, match=message):
        galton.fit("y ~ x", data).publish(**options)
