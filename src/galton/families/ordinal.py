"""Ordered classes, by a cumulative link: P(y <= k) = F(threshold k - x'b)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from galton.errors import DataError
from galton.families.classes import Classes
from galton.families.family import Ancillary, Derivatives, Family, Information, JointDerivatives
from galton.families.links import CAUCHIT, CLOGLOG, LOGIT, PROBABILITY_LINKS, PROBIT, Link, Sql
from galton.linalg.block import Block

LARGEST_EXPONENT = 300.0
MOST_CLASSES = 200


class _Ends(NamedTuple):
    """For each row, of the interval between the two thresholds of its class."""

    loss: np.ndarray
    upper: np.ndarray  # the density at that end, over the interval's probability
    lower: np.ndarray
    upper_bend: Any = None  # that end's share of the loss's second derivative in the predictor
    lower_bend: Any = None


@dataclass(frozen=True, eq=False)
class Ordinal(Classes, Ancillary):
    """Solvers hold the first threshold at zero, and fit the design's intercept in its place, so that aliasing and
    centring work as for any model. The others are the ancillary values. A fitted model has them all, and no intercept.

    Standard errors come from the observed information, so that is what it gives when asked for the expected.
    """

    thresholds: tuple[float, ...] = (0.0,)
    observed_errors = True

    @property
    def n_classes(self) -> int:
        return len(self.thresholds) + 1

    @property
    def n_thresholds(self) -> int:
        return len(self.thresholds)

    @property
    def convex(self) -> bool:
        return self.link is not CAUCHIT

    def for_classes(self, n_classes: int) -> Family:
        if n_classes > MOST_CLASSES:
            raise DataError(
                f"The response has {n_classes:,} different values, and an ordinal model takes up to {MOST_CLASSES} "
                "classes. Group them with cut(), or model the response as a number."
            )
        return replace(self, thresholds=tuple(map(float, range(n_classes - 1))))

    def with_link(self, link: Link) -> Family:
        if link not in PROBABILITY_LINKS:
            raise DataError(f"An ordinal model's link is logit, probit, cloglog or cauchit, not {link.name}.")
        return replace(self, link=link)

    # The likelihood

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Class k lies between k and k + 1. Thresholds that are out of order are outside the domain."""
        bounds = np.array([-np.inf, *self.thresholds, np.inf])
        return bounds if (np.diff(bounds) > 0).all() else bounds * np.nan

    def _ends(self, classes: np.ndarray, eta: np.ndarray, information: Information) -> _Ends:
        largest = max(-eta.min(initial=0.0), eta.max(initial=0.0)) + np.abs(self.thresholds).max()
        if self.link is LOGIT and largest < LARGEST_EXPONENT:
            return self._logistic_ends(classes, eta, information)
        low, high = (
            (bounds := np.asarray(self._bounds, like=eta))[:-1].take(classes) - eta,
            bounds[1:].take(classes) - eta,
        )
        log_probability, log_lower, log_upper = self._interval(low, high)
        upper, lower = np.exp(log_upper - log_probability), np.exp(log_lower - log_probability)
        if not information:
            return _Ends(-log_probability, upper, lower)
        at_low, at_high = (self.link.log_slope_at(np.where(np.isinf(end), 0.0, end)) for end in (low, high))
        bends = upper * (upper - lower - at_high), lower * (lower - upper + at_low)
        if information == "larger" or (information == "positive" and not self.convex):
            floor = 0.01 * np.square(upper - lower)  # a far row barely pulls, and must not hold a step back
            bends = np.maximum(bends[0], floor), np.maximum(bends[1], floor)
        return _Ends(-log_probability, upper, lower, *bends)

    def _interval(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The logs of its probability, from whichever tail keeps the digits, and of the density at each end."""
        assert self.link.log_tails is not None
        (below_low, above_low, at_low), (below_high, above_high, at_high) = map(self.link.log_tails, (low, high))
        larger, smaller = np.where(low > 0, above_low, below_high), np.where(low > 0, above_high, below_low)
        return larger + np.log(-np.expm1(smaller - larger)), at_low, at_high

    def _logistic_ends(self, classes: np.ndarray, eta: np.ndarray, information: Information) -> _Ends:
        """F(high) - F(low) = F(high) F(-low) (1 - exp(low - high)), whose last factor is one for a whole class."""
        bounds, odds = np.asarray(self._bounds, like=eta), np.exp(eta)
        above, below = np.exp(-bounds[1:]).take(classes) * odds, np.exp(bounds[:-1]).take(classes) / odds
        narrowness = 1 / np.expm1(bounds[1:] - bounds[:-1])
        loss = np.log1p(above + below + above * below) + np.log1p(narrowness).take(classes)
        shared = narrowness.take(classes)
        not_above, not_below = 1 / (1 + above), 1 / (1 + below)
        above *= not_above
        below *= not_below
        bends = (above * not_above, below * not_below) if information else ()
        return _Ends(loss, above + shared, below + shared, *bends)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        ends = self._ends(y.astype(np.intp), eta, information)
        return ends.loss, ends.lower - ends.upper, information and ends.upper_bend + ends.lower_bend

    def _by_threshold(self, classes: np.ndarray, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """Rows x thresholds, with each row's two numbers at its own."""
        table = np.zeros((self.n_classes + 1, len(classes)), like=classes)
        places = classes * len(classes) + np.arange(len(classes), like=classes)
        table.ravel()[places], table[1:].ravel()[places] = lower, upper
        return table[1:-1].T

    def joint_derivatives(self, block: Block, eta: np.ndarray, information: Information) -> JointDerivatives:
        def by_class(values: np.ndarray) -> np.ndarray:
            return np.bincount(classes, block.weighted(values), self.n_classes)

        ends = self._ends(classes := block.y.astype(np.intp), eta, information)
        score, own_score = ends.lower - ends.upper, by_class(ends.upper)[1:-1] - by_class(ends.lower)[2:]
        if not information:
            return JointDerivatives(ends.loss, score, own_score)
        both = by_class(ends.upper * ends.lower)
        diagonal = (by_class(ends.upper_bend) + both)[:-1] + (by_class(ends.lower_bend) + both)[1:]
        own = np.diag(diagonal) - np.diag(both[1:-1], 1) - np.diag(both[1:-1], -1)
        across = self._by_threshold(classes, -ends.upper_bend, -ends.lower_bend)[:, 1:]
        return JointDerivatives(ends.loss, score, own_score, ends.upper_bend + ends.lower_bend, across, own[1:, 1:])

    def threshold_scores(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss, and rows x thresholds of scores."""
        ends = self._ends(classes := y.astype(np.intp), eta, None)
        return ends.loss, self._by_threshold(classes, ends.upper, -ends.lower)

    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        joint = self.joint_derivatives(block, eta, information)
        return self.threshold_scores(block.y, eta)[1][:, 1:], joint.across, joint.own_hessian

    # Estimating the thresholds

    @property
    def values(self) -> np.ndarray:
        return np.array(self.thresholds[1:])

    def with_values(self, values: np.ndarray) -> Ancillary:
        return replace(self, thresholds=(self.thresholds[0], *values.tolist()))

    @property
    def is_valid(self) -> bool:
        return not np.isnan(self._bounds[0])

    @property
    def pilot(self) -> Family | None:
        return None if self.convex else replace(self, link=LOGIT)

    def _null_thresholds(self, totals: np.ndarray) -> np.ndarray:
        return self.link.link(np.cumsum(totals)[:-1] / totals.sum())

    def intercepts(self, means: np.ndarray, typical: float) -> np.ndarray:
        return self.thresholds[0] - self._null_thresholds(means)[:1]

    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, ...]:
        return tuple(self.response_totals(block))

    def matching(self, *moments: float) -> Ancillary:
        thresholds = self._null_thresholds(np.array(moments))
        return self.with_values(self.thresholds[0] + thresholds[1:] - thresholds[0])

    def null_fits_mean(self, has_offset: bool) -> bool:
        return not has_offset

    def gains(self, y: np.ndarray, moves: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row rules out another class as its predictor draws away from that class's nearer threshold."""
        sides, nearer = self._rivals(y)
        own, size = (np.take_along_axis(np.pad(x[:, 1:], ((0, 0), (1, 0))), nearer, 1) for x in (moves, sizes))
        return sides * (own - moves[:, :1]), size + sizes[:, :1]

    def pulls(self, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        signed = self._rivals(y)[0] * rivals
        by_threshold = np.maximum(signed[:, 1:], 0) + np.minimum(signed[:, :-1], 0)
        return np.column_stack([-signed.sum(axis=1), by_threshold[:, 1:]])

    def _rivals(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sides = np.sign(np.arange(self.n_classes) - y[:, None])
        return sides, np.minimum(np.arange(self.n_classes) - (sides > 0), self.n_thresholds - 1)

    # From the solver's parameters to the model's

    def reported(self, coef: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        values = self.values if values is None else values
        return np.concatenate([-coef[:1], values - coef[:1], coef[1:]])

    def unreported(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, slopes = np.split(combinations, [self.n_thresholds], axis=1)
        return np.column_stack([-own.sum(axis=1), slopes]), own[:, 1:]

    def holding(self, coef: np.ndarray) -> Family:
        family = replace(self, thresholds=tuple(coef[: self.n_thresholds].tolist()))
        if not family.is_valid:
            raise DataError("The thresholds are too close for their size to be told apart. Centre the predictors.")
        return family

    # Predicting

    def _distances(self, eta: np.ndarray) -> np.ndarray:
        return self._bounds - eta.reshape(-1, 1)

    @np.errstate(all="ignore")
    def mean(self, eta: np.ndarray) -> np.ndarray:
        distances = self._distances(eta)
        return np.exp(self._interval(distances[:, :-1], distances[:, 1:])[0])

    def _spread(self, slopes: np.ndarray) -> np.ndarray:
        """Rows x classes x (the predictor, then the thresholds), from those of each cumulative probability."""
        steps = np.eye(self.n_classes, self.n_thresholds) - np.eye(self.n_classes, self.n_thresholds, -1)
        return np.concatenate([-(slopes @ steps.T)[:, :, None], slopes[:, None, :] * steps], axis=2)

    def jacobian(self, eta: np.ndarray) -> np.ndarray:
        return self._spread(self.link.derivative(self._distances(eta)[:, 1:-1]))

    def jacobian_slope(self, eta: np.ndarray, speed: np.ndarray) -> np.ndarray:
        distances = self._distances(eta)[:, 1:-1]
        return self._spread(-speed * self.link.derivative(distances) * self.link.log_slope_at(distances))

    def mean_sql(self, runs: np.ndarray, predictor: Callable[[np.ndarray], str], sql: Sql) -> list[str]:
        intercepts = np.eye(1, runs.shape[1])[0] * np.array(self.thresholds)[:, None]
        cumulative = [self.link.inverse_in(sql, f"(-{predictor(run)})") for run in runs[0] - intercepts]
        return [cumulative[0], *(f"({high}) - ({low})" for low, high in pairwise([*cumulative, "1"]))]

    # In words

    @property
    def title(self) -> str:
        return {LOGIT: "Ordinal logistic regression", PROBIT: "Ordinal probit regression"}.get(
            self.link, "Ordinal regression"
        )

    @property
    def ratio_name(self) -> str | None:
        """Of the odds of a higher class; or of the hazard of stopping at a class, which falls as x'b rises."""
        return {LOGIT: "Odds ratio", CLOGLOG: "Inverse hazard ratio"}.get(self.link)

    def threshold_names(self, classes: Sequence[Any]) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(classes)]
