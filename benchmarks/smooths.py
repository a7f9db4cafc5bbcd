"""Four smooths of 20 knots, on Gu and Wahba's test functions. The error is the distance from the true log odds."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import galton
from benchmarks import truth
from benchmarks.harness import Contest, Timed

NAMES, CHECKED = ["x0", "x1", "x2", "x3"], 20_000
FORMULA = "y ~ " + " + ".join(f"s({name}, k=20, bs='cr')" for name in NAMES)
SCRIPT = """
suppressMessages(library(mgcv))
d <- setNames(as.data.frame(matrix(readBin(commandArgs(TRUE), "double", 5 * {rows}), {rows})), c(paste0("x", 0:3), "y"))
seconds <- system.time(fit <- bam({formula}, {family}(), d, discrete = TRUE, nthreads = 2))[["elapsed"]]
cat(seconds, predict(fit, d[1:{checked}, ], discrete = FALSE))
"""


def curves(rows: int, family: str) -> tuple[pl.DataFrame, np.ndarray]:
    random = truth.generator(11)
    a, b, c, _ = xs = random.uniform(size=(4, rows))
    eta = 2 * np.sin(np.pi * a) + np.exp(2 * b) + 0.2 * c**11 * (10 * (1 - c)) ** 6 + 1e4 * c**3 * (1 - c) ** 10
    eta = (eta - eta.mean()) / 2
    y = eta + random.normal(size=rows) if family == "gaussian" else 1.0 * (random.logistic(size=rows) < eta)
    return pl.DataFrame(dict(zip(NAMES, xs, strict=True)) | {"y": y}), eta[:CHECKED]


def in_r(frame: pl.DataFrame, family: str) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data"), Path(folder, "run.R")
        frame.to_numpy().T.tofile(data)
        script.write_text(SCRIPT.format(rows=frame.height, formula=FORMULA, family=family, checked=CHECKED))
        printed = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return Timed(lambda: np.array(answer), seconds)


def smooths(rows: int, family: str, target: float | None) -> Contest:
    """Each contender gives a function for its predictions, so that only fitting is timed."""
    frame, expected = curves(rows, family)
    table, some = frame.to_pandas(), frame[:CHECKED]

    def ours() -> object:
        return partial(galton.fit(FORMULA, frame, family=family).predict, some, scale="link")

    def by_hea() -> object:
        import hea.family
        from hea.models import bam

        fit = bam(FORMULA, frame, family=getattr(hea.family, family.title())(), discrete=True)
        return lambda: np.asarray(fit.predict(some, type="link")).ravel()

    def by_superglm() -> object:
        from superglm import Spline, SuperGLM

        features = {name: Spline("cr", k=20) for name in NAMES}
        fit = SuperGLM(family, selection_penalty=0.0, features=features, discrete=True)
        fit.fit_reml(table[NAMES], table["y"].to_numpy())
        link = (lambda mean: mean) if family == "gaussian" else lambda mean: np.log(mean / (1 - mean))
        return lambda: link(fit.predict(table[NAMES][:CHECKED]))

    def error(predict: object) -> float:
        return float(np.sqrt(np.mean(np.square(predict() - expected))))

    peers = {
        "hea bam, binned": by_hea,
        "superglm, binned": by_superglm,
        "mgcv bam, binned": partial(in_r, frame, family),
    }
    return Contest(ours, peers, error, 1.5 * error(ours()), "RMS distance from the true predictor", target)


CASES = {
    "logistic 1M rows, four smooths of 20 knots": partial(smooths, 1_000_000, "binomial", 4),
    "gaussian 1M rows, four smooths of 20 knots": partial(smooths, 1_000_000, "gaussian", None),
    "logistic 20,000 rows, four smooths of 20 knots": partial(smooths, 20_000, "binomial", None),
}
