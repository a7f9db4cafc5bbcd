"""An X with text, categorical or date columns. It is fitted as a formula would fit it, with a term for each column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from galton.data.dask_arrays import Part, aligned_frame
from galton.data.matrices import labels_of, matrix_names, vector
from galton.data.placing import threaded
from galton.data.training import Training, formula_for, table_training
from galton.data.vectors import as_columns, column_names, named_vectors
from galton.errors import DataError
from galton.formula.learning.discovery import training_roles
from galton.formula.syntax import Name
from galton.formula.terms import Formula
from galton.model.model import Provenance
from galton.options import Options
from galton.sources.cluster import is_dask
from galton.tables import Chunk, Numbers, Role, Table, open_table
from galton.tables.cells.reading import UnclearText

_HELD_AS_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def needs_encoding(X: Any) -> bool:
    """Whether X is a frame or Series that holds anything but plain numbers."""
    if isinstance(X, np.ndarray):
        return False
    frame = as_frame(X)
    if hasattr(frame, "column_names"):
        from pyarrow import types

        numeric = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
        return not all(any(test(dtype) for test in numeric) for dtype in frame.schema.types)
    if hasattr(frame, "collect_schema"):
        dtypes = frame.collect_schema().dtypes()
        return not all(dtype.is_numeric() or dtype.to_python() in (bool, type(None)) for dtype in dtypes)
    dtypes = frame.dtypes if hasattr(type(frame), "iloc") else ()
    return any(dtype.kind not in "biufc" and not _holds_numbers(frame.iloc[:, at]) for at, dtype in enumerate(dtypes))


def _holds_numbers(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    return column.dtype == object and not is_dask(column) and infer_dtype(column) in _HELD_AS_OBJECTS


def as_frame(X: Any) -> Any:
    """A Series or a bare Categorical is a frame of one column."""
    if type(X).__name__ == "Categorical":
        import pandas as pd

        X = pd.Series(X)
    return X.to_frame(getattr(X, "name", None) or "x1") if hasattr(type(X), "to_frame") else X


def frame_training(
    X: Any, y: Any, intercept: bool, names: Sequence[str] | None, options: Options, client: Any
) -> Training:
    frame, vectors = as_frame(X), named_vectors(y, options)
    table = open_table(frame, options.reading)
    columns = matrix_names(None, table.names if names is None else names, len(table.names), intercept) or []
    called = column_names(vectors, columns)
    text, named = as_columns(options, called)
    formula = additive(formula_for(text, list(called.values()), named), columns, intercept)
    read = partial(_read, training_roles(formula), columns, called)
    if is_dask(frame):
        parts = aligned_frame(frame, vectors, client)
        chunks, whole = parts.map(partial(_read_part, read)).cache(), None
    else:
        whole = read(table, vectors)
        if not whole.n_rows:
            raise DataError("X has no rows.")
        chunks = threaded(whole, options.n_threads)
    return table_training(formula, chunks, whole, Provenance(reading_notes=tuple(table.notes)), named)


def additive(formula: Formula, columns: Sequence[str], intercept: bool) -> Formula:
    return replace(formula, terms=tuple((Name(name),) for name in columns), intercept=intercept)


def read_columns(table: Table, roles: Mapping[str, Role]) -> Chunk:
    """All of them, by position. With no formula to settle a doubtful column, its type must."""
    try:
        return table.renamed(roles).read(roles)
    except UnclearText as unclear:
        raise DataError(f"{unclear.finding}. Convert it to numbers, or to a categorical for a factor.") from None


def _read(
    roles: Mapping[str, Role], columns: Sequence[str], called: Mapping[str, str], table: Table, vectors: dict[str, Any]
) -> Chunk:
    chunk = read_columns(table, {name: roles[name] for name in columns})
    beside = {
        called[name]: Numbers(vector(values, name, chunk.n_rows))
        if roles[called[name]] == "number"
        else labels_of(values, name, chunk.n_rows, roles[called[name]])
        for name, values in vectors.items()
    }
    return replace(chunk, columns=chunk.columns | beside)


def _read_part(read: Any, part: Part) -> Chunk:
    start, rows, vectors = part
    return replace(read(open_table(rows), vectors), start=start)
