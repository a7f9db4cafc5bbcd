"""A formula's variables in SQL. Every piece stands alone as an operand, and is NULL where NumPy would give NaN."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.formula.crossing import Crossing
from galton.formula.encoding import Encoding
from galton.formula.functions import FACTORS, MATHEMATICS, as_number, constant, function_name
from galton.formula.levels import ANSWERS, MISSING_LEVEL, Levels
from galton.formula.recoding import Recoding
from galton.formula.smooths.basis import Margin, Smooth
from galton.formula.splines import Spline
from galton.formula.syntax import Call, Chain, Name, Node, Unary, column_names, keeps_missing
from galton.formula.transforms import Affine, Bins, Polynomial, Transform
from galton.model.sql.dialects import Dialect, finite, joined, number, total
from galton.model.sql.levels import LevelColumn, Match
from galton.tables import Level

MAX_CHARACTERS = 50_000_000

# Each keeps within its function's domain, because most databases answer LN(0) or EXP(800) by failing the query.
# Near zero, a series takes over from a difference that would cancel.
_EXP = "CASE WHEN {x} < -700 THEN 0e0 WHEN {x} < 709 THEN EXP({x}) END"
_LN = "LN(CASE WHEN {x} > 0 THEN {x} END)"


def _logarithm(base: int) -> str:
    """Whole at a power of the base, where a floor or a comparison would show the last bit."""
    ratio = f"{_LN} / {number(math.log(base))}"
    return f"CASE WHEN POWER({number(base)}, FLOOR({ratio} + 0.5)) = {{x}} THEN FLOOR({ratio} + 0.5) ELSE {ratio} END"


FUNCTIONS = {
    "as.numeric": "{x}",
    "exp": _EXP,
    "log": _LN,
    "log2": _logarithm(2),
    "log10": _logarithm(10),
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
    "**": "CASE WHEN {y} = 0 THEN 1e0 WHEN {x} = 0 THEN CASE WHEN {y} > 0 THEN 0e0 END"
    " WHEN {x} < 0 AND {y} <> FLOOR({y}) THEN NULL WHEN {y} * LN(ABS({x})) < -700 THEN 0e0"
    " WHEN {y} * LN(ABS({x})) < 709 THEN POWER({x}, {y}) END",
}


def limited(sql: str) -> str:
    """An expression has no variables, so an argument is written out at each use, and nesting multiplies its length."""
    require_length(len(sql))
    return sql


def require_length(length: int) -> None:
    if length > MAX_CHARACTERS:
        raise DataError(f"The SQL would pass the limit of {MAX_CHARACTERS:,} characters. Use predict for this model.")


def _choose(condition: str, yes: str = "1e0", no: str = "0e0") -> str:
    return f"CASE ({condition}) WHEN TRUE THEN {yes} WHEN FALSE THEN {no} END"


def _minus(x: str, value: float) -> str:
    return f"({x} - {number(value)})" if value else x


class Expressions:
    def __init__(self, encoding: Encoding, dialect: Dialect) -> None:
        self.encoding, self.dialect = encoding, dialect
        self._numbers: dict[Node, str] = {}
        self._transforms = dict(encoding.transforms)

    def number(self, node: Node) -> str:
        if node not in self._numbers:
            self._numbers[node] = limited(self._number(node))
        return self._numbers[node]

    def _number(self, node: Node) -> str:
        if not column_names(node):
            return number(as_number(constant(node, node), node))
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
        if isinstance(learnt, Crossing | Recoding) or keeps_missing(node):
            raise DataError(f"In SQL, {node} can only be a term, or be compared with its levels.")
        if isinstance(learnt, Smooth):  # it has a value wherever its arguments do
            return total(list(map(self.number, node.arguments)))
        if node.function == "as.Date":
            return FUNCTIONS["floor"].format(x=x)
        return f"({_minus(x, learnt.center)} / {number(learnt.scale)})" if isinstance(learnt, Affine) else x

    def offset(self, node: Node) -> str:
        """SQL has no infinity, so with no exposure it is a number whose mean is zero all the same."""
        if isinstance(node, Call) and function_name(node) == "log" and column_names(node):
            return f"CASE WHEN {self.number(node.arguments[0])} = 0 THEN -1e300 ELSE {self.number(node)} END"
        return self.number(node)

    def _column(self, name: str) -> str:
        column, kind = self.dialect.identifier(name), self.encoding.inputs[name]
        if kind == "boolean":
            return LevelColumn(self.dialect, column).answer()
        if kind == "date":
            return f"({self.dialect.microseconds(column).value} / 86400e6)"
        return self.dialect.number(column).value if kind == "number" else self.dialect.level(column).or_null

    def readable(self, name: str) -> str:
        """What must hold before this column is read; it may be empty."""
        column, kind = self.dialect.identifier(name), self.encoding.inputs[name]
        if kind not in ("date", "number"):
            return ""
        test = (self.dialect.microseconds if kind == "date" else self.dialect.number)(column).test
        return f"({column} IS NULL OR {test})" if test and name in self.encoding.formula.optional else test

    def _learnt(self, node: Node) -> Transform | None:
        return self._transforms.get(str(node)) if isinstance(node, Call) else None

    def _chain(self, node: Chain) -> str:
        operator, second = node.rest[0]
        if operator in ("+", "-"):
            signed = (self.number(Unary(sign, operand) if sign == "-" else operand) for sign, operand in node.rest)
            return total([self.number(node.first), *signed])
        if operator in ("&", "|", "||"):
            truths = [_choose(f"{self.number(part)} <> 0") for part in (node.first, *(part for _, part in node.rest))]
            return joined("*", truths) if operator == "&" else f"(1e0 * SIGN({total(truths)}))"
        if operator in ("==", "!=") and (self._is_labels(node.first) or self._is_labels(second)):
            same = self._same(node.first, second)
            return same if operator == "==" else f"(1 - {same})"
        if operator == "%in%" and self._is_labels(node.first):
            return reduce(self._apply, node.rest[1:], self._same(node.first, second))
        return reduce(self._apply, node.rest, self.number(node.first))

    def _apply(self, x: str, step: tuple[str, Node]) -> str:
        operator, operand = step
        if operator == "%in%":
            members = (number(as_number(member, operand)) for member in _members(operand))
            return _choose(f"{x} IN ({', '.join(members) or number(math.inf)})")
        y = self.number(operand)
        fixed = None if column_names(operand) else as_number(constant(operand, operand), operand)
        if operator == "**" and fixed is not None and fixed.is_integer() and abs(fixed) <= 10:
            return f"POWER({x}, {y})" if fixed >= 0 else f"POWER(NULLIF({x}, 0), {y})"
        if operator in ("%%", "%/%"):
            rest = limited(self.dialect.remainder(x, y, whole=fixed is not None and fixed.is_integer()))
            modulus = limited(f"CASE WHEN {rest} * SIGN({y}) < 0 THEN {rest} + {y} ELSE {rest} END")
            return modulus if operator == "%%" else f"(1e0 * FLOOR(({x} - {modulus}) / NULLIF({y}, 0) + 0.5))"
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

    def _labelled(self, node: Node) -> tuple[Node, bool]:
        """What is inside C(), I() and lower(), and whether it is lowered."""
        lowered = False
        while isinstance(node, Call) and function_name(node) in (*FACTORS, "I", "lower") and not keeps_missing(node):
            lowered |= function_name(node) == "lower"
            node = node.arguments[0]
        return node, lowered

    def _level_column(self, node: Node) -> LevelColumn | None:
        node, lowered = self._labelled(node)
        if isinstance(node, Name) and self.encoding.inputs[node.name] in ("text", "label"):
            return LevelColumn(self.dialect, self.dialect.identifier(node.name), lowered)
        return None

    def _binned(self, node: Node) -> str | None:
        node, lowered = self._labelled(node)
        if not isinstance(node, Call) or keeps_missing(node) or not isinstance(bins := self._learnt(node), Bins):
            return None
        labels = tuple(map(str.lower, bins.labels)) if lowered else bins.labels
        return self.dialect.exact(self._bin(self.number(node.arguments[0]), bins, labels))

    def _is_labels(self, node: Node) -> bool:
        inner = self._labelled(node)[0]
        return (
            isinstance(self._learnt(inner), Crossing | Recoding)
            or keeps_missing(inner)
            or bool(self._level_column(node) or self._binned(node))
        )

    def _bin(self, x: str, bins: Bins, names: Sequence[str]) -> str:
        ends = ["<=" if bins.right else "<"] * len(bins.breaks)
        if bins.include_lowest:
            ends[0 if bins.right else -1] = "<" if bins.right else "<="
        labels = ["NULL", *map(self.dialect.string, names)]
        cases = zip(ends, map(number, bins.breaks), labels, strict=True)
        return f"CASE {' '.join(f'WHEN {x} {end} {edge} THEN {label}' for end, edge, label in cases)} END"

    def _same(self, left: Node, right: Node) -> str:
        """1 or 0, for labels against constants or another variable."""
        if column_names(left) and column_names(right):
            return self._same_variables(left, right)
        variable, fixed = (left, right) if column_names(left) else (right, left)
        if column := self._level_column(variable):
            return column.among(_members(fixed))
        subject, literals = self.levels(variable, _members(fixed))
        return _choose(f"{subject} IN ({', '.join(literals)})" if literals else f"{subject} <> {subject}")

    def _same_variables(self, *pair: Node) -> str:
        columns = list(map(self._level_column, pair))
        texts = [c.spelled(list(ANSWERS)) if c else self._binned(n) for c, n in zip(columns, pair, strict=True)]
        kinds = {self.encoding.inputs[name] for node in pair for name in column_names(node)}
        if None in texts or kinds == {"label"}:
            return _choose(" = ".join(map(self.number, pair)))
        left, right = map(str, texts)
        lowered = any(column and column.lowered for column in columns)
        doubt = f" WHEN {self.dialect.may_differ_by_case(left, right)} THEN NULL" * lowered
        return f"CASE WHEN {left} = {right} THEN 1e0{doubt} WHEN {left} <> {right} THEN 0e0 END"

    def levels(self, node: Node, levels: Sequence[Level]) -> Match:
        if column := self._level_column(node):
            return column.match(levels)
        if binned := self._binned(node):
            return binned, [self.dialect.string(str(level)) for level in levels]
        inner, lowered = self._labelled(node)
        if isinstance(inner, Call) and keeps_missing(inner) and not lowered:
            return self._or_missing(inner, levels)
        if isinstance(inner, Call) and isinstance(recoding := self._learnt(inner), Recoding) and not lowered:
            known, (subject, literals) = Levels(recoding.labels), self.levels(inner.arguments[0], recoding.old)
            cases = " ".join(f"WHEN {old} THEN {new}" for old, new in zip(literals, recoding.places, strict=False))
            return f"CASE {subject} {cases} ELSE {recoding.places[-2]} END", [str(known.code(each)) for each in levels]
        if isinstance(inner, Call) and isinstance(crossing := self._learnt(inner), Crossing) and not lowered:
            known = Levels(crossing.labels)
            return self._cell(inner, crossing), [number(known.code(level)) for level in levels]
        return self.number(node), [number(float(level)) for level in levels]

    def _or_missing(self, call: Call, levels: Sequence[Level]) -> Match:
        """The position of a row's level among these."""
        plain = replace(call, keywords=tuple(pair for pair in call.keywords if pair[0] != "missing"))
        if learnt := self._learnt(call):
            self._transforms[str(plain)] = learnt
        places = {level: at for at, level in enumerate(levels)}
        absent = joined("OR", [self._is_missing(name) for name in column_names(call)])
        missing, found = places.pop(MISSING_LEVEL, -1), "-1"
        if places:
            subject, literals = self.levels(plain, list(places))
            cases = " ".join(f"WHEN {literal} THEN {at}" for literal, at in zip(literals, places.values(), strict=True))
            found = f"CASE {subject} {cases} ELSE -1 END"
        return f"CASE WHEN {absent} THEN {missing} ELSE {found} END", list(map(str, range(len(levels))))

    def _is_missing(self, name: str) -> str:
        column = self.dialect.identifier(name)
        if self.encoding.inputs[name] in ("text", "label"):
            return f"{column} IS NULL"
        return f"({column} IS NULL OR NOT ({finite(self._column(name))}))"

    def _cell(self, call: Call, crossing: Crossing) -> str:
        """The position of a row's combination among all of them."""
        places, stride = [], 1
        for part, levels in zip(call.arguments, crossing.parts, strict=True):
            subject, literals = self.levels(part, levels)
            cases = " ".join(f"WHEN {literal} THEN {code * stride}" for code, literal in enumerate(literals))
            places.append(f"CASE {subject} {cases} END")
            stride *= len(levels)
        return total(places)

    def combination(self, node: Node, weights: np.ndarray) -> str:
        """The weighted sum of a basis's columns."""
        while (learnt := self._learnt(node)) is None:  # I(poly(x, 2))
            assert isinstance(node, Call)
            node = node.arguments[0]
        assert isinstance(node, Call) and isinstance(learnt, Polynomial | Spline | Smooth)
        if isinstance(learnt, Smooth):
            xs = list(map(self.number, node.arguments))
            return limited(_smooth(xs, learnt.margins, (learnt.centring @ weights).reshape(learnt.sizes)))
        x = self.number(node.arguments[0])
        if isinstance(learnt, Polynomial):
            return limited(_polynomial(x, learnt, weights))
        return limited(_piecewise(x, learnt.breaks, learnt.pieces @ weights))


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


def _smooth(xs: Sequence[str], margins: Sequence[Margin], weights: np.ndarray) -> str:
    """`weights` has an axis for each variable. Each column of the first multiplies a smooth of the others."""
    if margins[1:]:
        used = ((unit, own) for unit, own in zip(np.eye(len(weights)), weights, strict=True) if own.any())
        products = (f"{_smooth(xs, margins[:1], unit)} * {_smooth(xs[1:], margins[1:], own)}" for unit, own in used)
        return limited(f"({total(list(products))})")
    cardinal = margins[0].cardinal
    x = f"({_minus(xs[0], cardinal.knots[0])} / {number(cardinal.span)})"
    return _piecewise(f"({x} - FLOOR({x}))" if cardinal.cyclic else x, cardinal.breaks, margins[0].pieces @ weights)


def _piecewise(x: str, breaks: np.ndarray, polynomials: np.ndarray) -> str:
    """One for each piece, as `Spline` has them, by Horner's rule."""
    pieces = []
    for centre, powers in zip([breaks[0], *breaks], polynomials.T, strict=True):
        *lower, piece = map(number, np.trim_zeros(powers, "b").tolist() or [0.0])
        for coefficient in reversed(lower):
            piece = f"({piece} * {_minus(x, centre)} + {coefficient})"
        pieces.append(piece)
    cases = (f"WHEN {x} < {number(edge)} THEN {piece}" for edge, piece in zip(breaks, pieces, strict=False))
    return f"CASE {' '.join(cases)} ELSE {pieces[-1]} END"
