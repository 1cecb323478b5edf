"""The helpers that printed kernels call, each as one LLVM instruction."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .cpu_printer import BLOCK


def _instruction(returns: Any, takes: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(_: Any, x: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return emit(builder, args[0], context.get_value_type(returns))

        return returns(takes), lower

    return intrinsic(typer)


def _helpers(real: Any, word: Any) -> dict[str, Any]:
    def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
        return real(types.boolean, real, real), lambda _, builder, __, args: builder.select(*args)

    def stack_array(_: Any) -> Any:
        def lower(context: Any, builder: Any, *_: Any) -> Any:
            array = cgutils.alloca_once(builder, context.get_value_type(real), BLOCK)
            array.align = 64
            return array

        return types.CPointer(real)(), lower

    def llvm_function(name: str) -> Any:
        def emit(builder: Any, x: Any, kind: Any) -> Any:
            return builder.call(builder.module.declare_intrinsic(name, [kind]), [x])

        return _instruction(real, real, emit)

    def reinterpret(builder: Any, x: Any, kind: Any) -> Any:
        return builder.bitcast(x, kind)

    helpers = {
        "real": real,
        "select": intrinsic(select),
        "stack_array": intrinsic(stack_array),
        "abs": llvm_function("llvm.fabs"),
        "sqrt": llvm_function("llvm.sqrt"),
        "bits": _instruction(word, real, reinterpret),
        "real_of_bits": _instruction(real, word, reinterpret),
    }
    return {f"{name}{real.bitwidth}": helper for name, helper in helpers.items()}


def _clamp_by_bits(builder: Any, x: Any, kind: Any) -> Any:
    bits = builder.bitcast(x, cgutils.int32_t)
    zero = bits.type(0)
    return builder.bitcast(builder.select(builder.icmp_signed(">", bits, zero), bits, zero), kind)


NAMESPACE = {
    "clamp_by_bits": _instruction(types.float32, types.float32, _clamp_by_bits),
    "INFINITY": inf,
    "NAN": nan,
    **_helpers(types.float32, types.uint32),
    **_helpers(types.float64, types.uint64),
}
