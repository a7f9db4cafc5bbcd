"""Follow a path of penalties on the few columns that can matter, and check the others a batch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from galton import plan
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.descent import Descent, Newton, Tolerance, best_mixture, goes_by_columns

BATCH = 10
TRAIL = 5  # earlier solutions, from which a ridge's next is guessed
SPARE = 0.8  # candidates for each column that is in use
Solved = tuple[float, Point]  # a strength of the penalty, and its optimum


class Follower:
    """Each solution starts the next."""

    def __init__(self, problem: Standardised, penalty: Penalty, tolerance: Tolerance, trail: list[Solved]) -> None:
        self.problem, self.penalty, self.tolerance, self.trail = problem, penalty, tolerance, trail
        self.newton: Newton | None = None  # on every column, once screening no longer pays

    def follow(self, alphas: Sequence[float]) -> Iterator[Point]:
        for first in range(0, len(alphas), BATCH):
            yield from self._batch(alphas[first : first + BATCH])

    def _batch(self, alphas: Sequence[float]) -> Iterator[Point]:
        problem, penalty = self.problem, self.penalty
        # Coordinate descent picks its own columns, so a copy repays only if several strengths share it.
        screens = self.newton is None and self._worth_copying(1) and (len(alphas) > 1 or not goes_by_columns(problem))
        columns = self._promising(alphas[-1]) if screens else None
        guesses: list[Point] = []
        while columns is not None and self._worth_copying(len(columns)) and len(alphas):
            guesses = self._solve_on(columns, alphas, guesses)
            for alpha, point in zip(alphas, guesses, strict=True):
                outside = np.abs((penalty * alpha).slope(point))
                outside[problem.places(columns)] = 0.0
                if outside.max() > self.tolerance.at(point):
                    columns = self._enlarged(columns, alphas, guesses)
                    break
                self.trail, alphas, guesses = [self.trail[-1], (alpha, point)], alphas[1:], guesses[1:]
                yield point
        if len(alphas):
            yield from self.unscreened(alphas)

    def unscreened(self, alphas: Sequence[float], guesses: Sequence[Point] = ()) -> Iterator[Point]:
        newton = self.newton = self.newton or Newton(self.problem, bool(self.penalty.l1.any()))
        size = len(alphas) if newton.together else 1
        for first in range(0, len(alphas), size):
            group = alphas[first : first + size]
            starts = [(guess, guess) for guess in guesses[first : first + size]]
            starts = starts or [self._start(newton, alpha) for alpha in group]
            descents = [
                Descent(self.penalty * alpha, *start, self.tolerance)
                for alpha, start in zip(group, starts, strict=True)
            ]
            for alpha, point in zip(group, newton.solve(descents), strict=True):
                self.trail = [*self.trail[-TRAIL:], (alpha, point)]
                yield point

    def _start(self, newton: Newton, alpha: float) -> tuple[Point, Point]:
        """A known point, and a guess. A least-squares lasso is straight between its turns, so the guess is often it."""
        *earlier, latest = (point for _, point in self.trail)
        if newton.matrix_free and not self.penalty.l1.any():  # a ridge's path is smooth, and so lies near a subspace
            return latest, best_mixture(latest, earlier, self.penalty * alpha, rcond=1e-13, most=100) or latest
        guess = self._extrapolated(alpha)
        if newton.quadratic is None or (guess.coef * latest.coef < 0).any():
            return latest, guess
        known = newton.quadratic.at(guess.coef, self.tolerance.share * self.tolerance.unit)
        return (known, known) if known else (latest, guess)

    def _extrapolated(self, alpha: float) -> Point:
        (before, earlier), (latest, point) = self.trail[-2:][0], self.trail[-1]
        if not before > latest > alpha or (ahead := (latest - alpha) / (before - latest)) > 2 * BATCH:
            return point
        coef, gradient = point.coef - earlier.coef, point.gradient - earlier.gradient
        return Point(point.coef + ahead * coef, np.nan, point.gradient + ahead * gradient)

    def _solve_on(self, columns: np.ndarray, alphas: Sequence[float], guesses: list[Point]) -> list[Point]:
        places = self.problem.places(columns)

        def inside(point: Point) -> Point:
            return Point(point.coef[places], point.loss, point.gradient[places])

        trail = [(alpha, inside(point)) for alpha, point in self.trail[-2:]]
        part = Follower(self.problem.only(columns), self.penalty[places], self.tolerance, trail)
        coefs = np.zeros((len(alphas), self.problem.width))
        coefs[:, places] = [point.coef for point in part.unscreened(alphas, list(map(inside, guesses)))]
        return self.problem.at(list(coefs))

    def _worth_copying(self, n_columns: int) -> bool:
        return plan.screens(sum(self.problem.entries), self.problem.width, len(self.problem.scales), n_columns)

    def _pull(self, point: Point) -> np.ndarray:
        """The strength of penalty at which each column would leave zero, were the gradient to stay as it is."""
        l1 = self.penalty.l1
        pull = np.where((l1 == 0) | (point.coef != 0), np.inf, np.abs(point.gradient) / np.where(l1 == 0, 1.0, l1))
        return self.problem.runs(pull).max(axis=0)

    def _promising(self, alpha: float) -> np.ndarray:
        """The strong rule, cut short where it would admit far more columns than are in use."""
        latest, point = self.trail[-1]
        pull = self._pull(point)
        ahead = np.maximum(pull, self._pull(self._extrapolated(alpha)))
        n_used = int(np.count_nonzero(ahead == np.inf))
        chosen = _largest(ahead, n_used + max(int(SPARE * n_used), 100))
        return chosen[ahead[chosen] >= min(2 * alpha - latest, alpha, ahead.max())]

    def _enlarged(self, columns: np.ndarray, alphas: Sequence[float], points: list[Point]) -> np.ndarray:
        """Keep what is in use, and add the worst offenders with those that nearly are."""
        shares = np.max([self._pull(point) / alpha for alpha, point in zip(alphas, points, strict=True)], axis=0)
        shares[columns] = 0.0
        chosen = _largest(shares, max(len(columns), 100))
        return np.union1d(columns, chosen[shares[chosen] > 0.9])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.arange(len(values)) if count >= len(values) else np.sort(np.argpartition(-values, count)[:count])
