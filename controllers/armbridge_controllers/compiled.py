"""Numba's plain compiler, with its cache on disk wherever one can be kept."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compiles `function` at its first call, so call it once before any motor is enabled.

    The cache notices changes only to the function's own file, and not to one that it calls into.
    """
    try:
        return cast(F, njit(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(F, njit(function))
