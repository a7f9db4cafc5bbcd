"""Compile the few loops that arrays can't express. Import this late: Numba takes over 0.1 s to load."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

LEAN: dict[str, Any] = {"error_model": "numpy", "_nrt": False}  # what allocates nothing needn't count references


class _OptionalCache(FunctionCache):
    """Numba's own fails the call if a file is damaged or the disk is full. This one forgets, and compiles again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            rtsys.initialize(context)  # in place of loading the whole compiler, which takes 0.2 s
            return self._load_overload(signature, context)
        except Exception:
            self._forget()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except Exception:
            self._forget()  # or the index might point to older code

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def cached(function: Any, *inside: Any) -> Any:
    """Numba watches only the loop's own file, yet keeps copies of whatever it imports, or has `inside` it."""
    homes = {getattr(used, "__module__", None) or "" for used in (*function.py_func.__globals__.values(), *inside)}
    files = sorted(str(sys.modules[home].__file__) for home in homes if home.startswith("galton."))
    with suppress(RuntimeError, OSError):  # no cache folder is writable
        cache = _OptionalCache(function.py_func)
        cache._cache_file._source_stamp = cache._cache_file._source_stamp, *map(os.path.getmtime, files)
        function._cache = cache
    return function


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    return cached(numba.njit(loop, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"}))


def compiled_once(loop: Callable[..., Any]) -> Callable[..., Any]:
    """For a loop made of parts, which is slow to compile: one version serves arrays however they lie.

    So it must address them by their strides, and write only through `lanes`. Nothing checks the arguments after the
    first call, whose types they must have; and vectors must be contiguous.
    """
    function = cached(numba.njit(loop, nogil=True, no_cfunc_wrapper=True, **LEAN))
    entries: list[Callable[..., Any]] = []

    def run(*arguments: Any) -> Any:
        if not entries:
            entries.append(function.compile(tuple(_general(numba.typeof(argument)) for argument in arguments)))
        return entries[0](*arguments)

    return run


def _general(kind: Any) -> Any:
    if isinstance(kind, numba.types.Array):
        return kind.copy(layout="C" if kind.ndim == 1 else "A", readonly=True)
    if isinstance(kind, numba.types.BaseNamedTuple):
        return numba.types.BaseTuple.from_types(list(map(_general, kind)), kind.instance_class)
    return kind


def part(loop: Callable[..., Any]) -> Callable[..., Any]:
    """Of a loop that is `compiled_once`."""
    return numba.njit(loop, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **LEAN)


def inlined(loop: Callable[..., Any]) -> Callable[..., Any]:
    """A part of `compiled` loops. Called apart, it would count references to each array that it is given."""
    return numba.njit(loop, inline="always")


def address_in(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    is_pointer = isinstance(kind, numba.types.CPointer)
    return builder.gep(array if is_pointer else context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """In a compiled loop, ask for a contiguous array's element before it is needed. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(address_in(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.void(array, numba.intp), generate


@intrinsic
def call(context: Any, address: Any, *given: Any) -> Any:
    """In a compiled loop, the C function at `address`, which takes numbers and gives a double."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[1])
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], kind), values)

    return numba.float64(numba.intp, numba.types.StarArgTuple.from_types(given)), generate


@intrinsic
def add_four(context: Any, sums: Any, at: Any, values: Any, start: Any, factor: Any) -> Any:
    """`sums.flat[at:][:4] += factor * values.flat[start:][:4]` as one vector. Numba won't make one so short."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        target = builder.bitcast(address_in(context, builder, sums, *arguments[:2]), vector.as_pointer())
        source = builder.bitcast(address_in(context, builder, values, *arguments[2:4]), vector.as_pointer())
        factors = vector(ir.Undefined)
        for lane in range(4):
            factors = builder.insert_element(factors, arguments[4], cgutils.int32_t(lane))
        product = builder.fmul(factors, builder.load(source, align=8), flags=["contract"])
        builder.store(builder.fadd(builder.load(target, align=8), product, flags=["contract"]), target, align=8)

    return numba.void(sums, numba.intp, values, numba.intp, numba.float64), generate
