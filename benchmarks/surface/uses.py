"""What comes before and after a fit: reading, prediction, plots and saving."""

import io
import pickle
from functools import partial

import pandas as pd
import polars as pl

import galton
from benchmarks.files import mixed_table, scratch
from benchmarks.harness import Contest
from benchmarks.surface.fits import mixed, sample


def reading_case(rows: int) -> Contest:
    mixed_table(rows).write_csv(path := scratch("table.csv"))
    return Contest(
        partial(galton.read, path), {"polars": partial(pl.read_csv, path), "pandas": partial(pd.read_csv, path)}
    )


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
