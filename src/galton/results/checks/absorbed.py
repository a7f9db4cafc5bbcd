"""Score tests of a fit with absorbed effects, which take their share of every added term."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from galton.absorbed.dummies import Dummies, WithinEstimate
from galton.inference.sandwich import sums_by_cluster
from galton.linalg.block import stack
from galton.results.checks.examining import Examined, Rows
from galton.sources.local import in_memory


@dataclass(frozen=True, eq=False)
class ExaminedWithin(Examined):
    """Its rows are all in one block, since the effects tie each to the others."""

    @property
    def _dummies(self) -> Dummies:
        estimate = self.trained.estimate
        assert isinstance(estimate, WithinEstimate)
        return estimate.dummies

    @cached_property
    def _whole(self) -> Rows:
        block = stack(self.trained.estimate.likelihood.source.gather(lambda block: block))
        return self._rows(replace(block, kept=self._dummies.block.kept))

    def reduce(self, summarise: Callable[[Rows], Any]) -> Any:
        return summarise(self._whole)

    def by_cluster(self, keys_of: Callable[..., np.ndarray], values: Callable[[Rows], np.ndarray]) -> np.ndarray:
        return sums_by_cluster(in_memory([self._whole.block]), keys_of, lambda _: values(self._whole))

    def explained(self, pulls: Callable[[Rows], np.ndarray]) -> Callable[[Rows], np.ndarray]:
        dummies, scores = self._dummies, pulls(self._whole).T * self._whole.shares.share
        by_level = np.array([dummies.levels.sums(np.ascontiguousarray(score)) for score in scores])
        by_parameter = np.zeros((len(scores), len(dummies.shifts)))
        by_parameter[:, : len(dummies.within.columns)] = scores @ dummies.within.columns.T
        fitted = dummies.sways(by_parameter, by_level)[0].T
        return lambda _: fitted

    def leverages(self) -> Callable[[Rows], np.ndarray]:
        found = self._dummies.leverages.sum(axis=0)
        return lambda _: found
