"""Models and analyses beyond the plain fit. Margins, profiles and term tests are timed without the fit itself."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
from scipy import optimize, special

import galton
from benchmarks import peers, truth
from benchmarks.harness import Contest, Timed


def relative_to(expected: np.ndarray) -> Callable[[np.ndarray], float]:
    return lambda answer: np.abs(np.asarray(answer) / expected - 1).max()


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def softmax_optimum(X: np.ndarray, y: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """By plain Newton steps: coefficients against the first class, and their standard errors."""
    coef, others = np.zeros((n_classes - 1, X.shape[1])), range(1, n_classes)
    for _ in range(30):
        p = special.softmax(np.column_stack([np.zeros(len(y)), X @ coef.T]), axis=1)
        hessian = np.block([[(X.T * (p[:, a] * ((a == b) - p[:, b]))) @ X for b in others] for a in others])
        step = np.linalg.solve(hessian, ((np.eye(n_classes)[y] - p)[:, 1:].T @ X).ravel())
        coef += step.reshape(coef.shape)
        if np.abs(step).max() < 1e-8:
            return coef.ravel(), np.sqrt(np.linalg.inv(hessian).diagonal())
    raise RuntimeError("The reference fit did not converge.")


def multinomial(rows: int = 200_000, columns: int = 50, classes: int = 7) -> Contest:
    from sklearn.linear_model import LogisticRegression

    X = truth.correlated(rows, columns)
    eta = np.column_stack([X @ truth.effects(columns, 1.0, 2 + at) for at in range(classes)])
    y = (eta + truth.generator(1).gumbel(size=eta.shape)).argmax(axis=1)
    best, se = softmax_optimum(with_ones(X), y, classes)
    estimators = {
        f"scikit-learn {solver} {tolerance:g}": LogisticRegression(C=np.inf, solver=solver, tol=tolerance, max_iter=300)
        for solver in ("lbfgs", "newton-cg", "newton-cholesky", *("sag", "saga") * (columns > 10))
        for tolerance in peers.TOLERANCES[: 1 if solver.startswith("sag") else None]
    }
    try:
        from sklearnex.linear_model import LogisticRegression as Accelerated
    except ImportError:  # it is built for x86 only
        pass
    else:
        estimators |= {
            f"scikit-learn-intelex {solver} {tolerance:g}": Accelerated(
                C=1e10, solver=solver, tol=tolerance, max_iter=300
            )
            for solver in ("lbfgs", "newton-cg")
            for tolerance in peers.TOLERANCES
        }

    def theirs(estimator: LogisticRegression) -> np.ndarray:
        coef = np.column_stack([estimator.fit(X, y).intercept_, estimator.coef_])
        return (coef[1:] - coef[0]).ravel()

    return Contest(
        lambda: np.asarray(galton.fit_arrays(X, y, family="multinomial", cov="none").coef),
        {name: partial(theirs, estimator) for name, estimator in estimators.items()},
        lambda answer: np.abs((answer - best) / se).max(),
        tolerance=0.1,
        error_unit="standard errors",
        target=4,
    )


def negative_binomial_optimum(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scoring steps in turn with a root of theta's score: the coefficients, and their standard errors."""

    def score(theta: float, mean: np.ndarray) -> float:
        spread = (mean - y) / (theta + mean) - np.log1p(mean / theta)
        return np.sum(special.digamma(y + theta) - special.digamma(theta) + spread)

    coef, theta = np.linalg.lstsq(X, np.log(y + 0.5))[0], 1.0
    for _ in range(50):
        mean = np.exp(X @ coef)
        shrink = theta / (theta + mean)
        inverse = np.linalg.inv((X.T * (mean * shrink)) @ X)
        coef += (step := inverse @ (X.T @ ((y - mean) * shrink)))
        if np.abs(step).max() < 1e-8:
            return coef, np.sqrt(inverse.diagonal())
        theta = optimize.brentq(score, 0.1, 100, args=(np.exp(X @ coef),))
    raise RuntimeError("The reference fit did not converge.")


def negative_binomial(rows: int = 1_000_000, columns: int = 20) -> Contest:
    import statsmodels.api as sm

    X, random = truth.correlated(rows, columns), truth.generator(1)
    y = random.poisson(np.exp(0.5 + X @ truth.effects(columns, 0.5)) * random.gamma(2.0, 0.5, rows)) * 1.0
    design = with_ones(X)
    best, se = negative_binomial_optimum(design, y)

    def ours() -> np.ndarray:
        fit = galton.fit_arrays(X, y, family="negative_binomial")
        return np.array([fit.coef, fit.se])[0]

    def theirs(method: str) -> np.ndarray:
        result = sm.NegativeBinomial(y, design).fit(method=method, maxiter=200, disp=0)
        return np.array([result.params, result.bse])[0, :-1]

    return Contest(
        ours,
        {f"statsmodels {method}": partial(theirs, method) for method in ("bfgs", "lbfgs", "newton")},
        lambda answer: np.abs((answer - best) / se).max(),
        tolerance=0.1,
        error_unit="standard errors",
        target=5,
    )


def robust(clustered: bool, rows: int = 1_000_000, columns: int = 20) -> Contest:
    """Least squares, for which statsmodels has the same definitions. The time includes the fit."""
    import statsmodels.api as sm

    X, random, n_groups = truth.correlated(rows, columns), truth.generator(1), min(rows // 10, 5_000)
    groups = random.integers(n_groups, size=rows)
    noise = random.normal(size=n_groups)[groups] + random.normal(size=rows) * (1 + np.abs(X[:, 0]))
    y = X @ truth.effects(columns) + noise
    design = with_ones(X)
    ours = {"cluster": groups} if clustered else {"cov": "HC3"}
    theirs = {"cov_type": "cluster", "cov_kwds": {"groups": groups}} if clustered else {"cov_type": "HC3"}

    def statsmodels(method: str) -> np.ndarray:
        return sm.OLS(y, design).fit(method=method, **theirs).bse

    return Contest(
        lambda: np.asarray(galton.fit_arrays(X, y, **ours).se),
        {f"statsmodels {method}": partial(statsmodels, method) for method in ("pinv", "qr")},
        relative_to(statsmodels("pinv")),
        tolerance=1e-6,
        error_unit="from statsmodels' errors",
        target=5,
    )


def margins(rows: int = 1_000_000, columns: int = 20) -> Contest:
    """Without interactions, which statsmodels doesn't follow."""
    import statsmodels.api as sm

    X = truth.correlated(rows, columns)
    y = truth.draw("binomial", X @ truth.effects(columns) - 0.5)
    fit, result = galton.fit_arrays(X, y), sm.Logit(y, with_ones(X)).fit(disp=0)

    def theirs() -> np.ndarray:
        effects = result.get_margeff()
        return np.column_stack([effects.margeff, effects.margeff_se])

    return Contest(
        lambda: fit.margins().select("effect", "se").to_numpy(),
        {"statsmodels": theirs},
        relative_to(theirs()),
        tolerance=1e-4,
        error_unit="from statsmodels' effects and errors",
        target=5,
    )


def contrasts(rows: int = 1_000_000, columns: int = 10) -> Contest:
    """Risk differences between three arms, which interact with a covariate."""
    import marginaleffects
    import statsmodels.formula.api as smf

    X, arm = truth.correlated(rows, columns), truth.generator(1).integers(3, size=rows)
    y = truth.draw("binomial", X @ truth.effects(columns) + 0.3 * arm * (1 + X[:, 0]) - 0.5, 2)
    frame = pd.DataFrame(X, columns=[f"x{at}" for at in range(columns)])
    frame = frame.assign(arm=pd.Categorical.from_codes(arm, list("abc")), y=y.astype(int))
    formula = "y ~ arm * " + " + ".join(frame.columns[:columns])
    fit, result = galton.fit(formula, frame), smf.logit(formula, frame).fit(disp=0)

    is_in, categories = pl.Series.is_in, type(pl.Series(dtype=pl.Categorical).cat)

    def theirs() -> np.ndarray:
        with (  # two small calls of its own that polars 2 no longer takes
            patch.object(pl.Series, "is_in", lambda values, wanted: is_in(values.cast(float), [*map(float, wanted)])),
            patch.object(categories, "get_categories", lambda _: pl.Series(list("abc")), create=True),
        ):
            table = marginaleffects.avg_comparisons(result, variables="arm")
        return np.column_stack([table["estimate"], table["std_error"]])

    return Contest(
        lambda: fit.contrasts("arm").select("estimate", "se").to_numpy(),
        {"marginaleffects": theirs},
        relative_to(theirs()),
        tolerance=1e-3,
        error_unit="from marginaleffects' estimates and errors",
        target=20,
    )


def bootstrap(replicates: int = 1_000, rows: int = 5_000, columns: int = 10) -> Contest:
    """The draws differ, so each is judged by how far its standard errors are from the sandwich's."""
    from sklearn.linear_model import LogisticRegression

    X = truth.correlated(rows, columns)
    y = truth.draw("binomial", X @ truth.effects(columns) - 0.5)

    def theirs(solver: str) -> np.ndarray:
        estimator, random = LogisticRegression(C=np.inf, solver=solver, warm_start=True), truth.generator(2)
        drawn = (random.integers(rows, size=rows) for _ in range(replicates))
        return np.std([np.append(estimator.fit(X[at], y[at]).intercept_, estimator.coef_) for at in drawn], axis=0)

    return Contest(
        lambda: galton.fit_arrays(X, y).bootstrap(replicates).table()["se"].to_numpy(),
        {f"scikit-learn {solver}": partial(theirs, solver) for solver in ("lbfgs", "newton-cholesky")},
        relative_to(np.asarray(galton.fit_arrays(X, y, cov="HC0").se)),
        tolerance=0.1,
        error_unit="from the sandwich's errors",
        target=5,
    )


R_FORMULA = "y ~ x0 * sex + x1 + x2 + x3 + x4 + region"
R_SCRIPT = """
suppressMessages({{library(MASS); library(car)}})
fit <- glm({formula}, binomial, read.csv(commandArgs(TRUE), stringsAsFactors = TRUE))
seconds <- system.time(answer <- suppressMessages({call}))[["elapsed"]]
cat(sprintf("%.17g", c(seconds, answer)))
"""


def in_r(frame: pd.DataFrame, call: str) -> Timed:
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "run.R")
        frame.to_csv(data, index=False)
        script.write_text(R_SCRIPT.format(formula=R_FORMULA, call=call))
        printed = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    seconds, *answer = map(float, printed.split())
    return Timed(np.array(answer), seconds)


def against_r(profile: bool, rows: int) -> Contest:
    X, random = truth.correlated(rows, 5), truth.generator(1)
    sex, region = random.integers(2, size=rows), random.integers(5, size=rows)
    frame = pd.DataFrame(X, columns=[f"x{at}" for at in range(5)]).assign(
        sex=np.array(["female", "male"])[sex],
        region=np.array(list("abcde"))[region],
        y=truth.draw("binomial", X @ truth.effects(5, 1.0) + 0.2 * sex * X[:, 0] + 0.1 * region - 1, 2),
    )
    fit = galton.fit(R_FORMULA, frame)
    call = "confint(fit)" if profile else 'Anova(fit)[["LR Chisq"]]'
    expected = in_r(frame, call).answer
    # Both in standard errors: a likelihood-ratio statistic is the square of a distance in them.
    if profile:
        return Contest(
            lambda: fit.conf_int(method="profile").drop("term").to_numpy().T.ravel(),
            {"R confint": partial(in_r, frame, call)},
            lambda answer: np.abs((answer - expected) / np.tile(fit.se, 2)).max(),
            tolerance=0.01,
            error_unit="standard errors from R's",
            target=10,
        )
    return Contest(
        lambda: fit.anova()["statistic"].to_numpy(),
        {"R car::Anova": partial(in_r, frame, call)},
        lambda answer: np.abs(np.sqrt(answer) - np.sqrt(expected)).max(),
        tolerance=0.01,
        error_unit="standard errors from R's",
        target=10,
    )


CASES = {
    "multinomial 200k x 50, 7 classes": multinomial,
    "negative binomial 1M x 20": negative_binomial,
    "HC3 1M x 20": partial(robust, clustered=False),
    "clustered 1M x 20, 5,000 clusters": partial(robust, clustered=True),
    "margins 1M x 20": margins,
    "contrasts 1M x 15": contrasts,
    "1,000 bootstrap fits of 5,000 x 10": bootstrap,
    "profile intervals 100k x 12": partial(against_r, profile=True, rows=100_000),
    "anova 1M x 12": partial(against_r, profile=False, rows=1_000_000),
}
