"""Weights, outcomes, groups, curves and what follows a fit. Their peers are too slow for millions of rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

import galton
from benchmarks import absorbed, constraints, groups, inference, matched, mixed, ordinal, peers, smooths, truth, zeros
from benchmarks.core import accurate, with_errors
from benchmarks.harness import Contest
from benchmarks.surface.fits import sample

SIZES = {"2k": 2_000, "200k": 200_000}


def weighted(option: str, rows: int) -> Contest:
    """The peers give no standard errors, which for a survey's weights take galton another pass."""
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import PoissonRegressor

    (X, y), counts = sample("poisson", rows), truth.generator(3).integers(1, 4, rows)

    def theirs(model: object) -> np.ndarray:
        return np.append(model.fit(X, y, sample_weight=counts * 1.0).intercept_, model.coef_)

    others = {"glum": partial(theirs, GeneralizedLinearRegressor(family="poisson", alpha=0))} | {
        f"scikit-learn {solver} {tol:g}": partial(theirs, PoissonRegressor(alpha=0, solver=solver, tol=tol))
        for solver in ("lbfgs", "newton-cholesky")
        for tol in peers.TOLERANCES
    }
    judge = truth.standard_errors_off(X.repeat(counts, axis=0), y.repeat(counts), "poisson")
    return accurate(lambda: with_errors(galton.fit_arrays(X, y, family="poisson", **{option: counts})), others, judge)


FEATURES: dict[str, Callable[[int], Contest]] = {
    "frequencies": partial(weighted, "frequency"),
    "survey weights": partial(weighted, "survey_weights"),
    "ordinal": ordinal.ordinal,
    "beta": ordinal.beta,
    "zero-inflated": partial(zeros.counts, "zero", "poisson"),
    "hurdle": partial(zeros.counts, "hurdle", "poisson"),
    "matched sets": matched.conditional,
    "random slope": lambda rows: mixed.mixed(rows, (rows // 20,), "gaussian", None),
    "logistic random slope": lambda rows: mixed.mixed(rows, (rows // 20,), "binomial", None),
    "crossed random effects": lambda rows: mixed.mixed(rows, (rows // 50, 10 + rows // 500), "gaussian", None),
    "absorbed least squares": lambda rows: absorbed.absorbed(False, False, rows // 8, rows // 80),
    "absorbed poisson": lambda rows: absorbed.absorbed(False, True, rows // 8, rows // 80),
    "four smooths": lambda rows: smooths.smooths(rows, "binomial", None),
    "bounds": partial(constraints.bounded, 0.0),
    "a fit for each group": lambda rows: groups.logistic_groups(3, rows // 150),
    "contrasts": inference.contrasts,
    "100 bootstrap fits": lambda rows: replace(inference.bootstrap(100, rows), tolerance=0.3),
}
