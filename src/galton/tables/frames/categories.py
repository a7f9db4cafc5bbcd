"""The order of a categorical's levels in a Parquet or Arrow file, which polars forgets and pyarrow can tell."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from galton.tables.columns import Column, Labels

Orders = dict[str, tuple[str, ...]]


def stored_orders(content: Any, format: str, columns: list[str]) -> Orders | None:
    """None if they can't be found out. The first batch has the whole dictionary."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        return None
    try:
        if format == "Parquet":
            with pq.ParquetFile(content) as file:
                batch = next(file.iter_batches(1, columns=columns), None)
        elif format == "Arrow":
            with pa.ipc.open_file(content) as file:
                batch = file.get_batch(0) if file.num_record_batches else None
        else:
            batch = next(iter(pa.ipc.open_stream(content)), None)
    except pa.ArrowException:
        return None
    fields = [] if batch is None else [batch.schema.field(name) for name in columns]
    return {
        field.name: tuple(batch[field.name].dictionary.drop_null().to_pylist())  # type: ignore[index]
        for field in fields
        # Polars' own categoricals have no order.
        if pa.types.is_dictionary(field.type) and not any(key.startswith(b"_PL_") for key in field.metadata or ())
    }


def in_declared_order(column: Column, order: Sequence[str]) -> Column:
    if not isinstance(column, Labels):
        return column
    codes = {level: code for code, level in enumerate(dict.fromkeys([*order, *column.levels]))}
    moves = np.array([*map(codes.__getitem__, column.levels), -1], np.int32)
    return Labels(moves[column.codes], tuple(codes), declared=True)
