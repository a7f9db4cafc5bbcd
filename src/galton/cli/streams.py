"""Standard output and error, which may be redirected, full or closed."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO


class _Closed(io.RawIOBase):
    """Takes what can't be printed, so that a command still writes its files."""

    was_written = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.was_written = True
        return len(data)


@contextmanager
def standard_streams() -> Iterator[None]:
    """Raises OSError if anything that was printed is lost."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that lacks a character still gets the result
            if not stream.isatty():  # the same bytes on every system
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    closed = _Closed()
    with redirect_stdout(sys.stdout or io.TextIOWrapper(io.BufferedWriter(closed), "utf-8", "replace")) as stream:
        try:
            yield
        finally:
            try:
                stream.flush()
            except OSError:
                abandon(stream)
                raise
    if closed.was_written:
        raise OSError(errno.EBADF, "standard output is closed")


def abandon(stream: TextIO) -> None:
    """Python would try again to flush it at exit, and complain."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
