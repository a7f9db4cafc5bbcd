"""How terms become columns: which levels get a coefficient, what each is called, and where it is stored."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from galton import plan
from galton.errors import FormulaError
from galton.formula.algebra import Term
from galton.formula.levels import Levels
from galton.formula.parser import shortened
from galton.formula.smooths.terms import smooth_of, written
from galton.formula.syntax import Call, Node, label
from galton.formula.terms import Formula
from galton.linalg.layout import Layout

MAX_COEFFICIENTS = 5_000_000
MAX_BASIS_COLUMNS = 10_000  # of splines, polynomials and their products, which every row holds in full
MAX_NAME_CHARACTERS = 500_000_000

Shape = Levels | int  # a factor's levels, or the number of columns in a basis: 0 for a plain number


@dataclass(frozen=True)
class CodedTerm:
    """A term's stored columns are its numeric products, repeated for each cell of its factors."""

    variables: Term
    shapes: tuple[Shape, ...]
    all_levels: tuple[bool, ...]  # for each variable, whether the reference level has a coefficient too
    predictor: int = 0  # the one that it feeds; those after the first are submodels
    prefix: str = ""  # of a submodel's names

    @property
    def name(self) -> str:
        return self.prefix + (":".join(map(label, written(self.variables))) or "Intercept")

    @property
    def smooth(self) -> Call | None:
        return smooth_of(self.variables)

    def contains(self, other: CodedTerm) -> bool:
        """As an interaction does its main effects."""
        return self.predictor == other.predictor and set(self.variables) > set(other.variables)

    @property
    def factors(self) -> list[tuple[Node, Levels]]:
        return [(v, shape) for v, shape in zip(self.variables, self.shapes, strict=True) if isinstance(shape, Levels)]

    @property
    def numbers(self) -> list[Node]:
        return [v for v, shape in zip(self.variables, self.shapes, strict=True) if not isinstance(shape, Levels)]

    @property
    def n_cells(self) -> int:
        return math.prod(len(shape) for shape in self.shapes if isinstance(shape, Levels))

    @property
    def n_products(self) -> int:
        return math.prod(max(shape, 1) for shape in self.shapes if not isinstance(shape, Levels))

    def cells(self, codes: list[np.ndarray]) -> np.ndarray:
        """A number for each row's combination of levels, from each factor's codes."""
        return codes[0] if len(codes) == 1 else np.ravel_multi_index(codes, [len(each) for _, each in self.factors])

    def cell_name(self, cell: int) -> str:
        codes = np.unravel_index(cell, [len(levels) for _, levels in self.factors])
        pairs = zip(self.factors, codes, strict=True)
        return " and ".join(f"{label(variable)} = {levels.values[code]}" for (variable, levels), code in pairs)

    def choices(self) -> list[range]:
        """For each variable, the levels or basis columns that have a coefficient. The first varies fastest."""
        return [
            range(not whole, len(shape)) if isinstance(shape, Levels) else range(max(shape, 1))
            for shape, whole in zip(self.shapes, self.all_levels, strict=True)
        ]

    @property
    def width(self) -> int:
        return math.prod(map(len, self.choices()))

    def stored(self) -> np.ndarray:
        """Each coefficient's place among the term's stored columns."""
        if len(self.shapes) == 1:
            [chosen] = self.choices()
            return np.arange(chosen.start, chosen.stop)
        places, cell_stride, product_stride = np.zeros(1, np.intp), self.n_products, 1
        for shape, chosen in zip(self.shapes, self.choices(), strict=True):
            if isinstance(shape, Levels):
                stride, cell_stride = cell_stride, cell_stride * len(shape)
            else:
                stride, product_stride = product_stride, product_stride * max(shape, 1)
            places = np.add.outer(np.arange(chosen.start, chosen.stop) * stride, places).ravel()
        return places

    def names(self) -> list[str]:
        parts = []
        for variable, shape, chosen in zip(self.variables, self.shapes, self.choices(), strict=True):
            name = label(variable)
            if isinstance(shape, Levels):
                prefix = f"{name}[T." if chosen.start else f"{name}["
                parts.append([f"{prefix}{level}]" for level in shape.values[chosen.start :]])
            else:
                parts.append([f"{name}[{column + 1}]" for column in chosen] if shape else [name])
        names = parts[0] if len(parts) == 1 else [":".join(reversed(cell)) for cell in product(*reversed(parts))]
        return [self.prefix + (name or "Intercept") for name in names] if self.prefix else names


def code_terms(
    formula: Formula, shapes: Mapping[Node, Shape], every_level: Container[Term] = ()
) -> tuple[CodedTerm, ...]:
    coded = _coded(formula.terms, formula.has_constant, shapes, every_level)
    for at, submodel in enumerate(formula.submodels, 1):
        terms = _coded(submodel.terms, () in submodel.terms, shapes, every_level)
        coded += [replace(term, predictor=at, prefix=f"{submodel.name}:") for term in terms]
    _require_limits(coded)
    return tuple(coded)


def _coded(
    terms: tuple[Term, ...], intercept: bool, shapes: Mapping[Node, Shape], every_level: Container[Term]
) -> list[CodedTerm]:
    """R's rule: a factor drops its reference level if the rest of its term lies within an earlier term."""
    earlier: dict[Node, list[frozenset[Node]]] = defaultdict(list)
    covered: set[frozenset[Node]] = {frozenset()}
    needs_constant = not intercept
    coded = []
    for term in terms:
        if smooth_of(term):  # every level has its own curve
            own = tuple(shapes[variable] for variable in term)
            coded.append(CodedTerm(term, own, tuple(isinstance(shape, Levels) for shape in own)))
            continue
        whole, all_levels = frozenset(term), []
        for variable in term:
            if not isinstance(shape := shapes[variable], Levels):
                all_levels.append(False)
                continue
            rest = whole - {variable}
            if rest not in covered:
                candidates = min((earlier[v] for v in rest), key=len)
                covered.update(rest for other in candidates if rest <= other)
            all_levels.append(needs_constant or rest not in covered or len(shape) == 1 or term in every_level)
            needs_constant = False
        for variable in term:
            earlier[variable].append(whole)
        covered.add(whole)
        coded.append(CodedTerm(term, tuple(shapes[variable] for variable in term), tuple(all_levels)))
    return coded


def precedence(terms: tuple[CodedTerm, ...], intercept: bool) -> np.ndarray | None:
    """Which of some dependent columns to drop: the highest. What a factor's levels determine comes after that factor.

    So terms of factors alone come first, from the one with most cells down, each after the terms that it contains.
    """
    factors = sorted((at for at, term in enumerate(terms) if not term.numbers), key=lambda at: -terms[at].n_cells)
    if not factors:
        return None
    order = dict.fromkeys(at for at in factors if not terms[at].variables)
    for at in factors:
        if len(held := set(terms[at].variables)) > 1:
            inner = (other for other in factors if held.issuperset(terms[other].variables))
            order |= dict.fromkeys(sorted(inner, key=lambda other: len(terms[other].variables)))
        order[at] = None
    places = np.argsort(list(order | dict.fromkeys(range(len(terms)))))
    by_term = np.repeat([-1, *places], [intercept, *(term.width for term in terms)])
    return by_term * len(by_term) + np.arange(len(by_term))


def _require_limits(terms: list[CodedTerm]) -> None:
    n_stored = n_basis_columns = n_characters = 0
    for term in terms:
        n_products = term.n_products
        size = term.n_cells * n_products
        n_stored += size
        n_basis_columns += n_products if n_products > 1 else 0
        n_characters += size * sum(len(label(variable)) for variable in term.variables)
        if n_stored > MAX_COEFFICIENTS:
            raise FormulaError(
                f"With {shortened(term.name)} the model passes the limit of {MAX_COEFFICIENTS:,} coefficients. "
                "Cross fewer factors, or merge their rare levels."
            )
        if n_characters > MAX_NAME_CHARACTERS:
            raise FormulaError("The coefficients' names pass the limit on length. Compute long terms as columns.")
        require_few_basis_columns(n_basis_columns)


def require_few_basis_columns(count: int) -> None:
    if count > MAX_BASIS_COLUMNS:
        raise FormulaError(
            f"Splines, polynomials and their products pass the limit of {MAX_BASIS_COLUMNS:,} columns. "
            "Lower their df or degree, or cross fewer of them."
        )


def arrange(
    terms: tuple[CodedTerm, ...], intercept: bool, absorb: bool, n_predictors: int = 1
) -> tuple[Layout, dict[int, int]]:
    """The layout, and the first stored column of each term, keyed by the term's index in storage order.

    A term that several predictors have is stored once.
    """
    stored = {term.variables: index for index, term in enumerate(terms)}
    ones = stored.pop((), None) is not None or intercept
    coded = [index for index in stored.values() if terms[index].factors]
    dense = [index for index in stored.values() if not terms[index].factors]
    large = [index for index in coded if terms[index].n_products == 1 and terms[index].width > plan.ABSORB_ABOVE]
    absorbed = max(large, key=lambda index: terms[index].width) if large and absorb and n_predictors == 1 else None
    starts, end = {}, int(ones)
    for index in dense + sorted(coded, key=lambda index: index == absorbed):
        starts[index], end = end, end + terms[index].n_cells * terms[index].n_products
    n_dense = sum(terms[index].n_products for index in dense)
    if not coded and n_predictors == 1:
        return Layout(ones, n_dense), starts
    places = ((starts[stored[term.variables]] if term.variables else 0) + term.stored() for term in terms)
    take, feeds = np.concatenate([np.arange(int(intercept)), *places]), None
    if n_predictors > 1:
        fed = np.repeat([0, *(term.predictor for term in terms)], [intercept, *(term.width for term in terms)])
        feeds = fed[:, None] == np.arange(n_predictors)
    n_absorbed = 0 if absorbed is None else terms[absorbed].n_cells
    indicators = bool(coded) and not any(terms[index].numbers for index in coded)
    return Layout(ones, n_dense, end - n_dense - ones, n_absorbed, take, indicators, feeds), starts
