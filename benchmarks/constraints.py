"""Bounds, a monotone smooth, and the tweedie power."""

from functools import partial

import numpy as np
import polars as pl

import galton
from benchmarks import peers, truth
from benchmarks.harness import Contest


def bounded(alpha: float, rows: int = 1_000_000, columns: int = 20) -> Contest:
    """Poisson, with no slope below zero. About half of the bounds bind."""
    from glum import GeneralizedLinearRegressor

    X = truth.correlated(rows, columns)
    y, bounds = (
        truth.draw("poisson", X @ truth.effects(columns, 0.5)),
        {f"x{at + 1}": (0, None) for at in range(columns)},
    )
    fit = partial(galton.fit_arrays, X, y, family="poisson")
    penalty = {"alpha": alpha, "standardize": False} if alpha else {}
    glum = GeneralizedLinearRegressor(family="poisson", alpha=alpha, l1_ratio=1, lower_bounds=np.zeros(columns))
    expected, se = np.asarray(fit(bounds=bounds, **penalty).coef), np.asarray(fit().se)
    return Contest(
        lambda: np.asarray(fit(bounds=bounds, cov="none", **penalty).coef),
        {"glum": partial(peers.coefficients, glum, X, y)},
        lambda answer: np.abs((answer - expected) / se).max(),
        tolerance=0.5,
        error_unit="standard errors from galton's",
        target=2,
    )


def monotone_smooth(rows: int = 200_000) -> Contest:
    """The true curve rises, with a flat stretch."""
    from superglm import Constraint, Spline, SuperGLM

    def mean(x: np.ndarray) -> np.ndarray:
        return np.exp(2 * np.maximum(x - 0.4, 0) ** 2)

    x, grid = truth.generator(0).random(rows), pl.DataFrame({"x": np.linspace(0.01, 0.99, 200)})
    frame = pl.DataFrame({"x": x, "y": truth.generator(1).poisson(mean(x)) * 1.0})

    rows_there, grid_there = frame.select("x").to_pandas(), grid.to_pandas()

    def superglm() -> np.ndarray:
        model = SuperGLM("poisson", features={"x": Spline(k=20, constraint=Constraint.fit.increasing)})
        return model.fit_reml(rows_there, frame["y"].to_numpy()).predict(grid_there)

    return Contest(
        lambda: galton.fit("y ~ s(x, k=20)", frame, family="poisson", monotone={"x": "increasing"}).predict(grid),
        {"superglm": superglm},
        lambda answer: np.sqrt(np.square(np.log(np.asarray(answer) / mean(grid["x"].to_numpy()))).mean()),
        tolerance=0.02,
        error_unit="from the true log mean",
        target=2,
    )


def tweedie_power(rows: int = 30_000, columns: int = 10) -> Contest:
    from superglm import Numeric, SuperGLM, Tweedie

    X, names = truth.correlated(rows, columns), [f"x{at}" for at in range(columns)]
    y, frame = truth.draw("tweedie", X @ truth.effects(columns, 0.5)), pl.DataFrame(X, names, orient="row")
    fit = partial(galton.fit, "y ~ .", frame.with_columns(y=y), family="tweedie", power="estimate")

    there = frame.to_pandas()

    def superglm() -> float:
        return SuperGLM(Tweedie(1.5), features={name: Numeric() for name in names}).estimate_p(there, y).p_hat

    expected = fit()
    return Contest(
        lambda: fit().power,
        {"superglm": superglm},
        lambda answer: abs(answer - expected.power) / expected.power_se,
        tolerance=0.5,
        error_unit="standard errors from galton's",
        target=2,
    )


CASES = {
    "Poisson with bounds 1M x 20": partial(bounded, 0.0),
    "Poisson lasso with bounds 1M x 20": partial(bounded, 0.002),
    "monotone smooth, Poisson 200k": monotone_smooth,
    "tweedie power 30k x 10": tweedie_power,
}
