"""The derivative of a formula's variable with respect to a column, by the chain rule.

Finite differences won't do: with t + I(t ** 2) on timestamps, the two slopes cancel to below their error.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from galton.errors import DataError
from galton.formula.functions import FACTORS, OPERATORS, evaluate_numbers, function_name
from galton.formula.smooths.basis import Smooth
from galton.formula.splines import Spline
from galton.formula.syntax import Call, Chain, Name, Node, Unary, column_names
from galton.formula.transforms import Transform
from galton.formula.vocabulary import OF_LEVELS
from galton.tables.columns import Chunk

STEPS = ("sign", "floor", "ceil", "trunc", "round", "cut", "qcut", *FACTORS, "lower", *OF_LEVELS)
SLOPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.ones_like,
    "as.numeric": np.ones_like,
    "log": np.reciprocal,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "logit": lambda x: 1 / (x * (1 - x)),
    "exp": np.exp,
    "expm1": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "square": lambda x: 2 * x,
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
    "tan": lambda x: np.cos(x) ** -2,
    "arcsin": lambda x: (1 - x * x) ** -0.5,
    "arccos": lambda x: -((1 - x * x) ** -0.5),
    "arctan": lambda x: 1 / (1 + x * x),
    "sinh": np.cosh,
    "cosh": np.sinh,
    "tanh": lambda x: np.cosh(x) ** -2,
    "arcsinh": lambda x: (1 + x * x) ** -0.5,
}


@dataclass(frozen=True)
class Slopes:
    """Call it on a node, under np.errstate. Steps count as flat, and a kink as the mean of its two sides."""

    column: str
    chunk: Chunk
    transforms: Mapping[str, Transform]

    def __call__(self, node: Node) -> np.ndarray:
        if self.column in column_names(node):
            match node:
                case Name():
                    return np.ones(self.chunk.n_rows)
                case Unary(operator="+" | "-"):
                    return -self(node.operand) if node.operator == "-" else self(node.operand)
                case Chain() if node.precedence > 4 and node.rest[-1][0] not in ("%in%", "%/%"):
                    left = replace(node, rest=node.rest[:-1]) if len(node.rest) > 1 else node.first
                    return self._operation(left, *node.rest[-1])
                case Call() if function_name(node) not in STEPS:
                    return self._call(node)
        return np.zeros(self.chunk.n_rows)

    def _value(self, node: Node) -> np.ndarray:
        return evaluate_numbers(node, self.chunk, self.transforms)

    def _operation(self, left: Node, operator: str, right: Node) -> np.ndarray:
        da, db = self(left), self(right)
        if operator in ("+", "-"):
            return OPERATORS[operator](da, db)
        a, b = self._value(left), self._value(right)
        if operator == "**":
            return _chained(b * a ** (b - 1), da) + _chained(a**b * np.log(a), db)
        return da * b + a * db if operator == "*" else (da - a / b * db) / b if operator == "/" else da - a // b * db

    def _call(self, call: Call) -> np.ndarray:
        name, first = function_name(call), call.arguments[0]
        if isinstance(smooth := self.transforms.get(str(call)), Smooth):
            xs, speeds = list(map(self._value, call.arguments)), enumerate(map(self, call.arguments))
            return np.sum([smooth.slope(*xs, along=at) * speed[:, None] for at, speed in speeds], axis=0)
        if str(call) in self.transforms:
            return (_transform_slope(self.transforms[str(call)], self._value(first)).T * self(first)).T
        named = dict(call.keywords)
        others = [*call.arguments[1:], *(named[key] for key in sorted(named, key=lambda key: key == "no"))]
        if name in SLOPES and not others:
            return _chained(SLOPES[name](self._value(first)), self(first))
        if name == "as.Date":  # a step, but one whose slope by the day is what is asked for
            return self(first)
        if name == "log":
            return self._operation(Call("log", (first,)), "/", Call("log", (others[0],)))
        if name == "power":
            return self._operation(first, "**", others[0])
        if name == "ifelse":
            return np.where(self._value(first), *map(self, others))
        if name in ("minimum", "maximum"):
            chosen = np.array(list(map(self._value, call.arguments))) == self._value(call)
            return np.where(chosen, list(map(self, call.arguments)), 0.0).sum(axis=0) / chosen.sum(axis=0)
        raise DataError(f"margins() doesn't know the slope of {call}. Compute that column first.")


def _chained(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Where the inner function is flat, the outer one's slope needn't be finite."""
    return np.where(inner == 0, 0.0, outer * inner)


def _transform_slope(transform: Callable, x: np.ndarray) -> np.ndarray:
    if not isinstance(transform, Spline):
        return transform(x + 1e-100j).imag * 1e100  # a polynomial, for which a complex step is exact
    knots = np.unique(transform.knots)
    step = np.maximum(1e-5 * np.diff(knots).min(), 8 * np.spacing(np.abs(x)))
    above, below = x + step, x - step
    return (transform(above) - transform(below)) / (above - below)[:, None]
