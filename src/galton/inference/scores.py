"""How well predictions match responses, as sums that merge across blocks of rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from galton.families.family import Family
from galton.families.special import x_log_x


@dataclass(frozen=True, eq=False)
class Ranking:
    """The weight of events and of other rows at each distinct predicted probability, from the lowest up."""

    probability: np.ndarray
    events: np.ndarray
    others: np.ndarray

    @staticmethod
    def of(probability: np.ndarray, events: np.ndarray, others: np.ndarray) -> Ranking:
        distinct, places = np.unique(probability, return_inverse=True)
        return Ranking(distinct, np.bincount(places, events), np.bincount(places, others))

    @staticmethod
    def joined(parts: Sequence[Ranking]) -> Ranking:
        fields = zip(*((part.probability, part.events, part.others) for part in parts), strict=True)
        return parts[0] if len(parts) == 1 else Ranking.of(*map(np.concatenate, fields))

    def tied(self) -> Ranking:
        """Equal rows' probabilities may differ in the last bit with their place in a block. They tie all the same."""
        p = self.probability
        places = tie_groups(p, p, np.minimum(p, 1 - p) + 2e-4 * p)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        return Ranking(p[starts], np.bincount(places, self.events), np.bincount(places, self.others))

    @property
    def ks(self) -> float:
        """Kolmogorov and Smirnov's: the widest gap between the two classes' distributions."""
        events, others = self.from_the_top()
        return float(np.abs(events / events[-1] - others / others[-1]).max()) if events[-1] * others[-1] else math.nan

    @property
    def auc(self) -> float:
        """The chance that an event outranks another row, a tie counting half."""
        pairs = self.events.sum() * self.others.sum()
        return float(self.events @ (np.cumsum(self.others) - self.others / 2) / pairs) if pairs else math.nan

    @property
    def auc_se(self) -> float:
        """DeLong's, from the share of the other class that each row outranks. The weights must be counts of rows."""
        variance, auc = 0.0, self.auc
        for own, other, mean in ((self.events, self.others, auc), (self.others, self.events, 1 - auc)):
            if (count := own.sum()) < 2 or math.isnan(auc):
                return math.nan
            variance += own @ np.square((np.cumsum(other) - other / 2) / other.sum() - mean) / (count * (count - 1))
        return math.sqrt(variance)

    def from_the_top(self) -> tuple[np.ndarray, np.ndarray]:
        """The events and other rows above each threshold, from none of them to all."""
        return np.r_[0.0, np.cumsum(self.events[::-1])], np.r_[0.0, np.cumsum(self.others[::-1])]

    def calibration(self, n_groups: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean probability, the share of events, and the weight, in groups of about equal weight."""
        weight = self.events + self.others
        groups = equal_groups(weight, n_groups)
        total = np.bincount(groups, weight)
        return np.bincount(groups, weight * self.probability) / total, np.bincount(groups, self.events) / total, total


def equal_groups(weight: np.ndarray, n_groups: int) -> np.ndarray:
    """Cut a sequence into runs of about equal weight, numbered from zero."""
    middles = (np.cumsum(weight) - weight / 2) / weight.sum()
    places = (middles * n_groups + 1e-9).astype(int)  # so that a sum's rounding doesn't decide at a boundary
    return np.unique(places.clip(max=n_groups - 1), return_inverse=True)[1]


def tie_groups(low: np.ndarray, high: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Number some rising ranges from zero, alike where the gap between them is rounding in a value of that size."""
    return np.r_[0, np.cumsum(low[1:] - high[:-1] > 1e-12 * size[1:])]


def rankings(observed: np.ndarray, probability: np.ndarray, weights: np.ndarray) -> list[Ranking]:
    """One for the event, or one for each of a multinomial's classes against the rest."""
    columns = zip(np.atleast_2d(observed.T), np.atleast_2d(probability.T), strict=True)
    return [Ranking.of(p, weights * y, weights * (1 - y)) for y, p in columns]


@dataclass(frozen=True)
class Errors:
    """Sums for a regression."""

    n_rows: int
    weight: float
    deviance: float
    squared: float
    absolute: float
    mean: float
    spread: float  # squares about the mean

    @staticmethod
    def of(family: Family, y: np.ndarray, eta: np.ndarray, weights: np.ndarray) -> Errors:
        error, weight = y - family.mean(eta), weights.sum()
        mean = y[0] + weights @ (y - y[0]) / weight  # exact for a constant response
        deviance, spread = weights @ family.deviances(y, eta), weights @ np.square(y - mean)
        return Errors(len(y), weight, deviance, weights @ np.square(error), weights @ np.abs(error), mean, spread)

    def __add__(self, other: Errors) -> Errors:
        weight, shift = self.weight + other.weight, other.mean - self.mean
        return Errors(
            self.n_rows + other.n_rows,
            weight,
            self.deviance + other.deviance,
            self.squared + other.squared,
            self.absolute + other.absolute,
            self.mean + shift * other.weight / weight,
            self.spread + other.spread + shift * shift * self.weight * other.weight / weight,
        )

    def scores(self) -> dict[str, float]:
        return {
            "deviance": float(self.deviance),
            "rmse": math.sqrt(self.squared / self.weight),
            "mae": float(self.absolute / self.weight),
            "r_squared": float(1 - self.squared / self.spread) if self.spread > 0 else math.nan,
        }


@dataclass(frozen=True, eq=False)
class Hits:
    """Sums for a classifier. A proportion counts as its share of each class."""

    n_rows: int
    deviance: float
    entropy: float  # the log loss that even a perfect fit to proportions has
    confusion: np.ndarray  # actual x predicted
    ranked: list[list[Ranking]]  # for each block

    @staticmethod
    def of(family: Family, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, threshold: float) -> Hits:
        observed, mean = family.outcomes(y), family.mean(eta)
        shares = observed if mean.ndim == 2 else np.column_stack([1 - y, y])
        predicted = mean.argmax(axis=1) if mean.ndim == 2 else (mean > threshold).astype(np.intp)
        confusion = np.array([np.bincount(predicted, weights * share, shares.shape[1]) for share in shares.T])
        entropy = -weights @ x_log_x(shares).sum(axis=1)
        return Hits(len(y), weights @ family.deviances(y, eta), entropy, confusion, [rankings(observed, mean, weights)])

    def __add__(self, other: Hits) -> Hits:
        return Hits(
            self.n_rows + other.n_rows,
            self.deviance + other.deviance,
            self.entropy + other.entropy,
            self.confusion + other.confusion,
            self.ranked + other.ranked,
        )

    def scores(self) -> dict[str, float]:
        weight = self.confusion.sum()
        return {
            "deviance": float(self.deviance),
            "log_loss": float((self.deviance / 2 + self.entropy) / weight),
            "accuracy": float(self.confusion.trace() / weight),
        }

    def rankings(self) -> list[Ranking]:
        return [Ranking.joined(parts).tied() for parts in zip(*self.ranked, strict=True)]


def mean_auc(ranked: Sequence[Ranking]) -> float:
    """Over the classes that the rows hold; NaN if they hold only one."""
    areas = [area for ranking in ranked if not math.isnan(area := ranking.auc)]
    return sum(areas) / len(areas) if areas else math.nan
