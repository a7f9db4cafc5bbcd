"""BLAS is held to one thread while galton's own threads run, which is faster and keeps sums in a fixed order."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from galton.tables.threads import Pool


@cache
def load_scipy() -> None:
    """It names every part of NumPy as it loads. Two that it never uses would be a quarter of a small fit's time."""
    stand_ins = {name: ModuleType(f"numpy.{name}") for name in {"f2py", "testing"} - vars(np).keys()}
    for name, module in stand_ins.items():
        vars(module)["__getattr__"] = lambda wanted, name=name: getattr(import_module(f"numpy.{name}"), wanted)
    vars(np).update(stand_ins)
    try:
        import_module("scipy.linalg")
    finally:
        for name in (name for name, module in stand_ins.items() if vars(np).get(name) is module):
            del vars(np)[name]


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    load_scipy()  # its own BLAS must be loaded to be found
    return ThreadpoolController().select(user_api="blas")


@cache
def has_small_kernel() -> bool:
    """Whether small matrices are multiplied without being repacked, as OpenBLAS does with AVX-512."""
    kernels = {getattr(library, "architecture", None) for library in _blas().lib_controllers}
    return not kernels.isdisjoint({"SkylakeX", "Cooperlake", "SapphireRapids"})


class _SharedLimit:
    """Most BLAS limits are process-wide, so overlapping fits share one, and the last one out restores it.

    threadpoolctl heeds only the thread that set such a limit, so a thread of its own both sets and restores it.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock, self.users, self.held = threading.Lock(), 0, ExitStack()
        self.keeper = Pool(1, thread_name_prefix="galton-blas")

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


def join_limit() -> None:
    """For a thread that only ever works while another is inside `single_threaded_blas`."""
    if not getattr(_limited, "already", False):
        _blas().limit(limits=1)
        _limited.already = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared_limit.reset)
