"""Simulating many short runs of an arm and its drives at once."""

from math import inf, isfinite

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.batches import as_numbers, as_states, in_parts, require_finite
from armbridge_controllers.dynamics.model import Model, require_inertia
from armbridge_urdf.errors import InputError


def rollout(
    model: Model,
    q0: ArrayLike,
    qd0: ArrayLike,
    dt: float,
    torque: ArrayLike,
    *,
    position: ArrayLike | None = None,
    velocity: ArrayLike | None = None,
    kp: ArrayLike | None = None,
    kd: ArrayLike | None = None,
    limit: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """`(q, qd)`, each (W, T + 1, n), from W starts (W, n) under T commands (W, T, n); or without W.

    A step is `qd += qdd dt`, then `q += qd dt`. During it each drive reports
    `clip(torque + kp (position - q) + kd (velocity - qd), limit)`, and `Drives` says what it delivers.
    That loop and friction are taken at the end of the step, so stiff gains are stable and joints stick.
    The keyword arguments may have any shape that broadcasts to `torque`. Joint limits are ignored.
    """
    from armbridge_controllers.dynamics.kernels.stepping import rollouts

    if not (isfinite(dt) and dt > 0):
        raise InputError(f"dt is {dt}; it must be a positive number of seconds")
    if kp is not None and position is None:
        raise InputError("kp was given without a position to pull towards")
    starts = as_states(model.joint_names, q0=q0, qd0=qd0)
    torque = as_numbers("torque", torque)
    if torque.ndim not in (2, 3) or torque.shape[-1] != model.n:
        raise InputError(f"torque has shape {torque.shape}; give (T, {model.n}) or (W, T, {model.n})")
    single = starts["q0"].ndim == 1 and torque.ndim == 2
    windows = len(torque) if starts["q0"].ndim == 1 and not single else len(np.atleast_2d(starts["q0"]))
    steps = torque.shape[-2]

    given = {"torque": torque, "position": position, "velocity": velocity, "kp": kp, "kd": kd}
    shape = windows, steps, model.n
    commands = {name: _command(name, 0.0 if x is None else x, shape) for name, x in given.items()}
    bound = _command("limit", inf if limit is None else limit, shape)
    first = [np.broadcast_to(start, (windows, model.n)) for start in starts.values()]
    q, qd = np.empty((windows, steps + 1, model.n)), np.empty((windows, steps + 1, model.n))
    kernel = rollouts()

    def work(rows: slice) -> bool:
        inputs = [x[rows].ravel() for x in first] + [x[rows] for x in (*commands.values(), bound)]
        return kernel(model.table, float(dt), *inputs, q[rows].ravel(), qd[rows].ravel())

    if not in_parts(work, windows, cost=4 * steps):
        require_finite(model.joint_names, starts | commands)
        require_inertia(model, starts["q0"])
        raise InputError(f"the rollout diverged; use a step shorter than {dt:g} s, or smaller torques")
    return (q[0], qd[0]) if single else (q, qd)


def _command(name: str, values: ArrayLike, shape: tuple[int, int, int]) -> Array:
    array = as_numbers(name, values)
    if name in ("kp", "kd", "limit") and not (array >= 0).all():
        raise InputError(f"{name} holds {array[~(array >= 0)][0]}; it must be 0 or more")
    try:
        return np.broadcast_to(array, shape)
    except ValueError as error:
        raise InputError(f"{name} has shape {array.shape}, which does not fit (W, T, n) = {shape}") from error
