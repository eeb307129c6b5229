"""Checking what callers pass to the kernels, and sharing large batches among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

# Starting a thread costs about as much as a few thousand states.
_STATES_PER_THREAD = 20_000


def as_numbers(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers with rows of one length") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {values!r:.60}")
    return array.astype(np.float64, copy=False)


def as_states(joints: Sequence[str], **given: ArrayLike) -> dict[str, Array]:
    """The arrays, all (n,) or all (N, n). One state beside a batch is repeated."""
    n, arrays = len(joints), {name: as_numbers(name, values) for name, values in given.items()}
    for name, array in arrays.items():
        if array.ndim not in (1, 2) or array.shape[-1] != n:
            raise InputError(
                f"{name} has shape {array.shape}; give ({n},) or (N, {n}), for {', '.join(joints)}"
            )
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) == 1:
        return arrays
    if len(shapes - {(n,)}) > 1:
        found = ", ".join(f"{name} has {array.shape}" for name, array in arrays.items())
        raise InputError(f"the batches differ in length: {found}")
    return {name: np.broadcast_to(array, max(shapes, key=len)) for name, array in arrays.items()}


def require_finite(joints: Sequence[str], arrays: dict[str, Array]) -> None:
    """Names the first value that is not finite. The last axis of each array runs over the joints."""
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            *row, joint = index = np.argwhere(~np.isfinite(array))[0].tolist()
            where = f" at row {', '.join(map(str, row))}" if row else ""
            raise InputError(f"{name} of {joints[joint]} is {array[tuple(index)]}{where}; it must be finite")


def thread_count() -> int:
    """The cores that this process may use, unless NUMBA_NUM_THREADS says otherwise."""
    from numba import config

    return int(config.NUMBA_NUM_THREADS)


def in_parts(work: Callable[[slice], bool], count: int, cost: int = 1) -> bool:
    """Whether `work` succeeded on all of `count` rows, each as dear as `cost` states."""
    threads = min(count * cost // _STATES_PER_THREAD, count // 8, thread_count())
    if threads < 2:
        return work(slice(None))
    own, *others = (slice(*ends) for ends in pairwise(count * k // threads for k in range(threads + 1)))
    with ThreadPoolExecutor(threads - 1) as pool:
        results = pool.map(work, others)
        return all([work(own), *results])


def over_states(
    kernel: Callable[..., bool], joints: Sequence[str], states: dict[str, Array], shape: tuple[int, ...]
) -> Array:
    """Calls `kernel(*flat states, flat result)`, for a result of `shape` for each state."""
    first = next(iter(states.values()))
    out = np.empty((*first.shape[:-1], *shape))
    arrays = [*states.values(), out]
    if first.ndim == 1:
        done = kernel(*states.values(), out.reshape(-1))
    else:
        done = in_parts(lambda rows: kernel(*(array[rows].ravel() for array in arrays)), len(out))
    if not done:
        require_finite(joints, states)
        raise InputError(f"{', '.join(states)}: the values are too large for a finite result")
    return out
