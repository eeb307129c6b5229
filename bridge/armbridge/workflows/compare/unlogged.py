"""Joints with no position in a log are held at zero. Where that matters, the arm must not take the blame."""

from collections.abc import Sequence

import numpy as np

from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.words import listed

_POSES = 50
# An ordinary position, speed and acceleration, for a turning joint and for one that slides.
_STATE = {"rad": (0.5, 1.0, 2.0), "m": (0.01, 0.02, 0.04)}
_NOTABLE, _MINOR_JOINT = 0.03, 0.1


def unlogged_joints(model: Model, recording: Recording) -> tuple[str, ...]:
    """Those held at zero whose moving would clearly change the others' torques. A gripper's does not."""
    q = recording.q[:: len(recording.t) // _POSES + 1]
    held, found = model.gravity_torques(q), []
    size = np.sqrt(np.mean(held**2, axis=0))
    least = _NOTABLE * np.maximum(size, _MINOR_JOINT * size.max())
    for j in np.flatnonzero(~recording.measured):
        joint, state = model.description.independent[j], np.array([q, 0 * q, 0 * q])
        state[:, :, j] = np.array(_STATE[joint.unit])[:, None]
        change = np.sqrt(np.mean((model.inverse_dynamics(*state) - held) ** 2, axis=0))
        if (change > least)[recording.measured].any():
            found.append(joint.name)
    return tuple(found)


def unlogged_doubt(joints: Sequence[str]) -> str:
    return (
        f"The log has no position for {listed(joints)}, which alone may explain any difference from the "
        "model. Check the names of its columns, or set `locked` in the arm file for a joint that stood still."
    )
