"""The analysis of variance, or of deviance: a test of each term."""

from __future__ import annotations

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress

import numpy as np

from galton.errors import OptionError, note
from galton.fitting.trained import Trained, is_robust, require_inference
from galton.inference import anova
from galton.inference.profile import Profile
from galton.inference.tails import joint_test
from galton.inference.wald import MOST_JOINTLY, NO_WALD, beyond, wald
from galton.linalg.covariance import Covariance
from galton.model.model import Model
from galton.present.captions import Captioned, caption, notes_of
from galton.present.text import listed
from galton.results.figures import Columns

APPROXIMATE = "Tests of smooths take the smoothness as known, so their p-values are approximate."


def _is_wald_only(model: Model) -> bool:
    return is_robust(model) or bool(model.curves) or (model.absorbs and not model.is_least_squares)


def default_test(model: Model) -> str:
    return "wald" if _is_wald_only(model) else "F" if model.is_least_squares else "LR"


def _kind_of_test(model: Model, test: str | None) -> str:
    suitable = ["wald"] if _is_wald_only(model) else ["LR", *["F"] * (not model.family.fixed_dispersion), "wald"]
    if test is not None and str(test).upper() not in map(str.upper, suitable):
        raise OptionError(
            f"For this fit, test must be {' or '.join(map(repr, suitable))}; got {test!r}. "
            "LR needs the classical covariance and no constraints or smooths, and F an estimated dispersion too."
            + " With absorbed effects, compare two fits instead."
            * model.absorbs
        )
    return (test or default_test(model)).upper()


def type_number(given: object) -> int:
    number = {"1": 1, "2": 2, "3": 3, "I": 1, "II": 2, "III": 3}.get(str(given).upper())
    if number is None:
        raise OptionError(f"type must be 1, 2 or 3; got {given!r}.")
    return number


@dataclass(frozen=True, eq=False)
class _Costs:
    """Rises in the deviance; or, if `by_wald`, Wald's statistics."""

    trained: Trained
    by_wald: bool

    @cached_property
    def refits(self) -> bool:
        """For least squares, Wald's statistic gives the rise in the sum of squares without that."""
        model = self.trained.model
        simple = model.covariance is not None and model.covariance.extra is None and not model.aliases
        simple |= model.absorbs
        return not self.by_wald and not (model.is_least_squares and simple)

    @cached_property
    def _covariance(self) -> Covariance:
        trained = self.trained
        return (
            trained.model.require_covariance("A Wald test") if self.by_wald else trained.classical_covariance("anova()")
        )

    @cached_property
    def _profile(self) -> Profile:
        return Profile(self.trained.informed("anova()"), self.trained.model.provenance.firth)

    def _rise(self, combinations: np.ndarray) -> float:
        model = self.trained.model
        if not self.by_wald and not model.is_least_squares:
            return self._profile.deviance_without(combinations)
        untestable = self.by_wald and combinations[:, list(model.testing.untestable)].any()
        return math.nan if untestable else wald(model.coef, self._covariance, combinations)

    @cached_property
    def _dropping(self) -> anova.Cost:
        model, estimate = self.trained.model, self.trained.estimate
        if self.refits and not model.provenance.firth:
            return cache(anova.refitting(estimate))
        return cache(anova.constraining(estimate.likelihood.basis, model.mean_function, self._rise))

    def rows(self, hypothesis: anova.Hypothesis) -> np.ndarray:
        """Of the combinations of coefficients that it tests."""
        model = self.trained.model
        if hypothesis.rows is not None:
            return model.mean_function.in_each_run(anova.identified(hypothesis.rows(), model.aliases))
        spans = ([at for at in span if not model.aliased[at]] for span in (hypothesis.columns, hypothesis.absent))
        return beyond(self._covariance, *spans)

    def of(self, hypothesis: anova.Hypothesis) -> tuple[float, int]:
        if hypothesis.rows is None:
            return hypothesis.cost(self._dropping)
        if (count := int(self.trained.model.mean_function.per_column[hypothesis.columns].sum())) > MOST_JOINTLY:
            return math.nan, count
        if len(rows := self.rows(hypothesis)) < count:
            note(
                f"Empty cells or aliased columns leave {len(rows):,} of the {count:,} degrees of freedom of the "
                f"type 3 test of {hypothesis.term}. Type 2 needs no full grid."
            )
        return self._rise(rows) if len(rows) else 0.0, len(rows)


def testable(model: Model, rises: np.ndarray, names: list[str]) -> np.ndarray:
    """The deviance falls in a smaller model only by rounding, or where the likelihood has more than one summit."""
    fallen = (rises < -1e-6 * (1 + abs(model.statistics.deviance))) & (not model.family.convex)
    if fallen.any():
        note(
            f"No test for {listed(list(compress(names, fallen)))}: the smaller model's likelihood is the higher, at "
            "another peak or in a degenerate limit, so their ratio means nothing. Use a Wald test."
        )
    return np.where(fallen, np.nan, np.maximum(rises, 0.0))


def term_tests(trained: Trained, test: str | None, kind: object = 2) -> Columns:
    model = trained.model
    require_inference(model, "anova()")
    asked, test = list(anova.hypotheses(model.predictors, type_number(kind))), _kind_of_test(model, test)
    if not model.curves:
        return _tests(trained, asked, test)
    if type_number(kind) == 1:
        raise OptionError("Smooths are fitted together, so their tests are not sequential. Use type=2 or 3.")
    model.require_covariance("anova()")
    smooth = {at for curve in model.curves for at in model.predictors.spans[curve.term]}
    plain = [replace(each, absent=[*set(each.absent) - smooth]) for each in asked if each.columns[0] not in smooth]
    found = _tests(trained, plain, test)
    fields = {"term": "name", "df": "test_df", "statistic": "statistic", "p_value": "p_value"}
    columns = {key: [*found[key], *(getattr(curve, own) for curve in model.curves)] for key, own in fields.items()}
    return Captioned(columns | {"df": np.array(columns["df"], float)}, [*notes_of(found), APPROXIMATE])


def _tests(trained: Trained, asked: list[anova.Hypothesis], test: str) -> Columns:
    model = trained.model
    textbook = model.is_least_squares and not _is_wald_only(model)
    costs = _Costs(trained, by_wald=test == "WALD" and not textbook)
    with trained.unchanged() if costs.refits else nullcontext():
        found = list(map(costs.of, asked))
    terms, dfs, rises = [each.term for each in asked], [df for _, df in found], np.array([r for r, _ in found])
    if lost := [term for term, df, rise in zip(terms, dfs, rises, strict=True) if df and math.isnan(rise)]:
        note(f"No test for {listed(lost)}: the covariance doesn't determine one, {NO_WALD}.")
    rises = testable(model, rises, terms)
    with np.errstate(all="ignore"):
        chi_squared = rises if costs.by_wald else rises / np.float64(model.statistics.dispersion)
    df_resid, own = math.inf if test == "LR" else model.test_df, {}
    tests = [joint_test(value, df, df_resid) for value, df in zip(chi_squared, dfs, strict=True)]
    if model.testing.own_df:  # each is judged by the degrees of freedom of its own hypothesis
        known = zip(asked, ~np.isnan([statistic for statistic, _ in tests]), strict=True)
        own_dfs = [trained.test_df(costs.rows(each)) if is_known else math.nan for each, is_known in known]
        judged = list(map(model.own_df_test, chi_squared, dfs, own_dfs))
        tests, own = [each[:2] for each in judged], {"df_resid": [each[2] for each in judged]}
    statistics, tails = np.array(tests, float).reshape(-1, 2).T
    name = {"LR": "Likelihood-ratio ", "WALD": "Wald ", "F": ""}[test] + ("χ²" if df_resid == math.inf else "F")
    notes = [caption(model, name + " tests for {response}.")]
    if not textbook:
        return Captioned({"term": terms, "df": dfs, "statistic": statistics, "p_value": tails, **own}, notes)
    dfs, squares = [*dfs, int(model.statistics.df_resid)], np.append(rises, model.statistics.deviance)
    sums = {"sum_sq": squares, "mean_sq": squares / np.where(dfs, dfs, np.nan)}
    tested = {"statistic": np.append(statistics, np.nan), "p_value": np.append(tails, np.nan)}
    return Captioned({"term": [*terms, "Residuals"], "df": dfs, **sums, **tested}, notes)
