"""scikit-learn's checks, for arrays on a device, which its own would copy to the host or refuse."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_y, validate_data

from galton.data.arrays import row_number
from galton.data.matrices import design_of, layout_of, real_array, row_slices, vector
from galton.devices import OnDevice, adopted, on_host
from galton.errors import DataError, note
from galton.model.response import require_amounts


def checked_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    if real_array(X, "X").ndim != 2 or not X.size:
        raise DataError(f"X must be rows x columns, with at least one of each; it has shape {X.shape}.")
    validate_data(estimator, np.broadcast_to(0.0, X.shape), reset=reset, skip_check_array=True)  # counts the features
    return _finite(X, "X")


def checked_target(y: Any, n_rows: int, numeric: bool) -> Any:
    y = _finite(y, "y") if isinstance(y, OnDevice) else _check_y(y, y_numeric=numeric)
    if y.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(f"y must have one value for each of the {n_rows:,} rows of X; it has shape {y.shape}.")
    return y.reshape(n_rows)


def checked_weights(weights: Any, X: Any) -> Any:
    if weights is None or np.ndim(weights) == 0:
        weights = np.full(len(X), 1.0 if weights is None else weights, like=X)
    weights = _finite(np.asarray(vector(weights, "sample_weight", len(X)), like=X), "sample_weight")
    require_amounts(weights, "sample_weight", "A weight", None, row_number)
    return weights


def times(X: Any, coef: np.ndarray) -> Any:
    """In float64, a block at a time."""
    layout = layout_of(X, False)
    return np.concatenate([design_of(X, layout, rows).times(coef) for rows in row_slices(X, layout)[0]])


def accuracy(classes: np.ndarray, likeliest: Any, y: Any, sample_weight: Any) -> float:
    y, weights = checked_target(adopted(y), len(likeliest), False), checked_weights(adopted(sample_weight), likeliest)
    right = sum((likeliest == code) & (y == label) for code, label in enumerate(classes.tolist()))
    return float(weights @ right / weights.sum())


def for_splitter(values: Any, name: str) -> Any:
    if isinstance(values, OnDevice):
        note(f"{name} was copied to the host, where scikit-learn's splitters work. To spare that, give it as NumPy's.")
    return on_host(values)


def _finite(values: Any, name: str) -> Any:
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        raise DataError(f"Input {name} contains NaN or infinity.")
    return values
