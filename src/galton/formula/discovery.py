"""Learn from the training data all that an encoding freezes: transforms first, then levels."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.coding import Shape, require_few_basis_columns
from galton.formula.crossing import Crossing
from galton.formula.dates import require_dated_columns
from galton.formula.encoding import Encoding, InputKind, complete_rows, count, require_finite
from galton.formula.functions import (
    FACTORS,
    constant,
    evaluate,
    evaluate_numbers,
    factor_settings,
    first_argument,
    function_name,
    roles,
    settings,
)
from galton.formula.levels import Levels, as_labels, in_order
from galton.formula.syntax import Call, Name, Node, children, column_names, label, walk
from galton.formula.terms import Formula
from galton.formula.transforms import LEARNERS, MAX_ALL_BINS, Bins, Transform
from galton.sources.source import Source
from galton.sources.statistics import Counted
from galton.tables.columns import Chunk, Column, Labels, Level, Numbers, Role, plain_level

MOST_COPIES = 1e12  # of one row, so that sums of frequencies stay exact
_UNCOUNTED = Formula(Name(""), ())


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


def counts_of(response: Node) -> tuple[Node, ...]:
    """The two arguments of cbind(successes, failures), or nothing."""
    if isinstance(response, Call) and response.function == "cbind" and len(response.arguments) == 2:
        return response.arguments
    return ()


def frequency_of(formula: Formula, chunk: Chunk) -> np.ndarray | None:
    """A row whose frequency is missing counts once, as an incomplete row."""
    if formula.frequency is None:
        return None
    values = evaluate_numbers(formula.frequency, chunk, {})
    present = complete_rows(chunk, column_names(formula.frequency))
    return whole_counts(np.where(present, values, 1.0), label(formula.frequency), chunk.locate)


def whole_counts(values: np.ndarray, name: str, locate: Callable[[int], str]) -> np.ndarray:
    whole = values.round()
    if (bad := ~((np.abs(values - whole) <= 1e-9) & (whole >= 0) & (whole <= MOST_COPIES))).any():
        row = int(bad.argmax())
        raise DataError(
            f"{name} is {values[row]:.10g} in {locate(row)}, but a frequency is a whole number of rows, from 0 to "
            f"{MOST_COPIES:g}. For a sample's weights, use survey_weights (--survey-weights)."
        )
    return whole


def discover(formula: Formula, chunks: Source[Chunk], classes: bool) -> tuple[Encoding, Survey]:
    """`classes` says that a numeric response holds labels."""
    transforms = learn_transforms(_nodes(formula), chunks, formula)
    seen = chunks.reduce(lambda chunk: _Seen(formula, chunk, transforms, classes), _Seen.merge)
    for node in _nodes(formula):
        if not isinstance(node, Name):
            require_dated_columns(node, seen.kinds)
    if not seen.n_complete:
        raise _nothing_to_fit(seen)
    shapes: dict[Node, Shape] = {
        variable: seen.widths[variable] if variable in seen.widths else _factor(variable, seen.levels(variable))
        for variable in formula.variables
    }
    for name in formula.swept:
        _refuse_identifier(name, shapes.get(Name(name)), seen.n_complete)
    used = (name for node in (*formula.variables, *formula.offsets) for name in column_names(node))
    response = formula.response
    values = _factor(response, seen.levels(response)).values if response in seen.labels else seen.response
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
    )
    return Encoding(formula, {name: seen.kinds[name] for name in used}, transforms, shapes), survey


def learn_transforms(nodes: list[Node], chunks: Source[Chunk], formula: Formula = _UNCOUNTED) -> dict[str, Transform]:
    """`formula` says how often each row counts."""
    transforms: dict[str, Transform] = {}
    n_basis_columns = n_bins = 0
    for part in walk(formula.frequency) if formula.frequency else ():
        if isinstance(part, Call) and function_name(part) in LEARNERS:
            raise FormulaError(f"A frequency is a count, so it can't use {part}.")
    for call in (part for node in nodes if not isinstance(node, Name) for part in walk(node)):
        if isinstance(call, Call) and function_name(call) in (*LEARNERS, "interaction") and str(call) not in transforms:
            inner = {text: transforms[text] for text in map(str, walk(call)) if text in transforms}
            transforms[str(call)] = learnt = _learn(call, formula, chunks, inner)
            n_basis_columns += getattr(learnt, "width", 0)
            require_few_basis_columns(n_basis_columns)
            n_bins += len(learnt.labels) if isinstance(learnt, Bins) else 0
            if n_bins > MAX_ALL_BINS:
                raise FormulaError(f"With {call} the formula passes the limit of {MAX_ALL_BINS:,} bins. Use fewer.")
    return transforms


def _learn(call: Call, formula: Formula, chunks: Source[Chunk], earlier: Mapping[str, Transform]) -> Transform:
    """As in R, a transform learns from every row that has its argument, even rows that are dropped later."""
    if call.function == "interaction":
        return _learn_crossing(call, chunks, earlier)
    argument, learner = first_argument(call), LEARNERS[function_name(call)]
    positional, keywords = settings(call)

    def present(chunk: Chunk) -> Counted:
        some = Counted(evaluate_numbers(argument, chunk, earlier), frequency_of(formula, chunk))
        return some.where(np.isfinite(some.x) & (some.counts is None or some.counts > 0))

    try:
        inspect.signature(learner).bind(None, *positional, **keywords)
    except TypeError:
        accepted = ", ".join(list(inspect.signature(learner).parameters)[1:])
        raise FormulaError(f"In {call}, {call.function}() takes a column{accepted and ', then ' + accepted}.") from None
    try:
        return learner(chunks.map(present), *positional, **keywords)
    except (DataError, FormulaError) as error:
        raise type(error)(f"In {call}, {str(error).removesuffix('.')}.") from None


def _learn_crossing(call: Call, chunks: Source[Chunk], earlier: Mapping[str, Transform]) -> Crossing:
    keywords = {key: constant(value, call) for key, value in call.keywords}
    separator = keywords.pop("sep", ".")
    keywords.pop("drop", None)  # as in lm(), a combination that no row has is always dropped
    if keywords or not isinstance(separator, str) or not call.arguments:
        raise FormulaError(f"In {call}, interaction() takes columns, then sep='.'.")

    def levels(part: Node) -> tuple[Level, ...]:
        def used(chunk: Chunk) -> _Used:
            labels = as_labels(_variable(part, chunk, earlier, single=True))
            return _Used(labels, ~labels.missing)

        return _factor(part, chunks.reduce(used, _Used.merge).in_order()).values

    return Crossing(tuple(map(levels, call.arguments)), separator)


class _Seen:
    """What some chunks hold. Levels count only if they occur in a complete row."""

    def __init__(self, formula: Formula, chunk: Chunk, transforms: Mapping[str, Transform], classes: bool) -> None:
        columns, head = chunk.columns, next(chunk.split(1))
        complete = complete_rows(chunk, columns)
        copies = frequency_of(formula, chunk)
        tally = count if copies is None else lambda marks: int(copies @ marks)
        self.missing = Counter({} if complete.all() else {n: tally(c.missing) for n, c in columns.items()})
        self.kinds = kinds_in(chunk)
        self.float32 = frozenset(n for n, c in columns.items() if isinstance(c, Numbers) and c.values.itemsize == 4)
        examples = {node: _variable(node, head, transforms) for node in formula.variables}
        self.widths = {n: v.shape[1] if v.ndim > 1 else 0 for n, v in examples.items() if not isinstance(v, Labels)}
        factors = [*(node for node in examples if node not in self.widths), *formula.clusters, *formula.strata]
        labels = {node: as_labels(_variable(node, chunk, transforms, single=True)) for node in factors}
        response = None if counts_of(formula.response) else _variable(formula.response, chunk, transforms, single=True)
        if response is not None and (classes or isinstance(response, Labels)):
            labels[formula.response] = as_labels(response)
        for node, column in labels.items():
            if not isinstance(node, Name) and (lost := complete & column.missing).any():
                self.missing[label(node)], complete = tally(lost), complete & ~lost
        self.n_rows, self.n_complete, self.n_dropped = chunk.n_rows, tally(complete), tally(~complete)
        complete = complete if copies is None else complete & (copies > 0)
        self.labels = {node: _Used(column, complete) for node, column in labels.items()}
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
        self.n_dropped += other.n_dropped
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


class _Used:
    """Which levels occur. Chunks of one table share their levels; those of other files and partitions are `others`."""

    def __init__(self, labels: Labels, complete: np.ndarray) -> None:
        self.levels, self.declared = labels.levels, labels.declared
        self.marks = np.zeros(len(labels.levels), bool)
        codes = labels.codes if complete.all() else labels.codes[complete]
        self.marks[codes[:8192]] = True
        if not self.marks.all():
            self.marks[codes[8192:]] = True
        self.others: dict[Level, bool] = {}

    def merge(self, other: _Used) -> _Used:
        if other.levels is self.levels:
            self.marks |= other.marks
        else:
            if other.declared:  # an unused level still holds its place in the order
                self._note(zip(other.levels, repeat(False)))
            self.others.update(zip(compress(other.levels, other.marks.tolist()), repeat(True)))
        self._note(other.others.items())
        self.declared |= other.declared
        return self

    def _note(self, marked: Iterable[tuple[Level, bool]]) -> None:
        for level, mark in marked:
            self.others[level] = mark or self.others.get(level, False)

    def any_order(self) -> Levels:
        """Far quicker, where the chunks share their levels."""
        return Levels(tuple(self.in_order()) if self.others else self.levels)

    def in_order(self) -> Sequence[Level]:
        """The chunks' own tuple if that will do, since their codes then need no matching."""
        if not self.others and set(map(type, self.levels)) <= {int, str}:
            present = self.levels if self.marks.all() else tuple(compress(self.levels, self.marks.tolist()))
            return present if self.declared or (ordered := tuple(in_order(present))) == present else ordered
        used = dict(zip(self.levels, self.marks.tolist(), strict=True))
        used.update((level, True) for level, mark in self.others.items() if mark)
        levels = [plain_level(level) for level, mark in used.items() if mark]
        return levels if self.declared else in_order(levels)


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


def _variable(
    node: Node, chunk: Chunk, transforms: Mapping[str, Transform], single: bool = False
) -> np.ndarray | Labels:
    value = evaluate(node, chunk, transforms)
    if isinstance(value, Labels) or (isinstance(value, np.ndarray) and 1 <= value.ndim <= (1 if single else 2)):
        return value
    raise FormulaError(f"{node} is not a single column.")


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
        if isinstance(node, Call) and function_name(node) in FACTORS and len(children(node)) > 1:
            return "listed" if _is_listed(node) else "referenced"
        return label_kind(value)
    return "boolean" if isinstance(node, Name) and _kind(columns[node.name]) == "boolean" else "numbers"


def _factor(node: Node, levels: Sequence[Level]) -> Levels:
    """Apply C(x, ref=..., levels=...)."""
    if not isinstance(node, Call) or function_name(node) not in FACTORS:
        return Levels(tuple(levels))
    levels = _factor(node.arguments[0], levels).values  # relevel(factor(g, levels=...), 'b')
    (ref, listed), found = factor_settings(node), Levels(tuple(levels))
    if ref is None and not listed:
        return found
    order = [found.code(level) for level in listed]
    if listed and (unlisted := set(range(len(levels))) - set(order)):
        raise DataError(f"{node} doesn't list the level {levels[min(unlisted)]!r}, which the data holds.")
    if ref is not None:
        order.insert(0, found.code(ref))
        if order[0] < 0:
            shown = ", ".join(map(repr, levels[:10]))
            raise DataError(f"In {node}, {ref!r} is not a level of the complete rows. They hold {shown}.")
    return Levels(tuple(levels[code] for code in dict.fromkeys([*order, *range(len(levels))]) if code >= 0))


def _refuse_identifier(name: str, shape: Shape | None, n_rows: int) -> None:
    if isinstance(shape, Levels) and len(shape) >= max(0.8 * n_rows, 4):
        raise DataError(
            f"{name} has {len(shape):,} different values in {n_rows:,} rows, so it looks like a name or an ID, not a "
            f"predictor. Leave it out with a formula such as 'y ~ . - {Name(name)}', or keep it with C({Name(name)})."
        )


def _nothing_to_fit(seen: _Seen) -> DataError:
    if not seen.n_rows:
        return DataError("The data has no rows.")
    if not seen.n_dropped:
        return DataError("Every row has a frequency of zero, so there is nothing to fit.")
    worst = max(seen.missing, key=seen.missing.__getitem__)
    return DataError(f"No row is complete: {worst} is missing in {seen.missing[worst]:,} of {seen.n_dropped:,} rows.")
