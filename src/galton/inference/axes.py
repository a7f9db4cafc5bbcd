"""What users mean by a variable, `by` and `at`: which columns, at which values."""

from __future__ import annotations

import datetime
import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.formula.encoding import Encoding
from galton.formula.functions import FACTORS, function_name
from galton.formula.levels import ANSWERS, Levels, as_labels, in_order
from galton.formula.syntax import Call, Chain, Name, Node, Unary, column_names, compact, label
from galton.inference.populations import Axis, Pairs, Scenarios, cells_of, n_settings, random_keys, require_settable
from galton.linalg.block import Block
from galton.tables.columns import Chunk, Labels, Level, plain_level

FEW_NUMBERS = 12  # a number with more values than this has no natural levels
MOST_SCENARIOS = 10_000  # each costs as much as a pass


def own_factor(node: Node, column: str) -> bool:
    """Whether the node's levels are values of the column itself."""
    while isinstance(node, Call) and function_name(node) in (*FACTORS, "lower"):
        node = node.arguments[0]
    return node == Name(column)


def is_test(node: Node) -> bool:
    inner = node.arguments[0] if isinstance(node, Call) and node.function in ("I", "as.numeric", "as.integer") else None
    if isinstance(inner, Unary):
        return inner.operator == "!"
    return isinstance(inner, Chain) and (inner.precedence <= 4 or inner.rest[0][0] == "%in%")


def values_fitted(name: str, pair: tuple[Chunk, Block], most: int | None = None) -> set[Level]:
    """Of numbers, it is enough to know that there are more than `most`."""
    column, kept = pair[0].columns[name], pair[1].kept
    column = column if kept is None else column[kept]
    if isinstance(column, Labels):
        return {column.levels[code] for code in np.unique(column.codes).tolist() if code >= 0}
    found = np.unique(column.values[:1000])
    if (most is None or len(found) <= most) and not np.isin(column.values, found).all():
        found = np.unique(column.values)
    return set(as_labels(found if most is None else found[: most + 1]).levels)


def names_in(given: str | Sequence[str] | None, option: str) -> list[str]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise OptionError(f"{option} names a column, or is a list of names; got {given!r}.")
    return names  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class Axes:
    encoding: Encoding
    pairs: Pairs

    def scenarios(self, by: str | Sequence[str] | None, at: Any, varied: Sequence[Axis] = ()) -> Scenarios:
        """A column in both `by` and `at` is set. One among `varied` is no part of the scenarios."""
        chosen = self.chosen(at)
        groups = tuple(dict.fromkeys(self.axis(name, chosen, grouping=True) for name in names_in(by, "by")))
        for axis in set(groups) & set(varied):
            raise OptionError(f"{axis.name} is the variable, so it can't be in by too.")
        groups = tuple(axis for axis in groups if axis not in chosen.values())
        settings = tuple(axis for axis in chosen.values() if axis not in varied)
        if (count := n_settings([*groups, *settings, *varied])) > MOST_SCENARIOS:
            raise DataError(f"That makes {count:,} combinations, over the limit of {MOST_SCENARIOS:,}. Choose with at.")
        cells, encoding = set(range(n_settings(groups))), self.encoding
        if len(groups) > 1:
            cells = self.pairs.reduce(lambda pair: set(np.unique(cells_of(encoding, groups, *pair))), operator.ior)
        return Scenarios(encoding, groups, settings, tuple(sorted(cells)))

    def chosen(self, at: Any) -> dict[str, Axis]:
        """By the columns' names."""
        if not isinstance(at, Mapping | None):
            raise OptionError(f'at is a dict from columns to values, such as {{"age": [40, 60]}}; got {at!r}.')
        given = {self.column(str(name)): values for name, values in (at or {}).items()}
        return {name: self._at(name, values) for name, values in given.items()}

    def axis(self, name: str, chosen: Mapping[str, Axis], grouping: bool = False) -> Axis:
        """At its chosen values, or else at all of them."""
        column = self.column(name, grouping)
        axis = chosen.get(column) or self.factor(column, grouping) or self.observed(column, FEW_NUMBERS)
        if axis is None:
            raise DataError(
                f"{column} is a number with many values. Choose some, as in at={{{column!r}: [1, 2]}} "
                f"(--at {column}=1,2), or make it a factor with C() or cut()."
            )
        return axis

    def column(self, name: str, grouping: bool = False) -> str:
        """Also found from a term that reads one column, such as C(dose). Rows can be grouped by their clusters too."""
        known = list(self.encoding.inputs)
        if grouping:
            known += [column for node in self.encoding.formula.clusters for column in column_names(node)]
            known += self.encoding.formula.absorbed_among([name]) + random_keys(self.encoding, [name])
        terms = {compact(label(node)): list(column_names(node)) for node in self.encoding.shapes}
        found = [name] if name in known else terms.get(compact(name), [])
        if len(found) != 1:
            require_settable(self.encoding, [name])
            listed = ", ".join(known[:12]) + (", …" if len(known) > 12 else "")
            raise DataError(f"{name!r} is not among the model's predictors, which are {listed or 'none'}.")
        return found[0]

    def factor(self, column: str, grouping: bool = False) -> Axis | None:
        """The column's own levels; or its bands or test, if the model knows nothing else of it or they group rows."""
        shapes, users = self.encoding.shapes, [*self.encoding.shapes, *self.encoding.formula.offsets]
        users = [node for node in users if column in column_names(node)]
        factors = [(node, shape.values) for node in users if isinstance(shape := shapes.get(node), Levels)]
        tests = [node for node in users if node in shapes and is_test(node) and column_names(node) == [column]]
        if len(users) == len(tests) == 1 and self.encoding.inputs[column] != "text":
            return Axis(label(tests[0]), None, tests[0], (False, True))
        for node, values in factors:
            if len(users) == 1 and len(column_names(node)) == 1:
                return Axis(column, None, node, values)
            if own_factor(node, column):
                return Axis(column, column, node, values)
        bands = (Axis(column, None, node, values) for node, values in factors if len(column_names(node)) == 1)
        return next(bands, None) if grouping else None

    def observed(self, column: str, most: int) -> Axis | None:
        """None for a number with more than `most` values."""
        values = tuple(in_order(self.pairs.reduce(partial(values_fitted, column, most=most), operator.ior)))
        kind = self.encoding.inputs.get(column)
        if kind in ("number", "date") and len(values) > most:
            return None
        return Axis(column, column, Name(column), values, as_shown(values, kind))

    def _at(self, column: str, given: Any) -> Axis:
        several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "shape", None) != ()
        values = [each.item() if isinstance(each, np.generic) else each for each in (given if several else [given])]
        if not values:
            raise OptionError(f"at gives no value for {column}.")
        kind, factor = self.encoding.inputs[column], self.factor(column)
        if kind in ("text", "label"):
            own = factor if factor and own_factor(factor.variable, column) else self.observed(column, 0)
            assert own is not None
            return replace(own, column=column, values=tuple(dict.fromkeys(_level(own, value) for value in values)))
        numbers = tuple(dict.fromkeys(as_value(column, value, kind) for value in values))
        return Axis(column, column, Name(column), numbers, as_shown(numbers, kind))


def _level(axis: Axis, value: Any) -> Level:
    code = Levels(axis.values).code(value) if isinstance(value, Level) else -1
    if code < 0:
        listed = ", ".join(map(repr, axis.values[:8])) + (", …" if len(axis.values) > 8 else "")
        raise DataError(f"{value!r} is not a level of {axis.name}, which has {listed}.")
    return axis.values[code]


def as_value(column: str, value: Any, kind: str) -> Level:
    with suppress(TypeError, ValueError):
        if kind == "date" and isinstance(value, str | datetime.date):
            value = np.datetime64(value, "ms").astype(float) / 86_400_000
        number = float(ANSWERS.get(str(value).lower(), value))
        if np.isfinite(number) and (kind != "boolean" or number in (0, 1)):
            return plain_level(number)
    wanted = {"date": "a date such as 2020-01-31", "boolean": "true or false"}.get(kind, "a number")
    raise OptionError(f"at sets {column} to {value!r}, which is not {wanted}.")


def as_shown(values: tuple[Level, ...], kind: str | None) -> tuple[Level, ...]:
    if kind == "date":
        moments = (np.array(values, float) * 86_400_000).round().astype("datetime64[ms]")
        return tuple(np.datetime_as_string(moments, "auto").tolist())
    return tuple(map(bool, values)) if kind == "boolean" else ()
