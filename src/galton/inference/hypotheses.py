"""Linear hypotheses as users write them: "a = b", "2 * a - b = 1, c = 0"."""

import re
from collections.abc import Sequence

import numpy as np

from galton.errors import FormulaError
from galton.formula.parser import parse_expression
from galton.formula.syntax import Chain, Constant, Name, Node, Unary


def parse_hypotheses(text: str | Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The matrix C and vector d of C b = d."""
    equations = [text] if isinstance(text, str) else text
    if not isinstance(equations, Sequence) or not all(isinstance(equation, str) for equation in equations):
        raise FormulaError("A hypothesis is text that names coefficients, such as 'a = b'.")
    whole, rows = ", ".join(equations), list[np.ndarray]()
    for equation in _with_placeholders(whole, names).replace("==", "=").split(","):
        try:
            nodes = [parse_expression(side) for side in equation.split("=")]
        except FormulaError:  # its message would quote the placeholders
            raise _not_linear(whole) from None
        with np.errstate(all="ignore"):
            sides = [_linear(node, len(names), whole) for node in nodes]
            rows += [side - sides[-1] for side in sides[:-1]] or sides
    if not np.isfinite(matrix := np.array(rows)).all():
        raise _not_linear(whole)
    if np.linalg.matrix_rank(matrix[:, :-1]) < len(rows):
        raise FormulaError(f"In {whole!r}, an equation names no coefficient, or follows from the others.")
    return matrix[:, :-1], -matrix[:, -1]


def _with_placeholders(text: str, names: Sequence[str]) -> str:
    """Coefficient names hold any characters, so they are found first, longest first, and become `0`, `1` and so on."""
    compact = _compact(text)
    present = sorted((at for at, name in enumerate(names) if _compact(name) in compact), key=lambda at: -len(names[at]))
    pattern = "|".join(f"({_spellings(names[at])})" for at in present) or "(?!)"
    replaced = re.sub(pattern, lambda match: f"\0{present[(match.lastindex or 0) - 1]}\0", text.replace("\0", ""))
    if unknown := re.search(r"(?<![\d.])[^\W\d][^\s=,+*/-]*|`.*", re.sub(r"\0\d+\0", " ", replaced)):
        listed = ", ".join(names[:10]) + (", …" if len(names) > 10 else "")
        raise FormulaError(f"{unknown[0]} is not a coefficient. They are {listed}.")
    return replaced.replace("\0", "`")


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


def _linear(node: Node, width: int, text: str) -> np.ndarray:
    """Weights on the coefficients, then a constant."""
    weights = np.zeros(width + 1)
    match node:
        case Name():
            weights[int(node.name)] = 1.0
        case Constant(value=int() | float() as value):
            weights[-1] = value
        case Unary(operator="+" | "-"):
            weights = _linear(node.operand, width, text) * (-1 if node.operator == "-" else 1)
        case Chain():
            weights = _linear(node.first, width, text)
            for operator, operand in node.rest:
                weights = _combine(weights, operator, _linear(operand, width, text), text)
        case _:
            raise _not_linear(text)
    return weights


def _combine(left: np.ndarray, operator: str, right: np.ndarray, text: str) -> np.ndarray:
    if operator in ("+", "-"):
        return left + right if operator == "+" else left - right
    if operator == "*" and not left[:-1].any():
        return left[-1] * right
    if right[:-1].any() or operator not in ("*", "/") or (operator == "/" and not right[-1]):
        raise _not_linear(text)
    return left * right[-1] if operator == "*" else left / right[-1]


def _not_linear(text: str) -> FormulaError:
    return FormulaError(f"{text!r} is not a linear hypothesis, such as 'a = b' or '2 * a - b = 1'.")
