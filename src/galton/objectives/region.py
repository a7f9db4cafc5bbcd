"""The coefficients that a fit may take: those for which some linear combinations reach their limits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

TIGHT = 1e-9  # of a combination's scale


@dataclass(frozen=True, eq=False)
class Constraint:
    """rows @ coef[columns] >= limits"""

    text: str  # as it was asked for
    columns: np.ndarray
    rows: np.ndarray
    limits: np.ndarray
    labels: Sequence[str]  # what it means for each row to be at its limit

    def dips(self, coef: np.ndarray) -> np.ndarray:
        """Further rows that must not be negative, chosen as those that come nearest at these coefficients."""
        return self.rows[:0]

    def binding(self, coef: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The rows that are at their limits, and the same in words."""
        tight = is_tight(self.rows, self.limits, coef, scales)
        return self.rows[tight], list(dict.fromkeys(self.labels[at] for at in np.flatnonzero(tight).tolist()))


def is_tight(rows: np.ndarray, limits: np.ndarray | float, coef: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.asarray(rows @ coef - limits <= np.abs(rows) @ (TIGHT * scales + 1e-12 * np.abs(coef)))


@dataclass(frozen=True, eq=False)
class Rising(Constraint):
    """A piecewise polynomial whose slope is nowhere negative. Its own rows are the slopes on a grid."""

    name: str
    breaks: np.ndarray
    slopes: np.ndarray  # Chebyshev's coefficients x pieces x columns, with each piece mapped to [-1, 1]

    @staticmethod
    def of(
        text: str,
        name: str,
        columns: np.ndarray,
        basis: Callable[[np.ndarray], np.ndarray],
        breaks: np.ndarray,
        degree: int,
    ) -> Rising:
        nodes = chebyshev.chebpts1(degree + 1)
        values = basis((breaks[:-1] + np.outer(nodes + 1, np.diff(breaks) / 2)).ravel()).reshape(len(nodes), -1)
        slopes = chebyshev.chebder(np.linalg.solve(chebyshev.chebvander(nodes, degree), values))
        slopes = slopes.reshape(degree, -1, len(columns))
        grid = np.tensordot(chebyshev.chebvander(chebyshev.chebpts2(degree + 1), degree - 1), slopes, 1)
        rows = grid.swapaxes(0, 1).reshape(-1, len(columns))
        return Rising(text, columns, rows, np.zeros(len(rows)), (), name, breaks, slopes)

    def _turns(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pieces, and the places in them, where the slope may be least."""
        bends = chebyshev.chebder(self.slopes @ coef)
        if len(bends) < 2:
            return np.empty(0, int), np.empty(0)
        if len(bends) == 2:
            pieces = np.flatnonzero(np.abs(bends[0]) < bends[1])
            return pieces, -bends[0, pieces] / bends[1, pieces]
        roots = [chebyshev.chebroots(chebyshev.chebtrim(each, 1e-14 * np.abs(each).max())) for each in bends.T]
        roots = [each.real[(np.abs(each.real) < 1) & (np.abs(each.imag) < 1e-6)] for each in roots]
        return np.repeat(np.arange(len(roots)), list(map(len, roots))), np.concatenate(roots)

    def _at(self, pieces: np.ndarray, places: np.ndarray) -> np.ndarray:
        powers = np.cos(np.outer(np.arange(len(self.slopes)), np.arccos(places)))
        return np.asarray((powers[:, :, None] * self.slopes[:, pieces]).sum(axis=0))

    def dips(self, coef: np.ndarray) -> np.ndarray:
        return self._at(*self._turns(coef))

    def binding(self, coef: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """A slope that only touches zero does so at one place, however many rows the solver used to find it."""
        grid, n_pieces = chebyshev.chebpts2(len(self.slopes) + 1), len(self.breaks) - 1
        pieces, places = self._turns(coef)
        pieces, places = (
            np.append(np.repeat(np.arange(n_pieces), len(grid)), pieces),
            np.append(np.tile(grid, n_pieces), places),
        )
        tight = is_tight(rows := self._at(pieces, places), 0.0, coef, scales)
        flat = np.asarray(tight[: len(self.rows)].reshape(n_pieces, -1).all(axis=1))
        edges = np.flatnonzero(np.diff(flat, prepend=False, append=False)).reshape(-1, 2)
        words = [(self.breaks[a], f"from {self.breaks[a]:.4g} to {self.breaks[b]:.4g}") for a, b in edges]
        kept, along = tight & flat[pieces], pieces + (places + 1) / 2
        for at in np.flatnonzero(tight & ~kept):
            if kept[at] or (np.abs(along[kept] - along[at]) < 1e-3).any():
                continue
            kept[at], x = True, np.interp(along[at], np.arange(n_pieces + 1), self.breaks)
            words.append((x, f"at {x:.4g}"))
        places_in_words = " and ".join(text for _, text in sorted(words))
        return rows[kept], [f"{self.name} is flat {places_in_words}"] * bool(words)


@dataclass(frozen=True, eq=False)
class Region:
    """Its vectors have a place for each of its `columns`."""

    constraints: tuple[Constraint, ...]

    @cached_property
    def columns(self) -> np.ndarray:
        return np.unique(np.concatenate([each.columns for each in self.constraints]))

    @cached_property
    def _places(self) -> list[tuple[Constraint, np.ndarray]]:
        return [(each, self.columns.searchsorted(each.columns)) for each in self.constraints]

    def _stacked(self, parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        whole, done = np.zeros((sum(len(rows) for rows, _ in parts), len(self.columns))), 0
        for rows, places in parts:
            whole[done : (done := done + len(rows)), places] = rows
        return whole

    @cached_property
    def rows(self) -> np.ndarray:
        return self._stacked([(each.rows, places) for each, places in self._places])

    @cached_property
    def limits(self) -> np.ndarray:
        return np.concatenate([each.limits for each in self.constraints])

    @cached_property
    def _curves(self) -> list[tuple[Constraint, np.ndarray]]:
        return [pair for pair in self._places if isinstance(pair[0], Rising)]

    def dips(self, coef: np.ndarray) -> np.ndarray:
        return self._stacked([(each.dips(coef[places]), places) for each, places in self._curves])

    def holds(self, coef: np.ndarray) -> bool:
        return bool((self.rows @ coef >= self.limits).all() and (self.dips(coef) @ coef >= 0).all())

    def binding(self, coef: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, list[str]]:
        found = [(*each.binding(coef[places], scales[places]), places) for each, places in self._places]
        words = [word for _, some, _ in found for word in some]
        return self._stacked([(rows, places) for rows, _, places in found]), list(dict.fromkeys(words))

    def snapped(self, coef: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Without the rounding that would leave a coefficient just past its bound, or tied levels just out of order."""
        coef = np.where(np.abs(coef) < 1e-2 * TIGHT * scales, 0.0, coef)
        plain = np.isin(self.rows, (-1, 0, 1)).all(axis=1) & is_tight(self.rows, self.limits, coef, scales)
        rows, limits, groups = self.rows[plain], self.limits[plain], np.arange(len(coef))
        counts = np.count_nonzero(rows, axis=1)
        for first, second in np.nonzero(rows[(counts == 2) & (rows.sum(axis=1) == 0)])[1].reshape(-1, 2):
            groups[groups == groups[second]] = groups[first]
        held, places = np.nonzero(single := rows[counts == 1])
        coef[groups[places]] = limits[counts == 1] * single[held, places] + 0.0
        return np.asarray(coef[groups])
