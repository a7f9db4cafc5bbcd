"""The NumPy functions that passes call, in terms of the Array API. Each first takes an array that says where to run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from galton.devices import on_host
from galton.devices.array import FUNCTIONS, DeviceArray

FEW_BINS = 32


def answers(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        FUNCTIONS.update(dict.fromkeys(names, function))
        return function

    return register


# Making arrays, as NumPy does when it is given like=


@answers("full")
def _full(on: DeviceArray, shape: Any, fill_value: Any, dtype: Any = None, **layout: Any) -> Any:
    fill, device = np.asarray(fill_value, dtype), on.device
    return on.wrap(on.xp.full(shape, fill.item(), dtype=device.dtype(fill.dtype), device=device.place))


for _name, _fill in (("zeros", 0), ("empty", 0), ("ones", 1)):
    FUNCTIONS[_name] = lambda on, shape, dtype=float, fill=_fill, **layout: _full(on, shape, fill, dtype or float)
    FUNCTIONS[f"{_name}_like"] = lambda on, model, fill=_fill: _full(on, model.shape, fill, model.dtype)


@answers("arange")
def _arange(on: DeviceArray, stop: int) -> Any:
    return on.wrap(on.xp.arange(stop, dtype=on.xp.int64, device=on.device.place))


@answers("asarray", "ascontiguousarray")
def _asarray(on: DeviceArray, values: Any, dtype: Any = None) -> Any:
    return on.wrap(on.operand(values, dtype))


# Reducing


def _reduced(name: str, on: DeviceArray, x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    counts = x.dtype.kind == "b" and name not in ("any", "all")
    native = on.operand(x, dtype or (float if name == "mean" else np.int64 if counts else None))
    return on.wrap(getattr(on.xp, name)(native, axis=axis, keepdims=keepdims))


def _extreme(name: str, on: DeviceArray, x: Any, axis: Any = None, initial: Any = None, keepdims: bool = False) -> Any:
    if initial is None:
        return _reduced(name, on, x, axis, keepdims=keepdims)
    if not x.size:
        return initial if axis is None else _full(on, x.shape[:axis] + x.shape[axis + 1 :], initial)
    return (np.maximum if name == "max" else np.minimum)(_reduced(name, on, x, axis, keepdims=keepdims), initial)


FUNCTIONS.update({name: partial(_reduced, name) for name in ("sum", "mean", "any", "all", "argmax", "argmin")})
FUNCTIONS.update({name: partial(_extreme, name) for name in ("max", "min")})
FUNCTIONS.update(
    count_nonzero=lambda on, x: int((x != 0).sum()),
    array_equal=lambda on, a, b: a.shape == b.shape and bool((a == b).all()),
    vecdot=lambda on, a, b: (a * b).sum(axis=-1),
    cumsum=lambda on, x, axis=0: on.wrap(on.xp.cumulative_sum(x.native, axis=axis)),
)


def _past_nan(name: str, worst: float, on: DeviceArray, x: Any, axis: int, initial: float) -> Any:
    """NaN where there is nothing else."""
    found = _extreme(name, on, x, axis, None if x.size else initial)
    if not np.isnan(found).any():
        return found
    missing = np.isnan(x)
    return np.where(missing.all(axis=axis), initial, _extreme(name, on, np.where(missing, worst, x), axis, worst))


FUNCTIONS.update(nanmax=partial(_past_nan, "max", -np.inf), nanmin=partial(_past_nan, "min", np.inf))


@answers("matmul", "dot")
def _matmul(on: DeviceArray, left: Any, right: Any) -> Any:
    return on.wrap(on.xp.matmul(on.operand(left, float), on.operand(right, float)))


@answers("qr")
def _triangular_factor(on: DeviceArray, x: Any, mode: str) -> Any:
    return on.wrap(on.xp.linalg.qr(on.operand(x, float))[1])


@answers("einsum")
def _einsum(on: DeviceArray, subscripts: str, *factors: Any) -> Any:
    """A product summed along one axis, whose factors name their axes in the same order."""
    inputs, kept = subscripts.split("->")
    axes = max(names := inputs.split(","), key=len)
    spread = (
        x[tuple(slice(None) if axis in own else None for axis in axes)] for x, own in zip(factors, names, strict=True)
    )
    [summed] = (at for at, axis in enumerate(axes) if axis not in kept)
    return reduce(np.multiply, spread).sum(axis=summed)


# Tallies, which come to the host. Adding rows to their bins one by one would leave the order of the sums to chance


@answers("bincount")
def _bincount(on: DeviceArray, places: Any, weights: Any = None, minlength: int = 0) -> np.ndarray:
    n_bins = max(int(places.max(initial=-1)) + 1, minlength)
    values = np.ones(len(places), like=on) if weights is None else np.asarray(weights, float, like=on)
    sums = sums_by(np.asarray(places, like=on), n_bins, values[:, None])[:, 0]
    return sums.astype(np.int64) if weights is None else sums


def sums_by(places: Any, n_bins: int, rows: Any) -> np.ndarray:
    """Bins x columns."""
    if n_bins <= FEW_BINS:
        return on_host((places == np.arange(n_bins)[:, None]) @ rows)
    order = np.argsort(places)
    ends = np.searchsorted(places[order], np.arange(n_bins + 1))
    running = np.cumsum(np.pad(rows[order].T, ((0, 0), (1, 0))), axis=1)[:, ends]
    return on_host(running[:, 1:] - running[:, :-1]).T


@answers("unique")
def _unique(on: DeviceArray, x: Any, return_inverse: bool = False) -> Any:
    numbers = on.operand(x, np.int8 if x.dtype == bool else None)
    distinct = on_host(on.wrap(on.xp.sort(on.xp.unique_values(numbers)))).astype(x.dtype)
    return (distinct, np.searchsorted(distinct, x)) if return_inverse else distinct


# Choosing


@answers("where")
def _where(on: DeviceArray, marks: Any, left: Any, right: Any) -> Any:
    return on.wrap(on.xp.where(on.operand(marks, bool), *on.operands(left, right)))


@answers("nan_to_num")
def _nan_to_num(
    on: DeviceArray, x: Any, nan: float = 0.0, posinf: float = 1.797e308, neginf: float = -1.797e308
) -> Any:
    return np.where(np.isnan(x), nan, np.where(np.isinf(x), np.where(x > 0, posinf, neginf), x))


@answers("take")
def _take(on: DeviceArray, x: Any, places: Any, axis: int = 0) -> Any:
    axis %= x.ndim
    taken = on.wrap(on.xp.take(on.operand(x), on.operand(places.reshape(-1), np.int64), axis=axis))
    return taken.reshape(x.shape[:axis] + places.shape + x.shape[axis + 1 :])


@answers("take_along_axis")
def _take_along_axis(on: DeviceArray, x: Any, places: Any, axis: int) -> Any:
    return on.wrap(on.xp.take_along_axis(on.operand(x), on.operand(places, np.int64), axis=axis))


@answers("searchsorted")
def _searchsorted(on: DeviceArray, ordered: Any, x: Any) -> Any:
    ordered, x = (each.astype(np.int8) if each.dtype == bool else each for each in (ordered, x))
    return on.wrap(on.xp.searchsorted(*on.operands(ordered, x)))


@answers("isin")
def _isin(on: DeviceArray, x: Any, among: Any) -> Any:
    if not len(among):
        return np.zeros(x.shape, bool, like=on)
    among = on.wrap(on.xp.sort(on.operand(among)))
    return among.take(np.minimum(np.searchsorted(among, x), len(among) - 1)) == x


FUNCTIONS.update(
    clip=lambda on, x, low, high: np.minimum(np.maximum(x, low), high),
    positive=lambda on, x: x.copy(),  # PyTorch's would be x itself
    round=lambda on, x, decimals=0: np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x),
    nonzero=lambda on, x: tuple(map(on.wrap, on.xp.nonzero(x.native))),
    flatnonzero=lambda on, x: np.nonzero(x.reshape(-1))[0],
    argsort=lambda on, x, kind=None: on.wrap(on.xp.argsort(x.native, stable=True)),
)


# Shaping


@answers("concatenate")
def _concatenate(on: DeviceArray, parts: Sequence[Any], axis: int = 0) -> Any:
    return on.wrap(on.xp.concat(on.operands(*parts), axis=axis))


@answers("split")
def _split(on: DeviceArray, x: Any, cuts: Any, axis: int = 0) -> list[Any]:
    length = x.shape[axis]
    ends = range(0, length + 1, length // cuts) if isinstance(cuts, int) else [0, *cuts, length]
    return [x[(*[slice(None)] * axis, slice(*span))] for span in pairwise(ends)]


@answers("pad")
def _pad(on: DeviceArray, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
    padded = _full(on, tuple(length + sum(both) for length, both in zip(x.shape, widths, strict=True)), 0, x.dtype)
    padded[tuple(slice(first, first + length) for length, (first, _) in zip(x.shape, widths, strict=True))] = x
    return padded


FUNCTIONS.update(
    hstack=lambda on, parts: _concatenate(on, parts, min(parts[0].ndim - 1, 1)),
    column_stack=lambda on, parts: _concatenate(on, [x.reshape(len(x), math.prod(x.shape[1:])) for x in parts], 1),
    broadcast_to=lambda on, x, shape: on.wrap(on.xp.broadcast_to(x.native, shape)),
    ravel=lambda on, x: x.reshape(-1),
    shape=lambda on, x: x.shape,
    ndim=lambda on, x: x.ndim,
    may_share_memory=lambda on, a, b: False,  # which is to say that none is known to
)
