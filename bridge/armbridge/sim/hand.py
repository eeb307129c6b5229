"""What a person does to a simulated arm: pushes it, drags it by one point, or leads it along a motion."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import position_margins, travel
from armbridge.sim.stepping import HAND_EFFORT, HAND_VELOCITY, HELD_BY, IN_HAND
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.survey import survey
from armbridge_urdf.errors import InputError

_CATCH_UP_SECONDS = 0.03
_MOST_MARGINS = 10  # of the guard's, past a limit: a hand may press on a stop, but degrees are no radians
# What a hand has to spare on a joint, once it has lifted the arm and overcome its friction.
_SPARE_EFFORT = {"rad": 0.5, "m": 20.0}
_BRISK_SPEED, _BRISK_ACCELERATION = 3.0, 100.0  # rad/s and rad/s^2, or the same in m


@dataclass(eq=False)
class Push:
    """`force` (3,), in the world's frame, for `seconds` more, at `point` in the frame of a link or object."""

    body: str
    force: Array
    seconds: float
    point: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(eq=False)
class Drag:
    """A spring and a damper that draw the point of `push` to `goal` (3,), with `most` newtons at most."""

    push: Push
    goal: Array
    stiffness: float
    damping: float
    most: float

    def pull(self, position: Array, velocity: Array) -> None:
        spring = self.stiffness * (self.goal - position)
        spring *= self.most / max(float(np.linalg.norm(spring)), self.most)
        self.push.force = spring - self.damping * velocity


class Hand:
    """Leads every joint through the poses `q` (N, n) at times `t` (N,), in straight lines.

    It is strong enough for an arm that is limp or floats. A stop holds it back.
    """

    def __init__(self, arm: Arm, t: Array, q: Array) -> None:
        self._t, self._q, self._time = t - t[0], q, 0.0
        loads, drives = survey(arm.model), arm.model.drives
        heaviest = np.abs(loads.masses).sum(axis=2).max(axis=0)
        self._effort = (
            (1 + drives.load_friction) * (loads.gravity + _BRISK_ACCELERATION * heaviest)
            + (drives.coulomb + drives.joint_coulomb)
            + _BRISK_SPEED * (drives.viscous + drives.joint_viscous)
            + [_SPARE_EFFORT[joint.unit] for joint in arm.description.independent]
        )

    @property
    def start(self) -> Array:
        return np.asarray(self._q[0])

    def lead(self, q: Array, dt: float, support: Array) -> bool:
        """Fills `support` for one step from pose `q`. Returns False once the motion is over."""
        if self._time > self._t[-1] + 5 * _CATCH_UP_SECONDS:
            return False
        now, self._time = self._at(self._time), self._time + dt
        support[HELD_BY], support[HAND_EFFORT] = IN_HAND, self._effort
        support[HAND_VELOCITY] = (self._at(self._time) - now) / dt + (now - q) / _CATCH_UP_SECONDS
        return True

    def _at(self, time: float) -> Array:
        if time >= self._t[-1]:
            return np.asarray(self._q[-1])
        row = int(np.searchsorted(self._t, time, side="right")) - 1
        share = (time - self._t[row]) / (self._t[row + 1] - self._t[row])
        return np.asarray(self._q[row] + share * (self._q[row + 1] - self._q[row]))


def read_hand(path: Path, arm: Arm, mapping: list[str] | None = None) -> Hand:
    """The hand that follows a table or a log, at its own pace. A joint that the file lacks stays at home."""
    from armbridge.logs.read import read_log

    recording, twin = read_log(path, arm, mapping=mapping).recording, arm.twin()
    q, joints = np.where(recording.measured, recording.q, arm.home), twin.description.independent
    lower, upper = travel(joints, twin.joints)
    if (beyond := np.abs(q - np.clip(q, lower, upper)) > _MOST_MARGINS * position_margins(joints)).any():
        row, j = np.argwhere(beyond)[0]
        raise InputError(
            f"{path}: takes {joints[j].name} to {q[row, j]:.3g} {joints[j].unit}, far past its stops near "
            f"{lower[j]:.3g} and {upper[j]:.3g}. Check the file's unit"
        )
    return Hand(twin, recording.t, q)
