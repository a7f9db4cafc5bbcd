"""Products with dense columns, in the forms that BLAS does quickest.

A Gram matrix is cut into a stack of small products where OpenBLAS has a kernel for those that doesn't repack its
operands. NumPy's `@` holds the GIL unless its result has over 500 entries; `dot` never does, but may copy.
"""

import operator
import threading

import numpy as np

from galton import plan
from galton.devices import OnDevice, on_host
from galton.linalg.blas import has_small_kernel
from galton.linalg.threads import by_pieces
from galton.plan import STACKED_ROWS

SMALL_PRODUCT = 1_000_000  # multiplications, up to which that kernel is used
PANEL = 16  # columns, or two of the widest vectors
SMALLEST_SCRATCH, LARGEST_SCRATCH = 15_000, 1_000_000  # cells
_thread = threading.local()


def row_sums(dense: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """X b, for a vector or a matrix b. The transpose is quicker, unless b is narrow and X has short rows."""
    if coef.ndim == 2 and (coef.shape[1] > PANEL or dense.shape[1] > 8 * PANEL or not dense.flags.c_contiguous):
        return (coef.T @ dense.T).T
    return dense.dot(coef) if dense.flags.forc else dense @ coef


def column_sums(dense: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """X' r, for a vector or a matrix r."""
    if rows.ndim == 1 and dense.flags.forc:
        return rows.dot(dense)
    return (rows.T @ dense).T


def dense_gram(dense: np.ndarray, weights: np.ndarray | None, ones: bool) -> np.ndarray:
    if type(dense) is not np.ndarray and isinstance(dense, OnDevice):
        return _on_device(dense, weights, ones)
    is_long = dense.size > LARGEST_SCRATCH and dense.shape[1] <= PANEL  # as beside a large factor
    inner = (cached_gram if is_long else _inner_gram)(dense, weights)
    if not ones:
        return inner
    matrix, weights = np.empty((len(inner) + 1, len(inner) + 1)), np.ones(len(dense)) if weights is None else weights
    matrix[0, 0], matrix[1:, 1:] = weights.sum(), inner
    matrix[0, 1:] = matrix[1:, 0] = column_sums(dense, weights)
    return matrix


def cached_gram(dense: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Of a long matrix, a piece at a time."""

    def of_piece(rows: slice) -> np.ndarray:
        return _inner_gram(dense[rows], None if weights is None else weights[rows])

    return by_pieces(of_piece, operator.iadd, len(dense), plan.piece_rows(dense.shape[1]))


def _on_device(dense: np.ndarray, weights: np.ndarray | None, ones: bool) -> np.ndarray:
    """Many products, and one wait for them all."""
    weights = None if weights is None else np.asarray(weights, like=dense)

    def of_piece(rows: slice) -> np.ndarray:
        return _batched(dense[rows], None if weights is None else weights[rows])

    matrix = by_pieces(of_piece, operator.add, len(dense), plan.device_rows(dense.shape[1]))
    if ones:
        weights = np.ones(len(dense), like=dense) if weights is None else weights
        sums = weights @ dense
        top = np.concatenate([weights.sum(axis=0, keepdims=True), sums])
        matrix = np.concatenate([top[None], np.column_stack([sums, matrix])])
    matrix = on_host(matrix)
    return np.where(np.tri(len(matrix), dtype=bool), matrix, matrix.T)


def _batched(dense: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    scaled, (n_rows, width) = dense if weights is None else dense * weights[:, None], dense.shape
    whole = n_rows - n_rows % (size := plan.device_batch_rows(width))
    matrix = scaled[whole:].T @ dense[whole:]
    if not whole:
        return matrix
    lefts, rights = (part[:whole].reshape(whole // size, size, width) for part in (scaled, dense))
    return matrix + (lefts.mT @ rights).sum(axis=0)


def _inner_gram(dense: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    width = dense.shape[1]
    if weights is not None and dense.size < SMALLEST_SCRATCH and dense.flags.forc:
        return (dense.T * weights).dot(dense)
    in_panels = len(dense) >= 4 * STACKED_ROWS and 1 < width <= 8 * PANEL and has_small_kernel()
    if weights is None:
        left = right = dense
    elif (width <= PANEL if in_panels else dense.size * width <= SMALL_PRODUCT) or weights.min() < 0:
        left, right = _scaled(dense, weights), dense
    else:
        left = right = _scaled(dense, np.sqrt(weights))  # one array takes half the cache, and NumPy sees the symmetry
    if in_panels:
        return _in_panels(left, right)
    return left.T.dot(right) if left.flags.forc and right.flags.forc else left.T @ right


def _in_panels(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left' right, known to be symmetric. Only the panels that reach its lower triangle are multiplied."""
    n_rows, width = right.shape
    size = STACKED_ROWS // (4 if width <= PANEL else 1 if width <= 96 else 2)
    whole = n_rows - n_rows % size
    lefts, rights = (part[:whole].reshape(-1, size, width) for part in (left, right))
    matrix, ends = left[whole:].T @ right[whole:], [*range(PANEL, width - 4, PANEL), width]
    for first, end in zip([0, *ends], ends, strict=False):
        if left is right and not first:  # NumPy would see the symmetry, and call the kernel that repacks
            matrix[0, 0] += left[:whole, 0].dot(left[:whole, 0])
            first = 1
        matrix[first:end, :end] += (lefts[:, :, first:end].mT @ rights[:, :, :end]).sum(axis=0)
    return np.where(np.tri(width, dtype=bool), matrix, matrix.T)


def _scaled(dense: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """In this thread's scratch: where freed memory goes back to the system, as on Dask, new memory is slow."""
    if dense.size > LARGEST_SCRATCH:
        return dense * factors[:, None]
    if len(getattr(_thread, "scratch", ())) < dense.size:
        _thread.scratch = np.empty(dense.size)
    out = _thread.scratch[: dense.size].reshape(dense.shape, order="F" if dense.strides[0] < dense.strides[1] else "C")
    return np.multiply(dense, factors[:, None], out=out)
