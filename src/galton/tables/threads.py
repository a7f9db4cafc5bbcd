"""Work on threads, in order. No pool outlives a call, so none is inherited by a fork."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

ROWS_WORTH_THREADS = 100_000
_MOST_THREADS = 8


def available_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(function: Callable[[T], R], items: Iterable[T], most_threads: int = _MOST_THREADS) -> Iterator[R]:
    """Like `map`, with a few items in progress at a time."""
    from concurrent.futures import Future, ThreadPoolExecutor

    threads = min(available_threads(), most_threads)
    with ThreadPoolExecutor(threads) as pool:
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
