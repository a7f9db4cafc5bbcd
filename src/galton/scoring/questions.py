"""What an evaluation reads besides the model's own columns: those to break down by, and a rival's predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.formula.functions import evaluate, evaluate_numbers, roles
from galton.formula.learning.discovery import learn_transforms
from galton.formula.names import expression
from galton.formula.syntax import Name, Node, column_names, label
from galton.formula.transforms import Transform
from galton.model.model import Model
from galton.model.prediction import ROLES, means, predict_chunk
from galton.scoring.scored import Scored, own_offset, span_of
from galton.sources.source import Source
from galton.tables import Chunk, Labels, Numbers, Role


@dataclass(frozen=True, eq=False)
class Questions:
    by: tuple[Node, ...] = ()
    column: Node | None = None  # the rival, if it is in the data
    models: tuple[Model, ...] = ()  # or those whose product it is
    unseen: str = "error"
    transforms: Mapping[str, Transform] = field(default_factory=dict)

    @staticmethod
    def parse(model: Model, columns: Sequence[str], by: Any, against: Any, unseen: str = "error") -> Questions:
        texts = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        if not all(isinstance(text, str) for text in texts):
            raise OptionError('by names columns, as in by="region". Add other values to the data as a column.')
        nodes = tuple(dict.fromkeys(expression(text, columns) for text in texts))
        column = expression(against, columns) if isinstance(against, str) else None
        for node in filter(None, (*nodes, column)):
            if not column_names(node):
                raise OptionError(f"{node} names no column.")
        if against is not None and model.family.per_class:
            raise OptionError(
                f"against compares one prediction for each row, and a {model.family.name} model has more."
            )
        return Questions(nodes, column, () if column or against is None else _rivals(model, against, columns), unseen)

    @property
    def names(self) -> list[str]:
        return list(map(label, self.by))

    @property
    def rival_name(self) -> str | None:
        if self.models:
            return "the rival"
        return label(self.column) if self.column else None

    def roles(self, own: Mapping[str, Role]) -> dict[str, Role]:
        """With the model's `own`. Numbers can serve as labels too."""
        uses = [(name, ROLES[kind]) for other in self.models for name, kind in other.inputs.items()]
        uses += [use for node in self.by for use in roles(node)] + (roles(self.column, "number") if self.column else [])
        found = dict(own)
        for name, role in uses:
            if name not in found or (role == "number" and found[name] in ("label", "auto")):
                found[name] = role
        return found

    def learnt(self, chunks: Source[Chunk]) -> Questions:
        return replace(self, transforms=learn_transforms([*self.by, *filter(None, [self.column])], chunks))

    def beside(self, rows: Scored, chunk: Chunk, kept: np.ndarray | None) -> Scored:
        """`kept` says which of the chunk's rows these are."""
        at: Any = slice(None) if kept is None else kept
        rival = None
        if self.column is not None:
            rival = evaluate_numbers(self.column, chunk, self.transforms)[at] * rows.weights
        elif self.models:
            rival = self._predicted(rows, chunk, at)
        return replace(rows, by=tuple(self._values(node, chunk)[at] for node in self.by), rival=rival).predicted()

    def _values(self, node: Node, chunk: Chunk) -> Numbers | Labels:
        if isinstance(node, Name):
            return chunk.columns[node.name]
        if isinstance(values := evaluate(node, chunk, self.transforms), Labels):
            return values
        if np.shape(values) != (chunk.n_rows,):
            raise DataError(f"by takes one value for each row, and {node} has several.")
        return Numbers(np.asarray(values, float))

    def _predicted(self, rows: Scored, chunk: Chunk, at: Any) -> np.ndarray:
        """A model of another response, such as the cost for a year, gives its rate to these rows' exposure."""
        found = [predict_chunk(other, means(other, "response"), self.unseen, chunk)[0] for other in self.models]
        if _same_response(rows.model, self.models):
            return found[0][at] * rows.weights
        spans = (span_of(other, own_offset(other, chunk)) for other in self.models)
        return np.prod([mean / span for mean, span in zip(found, spans, strict=True)], axis=0)[at] * rows.exposure


def _same_response(model: Model, others: Sequence[Model]) -> bool:
    return len(others) == 1 and others[0].response.name == model.response.name


def _rivals(model: Model, against: Any, columns: Sequence[str]) -> tuple[Model, ...]:
    given = against if isinstance(against, list | tuple) else [against]
    others = tuple(other for fit in given if isinstance(other := getattr(fit, "model", None), Model))
    if not others or len(others) < len(given):
        raise OptionError("against is a column's name, another fit, or a list of fits whose rates multiply.")
    for other in others:
        other.family.require_mean()
        if other.family.per_class:
            raise OptionError(f"against takes one prediction for each row, and a {other.family.name} model has more.")
        if absent := [name for name in other.inputs if name not in columns]:
            raise DataError(f"The other model needs the column {absent[0]!r}, which these rows lack.")
    if _same_response(model, others) and others[0].event != model.event:
        raise OptionError(f"One model predicts {model.event!r} and the other {others[0].event!r}. Give them one event.")
    if len(others) == 1 and not _same_response(model, others):
        note(f"The other model predicts {others[0].response.name}, which is taken as a rate of {model.response.name}.")
    return others
