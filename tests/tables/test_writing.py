import csv

import polars as pl
import pytest

from galton.errors import DataError
from galton.tables import write_table, write_whole


@pytest.mark.parametrize("coded", [pl.Categorical(), pl.Categorical("named")])
def test_csv_holds_no_formula(coded, tmp_path):
    dangerous = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-1e5+A1"]
    harmless = ["-1.5", "-1,5", "+2", "-1e-5", "-5%", "-", "007", "北京", "a=b"]
    frame = pl.DataFrame({"=name": dangerous + harmless, "": -0.5})
    write_table([frame, frame.cast({"=name": coded})], path := tmp_path / "out.csv")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["'=name", ""]] + [[cell, "-0.5"] for cell in ["'" + cell for cell in dangerous] + harmless] * 2


def test_standard_output_has_no_mark_and_leaves_missing_values_empty(capsysbinary):
    write_table([pl.DataFrame({"名": ["a", None], "p": [float("nan"), 0.1]})], None)
    assert capsysbinary.readouterr().out.decode() == "名,p\na,\n,0.1\n"


def test_parquet_by_suffix(tmp_path):
    write_table([pl.DataFrame({"x": [1], "g": "=a"}), pl.DataFrame({"x": [0.5], "g": "b"})], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(1, "=a"), (0.5, "b")]
    assert len(list(tmp_path.iterdir())) == 1


def test_a_failure_leaves_the_old_file(save, tmp_path):
    path = save("old")
    with pytest.raises(KeyboardInterrupt), write_whole(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with write_whole(path) as file:
        file.write(b"new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])


@pytest.mark.parametrize("name", ["absent/out.csv", ".", "out.xlsx"])
def test_paths_that_cannot_be_written(name, tmp_path):
    with pytest.raises(DataError, match="Can't write"):
        write_table([pl.DataFrame({"x": [1]})], tmp_path / name)
