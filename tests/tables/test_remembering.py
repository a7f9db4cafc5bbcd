"""Markers and two-digit years, which a model applies to new data as it did to its own."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import galton
from galton.cli import main
from galton.errors import DataError

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def days(year):
    return (date(year, 1, 31) - date(1970, 1, 1)).days


@pytest.mark.parametrize("years", [range(1921, 1960), range(1985, 2025), range(2024, 2033), [1925, 1945, 1965, 1985]])
def test_two_digit_years_stay_in_one_run(years, read):
    assert read("n,x\n" + "".join(f"1,1/31/{year % 100:02}\n" for year in years))["x"] == list(map(days, years))


def test_years_that_fill_the_century_get_a_question(read):
    text = "n,x\n" + "".join(f"1,1/31/{year % 100:02}\n" for year in range(1920, 2020))
    with pytest.raises(DataError, match=r"'x' has two-digit years.*--first-year"):
        read(text)
    assert read(text, first_year=1920)["x"] == list(map(days, range(1920, 2020)))


@pytest.mark.parametrize("memory", [None, 1])
def test_a_saved_model_remembers_its_century_and_markers(memory, save, tmp_path):
    rows = "".join(f"1/31/{year % 100},{year % 7},{days(year) + year % 7}\n" for year in range(1921, 1950))
    fit = galton.fit("y ~ born + x", save("born,x,y\n1/31/40,-99,5\n" + rows), missing=-99, memory=memory)
    fit.save(tmp_path / "model.json")
    predicted = galton.load(tmp_path / "model.json").predict(save("born,x\n1/31/22,0\n1/31/05,0\n1/31/22,-99.0\n"))
    assert predicted == pytest.approx([days(1922), days(1905), np.nan], nan_ok=True)
    with pytest.raises(DataError, match=r"'45311' at row 1, which is not a date"):
        fit.predict({"born": 45311, "x": 0})


def test_a_level_that_looks_missing_stays_one(save):
    path = save("region,y\n" + "NA,1\nEU,3\nNA,2\nEU,5\n")
    assert galton.read(path)["region"].to_list() == ["NA", "EU"] * 2
    for fit in (galton.fit("y ~ region", path, missing=""), galton.fit("y ~ region", galton.read(path))):
        assert fit.predict(path) == pytest.approx([1.5, 4] * 2)
    assert galton.fit("y ~ region", {"region": ["US", "EU"] * 2, "y": [1, 3, 2, 5]}).predict(path)[1] == pytest.approx(
        4
    )


@pytest.mark.parametrize("copies", [1, 20_000])
def test_markers_in_files_and_frames(copies, save, read):
    path = save("x,n,g\n" + "1.5,-99,a\n-99.0,9,refused\n9,2,-99\n" * copies)
    wanted = {"x": [1.5, None, 9] * copies, "n": [None, None, 2] * copies, "g": ["a", None, None] * copies}
    for data in (path, pl.read_csv(path)):
        assert read(data, missing=[-99, "refused", "n=9"]) == wanted
        assert (
            galton.read(data, missing={"x": -99, "n": [9, -99], "g": ["refused", -99]}).to_dict(as_series=False)
            == wanted
        )


def test_markers_on_the_command_line(save, capsys):
    path = save("x,y\n1,2\n2,4.1\n3,5.9\n-99,7\n-98,7\n")
    assert not main(["fit", str(path), "--missing", "-99", "--missing", "x=-98"])
    assert "1.95" in capsys.readouterr().out


@pytest.mark.parametrize(("missing", "message"), [("-99,-98", "several"), ({"X": 9}, "'X'"), ([None], "must be")])
def test_markers_that_would_do_nothing(missing, message):
    with pytest.raises(DataError, match=message):
        galton.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 2]}, missing=missing)


def test_arrays_refuse_markers():
    with pytest.raises(DataError, match="mark such values as NaN"):
        galton.fit_arrays([1, 2, -99], [1, 3, 2], missing=-99)
