"""Run each learner that a formula calls for on the training data, innermost first."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.coding import require_few_basis_columns
from galton.formula.crossing import Crossing
from galton.formula.encoding import complete_rows
from galton.formula.exposure import exposure_of, frequency_of, has_exposure, unexposed
from galton.formula.functions import constant, evaluate, evaluate_numbers, first_argument, function_name, settings
from galton.formula.learning.levels import UsedLevels, arranged
from galton.formula.levels import Levels, as_labels
from galton.formula.recoding import Recoding, Sizes, learn_lump, learn_merge
from galton.formula.syntax import Call, Name, Node, walk
from galton.formula.terms import Formula
from galton.formula.transforms import LEARNERS, MAX_ALL_BINS, Bins, Transform
from galton.formula.vocabulary import OF_LEVELS
from galton.sources.source import Source
from galton.sources.statistics import Counted
from galton.tables.columns import Chunk, Labels

_UNCOUNTED = Formula(Name(""), ())
FINEST_SHARE = 2**20  # of the largest exposure, which becomes a count of that many rows


def learn_transforms(nodes: list[Node], chunks: Source[Chunk], formula: Formula = _UNCOUNTED) -> dict[str, Transform]:
    """`formula` says how much each row counts."""
    transforms: dict[str, Transform] = {}
    n_basis_columns = n_bins = 0
    for part in walk(formula.frequency) if formula.frequency else ():
        if isinstance(part, Call) and function_name(part) in LEARNERS:
            raise FormulaError(f"A frequency is a count, so it can't use {part}.")
    for call in (part for node in nodes if not isinstance(node, Name) for part in walk(node)):
        if isinstance(call, Call) and function_name(call) in (*LEARNERS, *OF_LEVELS) and str(call) not in transforms:
            transforms[str(call)] = learnt = Learning(formula, chunks, dict(transforms)).transform(call)
            n_basis_columns += getattr(learnt, "width", 0)
            require_few_basis_columns(n_basis_columns)
            n_bins += len(learnt.labels) if isinstance(learnt, Bins) else 0
            if n_bins > MAX_ALL_BINS:
                raise FormulaError(f"With {call} the formula passes the limit of {MAX_ALL_BINS:,} bins. Use fewer.")
    return transforms


def variable(
    node: Node, chunk: Chunk, transforms: Mapping[str, Transform], single: bool = False
) -> np.ndarray | Labels:
    value = evaluate(node, chunk, transforms)
    if isinstance(value, Labels) or (isinstance(value, np.ndarray) and 1 <= value.ndim <= (1 if single else 2)):
        return value
    raise FormulaError(f"{node} is not a single column.")


@dataclass(frozen=True, eq=False)
class Learning:
    formula: Formula
    chunks: Source[Chunk]
    earlier: Mapping[str, Transform]

    def transform(self, call: Call) -> Transform:
        name = function_name(call)
        if name == "interaction":
            return self._crossing(call)
        if name == "merge":
            return self._merged(call)
        argument, (positional, keywords) = first_argument(call), settings(call)
        if name == "lump":
            return _learnt(call, learn_lump, self.sizes(argument), positional, keywords)
        by = keywords.pop("by", "rows") if name == "qcut" else "rows"
        if by != "rows" and (by != "exposure" or not has_exposure(self.formula)):
            raise FormulaError(
                f"In {call}, by is 'rows', or 'exposure' in a model with weights, or an offset and the log link."
            )
        return _learnt(call, LEARNERS[name], self._values(argument, by == "exposure"), positional, keywords)

    def _values(self, argument: Node, by_exposure: bool) -> Source[Counted]:
        """As in R, a transform learns from every row that has its argument, even rows that are dropped later."""
        formula, earlier = self.formula, self.earlier
        exposure = partial(_exposure, formula, earlier)
        largest = by_exposure and self.chunks.reduce(lambda chunk: exposure(chunk).max(initial=0), max)

        def present(chunk: Chunk) -> Counted:
            counts = (exposure(chunk) / largest * FINEST_SHARE).round() if largest else frequency_of(formula, chunk)
            some = Counted(evaluate_numbers(argument, chunk, earlier), counts)
            return some.where(np.isfinite(some.x) & (some.counts is None or some.counts > 0))

        return self.chunks.map(present)

    def _levels(self, node: Node, marked: Callable[[Chunk], Any] = lambda _: True) -> Levels:
        earlier = self.earlier

        def used(chunk: Chunk) -> UsedLevels:
            labels = as_labels(variable(node, chunk, earlier, single=True))
            return UsedLevels(labels, ~labels.missing & marked(chunk))

        return arranged(node, self.chunks.reduce(used, UsedLevels.merge).in_order())

    def sizes(self, node: Node, levels: Levels | None = None) -> Sizes:
        formula, earlier = self.formula, self.earlier
        known = levels or self._levels(node, lambda chunk: _copies(formula, earlier, chunk) > 0)

        def totals(chunk: Chunk) -> np.ndarray:
            codes = known.codes(as_labels(variable(node, chunk, earlier, single=True))).clip(-1) + 1
            amounts = _copies(formula, earlier, chunk), _exposure(formula, earlier, chunk)
            return np.array([np.bincount(codes, each, len(known) + 1)[1:] for each in amounts], float)

        rows, exposure = self.chunks.reduce(totals)
        return Sizes(known.values, rows, exposure if has_exposure(formula) else None)

    def largest_first(self, node: Node, levels: Levels) -> Levels:
        values = list(levels.values)
        return Levels((values.pop(self.sizes(node, levels).natural.argmax()), *values))

    def _merged(self, call: Call) -> Recoding:
        unnamed = [constant(each, call) for each in call.arguments[1:]]
        named = {key: constant(value, call) for key, value in call.keywords if key != "missing"}
        return _learnt(call, learn_merge, self.sizes(first_argument(call)), [unnamed, named], {})

    def _crossing(self, call: Call) -> Crossing:
        keywords = {key: constant(value, call) for key, value in call.keywords}
        separator = keywords.pop("sep", ".")
        keywords.pop("drop", None)  # as in lm(), a combination that no row has is always dropped
        if keywords or not isinstance(separator, str) or not call.arguments:
            raise FormulaError(f"In {call}, interaction() takes columns, then sep='.'.")
        return Crossing(tuple(self._levels(part).values for part in call.arguments), separator)


def _learnt(call: Call, learner: Callable[..., Any], data: Any, positional: Sequence[Any], keywords: Any) -> Any:
    try:
        inspect.signature(learner).bind(None, *positional, **keywords)
    except TypeError:
        accepted = ", ".join(list(inspect.signature(learner).parameters)[1:])
        raise FormulaError(f"In {call}, {call.function}() takes a column{accepted and ', then ' + accepted}.") from None
    try:
        return learner(data, *positional, **keywords)
    except (DataError, FormulaError) as error:
        raise type(error)(f"In {call}, {str(error).removesuffix('.')}.") from None


def _copies(formula: Formula, transforms: Mapping[str, Transform], chunk: Chunk) -> np.ndarray:
    """How often each row is fitted."""
    fitted, copies = complete_rows(chunk, chunk.columns.keys() - formula.optional), frequency_of(formula, chunk)
    if (idle := unexposed(formula, chunk, transforms)) is not None:
        fitted &= ~idle
    return fitted * (1.0 if copies is None else copies)


def _exposure(formula: Formula, transforms: Mapping[str, Transform], chunk: Chunk) -> np.ndarray:
    """A weight that is negative or not finite is refused later."""
    exposure = _copies(formula, transforms, chunk) * exposure_of(formula, chunk, transforms)
    return np.nan_to_num(exposure, posinf=0.0).clip(0)
