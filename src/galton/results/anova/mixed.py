"""Tests between nested fits, some of which have random effects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from galton.data.beside_groups import grouped_rows
from galton.errors import DataError, OptionError, note
from galton.fitting.mixed.train import Mixed
from galton.fitting.trained import Trained
from galton.inference.tails import joint_test
from galton.mixed.components import free_pairs, lie_within, probed
from galton.present.summary import formula_text
from galton.results.anova.nested import NOT_NESTED, require_comparable, require_nested, require_same_rows


def mixed_tests(fits: Sequence[Trained], test: str | None) -> dict[str, Sequence | np.ndarray]:
    """Likelihood-ratio tests, all by maximum likelihood and with one way of integrating."""
    if test is not None and str(test).upper() != "LR":
        raise OptionError(f'Mixed models are compared by test="LR"; got {test!r}.')
    if any(trained.model.curves for trained in fits):
        raise DataError("With smooths and random effects, fits aren't compared by a test. Use anova() on the larger.")
    if any(trained.ungrouped.model.groups for trained in fits):
        raise DataError("Random effects are no special case of absorbed ones, so their likelihoods don't compare.")
    require_comparable([trained.ungrouped.model for trained in fits])
    if not all(math.isfinite(trained.model.statistics.loglik) for trained in fits):
        raise DataError("Without random effects this family has no likelihood here. See the limits in variances().")
    fits = sorted(fits, key=lambda trained: trained.model.statistics.n_parameters)
    for small, large in pairwise(fits):
        require_same_rows(small, large)
        require_nested(small.ungrouped, large.ungrouped)
        if not _variances_within(small, large):
            raise DataError(f"{NOT_NESTED[:-1]}, with reml=False if their fixed terms differ.")
    nodes = [trained.n_nodes for trained in fits if isinstance(trained, Mixed)]
    again = [
        each.by_likelihood(max(nodes) if min(nodes) > 1 else 1) if isinstance(each, Mixed) else each for each in fits
    ]
    if again != fits:
        note("Refitted by maximum likelihood, with one way of integrating, so that the likelihoods compare.")
    if len({trained.model.predictors.encoding.formula.groupings for trained in fits}) > 1:
        note("A variance of zero lies on a boundary, so the p-value for a random term is conservative, by about half.")
    models = [trained.model for trained in again]
    counts, logliks = [model.statistics.n_parameters for model in models], [model.statistics.loglik for model in models]
    dfs = np.diff(counts).tolist()
    tests = [joint_test(max(2 * gain, 0.0), df, math.inf) for gain, df in zip(np.diff(logliks), dfs, strict=True)]
    statistics, tails = np.array([(math.nan, math.nan), *tests]).T
    columns = {"model": list(map(formula_text, models)), "n_parameters": counts, "aic": [model.aic for model in models]}
    return {**columns, "loglik": logliks, "df": [None, *dfs], "statistic": statistics, "p_value": tails}


def _variances_within(small: Trained, large: Trained) -> bool:
    n_probes = max(len(groups.names) for each in (small, large) for groups in each.training.groups)

    def components(trained: Trained) -> np.ndarray:
        groups = trained.training.groups
        pairs = free_pairs([np.tril(each.correlated) for each in groups])
        with trained.unchanged(columns=True):
            return probed(grouped_rows(trained.training, groups), pairs, False, n_probes)

    return not small.training.groups or (large.model.is_mixed and lie_within(components(small), components(large)))
