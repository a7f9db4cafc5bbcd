"""galton's own threads, which share out the parts of a pass, and the pieces of a long matrix between passes."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from typing import Generic, TypeVar

import numpy as np

from galton.linalg.blas import join_limit, single_threaded_blas
from galton.tables.threads import Pool

T = TypeVar("T")
U = TypeVar("U")
_idle = ContextVar("idle", default=1)  # the threads that algebra may use. Within a pass they are all at work


# Once glibc has freed this much at once, it keeps blocks' temporaries, rather than fault them in on every pass.
np.empty(33_000_000, np.uint8)


@cache
def _pool(threads: int) -> Pool:
    return Pool(threads, thread_name_prefix="galton")


@contextmanager
def sharing_algebra(threads: int) -> Iterator[None]:
    """Among so many of these threads, and none of BLAS's."""
    token = _idle.set(threads)
    try:
        with single_threaded_blas():
            yield
    finally:
        _idle.reset(token)


def by_pieces(function: Callable[[slice], U], merge: Callable[[U, U], U], n_rows: int, step: int) -> U:
    """A function of so many rows at a time. The pieces are the same on any number of threads."""
    pieces = [slice(first, first + step) for first in range(0, max(n_rows, 1), step)]
    if len(pieces) == 1 or _idle.get() == 1:
        return reduce(merge, map(function, pieces))
    return reduce_on_threads(function, merge, pieces, _idle.get())


def reduce_on_threads(function: Callable[[T], U], merge: Callable[[U, U], U], items: Sequence[T], threads: int) -> U:
    """Merge each item's result in order. The caller's thread works too, so a busy pool delays nobody."""
    work, helpers = _Work(function, merge, items, most_waiting=threads + 1), []
    with sharing_algebra(1):
        try:
            for _ in range(min(threads, len(items)) - 1):
                helpers.append(_pool(threads - 1).submit(work.help))
            work.run()
        finally:
            work.stop()
            wait([helper for helper in helpers if not helper.cancel()])
    if work.errors:
        raise work.errors[min(work.errors)]
    total = work.total
    vars(work).clear()  # a busy pool keeps its cancelled tasks, and would keep every pass's arrays with them
    return total


class _Work(Generic[T, U]):
    """Threads take items in turn. Whoever completes the next result in line merges it."""

    total: U

    def __init__(
        self, function: Callable[[T], U], merge: Callable[[U, U], U], items: Sequence[T], most_waiting: int
    ) -> None:
        self.function, self.merge, self.most_waiting = function, merge, most_waiting  # since a result can be large
        self.upcoming, self.n_merged, self.turn = enumerate(items), 0, threading.Condition()
        self.waiting: dict[int, U] = {}
        self.errors: dict[int, BaseException] = {}

    def help(self) -> None:
        join_limit()
        self.run()

    def run(self) -> None:
        with np.errstate(all="ignore"):
            while taken := self._take():
                try:
                    self._hand_in(taken[0], self.function(taken[1]))
                except BaseException as error:
                    self.errors[taken[0] if isinstance(error, Exception) else -1] = error  # Ctrl-C comes first
                    self.stop()

    def stop(self) -> None:
        with self.turn:
            self.upcoming, self.most_waiting = enumerate(()), sys.maxsize
            self.turn.notify_all()

    def _take(self) -> tuple[int, T] | None:
        with self.turn:
            self.turn.wait_for(lambda: len(self.waiting) < self.most_waiting)
            return next(self.upcoming, None)

    def _hand_in(self, place: int, result: U) -> None:
        with self.turn:
            self.waiting[place] = result
            while self.n_merged in self.waiting:
                result = self.waiting.pop(self.n_merged)
                self.total = self.merge(self.total, result) if self.n_merged else result
                self.n_merged += 1
            self.turn.notify_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
