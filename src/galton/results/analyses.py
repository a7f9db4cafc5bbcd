"""The inference that a fit offers, from its model and, where it needs them, its training rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.fitting.trained import Trained, is_robust, require_optimum
from galton.inference import anova
from galton.inference.diagnostics import require_one_predictor, variance_inflation
from galton.inference.hypotheses import parse_hypotheses
from galton.inference.profile import Profile
from galton.inference.tails import critical_value, hotelling_test, joint_test
from galton.inference.wald import beyond, wald
from galton.linalg.covariance import Covariance
from galton.model.model import Model
from galton.present.publication import ratio_name
from galton.present.text import listed
from galton.results.figures import Columns
from galton.results.result import Result

NO_WALD = (
    "as when there are fewer clusters than coefficients to test, a variance is zero by construction, "
    "or a factor has thousands of levels"
)


def coefficient_table(model: Model, exponentiate: bool, level: float) -> Columns:
    estimates, (lower, upper) = model.estimates, model.wald_limits(level)
    if exponentiate:
        ratio_name(model)  # refuses a link that gives no ratio
        with np.errstate(over="ignore"):
            estimates, lower, upper = np.exp(estimates), np.exp(lower), np.exp(upper)
    tests = {"se": model.se, "statistic": model.statistic, "p_value": model.p_value}
    return {"term": model.names, "estimate": estimates, **tests, "lower": lower, "upper": upper}


def limits(result: Result, level: float, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Wald's are NaN for a fit without standard errors."""
    model = result.model
    if method not in ("wald", "profile"):
        raise OptionError(f'method must be "wald" or "profile"; got {method!r}.')
    same = model.is_least_squares and model.provenance.cov == "classical"
    return model.wald_limits(level) if method == "wald" or same else _profile_limits(result.trained("A profile"), level)


def _profile_limits(trained: Trained, level: float) -> tuple[np.ndarray, np.ndarray]:
    model = trained.model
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


def term_tests(trained: Trained, test: str | None) -> Columns:
    model = trained.model
    require_optimum(model, "anova()")
    kind = _kind_of_test(model, test)
    # For least squares Wald's statistic is the rise in the sum of squares, so nothing needs refitting.
    simple = model.covariance is not None and model.covariance.extra is None and not model.aliases
    df_resid = math.inf if kind == "LR" else model.test_df
    if kind == "WALD" or (model.is_least_squares and simple):
        statistic = partial(_wald_for_zeros, model, model.require_covariance("A Wald test"))
        table = anova.type_two(model.predictors, anova.constraining(trained.estimate, statistic), df_resid)
        if model.testing.own_df:
            table |= _small_sample_tests(trained, table)
        rows = zip(table["term"], table["df"], table["statistic"], strict=True)
        if lost := [term for term, df, value in rows if df and math.isnan(value)]:
            note(f"No test for {listed(lost)}: the covariance doesn't determine one, {NO_WALD}.")
        return dict(table)
    with trained.unchanged() as estimate:
        if model.provenance.firth:
            cost = anova.constraining(estimate, Profile(trained.informed("anova()"), firth=True).deviance_without)
        else:
            cost = anova.refitting(estimate, model.statistics.dispersion)
        return dict(anova.type_two(model.predictors, cost, df_resid))


def _wald_for_zeros(model: Model, covariance: Covariance, combinations: np.ndarray) -> float:
    untestable = combinations[:, list(model.testing.untestable)].any()
    return math.nan if untestable else wald(model.coef, covariance, combinations)


def _small_sample_tests(trained: Trained, table: dict[str, list]) -> dict[str, list]:
    """The same F statistics, each judged by the degrees of freedom of its own hypothesis."""
    model, rows = trained.model, []
    covariance, terms = model.require_covariance("A Wald test"), anova.terms_with_relatives(model.predictors)
    for (_, *spans), df, statistic in zip(terms, table["df"], table["statistic"], strict=True):
        own, relatives = ([at for at in span if not model.aliased[at]] for span in spans)
        wishart_df = math.nan if math.isnan(statistic) else trained.test_df(beyond(covariance, own, relatives))
        rows.append((*hotelling_test(statistic * df, df, wishart_df), wishart_df - df + 1))
    return {key: [row[at] for row in rows] for at, key in enumerate(("statistic", "p_value", "df_resid"))}


def default_test(model: Model) -> str:
    return "wald" if is_robust(model) else "F" if model.is_least_squares else "LR"


def _kind_of_test(model: Model, test: str | None) -> str:
    suitable = ["wald"] if is_robust(model) else ["LR", *["F"] * (not model.family.fixed_dispersion), "wald"]
    if test is not None and str(test).upper() not in map(str.upper, suitable):
        raise OptionError(
            f"For this fit, test must be {' or '.join(map(repr, suitable))}; got {test!r}. "
            "LR needs the classical covariance, and F an estimated dispersion too."
        )
    return (test or default_test(model)).upper()


def hypothesis_test(model: Model, hypothesis: str | Sequence[str], trained: Trained | None = None) -> Columns:
    covariance = model.require_covariance("A Wald test")
    combinations, targets = parse_hypotheses(hypothesis, model.names)
    if not model.determined(combinations).all():
        raise DataError("The data can't test this: the answer would depend on which aliased column was dropped.")
    variance = covariance.of(combinations[:1]).variances()[0]
    chi_squared = wald(model.coef, covariance, combinations, targets)
    if combinations[:, list(model.testing.untestable)].any() or (
        trained and np.isnan(trained.variances(combinations)).any()
    ):
        variance = chi_squared = math.nan
    statistic, tail = joint_test(chi_squared, len(targets), model.test_df)
    extra = {}
    if model.testing.own_df:
        wishart_df = _wishart_df(model, combinations, trained)
        statistic, tail = hotelling_test(chi_squared, len(targets), wishart_df)
        extra = {"df_resid": [wishart_df - len(targets) + 1]}
    if math.isnan(statistic):
        note(f"The covariance doesn't determine this test, {NO_WALD}.")
    single = len(targets) == 1
    return {
        "hypothesis": [hypothesis if isinstance(hypothesis, str) else ", ".join(hypothesis)],
        "estimate": [float(combinations[0] @ model.coef - targets[0]) if single else math.nan],
        "se": [math.sqrt(variance) if single and variance >= 0 else math.nan],
        "df": [len(targets)],
        "statistic": [statistic],
        "p_value": [tail],
        **extra,
    }


def _wishart_df(model: Model, combinations: np.ndarray, trained: Trained | None) -> float:
    if len(used := np.flatnonzero(combinations.any(axis=0))) == 1:
        return model.testing.own_df[used[0]]
    if trained is None:
        raise DataError("Under CR2, a test of several coefficients needs the training rows. Fit the model again.")
    return trained.test_df(combinations)


def inflation(model: Model, trained: Trained | None = None) -> Columns:
    """Collinearity belongs to the design, so a robust covariance takes no part."""
    purpose = "Variance inflation"
    require_one_predictor(model.family, purpose)
    if trained is None and is_robust(model):
        raise DataError(f"{purpose} needs the classical covariance or the training rows. Fit the model again.")
    covariance = trained.classical_covariance(purpose) if trained else model.require_covariance(purpose)
    spans = {name: [at for at in span if not model.aliased[at]] for name, span in model.predictors.spans.items()}
    with np.errstate(all="ignore"):
        return dict(variance_inflation(covariance, {name: span for name, span in spans.items() if span}))
