"""Text to an expression tree, by precedence climbing."""

import re
from functools import lru_cache
from typing import NoReturn

from galton.errors import FormulaError
from galton.formula.syntax import (
    CONSTANTS,
    IDENTIFIER,
    PRECEDENCE,
    UNARY_PRECEDENCE,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Unary,
)

MAX_LENGTH = 500_000
MAX_NESTING = 60

_TOKEN = re.compile(
    rf"""(?P<space>\s+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>{IDENTIFIER})
      | (?P<quoted>`(?:[^`]|``)*`)
      | (?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<sign>\*\*|[=!<>]=|%in%|%%|%/%|.)""",
    re.VERBOSE | re.DOTALL,
)
# What a Chinese keyboard types, and other spellings of the same operator.
_SPELLINGS = dict(zip("～＋－−＊／：（），＝", "~+--*/:(),=", strict=True)) | {"^": "**", "%": "%%"}


@lru_cache(maxsize=64)
def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ terms`."""
    parser = _Parser(text)
    if not any(token[:2] == ("sign", "~") for token in parser.tokens) or parser.sign() == "~":
        raise FormulaError(f"A formula is response ~ predictors, such as 'y ~ x + z'; got {_shortened(text)!r}.")
    response = parser.expression()
    parser.expect("~")
    return response, parser.whole()


def parse_expression(text: str) -> Node:
    return _Parser(text).whole()


def _shortened(text: str, around: int = 0) -> str:
    first = max(0, around - 40)
    return ("…" if first else "") + text[first : first + 80] + ("…" if len(text) > first + 80 else "")


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula is longer than {MAX_LENGTH:,} characters. Use '.' for all other columns.")
        found = ((match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
        self.tokens = [(kind, _SPELLINGS.get(word, word), at) for kind, word, at in found if kind != "space"]
        self.tokens += [("end", "", len(text))] * 2
        self.text, self.at, self.depth = text, 0, 0

    def sign(self, ahead: int = 0) -> str:
        kind, word, _ = self.tokens[self.at + ahead]
        return word if kind == "sign" else ""

    def advance(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1][1]

    def fail(self, wanted: str) -> NoReturn:
        kind, word, position = self.tokens[self.at]
        found = "the end" if kind == "end" else f"{_shortened(word)!r} at character {position + 1}"
        hint = "" if kind == "end" else " Put a column name with spaces or signs in backticks: `unit price`."
        raise FormulaError(f"Expected {wanted} but found {found} in {_shortened(self.text, position)!r}.{hint}")

    def expect(self, sign: str) -> None:
        if self.sign() != sign:
            self.fail(repr(sign))
        self.at += 1

    def whole(self) -> Node:
        node = self.expression()
        if self.tokens[self.at][0] != "end":
            self.fail("an operator such as +")
        return node

    def expression(self, weakest: int = 0) -> Node:
        outer = self.depth
        self.deepen()
        node = self.operand()
        while (level := PRECEDENCE.get(self.sign(), -1)) >= weakest:
            rest = []
            while PRECEDENCE.get(self.sign()) == level:
                operator = self.advance()
                rest.append((operator, self.expression(level if operator == "**" else level + 1)))
            node = Chain(node, tuple(rest))
        self.depth = outer
        return node

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise FormulaError(f"The formula is nested more than {MAX_NESTING} deep.")

    def operand(self) -> Node:
        kind, word, _ = self.tokens[self.at]
        if kind == "end" or (kind == "sign" and word not in (*UNARY_PRECEDENCE, "(", "[", ".")):
            self.fail("a column, a number or a function")
        self.at += 1
        match kind, word:
            case "number", _:
                return Constant(int(word) if word.isdigit() and len(word) < 19 else float(word))
            case "text", _:
                return Constant(re.sub(r"\\(.)", r"\1", word[1:-1], flags=re.DOTALL))
            case "quoted", _:
                return Name(word[1:-1].replace("``", "`"))
            case "name", _ if self.sign() == "(":
                self.at += 1
                return self.call(word, ")")
            case "name", _:
                return Constant(CONSTANTS[word]) if word in CONSTANTS else Name(word)
            case _, "(":
                inner = self.expression()
                self.expect(")")
                return inner
            case _, "[":
                return self.call("[", "]")
            case _, ".":
                return Dot()
        return Unary(word, self.expression(UNARY_PRECEDENCE[word]))

    def call(self, function: str, closing: str) -> Call:
        arguments, keywords = [], []
        while self.sign() != closing:
            if self.tokens[self.at][0] == "name" and self.sign(1) == "=":
                key = self.advance()
                self.at += 1
                keywords.append((key, self.expression()))
            else:
                arguments.append(self.expression())
            if self.sign() != ",":
                break
            self.at += 1
        self.expect(closing)
        return Call(function, tuple(arguments), tuple(keywords))
