"""Compile the few loops that arrays can't express. Import this late: Numba takes half a second to load."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

LANES = 8


class _OptionalCache(FunctionCache):
    """Numba's own fails the call if a file is damaged or the disk is full. This one forgets, and compiles again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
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


def compiled(loop: Callable[..., Any]) -> Callable[..., Any]:
    function = numba.njit(loop, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
    with suppress(RuntimeError, OSError):  # no cache folder is writable
        function._cache = _OptionalCache(loop)
    return function


def inlined(loop: Callable[..., Any]) -> Callable[..., Any]:
    """A part of compiled loops. Called apart, it would count references to each array that it is given."""
    return numba.njit(loop, inline="always")


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def prefetch(context: Any, array: Any, index: Any) -> Any:
    """In a compiled loop, ask for a contiguous array's element before it is needed. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.void(array, numba.intp), generate


@intrinsic
def call(context: Any, address: Any, x: Any) -> Any:
    """In a compiled loop, the C function at `address`, which takes and gives a double."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], kind), arguments[1:])

    return numba.float64(numba.intp, numba.float64), generate


def _adding(lanes: int) -> Any:
    """Numba won't make a vector so short."""

    @intrinsic
    def add(context: Any, sums: Any, at: Any, values: Any, start: Any, factor: Any) -> Any:
        """`sums.flat[at:][:lanes] += factor * values.flat[start:][:lanes]` as one vector."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            vector = ir.VectorType(ir.DoubleType(), lanes)
            target = builder.bitcast(_address(context, builder, sums, *arguments[:2]), vector.as_pointer())
            source = builder.bitcast(_address(context, builder, values, *arguments[2:4]), vector.as_pointer())
            factors = vector(ir.Undefined)
            for lane in range(lanes):
                factors = builder.insert_element(factors, arguments[4], cgutils.int32_t(lane))
            product = builder.fmul(factors, builder.load(source, align=8), flags=["contract"])
            builder.store(builder.fadd(builder.load(target, align=8), product, flags=["contract"]), target, align=8)

        return numba.void(sums, numba.intp, values, numba.intp, numba.float64), generate

    return add


add_lanes, add_four = _adding(LANES), _adding(4)
