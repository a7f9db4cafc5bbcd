"""The files that a path or a pattern means, and their bytes: unpacked, and the same each time they are read."""

from __future__ import annotations

import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from galton.errors import DataError
from galton.tables.compression import compression_of, unpacked, zip_members

_USUAL_COMPRESSION = 5
_IN_ARCHIVE = re.compile(r"(.+\.zip)[/\\](.+)", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    name: str
    path: str | None  # None for a pipe, which can be read only once and so is kept in `data`
    data: bytes
    stamp: tuple[int, ...]
    compression: str | None = None
    member: str = ""  # of a zip file

    @property
    def size(self) -> int:
        """Of the content; a guess if it is compressed."""
        return self.stamp[0] * (_USUAL_COMPRESSION if self.compression else 1)

    @property
    def plain_path(self) -> str | None:
        """Where a library can read the content for itself."""
        return None if self.compression else self.path

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        self.check_unchanged()
        try:
            with open(self.path, "rb") if self.path else io.BytesIO(self.data) as stream:
                packing = self.compression
                yield unpacked(stream, packing, self.member, self.name, self.stamp[0]) if packing else stream
        except OSError as error:
            self.check_unchanged()
            raise DataError(f"Can't read {self.name}: {error}.") from None
        except DataError:
            self.check_unchanged()
            raise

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


def find_files(patterns: list[str]) -> tuple[File, ...]:
    """A pattern may go on inside a zip file, as in survey.zip/wave*.csv."""
    places: list[tuple[str, str | None]] = []
    for pattern in map(os.path.expanduser, patterns):
        inside = _IN_ARCHIVE.fullmatch(pattern)
        if inside and os.path.isfile(inside[1]):
            places.append((inside[1], inside[2]))
        else:
            places += [(path, None) for path in _expand(pattern)]
    stored = ((_stored(path, path if len(places) > 1 else os.path.basename(path)), wanted) for path, wanted in places)
    return tuple(file for packed, wanted in stored for file in _contents(packed, wanted))


def _expand(pattern: str) -> list[str]:
    """Brackets are first taken as they stand, as in the folder Data [2024], and only then as a choice of letters."""
    if os.path.exists(pattern) or not set(pattern) & set("*?["):
        return [pattern]
    import glob

    folder = os.path.dirname(pattern)
    while folder != os.path.dirname(folder) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    rest = pattern[len(folder) :]
    for spelled in dict.fromkeys([rest.replace("[", "[[]"), rest]):
        found = glob.glob(glob.escape(folder) + spelled, recursive=True)
        # Excel keeps ~$book.xlsx beside a workbook that is open.
        if paths := sorted(p for p in found if not os.path.isdir(p) and not os.path.basename(p).startswith("~$")):
            return paths
    raise DataError(f"No file matches {pattern}")


def _stored(path: str, name: str) -> File:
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
            return File(name, os.path.abspath(path), b"", _stamp(status), compression_of(stream.read(10)))
    except FileNotFoundError:
        raise DataError(f"File not found: {path}") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Can't read {path[:200]}: {getattr(error, 'strerror', error)}.") from None


def _contents(file: File, wanted: str | None) -> list[File]:
    """The file itself, or the members of a zip file."""
    if file.compression != "zip" and wanted is None:
        return [file]
    from fnmatch import fnmatchcase

    plain = replace(file, compression=None)
    with plain.open() as stream:
        members = zip_members(stream)
    if members is None and wanted is None and not file.name.lower().endswith(".zip"):
        return [plain]
    if not members:
        raise DataError(f"{file.name} is an empty, damaged or truncated zip file.")
    if wanted is None and len(members) == 1:
        return [replace(file, member=members[0])]
    if chosen := [wanted] if wanted in members else sorted(m for m in members if fnmatchcase(m, wanted or "")):
        return [replace(file, name=f"{file.name}/{member}", member=member) for member in chosen]
    listed = ", ".join(map(repr, members[:10])) + ", …" * (len(members) > 10)
    example = f"{file.name}/{members[0]}"
    raise DataError(f"The zip file {file.name} holds {listed}. Name one, or a pattern, as in {example!r}.")


def _piped(name: str, data: bytes) -> File:
    return File(name, None, data, (len(data),), compression_of(data[:10]))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    """Without the file's number, which a network drive may change at any time."""
    return status.st_size, status.st_mtime_ns
