"""Linear hypotheses as users write them: "a = b", "2 * a - b = 1, c = 0"."""

import re
from collections.abc import Sequence

import numpy as np

from galton.errors import FormulaError
from galton.formula.parser import parse_expression
from galton.formula.syntax import Chain, Constant, Name, Node, Unary


def parse_hypotheses(text: str | Sequence[str], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The matrix C and vector d of C b = d."""
    whole = text if isinstance(text, str) else ", ".join(text)
    rows = []
    for equation in _with_placeholders(whole, names).replace("==", "=").split(","):
        sides = [_linear(parse_expression(side), len(names), whole) for side in equation.split("=")]
        rows += [side - sides[-1] for side in sides[:-1]] or sides
    matrix = np.array(rows)
    if np.linalg.matrix_rank(matrix[:, :-1]) < len(rows):
        raise FormulaError(f"In {whole!r}, an equation names no coefficient, or follows from the others.")
    return matrix[:, :-1], -matrix[:, -1]


def _with_placeholders(text: str, names: Sequence[str]) -> str:
    """Coefficient names hold any characters, so they are found first, longest first, and become `0`, `1` and so on."""
    present = {name: at for at, name in enumerate(names) if name in text}
    options = "|".join(map(re.escape, sorted(present, key=len, reverse=True))) or "(?!)"
    pattern = rf"`({options})`|(?<![\w.])({options})(?![\w.\[(])"
    replaced = re.sub(pattern, lambda match: f"\0{present[match[1] or match[2]]}\0", text)
    if unknown := re.search(r"(?<![\d.])[^\W\d][^\s=,+*/-]*|`.*", re.sub(r"\0\d+\0", " ", replaced)):
        listed = ", ".join(names[:10]) + (", …" if len(names) > 10 else "")
        raise FormulaError(f"{unknown[0]} is not a coefficient. They are {listed}.")
    return replaced.replace("\0", "`")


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
