"""Tests between nested fits, after making sure that they are nested and on the same rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.families.family import Family
from galton.fitting.trained import Trained, is_robust, require_inference, require_unconstrained
from galton.inference.tails import joint_test
from galton.model.model import Model
from galton.present.summary import formula_text
from galton.results.anova.terms import APPROXIMATE, testable

NOT_NESTED = "These models are not nested: neither is a special case of the other. Compare their aic."


def nested_tests(fits: Sequence[Trained], test: str | None = None) -> dict[str, Sequence | np.ndarray]:
    """Each model against the next smaller, with the largest one's dispersion."""
    fits = sorted(fits, key=lambda trained: _size(trained.model))
    models = [trained.model for trained in fits]
    require_comparable(models)
    largest, kind = models[-1], str(test).upper()
    if test is not None and kind != "LR" and (kind != "F" or largest.family.fixed_dispersion):
        raise OptionError(f'Nested fits take test="LR", or "F" if the dispersion is estimated; got {test!r}.')
    if any(model.curves for model in models):
        note(APPROXIMATE)
    mixed, misfit = len({model.family.name for model in models}) > 1, largest.family.misfit
    dfs: list[float | None] = [None]
    tests = [(math.nan, math.nan)]
    for small, large in pairwise(fits):
        require_same_rows(small, large)
        require_nested(small, large)
        a, b = small.model.statistics, large.model.statistics
        # Deviances aren't comparable where each fit has its own ancillary values.
        by_likelihood = 2 * (b.loglik - a.loglik) * largest.statistics.dispersion
        gain = by_likelihood if large.model.family.ancillary else a.deviance - b.deviance
        [gain] = testable(large.model, np.array([gain]), [formula_text(large.model)])
        with np.errstate(all="ignore"):
            scaled = float(gain / np.float64(largest.statistics.dispersion))
        df, freed = _df_between(small.model, large.model), small.model.family.name != large.model.family.name
        if freed and not large.model.family.ancillary:
            raise DataError(NOT_NESTED)
        dfs.append(df + freed)
        tests.append(
            _at_boundary(scaled, df) if freed else joint_test(scaled, df, math.inf if kind == "LR" else largest.test_df)
        )
    return {
        "model": [formula_text(model) + f" ({model.family.name})" * mixed for model in models],
        "df_resid": np.array(list(map(_df_resid, models))),
        misfit: [each.statistics.deviance if misfit == "deviance" else -2 * each.statistics.loglik for each in models],
        "df": dfs,
        "statistic": [statistic for statistic, _ in tests],
        "p_value": [tail for _, tail in tests],
    }


def _size(model: Model) -> tuple[float, float]:
    """Without any penalties, by which a larger model may have the fewer effective degrees of freedom."""
    return round(model.shrunk_df - model.statistics.df_resid), model.statistics.n_parameters


def _df_resid(model: Model) -> float:
    """In a test, a smooth counts for a little more than its edf."""
    df = model.statistics.df_resid - sum(curve.test_df - curve.edf for curve in model.curves)
    return df if model.curves else int(df)


def _df_between(small: Model, large: Model) -> float:
    """A curve that was free to bend costs at least one, or else a trifling gain would seem significant."""
    df = _df_resid(small) - _df_resid(large)
    return max(df, 1.0) if small.curves or large.curves else df


def _at_boundary(statistic: float, df: float) -> tuple[float, float]:
    """Where the smaller family is the larger one's limit, half of all samples would put the estimate beyond it.

    So the statistic is an even mixture of chi-squareds, on `df` degrees of freedom and on one more (Self and Liang).
    """
    statistic *= statistic > 1e-8
    fewer = joint_test(statistic, df, math.inf)[1] if df else float(not statistic)
    return statistic, (fewer + joint_test(statistic, df + 1, math.inf)[1]) / 2


def _kind(family: Family) -> tuple[str, str]:
    return family.label.replace(family.name, family.limit_name or family.name), family.link.name


def require_comparable(models: Sequence[Model]) -> None:
    for model in models:
        require_inference(model, "Comparing deviances")
        require_unconstrained(model, "Comparing deviances")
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


def require_same_rows(small: Trained, large: Trained) -> None:
    """Inputs of different lengths may still agree, if incomplete rows were taken out of one beforehand."""
    (used, values), (other_used, other_values) = _rows(small), _rows(large)
    if len(values) != len(other_values) or (len(used) == len(other_used) and (used != other_used).any()):
        raise DataError(
            f"These fits were made on different rows ({len(values):,} and {len(other_values):,} of them). "
            "Drop incomplete rows first, so that each sees the same."
        )
    if (values != other_values).any():
        raise DataError("These fits were made on different rows, or with different responses or weights.")


def require_nested(small: Trained, large: Trained) -> None:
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
