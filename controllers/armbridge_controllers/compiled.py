"""Numba's plain compiler, with its cache on disk wherever one can be kept."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F, **options: Any) -> F:
    """Compiles `function` at its first call, so call it once before any motor is enabled.

    The cache notices changes only to the function's own file, and not to one that it calls into.
    """
    try:
        return cast(F, self_healing(njit(cache=True, **options)(function)))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(F, njit(**options)(function))


def tight(function: F) -> F:
    """As `compiled`, for an inner loop that allocates nothing and does not check a division for zero."""
    liberties = {"contract", "arcp", "nsz"}
    return compiled(function, error_model="numpy", fastmath=liberties, forceinline=True, _nrt=False)


def self_healing(dispatcher: Any) -> Any:
    """Has a cached function compiled again if its files are empty or cut off, as a power cut leaves them."""
    cache = dispatcher._cache
    load, save = cache.load_overload, cache.save_overload

    def load_or_forget(*arguments: Any) -> Any:
        try:
            return load(*arguments)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                cache.flush()
            return None

    def save_if_possible(*arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):  # a full disk, or an index that is still damaged
            save(*arguments)

    cache.load_overload, cache.save_overload = load_or_forget, save_if_possible
    return dispatcher
