"""Checks of a linear mixed model. Its residuals and effects are shrunken, so each is judged by its own variance."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy  # which loads its parts on first use

from galton.data.beside_groups import grouped_rows
from galton.errors import DataError
from galton.fitting.mixed.errors import RandomErrors
from galton.fitting.trained import Trained
from galton.inference.sandwich import PINNED
from galton.inference.tails import two_sided
from galton.linalg.block import Block
from galton.linalg.grouped import Grouped
from galton.model.groups import largest_first
from galton.results.checks import assumptions
from galton.results.checks.assumptions import ALPHA, Finding, bends, judged, least
from galton.results.checks.examining import Examined, Rows
from galton.sources.source import Source

FEWEST_GROUPS = 20  # to show a shape, or to serve as clusters


@dataclass(frozen=True, eq=False)
class ExaminedMixed(Examined):
    """Its rows have the fixed part of their predictor, and residuals that would all have one variance."""

    @cached_property
    def errors(self) -> RandomErrors:
        return RandomErrors.of(self.trained)

    @cached_property
    def source(self) -> Source[tuple[Grouped, Rows]]:
        groups = [each.groups for each in largest_first(self.model.groups)]
        return grouped_rows(self.trained.training, groups).map(partial(_standardized, self._rows, self.errors))

    def reduce(self, summarise: Callable[[Rows], Any]) -> Any:
        return self.source.reduce(lambda pair: summarise(pair[1]))

    def _clusterings(self) -> list[Any]:
        """The residuals of a small group move together."""
        return [None] * (self.errors.shrinkage.gram.shapes[0][0] >= FEWEST_GROUPS)

    def by_cluster(self, keys_of: Any, values: Callable[[Rows], np.ndarray]) -> np.ndarray:
        n_levels, n_effects = self.errors.shrinkage.gram.shapes[0]

        def summarise(pair: tuple[Grouped, Rows]) -> np.ndarray:
            levels = pair[0].columns[0] // n_effects
            return np.column_stack([np.bincount(levels, own, n_levels) for own in values(pair[1]).T])

        return self.source.reduce(summarise)


def _standardized(rows_of: Callable[[Block], Rows], errors: RandomErrors, grouped: Grouped) -> tuple[Grouped, Rows]:
    given, model = rows_of(block := grouped.block), errors.model
    known = errors.through_coefficients(block.design.to_array(), grouped.matrix)
    known = known + errors.shrinkage.of_rows(grouped.columns, grouped.values)
    left = 1 - known * given.shares.precision / model.statistics.dispersion
    rows = Rows(block, given.family, block.design.times(model.shaped_coef), given.shares, given.working)
    vars(rows)["pearson"] = given.pearson / np.sqrt(np.where(left > PINNED, left, np.inf))
    return grouped, rows


def curvature(fit: ExaminedMixed) -> Finding | None:
    """Score tests of a bend and of an S-shape, beyond what the coefficients and the effects can take up."""
    (names, scores), coef = fit.columns(lambda term: term.shapes == (0,)), fit.model.shaped_coef
    dispersion = fit.model.statistics.dispersion
    if not (names := names[:-1]):
        return None

    def summarise(pair: tuple[Grouped, Rows]) -> tuple[np.ndarray, ...]:
        block, shapes = pair[0].block, bends(scores(pair[1])[:, :-1])
        pulls = block.weighted(shapes) / dispersion
        own = (block.y - block.predictor(coef)) @ pulls, (shapes * pulls).sum(axis=0)
        return *own, block.design.transposed_times(pulls).T, pair[0].transposed_times(pulls).T

    totals, squares, by_coefficient, by_effect = fit.source.reduce(summarise)
    left = squares - np.add(*fit.errors.parts(by_coefficient, scipy.sparse.csr_array(by_effect)))
    statistics = np.square(totals) / np.where(left > 1e-8 * squares, left, np.inf)
    at, p_value = least(two_sided(np.sqrt(statistics), np.inf))
    fault, name = p_value < ALPHA and statistics[at] > 0.01 * fit.sizes[1], names[at % len(names)]
    finding = f"The residuals bend along {name}." if fault else "No notable bend in the residuals."
    return judged(statistics[at], p_value, fault, finding, assumptions.TRANSFORM.format(name=name))


def unequal_variance(fit: ExaminedMixed) -> Finding | None:
    found = assumptions.unequal_variance(fit)
    remedy = "The standard errors are off. Transform the response, give weights, or choose a family to suit it."
    return found._replace(remedy=remedy) if found and found.remedy else found


def _scores(fit: ExaminedMixed, fewest: int) -> Iterator[tuple[str, str, list[Any], np.ndarray]]:
    """Each random effect's grouping, name, levels, and estimates over the SD that they have in a right model."""
    start, found = 0, False
    for each in largest_first(fit.model.groups):
        assert each.spread is not None
        shifts = fit.errors.shifts[start : (start := start + each.effects.size)]
        own = each.spread.covariance.diagonal()
        variances = own - np.square(each.spread.se) - fit.model.variances_of(shifts).reshape(each.effects.shape)
        for at, name in enumerate(each.groups.names):
            if len(told := np.flatnonzero(variances[:, at] > 1e-6 * own[at])) >= fewest:
                scores, levels, found = each.effects[told, at] / np.sqrt(variances[told, at]), each.groups.levels, True
                yield (
                    each.name,
                    name,
                    [levels[code] for code in told.tolist()],
                    scores / np.sqrt(np.mean(np.square(scores))),
                )
    if not found:
        raise DataError(f"It takes {fewest} groups, and a variance above zero.")


def outlying_group(fit: ExaminedMixed) -> Finding:
    """Each group against the spread of the others, with Bonferroni's allowance."""
    found = []
    for grouping, name, levels, scores in _scores(fit, 5):
        df, z = len(scores) - 2, scores[at := np.abs(scores).argmax()]
        t = z * math.sqrt(df / max(df + 1 - z * z, 1e-9))
        found.append((float(two_sided(t, df)) * len(scores), abs(t), f"{name} of {grouping} {levels[at]}"))
    p_value, t, whose = min(found)
    p_value = min(p_value * len(found), 1.0)
    finding = f"The most unusual effect is the {whose}, at {t:,.1f} SDs of the other groups'."
    remedy = "That group inflates the variance. Check its rows, and report a fit without it too."
    return judged(t, p_value, p_value < ALPHA, finding, remedy)


def normal_effects(fit: ExaminedMixed) -> Finding:
    """Shapiro and Wilk's test, on at most 5,000 of the quantiles."""
    found = []
    for grouping, name, _, scores in _scores(fit, FEWEST_GROUPS):
        step = -(-len(scores) // 5_000)
        w, p_value = scipy.stats.shapiro(np.sort(scores)[step // 2 :: step])
        found.append((not (p_value < ALPHA and w < 0.95), p_value, w, f"{name} by {grouping}"))
    is_slight, p_value, w, whose = min(found)
    p_value = min(p_value * len(found), 1.0)
    remedy = "The coefficients bear that well, but groups' effects and limits don't. Try a transformed response."
    finding = f"Shapiro-Wilk's W is {w:.3f} for the effects of {whose}, where normal ones give nearly 1."
    return judged(w, p_value, not is_slight and p_value < ALPHA, finding, remedy)


def checks_of(trained: Trained) -> dict[str, Callable[[Examined], Finding | None]]:
    """In place of the usual checks of these names, or after them."""
    fit, runs = ExaminedMixed(trained), (curvature, unequal_variance, outlying_group, normal_effects)
    return {run.__name__.replace("_", " "): partial(lambda own, _: own(fit), run) for run in runs}
