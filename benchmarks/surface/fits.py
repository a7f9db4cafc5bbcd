"""Fits, by family and by interface."""

import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import galton
from benchmarks import core, peers, truth
from benchmarks.core import accurate, with_errors
from benchmarks.files import output_of, scratch
from benchmarks.harness import Contest

GLUM_SCRIPT = """
import sys, polars as pl
from glum import GeneralizedLinearRegressor
frame = pl.read_csv(sys.argv[1]).with_columns(pl.col(pl.String).cast(pl.Categorical))
model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
print(model.fit(frame.drop("claims"), frame["claims"]).coef_[4])
"""
STATSMODELS_SCRIPT = """
import sys, pandas as pd, statsmodels.formula.api as smf
print(smf.poisson(sys.argv[2], pd.read_csv(sys.argv[1])).fit(disp=0).params["x4"])
"""


def sample(family: str, rows: int, columns: int = 10) -> tuple[np.ndarray, np.ndarray]:
    X = truth.correlated(rows, columns, seed=11)
    return X, truth.draw(family, X @ truth.effects(columns, 0.6, seed=12), seed=13)


def on_arrays(family: str, X: np.ndarray, y: np.ndarray, judged: bool = True) -> Contest:
    others = peers.scikit_learn(family, X, y) | peers.intelex(family, X, y) | peers.glum(family, X, y)
    if X.size <= 20_000_000:
        others |= peers.statsmodels(family, X, y)
    options = {"family": family, "link": "log" if family in peers.LOG_LINKED else None}
    judge = truth.standard_errors_off(np.asarray(X, float), y, family) if judged else None
    return accurate(lambda: with_errors(galton.fit_arrays(X, y, **options)), others, judge)


def family_case(family: str, rows: int) -> Contest:
    return on_arrays(family, *sample(family, rows))


def mixed(rows: int) -> tuple[pd.DataFrame, list[str], list[str], str]:
    frame, factors, numbers = core.policies(rows, (4, 3) if rows < 1000 else (40, 6), seed=14, base=0.5)
    frame = frame.drop(columns="years").astype(dict.fromkeys(factors, str))
    return frame, factors, numbers, "claims ~ " + " + ".join(factors + numbers)


def table_case(interface: str, rows: int) -> Contest:
    import statsmodels.formula.api as smf

    frame, factors, numbers, formula = mixed(rows)
    y = frame["claims"].to_numpy()
    held = {"pandas": frame, "polars": pl.from_pandas(frame), "pyarrow": pl.from_pandas(frame).to_arrow()}
    data, load = held.get(interface), lambda: frame
    if data is None:
        data = scratch(f"data.{interface}")
        getattr(pl.from_pandas(frame), f"write_{interface}")(data)
        load = lambda: getattr(pl, f"read_{interface}")(data).to_pandas()  # noqa: E731

    def loading(name: str) -> np.ndarray:
        return peers.on_frame("poisson", load(), factors, numbers, y)[name]()

    others = {name: partial(loading, name) for name in peers.on_frame("poisson", frame, factors, numbers, y)}
    if rows < 100_000:
        others["statsmodels"] = lambda: smf.poisson(formula, load()).fit(disp=0).params
    judge = truth.standard_errors_off(peers.one_hot(frame, factors, numbers), y, "poisson")
    return accurate(lambda: with_errors(galton.fit(formula, data, family="poisson")), others, judge)


def classifier_case(rows: int) -> Contest:
    """With scikit-learn's default ridge, on both sides."""
    from sklearn.linear_model import LogisticRegression

    from galton.sklearn import GLMClassifier

    X, y = sample("binomial", rows)
    best = peers.coefficients(LogisticRegression(solver="newton-cholesky", tol=1e-12), X, y)
    se = np.asarray(galton.fit_arrays(X, y).se)
    others = {
        f"scikit-learn {solver} {tol:g}": partial(peers.coefficients, LogisticRegression(solver=solver, tol=tol), X, y)
        for solver in ("lbfgs", "newton-cholesky")
        for tol in peers.TOLERANCES
    }
    return accurate(
        partial(peers.coefficients, GLMClassifier(), X, y), others, lambda coef: np.abs((coef - best) / se).max()
    )


def lasso_case(rows: int) -> Contest:
    from sklearn.linear_model import Lasso

    X, y = sample("gaussian", rows)
    best = peers.coefficients(Lasso(0.02, tol=1e-14, precompute=True, max_iter=100_000), X, y)
    others = {
        f"scikit-learn precompute={gram}": partial(peers.coefficients, Lasso(0.02, tol=1e-7, precompute=gram), X, y)
        for gram in (False, True)
    }
    ours = lambda: np.asarray(galton.fit_arrays(X, y, alpha=0.02, standardize=False).coef)  # noqa: E731
    return accurate(ours, others, lambda coef: np.abs(coef - best).max() * np.sqrt(rows))


def regressor_case(rows: int) -> Contest:
    from galton.sklearn import GLMRegressor

    X, y = sample("poisson", rows)
    ours = partial(peers.coefficients, GLMRegressor("poisson"), X, y)
    others = peers.scikit_learn("poisson", X, y) | peers.glum("poisson", X, y)
    return accurate(ours, others, truth.standard_errors_off(X, y, "poisson"))


def path_case(rows: int) -> Contest:
    """100 penalties. scikit-learn's function has no intercept, so its time includes centring."""
    from sklearn.linear_model import lasso_path

    X, y = sample("gaussian", rows)
    alphas = np.geomspace(0.5, 0.001, 100)

    def theirs(tolerance: float) -> np.ndarray:
        return lasso_path(X - X.mean(axis=0), y - y.mean(), alphas=alphas, tol=tolerance, max_iter=100_000)[1].T

    best = theirs(1e-13)
    return accurate(
        lambda: galton.path_arrays(X, y, alphas=alphas, standardize=False).coef[:, 1:],
        {f"scikit-learn {tolerance:g}": partial(theirs, tolerance) for tolerance in (1e-4, 1e-6, 1e-8)},
        lambda coef: np.abs(coef - best).max() * np.sqrt(rows),
    )


def command_case(rows: int) -> Contest:
    """Whole processes, each of which prints the last coefficient."""
    frame, _, _, formula = mixed(rows)
    pl.from_pandas(frame).write_csv(path := scratch("data.csv"))
    exact = galton.fit(formula, path, family="poisson")

    def ours() -> float:
        return json.loads(output_of("-m", "galton", "fit", path, formula, "--family", "poisson", "--json"))["coef"][
            "x4"
        ]

    others = {"polars + glum": partial(output_of, "-c", GLUM_SCRIPT, path)}
    if rows < 100_000:
        others["statsmodels script"] = partial(output_of, "-c", STATSMODELS_SCRIPT, path, formula)
    return accurate(ours, others, lambda answer: abs(float(answer) - exact.coef["x4"]) / exact.se["x4"])
