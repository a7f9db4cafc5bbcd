"""The joint errors of a mixed model's coefficients and its groups' effects, with the variances taken as known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from galton.data.beside_groups import grouped_rows
from galton.errors import DataError
from galton.fitting.mixed.train import Mixed
from galton.fitting.trained import Trained
from galton.formula.encoding import GROUP_EFFECTS
from galton.inference.mean_function import MOST_GRADIENT_CELLS, ByLevel, MeanFunction
from galton.inference.populations import Pairs
from galton.inference.random_sums import RandomSums
from galton.linalg.design import Design
from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import GroupGram, Shrinkage
from galton.mixed.uncertainty import Satterthwaite
from galton.model.groups import GroupEffects, largest_first
from galton.model.model import Model
from galton.tables import Chunk

Share = tuple[Any, Any]  # a part of some variances, and its degrees of freedom


@dataclass(frozen=True, eq=False)
class RandomErrors:
    """It holds no rows, so that it can travel to workers."""

    model: Model
    shrinkage: Shrinkage  # the effects' covariance, were the coefficients known
    shifts: np.ndarray  # effects x coefficients: how far each effect falls as each coefficient rises
    satterthwaite: Satterthwaite | None
    to_working: np.ndarray  # takes a gradient by coefficient to the basis of that

    @staticmethod
    def of(trained: Trained) -> RandomErrors:
        model, fitted = trained.model, largest_first(trained.model.groups)
        if model.family.per_class:
            raise DataError("An ordinal model has no errors for single groups. A typical one takes groups=False.")
        model.require_covariance("The error of a group's effect")
        shapes = [(len(each.groups), len(each.groups.names)) for each in fitted]

        def summarise(rows: Grouped) -> tuple[Any, ...]:
            block = rows.block
            information = model.family.working_weights(block.y, block.predictor(model.shaped_coef))
            weights = block.weighted(information * np.ones(len(block))) / model.statistics.dispersion
            return rows.gram(weights, shapes[0]), rows.transposed_times(block.design.to_array() * weights[:, None])

        gram, across = grouped_rows(trained.training, [each.groups for each in fitted]).reduce(summarise)
        shrinkage = Shrinkage(GroupGram(gram[0], gram[1], shapes), [_root(_covariance(each)) for each in fitted])
        shifts = shrinkage.times(across) if across.size else across
        satterthwaite = trained.satterthwaite if isinstance(trained, Mixed) else None
        return RandomErrors(
            model, shrinkage, shifts, satterthwaite, trained.estimate.pulled_back(np.eye(len(model.coef)))
        )

    def parts(self, by_coefficient: np.ndarray, by_effect: Any) -> tuple[np.ndarray, np.ndarray]:
        """The variances of some combinations: through the coefficients, and through the effects with those known."""
        return self.through_coefficients(by_coefficient, by_effect), self.shrinkage.of_sums(by_effect)

    def through_coefficients(self, by_coefficient: np.ndarray, by_effect: Any) -> np.ndarray:
        following = Design.of(by_coefficient - by_effect @ self.shifts)
        return self.model.variances(lambda each: each.of_rows(following))

    def _with_df(self, by_coefficient: np.ndarray, by_effect: Any, more: Sequence[Share] = ()) -> np.ndarray:
        """Variances, and degrees of freedom by Satterthwaite's rule, in which `more` variances take part."""
        model, (between, within) = self.model, self.parts(by_coefficient, by_effect)
        dfs = np.full(len(between), model.test_df)
        if self.satterthwaite:
            with np.errstate(all="ignore"):
                own = self.satterthwaite.each((by_coefficient - by_effect @ self.shifts) @ self.to_working)
            shares = [(between, np.nan_to_num(own, nan=np.inf)), (within, max(model.statistics.df_resid, 1)), *more]
            spread = sum(np.square(variance) / df for variance, df in shares)
            np.divide(np.square(sum(variance for variance, _ in shares)), spread, out=dfs, where=spread > 0)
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
        blocks, unknown, rows = [], list[Share](), slice(None) if kept is None else kept
        for each in largest_first(fitted):
            codes, values = each.groups.codes(chunk)[rows], each.groups.values(chunk, kept)[:, rows].T
            unknown.append(((codes < 0) * np.vecdot(values @ _covariance(each), values), len(each.groups) - 1))
            places = codes.clip(0)[:, None] * np.int64(values.shape[1]) + np.arange(values.shape[1])
            blocks.append(_matrix(places, values * (codes >= 0)[:, None], each.effects.size))
        more = [*unknown, (noise, max(self.model.statistics.df_resid, 1))]
        found = self._with_df(design.to_array(), sparse.hstack(blocks, format="csr"), more)
        found[0] += sum(variance for variance, _ in unknown)
        return found

    def of_figures(
        self, pairs: Pairs, gradients: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]
    ) -> np.ndarray:
        function, width = self.model.mean_function, len(self.shifts)
        if len(gradients) * width > MOST_GRADIENT_CELLS:
            raise DataError(
                f"With {width:,} random effects, a call may have {MOST_GRADIENT_CELLS // width:,} figures by group, "
                f"and this has {len(gradients):,}. Use predict_interval() on a row for each."
            )
        wider = function.with_levels(width, partial(_by_effect, width))
        return self._with_df(gradients, sparse.csr_array(compute(wider, pairs)[:, -width:]))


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
