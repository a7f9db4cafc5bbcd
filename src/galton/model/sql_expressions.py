"""A formula's variables in SQL. Every piece stands alone as an operand, and is NULL where NumPy would give NaN."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.formula.encoding import Encoding
from galton.formula.functions import FACTORS, MATHEMATICS, constant, function_name
from galton.formula.levels import ANSWERS
from galton.formula.splines import Spline
from galton.formula.syntax import Call, Chain, Name, Node, Unary, column_names
from galton.formula.transforms import Affine, Bins, Polynomial, Transform
from galton.model.sql_dialects import Dialect, joined, number, total
from galton.tables import Level

MAX_CHARACTERS = 50_000_000

# Each keeps within its function's domain, because most databases answer LN(0) or EXP(800) by failing the query.
# Near zero, a series takes over from a difference that would cancel.
_EXP = "CASE WHEN {x} < -700 THEN 0e0 WHEN {x} < 709 THEN EXP({x}) END"
_LN = "LN(CASE WHEN {x} > 0 THEN {x} END)"
FUNCTIONS = {
    "exp": _EXP,
    "log": _LN,
    "log2": f"({_LN} / {number(math.log(2))})",
    "log10": f"({_LN} / {number(math.log(10))})",
    "log1p": "CASE WHEN ABS({x}) < 1e-5 THEN {x} * (1 - {x} / 2) WHEN {x} > -1 THEN LN(1 + {x}) END",
    "expm1": "CASE WHEN ABS({x}) < 1e-5 THEN {x} * (1 + {x} / 2) ELSE " + _EXP + " - 1 END",
    "logit": "LN(CASE WHEN {x} > 0 AND {x} < 1 THEN {x} / (1 - {x}) END)",
    "sqrt": "SQRT(CASE WHEN {x} >= 0 THEN {x} END)",
    "square": "POWER({x}, 2)",
    "abs": "ABS({x})",
    "sign": "(1e0 * SIGN({x}))",
    "floor": "(1e0 * FLOOR({x}))",
    "ceil": "(1e0 * CEIL({x}))",
    "trunc": "(1e0 * SIGN({x}) * FLOOR(ABS({x})))",
    "round": "CASE WHEN {x} - FLOOR({x}) = 0.5 THEN 2e0 * FLOOR({x} / 2 + 0.5) ELSE FLOOR({x} + 0.5) END",  # to even
    "sin": "SIN({x})",
    "cos": "COS({x})",
    "tan": "TAN({x})",
    "arcsin": "ASIN(CASE WHEN ABS({x}) <= 1 THEN {x} END)",
    "arccos": "ACOS(CASE WHEN ABS({x}) <= 1 THEN {x} END)",
    "arctan": "ATAN({x})",
    "sinh": "CASE WHEN ABS({x}) < 1e-5 THEN {x} WHEN ABS({x}) < 709 THEN (EXP({x}) - EXP(-{x})) / 2 END",
    "cosh": "CASE WHEN ABS({x}) < 709 THEN (EXP({x}) + EXP(-{x})) / 2 END",
    "tanh": "CASE WHEN ABS({x}) < 1e-5 THEN {x} WHEN ABS({x}) > 20 THEN SIGN({x}) ELSE 1 - 2 / (EXP(2 * {x}) + 1) END",
    "arcsinh": "CASE WHEN ABS({x}) < 1e-5 THEN {x} ELSE SIGN({x}) * LN(ABS({x}) + SQRT(POWER({x}, 2) + 1)) END",
}
OPERATORS = {
    "/": "({x} / NULLIF({y}, 0))",
    "%/%": "(1e0 * FLOOR({x} / NULLIF({y}, 0)))",
    "%%": "({x} - {y} * FLOOR({x} / NULLIF({y}, 0)))",
    "**": "CASE WHEN {y} = 0 THEN 1e0 WHEN {x} = 0 THEN CASE WHEN {y} > 0 THEN 0e0 END"
    " WHEN {x} < 0 AND {y} <> FLOOR({y}) THEN NULL WHEN {y} * LN(ABS({x})) < -700 THEN 0e0"
    " WHEN {y} * LN(ABS({x})) < 709 THEN POWER({x}, {y}) END",
}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def limited(sql: str) -> str:
    """An expression has no variables, so an argument is written out at each use, and nesting multiplies its length."""
    if len(sql) > MAX_CHARACTERS:
        raise DataError(f"The SQL would pass the limit of {MAX_CHARACTERS:,} characters. Use predict for this model.")
    return sql


def _choose(condition: str, yes: str = "1e0", no: str = "0e0") -> str:
    return f"CASE ({condition}) WHEN TRUE THEN {yes} WHEN FALSE THEN {no} END"


def _minus(x: str, value: float) -> str:
    return f"({x} - {number(value)})" if value else x


class Expressions:
    def __init__(self, encoding: Encoding, dialect: Dialect) -> None:
        self.encoding, self.dialect = encoding, dialect
        self._numbers: dict[Node, str] = {}

    def number(self, node: Node) -> str:
        if node not in self._numbers:
            self._numbers[node] = limited(self._number(node))
        return self._numbers[node]

    def _number(self, node: Node) -> str:
        if not column_names(node):
            return number(constant(node, node))
        match node:
            case Name():
                return self._column(node.name)
            case Unary(operator="!"):
                return _choose(f"{self.number(node.operand)} = 0")
            case Unary():
                return f"({node.operator}{self.number(node.operand)})"
            case Chain():
                return self._chain(node)
        assert isinstance(node, Call)
        if function_name(node) in MATHEMATICS:
            return self._mathematics(node)
        x, learnt = self.number(node.arguments[0]), self._learnt(node)
        return f"({_minus(x, learnt.center)} / {number(learnt.scale)})" if isinstance(learnt, Affine) else x

    def _column(self, name: str) -> str:
        column, kind = self.dialect.identifier(name), self.encoding.inputs[name]
        if kind == "boolean":
            return self._answer(column)
        return self.dialect.days(column) if kind == "date" else self.dialect.double(column)

    def _answer(self, column: str) -> str:
        """1 or 0, whether the database holds a boolean, a number or text."""
        spellings = {**ANSWERS, "1": True, "0": False, "1.0": True, "0.0": False}
        cases = " ".join(f"WHEN '{word}' THEN {number(value)}" for word, value in spellings.items())
        return f"CASE LOWER({self.dialect.text(column)}) {cases} END"

    def _learnt(self, node: Node) -> Transform | None:
        return self.encoding.transforms.get(str(node)) if isinstance(node, Call) else None

    def _chain(self, node: Chain) -> str:
        operator, second = node.rest[0]
        if operator in ("+", "-"):
            signed = (self.number(Unary(sign, operand) if sign == "-" else operand) for sign, operand in node.rest)
            return total([self.number(node.first), *signed])
        if operator in ("&", "|"):
            truths = [_choose(f"{self.number(part)} <> 0") for part in (node.first, *(part for _, part in node.rest))]
            return joined("*", truths) if operator == "&" else f"(1e0 * SIGN({total(truths)}))"
        if operator in ("==", "!=") and (self._is_text(node.first) or self._is_text(second)):
            same = self._same_text(node.first, second)
            return _choose(same) if operator == "==" else _choose(same, "0e0", "1e0")
        if operator == "%in%" and self._is_text(node.first):
            return reduce(self._apply, node.rest[1:], _choose(self._same_text(node.first, second)))
        return reduce(self._apply, node.rest, self.number(node.first))

    def _apply(self, x: str, step: tuple[str, Node]) -> str:
        operator, operand = step
        if operator == "%in%":
            return _choose(f"{x} IN ({', '.join(map(number, _members(operand))) or number(math.inf)})")
        y, fixed = self.number(operand), None if column_names(operand) else float(constant(operand, operand))
        if operator == "**" and fixed is not None and fixed.is_integer() and abs(fixed) <= 10:
            return f"POWER({x}, {y})" if fixed >= 0 else f"POWER(NULLIF({x}, 0), {y})"
        if operator in OPERATORS:
            return limited(OPERATORS[operator].format(x=x, y=y))
        return f"({x} * {y})" if operator == "*" else _choose(f"{x} {operator.replace('==', '=')} {y}")

    def _mathematics(self, call: Call) -> str:
        name = function_name(call)
        first, *rest = inspect.signature(MATHEMATICS[name]).bind(*call.arguments, **dict(call.keywords)).args
        x, others = self.number(first), list(map(self.number, rest))
        match name:
            case "log" if others:
                return OPERATORS["/"].format(x=_LN.format(x=x), y=_LN.format(x=others[0]))
            case "round" if others:
                digits = int(constant(rest[0], call))
                there, back = ("*", "/") if digits >= 0 else ("/", "*")
                scale = number(10.0 ** abs(digits))
                return f"({FUNCTIONS[name].format(x=f'({x} {there} {scale})')} {back} {scale})"
            case "power":
                return self._apply(x, ("**", rest[0]))
            case "ifelse":
                return _choose(f"{x} <> 0", *others)
            case "minimum" | "maximum":
                extreme = self.dialect.extreme("LEAST" if name == "minimum" else "GREATEST", [x, *others])
                return f"CASE WHEN {joined('AND', [f'{part} IS NOT NULL' for part in (x, *others)])} THEN {extreme} END"
        return FUNCTIONS[name].format(x=x)

    def _is_text(self, node: Node) -> bool:
        if isinstance(node, Name):
            return self.encoding.inputs[node.name] == "text"
        if isinstance(node, Call) and function_name(node) in (*FACTORS, "I", "lower"):
            return self._is_text(node.arguments[0])
        return isinstance(self._learnt(node), Bins)

    def _text(self, node: Node) -> str:
        if isinstance(node, Name):
            return self.dialect.text(self.dialect.identifier(node.name))
        if not self._is_text(node):
            return self.dialect.text(self.number(node))
        assert isinstance(node, Call)
        if isinstance(bins := self._learnt(node), Bins):
            return self._bin(self.number(node.arguments[0]), bins)
        inner = self._text(node.arguments[0])
        return f"LOWER({inner})" if function_name(node) == "lower" else inner

    def _bin(self, x: str, bins: Bins) -> str:
        ends = ["<=" if bins.right else "<"] * len(bins.breaks)
        if bins.include_lowest:
            ends[0 if bins.right else -1] = "<" if bins.right else "<="
        labels = ["NULL", *map(self.dialect.string, bins.labels)]
        cases = zip(ends, map(number, bins.breaks), labels, strict=True)
        return f"CASE {' '.join(f'WHEN {x} {end} {edge} THEN {label}' for end, edge, label in cases)} END"

    def _same_text(self, left: Node, right: Node) -> str:
        if column_names(left) and column_names(right):
            return f"{self.dialect.exact(self._text(left))} = {self._text(right)}"
        variable, fixed = (left, right) if column_names(left) else (right, left)
        subject, literals = self.levels(variable, _members(fixed))
        return f"{subject} IN ({', '.join(literals)})" if literals else f"{subject} <> {subject}"

    def levels(self, node: Node, levels: Sequence[Level]) -> tuple[str, list[str]]:
        """An expression, and the value that it has at each of these levels."""
        while isinstance(node, Call) and function_name(node) in (*FACTORS, "I"):
            node = node.arguments[0]
        words = [str(level) for level in levels]
        if isinstance(node, Name) and self.encoding.inputs[node.name] in ("text", "label"):
            column, answers = self.dialect.identifier(node.name), [ANSWERS.get(word.lower()) for word in words]
            if len(answers) == 2 and set(answers) == {False, True}:
                return self._answer(column), [number(bool(answer)) for answer in answers]
            if answers in ([False], [True]):
                return self._spelled(column, answers[0] is True), ["1"]
            if any(type(level) is int and abs(level) > 2**53 for level in levels) and not self._is_text(node):
                return column, words  # a float would merge neighbours
        if not self._is_text(node) and not any(isinstance(level, str) for level in levels):
            return self.number(node), [number(float(level)) for level in levels]
        text = self._text(node)
        if words and all(map(_DAY.fullmatch, words)):
            text = f"REPLACE({text}, ' 00:00:00', '')"
        return self.dialect.exact(text), list(map(self.dialect.string, words))

    def _spelled(self, column: str, answer: bool) -> str:
        """1 for this answer however it is held, and 0 for any other value."""
        present = f"CASE WHEN {column} IS NOT NULL THEN 0 END"
        return f"CASE WHEN {self._answer(column)} = {int(answer)} THEN 1 ELSE {present} END"

    def combination(self, node: Node, weights: np.ndarray) -> str:
        """The weighted sum of a basis's columns."""
        while (learnt := self._learnt(node)) is None:  # I(poly(x, 2))
            assert isinstance(node, Call)
            node = node.arguments[0]
        assert isinstance(node, Call) and isinstance(learnt, Polynomial | Spline)
        x = self.number(node.arguments[0])
        return limited(_spline(x, learnt, weights) if isinstance(learnt, Spline) else _polynomial(x, learnt, weights))


def _members(node: Node) -> list[Any]:
    members = constant(node, node)
    return members if isinstance(members, list) else [members]


def _polynomial(x: str, polynomial: Polynomial, weights: np.ndarray) -> str:
    """Each column as a product over its roots, which keeps its digits at any degree."""
    columns = []
    for index in np.flatnonzero(weights).tolist():
        pairs = zip(polynomial.roots(index + 1), polynomial.scales, strict=False)
        factors = [_minus(x, root) + (f" / {number(scale)}" if scale != 1 else "") for root, scale in pairs]
        columns.append(" * ".join([number(weights[index] * polynomial.first), *factors]))
    return f"({total(columns)})"


def _spline(x: str, spline: Spline, weights: np.ndarray) -> str:
    """One polynomial for each piece, by Horner's rule."""
    pieces = []
    for centre, powers in zip(spline.centres, (spline.pieces @ weights).T, strict=True):
        *lower, piece = map(number, np.trim_zeros(powers, "b").tolist() or [0.0])
        for coefficient in reversed(lower):
            piece = f"({piece} * {_minus(x, centre)} + {coefficient})"
        pieces.append(piece)
    cases = (f"WHEN {x} < {number(edge)} THEN {piece}" for edge, piece in zip(spline.breaks, pieces, strict=False))
    return f"CASE {' '.join(cases)} ELSE {pieces[-1]} END"
