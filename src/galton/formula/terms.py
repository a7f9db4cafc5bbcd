"""A formula: its terms and options, with their names matched to a table's columns."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import TypeGuard

from galton.errors import FormulaError
from galton.formula.algebra import Algebra, Term, Terms
from galton.formula.parser import parse_expression, parse_formula, shortened, with_backticks
from galton.formula.smooth_terms import refuse_smooths, smooth_of, written
from galton.formula.syntax import (
    Call,
    Chain,
    Constant,
    Dot,
    Name,
    Node,
    Unary,
    children,
    column_names,
    label,
    replace_names,
    required_columns,
    walk,
)
from galton.formula.vocabulary import FACTORS, require_known_functions

_LONGEST_TYPED = 10_000  # characters; a longer formula was written by a program, which can quote names
_ONE_SIDED = re.compile(r"\s*[~～]?([^~～]*[^~～\s])\s*")


@dataclass(frozen=True)
class Submodel:
    """A further linear predictor with terms of its own. Its intercept is the term without variables."""

    name: str
    terms: tuple[Term, ...]

    def __str__(self) -> str:
        return f"{self.name} ~ {_sum_of([term for term in self.terms if term], () in self.terms)}"


@dataclass(frozen=True)
class Grouping:
    """Effects for each combination of `by`. Those of one part may be correlated. An intercept is the empty term."""

    by: Term
    parts: tuple[tuple[Term, ...], ...] = (((),),)
    random: bool = True  # otherwise absorbed

    @property
    def name(self) -> str:
        return ":".join(map(label, self.by))

    @property
    def variables(self) -> list[Node]:
        return [variable for part in self.parts for term in part for variable in term]

    def __str__(self) -> str:
        by = ":".join(map(str, self.by))
        parts = (f"({_sum_of([term for term in part if term], () in part)} | {by})" for part in self.parts)
        return " + ".join(parts) if self.random else by


@dataclass(frozen=True)
class Formula:
    """A formula with its operators expanded and its names matched to the table's columns."""

    response: Node
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Node, ...] = ()
    weights: Node | None = None
    clusters: tuple[Node, ...] = ()
    swept: frozenset[str] = frozenset()  # columns that only '.' brought in
    frequency: Node | None = None
    submodels: tuple[Submodel, ...] = ()
    strata: tuple[Node, ...] = ()  # whose combinations are matched sets. Each set's intercept replaces the model's
    groupings: tuple[Grouping, ...] = ()  # all random, or all absorbed
    of_rates: bool = field(default=False, compare=False)  # its family `gives_rates`. Known in training; not saved

    @property
    def response_name(self) -> str:
        """Without a C() around it, since the classes are shown in their order anyway."""
        node = self.response
        return label(node.arguments[0] if isinstance(node, Call) and node.function in FACTORS else node)

    def absorbed_among(self, columns: Sequence[str]) -> list[str]:
        keys = [node for grouping in self.groupings if not grouping.random for node in grouping.by]
        return [name for name in columns if any(name in column_names(node) for node in keys)]

    @property
    def absorbs(self) -> bool:
        return any(not grouping.random for grouping in self.groupings)

    @property
    def has_constant(self) -> bool:
        """Whether a factor has something to be measured from, and so needs a reference level."""
        return self.intercept or bool(self.strata) or self.absorbs

    @property
    def all_terms(self) -> tuple[Term, ...]:
        return (*self.terms, *(term for submodel in self.submodels for term in submodel.terms))

    @cached_property
    def smooths(self) -> tuple[Call, ...]:
        return tuple(filter(None, map(smooth_of, self.terms)))

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(variable for term in self.all_terms for variable in term))

    @cached_property
    def optional(self) -> frozenset[str]:
        """The columns that may be missing in a row, which then has a level for that."""
        nodes = [*self.variables, *(node for each in self.groupings for node in (*each.by, *each.variables))]
        if all(isinstance(node, Name) for node in nodes):
            return frozenset()
        nodes += [self.response, *self.offsets, *self.clusters, *self.strata]
        nodes += filter(None, [self.weights, self.frequency])
        named = frozenset(name for node in nodes for name in column_names(node))
        return named.difference(name for node in nodes for name in required_columns(node))

    def __str__(self) -> str:
        terms = [*self.terms, *((Call("offset", (offset,)),) for offset in self.offsets)]
        terms += [(Call("strata", self.strata),)] * bool(self.strata)
        right = _sum_of(terms, self.has_constant) + self.groupings_text
        return "; ".join([f"{self.response} ~ {right}", *map(str, self.submodels)])

    @property
    def groupings_text(self) -> str:
        return (" | " if self.absorbs else " + ") + " + ".join(map(str, self.groupings)) if self.groupings else ""


def _sum_of(terms: Sequence[Term], intercept: bool) -> str:
    return " + ".join([*["0"] * (not intercept), *(":".join(map(str, written(term))) for term in terms)]) or "1"


def build_formula(
    text: str | None,
    columns: Sequence[str],
    weights: str | None = None,
    offset: str | None = None,
    clusters: Sequence[str] = (),
    frequency: str | None = None,
) -> Formula:
    """With no text, the last column that has no other job is the response, and the rest are predictors."""
    names = _Names(columns)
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
    [right] = _Names(columns).resolve(found[1], _one_expression)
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


def expression(text: str, columns: Sequence[str], also: Sequence[str] = ()) -> Node:
    """An option's column or expression. `also` are functions that it may use besides a formula's."""
    return _Names(columns, also).option(text)


class Spellings:
    """The columns that a name could mean, when none is spelled exactly so."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.folded: dict[str, list[str]] = defaultdict(list)
        for column in columns:
            self.folded[column.strip().casefold()].append(column)

    def __getitem__(self, name: str) -> list[str]:
        return self.folded.get(name.strip().casefold(), [])


def unknown_column(name: str, columns: Sequence[str]) -> str:
    close = get_close_matches(name[:100], [column[:100] for column in columns[:5000]], 1)
    listed = ", ".join(map(repr, columns[:12])) + (f" and {len(columns) - 12:,} more" if len(columns) > 12 else "")
    hint = f" Did you mean {Name(close[0])}?" if close else ""
    return f"There is no column {name[:100]!r}.{hint} The columns are {listed}."


class _Names:
    def __init__(self, columns: Sequence[str], also: Sequence[str] = ()) -> None:
        self.columns, self.exact, self.also = columns, set(columns), also

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.columns)

    def find(self, name: Name) -> Node:
        if name.name in self.exact:
            return name
        matches = self.spellings[name.name]
        if not matches and name.name == "pi":
            return Constant(math.pi)
        if len(matches) > 1:
            raise FormulaError(f"{name} could mean {' or '.join(map(repr, matches))}. Spell it as the data does.")
        if not matches:
            raise FormulaError(unknown_column(name.name, self.columns))
        return Name(matches[0])

    def option(self, text: str) -> Node:
        """An option names a column as it is, without backticks, or is an expression."""
        if text in self.exact or self.spellings[text]:
            return self.find(Name(text))
        return self.resolve(text, _one_expression)[0]

    def resolve(self, text: str, parse: Callable[[str], Sequence[Node]]) -> list[Node]:
        """Text that has no meaning as it stands may name columns such as weight (kg) without their backticks."""
        try:
            return self._matched(parse(text))
        except FormulaError:
            if len(text) > _LONGEST_TYPED:
                raise
            quoted = with_backticks(text, {name for name in self.columns if self._needs_backticks(name)})
            if quoted == text:
                raise
        return self._matched(parse(quoted))

    def _matched(self, nodes: Sequence[Node]) -> list[Node]:
        for node in nodes:
            require_known_functions(node, self.also)
        return [replace_names(node, self.find) for node in nodes]

    def _needs_backticks(self, name: str) -> bool:
        """Not so a column called a-b beside the columns a and b, where the text keeps its usual meaning."""
        if name.isidentifier() or "~" in name or not any(map(str.isalpha, name)):
            return False
        try:
            node = parse_expression(name)
            require_known_functions(node)
        except FormulaError:
            return True
        return not all(part in self.exact or self.spellings[part] for part in column_names(node))


def _one_expression(text: str) -> list[Node]:
    return [parse_expression(text)]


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
