"""A formula with everything that it learnt in training frozen: it turns any chunk into rows of the design."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import Any, Literal

import numpy as np

from galton.errors import DataError, Remedy
from galton.formula.algebra import Term
from galton.formula.coding import CodedTerm, Shape, arrange, code_terms
from galton.formula.functions import evaluate, evaluate_numbers
from galton.formula.levels import MISSING, UNSEEN, Levels, as_labels
from galton.formula.smooths.basis import Smooth
from galton.formula.syntax import Name, Node, column_names, compact, label
from galton.formula.terms import Formula
from galton.formula.transforms import Transform
from galton.linalg.banded import BandedLayout
from galton.linalg.design import Design, indicators, with_values
from galton.linalg.layout import Layout
from galton.tables.columns import Chunk, Labels, Numbers

GROUP_EFFECTS = "\0effects"  # a chunk's column for the sum of each row's group effects, which joins the offset
UNSEEN_REMEDY = Remedy(
    'To get NaN for such rows, pass unseen="nan"{flags}. With "base", they get the base level.',
    ("unseen",),
    "--unseen nan",
)
InputKind = Literal["number", "boolean", "date", "text", "label"]  # a label is a number that is only used as a level


@dataclass(frozen=True, eq=False)
class Encoding:
    formula: Formula
    inputs: dict[str, InputKind]  # the columns that the terms and offsets read
    transforms: dict[str, Transform]
    shapes: dict[Node, Shape]
    absorb: bool = False  # whether a very large factor may be kept as a diagonal
    every_level: frozenset[Term] = frozenset()  # terms whose reference levels have coefficients too, under a penalty

    @property
    def intercept(self) -> bool:
        return self.formula.intercept

    @property
    def encoding(self) -> Encoding:
        return self

    @cached_property
    def required(self) -> list[str]:
        """The inputs that a complete row has."""
        return [name for name in self.inputs if name not in self.formula.optional]

    @cached_property
    def terms(self) -> tuple[CodedTerm, ...]:
        return code_terms(self.formula, self.shapes, self.every_level)

    @cached_property
    def _storage(self) -> tuple[Layout, dict[int, int]]:
        return arrange(self.terms, self.intercept, self.absorb and not self.smooths, 1 + len(self.formula.submodels))

    @cached_property
    def layout(self) -> Layout:
        return BandedLayout(False, self._storage[0].width) if self.smooths else self._storage[0]

    @cached_property
    def smooths(self) -> list[tuple[CodedTerm, Smooth]]:
        learnt = ((term, self.transforms.get(str(term.smooth))) for term in self.terms if term.smooth)
        return [(term, smooth) for term, smooth in learnt if isinstance(smooth, Smooth)]

    @cached_property
    def names(self) -> list[str]:
        names = ["Intercept"] * self.intercept + [name for term in self.terms for name in term.names()]
        return _distinct(names, "coefficients")

    @cached_property
    def spans(self) -> dict[str, range]:
        """Each term's coefficients."""
        ends = list(accumulate((term.width for term in self.terms), initial=int(self.intercept)))
        names = _distinct([term.name for term in self.terms], "terms")
        return dict(zip(names, starmap(range, pairwise(ends)), strict=True))

    def penalised(self, free: Container[str]) -> Encoding:
        """A penalty would shrink every level towards the reference, and so make its name matter. Hence none is one."""

        def has_reference(term: CodedTerm) -> bool:
            """Alone beside an intercept, two levels share one coefficient whichever comes first."""
            return bool(term.factors) and (term.n_cells > 2 or len(term.variables) > 1 or not self.intercept)

        chosen = (term.variables for term in self.terms if has_reference(term) and compact(term.name) not in free)
        return replace(self, every_level=frozenset(chosen))

    def part(self, variables: Iterable[Node]) -> tuple[Encoding, np.ndarray]:
        """Just the terms that hold any of these variables, coded as they are here, and their coefficients."""
        wanted = set(variables)
        terms = tuple(term for term in self.terms if not wanted.isdisjoint(term.variables))
        return self.only(terms), np.concatenate([np.array(self.spans[term.name], np.intp) for term in terms])

    def only(self, terms: Sequence[CodedTerm], intercept: bool = False) -> Encoding:
        formula = Formula(self.formula.response, tuple(term.variables for term in terms), intercept)
        formula = replace(formula, submodels=tuple(replace(each, terms=()) for each in self.formula.submodels))
        shapes = {variable: self.shapes[variable] for variable in formula.variables}
        part = Encoding(formula, {}, self.transforms, shapes)
        vars(part)["terms"] = tuple(terms)
        return part

    def codes_in(self, design: Design, term: CodedTerm) -> list[np.ndarray]:
        """Each factor's, read back from a design that wasn't expanded. The term must be of factors alone."""
        layout, starts = self._storage
        entries = [
            (other.variables, start - layout.ones - layout.n_dense)
            for other, start in ((self.terms[index], start) for index, start in starts.items())
            for _ in range(other.n_products if other.factors else 0)
        ]
        at = [variables for variables, _ in entries].index(term.variables)
        cells, sizes = (
            design.sparse.indices[at :: len(entries)] - entries[at][1],
            [len(each) for _, each in term.factors],
        )
        return list(np.unravel_index(cells, sizes, order="F")) if sizes[1:] else [cells]

    def rows(self, chunk: Chunk, usable: np.ndarray | None = None, evaluate: Callable[..., Any] = evaluate) -> Rows:
        """Evaluate the variables. Of the rows marked `usable` (all by default), keep the complete ones."""
        complete = present = complete_rows(chunk, self.required, usable)
        values, numbers = {}, []
        with np.errstate(all="ignore"):
            for variable, shape in self.shapes.items():
                value = evaluate(variable, chunk, self.transforms)
                if isinstance(shape, Levels):
                    value = shape.codes(as_labels(value))
                    if not isinstance(variable, Name):  # cut() has no level for a value outside its breaks
                        complete = complete & (value != MISSING)
                else:
                    numbers.append((variable, value))
                values[variable] = value
            offsets = [evaluate_numbers(offset, chunk, self.transforms) for offset in self.formula.offsets]
        for node, value in numbers:
            require_finite(value, complete, node, chunk)
        for node, value in zip(self.formula.offsets, offsets, strict=True):  # with no exposure, nothing is expected
            require_finite(value, complete & (value != -np.inf), node, chunk)
        n_outside = 0 if complete is present else count(present & ~complete)
        return Rows(self, chunk, values, total_offset(offsets, chunk), complete, n_outside)


def total_offset(offsets: list[np.ndarray], chunk: Chunk) -> np.ndarray | None:
    if isinstance(effects := chunk.columns.get(GROUP_EFFECTS), Numbers):
        offsets = [*offsets, effects.values]
    return sum(offsets, np.zeros(1)) if offsets else None


def _distinct(names: list[str], what: str) -> list[str]:
    if len(set(names)) < len(names):
        raise DataError(f"Two {what} would both be called {Counter(names).most_common(1)[0][0]!r}. Rename that column.")
    return names


@dataclass(eq=False)
class Rows:
    """A chunk's variables: codes for each factor, and numbers for the rest."""

    encoding: Encoding
    chunk: Chunk
    values: dict[Node, np.ndarray]
    all_offsets: np.ndarray | None
    complete: np.ndarray
    n_outside_bins: int = 0

    def exclude_unseen(self, refuse: bool) -> np.ndarray:
        """Mark, and leave out, the complete rows that hold a level which training never saw."""
        unseen = np.zeros(len(self.complete), bool)
        for variable, shape in self.encoding.shapes.items():
            if isinstance(shape, Levels):
                unseen |= self.complete & (self.values[variable] == UNSEEN)
                if refuse and unseen.any():
                    raise self._unseen_level(variable, shape, int(unseen.argmax()))
        self.complete = self.complete & ~unseen
        return unseen

    def _unseen_level(self, variable: Node, known: Levels, row: int) -> DataError:
        with np.errstate(all="ignore"):
            labels = as_labels(evaluate(variable, self.chunk, self.encoding.transforms))
        listed = ", ".join(map(repr, known.values[:8])) + (", …" if len(known) > 8 else "")
        return DataError(
            f"{label(variable)} is {labels.levels[labels.codes[row]]!r} in {self.chunk.locate(row)}, a level that the "
            f"model never saw (it knows {listed}).",
            UNSEEN_REMEDY,
        )

    def kept(self, values: np.ndarray) -> np.ndarray:
        return values if self._all_complete else values[self.complete]

    @cached_property
    def _all_complete(self) -> bool:
        return bool(self.complete.all())

    @property
    def offset(self) -> np.ndarray | None:
        return None if self.all_offsets is None else self.kept(self.all_offsets)

    def design(self, expand: bool = False) -> Design:
        """The complete rows. `expand` gives a plain matrix, which is quickest when it is small."""
        (layout, starts), expand = self.encoding._storage, expand or bool(self.encoding.smooths)
        n_rows, n_front = np.count_nonzero(self.complete), layout.ones + layout.n_dense
        values = {variable: self.kept(self.values[variable]) for variable in self.encoding.shapes}
        front = (np.zeros if expand else np.empty)((n_rows, layout.n_stored if expand else layout.n_dense), order="F")
        columns: list[np.ndarray] = []
        multipliers: list[np.ndarray | None] = []
        for index, start in starts.items():
            term = self.encoding.terms[index]
            products = _products([values[variable] for variable in term.numbers])
            if not term.factors:
                for at, product in enumerate(products, start - (layout.ones and not expand)):
                    front[:, at] = product
                continue
            cells = _cells([(values[variable], len(levels)) for variable, levels in term.factors], len(products))
            columns += [cells + (start - n_front + at) for at in range(len(products))]
            multipliers += products
        if expand:
            return _expanded(front, layout, columns, multipliers)
        if not columns:
            return Design(layout, front)
        return Design(layout, front, _coded(columns, multipliers, layout.n_sparse))


def _products(numbers: list[np.ndarray]) -> Sequence[np.ndarray | None]:
    """Every product of one column from each variable, the first varying fastest. None stands for all ones."""
    products: Sequence[np.ndarray | None] = [None]
    for value in numbers:
        columns = [value] if value.ndim == 1 else list(value.T)
        products = [column if product is None else product * column for column in columns for product in products]
    return products


def _cells(factors: list[tuple[np.ndarray, int]], stride: int) -> np.ndarray:
    """Mixed-radix codes."""
    cells = factors[0][0] if stride == 1 else factors[0][0] * stride
    for (codes, _), (_, radix) in zip(factors[1:], factors, strict=False):
        stride *= radix
        cells = cells + codes * stride
    return cells


def _coded(columns: list[np.ndarray], multipliers: list[np.ndarray | None], width: int) -> object:
    coded = indicators(np.stack(columns, axis=1, dtype=np.int32), width)
    if all(multiplier is None for multiplier in multipliers):
        return coded
    ones = np.ones(len(columns[0]))
    return with_values(coded, np.column_stack([ones if each is None else each for each in multipliers]).ravel())


def _expanded(
    stored: np.ndarray, layout: Layout, columns: list[np.ndarray], multipliers: list[np.ndarray | None]
) -> Design:
    stored[:, : layout.ones] = 1.0
    rows, n_front = np.arange(len(stored)), layout.ones + layout.n_dense
    for column, multiplier in zip(columns, multipliers, strict=True):
        stored[rows, column + n_front] = 1.0 if multiplier is None else multiplier
    return Design(layout.expanded, stored if layout.take is None else stored.T[layout.take].T)


def count(marks: np.ndarray) -> int:
    return int(np.count_nonzero(marks))


def complete_rows(chunk: Chunk, names: Iterable[str], usable: np.ndarray | None = None) -> np.ndarray:
    missing = np.zeros(chunk.n_rows, bool) if usable is None else ~usable
    for name in names:
        missing |= chunk.columns[name].missing
    return ~missing


def require_finite(value: np.ndarray, complete: np.ndarray, node: Node, chunk: Chunk) -> None:
    if isinstance(value, Labels):
        raise DataError(f"{label(node)} holds text here, but the model knows it as a number.")
    finite = np.isfinite(value)
    if finite.all() or not (bad := complete & ~(finite if value.ndim == 1 else finite.all(axis=1))).any():
        return
    row = int(bad.argmax())
    inputs = ((name, chunk.columns[name]) for name in column_names(node))
    given = " and ".join(f"{name} is {column.values[row]:g}" for name, column in inputs if isinstance(column, Numbers))
    others = f" (and in at least {count(bad) - 1:,} more)" if count(bad) > 1 else ""
    if isinstance(node, Name):
        raise DataError(f"{given} in {chunk.locate(row)}{others}. Correct the value, or mark it as missing.")
    raise DataError(
        f"{node} is not a finite number in {chunk.locate(row)}, where {given or 'it is computed'}{others}. "
        "Leave such rows out, or change the expression."
    )


@dataclass(frozen=True, eq=False)
class Matrix:
    """The predictors of a fit on arrays: plain columns, which need no encoding and may be very many."""

    n_columns: int
    intercept: bool = True
    given_names: Sequence[str] | None = None
    has_offset: bool = False

    @cached_property
    def columns(self) -> list[str]:
        return list(self.given_names or (f"x{index + 1}" for index in range(self.n_columns)))

    @cached_property
    def names(self) -> list[str]:
        return ["Intercept"] * self.intercept + self.columns

    @cached_property
    def spans(self) -> Mapping[str, range]:
        return {name: range(at, at + 1) for at, name in enumerate(self.columns, self.intercept)}

    @cached_property
    def encoding(self) -> Encoding:
        """The same model as a formula, for tables with these column names and an `offset` column if it had one."""
        variables, offsets = [Name(name) for name in self.columns], (Name("offset"),) * self.has_offset
        formula = Formula(Name("y"), tuple((variable,) for variable in variables), self.intercept, offsets)
        inputs: dict[str, InputKind] = {node.name: "number" for node in (*variables, *offsets)}
        return Encoding(formula, inputs, {}, dict.fromkeys(variables, 0))


Predictors = Encoding | Matrix
