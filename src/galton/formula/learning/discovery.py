"""Learn from the training data all that an encoding freezes: transforms first, then levels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from galton.errors import DataError
from galton.formula.coding import Shape
from galton.formula.dates import require_dated_columns
from galton.formula.encoding import Encoding, InputKind, complete_rows, count, require_finite
from galton.formula.exposure import counts_of, frequency_of, unexposed
from galton.formula.functions import FACTORS, factor_settings, function_name, roles, wants_largest_base
from galton.formula.learning.levels import UsedLevels, arranged
from galton.formula.learning.smooths import unsmoothed, with_smooths
from galton.formula.learning.transforms import Learning, learn_transforms, variable
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Call, Name, Node, column_names, label
from galton.formula.terms import Formula
from galton.formula.transforms import Transform
from galton.sources.source import Source
from galton.tables.columns import Chunk, Column, Labels, Level, Numbers, Role


@dataclass(frozen=True)
class Survey:
    """What discovery found besides the encoding."""

    n_rows: int
    n_complete: int  # these next count each row as often as its frequency says
    n_dropped: int
    missing: dict[str, int]  # by column
    response: tuple[Level, ...]  # its levels in order; for numbers, the smallest, the largest and one between
    response_kind: str  # "numbers", "boolean", "counts", one from `label_kind`, "listed" (by levels=) or "referenced"
    clusters: tuple[Levels, ...]
    float32: frozenset[str]
    declared: tuple[Level, ...]  # the response's levels, with any that no row has
    strata: tuple[Levels, ...] = ()  # in any order, and not all used
    n_unexposed: int = 0


def _nodes(formula: Formula) -> list[Node]:
    return [formula.response, *formula.variables, *_amounts(formula), *formula.clusters, *formula.strata]


def _amounts(formula: Formula) -> list[Node]:
    return [*formula.offsets, *filter(None, [formula.weights, formula.frequency])]


def training_roles(formula: Formula, others: Iterable[tuple[str, Role]] = ()) -> dict[str, Role]:
    """`others` are uses beside the formula's, which change how its columns are read only by needing numbers."""
    slopes = [node for grouping in formula.groupings for node in grouping.variables]
    keys = [node for grouping in formula.groupings for node in grouping.by]
    uses = [use for node in (formula.response, *formula.variables, *slopes) for use in roles(node)]
    uses += [use for node in _amounts(formula) for use in roles(node, "number")]
    uses += [use for node in (*formula.clusters, *formula.strata, *keys) for use in roles(node, "label")]
    own = dict(uses)
    uses += [(name, role) for name, role in others if name not in own or role == "number"]
    strictest = sorted(uses, key=lambda use: ("label", "auto", "number").index(use[1]))
    return dict(uses) | dict(strictest)


def discover(
    formula: Formula, chunks: Source[Chunk], classes: bool, whole: Formula | None = None
) -> tuple[Encoding, Survey]:
    """`classes` says that a numeric response holds labels. If the formula is part of a `whole`, that picks the rows."""
    if formula.smooths:
        plain, survey = discover(unsmoothed(formula), chunks, classes)
        return with_smooths(formula, plain, chunks), survey
    whole = whole or formula
    transforms = learn_transforms([*_amounts(whole), *_nodes(formula)], chunks, whole)
    seen = chunks.reduce(lambda chunk: _Seen(formula, whole, chunk, transforms, classes), _Seen.merge)
    for node in _nodes(formula):
        if not isinstance(node, Name):
            require_dated_columns(node, seen.kinds)
    if not seen.n_complete:
        raise _nothing_to_fit(seen)
    shapes: dict[Node, Shape] = {
        node: seen.widths[node] if node in seen.widths else arranged(node, seen.levels(node))
        for node in formula.variables
    }
    for node, shape in shapes.items():
        if isinstance(shape, Levels) and wants_largest_base(node):
            shapes[node] = Learning(whole, chunks, transforms).largest_first(node, shape)
    for name in formula.swept:
        _refuse_identifier(name, shapes.get(Name(name)), seen.n_complete)
    used = (name for node in (*formula.variables, *formula.offsets) for name in column_names(node))
    response = formula.response
    values = arranged(response, seen.levels(response)).values if response in seen.labels else seen.response
    clusters = tuple(Levels(tuple(seen.levels(node))) for node in formula.clusters)
    survey = Survey(
        seen.n_rows,
        seen.n_complete,
        seen.n_dropped,
        dict(seen.missing),
        tuple(values),
        seen.response_kind,
        clusters,
        seen.float32,
        tuple(seen.declared_levels(response)),
        tuple(seen.labels[node].any_order() for node in formula.strata),
        seen.n_unexposed,
    )
    return Encoding(formula, {name: seen.kinds[name] for name in used}, transforms, shapes), survey


class _Seen:
    """What some chunks hold. Levels count only if they occur in a complete row."""

    def __init__(
        self, formula: Formula, whole: Formula, chunk: Chunk, transforms: Mapping[str, Transform], classes: bool
    ) -> None:
        columns, head = chunk.columns, next(chunk.split(1))
        required = [name for name in columns if name not in whole.optional]
        complete, copies = complete_rows(chunk, required), frequency_of(whole, chunk)
        tally = count if copies is None else lambda marks: int(copies @ marks)
        self.missing = Counter({} if complete.all() else {name: tally(columns[name].missing) for name in required})
        self.kinds = kinds_in(chunk)
        self.float32 = frozenset(n for n, c in columns.items() if isinstance(c, Numbers) and c.values.itemsize == 4)
        examples = {node: variable(node, head, transforms) for node in formula.variables}
        self.widths = {n: v.shape[1] if v.ndim > 1 else 0 for n, v in examples.items() if not isinstance(v, Labels)}
        factors = [*(node for node in examples if node not in self.widths), *formula.clusters, *formula.strata]
        labels = {node: as_labels(variable(node, chunk, transforms, single=True)) for node in factors}
        response = None if counts_of(formula.response) else variable(formula.response, chunk, transforms, single=True)
        if response is not None and (classes or isinstance(response, Labels)):
            labels[formula.response] = as_labels(response)
        for node, column in labels.items():
            if not isinstance(node, Name) and (lost := complete & column.missing).any():
                self.missing[label(node)], complete = tally(lost), complete & ~lost
        self.n_rows, self.n_complete, self.n_dropped = chunk.n_rows, tally(complete), tally(~complete)
        complete, self.n_unexposed = complete if copies is None else complete & (copies > 0), 0
        if (idle := unexposed(whole, chunk, transforms)) is not None:
            self.n_unexposed, complete = tally(idle & complete), complete & ~idle
            self.n_complete -= self.n_unexposed
        self.labels = {node: UsedLevels(column, complete) for node, column in labels.items()}
        self.response_kind = _response_kind(formula.response, response, columns)
        self.response: list[float] = []
        if response is not None and not isinstance(response, Labels):
            require_finite(response, complete, formula.response, chunk)
            self.response = few_values(response if complete.all() else response[complete])

    def merge(self, other: _Seen) -> _Seen:
        if not self.n_rows or not other.n_rows:
            return self if self.n_rows else other
        for name, kind in other.kinds.items():
            if (kind == "text") != (self.kinds.setdefault(name, kind) == "text"):
                raise DataError(f"{name} holds numbers in one part of the data and text in another. Give it one type.")
        self.n_rows, self.n_complete = self.n_rows + other.n_rows, self.n_complete + other.n_complete
        self.n_dropped, self.n_unexposed = self.n_dropped + other.n_dropped, self.n_unexposed + other.n_unexposed
        self.missing.update(other.missing)
        self.float32 |= other.float32
        self.response = _extremes(self.response + other.response)
        if self.response_kind == "labels":
            self.response_kind = other.response_kind
        for node, used in self.labels.items():
            used.merge(other.labels[node])
        return self

    def declared_levels(self, node: Node) -> Sequence[Level]:
        if self.response_kind == "listed" and isinstance(node, Call):
            return factor_settings(node)[1]
        return used.levels if (used := self.labels.get(node)) and used.declared else ()

    def levels(self, node: Node) -> Sequence[Level]:
        return self.labels[node].in_order()


def few_values(values: np.ndarray) -> list[float]:
    """The smallest, the largest and one value between them, as far as there are any."""
    if not len(values):
        return []
    low, high = float(values[values.argmin()]), float(values[values.argmax()])
    for some in (values[:1000], values) if len(values) > 1000 else (values,):
        if low < (found := float(some[((some > low) & (some < high)).argmax()])) < high:
            return [low, found, high]
    return sorted({low, high})


def _extremes(values: list[float]) -> list[float]:
    distinct = sorted(set(values))
    return distinct if len(distinct) <= 3 else [*distinct[:2], distinct[-1]]


def kinds_in(chunk: Chunk) -> dict[str, InputKind]:
    return {name: _kind(c) for name, c in chunk.columns.items() if isinstance(c, Numbers) or c.levels}


def _kind(column: Column) -> InputKind:
    if isinstance(column, Labels):
        return "text" if isinstance(column.levels[0], str) else "label"
    return "number" if column.kind in ("float", "integer") else column.kind


def label_kind(labels: Labels) -> str:
    return {True: "ordered", False: "unordered", None: "categorical"}[labels.ordered] if labels.declared else "labels"


def _is_listed(node: Call) -> bool:
    ref, listed = factor_settings(node)
    return bool(listed) and ref is None


def _response_kind(node: Node, value: np.ndarray | Labels | None, columns: Mapping[str, Column]) -> str:
    if value is None:
        return "counts"
    if isinstance(value, Labels):
        if isinstance(node, Call) and function_name(node) in FACTORS and factor_settings(node) != (None, []):
            return "listed" if _is_listed(node) else "referenced"
        return label_kind(value)
    return "boolean" if isinstance(node, Name) and _kind(columns[node.name]) == "boolean" else "numbers"


def _refuse_identifier(name: str, shape: Shape | None, n_rows: int) -> None:
    if isinstance(shape, Levels) and len(shape) >= max(0.8 * n_rows, 4):
        raise DataError(
            f"{name} has {len(shape):,} different values in {n_rows:,} rows, so it looks like a name or an ID, not a "
            f"predictor. Leave it out with a formula such as 'y ~ . - {Name(name)}', or keep it with C({Name(name)})."
        )


def _nothing_to_fit(seen: _Seen) -> DataError:
    if not seen.n_rows:
        return DataError("The data has no rows.")
    if seen.n_unexposed:
        return DataError("No complete row has any exposure, so there is nothing to fit.")
    if not seen.n_dropped:
        return DataError("Every row has a frequency of zero, so there is nothing to fit.")
    worst = max(seen.missing, key=seen.missing.__getitem__)
    return DataError(f"No row is complete: {worst} is missing in {seen.missing[worst]:,} of {seen.n_dropped:,} rows.")
