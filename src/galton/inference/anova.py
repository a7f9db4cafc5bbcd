"""Type II tests: each term after all the others, leaving out the terms that contain it."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from galton.formula.encoding import Predictors
from galton.inference.tails import joint_test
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
    variables = {term.name: set(term.variables) for term in predictors.encoding.terms}
    interactions = {name: held for name, held in variables.items() if len(held) > 1}
    for name, span in predictors.spans.items():
        containing = (other for other, held in interactions.items() if variables[name] < held)
        yield name, span, [column for other in containing for column in predictors.spans[other]]


def refitting(estimate: Estimate, dispersion: float) -> Cost:
    """Leaving a term out may free a column that it aliased, so each model finds its own rank."""
    likelihood = estimate.likelihood

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        if not columns:
            return 0.0, 0
        reduced = maximise(likelihood.only(np.setdiff1d(np.arange(likelihood.basis.layout.width), columns)), False)
        return 2 * (reduced.loss - estimate.loss) / np.float64(dispersion), likelihood.width - reduced.likelihood.width

    return cost


def constraining(estimate: Estimate, rise: Callable[[list[int]], float]) -> Cost:
    """`rise` is given coefficients: the columns that aren't aliased, for each linear predictor."""
    basis, n_predictors = estimate.likelihood.basis, estimate.likelihood.family.n_predictors

    def cost(columns: tuple[int, ...]) -> tuple[float, int]:
        kept = np.intersect1d(columns, basis.kept).astype(int)
        coefficients = np.add.outer(np.arange(n_predictors) * basis.layout.width, kept).ravel().tolist()
        return rise(coefficients) if coefficients else 0.0, len(coefficients)

    return cost
