"""Random terms as a well-conditioned problem, once it is clear that the data can tell their variances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import scipy

from galton.data.beside_groups import grouped_rows
from galton.data.training import Training
from galton.errors import DataError
from galton.formula.groups import Groups
from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import by_grouping
from galton.mixed.components import dependent, free_pairs, probed
from galton.mixed.problem import Problem
from galton.objectives.likelihood import Likelihood
from galton.present.text import listed
from galton.sources.source import Source

MOST_CROSSED = 8_000  # effects outside the largest grouping, which are factorised whole


def random_problem(training: Training, likelihood: Likelihood) -> tuple[Problem, list[np.ndarray]]:
    """And for each grouping, the matrix that takes the problem's effects to the user's. The largest comes first."""
    groups = training.groups_by_size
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
        _require_variation_within(training, rows, each, span.start)
    mix = scipy.linalg.block_diag(*mixes)
    if np.allclose(mix, np.eye(len(mix))):
        mixes = [np.eye(len(each)) for each in mixes]
    else:
        problem = replace(problem, rows=rows.map(lambda some: replace(some, values=mix.T @ some.values)).cache())
    _require_identified(problem, groups)
    return problem, mixes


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


def _require_variation_within(training: Training, rows: Source[Grouped], groups: Groups, entry: int) -> None:
    """Otherwise the likelihood rises for ever with the variance, though Laplace's approximation to it may not."""
    family, totals = training.likelihood.family, training.likelihood.totals
    single_trials = family.classifies and not totals.saturated and not training.response.counted
    if groups.names[0] != "Intercept" or (family.fixed_dispersion and not single_trials):
        return

    def extremes(most: int | None, some: Grouped) -> np.ndarray:
        found = np.full((2, some.width), -np.inf)
        for own, y in zip(found, (some.block.y, -some.block.y), strict=True):
            np.maximum.at(own, some.columns[entry, :most], y[:most])
        return found

    for most in (2_000, None):  # a few rows usually settle it
        ends: np.ndarray = rows.reduce(partial(extremes, most), np.maximum)
        if (ends.sum(axis=0) > 0).any():
            return
    name = groups.grouping.name
    raise DataError(f"{training.response.name} never varies within a {name}, so fit one row for each {name} instead.")


def _require_identified(problem: Problem, groups: Sequence[Groups]) -> None:
    likelihood, pairs = problem.likelihood, free_pairs(problem.patterns)
    residual = not likelihood.family.fixed_dispersion and likelihood.totals.n_obs == likelihood.totals.n_rows
    for most in (2_000, None):
        if not (marks := dependent(probed(problem.rows, pairs, residual, max(map(len, problem.patterns)), most))).any():
            return
    owners = [
        str(each.grouping) for each, pattern in zip(groups, problem.patterns, strict=True) for _ in range(pattern.sum())
    ]
    involved = list(dict.fromkeys(name for name, mark in zip([*owners, "the residual"], marks, strict=False) if mark))
    why = (
        "as when a slope's column never varies within a group"
        if len(involved) == 1
        else "as when two make the same groups"
    )
    raise DataError(f"The data can't tell apart the variances of {listed(involved)}, {why}. Use fewer random effects.")
