"""Conditional logistic regression, from a frame and with standard errors.

R is timed on its fitting routine alone, with the matrix already made. With one case a set, Breslow's method is exact.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import galton
from benchmarks import truth
from benchmarks.harness import Contest, Timed

SCRIPT = """
library(survival)
data <- matrix(readBin(commandArgs(TRUE), "double", {rows} * ({columns} + 2)), {rows})
X <- data[, 1:{columns}]; y <- Surv(rep(1, {rows}), data[, {columns} + 1]); sets <- as.integer(data[, {columns} + 2])
run <- function() coxph.fit(X, y, sets, NULL, NULL, coxph.control(), NULL, "breslow", NULL, resid = FALSE)
invisible(run())
seconds <- system.time(fit <- run())[["elapsed"]]
cat(sprintf("%.17g", c(seconds, fit$coefficients, sqrt(diag(fit$var)))))
"""


def in_r(frame: pl.DataFrame) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "run.R")
        frame.to_numpy().T.tofile(data)
        script.write_text(SCRIPT.format(rows=frame.height, columns=frame.width - 2))
        printed = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return Timed(np.array(answer), seconds)


def conditional(rows: int = 500_000, columns: int = 10, size: int = 5) -> Contest:
    X, names = truth.correlated(rows, columns), [f"x{at}" for at in range(columns)]
    appeal = (X @ truth.effects(columns, 1.0) + truth.generator(1).gumbel(size=rows)).reshape(-1, size)
    cases = (appeal == appeal.max(axis=1, keepdims=True)).ravel().astype(int)
    frame = pl.DataFrame(np.asfortranarray(X), names, orient="row").with_columns(y=cases, set=np.arange(rows) // size)
    expected = in_r(frame).answer

    def ours() -> np.ndarray:
        fit = galton.fit(f"y ~ {' + '.join(names)} + strata(set)", frame)
        return np.concatenate([fit.coef, fit.se])

    return Contest(
        ours,
        {"R coxph.fit": partial(in_r, frame)},
        lambda answer: np.abs((answer - expected) / np.tile(expected[columns:], 2)).max(),
        tolerance=0.01,
        error_unit="standard errors from R's",
        target=3,
    )


CASES = {"conditional logistic 500k x 10": conditional}
