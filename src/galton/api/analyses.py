"""The inference that a fit offers, from its model and, where it needs them, its training rows."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.api.training import Training
from galton.errors import DataError, OptionError, note
from galton.inference import anova
from galton.inference.diagnostics import variance_inflation
from galton.inference.hypotheses import parse_hypotheses
from galton.inference.margins import average_effects
from galton.inference.profile import Profile
from galton.inference.tails import critical_value, joint_test, two_sided
from galton.model.model import Model
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information
from galton.sources.threads import single_threaded_blas

Columns = dict[str, Sequence | np.ndarray]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model beside the rows that it was fitted on."""

    model: Model
    training: Training
    estimate: Estimate

    @contextmanager
    def unchanged(self, columns: bool = False) -> Iterator[Estimate]:
        """Large arrays and frames aren't copied, so make sure that they still give the fit's loss before using them.

        `columns` checks the table's own columns, and not only the blocks that were made from them.
        """
        estimate, likelihood = self.estimate, self.estimate.likelihood
        with single_threaded_blas(), np.errstate(all="ignore"):
            if columns:
                basis = likelihood.basis
                blocks = self.training.pairs.map(lambda pair: pair[1].with_design(basis.working(pair[1].design)))
                likelihood = replace(likelihood)
                vars(likelihood)["blocks"] = blocks
            loss = likelihood.at(estimate.working).loss
            if not abs(loss - estimate.loss) <= 1e-10 * estimate.loss + 1e-14 * likelihood.units[1]:
                raise DataError("The data has changed since this model was fitted. Fit it again, or fit on a copy.")
            yield estimate

    def informed(self, purpose: str) -> Estimate:
        """With the expected information, even if cov="none" skipped it."""
        estimate = self.estimate
        if estimate.information is None:
            if not self.model.provenance.cov_details.startswith("cov="):
                self.model.require_covariance(purpose)
            estimate.information = expected_information(estimate.likelihood, estimate.working)
        return estimate


def coefficient_table(model: Model, exponentiate: bool, level: float) -> Columns:
    estimates, (lower, upper) = model.estimates, model.wald_limits(level)
    if exponentiate:
        if model.family.link.name not in ("logit", "log", "cloglog"):
            raise OptionError(
                f"With the {model.family.link.name} link, exp(coefficient) is not a ratio. That needs logit or log."
            )
        with np.errstate(over="ignore"):
            estimates, lower, upper = np.exp(estimates), np.exp(lower), np.exp(upper)
    tests = {"se": model.se, "statistic": model.statistic, "p_value": model.p_value}
    return {"term": model.names, "estimate": estimates, **tests, "lower": lower, "upper": upper}


def profile_limits(fitted: Fitted, level: float) -> tuple[np.ndarray, np.ndarray]:
    model = fitted.model
    if model.provenance.cov not in ("classical", "none"):
        raise OptionError(
            f"A profile ignores the {model.provenance.cov} covariance. Use method='wald', or fit without cov."
        )
    root, limits = critical_value(level) * math.sqrt(model.statistics.dispersion), np.full((2, len(model.coef)), np.nan)
    with fitted.unchanged():
        profile = Profile(fitted.informed("A profile"), model.provenance.firth)
        for column in np.flatnonzero(~model.aliased).tolist():
            limits[:, column] = profile.limit(column, -root), profile.limit(column, root)
    if lost := [model.names[at] for at in np.flatnonzero(np.isnan(limits).any(axis=0) & ~model.aliased)]:
        note(
            f"The profile of {', '.join(lost)} reaches the edge of the link's domain before a limit, which is left NaN."
        )
    return limits[0], limits[1]


def term_tests(fitted: Fitted, test: str | None) -> Columns:
    model, about = fitted.model, fitted.model.provenance
    robust = about.cov not in ("classical", "none")
    kind = str(test or ("wald" if robust else "F" if model.is_least_squares else "LR")).upper()
    if (
        kind not in ("LR", "F", "WALD")
        or (robust and kind != "WALD")
        or (kind == "F" and model.family.fixed_dispersion)
    ):
        raise OptionError(
            f'test={test!r} doesn\'t suit this fit. "LR" needs the classical covariance, "F" an estimated dispersion too; "wald" suits any.'
        )
    if about.alpha or not model.statistics.converged:
        model.require_covariance("anova()")
    with fitted.unchanged() as estimate:
        if kind == "WALD":
            cost = anova.constraining(
                estimate, partial(anova.wald_for_zeros, model.coef, model.require_covariance("A Wald test"))
            )
        elif about.firth:
            cost = anova.constraining(estimate, Profile(estimate, firth=True).deviance_without)
        else:
            cost = anova.refitting(estimate, model.statistics.dispersion)
        return dict(anova.type_two(model.predictors, cost, math.inf if kind == "LR" else model.test_df))


def nested_tests(fits: Sequence[Fitted]) -> Columns:
    """Each model against the next smaller, with the largest one's dispersion."""
    fits = sorted(fits, key=lambda fitted: -fitted.model.statistics.df_resid)
    models = [fitted.model for fitted in fits]
    for model in models:
        about = model.provenance
        if about.cov not in ("classical", "none") or about.firth or about.alpha or not model.statistics.converged:
            raise DataError(
                "Comparing deviances needs maximum likelihood fits with the classical covariance. Use test() or anova() on the larger fit."
            )
    if len({(m.family.name, m.family.link.name, getattr(m.family, "power", None)) for m in models}) > 1:
        raise DataError("Nested fits must share a family and link. To compare these, use their aic.")
    if len(set(map(_rows_digest, fits))) > 1:
        counts = " and ".join(f"{model.statistics.n_obs:,}" for model in models)
        raise DataError(
            f"These fits were made on different rows, responses or weights ({counts} rows). Drop incomplete rows first, so that each sees the same."
        )
    largest, rows = models[-1], [(None, math.nan, math.nan)]
    for small, large in zip(fits, fits[1:], strict=False):  # noqa: RUF007
        _require_nested(small, large)
        a, b = small.model.statistics, large.model.statistics
        gain = 2 * (b.loglik - a.loglik) if largest.family.name == "negative_binomial" else a.deviance - b.deviance
        df = a.df_resid - b.df_resid
        rows.append((df, *joint_test(max(gain, 0.0) / largest.statistics.dispersion, df, largest.test_df)))  # type: ignore[arg-type]
    return {
        "model": [str(model.predictors.encoding.formula) for model in models],
        "df_resid": [model.statistics.df_resid for model in models],
        "deviance": [model.statistics.deviance for model in models],
        **dict(zip(("df", "statistic", "p_value"), map(list, zip(*rows, strict=True)), strict=True)),
    }


def _rows_digest(fitted: Fitted) -> bytes:
    responses, weights = hashlib.sha256(), hashlib.sha256()
    for block in fitted.estimate.likelihood.source:
        responses.update(block.y.tobytes())
        weights.update(block.aligned(block.weighted(np.ones(len(block))), 0.0).tobytes())
    return responses.digest() + weights.digest()


def _require_nested(small: Fitted, large: Fitted) -> None:
    """The larger model's columns must reproduce the smaller one's predictor at an arbitrary point."""
    with small.unchanged() as estimate:
        inner = estimate.likelihood
        coef = np.cos(np.arange(len(inner.basis.kept)) + 1.0) / np.maximum(inner.magnitudes, 1e-300)
        targets = np.concatenate(inner.blocks.gather(lambda block: block.predictor(coef)))
    with large.unchanged() as estimate:
        blocks, done, moments = estimate.likelihood.blocks, 0, 0.0
        for block in blocks:
            target = targets[done : (done := done + len(block))]
            target -= 0.0 if block.offset is None else block.offset
            moments = moments + block.design.transposed_times(block.weighted(target))
        cholesky = blocks.reduce(lambda block: block.design.gram(block.weights)).cholesky()
        assert cholesky is not None
        best = cholesky.solve(np.asarray(moments))
        if (
            np.abs(targets - np.concatenate(blocks.gather(lambda block: block.design.times(best)))).max()
            > 1e-6 * np.abs(targets).max()
        ):
            raise DataError(
                "These models are not nested: neither is a special case of the other. Compare their aic instead."
            )


def hypothesis_test(model: Model, hypothesis: str | Sequence[str]) -> Columns:
    covariance = model.require_covariance("A Wald test")
    combinations, targets = parse_hypotheses(hypothesis, model.names)
    if not model.determined(combinations).all():
        involved = [model.names[at] for at in np.flatnonzero(model.aliased & combinations.any(axis=0))]
        raise DataError(
            f"The data can't test this: it depends on an aliased column{': ' * bool(involved)}{', '.join(involved)}."
        )
    statistic, tail = joint_test(anova.wald(model.coef, covariance, combinations, targets), len(targets), model.test_df)
    single = len(targets) == 1
    return {
        "hypothesis": [hypothesis if isinstance(hypothesis, str) else ", ".join(hypothesis)],
        "estimate": [float(combinations[0] @ model.coef - targets[0]) if single else math.nan],
        "se": [float(np.sqrt(covariance.of_combinations(combinations)[0, 0])) if single else math.nan],
        "df": [len(targets)],
        "statistic": [statistic],
        "p_value": [tail],
    }


def marginal_effects(fitted: Fitted, level: float) -> Columns:
    model = fitted.model
    with fitted.unchanged(columns=True):
        names, effects, gradients = average_effects(
            model.predictors.encoding, model.family, model.coef, fitted.training.pairs
        )
    if model.family.name == "multinomial":
        names = [f"{label}:{name}" for label in model.response.classes for name in names]
    gradients = gradients.transpose(1, 0, 2).reshape(len(names), len(model.coef))
    effects = np.where(model.determined(gradients), effects.T.ravel(), np.nan) if names else np.empty(0)
    if unknown := [name for name, effect in zip(names, effects, strict=True) if not np.isfinite(effect)]:
        note(
            f"No marginal effect for {', '.join(unknown[:10])}: it depends on an aliased column or empty cell, or has no finite slope."
        )
    with np.errstate(all="ignore"):
        se = (
            np.full(len(names), np.nan)
            if model.covariance is None
            else np.sqrt(model.covariance.of_combinations(np.nan_to_num(gradients)).diagonal())
        )
        se = np.where(np.isnan(effects), np.nan, se)
        margin, statistic = critical_value(level, model.test_df) * se, effects / se
    tests = {"statistic": statistic, "p_value": two_sided(statistic, model.test_df)}
    return {"term": names, "effect": effects, "se": se, **tests, "lower": effects - margin, "upper": effects + margin}


def inflation(model: Model) -> Columns:
    if model.family.name == "multinomial":
        raise DataError("Variance inflation is defined for models with one linear predictor, not for a multinomial.")
    spans = anova.spans_without(model.predictors.spans, {alias.column for alias in model.aliases})
    with np.errstate(all="ignore"):
        return dict(variance_inflation(model.require_covariance("Variance inflation").matrix(), spans))
