"""A formula's operators and functions of numbers, row by row."""

from collections.abc import Callable
from functools import reduce

import numpy as np


def truth(test: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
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
    "==": truth(np.equal), "!=": truth(np.not_equal), "<": truth(np.less), "<=": truth(np.less_equal),
    ">": truth(np.greater), ">=": truth(np.greater_equal), "&": truth(np.logical_and), "|": truth(np.logical_or),
    "||": truth(np.logical_or),
}  # fmt: skip
UNARY_OPERATORS: dict[str, Callable[..., np.ndarray]] = {
    "-": np.negative,
    "+": np.positive,
    "!": truth(np.logical_not),
}
MATHEMATICS: dict[str, Callable[..., np.ndarray]] = {
    **{
        name: _unary(getattr(np, name))
        for name in (
            "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "abs", "sign", "floor", "ceil", "trunc",
            "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh",
        )
    },
    "as.numeric": _unary(np.positive),
    "log": _log,
    "round": _round,
    "power": _power,
    "logit": lambda x: np.log(x / (1 - x)),
    "minimum": _binary(np.minimum),
    "maximum": _binary(np.maximum),
    "ifelse": _ifelse,
}  # fmt: skip
