"""Hypotheses as users write them: "a = b", "2 * a - b = 1, c = 0", "-Intercept / dose"."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from galton.errors import FormulaError
from galton.formula.parser import parse_expression
from galton.formula.syntax import Call, Chain, Constant, Name, Node, Unary
from galton.inference.slopes import SLOPES

FUNCTIONS = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt}
ShortNames = Callable[[str], Mapping[str, set[str]]]  # those in a text, and the full names that each could mean


@dataclass(frozen=True)
class Equations:
    """Each is the difference of two sides, in which a name is a coefficient's number."""

    text: str
    sides: tuple[tuple[Node, Node], ...]

    def at(self, coef: np.ndarray, divisors: list[np.ndarray] | None = None) -> np.ndarray:
        """Equations x (the value, then its gradient). `divisors` gains the same for whatever is divided by."""
        value = _Value(coef, self.text, [] if divisors is None else divisors)
        with np.errstate(all="ignore"):
            return np.array([value(left) - value(right) for left, right in self.sides])


def parse_hypotheses(text: str | Sequence[str], names: Sequence[str], short: ShortNames = lambda _: {}) -> Equations:
    equations = [text] if isinstance(text, str) else text
    if not isinstance(equations, Sequence) or not all(isinstance(equation, str) for equation in equations):
        raise FormulaError("A hypothesis is text that names coefficients, such as 'a = b'.")
    whole, sides = ", ".join(equations), list[tuple[Node, Node]]()
    for equation in _with_placeholders(whole, names, short).replace("==", "=").split(","):
        try:
            nodes = [parse_expression(side) for side in equation.split("=")]
        except FormulaError:  # its message would quote the placeholders
            raise _not_understood(whole) from None
        sides += [(node, nodes[-1]) for node in nodes[:-1]] or [(nodes[0], Constant(0))]
    parsed = Equations(whole, tuple(sides))
    rows = parsed.at(2 + np.cos(np.arange(len(names))))[:, 1:]  # at a point with nothing special about it
    if np.isfinite(rows).all() and np.linalg.matrix_rank(rows) < len(rows):
        raise FormulaError(f"In {whole!r}, an equation names no coefficient, or follows from the others.")
    return parsed


def _with_placeholders(text: str, names: Sequence[str], short: ShortNames) -> str:
    """Names hold any characters, so they are found first, and become `0`, `1` and so on. Full names come first."""
    compact = _compact(text)
    meanings = {name: {name} for name in names if _compact(name) in compact}
    replaced, unknown = _replaced(text, meanings, names)
    if unknown:
        replaced, unknown = _replaced(text, {**short(text), **meanings}, names)
    if unknown:
        listed = ", ".join(names[:10]) + (", …" if len(names) > 10 else "")
        raise FormulaError(f"{unknown} is not a coefficient. They are {listed}.")
    return replaced


def _replaced(text: str, meanings: Mapping[str, set[str]], names: Sequence[str]) -> tuple[str, str | None]:
    """The text with placeholders, and the first word that has none."""
    spelt = sorted(meanings, key=lambda name: -len(name))

    def placeholder(match: re.Match[str]) -> str:
        full, *others = sorted(meanings[spelt[(match.lastindex or 0) - 1]])
        if others:
            raise FormulaError(f"{match[0]} could be {full} or {others[0]}. Write the full name.")
        return f"\0{names.index(full)}\0" if full in names else " 0 "  # a reference level

    pattern = "|".join(f"({_spellings(name)})" for name in spelt) or "(?!)"
    replaced = re.sub(pattern, placeholder, text.replace("\0", ""))
    rest = re.sub(rf"\0\d+\0|\b({'|'.join(FUNCTIONS)})\(", " ", replaced)
    unknown = re.search(r"(?<![\d.])[^\W\d][^\s=,+*/-]*|`.*|(?<= ): |\[.*", rest)
    return replaced.replace("\0", "`"), unknown and (unknown[0] if unknown[0][0] not in ":[" else repr(text))


def _compact(text: str) -> str:
    return text.replace(" ", "").replace("**", "^").replace('"', "'")


def _spellings(name: str) -> str:
    """A pattern for the name, such that I(x^2) finds I(x ** 2). A name that reads as a number needs backticks."""
    exact = re.escape(name)
    if re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", name):
        return f"`{exact}`"
    head, bracket, level = exact.partition(r"\[")  # levels are matched exactly
    if "(" in head:
        head = head.replace(r"\ ", " ?").replace(r"\*\*", r"(?:\*\*|\^)").replace("'", "['\"]")
    return rf"`{exact}`|(?<![\w.]){head}{bracket}{level}(?![\w.\[(])"


@dataclass(frozen=True)
class _Value:
    """Call it on a node, for its value and then its gradient."""

    coef: np.ndarray
    text: str
    divisors: list[np.ndarray]

    def __call__(self, node: Node) -> np.ndarray:
        value = np.zeros(1 + len(self.coef))
        match node:
            case Name():
                value[[0, 1 + int(node.name)]] = self.coef[int(node.name)], 1.0
            case Constant(value=int() | float() as number) if abs(number) < 1e300:
                value[0] = number
            case Unary(operator="+" | "-"):
                value = self(node.operand) * (-1 if node.operator == "-" else 1)
            case Call(arguments=(argument,), keywords=()) if node.function in FUNCTIONS:
                inner = self(argument)
                value = np.r_[FUNCTIONS[node.function](inner[0]), SLOPES[node.function](inner[0]) * inner[1:]]
            case Chain():
                value = self(node.first)
                for operator, operand in node.rest:
                    value = self._combined(value, operator, self(operand))
            case _:
                raise _not_understood(self.text)
        return value

    def _combined(self, left: np.ndarray, operator: str, right: np.ndarray) -> np.ndarray:
        a, da, b, db = left[0], left[1:], right[0], right[1:]
        if operator in ("+", "-"):
            return left + right if operator == "+" else left - right
        if operator == "*":
            return np.r_[a * b, da * b + a * db]
        if operator == "**" and not db.any():
            return np.r_[a**b, b * a ** (b - 1) * da]
        if operator != "/":
            raise _not_understood(self.text)
        self.divisors.extend([right] * bool(db.any()))
        return np.r_[a / b, (da - a / b * db) / b]


def _not_understood(text: str) -> FormulaError:
    return FormulaError(f"{text!r} is not a hypothesis, such as 'a = b', '2 * a - b = 1' or 'a / b'.")
