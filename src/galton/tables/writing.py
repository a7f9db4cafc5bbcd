"""Output files, which appear whole or not at all, and tables that are safe to open in a spreadsheet."""

from __future__ import annotations

import codecs
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

from galton.errors import DataError
from galton.tables.signals import unwinding_on_termination
from galton.terminal import printable

if TYPE_CHECKING:
    import polars as pl

_FORMULA = r"^\s*[-+=@＝＋－＠]|^[\t\r]"
_SIGNED_NUMBER = r"^ *([-+－]? ?[$€£¥￥]?[\d.,' \u00a0\u202f]*\d\.?([eE][-+]?\d+)? ?[%€元]?|-) *$"


@contextmanager
def write_whole(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only once it is complete."""
    expanded = os.path.expanduser(path)
    is_device = os.path.exists(expanded) and not os.path.isfile(expanded)  # or a pipe; neither can be replaced
    try:
        with open(expanded, "wb") if is_device else _replacing(os.path.realpath(expanded)) as stream:
            yield stream
    except OSError as error:
        raise DataError(f"Can't write {os.fspath(path)}: {error.strerror or error}.") from None


@contextmanager
def _replacing(target: str) -> Iterator[BinaryIO]:
    partial = os.path.join(os.path.dirname(target), f".galton-{os.urandom(6).hex()}.part")
    with unwinding_on_termination():
        try:
            with open(partial, "xb") as stream:
                if os.path.exists(target):
                    with suppress(OSError):  # a network drive may have no modes
                        os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(partial, target)
        finally:
            with suppress(OSError):
                os.remove(partial)


def write_table(
    frames: Iterable[pl.DataFrame], path: str | os.PathLike[str] | None, guessed: str | None = None
) -> None:
    """Consecutive frames as one table: Parquet if the path ends so, else CSV, to standard output without a path.

    CSV is UTF-8, unless the text was read in a `guessed` encoding: only that undoes a wrong guess.
    """
    if path is None:
        sys.stdout.flush()
        _write_csv(frames, sys.stdout.buffer, guessed)
        sys.stdout.buffer.flush()
        return
    suffix = os.path.splitext(path)[1].lower()
    if suffix in (".xlsx", ".xls", ".ods", ".gz", ".zip", ".arrow", ".feather", ".json"):
        raise DataError(f"Can't write {os.fspath(path)}: a table is written as .csv, which Excel opens, or .parquet.")
    with write_whole(path) as stream:
        if suffix in (".parquet", ".pq"):
            _write_parquet(frames, stream, os.path.dirname(os.path.abspath(os.path.expanduser(path))))
        else:
            stream.write(b"" if guessed else codecs.BOM_UTF8)  # without it, Excel reads the local code page
            _write_csv(frames, stream, guessed)


def _write_csv(frames: Iterable[pl.DataFrame], stream: BinaryIO, guessed: str | None) -> None:
    import polars as pl

    def write(frame: pl.DataFrame) -> None:
        try:
            stream.write(frame.write_csv(include_header=False).encode(guessed or "utf-8"))
        except UnicodeEncodeError as error:
            raise DataError(
                f"Can't write {error.object[error.start : error.end][:20]!r} in {guessed}, which is the input's "
                "guessed encoding. Name the input's encoding with --encoding, and the output will be UTF-8."
            ) from None

    as_text = _printable if stream.isatty() else _disarmed
    for count, frame in enumerate(frames):
        if count == 0:
            names = as_text(pl.Series(frame.columns, dtype=pl.String))
            write(pl.DataFrame([names.to_list()], orient="row"))
        columns = {str(position): as_text(column) for position, column in enumerate(frame)}
        write(pl.DataFrame(columns))


def _printable(column: pl.Series) -> pl.Series:
    import polars as pl

    if (column := _disarmed(column)).dtype != pl.String:
        return column
    return pl.Series([cell and printable(cell) for cell in column.to_list()], dtype=pl.String)


def _disarmed(column: pl.Series) -> pl.Series:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    import polars as pl

    if column.dtype.is_float():
        column = column.fill_nan(None)
        if not (column == float("-inf")).any():
            return column
    elif column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        column = pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    elif not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    runs = (text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(runs, text) if runs.any() else text


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO, folder: str) -> None:
    """Polars can't append to Parquet, so the frames wait on disk and are then streamed into one file."""
    from tempfile import TemporaryDirectory

    import polars as pl

    with unwinding_on_termination(), TemporaryDirectory(prefix=".galton-", dir=folder) as scratch:
        parts = []
        for count, frame in enumerate(frames):
            frame.write_ipc(part := os.path.join(scratch, str(count)), compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))
        try:
            pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(stream)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from None
