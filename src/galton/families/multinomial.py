"""Multinomial logistic regression: one linear predictor for each class but the first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from galton import plan
from galton.errors import DataError
from galton.families.classes import Classes
from galton.families.family import Derivatives, Family, Information
from galton.families.links import Link, Sql
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature, Dense
from galton.linalg.pairs import pair_grams
from galton.linalg.rows import RowHessian


@dataclass(frozen=True, eq=False)
class Multinomial(Classes):
    """The response is the class's number. Arrays are rows x classes, stored class by class for speed.

    A penalty must treat all classes alike, so a penalised model is `symmetric`: the first class has a predictor too.
    """

    n_classes: int = 2
    symmetric: bool = False
    nominal, canonical, takes_offset = True, True, False
    title, ratio_name = "Multinomial logistic regression", "Relative risk ratio"

    @property
    def n_predictors(self) -> int:
        return self.n_classes - (not self.symmetric)

    def predictor_names(self, classes: Sequence[Any]) -> Sequence[Any]:
        return classes[-self.n_predictors :]

    def with_link(self, link: Link) -> Family:
        raise DataError("The multinomial family has only the logit link.")

    def for_classes(self, n_classes: int) -> Family:
        return replace(self, n_classes=n_classes)

    def under_penalty(self, penalised: bool = True) -> Family:
        return replace(self, symmetric=penalised)

    def centre(self, runs: np.ndarray, columns: np.ndarray) -> int:
        runs[:, columns] -= runs[:, columns].mean(axis=0)  # only differences between classes are determined
        return int(np.count_nonzero(columns))

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        relative = self._relative(eta)
        observed = y.astype(np.intp) * len(y) + np.arange(len(y), like=y)
        own = relative.ravel()[observed]
        odds = np.exp(relative, out=relative)
        total = odds.sum(axis=0)
        odds /= total
        score = -odds
        score.ravel()[observed] = 0.0
        score.ravel()[observed] = -score.sum(axis=0)  # 1 - p would lose the far tail
        return np.log(total) - own, score[-self.n_predictors :].T, information and _Softmax(self.n_predictors, odds)

    def intercepts(self, means: np.ndarray, typical: float) -> np.ndarray:
        return np.log(means[-self.n_predictors :] / means[0])

    def null_fits_mean(self, has_offset: bool) -> bool:
        return True

    def gains(self, y: np.ndarray, moves: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves, sizes, own = self.link_scale(moves), self.link_scale(sizes), y.astype(np.intp)[:, None]
        return np.take_along_axis(moves, own, 1) - moves, np.take_along_axis(sizes, own, 1) + sizes

    def pulls(self, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        return (self.outcomes(y) * rivals.sum(axis=1, keepdims=True) - rivals)[:, -self.n_predictors :]

    def shaped(self, coef: np.ndarray) -> np.ndarray:
        return coef.reshape(self.n_predictors, -1).T

    def link_scale(self, eta: np.ndarray) -> np.ndarray:
        return eta if self.symmetric else np.pad(eta, ((0, 0), (1, 0)))

    def _relative(self, eta: np.ndarray) -> np.ndarray:
        """Classes x rows, less each row's largest."""
        full = np.zeros((self.n_classes, len(eta)), like=eta)
        full[-self.n_predictors :] = eta.reshape(len(eta), self.n_predictors).T
        full -= full.max(axis=0)
        return full

    def mean(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(self._relative(eta))
        return (odds / odds.sum(axis=0)).T

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return (mean[:, :, None] * (np.eye(self.n_classes) - mean[:, None, :]))[:, :, -self.n_predictors :]

    def jacobian_slope(self, eta: np.ndarray, speed: np.ndarray) -> np.ndarray:
        mean, moves = self.mean(eta), self.link_scale(speed)
        change = mean * (moves - (mean * moves).sum(axis=1, keepdims=True))
        slope = change[:, :, None] * (np.eye(self.n_classes) - mean[:, None, :]) - mean[:, :, None] * change[:, None, :]
        return slope[:, :, -self.n_predictors :]

    def mean_sql(self, runs: np.ndarray, predictor: Callable[[np.ndarray], str], sql: Sql) -> list[str]:
        """A class's probability is one over the sum of each class's odds against it."""
        runs = self.link_scale(runs.T).T
        rivals = (np.delete(runs, at, axis=0) - own for at, own in enumerate(runs))
        odds = ([f"EXP({sql.clamped(predictor(run), -690, 690)})" for run in others] for others in rivals)
        return [f"1 / {sql.total(['1', *against])}" for against in odds]


@dataclass(slots=True, eq=False)
class _Softmax(RowHessian):
    """diag(p) - p p', for the last `size` classes."""

    size: int
    probabilities: np.ndarray  # classes x rows

    def entry(self, a: int, b: int) -> np.ndarray:
        used = self.probabilities[-self.size :]
        return used[a] * ((a == b) - used[b])

    def curvature(self, block: Block) -> Curvature:
        """Each pair of classes adds X' diag(p_a p_b) X to both diagonal blocks, and takes it from the two others."""
        width, n_classes = block.design.layout.width, len(self.probabilities)
        if isinstance(block.y, np.ndarray) and plan.packs_pairs(n_classes, width, block.design.layout.n_sparse):
            matrix = -pair_grams(block, self.probabilities)
        else:
            matrix = np.zeros((n_classes, width, n_classes, width))
            for a, b in combinations(range(n_classes), 2):
                pair = block.design.gram(block.weighted(self.probabilities[a] * self.probabilities[b])).reduced()
                matrix[a, :, b] = matrix[b, :, a] = -pair
        every = np.arange(n_classes)
        matrix[every, :, every] = -matrix.sum(axis=2)
        return Dense(matrix[-self.size :, :, -self.size :].reshape(self.size * width, self.size * width))

    def times(self, moves: np.ndarray) -> np.ndarray:
        used = self.probabilities[-self.size :].T
        return used * (moves - np.einsum("nk,nk->n", moves, used)[:, None])
