"""Ordinal and beta regression, from a frame and with standard errors. The peer is given its matrix ready made."""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import special

import galton
from benchmarks import truth
from benchmarks.harness import Contest

COLUMNS = 10
SETTINGS = {f"edi_kernels {method}": {"optimization_alg": method} for method in ("lbfgs", "newton_raphson")}


def contest(family: str, X: np.ndarray, y: np.ndarray, peers: dict[str, Callable[[], np.ndarray]]) -> Contest:
    frame = pl.DataFrame(X, [f"x{at}" for at in range(COLUMNS)], orient="row").with_columns(y=y)
    fit, expected = galton.fit("y ~ .", frame, family=family), peers["edi_kernels newton_raphson"]()
    return Contest(
        lambda: np.asarray(galton.fit("y ~ .", frame, family=family).coef),
        peers,
        lambda answer: np.abs((answer - expected) / fit.se).max(),
        tolerance=0.01,
        error_unit="standard errors from the peer's Newton fit",
        target=3,
    )


def ordinal(rows: int = 500_000) -> Contest:
    from edi_kernels import fast_ordinal_regression

    X = np.asfortranarray(truth.correlated(rows, COLUMNS))
    y = 1.0 + np.digitize(X @ truth.effects(COLUMNS, 1.0) + truth.generator(1).logistic(size=rows), [-2, -0.5, 0.5, 2])
    settings = SETTINGS | {"edi_kernels lbfgs 1e-10": {"tol": 1e-10}}
    peers = {name: lambda own=own: fast_ordinal_regression(X, y, **own)["params"] for name, own in settings.items()}
    return contest("ordinal", X, y, peers)


def beta(rows: int = 500_000) -> Contest:
    from edi_kernels import fast_beta_regression

    X = np.asfortranarray(truth.correlated(rows, COLUMNS))
    mean, with_ones = special.expit(X @ truth.effects(COLUMNS, 0.5)), np.asfortranarray(np.c_[np.ones(rows), X])
    y = truth.generator(1).beta(20 * mean, 20 * (1 - mean))
    peers = {name: lambda own=own: fast_beta_regression(with_ones, y, **own)["b"] for name, own in SETTINGS.items()}
    return contest("beta", X, y, peers)


CASES = {"ordinal 500k x 10": ordinal, "beta 500k x 10": beta}
