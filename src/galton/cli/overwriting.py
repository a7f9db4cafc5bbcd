"""No output may land on an input or on another output, however either is spelled."""

import glob
import os
import unicodedata
from collections.abc import Iterator

from galton.errors import DataError


def require_separate(inputs: list[str], outputs: list[str | None]) -> None:
    """Checked before any work is done, as is the folder of each output."""
    taken = [(path, "an input") for pattern in inputs for path in _files(pattern)] if any(outputs) else []
    for given in filter(None, outputs):
        path = os.path.expanduser(given)
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise DataError(f"Can't write {given}: there is no folder {folder}.")
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device is written to, and not replaced
            continue
        for other, role in taken:
            if _same_file(path, other):
                raise DataError(f"{given} is {role} too, and would be overwritten. Choose another name.")
        taken.append((path, "another output"))


def _files(pattern: str) -> Iterator[str | int]:
    """What the reader will open: paths, or the descriptor of standard input."""
    path = os.path.expanduser(pattern)
    yield 0 if path == "-" else path
    if not os.path.exists(path):
        yield from glob.glob(path, recursive=True)


def _same_file(path: str, other: str | int) -> bool:
    names = [os.path.normcase(os.path.realpath(file)) for file in (path, other) if isinstance(file, str)]
    if len(names) > len(set(names)):
        return True
    try:
        first, second, again = os.stat(path), os.stat(other), os.stat(path)
    except OSError:
        return False
    if (first.st_size, first.st_mtime_ns) != (second.st_size, second.st_mtime_ns):
        return False
    if first.st_ino and first.st_ino == again.st_ino:
        return os.path.samestat(first, second)
    # A network drive may number every file 0, or anew each time, and may ignore the case of a name.
    return len({unicodedata.normalize("NFC", os.path.basename(name)).casefold() for name in names}) == 1
