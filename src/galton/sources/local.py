"""A source on this machine, whose passes run on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic

from galton.linalg.threads import reduce_on_threads
from galton.sources.source import Source, T, U, add, fold

Store = Callable[[Iterable[Any]], Iterable[Any]]  # keeps one part's items, to be read again and again


@dataclass(slots=True)
class _Transformed(Generic[T, U]):
    function: Callable[[Iterable[T]], Iterable[U]]
    part: Iterable[T]

    def __iter__(self) -> Iterator[U]:
        return iter(self.function(self.part))


class Local(Source[T]):
    """`store` decides where `cache` keeps things: `list` is memory, and `Disk.store` is a temporary folder."""

    def __init__(self, parts: Sequence[Iterable[T]], threads: int = 1, store: Store = list) -> None:
        self.parts, self.threads, self.store = parts, threads, store
        self.in_memory = store is list

    def transform(self, function: Callable[[Iterable[T]], Iterable[U]]) -> Local[U]:
        return Local([_Transformed(function, part) for part in self.parts], self.threads, self.store)

    def in_at_most(self, n_parts: int) -> Local[T]:
        size = -(-len(self.parts) // n_parts)
        groups = (self.parts[first : first + size] for first in range(0, len(self.parts), size))
        return Local([_Transformed(chain.from_iterable, group) for group in groups], self.threads, self.store)

    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        if len(self.parts) == 1:
            return fold(self.parts[0], summarise, merge)
        return reduce_on_threads(lambda part: fold(part, summarise, merge), merge, self.parts, self.threads)

    def cache(self) -> Local[T]:
        stored = Local([[part] for part in self.parts], self.threads).gather(self.store)
        return Local(stored, self.threads, self.store)

    def shuffle(self, deal: Callable[[T], Iterable[tuple[int, U]]], n_parts: int) -> Local[list[U]]:
        piles: list[list[Iterable[U]]] = [[] for _ in range(n_parts)]
        for number, stored in self.reduce(lambda item: [(at, self.store([piece])) for at, piece in deal(item)]):
            piles[number].append(stored)
        parts = [[pile] for pile in piles if pile]
        return Local(parts, self.threads, self.store).transform(lambda part: ([*chain(*pile)] for pile in part))

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.parts)


def in_memory(items: Sequence[T], threads: int = 1, per_part: int = 1) -> Local[T]:
    return Local([items[first : first + per_part] for first in range(0, len(items), per_part)], threads)
