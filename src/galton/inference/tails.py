"""Tail areas and critical values. Infinite degrees of freedom mean a known dispersion."""

from typing import Any

import numpy as np

from galton.errors import OptionError


def _is_known(df: float | np.ndarray) -> bool:
    return not isinstance(df, np.ndarray) and df == np.inf


def two_sided(statistic: np.ndarray, df: float | np.ndarray) -> np.ndarray:
    from scipy.special import ndtr, stdtr

    return 2 * (ndtr(-np.abs(statistic)) if _is_known(df) else stdtr(df, -np.abs(statistic)))


def require_level(level: float) -> None:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")


def critical_value(level: float, df: float | np.ndarray = np.inf) -> Any:
    """One for each of `df`."""
    from scipy.special import ndtri, stdtrit

    require_level(level)
    return -(ndtri((1 - level) / 2) if _is_known(df) else stdtrit(df, (1 - level) / 2))


def hotelling_test(chi_squared: float, df: int, wishart_df: float) -> tuple[float, float]:
    """F and its p-value, for a covariance with so few degrees of freedom that each further constraint costs one."""
    left = wishart_df - df + 1
    return joint_test(chi_squared * left / wishart_df, df, left) if left > 0 else (np.nan, np.nan)


def joint_test(chi_squared: float, df: float, df_resid: float) -> tuple[float, float]:
    """The statistic and its p-value: chi-squared, or F when the dispersion was estimated."""
    from scipy.special import chdtrc, fdtrc

    if not df:
        return np.nan, np.nan
    if df_resid == np.inf:
        return chi_squared, float(chdtrc(df, chi_squared))
    return chi_squared / df, float(fdtrc(df, df_resid, chi_squared / df))
