"""`Lanes` for neighbouring elements of an array, where the dynamics has them for several states."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from armbridge_controllers.dynamics.kernels.lanes import WIDTH, Lanes, Pointer

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def _address(context: Any, builder: Any, kind: Any, source: Any, first: Any) -> Any:
    data = (
        context.make_array(kind)(context, builder, source).data if isinstance(kind, types.Array) else source
    )
    return builder.bitcast(builder.gep(data, [first]), _VECTOR.as_pointer())


def _load(typing: Any, like: Any, source: Any, first: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, source, *values[1:]), align=8)

    return like(like, source, types.int64), lower


def _store(typing: Any, x: Any, target: Any, first: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[0], _address(context, builder, target, *values[1:]), align=8)
        return context.get_dummy_value()

    return types.none(x, target, types.int64), lower


def _smallest(typing: Any, x: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(ir.DoubleType(), [_VECTOR]), f"llvm.vector.reduce.fmin.v{WIDTH}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=["nnan"]
        )

    return types.float64(x), lower


load: Callable[[Lanes, Pointer, int], Lanes] = intrinsic(_load)
"""WIDTH floats of a pointer or a flattened array, from `first` on. `like` is any `Lanes`."""
store: Callable[[Lanes, Pointer, int], None] = intrinsic(_store)
smallest: Callable[[Lanes], float] = intrinsic(_smallest)
"""The least of the lanes, none of which may be NaN."""
