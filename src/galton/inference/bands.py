"""A regression's rows in bands of their predicted rate, for calibration and lift. Bands merge across blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.families.family import Family
from galton.families.links import LOG
from galton.inference.scores import equal_groups

MOST_BANDS = 2_000


@dataclass(frozen=True, eq=False)
class Bands:
    """From the lowest rate up. Under the log link an offset is exposure, and otherwise only weights are."""

    rate: np.ndarray  # predicted
    exposure: np.ndarray
    observed: np.ndarray  # the response's total
    squares: np.ndarray  # of the errors that make up that total
    has_exposure: bool

    @staticmethod
    def of(family: Family, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Bands:
        mean = family.mean(eta)
        sums = weights * y, np.square(weights * (y - mean))
        if offset is None or family.link is not LOG:
            return Bands(mean, weights, *sums, False).merged(MOST_BANDS)
        # Rounded, so that rows with one rate stay tied once their offsets are taken off again.
        eta = eta if eta.ndim == 1 else np.log(mean)
        return Bands(np.exp((eta - offset).round(10)), weights * np.exp(offset), *sums, True).merged(MOST_BANDS)

    @property
    def _sums(self) -> np.ndarray:
        return np.array([self.exposure, self.observed, self.squares])

    def __add__(self, other: Bands) -> Bands:
        exposure, observed, squares = np.hstack([self._sums, other._sums])
        rate = np.append(self.rate, other.rate)
        return Bands(rate, exposure, observed, squares, self.has_exposure).merged(MOST_BANDS)

    def merged(self, most: int) -> Bands:
        """Into bands of about equal exposure. Equal rates stay together, or the rows' order would look like skill."""
        rates, places = np.unique(self.rate, return_inverse=True)
        if len(rates) > most:
            places = equal_groups(np.bincount(places, self.exposure), most)[places]
            rates = np.bincount(places, self.rate * self.exposure) / np.bincount(places, self.exposure)
        exposure, observed, squares = (np.bincount(places, part) for part in self._sums)
        return Bands(rates, exposure, observed, squares, self.has_exposure)
