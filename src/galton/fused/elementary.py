"""NumPy's exponentials and logarithms for lanes, to a few units in the last place. Numba's own take one number."""

import math
import operator
from typing import Any

import numpy as np
from numba.extending import overload

from galton.linalg.compiled import part
from galton.linalg.lanes import beside_two_to_52, fraction_bits, into_exponent, lanes, out_of_exponent, repeated

SMALLEST = 2.0**-1022  # with all its digits
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the last bits
LOG_2_HEAD = round(math.log(2) * 2**32) / 2**32  # whose small multiples are exact
LOG_2_TAIL = -4.2009150726810846e-11
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
ATANH_SERIES = tuple(2 / power for power in range(21, 1, -2))


@part
def _polynomial(x: Any, series: tuple[float, ...]) -> Any:
    """Of an even number of terms. Odd and even powers are summed apart, since one long chain would leave units idle."""
    square, odd, even = x * x, repeated(series[0]), repeated(series[1])
    for at in range(2, len(series), 2):
        odd, even = odd * square + series[at], even * square + series[at + 1]
    return odd * x + even


def exp(x: Any) -> Any:
    """The power of two is made in halves, so that the result overflows and underflows where it should."""
    x = np.minimum(np.maximum(x, -746.0), 710.0)
    twos = x * (1 / math.log(2)) + ROUNDER - ROUNDER
    half = twos * 0.5 + ROUNDER - ROUNDER
    rest = _polynomial(x - twos * LOG_2_HEAD - twos * LOG_2_TAIL, EXP_SERIES)
    return rest * into_exponent(half + (ROUNDER + 1023)) * into_exponent(twos - half + (ROUNDER + 1023))


def log(x: Any) -> Any:
    normal = np.where(x < SMALLEST, x * 2.0**54, x)
    twos = beside_two_to_52(out_of_exponent(normal)) - np.where(x < SMALLEST, 2.0**52 + 1023 + 54, 2.0**52 + 1023)
    fraction = beside_two_to_52(fraction_bits(normal)) * 2.0**-52
    low = fraction < math.sqrt(2)
    twos, fraction = np.where(low, twos, twos + 1), np.where(low, fraction, fraction * 0.5)
    ratio = (fraction - 1) / (fraction + 1)
    rest = 2 * ratio + (ratio * ratio * ratio * _polynomial(ratio * ratio, ATANH_SERIES) + twos * LOG_2_TAIL)
    logs = np.where(x > 0, twos * LOG_2_HEAD + rest, np.where(x < 0, math.nan, -math.inf))
    return np.where(x < math.inf, logs, x)


def log1p(x: Any) -> Any:
    whole = 1 + x
    return np.log(whole) + (x - (whole - 1)) / whole


def expm1(x: Any) -> Any:
    return np.where(abs(x) < 0.35, x + x * x * _polynomial(x, EXP_SERIES[:-2]), np.exp(x) - 1)


overload(np.exp, strict=False)(lambda x: exp if x == lanes else None)
overload(np.log, strict=False)(lambda x: log if x == lanes else None)
overload(np.log1p, strict=False)(lambda x: log1p if x == lanes else None)
overload(np.expm1, strict=False)(lambda x: expm1 if x == lanes else None)
overload(operator.pow)(lambda x, power: (lambda x, power: np.exp(power * np.log(x))) if x == lanes else None)
