import pandas as pd
import polars as pl
import pyarrow as pa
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


@pytest.mark.parametrize("levels", [[6, 2, 4], ["mid", "low", "high"], [0.5, 2.5, 1.5]])
def test_every_container_keeps_a_categorical(levels, tmp_path):
    first, second, third = levels
    frame = pd.DataFrame({"g": pd.Categorical([third, second, first] * 2 + [None], levels), "y": range(7)})
    table, columns = pa.table(frame), {"y": frame["y"].to_numpy()}
    frame.to_feather(tmp_path / "gaps")
    frame.dropna().to_feather(tmp_path / "whole")
    containers = [table, pa.concat_tables([table[:2], table[2:]]), table.to_pandas(types_mapper=pd.ArrowDtype)]
    containers += [columns | {"g": table["g"]}, tmp_path / "gaps", tmp_path / "whole"]
    if isinstance(first, str):
        containers.append(columns | {"g": pl.Series(table["g"].to_pylist(), dtype=pl.Enum(levels))})
    expected = {"Intercept": 3.5, f"g[T.{second}]": -1, f"g[T.{third}]": -2}
    for data in containers:
        assert dict(galton.fit("y ~ g", data).coef) == pytest.approx(expected)


def test_whole_number_levels_in_parquet(tmp_path):
    pd.DataFrame({"g": pd.Categorical([1, 2, 10] * 2), "y": range(6)}).to_parquet(path := tmp_path / "wards")
    assert list(dict(galton.fit("y ~ g", path).coef)) == ["Intercept", "g[T.2]", "g[T.10]"]


@pytest.mark.parametrize("index", [["id"], ["id", None]])
def test_an_index_is_not_a_column(index, tmp_path):
    frame = pd.DataFrame(
        {"x": [1, 2, 4], "y": [2, 1, 5]}, pd.MultiIndex.from_arrays([[7, 3, 5]] * len(index), names=index)
    )
    frame.to_parquet(tmp_path / "parquet")
    frame.to_feather(tmp_path / "arrow")
    for data in (tmp_path / "parquet", tmp_path / "arrow", pa.table(frame)):
        with pytest.warns(galton.GaltonNote, match="index, 'id'"):
            assert galton.read(data).columns == ["x", "y"]


def test_frames_as_x_keep_their_names_and_gaps():
    X = pd.DataFrame({1: pd.array([None, 1, 2, 3, 5], "Int64"), 2: [1.0, 4, 2, 8, 3]})
    fit = galton.fit_arrays(X, [0, 1.5, 2, 7, 4])
    assert fit.n_obs == 4
    assert fit.predict(X[[2, 1]])[1:] == pytest.approx(fit.predict(X)[1:])
