"""The expression tree, and how it is printed. Printed text parses back to the same tree."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

PRECEDENCE = {
    "|": 1, "||": 1, "&": 2, "==": 4, "!=": 4, "<": 4, "<=": 4, ">": 4, ">=": 4,
    "+": 5, "-": 5, "*": 6, "/": 6, "%%": 7, "%/%": 7, "%in%": 7, ":": 8, "**": 10,
}  # fmt: skip
UNARY_PRECEDENCE = {"!": 3, "-": 9, "+": 9}
CONSTANTS = {
    "TRUE": True, "True": True, "FALSE": False, "False": False, "Inf": math.inf, "np.inf": math.inf, "np.pi": math.pi,
}  # fmt: skip
IDENTIFIER = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
_is_identifier = re.compile(IDENTIFIER).fullmatch


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        plain = _is_identifier(self.name) and self.name not in CONSTANTS
        return self.name if plain else "`" + self.name.replace("`", "``") + "`"


@dataclass(frozen=True)
class Dot:
    def __str__(self) -> str:
        return "."


@dataclass(frozen=True)
class Constant:
    value: bool | int | float | str

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return "'" + self.value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        return "Inf" if self.value == math.inf else repr(self.value)


class _Compound:
    """Known by its text, which is made once, so that a large expression is as cheap a key as a name."""

    def _printed(self) -> str:
        raise NotImplementedError

    @cached_property
    def _text(self) -> str:
        return self._printed()

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Compound) and self._text == other._text


@dataclass(frozen=True, eq=False)
class Call(_Compound):
    """A function call. The function "[" is a list in square brackets."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    def _printed(self) -> str:
        inside = ", ".join([*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)])
        return f"[{inside}]" if self.function == "[" else f"{self.function}({inside})"

    @property
    def plain_name(self) -> str:
        return self.function.removeprefix("np.").removeprefix("numpy.")


@dataclass(frozen=True, eq=False)
class Unary(_Compound):
    operator: str
    operand: Node

    def _printed(self) -> str:
        return self.operator + _bracketed(self.operand, UNARY_PRECEDENCE[self.operator])


@dataclass(frozen=True, eq=False)
class Chain(_Compound):
    """Operators of one precedence, applied from the left. Flat, so that a long sum is not a deep tree."""

    first: Node
    rest: tuple[tuple[str, Node], ...]

    @property
    def precedence(self) -> int:
        return PRECEDENCE[self.rest[0][0]]

    def _printed(self) -> str:
        tighter = self.precedence + 1
        rest = (f" {operator} {_bracketed(operand, tighter)}" for operator, operand in self.rest)
        return _bracketed(self.first, tighter) + "".join(rest)


Node = Name | Dot | Constant | Call | Unary | Chain


def _bracketed(node: Node, needed: int) -> str:
    if isinstance(node, Chain | Unary):
        own = node.precedence if isinstance(node, Chain) else UNARY_PRECEDENCE[node.operator]
        return str(node) if own >= needed else f"({node})"
    return str(node)


def label(node: Node) -> str:
    """How a variable appears in a coefficient's name."""
    return node.name if isinstance(node, Name) else str(node)


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call():
            return (*node.arguments, *(value for _, value in node.keywords))
        case Unary():
            return (node.operand,)
        case Chain():
            return (node.first, *(operand for _, operand in node.rest))
    return ()


def walk(node: Node) -> list[Node]:
    """Every node, innermost first."""
    found, waiting = [], [node]
    while waiting:
        found.append(waiting.pop())
        waiting += children(found[-1])
    return found[::-1]


def column_names(node: Node) -> list[str]:
    if isinstance(node, Name):
        return [node.name]
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Name)))


def keeps_missing(node: Node) -> bool:
    """As C(g, missing='level') does."""
    return isinstance(node, Call) and any(key == "missing" for key, _ in node.keywords)


def required_columns(node: Node) -> list[str]:
    """Those without which the expression has no value."""
    if isinstance(node, Name):
        return [node.name]
    return [] if keeps_missing(node) else [name for child in children(node) for name in required_columns(child)]


def replace_names(node: Node, replacement: Callable[[Name], Node]) -> Node:
    match node:
        case Name():
            return replacement(node)
        case Call():
            arguments = tuple(replace_names(argument, replacement) for argument in node.arguments)
            keywords = tuple((key, replace_names(value, replacement)) for key, value in node.keywords)
            return Call(node.function, arguments, keywords)
        case Unary():
            return Unary(node.operator, replace_names(node.operand, replacement))
        case Chain():
            rest = tuple((operator, replace_names(operand, replacement)) for operator, operand in node.rest)
            return Chain(replace_names(node.first, replacement), rest)
    return node


NARROW = str.maketrans("～＋－−＊／：（），＝＜＞！｜＆", "~+--*/:(),=<>!|&")  # what a Chinese keyboard types


def compact(name: str) -> str:
    """The same for all spellings of a name, such as I(x^2) and I(x ** 2)."""
    return name.translate(NARROW).replace(" ", "").replace("^", "**").replace('"', "'").strip("`")
