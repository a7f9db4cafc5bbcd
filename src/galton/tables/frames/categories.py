"""What polars forgets of Arrow's and Parquet's columns: which are categoricals, in what order, and which an index."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from galton.tables.columns import Column, Labels

Orders = dict[str, Labels | None]  # without rows; None for a categorical whose order is not stored


def pandas_columns(metadata: Mapping[Any, Any] | None) -> tuple[list[str], list[str]]:
    """The index columns and the categoricals, as pandas describes a frame that it stores."""
    try:
        frame = json.loads(next(text for key, text in (metadata or {}).items() if key in ("pandas", b"pandas")))
        categoricals = [column["field_name"] for column in frame["columns"] if column["pandas_type"] == "categorical"]
        return [name for name in frame["index_columns"] if isinstance(name, str)], categoricals
    except (StopIteration, ValueError, LookupError, TypeError):
        return [], []


def first_batch(content: Any, format: str, columns: list[str]) -> Any:
    """It has each whole dictionary. None if there is no row."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        if format == "Parquet":
            with pq.ParquetFile(content) as file:
                return next(file.iter_batches(1, columns=columns), None)
        if format == "Arrow":
            with pa.ipc.open_file(content) as file:
                return file.get_batch(0) if file.num_record_batches else None
        return next(iter(pa.ipc.open_stream(content)), None)
    except (pa.ArrowException, TypeError):  # pandas raises the latter for its own intervals
        return None


def dictionaries(table: Any) -> list[str]:
    """The categoricals of a pyarrow table or batch. Polars' own have no order, or one that it remembers."""
    own = [field.name for field in table.schema if any(key.startswith(b"_PL_") for key in field.metadata or ())]
    return [field.name for field in table.schema if hasattr(field.type, "index_type") and field.name not in own]


def in_declared_order(column: Column, order: Labels | None) -> Column:
    if not isinstance(column, Labels):
        return column
    if order is None or not order.levels:
        return Labels(column.codes, column.levels)
    codes = {level: code for code, level in enumerate(dict.fromkeys([*order.levels, *column.levels]))}
    moves = np.array([*map(codes.__getitem__, column.levels), -1], np.int32)
    return Labels(moves[column.codes], tuple(codes), declared=True, ordered=order.ordered)
