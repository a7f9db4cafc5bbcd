"""JSON and JSON Lines. Numbers, booleans and text keep their types, but JSON has none for dates."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from galton.errors import DataError
from galton.tables.files import File
from galton.tables.frames.memory import InMemory, dict_arrays

MAX_CELLS = 200_000_000
_SPACE = re.compile(r"\s*")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")


def open_json(file: File, encoding: str | None) -> InMemory:
    try:
        text = file.read().decode(encoding or "utf-8").removeprefix("\ufeff")
        columns = _columns(_records(_values(text)), file.name)
    except UnicodeError:
        raise DataError(
            f"{file.name} is JSON that is not {encoding or 'UTF-8'}. Pass encoding= (--encoding)."
        ) from None
    except DataError:
        raise
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise DataError(f"{file.name} is damaged or truncated JSON: {cause}.") from None
    arrays = dict_arrays({name: _dated(values) for name, values in columns.items()})
    return InMemory(tuple(columns), len(arrays[0]) if arrays else 0, arrays.__getitem__, file.name)


def _values(text: str) -> Iterator[Any]:
    """One for JSON, and one a line for JSON Lines."""
    decoder, at = json.JSONDecoder(), 0
    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        value, at = decoder.raw_decode(text, at)
        yield value


def _records(values: Iterator[Any]) -> Iterator[Any]:
    first = next(values)
    for second in values:
        yield from (first, second)
        yield from values
        return
    yield from _rows_of(first) if isinstance(first, dict) else first


def _rows_of(whole: dict[str, Any]) -> Iterable[Any]:
    """A lone object holds a list of records, or columns as R or pandas writes them, or is one record."""
    lists = [part for part in whole.values() if isinstance(part, list)]
    if len(tables := [part for part in lists if part and isinstance(part[0], dict)]) == 1:
        return tables[0]
    if whole.keys() >= {"columns", "data"} and all(isinstance(whole[key], list) for key in ("columns", "data")):
        return [
            isinstance(row, list) and dict(zip(map(str, whole["columns"]), row, strict=True)) for row in whole["data"]
        ]
    if len(lists) == len(whole) and len(set(map(len, lists))) == 1:
        return (dict(zip(whole, row, strict=True)) for row in zip(*lists, strict=True))
    if all(isinstance(part, dict) for part in whole.values()):
        if all(map(str.isdigit, whole)) and not all(map(str.isdigit, next(iter(whole.values())))):
            return whole.values()
        rows = next(iter(whole.values()))
        if all(map(str.isdigit, rows)) and all(part.keys() == rows.keys() for part in whole.values()):
            return ({name: part[row] for name, part in whole.items()} for row in rows)
    return [whole]


def _columns(records: Iterable[Any], name: str) -> dict[str, list[Any]]:
    """A key that a record lacks is missing there."""
    columns: dict[str, list[Any]] = {}
    n_rows = 0
    for n_rows, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise DataError(f'{name} is JSON, but not records such as [{{"x": 1, "y": 2}}]: see item {n_rows:,}.')
        for key, value in _flat(record):
            column = columns.setdefault(key, [])
            if len(column) == n_rows:
                raise DataError(f"Record {n_rows:,} of {name} has two values for {key!r}.")
            column += [None] * (n_rows - 1 - len(column))
            column.append(value)
        if len(columns) * n_rows > MAX_CELLS:
            raise DataError(f"{name} has over {MAX_CELLS:,} cells, the limit for JSON. Save it as CSV or Parquet.")
    return {key: column + [None] * (n_rows - len(column)) for key, column in columns.items()}


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """{"address": {"city": …}} gives the column address.city. A list is kept as its text."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _dated(values: list[Any]) -> list[Any]:
    if all(value is None or (isinstance(value, str) and _ISO_DATE.match(value)) for value in values):
        with suppress(ValueError):
            return [value and datetime.fromisoformat(value) for value in values]
    return values
