"""From a NumPy, pandas or pyarrow array to a column. None of those libraries but NumPy is imported for it."""

from __future__ import annotations

import math
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from numbers import Complex, Number, Real
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.tables.cells.cells import Cells, factorize, relabel
from galton.tables.columns import Column, Kind, Labels, Level, Numbers, Role, plain_level

_DAY = np.timedelta64(1, "D")
_KINDS: dict[str, Kind] = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}


def to_column(name: str, array: Any, role: Role) -> Column:
    as_labels = role in ("label", "text")
    if isinstance(array, Labels):
        return array
    if not isinstance(array, np.ndarray):
        return _from_pandas(name, array, role)
    kind = array.dtype.kind
    if kind in "fiubmM":
        return numbers_as_labels(array) if as_labels else _numbers(array)
    if kind not in "OUST":
        raise DataError(f"Column {name!r} is of type {array.dtype}, which a model can't use.")
    try:
        return _from_objects(name, *factorize(array.tolist()), as_labels)
    except TypeError:
        raise DataError(f"Column {name!r} must hold one number or text in each cell.") from None


def _numbers(array: np.ndarray) -> Numbers:
    if array.dtype.kind == "M":
        moments = array.astype("M8[D]") if np.datetime_data(array.dtype)[0] in ("Y", "M") else array
        return Numbers((moments - np.datetime64(0, "D")) / _DAY, "date")
    if array.dtype.kind == "m":
        return Numbers(array / _DAY)
    values = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    return Numbers(values, _KINDS[array.dtype.kind])


def numbers_as_labels(array: np.ndarray) -> Labels:
    if array.dtype.kind in "iu" and len(array):
        low, high = int(array.min()), int(array.max())
        if high - low <= len(array) and high < 2**63:  # counting is faster than sorting
            offsets = np.subtract(array, low, dtype=np.intp, casting="unsafe") if low else array
            present = np.zeros(high - low + 1, bool)
            present[offsets] = True
            if present.all():
                return Labels(offsets.astype(np.int32), tuple(range(low, high + 1)))
            levels = tuple((np.flatnonzero(present) + low).tolist())
            return Labels((np.cumsum(present, dtype=np.int32) - 1)[offsets], levels)
    distinct, codes = np.unique(array, return_inverse=True)
    if array.dtype.kind == "M":
        return relabel(
            codes, [None if day == "NaT" else day for day in np.datetime_as_string(distinct, "auto").tolist()]
        )
    if array.dtype.kind == "m":
        distinct = distinct / _DAY
    elif array.dtype == np.float32:
        distinct = distinct.astype(str).astype(float)  # the level 0.1, not 0.10000000149
    return relabel(codes, [_level(value) for value in distinct.tolist()])


def _from_pandas(name: str, array: Any, role: Role) -> Column:
    dtype, as_labels = array.dtype, role in ("label", "text")
    if dtype.name == "category":
        codes = array.codes.astype(np.int32, copy=False)  # products of shorter ones would overflow
        return _categorical(codes, dtype.categories.tolist(), bool(dtype.ordered))
    if dtype.name.startswith("dictionary"):
        return from_dictionary(array.__arrow_array__())
    if dtype.name.startswith("period") and not as_labels:
        return _numbers(array.to_timestamp().to_numpy())
    if dtype.kind in _KINDS and not as_labels:
        return Numbers(array.to_numpy(dtype=np.float64, na_value=np.nan), _KINDS[dtype.kind])
    if dtype.kind in "mM" and not dtype.name.startswith(("date32", "date64")):  # Arrow's dates come as objects
        unit = f"{dtype.kind}8[us]"
        return to_column(name, array.to_numpy(dtype=unit, na_value=np.array("NaT", unit)[()]), role)
    try:
        codes, distinct = array.factorize()
    except (TypeError, NotImplementedError):
        raise DataError(f"Column {name!r} must hold one number or text in each cell.") from None
    return _from_objects(name, codes, distinct.tolist(), as_labels)


def from_dictionary(column: Any) -> Labels:
    """A pyarrow dictionary, in one chunk or several."""
    array = column.combine_chunks() if hasattr(column, "chunks") else column
    codes = array.indices.cast("int32").fill_null(-1).to_numpy()
    values = array.dictionary.to_pylist()
    closed = getattr(array.type.value_type, "closed", "right")
    levels = [_interval(value, closed) if isinstance(value, dict) else value for value in values]
    return _categorical(codes, levels, array.type.ordered)


def _interval(ends: dict[str, Any], closed: str) -> str:
    """As pandas names a level of `cut`."""
    return f"{'(['[closed in ('left', 'both')]}{', '.join(map(str, ends.values()))}{')]'[closed in ('right', 'both')]}"


def _categorical(codes: np.ndarray, categories: list[Any], ordered: bool) -> Labels:
    if set(map(type, categories)) <= {str, int} and len(set(categories)) == len(categories):  # spares a Python loop
        return Labels(codes, tuple(categories), declared=True, ordered=ordered)
    return replace(relabel(codes, [_level(category) for category in categories]), declared=True, ordered=ordered)


def _from_objects(name: str, codes: np.ndarray, distinct: list[Any], as_labels: bool) -> Column:
    """A column of Python objects, from the distinct ones."""
    if all(type(value) is str for value in distinct):
        return Cells(codes, tuple(distinct))
    if any(isinstance(value, Complex) and not isinstance(value, Real) for value in distinct):
        raise DataError(f"Column {name!r} holds complex numbers, which a model can't use.")
    levels = [_level(value) for value in distinct]
    present = [value for value, level in zip(distinct, levels, strict=True) if level is not None]
    if not as_labels and present and all(isinstance(value, date | np.datetime64) for value in present):
        moments = [None if level is None else _naive(value) for value, level in zip(distinct, levels, strict=True)]
        return _numbers(np.array([*moments, None], "M8[us]"))[codes]
    if any(isinstance(level, str) for level in levels):
        merged = relabel(codes, levels)
        return Cells(merged.codes, merged.levels)
    if as_labels:
        return relabel(codes, levels)
    return Numbers(np.array([*levels, None], dtype=np.float64)[codes], _kind(present))


def _kind(values: list[Any]) -> Kind:
    if values and all(isinstance(value, bool | np.bool_) for value in values):
        return "boolean"
    return "integer" if values and all(isinstance(value, int | np.integer) for value in values) else "float"


def _naive(moment: Any) -> Any:
    return moment.astimezone(UTC).replace(tzinfo=None) if isinstance(moment, datetime) and moment.tzinfo else moment


def _level(value: Any) -> Level | None:
    """A plain Python value, or None for any library's missing one."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]")
    if isinstance(value, np.timedelta64):
        value = value / _DAY
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, time):
        value = datetime.combine(date.min, value.replace(tzinfo=None)) - datetime.min
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)
    if isinstance(value, int):
        return value
    if isinstance(value, Number):
        number = float(value)  # type: ignore[arg-type]
        return None if math.isnan(number) else plain_level(number)
    if isinstance(value, date):
        return str(np.datetime_as_string(np.datetime64(_naive(value), "us"), "auto"))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
