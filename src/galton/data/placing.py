"""Where a table's rows go: memory if they fit the budget, and else disk; or Dask's workers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain

from galton import plan
from galton.formula.functions import function_name, settings
from galton.formula.syntax import Call, Node
from galton.formula.terms import Formula
from galton.plan import part_rows
from galton.present.progress import progress
from galton.sources.budget import budget
from galton.sources.cluster import Cluster, current_client
from galton.sources.disk import Disk
from galton.sources.local import Local, in_memory
from galton.sources.source import Source, T, U, add
from galton.tables import Chunk, ReadOptions, Role, Table
from galton.tables.cells.planning import Plan, Tallies, tally
from galton.tables.combining import Combined
from galton.tables.frames.partitioned import Partitioned
from galton.tables.input import Input, Piece
from galton.tables.options import Notes
from galton.tables.threads import available_threads

Roles = Mapping[str, Role]
Place = tuple[int, int]  # a part, and a piece within it


def fits(table: Table, roles: Roles, memory: int, formula: Formula | None = None) -> bool:
    """Whether the columns can be held, and with them the design that a formula makes of them."""
    cells = 0.0 if formula is None else 3 + sum(math.prod(map(_width, term)) for term in set(formula.all_terms))
    return table.estimated_bytes(roles) + 10 * cells * table.estimated_rows() <= memory


def _width(variable: Node) -> float:
    """A bound on the values that a variable stores in each row. A factor stores one, whatever its levels."""
    if not isinstance(variable, Call) or function_name(variable) not in ("bs", "ns", "poly"):
        return 1
    positional, keywords = settings(variable)
    sizes = (len(v) if isinstance(v, list) else v for v in (*positional, *keywords.values()))
    return 3 + max((min(size, 1000) for size in sizes if isinstance(size, int | float)), default=0)


def threaded(whole: Chunk, threads: int) -> Local[Chunk]:
    return in_memory(list(whole.split(part_rows(whole.n_rows, len(whole.columns)))), threads)


def on_disk(table: Table, roles: Roles, memory: int, threads: int, resources: ExitStack) -> Source[Chunk]:
    """Parsed once, into a cache that `resources` removes. A frame stays where it is, and only its design is cached."""
    disk, size = Disk(), plan.piece_bytes(memory)
    resources.callback(disk.close)
    if not table.estimated_bytes(roles):
        parts = [[chunk] for chunk in table.read(roles).split(size // (24 * len(roles)) + 1)]
        return _Watched(Local(parts, threads, disk.store), len(parts))

    def read(roles: Roles) -> Source[_Parsed]:
        parts: list[Iterable[_Parsed]] = []
        with progress("Reading", unit="rows") as advance:
            for piece in table.pieces(roles, size):
                parts.append(disk.store([_Parsed(piece, (len(parts), 0), Notes())]))
                advance(piece.chunk.n_rows)
        return _Watched(Local(parts, threads, disk.store), len(parts))

    return _converted(read, roles, table)


def on_cluster(table: Table, roles: Roles, client: object) -> Source[Chunk]:
    """Each partition of a Dask frame, or each file, is read by a worker and stays there."""
    from dask import delayed

    source = table.source
    if isinstance(source, Partitioned):
        parts = source.partitions(list(roles))
    else:
        parts = [delayed(part, traverse=False) for part in (source.parts if isinstance(source, Combined) else [source])]
    numbered = [delayed(_with_number)(at, part) for at, part in enumerate(parts)]
    options = table.options
    return _converted(lambda roles: Cluster(numbered, client, (partial(_parse, roles, options),)).cache(), roles, table)


def read_once(table: Table, roles: Roles, memory: object) -> Source[Chunk]:
    """New data, for a single pass. Files beyond the budget are read as the pass goes, and nothing is cached."""
    if isinstance(table.source, Partitioned):
        return on_cluster(table, roles, current_client())
    if fits(table, roles, allowed := budget(memory)):
        return threaded(table.read(roles), available_threads())
    return Local([[table]]).transform(lambda _: _read_as_it_goes(table, roles, plan.piece_bytes(allowed)))


def _read_as_it_goes(table: Table, roles: Roles, size: int) -> Iterator[Chunk]:
    with progress("Reading", unit="rows") as advance:
        for chunk in table.chunks(roles, size):
            yield chunk
            advance(chunk.n_rows)


@dataclass(frozen=True)
class _Parsed:
    piece: Piece
    place: Place
    notes: Notes  # made on a worker, where the table's own can't be reached


def _with_number(number: int, source: Input) -> tuple[int, Input]:
    return number, source


def _parse(roles: Roles, options: ReadOptions, part: tuple[int, Input]) -> Iterator[_Parsed]:
    number, source = part
    notes = source.text.notes if hasattr(source, "text") else Notes()
    for at, piece in enumerate(Table(source, options, notes).pieces(roles, None)):
        yield _Parsed(piece, (number, at), notes)


def _converted(read: Callable[[Roles], Source[_Parsed]], roles: Roles, table: Table) -> Source[Chunk]:
    """Decide each column's type from all of its pieces, as a table that is read whole does."""
    parsed = read(roles)
    tallies, found = parsed.reduce(
        lambda item: (tally(roles, [item.piece]), [(item.place, item.piece.chunk.n_rows, item.notes)]), _merge_tallies
    )
    table.notes.add(*(note for _, _, notes in found for note in notes))
    plan = Plan.of(tallies, table.options, table.notes)
    if plan.roles != roles:
        parsed = read(plan.roles)
        found = parsed.gather(lambda item: (item.place, item.piece.chunk.n_rows, item.notes))
    places, sizes, _ = zip(*found, strict=True)
    converted = parsed.map(partial(_convert, plan, dict(zip(places, accumulate(sizes, initial=0), strict=False))))
    if any(tallies[name].has_cells and reading.into != "text" for name, reading in plan.readings.items()):
        converted = converted.cache()  # making numbers of text is too slow to repeat
        table.notes.add(*chain.from_iterable(converted.gather(lambda pair: pair[1])))
    return converted.map(lambda pair: pair[0])


def _merge_tallies(left: tuple[Tallies, list[T]], right: tuple[Tallies, list[T]]) -> tuple[Tallies, list[T]]:
    for name, earlier in left[0].items():
        earlier.merge(right[0][name])
    return left[0], add(left[1], right[1])


def _convert(plan: Plan, starts: Mapping[Place, int], item: _Parsed) -> tuple[Chunk, Notes]:
    notes = Notes()
    return plan.convert(item.piece, notes).starting_at(starts[item.place]), notes


@dataclass(frozen=True, eq=False)
class _Watched(Source[T]):
    """A source whose slow passes show their progress."""

    source: Source[T]
    n_parts: int

    def transform(self, function: Callable[[Iterable[T]], Iterable[U]]) -> Source[U]:
        return _Watched(self.source.transform(function), self.n_parts)

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        with progress("Passing over the data", self.n_parts, "parts") as advance:
            return self.source.transform(partial(_then, advance)).reduce(summarise, merge)

    def cache(self) -> Source[T]:
        with progress("Encoding", self.n_parts, "parts") as advance:
            return _Watched(self.source.transform(partial(_then, advance)).cache(), self.n_parts)

    def shuffle(self, deal: Callable[[T], Iterable[tuple[int, U]]], n_parts: int) -> Source[list[U]]:
        with progress("Regrouping", self.n_parts, "parts") as advance:
            return _Watched(self.source.transform(partial(_then, advance)).shuffle(deal, n_parts), n_parts)

    def __iter__(self) -> Iterator[T]:
        return iter(self.source)


def _then(advance: Callable[[], None], items: Iterable[T]) -> Iterator[T]:
    yield from items
    advance()
