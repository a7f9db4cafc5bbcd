"""The bytes of a file or of standard input, unzipped, and the same each time they are read."""

from __future__ import annotations

import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

from galton.errors import DataError

_GZIP = b"\x1f\x8b"
_USUAL_COMPRESSION = 5


@dataclass(frozen=True)
class File:
    name: str
    path: str | None  # None for a pipe, which can be read only once and so is kept in `data`
    data: bytes
    stamp: tuple[int, ...]
    gzipped: bool

    @property
    def size(self) -> int:
        """Of the content; a guess if it is compressed."""
        return self.stamp[0] * (_USUAL_COMPRESSION if self.gzipped else 1)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        self.check_unchanged()
        try:
            with open(self.path, "rb") if self.path else io.BytesIO(self.data) as stream:
                if self.gzipped:
                    import gzip

                    yield cast(IO[bytes], gzip.GzipFile(fileobj=stream))
                else:
                    yield stream
        except (EOFError, zlib.error, OSError) as error:
            self.check_unchanged()
            if self.gzipped:
                raise DataError(f"{self.name} is a damaged or truncated gzip file.") from None
            raise DataError(f"Can't read {self.name}: {error}.") from None

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def check_unchanged(self) -> None:
        try:
            unchanged = self.path is None or _stamp(os.stat(self.path)) == self.stamp
        except OSError:
            unchanged = False
        if not unchanged:
            raise DataError(f"{self.name} changed while it was being read. Try again once it is written.")


def find_file(path: str, name: str) -> File:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DataError("Nothing is piped to standard input. Give a file name.")
        return _piped("standard input", sys.stdin.buffer.read())
    if os.path.isdir(path):
        raise DataError(f"{path} is a folder. Give a file, or a pattern such as {os.path.join(path, '*.csv')!r}.")
    try:
        with open(path, "rb") as stream:
            status = os.fstat(stream.fileno())
            if not stat.S_ISREG(status.st_mode):
                return _piped(name, stream.read())
            return File(name, os.path.abspath(path), b"", _stamp(status), stream.read(2) == _GZIP)
    except FileNotFoundError:
        raise DataError(f"File not found: {path}") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Can't read {path[:200]}: {getattr(error, 'strerror', error)}.") from None


def _piped(name: str, data: bytes) -> File:
    return File(name, None, data, (len(data),), data.startswith(_GZIP))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Without the file's number, which a network drive may change at any time."""
    return status.st_size, status.st_mtime_ns
