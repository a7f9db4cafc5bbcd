"""Zero-inflated and hurdle models with every column in both parts, from a frame and with standard errors."""

from functools import partial

import numpy as np
import polars as pl

import galton
from benchmarks import truth
from benchmarks.harness import Contest


def with_edi(frame: pl.DataFrame, form: str, family: str) -> np.ndarray:
    import edi_kernels

    X, y = frame.select(pl.lit(1.0), pl.exclude("y")).to_numpy(order="fortran"), frame["y"].to_numpy().astype(float)
    if family == "poisson":
        found = edi_kernels.fast_zero_augmented_poisson_with_var(X, y, X, form == "hurdle")
    else:
        found = edi_kernels.fast_zinb_with_var(X, X, y)
    count = 2 * X.shape[1]
    return np.concatenate([np.ravel(found["params"])[:count], np.sqrt(np.diag(found["vcov"]))[:count]])


def counts(form: str, family: str, rows: int = 500_000, columns: int = 10) -> Contest:
    X, names, random = truth.correlated(rows, columns), [f"x{at}" for at in range(columns)], truth.generator(1)
    mean = np.exp(0.7 + X @ truth.effects(columns, 0.5)) * (1 if family == "poisson" else random.gamma(2, 0.5, rows))
    y = random.poisson(mean) * (random.logistic(size=rows) > X @ truth.effects(columns, 1.0, seed=3) - 0.8)
    frame = pl.DataFrame(np.asfortranarray(X), names, orient="row").with_columns(y=y)

    def ours() -> np.ndarray:
        fit = galton.fit("y ~ .", frame, family=family, **{form: "~ ."})
        return np.concatenate([fit.coef, fit.se])

    expected = ours()
    return Contest(
        ours,
        {"edi_kernels": partial(with_edi, frame, form, family)},
        lambda answer: np.abs((answer - expected) / np.tile(np.split(expected, 2)[1], 2)).max(),
        tolerance=0.5,
        error_unit="standard errors from galton's",
        target=3,
    )


CASES = {
    "zero-inflated Poisson 500k x 10": partial(counts, "zero", "poisson"),
    "zero-inflated negative binomial 500k x 10": partial(counts, "zero", "negative_binomial"),
    "hurdle Poisson 500k x 10": partial(counts, "hurdle", "poisson"),
}
