"""The peers, each as a call that returns coefficients with the intercept first.

Each iterative peer runs at its default tolerance and at tighter ones, so that it can be both quick and accurate.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

Calls = dict[str, Callable[[], np.ndarray]]
TOLERANCES = (1e-4, 1e-5, 1e-6)
LOG_LINKED = ("gamma", "inverse_gaussian", "tweedie")


def coefficients(estimator: object, X: object, y: np.ndarray, **extras: object) -> np.ndarray:
    estimator.fit(X, y, **extras)
    return np.append(estimator.intercept_, estimator.coef_)


def scikit_learn(
    family: str, X: object, y: np.ndarray, solvers: tuple[str, ...] = ("newton-cholesky", "lbfgs"), **extras: object
) -> Calls:
    from sklearn import linear_model as models

    if family == "gaussian":
        return {
            "scikit-learn": partial(coefficients, models.LinearRegression(), X, y),
            "scikit-learn Ridge(0)": partial(coefficients, models.Ridge(0.0, solver="cholesky"), X, y),
        }
    make = {
        "binomial": partial(models.LogisticRegression, C=np.inf),
        "poisson": partial(models.PoissonRegressor, alpha=0),
        "gamma": partial(models.GammaRegressor, alpha=0),
        "inverse_gaussian": partial(models.TweedieRegressor, alpha=0, power=3, link="log"),
        "tweedie": partial(models.TweedieRegressor, alpha=0, power=1.5, link="log"),
    }[family]
    calls = {}
    for solver in solvers:
        slow = solver in ("sag", "saga", "liblinear")
        for tolerance in TOLERANCES[:1] if slow else TOLERANCES:
            estimator = make(solver=solver, tol=tolerance, max_iter=100 if slow else 300)
            if solver == "liblinear":
                estimator.set_params(C=1e10)
            calls[f"scikit-learn {solver} {tolerance:g}"] = partial(coefficients, estimator, X, y, **extras)
    return calls


def intelex(family: str, X: np.ndarray, y: np.ndarray) -> Calls:
    try:
        from sklearnex import linear_model as models
    except ImportError:  # it is built for x86 only
        return {}
    if family == "gaussian":
        return {"scikit-learn-intelex": partial(coefficients, models.LinearRegression(), X, y)}
    return {
        f"scikit-learn-intelex {solver} {tolerance:g}": partial(
            coefficients, models.LogisticRegression(C=1e10, solver=solver, tol=tolerance, max_iter=300), X, y
        )
        for solver in ("lbfgs", "newton-cg")
        for tolerance in TOLERANCES
        if family == "binomial"
    }


def glum(family: str, X: object, y: np.ndarray, **extras: object) -> Calls:
    from glum import GeneralizedLinearRegressor

    name = {"gaussian": "normal", "tweedie": "tweedie (1.5)", "inverse_gaussian": "inverse.gaussian"}.get(
        family, family
    )
    link = "log" if family in LOG_LINKED else "auto"
    estimator = GeneralizedLinearRegressor(family=name, link=link, alpha=0, drop_first=True)
    return {"glum": partial(coefficients, estimator, X, y, **extras)}


def statsmodels(family: str, X: np.ndarray, y: np.ndarray) -> Calls:
    import statsmodels.api as sm

    log = sm.families.links.Log()
    make = {
        "gaussian": sm.OLS,
        "binomial": sm.Logit,
        "poisson": sm.Poisson,
        "gamma": partial(sm.GLM, family=sm.families.Gamma(log)),
        "inverse_gaussian": partial(sm.GLM, family=sm.families.InverseGaussian(log)),
        "tweedie": partial(sm.GLM, family=sm.families.Tweedie(log, 1.5)),
    }[family]
    quiet = {"disp": 0} if family in ("binomial", "poisson") else {}
    with_ones = np.column_stack([np.ones(len(y)), X])

    def call() -> np.ndarray:
        result = make(y, with_ones).fit(**quiet)
        result.bse  # noqa: B018  computed on demand
        return result.params

    return {"statsmodels": call}


def on_frame(
    family: str,
    frame: object,
    factors: list[str],
    numbers: list[str],
    y: np.ndarray,
    exposure: np.ndarray | None = None,
) -> Calls:
    """glum and scikit-learn from a pandas frame, encoding included. Factors come first, less their first level."""
    from scipy import sparse
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    def with_glum() -> np.ndarray:
        columns = frame[factors + numbers].astype(dict.fromkeys(factors, "category"))
        return glum(family, columns, y, **({} if exposure is None else {"offset": np.log(exposure)}))["glum"]()

    def with_scikit_learn(name: str) -> np.ndarray:
        scaler = StandardScaler().fit(frame[numbers])
        X = sparse.hstack(
            [OneHotEncoder(drop="first").fit_transform(frame[factors]), scaler.transform(frame[numbers])], format="csr"
        )
        rate, extras = (y, {}) if exposure is None else (y / exposure, {"sample_weight": exposure})
        coef = scikit_learn(family, X, rate, **extras)[name]()
        coef[-len(numbers) :] /= scaler.scale_
        coef[0] -= coef[-len(numbers) :] @ scaler.mean_
        return coef

    names = [name for name in scikit_learn(family, None, y) if "lbfgs" not in name or name.endswith("1e-06")]
    return {"glum": with_glum} | {name: partial(with_scikit_learn, name) for name in names}


def one_hot(frame: object, factors: list[str], numbers: list[str]) -> object:
    """The design that `on_frame` fits, for the judge."""
    from scipy import sparse
    from sklearn.preprocessing import OneHotEncoder

    return sparse.hstack(
        [OneHotEncoder(drop="first").fit_transform(frame[factors]), frame[numbers].to_numpy(float)], format="csr"
    )
