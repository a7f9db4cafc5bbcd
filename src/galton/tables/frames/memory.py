"""pandas frames and dicts of columns, in NumPy alone: neither pandas nor polars is imported for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.devices import adopted
from galton.errors import DataError
from galton.tables.columns import Chunk, Role
from galton.tables.frames.arrays import from_dictionary, to_column
from galton.tables.frames.pairing import paired
from galton.tables.input import Input, Piece
from galton.tables.origins import Origin
from galton.tables.threads import map_columns

if TYPE_CHECKING:
    import polars as pl


@dataclass(eq=False)
class InMemory(Input):
    names: tuple[str, ...]
    n_rows: int
    column_at: Callable[[int], Any]  # a NumPy array, or a pandas array
    name: str = ""

    def estimated_rows(self) -> int:
        return self.n_rows

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        positions = {name: position for position, name in enumerate(self.names)}
        arrays = {name: self.column_at(positions[name]) for name in roles}
        columns = map_columns(lambda name: to_column(name, arrays[name], roles[name]), list(roles), self.n_rows)
        yield Piece(Chunk(columns, self.n_rows, 0, Origin(self.name)), self._written() if written else None)

    def _written(self) -> pl.DataFrame:
        from galton.tables.frames.series import to_frame

        columns = {name: to_column(name, self.column_at(at), "text") for at, name in enumerate(self.names)}
        return to_frame(Chunk(columns, self.n_rows), from_text=False)


def pandas_array(series: Any) -> Any:
    """The values of a Series: NumPy's where they are plain, else pandas' own, which can factorize."""
    plain = isinstance(series.dtype, np.dtype) and series.dtype.kind != "O"
    return series.values if plain else series.array


def dict_arrays(data: Mapping[Any, Any]) -> list[Any]:
    """One array for each value. Scalars are repeated to the length of the rest, or make one row."""
    arrays = [_array(str(name), values) for name, values in paired(data).items()]
    lengths = {str(name): len(array) for name, array in zip(data, arrays, strict=True) if not _is_scalar(array)}
    if len(set(lengths.values())) > 1:
        short, long = min(lengths, key=lengths.__getitem__), max(lengths, key=lengths.__getitem__)
        raise DataError(f"Column {short!r} has {lengths[short]} rows, but {long!r} has {lengths[long]}.")
    n_rows = max(lengths.values(), default=1)
    return [np.repeat(array, n_rows) if _is_scalar(array) else array for array in arrays]


def _is_scalar(array: Any) -> bool:
    return isinstance(array, np.ndarray) and not array.ndim


def _array(name: str, values: Any) -> Any:
    library = type(values).__module__.partition(".")[0]
    if library == "pandas" and hasattr(values, "factorize"):
        return pandas_array(values) if hasattr(values, "array") else values
    if library == "pyarrow" and hasattr(getattr(values, "type", None), "index_type"):
        return from_dictionary(values)
    if library == "polars" and str(getattr(values, "dtype", "")).startswith(("Enum", "Categorical")):
        from galton.tables.frames.series import to_columns

        return to_columns(values.to_frame(name), {name: "label"})[name]
    if library in ("polars", "pyarrow") and hasattr(values, "to_numpy"):
        plain = np.asarray(values)
        values = plain if plain.dtype.kind != "O" else plain.tolist()
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if isinstance(values, Mapping | set | frozenset | Iterator):
        raise DataError(f"Column {name!r} must be a list or an array, not a {type(values).__name__}.")
    if isinstance(values, list | tuple):
        # NumPy would turn a mix of numbers and text into text, and round large integers beside floats.
        uniform = {type(value) for value in values} in ({float}, {int}, {bool}, {np.float64})
        return np.array(values) if uniform else np.fromiter(values, object, len(values))
    array = np.asarray(adopted(values))  # which one on a device refuses
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise DataError(f"Column {name!r} must be one-dimensional, but its shape is {array.shape}.")
    return array[:, 0] if array.ndim > 1 else array
