"""Learn each smooth's knots and means, from the rows that the model is fitted on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from galton import plan
from galton.errors import DataError, FormulaError
from galton.formula.banded import bands_of
from galton.formula.encoding import Encoding
from galton.formula.exposure import usable_rows
from galton.formula.functions import constant
from galton.formula.levels import Levels
from galton.formula.smooths.basis import MOST_VARIABLES, Smooth
from galton.formula.smooths.terms import smooth_of
from galton.formula.syntax import Call, Node
from galton.formula.terms import Formula
from galton.formula.transforms import MAX_KNOTS
from galton.sources.source import Source
from galton.sources.statistics import Counted, quantiles
from galton.tables.columns import Chunk

MOST_COLUMNS = 2_000  # of a model with smooths, whose curvature is factorised hundreds of times
Values = tuple[dict[Node, np.ndarray], np.ndarray | None]  # the smooths' arguments, and each row's frequency


def unsmoothed(formula: Formula) -> Formula:
    """With each smooth's variables as terms in its place."""
    terms: list[tuple[Node, ...]] = []
    for term in formula.terms:
        terms += [(node,) for node in (*call.arguments, *term[1:])] if (call := smooth_of(term)) else [term]
    return replace(formula, terms=tuple(dict.fromkeys(terms)))


def with_smooths(formula: Formula, plain: Encoding, chunks: Source[Chunk]) -> Encoding:
    """`plain` encodes the `unsmoothed` formula."""
    requests = [(own, term[1:], _requests(own)) for term in formula.terms if (own := smooth_of(term))]
    for call in formula.smooths:
        if unfit := [node for node in call.arguments if plain.shapes[node] != 0]:
            raise DataError(f"In {call}, {unfit[0]} must be one column of numbers. For a curve by level, use by=.")
    arguments = list(dict.fromkeys(node for call in formula.smooths for node in call.arguments))
    values = chunks.map(partial(_values, plain, arguments)).cache()
    transforms, shapes = dict(plain.transforms), dict(plain.shapes)
    for call, by, asked in requests:
        if by and not isinstance(shapes[by[0]], Levels) and shapes[by[0]]:
            raise FormulaError(f"In {call}, by must be one column: a factor or a number.")
        knots = [request.placed(call, node, values) for request, node in zip(asked, call.arguments, strict=True)]
        smooth = Smooth.on(knots, [request.cyclic for request in asked])
        if not by or isinstance(shapes[by[0]], Levels):  # a curve that multiplies a number keeps its constant
            sums = values.reduce(partial(_sums, smooth, call))
            smooth = replace(smooth, means=tuple((sums[1:] / sums[0]).tolist()))
        transforms[str(call)], shapes[call] = smooth, smooth.width
    encoding = Encoding(formula, plain.inputs, transforms, {node: shapes[node] for node in formula.variables})
    if (width := sum(term.width for term in encoding.terms)) > MOST_COLUMNS:
        raise DataError(
            f"A model with smooths may have {MOST_COLUMNS:,} coefficients, and this has {width:,}. Lower k, or make "
            "a large factor random: (1 | group)."
        )
    return encoding


def _values(plain: Encoding, arguments: Sequence[Node], chunk: Chunk) -> Values:
    usable, _, counts = usable_rows(plain, chunk)
    rows = plain.rows(chunk, usable)
    return {node: rows.kept(rows.values[node]) for node in arguments}, None if counts is None else rows.kept(counts)


def _sums(smooth: Smooth, call: Call, values: Values) -> np.ndarray:
    xs = [values[0][node] for node in call.arguments]
    counts = np.ones(len(xs[0])) if values[1] is None else values[1]
    if plan.is_small(len(counts), smooth.width):
        return counts @ smooth(*xs)
    return bands_of(smooth, xs).transposed_times(counts) @ smooth.weights


@dataclass(frozen=True)
class _Request:
    """What a formula says of one variable's knots."""

    k: int | None
    usual: int
    cyclic: bool
    ends: Sequence[float] = ()
    knots: Sequence[float] = ()

    def placed(self, call: Call, node: Node, values: Source[Values]) -> tuple[float, ...]:
        if self.knots:
            return tuple(self.knots)
        count, find = _distinct(values.map(lambda some: self._wrapped(some[0][node])))
        if count < (self.k or 3 + self.cyclic):
            remedy = f"Use k={count}." if count >= 3 + self.cyclic else "Enter it as it is, or as a factor."
            raise DataError(f"In {call}, {node} has only {count} distinct value{'s' * (count != 1)}. {remedy}")
        knots = find(np.linspace(0, 1, self.k or min(self.usual, count)))
        if not np.diff(knots).min() > 1e-12 * (knots[-1] - knots[0]) or not 1e-150 < knots[-1] - knots[0] < 1e150:
            raise DataError(f"In {call}, {node} spans too many orders of magnitude. Smooth its logarithm.")
        return tuple(knots.tolist())

    def _wrapped(self, x: np.ndarray) -> np.ndarray:
        if not self.ends:
            return x
        low, high = self.ends
        return np.append(np.where((x < low) | (x > high), low + (x - low) % (high - low), x), self.ends)


def _distinct(values: Source[np.ndarray]) -> tuple[int, Callable[[np.ndarray], np.ndarray]]:
    """How many distinct values there are, and their quantile function."""
    if values.in_memory:
        ordered = np.sort(np.concatenate(list(values)))
        ordered = ordered if (new := ordered[1:] != ordered[:-1]).all() else ordered[np.append(True, new)]
        return len(ordered), lambda shares: _interpolated(ordered, shares * (len(ordered) - 1))
    n_parts = plan.shuffled_parts(values.reduce(len), plan.PART_ROWS * 8)
    piles = values.shuffle(partial(_dealt, n_parts), n_parts)
    distinct = piles.map(lambda pile: Counted(np.unique(np.concatenate(pile)))).cache()
    return distinct.reduce(lambda some: some.n), partial(quantiles, distinct)


def _interpolated(ordered: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    low, high = ordered[np.floor(ranks).astype(int)], ordered[np.ceil(ranks).astype(int)]
    return low + ranks % 1 * (high - low)


def _dealt(n_parts: int, x: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Equal values go to one part."""
    distinct = np.unique(x + 0.0)
    parts = (distinct.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) % np.uint64(n_parts)
    return ((part, distinct[parts == part]) for part in np.unique(parts).tolist())


def _requests(call: Call) -> list[_Request]:
    given, count = {key: constant(value, call) for key, value in call.keywords if key != "by"}, len(call.arguments)
    if unknown := given.keys() - {"k", "bs", "period", *["knots"] * (count == 1)}:
        raise FormulaError(
            f"In {call}, there is no setting {min(unknown)}. A smooth takes k, by, bs and period, and s() also knots."
        )

    def each(key: str, default: Any) -> list[Any]:
        if len(found := own if isinstance(own := given.get(key, default), list) else [own] * count) != count:
            raise FormulaError(f"In {call}, {key} takes one value, or one for each variable.")
        return found

    bases, ks = each("bs", "cc" if "period" in given and count == 1 else "cr"), each("k", None)
    if not all(basis in ("cr", "cc") for basis in bases):
        instead = " For a curve that only rises or falls, use monotone." * ("mpi" in bases or "mpd" in bases)
        raise FormulaError(f"In {call}, bs is 'cr' for a cubic regression spline, or 'cc' for a cyclic one.{instead}")
    cyclic, usual = [basis == "cc" for basis in bases], 10 if count == 1 else 5
    for k, closed in zip(ks, cyclic, strict=True):
        if k is not None and k not in range(3 + closed, MAX_KNOTS + 1):
            raise FormulaError(f"In {call}, k must be a whole number from {3 + closed} to {MAX_KNOTS}.")
    if math.prod(k or usual for k in ks) > MOST_COLUMNS or count > MOST_VARIABLES:
        raise FormulaError(
            f"{call} passes the limit of {MOST_COLUMNS:,} columns or {MOST_VARIABLES} variables. Lower k."
        )
    knots, periods = _given_knots(call, given, cyclic[0]), iter(_periods(call, given, sum(cyclic)))
    pairs = zip(ks, cyclic, strict=True)
    return [_Request(k and int(k), usual, closed, next(periods, ()) if closed else (), knots) for k, closed in pairs]


def _is_rising(values: Any) -> bool:
    numbers = isinstance(values, list) and all(isinstance(x, int | float) and abs(x) < 1e150 for x in values)
    return numbers and bool((np.diff(values) > 0).all())


def _given_knots(call: Call, given: dict[str, Any], cyclic: bool) -> list[float]:
    if (knots := given.get("knots")) is None:
        return []
    if not _is_rising(knots) or not 3 + cyclic <= len(knots) <= MAX_KNOTS or given.keys() & {"k", "period"}:
        raise FormulaError(
            f"In {call}, knots lists {3 + cyclic} to {MAX_KNOTS} rising numbers, ends included, in place of k and "
            "period. For only the ends of a cycle, write period=c(0, 24)."
        )
    return list(map(float, knots))


def _periods(call: Call, given: dict[str, Any], n_cyclic: int) -> list[list[float]]:
    if (period := given.get("period")) is None:
        return []
    ends = period if isinstance(period, list) else [0, period]
    pairs = [ends[at : at + 2] for at in range(0, len(ends), 2)]
    if len(ends) != 2 * n_cyclic or not all(map(_is_rising, pairs)):
        raise FormulaError(f"In {call}, period gives the two ends of each cycle (bs='cc'), as in period=c(0, 24).")
    return pairs
