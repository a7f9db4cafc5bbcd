"""A mixed model: from the fit without its random terms, to the variances, to a model with group effects."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from galton.data.grouped import given_effects
from galton.data.training import Training
from galton.errors import DataError, OptionError
from galton.fitting.assembly import WITHIN_GROUPS, assemble
from galton.fitting.constrained.train import constraints_of, pinned
from galton.fitting.mixed.effects import group_effects, remarks_on
from galton.fitting.mixed.terms import random_problem
from galton.fitting.trained import Trained
from galton.inference.ancillary import has_errors
from galton.inference.diagnostics import overdispersion, pearson_statistic
from galton.inference.sandwich import bread
from galton.linalg.curvature import Dense
from galton.mixed.maximum import Solution, solve_generalized, solve_linear
from galton.mixed.problem import Problem
from galton.mixed.uncertainty import Satterthwaite
from galton.model.model import Model, Testing
from galton.options import Options
from galton.solvers.estimate import Estimate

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
    constraints = constraints_of(training, options)
    pilot = constraints.estimate()
    if pilot.information is None or pilot.fits_exactly:
        raise DataError("Without its random terms, the model fits exactly or lies on the edge of its link's domain.")
    problem, mixes = random_problem(training, pilot.likelihood)
    problem = constraints.imposed(problem, pilot)
    solution, method = _solved(problem, pilot, options)
    fitted, family = group_effects(training, problem, solution.uncertainty, mixes), solution.point.family
    given = given_effects(replace(training, likelihood=replace(pilot.likelihood, family=family)), fitted)
    estimate = constraints.restricted(_estimate(problem, given, solution))
    satterthwaite = (
        Satterthwaite.of(solution.uncertainty, problem.held(estimate.working)) if family.least_squares else None
    )
    rank = estimate.likelihood.width - estimate.n_binding
    model = replace(assemble(given, estimate, replace(options, cov="none"), method, rank), groups=fitted)
    model = _with_variances(model, estimate, solution, len(problem.unit_theta), options.reml)
    if options.cov != "none":
        model = _with_errors(model, estimate, satterthwaite)
        if family.ancillary and has_errors(estimate):
            logs = solution.uncertainty.covariance.diagonal()[len(problem.unit_theta) :][: len(family.ancillary.values)]
            errors = tuple((np.exp(family.ancillary.values) * np.sqrt(logs)).tolist())
            model = replace(model, statistics=replace(model.statistics, settings_se=errors))
    model = constraints.noted(model, estimate)
    fixed = Trained(replace(model, groups=()), training, pilot, options=options)
    return Mixed(model, given, estimate, None, options, solution.n_nodes, satterthwaite, fixed=fixed)


def _with_variances(model: Model, estimate: Estimate, solution: Solution, count: int, reml: bool | None) -> Model:
    """`model` has the figures of the rows given their effects."""
    point, given = solution.point, model.statistics
    df, n_parameters = given.df_resid - count, given.n_parameters + count
    moves = solution.uncertainty.moves(lambda at: np.log([at.dispersion]) / 2, np.ones(1))
    given = replace(given, dispersion=point.dispersion, log_sd_se=float(np.linalg.norm(moves)))
    given = replace(given, restricted=point.family.least_squares and reml is not False)
    statistics = replace(given, df_resid=df, n_parameters=n_parameters, loglik=-float(point.loss))
    notes = [*model.provenance.notes, *(remark for each in model.groups for remark in remarks_on(each))]
    single_trials = model.response.classes and not estimate.likelihood.totals.saturated
    if point.family.if_overdispersed and not single_trials and df > 0 and (ratio := overdispersion(estimate, df)):
        notes.append(
            f"The data is overdispersed even within its groups: Pearson's statistic is {ratio:,.1f} times its degrees "
            f"of freedom, so these errors are too small. {WITHIN_GROUPS}"
        )
    if not solution.settled:
        notes.append("The quadrature had not settled, so the last digits are in doubt.")
    return replace(model, statistics=statistics, provenance=replace(model.provenance, notes=tuple(notes)))


def _with_errors(model: Model, estimate: Estimate, satterthwaite: Satterthwaite | None) -> Model:
    testing, kept = Testing(math.inf), estimate.likelihood.basis.kept
    if satterthwaite:
        dfs = np.full(len(model.coef), np.nan)
        dfs[kept] = satterthwaite.each(estimate.pulled_back(np.eye(len(dfs))[kept]))
        dfs[pinned(estimate)] = np.nan
        testing = Testing(float(np.fmin.reduce(dfs, initial=model.statistics.n_obs)), tuple(dfs.tolist()))
    provenance = replace(model.provenance, cov="classical", cov_details="classical")
    return replace(model, covariance=estimate.covariance(bread(estimate)), testing=testing, provenance=provenance)


def _require_suitable(training: Training, options: Options) -> None:
    likelihood = training.likelihood
    family, scalar = likelihood.family, sum(len(each.names) for each in training.groups) == 1
    if family.nominal:
        raise OptionError('A multinomial model takes no random effects. For ordered classes, use family="ordinal".')
    if not family.fixed_dispersion:
        family.log_density_at_mean(np.ones(1), np.ones(1))  # refuses a family that has none
    if options.is_survey or options.cov not in (None, "classical", "none") or options.separation == "drop":
        raise OptionError('A mixed model takes no cluster, robust cov, survey design or separation="drop".')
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
    point, likelihood = solution.point, given.likelihood
    loss = likelihood.at(point.coef).loss
    estimate = Estimate(likelihood, point.coef, loss, None, [(loss, point.coef)], True, point.family.remarks, math.nan)
    information, end = point.information, len(point.parameters)
    if not point.family.least_squares:
        n_values, count = len(estimate.parameters) - len(point.coef), len(problem.unit_theta)
        places = [*range(end - len(point.coef), end), *range(count, count + n_values)]
        information = np.linalg.pinv(solution.uncertainty.covariance[np.ix_(places, places)], 1e-14, hermitian=True)
    if (factor := Dense(information).factorise()) is None:
        raise DataError("With these random terms, the data doesn't determine the coefficients. Use fewer.")
    estimate.information = factor
    return estimate
