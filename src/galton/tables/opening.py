"""From whatever the user gave to a Table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from galton.errors import DataError
from galton.tables.combining import Combined
from galton.tables.files import File, find_files
from galton.tables.forks import call_safely
from galton.tables.formats.labelled import READERS, Labelled
from galton.tables.formats.signatures import START_BYTES, format_of
from galton.tables.frames.memory import InMemory, dict_arrays, pandas_array
from galton.tables.frames.partitioned import Partitioned
from galton.tables.input import Input, distinct_names
from galton.tables.options import Notes, ReadOptions
from galton.tables.table import Table
from galton.tables.text.decoding import Text, one_guess
from galton.tables.text.delimited import Delimited, read_head

_NO_OPTIONS = ReadOptions()


def open_table(data: object, options: ReadOptions = _NO_OPTIONS, known: Iterable[str] = ()) -> Table:
    """A path, "-", a glob, a list of paths, a frame, a dict of columns or a list of dicts, as a Table.

    `known` holds the columns that a fitted model expects, which settle whether a tiny file has a header.
    """
    notes = Notes()
    files = find_files(patterns := _patterns(data))
    with notes.explaining():
        parts = [_file(file, options, tuple(known), notes) for file in files] or [_frame(data, notes)]
        one_guess(texts := tuple(part.text for part in parts if isinstance(part, Delimited)))
        name = patterns[0] if len(patterns) == 1 else f"{len(parts)} files"
        source = parts[0] if len(parts) == 1 else Combined(name, parts)
    if not source.names:
        raise DataError(f"{source.name or 'The data'} has no columns.")
    return Table(source, options, notes, files, texts)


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
        notes.add(*typed.notes)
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


def _file(file: File, options: ReadOptions, known: tuple[str, ...], notes: Notes) -> Input:
    format: Any = format_of(file.read(START_BYTES), file.name, options.encoding)
    if format == "workbook":
        from galton.tables.text.workbook import open_workbook

        return open_workbook(file, options, known, notes)
    if options.sheet is not None:
        raise DataError(f"{file.name} is not a workbook, so it has no sheet {options.sheet!r}.")
    if format == "text":
        text = Text(file, options.encoding, notes)
        if (head := read_head(text)).is_last:
            return Delimited(text, head, options, known)
        from galton.tables.text.large import LargeDelimited

        return LargeDelimited(text, head, options, known)
    if format == "JSON":
        from galton.tables.formats.json_records import open_json

        return open_json(file, options.encoding)
    if format in READERS:
        return Labelled(file, format, options, notes)
    from galton.tables.frames.typed import open_typed_file

    typed = call_safely(open_typed_file, file, format)
    notes.add(*typed.notes)
    return typed
