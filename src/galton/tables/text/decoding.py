"""From a file's bytes to blocks of whole lines in UTF-8."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import IO

import numpy as np

from galton.errors import DataError
from galton.tables.files import File
from galton.tables.options import Notes

_WIDE_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}
_BEYOND_ASCII = re.compile(rb"[A-Za-z]{0,12}+[^\x00-\x7f][^\r\n]*")
_END_MARK = b"\x1a"  # DOS ends a file so
_SAMPLE_LINES = 100
_MOST_LINES_IN_A_CELL = 1000


@dataclass(frozen=True)
class TextBlock:
    data: bytes  # ends with a line end
    first_line: int
    is_last: bool

    @cached_property
    def n_lines(self) -> int:
        return count_bytes(self.data, "\n")

    @property
    def lines(self) -> range:
        return range(self.first_line, self.first_line + self.n_lines)

    def starting_at(self, line: int) -> TextBlock:
        above = line - self.first_line
        return TextBlock(b"".join(self.data.split(b"\n", above)[above:]), line, self.is_last) if above > 0 else self


@dataclass
class Text:
    """A text file. Its encoding stays open for as long as it is plain ASCII."""

    file: File
    encoding: str | None
    notes: Notes
    guessed: bool = False  # whether the encoding may be wrong. UTF-8 and marks leave no doubt

    @property
    def plain_path(self) -> str | None:
        """Where the file lies, if its bytes can be used as they are."""
        return self.file.plain_path if self.encoding in (None, "utf-8") else None

    def settle_encoding(self) -> None:
        """Read as far as the first byte that is not ASCII."""
        if self.encoding is None:
            with self.file.open() as stream:
                plain = all(map(bytes.isascii, iter(lambda: stream.read(1 << 18), b"")))
            if not plain:
                next((block for block in self.blocks(1 << 20) if self.encoding), None)

    def has_end_mark(self) -> bool:
        with self.file.open() as stream:
            stream.seek(-1, io.SEEK_END)
            return stream.read() == _END_MARK

    def blocks(self, size: int) -> Iterator[TextBlock]:
        """Blocks of about `size` bytes that end outside quotes."""
        line = 1
        with self.file.open() as stream:
            try:
                for data, is_last in _cut(*self._readers(stream), size):
                    self.file.check_unchanged()
                    block = TextBlock(data if data.isascii() else self._utf8(data, line), line, is_last)
                    line += block.n_lines
                    yield block
            except UnicodeError:
                raise self.undecodable(f"at or after line {line}") from None

    def _readers(self, stream: IO[bytes]) -> tuple[Callable[[int], bytes], Callable[[], bytes]]:
        """`read` and `readline`, for bytes in which a line ends as in ASCII."""
        start = stream.read(1 << 16)
        stream.seek(0)
        marked = next((encoding for mark, encoding in _WIDE_MARKS.items() if start.startswith(mark)), None)
        if marked and not self.encoding:
            self.encoding = marked
            self.notes.add(f"Read the text as {marked.upper()} (to change: encoding=, --encoding).")
        if start.startswith(codecs.BOM_UTF8):
            self.encoding = self.encoding or "utf-8"
            stream.seek(3)
        if self._is_wide() or start.count(b"\r") > 2 * start.count(b"\n"):
            text = io.TextIOWrapper(stream, self.encoding if self._is_wide() else "latin-1")
            into = "utf-8" if self._is_wide() else "latin-1"
            return (lambda size: text.read(size).encode(into)), (lambda: text.readline().encode(into))
        return stream.read, stream.readline

    def _is_wide(self) -> bool:
        return self.encoding is not None and b"\0" in "\n".encode(self.encoding)

    def _utf8(self, data: bytes, line: int) -> bytes:
        if self._is_wide():
            return data
        self.encoding = self.encoding or self._guess(data)
        try:
            text = data.decode(self.encoding)
        except UnicodeDecodeError as error:
            line += data.count(b"\n", 0, error.start)
            raise self.undecodable(f"at line {line}") from None
        return data if self.encoding == "utf-8" else text.encode()

    def _guess(self, data: bytes) -> str:
        from bs4 import UnicodeDammit

        sample = b"\n".join(match[0] for match in islice(_BEYOND_ASCII.finditer(data), _SAMPLE_LINES))
        # GBK files are told by their common characters, or by long runs beyond ASCII, but may hold any.
        chinese = "gb18030" if _has_long_runs(sample) else "gb2312"
        guess = UnicodeDammit(b" " + sample, user_encodings=["utf-8", chinese, "cp1252", "gb18030", "latin-1"])
        encoding = codecs.lookup(guess.original_encoding or "utf-8").name.replace("gb2312", "gb18030")
        if encoding != "utf-8":
            self.guessed = True
            shown = (guess.unicode_markup or "").strip().partition("\n")[0][:20]
            self.notes.add(f"Read the text as {encoding}, as in {shown!r} (to change: encoding=, --encoding).")
        return encoding

    def undecodable(self, where: str) -> DataError:
        return DataError(
            f"{self.file.name} is not valid {self.encoding} {where}: it is damaged, or in another encoding. "
            "Name that with encoding= (--encoding)."
        )


def _has_long_runs(sample: bytes) -> bool:
    """Accented letters come alone or in pairs, and a Chinese word is several bytes."""
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    return 2 * sum(run for run in runs if run > 2) > sum(runs)


def one_guess(texts: Iterable[Text]) -> str | None:
    """The same bytes under two guesses would be two levels."""
    guesses = {text.encoding: text.file.name for text in texts if text.guessed}
    if len(guesses) > 1:
        found = " and ".join(f"{name} as {encoding}" for encoding, name in guesses.items())
        raise DataError(f"The files' encoding is unclear: galton read {found}. Name it with encoding= (--encoding).")
    return next(iter(guesses), None)


def _cut(read: Callable[[int], bytes], readline: Callable[[], bytes], size: int) -> Iterator[tuple[bytes, bool]]:
    """Blocks, and whether each is the last. That one is never tiny, so it holds the foot of the table."""
    data = _whole_rows(read(size), readline)
    while True:
        following = read(size)
        if len(following) < size:
            data = (data + following).rstrip(_END_MARK)
            yield data if data.endswith(b"\n") else data + b"\n", True
            return
        yield data, False
        data = _whole_rows(following, readline)


def _whole_rows(data: bytes, readline: Callable[[], bytes]) -> bytes:
    parts = [data, readline()]
    quotes = (count_bytes(data, '"') if b'"' in data else 0) + parts[1].count(b'"')
    while quotes % 2 and parts[-1] and len(parts) < _MOST_LINES_IN_A_CELL:  # a lone 5" never closes
        parts.append(readline())
        quotes += parts[-1].count(b'"')
    return b"".join(parts)


def count_bytes(data: bytes, character: str) -> int:
    """Ten times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
