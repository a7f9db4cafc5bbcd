"""A labelled SPSS file, taken to subgroups and their forest plot."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import galton

random = np.random.default_rng(0)
ROWS = pd.DataFrame({name: random.integers(1, 3, 400) for name in ("ill", "arm", "sex")}, dtype=float)
ROWS = ROWS.assign(grade=random.choice([1.0, 2, 3, 9], 400), age=random.uniform(20, 80, 400))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    words = {"ill": "No Yes", "arm": "Placebo Drug", "sex": "F M", "grade": "Mild Moderate Severe"}
    labels = {name: dict(enumerate(own.split(), 1)) for name, own in words.items()}
    labels["grade"][9] = "Unknown"
    path, columns = tmp_path_factory.mktemp("trial") / "a.sav", {"arm": "Treatment", "sex": "Sex at birth"}
    pyreadstat.write_sav(ROWS, path, column_labels=columns, variable_value_labels=labels, missing_ranges={"grade": [9]})
    return path


def test_a_missing_code_is_no_class_and_an_ordinal_table_says_which_way_it_runs(trial):
    fit = galton.fit("grade ~ arm", trial, family="ordinal")
    assert "Unknown" not in str(fit)
    assert "Above 1 means a later class among Mild, Moderate, Severe." in " ".join(
        fit.publish(exponentiate=True).split()
    )


def test_a_forest_of_contrasts_draws_each_subgroups_risk_ratio(trial):
    contrasts = galton.fit("ill ~ arm * sex", trial).contrasts("arm", by="sex", scale="ratio")
    [axes] = contrasts.plot(labels={"sex": "Sex"}).axes
    risks = (ROWS["ill"] == 2).groupby([ROWS["arm"], ROWS["sex"]]).mean()
    assert axes.lines[0].get_xdata() == pytest.approx(risks[2.0] / risks[1.0]) and axes.get_xscale() == "log"
    assert [text.get_text().strip() for text in axes.get_yticklabels()] == ["Drug against Placebo", "Sex: F", "Sex: M"]


def test_a_table_without_intervals_has_no_forest(trial):
    with pytest.raises(galton.OptionError, match="estimates with their intervals"):
        galton.fit("ill ~ arm", trial).anova().plot()


def test_the_command_line_draws_contrasts_and_saved_models(cli, trial, tmp_path):
    model, picture = tmp_path / "m.json", tmp_path / "a.svg"
    command = "fit", trial, "ill ~ arm * sex", "--plot", picture, "--plot-kind", "contrasts"
    assert "--contrasts. Ask for that too" in cli(*command).err
    outcome = cli(*command, "--contrasts", "arm", "--within", "sex", "--save", model, "--table", tmp_path / "a.md")
    assert outcome.status == 0 and "Drug against Placebo" in picture.read_text(encoding="utf-8")
    assert "| Sex at birth" in (tmp_path / "a.md").read_text(encoding="utf-8")
    assert cli("show", model, "--exponentiate", "--plot", picture).status == 0
    assert "Odds ratio" in picture.read_text(encoding="utf-8")
    assert "--level goes with --interval" in cli("predict", model, trial, "--level", "0.8").err


def test_a_smooth_leads_the_effects(trial):
    assert galton.fit("ill ~ arm + sex + s(age)", trial).plot().axes[0].get_xlabel() == "age"


def test_the_files_labels_reach_every_table(trial):
    fit = galton.fit("ill ~ arm + s(age) + (1 | sex)", trial)
    table = fit.publish(labels={"age": "Years"})
    assert "Groups: Sex at birth" in table and "s(Years)" in table
    assert "\nTreatment " in fit.anova().publish() and "\nTreatment " in fit.means("arm").publish()
    assert "Treatment: Drug" in galton.fit_by("ill ~ arm", trial, by="sex").table().publish()
