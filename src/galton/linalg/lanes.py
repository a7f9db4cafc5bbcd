"""The machine's widest vector of doubles, as a number in compiled loops. Numba alone won't keep them in registers."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from galton.linalg.compiled import address_in, part

_features = numba.config.CPU_FEATURES
WIDTH = 8 if "+avx512f" in (get_host_cpu_features() if _features is None else _features) else 4
DOUBLES, INTEGERS, MARKS = (ir.VectorType(kind, WIDTH) for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(1)))
BITS = ir.IntType(WIDTH)


class Lanes(numba.types.Type):
    def __init__(self, name: str, vector: ir.VectorType) -> None:
        super().__init__(name)
        self.vector = vector


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
lanes, marks = Lanes("lanes", DOUBLES), Lanes("marks", MARKS)


def _repeated(builder: Any, value: Any, vector: ir.VectorType = DOUBLES) -> Any:
    if value.type == vector:
        return value
    first = builder.insert_element(vector(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _named(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(DOUBLES, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


def _teach(function: Any, emit: Callable[..., Any], gives: Any = lanes) -> None:
    """A plain number stands for itself in every lane."""

    def typed(*kinds: Any) -> Any:
        present = (kind.type if isinstance(kind, numba.types.Optional) else kind for kind in kinds)
        taken = [kind if isinstance(kind, Lanes) else numba.float64 for kind in present]
        return gives(*taken) if lanes in taken or marks in taken else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(value if value.type == MARKS else _repeated(builder, value) for value in values))

    typer = (lambda x: typed(x), lambda x, y: typed(x, y), lambda x, y, z: typed(x, y, z))[
        emit.__code__.co_argcount - 2
    ]
    type_callable(function)(lambda context: typer)
    for kinds in product((Lanes, numba.float64), repeat=emit.__code__.co_argcount - 1):
        if Lanes in kinds:
            lower_builtin(function, *kinds)(generate)


def _operation(emit: Callable[..., Any], gives: Any = lanes) -> Any:
    """One that NumPy has no name for."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, _repeated(builder, values[0]))

    return intrinsic(lambda context, x: (gives(x), generate))


# A product and a sum may merge. Nothing else is rearranged, so a formula keeps the precision that it was written for.
FLAGS = ["contract"]
_teach(operator.add, lambda builder, x, y: builder.fadd(x, y, flags=FLAGS))
_teach(operator.iadd, lambda builder, x, y: builder.fadd(x, y, flags=FLAGS))
_teach(operator.sub, lambda builder, x, y: builder.fsub(x, y, flags=FLAGS))
_teach(operator.mul, lambda builder, x, y: builder.fmul(x, y, flags=FLAGS))
_teach(operator.truediv, lambda builder, x, y: builder.fdiv(x, y, flags=FLAGS))
_teach(operator.neg, lambda builder, x: builder.fneg(x))
_teach(operator.lt, lambda builder, x, y: builder.fcmp_ordered("<", x, y), marks)
_teach(operator.gt, lambda builder, x, y: builder.fcmp_ordered(">", x, y), marks)
_teach(np.where, lambda builder, chosen, x, y: builder.select(chosen, x, y))
_teach(abs, lambda builder, x: _named(builder, f"fabs.v{WIDTH}f64", x))
_teach(np.square, lambda builder, x: builder.fmul(x, x, flags=FLAGS))
_teach(np.sqrt, lambda builder, x: _named(builder, f"sqrt.v{WIDTH}f64", x))
_teach(np.copysign, lambda builder, x, y: _named(builder, f"copysign.v{WIDTH}f64", x, y))
_teach(np.maximum, lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), y, x))  # x, if either is NaN
_teach(np.minimum, lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), y, x))
_teach(np.any, lambda builder, x: builder.icmp_unsigned("!=", builder.bitcast(x, BITS), BITS(0)), numba.boolean)
repeated = _operation(lambda builder, x: x)


def _on_bits(instruction: str, count: int) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.bitcast(getattr(builder, instruction)(builder.bitcast(x, INTEGERS), INTEGERS(count)), DOUBLES)

    return _operation(emit)


into_exponent, out_of_exponent = _on_bits("shl", 52), _on_bits("lshr", 52)
fraction_bits, beside_two_to_52 = _on_bits("and_", 2**52 - 1), _on_bits("or_", 1075 << 52)


def _total(builder: Any, x: Any) -> Any:
    for half in (4, 2, 1)[WIDTH == 4 :]:
        order = ir.VectorType(cgutils.int32_t, WIDTH)([lane ^ half for lane in range(WIDTH)])
        x = builder.fadd(x, builder.shuffle_vector(x, x, order), flags=FLAGS)
    return builder.extract_element(x, cgutils.int32_t(0))


total = _operation(_total, numba.float64)


def _first(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", INTEGERS(list(range(WIDTH))), _repeated(builder, count, INTEGERS))


@intrinsic
def present(context: Any, count: Any) -> Any:
    """So many ones, and then zeros."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.uitofp(_first(builder, values[0]), DOUBLES)

    return lanes(numba.int64), generate


def _pointer(context: Any, builder: Any, array: Any, values: Any) -> Any:
    return builder.bitcast(address_in(context, builder, array, *values[:2]), DOUBLES.as_pointer())


@intrinsic
def load(context: Any, array: Any, at: Any) -> Any:
    """The values that begin `at` doubles past the array's first."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values), align=8)

    return lanes(array, numba.intp), generate


@intrinsic
def load_first(context: Any, array: Any, at: Any, count: Any) -> Any:
    """No more than `count` of them, and then zeros. It reads nothing past those."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = _first(builder, values[2])
        arguments = _pointer(context, builder, array, values), cgutils.int32_t(8), wanted, DOUBLES(None)
        return _named(builder, f"masked.load.v{WIDTH}f64.p0", *arguments)

    return lanes(array, numba.intp, numba.int64), generate


@intrinsic
def store(context: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, array, values), align=8)

    return numba.void(array, numba.intp, lanes), generate


@intrinsic
def item(context: Any, array: Any, at: Any) -> Any:
    """One element, with no test for a negative index. An integer is widened, or loops would count in 32 bits."""
    kind = numba.intp if isinstance(array.dtype, numba.types.Integer) else array.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, builder.load(address_in(context, builder, array, *values)), array.dtype, kind)

    return kind(array, numba.intp), generate


@intrinsic
def put(context: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], address_in(context, builder, array, *values[:2]))

    return numba.void(array, numba.intp, array.dtype), generate


@part
def add(array: np.ndarray, at: int, value: float) -> None:
    put(array, at, item(array, at) + value)
