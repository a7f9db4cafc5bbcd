"""The rows of a block of delimited text, counted at the speed of memory.

Polars fills a short row with nulls, and overlooks a long one when it reads only some columns. So the fields of every
row are counted here, on masks of one bit per byte.
"""

from __future__ import annotations

import numpy as np

_CACHED_BYTES = 1 << 17
_IRREGULAR = b"", np.empty(0, int)
_NEWLINE, _QUOTE = ord("\n"), ord('"')
_IS_ALNUM = np.array([bytes([code]).isalnum() for code in range(256)])
_ONE, _TOP = np.uint64(1), np.uint64(63)


def regular_rows(data: bytes, delimiter: str, width: int) -> tuple[bytes, np.ndarray]:
    """The block without its blank rows, and the line of each row in it, counted from 0.

    No rows if one is of another width, or if a quote stands anywhere but around a cell.
    """
    if not data:
        return _IRREGULAR
    text = np.frombuffer(data, np.uint8)
    is_newline = text == _NEWLINE
    ends = np.flatnonzero(is_newline)
    lines = np.arange(len(ends))
    separators = _bits(text == ord(delimiter))
    if b'"' in data:
        quoted = _quoted(text, separators | _bits(is_newline))
        if quoted is None:
            return _IRREGULAR
        separators &= ~quoted
        outside = (quoted[ends >> 6] >> (ends & 63).astype(np.uint64)) & _ONE == 0
        ends, lines = ends[outside], np.append(0, lines[outside][:-1] + 1)
    fits = np.diff(_count_before(separators, ends), prepend=0) == width - 1
    blank = _blank(data, ends, delimiter) if width > 1 else np.zeros(len(ends), bool)
    if not (fits | blank).all():
        return _IRREGULAR
    if blank.any():
        return text[np.repeat(~blank, np.diff(ends, prepend=-1))].tobytes(), lines[~blank]
    return data, lines


def padded_fields(data: bytes, delimiter: str) -> set[int]:
    """The positions of the fields of these rows in which a cell starts as 007 does."""
    text = np.frombuffer(b"\n" + data, np.uint8)
    cuts = range(0, len(text), _CACHED_BYTES)
    zeros = np.concatenate([at + _leading_zeros(text[at : at + _CACHED_BYTES + 2], delimiter) for at in cuts])
    # Not as in 1e+05, or a date and 05:00.
    zeros = zeros[(text[zeros - 1] == ord(delimiter)) | (text[zeros - 1] < ord(" ")) | ~_IS_ALNUM[text[zeros - 2]]]
    if not len(zeros):
        return set()
    separators, newlines = _bits(text == ord(delimiter)), _bits(text == _NEWLINE)
    if b'"' in data and (quoted := _quoted(text, separators | newlines)) is not None:
        separators, newlines = separators & ~quoted, newlines & ~quoted
    starts = np.flatnonzero(np.unpackbits(newlines.view(np.uint8), bitorder="little").view(bool))
    fields = _count_before(separators, zeros) - _count_before(separators, starts[np.searchsorted(starts, zeros) - 1])
    return set(np.flatnonzero(np.bincount(fields)).tolist())


def _leading_zeros(text: np.ndarray, delimiter: str) -> np.ndarray:
    """Where a 0 and a digit follow a delimiter, a line end, a space or a quote."""
    found = text[:-2] <= ord(delimiter) if delimiter == "," else (text[:-2] <= _QUOTE) | (text[:-2] == ord(delimiter))
    found &= text[1:-1] == ord("0")
    found &= text[2:] >= ord("0")
    zeros = found.nonzero()[0] + 1
    return zeros[text[zeros + 1] <= ord("9")]


def _bits(mask: np.ndarray) -> np.ndarray:
    """Bit i of word w stands for byte 64 w + i."""
    packed = np.packbits(mask, bitorder="little")
    return np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")


def _quoted(text: np.ndarray, boundaries: np.ndarray) -> np.ndarray | None:
    """The bytes from each opening quote up to its closing one."""
    quotes = _bits(text == _QUOTE)
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):  # a running parity within each word, then across words
        inside ^= inside << np.uint64(shift)
    odd = np.bitwise_xor.accumulate(inside >> _TOP)
    inside[1:] ^= -odd[:-1]
    edges = boundaries | quotes | _bits(text == ord("\r"))
    after_edge = edges << _ONE | np.append(_ONE, edges[:-1] >> _TOP)
    before_edge = edges >> _ONE | np.append(edges[1:] << _TOP, np.uint64(0))
    misplaced = quotes & ((inside & ~after_edge) | (~inside & ~before_edge))
    return None if odd[-1] or misplaced.any() else inside


def _count_before(bits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    words = positions >> 6
    through_word = np.cumsum(np.bitwise_count(bits), dtype=np.int32)[words]
    return through_word - np.bitwise_count(bits[words] >> (positions & 63).astype(np.uint64))


def _blank(data: bytes, ends: np.ndarray, delimiter: str) -> np.ndarray:
    filler = b' \t\r\n"' + delimiter.encode()
    is_filler = np.zeros(256, bool)
    is_filler[list(filler)] = True
    text, starts = np.frombuffer(data, np.uint8), np.append(0, ends[:-1] + 1)
    suspects = np.flatnonzero(is_filler[text[starts]])
    for inward in (1, 2, 3):  # a look at both ends clears nearly every row
        first, last = starts[suspects], ends[suspects]
        left, right = text[np.minimum(first + inward, last)], text[np.maximum(last - inward, first)]
        suspects = suspects[is_filler[left] & is_filler[right]]
    blank = np.zeros(len(ends), bool)
    spans = zip(starts[suspects].tolist(), ends[suspects].tolist(), strict=True)
    blank[suspects] = [not data[start:end].strip(filler) for start, end in spans]
    return blank
