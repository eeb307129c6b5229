"""What a controller is given, and what it gives back. Arrays are (n,), SI, in joint order."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array


@dataclass(slots=True)
class State:
    """The arm as measured at `t`, in seconds since the bridge opened.

    `effort` is None if no joint measures it, and NaN for single joints that do not. `dt` is the
    loop's nominal period. `command` is the torque that the tick before asked of each joint. `max_kd`
    is the most damping that each drive can apply itself; beyond it, the host closes the loop.
    `external` is the estimated torque from outside, absent as `effort` is and while the arm is not powered.
    """

    t: float
    q: Array
    qd: Array
    effort: Array | None = None
    dt: float = 0.002
    command: Array | None = None
    max_kd: Array | None = None
    external: Array | None = None


class Restart(State):
    """A state to reset with, when the same kind of controller was cut off a moment ago in its handover.

    The torque in force is then its own. Eased in again at each such run, it would pile up.
    """

    __slots__ = ()


@dataclass(slots=True)
class Target:
    """Where the arm should be. `push` is a test torque that the loop adds to any command."""

    q: Array
    qd: Array
    qdd: Array
    push: Array | None = None

    @classmethod
    def at_rest(cls, q: Array) -> "Target":
        return cls(np.array(q, dtype=float), np.zeros(len(q)), np.zeros(len(q)))


@dataclass(slots=True)
class Command:
    """Asks each drive for `torque + kp * (position - q) + kd * (velocity - qd)`.

    A number stands for all joints. With no position or velocity, the target's is used.
    """

    torque: ArrayLike = 0.0
    position: ArrayLike | None = None
    velocity: ArrayLike | None = None
    kp: ArrayLike = 0.0
    kd: ArrayLike = 0.0


class Controller(Protocol):
    """A control law. It takes time from the state and does no input or output."""

    def reset(self, state: State) -> None:
        """Forget the past and start from `state`. Called before each run."""

    def update(self, state: State, target: Target) -> Command | ArrayLike:
        """This tick's command; a bare array is taken as torques."""
