"""Conditional logistic regression: which rows of a matched set are its cases, given how many are.

Its blocks hold whole sets, laid out as `Sets` says. Each set's own intercept cancels, and with it any absolute risk.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from galton.errors import DataError
from galton.families.family import Derivatives, Family, Information
from galton.families.links import Link, Sql
from galton.families.matched_sets import TINY, conditional
from galton.linalg.block import Block, one_in, stack
from galton.linalg.design import Design
from galton.linalg.sets import Sets, differences

NO_RISK = (
    "A conditional model compares rows within a set, so it gives odds ratios but no risk, mean or class. Use "
    'table(exponentiate=True) or contrasts(scale="odds_ratio"); or, to predict log odds that can be compared within '
    'a set, scale="link" (--scale link).'
)


class Conditional(Family):
    mean_range = attainable_ends = (0.0, 1.0)
    classifies = fixed_dispersion = canonical = True
    has_mean = False

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        """A set's loss is given to its first row."""
        losses, score, hessian = conditional(y, eta)
        loss = np.zeros(len(y))
        loss[hessian.sets.starts] = losses
        return loss, score, hessian if information else None

    def variance(self, mean: float) -> float:
        return mean * (1 - mean)

    def errors(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return conditional(y, eta)[1]

    def own_predictor(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return (1 - 2 * y) * self.link.link(self._missed(y, eta))

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        missed = self._missed(y, eta)
        return (2 * y - 1) * np.sqrt(missed / (1 - missed))

    def deviances(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """A set's is shared out as a Cox model's would be. With one case, the two are the same."""
        (losses, _, hessian), missed = conditional(y, eta), self._missed(y, eta)
        shares, sets = np.where(y == 1, np.maximum(-np.log1p(-missed) - missed, 0.0), missed), hessian.sets
        return shares * sets.spread(2 * losses / sets.sums(shares))

    def _missed(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's chance of the other outcome."""
        return np.abs(self.errors(y, eta)).clip(TINY, 1 - 1e-16)

    def with_link(self, link: Link) -> Family:
        raise DataError(f"A set's own intercept cancels only under the logit link, so strata() can't use {link.name}.")

    def outside_range(self, y: np.ndarray) -> np.ndarray:
        return (y != 0) & (y != 1)

    def requirement(self, value: object) -> str:
        return "be 1 for a case and 0 for a control."

    # A set is not to be split

    def thinned(self, blocks: Iterable[Block], stride: int) -> Iterator[Block]:
        pairs = ((block, Sets.of(block.y)) for block in blocks)
        if pieces := [block[sets.rows(one_in(stride, len(sets) // stride))] for block, sets in pairs]:
            yield stack(pieces)

    def independent(self, block: Block, scores: np.ndarray) -> tuple[Block, np.ndarray]:
        sets = Sets.of(block.y)
        return Block(sets.summed(block.design, scores[:, 0]), block.y[sets.starts]), np.ones((len(sets), 1))

    def unit_starts(self, y: np.ndarray) -> np.ndarray:
        return Sets.of(y).starts

    def against_rivals(self, y: np.ndarray, design: Design, direction: np.ndarray, settled: np.ndarray) -> Design:
        """A case must outdo its set's highest control, and a control stay under the lowest case."""
        sets, moves = Sets.of(y), np.where(settled[:, 0], -np.inf, (1 - 2 * y) * design.times(direction))
        highest, lowest = (sets.argmax(np.where(y == end, moves, -np.inf)) for end in (0, 1))
        return differences(design, np.arange(len(y)), np.where(y == 1, sets.spread(highest), sets.spread(lowest)))

    def summed_pulls(self, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """Over every pair of a case and a control."""
        sets, cases, controls = Sets.of(y), rivals[:, 0] * y, rivals[:, 0] * (1 - y)
        return (cases * sets.spread(sets.sums(controls)) - controls * sets.spread(sets.sums(cases)))[:, None]

    # No absolute risk

    def require_mean(self) -> None:
        raise DataError(NO_RISK)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        raise DataError(NO_RISK)

    jacobian = mean

    def mean_sql(self, runs: np.ndarray, predictor: Callable[[np.ndarray], str], sql: Sql) -> list[str]:
        raise DataError(NO_RISK)

    @property
    def title(self) -> str:
        return "Conditional logistic regression"
