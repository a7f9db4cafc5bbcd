"""A model as one SQL expression: the checks that `predict` makes, around the mean that it computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import numpy as np

from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import Name, Node
from galton.linalg.basis import Alias
from galton.model.groups import MOST_DRIFT, GroupEffects
from galton.model.model import Model
from galton.model.prediction import require_scale
from galton.model.sql_dialects import Dialect, finite, joined, number, total
from galton.model.sql_expressions import Expressions, limited, require_length

Check = Callable[[str], str]


def to_sql(model: Model, dialect: str = "duckdb", scale: str = "response") -> str:
    """The mean, or the linear predictor. For many classes, `expression AS class` for each, to follow SELECT."""
    require_scale(model, scale)
    with np.errstate(all="ignore"):
        writer, family, length = _Writer(model.predictors.encoding, Dialect(dialect)), model.family, 0
        checked, runs = writer.checks(model.binding_aliases), model.mean_function.runs.T
        offsets = [writer.expressions.offset(offset) for offset in writer.encoding.formula.offsets]
        for fitted in model.groups:
            checked, effect = _group_effects(fitted, writer.dialect, checked)
            offsets.append(effect)
        if model.freedom is not None:
            checked = _without_drift(model, writer.summands(model.freedom), writer.dialect, checked)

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
        names = (writer.dialect.identifier(str(label)) for label in model.response.classes)
        return limited(",\n".join(f"{checked(value)} AS {name}" for value, name in zip(values, names, strict=True)))


def _without_drift(model: Model, summands: list[str], dialect: Dialect, checked: Check) -> Check:
    freedoms = (replace(each, effects=each.freedom[:, None]) for each in model.groups if each.freedom is not None)
    drift = total([*summands, *(_group_effects(each, dialect, checked)[1] for each in freedoms)])
    return lambda value: checked(f"CASE WHEN ABS({drift}) <= {number(MOST_DRIFT)}\nTHEN {value} END")


def _group_effects(fitted: GroupEffects, dialect: Dialect, checked: Check) -> tuple[Check, str]:
    """`checked`, with this grouping's checks around it; and the row's effect."""
    groups, keys = fitted.groups, _Writer(fitted.groups.keys, dialect)
    parts, factors = [_Writer(part, dialect) for part in groups.parts], list(keys.factors.values())
    checks = [checked, keys.checks((), new_levels=True), *(part.checks(()) for part in parts)]
    columns = [total(part.summands(unit)) for part in parts for unit in np.eye(len(part.encoding.names))]
    cells = np.arange(len(groups)) if groups.cells is None else groups.cells
    codes = np.column_stack(np.unravel_index(cells, list(map(len, groups.factors)))).tolist()
    new = "0e0" if fitted.spread else "NULL"

    def lookup(depth: int, entries: list[tuple[list[int], float]]) -> str:
        if depth == len(factors):
            return number(entries[0][1])
        (subject, literals), runs = factors[depth], groupby(entries, lambda entry: entry[0][depth])
        cases = (f"WHEN {literals[code]} THEN {lookup(depth + 1, list(run))}" for code, run in runs)
        return limited(f"CASE {subject} {' '.join(cases)} ELSE {new} END")

    tables = (
        [entry for entry in zip(codes, own, strict=True) if entry[1] == entry[1]] for own in fitted.effects.T.tolist()
    )
    effect = total([f"{lookup(0, table)} * {column}" for table, column in zip(tables, columns, strict=True)])
    if not fitted.spread:
        checks.insert(0, lambda value: f"CASE WHEN {effect} IS NOT NULL\nTHEN {value} END")
    return lambda value: reduce(lambda inner, check: check(inner), checks, value), effect


class _Writer:
    def __init__(self, encoding: Encoding, dialect: Dialect) -> None:
        self.encoding, self.dialect, self.expressions = encoding, dialect, Expressions(encoding, dialect)
        self.factors = {
            variable: self.expressions.levels(variable, shape.values)
            for variable, shape in encoding.shapes.items()
            if isinstance(shape, Levels)
        }

    def checks(self, aliases: Sequence[Alias], new_levels: bool = False) -> Check:
        """Makes a value NULL where `predict` gives none. Only CASE, not AND, promises an order of evaluation."""
        readable = list(filter(None, map(self.expressions.readable, self.encoding.inputs)))
        conditions = (readable, self._present(), [] if new_levels else self._known(), self._determined(aliases))
        stages = [joined("AND", stage) for stage in conditions if stage]
        return lambda value: "".join(f"CASE WHEN {stage}\nTHEN " for stage in stages) + value + " END" * len(stages)

    def _present(self) -> list[str]:
        conditions = []
        for name in self.encoding.required:
            column = self.dialect.identifier(name)
            is_label = self.encoding.inputs[name] in ("text", "label")
            conditions.append(f"{column} IS NOT NULL" if is_label else finite(self.expressions.number(Name(name))))
        return conditions

    def _known(self) -> list[str]:
        conditions = [f"{subject} IN ({', '.join(literals)})" for subject, literals in self.factors.values()]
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
            subject, literals = self.factors[variable]
            cases = (f"WHEN {literals[chosen[at]]} THEN {value}" for at, value in zip(used, inner, strict=True))
            return limited(f"CASE {subject} {' '.join(cases)} ELSE 0e0 END")
        columns = (self.expressions.combination(variable, np.eye(1, len(table), at)[0]) for at in used)
        products = (f"{f'ABS({x})' if sizes else x} * {value}" for x, value in zip(columns, inner, strict=True))
        return limited(f"({total(list(products))})")
