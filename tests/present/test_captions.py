"""Tables and plots say what they show, so that each can stand alone."""

import docx
import numpy as np
import polars as pl
import pytest

import galton
from galton.cli import main

random = np.random.default_rng(1)
AGE, SEX = random.uniform(20, 80, 200), random.choice(["f", "m"], 200)
DATA = pl.DataFrame(
    {
        "age": AGE,
        "sex": SEX,
        "arm": random.choice(["a", "b"], 200),
        "site": random.integers(0, 40, 200),
        "ill": random.integers(0, 2, 200),
        "pay": np.exp(1 + 0.01 * AGE + 0.3 * (SEX == "m") + 0.2 * random.normal(size=200)),
    }
)


def said(table):
    return " ".join(str(table).split())


def plot_text(figure):
    return said(" ".join(text.get_text() for text in figure.findobj(lambda each: hasattr(each, "get_text"))))


@pytest.mark.parametrize("response", ["log(pay)", "log(pay / 1000)", "np.log10(pay)", "log(pay, 3)", "I(log2(pay))"])
def test_a_ratio_for_a_logged_response_is_of_geometric_means_in_any_units(response):
    expected = np.exp(galton.fit("log(pay) ~ sex + age", DATA).table().select("estimate", "lower", "upper").row(1))
    found = galton.fit(f"{response} ~ sex + age", DATA).contrasts("sex", scale="ratio")
    assert found.select("estimate", "lower", "upper").row(0) == pytest.approx(expected)
    assert "geometric mean" in said(found)


def test_word_breaks_a_heading_before_its_bracket(tmp_path):
    galton.fit("ill ~ sex + age", DATA).publish(exponentiate=True, crude=True, path=tmp_path / "a.docx")
    assert docx.Document(tmp_path / "a.docx").tables[0].rows[0].cells[1].text == "Crude odds ratio \n(95% CI)"


def test_results_name_their_response_variable_test_and_errors():
    fit, labels = galton.fit("ill ~ sex + age", DATA, cluster="site"), {"ill": "illness", "sex": "Sex"}
    text = said(fit.contrasts("sex", scale="ratio").publish(labels=labels))
    assert "Levels of Sex are compared by the probability of illness, averaged over the rows." in text
    assert "clustered by site" in text
    assert "Wald F tests for ill = 1." in said(fit.anova())
    assert "Likelihood-ratio χ² tests" in said(galton.fit("ill ~ sex", DATA).anova())
    assert "log ratios" not in said(fit.means("sex", over="grid")) + said(fit.contrasts("sex"))
    boot = fit.bootstrap(99)
    for table in (text, fit.table(True), fit.test("m", True), boot.table(True), boot.contrasts("sex", scale="ratio")):
        assert "Standard errors are those of the log ratios." in said(table)
    assert "can be below 0.02." in said(boot)


def test_labels_reach_coefficients_crossed_levels_and_powers():
    fit, labels = galton.fit("pay ~ C(sex) * arm + I(age^2)", DATA), {"sex": "Sex", "sex[m]": "Men", "b": "Drug"}
    text = fit.table().publish(labels=labels | {"Estimate": "Pounds"})
    assert all(words in text for words in ("Sex: Men × arm: Drug", "age²", "Pounds"))
    assert "Men:Drug" in fit.contrasts(["sex", "arm"]).publish(labels=labels)
    assert "Age² " in fit.publish(labels={"age": "Age"})


def test_an_outcome_does_not_read_as_an_interaction():
    fit = galton.fit("C(site %% 3) ~ sex", DATA)
    assert "Two — sex: m" in fit.margins().publish(labels={"2": "Two"})
    assert "zero — Intercept" in galton.fit("site ~ sex", DATA, family="poisson", hurdle="~ 1").table().publish()


def test_an_estimate_beside_its_interaction_is_not_passed_off_as_an_average():
    fit, remark = galton.fit("ill ~ sex * age + arm", DATA), "at their reference, or 0."
    assert remark in said(fit.publish())
    assert remark in plot_text(fit.plot("forest"))
    assert remark not in said(fit.publish(keep="arm"))


def test_plots_say_what_is_not_identified_and_on_which_scale():
    fit = galton.fit("pay ~ age + months", DATA.with_columns(months=12 * AGE))
    assert "age (carries months)" in plot_text(fit.plot("forest"))
    assert "doesn't determine" in plot_text(fit.plot("effects"))
    assert galton.fit("pay ~ age", DATA, family="gamma").plot("ratio").axes[0].get_ylabel().endswith("inverse scale")


def test_a_narrow_log_axis_has_ticks_on_both_sides_of_one():
    axes = galton.fit("pay ~ sex + arm", DATA, family="gamma", link="log").plot("forest").axes[0]
    assert any(1 < tick < axes.get_xlim()[1] for tick in axes.get_xticks())


def test_a_dispersion_from_a_few_short_exposures_is_not_called_chance():
    years = np.r_[np.full(3, 1e-4), np.ones(397)]
    data = {"died": np.r_[np.ones(3), np.arange(397) % 2], "years": years, "x": np.arange(400.0) % 7}
    row = galton.fit("died ~ x", data, family="poisson", offset="log(years)").check().row(0, named=True)
    assert row["figure"] > 10
    assert row["finding"].endswith("rows that expect very few events.")


def test_groups_take_labels_and_refuse_what_they_cannot_use(tmp_path, capsys):
    DATA.write_csv(path := tmp_path / "a.csv")
    command = ["fit", str(path), "pay ~ age", "--by", "sex"]
    assert not main([*command, "--label", "m=Men", "--title", "Pay", "--plot", str(tmp_path / "a.svg")])
    assert said(capsys.readouterr().out).startswith("Pay sex Term")
    assert "Men" in (tmp_path / "a.svg").read_text()
    assert main([*command, "--no-p-values"]) == 1
