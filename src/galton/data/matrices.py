"""A user's X and vectors, checked and cut into designs. A large X is never copied: each design is a view of it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from galton import plan
from galton.devices import OnDevice, adopted
from galton.errors import DataError, OptionError
from galton.formula.encoding import Matrix
from galton.linalg.design import Design, csr
from galton.linalg.layout import Layout
from galton.tables import Chunk, Labels, Numbers, open_table
from galton.tables.columns import plain_level


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def as_matrix(X: Any) -> Any:
    """A two-dimensional array of real numbers in its own dtype, or a CSR matrix."""
    matrix: Any = (X.reshape(-1, 1) if X.ndim == 1 else X).tocsr() if is_sparse(X) else real_array(X, "X")
    if is_sparse(matrix) and matrix.ndim == 2 and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if matrix.ndim not in (1, 2) or matrix.dtype.kind not in "biuf":
        raise DataError(
            f"X must be rows x columns of real numbers; it has shape {matrix.shape} and dtype {matrix.dtype}."
        )
    return matrix[:, None] if matrix.ndim == 1 else matrix


def real_array(values: Any, name: str) -> np.ndarray:
    try:
        array = values
        if type(values) is not np.ndarray and not isinstance(array := adopted(values), OnDevice):
            masked = isinstance(values, np.ma.MaskedArray)
            array = np.ma.filled(values.astype(float), np.nan) if masked else np.asarray(array)
        if array.dtype.kind in "cmM":
            raise ValueError(f"its dtype is {array.dtype}")
        if array.dtype == object and hasattr(values, "isna"):  # pandas' NA is no float
            array = np.where(values.isna(), np.nan, array)
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        advice = " For text or dates, give a data frame." * (name == "X")
        raise DataError(f"{name} must hold real numbers: {error}.{advice}") from None


def vector(values: Any, name: str, n_rows: int) -> np.ndarray:
    """A short one is copied, so that later changes to the input can't reach the fit. A long one is watched, as X is."""
    if isinstance(values, str):
        raise OptionError(f"With arrays, {name} is an array with a value for each row.")
    array = _one_per_row(real_array(values, name), name, n_rows)
    if n_rows < plan.PART_ROWS:
        return array.astype(float)
    return array.astype(float, copy=False) if isinstance(array, OnDevice) else np.require(array, float, ["C", "A"])


def _one_per_row(array: np.ndarray, name: str, n_rows: int) -> np.ndarray:
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(f"{name} must have one value for each of the {n_rows:,} rows of X; it has shape {array.shape}.")
    return array.reshape(n_rows)


def layout_of(matrix: Any, intercept: bool) -> Layout:
    return Layout(intercept, 0, matrix.shape[1]) if is_sparse(matrix) else _dense_layout(intercept, matrix.shape[1])


_dense_layout = lru_cache(maxsize=8)(Layout)  # which many small fits share, with all that it has worked out


def design_of(matrix: Any, layout: Layout, rows: slice) -> Design:
    """A view, unless the rows must be converted for BLAS."""
    if not layout.n_sparse:
        dense = matrix[rows]
        if type(dense) is not np.ndarray:  # on a device
            return Design(layout, dense.astype(float, copy=False))
        usable = dense.dtype == np.float64 and dense.flags.aligned and 8 in dense.strides and min(dense.strides) > 0
        return Design(layout, dense if usable else dense.astype(float))
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    sparse = csr(
        matrix.data[entries].astype(float, copy=False), matrix.indices[entries], starts - starts[0], layout.n_sparse
    )
    return Design(layout, np.empty((len(starts) - 1, 0)), sparse)


def row_slices(matrix: Any, layout: Layout, n_classes: int = 1) -> list[list[slice]]:
    """Parts of blocks. A device takes one part, of large blocks."""
    n_rows = matrix.shape[0]
    if isinstance(matrix, OnDevice):
        step = plan.device_rows(layout.n_dense, n_classes)
        return [[slice(at, min(at + step, n_rows)) for at in range(0, max(n_rows, 1), step)]]
    per_block = layout.block_rows
    per_part = plan.part_rows(n_rows, len(matrix.data) // max(n_rows, 1) if layout.n_sparse else layout.n_dense)
    if layout.n_sparse:
        per_part = max(per_part, plan.fewest_sparse_rows(n_rows, len(matrix.data), layout.width, per_block))
    ends = [(first, min(first + per_part, n_rows)) for first in range(0, max(n_rows, 1), per_part)]
    return [[slice(at, min(at + per_block, end)) for at in range(first, max(end, 1), per_block)] for first, end in ends]


def complete_rows_of(design: Design, names: Matrix, first_row: int) -> np.ndarray:
    """NaN is missing. Infinity is a mistake."""
    complete = np.isfinite(design.times(np.full(design.layout.width, 2.0**-30)))
    if not complete.all():
        rows = np.flatnonzero(~complete)
        infinite = design[rows].apply(lambda values: np.isinf(values) * 1.0)
        if (found := infinite.times(np.arange(design.layout.width) >= names.intercept)).any():
            row = int(rows[found.argmax()])
            column = int(np.isinf(design[row : row + 1].to_array()[0]).argmax())
            raise DataError(
                f"{names.names[column]} is infinite in row {first_row + row + 1}. Correct the value, or make it NaN."
            )
    return complete


def matrix_names(X: Any, names: Sequence[str] | None, n_columns: int, intercept: bool) -> list[str] | None:
    if names is None:
        columns = None if isinstance(X, np.ndarray) else getattr(X, "columns", None)
        if columns is None or list(columns) == list(range(n_columns)):
            return None
        names = columns
    listed = list(map(str, names))
    if len(listed) != n_columns or len({*listed, *["Intercept"] * intercept}) != n_columns + intercept:
        raise OptionError(
            f"names must be {n_columns:,} different names, one for each column of X, and none 'Intercept'."
        )
    return listed


def labels_of(values: Any, name: str, n_rows: int, role: Any) -> Numbers | Labels:
    """Labels that are already coded stand as they are."""
    if isinstance(values, Labels):
        return values
    if isinstance(values, OnDevice):
        return device_labels(_one_per_row(real_array(values, name), name, n_rows))
    if getattr(values, "ndim", 1) == 2:
        values = np.asarray(values)
    column = (
        values
        if (hasattr(values, "dtype") or hasattr(values, "null_count")) and not isinstance(values, np.ndarray)
        else _one_per_row(np.asarray(values, None if isinstance(values, np.ndarray) else object), name, n_rows)
    )
    chunk = open_table({name: column}).read({name: role})
    _one_per_row(np.empty(chunk.n_rows), name, n_rows)
    return chunk.columns[name]


def device_labels(values: np.ndarray) -> Labels:
    """Only the distinct values come to the host."""
    distinct = np.unique(values[present := values == values])
    return Labels(np.where(present, np.searchsorted(distinct, values), -1), tuple(map(plain_level, distinct.tolist())))


def named_columns(matrix: Any, predictors: Matrix, offset: np.ndarray | None, rows: slice) -> Chunk:
    if is_sparse(matrix) and matrix.shape[1] * (rows.stop - rows.start) > 10**8:
        raise DataError("This works on named columns, and X is too wide and sparse to take apart.")
    dense = np.asfortranarray(matrix[rows].toarray() if is_sparse(matrix) else matrix[rows], float)
    columns: dict[str, Numbers | Labels] = {name: Numbers(dense[:, at]) for at, name in enumerate(predictors.columns)}
    return Chunk(columns | ({} if offset is None else {"offset": Numbers(offset[rows])}), len(dense), rows.start)
