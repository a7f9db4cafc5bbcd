"""A model with smooths: from the fit of its free columns, to the smoothness, to a model with curves."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from galton.data.grouped import given_effects
from galton.data.training import Training
from galton.errors import ConvergenceError, DataError, OptionError
from galton.fitting.assembly import assemble
from galton.fitting.constrained.train import Constraints, Unconstrained, constraints_of
from galton.fitting.smooth.curves import curves_of
from galton.fitting.smooth.terms import explained, free_fit, grouped_passes, passes_of, sample_of
from galton.fitting.trained import Trained
from galton.formula.encoding import Encoding
from galton.linalg.block import Block
from galton.linalg.curvature import Dense
from galton.mixed.problem import Problem
from galton.mixed.smooth.parts import penalties_of
from galton.mixed.smooth.posterior import Posterior
from galton.mixed.smooth.smoothness import UNSETTLED, Smoothness, solve_smooths
from galton.model.model import Model
from galton.objectives.likelihood import Likelihood
from galton.options import Options
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Separated, Separation
from galton.solvers.start import null_start

STIFF = 1e40  # a penalty, against a column's information, that holds its coefficient at zero


def train_smooths(training: Training, options: Options) -> Trained:
    _require_suitable(training, options)
    constraints = constraints_of(training, options)
    try:
        solution, units, pilot, problem, mixes = _unconstrained(training)
    except Separated as separated:
        if isinstance(constraints, Constraints) and not (training.groups or training.likelihood.family.per_class):
            with suppress(ConvergenceError):
                return _despite(separated.separation, training, options, constraints)
        raise explained(training, separated.separation) from None
    training = _as_solved(training, solution := constraints.smoothed(solution, pilot))
    if not training.groups:
        return Trained(*_finished(training, solution, units, options, constraints), options=options)
    from galton.fitting.mixed.effects import group_effects, remarks_on
    from galton.fitting.mixed.train import Mixed

    fitted = group_effects(training, problem, solution.uncertainty, mixes)
    model, given, estimate = _finished(given_effects(training, fitted), solution, units, options, constraints)
    notes = (*model.provenance.notes, *(remark for each in fitted for remark in remarks_on(each)))
    alone = Estimate(training.likelihood, estimate.working, training.likelihood.at(estimate.working).loss)
    fixed, about = Trained(model, training, alone, options=options), replace(model.provenance, notes=notes)
    return Mixed(replace(model, groups=fitted, provenance=about), given, estimate, None, options, fixed=fixed)


class _Free(NamedTuple):
    solution: Smoothness
    units: np.ndarray  # of the penalties
    pilot: Estimate
    problem: Problem  # of any groups
    mixes: list[np.ndarray]


def _unconstrained(training: Training) -> _Free:
    penalties = penalties_of(training.predictors.encoding)
    sample = None if training.groups else sample_of(training.likelihood)
    pilot, basis = free_fit(training, sample, free := np.flatnonzero(~penalties.any(axis=0)))
    if not pilot.likelihood.family.fixed_dispersion and pilot.fits_exactly:
        raise DataError("Straight lines already fit every row exactly, so there is nothing to smooth. Leave out s().")
    likelihood = replace(training.likelihood, basis=basis).with_family(family := pilot.likelihood.family)
    problem, passes, mixes = grouped_passes(training, likelihood, pilot, free)
    start = np.zeros(len(basis.kept))
    start[np.isin(basis.kept, free)] = pilot.working
    sample = sample if pilot.likelihood.totals.n_rows < likelihood.totals.n_rows else None  # else it misleads
    steering = passes_of(replace(sample, basis=basis).with_family(family)) if sample else None
    solution, units = solve_smooths(problem, passes, steering, penalties[:, basis.kept], family, start)
    return _Free(solution, units, pilot, problem, mixes)


def _despite(separation: Separation, training: Training, options: Options, constraints: Constraints) -> Trained:
    """Without the constraints, separated rows would be fitted perfectly, and so the rest choose the smoothness."""
    from galton.mixed.smooth.constrained import ConstrainedSmoothness

    free, units, pilot, *_ = _without(separation, training)
    likelihood = replace(training.likelihood, basis=separation.basis).with_family(free.point.family)
    own, penalties = free.marginal.smoothing, penalties_of(training.predictors.encoding)[:, separation.basis.kept]
    problem = replace(own.problem, likelihood=likelihood)
    smoothing = replace(own, problem=problem, passes=passes_of(likelihood), penalties=penalties * units[:, None])
    imposed = constraints.imposed(problem, pilot)
    solution = ConstrainedSmoothness.reached(free, smoothing, imposed, null_start(likelihood))
    if np.abs(solution.point.posterior.step * likelihood.units.reach).max() > 0.01:  # it is still running off
        raise ConvergenceError(UNSETTLED)
    return Trained(*_finished(_as_solved(training, solution), solution, units, options, constraints), options=options)


def _without(separation: Separation, training: Training) -> _Free:
    rest = training.keeping(lambda block: ~separation.rows(block))
    if not 0 < rest.likelihood.totals.n_rows < training.likelihood.totals.n_rows:
        raise ConvergenceError(UNSETTLED)
    try:
        return _unconstrained(rest)
    except Separated as more:
        return _without(more.separation, rest)


def _as_solved(training: Training, solution: Smoothness) -> Training:
    if (family := solution.point.family).likeliest_dispersion:
        family = replace(family, dispersion=solution.point.dispersion)  # type: ignore[call-arg]
    return replace(training, likelihood=solution.marginal.smoothing.passes.likelihood.with_family(family))


def _require_suitable(training: Training, options: Options) -> None:
    family = training.likelihood.family
    if family.nominal:
        raise OptionError(
            'A multinomial model takes no smooths. Use ns(x, 4), or family="ordinal" for ordered classes.'
        )
    if options.penalised or options.firth or options.solver or options.separation == "drop":
        raise OptionError('A model with smooths is fitted without alpha, firth, solver or separation="drop".')
    if training.groups and (options.is_survey or options.cov not in (None, "classical", "none")):
        raise OptionError("A model with random effects takes no cluster, robust cov or survey design.")
    if options.cov == "CR2":
        raise OptionError('cov="CR2" doesn\'t allow for a penalty. Leave it out, or use a fixed curve: ns(x, 4).')
    if not options.is_survey and not all(each.has_likelihood for each in training.weights):
        raise OptionError(
            "These weights are not numbers of trials, so their scale would decide the smoothness. "
            'Give them as survey_weights (--survey-weights), or use family="quasibinomial".'
        )
    if options.reml is False or options.quadrature not in (None, 1):
        raise OptionError(
            "Smooths are always fitted by REML and Laplace's approximation. Leave out reml and quadrature."
        )


def _finished(
    training: Training, solution: Smoothness, units: np.ndarray, options: Options, constraints: Unconstrained
) -> tuple[Model, Training, Estimate]:
    """The training rows have any groups' effects as a part of their offset."""
    point, smoothing, family = solution.point, solution.marginal.smoothing, solution.point.family
    posterior: Posterior | None = point.posterior
    if not family.canonical:
        posterior = smoothing.posterior(
            smoothing.passes.sums(family, point.posterior.mode[0], "expected"), point.parameters
        )
    if posterior is None:
        raise ConvergenceError(UNSETTLED)
    edf = float(
        posterior.edf.sum() + sum(map(np.vdot, posterior.root_slopes, smoothing.problem.roots(point.parameters)))
    )
    if not family.fixed_dispersion and edf > training.likelihood.totals.n_obs - 0.01:
        raise DataError("These curves can pass through every row, so the rows are too few to smooth. Lower k.")
    likelihood = replace(training.likelihood, n_effects=edf - posterior.width)  # type: ignore[arg-type]
    loss = max(point.posterior.loss - (likelihood.totals.saturated if family.ancillary else 0.0), 0.0)
    remarks = (*family.remarks, *_remarks(training.predictors.encoding))
    estimate = Estimate(likelihood, point.coef, loss, None, [(loss, point.coef)], True, remarks)
    precisions = np.minimum(posterior.penalised / posterior.sds**2, STIFF * (posterior.reduced.diagonal() + 1))
    estimate.information = _information(solution, posterior, estimate, precisions).factorise()
    estimate.prior = np.pad(precisions * point.dispersion, (0, len(estimate.parameters) - len(precisions)))
    estimate = constraints.restricted(estimate)
    estimate.likelihood = replace(likelihood, n_effects=likelihood.n_effects + estimate.n_binding)  # which edf counted
    method = "REML" if family.least_squares else "REML, by Laplace's approximation"
    model = _with_fletchers_dispersion(assemble(training, estimate, options, method, edf), likelihood, point.coef)
    if model.covariance:
        details = "Bayesian" if model.provenance.cov == "classical" else model.provenance.cov_details
        model = replace(model, provenance=replace(model.provenance, cov_details=f"{details}, given the smoothness"))
    n_parameters = model.statistics.n_parameters + solution.choice_df(posterior)
    model = replace(model, statistics=replace(model.statistics, n_parameters=n_parameters))
    smoothness = units / np.sinh(point.parameters[smoothing.places]) ** 2
    model = replace(model, curves=tuple(curves_of(model, estimate, posterior, smoothness)))
    return constraints.noted(model, estimate), training, estimate


def _remarks(encoding: Encoding) -> Iterator[str]:
    for term, smooth in encoding.smooths:
        assert term.smooth is not None
        by, formula = term.variables[1:], encoding.formula
        if term.factors and by not in (*formula.terms, *(each.by for each in formula.groupings)):
            yield f"Each curve of {term.name} is centred. For levels that differ in height too, add the term {by[0]}."
        for node, knots, cyclic in zip(term.smooth.arguments, smooth.knots, smooth.cyclic, strict=True):
            if cyclic and not dict(term.smooth.keywords).keys() & {"period", "knots"}:
                yield (
                    f"{term.name} takes {node} = {knots[0]:g} and {knots[-1]:g} as the same point of its cycle. "
                    "If they are not, give the ends, as in period=c(0, 24) for hours."
                )


def _information(solution: Smoothness, posterior: Posterior, estimate: Estimate, precisions: np.ndarray) -> Dense:
    """With the penalties, and with any groups' effects integrated out. Its inverse is the Bayesian covariance."""
    information = Dense(posterior.reduced).plus_diagonal(precisions)
    if not (estimate.is_joint and (ancillary := estimate.likelihood.family.ancillary)):
        return information
    pulled, own = solution.marginal.smoothing.passes.ancillary_information(ancillary, solution.point.posterior.mode[0])
    across, effects = np.split(pulled, [posterior.width])
    if posterior.shrinkage:
        across, own = across - posterior.lifted.T @ effects, own - effects.T @ posterior.shrinkage.times(effects)
    return information.extended(across, own)


def _with_fletchers_dispersion(model: Model, likelihood: Likelihood, coef: np.ndarray) -> Model:
    """Pearson's, less its correlation with the residuals' skew, as mgcv has it."""
    if (family := likelihood.family).fixed_dispersion or family.normal or family.likeliest_dispersion:
        return model
    stored = likelihood.basis.to_original(coef)

    def skew(block: Block) -> float:
        mean = family.valid_mean(block.predictor(stored))
        terms = family.variance_slope(mean) * (block.y - mean)  # type: ignore[attr-defined]
        return float(terms.sum() if block.frequency is None else terms @ block.frequency)

    factor = 1 / (1 + max(likelihood.source.reduce(skew) / likelihood.totals.n_obs, -0.9))
    statistics = replace(model.statistics, dispersion=model.statistics.dispersion * factor)
    covariance = model.covariance and model.covariance.scaled(factor if model.provenance.cov == "classical" else 1)
    return replace(model, statistics=statistics, covariance=covariance)
