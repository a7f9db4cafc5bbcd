"""Between polars' columns and ours."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl

from galton.errors import DataError
from galton.tables.cells.cells import Cells, file_cells, relabel
from galton.tables.columns import Chunk, Column, Labels, Numbers, Role
from galton.tables.frames.arrays import to_column
from galton.tables.threads import ROWS_WORTH_THREADS, map_columns


def to_columns(frame: pl.DataFrame, roles: Mapping[str, Role], loose: bool = False) -> dict[str, Column]:
    """`loose` marks the text of a file that has no types."""
    return map_columns(lambda name: _column(frame.get_column(name), roles[name], loose), list(roles), frame.height)


def _column(series: pl.Series, role: Role, loose: bool) -> Column:
    if type(series.dtype) is pl.Float64:  # the commonest, and polars' tests of a type are slow
        return to_column(series.name, series.to_numpy(), role)
    if isinstance(series.dtype, pl.BaseExtension):
        series = series.ext.storage()
    dtype, as_labels = series.dtype, role in ("label", "text")
    if isinstance(dtype, pl.Enum):
        return Labels(_codes(series), tuple(dtype.categories), declared=True)
    if loose and isinstance(dtype, pl.Categorical):  # the parser's own
        return file_cells(_codes(series), categories_of(series))
    if isinstance(dtype, pl.String | pl.Categorical):
        codes, levels = _factorize(series.cast(pl.String))
        if isinstance(dtype, pl.Categorical):
            return Labels(codes, levels)
        return file_cells(codes, levels) if loose else Cells(codes, levels)
    if dtype.is_nested() or dtype == pl.Binary:
        raise DataError(f"Column {series.name!r} is of type {dtype}, which a model can't use.")
    if dtype.is_integer() or dtype == pl.Boolean:
        if not as_labels:
            return Numbers(series.cast(pl.Float64).to_numpy(), "integer" if dtype.is_integer() else "boolean")
        if series.has_nulls() or dtype == pl.Int128:  # NumPy would make floats of them
            codes, levels = _factorize(series.cast(pl.String))
            return Labels(codes, tuple(level == "true" if dtype == pl.Boolean else int(level) for level in levels))
    if dtype == pl.Time:
        series = series.to_physical().cast(pl.Duration("ns"))
    if dtype.is_decimal() or dtype == pl.Null:
        series = series.cast(pl.Float64)
    return to_column(series.name, series.to_numpy(), role)


def new_categorical() -> pl.DataType:
    """With categories of its own, so that its codes are dense."""
    return pl.Categorical(pl.Categories.random())


def categories_of(coded: pl.Series) -> tuple[str, ...]:
    """For a `new_categorical`."""
    return tuple(cast(pl.Categorical, coded.dtype).categories.to_series().to_list())


def _factorize(text: pl.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    if len(text) < ROWS_WORTH_THREADS:
        coded = text.cast(new_categorical())
    else:
        coded = text.to_frame().lazy().cast(new_categorical()).collect(engine="streaming").to_series()
    return _codes(coded), categories_of(coded)


def _codes(coded: pl.Series) -> np.ndarray:
    codes = coded.to_physical().rechunk().cast(pl.Int32)
    return (codes.fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def to_frame(chunk: Chunk, from_text: bool, beside: Mapping[str, pl.Series] | None = None) -> pl.DataFrame:
    """Numbers that came from text are integers if they are all whole."""
    return pl.DataFrame(
        {name: _series(column, from_text) for name, column in chunk.columns.items()} | dict(beside or {})
    )


def tidy_numbers(series: pl.Series) -> pl.Series:
    """A column that polars parsed, as `to_frame` gives it."""
    if series.dtype != pl.Float64:
        return series
    return _whole_as_integers(series.fill_nan(None) if math.isnan(series.sum()) else series)


def _series(column: Column, from_text: bool) -> pl.Series:
    if isinstance(column, Labels):
        if len({isinstance(level, str) for level in column.levels}) > 1 or column.declared:
            column = replace(relabel(column.codes, list(map(str, column.levels))), declared=column.declared)
        dtype = pl.Enum(list(map(str, column.levels))) if column.declared else None if column.levels else pl.String
        fractions = any(isinstance(level, float) for level in column.levels)
        levels = pl.Series([*column.levels, None], dtype=pl.Float64 if fractions else dtype)
        return levels.gather(np.where(column.missing, len(column.levels), column.codes))
    series = pl.Series(column.values, nan_to_null=True)
    if column.kind == "boolean":
        return series.cast(pl.Boolean)
    return _whole_as_integers(series) if from_text or column.kind != "float" else series


def _whole_as_integers(series: pl.Series) -> pl.Series:
    if not all(value is None or value.is_integer() for value in series.head(20).to_list()):
        return series
    whole = series.count() > 0 and (series == series.floor()).all()
    return series.cast(pl.Int64) if whole and cast(float, series.abs().max()) < 2**53 else series
