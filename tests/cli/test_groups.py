import json

import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton


def test_fits_by_group(cli, examples, tmp_path):
    data, plot, out = examples / "heights.csv", tmp_path / "forest.svg", tmp_path / "out.csv"
    arguments = ["fit", data, "height ~ father", "--by", "sex", "--subset", "mother > 62"]
    result = cli(*arguments, "--json", "--plot", plot, "--predict", data, out)
    expected = galton.fit("height ~ father", data, subset="mother > 62 & sex == 'male'")
    assert_allclose([row["se"] for row in json.loads(result.out)["table"] if row["sex"] == "male"], expected.se)
    assert pl.read_csv(out)["prediction"][0] == pytest.approx(expected.predict(data)[0]) and plot.exists()
    assert "Subset: mother > 62" in " ".join(cli(*arguments).out.split())


def test_a_search_and_the_checks(cli, examples):
    arguments = ["fit", examples / "o-rings.csv", "damaged ~ temperature + pressure", "--stepwise", "bic", "--check"]
    fields = json.loads(cli(*arguments, "--json").out)
    assert [step["term"] for step in fields["stepwise"]] == ["", "pressure"] and "too small" in fields["selection"]
    assert {row["check"] for row in fields["check"] if row["verdict"] == "problem"} == {"events"}
    assert "PROBLEM" in cli(*arguments).out
    assert "pressure" in json.loads(cli(*arguments, "--force", "pressure", "--json").out)["coef"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "sex", "--anova"], "--anova is for one fit"),
        (["--by", "sex", "--stepwise", "aic"], "--stepwise is for one fit"),
        (["--force", "father"], "for --stepwise"),
        (["--predict", "a.csv", "b.csv"], "--predict is for --by"),
    ],
)
def test_no_flag_is_ignored(cli, examples, flags, message):
    result = cli("fit", examples / "heights.csv", "height ~ father", *flags)
    assert result.status == 1 and message in result.err
