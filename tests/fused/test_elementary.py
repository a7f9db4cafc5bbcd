"""The vector functions, beside NumPy's."""

import numba
import numpy as np
import pytest

from galton.fused import elementary  # noqa: F401
from galton.linalg.lanes import WIDTH, load, store

WIDE, SMALL = np.linspace(-700, 700, 4001), np.geomspace(1e-300, 1, 2001)
ENDS = [0.0, np.nan, np.inf, -np.inf, 709.7, 709.8, -745.0, -745.2, -720.0, 1e300, -1e300]


@numba.njit
def every_function(x, out):
    for at in range(0, len(x), WIDTH):
        store(out[0], at, np.exp(load(x, at)))
        store(out[1], at, np.expm1(load(x, at)))
        store(out[2], at, np.log(load(x, at)))
        store(out[3], at, np.log1p(load(x, at)))


def in_lanes(function, x):
    padded = np.pad(x, (0, -len(x) % WIDTH))
    every_function(padded, out := np.empty((4, len(padded))))
    return out[[np.exp, np.expm1, np.log, np.log1p].index(function), : len(x)]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (np.exp, np.r_[WIDE, WIDE / 300, SMALL, ENDS]),
        (np.expm1, np.r_[WIDE, WIDE / 700, SMALL, -SMALL, ENDS]),
        (
            np.log,
            np.r_[
                np.exp(WIDE),
                1 + WIDE / 1000,
                1 + SMALL,
                5e-324,
                1e-310,
                2.3e-308,
                1.7e308,
                0.0,
                -1.0,
                np.inf,
                -np.inf,
                np.nan,
            ],
        ),
        (np.log1p, np.r_[np.exp(WIDE), SMALL, 0.0, np.nan]),
    ],
)
def test_within_a_few_units_in_the_last_place(function, x):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(in_lanes(function, x), function(x), rtol=1e-15, atol=1e-323)
