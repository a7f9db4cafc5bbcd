"""Evaluate an expression on a chunk's columns. Only the functions listed here exist."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import reduce
from typing import Any

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.levels import MISSING, Levels, as_labels
from galton.formula.syntax import PRECEDENCE, Call, Chain, Constant, Name, Node, Unary, children, column_names, label
from galton.formula.transforms import LEARNERS, MAX_BINS, Transform
from galton.tables.columns import Chunk, Labels, Level, Numbers, Role

Value = Any  # an array with a row for each of the chunk's, Labels, or a constant: a number, text or a list
LISTS, FACTORS = ("[", "c"), ("C", "factor", "as.factor")


def _truth(test: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A test as 0 or 1, and missing where an operand is."""
    return lambda *operands: np.where(reduce(np.logical_or, map(np.isnan, operands)), np.nan, test(*operands))


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    return np.square(base) if np.ndim(exponent) == 0 and exponent == 2 else np.power(base, exponent)


def _log(x: np.ndarray, base: float | None = None) -> np.ndarray:
    return np.log(x) if base is None else np.log(x) / np.log(base)


def _round(x: np.ndarray, digits: float = 0) -> np.ndarray:
    if np.ndim(digits) or abs(digits) > 300:
        raise ValueError("digits must be a constant")
    return np.round(x, int(digits))


def _ifelse(test: np.ndarray, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(test), np.nan, np.where(test, yes, no))


def _unary(function: np.ufunc) -> Callable[[np.ndarray], np.ndarray]:
    return lambda x: function(x)  # a ufunc would take a second argument as the place to write


def _binary(function: np.ufunc) -> Callable[..., np.ndarray]:
    return lambda x, y, *more: reduce(function, more, function(x, y))


OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": _power, "%%": np.mod, "%/%": np.floor_divide,
    "==": _truth(np.equal), "!=": _truth(np.not_equal), "<": _truth(np.less), "<=": _truth(np.less_equal),
    ">": _truth(np.greater), ">=": _truth(np.greater_equal), "&": _truth(np.logical_and), "|": _truth(np.logical_or),
}  # fmt: skip
UNARY_OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "-": np.negative,
    "+": np.positive,
    "!": _truth(np.logical_not),
}
MATHEMATICS: dict[str, Callable[..., np.ndarray]] = {
    **{
        name: _unary(getattr(np, name))
        for name in (
            "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "abs", "sign", "floor", "ceil", "trunc",
            "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh",
        )
    },
    "log": _log,
    "round": _round,
    "power": _power,
    "logit": lambda x: np.log(x / (1 - x)),
    "minimum": _binary(np.minimum),
    "maximum": _binary(np.maximum),
    "ifelse": _ifelse,
}  # fmt: skip
OTHER_SPELLINGS = {
    "ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh",
    "pmin": "minimum", "pmax": "maximum", "where": "ifelse", "tolower": "lower",
}  # fmt: skip
_REFERENCE = "Choose a reference level with C(g, ref='a')."
INSTEAD = {  # for functions of R and patsy that are written otherwise here
    "relevel": _REFERENCE,
    "Treatment": _REFERENCE,
    "Q": "Put an awkward name in backticks: `unit price`.",
    "s": "For a smooth curve, use a spline: ns(x, 4).",
    "as.numeric": "A column of numbers, dates or booleans is used as a number as it stands.",
}


def function_name(call: Call) -> str:
    return OTHER_SPELLINGS.get(call.plain_name, call.plain_name)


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
    return [constant(argument, call) for argument in call.arguments[1:]], keywords


def factor_settings(call: Call) -> tuple[Level | None, list[Level]]:
    """The `ref` and `levels` of C()."""
    positional, keywords = settings(call)
    ref, listed = keywords.pop("ref", None), keywords.pop("levels", [])
    if positional or keywords or isinstance(ref, list) or not isinstance(listed, list):
        raise FormulaError(f"In {call}, {call.function}() takes a column, then ref='a' or levels=c('a', 'b').")
    return ref, listed


def first_argument(call: Call) -> Node:
    if not call.arguments or not column_names(call.arguments[0]):
        raise FormulaError(f"In {call}, the first argument must be a column.")
    return call.arguments[0]


def roles(node: Node, role: Role = "auto") -> list[tuple[str, Role]]:
    """How the expression uses each column, which tells the reader what to make of its cells."""
    match node:
        case Name():
            return [(node.name, role)]
        case Call() if function_name(node) in (*FACTORS, "lower"):
            inner: Role = "label"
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
                return self.call(node)
        raise FormulaError("'.' stands for the other columns, and can't be used inside a function.")

    def numbers(self, node: Node) -> np.ndarray:
        return _numeric(self.value(node), node)

    def chain(self, node: Chain) -> Value:
        if node.precedence == PRECEDENCE["=="] and len(node.rest) > 1:
            raise FormulaError(f"Comparisons don't chain in {node}. Join two with &, as in (a < x) & (x < b).")
        left = self.value(node.first)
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

    def call(self, call: Call) -> Value:
        name = function_name(call)
        if name in MATHEMATICS:
            arguments = map(self.numbers, call.arguments)
            return _called(call, MATHEMATICS[name], list(arguments), {k: self.numbers(v) for k, v in call.keywords})
        if name in LEARNERS and str(call) in self.transforms:
            return self.transforms[str(call)](self.numbers(first_argument(call)))
        if name in LISTS and not call.keywords:
            return _listed(call)
        if name == "seq":
            by_name = {key: constant(value, call) for key, value in call.keywords}
            return _called(call, _sequence, [constant(item, call) for item in call.arguments], by_name)
        if name in FACTORS:
            factor_settings(call)
            labels = as_labels(self.column(first_argument(call)))
            return Labels(labels.codes, tuple(map(bool, labels.levels))) if _is_test(call.arguments[0]) else labels
        if name in ("I", "lower") and len(call.arguments) == 1 and not call.keywords:
            return self.value(call.arguments[0]) if name == "I" else _lowered(as_labels(self.column(call.arguments[0])))
        raise _misused(call)

    def column(self, node: Node) -> np.ndarray | Labels:
        value = self.value(node)
        if isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.ndim == 1):
            return value
        raise FormulaError(f"{node} is not a single column.")


def _is_test(node: Node) -> bool:
    if isinstance(node, Chain):
        return node.precedence <= PRECEDENCE["=="] or node.rest[-1][0] == "%in%"
    return isinstance(node, Unary) and node.operator == "!"


def _numeric(value: Value, node: Node) -> np.ndarray:
    if isinstance(value, Labels):
        if any(isinstance(level, str) for level in value.levels):
            example = next(level for level in value.levels if isinstance(level, str))
            raise DataError(f"{label(node)} is text (such as {example!r}), but the formula uses it as a number.")
        return np.array([*value.levels, np.nan], float).take(value.codes)
    if isinstance(value, str | list) or np.ndim(value) > 1:
        raise FormulaError(f"{node} can't be used as a number here.")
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


def _among(value: Value, members: list[Value], node: Node) -> np.ndarray:
    if not isinstance(value, Labels):
        return _truth(lambda x: np.isin(x, [_numeric(member, node) for member in members]))(_numeric(value, node))
    codes = Levels(tuple(members)).codes(value)
    return np.where(codes == MISSING, np.nan, codes >= 0)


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
    return Labels(lookup.take(labels.codes), tuple(merged), labels.declared)


def _misused(call: Call) -> FormulaError:
    name = function_name(call)
    if name == "cbind":
        return FormulaError("cbind(successes, failures) takes two columns, and can only be the whole response.")
    if name == "offset":
        return FormulaError("offset() can only be added to the other terms: y ~ x + offset(log(years)).")
    known = [*MATHEMATICS, *OTHER_SPELLINGS, *LEARNERS, *FACTORS, "c", "seq", "I", "lower"]
    if name in (*known, "["):
        return FormulaError(f"{call} doesn't have the arguments that {name}() takes.")
    close = get_close_matches(name[:50], known, 1)
    hint = f"Did you mean {close[0]}()?" if close else "A formula doesn't run Python: compute the column first."
    return FormulaError(f"There is no function {call.function[:50]}() in formulas. {INSTEAD.get(name, hint)}")
