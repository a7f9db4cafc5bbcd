"""Limits for predictions with absorbed effects, whose errors come from the fit's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from galton.fitting.absorbed_trained import Absorbed
from galton.linalg.design import Design
from galton.model.groups import GroupEffects
from galton.tables import Chunk


@dataclass(frozen=True, eq=False)
class AbsorbedLimits:
    """An outcome that goes `ByGroup`."""

    trained: Absorbed
    limits: Callable[..., np.ndarray]  # from a design, its linear predictor, and that one's variance and df
    rows: tuple[Sequence[GroupEffects], Chunk, np.ndarray | None] | None = None

    def within(self, groups: Sequence[GroupEffects], chunk: Chunk, kept: np.ndarray | None) -> AbsorbedLimits:
        return replace(self, rows=(groups, chunk, kept))

    def __call__(self, design: Design, eta: np.ndarray) -> np.ndarray:
        assert self.rows is not None
        return self.limits(design, eta, *self.trained.predictor_errors(*self.rows, design, eta))
