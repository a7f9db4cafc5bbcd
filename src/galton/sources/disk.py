"""A store on disk, for a Local source; and arrays that lie on disk.

Its files have no name: nobody else can open them, and the system frees them however the process ends.
"""

from __future__ import annotations

import io
import math
import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.linalg.layout import Layout

_SMALLEST_FILE = 1 << 26
_ALIGNMENT = 64


def cache_folder() -> str:
    """/tmp is often held in memory, and /var/tmp is not."""
    chosen = any(os.environ.get(name) for name in ("TMPDIR", "TEMP", "TMP"))
    usual = tempfile.gettempdir()
    return "/var/tmp" if usual == "/tmp" and not chosen and os.access("/var/tmp", os.W_OK) else usual


@contextmanager
def _writing(folder: str, written: int = 0) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        after = f" after {written / 1e6:,.0f} MB" * bool(written)
        raise DataError(
            f"Can't cache the data in {folder}{after}: {error.strerror}. Free some space, set TMPDIR to a folder on a "
            "larger disk, or raise memory= (--memory)."
        ) from None


class _File:
    """Closed when the last record in it is dropped."""

    def __init__(self, folder: str) -> None:
        self.stream = tempfile.TemporaryFile(buffering=0, prefix="galton-", dir=folder)  # noqa: SIM115
        self.close = weakref.finalize(self, self.stream.close)
        self.end, self.owner, self.lock = 0, os.getpid(), threading.Lock()

    def write(self, data: memoryview, at: int) -> None:
        while data:
            if hasattr(os, "pwrite"):
                count = os.pwrite(self.stream.fileno(), data, at)
            else:
                with self.lock:
                    self.stream.seek(at)
                    count = self.stream.write(data)
            data, at = data[count:], at + count

    def read(self, into: memoryview, at: int) -> None:
        while into:
            if hasattr(os, "preadv"):  # which has no position for threads and forks to share
                count = os.preadv(self.stream.fileno(), [into], at)
            else:
                with self.lock:
                    self.stream.seek(at)
                    count = self.stream.readinto(into)
            if not count:
                raise OSError("it ends early")
            into, at = into[count:], at + count

    def append(self, values: np.ndarray) -> None:
        self.write(np.ravel(values).view(np.uint8).data, self.end)
        self.end += values.nbytes

    def as_array(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """It keeps the file for as long as it lives."""
        return np.ndarray(shape, dtype, mmap.mmap(self.stream.fileno(), self.end) if self.end else None)


def mapped_empty(shape: tuple[int, ...]) -> np.ndarray:
    """Its space is written first, since a full disk would otherwise kill the process when a page is touched."""
    with _writing(folder := cache_folder()):
        file, size, zeros = _File(folder), math.prod(shape), np.zeros(1 << 17)
        for first in range(0, size, len(zeros)):
            file.append(zeros[: size - first])
        return file.as_array(shape, zeros.dtype)


def mapped(pieces: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each piece has some rows of every array."""
    files, likes, lengths, folder = list[_File](), list[np.ndarray](), np.zeros(1, int), cache_folder()
    for piece in pieces:
        with _writing(folder, sum(file.end for file in files)):
            if not files:
                files, likes = [_File(folder) for _ in piece], [values[:0].copy() for values in piece]
            for file, values, like in zip(files, piece, likes, strict=True):
                file.append(values.astype(like.dtype, copy=False))
        lengths = lengths + list(map(len, piece))
    with _writing(folder):
        return [
            file.as_array((length, *like.shape[1:]), like.dtype)
            for file, length, like in zip(files, lengths, likes, strict=True)
        ]


@dataclass(frozen=True, slots=True)
class _Record:
    """One item: its pickle, and then the memory of each of its arrays."""

    file: _File
    start: int
    sizes: tuple[int, ...]
    layouts: list[Layout]  # may be large, and all blocks share them, so they stay in memory

    def load(self) -> Any:
        *places, end = _places(self.sizes)
        data = np.empty(end, np.uint8).data
        try:
            self.file.read(data, self.start)
        except OSError as error:
            raise DataError(f"Can't read the fit's cache on disk: {error.strerror or error}.") from None
        head, *buffers = (data[at : at + size] for at, size in zip(places, self.sizes, strict=True))
        return _Unpickler(head, buffers, self.layouts).load()


def _places(sizes: Iterable[int]) -> list[int]:
    return list(accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0))


class _Pickler(pickle.Pickler):
    def __init__(self) -> None:
        self.head, self.buffers, self.layouts = io.BytesIO(), list[pickle.PickleBuffer](), list[Layout]()
        super().__init__(self.head, protocol=5, buffer_callback=self.buffers.append)

    def persistent_id(self, value: object) -> int | None:
        if type(value) is not Layout:
            return None
        self.layouts.append(value)
        return len(self.layouts) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, head: memoryview, buffers: list[memoryview], layouts: list[Layout]) -> None:
        super().__init__(io.BytesIO(head), buffers=buffers)
        self.layouts = layouts

    def persistent_load(self, position: int) -> Layout:
        return self.layouts[position]


@dataclass(frozen=True, slots=True)
class _Stored:
    records: list[_Record]

    def __iter__(self) -> Iterator[Any]:
        return (record.load() for record in self.records)


class Disk:
    def __init__(self) -> None:
        self.folder, self.written = cache_folder(), 0
        self._files: weakref.WeakSet[_File] = weakref.WeakSet()
        self._open: _File | None = None
        self._lock = threading.Lock()

    def store(self, items: Iterable[Any]) -> Iterable[Any]:
        return _Stored([self._record(item) for item in items])

    def close(self) -> None:
        for file in list(self._files):
            file.close()

    def _record(self, item: object) -> _Record:
        pickler = _Pickler()
        pickler.dump(item)
        parts = [memoryview(pickler.head.getvalue()), *(buffer.raw() for buffer in pickler.buffers)]
        *places, size = _places(map(len, parts))
        parts.append(memoryview(b"\0"))  # so that the file reaches the record's end, even if its last array is empty
        with _writing(self.folder, self.written):
            file, start = self._reserve(size + _ALIGNMENT)
            for part, at in zip(parts, [*places, size], strict=True):
                file.write(part, start + at)
        return _Record(file, start, tuple(map(len, parts[:-1])), pickler.layouts)

    def _reserve(self, size: int) -> tuple[_File, int]:
        """Several files, so that a dropped cache gives its space back; and ever larger, so that they stay few."""
        with self._lock:
            file = self._open
            if file is None or file.end > max(_SMALLEST_FILE, self.written // 8) or file.owner != os.getpid():
                file = self._open = _File(self.folder)
                self._files.add(file)
            file.end, self.written = file.end + size, self.written + size
            return file, file.end - size
