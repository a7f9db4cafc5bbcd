"""A model as one SQL expression: the checks that `predict` makes, around the mean that it computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np

from galton.errors import OptionError
from galton.formula.coding import CodedTerm
from galton.formula.crossing import Crossing
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import Call, Name, Node, column_names, walk
from galton.formula.transforms import Bins
from galton.linalg.basis import Alias
from galton.model.base_levels import CrossingOrBase, OrBase
from galton.model.groups import MOST_DRIFT, GroupEffects
from galton.model.model import Model
from galton.model.prediction import means, require_scale, require_unseen
from galton.model.shares import Shares, average_effect
from galton.model.sql.dialects import Dialect, finite, joined, number, total
from galton.model.sql.expressions import Expressions, limited, require_length

Check = Callable[[str], str]
Bounds = Mapping[str, tuple[float, float]]


def to_sql(model: Model, dialect: str = "duckdb", scale: str = "response", unseen: str = "nan") -> str:
    """The mean, or the linear predictor. For many classes, `expression AS class` for each, to follow SELECT."""
    require_scale(model, scale)
    require_unseen(unseen)
    if unseen == "error":
        raise OptionError('SQL can\'t refuse a row. An unseen level is NULL with unseen="nan", or else pass "base".')
    model, bounds = model.or_base if unseen == "base" else model, model.ranges.bounds if model.ranges else {}
    with np.errstate(all="ignore"):
        writer, family, length = _Writer(model.predictors.encoding, Dialect(dialect), bounds), model.family, 0
        runs = model.mean_function.runs.T
        checked = writer.checks(model.binding_aliases, unread=_unread(model, runs))
        has_limit = np.isfinite(family.link.inverse(np.array([-np.inf]))).all()  # else log(0) leaves no mean
        offsets = list(
            map(writer.expressions.offset if has_limit else writer.expressions.number, writer.encoding.formula.offsets)
        )
        for fitted in model.groups:
            checked, effect = _group_effects(fitted, writer, checked)
            offsets.append(effect)
        if model.freedom is not None:
            checked = _without_drift(model, writer, checked)
        if scale == "terms" and isinstance(shares := means(model, scale), Shares):
            return _named(shares.names, _shares(shares, writer, offsets), writer.dialect, checked)

        def predictor(coef: np.ndarray, with_offset: bool = True) -> str:
            nonlocal length
            require_length(length := length + len(eta := total([*writer.summands(coef), *offsets * with_offset])))
            return writer.dialect.double(eta)

        if scale != "response":
            values = family.scale_sql(scale, runs, predictor, writer.dialect)
        else:  # the checks have made sure that no predictor is NULL, which LEAST and GREATEST would hide
            values = family.mean_sql(runs, predictor, writer.dialect)
        if len(values) == 1:
            return limited(checked(values[0]))
        return _named(list(map(str, model.response.classes)), values, writer.dialect, checked)


def _unread(model: Model, runs: np.ndarray) -> set[str]:
    """The numeric columns that a penalty left out. A row still needs them, since `predict` asks for complete rows."""
    if not model.provenance.alpha:
        return set()
    encoding, used = model.predictors.encoding, np.asarray(runs.any(axis=0))
    for alias in model.binding_aliases:
        used[alias.columns] = True
    nodes = [node for node, shape in encoding.shapes.items() if shape or not isinstance(node, Name)]
    for term, span in zip(encoding.terms, encoding.spans.values(), strict=True):
        nodes += term.variables if used[span.start : span.stop].any() else ()
    read = {name for node in (*nodes, *encoding.formula.offsets) for name in column_names(node)}
    return {name for name in encoding.required if encoding.inputs[name] == "number"} - read


def _named(names: list[str], values: list[str], dialect: Dialect, checked: Check) -> str:
    require_length(len(checked("")) * len(values))
    pairs = zip(values, map(dialect.identifier, names), strict=True)
    return limited(",\n".join(f"{checked(value)} AS {name}" for value, name in pairs))


def _shares(shares: Shares, writer: _Writer, offsets: list[str]) -> list[str]:
    """`offsets` ends with the groups' effects."""
    groups, values = shares.model.groups, []
    offsets, effects = offsets[: len(offsets) - len(groups)], offsets[len(offsets) - len(groups) :]
    for run, averages, constant in zip(shares.runs, shares.averages, shares.constants, strict=True):
        values.append(number(constant))
        for span, average in zip(shares.spans.values(), averages, strict=True):
            own = np.pad(run[span.start : span.stop], (span.start, len(run) - span.stop))
            values.append(total([*writer.summands(own), number(-average)]))
        values += [total([effect, number(-average_effect(each))]) for effect, each in zip(effects, groups, strict=True)]
        values += [total(offsets)] * bool(offsets)
    return list(map(writer.dialect.double, values))


def _without_drift(model: Model, writer: _Writer, checked: Check) -> Check:
    assert model.freedom is not None
    freedoms = (replace(each, effects=each.freedom[:, None]) for each in model.groups if each.freedom is not None)
    drift = total([*writer.summands(model.freedom), *(_group_effects(each, writer, checked)[1] for each in freedoms)])
    return lambda value: checked(f"CASE WHEN ABS({drift}) <= {number(MOST_DRIFT)}\nTHEN {value} END")


def _group_effects(fitted: GroupEffects, writer: _Writer, checked: Check) -> tuple[Check, str]:
    """`checked`, with this grouping's checks around it; and the row's effect."""
    groups, keys = fitted.groups, writer.of(fitted.groups.keys)
    parts, factors = list(map(writer.of, groups.parts)), list(keys.factors.values())
    checks = [checked, keys.checks((), new_levels=True), *(part.checks(()) for part in parts)]
    columns = [total(part.summands(unit)) for part in parts for unit in np.eye(len(part.encoding.names))]
    cells = np.arange(len(groups)) if groups.cells is None else groups.cells
    codes = np.column_stack(np.unravel_index(cells, list(map(len, groups.factors)))).tolist()
    new = "0e0" if fitted.spread else "NULL"

    def lookup(depth: int, entries: list[tuple[list[int], float]]) -> str:
        if depth == len(factors):
            return number(entries[0][1])
        (subject, literals), runs = factors[depth], groupby(entries, lambda entry: entry[0][depth])
        values = {code: lookup(depth + 1, list(run)) for code, run in runs}
        return _case(groups.factors[depth], subject, literals, values, new)

    tables = (
        [entry for entry in zip(codes, own, strict=True) if entry[1] == entry[1]] for own in fitted.effects.T.tolist()
    )
    effect = total([f"{lookup(0, table)} * {column}" for table, column in zip(tables, columns, strict=True)])
    if not fitted.spread:
        checks.insert(0, lambda value: f"CASE WHEN {effect} IS NOT NULL\nTHEN {value} END")
    return lambda value: reduce(lambda inner, check: check(inner), checks, value), effect


def _case(levels: object, subject: str, literals: list[str], values: dict[int, str], otherwise: str) -> str:
    """A value for some of the levels' codes, and `otherwise` for the rest."""
    if isinstance(levels, OrBase) and levels.base in values:
        values, otherwise = dict.fromkeys(range(len(literals)), otherwise) | values, values[levels.base]
    cases = (f"WHEN {literals[code]} THEN {value}" for code, value in values.items())
    return limited(f"CASE {subject} {' '.join(cases)} ELSE {otherwise} END")


class _Guarded(Expressions):
    """With numbers that are clamped, and crossed factors that may fall back on their base."""

    def __init__(self, encoding: Encoding, dialect: Dialect, bounds: Bounds) -> None:
        super().__init__(encoding, dialect)
        self.bounds = bounds

    def unclamped(self, name: str) -> str:
        return super()._column(name)

    def _column(self, name: str) -> str:
        x = self.unclamped(name)
        if name not in self.bounds:
            return x
        return f"CASE WHEN {finite(x)} THEN {self.dialect.clamped(x, *self.bounds[name])} END"

    def has_level(self, node: Node, subject: str) -> str:
        """Whether it has one at all, seen or not: a value outside the breaks of cut() has none."""
        tests = ["TRUE" if self._level_column(node) else f"{subject} IS NOT NULL"]
        for call in walk(node):
            if isinstance(call, Call) and isinstance(bins := self._learnt(call), Bins):
                x = self.number(call.arguments[0])
                tests.append(f"({x} IS NULL OR {self._bin(x, bins, bins.labels)} IS NOT NULL)")
        return joined("AND", tests)

    def _cell(self, call: Call, crossing: Crossing) -> str:
        if not isinstance(crossing, CrossingOrBase):
            return super()._cell(call, crossing)
        places, stride = [], 1
        for part, levels in zip(call.arguments, crossing.parts, strict=True):
            subject, literals = self.levels(part, levels)
            place = _case(None, subject, literals, {code: str(code * stride) for code in range(len(levels))}, "0")
            places.append(f"CASE WHEN {self.has_level(part, subject)} THEN {place} END")
            stride *= len(levels)
        return total(places)


class _Writer:
    def __init__(self, encoding: Encoding, dialect: Dialect, bounds: Bounds) -> None:
        self.encoding, self.dialect, self.expressions = encoding, dialect, _Guarded(encoding, dialect, bounds)
        self.factors = {
            variable: self.expressions.levels(variable, shape.values)
            for variable, shape in encoding.shapes.items()
            if isinstance(shape, Levels)
        }

    def of(self, encoding: Encoding) -> _Writer:
        return _Writer(encoding, self.dialect, self.expressions.bounds)

    def checks(self, aliases: Sequence[Alias], new_levels: bool = False, unread: Set[str] = frozenset()) -> Check:
        """Makes a value NULL where `predict` gives none. Only CASE, not AND, promises an order of evaluation."""
        read = (name for name in self.encoding.inputs if name not in unread)
        readable = list(filter(None, map(self.expressions.readable, read)))
        conditions = (readable, self._present(unread), [] if new_levels else self._known(), self._determined(aliases))
        stages = [joined("AND", stage) for stage in conditions if stage]
        return lambda value: "".join(f"CASE WHEN {stage}\nTHEN " for stage in stages) + value + " END" * len(stages)

    def _present(self, unread: Set[str]) -> list[str]:
        conditions = []
        for name in self.encoding.required:
            column = self.dialect.identifier(name)
            if self.encoding.inputs[name] in ("text", "label"):
                conditions.append(f"{column} IS NOT NULL")
            elif name in unread:
                conditions.append(self.dialect.is_present(column))
            else:
                conditions.append(finite(self.expressions.unclamped(name)))
        return conditions

    def _known(self) -> list[str]:
        conditions = [
            self.expressions.has_level(variable, subject)
            if isinstance(self.encoding.shapes[variable], OrBase)
            else f"{subject} IN ({', '.join(literals)})"
            for variable, (subject, literals) in self.factors.items()
        ]
        for nodes, sql in (
            ([node for node in self.encoding.shapes if node not in self.factors], self.expressions.number),
            (self.encoding.formula.offsets, self.expressions.offset),
        ):
            conditions += [finite(sql(node)) for node in nodes if not isinstance(node, Name)]
        return conditions

    def _determined(self, aliases: Sequence[Alias]) -> list[str]:
        """The test of `breaks_alias`."""
        conditions, empty = [], np.zeros(len(self.encoding.names))
        for alias in aliases:
            if len(alias.columns) == 1:
                empty[alias.column] = 1.0
                continue
            weights = np.zeros(len(empty))
            weights[alias.columns] = alias.weights
            size = f"{number(alias.precision)} * {total(self.summands(np.abs(weights), sizes=True))}"
            conditions.append(f"ABS({total(self.summands(weights))}) <= {size} + {number(alias.slack)}")
        return conditions + ([f"{total(self.summands(empty, sizes=True))} = 0"] if empty.any() else [])

    def summands(self, coef: np.ndarray, sizes: bool = False) -> list[str]:
        """The parts of X b, or with `sizes` those of |X| b."""
        parts = [number(coef[0])] if self.encoding.intercept and coef[0] else []
        for term, span in zip(self.encoding.terms, self.encoding.spans.values(), strict=True):
            if (own := coef[span.start : span.stop]).any():
                parts.append(self._term(term, own, sizes))
        return parts

    def _term(self, term: CodedTerm, coef: np.ndarray, sizes: bool) -> str:
        """Factors choose the weights of the bases, and plain numbers multiply the result."""
        choices = term.choices()
        ranks = [0 if isinstance(shape, Levels) else 1 if shape else 2 for shape in term.shapes]
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        axes = [(term.variables[at], choices[at]) for at in order if ranks[at] < 2]
        table = coef.reshape(list(map(len, choices)), order="F").transpose(order).reshape([len(c) for _, c in axes])
        plain = [self.expressions.number(term.variables[at]) for at in order[len(axes) :]]
        return " * ".join([self._table(axes, table, sizes), *(f"ABS({x})" if sizes else x for x in plain)])

    def _table(self, axes: list[tuple[Node, range]], table: np.ndarray, sizes: bool) -> str:
        if not axes:
            return number(float(table))
        (variable, chosen), *rest = axes
        if variable not in self.factors and not rest and not sizes:
            return self.expressions.combination(variable, table)
        used = np.flatnonzero(table.reshape(len(table), -1).any(axis=1)).tolist()
        inner = [self._table(rest, table[at], sizes) for at in used]
        if variable in self.factors:
            values = {chosen[at]: value for at, value in zip(used, inner, strict=True)}
            return _case(self.encoding.shapes[variable], *self.factors[variable], values, "0e0")
        columns = (self.expressions.combination(variable, np.eye(1, len(table), at)[0]) for at in used)
        products = (f"{f'ABS({x})' if sizes else x} * {value}" for x, value in zip(columns, inner, strict=True))
        return limited(f"({total(list(products))})")
