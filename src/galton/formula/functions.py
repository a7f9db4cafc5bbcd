"""Evaluate an expression on a chunk's columns. Only the functions of the vocabulary exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula import dates
from galton.formula.crossing import Crossing
from galton.formula.levels import MISSING, Levels, as_labels, missing_as_level
from galton.formula.mathematics import MATHEMATICS, OPERATORS, UNARY_OPERATORS, truth
from galton.formula.recoding import Recoding
from galton.formula.smooths.basis import Smooth
from galton.formula.smooths.terms import is_smooth
from galton.formula.syntax import (
    PRECEDENCE,
    Call,
    Chain,
    Constant,
    Name,
    Node,
    Unary,
    children,
    column_names,
    keeps_missing,
    label,
)
from galton.formula.transforms import LEARNERS, MAX_BINS, Transform
from galton.formula.vocabulary import FACTORS, KEEP_MISSING, LISTS, OF_LEVELS, function_name, misused
from galton.tables.columns import Chunk, Labels, Level, Numbers, Role

Value = Any  # an array with a row for each of the chunk's, Labels, or a constant: a number, text or a list


def evaluate(node: Node, chunk: Chunk, transforms: Mapping[str, Transform]) -> Value:
    """Call this under np.errstate: values that come out infinite are reported by whoever uses them."""
    if isinstance(node, Name):
        column = chunk.columns[node.name]
        return column.values.astype(float, copy=False) if isinstance(column, Numbers) else column
    return _Evaluator(chunk, transforms).value(node)


def evaluate_numbers(node: Node, chunk: Chunk, transforms: Mapping[str, Transform]) -> np.ndarray:
    """One number for each row."""
    return np.broadcast_to(_Evaluator(chunk, transforms).numbers(node), chunk.n_rows)


def constant(node: Node, within: Node) -> Value:
    if names := column_names(node):
        raise FormulaError(f"In {within}, {node} must be a constant. If it is text, quote it: '{names[0]}'.")
    with np.errstate(all="ignore"):
        return _plain(evaluate(node, Chunk({}, 0), {}))


def _plain(value: Value) -> Value:
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value


def settings(call: Call) -> tuple[list[Value], dict[str, Value]]:
    """The constants after a call's first argument. R's Boundary.knots is boundary_knots."""
    keywords = {key.lower().replace(".", "_"): constant(value, call) for key, value in call.keywords}
    keywords.pop("missing", None)  # the evaluator's
    positional = [constant(argument, call) for argument in call.arguments[1:]]
    if call.function == "cut" and len(positional) < 2:
        breaks = call.arguments[1] if positional else dict(call.keywords).get("breaks")
        if breaks and dates.is_conversion(breaks) and isinstance(edges := constant(breaks, call), list):
            keywords = {"right": False, "labels": list(map(dates.spelled, sorted(edges)[:-1]))} | keywords  # as in R
    return positional, keywords


def factor_settings(call: Call) -> tuple[Level | None, list[Level]]:
    """The `ref` and `levels` of C()."""
    positional, keywords = settings(call)
    if positional and call.function in ("relevel", "factor"):
        keywords.setdefault("ref" if call.function == "relevel" else "levels", positional.pop())
    ref, listed = keywords.pop("ref", None), keywords.pop("levels", [])
    if keywords.get("base") == "largest" and ref is None:
        del keywords["base"]
    if positional or keywords or isinstance(ref, list) or not isinstance(listed, list):
        raise FormulaError(
            f"In {call}, {call.function}() takes a column, then ref='a' or base='largest', levels=c('a', 'b') "
            "and missing='level'."
        )
    return ref, listed


def wants_largest_base(node: Node) -> bool:
    while isinstance(node, Call) and function_name(node) in FACTORS and factor_settings(node)[0] is None:
        if "base" in dict(node.keywords):
            return True
        node = node.arguments[0]
    return False


def first_argument(call: Call) -> Node:
    if not call.arguments or not column_names(call.arguments[0]):
        raise FormulaError(f"In {call}, the first argument must be a column.")
    return call.arguments[0]


def roles(node: Node, role: Role = "auto") -> list[tuple[str, Role]]:
    """How the expression uses each column, which tells the reader what to make of its cells."""
    match node:
        case Name():
            return [(node.name, role)]
        case Call() if function_name(node) in (*FACTORS, *OF_LEVELS, "lower"):
            inner: Role = "label"
        case Call() if is_smooth(node):
            by = [use for _, value in node.keywords for use in roles(value)]
            return [*by, *(use for argument in node.arguments for use in roles(argument, "number"))]
        case Call(function="I"):
            inner = role
        case Chain() if node.rest[0][0] in ("==", "!=", "%in%"):
            inner = "auto"
        case _:
            inner = "number"
    return [use for child in children(node) for use in roles(child, inner)]


class _Evaluator:
    def __init__(self, chunk: Chunk, transforms: Mapping[str, Transform]) -> None:
        self.chunk, self.transforms = chunk, transforms

    def value(self, node: Node) -> Value:
        match node:
            case Name():
                return evaluate(node, self.chunk, self.transforms)
            case Constant():
                return node.value
            case Unary():
                return UNARY_OPERATORS[node.operator](self.numbers(node.operand))
            case Chain():
                return self.chain(node)
            case Call():
                return self.with_missing(node) if keeps_missing(node) else self.call(node)
        raise FormulaError("'.' stands for the other columns, and can't be used inside a function.")

    def numbers(self, node: Node) -> np.ndarray:
        return _numeric(self.value(node), node)

    def chain(self, node: Chain) -> Value:
        if node.precedence == PRECEDENCE["=="] and len(node.rest) > 1:
            raise FormulaError(f"Comparisons don't chain in {node}. Join two with &, as in (a < x) & (x < b).")
        left = self.value(node.first)
        if node.rest[0][0] == ":" and len(node.rest) == 1 and not column_names(node):
            return _range(node, left, self.value(node.rest[0][1]))
        for operator, operand in node.rest:
            right = self.value(operand)
            if operator == "%in%":
                members = constant(operand, node)
                left = _among(left, members if isinstance(members, list) else [members], node)
            elif operator in ("==", "!=") and (isinstance(left, Labels) or isinstance(right, Labels)):
                left = _same_labels(left, right, node) if operator == "==" else 1 - _same_labels(left, right, node)
            elif operator in OPERATORS:
                left = OPERATORS[operator](_numeric(left, node.first), _numeric(right, operand))
            else:
                raise FormulaError(f"In {node}, ':' has no meaning. Multiply with *, or list numbers with seq().")
        return left

    def with_missing(self, call: Call) -> Labels:
        if function_name(call) not in KEEP_MISSING or dict(call.keywords)["missing"] != Constant("level"):
            raise FormulaError(f"In {call}, missing can only be 'level', in C(), cut(), qcut(), lump() or merge().")
        absent = np.any([self.chunk.columns[name].missing for name in column_names(call)], axis=0)
        return missing_as_level(self.call(call), absent)

    def call(self, call: Call) -> Value:
        name = function_name(call)
        if call.function in ("as.numeric", "as.double", "as.integer"):
            _refuse_positions(call)
        if name in MATHEMATICS:
            arguments = map(self.numbers, call.arguments)
            return _called(call, MATHEMATICS[name], list(arguments), {k: self.numbers(v) for k, v in call.keywords})
        if (name in LEARNERS or name in OF_LEVELS) and (learnt := self.transforms.get(str(call))):
            if isinstance(learnt, Crossing):
                return learnt([as_labels(self.column(part)) for part in call.arguments])
            if isinstance(learnt, Recoding):
                return learnt(as_labels(self.column(first_argument(call))))
            return learnt(self.numbers(first_argument(call)))
        if isinstance(smooth := self.transforms.get(str(call)), Smooth):
            return smooth(*map(self.numbers, call.arguments))
        if name == "as.Date":
            return self.whole_days(call)
        if name in LISTS and not call.keywords:
            return _listed(call)
        if name == "seq":
            by_name = {key: constant(value, call) for key, value in call.keywords}
            return _called(call, _sequence, [constant(item, call) for item in call.arguments], by_name)
        if name in FACTORS:
            factor_settings(call)
            labels = as_labels(self.column(first_argument(call)))
            return Labels(labels.codes, tuple(map(bool, labels.levels))) if is_test(call.arguments[0]) else labels
        if name in ("I", "lower") and len(call.arguments) == 1 and not call.keywords:
            return self.value(call.arguments[0]) if name == "I" else _lowered(as_labels(self.column(call.arguments[0])))
        raise misused(call)

    def whole_days(self, call: Call) -> Value:
        if len(call.arguments) != 1 or call.keywords:
            raise FormulaError(
                f"In {call}, as.Date() takes no format: a column's dates are recognised as they are read. "
                "Where the order of day and month is open, pass date_order= (--date-order)."
            )
        value = self.value(call.arguments[0])
        if isinstance(value, list):
            if None in (moments := list(map(dates.days, value))):
                raise FormulaError(f"{call} lists something that is not a date. {dates.HOW}")
            return np.floor(np.array(moments, float)).tolist()
        return np.floor(_numeric(value, call.arguments[0]))

    def column(self, node: Node) -> np.ndarray | Labels:
        value = self.value(node)
        if isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.ndim == 1):
            return value
        raise FormulaError(f"{node} is not a single column.")


def is_test(node: Node) -> bool:
    if isinstance(node, Chain):
        return node.precedence <= PRECEDENCE["=="] or node.rest[-1][0] == "%in%"
    return isinstance(node, Unary) and node.operator == "!"


def _refuse_positions(call: Call) -> None:
    """R gives the positions of a factor's levels, which are seldom meant and would shift with the data."""
    for inner in call.arguments:
        if isinstance(inner, Call) and function_name(inner) in FACTORS and inner.function != "as.character":
            raise FormulaError(f"In R, {call} numbers the levels 1, 2, 3. Compute that column, or use the values.")


def as_number(value: Value, node: Node) -> float:
    """A constant, which may be a date."""
    return float(_numeric(value, node))


def _numeric(value: Value, node: Node) -> np.ndarray:
    if isinstance(value, Labels):
        if any(isinstance(level, str) for level in value.levels):
            example = next(level for level in value.levels if isinstance(level, str))
            raise DataError(f"{label(node)} is text (such as {example!r}), but the formula uses it as a number.")
        return np.array([*value.levels, np.nan], float).take(value.codes)
    if (day := dates.days(value)) is not None:
        return np.asarray(day)
    if isinstance(value, str | list) or np.ndim(value) > 1:
        hint = f" {dates.HOW}" if isinstance(value, str) and value[:1].isdigit() else ""
        raise FormulaError(f"{node} can't be used as a number here.{hint}")
    return np.asarray(value, float)


def _called(call: Call, function: Callable[..., Value], arguments: list[Value], keywords: dict[str, Value]) -> Value:
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError, ArithmeticError):
        raise FormulaError(f"{call} doesn't have the arguments that {call.function}() takes.") from None


def _listed(call: Call) -> list[Value]:
    """As in R, c(0, seq(1, 3)) is one flat list."""
    items: list[Value] = []
    for argument in call.arguments:
        item = constant(argument, call)
        items += item if isinstance(item, list) else [item]
        if len(items) > MAX_BINS:
            raise FormulaError(f"A list in a formula holds at most {MAX_BINS:,} values.")
    return items


def _sequence(start: float, to: float, by: float = 1) -> list[float]:
    count = int((to - start) / by + 1e-10) + 1
    if not 0 < count <= MAX_BINS:
        raise ValueError
    return [round(start + step * by, 12) for step in range(count)]


def _range(node: Chain, first: Value, last: Value) -> list[float]:
    """R's 1:3."""
    start, end = as_number(first, node), as_number(last, node)
    if not abs(end - start) < MAX_BINS:
        raise FormulaError(f"A list in a formula holds at most {MAX_BINS:,} values.")
    return _sequence(start, end, 1 if start <= end else -1)


def _among(value: Value, members: list[Value], node: Node) -> np.ndarray:
    if not isinstance(value, Labels):
        return truth(lambda x: np.isin(x, [_numeric(member, node) for member in members]))(_numeric(value, node))
    if value.declared and value.levels and members and not any(isinstance(member, str | bool) for member in members):
        _refuse_codes(value, node)
    codes = Levels(tuple(members)).codes(value)
    return np.where(codes == MISSING, np.nan, codes >= 0)


def _refuse_codes(labels: Labels, node: Node) -> None:
    """sex == 1, where the levels are a Stata file's labels, would be false in every row."""
    if all(isinstance(level, str) and not level.lstrip("-").replace(".", "", 1).isdigit() for level in labels.levels):
        raise FormulaError(
            f"In {node}, a number is compared with levels such as {labels.levels[0]!r}. Name the level, or use "
            "as.numeric() for the codes behind a Stata, SPSS or SAS file's labels."
        )


def _same_labels(left: Value, right: Value, node: Node) -> np.ndarray:
    if not isinstance(left, Labels):
        left, right = right, left
    if not isinstance(right, Labels) and np.ndim(right) == 0:
        return _among(left, [_plain(right)], node)
    right = as_labels(right if isinstance(right, Labels) else _numeric(right, node))
    return np.where(left.missing | right.missing, np.nan, Levels(left.levels).codes(right) == left.codes)


def _lowered(labels: Labels) -> Labels:
    lowered = [level.lower() if isinstance(level, str) else level for level in labels.levels]
    merged = {level: code for code, level in enumerate(dict.fromkeys(lowered))}
    lookup = np.array([*(merged[level] for level in lowered), MISSING])
    return Labels(lookup.take(labels.codes), tuple(merged), labels.declared, labels.ordered)
