"""How the lines of a text file split into cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from galton.errors import DataError
from galton.tables.cells.cells import meanings
from galton.tables.text.outline import Rows

_SAMPLE_LINES = 40
_QUOTED = re.compile(r'(?<![^\s,;|])"[^"]*(?:""[^"]*)*"')
_WIDE_GAP = re.compile(r"\s{2,}|\t")


@dataclass(frozen=True)
class Dialect:
    """`separator` is " " for runs of spaces and tabs, "  " for runs of two or more, and "" for a single column."""

    separator: str

    @property
    def is_spaces(self) -> bool:
        return self.separator in (" ", "  ")

    @property
    def delimiter(self) -> str:
        """What stands between two cells of `regular` text."""
        return {"": "\x1f", "  ": "\t"}.get(self.separator, self.separator)

    def regular(self, data: bytes) -> bytes:
        """The same lines, with exactly one delimiter between cells."""
        if not self.is_spaces:
            return data
        if self.separator == "  ":
            return re.sub(rb"[ \t]{2,}", b"\t", re.sub(rb"(?m)^[ \t]+|[ \t\r]+$", b"", data))
        text = np.frombuffer(data.replace(b"\t", b" ").replace(b"\r\n", b"\n"), np.uint8)
        repeated = text == ord(" ")
        repeated[1:] &= repeated[:-1] | (text[:-1] == ord("\n"))
        return text[~repeated].tobytes().replace(b" \n", b"\n")

    def rows(self, data: bytes, first_line: int, name: str, strict: bool = True, limit: int | None = None) -> Rows:
        """However they are quoted and padded."""
        text = self.regular(data).decode()
        if '" ' in text and self.delimiter != " ":
            text = re.sub(rf'(?m)" +(?={re.escape(self.delimiter)}|\r?$)', '"', text)
        lines = io.StringIO(text, newline=None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=self.delimiter != " ", strict=strict)
        rows, line = {}, first_line
        try:
            for cells in islice(reader, limit):
                rows[line] = cells
                line = first_line + reader.line_num
        except csv.Error as error:
            shown = io.StringIO(text, newline=None).readlines()[line - first_line].strip()[:60]
            cause = "a quote that never closes, so the file may be truncated"
            if "expected" in str(error) and "end of data" not in str(error):
                cause = "a misplaced quote"
            raise DataError(f"Line {line} of {name} has {cause}: {shown!r}.") from None
        return rows


def sniff(head: str, known: Sequence[str]) -> Dialect:
    """The choice among the separators that could make a table of these lines."""
    unquoted = _QUOTED.sub("q", head) if '"' in head else head
    lines = [line.strip(" ") for line in unquoted.splitlines() if line.strip()]
    if declared := re.match(r'"?sep=(.)"?\s', head, re.IGNORECASE):  # Excel's own hint
        return Dialect(declared[1])
    if not lines or (len(known) == 1 and lines[0].casefold() == known[0].casefold()):
        return Dialect("")
    lines = [line for line in lines if not line.startswith("#")] or lines
    body = lines[len(lines) // 3 :][:_SAMPLE_LINES]  # below any titles
    candidates = [mark for mark in ",;\t|" if 2 * sum(mark in line for line in body) >= len(body)]
    if not any("\t" in line.strip() for line in lines) and candidates != ["\t"]:
        candidates = [mark for mark in candidates if mark != "\t"]  # tabs that only pad
    if candidates == [","] and _commas_are_in_numbers(lines[0], body):
        candidates = []
    if candidates == ["\t"] and not _same({line.count("\t") for line in body}) and _same(_widths(body)):
        candidates = []  # tabs that only align
    if candidates == ["\t"] and _same(_widths([lines[0], *body])) and all(map(_has_spaced_numbers, body)):
        candidates = []  # a tab among spaces
    if len(candidates) > 1:
        from clevercsv import Detector

        choice = Detector().detect("\n".join(lines[:_SAMPLE_LINES]) + "\n", delimiters=candidates)
        return Dialect(choice.delimiter if choice and choice.delimiter else candidates[-1])
    return Dialect(candidates[0]) if candidates else _spaces(lines, body)


def _spaces(lines: list[str], body: list[str]) -> Dialect:
    if 2 * sum(len(line.split()) > 1 for line in body) < len(body) or set(meanings(body)) == {"date"}:
        return Dialect("")
    wide = {len(_WIDE_GAP.split(line.strip())) for line in body}
    if _same(wide) and wide != {1}:
        # Aligned columns, whose names or cells may hold single spaces.
        if any({len(_WIDE_GAP.split(line.strip()))} == wide != _widths([line]) for line in lines[:1000]):
            return Dialect("  ")
    elif "number" not in meanings(" ".join(body).split()) and not _same(_widths(lines)):
        return Dialect("")
    return Dialect(" ")


def _commas_are_in_numbers(first: str, body: list[str]) -> bool:
    """As in `1,5 2,5`, or in a single column under its name."""
    if "," in first and len(first.split()) == 1:
        return False
    words = [word for word in " ".join(body if ", " in first else [first, *body]).split() if "," in word]
    spaced = min(_widths(body)) > 1
    return set(meanings(words)) == {"number"} and (spaced or (meanings([first]) == ["word"] and " " not in first))


def _has_spaced_numbers(line: str) -> bool:
    """Whether several numbers stand between two tabs."""
    fields = (field for field in line.split("\t") if " " in field.strip())
    return any(meanings([field]) == ["word"] and meanings(field.split()).count("number") > 1 for field in fields)


def _widths(lines: list[str]) -> set[int]:
    return {len(line.split()) for line in lines}


def _same(counts: set[int]) -> bool:
    return len(counts) == 1
