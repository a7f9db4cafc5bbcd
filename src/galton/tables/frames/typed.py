"""Sources that know their types, through polars: its own frames, pyarrow's, and Parquet and Arrow files."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import polars as pl

from galton.errors import DataError
from galton.tables.columns import Chunk, Role
from galton.tables.files import File
from galton.tables.forks import call_safely
from galton.tables.frames.arrays import from_dictionary
from galton.tables.frames.categories import Orders, dictionaries, first_batch, in_declared_order, pandas_columns
from galton.tables.frames.series import to_columns, to_frame
from galton.tables.input import Input, Piece
from galton.tables.origins import Origin
from galton.tables.threads import map_ahead

Data = pl.DataFrame | pl.LazyFrame | File
Format = Literal["Parquet", "Arrow", "Arrow stream"]

_BYTES_PER_CELL = 24  # in polars, in NumPy, and while it is decoded
_HELD_BYTES_PER_CELL = 12
_SMALLEST_SLICE = 1 << 17  # rows, since each slice decodes a row group
_UNNAMED_INDEX = "__index_level_"


@dataclass(eq=False)
class Typed(Input):
    data: Data
    names: tuple[str, ...]
    format: Format | None = None
    orders: Orders = field(default_factory=dict)  # of the categoricals that polars doesn't know as such
    name: str = ""
    notes: Sequence[str] = ()  # of what was left out

    def __reduce__(self) -> tuple[type[Typed], tuple[Any, ...]]:
        # To pickle a frame, polars joins its chunks on threads, which a forked child lacks.
        data = pl.DataFrame([s.rechunk() for s in self.data]) if isinstance(self.data, pl.DataFrame) else self.data
        return Typed, (data, self.names, self.format, self.orders, self.name, self.notes)

    def needs_polars(self) -> bool:
        return True

    def estimated_rows(self) -> int:
        return self.data.height if isinstance(self.data, pl.DataFrame) else self._n_rows

    @cached_property
    def _n_rows(self) -> int:
        return call_safely(self._count)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        if isinstance(self.data, pl.DataFrame):
            return 0
        return self._n_rows * max(len(columns), 1) * _HELD_BYTES_PER_CELL

    def holds_words(self, columns: Sequence[str]) -> bool:
        schema = call_safely(_schema, self.data, self.format)
        return any(
            name in self.orders or isinstance(schema[name], pl.String | pl.Categorical | pl.Enum) for name in columns
        )

    def _count(self) -> int:
        with _explained(self.data, self.format):
            return _scan(self.data, self.format).select(pl.len()).collect(engine="streaming").item()

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        start = 0
        with _explained(self.data, self.format):
            for frame in self._frames(self.names if written else list(roles) or self.names[:1], max_bytes):
                coded: dict[str, Role] = {name: "label" for name in self.orders if name in roles}
                columns = to_columns(frame, {**roles, **coded})
                columns |= {name: in_declared_order(columns[name], self.orders[name]) for name in coded}
                chunk = Chunk(columns, frame.height, start, Origin(self.name))
                if isinstance(self.data, File):
                    self.data.check_unchanged()
                yield Piece(chunk, frame if written else None)
                start += frame.height

    def _frames(self, columns: Sequence[str], max_bytes: int | None) -> Iterator[pl.DataFrame]:
        rows = max((max_bytes or 0) // (_BYTES_PER_CELL * max(len(columns), 1)), 1)
        if isinstance(self.data, pl.DataFrame):
            frame = self.data[list(columns)] if max_bytes else self.data
            yield from frame.iter_slices(rows) if max_bytes and frame.height else [frame]
            return
        query = _scan(self.data, self.format).select(pl.selectors.by_name(columns))
        if max_bytes is None:
            yield query.collect()
            return
        if self.format == "Parquet" and self._n_rows:
            # Polars' own batches read ahead by a few row groups for each core, whatever the budget.
            step = rows * max(_SMALLEST_SLICE // rows, 2)
            for frame in map_ahead(lambda at: query.slice(at, step).collect(), range(0, self._n_rows, step), 1):
                yield from frame.iter_slices(rows)
            return
        empty = True
        for frame in query.collect_batches(chunk_size=rows):
            empty = False
            yield frame
        if empty:
            yield query.clear().collect()


def open_typed_file(file: File, format: Format) -> Typed:
    with _explained(file, format):
        batch = None if format == "Parquet" else first_batch(_content(file), format, [])
        if batch is not None and any(_is_beyond_polars(batch[name]) for name in dictionaries(batch)):
            return _by_pyarrow(file, format)
        schema = _schema(file, format)
        coded = [name for name, dtype in schema.items() if dtype == pl.Categorical]
        if format == "Parquet":
            index, categoricals = pandas_columns(pl.read_parquet_metadata(_content(file)))
            batch = first_batch(_content(file), format, coded) if coded else None
        else:
            index, categoricals = pandas_columns(None if batch is None else batch.schema.metadata)
    orders: Orders = dict.fromkeys(categoricals)
    if batch is not None:
        orders |= {name: from_dictionary(batch[name])[:0] for name in dictionaries(batch)}
    names, notes = _without_index(list(schema), index)
    if batch is None and set(coded) & set(names):
        notes.append("Sorted the levels of categorical columns, whose stored order can't be read.")
    return Typed(file, names, format, orders, file.name, notes)


def _is_beyond_polars(dictionary: Any) -> bool:
    """Intervals, and the -1 that pandas stores under a missing value."""
    return bool(
        dictionary.null_count or getattr(dictionary.dictionary, "storage", dictionary.dictionary).type.num_fields
    )


def _by_pyarrow(file: File, format: Format) -> Typed:
    import pyarrow as pa

    try:
        table = (pa.ipc.open_file if format == "Arrow" else pa.ipc.open_stream)(_content(file)).read_all()
    except pa.ArrowException as error:
        raise OSError(error) from None
    return open_pyarrow(table, table.schema.names, file.name)


def _without_index(names: Sequence[str], index: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """The columns, and a note if the index has a name, and so may be looked for among them."""
    named = [repr(name) for name in index if name in names and not name.startswith(_UNNAMED_INDEX)]
    notes = [f"Left out the index, {', '.join(named)}. To make it a column, save the frame after reset_index()."]
    kept = tuple(name for name in names if name not in index and not name.startswith(_UNNAMED_INDEX))
    return kept, notes if named else []


def open_polars(frame: pl.DataFrame | pl.LazyFrame) -> Typed:
    with _explained(frame, None):
        return Typed(frame, tuple(frame.columns if isinstance(frame, pl.DataFrame) else frame.collect_schema()))


def open_pyarrow(table: Any, names: Sequence[str], name: str = "") -> Typed:
    index, _ = pandas_columns(table.schema.metadata)
    table = table.rename_columns(list(names))
    labels = {column: from_dictionary(table[column]) for column in dictionaries(table)}
    # Without their order, which an Enum would keep only for text.
    coded = to_frame(Chunk({n: replace(column, declared=False) for n, column in labels.items()}, len(table)), False)
    frame = pl.DataFrame([*pl.DataFrame(table.drop_columns(list(labels))), *coded])
    kept, notes = _without_index(names, index)
    return Typed(frame[list(kept)], kept, None, {n: column[:0] for n, column in labels.items()}, name, notes)


def _content(file: File) -> str | io.BytesIO:
    return file.plain_path or io.BytesIO(file.read())


def _schema(data: Data, format: Format | None) -> pl.Schema:
    return _scan(data, format).collect_schema()


def _scan(data: Data, format: Format | None) -> pl.LazyFrame:
    if not isinstance(data, File):
        return data.lazy()
    data.check_unchanged()
    content = _content(data)
    if format == "Parquet":
        return pl.scan_parquet(content, glob=False, hive_partitioning=False)
    if format == "Arrow":
        return pl.scan_ipc(content, glob=False, hive_partitioning=False)
    return pl.read_ipc_stream(content).lazy()


@contextmanager
def _explained(data: object, format: Format | None) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        if not isinstance(data, File):
            raise DataError(f"The frame can't be computed: {cause}") from None
        data.check_unchanged()
        raise DataError(f"{data.name} is a damaged or truncated {format} file: {cause}") from None
