"""Limits for predictions that hold absorbed or random effects, whose errors come from the fit's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.fitting.absorbed.trained import Absorbed
from galton.fitting.trained import Trained
from galton.linalg.design import Design
from galton.model.groups import GroupEffects
from galton.tables import Chunk


@dataclass(frozen=True, eq=False)
class GroupLimits:
    """An outcome that goes `ByGroup`."""

    errors: Callable[..., np.ndarray]  # the variance and df of each linear predictor
    limits: Callable[..., np.ndarray]  # from a design, its linear predictor, and those
    rows: tuple[Sequence[GroupEffects], Chunk, np.ndarray | None] | None = None

    @staticmethod
    def of(trained: Trained, limits: Callable[..., np.ndarray], kind: str) -> GroupLimits:
        if isinstance(trained, Absorbed):
            return GroupLimits(trained.predictor_errors, limits)
        from galton.fitting.mixed.errors import RandomErrors

        noise = trained.model.statistics.dispersion * (kind == "prediction")
        with trained.unchanged(columns=True):
            return GroupLimits(partial(RandomErrors.of(trained).of_predictors, noise), limits)

    def within(self, groups: Sequence[GroupEffects], chunk: Chunk, kept: np.ndarray | None) -> GroupLimits:
        return replace(self, rows=(groups, chunk, kept))

    def __call__(self, design: Design, eta: np.ndarray) -> np.ndarray:
        assert self.rows is not None
        return self.limits(design, eta, *self.errors(*self.rows, design, eta))
