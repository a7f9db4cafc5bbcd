"""galton's own threads. BLAS is held to one thread meanwhile, which is faster and keeps sums in a fixed order."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="galton")


def reduce_on_threads(function: Callable[[T], U], merge: Callable[[U, U], U], items: Sequence[T], threads: int) -> U:
    """Merge each item's result in order. The caller's thread works too, so a busy pool delays nobody."""
    work = _Work(function, merge, items, most_waiting=threads + 1)
    helpers = [_pool(threads - 1).submit(work.help) for _ in range(min(threads, len(items)) - 1)]
    try:
        work.run()
    finally:
        work.stop()
        wait([helper for helper in helpers if not helper.cancel()])
    if work.errors:
        raise work.errors[min(work.errors)]
    return work.total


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
        if not getattr(_limited, "already", False):  # for good, since a helper only runs under its caller's limit
            _limited.already = bool(_blas().limit(limits=1))
        self.run()

    def run(self) -> None:
        with np.errstate(all="ignore"):
            while taken := self._take():
                try:
                    self._hand_in(taken[0], self.function(taken[1]))
                except BaseException as error:
                    self.errors[taken[0]] = error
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


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SharedLimit:
    """Most BLAS limits are process-wide, so overlapping fits share one, and the last one out restores it.

    threadpoolctl heeds only the thread that set such a limit, so a thread of its own both sets and restores it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.users, self.held = threading.Lock(), 0, ExitStack()
        self.keeper = ThreadPoolExecutor(1, thread_name_prefix="galton-blas")

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                blas = _blas()
                self.keeper.submit(lambda: self.held.enter_context(blas.limit(limits=1))).result()
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.keeper.submit(self.held.close).result()


_shared_limit = _SharedLimit()
_limited = threading.local()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    if getattr(_limited, "already", False):
        yield
        return
    with _shared_limit, _blas().limit(limits=1):  # the second is for a BLAS whose limit is by thread
        _limited.already = True
        try:
            yield
        finally:
            _limited.already = False


def _forget_threads() -> None:
    _pool.cache_clear()
    _shared_limit.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
