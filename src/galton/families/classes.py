"""What the families share whose response is the number of a class, and whose mean is rows x classes."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from galton.families.family import Family, Tails
from galton.linalg.block import Block


class Classes(Family):
    mean_range, attainable_ends, escapes, edges = (0.0, 1.0), (0.0,), ((0.0, -1.0), (1.0, 1.0)), ()
    classifies = per_class = fixed_dispersion = True

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def n_rivals(self) -> int:
        return self.n_classes

    def variance(self, mean: Any) -> Any:
        return mean * (1 - mean)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return (self.outcomes(y) - mean) / np.sqrt(np.maximum(mean, 1e-300))

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        """In the classes' order. If that is arbitrary, the residuals are still normal in a right model."""
        mean, classes = self.mean(eta), np.arange(self.n_classes)
        return mean.sum(axis=1, where=classes < y[:, None]), mean.sum(axis=1, where=classes > y[:, None])

    def response_totals(self, block: Block) -> np.ndarray:
        return np.bincount(block.y.astype(np.intp), block.weights, self.n_classes).astype(float)

    def typical(self, means: np.ndarray, mean_absolute: float) -> tuple[float, float]:
        return 1 / self.n_classes, 1 / self.n_classes

    def null_loss(self, means: np.ndarray) -> float:
        return -sum(share * math.log(share) for share in means.tolist() if share > 0)

    def outside_range(self, y: np.ndarray) -> np.ndarray:
        return ~np.isfinite(y)

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y.astype(np.int32)

    def outcomes(self, y: np.ndarray) -> np.ndarray:
        return (y == np.arange(self.n_classes)[:, None]).T * 1.0
