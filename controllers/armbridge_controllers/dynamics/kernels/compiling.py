"""How kernels are compiled: when first used, for one signature, and once per machine."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import event

from armbridge_controllers.compiled import self_healing

F = TypeVar("F", bound=Callable[..., Any])
Kernel = Callable[..., bool]

TABLE = types.Array(types.float64, 2, "C")
INPUT = types.Array(types.float64, 1, "A", readonly=True)
OUTPUT = types.Array(types.float64, 1, "C")

# Kernels allocate only on the stack, so they need no reference counting, which would cost more
# than the dynamics of one state.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: F) -> F:
    """Marks a function that only kernels call."""
    return cast(F, njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(*arguments: Any) -> Callable[[Callable[..., bool]], Callable[[], Kernel]]:
    """Replaces a function by one of no arguments that returns it compiled for these numba types.

    A kernel returns False if its input or its result is unusable. Numba caches it beside the source
    or, where that is read-only, in the user's cache folder.
    """

    def decorate(function: Callable[..., bool]) -> Callable[[], Kernel]:
        @cache
        def compiled() -> Kernel:
            # Numba notices changes only to the kernel's own file, but names its cache after this.
            function.__qualname__ = f"{function.__name__}_{_source_digest()}"
            try:
                dispatcher = self_healing(njit(cache=True, **_OPTIONS)(function))
            except RuntimeError:  # There is no writable folder at all.
                dispatcher = njit(**_OPTIONS)(function)
            with event.install_listener("numba:compile", _Announcer()):
                dispatcher.compile(types.boolean(*arguments))
            dispatcher.disable_compile()
            return cast(Kernel, dispatcher)

        return compiled

    return decorate


@cache
def _source_digest() -> str:
    here = Path(__file__).parent
    sources = [*sorted(here.glob("*.py")), *here.parent.glob("table.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


@cache
def _announce() -> None:
    logging.getLogger("armbridge").info(
        "Compiling the numerical code that this needs. Each part is compiled once, when first used."
    )


class _Announcer(event.Listener):  # type: ignore[misc]
    """Numba starts this event only when the cache has nothing."""

    def on_start(self, _: object) -> None:
        _announce()

    def on_end(self, _: object) -> None:
        """There is nothing to add."""
