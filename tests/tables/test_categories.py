import sys

import pandas as pd
import polars as pl
import pytest

import galton

FRAME = pd.DataFrame(
    {"dose": pd.Categorical(["high", "low", "mid", None] * 2, ["none", "low", "mid", "high"]), "y": range(8)}
)


@pytest.mark.parametrize("memory", [None, 1])
@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_a_stored_categorical_keeps_its_order(write, memory, tmp_path):
    getattr(FRAME.dropna(), write)(path := tmp_path / "doses")
    expected = {"Intercept": 3, "dose[T.mid]": 1, "dose[T.high]": -1}
    assert dict(galton.fit("y ~ dose", path, memory=memory).coef) == pytest.approx(expected)


def test_a_polars_categorical_has_no_order(tmp_path):
    frame = pl.DataFrame({"dose": pl.Series(["mid", "low"] * 2, dtype=pl.Categorical), "y": [1.5, 2, 4, 8]})
    frame.write_parquet(path := tmp_path / "doses.parquet")
    assert list(dict(galton.fit("y ~ dose", path).coef)) == ["Intercept", "dose[T.mid]"]


def test_without_pyarrow_a_note_says_so(tmp_path, monkeypatch):
    FRAME.to_parquet(path := tmp_path / "doses.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.warns(galton.GaltonNote, match="Sorted the levels"):
        assert galton.read(path).height == 8
