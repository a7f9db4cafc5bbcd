"""From training data to a fit: choose the solver, then assemble the model."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from galton.api.data.loading import load_arrays, load_training
from galton.api.data.training import BLOCK_CELLS, Training
from galton.api.fit import Fit
from galton.api.options import Options
from galton.api.separation import drop_separated, explain
from galton.api.standard_errors import standard_errors
from galton.errors import GaltonError
from galton.families.distributions import Gaussian
from galton.inference.diagnostics import overdispersion, pearson_statistic
from galton.model.model import Model, Statistics
from galton.solvers.descent import descend
from galton.solvers.estimate import Estimate
from galton.solvers.exact import maximise
from galton.solvers.firth import reduce_bias
from galton.solvers.null_model import null_deviance
from galton.solvers.separation import Separated
from galton.solvers.theta import maximise_with_theta


def fit(formula: str | None, data: object, **options: Any) -> Fit:
    """Fit a regression, such as `fit("height ~ father + sex", "heights.csv")`.

    `data` is a path, a glob or list of paths, a pandas, polars, pyarrow or Dask frame, or a dict of columns. With None
    for the formula, the last column is the response and the rest are predictors. The options are `family`, `link`,
    `power`, `event`, `weights`, `frequency`, `survey_weights`, `survey_strata`, `offset`, `cov`, `cluster`, `firth`,
    `separation`, `alpha`, `l1_ratio`, `standardize`, `penalty_factor`, `folds`, `fold_group`, `seed`, `solver`,
    `threads` and `memory`, and those of `read`.
    """
    return _fit_from(partial(load_training, formula, data), Options.parse(options))


def fit_arrays(X: Any, y: Any, *, intercept: bool = True, names: Sequence[str] | None = None, **options: Any) -> Fit:
    """Fit a regression of y on the columns of X: NumPy, SciPy sparse, Dask or a frame. The intercept comes first.

    The options are those of `fit`, with arrays in place of the names of columns. Rows with a NaN are dropped.
    A frame's text and categorical columns are factors. Series are paired with X by their index, or refused.
    """
    parsed = Options.parse(options)
    if isinstance(X, np.ndarray) and X.size > BLOCK_CELLS and not (parsed.penalised or parsed.firth):
        # Looking for NaN would cost a whole pass. The solver's first pass meets any that there are.
        try:
            return _fit_from(partial(load_arrays, X, y, intercept, names, check=False), parsed)
        except GaltonError:
            if X.dtype.kind == "f" and not isinstance(X, np.ma.MaskedArray) and np.isfinite(X.sum(dtype=float)):
                raise
    return _fit_from(partial(load_arrays, X, y, intercept, names), parsed)


def _fit_from(load: Callable[[Options, ExitStack], Training], options: Options) -> Fit:
    with ExitStack() as resources, np.errstate(all="ignore"):
        result = fit_training(load(options, resources), options)
        weakref.finalize(result, resources.pop_all().close)
        return result


def fit_training(training: Training, options: Options) -> Fit:
    with training.likelihood.fixed_order():
        if options.penalised:
            from galton.api.penalties.penalised import fit_penalised

            return fit_penalised(training, options)
        training, estimate, method = _estimate(training, options)
        return Fit(assemble(training, estimate, options, method), training, estimate)


def _estimate(training: Training, options: Options) -> tuple[Training, Estimate, str]:
    likelihood, information = training.likelihood, options.cov != "none"
    if options.firth:
        return training, reduce_bias(likelihood), "Firth's bias reduction"
    if options.solver is not None:
        estimate = descend(likelihood, options.solver, information)
        return training, estimate, options.solver.describe(len(estimate.trace) - 1)
    solve = partial(
        maximise_with_theta if likelihood.family.name == "negative_binomial" else maximise, information=information
    )
    method = "least squares" if likelihood.family.least_squares else "maximum likelihood"
    if options.separation == "drop":
        return *drop_separated(training, solve), method
    try:
        return training, solve(likelihood), method
    except Separated as separated:
        raise explain(training, separated) from None


def assemble(
    training: Training, estimate: Estimate, options: Options, method: str, rank: int | None = None, alpha: float = 0.0
) -> Model:
    """`rank` and `alpha` are for a penalised fit, which has no likelihood-based figures."""
    likelihood = estimate.likelihood
    family, totals, rank = likelihood.family, likelihood.totals, likelihood.width if rank is None else rank
    deviance, df_resid = 2 * float(estimate.loss), totals.n_obs - rank
    dispersion = 1.0
    if not family.fixed_dispersion:
        pearson = deviance if isinstance(family, Gaussian) else pearson_statistic(estimate)
        dispersion = pearson / df_resid if df_resid > 0 else math.nan
    loglik = math.nan
    if all(each.has_likelihood for each in training.weights) and not (
        alpha or options.firth or family.name == "tweedie"
    ):
        constant = likelihood.constant()
        loglik = float(family.loglik(deviance, constant, totals.n_obs, totals.weight))
    n_parameters = rank + (not family.fixed_dispersion or family.name == "negative_binomial")
    null = float(null_deviance(likelihood) if estimate.null_deviance is None else estimate.null_deviance)
    if null <= 1e-28 * likelihood.units[1] + 1e-14 * abs(totals.saturated):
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
        rank,
        training.n_separated,
    )
    remarks = _dispersion_remarks(training, estimate, df_resid) if errors.kind == "classical" else ()
    provenance = replace(
        training.provenance,
        method=method,
        firth=bool(options.firth),
        alpha=alpha,
        cov=errors.kind,
        cov_details=errors.details,
        notes=training.provenance.notes + estimate.remarks + errors.remarks + remarks,
    )
    return Model(
        training.predictors,
        training.response,
        family,
        estimate.coef,
        errors.covariance,
        likelihood.basis.aliases,
        statistics,
        provenance,
        errors.testing,
        training.weights,
    )


def _dispersion_remarks(training: Training, estimate: Estimate, df: int) -> tuple[str, ...]:
    remedy = estimate.likelihood.family.if_overdispersed
    single_trials = training.response.classes and not estimate.likelihood.totals.saturated  # which can't show any
    if not remedy or single_trials or df <= 0 or (ratio := overdispersion(estimate, df)) is None:
        return ()
    return (
        f"The data is overdispersed: Pearson's statistic is {ratio:,.1f} times its degrees of freedom, so these "
        f'standard errors are about {math.sqrt(ratio):,.1f} times too small. Use {remedy}, or cov="HC1".',
    )
