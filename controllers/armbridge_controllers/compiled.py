"""Numba's plain compiler, with its cache on disk wherever one can be kept."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pickle import UnpicklingError
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F, **options: Any) -> F:
    """Compiles `function` at its first call, so call it once before any motor is enabled."""
    try:
        dispatcher = self_healing(njit(cache=True, **options)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(F, njit(**options)(function))
    # Numba notices changes only to the function's own file. A row number that moved in another would
    # leave the guard reading the wrong row.
    own_key = dispatcher._cache._index_key
    dispatcher._cache._index_key = lambda *arguments: (*own_key(*arguments), _digest(function))
    return cast(F, dispatcher)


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


@cache
def _digest(function: Any) -> str:
    """Of all that compiling `function` takes in: its code, the constants that it names, and its callees'."""
    parts: list[object] = []
    waiting, seen = [(function.__code__, function.__globals__)], {function}
    while waiting:
        code, scope = waiting.pop()
        parts += [code.co_code, [each for each in code.co_consts if isinstance(each, int | float | tuple)]]
        waiting += [(each, scope) for each in code.co_consts if isinstance(each, CodeType)]
        named = [scope.get(name) for name in code.co_names]
        ours = [
            each for each in named if isinstance(each, ModuleType) and each.__name__.startswith("armbridge")
        ]
        for value in (*named, *(vars(module).get(name) for module in ours for name in code.co_names)):
            if isinstance(value, int | float | tuple):
                parts.append(value)
            elif (callee := getattr(value, "py_func", None)) and callee not in seen:
                seen.add(callee)
                waiting.append((callee.__code__, callee.__globals__))
    return hashlib.sha256(repr(parts).encode()).hexdigest()
