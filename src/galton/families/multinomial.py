"""Multinomial logistic regression: one linear predictor for each class but the first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from galton.families.family import Curvature, Family, Terms
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.linalg.gram import Gram


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """The response is the class's number. Arrays are rows x classes, stored class by class for speed.

    A penalty must treat all classes alike, so a penalised model is `symmetric`: the first class has a predictor too.
    """

    n_classes: int
    symmetric: bool = False
    canonical = True
    escapes = ((0.0, -1.0), (1.0, 1.0))
    edges = ()
    mean_range = (0.0, 1.0)

    @property
    def n_predictors(self) -> int:
        return self.n_classes - (not self.symmetric)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def variance_slope(self, mean: np.ndarray) -> np.ndarray:
        return (1 - 2 * mean) / self.variance(mean)

    def half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return -np.log(mean[np.arange(len(y)), y.astype(np.intp)])

    def shaped(self, coef: np.ndarray) -> np.ndarray:
        return coef.reshape(self.n_predictors, -1).T

    def _relative(self, eta: np.ndarray) -> np.ndarray:
        """Classes x rows, less each row's largest."""
        full = np.zeros((self.n_classes, len(eta)))
        full[-self.n_predictors :] = eta.reshape(len(eta), self.n_predictors).T
        full -= full.max(axis=0)
        return full

    def mean(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(self._relative(eta))
        return (odds / odds.sum(axis=0)).T

    def indicators(self, y: np.ndarray) -> np.ndarray:
        return (y == np.arange(self.n_classes)[:, None]).T

    def terms(self, y: np.ndarray, eta: np.ndarray, curvature: Curvature) -> Terms:
        relative = self._relative(eta)
        observed = y.astype(np.intp) * len(y) + np.arange(len(y))
        own = relative.ravel()[observed]
        odds = np.exp(relative, out=relative)
        total = odds.sum(axis=0)
        odds /= total
        score = -odds
        score.ravel()[observed] = 0.0
        score.ravel()[observed] = -score.sum(axis=0)  # 1 - p would lose the far tail
        return np.log(total) - own, score[-self.n_predictors :].T, odds.T if curvature else None

    def gram(self, block: Block, curvature: np.ndarray) -> Gram:
        """Each pair of classes adds X' diag(p_a p_b) X to both diagonal blocks, and takes it from the two others."""
        width = block.design.layout.width
        matrix = np.zeros((self.n_classes, width, self.n_classes, width))
        for a, b in combinations(range(self.n_classes), 2):
            pair = block.design.gram(block.weighted(curvature[:, a] * curvature[:, b])).matrix
            matrix[a, :, a] += pair
            matrix[b, :, b] += pair
            matrix[a, :, b] = matrix[b, :, a] = -pair
        used = self.n_predictors
        return Gram(matrix[-used:, :, -used:].reshape(used * width, used * width))

    def outer_scores(self, design: Design, scores: np.ndarray) -> Gram:
        scores = scores.reshape(len(scores), self.n_predictors)
        return Gram(self._blocks(lambda a, b: design.gram(scores[:, a] * scores[:, b]).matrix))

    def _blocks(self, block_at: Callable[[int, int], np.ndarray]) -> np.ndarray:
        predictors = range(self.n_predictors)
        upper = {(a, b): block_at(a, b) for a in predictors for b in predictors if a <= b}
        return np.block([[upper[min(a, b), max(a, b)] for b in predictors] for a in predictors])

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return (self.indicators(y) - mean) / np.sqrt(mean)

    def likelihood_constant(self, block: Block) -> float:
        return 0.0
