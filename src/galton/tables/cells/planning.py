"""The decisions that need the whole table: tallied piece by piece, wherever the pieces are, and then applied."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import Cells, file_cells, meaning
from galton.tables.cells.conversion import Converter
from galton.tables.cells.reading import Reading, Rules
from galton.tables.cells.tally import Tally
from galton.tables.columns import Chunk, Column, Numbers, Role
from galton.tables.input import Piece
from galton.tables.options import Notes, ReadOptions

Tallies = dict[str, Tally]


def tally(roles: Mapping[str, Role], pieces: Iterable[Piece]) -> Tallies:
    tallies = {name: Tally(name, role) for name, role in roles.items()}
    for piece in pieces:
        for name, found in tallies.items():
            found.add(piece.chunk.columns[name])
    return tallies


def undecided(roles: Mapping[str, Role], pieces: Sequence[Piece]) -> dict[str, Role]:
    """All but the numbers and categoricals that came in one piece, and already suit their roles."""

    def is_decided(column: Column, role: Role) -> bool:
        if isinstance(column, Numbers):
            return role != "date" or column.kind == "date"
        return not isinstance(column, Cells) and role not in ("number", "date")

    return {n: role for n, role in roles.items() if len(pieces) > 1 or not is_decided(pieces[0].chunk.columns[n], role)}


@dataclass(frozen=True)
class Plan:
    roles: dict[str, Role]  # to ask of the source
    readings: dict[str, Reading]
    voted_decimal: str | None
    options: ReadOptions

    @staticmethod
    def of(tallies: Tallies, options: ReadOptions, notes: Notes) -> Plan:
        readings = {name: Rules(found, options, notes).reading() for name, found in tallies.items()}
        # Numbers in what turns out to be a text column must be read again, as they are written.
        roles: dict[str, Role] = {
            name: "text" if readings[name].into == "text" and found.has_numbers else found.role
            for name, found in tallies.items()
        }
        votes: Counter[str] = Counter()
        for name, found in tallies.items():
            if readings[name].into != "text":
                votes += found.votes
        return Plan(roles, readings, numerals.elect_decimal(votes), options)

    def convert(self, piece: Piece, notes: Notes) -> Chunk:
        converter = Converter(piece, self.options, notes, self.voted_decimal)
        columns = {name: converter.convert(name, reading) for name, reading in self.readings.items()}
        return replace(piece.chunk, columns=piece.chunk.columns | columns)


def are_plain_words(distinct: list[str], options: ReadOptions) -> bool:
    """Whether a column of a text file that holds just these cells is read as it is written, whatever their counts."""
    cells, notes = file_cells(np.arange(len(distinct)), distinct), Notes()
    if list(cells.levels) != distinct or set(map(meaning, cells.by_shape)) != {"word"}:
        return False
    found = Tally("", "auto")
    found.add(cells)
    try:
        return Rules(found, options, notes).reading() == Reading("text") and not notes
    except DataError:
        return False
