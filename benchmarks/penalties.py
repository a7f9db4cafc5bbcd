"""Penalised paths, fits on text, many classes and cross-validation.

An answer is judged by its objective: the largest relative excess over a reference, at every eleventh penalty. Peers run
at their default tolerances, and count if they are within TOLERANCE. galton's excess should be no larger than theirs.
R's glmnet needs `Rscript`. adelie needs a Python of its own, named by ADELIE_PYTHON.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse, special

import galton
from benchmarks import truth
from benchmarks.harness import Contest, Timed
from benchmarks.truth import SCALE

TOLERANCE = 1e-3
UNIT = "of the objective"
RAW = {"standardize": False}
LOSSES = {
    "gaussian": lambda y, eta: (y - eta) ** 2 / 2,
    "binomial": lambda y, eta: np.logaddexp(0, eta) - y * eta,
    "poisson": lambda y, eta: np.exp(eta) - y * eta + y * np.log(np.maximum(y, 1)) - y,
}
GLMNET = """
suppressMessages(library(glmnet))
given <- commandArgs(TRUE); setwd(given[1])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); alphas <- numbers("alphas")
X <- if (file.exists("starts")) {
  sparseMatrix(i = numbers("rows"), p = numbers("starts"), x = numbers("X"), index1 = FALSE)
} else matrix(numbers("X"), length(y))
run <- function(fitter, ...) {
  fitter(X, y, family = given[2], alpha = as.numeric(given[3]), lambda = alphas, standardize = FALSE, ...)
}
invisible(glmnet(X[1:200, 1:5], rnorm(200)))
seconds <- system.time(
  fit <- if (file.exists("folds")) run(cv.glmnet, foldid = numbers("folds"))$glmnet.fit else run(glmnet)
)[["elapsed"]]
writeBin(c(seconds, as.vector(as.matrix(coef(fit, s = alphas)))), "answer")
"""
ADELIE = """
import os, sys, time, adelie, numpy as np
os.chdir(sys.argv[1])
y, alphas = np.fromfile("y"), np.fromfile("alphas")
X = np.fromfile("X").reshape(-1, len(y)).T
def run():
    start = time.perf_counter()
    glm = getattr(adelie.glm, sys.argv[2])(y)
    state = adelie.grpnet(X, glm, lmda_path=alphas, early_exit=False, progress_bar=False)
    return time.perf_counter() - start, state
run()
seconds, state = run()
np.append(seconds, np.column_stack([state.intercepts, state.betas.toarray()])).tofile("answer")
"""


def elsewhere(program: str, script: str, arrays: dict, *arguments: object) -> Timed:
    """The script reads the arrays as columns of doubles, and times itself."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in arrays.items():
            np.asarray(values, float).ravel("F").tofile(Path(folder, name))
        Path(folder, "script").write_text(script)
        subprocess.run([program, Path(folder, "script"), folder, *map(str, arguments)], check=True, capture_output=True)
        answer = np.fromfile(Path(folder, "answer"))
    return Timed(answer[1:].reshape(len(arrays["alphas"]), -1), answer[0])


def objective(X, y, family: str, l1_ratio: float, alpha: float, coef: np.ndarray) -> float:
    slopes = coef[1:]
    penalty = l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) * slopes @ slopes / 2
    return LOSSES[family](y, X @ slopes + coef[0]).mean() + alpha * penalty


def excess(X, y, family: str, l1_ratio: float, alphas: np.ndarray) -> Callable[[np.ndarray], float]:
    """The reference is galton's single fit, whose tolerance is a thousandth of a path's."""
    value, judged = partial(objective, X, y, family, l1_ratio), range(0, len(alphas), 11)
    options = {"family": family, "l1_ratio": l1_ratio, "standardize": False}
    best = {
        at: value(alphas[at], np.asarray(galton.fit_arrays(X, y, alpha=alphas[at], **options).coef)) for at in judged
    }
    return lambda coef: max(value(alphas[at], coef[at]) / best[at] - 1 for at in judged)


def grid(X, y, ratio: float, l1_ratio: float = 1.0) -> np.ndarray:
    return np.abs(X.T @ (y - y.mean())).max() / len(y) / l1_ratio * np.geomspace(1, ratio, 100)


def correlated(n_rows: int, n_columns: int, n_true: int, family: str) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns have a correlation of 0.5."""
    random = truth.generator(0)
    X = random.standard_normal((n_columns, n_rows))
    for column in range(1, n_columns):
        X[column] = 0.5 * X[column - 1] + 0.75**0.5 * X[column]
    coef = np.zeros(n_columns)
    coef[random.choice(n_columns, n_true, replace=False)] = random.standard_normal(n_true) * 2 / n_true**0.5
    eta = coef @ X
    y = eta + random.standard_normal(n_rows) if family == "gaussian" else random.logistic(size=n_rows) < eta
    return X.T, y.astype(float)


def glum_path(X, y, family: str, alphas: np.ndarray) -> np.ndarray:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family=family, l1_ratio=1, alpha=list(alphas), alpha_search=True).fit(X, y)
    return np.column_stack([model.intercept_path_, model.coef_path_])


def skglm_path(X, y, family: str, alphas: np.ndarray) -> np.ndarray:
    from skglm import Lasso, SparseLogisticRegression

    model, rows = (Lasso if family == "gaussian" else SparseLogisticRegression)(warm_start=True), []
    if family == "gaussian":
        return np.roll(model.path(X, y, alphas)[1].T, 1, axis=1)
    for alpha in alphas:
        model.set_params(alpha=alpha).fit(X, y)
        rows.append(np.append(model.intercept_, model.coef_))
    return np.array(rows)


def lasso_path(n_rows: int, n_columns: int, family: str, ratio: float, target: float) -> Contest:
    X, y = correlated(n_rows, n_columns, 50 if n_rows > n_columns else 20, family)
    alphas = grid(X, y, ratio)
    arrays = {"X": X, "y": y, "alphas": alphas}
    peers = {"R glmnet": partial(elsewhere, "Rscript", GLMNET, arrays, family, 1)}
    if n_rows > n_columns:
        peers["glum"] = partial(glum_path, X, y, family, alphas)
    else:
        peers["skglm"] = partial(skglm_path, X, y, family, alphas)
        peers["adelie"] = partial(elsewhere, os.environ.get("ADELIE_PYTHON", "ADELIE_PYTHON"), ADELIE, arrays, family)
    return Contest(
        lambda: galton.path_arrays(X, y, family=family, alphas=alphas, standardize=False).coef,
        peers,
        excess(X, y, family, 1.0, alphas),
        TOLERANCE,
        UNIT,
        target,
    )


def text_like(n_rows: int, n_columns: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Words by Zipf's law, about 57 different ones in a row, as tf-idf rows of unit length."""
    from sklearn.feature_extraction.text import TfidfTransformer

    random, length = truth.generator(0), 62
    shares = 1 / (np.arange(n_columns) + 10)
    words = random.permutation(n_columns)[random.choice(n_columns, n_rows * length, p=shares / shares.sum())]
    counts = sparse.csr_matrix((np.ones(len(words)), words, np.arange(n_rows + 1) * length), (n_rows, n_columns))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    return X, (random.logistic(size=n_rows) < X @ random.normal(0, 3, n_columns)).astype(float)


def sparse_ridge() -> Contest:
    """C = 1, and no intercept, since liblinear would penalise it."""
    from sklearn.linear_model import LogisticRegression

    X, y = text_like(int(300_000 * SCALE), int(100_000 * SCALE))
    options = {"family": "binomial", "alpha": 1 / len(y), "l1_ratio": 0, "standardize": False, "intercept": False}

    def peer(**settings: object) -> np.ndarray:
        return LogisticRegression(fit_intercept=False, max_iter=1000, random_state=0, **settings).fit(X, y).coef_[0]

    def value(slopes: np.ndarray) -> float:
        return objective(X, y, "binomial", 0.0, 1 / len(y), np.append(0.0, slopes))

    best = value(peer(solver="newton-cg", tol=1e-12))
    peers = {f"scikit-learn {name}": partial(peer, solver=name) for name in ("sag", "saga")}
    # At their default tolerance these two stop far from the optimum.
    peers |= {f"scikit-learn {name}": partial(peer, solver=name, tol=1e-8) for name in ("lbfgs", "newton-cg")}
    peers |= {
        f"liblinear {name}": partial(peer, solver="liblinear", dual=name == "dual") for name in ("dual", "primal")
    }
    return Contest(
        lambda: np.asarray(galton.fit_arrays(X, y, **options).coef),
        peers,
        lambda slopes: value(slopes) / best - 1,
        1e-6,
        UNIT,
        2.0,
    )


def documents(n_rows: int, n_columns: int, n_classes: int = 2) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Tf-idf rows of unit length, from 120 words on average. A third of those come from a document's two topics."""
    from sklearn.feature_extraction.text import TfidfTransformer

    random, n_topics = truth.generator(0), max(40, n_classes)
    rows = np.repeat(np.arange(n_rows), 3 + random.lognormal(4.45, 0.8, n_rows).astype(int))
    shares, topics = (np.arange(n_columns) + 3.0) ** -1.05, random.integers(n_topics, size=(n_rows, 2))
    ranks = random.choice(n_columns, len(rows), p=shares / shares.sum())
    sources = np.where(random.random(len(rows)) < 1 / 3, topics[rows, 1 * (random.random(len(rows)) < 0.3)], n_topics)
    words = np.array([random.permutation(n_columns) for _ in range(n_topics + 1)], np.int32)[sources, ranks]
    X = TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (n_rows, n_columns)))
    if n_classes > 2:
        return X, np.where(random.random(n_rows) < 0.8, topics[:, 0], topics[:, 1]) % n_classes
    eta = X @ (random.normal(0, 8, n_columns) * (random.random(n_columns) < 0.2))
    return X, (random.logistic(size=n_rows) < eta - np.median(eta)).astype(float)


def logistic_on_text(l1_ratio: float, C: float, n_rows: int = 15_000, n_columns: int = 80_000) -> Contest:
    """Without an intercept, since liblinear would penalise it. Peers run at several tolerances."""
    from sklearn.linear_model import LogisticRegression

    X, y = documents(int(n_rows * SCALE), int(n_columns * SCALE))
    alpha = 1 / (C * len(y))

    def ours() -> np.ndarray:
        return np.asarray(galton.fit_arrays(X, y, alpha=alpha, l1_ratio=l1_ratio, **RAW, intercept=False).coef)

    def peer(**settings: object) -> np.ndarray:
        model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=False, max_iter=1000, random_state=0)
        return model.set_params(**settings).fit(X, y).coef_[0]

    def skglm(tol: float) -> np.ndarray:
        from skglm import SparseLogisticRegression

        return SparseLogisticRegression(alpha, tol=tol, max_iter=100, fit_intercept=False).fit(X, y).coef_.ravel()

    def celer(tol: float) -> np.ndarray:
        import celer

        return celer.LogisticRegression(C=C, tol=tol).fit(X, y).coef_.ravel()

    def value(slopes: np.ndarray) -> float:
        return objective(X, y, "binomial", l1_ratio, alpha, np.append(0.0, slopes))

    solvers = {"liblinear": partial(peer, solver="liblinear")}
    if l1_ratio:
        solvers |= {"skglm": skglm, "celer": celer}
    else:
        solvers |= {f"scikit-learn {name}": partial(peer, solver=name) for name in ("lbfgs", "newton-cg")}
        solvers["liblinear dual"] = partial(peer, solver="liblinear", dual=True)
    tolerances = dict.fromkeys(solvers, (1e-4, 1e-5, 1e-6)) | {"skglm": (1e-7,), "liblinear dual": (0.1, 0.01, 1e-4)}
    peers = {f"{name}, tol {tol:g}": partial(run, tol=tol) for name, run in solvers.items() for tol in tolerances[name]}
    best = value(peer(solver="liblinear", tol=1e-8))
    return Contest(ours, peers, lambda slopes: value(slopes) / best - 1, 1e-6, UNIT, 2.0)


def text_cv() -> Contest:
    """The default classifier. Each contender gives the C that it chose, and its fit there."""
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV

    from galton.sklearn import GLMClassifierCV

    X, y = documents(int(15_000 * SCALE), int(80_000 * SCALE))
    strengths = 1 / (len(y) * galton.path_arrays(X, y, l1_ratio=0, **RAW).alphas)

    def answer(model: object) -> tuple[float, np.ndarray]:
        model.fit(X, y)
        return float(np.ravel(model.C_)[0]), np.append(model.intercept_, model.coef_)

    def error(found: tuple[float, np.ndarray]) -> float:
        exact = LogisticRegression(C=found[0], solver="newton-cg", tol=1e-11).fit(X, y)
        value = partial(objective, X, y, "binomial", 0.0, 1 / (found[0] * len(y)))
        return value(found[1]) / value(np.append(exact.intercept_, exact.coef_)) - 1

    settings = {"Cs": strengths, "cv": 5, "scoring": "neg_log_loss", "max_iter": 1000, "n_jobs": -1}
    peers = {
        f"scikit-learn {name}, tol {tol:g}": partial(answer, LogisticRegressionCV(solver=name, tol=tol, **settings))
        for name in ("lbfgs", "newton-cg")
        for tol in (1e-4, 1e-6)
    }
    return Contest(partial(answer, GLMClassifierCV()), peers, error, TOLERANCE, UNIT, 2.0)


def many_classes(text: bool, l1_ratio: float, C: float) -> Contest:
    """100 classes. An answer is classes x coefficients."""
    from sklearn.linear_model import LogisticRegression

    n_rows, random = max(int(10_000 * SCALE), 2_000), truth.generator(1)
    if text:
        X, y = documents(n_rows, n_rows, 100)
    else:
        X = correlated(n_rows, 50, 1, "gaussian")[0]
        y = (X @ random.normal(0, 0.3, (50, 100)) + random.gumbel(size=(n_rows, 100))).argmax(axis=1)
    y = np.unique(y, return_inverse=True)[1]
    options = {"family": "multinomial", "alpha": 1 / (C * n_rows), "l1_ratio": l1_ratio, **RAW}

    def ours() -> np.ndarray:
        return np.asarray(galton.fit_arrays(X, y, **options).coef).reshape(y.max() + 1, -1)

    def peer(solver: str, tol: float) -> np.ndarray:
        model = LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, tol=tol, max_iter=2000).fit(X, y)
        return np.column_stack([model.intercept_, model.coef_])

    def value(runs: np.ndarray) -> float:
        slopes = runs[:, 1:]
        loss = -special.log_softmax(X @ slopes.T + runs[:, 0], axis=1)[np.arange(n_rows), y].mean()
        return loss + options["alpha"] * (
            l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) * np.square(slopes).sum() / 2
        )

    solvers = [("saga", 1e-4)] if l1_ratio else list(product(("lbfgs", "newton-cg"), (1e-4, 1e-5, 1e-6)))
    peers = {f"scikit-learn {name}, tol {tol:g}": partial(peer, name, tol) for name, tol in solvers}
    best = value(ours() if l1_ratio else peer("newton-cg", 1e-10))
    return Contest(ours, peers, lambda runs: value(runs) / best - 1, 1e-6, UNIT, 2.0)


def policies(n_rows: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Eight factors with 400 levels, half of which matter."""
    random = truth.generator(0)
    sizes = (200, 100, 40, 25, 15, 10, 6, 4)
    codes = {f"f{at}": (size * random.random(n_rows) ** 1.5).astype(int) for at, size in enumerate(sizes)}
    effects = (random.normal(0, 0.25, size) * (random.random(size) < 0.5) for size in sizes)
    eta = sum(effect[column] for effect, column in zip(effects, codes.values(), strict=True))
    return codes, random.poisson(np.exp(eta - 1.5)).astype(float)


def poisson_cv() -> Contest:
    """Each contender returns its path on all the rows, or for glum, the fit that it chose."""
    import pandas as pd
    from glum import GeneralizedLinearRegressorCV

    codes, y = policies(int(500_000 * SCALE))
    frame = pd.DataFrame({name: pd.Categorical(column) for name, column in codes.items()})
    X = sparse.hstack([sparse.eye(column.max() + 1, format="csr")[column] for column in codes.values()], "csc")
    alphas, table = grid(X, y, 1e-3, 0.5), frame.assign(y=y)
    arrays = {"X": X.data, "rows": X.indices, "starts": X.indptr, "y": y, "alphas": alphas}
    arrays["folds"] = np.arange(len(y)) % 5 + 1
    options = {"family": "poisson", "l1_ratio": 0.5, "standardize": False}
    on_path, value = excess(X, y, "poisson", 0.5, alphas), partial(objective, X, y, "poisson", 0.5)

    def glum() -> tuple[float, np.ndarray]:
        model = GeneralizedLinearRegressorCV(family="poisson", l1_ratio=0.5, alphas=alphas, cv=5)
        return model.fit(frame, y).alpha_, np.append(model.intercept_, model.coef_)

    def error(answer: np.ndarray | tuple[float, np.ndarray]) -> float:
        if not isinstance(answer, tuple):
            return on_path(answer)
        return (
            value(*answer) / value(answer[0], np.asarray(galton.fit_arrays(X, y, alpha=answer[0], **options).coef)) - 1
        )

    return Contest(
        lambda: galton.path("y ~ .", table, alphas=alphas, folds=5, **options).coef,
        {"R glmnet": partial(elsewhere, "Rscript", GLMNET, arrays, "poisson", 0.5), "glum": glum},
        error,
        TOLERANCE,
        UNIT,
        3.0,
    )


CASES = {
    "logistic-path": partial(lasso_path, int(50_000 * SCALE), 500, "binomial", 1e-3, 3.0),
    "sparse-ridge": sparse_ridge,
    "text-lasso": partial(logistic_on_text, 1.0, 10.0),
    "text-ridge": partial(logistic_on_text, 0.0, 10.0),
    "text-cv": text_cv,
    "classes-ridge": partial(many_classes, False, 0.0, 1.0),
    "classes-lasso": partial(many_classes, False, 1.0, 0.1),
    "classes-text-ridge": partial(many_classes, True, 0.0, 10.0),
    "wide-gaussian-path": partial(lasso_path, 500, int(20_000 * SCALE), "gaussian", 1e-2, 1.0),
    "wide-logistic-path": partial(lasso_path, 500, int(20_000 * SCALE), "binomial", 1e-2, 1.0),
    "poisson-cv": poisson_cv,
}
