"""Every feature through every interface, at three sizes, and awkward shapes. These have no targets: they find gaps."""

import io
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import galton
from benchmarks import core, peers, truth
from benchmarks.core import accurate, with_errors
from benchmarks.files import scratch
from benchmarks.harness import Contest

SIZES = {"200": 200, "20k": 20_000, "2M": 2_000_000}


def sample(family: str, rows: int, columns: int = 10) -> tuple[np.ndarray, np.ndarray]:
    X = truth.correlated(rows, columns, seed=11)
    return X, truth.draw(family, X @ truth.effects(columns, 0.6, seed=12), seed=13)


def on_arrays(family: str, X: np.ndarray, y: np.ndarray, judged: bool = True) -> Contest:
    others = peers.scikit_learn(family, X, y) | peers.intelex(family, X, y) | peers.glum(family, X, y)
    if X.size <= 20_000_000:
        others |= peers.statsmodels(family, X, y)
    options = {"family": family, "link": "log" if family == "gamma" else None}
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
    data, load = {"pandas": frame, "polars": pl.from_pandas(frame)}.get(interface), lambda: frame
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


def robust_case(rows: int) -> Contest:
    import statsmodels.api as sm

    X, y = sample("gaussian", rows)
    with_ones = sm.add_constant(X)
    theirs = lambda: sm.OLS(y, with_ones).fit(cov_type="HC3").bse  # noqa: E731
    expected = theirs()
    ours = lambda: np.asarray(galton.fit_arrays(X, y, cov="HC3").se)  # noqa: E731
    return Contest(ours, {"statsmodels": theirs}, lambda se: np.abs(se / expected - 1).max(), 1e-6, "relative")


def predict_arrays(rows: int) -> Contest:
    from sklearn.linear_model import LogisticRegression

    X, y = sample("binomial", rows)
    fit, theirs = galton.fit_arrays(X, y), LogisticRegression().fit(X[:5000], y[:5000])
    return Contest(partial(fit.predict, X), {"scikit-learn": partial(theirs.predict_proba, X)})


def predict_frame(rows: int) -> Contest:
    import statsmodels.formula.api as smf
    from glum import GeneralizedLinearRegressor

    frame, _, _, formula = mixed(rows)
    head, categories = frame.head(20_000), frame.astype({"f0": "category", "f1": "category"})
    others = {
        "statsmodels": partial(smf.poisson(formula, head).fit(disp=0).predict, categories),
        "glum": partial(
            GeneralizedLinearRegressor(family="poisson", formula=formula, drop_first=True)
            .fit(categories.head(20_000))
            .predict,
            categories,
        ),
    }
    return Contest(partial(galton.fit(formula, head, family="poisson").predict, categories), others)


def plot_case(rows: int) -> Contest:
    """Against bare matplotlib drawing the points and the line, with no band."""
    from matplotlib.figure import Figure

    X, y = sample("gaussian", rows, 1)
    fit = galton.fit_arrays(X, y)

    def bare() -> None:
        axes = (figure := Figure((7, 4.5), dpi=150, layout="constrained")).subplots()
        axes.plot(X[:, 0], y, ".", [-3, 3], fit.predict([-3, 3]))
        figure.savefig(io.BytesIO())

    return Contest(partial(fit.plot, path=scratch("fit.png")), {"matplotlib": bare})


def saving_case(rows: int) -> Contest:
    """Against pickling statsmodels' results, which hold the training rows."""
    import statsmodels.api as sm

    X, y = sample("gaussian", rows)
    fit, results, path = galton.fit_arrays(X, y), sm.OLS(y, sm.add_constant(X)).fit(), scratch("model")
    others = {"statsmodels": lambda: (results.save(path), pickle.loads(path.read_bytes()))}
    return Contest(lambda: (fit.save(path), galton.load(path)), others)


def shape_case(shape: str) -> Contest:
    X = truth.correlated(*((40_000, 1000) if shape == "1,000 columns" else (500_000, 30)), seed=15)
    if shape == "heavy tails":
        X = X / np.sqrt(np.random.default_rng(16).chisquare(2.5, X.shape) / 2.5)
    y = truth.draw("binomial", X @ truth.effects(X.shape[1], 1.0, seed=17) - 7.5 * (shape == "rare events"), seed=18)
    if shape == "sorted rows":
        X, y = X[order := np.lexsort((X[:, 0], y))], y[order]
    if shape == "far from zero":
        judge, contest = truth.standard_errors_off(X, y, "binomial"), on_arrays("binomial", X + 5000, y, judged=False)
        return replace(contest, error=lambda coef: judge(np.append(coef[0] + 5000 * coef[1:].sum(), coef[1:])))
    return on_arrays(
        "binomial",
        np.asfortranarray(X) if shape == "Fortran order" else X.astype(np.float32) if shape == "float32" else X,
        y,
    )


def interaction_case() -> Contest:
    frame, factors, numbers = core.policies(500_000, (30, 10), seed=19, base=0.5)
    y, cells = (
        frame["claims"].to_numpy(),
        frame.assign(cell=frame["f1"].cat.codes.astype(int) * 30 + frame["f0"].cat.codes),
    )
    others = peers.on_frame("poisson", cells, ["cell"], numbers, y)
    judge, head = (
        truth.standard_errors_off(peers.one_hot(cells, ["cell"], numbers), y, "poisson"),
        others["glum"]()[:-5],
    )

    def ours() -> np.ndarray:
        """The peers get the cells ready made, so only the numbers' coefficients are comparable."""
        fit = galton.fit(f"claims ~ {' + '.join(numbers)} + {' * '.join(factors)}", frame, family="poisson")
        return np.append(head, with_errors(fit)[1:6])

    return accurate(ours, others, judge)


FEATURES: dict[str, Callable[[int], Contest]] = {
    **{f"{family}, arrays": partial(family_case, family) for family in truth.FAMILIES},
    **{f"poisson, {interface}": partial(table_case, interface) for interface in ("pandas", "polars", "csv", "parquet")},
    "ridge logistic, scikit-learn": classifier_case,
    "lasso, arrays": lasso_case,
    "HC3, arrays": robust_case,
    "predict, arrays": predict_arrays,
    "predict, pandas": predict_frame,
    "plot": plot_case,
    "save and load": saving_case,
}
SHAPES = ("1,000 columns", "rare events", "sorted rows", "heavy tails", "far from zero", "Fortran order", "float32")
CASES = {
    **{f"{name} @ {size}": partial(case, rows) for name, case in FEATURES.items() for size, rows in SIZES.items()},
    **{f"shape: {shape}": partial(shape_case, shape) for shape in SHAPES},
    "shape: interaction of factors": interaction_case,
}
