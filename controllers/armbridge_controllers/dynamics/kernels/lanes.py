"""`Lanes`: a number for numba that holds one value for each of several states, in a vector register.

Kernels are written as if for one state, and so compute `WIDTH` states for the price of one. A single
state fills every lane. Arithmetic mixes freely with floats; a comparison is made with `if_less`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes: TypeAlias = Any
Pointer: TypeAlias = Any

WIDTH = 8 if "+avx512f" in get_host_cpu_features() else 4
_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{WIDTH}")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))


def _are_numbers(*kinds: Any) -> bool:
    return all(kind in (_LANES, types.float64) for kind in kinds)


def _define_operator(instruction: str, *operators: Callable[[Any, Any], Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return _LANES if _LANES in (a, b) and _are_numbers(a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # "contract" allows fused multiply-adds and nothing else, so NaN still spreads.
        return getattr(builder, instruction)(*(_spread(builder, x) for x in values), flags=["contract"])

    for each in operators:
        type_callable(each)(lambda context: typer)
        for pair in ((_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType)):
            lower_builtin(each, *pair)(lower)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _call(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _unary(emit: Callable[[Any, Any], Any]) -> Callable[[Lanes], Lanes]:
    def define(typing: Any, x: Any) -> Any:
        return _LANES(x), lambda _, builder, __, values: emit(builder, _spread(builder, values[0]))

    function: Callable[[Lanes], Lanes] = intrinsic(define)
    return function


def _each_tanh(builder: Any, x: Any) -> Any:
    for index in map(_INDEX, range(WIDTH)):
        x = builder.insert_element(x, _call(builder, "tanh", builder.extract_element(x, index)), index)
    return x


spread = _unary(lambda builder, x: x)
magnitude = _unary(lambda builder, x: _call(builder, f"llvm.fabs.v{WIDTH}f64", x))
nearest = _unary(lambda builder, x: _call(builder, f"llvm.rint.v{WIDTH}f64", x))
square_root = _unary(lambda builder, x: _call(builder, f"llvm.sqrt.v{WIDTH}f64", x))
tanh = _unary(_each_tanh)


def _if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, then, otherwise = (_spread(builder, x) for x in values)
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return (_LANES(a, b, then, otherwise), lower) if _are_numbers(a, b, then, otherwise) else None


def _get_lane(typing: Any, x: Any, index: Any) -> Any:
    return types.float64(x, index), lambda _, builder, __, values: builder.extract_element(*values)


def _with_lane(typing: Any, x: Any, value: Any, index: Any) -> Any:
    return x(x, value, index), lambda _, builder, __, values: builder.insert_element(*values)


def _stack(typing: Any, like: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.alloca(context.get_value_type(like), size=values[1])

    return types.CPointer(like)(like, count), lower


def _release_gil(typing: Any, wanted: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        saved = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        with builder.if_then(values[0]):
            builder.store(context.get_python_api(builder).save_thread(), saved)
        return builder.load(saved)

    return types.voidptr(types.boolean), lower


def _restore_gil(typing: Any, saved: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.if_then(cgutils.is_not_null(builder, values[0])):
            context.get_python_api(builder).restore_thread(values[0])
        return context.get_dummy_value()

    return types.none(saved), lower


if_less: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = intrinsic(_if_less)
"""`then if a < b else otherwise`, lane by lane."""
get_lane: Callable[[Lanes, int], float] = intrinsic(_get_lane)
with_lane: Callable[[Lanes, float, int], Lanes] = intrinsic(_with_lane)
stack: Callable[[Any, int], Pointer] = intrinsic(_stack)
"""Unset room for `count` values of the type of `like`, until the calling function returns."""
release_gil: Callable[[bool], Pointer] = intrinsic(_release_gil)
"""Batches let other threads run. One state does not, as it might wait 5 ms to get the GIL back."""
restore_gil: Callable[[Pointer], None] = intrinsic(_restore_gil)
