"""The exact minimum of a quadratic plus a lasso within a region, by Goldfarb and Idnani's dual active set.

A lasso's term is one more row, whose multiplier lies between minus and plus its strength. A curve has endless rows, and
the one that is most broken joins when it is needed.
"""

from __future__ import annotations

from itertools import compress

import numpy as np
from scipy.linalg import qr, qr_delete
from scipy.linalg.lapack import dtrtrs

from galton.errors import ConvergenceError, OptionError
from galton.objectives.region import Region

ROUNDING = 1e-13  # of a row's scale
DEPENDENT = 1e-11  # the least share of a row that must lie outside the active ones


class Contradiction(OptionError):
    def __init__(self, columns: np.ndarray) -> None:
        super().__init__("No coefficients meet all of monotone and bounds.")
        self.columns = columns


class Programme:
    """Values are the region's coefficients, and then those under a lasso. A solve starts from the last active set."""

    def __init__(self, region: Region, scales: np.ndarray, n_lasso: int = 0) -> None:
        self.region, self.scales, self.n_lasso = region, scales, n_lasso
        self.rows = np.pad(region.rows, ((n_lasso, 0), (0, n_lasso)))
        self.rows[range(n_lasso), len(region.columns) + np.arange(n_lasso)] = 1.0
        self.limits, self.n_fixed = np.pad(region.limits, (n_lasso, 0)), len(self.rows)
        self.multipliers, self.active = np.zeros(self.n_fixed), list(range(n_lasso))
        self.root, self.row_sizes = np.empty((0, 0)), np.abs(self.rows)

    @property
    def zeros(self) -> list[int]:
        """Which of the lasso's values are."""
        return [at for at in self.active if at < self.n_lasso]

    def solve(self, values: np.ndarray, root: np.ndarray, gradient: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        """The w that minimises gradient @ w + w @ w / 2 + the lasso, where the values move by root @ w."""
        self._begin(values, root, gradient, strengths)
        for _ in range(2_000 + 20 * self.n_fixed):
            if (worst := self._most_broken()) is None or not self._enter(*worst):
                return self.move
        raise ConvergenceError("The constraints' active set did not settle. Use fewer knots or levels.")

    def _begin(self, values: np.ndarray, root: np.ndarray, gradient: np.ndarray, strengths: np.ndarray) -> None:
        """Let go of the active rows whose multipliers are now out of range."""
        if len(self.rows) > self.n_fixed:
            kept = np.union1d(np.arange(self.n_fixed), np.array(self.active, int))
            self.rows, self.limits, self.multipliers = self.rows[kept], self.limits[kept], self.multipliers[kept]
            self.active = kept.searchsorted(self.active).tolist()
        if root is not self.root:
            self.root, self.root_sizes = root, np.abs(root)
            self._factorise()
        self.values, self.strengths = values, strengths
        low, high = self._ranges()
        while True:
            self.multipliers = np.where((self.multipliers > 0) & (high < np.inf), high, low)
            self.multipliers[self.active] = 0.0
            self.move = (self.multipliers @ self.rows) @ root - gradient
            self.multipliers[self.active] = own = self._triangular(self._restore())
            if not len(lost := np.flatnonzero((own < low[self.active]) | (own > high[self.active]))):
                return
            for place in lost[::-1].tolist():
                self._remove(place)

    def _factorise(self) -> None:
        """The active rows, less any that the others now determine."""
        while True:
            normals = (self.rows[self.active] @ self.root).T
            self.q, self.r = qr(normals, mode="economic", check_finite=False)
            sound = np.abs(self.r.diagonal()) > DEPENDENT * np.linalg.norm(normals, axis=0)[: len(self.r)]
            if sound.sum() == len(self.active):
                return
            self.active = list(compress(self.active, sound))

    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        rest = len(self.rows) - self.n_lasso
        return np.append(-self.strengths, np.zeros(rest)), np.append(self.strengths, np.full(rest, np.inf))

    def _triangular(self, right: np.ndarray, transposed: int = 0) -> np.ndarray:
        return dtrtrs(self.r, right, trans=transposed)[0] if len(right) else right

    def _restore(self) -> np.ndarray:
        """Move the least that puts the active rows at their limits."""
        short = (self.limits - self.rows @ (self.values + self.root @ self.move))[self.active]
        along = self._triangular(short, 1)
        self.move = self.move + self.q @ along
        return along

    def _most_broken(self) -> tuple[int, float, float] | None:
        """A row, the way that its multiplier should go, and how far off it is as a share of its scale."""
        self._restore()
        now, width = self.values + self.root @ self.move, len(self.region.columns)
        sizes = self.scales + np.abs(now) + self.root_sizes @ np.abs(self.move)
        ways = np.ones(len(self.rows))
        ways[: self.n_lasso] -= 2 * (self.multipliers[: self.n_lasso] > 0)
        scales = np.append(self.row_sizes @ sizes, np.abs(self.rows[self.n_fixed :]) @ sizes)
        broken = ways * (self.limits - self.rows @ now) / (scales + 1e-300)
        broken[self.active] = 0.0
        dips, worst = self.region.dips(now[:width]), int(broken.argmax())
        depths = -(dips @ now[:width]) / (np.abs(dips) @ sizes[:width] + 1e-300)
        if depths.max(initial=0.0) <= max(broken[worst], ROUNDING):
            return (worst, ways[worst], broken[worst]) if broken[worst] > ROUNDING else None
        self.rows = np.vstack([self.rows, np.append(dips[depths.argmax()], np.zeros(self.n_lasso))])
        self.limits, self.multipliers = np.append(self.limits, 0.0), np.append(self.multipliers, 0.0)
        return len(self.rows) - 1, 1.0, depths.max()

    def _enter(self, row: int, way: float, share: float) -> bool:
        """Push on a row until it holds. Any multiplier that reaches an end on the way stays there."""
        normal, (low, high) = way * self.rows[row] @ self.root, self._ranges()
        while True:
            inside = normal @ self.q
            inside += (normal - self.q @ inside) @ self.q
            outside, active = normal - self.q @ inside, np.array(self.active, int)
            length, rates = float(np.linalg.norm(outside)), self._triangular(inside)
            independent = length > DEPENDENT * np.linalg.norm(normal)
            short = way * (self.limits[row] - self.rows[row] @ (self.values + self.root @ self.move))
            moving = np.abs(rates) * np.linalg.norm(self.r, axis=0) > DEPENDENT * np.linalg.norm(normal)
            rates, ends = np.append(rates * moving, -way), np.append(active, row)
            targets = np.where(rates > 0, low[ends], high[ends])
            rooms = np.divide(self.multipliers[ends] - targets, rates, np.full(len(ends), np.inf), where=rates != 0)
            first, needed = int(rooms.argmin()), short / length**2 if independent else np.inf
            if (push := max(min(needed, rooms[first]), 0.0)) == np.inf:
                if share < 1e-9:  # it repeats the active rows, to within their rounding
                    return False
                touched = self.rows[ends[rates != 0], : len(self.region.columns)].any(axis=0)
                raise Contradiction(self.region.columns[touched])
            self.multipliers[ends] -= push * rates
            self.move = self.move + push * outside * independent
            if needed <= rooms[first]:
                self._append(row, way * inside, way * outside / length, length)
                return True
            self.multipliers[ends[first]] = targets[first]
            if first == len(active):
                return True
            self._remove(first)

    def _append(self, row: int, inside: np.ndarray, direction: np.ndarray, length: float) -> None:
        r = np.zeros((len(inside) + 1,) * 2, order="F")
        r[:-1, :-1], r[:-1, -1], r[-1, -1] = self.r, inside, length
        self.q, self.r = np.column_stack([self.q, direction]), r
        self.active.append(row)

    def _remove(self, place: int) -> None:
        del self.active[place]
        count = len(self.active)
        q, r = qr_delete(self.q, self.r, place, which="col", check_finite=False) if count else (self.q, self.r)
        self.q, self.r = q[:, :count], r[:count, :count]
