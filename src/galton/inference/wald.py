"""Wald statistics for linear combinations of coefficients."""

import numpy as np

from galton.linalg.covariance import Covariance

MOST_JOINTLY = 3_000
NO_WALD = (
    "as when there are fewer clusters than coefficients to test, a variance is zero by construction, "
    "or a factor has thousands of levels"
)


def wald(
    coef: np.ndarray, covariance: Covariance, combinations: np.ndarray, targets: np.ndarray | float = 0.0
) -> float:
    """NaN if the covariance doesn't determine them all, as with fewer clusters than combinations.

    It works on the covariance's root, since the estimates of t and t² may be too correlated to square.
    """
    covariance = covariance.of(combinations)
    root = covariance.root
    lengths = np.linalg.norm(root, axis=1)
    if root.shape[1] < len(root) or not (lengths > 0).all():
        return np.nan
    left, sizes, right = np.linalg.svd(root / lengths[:, None], full_matrices=False)
    if sizes[-1] < 1e-13:
        return np.nan
    distance = left.T @ ((combinations @ coef - targets) / lengths) / sizes
    if covariance.signs is None:
        return float(distance @ distance)
    signed = (right * covariance.signs) @ right.T
    return float(distance @ np.linalg.solve(signed, distance)) if np.linalg.eigvalsh(signed)[0] > 1e-12 else np.nan


def beyond(covariance: Covariance, coefficients: list[int], others: list[int]) -> np.ndarray:
    """The combinations that are these coefficients, less what the estimates of the others predict of them."""
    own, rest = (picks(chosen, len(covariance.root)) for chosen in (coefficients, others))
    slopes = np.linalg.lstsq(covariance.root[others].T, covariance.root[coefficients].T)[0]
    return np.asarray(own - slopes.T @ rest)


def picks(coefficients: list[int], width: int) -> np.ndarray:
    """The combinations that are these coefficients."""
    rows = np.zeros((len(coefficients), width))
    rows[range(len(coefficients)), coefficients] = 1.0
    return rows
