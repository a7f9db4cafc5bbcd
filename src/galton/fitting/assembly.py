"""From an estimate to a model: its covariance, its figures and its remarks."""

import math
from dataclasses import replace

from galton.data.training import Training
from galton.fitting.small_groups import dummy_remarks
from galton.fitting.standard_errors import standard_errors
from galton.inference.diagnostics import overdispersion, pearson_statistic
from galton.model.model import Model, Statistics
from galton.options import Options
from galton.solvers.estimate import Estimate
from galton.solvers.null_model import null_deviance

WITHIN_GROUPS = 'Add a random intercept for each row, or for counts use family="negative_binomial".'


def assemble(
    training: Training, estimate: Estimate, options: Options, method: str, rank: float | None = None, alpha: float = 0.0
) -> Model:
    """`rank` and `alpha` are for a penalised fit, which has no likelihood-based figures."""
    likelihood = estimate.likelihood
    family, totals, rank = likelihood.family, likelihood.totals, likelihood.width if rank is None else rank
    deviance, df_resid = 2 * float(estimate.loss), totals.n_obs - rank - family.lead - training.n_sets
    dispersion = family.likeliest_dispersion or 1.0
    if not (family.fixed_dispersion or family.likeliest_dispersion):
        pearson = deviance if family.normal else pearson_statistic(estimate)
        dispersion = pearson / df_resid if df_resid > 0 else math.nan
    likely = family.has_likelihood and all(each.has_likelihood for each in training.weights)
    loglik = likelihood.loglik(estimate.loss) if likely and not (alpha or options.firth) else math.nan
    n_parameters = rank + (not family.fixed_dispersion) + (len(family.ancillary.values) if family.ancillary else 0)
    null = float(null_deviance(likelihood) if estimate.null_deviance is None else estimate.null_deviance)
    if null <= 1e-28 * likelihood.typical.information + 1e-14 * abs(totals.saturated):
        null = 0.0  # the response is constant, and R² would be a ratio of rounding errors
    errors = standard_errors(training, estimate, options, dispersion)
    statistics = Statistics(
        totals.n_obs,
        training.n_dropped,
        int(errors.testing.df) if errors.kind == "survey" else df_resid,
        deviance,
        null,
        dispersion,
        loglik,
        n_parameters,
        estimate.converged,
        totals.n_rows,
        rank + family.lead,
        training.n_separated,
        errors.of_settings,
    )
    cautions = _cautions(training, estimate, options, df_resid) if errors.kind == "classical" else ()
    provenance = replace(
        training.provenance,
        method=method,
        firth=bool(options.firth),
        descended=options.solver is not None,
        alpha=alpha,
        cov=errors.kind,
        cov_details=errors.details,
        cautions=cautions,
        notes=training.provenance.notes
        + estimate.remarks
        + errors.remarks
        + cautions
        + (() if alpha else dummy_remarks(training)),
    )
    return Model(
        training.predictors,
        training.response,
        family.holding(coef := family.reported(estimate.coef)),
        coef,
        errors.covariance,
        likelihood.basis.aliases,
        statistics,
        provenance,
        errors.testing,
        training.weights,
        errors.blind_spots,
    )


def _cautions(training: Training, estimate: Estimate, options: Options, df: float) -> tuple[str, ...]:
    family, totals, response = estimate.likelihood.family, estimate.likelihood.totals, training.response
    if response.zero_one or (response.classes and not totals.saturated):  # single trials can't be overdispersed
        unstated = options.weights is not None and options.cov is None and not response.counted
        if not (unstated and family.fixed_dispersion and totals.weight >= 2 * totals.n_obs):
            return ()
        return (
            f"The weights make {totals.n_obs:,} rows count as {totals.weight:,.0f} observations. If they are a "
            "survey's, these standard errors are far too small: give them as survey_weights (--survey-weights). "
            "If they count identical rows, give them as frequency (--frequency).",
        )
    if not (remedy := family.if_overdispersed) or df <= 0 or (ratio := overdispersion(estimate, df)) is None:
        return ()
    return (
        f"The data is overdispersed: Pearson's statistic is {ratio:,.1f} times its degrees of freedom, so these "
        f'standard errors are about {math.sqrt(ratio):,.1f} times too small. Use {remedy}, or cov="HC1".',
    )
