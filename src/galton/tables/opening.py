"""From whatever the user gave to a Table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from galton.errors import DataError
from galton.tables.combining import Combined
from galton.tables.files import File, find_file
from galton.tables.forks import call_safely
from galton.tables.frames.memory import InMemory, dict_arrays, pandas_array
from galton.tables.frames.partitioned import Partitioned
from galton.tables.input import Input, distinct_names
from galton.tables.options import Notes, ReadOptions
from galton.tables.table import Table

_NO_OPTIONS = ReadOptions()
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(data: object, options: ReadOptions = _NO_OPTIONS, known: Iterable[str] = ()) -> Table:
    """A path, "-", a glob, a list of paths, a frame, a dict of columns or a list of dicts, as a Table.

    `known` holds the columns that a fitted model expects, which settle whether a tiny file has a header.
    """
    notes = Notes()
    files = _find_files(data)
    source = _files(data, files, options, tuple(known), notes) if files else _frame(data, notes)
    if not source.names:
        raise DataError(f"{source.name or 'The data'} has no columns.")
    return Table(source, options, notes, files)


def _frame(data: Any, notes: Notes) -> Input:
    ancestry = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    if ("pandas", "DataFrame") in ancestry:
        labels = data.columns.tolist()
        column_at = partial(_pandas_column, data, labels if data.columns.is_unique else None)
        return InMemory(_names(labels, notes), len(data), column_at)
    if ancestry & {("dask", "DataFrame"), ("dask_expr", "DataFrame")}:
        return Partitioned(data, _names(data.columns.tolist(), notes))
    if isinstance(data, Mapping):
        arrays = dict_arrays(data)
        return InMemory(_names(list(data), notes), len(arrays[0]) if arrays else 0, arrays.__getitem__)
    if ancestry & {("polars", "DataFrame"), ("polars", "LazyFrame")}:
        from galton.tables.frames.typed import open_polars

        return call_safely(open_polars, data) if ("polars", "LazyFrame") in ancestry else open_polars(data)
    if ancestry & {("pyarrow", "Table"), ("pyarrow", "RecordBatch")}:
        from galton.tables.frames.typed import open_pyarrow

        typed = call_safely(open_pyarrow, data, _names(data.schema.names, notes))
        notes += typed.notes
        return typed
    items = data if isinstance(data, list | tuple) else [data]
    if items and all(isinstance(item, Mapping) for item in items):
        keys = dict.fromkeys(key for item in items for key in item)
        return _frame({key: [item.get(key) for item in items] for key in keys}, notes)
    given = type(data).__name__ if items else "an empty list"
    raise DataError(f"The data must be a path, a list of paths, a data frame or a dict of columns, not {given}.")


def _pandas_column(frame: Any, unique_labels: list[Any] | None, position: int) -> Any:
    return pandas_array(frame[unique_labels[position]] if unique_labels else frame.iloc[:, position])


def _names(labels: Sequence[object], notes: Notes) -> tuple[str, ...]:
    return distinct_names(list(map(str, labels)), notes)


def _patterns(data: Any) -> list[str]:
    items = data if isinstance(data, list | tuple) else [data]
    return list(map(os.fsdecode, items)) if all(isinstance(item, str | os.PathLike) for item in items) else []


def _find_files(data: object) -> tuple[File, ...]:
    paths = [path for pattern in _patterns(data) for path in _expand(os.path.expanduser(pattern))]
    return tuple(find_file(path, path if len(paths) > 1 else os.path.basename(path)) for path in paths)


def _files(data: object, files: Sequence[File], options: ReadOptions, known: tuple[str, ...], notes: Notes) -> Input:
    parts, patterns = tuple(_file(file, options, known, notes) for file in files), _patterns(data)
    return (
        parts[0] if len(parts) == 1 else Combined(patterns[0] if len(patterns) == 1 else f"{len(parts)} files", parts)
    )


def _expand(pattern: str) -> list[str]:
    if os.path.exists(pattern) or not set(pattern) & set("*?["):
        return [pattern]
    import glob

    if paths := sorted(path for path in glob.glob(pattern, recursive=True) if not os.path.isdir(path)):
        return paths
    raise DataError(f"No file matches {pattern}")


def _file(file: File, options: ReadOptions, known: tuple[str, ...], notes: Notes) -> Input:
    """The first bytes tell the format: a file's name often lies."""
    start = file.read(8)
    if not start:
        raise DataError(f"{file.name} is empty.")
    if start.startswith(_WORKBOOKS):
        from galton.tables.text.workbook import open_workbook

        return open_workbook(file, options, known, notes)
    if options.sheet is not None:
        raise DataError(f"{file.name} is not a workbook, so it has no sheet {options.sheet!r}.")
    is_parquet = start.startswith(b"PAR1") and not start[4:].decode("latin-1").replace("\t", "").isprintable()
    if is_parquet or start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        from galton.tables.frames.typed import open_typed_file

        format = "Parquet" if is_parquet else "Arrow" if start.startswith(b"A") else "Arrow stream"
        typed = call_safely(open_typed_file, file, format)
        for note in typed.notes:
            notes.add(note)
        return typed
    from galton.tables.text.delimited import open_delimited

    return open_delimited(file, options, known, notes)
