"""A family's own formula for a row, compiled to run over a tile. Passes call it by address, so one serves all."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from galton.families.family import RowFormula
from galton.fused import elementary
from galton.linalg.compiled import LEAN, cached
from galton.linalg.lanes import WIDTH, load, repeated, store, total

# A tile's values for its rows. The formula leaves the score in the predictor's place, and the Hessian in the weight's.
ROOM = 512
ETA, WEIGHT, Y = 0, ROOM, 2 * ROOM
SIGNATURE = numba.types.CPointer(numba.float64), numba.intp, numba.float64, numba.intp


@cache
def compiled_formula(formula: RowFormula) -> Any:
    """Its `address` takes a tile, its height, the family's setting and whether to curve; and gives the loss."""

    def over_tile(tile: Any, height: int, setting: float, curved: int) -> float:
        losses = repeated(0.0)
        for at in range(0, height, WIDTH):
            loss, score, hessian = formula(load(tile, Y + at), load(tile, ETA + at), setting, curved != 0)
            weight = load(tile, WEIGHT + at)
            losses += loss * weight
            store(tile, ETA + at, score * weight)
            if hessian is not None:
                store(tile, WEIGHT + at, hessian * weight)
        return total(losses)

    over_tile.__qualname__ = f"{formula.__module__}.{formula.__name__}"  # a cache file of its own
    function = cached(numba.njit(over_tile, **LEAN), elementary.exp, *_with_helpers(formula))
    function.compile(SIGNATURE)
    return numba.types.CompileResultWAP(function.overloads[SIGNATURE])


@cache
def _with_helpers(function: Any) -> list[Callable[..., np.ndarray]]:
    """Let compiled code call it, and the plain functions that it calls."""
    register_jitable(forceinline=True, **LEAN)(function)
    named = map(function.__globals__.get, function.__code__.co_names)
    return [function, *(each for used in named if isinstance(used, FunctionType) for each in _with_helpers(used))]
