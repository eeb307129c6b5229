"""The record of the loop: one flat row of float64 per tick, and events between the rows."""

from dataclasses import dataclass, field
from enum import IntEnum
from math import isnan
from typing import Any, Protocol

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import State, Target
from armbridge_urdf.errors import InputError, unknown

# `t` is when the state was read and `sent_at` when the command had been written, in seconds since the
# bridge opened. `late` is how long after its deadline the tick began. `bus_errors` is a running count.
SCALARS = ("t", "sent_at", "phase", "late", "bus_errors")

# The five rows of a command, wherever one travels as a (5, n) array.
COMMAND_ROWS = ("position", "velocity", "kp", "kd", "torque")
POSITION, VELOCITY, KP, KD, TORQUE = range(5)
# A simulated drive takes a sixth: the most torque that it gives, which is 0 if it is off.
LIMIT = 5

# The six rows of a reading. `age` is how long before `t` each joint was sampled.
READING_ROWS = ("q", "qd", "effort", "age", "temperature", "voltage")
Q, QD, EFFORT, AGE, TEMPERATURE, VOLTAGE = range(6)

# `request_*` is what the controller returned and `sent_*` what passed the guard. `request` and
# `command` are the whole torque of each at the measured state, and `external` the estimate of
# that from outside. What is absent is NaN.
VECTORS = (
    *READING_ROWS,
    *("target_q", "target_qd", "target_qdd"),
    *(f"request_{row}" for row in COMMAND_ROWS),
    *(f"sent_{row}" for row in COMMAND_ROWS),
    *("request", "command"),
    "external",
)


class Phase(IntEnum):
    """Who was in charge during a tick. The numbers are stored in logs."""

    WATCH = 0  # only reading: nothing was sent
    RAMP = 1  # the first torque is ramping in
    HOLD = 2  # the bridge's own controller holds the arm, or takes it to the start of a motion
    RUN = 3  # the user's controller
    STOP = 4  # the stop policy
    LATE = 5  # the user's code has not answered in time, so the bridge holds the arm


@dataclass(frozen=True, eq=False)
class Ticks:
    """Rows (N, width) for n joints. `ticks["t"]` is (N,) and `ticks["q"]` is (N, n); both are views."""

    rows: Array

    @staticmethod
    def width(joints: int) -> int:
        return len(SCALARS) + len(VECTORS) * joints

    @classmethod
    def blank(cls, count: int, joints: int) -> "Ticks":
        return cls(np.full((count, cls.width(joints)), np.nan))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Array:
        if name in SCALARS:
            return self.rows[:, SCALARS.index(name)]
        if name not in VECTORS:
            raise InputError(unknown("column", str(name), SCALARS + VECTORS))
        n = (self.rows.shape[1] - len(SCALARS)) // len(VECTORS)
        start = len(SCALARS) + VECTORS.index(name) * n
        return self.rows[:, start : start + n]


def state_in(row: Array, dt: float, max_kd: Array) -> State:
    """The state in one tick's row, as arrays that the caller may keep."""
    vectors = row[len(SCALARS) :].reshape(len(VECTORS), -1).copy()
    effort, command, external = vectors[EFFORT], vectors[-2], vectors[-1]
    measured = None if isnan(effort[0]) and np.isnan(effort).all() else effort
    sent = None if isnan(command[0]) else command
    felt = None if isnan(external[0]) and np.isnan(external).all() else external
    return State(float(row[0]), vectors[Q], vectors[QD], measured, dt, sent, max_kd, felt)


def target_in(row: Array, push: Array | None) -> Target:
    first = VECTORS.index("target_q")
    q, qd, qdd = row[len(SCALARS) :].reshape(len(VECTORS), -1)[first : first + 3].copy()
    return Target(q, qd, qdd, push)


@dataclass(frozen=True)
class Event:
    """Something that happened at `t`. `details` holds only what JSON can.

    backend   {name, rate, position_only}: the ticks that follow come from this backend
    run       {controller, instance, settings, state}: a controller was reset from `state` (the fields of
              State). `controller` is a built-in's name or a class's, `instance` is the same for each run of
              one object, and `settings` are its keyword arguments, or None if a script made it.
              With `continues`, the controller of the short run before went on, and was not reset;
              with `restart`, the state was a `Restart`
    late      {seconds, state, target}: the user's controller was given these, and its answer came too late
              to be used
    unchecked {joints}: these carried too little, as they were enabled, for a wrong sign to show
    fault     {cause, joint, message}
    stop      {policy, outcome, bus}: `bus` holds the counts of BusHealth
    push      {body, force, seconds}, payload {mass}: what the user did to a simulated world
    model_payload {mass, com}: from the next tick on, the model has this payload
    world     {objects, forces}: the top three rows of each object's pose, by name, and a [point, force] for
              each push. It comes up to 50 times a second while these change
    gap       {ticks}: this many ticks were not recorded
    signal    samples of the user's own, in arrays: see `signals.py`. They may come ahead of their ticks
    """

    t: float
    kind: str
    details: dict[str, Any] = field(default_factory=dict)


class Sink(Protocol):
    """Takes the record in order, in batches about 20 ms apart, on a thread that is not the loop's."""

    def add_ticks(self, ticks: Ticks) -> None: ...

    def add_event(self, event: Event) -> None: ...

    def close(self) -> None: ...
