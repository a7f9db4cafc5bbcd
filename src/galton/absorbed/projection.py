"""Weighted least squares on the factors' dummies. Eliminate the largest; conjugate gradients solve the rest."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import scipy
from scipy import sparse

from galton import plan
from galton.absorbed.complement import Complement
from galton.absorbed.levels import Levels, components
from galton.errors import ConvergenceError

Solve = Callable[[np.ndarray], np.ndarray]
PRECISION = 1e-11  # of the equations' residual. The effects' error can be the root of their condition number larger
PLAIN_STEPS, MOST_STEPS = 40, 5_000
PACE = 0.6  # by which a plain step must shrink the residual, or the levels are barely connected
IMPRECISE = (
    "The absorbed effects couldn't be solved to the stated precision: their levels are joined by too few rows, or by "
    "rows of too little weight. Fit the well connected part of the data, or absorb fewer factors."
)


class Projection(Complement):
    """Of the levels beyond the first factor's, all but the `free` are redundant."""

    def __init__(self, levels: Levels, weights: np.ndarray | None, earlier: Projection | None = None) -> None:
        super().__init__(levels, weights)
        self.is_hard: bool = earlier is not None and earlier.is_hard
        self.is_easy: bool = earlier.is_easy if earlier else not plan.factorises_densely(len(self.totals))
        self.free: np.ndarray = np.ones(sum(levels.sizes[1:]), bool) if earlier is None else earlier.free
        self._inverses: tuple[np.ndarray, list[Solve]] | None = earlier._inverses if earlier else None
        self._sets: np.ndarray | None = None  # of levels that move as one, if nothing else is redundant
        if earlier is not None or not self.spans:
            return
        tangled = [at for at in self.spans if at == 1 or not levels.varies_alone(at)]
        if len(tangled) > 1 and weights is not None:
            self.free = Projection(levels, None).free  # uneven weights would blur the rank
            return
        self._pin_components(tangled)
        if len(tangled) > 1:
            self._pin_dependent()

    @property
    def width(self) -> int:
        return len(self.first) + len(self.free)

    @property
    def rank(self) -> int:
        return len(self.first) + int(self.free.sum())

    def solve(self, sums: np.ndarray, precision: float = PRECISION) -> np.ndarray:
        """The effects whose rows have these weighted sums by level."""
        own, rest = sums[:, : len(self.first)] / self.first, sums[:, len(self.first) :]
        if not self.spans:
            return own
        found = self._solve_unpinned(right := rest - self.gathered(own), precision)
        rest = self._solve_rest(right, precision) if found is None else found
        return np.hstack([own - self.averaged(rest), rest])

    def null_vector(self) -> np.ndarray:
        """Effects, in general position, that add up to zero in every row."""
        if not self.spans:
            return np.zeros(self.width)
        rest = np.random.default_rng(0).uniform(1, 2, (1, len(self.free)))
        rest = rest * ~self.free if self._sets is None else rest[:, self._sets]
        for _ in range(2 if self._sets is None else 0):
            rest = rest - self._solve_rest(self.times(rest), 1e-8)
        return np.append(-self.averaged(rest), rest)

    def inverse(self) -> np.ndarray:
        """Of the equations that remain once the first factor is eliminated; zero for the levels that are held."""
        matrix, scales = self._dense()
        np.fill_diagonal(matrix, 1.0)
        lower, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise ConvergenceError(IMPRECISE)
        lower = scipy.linalg.lapack.dpotri(lower, lower=True, overwrite_c=True)[0]
        return np.asarray((lower + np.tril(lower, -1).T) * scales * scales[:, None])

    # Solving for the other factors

    @cached_property
    def _scales(self) -> np.ndarray:
        return 1 / np.maximum(self.diagonal, 1e-300)

    def _lengths(self, residuals: np.ndarray) -> np.ndarray:
        return np.sqrt(np.vecdot(residuals, residuals * self._scales))

    def _solve_unpinned(self, right: np.ndarray, precision: float) -> np.ndarray | None:
        """Well connected levels settle far sooner with none held at zero, though the equations are then singular."""
        if not self.is_easy:
            return None
        moving = self.free | (self.diagonal > 1e-10 * self.totals)
        right, shares = right * moving, self.diagonal * moving
        for span in self.spans.values():  # a factor's sums add up to zero, and no solve can remove their rounding
            right[:, span] -= right[:, span].sum(axis=1, keepdims=True) * (shares[span] / (shares[span].sum() or 1.0))
        goal = precision * (sizes := self._lengths(right))
        with np.errstate(all="ignore"):
            found = self._descend(right, moving, lambda residual: residual * self._scales, goal, PLAIN_STEPS, PACE)
            if ((left := self._lengths((right - self.times(found)) * moving)) <= 2 * goal).all():
                return found
        self.is_easy, self.is_hard = False, self.is_hard or bool((left > 1e-3 * sizes).any())
        return None

    def _solve_rest(self, right: np.ndarray, precision: float, sizes: np.ndarray | None = None) -> np.ndarray:
        right, found = right * self.free, np.zeros(right.shape)
        goal = precision * (self._lengths(right) if sizes is None else sizes)
        self.is_hard = self.is_hard or plan.factorises_densely(len(self.free))
        residual = right
        for _ in range(4):
            precondition = self._factorised if self.is_hard else self._by_diagonal
            found += self._descend(residual, self.free, precondition, goal, MOST_STEPS if self.is_hard else PLAIN_STEPS)
            residual = (right - self.times(found)) * self.free  # the true one, from which the recurrence's drifts
            rounding = 1e-14 * np.sqrt(np.square(found) @ (self.diagonal if self.blocks else self.totals))
            if (self._lengths(residual) <= 2 * goal + np.minimum(rounding, 1e4 * goal)).all():
                return found
            self.is_hard = True
        raise ConvergenceError(IMPRECISE)

    def _descend(
        self,
        residual: np.ndarray,
        moving: np.ndarray,
        precondition: Solve,
        goal: np.ndarray,
        most_steps: int,
        pace: float = 0.0,
    ) -> np.ndarray:
        """Given a `pace`, it gives up on residuals that don't shrink by that factor in a typical step."""
        allowed = 10 * self._lengths(residual)
        found, going = np.zeros(residual.shape), np.arange(len(residual))
        direction, last = np.zeros(residual.shape), np.ones(len(residual))
        for step in range(most_steps):
            lengths = self._lengths(residual)
            if pace and (lengths > allowed[going] * pace**step).any():
                break
            if not (short := lengths > goal[going]).all():
                going, residual, direction, last = going[short], residual[short], direction[short], last[short]
            if not len(going):
                break
            size = np.vecdot(residual, steepest := precondition(residual))
            direction, last = steepest + (size / last)[:, None] * direction, size
            length = (size / np.vecdot(direction, image := self.times(direction) * moving))[:, None]
            found[going if len(going) < len(found) else slice(None)] += length * direction
            residual = residual - length * image
        return found

    @cached_property
    def _constants(self) -> np.ndarray:
        """Each factor's free levels moving as one, which a few pinned ones barely resist; scaled to unit cost."""
        vectors = np.zeros((len(self.spans), len(self.free)))
        for vector, span in zip(vectors, self.spans.values(), strict=True):
            vector[span] = self.free[span]
        costs = np.vecdot(vectors, self.times(vectors))
        return vectors / np.sqrt(np.maximum(costs, 1e-6 * (vectors @ self.diagonal) + 1e-300))[:, None]

    def _by_diagonal(self, residual: np.ndarray) -> np.ndarray:
        return residual * self._scales + residual @ self._constants.T @ self._constants

    @cached_property
    def _factorised(self) -> Solve:
        if plan.factorises_densely(len(self.free)):
            return self._densely()
        if not plan.factorises_sparsely(self.n_products, len(self.levels.codes[0])):
            return self._by_diagonal
        # They only steer, so those made for much the same weights will do.
        if self._inverses is None or not np.allclose(self._inverses[0], self.diagonal, rtol=0.2, atol=0):
            from galton.absorbed.laplacian import approximate_inverse

            blocks = (self.blocks[at, at] if self.blocks else self.block(at, at) for at in self.spans)
            free = (self.free[span] for span in self.spans.values())
            self._inverses = self.diagonal, list(map(approximate_inverse, blocks, free))
        parts = list(zip(self._inverses[1], self.spans.values(), strict=True))
        return lambda residual: np.hstack([solve(residual[:, span]) for solve, span in parts])

    def _dense(self) -> tuple[np.ndarray, np.ndarray]:
        """The upper triangle of the free levels' equations, scaled; and the scales."""
        matrix, scales = np.zeros((len(self.free),) * 2), np.sqrt(self._scales) * self.free
        for a, b in combinations_with_replacement(self.spans, 2):
            block = self.blocks[a, b] if self.blocks else self.block(a, b)
            matrix[self.spans[a], self.spans[b]] = block.toarray() if sparse.issparse(block) else block
        return matrix * np.outer(scales, scales), scales

    def _densely(self) -> Solve:
        matrix, scales = self._dense()
        for ridge in (1e-13, 1e-8, 1e-4):  # it only steers
            np.fill_diagonal(matrix, 1 + ridge)
            upper, failed = scipy.linalg.lapack.dpotrf(matrix)
            if not failed:
                return lambda residual: scipy.linalg.lapack.dpotrs(upper, (residual * scales).T)[0].T * scales
        raise ConvergenceError(IMPRECISE)

    # Which levels are held at zero

    def _pin_components(self, tangled: list[int]) -> None:
        """The effects of two factors can trade a constant in each of their connected components."""
        for at, span in self.spans.items():
            if at not in tangled:
                self.free[span.start + self.diagonal[span].argmax()] = False
                continue
            labels = [components(self.tables[earlier, at]) for earlier in range(at)]
            if tangled == [1]:
                self._sets = np.repeat([own.start for own in self.spans.values()], self.levels.sizes[1:])
                self._sets[span] = labels[0]
            heaviest = np.argsort(-self.diagonal[span], kind="stable")
            self.free[span][heaviest[np.unique(max(labels, key=np.max)[heaviest], return_index=True)[1]]] = False
            self.free[span] &= np.bincount(labels[0])[labels[0]] > 1

    def _pin_dependent(self) -> None:
        """Three factors can be dependent in further ways, which show in what a solve loses of arbitrary effects."""
        if plan.factorises_densely(len(self.free)):
            _, order, rank, _ = scipy.linalg.lapack.dpstrf(self._dense()[0], tol=1e-10)
            self.free[order[rank:] - 1] = False
            return
        random, count, roots = np.random.default_rng(0), 2, np.sqrt(self._scales) * self.free
        while self.free.any():
            lost = random.standard_normal((count, len(roots))) * self.free
            effects = lost * roots
            effects -= self._solve_rest(self.times(effects), 1e-13, np.linalg.norm(lost, axis=1))
            _, sizes, lost = np.linalg.svd(effects * np.sqrt(self.diagonal), full_matrices=False)
            lost, is_unclear = lost[sizes > 1e-7], sizes[0] > 1e-2
            if not len(lost := lost[np.array([self._squares(vector * roots) < 1e-14 for vector in lost], bool)]):
                if is_unclear:
                    raise ConvergenceError(IMPRECISE)
                return
            self.free[scipy.linalg.qr(lost, mode="r", pivoting=True)[1][: len(lost)]] = False
            self._inverses = None
            for name in ("_factorised", "_constants"):
                vars(self).pop(name, None)
            count, roots = min(4 * count, 64) if len(lost) == count else 2, roots * self.free

    def _squares(self, rest: np.ndarray) -> float:
        """Of what these effects leave in the rows, which tells a dependence from a solve's error."""
        rows = self.levels.add(np.append(-self.averaged(rest[None]), rest), np.zeros(len(self.levels.codes[0])))
        return float(rows @ rows)
