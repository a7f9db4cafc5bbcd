"""Which covariance a fit gets, how its tests are judged, and what to say where there is no answer."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.data.training import Training
from galton.errors import note
from galton.inference.ancillary import has_errors, means_held, natural_errors
from galton.inference.bias_reduced import BiasReduced
from galton.inference.blind_spots import BlindSpots
from galton.inference.pinned import pinned_part
from galton.inference.sandwich import Robust, bread, cluster_keys, clustered, heteroskedastic, negligible
from galton.inference.survey import design_based
from galton.linalg.covariance import Covariance
from galton.model.model import Testing
from galton.options import Options
from galton.present.text import counted, listed
from galton.solvers.estimate import Estimate

FEW_CLUSTERS = 40
NOTHING_TO_TEST = (
    "The model fits every row exactly, so the standard errors are only rounding error, and there are no p-values or "
    "intervals."
)


@dataclass(frozen=True, eq=False)
class StandardErrors:
    kind: str
    details: str  # a description, or the reason why there are none
    testing: Testing
    covariance: Covariance | None = None
    remarks: tuple[str, ...] = ()
    of_settings: tuple[float, ...] = ()
    blind_spots: BlindSpots | None = None


def standard_errors(training: Training, estimate: Estimate, options: Options, dispersion: float) -> StandardErrors:
    likelihood, kind = estimate.likelihood, _kind(training, options)
    spent = likelihood.width + likelihood.n_effects - estimate.n_binding
    df = math.inf if likelihood.family.fixed_dispersion else likelihood.totals.n_obs - spent
    if reason := _why_none(estimate, options, kind, dispersion):
        return StandardErrors("none", reason, Testing(df))
    robust = _robust(training, estimate, kind)
    errors = _of_coefficients(training, estimate, kind, robust, df, dispersion)
    if errors.covariance is None or not has_errors(estimate):
        return errors
    if not estimate.is_joint:
        if (estimate := means_held(estimate)).information is None:
            return errors
        robust = _robust(training, estimate, "HC0" if kind in ("HC2", "HC3") else kind)
    return replace(errors, of_settings=natural_errors(estimate, robust.covariance))


def _robust(training: Training, estimate: Estimate, kind: str) -> Robust:
    return Robust(bread(estimate)) if kind == "classical" else robust_covariance(training, estimate, kind)


def _of_coefficients(
    training: Training, estimate: Estimate, kind: str, robust: Robust, df: float, dispersion: float
) -> StandardErrors:
    if kind == "classical":
        covariance = estimate.covariance(robust.covariance.scaled(dispersion))
        if math.isfinite(df) and _is_exact(estimate):
            return StandardErrors(kind, kind, Testing(0), covariance, (NOTHING_TO_TEST,))
        return StandardErrors(kind, kind, Testing(df), covariance)
    if kind == "CR2":
        return _bias_reduced(training, estimate, robust.unseen)
    covariance = estimate.covariance(robust.covariance)
    if kind == "survey":
        errors = _of_survey(training, estimate, robust.counts, covariance)
    elif kind == "cluster":
        errors = _of_clusters(training, estimate, robust.counts, covariance)
    else:
        errors = StandardErrors(kind, f"{kind}, robust to unequal variances", Testing(df), covariance)
    two_way = kind == "cluster" and len(robust.counts) > 1
    if robust.unseen is None and covariance.extra is None and not two_way:  # the sandwich has full rank
        return errors
    return _without_zeros(errors, training, estimate, robust.unseen)


def robust_covariance(training: Training, estimate: Estimate, kind: str) -> Robust:
    """For CR2, the plain clustered one, which is blind in the same directions."""
    if (survey := training.survey) is not None:
        robust, keys_of = design_based(estimate, survey), survey.units_of if survey.clustered else None
    elif kind in ("cluster", "CR2"):
        robust = clustered(estimate, training.cluster_names)
        keys_of = partial(cluster_keys, (0,)) if len(robust.counts) == 1 else None
    else:
        return heteroskedastic(estimate, kind)
    if keys_of is None:
        return robust
    return replace(robust, unseen=pinned_part(estimate, robust.covariance, keys_of))


def _kind(training: Training, options: Options) -> str:
    if training.survey is not None:
        return "survey"
    return options.cov or ("classical" if all(weights.has_likelihood for weights in training.weights) else "HC0")


def _why_none(estimate: Estimate, options: Options, kind: str, dispersion: float) -> str:
    if options.penalised:
        return "they don't hold for a penalised fit"
    if options.cov == "none":
        return 'cov="none" skipped them'
    if estimate.information is None:
        return "they don't hold on the edge of the domain" if estimate.converged else "they hold only at the optimum"
    if kind == "classical":
        return "the model leaves no residual degrees of freedom" * math.isnan(dispersion)
    return "the model fits every row exactly, so there are no residuals to estimate them from" * _is_exact(estimate)


def _is_exact(estimate: Estimate) -> bool:
    """To within rounding, and not merely for want of rows."""
    likelihood, totals = estimate.likelihood, estimate.likelihood.totals
    rounding = (1e-28 if likelihood.family.least_squares else 1e-15) * likelihood.typical.information
    has_room = totals.n_obs > likelihood.width + likelihood.n_effects
    return bool(has_room and 2 * estimate.loss <= rounding + 1e-14 * abs(totals.saturated))


def _of_clusters(
    training: Training, estimate: Estimate, counts: tuple[int, ...], covariance: Covariance
) -> StandardErrors:
    ways = (f"{name} ({count:,} clusters)" for name, count in zip(training.cluster_names, counts, strict=True))
    fewest, remarks = min(counts), []
    if fewest < FEW_CLUSTERS:
        one_way = "" if len(counts) == 1 else ", with one way of clustering,"
        remedy = f' cov="CR2" (--cov CR2){one_way} corrects for that.' * estimate.likelihood.family.exponential
        remedy *= estimate.prior is None  # smooths take no CR2
        remarks.append(f"With only {fewest} clusters, these standard errors tend to be too small.{remedy}")
    if len(counts) > 1 and (covariance.variances() < 0).any():
        note("Two-way clustering gave a negative variance, as it can with few clusters. That standard error is NaN.")
    details = f"clustered by {' and '.join(ways)}; {_on(fewest - 1)}"
    return StandardErrors("cluster", details, Testing(fewest - 1), covariance, tuple(remarks))


def _of_survey(
    training: Training, estimate: Estimate, counts: tuple[int, ...], covariance: Covariance
) -> StandardErrors:
    assert training.survey is not None
    (n_units, n_strata), names = counts, training.cluster_names
    units = f"{n_units:,} clusters of {names[0]}" if training.survey.clustered else counted(n_units, "sampled row")
    strata = f" in {n_strata:,} strata of {names[-1]}" if training.survey.strata else ""
    likelihood = estimate.likelihood
    spent = len(likelihood.basis.kept) + likelihood.family.lead + likelihood.n_effects - likelihood.n_nested
    df = max(n_units - n_strata + 1 - round(spent) + estimate.n_binding, 0)
    lost = "The design has too few sampling units for this many coefficients, so there are no p-values or intervals."
    details = f"design-based, from {units}{strata}; {_on(df)}"
    equal = "Without survey_weights, every row counts as equally likely to have been sampled, whatever its stratum."
    remarks = (lost,) * (not df) + (equal,) * (not training.weights)
    return StandardErrors("survey", details, Testing(df), covariance, remarks)


def _on(df: int) -> str:
    return f"t on {counted(df, 'degree')} of freedom"


def _bias_reduced(training: Training, estimate: Estimate, unseen: Covariance | None) -> StandardErrors:
    basis, name = estimate.likelihood.basis, training.cluster_names[0]
    reduced = BiasReduced.of(estimate, name)
    dfs = np.full(basis.layout.width, np.nan)
    dfs[basis.kept] = [reduced.df(row[None]) for row in basis.pull_back(np.eye(len(dfs))).T[basis.kept]]
    testing = Testing(float(np.fmin.reduce(dfs, initial=reduced.n_clusters - 1)), tuple(dfs.tolist()))
    details = f"CR2, clustered by {name} ({reduced.n_clusters:,} clusters), with Satterthwaite's degrees of freedom"
    covariance = estimate.covariance(reduced.covariance(negligible(estimate)))
    return _without_zeros(StandardErrors("CR2", details, testing, covariance), training, estimate, unseen)


def _without_zeros(
    errors: StandardErrors, training: Training, estimate: Estimate, unseen: Covariance | None
) -> StandardErrors:
    assert errors.covariance is not None
    blind = BlindSpots(
        estimate.covariance(bread(estimate)), unseen and estimate.covariance(unseen), negligible(estimate)
    )
    lost, errors = blind.hide(errors.covariance.variances(), Covariance.variances), replace(errors, blind_spots=blind)
    if not lost.any():
        return errors
    reason = "the estimate rests on rows that the model fits exactly, as when a level occurs only once"
    if training.survey.clustered if training.survey else training.cluster_names:
        reason = "the model has terms for single clusters, which force their residuals to cancel"
    if lost[blind.classical.variances() > 0].all():
        return StandardErrors("none", f"they are zero by construction, as {reason}", Testing(errors.testing.df))
    names, columns = training.predictors.names, np.flatnonzero(lost).tolist()
    if thresholds := estimate.likelihood.family.threshold_names(training.response.classes):
        names = thresholds + names[1:]
    terms = listed(list(dict.fromkeys(names[at % len(names)] for at in columns)))
    remark = f"No standard error for {terms}: the variance is zero by construction, or much of it is, as {reason}."
    remark += " CR2 can't give one either." * (errors.kind == "cluster")
    return replace(
        errors, testing=replace(errors.testing, untestable=tuple(columns)), remarks=(*errors.remarks, remark)
    )
