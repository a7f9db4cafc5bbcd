"""Ordinal and beta regression, from a frame and with standard errors. The peer is given its matrix ready made."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

import galton
from benchmarks import truth
from benchmarks.harness import Contest

ROWS, COLUMNS = 500_000, 10


def contest(family: str, X: np.ndarray, y: np.ndarray, peer: Callable[[], np.ndarray]) -> Contest:
    frame = pl.DataFrame(X, [f"x{at}" for at in range(COLUMNS)], orient="row").with_columns(y=y)
    fit, expected = galton.fit("y ~ .", frame, family=family), peer()
    return Contest(
        lambda: np.asarray(galton.fit("y ~ .", frame, family=family).coef),
        {"edi_kernels": peer},
        lambda answer: np.abs((answer - expected) / fit.se).max(),
        tolerance=0.01,
        error_unit="standard errors from the peer's",
        target=3,
    )


def ordinal() -> Contest:
    from edi_kernels import fast_ordinal_regression

    X = np.asfortranarray(truth.correlated(ROWS, COLUMNS))
    y = 1.0 + np.digitize(X @ truth.effects(COLUMNS, 1.0) + truth.generator(1).logistic(size=ROWS), [-2, -0.5, 0.5, 2])
    return contest("ordinal", X, y, lambda: fast_ordinal_regression(X, y)["params"])


def beta() -> Contest:
    from edi_kernels import fast_beta_regression

    X = np.asfortranarray(truth.correlated(ROWS, COLUMNS))
    mean, with_ones = special.expit(X @ truth.effects(COLUMNS, 0.5)), np.asfortranarray(np.c_[np.ones(ROWS), X])
    y = truth.generator(1).beta(20 * mean, 20 * (1 - mean))
    return contest("beta", X, y, lambda: fast_beta_regression(with_ones, y)["b"])


CASES = {"ordinal 500k x 10": ordinal, "beta 500k x 10": beta}
