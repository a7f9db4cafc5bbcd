"""Small inputs that scikit-learn's checks would pass as they are. Those checks cost more than a small fit's solver."""

from __future__ import annotations

from typing import Any

import numpy as np

MOST_CELLS = 100_000


def plain_matrix(X: Any) -> tuple[np.ndarray | None, list[str]]:
    """The values of an array or pandas frame, with any names; None if there is any doubt."""
    names = []
    if _is_pandas(X, "DataFrame") and X.size < MOST_CELLS:
        names = X.columns.tolist()
        if {type(name) for name in names} != {str} or len(set(names)) < len(names) or not all(map(_is_plain, X.dtypes)):
            return None, []
        X = X.to_numpy(np.float64)
    return (X, names) if _is_finite(X, 2) and X.dtype == np.float64 else (None, [])


def plain_pair(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray, list[str]] | None:
    values, names = plain_matrix(X)
    y = y.to_numpy() if _is_pandas(y, "Series") and _is_plain(y.dtype) else y
    return (values, y, names) if values is not None and _is_finite(y, 1) and len(y) == len(values) else None


def _is_pandas(given: Any, kind: str) -> bool:
    return type(given).__name__ == kind and type(given).__module__.partition(".")[0] == "pandas"


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and (dtype == np.float64 or dtype.kind in "biu")


def _is_finite(values: Any, ndim: int) -> bool:
    shaped = type(values) is np.ndarray and values.ndim == ndim and 0 < values.size < MOST_CELLS
    return shaped and _is_plain(values.dtype) and bool(np.isfinite(values).all())
