"""Workers, firms and years absorbed, from a frame and with errors clustered by worker.

fixest is timed inside R. At tolerances tight enough for a reference it takes many minutes on barely connected data, so
answers are compared with galton's, which the tests hold to the fit with dummies.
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

FORMULA = "y ~ x1 + x2 | worker + firm + year"
SCRIPT = """
library(fixest)
data <- as.data.frame(matrix(readBin(commandArgs(TRUE), "double", {rows} * 6), {rows}))
names(data) <- c("worker", "firm", "year", "x1", "x2", "y")
data[1:3] <- lapply(data[1:3], as.integer)
seconds <- system.time(fit <- {call}({formula}, data, cluster = ~worker, lean = TRUE, notes = FALSE{more}))[["elapsed"]]
cat(sprintf("%.17g", c(seconds, coef(fit), se(fit))))
"""


def careers(n_workers: int, n_firms: int, barely: bool, counts: bool, n_years: int = 8) -> pl.DataFrame:
    """A tenth of the workers move each year: to any firm, or if `barely`, only to a neighbour on a ring."""
    random, shape = truth.generator(1), (n_workers, n_years)
    moves = random.choice([-1, 1], shape) if barely else random.integers(n_firms, size=shape)
    firm = (
        random.integers(n_firms, size=(n_workers, 1)) + (moves * (random.random(shape) < 0.1)).cumsum(axis=1)
    ) % n_firms
    (worker, year), firm = np.indices(shape).reshape(2, -1), firm.ravel()
    effects = random.normal(size=n_workers)[worker] + random.normal(size=n_firms)[firm] + year / 10
    x1, x2 = random.normal(size=(2, len(firm))) + effects / 2
    eta = 0.3 * x1 - 0.2 * x2 + effects / 2
    y = random.poisson(np.exp(eta + 1)) if counts else eta + random.normal(size=len(firm))
    return pl.DataFrame({"worker": worker, "firm": firm, "year": year, "x1": x1, "x2": x2, "y": y})


def in_r(frame: pl.DataFrame, counts: bool) -> Timed:
    call, more = ("fepois", ", ssc = ssc(K.adj = FALSE)") if counts else ("feols", "")
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "run.R")
        frame.cast(pl.Float64).to_numpy().T.tofile(data)
        script.write_text(SCRIPT.format(rows=frame.height, call=call, formula=FORMULA, more=more))
        printed = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return Timed(np.array(answer), seconds)


def absorbed(barely: bool, counts: bool, n_workers: int = 120_000, n_firms: int = 12_000) -> Contest:
    frame = careers(n_workers, n_firms, barely, counts)
    table = frame.to_pandas()

    def ours() -> np.ndarray:
        fit = galton.fit(FORMULA, frame, family="poisson" if counts else "gaussian", cluster="worker")
        return np.concatenate([fit.coef, fit.se])

    def by_fereg() -> np.ndarray:
        import fereg

        solve = partial(fereg.fepois, ssc=fereg.ssc(k_adj=False)) if counts else fereg.feols
        fit = solve(FORMULA, table, vcov={"CRV1": "worker"}, lean=True, copy_data=False)
        return np.concatenate([fit.coef(), fit.se()])

    expected = ours()
    return Contest(
        ours,
        {"fereg": by_fereg, "R fixest": partial(in_r, frame, counts)},
        lambda answer: np.abs((answer - expected) / np.tile(expected[2:], 2)).max(),
        tolerance=0.01,
        error_unit="standard errors from galton's",
        target=2 if counts else 1.5,
    )


CASES = {
    f"absorbed {family} 960k, {joined} connected": partial(absorbed, joined == "barely", family == "poisson")
    for family in ("least squares", "poisson")
    for joined in ("well", "barely")
}
