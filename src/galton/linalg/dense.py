"""The dense columns' share of a Gram matrix."""

import threading

import numpy as np

SMALL_PRODUCT = 1_000_000  # multiplications, up to which OpenBLAS has a kernel that doesn't repack its operands
LARGEST_SCRATCH = 1_000_000  # cells
_thread = threading.local()


def dense_gram(dense: np.ndarray, weights: np.ndarray | None, ones: bool) -> np.ndarray:
    if not ones:
        return _inner_gram(dense, weights)
    matrix = np.empty((dense.shape[1] + 1, dense.shape[1] + 1))
    if weights is None:  # the product's arithmetic hides the wait for memory, and leaves the rows in cache
        matrix[1:, 1:], weights = dense.T @ dense, np.ones(len(dense))
        matrix[0, 1:] = matrix[1:, 0] = weights @ dense
    else:
        matrix[0, 1:] = matrix[1:, 0] = weights @ dense
        matrix[1:, 1:] = _inner_gram(dense, weights)
    matrix[0, 0] = weights.sum()
    return matrix


def _inner_gram(dense: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return dense.T @ dense
    width = dense.shape[1]
    if (rows := SMALL_PRODUCT // max(width * width, 1)) >= len(dense):
        return (dense.T * weights) @ dense
    if width <= 16:
        pieces = (slice(first, first + rows) for first in range(0, len(dense), rows))
        return np.sum([_inner_gram(dense[piece], weights[piece]) for piece in pieces], axis=0)
    if weights.min() < 0:
        return (dense.T * weights) @ dense
    scaled = np.multiply(dense, np.sqrt(weights)[:, None], out=_scratch_like(dense))
    return scaled.T @ scaled  # NumPy sees the symmetry, and does half the work


def _scratch_like(dense: np.ndarray) -> np.ndarray | None:
    """This thread's own. Where freed memory goes back to the system, as on Dask's workers, new memory is slow."""
    if dense.size > LARGEST_SCRATCH:
        return None
    if len(getattr(_thread, "scratch", ())) < dense.size:
        _thread.scratch = np.empty(dense.size)
    return _thread.scratch[: dense.size].reshape(dense.shape, order="F" if dense.strides[0] < dense.strides[1] else "C")
