"""A flag takes effect in every output that has a use for it, and is refused where none has."""

import re

import numpy as np
import polars as pl
import pytest

import galton

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


@pytest.fixture
def file(tmp_path):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 60))
    pl.DataFrame({"bmi": x, "z": z, "y": random.poisson(np.exp(x / 2))}).write_csv(tmp_path / "d.csv")
    return tmp_path / "d.csv"


def test_the_report_takes_the_level_and_the_labels(cli, file):
    page, flags = file.with_suffix(".html"), ("--family", "poisson", "--level", 0.8, "--label", "bmi=Body mass")
    assert cli("fit", file, "y ~ bmi + z", *flags, "--json", "--report", page).status == 0
    tables = re.findall(r"<table.*?</table>", page.read_text(), re.DOTALL)
    assert "80% lower" in tables[0] and not any("95%" in table or ">bmi<" in table for table in tables)
    fit = galton.fit("y ~ bmi + z", file, family="poisson")
    row = re.search(r"Body mass.*?</tr>", tables[0], re.DOTALL)[0]
    shown = [float(text.replace("−", "-")) for text in re.findall(r">([-−]?[\d.]+)<", row)]
    estimate, se = fit.table().row(1)[1:3]
    assert shown[-2:] == pytest.approx([estimate - 1.28155 * se, estimate + 1.28155 * se], abs=5e-3)


@pytest.mark.parametrize("command", ["fit", "path"])
def test_a_seed_needs_something_random(cli, file, command):
    refused = cli(command, file, "--seed", 1)
    assert refused.status != 0 and "Nothing here is random" in refused.err
    assert cli(command, file, "--seed", 1, "--alpha", "cv", "--folds", 2).status == 0
