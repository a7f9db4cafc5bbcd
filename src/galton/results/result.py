"""A model with whatever else its fit left behind."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.errors import DataError
from galton.fitting.penalty_path import PenaltyPath
from galton.fitting.trained import Trained
from galton.model.model import Model


@dataclass(frozen=True, eq=False)
class Result:
    model: Model
    rows: Trained | None = None  # a saved or pickled model has none
    path: PenaltyPath | None = None

    def trained(self, purpose: str) -> Trained:
        if self.rows is None:
            raise DataError(
                f"{purpose} needs the training rows, which a saved or pickled model doesn't hold. Fit it again."
            )
        return self.rows

    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss at each step, and coefficients x steps, unless those were too many to keep."""
        estimate = self.trained("The trace").estimate
        losses, coefs = (np.array([step[part] for step in estimate.trace]) for part in (0, 1))
        if not coefs.size:
            return losses, np.empty((0, len(losses)))
        return losses, np.where(self.model.aliased[:, None], np.nan, estimate.reported(coefs.T))
