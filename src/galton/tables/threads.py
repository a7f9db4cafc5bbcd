"""Work on threads, in order. No pool outlives a call, so none is inherited by a fork."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

ROWS_WORTH_THREADS = 100_000
_MOST_THREADS = 8


class Pool(ThreadPoolExecutor):
    """Python closes every executor when the main thread ends, though other threads may still be fitting."""

    def submit(self, function: Callable[..., R], /, *args: Any, **keywords: Any) -> Future[R]:
        try:
            return super().submit(function, *args, **keywords)
        except RuntimeError as error:
            if "cannot schedule new futures" not in str(error):
                raise
        future: Future[R] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **keywords))
                except BaseException as error:
                    future.set_exception(error)

        try:
            Thread(target=run).start()
        except RuntimeError:  # in an exit handler
            run()
        return future


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(function: Callable[[T], R], items: Iterable[T], most_threads: int = _MOST_THREADS) -> Iterator[R]:
    """Like `map`, with a few items in progress at a time."""
    threads = min(available_threads(), most_threads)
    with Pool(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def map_columns(function: Callable[[str], R], names: Sequence[str], n_rows: int) -> dict[str, R]:
    if n_rows < ROWS_WORTH_THREADS or len(names) < 2:
        return {name: function(name) for name in names}
    return dict(zip(names, map_ahead(function, names), strict=True))
