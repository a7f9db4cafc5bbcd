"""Random terms as a well-conditioned problem, once it is clear that the data can tell their variances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, combinations, pairwise

import numpy as np
import scipy

from galton.data.grouped import grouped_rows
from galton.data.training import Training
from galton.errors import DataError
from galton.formula.groups import Groups
from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import by_grouping
from galton.mixed.problem import Problem
from galton.objectives.likelihood import Likelihood

MOST_CROSSED = 8_000  # effects outside the largest grouping, which are factorised whole


def random_problem(
    training: Training, likelihood: Likelihood, groups: Sequence[Groups]
) -> tuple[Problem, list[np.ndarray]]:
    """And for each grouping, the matrix that takes the problem's effects to the user's. The largest comes first."""
    if (crossed := sum(len(each) * len(each.names) for each in groups[1:])) > MOST_CROSSED:
        raise DataError(
            f"Besides {groups[0].grouping.name}, the random terms have {crossed:,} effects, and factorising them would "
            f"take {48e-9 * crossed**2:,.0f} GB. The limit is {MOST_CROSSED:,}. Absorb the groups: y ~ x | a + b."
        )
    patterns = (np.tril(each.correlated) for each in groups)
    rows = grouped_rows(training, groups).map(partial(_in_basis, likelihood)).cache()
    problem = Problem(likelihood, rows, tuple(map(len, groups)), tuple(patterns))
    places, mixes = by_grouping(np.arange(problem.width), problem.shapes), []
    entries = pairwise(accumulate((len(each.names) for each in groups), initial=0))
    spans = [slice(*ends) for ends in entries]
    for each, own, span in zip(groups, places, spans, strict=True):
        moments, sizes = rows.reduce(partial(_moments, span))
        _require_replication(training, each, int(np.count_nonzero(sizes)))
        mixes.append(_whitening(each, moments / likelihood.totals.weight))
        if len(each) <= likelihood.width:
            _require_beyond_fixed(problem, each, own)
    for (one, first), (other, second) in combinations(zip(groups, spans, strict=True), 2):
        if len(one) == len(other) and set(one.names) & set(other.names):
            _require_distinct(one, other, rows.gather(lambda some, at=(first.start, second.start): some.columns[at, :]))  # type: ignore[misc]
    mix = scipy.linalg.block_diag(*mixes)
    if np.allclose(mix, np.eye(len(mix))):
        return problem, [np.eye(len(each)) for each in mixes]
    return replace(problem, rows=rows.map(lambda some: replace(some, values=mix.T @ some.values)).cache()), mixes


def _in_basis(likelihood: Likelihood, rows: Grouped) -> Grouped:
    return replace(rows, block=rows.block.with_design(likelihood.basis.working(rows.block.design)))


def _moments(entries: slice, rows: Grouped) -> tuple[np.ndarray, np.ndarray]:
    """Of one grouping's values; and the rows in each of its levels."""
    values = rows.values[entries]
    return values @ rows.block.weighted(values.T), np.bincount(rows.columns[entries.start], minlength=rows.width)


def _whitening(groups: Groups, moments: np.ndarray) -> np.ndarray:
    """Each part's columns become orthonormal, so that no answer depends on a slope's origin or units."""
    sizes = np.sqrt(moments.diagonal())
    if not sizes.all() or np.linalg.eigvalsh(moments / sizes / sizes[:, None])[0] < 1e-13:
        raise DataError(
            f"In {groups.grouping}, one effect is a combination of the others, or never varies, so their variances "
            f"can't be told apart. For a factor f, write (f | group) or (1 | group/f)."
        )
    upper = scipy.linalg.cholesky(moments * groups.correlated)
    return scipy.linalg.solve_triangular(upper, np.eye(len(upper)))


def _require_replication(training: Training, groups: Groups, n_levels: int) -> None:
    likelihood, name = training.likelihood, groups.grouping.name
    family, totals = likelihood.family, likelihood.totals
    if n_levels < 2:
        raise DataError(f"{name} has only one level, and a variance takes several. Leave out {groups.grouping}.")
    if not family.fixed_dispersion and n_levels * len(groups.names) >= totals.n_obs:
        raise DataError(
            f"{groups.grouping} has {n_levels * len(groups.names):,} effects for {totals.n_obs:,} rows, so it can't be "
            "told from the residual. Each group needs more rows than it has effects."
        )
    if family.classifies and n_levels >= totals.weight * (1 - 1e-9):
        raise DataError(
            f"Each {name} has a single outcome, which can't show how groups vary. Leave out {groups.grouping}."
        )


def _require_beyond_fixed(problem: Problem, groups: Groups, places: np.ndarray) -> None:
    """The fixed terms must not reproduce any effect's columns, as they would an arbitrary mixture of them."""
    effects = np.zeros((problem.width, places.shape[1]))
    effects[places, range(places.shape[1])] = np.cos(np.arange(len(places)) * 2.4 + 1)[:, None]

    def products(rows: Grouped) -> np.ndarray:
        columns = np.hstack([rows.block.design.to_array(), rows.matrix @ effects])
        return rows.block.weighted(columns).T @ columns

    sums, width = problem.rows.reduce(products), problem.likelihood.width
    across, own = sums[:width, width:], sums.diagonal()[width:]
    left = own - (across * np.linalg.solve(sums[:width, :width], across)).sum(axis=0)
    if (held := left < 1e-9 * own).any():
        raise DataError(
            f"The fixed terms already give each {groups.grouping.name} its own {groups.names[held.argmax()]}, which "
            f"leaves nothing for {groups.grouping} to explain. Keep one or the other."
        )


def _require_distinct(one: Groups, other: Groups, pairs: list[np.ndarray]) -> None:
    first, second = np.hstack(pairs)
    if len(np.unique(first * np.int64(second.max() + 1) + second)) <= len(one):
        raise DataError(
            f"{one.grouping.name} and {other.grouping.name} divide the rows into the same groups, so their "
            "variances can't be told apart. Keep one."
        )
