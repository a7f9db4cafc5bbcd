"""A chunk of a table as a block: its complete rows of positive weight, with the response checked and coded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.formula.banded import Banding
from galton.formula.encoding import Encoding, Rows, require_finite
from galton.formula.exposure import counts_of, usable_rows
from galton.formula.functions import evaluate, evaluate_numbers
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import label
from galton.linalg.block import Block, combined_weights
from galton.model.response import Response, checked_codes, proportions, require_amounts
from galton.tables.columns import Chunk, Labels


@dataclass(frozen=True, eq=False)
class BlockMaker:
    encoding: Encoding
    response: Response
    family: Family
    clusters: Sequence[Levels] = ()  # and then the strata's
    expand: bool = False
    refuse_unseen: bool | None = None  # on new data; training has no unseen levels
    unit: float = 1.0  # of the weights

    @cached_property
    def _banding(self) -> Banding | None:
        training = self.refuse_unseen is None
        return Banding(self.encoding) if training and not self.expand and self.encoding.smooths else None

    def __call__(self, chunk: Chunk) -> Block:
        """Call this under np.errstate. A row is complete if none of the chunk's columns is missing."""
        formula, transforms = self.encoding.formula, self.encoding.transforms
        usable, given, frequency = usable_rows(self.encoding, chunk)
        rows = (self._banding or self.encoding).rows(chunk, usable)
        if self.refuse_unseen is not None:
            rows.exclude_unseen(self.refuse_unseen)
        if formula.weights is not None and given is not None:
            require_finite(given, rows.complete, formula.weights, chunk)
            require_amounts(given, label(formula.weights), "A weight", rows.complete, chunk.locate)
            given = given / self.unit
        y, trials = self._counts(rows) if counts_of(formula.response) else (self._response(rows), None)
        if rows.all_offsets is not None and (impossible := rows.complete & (rows.all_offsets == -np.inf)).any():
            raise DataError(
                f"The offset {' + '.join(map(label, formula.offsets))} is -Inf in {chunk.locate(impossible.argmax())}: "
                f"the row has no exposure, yet its {self.response.name} is not 0. Correct it, or leave it out."
            )
        weights, repeats = combined_weights(given, trials, frequency)
        keys = [
            levels.codes(as_labels(evaluate(node, chunk, transforms)))
            for node, levels in zip((*formula.clusters, *formula.strata), self.clusters, strict=False)
        ]
        for key in keys:
            rows.complete &= key >= 0
        return Block(
            self._banding.design(rows) if self._banding else rows.design(self.expand),
            np.array(rows.kept(y)),  # a copy, since the user's arrays may change later
            None if weights is None else rows.kept(weights),
            rows.offset,
            rows.kept(np.column_stack(keys)) if keys else None,
            None if repeats is None else rows.kept(repeats),
            None if frequency is None else rows.kept(frequency),
            None if rows.complete.all() else rows.complete,
        )

    def _response(self, rows: Rows) -> np.ndarray:
        node, chunk = self.encoding.formula.response, rows.chunk
        values = evaluate(node, chunk, self.encoding.transforms)
        if isinstance(values, Labels):
            rows.complete &= ~values.missing
        else:
            require_finite(values, rows.complete, node, chunk)
        return checked_codes(self.response, self.family, values, rows.complete, chunk.locate)

    def _counts(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        counts = []
        for node in counts_of(self.encoding.formula.response):
            counts.append((label(node), values := evaluate_numbers(node, rows.chunk, self.encoding.transforms)))
            require_finite(values, rows.complete, node, rows.chunk)
        y, trials = proportions(counts, rows.complete, rows.chunk.locate)
        rows.complete &= trials > 0
        return y, trials
