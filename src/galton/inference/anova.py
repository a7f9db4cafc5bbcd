"""Type II tests: each term after all the others, leaving out the terms that contain it."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from galton.formula.encoding import Predictors
from galton.inference.tails import joint_test
from galton.inference.wald import MOST_JOINTLY, picks
from galton.linalg.basis import Alias
from galton.solvers.ancillary import maximise_fully
from galton.solvers.estimate import Estimate
from galton.solvers.exact import maximise

# The cost of leaving out some of the design's columns: a rise in a chi-squared statistic, and the rank lost.
Cost = Callable[[tuple[int, ...]], tuple[float, int]]


def type_two(predictors: Predictors, cost: Cost, df_resid: float) -> dict[str, list]:
    """Chi-squared tests if `df_resid` is infinite, and else F tests."""
    cost, rows = cache(cost), []
    for name, span, relatives in terms_with_relatives(predictors):
        (before, lost_before), (after, lost) = cost(tuple(sorted(relatives))), cost(tuple(sorted([*relatives, *span])))
        rows.append((name, lost - lost_before, *joint_test(max(after - before, 0.0), lost - lost_before, df_resid)))
    return {key: [row[at] for row in rows] for at, key in enumerate(("term", "df", "statistic", "p_value"))}


def terms_with_relatives(predictors: Predictors) -> Iterator[tuple[str, range, list[int]]]:
    """Each term's name and columns, and the columns of the terms that contain it."""
    terms = predictors.encoding.terms
    interactions = [term for term in terms if len(term.variables) > 1]
    for term, (name, span) in zip(terms, predictors.spans.items(), strict=True):
        if term.variables:  # and so not a submodel's intercept
            containing = (other.name for other in interactions if other.contains(term))
            yield name, span, [column for other in containing for column in predictors.spans[other]]


def refitting(estimate: Estimate, dispersion: float) -> Cost:
    """Leaving a term out may free a column that it aliased, so each model finds its own rank."""
    likelihood, solve = estimate.likelihood, maximise_fully if estimate.is_joint else maximise

    def loss(of: Estimate) -> float:
        return -of.likelihood.loglik(of.loss) if of.is_joint else of.loss

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        if not columns:
            return 0.0, 0
        reduced = solve(likelihood.only(np.setdiff1d(np.arange(likelihood.basis.layout.width), columns)), False)
        return 2 * (loss(reduced) - loss(estimate)) / np.float64(
            dispersion
        ), likelihood.width - reduced.likelihood.width

    return cost


def constraining(estimate: Estimate, rise: Callable[[np.ndarray], float]) -> Cost:
    """`rise` is given rows of combinations: all those of the columns' coefficients that the data identifies."""
    basis, n_predictors = estimate.likelihood.basis, estimate.likelihood.family.n_predictors

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        aliases = [alias for alias in basis.aliases if len(alias.columns) > 1]
        tangled = np.intersect1d(columns, np.concatenate([[], *(alias.columns for alias in aliases)])).astype(int)
        plain = np.setdiff1d(np.intersect1d(columns, basis.kept), tangled).astype(int)
        if (count := len(plain) + len(tangled)) * n_predictors > MOST_JOINTLY:
            return np.nan, count * n_predictors
        rows = picks(plain.tolist(), basis.layout.width)
        if len(tangled):
            identified = _orthogonal_to(aliases, tangled, basis.layout.width)
            rows = np.vstack([rows, identified @ picks(tangled.tolist(), basis.layout.width)])
        return rise(np.kron(np.eye(n_predictors), rows)) if len(rows) else 0.0, len(rows) * n_predictors

    return cost


def _orthogonal_to(aliases: list[Alias], columns: np.ndarray, width: int) -> np.ndarray:
    from scipy.linalg import null_space

    null = np.array([np.bincount(alias.columns, alias.weights, width)[columns] for alias in aliases])
    units = np.abs(null).max(axis=0)
    null = null[null.any(axis=1)] / units
    return null_space(null / np.linalg.norm(null, axis=1)[:, None], 1e-8).T / units
