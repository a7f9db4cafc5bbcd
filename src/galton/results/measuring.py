"""What a model remembers of its training rows for later predictions: the numbers' ranges, and the average row.

Measuring would slow a fit by a pass or two, so it waits until a prediction or a saved file needs it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from galton.devices import on_host
from galton.errors import DataError, note
from galton.fitting.trained import Trained
from galton.formula.encoding import Matrix, complete_rows
from galton.formula.syntax import Name, column_names
from galton.linalg.block import Block
from galton.model.model import Model
from galton.model.ranges import Ranges, column_ends
from galton.sources.local import Local
from galton.tables import Chunk, Numbers

# The rows' count; then, for each column: its least, its greatest, its sum, its sum of squares, and whether it is whole.
Tally = tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
UNMEASURED = "The data has changed since this model was fitted, so it can't flag values far outside their range."


def measured_early(model: Model, trained: Trained) -> Model:
    """Rows on a cluster can't wait, since it may close. Nor can those whose editing might go unnoticed."""
    if not isinstance(trained.training.pairs, Local):
        return with_centres(with_ranges(model, trained, fresh=True), trained, fresh=True)
    return model if trained.training.owns_chunks or _shows_edits(model) else with_ranges(model, trained, fresh=True)


def _shows_edits(model: Model) -> bool:
    """Edits are found by the loss, which may not change if a number is only banded, capped or tested."""
    if isinstance(model.predictors, Matrix):
        return True
    variables = model.predictors.formula.variables
    if all(isinstance(each, Name) for each in variables):
        return True
    return set(_numbers(model)) <= {each.name for each in variables if isinstance(each, Name)}


def with_ranges(model: Model, trained: Trained | None, fresh: bool = False) -> Model:
    """With a note instead, if the rows are gone or have changed, which `fresh` ones can't have."""
    if model.ranges is not None or trained is None:
        return model
    try:
        if isinstance(model.predictors, Matrix):
            names = model.predictors.columns
            with nullcontext() if fresh else trained.unchanged():
                tally = trained.training.likelihood.source.reduce(partial(_of_matrix, len(names)), _merged)
        else:
            tally = _of_table(names := _numbers(model), trained, fresh)
    except (DataError, OSError):
        note(UNMEASURED)
        return replace(model, provenance=replace(model.provenance, notes=(*model.provenance.notes, UNMEASURED)))
    return replace(model, ranges=_ranges(names, tally))


def with_centres(model: Model, trained: Trained | None, fresh: bool = False) -> Model:
    """The mean of each column of the design. As in R, weights don't count."""
    if model.centres is not None or trained is None:
        return model
    training = trained.training
    again = bool(training.matching or training.groups)  # their solvers' blocks are rearranged

    def sums(block: Block) -> tuple[int, np.ndarray]:
        copies = np.ones(len(block)) if block.frequency is None else block.frequency
        return block.n_obs, block.design.transposed_times(copies)

    with suppress(DataError, OSError), nullcontext() if fresh else trained.unchanged(columns=again):
        count, totals = (training.pairs.map(lambda pair: pair[1]) if again else training.likelihood.source).reduce(sums)
        return replace(model, centres=totals / count)
    return model


def _numbers(model: Model) -> list[str]:
    """An exposure may be of any size, unless a term reads it too."""
    formula = model.predictors.encoding.formula
    offsets = {name for offset in formula.offsets for name in column_names(offset)}
    offsets -= {name for variable in formula.variables for name in column_names(variable)} if offsets else set()
    return [name for name, kind in model.inputs.items() if kind in ("number", "date") and name not in offsets]


def _of_table(names: Sequence[str], trained: Trained, fresh: bool) -> Tally:
    """The complete rows are nearly always those that were fitted, and finding them needs no encoding."""
    training, n_fitted = trained.training, trained.model.statistics.n_rows
    optional, every = training.predictors.encoding.formula.optional, training.n_read == n_fitted

    def of_complete(chunk: Chunk) -> Tally:
        return _of_chunk(names, chunk, None if every else complete_rows(chunk, chunk.columns.keys() - optional))

    chunks = training.chunks if fresh or training.owns_chunks else None
    if chunks and (tally := chunks.reduce(of_complete, _merged))[0] == n_fitted:
        return tally
    with nullcontext() if fresh else trained.unchanged(columns=True):
        if training.chunks and every:
            return training.chunks.reduce(of_complete, _merged)
        return training.pairs.reduce(lambda pair: _of_chunk(names, pair[0], pair[1].kept), _merged)


def _of_chunk(names: Sequence[str], chunk: Chunk, kept: np.ndarray | None) -> Tally:
    columns = [column.values for name in names if isinstance(column := chunk.columns[name], Numbers)]
    values = np.array(columns, float).reshape(len(names), chunk.n_rows)
    return _of_values((values if kept is None else values.compress(kept, axis=1)).T)


def _of_values(values: np.ndarray) -> Tally:
    low, high = column_ends(values)
    if np.isnan(sums := np.ones(len(values), like=values) @ values).any():  # a missing value that is a level of its own
        sums = (values := np.where(np.isnan(values), np.nan_to_num(low + high) / 2, values)).sum(axis=0)
    whole = ~((low % 1 > 0) | (high % 1 > 0))
    if whole.any():
        whole[whole] = on_host(((some := values[:, whole]) == some.round()).all(axis=0))
    return len(values), low, high, on_host(sums), on_host(np.einsum("ij,ij->j", values, values)), whole


def _of_matrix(width: int, block: Block) -> Tally:
    if (sparse := block.design.sparse) is None:
        return _of_values(block.design.dense[:, block.design.dense.shape[1] - width :])
    columns, values = sparse.indices, sparse.data
    low = np.where(np.bincount(columns, minlength=width) < len(block), 0.0, np.nan)
    np.fmax.at(high := low.copy(), columns, values)
    np.fmin.at(low, columns, values)
    sums, squares, fractions = (np.bincount(columns, each, width) for each in (values, values**2, values % 1))
    return len(block), low, high, sums, squares, fractions == 0


def _merged(a: Tally, b: Tally) -> Tally:
    return a[0] + b[0], np.fmin(a[1], b[1]), np.fmax(a[2], b[2]), a[3] + b[3], a[4] + b[4], a[5] & b[5]


@np.errstate(all="ignore")
def _ranges(names: Sequence[str], tally: Tally) -> Ranges:
    """Rounding may spoil the variance of numbers far from zero, so it is held to what their range allows."""
    count, low, high, sums, squares, whole = tally
    mean, width = sums / count, high - low
    sd = np.fmin(np.fmax(np.sqrt(squares / count - mean**2), width / (2 * count) ** 0.5), width / 2)
    return Ranges(names, low, high, mean, sd, whole, count)
