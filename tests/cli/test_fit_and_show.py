import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton

DATA = Path(__file__).parent.parent / "inference" / "data.csv"
FORMULA = "event ~ x * h + ns(z, 2) + g"
R = json.loads(DATA.with_name("answers.json").read_text())["logistic"]
EVERYTHING = ("--ratios", "--profile", "--anova", "--margins", "--vif", "--test", "x = 0", "--against", "event ~ z")


def column(records, name):
    return [record[name] for record in records]


def test_every_analysis_is_in_the_json(cli):
    status, out, _ = cli("fit", DATA, FORMULA, "--json", *EVERYTHING)
    fields, fit = json.loads(out), galton.fit(FORMULA, DATA)
    assert status == 0
    assert_allclose(column(fields["table"], "upper"), np.exp(R["profile"])[:, 1], rtol=1e-6)
    assert_allclose(column(fields["anova"], "statistic"), R["anova"]["statistic"], rtol=1e-5)
    assert_allclose(column(fields["vif"], "vif"), R["vif"], rtol=1e-6)
    assert_allclose(column(fields["margins"], "effect"), fit.margins()["effect"])
    assert fields["test"][0]["p_value"] == pytest.approx(fields["p_value"]["x"])
    assert column(fields["against"], "statistic") == [
        None,
        pytest.approx(galton.fit("event ~ z", DATA).deviance - fit.deviance),
    ]


@pytest.mark.parametrize(
    ("format", "mark"), [("text", "\n\nterm  "), ("markdown", "| :-- |"), ("html", "<table"), ("latex", r"\toprule")]
)
def test_every_analysis_takes_the_format(cli, format, mark):
    status, out, _ = cli("fit", DATA, FORMULA, "--format", format, "--level", 0.9, *EVERYTHING)
    assert status == 0 and out.count(mark) == (3 if format == "text" else 6)
    assert out.startswith(galton.fit(FORMULA, DATA).publish(format, exponentiate=True, level=0.9, method="profile"))


def test_the_kind_of_test(cli):
    out = cli("fit", DATA, "y ~ x + g", "--anova", "--anova-test", "LR", "--against", "y ~ x").out
    assert "Linear regression" in out and "(likelihood ratio, chi-squared)" in out and "models (chi-squared)" in out
    assert "(Wald, F)" in cli("fit", DATA, "y ~ x + g", "--anova", "--cov", "HC3").out


def test_residuals_line_up_with_the_file(cli, tmp_path):
    assert cli("fit", DATA, FORMULA, "--residuals", tmp_path / "r.csv").status == 0
    table = pl.read_csv(tmp_path / "r.csv")
    assert table["row"].to_list() == list(range(1, 91))
    for name, expected in (R["residuals"] | {name: R[name] for name in ("leverage", "cooks_distance")}).items():
        assert_allclose(table[name].to_numpy(), np.array(expected, float), rtol=1e-6)


def test_residuals_of_a_multinomial(cli, tmp_path):
    status, _, err = cli("fit", DATA, "kind ~ x", "--residuals", tmp_path / "r.csv")
    assert status == 0 and "without leverage" in err
    assert pl.read_csv(tmp_path / "r.csv").columns[:3] == ["row", "response:bus", "response:car"]


@pytest.mark.parametrize("style", [(), ("--json",), ("--format", "latex")])
def test_a_failed_analysis_loses_nothing_else(cli, tmp_path, style):
    failing = ("--ratios", "--test", "nothing = 0", "--against", "y ~ x + z")
    status, out, err = cli("fit", DATA, "y ~ x", *failing, "--margins", "--save", tmp_path / "m.json", *style)
    assert status == 1 and all(text in err for text in ("not a ratio", "not a coefficient", "different rows"))
    assert "Intercept" in out and "effect" in out
    assert galton.load(tmp_path / "m.json").n_obs == 90
    if "--json" in style:
        assert len(json.loads(out)["errors"]) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((DATA, "--level", 95), "between 0 and 1"),
        ((DATA, "--json", "--format", "html"), "Choose one"),
        (("-", "--against", "y ~ 1"), "not a pipe"),
    ],
)
def test_mistakes_are_caught_before_fitting(cli, arguments, message):
    status, out, err = cli("fit", *arguments)
    assert (status, out) == (1, "") and message in err


def test_residuals_never_replace_the_input(cli, tmp_path):
    (path := tmp_path / "d.csv").write_bytes(DATA.read_bytes())
    assert cli("fit", path, "y ~ x", "--residuals", path).status == 1
    assert path.read_bytes() == DATA.read_bytes()


def test_the_report_gets_the_profile(cli, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(galton.Fit, "report", lambda _, path, **options: calls.append(options))
    cli("fit", DATA, "event ~ x", "--profile", "--report", tmp_path / "r.html")
    assert calls == [{"profile": True, "level": 0.95, "labels": None}]


def test_show(cli, tmp_path):
    fits = {"crude": galton.fit("event ~ x", DATA), "adjusted": galton.fit("event ~ x + g", DATA)}
    crude, adjusted = paths = [tmp_path / f"{name}.json" for name in fits]
    for path, fit in zip(paths, fits.values(), strict=True):
        fit.save(path)
    assert cli("show", crude).out == f"{fits['crude']}\n"
    expected = galton.side_by_side(fits, format="latex", exponentiate=True)
    assert cli("show", *paths, "--ratios", "--format", "latex").out == f"{expected}\n"
    status, out, err = cli("show", *paths, "--test", "g[T.b] = g[T.c]")
    assert status == 1 and "Wald tests for adjusted" in out and "--test for crude" in err
    models = json.loads(cli("show", *paths, "--json", "--test", "x").out)["models"]
    assert [model["test"][0]["estimate"] for model in models] == [fit.coef["x"] for fit in fits.values()]
    assert cli("show", adjusted, "--sql").out == fits["adjusted"].to_sql() + "\n"
    assert cli("show", adjusted, "--sql", "mysql").out == fits["adjusted"].to_sql("mysql") + "\n"
    assert cli("show", *paths, "--sql").status == 1


def test_the_plot_follows_the_table(cli, tmp_path):
    assert cli("fit", DATA, FORMULA, "--ratios", "--level", 0.9, "--plot", tmp_path / "a.svg").status == 0
    drawn = (tmp_path / "a.svg").read_text()
    assert "Odds ratio" in drawn and "(90% CI)" in drawn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", DATA, "--plot-kind", "roc"), "Add --plot roc.png"),
        (("path", DATA, "--plot-kind", "cv"), "Add --plot cv.png"),
        (("fit", DATA, "--anova-test", "F"), "for --anova or --against"),
        (("compare", DATA, "--plot", "a.jpg"), ".png, .svg or .pdf"),
        (("path", DATA, "--plot", "a.jpg"), ".png, .svg or .pdf"),
        (("fit", "y ~ x", DATA), "the file comes first"),
        ((DATA, "y ~ x"), "as in: galton fit "),
    ],
)
def test_a_slip_is_named_before_any_work(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert status and not out and message in err
