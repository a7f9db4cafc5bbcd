"""Polars' threads don't survive a fork, and a child that uses them hangs. There, a fresh interpreter does the work."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from galton.errors import DataError, GaltonError

_IDLE_SECONDS = 2
_WORKER = "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); import galton.tables.forks as f; f.serve()"


def _imported_in_forked_worker() -> bool:
    """The hook below comes too late if galton is first imported after the fork."""
    processes = sys.modules.get("multiprocessing")
    return bool(processes and processes.parent_process() and processes.get_start_method(allow_none=True) == "fork")


_inherited = "polars" in sys.modules and _imported_in_forked_worker()


def _after_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def polars_may_hang() -> bool:
    return _inherited


def call_safely(function: Callable[..., Any], *args: object) -> Any:
    """`function(*args)`, in a fresh interpreter if this one can't use polars."""
    if not _inherited:
        return function(*args)
    [result] = stream_apart(_once, function, *args)
    return result


def _once(function: Callable[..., Any], *args: object) -> Iterator[Any]:
    yield function(*args)


def stream_apart(generator: Callable[..., Iterator[Any]], *args: object) -> Iterator[Any]:
    """The items of `generator(*args)`, run in a fresh interpreter. A pool's workers can't use multiprocessing."""
    from subprocess import PIPE, Popen

    request = pickle.dumps(sys.path) + _pickled((generator, args))
    with Popen([sys.executable, "-P", "-c", _WORKER], stdin=PIPE, stdout=PIPE) as worker:
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(request)
            worker.stdin.close()
            while (reply := pickle.load(worker.stdout)) is not None:
                if isinstance(reply, GaltonError):
                    raise reply
                yield reply[0]
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise DataError("The helper process that reads data after a fork stopped early.") from None
        finally:
            worker.kill()


def _pickled(request: object) -> bytes:
    """Even pickling hangs, for a LazyFrame over a frame of several chunks. Only the idleness of the wait tells."""
    result: Future[bytes] = Future()

    def attempt() -> None:
        try:
            result.set_result(pickle.dumps(request))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    busy_until = time.process_time()
    while not wait([result], _IDLE_SECONDS).done:
        if time.process_time() - busy_until < 0.01:
            raise DataError(
                "Polars can't use this LazyFrame in a forked process. Collect it before the fork, "
                "or start processes with the 'spawn' method."
            )
        busy_until = time.process_time()
    return result.result()


def serve() -> None:
    generator, args = pickle.load(sys.stdin.buffer)
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        for item in generator(*args):
            pickle.dump((item,), replies)
            replies.flush()
        pickle.dump(None, replies)
    except GaltonError as error:
        pickle.dump(error, replies)
    replies.flush()
