"""Makes a motion from its name or a file."""

from collections.abc import Callable
from math import isfinite
from pathlib import Path

import numpy as np

from armbridge.arm.arm import Arm
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.motion.base import Motion
from armbridge_controllers.motion.kick import Kick, gentle_kick
from armbridge_controllers.motion.sweep import free_sweep
from armbridge_urdf.errors import InputError, unknown

MOTIONS = ("hold", "kick", "sweep", "excite")
_USUAL_SECONDS = {"sweep": 8.0, "excite": 20.0}


def make_motion(
    name: str | Path, arm: Arm, start: Array, seconds: float | None, is_free: Callable[[Array], Mask] | None
) -> Motion | None:
    """The motion from `start`, or None for holding wherever the arm is."""
    if name == "hold":
        return None
    if name == "kick":
        return kick_of(arm, start)
    if isinstance(name, str) and name in _USUAL_SECONDS:
        seconds = seconds if seconds and isfinite(seconds) else _USUAL_SECONDS[name]
        if name == "sweep":
            return free_sweep(start, arm.limits, seconds, is_free)
        from armbridge_controllers.motion.excitation import excitation

        return excitation(arm.model, arm.limits, start, seconds=seconds, is_free=is_free)
    if not (path := Path(name).expanduser()).suffix and not path.exists():
        raise InputError(unknown("motion", str(name), [*MOTIONS, "a file"]))
    from armbridge.logs.motion import read_motion

    return read_motion(path, arm)


def kick_of(arm: Arm, start: Array) -> Kick:
    torque = arm.file.kick
    if torque is not None and len(torque) != arm.model.n:
        raise InputError(f"{arm.label}: kick has {len(torque)} torques, but the arm has {arm.model.n} joints")
    return Kick(start, gentle_kick(arm.model, start, arm.limits) if torque is None else np.array(torque))
