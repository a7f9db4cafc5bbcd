"""The one rule for a robust variance that is zero by construction, for any combination of coefficients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galton.linalg.covariance import Covariance

MOST_UNSEEN = 0.25  # of an estimate's classical variance, that a sandwich may be blind to
Variances = Callable[[Covariance], np.ndarray]  # of some estimates, under any covariance of the coefficients


@dataclass(frozen=True, eq=False)
class BlindSpots:
    """Where the fit forces residuals to cancel, a sandwich measures rounding error and not variation."""

    classical: Covariance  # for a dispersion of one
    unseen: Covariance | None  # the part of it that rests on such residuals
    negligible: float  # the multiple of it that is rounding error

    def hide(self, robust: np.ndarray, of: Variances) -> np.ndarray:
        """Which of these robust variances mean nothing."""
        sizes = of(self.classical)
        lost = np.abs(robust) < self.negligible * sizes
        return lost if self.unseen is None else lost | (of(self.unseen) > MOST_UNSEEN * sizes)
