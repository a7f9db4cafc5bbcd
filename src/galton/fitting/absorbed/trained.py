"""A fit with absorbed effects beside its rows. The model's covariance leaves the effects out, so these add them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from galton.absorbed.dummies import WithinEstimate
from galton.absorbed.within import Within
from galton.data.grouped import with_given
from galton.errors import DataError, note
from galton.fitting.absorbed.errors import EffectErrors
from galton.fitting.trained import Trained
from galton.formula.groups import Groups
from galton.inference.mean_function import MOST_GRADIENT_CELLS, ByLevel, MeanFunction
from galton.inference.populations import Pairs
from galton.inference.sandwich import bread
from galton.linalg.design import Design
from galton.model.groups import MOST_DRIFT, GroupEffects
from galton.solvers.estimate import Estimate
from galton.tables import Chunk

MOST_SOLVED_CELLS = 2_000_000_000  # predictions x the fit's rows


@dataclass(frozen=True, eq=False)
class _Places:
    """Finds rows' levels among those of the projection. It holds no rows, so that it can travel to workers."""

    lookups: list[tuple[Groups, np.ndarray]]
    width: int

    def of(self, chunk: Chunk, kept: np.ndarray | None) -> np.ndarray:
        """Factors x the kept rows."""
        places = np.array([lookup.take(groups.codes(chunk), mode="clip") for groups, lookup in self.lookups])
        return places if kept is None else places[:, kept]

    def dummies(self, places: np.ndarray) -> Any:
        starts = np.arange(0, places.size + 1, len(places))
        return sparse.csr_array((np.ones(places.size), places.T.ravel(), starts), (places.shape[1], self.width))

    def by_level(self, chunk: Chunk, kept: np.ndarray | None) -> ByLevel:
        dummies = self.dummies(self.of(chunk, kept))
        return lambda values: (dummies.T @ values).T


@dataclass(frozen=True, eq=False)
class Absorbed(Trained):
    """Its rows have their effects as a part of the offset, and its working columns are those within the effects."""

    estimate: WithinEstimate
    bare: Pairs = field(kw_only=True)  # the rows without the effects
    places: dict[int, np.ndarray] = field(kw_only=True)  # each grouping's fitted levels, in the projection's order

    @property
    def _cancellation(self) -> float:
        largest = max(float(np.nanmax(np.abs(each.effects))) for each in self.model.groups)
        return max(largest / self.estimate.likelihood.typical.step, 1.0)

    def with_leverage(self, purpose: str) -> Estimate:
        return self.estimate

    def informed(self, purpose: str) -> Estimate:
        raise DataError(f"{purpose} isn't available with absorbed effects. Write them as C(group) for that.")

    def beyond_effects(self, values: np.ndarray) -> np.ndarray:
        return Within.of(self.estimate.dummies.projection, values[None]).columns[0]

    def _moved(self, changes: Sequence[np.ndarray | float]) -> Pairs:
        others = [replace(each, effects=each.effects + by) for each, by in zip(self.model.groups, changes, strict=True)]
        return self.bare.map(partial(with_given, others))

    def determined(self, found: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]) -> np.ndarray:
        """Those that stay put when coefficients and effects move together, so that no fitted value changes."""
        model, function, size = self.model, self.model.mean_function, self.estimate.likelihood.typical.step / 10
        if not model.aliases or model.freedom is None:
            return np.ones(len(found), bool)
        change = size * np.pad(model.freedom, (0, len(function.coef) - len(model.freedom)))
        pairs = self._moved([size * np.asarray(each.freedom)[:, None] for each in model.groups])
        drift = compute(replace(function, coef=function.coef + change), pairs)[:, 0] - found[:, 0]
        scale = np.abs(found[:, 1:]) @ np.abs(change)
        rounding = 1e-11 * (np.abs(found[:, 0]) + np.abs(found[:, 1:]) @ np.abs(function.coef))
        return np.asarray(np.abs(drift) <= MOST_DRIFT * scale + rounding + 1e-10 * size * model.family.least_squares)

    def _places(self, fitted: Sequence[GroupEffects]) -> _Places:
        lookups, spans = [], self.estimate.dummies.levels.spans
        for (at, present), span in zip(self.places.items(), spans, strict=True):
            lookup = np.zeros(len(groups := fitted[at].groups), np.intp)
            lookup[present] = np.arange(span.start, span.stop)
            lookups.append((groups, lookup))
        return _Places(lookups, spans[-1].stop)

    @cached_property
    def _errors(self) -> EffectErrors:
        return EffectErrors(self.model, self.training, self.estimate)

    def figure_errors(self, gradients: np.ndarray, compute: Callable[[MeanFunction, Pairs], np.ndarray]) -> np.ndarray:
        """Shaking the effects shows which figures depend on them, and so need a gradient for every level."""
        found, function = super().figure_errors(gradients, compute), self.model.mean_function
        likelihood, random = self.estimate.likelihood, np.random.default_rng(0)
        width = (finder := self._places(self.model.groups)).width
        size, values = likelihood.typical.step / 100, compute(function, self.training.pairs)[:, 0]
        shaken = self._moved([size * random.uniform(0, 2, each.effects.shape) for each in self.model.groups])
        rounding = 1e-13 * np.abs(values) + 1e-12 * size
        if not (moved := ~(np.abs(compute(function, shaken)[:, 0] - values) <= rounding)).any():
            return found
        if len(values) * width > MOST_GRADIENT_CELLS:
            note(
                f"Figures that depend on {width:,} absorbed effects get standard errors only "
                f"{MOST_GRADIENT_CELLS // width:,} at a time, and these are {len(values):,}. Ask for fewer."
            )
            found[0, moved] = np.nan
            return found
        wider = function.with_levels(width, finder.by_level)
        found[:, moved] = self._errors.of(gradients[moved], compute(wider, self.training.pairs)[moved, -width:])
        return found

    def predictor_errors(
        self, fitted: Sequence[GroupEffects], chunk: Chunk, kept: np.ndarray | None, design: Design, eta: np.ndarray
    ) -> np.ndarray:
        """Variances and degrees of freedom of the kept rows' linear predictors, where they have one."""
        found = np.full((2, len(eta)), [[np.nan], [self.model.test_df]])
        known, dummies = np.flatnonzero(~np.isnan(eta)), self.estimate.dummies
        places = (finder := self._places(fitted)).of(chunk, kept)[:, known]
        rows, by_level = design[known].to_array(), finder.dummies(places)
        if self.model.provenance.cov == "classical" and dummies.is_invertible:
            own = bread(self.estimate).of(self._errors.following(rows, by_level)).variances()
            found[0, known] = (own + dummies.variances(places)) * self.model.statistics.dispersion
        elif len(known) > (most := MOST_SOLVED_CELLS // len(dummies.block)):
            raise DataError(
                "With a robust covariance, or very many levels beyond the largest factor's, each prediction's limits "
                f"take a pass over the fit's rows. That is limited to {most:,} predictions at a time. Give fewer rows."
            )
        else:
            found[:, known] = self._errors.of(rows, by_level)
        return found
