"""Random effects in the user's own terms, and what to say where their variances lie on a boundary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from galton.data.training import Training
from galton.linalg.shrinkage import by_grouping
from galton.mixed.problem import Evaluation, Problem
from galton.mixed.uncertainty import Uncertainty
from galton.model.groups import GroupEffects, Spread


def group_effects(
    training: Training, problem: Problem, uncertainty: Uncertainty, mixes: Sequence[np.ndarray]
) -> tuple[GroupEffects, ...]:
    """In the formula's order."""
    point, found = uncertainty.optimum.point, {}
    effects, variances = by_grouping(point.effects, problem.shapes), point.shrinkage.variances()
    for at, (each, mix) in enumerate(zip(training.groups_by_size, mixes, strict=True)):
        moves = uncertainty.moves(partial(_unbounded, at, mix), np.eye(len(mix)))
        errors = np.sqrt(np.square(moves).sum(axis=0))
        se = np.sqrt(np.maximum(((mix @ variances[at]) * mix).sum(axis=2), 0) * point.variance_unit)
        spread = Spread(_covariance(at, mix, point), np.where(np.isfinite(errors), errors, np.nan), se)
        found[each] = GroupEffects(each, effects[at] @ mix.T, spread)
    return tuple(found[each] for each in training.groups)


def _covariance(at: int, mix: np.ndarray, point: Evaluation) -> np.ndarray:
    root = mix @ point.shrinkage.roots[at]
    return root @ root.T * point.variance_unit


def _unbounded(at: int, mix: np.ndarray, point: Evaluation) -> np.ndarray:
    """Log sds on the diagonal, and atanh of the correlations off it."""
    sds = np.sqrt((covariance := _covariance(at, mix, point)).diagonal())
    correlations = covariance / sds / sds[:, None]
    correlations[np.abs(correlations) > 1 - 1e-12] = np.nan
    return np.where(np.eye(len(sds), dtype=bool), np.log(sds), np.arctanh(correlations))


def remarks_on(fitted: GroupEffects) -> Iterator[str]:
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
