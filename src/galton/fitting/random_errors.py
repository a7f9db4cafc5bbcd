"""The joint errors of a mixed model's coefficients and its groups' effects, with the variances taken as known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from galton.data.beside_groups import grouped_rows
from galton.errors import DataError
from galton.fitting.trained import Trained
from galton.formula.encoding import GROUP_EFFECTS
from galton.inference.mean_function import ByLevel, MeanFunction
from galton.inference.populations import Pairs
from galton.inference.random_sums import RandomSums
from galton.linalg.design import Design
from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import GroupGram, Shrinkage
from galton.model.groups import GroupEffects, largest_first
from galton.model.model import Model
from galton.tables import Chunk

MOST_GRADIENT_CELLS = 50_000_000  # figures x effects


@dataclass(frozen=True, eq=False)
class RandomErrors:
    """It holds no rows, so that it can travel to workers."""

    model: Model
    shrinkage: Shrinkage  # the effects' covariance, were the coefficients known
    shifts: np.ndarray  # effects x coefficients: how far each effect falls as each coefficient rises

    @staticmethod
    def of(trained: Trained) -> RandomErrors:
        model, fitted = trained.model, largest_first(trained.model.groups)
        if model.family.per_class:
            raise DataError("An ordinal model has errors only for a typical group, and not for each group's own.")
        shapes = [(len(each.groups), len(each.groups.names)) for each in fitted]

        def summarise(rows: Grouped) -> tuple[Any, ...]:
            block = rows.block
            information = model.family.derivatives(block.y, block.predictor(model.shaped_coef), "expected")[2]
            weights = block.weighted(information * np.ones(len(block))) / model.statistics.dispersion
            return rows.gram(weights, shapes[0]), rows.transposed_times(block.design.to_array() * weights[:, None])

        gram, across = grouped_rows(trained.training, [each.groups for each in fitted]).reduce(summarise)
        shrinkage = Shrinkage(GroupGram(gram[0], gram[1], shapes), [_root(_covariance(each)) for each in fitted])
        return RandomErrors(model, shrinkage, shrinkage.times(across) if across.size else across)

    def parts(self, by_coefficient: np.ndarray, by_effect: Any) -> tuple[np.ndarray, np.ndarray]:
        """The variances of some combinations: through the coefficients, and through the effects with those known."""
        following = Design.of(by_coefficient - by_effect @ self.shifts)
        return self.model.variances(lambda each: each.of_rows(following)), self.shrinkage.of_sums(by_effect)

    def _with_df(self, between: np.ndarray, within: np.ndarray, noise: float = 0.0) -> np.ndarray:
        """Satterthwaite's rule, with the fewest degrees of freedom for what varies between groups."""
        model, dfs = self.model, np.full(len(between), self.model.test_df)
        if model.family.least_squares:
            fewest = min(model.test_df, *(len(each.groups) - 1 for each in model.groups))
            spread = np.square(between) / fewest + np.square(within + noise) / max(model.statistics.df_resid, 1)
            np.divide(np.square(between + within + noise), spread, out=dfs, where=spread > 0)
        return np.array([between + within, dfs])

    def of_predictors(
        self,
        noise: float,
        fitted: Sequence[GroupEffects],
        chunk: Chunk,
        kept: np.ndarray | None,
        design: Design,
        _: Any,
    ) -> np.ndarray:
        """Variances and degrees of freedom. A new group's effects vary as all groups' do, and `noise` will be added."""
        blocks, unknown, rows = [], np.zeros(len(design)), slice(None) if kept is None else kept
        for each in largest_first(fitted):
            codes, values = each.groups.codes(chunk)[rows], each.groups.values(chunk, kept)[:, rows].T
            unknown += (codes < 0) * np.vecdot(values @ _covariance(each), values)
            places = codes.clip(0)[:, None] * np.int64(values.shape[1]) + np.arange(values.shape[1])
            blocks.append(_matrix(places, values * (codes >= 0)[:, None], each.effects.size))
        between, within = self.parts(design.to_array(), sparse.hstack(blocks, format="csr"))
        return self._with_df(between + unknown, within, noise)

    def of_figures(
        self, pairs: Pairs, gradients: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]
    ) -> np.ndarray:
        function, width = self.model.mean_function, len(self.shifts)
        if len(gradients) * width > MOST_GRADIENT_CELLS:
            raise DataError(
                f"With {width:,} random effects, a call may have {MOST_GRADIENT_CELLS // width:,} figures by group, "
                f"and this has {len(gradients):,}. Use predict_interval() on a row for each."
            )
        coef, places = np.pad(function.coef, (0, width)), np.append(function.places, function.width + np.arange(width))
        wider = replace(function, coef=coef, places=places, by_level=partial(_by_effect, width))
        return self._with_df(*self.parts(gradients, sparse.csr_array(compute(wider, pairs)[:, -width:])))


def _covariance(fitted: GroupEffects) -> np.ndarray:
    assert fitted.spread is not None
    return fitted.spread.covariance


def _root(covariance: np.ndarray) -> np.ndarray:
    """Of the correlations, scaled, since the variances may differ vastly, or be zero."""
    sds = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(*[np.where(sds > 0, sds, 1.0)] * 2))
    return np.asarray(sds[:, None] * vectors * np.sqrt(values.clip(0)))


def _matrix(places: np.ndarray, values: np.ndarray, width: int) -> Any:
    starts = np.arange(len(places) + 1) * places.shape[1]
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (len(places), width))


def _by_effect(width: int, chunk: Chunk, kept: np.ndarray | None) -> ByLevel:
    sums = chunk.columns[GROUP_EFFECTS]
    assert isinstance(sums, RandomSums)
    _, places, _, designs = zip(*sums.parts(chunk, kept), strict=True)
    matrix = _matrix(np.hstack(places), np.hstack(designs), width)
    return lambda values: (matrix.T @ values).T
