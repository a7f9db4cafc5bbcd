"""R's bs() and ns() as piecewise polynomials, a form that both NumPy and SQL can evaluate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Spline:
    knots: tuple[float, ...]  # both boundary knots and the interior ones, in order
    degree: int
    natural: bool
    intercept: bool

    @property
    def width(self) -> int:
        return len(self.knots) + self.degree - 2 + self.intercept - 2 * self.natural

    @cached_property
    def breaks(self) -> np.ndarray:
        """Piece i covers breaks[i - 1] <= x < breaks[i]; the first and last go on for ever."""
        return np.unique(self.knots)

    @cached_property
    def centres(self) -> np.ndarray:
        return np.concatenate([self.breaks[:1], self.breaks])

    @cached_property
    def pieces(self) -> np.ndarray:
        """Coefficients of powers of (x - centre), as powers x pieces x basis functions."""
        knots = np.pad(np.array(self.knots, float), self.degree, mode="edge")
        starts = np.concatenate([self.breaks[:1], self.breaks[:-1], self.breaks[-2:-1]])
        expansions = [self._expand(knots, start, centre) for start, centre in zip(starts, self.centres, strict=True)]
        pieces = np.stack(expansions, axis=1)[:, :, (not self.intercept) :] + 0.0  # QR below is sensitive to -0.0
        if self.natural:
            bends_at_ends = pieces[2, [0, -1]]
            pieces = pieces @ np.linalg.qr(bends_at_ends.T, mode="complete")[0][:, 2:]
            pieces[2:, [0, -1]] = 0.0
        return pieces

    def _expand(self, knots: np.ndarray, start: float, centre: float) -> np.ndarray:
        """The Cox-de Boor recursion on polynomials, for the interval that begins at `start`."""
        basis = np.zeros((self.degree + 1, len(knots) - 1))
        basis[0, np.searchsorted(knots, start, side="right") - 1] = 1.0
        for order in range(1, self.degree + 1):
            spans = knots[order:] - knots[:-order]
            scaled = basis / np.where(spans > 0, spans, np.inf)
            raised = np.roll(scaled, 1, axis=0)
            rising = raised[:, :-1] + scaled[:, :-1] * (centre - knots[: -order - 1])
            basis = rising + scaled[:, 1:] * (knots[order + 1 :] - centre) - raised[:, 1:]
        return basis

    def __call__(self, x: np.ndarray) -> np.ndarray:
        piece = np.searchsorted(self.breaks, x, side="right")
        distance = (x - self.centres[piece])[:, None]
        values = self.pieces[-1].take(piece, axis=0)
        for coefficients in self.pieces[-2::-1]:
            values *= distance
            values += coefficients.take(piece, axis=0)
        return values
