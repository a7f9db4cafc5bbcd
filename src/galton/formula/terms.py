"""A formula: its terms, groupings and options, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from galton.formula.algebra import Term
from galton.formula.smooths.terms import smooth_of, written
from galton.formula.syntax import (
    Call,
    Name,
    Node,
    column_names,
    label,
    required_columns,
)
from galton.formula.vocabulary import FACTORS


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
