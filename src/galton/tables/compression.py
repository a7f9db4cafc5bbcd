"""gzip, bz2, xz and zip files, unpacked as they are read."""

from __future__ import annotations

import io
import re
from importlib import import_module
from typing import IO, Any

from galton.errors import DataError

MAX_RATIO = 1000
ALWAYS_ALLOWED = 100_000_000  # bytes
_SUSPECT_RATIO = 200  # in any one stretch of a file
_STEP = 1 << 22
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_OFFICE_PARTS = ("[content_types].xml", "mimetype", "xl/workbook.xml")


def compression_of(start: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), None)


def zip_members(stream: IO[bytes]) -> list[str] | None:
    """Without what a system adds. None for a workbook, which is a zip file too, or for what may be a damaged one."""
    import zipfile

    try:
        names = zipfile.ZipFile(stream).namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None
    if any(name.lower() in _OFFICE_PARTS for name in names):
        return None
    return [name for name in names if not re.search(r"(^|/)(\.[^./]|__MACOSX/|~\$|Thumbs\.db$)|/$", name)]


def unpacked(stream: IO[bytes], compression: str, member: str, name: str, packed_size: int) -> IO[bytes]:
    return io.BufferedReader(_Unpacked(stream, compression, member, name, packed_size), 1 << 16)


class _Unpacked(io.RawIOBase):
    """Stops at a file that was made to fill the memory, and names damage in one way for every format."""

    def __init__(self, stream: IO[bytes], compression: str, member: str, name: str, packed_size: int) -> None:
        self.compression, self.name, self.limit = compression, name, max(MAX_RATIO * packed_size, ALWAYS_ALLOWED)
        self.packed, self.place, self.allowance, self.measured = stream, 0, 0, False
        if compression == "zip":
            self.content = self._checked(lambda: import_module("zipfile").ZipFile(stream).open(member))
        else:
            self.content = import_module("lzma" if compression == "xz" else compression).open(stream)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._checked(self.content.seek, offset, whence))

    def tell(self) -> int:
        return int(self.content.tell())

    def readinto(self, buffer: Any) -> int:
        size = int(self._checked(self.content.readinto, memoryview(buffer)[:_STEP]))
        if (place := self.packed.tell()) != self.place:
            self.place, self.allowance = place, _SUSPECT_RATIO * max(place - self.place, 4096)
        self.allowance -= size
        if self.allowance < 0 and not self.measured:
            self._measure()
        return size

    def _measure(self) -> None:
        """Unpack the rest for its size alone, which is far quicker than parsing up to the limit."""
        resume, self.measured = self.tell(), True
        while self._checked(self.content.read, _STEP):
            if self.tell() > self.limit:
                raise DataError(
                    f"{self.name} unpacks to over {MAX_RATIO:,} times its size, which is the limit. "
                    "If it is really a table, unpack it first."
                )
        self.seek(resume)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_STEP), b""))

    def _checked(self, action: Any, *arguments: object) -> Any:
        try:
            return action(*arguments)
        except MemoryError:
            raise
        except RuntimeError:  # zipfile's, for a password or a method that it lacks
            raise DataError(
                f"{self.name} is locked by a password, or zipped by a method that galton lacks. Unpack it first."
            ) from None
        except Exception:  # each format has errors of its own, with no common base
            raise DataError(f"{self.name} is a damaged or truncated {self.compression} file.") from None
