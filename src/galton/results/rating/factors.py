"""A tariff's rating factors: for each of a model's columns, the levels or values that its table lists."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.formula.crossing import Crossing
from galton.formula.encoding import Encoding
from galton.formula.functions import FACTORS, constant, evaluate, function_name
from galton.formula.levels import MISSING, MISSING_LEVEL, UNSEEN, Levels, as_labels
from galton.formula.recoding import Recoding
from galton.formula.syntax import Call, Chain, Name, Node, children, column_names, label, walk
from galton.formula.transforms import Bins
from galton.inference.axes import as_shown, as_value, is_test, own_factor
from galton.model.model import Model
from galton.model.ranges import Ranges
from galton.present.ordering import shown_order
from galton.tables import Chunk, Column, Labels, Level, Numbers
from galton.tables.columns import plain_level

OTHER = "(other)"
INTERVAL = re.compile(r"[(\[][^,]+,[^,]+[)\]]")
MOST_WHOLE, STEPS = 120, 20  # whole numbers are listed one by one up to the first; others in about so many steps
Use = tuple[Encoding, Node]


@dataclass(frozen=True, eq=False)
class Factor:
    """A column's own levels. Subclasses are its values, and its bands."""

    column: str
    node: Node  # whose values these are
    values: tuple[Level, ...]
    base: int = 0
    other: int = UNSEEN  # the level that stands for all those not listed

    @property
    def name(self) -> str:
        return self.column

    @property
    def labels(self) -> tuple[Level, ...]:
        return self.values

    @cached_property
    def levels(self) -> Levels:
        return Levels(self.values)

    def filled(self, codes: np.ndarray) -> Column:
        return Labels(np.where(codes == self.levels.code(MISSING_LEVEL), MISSING, codes), self.values)

    def codes(self, chunk: Chunk) -> np.ndarray:
        """Where each row belongs; negative for nowhere."""
        codes = self.levels.codes(as_labels(evaluate(self.node, chunk, {})))
        return np.select([codes == MISSING, codes == UNSEEN], [self.levels.code(MISSING_LEVEL), self.other], codes)

    def find(self, value: Any) -> int:
        if (code := self.levels.code(value) if isinstance(value, Level) else UNSEEN) < 0:
            listed = ", ".join(map(repr, self.values[:8])) + ", …" * (len(self.values) > 8)
            raise DataError(f"{value!r} is not a level of {self.name}, which has {listed}.")
        return code


@dataclass(frozen=True, eq=False)
class Values(Factor):
    """In rising order, and NaN last if missing values are rated. A row belongs to the nearest."""

    kind: str = "number"

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.array(self.values, float)

    @property
    def labels(self) -> tuple[Level, ...]:
        present = tuple(value for value in self.values if value == value)
        return (as_shown(present, self.kind) or present) + (MISSING_LEVEL,) * (len(self.values) - len(present))

    def filled(self, codes: np.ndarray) -> Column:
        return Numbers(self.numbers[codes])

    def codes(self, chunk: Chunk) -> np.ndarray:
        x, present = evaluate(self.node, chunk, {}), self.numbers[~np.isnan(self.numbers)]
        return np.where(np.isnan(x), len(present), np.searchsorted((present[1:] + present[:-1]) / 2, x))


@dataclass(frozen=True, eq=False)
class Bands(Factor):
    """The levels of a cut() or a test, which is all that the model knows of a number, or of several as in a ratio."""

    encoding: Encoding | None = None
    places: tuple[int, ...] = ()  # of the values, among the model's levels

    @property
    def name(self) -> str:
        inner = self.node
        while isinstance(inner, Call) and function_name(inner) in (*FACTORS, "cut", "qcut", "lump", "merge"):
            inner = inner.arguments[0]
        return label(inner)

    @cached_property
    def intervals(self) -> dict[Level, str]:
        """Of the bins, by their names in the model, which may be rounded or be words. Dates name theirs exactly."""
        assert self.encoding is not None
        learnt = (self.encoding.transforms.get(str(node)) for node in walk(self.node))
        bins = next((each for each in learnt if isinstance(each, Bins)), None)
        if bins is None or self.encoding.inputs[self.column] == "date":
            return {}
        return dict(zip(bins.labels, _exact_intervals(bins), strict=True))

    @property
    def labels(self) -> tuple[Level, ...]:
        rounded = {name: exact for name, exact in self.intervals.items() if INTERVAL.fullmatch(str(name))}
        return tuple(rounded.get(value, value) for value in self.values)

    @property
    def legend(self) -> str:
        """For the bins whose ends the table doesn't show."""
        shown = " ".join(map(str, self.labels))
        hidden = [f"{name} is {exact}" for name, exact in self.intervals.items() if exact not in shown]
        return f"In {self.name}, {'; '.join(hidden)}." * bool(hidden)

    def find(self, value: Any) -> int:
        """A band, by its name or by a value within it."""
        if isinstance(value, str) and value in self.labels:
            return self.labels.index(value)
        if self.intervals and self.name == self.column and isinstance(value, int | float) and value not in self.values:
            [code] = self.codes(Chunk({self.column: Numbers(np.array([value], float))}, 1))
            if code >= 0:
                return int(code)
        return super().find(value)

    def filled(self, codes: np.ndarray) -> Column:
        return Numbers(np.full(len(codes), np.nan))

    def codes(self, chunk: Chunk) -> np.ndarray:
        assert self.encoding is not None
        return self.levels.codes(as_labels(evaluate(self.node, chunk, self.encoding.transforms)))


def _exact_intervals(bins: Bins) -> list[str]:
    ends = [repr(float(edge)).removesuffix(".0").replace("inf", "Inf") for edge in bins.breaks]
    opens, closes = ([mark] * len(bins.labels) for mark in ("(]" if bins.right else "[)"))
    if bins.include_lowest:
        opens[0], closes[-1] = "[]"
    return [f"{opens[at]}{low},{high}{closes[at]}" for at, (low, high) in enumerate(pairwise(ends))]


def rating_factors(model: Model, at: Any, base: Any) -> dict[str, Factor]:
    """By column, in the formula's order. Columns that are banded together share their factor."""
    uses: dict[str, list[Use]] = {}
    for encoding in (model.predictors.encoding, *(part for each in model.groups for part in each.groups.parts)):
        for variable in encoding.shapes:
            for name in column_names(variable):
                uses.setdefault(name, []).append((encoding, variable))
    chosen, bases, kinds = _by_column(at, "at", uses), _by_column(base, "base", uses), model.inputs
    factors: dict[str, Factor] = {}
    for name, own in uses.items():
        if len(wanted := bases.get(name, [])) > 1:
            raise OptionError(f"base gives {name} one value, not {len(wanted):,}.")
        if name in factors:
            continue
        if together := _banded_together(own, uses, kinds, [*chosen, *bases]):
            factors |= dict.fromkeys(column_names(together.node), together)
            continue
        if kinds[name] in ("text", "label"):
            factor = _of_levels(name, own, chosen.get(name))
        elif name in chosen or len(column_names(own[0][1])) > 1 or not (factor := _of_bands(name, own)):  # type: ignore[assignment]
            factors[name] = _of_values(model, name, own, chosen.get(name), wanted)
            continue
        factors[name] = replace(factor, base=factor.find(wanted[0])) if wanted else factor
    return factors


def _by_column(given: Any, option: str, known: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(given, Mapping | None):
        raise OptionError(f'{option} is a dict from columns to values, such as {{"age": 40}}; got {given!r}.')
    found = {}
    for name, values in (given or {}).items():
        if name not in known:
            listed = ", ".join(list(known)[:12]) or "none"
            raise OptionError(
                f"{option} names {name!r}, which is not among the columns of the model's terms: {listed}."
            )
        several = isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "shape", 1) != ()
        found[name] = [
            each.item() if isinstance(each, np.generic) else each for each in (values if several else [values])
        ]
        if not found[name]:
            raise OptionError(f"{option} gives no value for {name}.")
    return found


def _banded_together(
    own: Sequence[Use], uses: Mapping[str, Sequence[Use]], kinds: Mapping[str, str], asked: Sequence[str]
) -> Bands | None:
    """Numbers that the model reads only through one set of bands, such as cut(loan / value, 4)."""
    encoding, node = own[0]
    names, learnt = column_names(node), [encoding.transforms.get(str(part)) for part in walk(node)]
    if len(names) < 2 or any(kinds[name] != "number" or name in asked for name in names):
        return None
    if any(isinstance(each, Crossing) for each in learnt):
        return None
    return _of_bands(names[0], [use for name in names for use in uses[name]])


def _of_bands(name: str, uses: Sequence[Use]) -> Bands | None:
    (encoding, node), *others = uses
    shape = encoding.shapes[node]
    if any(other != node for _, other in others):
        return None
    if not isinstance(shape, Levels):
        return Bands(name, node, (False, True), encoding=encoding, places=(0, 1)) if is_test(node) else None
    order = shown_order(shape.values)
    values = tuple(shape.values[at] for at in order)
    return Bands(name, node, values, order.index(0), encoding=encoding, places=tuple(order))


def _of_levels(name: str, uses: Sequence[Use], chosen: list[Any] | None) -> Factor:
    """A merged level is listed under each of its names, so that the table can be looked up with the data's own."""
    values, other = _known_levels(name, uses)
    if chosen is None and not values:
        raise DataError(f"The model doesn't know the levels of {name}. List them, as in at={{{name!r}: ['a', 'b']}}.")
    lowered = any(f"lower({Name(name)})" in str(node) for _, node in uses) and all(v == str(v).lower() for v in values)
    node = Call("lower", (Name(name),)) if lowered else Name(name)
    factor = Factor(name, node, tuple(dict.fromkeys([*values, *[other] * (other is not None)])))  # type: ignore[list-item]
    if chosen is not None:
        open_ended = other is not None or not values
        factor = Factor(name, node, tuple(dict.fromkeys(v if open_ended else values[factor.find(v)] for v in chosen)))
    chunk = Chunk({name: factor.filled(np.arange(len(factor.values)))}, len(factor.values))
    codes = (
        shape.codes(as_labels(evaluate(variable, chunk, encoding.transforms)))
        for encoding, variable in uses
        if isinstance(shape := encoding.shapes[variable], Levels) and column_names(variable) == [name]
    )
    base = factor.values[int((next(codes, np.zeros(1)) == 0).argmax())]
    shown = tuple(factor.values[at] for at in shown_order(factor.values)) if chosen is None else factor.values
    return Factor(name, node, shown, shown.index(base), shown.index(other) if other in shown else UNSEEN)


def _known_levels(name: str, uses: Sequence[Use]) -> tuple[list[Level], Level | None]:
    """Those that the model tells apart, and what it calls the rest if it rates them too."""
    values: list[Level] = []
    other: Level | None = OTHER
    for encoding, variable in uses:
        shape = encoding.shapes[variable]
        if isinstance(shape, Levels) and own_factor(variable, name):
            return list(shape.values), None
        for node in walk(variable):
            learnt = encoding.transforms.get(str(node))
            if isinstance(learnt, Crossing):
                for part, levels in zip(children(node), learnt.parts, strict=False):
                    if own_factor(part, name):
                        return list(levels), None
            elif isinstance(learnt, Recoding) and own_factor(children(node)[0], name):
                values, other = [*values, *learnt.old], other and learnt.other
            elif isinstance(node, Chain) and column_names(node) == [name] and node.rest[0][0] in ("==", "!=", "%in%"):
                for fixed in (constant(part, node) for part in children(node) if not column_names(part)):
                    values += fixed if isinstance(fixed, list) else [fixed]
        values += [MISSING_LEVEL] * (isinstance(shape, Levels) and _rates_missing(name, encoding, variable, shape))
    return list(dict.fromkeys(values)), other if values else None


def _rates_missing(name: str, encoding: Encoding, variable: Node, shape: Levels) -> bool:
    """As a level of its own, or lumped with others."""
    if name not in encoding.formula.optional or column_names(variable) != [name]:
        return MISSING_LEVEL in shape.values
    blank = Chunk({name: Labels(np.array([MISSING]), ())}, 1)
    return bool(shape.codes(as_labels(evaluate(variable, blank, encoding.transforms)))[0] >= 0)


def _of_values(model: Model, name: str, uses: Sequence[Use], chosen: list[Any] | None, wanted: list[Any]) -> Values:
    """The base is the value that was asked for, or the one nearest the training mean."""
    kind, ranges, shapes = model.inputs[name], model.ranges, [(node, each.shapes[node]) for each, node in uses]
    factors = [(node, shape.values) for node, shape in shapes if isinstance(shape, Levels)]
    own = next((list(levels) for node, levels in factors if own_factor(node, name)), None)
    at = list(ranges.names).index(name) if ranges and name in ranges.names else None
    if chosen is not None:
        values = [as_value(name, value, kind) for value in chosen]
    elif own or kind == "boolean":
        values = [value for value in own or (0, 1) if value != MISSING_LEVEL]
    elif ranges and at is not None:
        values = list(map(plain_level, _grid(ranges, at, kind == "date")))
    else:
        raise DataError(f"The model doesn't know the range of {name}. Choose values, as in at={{{name!r}: [1, 2]}}.")
    centre = as_value(name, wanted[0], kind) if wanted else ranges.mean[at] if ranges and at is not None else values[0]
    values = sorted({*values, *[centre] * bool(wanted)})
    base = int(np.abs(np.array(values, float) - float(centre)).argmin())
    optional = name in uses[0][0].formula.optional and all(MISSING_LEVEL in levels for _, levels in factors)
    return Values(name, Name(name), (*values, *[np.nan] * optional), base, kind=kind)


def _grid(ranges: Ranges, at: int, dated: bool) -> list[float]:
    """Round values from one end of the training range to the other: 1, 2, 5, 10 along a long tail."""
    low, high, mean, sd = (float(figure[at]) for figure in (ranges.low, ranges.high, ranges.mean, ranges.sd))
    if low == high or (ranges.whole[at] and high - low <= MOST_WHOLE):
        return np.arange(low, high + 0.5).tolist() or [low]
    step = _round_numbers(max((high - low) / STEPS, bool(ranges.whole[at] or dated)))[-1]
    inside = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    if low >= 0 and high - low > 10 * (mean - low) and high - mean > 6 * sd and not dated:
        inside = np.array(_round_numbers(high, max(low, mean / 100, bool(ranges.whole[at]))))
    return sorted({low, high, *(float(f"{value:.12g}") for value in inside if low < value < high)})


def _round_numbers(most: float, least: float | None = None) -> list[float]:
    powers = np.arange(np.floor(np.log10(least or most)) - 1, np.floor(np.log10(most)) + 1)
    values = np.outer(10.0**powers, [1, 2, 5]).ravel()
    return values[(values <= most) & (values >= (least or 0))].tolist()
