"""From a formula's text and a fit's options to a `Formula`, refusing what can't go together."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from galton.errors import FormulaError
from galton.formula.algebra import Algebra, Terms
from galton.formula.names import Names, one_expression
from galton.formula.parser import parse_formula, shortened
from galton.formula.smooths.terms import refuse_smooths, smooth_of
from galton.formula.syntax import (
    Call,
    Chain,
    Dot,
    Name,
    Node,
    Unary,
    children,
    column_names,
    label,
    walk,
)
from galton.formula.terms import Formula, Grouping, Submodel

_ONE_SIDED = re.compile(r"\s*[~～]?([^~～]*[^~～\s])\s*")


def build_formula(
    text: str | None,
    columns: Sequence[str],
    weights: str | None = None,
    offset: str | None = None,
    clusters: Sequence[str] = (),
    frequency: str | None = None,
) -> Formula:
    """With no text, the last column that has no other job is the response, and the rest are predictors."""
    names = Names(columns)
    amounts = [None if option is None else names.option(option) for option in (weights, offset, frequency)]
    weight_node, offset_node, frequency_node = amounts
    cluster_nodes = tuple(_cluster(names.option(text)) for text in clusters)
    employed = {name for node in (*amounts, *cluster_nodes) if node for name in column_names(node)}
    left: Node
    right: Node
    absorbed: list[Node] = []
    if text is None:
        free = [name for name in columns if name not in employed] or columns
        left, right = Name(free[-1]), Dot()
    else:
        left, right, *absorbed = names.resolve(text, parse_formula)
    if not column_names(left):
        raise FormulaError(f"The response, {shortened(str(left))}, names no column.")
    inline = tuple(dict.fromkeys(_offset_of(node) for node in walk(right) if _is_offset(node)))
    offsets = (*inline, offset_node) if offset_node else inline
    strata = tuple(dict.fromkeys(part for node in walk(right) for part in _strata_of(node)))
    groupings = _groupings(right, absorbed)
    keys = [node for grouping in groupings for node in grouping.by]
    employed.update(name for node in (left, *offsets, *strata, *keys) for name in column_names(node))
    others = [name for name in columns if name not in employed]
    algebra = Algebra((Name(name),) for name in others)
    terms = sorted(algebra.expand(right).values(), key=len)
    if (left,) in terms or any(left in (*each.by, *each.variables) for each in groupings):
        raise FormulaError(f"{label(left)} is the response, so it can't be a predictor too.")
    swept = frozenset(others).difference(column_names(right)) if algebra.used_dot else frozenset()
    intercept = algebra.intercept and not strata and not absorbed
    if strata and groupings:
        raise FormulaError("A model with strata() takes no absorbed or random effects.")
    formula = Formula(left, tuple(terms), intercept, offsets, weight_node, cluster_nodes, swept, frequency_node)
    formula = replace(formula, strata=strata, groupings=groupings) if strata or groupings else formula
    _require_lone_smooths(formula)
    return formula


def _require_lone_smooths(formula: Formula) -> None:
    for node in formula.variables:
        for inner in children(node):
            refuse_smooths(inner, f"inside {shortened(str(node))}")
    for grouping in formula.groupings:
        for node in (*grouping.by, *grouping.variables):
            refuse_smooths(node, "a part of the groups' effects")
    if any(formula.response in children(call) for call in formula.smooths):
        raise FormulaError(f"{label(formula.response)} is the response, so it can't be a predictor too.")
    if formula.smooths and formula.strata:
        raise FormulaError("A model with strata() takes no smooths. For a fixed curve, use ns(x, 4).")
    if formula.smooths and formula.absorbs:
        raise FormulaError("A model with smooths takes no absorbed effects. Write them as C(group) or (1 | group).")


def _random_terms(node: Node) -> list[Chain]:
    if isinstance(node, Unary):
        return _random_terms(node.operand)
    if not isinstance(node, Chain) or node.rest[0][0] not in ("+", "-"):
        return [node] if isinstance(node, Chain) and node.rest[0][0] in ("|", "||") else []
    return [found for part in (node.first, *(part for _, part in node.rest)) for found in _random_terms(part)]


def _groupings(right: Node, absorbed: list[Node]) -> tuple[Grouping, ...]:
    """Random terms with the same groups become one grouping."""
    random, found = _random_terms(right), dict[frozenset[Node], Grouping]()
    if random and absorbed:
        raise FormulaError("A model has absorbed or random effects, not both. Write the fixed ones as C(group).")
    for node in random:
        algebra, ((operator, by), *more) = Algebra(()), node.rest
        effects = sorted(algebra.expand(node.first).values(), key=len)
        effects[:0] = [()] * algebra.intercept
        if more or not effects or any(map(_is_special, walk(node.first))):
            raise FormulaError(
                f"A random term is (effects | groups), such as (x | clinic); got {shortened(str(node))}."
            )
        parts = [tuple(effects)] if operator == "|" else [(term,) for term in effects]
        for key, term in _keys(by).items():
            found[key] = Grouping(term, tuple(dict.fromkeys([*(found[key].parts if key in found else ()), *parts])))
    return (*found.values(), *(Grouping(term, random=False) for node in absorbed for term in _keys(node).values()))


def _is_special(node: Node) -> bool:
    return node == Dot() or _is_offset(node) or bool(_strata_of(node)) or bool(_random_terms(node))


def _joins_columns(node: Node, operators: tuple[str, ...]) -> TypeGuard[Chain]:
    """As other programs write two factors, where arithmetic on their codes would be nonsense."""
    return (
        isinstance(node, Chain)
        and node.rest[0][0] in operators
        and all(isinstance(part, Name) for part in (node.first, *(part for _, part in node.rest)))
    )


def _cluster(node: Node) -> Node:
    if _joins_columns(node, ("+", "*", "^", "**")):
        raise FormulaError(
            f"The cluster {node} would be arithmetic. For two ways, give a list, cluster={column_names(node)}, or "
            "--cluster twice. For their combinations, make a column of them."
        )
    return node


def _keys(node: Node) -> Terms:
    for part in walk(node):
        if _joins_columns(part, ("^", "**")):
            raise FormulaError(f"For the combinations of groups, write {':'.join(column_names(part))}, without ^.")
    if any(map(_is_special, walk(node))) or not (terms := Algebra(()).expand(node)):
        raise FormulaError(
            f"After | come the columns that name the groups, such as firm + year; got {shortened(str(node))}."
        )
    return terms


def with_submodel(formula: Formula, name: str, text: str, columns: Sequence[str]) -> Formula:
    """`text` is "~ terms", in which a dot stands for the formula's own terms."""
    if (found := _ONE_SIDED.fullmatch(text)) is None:
        raise FormulaError(f"The formula for the {name} part is ~ terms, such as '~ x + z' or '~ 1'; got {text!r:.80}.")
    [right] = Names(columns).resolve(found[1], one_expression)
    if any(map(_is_offset, walk(right))):
        raise FormulaError(f"The {name} part takes no offset. Give the exposure as a term there: ~ x + log(years).")
    if formula.strata or any(map(_strata_of, walk(right))):
        raise FormulaError(f"strata() is for conditional logistic regression, which has no {name} part.")
    if formula.groupings or _random_terms(right):
        raise FormulaError(f"A model with a {name} part takes no absorbed or random effects.")
    algebra = Algebra(formula.terms)
    terms = sorted(algebra.expand(right).values(), key=len)
    if formula.smooths or any(map(smooth_of, terms)):
        raise FormulaError(f"A model with a {name} part takes no smooths. For a fixed curve, use ns(x, 4).")
    if any(formula.response in walk(variable) for term in terms for variable in term):
        raise FormulaError(f"{label(formula.response)} is the response, so it can't be a predictor too.")
    if not terms and not algebra.intercept:
        raise FormulaError(f"The {name} part has no terms and no intercept. For a constant, write '~ 1'.")
    return replace(formula, submodels=(*formula.submodels, Submodel(name, (*[()] * algebra.intercept, *terms))))


def _is_offset(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "offset"


def _offset_of(call: Call) -> Node:
    if len(call.arguments) != 1 or call.keywords:
        raise FormulaError(f"offset() takes one expression, such as offset(log(years)); got {shortened(str(call))}.")
    return call.arguments[0]


def _strata_of(node: Node) -> tuple[Node, ...]:
    if not isinstance(node, Call) or node.function != "strata":
        return ()
    if node.keywords or not node.arguments or not all(map(column_names, node.arguments)):
        raise FormulaError(f"strata() takes the columns that name the matched sets; got {shortened(str(node))}.")
    return node.arguments
