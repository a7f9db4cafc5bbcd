import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from galton.errors import DataError
from galton.tables import open_table

DATA = {
    "real": [0.5, None, float("inf")],
    "whole": [1, None, 3],
    "flag": [True, None, False],
    "text": [" a", None, "NA"],
    "day": [date(2024, 1, 5), None, date(1969, 12, 31)],
    "moment": [datetime(2024, 1, 5, 12, tzinfo=UTC), None, datetime(1970, 1, 1, tzinfo=UTC)],
    "money": [Decimal("1.25"), None, Decimal("2.00")],
    "stay": [timedelta(hours=36), None, timedelta(days=-1)],
    "clock": [time(18), None, time(0)],
    "digits": ["1.5", None, "N/A"],
}
WANTED = DATA | {"day": [19727, None, -1], "moment": [19727.5, None, 0]}
WANTED |= {"stay": [1.5, None, -1], "clock": [0.75, None, 0]}
MAKERS = {
    "dict": dict,
    "records": lambda data: [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)],
    "dict of series": lambda data: {name: pd.Series(values) for name, values in data.items()},
    "dict of polars series": lambda data: {name: pl.Series(values) for name, values in data.items()},
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "pyarrow": pa.table,
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_every_kind_of_frame_gives_the_same_columns(make, cells):
    table = open_table(make(DATA))
    roles = dict.fromkeys(DATA, "auto")
    chunk = table.read(roles)
    assert cells(chunk) == cells(*table.chunks(roles, 1)) == WANTED
    assert [chunk.columns[name].kind for name in ("flag", "day", "moment")] == ["boolean", "date", "date"]
    assert table.frame().to_dict(as_series=False) == WANTED
    assert (table.name, table.notes, table.read({}).n_rows) == ("", [], 3)
    assert sum(frame.height for frame, _ in table.batches({"real": "number"}, 1)) == 3


def test_labels_keep_their_values(make, read):
    data = {
        "id": [2**53 + 1, 2**53, 5],
        "real": [6.0, None, 1.5],
        "flag": [True, None, False],
        "code": ["007", "1", "1"],
    }
    assert read(make(data), "label") == read(make(data), "text") == data
    assert read(make({"day": DATA["day"]}), "label") == {"day": ["2024-01-05", None, "1969-12-31"]}


def test_text_is_a_factor_unless_it_looks_measured(make, read):
    for levels in (["02139", "10027"], ["1", "2", "4+"], ["0.5", "1.0", "1.00"], ["2019-03", "2019-04"], ["#N/A", "a"]):
        assert read(make({"x": levels * 5})) == {"x": levels * 5}
    for form in ("{}.5", "{}", "${}", "{} kg", "19{}-01-05"):
        with pytest.raises(DataError, match=r"'x' .*looks like .*C\(x\)"):
            read(make({"x": list(map(form.format, range(10, 40)))}))
    with pytest.raises(DataError, match=r"beside '\?'.*as\.numeric\(x\)"):
        read(make({"x": [*map(str, range(50, 80)), "?"] * 9}))
    with pytest.raises(DataError, match="Column 'x' has 'oops' at row 3"):
        read(make({"x": ["1", "2", "oops"]}), "number")
    with pytest.raises(DataError, match="differ only by case"):
        read(make({"x": ["a", "A"]}))
    assert read(make({"x": ["1.234", "2,5"]}), "number") == {"x": [1234, 2.5]}
    assert read(make({"x": ["2024-01-05"]}), "date") == {"x": [19727]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": pd.Categorical(["a", None, "A"], ["z", "a", "A"])}),
        pa.table(pd.DataFrame({"g": pd.Categorical(["a", None, "A"], ["z", "a", "A"])})),
        pl.DataFrame({"g": ["a", None, "A"]}, schema={"g": pl.Enum(["z", "a", "A"])}),
    ],
)
def test_categoricals_keep_their_order(frame):
    column = open_table(frame).read({"g": "auto"}).columns["g"]
    assert (column.levels, column.codes.tolist(), column.declared) == (("z", "a", "A"), [1, -1, 2], True)


def test_many_rows_are_coded_on_threads(read):
    numbers = np.random.default_rng(0).integers(-500, 5000, 120_000)
    data = {"g": [f"g{number}" for number in numbers], "n": numbers.tolist()}
    assert read(pl.DataFrame(data), "label") == read(pd.DataFrame(data), "label") == data


def test_floats_are_not_copied():
    x = np.arange(3, dtype=np.float32)
    assert open_table({"x": x}).read({"x": "auto"}).columns["x"].values is x


def test_odd_columns(read):
    assert read({"x": 1.5, "g": "a"}) == {"x": [1.5], "g": ["a"]}
    assert read({"x": range(2), "g": "a"}) == {"x": [0, 1], "g": ["a", "a"]}
    assert read({"x": [1, "2.5", np.nan]}) == {"x": [1, 2.5, None]}
    assert read({"x": np.ma.array([1, 2], mask=[0, 1])}) == {"x": [1, None]}
    assert read({"x": np.array([-128, 127, 0] * 100, np.int8)}, "label") == {"x": [-128, 127, 0] * 100}
    assert read(pd.DataFrame({"x": pd.to_timedelta(["36h", None])})) == {"x": [1.5, None]}
    assert read(pd.DataFrame([[1, 2, 3]], columns=[0, "x", "x"])) == {"0": [1], "x": [2], "x_2": [3]}
    assert read(pl.DataFrame({"^a$": [1], "*": ["b"]}).lazy()) == {"^a$": [1], "*": ["b"]}


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, 2], "z": [1]},
        {"x": np.ones((2, 2))},
        {"x": [[1], [2]]},
        {"x": [1j]},
        pd.DataFrame({"x": [[1], [2]]}),
        pl.DataFrame({"x": [[1], [2]]}),
    ],
)
def test_columns_that_no_model_can_use(data, read):
    with pytest.raises(DataError, match="'x'"):
        read(data)


def test_dicts_and_small_files_import_no_table_library(save):
    script = (
        "import sys; from galton.tables import open_table\n"
        "for data in {'x': [1], 'g': ['a']}, sys.argv[1]: open_table(data).read({'x': 'auto', 'g': 'auto'})\n"
        "assert not {'polars', 'pandas', 'bs4', 'clevercsv'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, save("x,g\n1,a\n")], check=True, timeout=60)
