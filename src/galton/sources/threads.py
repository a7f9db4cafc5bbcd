"""galton's own threads. BLAS is held to one thread meanwhile, which is faster and keeps sums in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
U = TypeVar("U")


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="galton")


def ordered_map(function: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """Results in order, with only a few waiting at a time, since a summary can be large."""
    waiting: deque[Future[U]] = deque()
    try:
        for item in items:
            waiting.append(_pool(threads).submit(single_threaded_blas()(function), item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            if not future.cancel():
                future.exception()  # let it finish, so that nothing still runs after an error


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
