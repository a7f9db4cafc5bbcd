"""Stata, SPSS and SAS files. pandas writes the Stata ones, so that the reader is not checked against itself."""

from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, FormulaError
from galton.cli import main
from galton.tables import open_table

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"school": [10, 1, 2] * 10, "age": rng.integers(20, 60, 30), "pay": rng.normal(size=30)})
SCHOOLS = {1: "primary", 2: "middle", 5: "unused", 10: "college"}
LABELS = {"school": "Highest school", "age": "Age in years", "pay": "Hourly pay"}
EXPECTED = np.linalg.lstsq(np.c_[np.ones(30), FRAME.school == 2, FRAME.school == 10, FRAME.age], FRAME.pay)[0]


@pytest.fixture
def stata(tmp_path):
    def stata(frame=FRAME, name="data.dta", **options):
        pd.DataFrame(frame).to_stata(tmp_path / name, write_index=False, **options)
        return tmp_path / name

    return stata


@pytest.fixture
def survey(stata):
    return stata(value_labels={"school": SCHOOLS}, variable_labels=LABELS)


@pytest.mark.parametrize("kind", [114, 117, 118, "sav", "zsav"])
def test_labels_are_levels_in_the_order_of_their_codes(kind, stata, tmp_path):
    if isinstance(kind, int):
        path = stata(value_labels={"school": SCHOOLS}, version=kind)
    else:
        path = tmp_path / "data"
        pyreadstat.write_sav(FRAME, path, compress=kind == "zsav", variable_value_labels={"school": SCHOOLS})
    for memory in (None, "1KB"):
        fit = galton.fit("pay ~ school + age", path, memory=memory)
        assert list(dict(fit.coef))[1:3] == ["school[T.middle]", "school[T.college]"]
        assert_allclose(fit.coef, EXPECTED)
    assert_allclose(fit.predict(path)[0], fit.predict({"school": "college", "age": FRAME.age[0]}))


def test_files_that_hold_different_codes_agree_on_their_order(stata):
    paths = [stata(FRAME[FRAME.school == code], f"{code}.dta", value_labels={"school": SCHOOLS}) for code in (10, 1, 2)]
    assert_allclose(galton.fit("pay ~ school + age", paths).coef, EXPECTED)


def test_the_codes_behind_labels(survey):
    fit = galton.fit("pay ~ as.numeric(school)", survey)
    assert_allclose(fit.coef, np.polyfit(FRAME.school, FRAME.pay, 1)[::-1])
    assert "as its codes" in str(fit)
    with pytest.raises(FormulaError, match="a number is compared with levels such as 'primary'"):
        galton.fit("pay ~ I(school == 1)", survey)


def test_user_defined_missing_values(tmp_path, read):
    frame = pd.DataFrame({"age": [30, 99, -1, 41.5], "sex": [1, 9, 2, 1], "town": ["Ely", "", "?", "007"]})
    labels = {"age": {99: "Refused"}, "sex": {1: "male", 2: "female", 9: "Refused"}}
    missing = {"age": [{"lo": -9, "hi": -1}, 99], "sex": [9], "town": ["?"]}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges=missing)
    assert read(path) == {
        "age": [30, None, None, 41.5],
        "sex": ["male", None, "female", "male"],
        "town": ["Ely", None, None, "007"],
    }
    frame, labels = pd.DataFrame({"n": [1, "a", 3]}), {"n": {"a": "Refused"}}
    pyreadstat.write_dta(frame, path, missing_user_values={"n": ["a"]}, variable_value_labels=labels)
    assert read(path) == {"n": [1, None, 3]}


@pytest.mark.parametrize(
    ("values", "labels"), [([1, 2, 3, 4, 5], {1: "Low", 5: "High"}), ([20, 50, 89], {89: "89 OR OLDER", 99: "NA"})]
)
def test_partly_labelled_amounts(values, labels, stata, read):
    assert read(stata({"x": values}, value_labels={"x": labels})) == {"x": values}


@pytest.mark.parametrize("values", [[20, 50, 99], [0, 1, 2, 99]])
def test_a_labelled_code_among_amounts_gets_a_question(values, stata, read):
    path = stata({"x": values}, value_labels={"x": {0: "none", 99: "Refused"}})
    with pytest.raises(DataError, match=r"labels 99 as 'Refused'.*--missing 'x=99'"):
        read(path)
    assert read(path, "number")["x"] == values
    assert read(path, "label")["x"][-2:] == [str(values[-2]), "Refused"]
    for marker in (99, {"x": "Refused"}):
        assert read(path, "auto" if values[0] else "number", missing=marker)["x"] == [*values[:-1], None]


@pytest.mark.parametrize("write", ["write_dta", "write_sav", "write_xport", "write_por"])
def test_dates_and_times(write, tmp_path, read):
    frame = pd.DataFrame({"D": [date(1970, 1, 3), None], "T": [datetime(2024, 1, 1, 18, 0, 1), datetime(1969, 12, 31)]})
    getattr(pyreadstat, write)(frame, path := tmp_path / "data")
    assert read(path) == {"D": [2, None], "T": [(19723 * 86400 + 64801) / 86400, -1]}
    assert open_table(path).read({"D": "auto"}).columns["D"].kind == "date"
    if write != "write_dta":
        getattr(pyreadstat, write)(pd.DataFrame({"AT": [time(18)]}), path)
        assert read(path) == {"AT": [0.75]}


def test_variable_labels_are_saved_and_shown(survey, tmp_path):
    fit = galton.fit("pay ~ C(school, ref='middle') * age", survey)
    fit.save(tmp_path / "model.json")
    table = galton.load(tmp_path / "model.json").publish(labels={"age": "Age"})
    assert all(text in table for text in ("Highest school × Age", "for Hourly pay")) and "Age in" not in table
    [axes] = fit.plot("curve").axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Age in years", "Hourly pay")
    rows = [text.get_text() for text in fit.plot("coefficients").axes[0].get_yticklabels()]
    assert [row.strip() for row in rows[-4:]] == ["Age in years", "Highest school × Age in years", "primary", "college"]


def test_predict_writes_labels(survey, tmp_path):
    galton.fit("pay ~ school + age", survey).save(model := tmp_path / "model.json")
    assert main(["predict", str(model), str(survey), "-o", str(tmp_path / "out.csv")]) == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.school.tolist() == FRAME.school.map(SCHOOLS).tolist()
    assert_allclose(written[["age", "pay"]], FRAME[["age", "pay"]])
    assert written.prediction[1] == pytest.approx(EXPECTED[0] + EXPECTED[3] * FRAME.age[1])


def test_a_truncated_file(survey, read):
    with pytest.raises(DataError, match="can't be read as a Stata file"):
        read(survey.read_bytes()[:700])
    pyreadstat.write_xport(FRAME, survey)
    with pytest.raises(DataError, match="truncated SAS transport"):
        read(survey.read_bytes()[:-100])
