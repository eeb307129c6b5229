"""Kernels of kinematics and planning are compiled as those of the dynamics are, on which they build."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.kernels import access, compiling

F = TypeVar("F", bound=Callable[..., Any])

VECTOR = types.Array(types.float64, 1, "C", readonly=True)
MATRIX = types.Array(types.float64, 2, "C", readonly=True)
INDICES = types.Array(types.int64, 1, "C")
INDEX_TABLE = types.Array(types.int64, 2, "C")


def subroutine(function: F) -> F:
    """Marks a function that only kernels call, and that is too long to be copied into each of them."""
    options = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, _once_for_all_constants(njit(**options)(function)))


def inline(function: F) -> F:
    """Marks a short function that only kernels call."""
    return cast(F, _once_for_all_constants(compiling.inline(function)))


def _once_for_all_constants(dispatcher: Any) -> Any:
    """Numba would compile a function again for each constant that it is called with."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda given, named: template(tuple(map(types.unliteral, given)), named)
    return dispatcher


cell: Callable[[Array, int, int], float] = inline(cast(Any, access.cell).py_func)


def kernel(*arguments: Any) -> Callable[[Callable[..., bool]], Callable[[], compiling.Kernel]]:
    """As `compiling.kernel`, with a cache that also notices changes to the files that these kernels use."""

    def decorate(function: Callable[..., bool]) -> Callable[[], compiling.Kernel]:
        @cache
        def compiled() -> compiling.Kernel:
            function.__name__ = f"{function.__name__}_{_source_digest()}"
            return compiling.kernel(*arguments)(function)()

        return compiled

    return decorate


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    sources = [Path(__file__), *sorted(package.glob("planning/kernels/*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
