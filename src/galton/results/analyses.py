"""The inference that a fit offers, from its model and, where it needs them, its training rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.fitting.trained import Trained, is_robust, require_optimum, require_unconstrained
from galton.inference.diagnostics import require_one_predictor, variance_inflation
from galton.inference.hypotheses import Equations, parse_hypotheses
from galton.inference.mean_function import MeanFunction
from galton.inference.populations import Pairs
from galton.inference.profile import Profile
from galton.inference.short_names import short_names
from galton.inference.tails import critical_value, joint_test
from galton.inference.wald import NO_WALD, wald
from galton.model.model import Model
from galton.present.captions import LOG_ERRORS, Captioned
from galton.present.publication import ratio_name
from galton.present.text import listed
from galton.results.figures import Columns, Figures, Labels
from galton.results.result import Result


def coefficient_table(model: Model, exponentiate: bool, level: float) -> Columns:
    estimates, (lower, upper) = model.estimates, model.wald_limits(level)
    if exponentiate:
        ratio_name(model)  # refuses a link that gives no ratio
        with np.errstate(over="ignore"):
            estimates, lower, upper = np.exp(estimates), np.exp(lower), np.exp(upper)
    tests = {"se": model.se, "statistic": model.statistic, "p_value": model.p_value}
    columns = {"term": model.names, "estimate": estimates, **tests, "lower": lower, "upper": upper}
    own_df = {"df": np.array(model.testing.own_df)} if model.testing.own_df else {}
    return Captioned(columns | own_df, [LOG_ERRORS] * bool(exponentiate))


def limits(result: Result, level: float, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Wald's are NaN for a fit without standard errors."""
    model = result.model
    if method not in ("wald", "profile"):
        raise OptionError(f'method must be "wald" or "profile"; got {method!r}.')
    if method == "profile":
        require_unconstrained(model, "A profile")
    same = model.is_least_squares and model.provenance.cov == "classical"
    return model.wald_limits(level) if method == "wald" or same else _profile_limits(result.trained("A profile"), level)


def _profile_limits(trained: Trained, level: float) -> tuple[np.ndarray, np.ndarray]:
    model = trained.model
    require_optimum(model, "A profile")
    trained.informed("A profile")
    if is_robust(model):
        raise OptionError(f"A profile ignores the {model.provenance.cov} covariance. Use Wald intervals with it.")
    if not model.statistics.dispersion > 0:
        raise DataError("A profile needs a dispersion, and this model fits every row exactly.")
    critical = critical_value(level, model.test_df if model.is_least_squares else math.inf)
    root, limits = critical * math.sqrt(model.statistics.dispersion), np.full((2, len(model.coef)), np.nan)
    with trained.unchanged():
        profile = Profile(trained.informed("A profile"), model.provenance.firth)
        for column in np.flatnonzero(~model.aliased).tolist():
            limits[:, column] = profile.limit(column, -root), profile.limit(column, root)
    if lost := [model.names[at] for at in np.flatnonzero(np.isnan(limits).any(axis=0) & ~model.aliased)]:
        note(f"The profile of {listed(lost)} levels off, or leaves the link's domain, before a limit, which is NaN.")
    return limits[0], limits[1]


def coefficients(model: Model, exponentiate: bool) -> Figures:
    if exponentiate:
        ratio_name(model)  # refuses a link that gives no ratio

    def compute(function: MeanFunction, _: Pairs) -> np.ndarray:
        return np.column_stack([function.coef, np.eye(len(function.coef))])

    shown: Any = np.exp if exponentiate else np.asarray
    return Figures("estimate", [("term", list(model.names))], compute, shown=shown, reads_rows=False)


def _equations(model: Model, hypothesis: str | Sequence[str]) -> Equations:
    prefixes = [f"{label}:" for label in model.family.predictor_names(model.response.classes)] or [""]
    return parse_hypotheses(hypothesis, model.names, partial(short_names, model.predictors.encoding, prefixes))


def expression(trained: Trained, hypothesis: str | Sequence[str], exponentiate: bool) -> Figures:
    equations = _equations(trained.model, hypothesis)
    if len(equations.sides) > 1:
        raise OptionError("An interval is for one equation at a time. For a joint test, use the fit's own test().")
    labels: Labels = [("hypothesis", [equations.text])]
    shown: Any = np.exp if exponentiate else np.asarray
    return Figures("estimate", labels, lambda function, _: equations.at(function.coef), shown=shown, reads_rows=False)


def hypothesis_test(
    model: Model, hypothesis: str | Sequence[str], trained: Trained | None, exponentiate: bool, level: float
) -> Columns:
    covariance, equations = model.require_covariance("A Wald test"), _equations(model, hypothesis)
    found = equations.at(model.coef, divisors := list[np.ndarray]())
    values, combinations, count = found[:, 0], found[:, 1:], len(found)
    if not np.isfinite(found).all():
        raise DataError(f"{equations.text!r} has no finite value at the estimates.")
    if not (model.determined(combinations) & combinations.any(axis=1)).all():
        raise DataError("The data can't test this: the answer would depend on which aliased column was dropped.")
    if exponentiate and count > 1:
        raise OptionError("A joint test has no single estimate to exponentiate.")
    variances = model.variances_of(combinations)
    chi_squared = wald(np.zeros(len(model.coef)), covariance, combinations, values)
    if np.isnan(variances).any() or (count > 1 and combinations[:, list(model.testing.untestable)].any()):
        chi_squared = math.nan
    statistic, tail = joint_test(chi_squared, count, df := model.test_df)
    extra = {}
    if model.testing.own_df:
        statistic, tail, df = model.own_df_test(chi_squared, count, _own_df(model, combinations, trained))
        extra = {"df_resid": [df]}
    if math.isnan(statistic):
        note(f"The covariance doesn't determine this test, {NO_WALD}.")
    estimate, critical = values[0] if count == 1 else math.nan, critical_value(level, df)
    se = math.sqrt(variances[0]) if count == 1 and variances[0] >= 0 else math.nan
    if any(each[0] ** 2 < critical**2 * covariance.of(each[None, 1:]).variances()[0] for each in divisors):
        note(f"In {equations.text!r}, a divisor could well be zero, so no interval can bound the ratio.")
        critical = math.inf
    with np.errstate(over="ignore"):
        estimate, lower, upper = (np.exp if exponentiate else np.asarray)(
            [estimate, estimate - critical * se, estimate + critical * se]
        )
    tests: Columns = {"df": [count], "statistic": [statistic], "p_value": [tail], **extra}
    columns = {"hypothesis": [equations.text], "estimate": [estimate], "se": [se], **tests}
    return Captioned(columns | {"lower": [lower], "upper": [upper]}, [LOG_ERRORS] * bool(exponentiate))


def _own_df(model: Model, combinations: np.ndarray, trained: Trained | None) -> float:
    if len(used := np.flatnonzero(combinations.any(axis=0))) == 1:
        return model.testing.own_df[used[0]]
    if trained is None:
        raise DataError("The degrees of freedom of this test need the training rows. Fit the model again.")
    return trained.test_df(combinations)


def inflation(model: Model, trained: Trained | None = None) -> Columns:
    """Collinearity belongs to the design, so a robust covariance takes no part."""
    purpose = "Variance inflation"
    if not model.family.n_thresholds:
        require_one_predictor(model.family, purpose)
    if trained is None and is_robust(model):
        raise DataError(f"{purpose} needs the classical covariance or the training rows. Fit the model again.")
    covariance = trained.classical_covariance(purpose) if trained else model.require_covariance(purpose)
    spans = {name: [at for at in span if not model.aliased[at]] for name, span in model.spans.items()}
    with np.errstate(all="ignore"):
        return dict(variance_inflation(covariance, {name: span for name, span in spans.items() if span}))
