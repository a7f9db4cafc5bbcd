"""The chance that just the observed rows are a set's cases, given how many cases it has.

With one case that is a softmax. With more, its denominator sums over every choice of cases. Let each row instead flip
from its outcome independently, with the set's intercept chosen so that about as many cases as controls flip. The chance
that the numbers are equal is then not small, and is a Fourier coefficient of a product over the rows. A few dozen terms
give it to rounding error, so the work grows only with the number of rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from galton.families.links import LOGIT
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature
from galton.linalg.rows import RowHessian
from galton.linalg.sets import Sets

NEGLIGIBLE = 50.0  # a term under exp(-this) is left out
TINY = 1e-300


@dataclass(eq=False)
class SetHessian(RowHessian):
    """The outcomes' covariance: a diagonal, plus in each set the signed outer products of some vectors."""

    sets: Sets
    diagonal: np.ndarray
    vectors: Callable[[], Iterable[tuple[float, np.ndarray]]]
    size = 1

    def entry(self, a: int, b: int) -> np.ndarray:
        return sum((sign * vector * vector for sign, vector in self.vectors()), self.diagonal)

    def curvature(self, block: Block) -> Curvature:
        curvature = block.design.gram(block.weighted(self.diagonal))
        weights = np.ones(len(self.sets)) if block.weights is None else block.weights[self.sets.starts]
        for sign, vector in self.vectors():
            curvature += self.sets.summed(block.design, vector).gram(sign * weights)
        return curvature


def conditional(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, SetHessian]:
    """Each set's loss, each row's outcome less its chance of being a case, and the Hessian."""
    sets = Sets.of(y)
    return _one_case(sets, y, eta) if y.sum() == len(sets) else _many_cases(sets, y, eta)


def _one_case(sets: Sets, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, SetHessian]:
    cases = eta[sets.starts]
    shift = sets.largest(eta) if cases.any() or eta.max(initial=0.0) > 600 else None
    chances = np.exp(eta if shift is None else eta - sets.spread(shift))
    own, chances[sets.starts] = chances[sets.starts], 0.0
    controls = sets.sums(chances)  # apart from the case, beside which they may be tiny
    total = own + controls
    chances /= sets.spread(total)
    score = -chances
    score[sets.starts], chances[sets.starts] = controls / total, own / total
    loss = np.log1p(controls) if shift is None else np.log1p(own - 1 + controls) + (shift - cases)
    return loss, score, SetHessian(sets, chances, lambda: [(-1.0, chances)])


def _many_cases(sets: Sets, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, SetHessian]:
    signs, n_cases = 1 - 2 * y, sets.sums(y)
    log_odds = signs * (eta + sets.spread(_intercepts(sets, y, eta, n_cases)))
    flip, stay = LOGIT.inverse(log_odds), LOGIT.inverse(-log_odds)
    variance = sets.sums(flip * stay)
    # Counts a period apart are confused, so it exceeds any gap that is possible, or that Bernstein's bound allows.
    period = np.fmin(np.maximum(n_cases, sets.sizes - n_cases) + 1, 10 * np.sqrt(variance) + 30) // 2 * 2 + 1

    def terms() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each set's weight, and each row's tilted chance of a flip. A term stands for its conjugate too."""
        step = 0
        while (live := (2 * step < period) & (variance * (1 - np.cos(2 * np.pi * step / period)) < NEGLIGIBLE)).any():
            turns = sets.spread(np.exp(2j * np.pi * step * live / period))
            turns.imag *= signs
            factors = stay + (tilted := flip * turns)
            yield np.multiply.reduceat(factors, sets.starts) * live * (2 if step else 1), tilted / factors
            step += 1

    total, flipped, diagonal = np.zeros(len(sets)), np.zeros(len(y)), np.zeros(len(y))
    for weight, tilted in terms():
        total += weight.real
        flipped += (weighted := sets.spread(weight) * tilted).real
        diagonal += (weighted * (1 - tilted)).real
    score, diagonal = -signs * flipped / sets.spread(total), diagonal / sets.spread(total)

    def vectors() -> Iterator[tuple[float, np.ndarray]]:
        yield -1.0, score
        for weight, tilted in terms():
            vector = sets.spread(np.sqrt(weight / total)) * tilted * signs
            yield from ((sign, part) for sign, part in ((1.0, vector.real), (-1.0, vector.imag)) if part.any())

    loss = np.log(total / period) + sets.sums(np.logaddexp(0.0, log_odds))
    return np.where(total > 0, np.maximum(loss, 0.0), np.nan), score, SetHessian(sets, diagonal, vectors)


def _intercepts(sets: Sets, y: np.ndarray, eta: np.ndarray, n_cases: np.ndarray) -> np.ndarray:
    """By Newton's method within a bracket. They need only be near, since they cancel from the result."""
    signs, centre = 1 - 2 * y, np.log(n_cases / (sets.sizes - n_cases))
    low, high = centre - sets.largest(eta) - 1, centre + sets.largest(-eta) + 1
    found = centre - sets.sums(eta) / sets.sizes
    for _ in range(100):
        flip = LOGIT.inverse(signs * (eta + sets.spread(found)))
        slope = flip * (1 - flip)
        up, down, rising, falling = (sets.sums(v * side) + TINY for v in (flip, slope) for side in (1 - y, y))
        imbalance = np.log(up / down)
        far = (np.abs(imbalance) > 1) | (np.abs(up - down) > 0.3 + 0.5 * np.sqrt(rising + falling))
        if not far.any():
            return found
        low, high = np.where(imbalance < 0, found, low), np.where(imbalance > 0, found, high)
        stepped = found - imbalance / (rising / up + falling / down)
        found = np.where(far, np.where(np.abs(stepped - found) < (high - low) / 2, stepped, (low + high) / 2), found)
    return np.where(far, np.nan, found)
