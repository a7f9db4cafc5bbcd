"""Run a model over new data, whatever holds it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from galton.data.dask_arrays import aligned, as_dask_matrix, local_matrix
from galton.data.frames import as_frame
from galton.data.libsvm import is_libsvm, libsvm_rows
from galton.data.matrices import as_matrix, complete_rows_of, design_of, is_sparse, layout_of, row_slices, vector
from galton.data.placing import read_once
from galton.data.subsetting import among_input
from galton.data.vectors import together
from galton.devices import OnDevice, adopted, looked_up
from galton.errors import DataError, OptionError, note
from galton.fitting.trained import Trained
from galton.formula.encoding import Matrix
from galton.formula.syntax import Name, column_names, label
from galton.linalg.block import Block
from galton.model.model import Model
from galton.model.prediction import ByGroup, Gaps, Outcome, open_for, predict_chunk, predict_design, require_unseen
from galton.model.ranges import Strays
from galton.options import read_options
from galton.sources.cluster import current_client, is_dask
from galton.sources.local import Local
from galton.tables import Chunk, Numbers, Table
from galton.tables.frames.pairing import paired
from galton.tables.threads import available_threads

Predicted = tuple[np.ndarray, Gaps]
_FOR_ARRAYS = "offset= is for a fit on arrays. Here the offset is read from the table's columns."


def predict(model: Model, outcome: Outcome, data: Any, unseen: str, offset: Any, reading: dict[str, Any]) -> np.ndarray:
    """One result for each of the input's rows."""
    require_unseen(unseen)
    options = read_options({name: value for name, value in reading.items() if name != "memory"})
    predictors = model.predictors
    if is_libsvm(data):
        data = libsvm_rows(model, data)[0]
    if offset is not None:
        data, offset = paired(together({"X": data, "offset": offset})).values()
    data = adopted(data)
    if isinstance(predictors, Matrix) and _by_position(predictors, data):
        options.refuse_markers()
        results = (_on_dask_matrix if is_dask(data) else _on_matrix)(model, predictors, outcome, data, offset)
    else:
        table, roles = open_for(model if offset is None else _less_offset(model), _as_table(model, data), options)
        with table.notes.explaining():
            chunks = read_once(table, roles, reading.get("memory"))
            if offset is not None:
                chunks = chunks.map(_offset_joiner(model, table, offset))
            results = chunks.gather(partial(predict_chunk, model, outcome, unseen))
        for guess in table.notes:
            note(guess)
    gaps = Gaps()
    for _, more in results:
        gaps += more
    gaps.report()
    return results[0][0] if len(results) == 1 else np.concatenate([values for values, _ in results])


def fitted(trained: Trained, outcome: Outcome, offset: Any, reading: dict[str, Any]) -> np.ndarray:
    """One result for each row that the fit was given; NaN for those it left out."""
    for name in [*reading, *["offset"] * (offset is not None)]:
        raise OptionError(
            f"{name} describes new data. Without data, the fit's own rows are predicted as they were read."
        )

    def run(block: Block, outcome: Outcome = outcome) -> np.ndarray:
        return block.aligned(predict_design(trained.model, outcome, block.design, block.offset)[0])

    training, groups = trained.training, trained.model.groups
    if groups and isinstance(outcome, ByGroup):  # a block knows only the sum of its groups' effects
        with trained.unchanged(columns=True):
            values = np.concatenate(
                training.pairs.gather(
                    lambda pair: run(among_input(pair), outcome.within(groups, pair[0], pair[1].kept))
                )
            )
        if trained.model.absorbs:
            Gaps(no_limits=int((np.isnan(values[:, -1]) & ~np.isnan(values[:, 0])).sum())).report()
        return values
    with trained.unchanged(columns=training.matching is not None):  # matched blocks are in the order of their sets
        blocks = training.pairs.map(among_input) if training.matching else training.likelihood.source
        return np.concatenate(blocks.gather(run))


def _less_offset(model: Model) -> Model:
    """The model as a reader should see it, when its offset is given apart."""
    encoding = model.predictors.encoding
    if not encoding.formula.offsets:
        raise DataError("The model has no offset.")
    offset, *others = encoding.formula.offsets
    if others or not isinstance(offset, Name) or any(offset.name in column_names(v) for v in encoding.shapes):
        raise OptionError(_FOR_ARRAYS)
    inputs = {name: kind for name, kind in encoding.inputs.items() if name != offset.name}
    return replace(model, predictors=replace(encoding, inputs=inputs))


def _offset_joiner(model: Model, table: Table, offset: Any) -> Callable[[Chunk], Chunk]:
    name = label(model.predictors.encoding.formula.offsets[0])
    if table.files or name in table.names:
        raise OptionError(_FOR_ARRAYS)
    values = Numbers(vector(offset, "offset", table.estimated_rows()))
    return lambda chunk: replace(
        chunk, columns=chunk.columns | {name: values[chunk.start : chunk.start + chunk.n_rows]}
    )


def _is_array(data: Any) -> bool:
    rows = isinstance(data, list | tuple) and len(data) and isinstance(data[0], list | tuple | int | float | np.ndarray)
    return (
        bool(rows)
        or (isinstance(data, np.ndarray) and data.dtype.names is None)
        or is_sparse(data)
        or isinstance(data, OnDevice)
    )


def _by_position(predictors: Matrix, data: Any) -> bool:
    """A frame is matched by name, unless the model's columns never had names and the frame lacks x1, x2 and so on."""
    columns = getattr(data, "columns", None)
    if columns is None or _is_array(data):
        return _is_array(data) or is_dask(data) or getattr(data, "ndim", None) == 1
    unnamed = predictors.columns == Matrix(predictors.n_columns).columns and not {"x1"} & set(map(str, columns))
    if unnamed and set(columns) == set(range(len(columns))) and list(columns) != sorted(columns):
        raise DataError("The model's columns have no names, and this frame's are numbered out of order. Sort them.")
    return unnamed


def _as_table(model: Model, data: Any) -> Any:
    """A plain array stands for the columns of a model that was fitted on a file without a header."""
    if not _is_array(data):
        return as_frame(data)
    if model.provenance.has_header:
        inputs = ", ".join(model.predictors.encoding.inputs)
        raise DataError(f"This model finds its columns by name. Give a frame or a dict with {inputs}.")
    matrix, names = as_matrix(data), model.provenance.columns
    if matrix.shape[1] not in (len(names), len(names) - 1) or is_sparse(matrix):
        raise DataError(f"The model needs a dense array of {len(names) - 1} columns; this has shape {matrix.shape}.")
    return dict(zip(names, matrix.T, strict=False))


def _on_matrix(
    model: Model, predictors: Matrix, outcome: Outcome, X: Any, offset: Any, start: int = 0, threads: int = 0
) -> list[Predicted]:
    matrix = as_matrix(X)
    if matrix.shape[1] != predictors.n_columns:
        raise DataError(f"The model needs rows x {predictors.n_columns:,} columns; X has shape {np.shape(X)}.")
    if (offset is not None) != predictors.has_offset:
        raise DataError(
            "The model was fitted with an offset, so give offset= for these rows too."
            if offset is None
            else "The model has no offset."
        )
    layout, offsets = (
        layout_of(matrix, predictors.intercept),
        None if offset is None else vector(offset, "offset", matrix.shape[0]),
    )

    def run(rows: slice) -> Predicted:
        design, strays = design_of(matrix, layout, rows), Strays()
        if model.ranges:
            design, strays = model.ranges.screen_matrix(design, start + rows.start)
        values, gaps = predict_design(model, outcome, design, None if offsets is None else offsets[rows])
        gaps.strays = strays
        if gaps.not_finite or not model.coef.all():  # a product with zero may hide a NaN
            values[~complete_rows_of(design, predictors, start + rows.start)] = np.nan
        return values, gaps

    return Local(row_slices(matrix, layout), threads or available_threads()).gather(run)


def _on_dask_matrix(model: Model, predictors: Matrix, outcome: Outcome, X: Any, offset: Any) -> list[Predicted]:
    parts = aligned(as_dask_matrix(X), {} if offset is None else {"offset": offset}, current_client())
    return parts.reduce(
        lambda part: _on_matrix(model, predictors, outcome, local_matrix(part[1]), part[2].get("offset"), part[0], 1)
    )


def labels(model: Model, codes: np.ndarray) -> np.ndarray:
    """In the response's own values. A row without a prediction is NaN among numbers, and None among text."""
    classes = np.array(model.response.classes, object if isinstance(model.response.classes[0], str) else None)
    if (codes < 0).any():
        classes = np.array([*classes.tolist(), np.nan if classes.dtype.kind in "if" else None])
    return looked_up(classes, codes % len(classes))
