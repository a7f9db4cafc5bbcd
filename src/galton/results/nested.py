"""Tests between nested fits, after making sure that they are nested and on the same rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.families.family import Family
from galton.fitting.trained import Trained, is_robust, require_optimum
from galton.inference.tails import joint_test
from galton.model.model import Model
from galton.present.summary import formula_text
from galton.results.term_tests import testable

NOT_NESTED = "These models are not nested: neither is a special case of the other. Compare their aic."


def nested_tests(fits: Sequence[Trained], test: str | None = None) -> dict[str, Sequence | np.ndarray]:
    """Each model against the next smaller, with the largest one's dispersion."""
    if any(trained.model.is_mixed for trained in fits):
        return _of_mixed(fits, test)
    fits = sorted(fits, key=lambda trained: (-trained.model.statistics.df_resid, trained.model.statistics.n_parameters))
    models = [trained.model for trained in fits]
    _require_comparable(models)
    largest, kind = models[-1], str(test).upper()
    if test is not None and kind != "LR" and (kind != "F" or largest.family.fixed_dispersion):
        raise OptionError(f'Nested fits take test="LR", or "F" if the dispersion is estimated; got {test!r}.')
    mixed, misfit = len({model.family.name for model in models}) > 1, largest.family.misfit
    dfs: list[int | None] = [None]
    tests = [(math.nan, math.nan)]
    for small, large in pairwise(fits):
        _require_same_rows(small, large)
        _require_nested(small, large)
        a, b = small.model.statistics, large.model.statistics
        # Deviances aren't comparable where each fit has its own ancillary values.
        gain = 2 * (b.loglik - a.loglik) if large.model.family.ancillary else a.deviance - b.deviance
        [gain] = testable(large.model, np.array([gain]), [formula_text(large.model)])
        with np.errstate(all="ignore"):
            scaled = float(gain / np.float64(largest.statistics.dispersion))
        df, freed = a.df_resid - b.df_resid, small.model.family.name != large.model.family.name
        if freed and not large.model.family.ancillary:
            raise DataError(NOT_NESTED)
        dfs.append(df + freed)
        tests.append(
            _at_boundary(scaled, df) if freed else joint_test(scaled, df, math.inf if kind == "LR" else largest.test_df)
        )
    return {
        "model": [formula_text(model) + f" ({model.family.name})" * mixed for model in models],
        "df_resid": [model.statistics.df_resid for model in models],
        misfit: [each.statistics.deviance if misfit == "deviance" else -2 * each.statistics.loglik for each in models],
        "df": dfs,
        "statistic": [statistic for statistic, _ in tests],
        "p_value": [tail for _, tail in tests],
    }


def _of_mixed(fits: Sequence[Trained], test: str | None) -> dict[str, Sequence | np.ndarray]:
    """Likelihood-ratio tests, all by maximum likelihood and with one way of integrating."""
    from galton.fitting.mixed import Mixed

    if test is not None and str(test).upper() != "LR":
        raise OptionError(f'Mixed models are compared by test="LR"; got {test!r}.')
    _require_comparable([trained.ungrouped.model for trained in fits])
    fits = sorted(fits, key=lambda trained: trained.model.statistics.n_parameters)
    for small, large in pairwise(fits):
        _require_same_rows(small, large)
        _require_nested(small.ungrouped, large.ungrouped)
        if not _groupings_within(small.model, large.model) or not math.isfinite(small.model.statistics.loglik):
            raise DataError(NOT_NESTED)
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


def _groupings_within(small: Model, large: Model) -> bool:
    def parts(model: Model) -> list[set[tuple[frozenset, frozenset]]]:
        groupings = model.predictors.encoding.formula.groupings
        return [{(frozenset(each.by), frozenset(term)) for term in part} for each in groupings for part in each.parts]

    return all(any(part <= other for other in parts(large)) for part in parts(small))


def _at_boundary(statistic: float, df: int) -> tuple[float, float]:
    """Where the smaller family is the larger one's limit, half of all samples would put the estimate beyond it.

    So the statistic is an even mixture of chi-squareds, on `df` degrees of freedom and on one more (Self and Liang).
    """
    statistic *= statistic > 1e-8
    fewer = joint_test(statistic, df, math.inf)[1] if df else float(not statistic)
    return statistic, (fewer + joint_test(statistic, df + 1, math.inf)[1]) / 2


def _kind(family: Family) -> tuple[str, str]:
    return family.label.replace(family.name, family.limit_name or family.name), family.link.name


def _require_comparable(models: Sequence[Model]) -> None:
    for model in models:
        require_optimum(model, "Comparing deviances")
        if is_robust(model) or model.provenance.firth:
            raise DataError(
                "Comparing deviances needs maximum likelihood fits with the classical covariance. "
                "Use test() or anova() on the larger fit alone."
            )
    if len({_kind(model.family) for model in models}) > 1:
        raise DataError("Nested fits must share a family and link. To compare these, use their aic.")


def _rows(trained: Trained) -> tuple[np.ndarray, np.ndarray]:
    """Which of the input's rows were used, and their responses and weights."""
    parts = trained.estimate.likelihood.source.gather(
        lambda block: (
            block.aligned(np.ones(len(block), bool), False),
            np.column_stack([block.y, block.weighted(ones := np.ones(len(block))), block.weighted_once(ones)]),
        )
    )
    return np.concatenate([used for used, _ in parts]), np.concatenate([values for _, values in parts])


def _require_same_rows(small: Trained, large: Trained) -> None:
    """Inputs of different lengths may still agree, if incomplete rows were taken out of one beforehand."""
    (used, values), (other_used, other_values) = _rows(small), _rows(large)
    if len(values) != len(other_values) or (len(used) == len(other_used) and (used != other_used).any()):
        raise DataError(
            f"These fits were made on different rows ({len(values):,} and {len(other_values):,} of them). "
            "Drop incomplete rows first, so that each sees the same."
        )
    if (values != other_values).any():
        raise DataError("These fits were made on different rows, or with different responses or weights.")


def _require_nested(small: Trained, large: Trained) -> None:
    """The larger model's columns must reproduce the smaller one's predictor at an arbitrary point."""
    with small.unchanged() as estimate:
        inner = estimate.likelihood
        coef = np.cos(np.arange(len(inner.basis.kept)) + 1.0) / np.maximum(inner.magnitudes, 1e-300)
        targets = np.concatenate(inner.blocks.gather(lambda block: block.predictor(coef)))
    with large.unchanged() as estimate:
        blocks, done, size = estimate.likelihood.blocks, 0, np.abs(targets).max()
        moments = np.zeros(len(estimate.likelihood.basis.kept))
        offsets = np.concatenate(blocks.gather(lambda block: block.predictor(np.zeros(len(moments)))))
        targets = large.beyond_effects(targets - offsets)
        for block in blocks:
            rows = slice(done, done := done + len(block))
            moments += block.design.pulled(block.weighted(targets[rows]))
        factor = blocks.reduce(lambda block: block.design.gram(block.weights)).factorise()
        if factor is None:
            raise DataError("The larger model's columns are too nearly dependent to tell if the fits are nested.")
        best = factor.solve(moments)
        missed = np.abs(targets - np.concatenate(blocks.gather(lambda block: block.design.predictor(best)))).max()
    if missed > 1e-7 * size:
        raise DataError(NOT_NESTED)
