"""Transforms that learn from the training data. Each learner makes a few passes, and returns a frozen function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.crossing import Crossing
from galton.formula.recoding import Recoding
from galton.formula.smooths.basis import Smooth
from galton.formula.splines import Spline
from galton.sources.source import Source
from galton.sources.statistics import Counted, extent, quantiles
from galton.tables.columns import Labels

MAX_DEGREE = 30
MAX_KNOTS = 300
MAX_BINS = 10_000
MAX_ALL_BINS = 100_000  # in one formula

Values = Source[Counted]  # the argument's values, without the missing ones


@dataclass(frozen=True)
class Affine:
    center: float
    scale: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.center) / self.scale


@dataclass(frozen=True)
class Polynomial:
    """p[k+1] = ((x - shifts[k]) p[k] - lags[k] p[k-1]) / scales[k], from p[0] = first."""

    first: float
    shifts: tuple[float, ...]
    lags: tuple[float, ...]
    scales: tuple[float, ...]

    @property
    def width(self) -> int:
        return len(self.shifts)

    def roots(self, degree: int) -> np.ndarray:
        """Of p[degree]: the eigenvalues of the recurrence's Jacobi matrix."""
        beside = np.sqrt(np.abs(self.lags[1:degree])) * np.sqrt(np.abs(self.scales[: degree - 1]))
        return np.linalg.eigvalsh(np.diag(self.shifts[:degree]) + np.diag(beside, -1))

    def sequence(self, x: np.ndarray) -> list[np.ndarray]:
        values = [np.zeros(len(x)), np.full(len(x), self.first)]
        for shift, lag, scale in zip(self.shifts, self.lags, self.scales, strict=True):
            values.append(((x - shift) * values[-1] - lag * values[-2]) / scale)
        return values[1:]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.array(self.sequence(x)[1:]).T


@dataclass(frozen=True)
class Bins:
    breaks: tuple[float, ...]
    labels: tuple[str, ...]
    right: bool
    include_lowest: bool

    def __call__(self, x: np.ndarray) -> Labels:
        codes = np.searchsorted(self.breaks, x, side="left" if self.right else "right") - 1
        if self.include_lowest:
            codes[x == self.breaks[0 if self.right else -1]] = 0 if self.right else len(self.labels) - 1
        codes[(codes >= len(self.labels)) | np.isnan(x)] = -1
        return Labels(codes, self.labels, declared=True)


Transform = Affine | Polynomial | Spline | Smooth | Bins | Crossing | Recoding


def _whole(value: Any, name: str, low: int, high: int) -> int:
    if not isinstance(value, int | float) or not low <= value <= high or value != int(value):
        raise FormulaError(f"{name} must be a whole number from {low} to {high:,}; got {value!r}")
    return int(value)


def _numbers(value: Any, name: str, most: int) -> list[float]:
    listed = value if isinstance(value, list) else [value]
    if len(listed) > most or not all(isinstance(item, int | float) and item == item for item in listed):
        raise FormulaError(f"{name} must be up to {most:,} numbers, such as c(20, 40, 60)")
    return sorted(map(float, listed))


def _present(values: Values) -> tuple[int, float, float]:
    count, low, high = extent(values)
    if not count:
        raise DataError("its argument is missing in every row")
    if max(-low, high) > 1e150:
        raise DataError("its argument is too large to square. Change its units")
    return count, low, high


def _varying(values: Values) -> tuple[int, float, float]:
    count, low, high = _present(values)
    if high - low < 1e-150:
        raise DataError("its argument doesn't vary")
    return count, low, high


def _number(value: Any, name: str) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise FormulaError(f"{name} must be TRUE, FALSE or a number")
    return float(value)


def learn_scale(values: Values, center: Any = True, scale: Any = True) -> Affine:
    count, low, _ = _varying(values) if scale is True else _present(values)
    if center is True:
        center = low + values.reduce(lambda some: some.total(some.x - low)) / count
    center = _number(center, "center")
    if scale is True:
        scale = np.sqrt(values.reduce(lambda some: some.total(np.square(some.x - center))) / (count - 1))
    return Affine(center, _number(scale, "scale") or 1.0)


def learn_center(values: Values) -> Affine:
    return learn_scale(values, scale=False)


def learn_poly(values: Values, degree: Any = 1, raw: Any = False) -> Polynomial:
    """Orthonormal on the training values, like R's, by the Stieltjes recurrence."""
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    if raw:
        return Polynomial(1.0, (0.0,) * degree, (0.0,) * degree, (1.0,) * degree)
    count, low, high = _varying(values)
    learnt = Polynomial(count**-0.5, (), (), ())
    for order in range(degree):
        shift = low + float(values.reduce(partial(_weighted_distance, learnt, low)))
        lags = (*learnt.lags, learnt.scales[-1] if order else 0.0)
        unscaled = Polynomial(learnt.first, (*learnt.shifts, shift), lags, (*learnt.scales, 1.0))
        scale = float(np.sqrt(values.reduce(partial(_squared_length, unscaled))))
        if scale < 1e-10 * (high - low) + 1e-15 * abs(low):
            raise DataError(f"its argument has only {order + 1} distinct values, so the degree must be below that")
        learnt = Polynomial(learnt.first, unscaled.shifts, lags, (*learnt.scales, scale))
    return learnt


def _weighted_distance(polynomial: Polynomial, origin: float, some: Counted) -> float:
    return some.total((some.x - origin) * np.square(polynomial.sequence(some.x)[-1]))


def _squared_length(polynomial: Polynomial, some: Counted) -> float:
    return some.total(np.square(polynomial.sequence(some.x)[-1]))


def learn_bs(
    values: Values,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    intercept: Any = False,
    boundary_knots: Any = None,
) -> Spline:
    degree = _whole(degree, "degree", 1, 10)
    return Spline(_knots(values, df, degree + bool(intercept), knots, boundary_knots), degree, False, bool(intercept))


def learn_ns(
    values: Values, df: Any = None, knots: Any = None, intercept: Any = False, boundary_knots: Any = None
) -> Spline:
    return Spline(_knots(values, df, 1 + bool(intercept), knots, boundary_knots), 3, True, bool(intercept))


def _knots(values: Values, df: Any, smallest_df: int, knots: Any, boundary: Any) -> tuple[float, ...]:
    ends = _varying(values)[1:] if boundary is None else _numbers(boundary, "boundary_knots", 2)
    if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise FormulaError("boundary_knots must be two different numbers")
    low, high = ends
    if knots is not None:
        interior = np.array(_numbers(knots, "knots", MAX_KNOTS))
        if ((interior <= low) | (interior >= high)).any():
            raise DataError(f"every knot must lie between the boundary knots, {low:g} and {high:g}")
        return (low, *interior.tolist(), high)
    count = 0 if df is None else _whole(df, "df", smallest_df, MAX_KNOTS) - smallest_df
    if not count:
        return low, high
    inside = values.map(lambda some: some.where((some.x >= low) & (some.x <= high)))
    if boundary is not None:
        _varying(inside)
    interior = quantiles(inside, np.arange(1, count + 1) / (count + 1))
    clear = interior[(interior > low) & (interior < high)]
    if not len(clear):
        raise DataError("so many values are tied that every knot falls on the boundary. Give knots=")
    # As R does since 4.3, move a knot that falls on the boundary an eighth of the way to the next.
    interior[interior == low], interior[interior == high] = low + (clear[0] - low) / 8, high - (high - clear[-1]) / 8
    return (low, *interior.tolist(), high)


def learn_cut(values: Values, breaks: Any, labels: Any = None, include_lowest: Any = False, right: Any = True) -> Bins:
    if isinstance(breaks, list):
        edges, digits = _numbers(breaks, "breaks", MAX_BINS), 15
    else:
        count, (_, low, high) = _whole(breaks, "the number of bins", 2, MAX_BINS), _varying(values)
        edges, digits = np.linspace(low, high, count + 1).tolist(), 3
        edges[0], edges[-1] = low - (high - low) / 1000, high + (high - low) / 1000
    if len(edges) < 2 or len(set(edges)) < len(edges):
        raise FormulaError("breaks must be two or more different numbers")
    if labels is None:
        labels = _interval_names(edges, digits, bool(right), bool(include_lowest))
    if not isinstance(labels, list) or not len(set(map(str, labels))) == len(labels) == len(edges) - 1:
        raise FormulaError(f"labels must be {len(edges) - 1} different names, one for each bin")
    return Bins(tuple(edges), tuple(map(str, labels)), bool(right), bool(include_lowest))


def learn_qcut(values: Values, bins: Any, labels: Any = None) -> Bins:
    """The outer bins are open, so that no new value falls outside them. Ties can leave fewer bins."""
    if isinstance(bins, list):
        shares = np.array([share for share in _numbers(bins, "the shares", MAX_BINS) if share not in (0, 1)])
    else:
        shares = np.linspace(0, 1, _whole(bins, "the number of bins", 2, MAX_BINS) + 1)[1:-1]
    if not len(shares) or not 0 < shares[0] <= shares[-1] < 1:
        raise FormulaError("give a number of bins, or shares between 0 and 1, such as c(0.1, 0.5, 0.9)")
    high = _varying(values)[2]
    edges = np.unique(np.minimum(quantiles(values, shares), np.nextafter(high, -np.inf)))

    def neighbours(some: Counted) -> np.ndarray:
        x = np.concatenate([[-np.inf], np.sort(some.x), [np.inf]])
        return np.array([x[(above := x.searchsorted(edges, "right")) - 1], -x[above]])

    below, above = np.max(values.gather(neighbours), axis=0).tolist()
    breaks = sorted({_roundest(low, -negated) for low, negated in zip(below, above, strict=True)})
    return learn_cut(values, [-math.inf, *breaks, math.inf], labels)


def _roundest(low: float, high: float) -> float:
    """A break that splits the rows as any from low to just under high would, and that its label can state exactly."""
    shortened = (float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (low, (low + high) / 2))
    return next(x for x in shortened if low <= x < high)


def _interval_names(edges: Sequence[float], digits: int, right: bool, include_lowest: bool) -> list[str]:
    while len(set(shown := [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges])) < len(edges):
        digits += 1
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(shown)]
    if include_lowest:
        closed = 0 if right else -1
        names[closed] = f"[{names[closed][1:-1]}]"
    return names


LEARNERS: dict[str, Callable[..., Transform]] = {
    "scale": learn_scale,
    "center": learn_center,
    "poly": learn_poly,
    "bs": learn_bs,
    "ns": learn_ns,
    "cut": learn_cut,
    "qcut": learn_qcut,
}
