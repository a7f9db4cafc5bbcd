"""Reading files, and whole processes from a file to the answer."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import galton
from benchmarks import core, truth
from benchmarks.harness import Contest

GLUM_SCRIPT = """
import sys, polars as pl
from glum import GeneralizedLinearRegressor
frame = pl.read_csv(sys.argv[1]).with_columns(pl.col(pl.String).cast(pl.Categorical))
model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True).fit(frame.drop("late"), frame["late"])
print(model.coef_[-2])
"""
STATSMODELS_SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.logit("y ~ a + b", pd.read_csv(sys.argv[1])).fit(disp=0).summary())
"""


def scratch(name: str) -> Path:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder) / name


def output_of(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | environment).stdout


def mixed_table(rows: int) -> pl.DataFrame:
    random = truth.generator(0)
    numbers = {f"x{at}": np.round(random.normal(50, 20, rows), 4) for at in range(8)}
    counts = {f"n{at}": random.integers(0, 1000, rows) for at in range(2)}
    labels = {
        f"g{at}": pl.Series([f"level{code}" for code in range(30)]).gather(random.integers(0, 30, rows))
        for at in range(2)
    }
    return pl.DataFrame(numbers | counts | labels)


def clean_csv() -> Contest:
    mixed_table(5_800_000).write_csv(path := scratch("clean.csv"))
    others = {"polars.read_csv": lambda: pl.read_csv(path).height}
    return Contest(
        lambda: galton.read(path).height, others, target=1 / 1.3, remark=f"{path.stat().st_size / 1e6:.0f} MB"
    )


def untidy_growth() -> Contest:
    """Against ten reads of a tenth of the rows, so a ratio of 1 is linear time."""

    def untidy(rows: int) -> Path:
        table = mixed_table(rows).with_columns(pl.col("x0").cast(pl.String) + "%", pl.col("g0") + "区")
        text = table.with_columns(pl.col("^x.*$").cast(pl.String).str.replace(".", ",", literal=True)).write_csv(
            separator=";"
        )
        (path := scratch("untidy.csv")).write_bytes(("标题\n\n" + text).replace("\n", "\r\n").encode("gbk"))
        return path

    small, large = untidy(100_000), untidy(1_000_000)
    return Contest(
        lambda: galton.read(large).height,
        {"a tenth, ten times": lambda: [galton.read(small).height for _ in range(10)]},
    )


def flights_process() -> Contest:
    frame = pl.from_pandas(core.flights_frame())
    pl.concat([frame] * 10).write_csv(path := scratch("flights.csv"))
    exact = galton.fit(core.FLIGHT_FORMULA, path)

    def ours() -> str:
        lines = output_of("-m", "galton", "fit", path, core.FLIGHT_FORMULA).splitlines()
        return next(line.split()[1] for line in lines if line.startswith("distance"))

    def error(answer: str) -> float:
        return abs(float(answer) - exact.coef["distance"]) / exact.se["distance"]

    return core.accurate(ours, {"polars + glum": partial(output_of, "-c", GLUM_SCRIPT, path)}, error, target=5)


def small_process() -> Contest:
    """galton starts each time with no compiled loops cached, as on its very first run."""
    X = truth.correlated(100, 2)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": truth.draw("binomial", X[:, 0]).astype(int)}).write_csv(
        path := scratch("small.csv")
    )
    others = {"statsmodels script": partial(output_of, "-c", STATSMODELS_SCRIPT, path)}
    return Contest(
        lambda: output_of("-m", "galton", "fit", path, NUMBA_CACHE_DIR=str(scratch("cache"))), others, target=2
    )


CASES = {
    "read a clean 500 MB CSV": clean_csv,
    "read ten times the untidy rows": untidy_growth,
    "process, 3.3M flights": flights_process,
    "process, 100 rows": small_process,
    "process, --help": lambda: Contest(partial(output_of, "-m", "galton", "--help"), {}),
}
