"""Where an arm of position servos goes when it is sent a series of targets."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.runnable import runnable
from armbridge.hardware.loops import servos_of
from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.batches import as_numbers, require_finite
from armbridge_controllers.estimation.servo.simulation import Goals, follow
from armbridge_controllers.words import listed
from armbridge_urdf.errors import InputError

LONGEST_SECONDS = 86_400.0


def predict(arm: str | Path | Arm, t: ArrayLike, target: ArrayLike, start: ArrayLike) -> Array:
    """Positions (N, n) at times `t` (N,) of an arm that is at rest at `start` (n,) at the first of them.

    Row k of `target` (N, n) is sent to the servos at `t[k]`, as it is, and holds until the next. No
    measurement is used, and the arm meets no limit or obstacle. Every joint needs a servo loop: from the
    motor table, from `identify`, or as `servo_stiffness` in the arm file.
    """
    arm = runnable(load_arm(arm))
    names, servos = arm.joint_names, servos_of(arm, capped=False)
    t, target, start = as_numbers("t", t), as_numbers("target", target), as_numbers("start", start)
    if t.ndim != 1 or not len(t):
        raise InputError(f"t has shape {t.shape}; give one time for each row of target, and at least one")
    for name, values, shape in ("target", target, (len(t), len(names))), ("start", start, (len(names),)):
        if values.shape != shape:
            raise InputError(
                f"{name} has shape {values.shape}; give {shape}, for {listed(names)}. "
                "A joint that you do not drive can be `locked` in the arm file"
            )
    require_finite(names, {"target": target, "start": start})
    if not np.isfinite(t).all():
        raise InputError(f"t[{np.argmin(np.isfinite(t))}] is not finite")
    if (back := np.flatnonzero(np.diff(t) <= 0)).size:
        raise InputError(f"t must increase, but t[{back[0] + 1}] = {t[back[0] + 1]:g} follows {t[back[0]]:g}")
    if t[-1] - t[0] > LONGEST_SECONDS:
        raise InputError(
            f"t spans {t[-1] - t[0]:g} s, and at most {LONGEST_SECONDS:g} are predicted; give seconds"
        )
    if unknown := np.array(names)[np.isnan(servos.stiffness)].tolist():
        raise InputError(
            f"{arm.label}: the servo loop of {listed(unknown)} is not known; fit it with `identify`, "
            "give servo_stiffness and servo_damping, or set `locked`"
        )
    t, path = t - t[0], np.tile(start, (len(t), 1))
    return follow(
        arm.model, servos, np.ones(len(names), dtype=bool), t, Goals(t, np.array(target, order="C")), path
    )
