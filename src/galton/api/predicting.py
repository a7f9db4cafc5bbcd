"""Run a model over new data, whatever holds it."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from galton.api.arrays import as_matrix, complete_rows_of, design_of, is_sparse, layout_of, row_slices, vector
from galton.api.options import read_options
from galton.api.training import part_rows
from galton.errors import DataError, OptionError, note
from galton.formula.encoding import Matrix
from galton.model.model import Model
from galton.model.prediction import Gaps, Outcome, open_for, predict_chunk, predict_design
from galton.sources.local import Local, in_memory
from galton.sources.source import Source
from galton.sources.threads import available_threads
from galton.tables import Chunk

Predicted = tuple[np.ndarray, Gaps]


def predict(model: Model, outcome: Outcome, data: Any, unseen: str, offset: Any, reading: dict[str, Any]) -> np.ndarray:
    """One result for each of the input's rows."""
    if unseen not in ("error", "nan"):
        raise OptionError(f'unseen must be "error" or "nan"; got {unseen!r}.')
    predictors, options = model.predictors, read_options(reading)
    if isinstance(predictors, Matrix) and _by_position(predictors, data):
        results = _on_matrix(model, predictors, outcome, data, offset)
    else:
        if offset is not None:
            raise OptionError("offset= is for arrays. With a table, the offset is read from its columns.")
        table, roles = open_for(model, _as_table(model, data), options)
        results = _threaded(table.read(roles)).gather(partial(predict_chunk, model, outcome, unseen))
        for guess in table.notes:
            note(guess)
    gaps = Gaps()
    for _, more in results:
        gaps += more
    gaps.report()
    return results[0][0] if len(results) == 1 else np.concatenate([values for values, _ in results])


def _threaded(whole: Chunk) -> Source[Chunk]:
    return in_memory(list(whole.split(part_rows(whole.n_rows, len(whole.columns)))), available_threads())


def _is_array(data: Any) -> bool:
    rows = isinstance(data, list | tuple) and len(data) and isinstance(data[0], list | tuple | int | float | np.ndarray)
    return bool(rows) or (isinstance(data, np.ndarray) and data.dtype.names is None) or is_sparse(data)


def _by_position(predictors: Matrix, data: Any) -> bool:
    """A frame is matched by name, unless the model's columns never had names and the frame lacks x1, x2 and so on."""
    columns = getattr(data, "columns", None)
    if columns is None or _is_array(data):
        return _is_array(data) or getattr(data, "ndim", None) == 1
    return predictors.columns == Matrix(predictors.n_columns).columns and not {"x1"} & set(map(str, columns))


def _as_table(model: Model, data: Any) -> Any:
    """A plain array stands for the columns of a model that was fitted on a file without a header."""
    if not _is_array(data):
        return data
    if model.provenance.has_header:
        raise DataError(
            f"This model finds its columns by name. Give a frame or a dict with {', '.join(model.predictors.encoding.inputs)}."
        )
    matrix, names = as_matrix(data), model.provenance.columns
    if matrix.shape[1] not in (len(names), len(names) - 1) or is_sparse(matrix):
        raise DataError(f"The model needs a dense array of {len(names) - 1} columns; this has shape {matrix.shape}.")
    return dict(zip(names, matrix.T, strict=False))


def _on_matrix(model: Model, predictors: Matrix, outcome: Outcome, X: Any, offset: Any) -> list[Predicted]:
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
        design = design_of(matrix, layout, rows)
        values, gaps = predict_design(model, outcome, design, None if offsets is None else offsets[rows])
        if gaps.not_finite or not model.coef.all():  # a product with zero may hide a NaN
            values[~complete_rows_of(design, predictors, rows.start)] = np.nan
        return values, gaps

    return Local(row_slices(matrix, layout), available_threads()).gather(run)


def labels(model: Model, codes: np.ndarray) -> np.ndarray:
    """In the response's own values. A row without a prediction is NaN among numbers, and None among text."""
    classes = np.array(model.response.classes, object if isinstance(model.response.classes[0], str) else None)
    if (codes < 0).any():
        classes = np.array([*classes.tolist(), np.nan if classes.dtype.kind in "if" else None])
    return classes[codes]
