"""An array that answers NumPy's calls through the Array API, and refuses to become a NumPy array.

Results stay on the device, except single numbers and tallies by class. NumPy operands are sent to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from galton.devices import OnDevice
from galton.devices.device import Device, numpy_dtype
from galton.errors import DataError

FEW_ROWS = 3
FUNCTIONS: dict[str, Callable[..., Any]] = {}  # by NumPy's or SciPy's name. `functions.py` and `special.py` fill it
METHODS = {"sum", "mean", "max", "min", "any", "all", "argmax", "argmin", "dot", "take", "clip", "round", "ravel"}
REDUCTIONS = {"add": "sum", "fmax": "nanmax", "fmin": "nanmin", "logical_or": "any", "logical_and": "all"}
STANDARD_NAMES = {
    "absolute": "abs",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsin": "asin",
    "arccos": "acos",
    "arcsinh": "asinh",
    "arctanh": "atanh",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "right_shift": "bitwise_right_shift",
    "power": "pow",
    "rint": "round",
}
ON_BOOLEANS = {"add": "logical_or", "maximum": "logical_or", "multiply": "logical_and", "minimum": "logical_and"}


class DeviceArray(OnDevice):
    __slots__ = ()
    flags = SimpleNamespace(forc=False, c_contiguous=False, f_contiguous=False)  # no layout is to be relied on

    def __init__(self, native: Any, device: Device) -> None:
        self.native, self.device = native, device

    @property
    def xp(self) -> Any:
        return self.device.xp

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.native.shape)

    @property
    def ndim(self) -> int:
        return int(self.native.ndim)

    @property
    def size(self) -> int:
        return math.prod(self.native.shape)

    @property
    def dtype(self) -> np.dtype:
        return numpy_dtype(self.xp, self.native.dtype)

    def __len__(self) -> int:
        return int(self.native.shape[0])

    def __repr__(self) -> str:
        return f"DeviceArray({self.shape}, {self.dtype}, on {self.device})"

    # To and from the library's own arrays

    def wrap(self, native: Any) -> Any:
        """A single number comes to the host."""
        if native.ndim:
            return DeviceArray(native, self.device)
        dtype = numpy_dtype(self.xp, native.dtype)
        return dtype.type({"b": bool, "f": float}.get(dtype.kind, int)(native))

    def operand(self, value: Any, dtype: Any = None) -> Any:
        """As an array of this library, on this device."""
        device = self.device
        if isinstance(value, DeviceArray):
            if value.device is not device and value.device != device:
                raise DataError(f"One array is on {device}, and another on {value.device}. Move one of them.")
            native = value.native
        elif (value := np.asarray(value, dtype)).dtype.kind not in "biuf":
            raise DataError(f"These labels aren't numbers, so {device} can't hold them. Ask for probabilities.")
        elif value.ndim:
            native = device.send(value)
        else:  # filled in, since a copy would wait for the device
            native = self.xp.full((), value.item(), dtype=device.dtype(value.dtype), device=device.place)
        return native if dtype is None else self.xp.astype(native, device.dtype(dtype), copy=False)

    def operands(self, *values: Any) -> list[Any]:
        """In the one type that NumPy would give them."""
        dtype = common_dtype(values)
        return [self.operand(value, dtype) for value in values]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise self.refusal()

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        """So that SciPy calls its own ufuncs, even under SCIPY_ARRAY_API."""
        return np

    # NumPy's protocols

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._function(function.__name__)(self, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method == "reduce" and name in REDUCTIONS:
            result = FUNCTIONS[REDUCTIONS[name]](self, *inputs, **{"axis": 0} | kwargs)
        elif method != "__call__" or kwargs:
            raise self.refusal()
        else:
            result = FUNCTIONS[name](self, *inputs) if name in FUNCTIONS else self._elementwise(ufunc, inputs)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def _elementwise(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
        name, dtype = STANDARD_NAMES.get(ufunc.__name__, ufunc.__name__), common_dtype(inputs)
        if not hasattr(self.xp, name):
            raise DataError(
                f"This needs the function {name}, which galton lacks on {self.device}. Fit on NumPy arrays."
            )
        dtypes = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
        function = getattr(self.xp, ON_BOOLEANS.get(name, name) if dtype.kind == "b" else name)
        return self.wrap(function(*map(self.operand, inputs, dtypes)))

    def _function(self, name: str) -> Callable[..., Any]:
        if name not in FUNCTIONS:
            raise self.refusal()
        return FUNCTIONS[name]

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return partial(FUNCTIONS[name], self, self)
        raise self.refusal() if hasattr(np.ndarray, name) and not name.startswith("_") else AttributeError(name)

    @property
    def T(self) -> DeviceArray:
        return DeviceArray(self.xp.permute_dims(self.native, tuple(reversed(range(self.ndim)))), self.device)

    @property
    def mT(self) -> DeviceArray:
        return DeviceArray(self.xp.matrix_transpose(self.native), self.device)

    def reshape(self, *shape: Any) -> DeviceArray:
        shape = shape[0] if isinstance(shape[0], tuple) else shape
        return DeviceArray(self.xp.reshape(self.native, shape), self.device)

    def astype(self, dtype: Any, copy: bool = True) -> DeviceArray:
        return DeviceArray(self.xp.astype(self.native, self.device.dtype(dtype), copy=copy), self.device)

    def copy(self) -> DeviceArray:
        return self.astype(self.dtype)

    def item(self, at: int = 0) -> Any:
        return self.reshape(-1)[at].item()

    def tolist(self) -> list[Any]:
        """For the few rows that a message names."""
        return list(self)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and len(self) > FEW_ROWS:
            raise self.refusal()
        return (self[at] for at in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.native)

    # Indexing, of which the standard has less than NumPy

    def __getitem__(self, key: Any) -> Any:
        if _holds_places(key):
            return self.take(key, axis=0)
        if isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], np.ndarray | DeviceArray):
            key = key[0], key[1] if _holds_places(key[1]) else np.flatnonzero(key[1])
            if _holds_places(key[0]):
                return self.reshape(-1).take(key[0] * self.shape[1] + key[1])
            return self[key[0]].take(key[1], axis=-1)
        return self.wrap(self.native[self._standard(key)])

    def __setitem__(self, key: Any, values: Any) -> None:
        values = self.operand(values, self.dtype)
        if not _holds_places(key):
            self.native[self._standard(key)] = values
        elif self.device.library in ("cupy", "torch"):
            self.native[self.operand(key, np.int64)] = values
        elif len(key):  # by a mask, which takes its values in order
            xp, places = self.xp, self.wrap(self.operand(key, np.int64))
            order = np.argsort(places)
            marks = np.isin(np.arange(len(self), like=self), places)
            self.native[self.operand(marks)] = xp.take(values, self.operand(order), axis=0) if values.ndim else values

    def _standard(self, key: Any) -> Any:
        """With every axis accounted for, and slices that end within theirs."""
        if isinstance(key, np.ndarray | DeviceArray):
            return self.operand(key)
        parts, lengths = list(key) if isinstance(key, tuple) else [key], iter(self.shape)
        if any(part is ... for part in parts):
            return key
        for at, part in enumerate(parts):
            if isinstance(part, slice):
                first, end, step = part.indices(next(lengths))
                parts[at] = slice(first, end, step) if first < end else slice(0, 0)
            elif part is not None:
                parts[at], _ = int(part), next(lengths)
        return (*parts, ...)


def common_dtype(values: Any) -> np.dtype:
    """Python's own numbers give way to arrays, as in NumPy."""
    typed = (np.asarray(value) if isinstance(value, list | tuple) else value for value in values)
    return np.result_type(*(getattr(value, "dtype", value) for value in typed))


def _holds_places(key: Any) -> bool:
    return isinstance(key, np.ndarray | DeviceArray) and key.dtype.kind in "iu"
