"""Arrays as a source of blocks. A large X is never copied: each block is a view of it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from galton.api.options import Options
from galton.api.training import BLOCK_CELLS, Training, block_rows, checked, choose_family, part_rows
from galton.errors import DataError, OptionError
from galton.formula.discovery import few_values
from galton.formula.encoding import Matrix
from galton.formula.levels import in_order, plain_level
from galton.linalg.block import Block
from galton.linalg.design import Design, Layout, csr
from galton.linalg.rank import FLOAT32_PRECISION, FLOAT64_PRECISION
from galton.model.model import Provenance
from galton.model.response import outside_range, range_error
from galton.objectives.likelihood import Likelihood
from galton.sources.local import Local
from galton.tables import Chunk, Labels, Level, Numbers, open_table


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def as_matrix(X: Any) -> Any:
    """A two-dimensional array of real numbers in its own dtype, or a CSR matrix."""
    matrix = X.tocsr() if is_sparse(X) else real_array(X, "X")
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
        array = (
            np.ma.filled(values.astype(float), np.nan) if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        )
        if array.dtype.kind in "cmM":
            raise ValueError(f"its dtype is {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{name} must hold real numbers: {error}. For text or dates, use fit() with a formula."
        ) from None


def vector(values: Any, name: str, n_rows: int) -> np.ndarray:
    """A float64 copy, so that later changes to the input can't reach the fit."""
    if isinstance(values, str):
        raise OptionError(f"With arrays, {name} is an array with a value for each row.")
    return np.array(_one_per_row(real_array(values, name), name, n_rows), float)


def _one_per_row(array: np.ndarray, name: str, n_rows: int) -> np.ndarray:
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(f"{name} must have one value for each of the {n_rows:,} rows of X; it has shape {array.shape}.")
    return array.reshape(n_rows)


def layout_of(matrix: Any, intercept: bool) -> Layout:
    return Layout(intercept, 0, matrix.shape[1]) if is_sparse(matrix) else Layout(intercept, matrix.shape[1])


def design_of(matrix: Any, layout: Layout, rows: slice) -> Design:
    """A view, unless the rows must be converted for BLAS."""
    if not layout.n_sparse:
        dense = matrix[rows]
        usable = dense.dtype == np.float64 and dense.flags.aligned and 8 in dense.strides and min(dense.strides) > 0
        return Design(layout, dense if usable else dense.astype(float))
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    sparse = csr(
        matrix.data[entries].astype(float, copy=False), matrix.indices[entries], starts - starts[0], layout.n_sparse
    )
    return Design(layout, np.empty((len(starts) - 1, 0)), sparse)


def row_slices(matrix: Any, layout: Layout) -> list[list[slice]]:
    """Parts of blocks."""
    n_rows = matrix.shape[0]
    per_block = block_rows(layout)
    per_part = part_rows(n_rows, len(matrix.data) // max(n_rows, 1) if layout.n_sparse else layout.n_dense)
    per_part = max(per_part, per_block) if layout.n_sparse else per_part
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


def array_training(
    X: Any, y: Any, intercept: bool, names: Sequence[str] | None, options: Options, check: bool = True
) -> Training:
    """Without `check`, X is taken to be complete; if it isn't, fitting will fail."""
    matrix = as_matrix(X)
    n_rows, n_columns = matrix.shape
    if not n_rows:
        raise DataError("X has no rows.")
    predictors = Matrix(n_columns, bool(intercept), _names(X, names, n_columns, intercept), options.offset is not None)
    layout, slices = layout_of(matrix, bool(intercept)), row_slices(matrix, layout_of(matrix, bool(intercept)))
    small = n_rows * n_columns <= BLOCK_CELLS // 4 and not layout.n_sparse
    values, kind, trials = _response(y, n_rows, options)
    repeats, offset = (
        None if v is None else vector(v, name, n_rows)
        for name, v in (("weights", options.weights), ("offset", options.offset))
    )
    clusters = _clusters(options.cluster, n_rows)
    complete = _complete({"y": values, "weights": repeats, "offset": offset, "cbind": trials}, clusters, n_rows)
    if check and not (small and np.isfinite(matrix.sum(dtype=float))):
        found = Local(slices, options.n_threads).gather(
            lambda rows: complete_rows_of(design_of(matrix, layout, rows), predictors, rows.start)
        )
        complete &= np.concatenate(found)
    n_complete = np.count_nonzero(complete)
    if not n_complete:
        raise DataError("No row is complete: each has a NaN in X, y, the weights or the offset.")
    response, family = choose_family(
        "y", kind, _distinct(values if n_complete == n_rows else values[complete]), options
    )
    weights = trials if repeats is None else repeats if trials is None else repeats * trials
    used = complete if weights is None else complete & (weights != 0)
    coded = response.coded(values)
    if (bad := used & outside_range(family, coded)).any():
        raise range_error(response, family, plain_level(float(coded[bad.argmax()])), f"row {bad.argmax() + 1}")
    whole = Block(
        Design(layout, np.empty((n_rows, 0))), coded, weights, offset, clusters, None if trials is None else repeats
    )

    def block(rows: slice) -> Block:
        design = design_of(matrix, layout, rows)
        return (
            (whole[rows] if n_rows > len(design) else whole)
            .with_design(design.with_explicit_ones() if small else design)
            .keep(used[rows])
        )

    source = Local(slices, options.n_threads).map(block)
    if (
        small
        or layout.n_sparse
        or (used.all() and np.may_share_memory(design_of(matrix, layout, slices[0][0]).dense, matrix))
    ):
        source = source.cache()  # otherwise each block is a copy, made again on every pass to spare memory
    precision = FLOAT32_PRECISION if matrix.dtype == np.float32 else FLOAT64_PRECISION
    likelihood = Likelihood.of(
        source, family, Layout(False, layout.width) if small else layout, bool(intercept), precision
    )
    pairs = Local(slices, options.n_threads).map(lambda rows: (_chunk(matrix, predictors, offset, rows), block(rows)))
    cluster_names = () if clusters is None else ("cluster", "the second cluster")[: clusters.shape[1]]
    provenance = Provenance(family_inferred=options.family is None)
    return Training(
        predictors, response, checked(likelihood, response), pairs, n_rows - int(n_complete), cluster_names, provenance
    )


def _names(X: Any, names: Sequence[str] | None, n_columns: int, intercept: bool) -> list[str] | None:
    if names is None:
        columns = None if isinstance(X, np.ndarray) else getattr(X, "columns", None)
        if columns is None or not all(isinstance(name, str) for name in columns):
            return None
        names = columns
    listed = list(map(str, names))
    if len(listed) != n_columns or len({*listed, *["Intercept"] * intercept}) != n_columns + intercept:
        raise OptionError(
            f"names must be {n_columns:,} different names, one for each column of X, and none 'Intercept'."
        )
    return listed


def labels_of(values: Any, name: str, n_rows: int, role: Any) -> Numbers | Labels:
    column = (
        values
        if hasattr(values, "dtype") and not isinstance(values, np.ndarray)
        else _one_per_row(np.asarray(values, None if isinstance(values, np.ndarray) else object), name, n_rows)
    )
    chunk = open_table({name: column}).read({name: role})
    _one_per_row(np.empty(chunk.n_rows), name, n_rows)
    return chunk.columns[name]


def _response(y: Any, n_rows: int, options: Options) -> tuple[np.ndarray | Labels, str, np.ndarray | None]:
    """Its values, their kind as in `Survey`, and the number of trials if it is successes and failures."""
    if np.shape(y) == (n_rows, 2):
        counts = real_array(y, "y").astype(float)
        if (counts < 0).any():
            raise DataError(f"y holds a negative count in row {(counts < 0).any(axis=1).argmax() + 1}.")
        trials = counts.sum(axis=1)
        return counts[:, 0] / np.where(trials == 0, 1.0, trials), "counts", trials
    if isinstance(y, np.ndarray) and y.dtype.kind in "biuf" and options.family != "multinomial":
        return vector(y, "y", n_rows), "boolean" if y.dtype.kind == "b" else "numbers", None
    column = labels_of(y, "y", n_rows, "label" if options.family == "multinomial" else "auto")
    if isinstance(column, Labels):
        return column, "categorical" if column.declared else "labels", None
    return np.array(column.values, float), "boolean" if column.kind == "boolean" else "numbers", None


def _distinct(values: np.ndarray | Labels) -> tuple[Level, ...]:
    if not isinstance(values, Labels):
        return tuple(few_values(values))
    used = [plain_level(values.levels[code]) for code in np.flatnonzero(np.bincount(values.codes))]
    return tuple(used if values.declared else in_order(used))


def _clusters(given: Any, n_rows: int) -> np.ndarray | None:
    if given is None:
        return None
    several = isinstance(given, list | tuple) and len(given) and np.ndim(given[0]) == 1
    ways = list(given) if several else list(np.asarray(given).T) if np.ndim(given) == 2 else [given]
    if len(ways) > 2 or any(isinstance(way, str) for way in ways):
        raise OptionError("With arrays, cluster is an array with a label for each row, or a list of two such arrays.")
    columns = (labels_of(way, "cluster", n_rows, "label") for way in ways)
    return np.column_stack([column.codes for column in columns if isinstance(column, Labels)])


def _complete(vectors: dict[str, np.ndarray | Labels | None], clusters: np.ndarray | None, n_rows: int) -> np.ndarray:
    missing = np.zeros(n_rows, bool)
    if clusters is not None:
        missing |= (clusters < 0).any(axis=1)
    for name, values in vectors.items():
        if isinstance(values, Labels):
            missing |= values.missing
        elif values is not None and (not np.isfinite(values.sum()) or (name == "weights" and values.min() < 0)):
            if (bad := np.isinf(values) | ((values < 0) & (name == "weights"))).any():
                needed = "zero or more, and finite" if name == "weights" else "finite"
                raise DataError(f"{name} is {values[bad.argmax()]:g} in row {bad.argmax() + 1}, but must be {needed}.")
            missing |= np.isnan(values)
    return ~missing


def _chunk(matrix: Any, predictors: Matrix, offset: np.ndarray | None, rows: slice) -> Chunk:
    if is_sparse(matrix) and matrix.shape[1] * (rows.stop - rows.start) > 10**8:
        raise DataError("This works on named columns, and X is too wide and sparse to take apart.")
    dense = np.asfortranarray(matrix[rows].toarray() if is_sparse(matrix) else matrix[rows], float)
    columns: dict[str, Numbers | Labels] = {name: Numbers(dense[:, at]) for at, name in enumerate(predictors.columns)}
    return Chunk(columns | ({} if offset is None else {"offset": Numbers(offset[rows])}), len(dense), rows.start)
