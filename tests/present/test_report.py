import html
import json
import os
import pickle
import re
import shutil
import subprocess

import numpy as np
import pytest
from bs4 import BeautifulSoup

import galton
from galton.reports import reporting

NAMES = ["<b>x</b>", "a $_$ b", "收入"]
LEVEL = '"><script>alert(1)</script>'
random = np.random.default_rng(0)
X = random.normal(size=(150, 3))
DATA = dict(zip(NAMES, X.T, strict=True)) | {
    "group": random.choice([LEVEL, "b"], 150),
    "y": X[:, 0] + random.logistic(size=150) > 0,
}


def page(fit, path, **options):
    fit.report(path, **options)
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


def sections(soup):
    return {section.h2.text: section for section in soup("section")}


def cells(section):
    return {row.th.text: [cell.text for cell in row("td")] for row in section.tbody("tr")}


@pytest.fixture(scope="module")
def logistic(tmp_path_factory):
    fit, path = galton.fit("y ~ .", DATA), tmp_path_factory.mktemp("report") / "report.html"
    return fit, path, page(fit, path, profile=True)


def test_the_tables_hold_the_fits_values(logistic):
    fit, _, soup = logistic
    parts, limits = sections(soup), fit.conf_int(method="profile").row(3)[1:]

    def numbers(title):
        return [float(cell) for cell in cells(parts[title])["收入"]]

    assert numbers("Coefficients")[-2:] == [round(limit, 2) for limit in limits]
    assert numbers("Tests by term") == pytest.approx(fit.anova().row(2)[1:], rel=1e-3, abs=0.005)
    assert numbers("Marginal effects")[:2] == [round(value, 3) for value in fit.margins().row(2)[1:3]]
    assert numbers("Variance inflation") == pytest.approx(fit.vif().row(2)[1:], rel=1e-3)
    ratios = cells(parts["Odds ratios"])
    assert ratios[LEVEL][:2] == ["1", "reference"]
    assert list(map(float, ratios["收入"][1].split(" to "))) == pytest.approx(np.exp(limits), rel=1e-2)
    assert f"{fit.evaluate(DATA).auc:.4f}" in parts["Scores"].text


def test_the_page_is_inert_and_names_stay_text(logistic):
    _, path, soup = logistic
    assert not soup(["script", "b", "iframe", "img"])
    assert not re.search(r"https?:|@import|url\((?!#)", path.read_text(encoding="utf-8"))
    ids = [tag["id"] for tag in soup(id=True)]
    assert len(set(ids)) == len(ids)
    assert all(tag["href"].startswith("data:") or tag["href"][1:] in ids for tag in soup(href=True))
    assert {*NAMES} <= {text.text for text in soup.select("svg text")} & {cell.text for cell in soup("th")}


def test_the_notebook_summary_is_an_escaped_table(logistic):
    soup = BeautifulSoup(logistic[0]._repr_html_(), "html.parser")
    assert not soup(["script", "b"])
    assert float(cells(soup)["<b>x</b>"][0]) == round(logistic[0].coef["<b>x</b>"], 2)


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({"family": "multinomial"}, "Relative risk ratios", "Variance inflation"),
        ({"family": "negative_binomial"}, "Rate ratios", "Odds ratios"),
        ({"family": "gaussian", "cov": "HC3"}, "Tests by term", "Marginal effects"),
        ({"family": "gaussian", "alpha": "cv", "folds": 3}, "Choosing the penalty", "Tests by term"),
        ({"family": "gaussian", "solver": galton.GradientDescent(0.001, 3)}, "Convergence", "Tests by term"),
    ],
)
def test_each_sort_of_fit_gets_its_own_parts(options, present, absent, tmp_path):
    fit = galton.fit("y ~ x", {"x": X[:, 0], "y": np.digitize(X[:, 0] + X[:, 1], [-1, 1])}, **options)
    soup = page(fit, tmp_path / "report.html")
    assert present in sections(soup)
    assert absent not in sections(soup)
    assert "Not shown" not in soup.text
    assert options.get("cov", "") in sections(soup)["Coefficients"].text


def test_a_saved_model_reports_what_it_holds(logistic, tmp_path):
    soup = page(pickle.loads(pickle.dumps(logistic[0])), tmp_path / "report.html")
    assert list(sections(soup)) == ["Coefficients", "Odds ratios", "Variance inflation"]
    assert len(soup("svg")) == 1


def test_slow_parts_name_their_call(monkeypatch, examples, tmp_path):
    monkeypatch.setattr(reporting, "MOST_WORK", 1)
    parts = sections(page(galton.fit("height ~ log(father)", examples / "heights.csv"), tmp_path / "report.html"))
    assert "anova()" in parts["Tests by term"].text
    assert "margins()" in parts["Marginal effects"].text


MEASURE = """<iframe src="report.html" width=360 height=700 onload="
const page = contentDocument, plots = [...page.querySelectorAll('svg')];
document.body.textContent = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  loaded: contentWindow.performance.getEntriesByType('resource').length,
  sizes: plots.map(plot => Math.min(plot.clientWidth, plot.clientHeight)),
  text: page.body.innerText,
})"></iframe>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_fits_a_phone_in_a_browser(logistic, tmp_path):
    (frame := logistic[1].with_name("phone.html")).write_text(MEASURE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", frame.as_uri()]
    dumped = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1]))
    assert (seen["overflow"], seen["loaded"]) == (0, 0)
    assert len(seen["sizes"]) == len(logistic[2]("svg"))
    assert min(seen["sizes"]) > 150
    assert all(name in seen["text"] for name in NAMES)


def test_the_checks_are_in_it_with_their_remedies(tmp_path):
    x = np.linspace(-2, 2, 80)
    galton.fit("y ~ x", {"x": x, "y": x * x + np.cos(50 * x)}).report(tmp_path / "report.html")
    assert all(text in (tmp_path / "report.html").read_text(encoding="utf-8") for text in ("PROBLEM", "ns(x, 3)"))
