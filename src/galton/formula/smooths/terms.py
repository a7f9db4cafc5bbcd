"""How smooths are written. One with `by` is a term of two variables: the smooth, and what multiplies it."""

from __future__ import annotations

from typing import TypeGuard

from galton.errors import FormulaError
from galton.formula.syntax import Call, Node, column_names, walk

SMOOTHS = ("s", "te")


def is_smooth(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function in SMOOTHS


def smooth_of(term: tuple[Node, ...]) -> Call | None:
    return term[0] if term and is_smooth(term[0]) else None


def written(term: tuple[Node, ...]) -> tuple[Node, ...]:
    return term[:1] if smooth_of(term) else term


def smooth_term(call: Call) -> tuple[Node, ...]:
    by = [value for key, value in call.keywords if key == "by"]
    if any(key == "bs" and str(value).strip("'\"") in ("re", "fs") for key, value in call.keywords):
        raise FormulaError(f"In place of {call}, write (1 | group), or for a curve by level, s(x, by=group).")
    if not call.arguments or not all(map(column_names, (*call.arguments, *by))):
        raise FormulaError(f"In {call}, give columns first and the rest by name, as in s(x, k=20, by=group).")
    if (len(call.arguments) > 1) != (call.function == "te") or len(set(call.arguments)) < len(call.arguments):
        raise FormulaError(f"s() takes one column, and te() two or more different ones, as in te(x, z); got {call}.")
    return call, *by


def refuse_smooths(node: Node | None, where: str) -> None:
    for part in filter(is_smooth, walk(node) if node else ()):
        raise FormulaError(f"A smooth is a term of its own, so {part} can't be {where}. For a fixed curve, use ns().")
