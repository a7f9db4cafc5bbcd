"""What every source offers."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")


def add(left: Any, right: Any) -> Any:
    """The usual merge: sum two summaries, field by field if they are tuples. It may reuse `left`."""
    if isinstance(left, tuple):
        return tuple(map(add, left, right))
    if isinstance(left, np.ndarray) and (left.dtype != right.dtype or not left.flags.writeable):
        return left + right  # np.bincount gives integers for an empty block
    return None if left is None else operator.iadd(left, right)


class Source(ABC, Generic[T]):
    """Items in a fixed order, grouped into parts that can be worked on at the same time.

    The grouping depends only on the data, and summaries merge in order, so no result depends on the thread count.
    """

    in_memory = False
    threads = 1  # that this process may use

    @abstractmethod
    def transform(self, function: Callable[[Iterable[T]], Iterable[U]]) -> Source[U]:
        """Pass each part's items through `function`, anew on every pass."""

    @abstractmethod
    def reduce(self, summarise: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        """One pass."""

    @abstractmethod
    def cache(self) -> Source[T]:
        """Compute the items once, and keep them where this source keeps things."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]: ...

    @abstractmethod
    def shuffle(self, deal: Callable[[T], Iterable[tuple[int, U]]], n_parts: int) -> Source[list[U]]:
        """`deal` cuts an item into numbered pieces. Each new item is those of one number, in order, if it has any."""

    def in_at_most(self, n_parts: int) -> Source[T]:
        """The same items in fewer parts, where that is free: for work that would leave the parts too small."""
        return self

    def map(self, function: Callable[[T], U]) -> Source[U]:
        return self.transform(partial(map, function))

    def gather(self, function: Callable[[T], U]) -> list[U]:
        """One result for each item, in order."""
        return self.reduce(lambda item: [function(item)])


@np.errstate(all="ignore")
def fold(items: Iterable[T], summarise: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
    """Summarise one part. Overflow is expected on the way to an optimum, and shows in the results."""
    return reduce(merge, map(summarise, items))
