"""Text to an expression tree, by precedence climbing."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NoReturn

from galton.errors import FormulaError
from galton.formula.syntax import (
    CONSTANTS,
    IDENTIFIER,
    NARROW,
    PRECEDENCE,
    UNARY_PRECEDENCE,
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Unary,
    children,
)

MAX_LENGTH = 500_000
MAX_NESTING = 50

_QUOTED = r"`(?:[^`]|``)*`"
_TEXT = r"'(?:[^'\\]|\\.)*'" r'|"(?:[^"\\]|\\.)*"|‘[^’]*’|“[^”]*”'
_TOKEN = re.compile(
    rf"""(?P<space>\s+|(?:base|stats|splines)::(?=\w+[\w.]*\())
      | (?P<number>[0-9]+L\b|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>{IDENTIFIER})
      | (?P<quoted>{_QUOTED})
      | (?P<text>{_TEXT})
      | (?P<unclosed>[`'"].*)
      | (?P<sign>[*＊]{{2}}|[|｜]{{2}}|[=!<>＝！＜＞][=＝]|%in%|%%|%/%|.)""",
    re.VERBOSE | re.DOTALL,
)
_SPELLINGS = {"^": "**", "%": "%%"}

# Anywhere else, R's T and F may be columns.
_SWITCHES = ("raw", "intercept", "right", "include.lowest", "center", "scale", "drop")
_SHORT_ANSWERS: dict[Node, Node] = {Name("T"): Constant(True), Name("F"): Constant(False)}


@lru_cache(maxsize=64)
def parse_formula(text: str) -> tuple[Node, ...]:
    """The two or three parts of `response ~ terms | absorbed`."""
    parser = _Parser(text)
    if not any(token[:2] == ("sign", "~") for token in parser.tokens) or parser.sign() == "~":
        raise FormulaError(f"A formula is response ~ predictors, such as 'y ~ x + z'; got {shortened(text)!r}.")
    response = _shallow(parser.expression())
    parser.expect("~")
    terms = _shallow(parser.expression(PRECEDENCE["|"] + 1))
    if parser.sign() != "|":
        return response, parser.last(terms)
    parser.advance()
    return response, terms, parser.whole()


def parse_expression(text: str) -> Node:
    return _Parser(text).whole()


def with_backticks(text: str, names: Collection[str]) -> str:
    """The text with these column names quoted, wherever they stand whole and outside quotes, in any case."""
    plain = text.translate(NARROW)
    folded = plain.casefold()
    found = {narrow: name for name in names if (narrow := name.translate(NARROW)).casefold() in folded}
    if not found:
        return text
    choices = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    pieces, end = [], 0
    for match in re.finditer(rf"(?<![\w.])(?P<column>(?i:{choices}))(?![\w.])|{_QUOTED}|{_TEXT}", plain):
        if match["column"]:
            written = text[match.start() : match.end()]
            alike = [name for narrow, name in found.items() if narrow.casefold() == match[0].casefold()]
            meant = written if written in names else found.get(match[0], alike[0] if len(alike) == 1 else written)
            pieces += [text[end : match.start()], str(Name(meant))]
            end = match.end()
    return "".join([*pieces, text[end:]])


def shortened(text: str, around: int = 0) -> str:
    first = max(0, around - 40)
    return ("…" if first else "") + text[first : first + 80] + ("…" if len(text) > first + 80 else "")


def _shallow(node: Node) -> Node:
    """Whatever recurses over a tree relies on this limit."""
    layer = [node]
    for _ in range(MAX_NESTING + 1):
        if not (layer := [child for part in layer for child in children(part)]):
            return node
    raise _too_deep()


def _plain(sign: str) -> str:
    return _SPELLINGS.get(sign) or sign.translate(NARROW)


def _too_deep() -> FormulaError:
    return FormulaError(f"The formula is nested more than {MAX_NESTING} deep. Compute part of it as a column.")


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The formula is longer than {MAX_LENGTH:,} characters. Use '.' for all other columns.")
        found = ((match.lastgroup or "", match[0], match.start()) for match in _TOKEN.finditer(text))
        self.tokens = [
            (kind, _plain(word) if kind == "sign" else word, at) for kind, word, at in found if kind != "space"
        ]
        if self.tokens and self.tokens[-1][0] == "unclosed":
            raise FormulaError(
                f"The quote in {shortened(self.tokens[-1][1])} is never closed. "
                "Put a column name with quotes in backticks: `father's height`."
            )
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
        found = "the end" if kind == "end" else f"{shortened(word)!r} at character {position + 1}"
        hint = "" if kind == "end" else " Put a column name with spaces or signs in backticks: `unit price`."
        if word == "~" and "|" in self.text[:position]:
            hint = " A formula has one ~: there are no instrumental variables."
        elif word == "[" and "|" in self.text[:position]:
            hint = " For a slope in each group, write C(group):x before the |."
        raise FormulaError(f"Expected {wanted} but found {found} in {shortened(self.text, position)!r}.{hint}")

    def expect(self, sign: str) -> None:
        if self.sign() != sign:
            self.fail(repr(sign))
        self.at += 1

    def whole(self) -> Node:
        return self.last(self.expression())

    def last(self, node: Node) -> Node:
        if self.tokens[self.at][0] != "end":
            self.fail("an operator such as +")
        return _shallow(node)

    def expression(self, weakest: int = 0) -> Node:
        self.depth += 1
        if self.depth > 2 * MAX_NESTING + 1:  # a level of the tree may be printed as an operator and brackets
            raise _too_deep()
        node = self.operand()
        while (level := PRECEDENCE.get(self.sign(), -1)) >= weakest:
            rest: list[tuple[str, Node]] = []
            if isinstance(node, Chain) and node.precedence == level and self.sign() in ("+", "-", "*", "/"):
                rest, node = list(node.rest), node.first  # (a * b) / c is named a * b / c
            while PRECEDENCE.get(self.sign()) == level:
                operator = self.advance()
                rest.append((operator, self.expression(level if operator == "**" else level + 1)))
            node = Chain(node, tuple(rest))
        self.depth -= 1
        return node

    def operand(self) -> Node:
        kind, word, _ = self.tokens[self.at]
        if kind == "end" or (kind == "sign" and word not in (*UNARY_PRECEDENCE, "(", "[", ".")):
            self.fail("a column, a number or a function")
        self.at += 1
        match kind, word:
            case "number", _:
                word = word.removesuffix("L")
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
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while self.sign() != closing:
            if self.tokens[self.at][0] == "name" and self.sign(1) == "=":
                key = self.advance()
                if key in keywords:
                    raise FormulaError(f"{shortened(function)}() is given {shortened(key)}= twice.")
                self.at += 1
                value = self.expression()
                keywords[key] = _SHORT_ANSWERS.get(value, value) if key in _SWITCHES else value
            else:
                arguments.append(self.expression())
            if self.sign() != ",":
                break
            self.at += 1
        self.expect(closing)
        return Call(function, tuple(arguments), tuple(keywords.items()))
