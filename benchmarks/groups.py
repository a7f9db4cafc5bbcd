"""Many small fits, one for each group."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

import galton
from benchmarks import truth
from benchmarks.harness import Contest


def logistic_groups(columns: int, groups: int = 10_000, rows: int = 150) -> Contest:
    import polars_ds

    X, names = truth.correlated(groups * rows, columns), [f"x{at}" for at in range(columns)]
    y = (truth.generator(1).random(len(X)) < expit(X @ np.linspace(0.5, -0.5, columns))).astype(float)
    frame = pl.DataFrame({"group": np.repeat(np.arange(groups), rows), "y": y} | dict(zip(names, X.T, strict=True)))

    design, best = np.c_[np.ones(len(X)), X].reshape(groups, rows, -1), np.zeros((groups, columns + 1, 1))
    for _ in range(12):
        risk = expit(design @ best)
        inverse = np.linalg.inv(design.mT @ (design * risk * (1 - risk)))
        best += inverse @ (design.mT @ (y.reshape(groups, rows, 1) - risk))

    def theirs() -> np.ndarray:
        fits = frame.group_by("group").agg(coef=polars_ds.logistic_reg(*names, target="y", add_bias=True))
        return np.roll(fits.sort("group")["coef"].list.first().list.to_array(columns + 1).to_numpy(), 1, axis=1)

    return Contest(
        lambda: galton.fit_by("y ~ .", frame, "group").table()["estimate"].to_numpy().reshape(groups, -1),
        {"polars_ds.logistic_reg": theirs},
        lambda answer: np.abs((answer - best[:, :, 0]) / np.sqrt(inverse.diagonal(0, 1, 2))).max(),
        tolerance=0.1,
        error_unit="standard errors",
        target=3,
        remark="galton also gives standard errors, tests and limits.",
    )


CASES = {f"10,000 logistic fits of 150 x {columns}": partial(logistic_groups, columns) for columns in (3, 5)}
