"""The exact minimum of a quadratic plus a penalty, by an active set whose Cholesky factor outlives each solve."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtrs

from galton.errors import ConvergenceError
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty

MOST_HELD = 16  # inactive members of a factor, before it is made afresh
DAMPING = 1e-12  # lets a singular problem slide along its flat directions until a coefficient reaches zero


class ActiveSet:
    """Arrays are replaced and never changed, so that the next penalty can share them."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, previous: ActiveSet | None = None) -> None:
        self.gram, self.penalty = gram, penalty
        self.members, self.upper = np.empty(0, np.intp), np.empty((0, 0))
        self.singular = False
        if previous and previous.gram is gram and np.array_equal(previous.penalty.l2, penalty.l2):
            self.members, self.upper, self.singular = previous.members, previous.upper, previous.singular

    def minimise(self, anchor: Point, start: np.ndarray, tolerance: float) -> np.ndarray:
        """The quadratic has the anchor's gradient there. Every move from `start` lowers the sum."""
        l1, l2, coef = self.penalty.l1, self.penalty.l2, start.copy()
        smooth = l1 == 0
        for turn in range(100):
            gradient = anchor.gradient + self.gram @ (coef - anchor.coef) + l2 * coef
            active = smooth | (coef != 0)
            excess = np.where(active, 0.0, np.abs(gradient) - l1)
            # Until the active coefficients have moved, many more seem to want in than do.
            entering = np.flatnonzero(excess > (tolerance if turn else np.inf))
            if turn and not len(entering):
                break
            if len(entering) > (most := 16 + np.count_nonzero(active) // 2):
                entering = entering[np.argsort(-excess[entering], kind="stable")[:most]]
            signs = np.sign(coef)
            active[entering], signs[entering], signs[smooth] = True, -np.sign(gradient[entering]), 0.0
            self._settle(coef, gradient + l1 * signs, signs, active)
        return coef

    def _settle(self, coef: np.ndarray, slope: np.ndarray, signs: np.ndarray, active: np.ndarray) -> None:
        """Move to the minimum for these signs, letting go of each coefficient that reaches zero on the way."""
        while active.any():
            step = self._solve(-slope, active)
            crossing = np.flatnonzero((coef + step) * signs < 0)
            if not len(crossing):
                coef += step
                return
            lengths = -coef[crossing] / step[crossing]
            length = lengths.min()
            coef += length * step
            slope *= 1 - length
            reached = crossing[(lengths <= length) | (coef[crossing] * signs[crossing] < 0)]
            coef[reached], active[reached] = 0.0, False

    def _solve(self, right: np.ndarray, active: np.ndarray) -> np.ndarray:
        self._cover(active)
        members, upper = self.members, self.upper
        held = np.flatnonzero(~active[members])
        sides = np.zeros((len(members), 1 + len(held)), order="F")
        sides[:, 0], sides[held, np.arange(1, len(held) + 1)] = right[members], 1.0
        sides = dtrtrs(upper, sides, trans=1, overwrite_b=1)[0]
        half, normals = sides[:, 0], sides[:, 1:]
        if len(held):  # Lagrange multipliers keep these at zero, which is cheaper than a new factor
            half = half - normals @ dposv(normals.T @ normals, normals.T @ half)[1]
        step = np.zeros(len(right))
        step[members] = dtrtrs(upper, half)[0]
        step[members[held]] = 0.0
        return step

    def _cover(self, active: np.ndarray) -> None:
        missing = active.copy()
        missing[self.members] = False
        new, n_held = np.flatnonzero(missing), len(self.members) - np.count_nonzero(active[self.members])
        usable = n_held <= (0 if self.singular else MOST_HELD) and (not len(new) or self._extend(new, DAMPING))
        if usable and not (self.singular and n_held):  # multipliers would be lost in a singular factor's rounding
            return
        self.members, self.upper, self.singular = np.empty(0, np.intp), np.empty((0, 0)), False
        if not any(self._extend(np.flatnonzero(active), damping) for damping in (DAMPING, 1e-9, 1e-6, 1e-3)):
            raise ConvergenceError("The penalised fit met a curvature that is not finite. Rescale the response.")

    def _extend(self, new: np.ndarray, damping: float) -> bool:
        rows, size = self.gram[new], len(self.members)
        corner = rows.take(new, axis=1)
        own, ridge = corner.diagonal(), self.penalty.l2[new]
        diagonal = own + np.maximum(ridge, damping * (own + 1e-3 * self.gram.diagonal().max()) + 1e-300)
        corner.flat[:: len(new) + 1] = diagonal
        if size:
            border = dtrtrs(self.upper, rows.take(self.members, axis=1).T, trans=1, overwrite_b=1)[0]
            corner -= border.T @ border
        upper, failed = dpotrf(corner.T, overwrite_a=1)
        if failed or not np.isfinite(upper.trace()):
            return False
        self.singular |= bool((np.square(upper.diagonal()) < 1e-7 * diagonal).any())
        if size:
            corner, upper = upper, np.empty((size + len(new),) * 2, order="F")  # only the upper triangle is read
            upper[:size, :size], upper[:size, size:], upper[size:, size:] = self.upper, border, corner
        self.members, self.upper = np.concatenate([self.members, new]), upper
        return True
