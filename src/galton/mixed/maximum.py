"""Choose the marginal likelihood that a model calls for, and maximise it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.linalg.shrinkage import by_grouping
from galton.mixed.laplace import LaplaceMarginal
from galton.mixed.linear import LinearMarginal
from galton.mixed.problem import Evaluation, Marginal, Problem
from galton.mixed.quadrature import QuadratureMarginal
from galton.mixed.response import Conditional
from galton.mixed.search import NEGLIGIBLE, examine, search
from galton.mixed.uncertainty import Uncertainty
from galton.solvers.estimate import Estimate

NODES = (7, 15, 31, 63, 127, 255)
SETTLED = 1e-5  # twice the log-likelihood that more nodes would gain: the step would be 0.003 standard errors


@dataclass(frozen=True, eq=False)
class Solution:
    uncertainty: Uncertainty
    n_nodes: int = 1
    settled: bool = True

    @property
    def point(self) -> Evaluation:
        return self.uncertainty.optimum.point


def solve_linear(problem: Problem, pilot: Estimate, restricted: bool) -> Solution:
    marginal, totals = LinearMarginal(problem, pilot.working, restricted), problem.likelihood.totals
    scales = np.full(len(problem.unit_theta), np.sqrt(totals.n_obs / totals.weight))
    point = search(marginal, _starts(marginal, scales, (1.0, 0.1, 10.0)), scales)
    return Solution(Uncertainty(examine(marginal, point, scales), marginal.df))


def solve_generalized(problem: Problem, pilot: Estimate, dispersion: float, n_nodes: int | None) -> Solution:
    response = Conditional(family := pilot.likelihood.family, dispersion)
    if not (family.limit_name and family.ancillary):
        return _solve(problem, pilot, response, n_nodes)
    # The groups may explain all of the excess variance, and leave the family at its limit.
    limit = _solve(problem, pilot, Conditional(family.ancillary.with_values(np.array([np.inf]))), n_nodes)
    size, count = np.log(max(problem.likelihood.typical.mean, 1.0)), len(problem.unit_theta)
    response = Conditional(family.ancillary.with_values(np.array([size + 8])))
    start = np.insert(limit.point.parameters, count, response.values)
    near = _marginal(problem, pilot, response, limit.n_nodes).at(start)
    if near is not None and near.loss < limit.point.loss - NEGLIGIBLE:
        start[count] = size + 1
        return _solve(problem, pilot, response, n_nodes, start)
    if min(problem.n_levels) < plan.FEW_LEVELS and not family.ancillary.at_limit:
        with suppress(ConvergenceError):  # which is how a search ends that heads for the limit
            if (other := _solve(problem, pilot, Conditional(family), n_nodes)).point.loss < limit.point.loss - 1e-6:
                return other
    return limit


def _marginal(problem: Problem, pilot: Estimate, response: Conditional, n_nodes: int) -> LaplaceMarginal:
    if n_nodes == 1:
        return LaplaceMarginal(problem, pilot.working, response)
    return QuadratureMarginal(problem, pilot.working, response, n_nodes)


def _solve(
    problem: Problem, pilot: Estimate, response: Conditional, n_nodes: int | None, start: np.ndarray | None = None
) -> Solution:
    likelihood, marginal = problem.likelihood, _marginal(problem, pilot, response, 1)
    theta = np.full(len(problem.unit_theta), likelihood.typical.step / 2)
    scales = np.concatenate([theta, np.ones(len(response.values)), likelihood.typical.step / likelihood.magnitudes])
    starts = _starts(marginal, scales, (1.0, 0.2))
    point = search(marginal, starts if start is None else [start, *starts[1:]], scales)
    if n_nodes == 1 or problem.unit_theta.size > 1:
        return Solution(Uncertainty(examine(marginal, point, scales)))
    for nodes in NODES if n_nodes is None else (n_nodes,):
        marginal, start = _marginal(problem, pilot, response, nodes), point.parameters.copy()
        start[0] = start[0] or theta[0] / 10  # zero is always a stationary point
        point = search(marginal, [start], scales)
        solution = Solution(Uncertainty(examine(marginal, point, scales)), nodes)
        if n_nodes is not None or _settles(solution, _marginal(problem, pilot, response, min(2 * nodes + 1, 301))):
            return solution
    return replace(solution, settled=False)


def _settles(solution: Solution, finer: LaplaceMarginal) -> bool:
    point = solution.point
    finer.last_effects = point.effects
    if (other := finer.at(point.parameters)) is None:
        return False
    gain = (change := other.gradient - point.gradient) @ solution.uncertainty.covariance @ change
    return gain < SETTLED and abs(other.loss - point.loss) < 1e-4 + 1e-8 * abs(point.loss)


def _starts(marginal: Marginal, scales: np.ndarray, sizes: tuple[float, ...]) -> list[np.ndarray]:
    problem, unit = marginal.problem, marginal.problem.unit_theta
    if plan.starts_variances_once(min(problem.n_levels), problem.likelihood.totals.n_rows, problem.width):
        start = np.append(unit * scales[: len(unit)], marginal.rest)
        with suppress(np.linalg.LinAlgError):
            better = _by_moments(marginal, start)
            if np.isfinite(better).all() and np.abs((better - start) / scales).max() < 1e3:
                start = better
        return [start]
    thetas = [size * unit for size in sizes]
    if not unit.all():  # correlations of both signs
        thetas += [sizes[-1] ** 0.5 * (unit + sign * (1 - unit)) for sign in (-2, 2)]
    if len(problem.patterns) > 1:  # each grouping as the main one
        owners = problem.theta([np.full(each.shape, at) for at, each in enumerate(problem.patterns)])
        thetas += [unit * np.where(owners == at, 2.0, 0.1) for at in range(len(problem.patterns))]
    return [np.append(theta * scales[: len(unit)], marginal.rest) for theta in thetas]


def _by_moments(marginal: Marginal, start: np.ndarray) -> np.ndarray:
    """MacKay's update: the effects' own scatter, widened by as much as they are shrunk. It needs no curvature."""
    problem = marginal.problem
    for _ in range(1 + bool(len(marginal.rest))):  # coefficients take a step to settle
        if (point := marginal.at(start)) is None:
            break
        roots, shrinkage = [], point.shrinkage
        found = by_grouping(point.effects, problem.shapes), shrinkage.variances(), shrinkage.roots, problem.patterns
        for effects, variances, root, pattern in zip(*found, strict=True):
            own, free = root @ root.T, pattern | pattern.T
            scatter = effects.T @ effects / len(effects) / point.variance_unit * free + 1e-6 * own
            expected = (own - variances.mean(axis=0)) * free + 1e-6 * own
            roots.append(root @ np.linalg.solve(np.linalg.cholesky(expected), np.linalg.cholesky(scatter)))
        start = np.append(problem.theta(roots), start[len(problem.unit_theta) :])
        if (count := marginal.n_searched) < len(start):
            start[count:] -= np.linalg.solve(point.information, point.gradient[count:])
            start[count:] += problem.into_region(start[count:], np.linalg.inv(point.information))
    return start
