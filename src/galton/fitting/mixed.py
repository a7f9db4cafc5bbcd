"""A mixed model: from the fit without its random terms, to the variances, to a model with group effects."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from galton.data.grouped import given_effects
from galton.data.training import Training
from galton.errors import DataError, OptionError
from galton.fitting.assembly import assemble
from galton.fitting.random_terms import random_problem
from galton.fitting.separation import explain
from galton.fitting.trained import Trained
from galton.formula.groups import Groups
from galton.inference.diagnostics import pearson_statistic
from galton.inference.sandwich import bread
from galton.linalg.curvature import Dense
from galton.linalg.shrinkage import by_grouping
from galton.mixed.problem import Evaluation, Problem
from galton.mixed.solving import Solution, solve_generalized, solve_linear
from galton.mixed.uncertainty import Satterthwaite, Uncertainty
from galton.model.groups import GroupEffects, Spread
from galton.model.model import Testing
from galton.options import Options
from galton.solvers.ancillary import maximise_fully
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Separated

MOST_COEFFICIENTS = 1_000
MOST_NODES = 255


@dataclass(frozen=True, eq=False)
class Mixed(Trained):
    """Its rows have their groups' effects as a part of the offset."""

    fixed: Trained = field(kw_only=True)  # the rows without them, and the fit that lacks them
    n_nodes: int = 1
    satterthwaite: Satterthwaite | None = None

    @property
    def ungrouped(self) -> Trained:
        return self.fixed

    def by_likelihood(self, n_nodes: int) -> Mixed:
        """Fitted again if need be, so that its likelihood compares with another's."""
        linear = self.model.family.least_squares
        if self.options.reml is False if linear else self.n_nodes == n_nodes:
            return self
        with self.fixed.unchanged(columns=True):
            return train_mixed(
                self.fixed.training, replace(self.options, reml=False, quadrature=None if linear else n_nodes)
            )

    def informed(self, purpose: str) -> Estimate:
        raise DataError(f"{purpose} isn't available for a model with random effects.")

    def test_df(self, combinations: np.ndarray) -> float:
        if self.satterthwaite is None:
            return self.model.test_df
        return self.satterthwaite.joint(self.estimate.pulled_back(combinations))


def train_mixed(training: Training, options: Options) -> Mixed:
    _require_suitable(training, options)
    try:
        pilot = maximise_fully(training.likelihood, information=True)
    except Separated as separated:
        raise explain(training, separated) from None
    if pilot.information is None or not pilot.loss > 1e-24 * pilot.likelihood.typical.information:
        raise DataError("Without its random terms, the model fits exactly or lies on the edge of its link's domain.")
    groups = sorted(training.groups, key=lambda each: -len(each) * len(each.names))
    problem, mixes = random_problem(training, pilot.likelihood, groups)
    solution, method = _solved(problem, pilot, options)
    point, found = (
        solution.point,
        dict(zip(groups, _effects(problem, solution.uncertainty, groups, mixes), strict=True)),
    )
    fitted = tuple(found[each] for each in training.groups)
    given = given_effects(replace(training, likelihood=replace(pilot.likelihood, family=point.family)), fitted)
    estimate = _estimate(problem, given, solution)
    model = assemble(given, estimate, replace(options, cov="none"), method)
    linear, basis = point.family.least_squares, given.likelihood.basis
    satterthwaite, testing = Satterthwaite.of(solution.uncertainty) if linear else None, Testing(math.inf)
    if satterthwaite:
        dfs = np.full(basis.layout.width, np.nan)
        dfs[basis.kept] = satterthwaite.each(estimate.pulled_back(np.eye(len(dfs))[basis.kept]))
        testing = Testing(float(np.fmin.reduce(dfs, initial=model.statistics.df_resid)), tuple(dfs.tolist()))
    n_variances = len(problem.unit_theta)
    statistics = replace(
        model.statistics,
        df_resid=model.statistics.df_resid - n_variances,
        dispersion=point.dispersion,
        loglik=-float(point.loss),
        n_parameters=model.statistics.n_parameters + n_variances,
    )
    notes = (*model.provenance.notes, *(remark for each in fitted for remark in _remarks(each)))
    notes += ("The quadrature had not settled, so the last digits are in doubt.",) * (not solution.settled)
    model = replace(model, statistics=statistics, testing=testing, groups=fitted)
    model = replace(model, provenance=replace(model.provenance, notes=notes))
    if options.cov != "none":
        covariance = estimate.covariance(bread(estimate))
        provenance = replace(model.provenance, cov="classical", cov_details="classical")
        model = replace(model, covariance=covariance, provenance=provenance)
    fixed = Trained(replace(model, groups=()), training, pilot, options=options)
    return Mixed(model, given, estimate, None, options, solution.n_nodes, satterthwaite, fixed=fixed)


def _require_suitable(training: Training, options: Options) -> None:
    likelihood = training.likelihood
    family, scalar = likelihood.family, sum(len(each.names) for each in training.groups) == 1
    if family.n_predictors > 1 or (family.per_class and not family.n_thresholds):
        raise OptionError('A multinomial model takes no random effects. For ordered classes, use family="ordinal".')
    if not family.fixed_dispersion:
        family.log_density_at_mean(np.ones(1), np.ones(1))  # refuses a family that has none
    if options.is_survey or options.cov not in (None, "classical", "none") or options.separation == "drop":
        raise OptionError(
            "Random effects are themselves the allowance for groups, so a mixed model takes no cluster, robust cov, "
            'survey design or separation="drop".'
        )
    if not all(each.has_likelihood for each in training.weights):
        raise OptionError("These weights are not numbers of trials, and so give no likelihood for random effects.")
    if likelihood.width > MOST_COEFFICIENTS:
        raise DataError(f"A mixed model may have {MOST_COEFFICIENTS:,} coefficients. Make the large factor random.")
    if options.reml and not family.least_squares:
        raise OptionError("reml is for the gaussian family with the identity link. Leave it out.")
    if options.quadrature not in (None, 1) and (family.least_squares or not scalar):
        raise OptionError("quadrature is for a generalized model with one scalar random term. Leave it out.")
    if (options.quadrature or 1) > MOST_NODES:
        raise OptionError(f"quadrature can be at most {MOST_NODES}.")


def _solved(problem: Problem, pilot: Estimate, options: Options) -> tuple[Solution, str]:
    likelihood = pilot.likelihood
    if likelihood.family.least_squares:
        method = "maximum likelihood" if options.reml is False else "REML"
        return solve_linear(problem, pilot, options.reml is not False), f"{method}, with Satterthwaite's df"
    dispersion = 1.0 if likelihood.family.fixed_dispersion else pearson_statistic(pilot) / likelihood.totals.n_obs
    solution = solve_generalized(problem, pilot, dispersion, options.quadrature)
    way = "Laplace's approximation" if solution.n_nodes == 1 else f"adaptive quadrature on {solution.n_nodes} nodes"
    return solution, f"maximum likelihood, by {way}"


def _estimate(problem: Problem, given: Training, solution: Solution) -> Estimate:
    """Its information allows for the estimated variances, where those are not orthogonal to the coefficients."""
    point, likelihood, ancillary = solution.point, given.likelihood, solution.point.family.ancillary
    loss = likelihood.at(point.coef).loss
    remarks = ancillary.remarks if ancillary else ()
    estimate = Estimate(likelihood, point.coef, loss, None, [(loss, point.coef)], True, remarks, math.nan)
    information, end = point.information, len(point.parameters)
    if not point.family.least_squares:
        n_values, count = len(estimate.parameters) - len(point.coef), len(problem.unit_theta)
        places = [*range(end - len(point.coef), end), *range(count, count + n_values)]
        information = np.linalg.pinv(solution.uncertainty.covariance[np.ix_(places, places)], 1e-14, hermitian=True)
    if (factor := Dense(information).factorise()) is None:
        raise DataError("With these random terms, the data doesn't determine the coefficients. Use fewer.")
    estimate.information = factor
    return estimate


def _effects(
    problem: Problem, uncertainty: Uncertainty, groups: Sequence[Groups], mixes: Sequence[np.ndarray]
) -> Iterator[GroupEffects]:
    point = uncertainty.optimum.point
    effects, variances = by_grouping(point.effects, problem.shapes), point.shrinkage.variances()
    for at, (each, mix) in enumerate(zip(groups, mixes, strict=True)):

        def covariance(where: Evaluation, at: int = at, mix: np.ndarray = mix) -> np.ndarray:
            root = mix @ where.shrinkage.roots[at]
            return root @ root.T * where.variance_unit

        moves = uncertainty.moves(lambda where, of=covariance: _unbounded(of(where)), np.eye(len(mix)))  # type: ignore[misc]
        se = np.sqrt(np.maximum(((mix @ variances[at]) * mix).sum(axis=2), 0) * point.variance_unit)
        errors = np.sqrt(np.square(moves).sum(axis=0))
        yield GroupEffects(
            each, effects[at] @ mix.T, Spread(covariance(point), np.where(np.isfinite(errors), errors, np.nan), se)
        )


def _unbounded(covariance: np.ndarray) -> np.ndarray:
    """Log sds on the diagonal, and atanh of the correlations off it."""
    sds = np.sqrt(covariance.diagonal())
    correlations = covariance / sds / sds[:, None]
    correlations[np.abs(correlations) > 1 - 1e-12] = np.nan
    return np.where(np.eye(len(sds), dtype=bool), np.log(sds), np.arctanh(correlations))


def _remarks(fitted: GroupEffects) -> Iterator[str]:
    assert fitted.spread is not None
    names, sds, name = fitted.groups.names, fitted.spread.sds, fitted.name
    for at in np.flatnonzero(sds == 0):
        yield (
            f"The variance of {names[at]} by {name} is estimated at exactly zero: the groups differ no more than "
            "chance would make them. The fit is valid, and its coefficients are those without that effect."
        )
    if (sds > 0).sum() > 1 and np.linalg.eigvalsh(fitted.spread.correlations[np.ix_(sds > 0, sds > 0)])[0] < 1e-12:
        yield (
            f"The effects by {name} are estimated as perfectly correlated: one is a combination of the others. The "
            "fit is valid, but the data is too little to tell that correlation. Fewer effects, or ||, may do as well."
        )
    if len(fitted.groups) < 5:
        yield f"With only {len(fitted.groups)} levels of {name}, its variance is known very roughly."
