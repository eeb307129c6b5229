"""The one tick: wait, read, check, sample the target, run the controller, guard, write, record."""

from collections.abc import Callable
from dataclasses import KW_ONLY, asdict, dataclass, field
from math import inf
from typing import Any

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.errors import BusError, Fault, ServoFault
from armbridge.hardware.backend import Backend
from armbridge.logs.ticks import QD, SCALARS, Event, Phase, Q, Ticks, state_in
from armbridge.runtime import payload
from armbridge.runtime.grippers import Grippers
from armbridge.runtime.guard import Guard
from armbridge.runtime.recorder import Recorder
from armbridge.runtime.requests import fill_request
from armbridge.runtime.world import WorldRecorder
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller, State, Target
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.kick import Kick

_T, _SENT_AT, _PHASE, _LATE, _BUS_ERRORS = range(len(SCALARS))

# A gap between ticks that is longer than this, and than four periods, is a stall.
_STALL_SECONDS = 0.03
# Limits on rates count the time since the last tick up to this, or three periods, and not a whole stall.
_LONGEST_ELAPSED = 0.02
_AT_REST = 0.02  # of the velocity limit


class Cancelled(BaseException):
    """Ends what the loop is doing, because a stop is waiting. No handler of errors may swallow it."""


class Caller:
    """Whoever called the supervisor, as the loop sees them. This one is in the same process.

    Any thread may set `cancelled`, after which only a stop is still followed. `gone` says that nobody is
    left to ask for anything.
    """

    cancelled = gone = False

    def sleep_until(self, clock: Clock, deadline: float) -> None:
        clock.sleep_until(deadline)

    def adopt(self, segment: "Segment") -> "Segment":
        """The segment of a run, with the caller's own code put in its place."""
        return segment

    def show(self, loop: "Loop | None") -> None:
        """Tells of a tick on a live target, or with None of its end."""

    def note_payload(self, new: payload.Payload) -> None:
        """A caller in another process has a model of its own to change."""


@dataclass(eq=False)
class Segment:
    """A controller that has been reset, on a motion, for `seconds` or `until` that says so.

    With no controller the loop only reads. `tracking` has the guard watch the tracking error, and
    `keeps_target` starts the next motion from the last target, and one that `floats` follows none. `clear`
    says that the motion is known to hit nothing, and `is_live` that it may slide along things. While
    `stopping`, only stale readings and blocked joints trip. The motion begins at its time `offset`, and
    `time` is how long it has been followed, or None before the first tick.
    """

    phase: Phase
    controller: Controller | None = None
    motion: Motion | None = None
    seconds: float = inf
    _: KW_ONLY
    until: Callable[[], bool] | None = None
    tracking: bool = False
    keeps_target: bool = False
    clear: bool = False
    is_live: bool = False
    floats: bool = False
    stopping: bool = False
    offset: float = 0.0
    time: float | None = field(default=None, init=False)

    def is_over(self, loop: "Loop") -> bool:
        spent = 0.0 if self.time is None else self.time + loop.dt
        return spent > self.seconds - loop.dt / 2 or (self.until is not None and self.until())

    def decide(self, loop: "Loop") -> Target | None:
        """Fills the loop's `request` for the tick that it has just read. Returns the target."""
        time = self.advance(loop)
        if self.controller is None or self.motion is None:
            return None
        target = self.motion.sample(time)
        self.note_target(loop, target)
        fill_request(self.controller.update(loop.present_state(), target), target, loop.request)
        return target

    def note_target(self, loop: "Loop", target: Target) -> None:
        loop.target[0], loop.target[1], loop.target[2] = target.q, target.qd, target.qdd
        self._speed = target.qd

    def advance(self, loop: "Loop") -> float:
        """The motion's time at this tick.

        After a stall it goes on from as far as the arm has come, or its target would leap, and be chased
        with the whole effort.
        """
        t, q = loop.t, loop.reading[Q]
        if self.time is None:
            self._begun, self._speed = t, np.zeros(len(q))
        elif (gap := t - self._last_t) > loop.stall:
            self._begun += gap - self._progress_in_stall(loop, gap, self.offset + self.time)
        self._last_t: float = t
        self._last_q: Array = q.copy()
        self.time = t - self._begun
        return self.offset + self.time

    def _progress_in_stall(self, loop: "Loop", gap: float, time: float) -> float:
        """The seconds by which the motion goes on from its `time`, over a stall of `gap` seconds."""
        limit = loop.arm.limits.velocity
        speed, moved = self._speed / limit, (loop.reading[Q] - self._last_q) / limit
        if np.abs(speed).max() > _AT_REST:
            return float(np.clip(moved @ speed / (speed @ speed), loop.dt, gap))
        # A target at rest may be about to set off. A kick's never does, and its torque must not be prolonged.
        has_ended = time >= getattr(self.motion, "duration", inf)
        return gap if self.motion is None or has_ended or isinstance(self.motion, Kick) else loop.stall


class Loop:
    """Ticks on one backend. One thread drives it at a time.

    `reading`, `target`, `request`, `sent` and `totals` are views of `row`, the tick in the making. `anchor`
    is where the next motion starts: the last target if the arm was following it, so that a sagging joint
    keeps its holding torque, and otherwise where the arm was measured. `deadline` is the next tick's, on the
    clock. `servo_faults` has the last that each joint has raised since it was enabled.
    """

    def __init__(
        self,
        arm: Arm,
        backend: Backend,
        clock: Clock,
        guard: Guard,
        recorder: Recorder,
        caller: Caller,
        t: float,
    ) -> None:
        self.arm, self.backend, self.clock, self.guard = arm, backend, clock, guard
        self.recorder, self.caller, self.gains = recorder, caller, guard.gains
        self.dt = self.elapsed = 1 / arm.rate
        self.stall = max(_STALL_SECONDS, 4 * self.dt)
        self.deadline, self.is_closed = -inf, False
        self.max_kd = backend.modes.drive_damping
        self.grippers = Grippers(arm, self.gains, backend.modes.position_only)
        self._has_grippers = bool(self.grippers.mask.any())
        self.servo_faults: dict[str | None, ServoFault] = {}
        port, has_objects = getattr(backend, "world", None), bool(arm.file.scene and arm.file.scene.objects)
        self.world = None if port is None else WorldRecorder(port, recorder, has_objects=has_objects)
        self._origin = clock.now() - t
        n = len(arm.joint_names)
        self.row = Ticks.blank(1, n).rows[0]
        vectors = self.row[len(SCALARS) :].reshape(-1, n)
        self.reading, self.target, self.request, self.sent, self.totals = np.split(
            vectors[:-1], [6, 9, 14, 19]
        )
        self._external, self._observer = vectors[-1], payload.ExternalTorques(arm.model, self.dt)
        self._is_deciding = False
        self._next_payload: payload.Payload | None = None
        self._decisions = vectors[6:]
        self.row[_T] = t
        self.anchor: Array = np.zeros(n)
        self._finished_row: Array = self.row.copy()

    @property
    def t(self) -> float:
        return float(self.row[_T])

    def now(self) -> float:
        return self.clock.now() - self._origin

    def state(self) -> State:
        """The last whole tick, which any thread may ask for."""
        return state_in(self._finished_row, self.dt, self.max_kd)

    def last_row(self) -> Array:
        return self._finished_row

    def present_state(self) -> State:
        """What the tick in the making has read."""
        return state_in(self.row, self.dt, self.max_kd)

    def is_still(self) -> bool:
        return bool((np.abs(self.reading[QD]) < _AT_REST * self.arm.limits.velocity).all())

    def anchor_within_limits(self) -> Array:
        """The anchor, no further past a limit than the arm is.

        The guard clips a spring's position, so a controller that took over from beyond would lose its pull.
        """
        q, limits = self.reading[Q], self.arm.limits
        return np.asarray(np.clip(self.anchor, np.fmin(limits.lower, q), np.fmax(limits.upper, q)))

    def event(self, kind: str, **details: Any) -> None:
        self.recorder.add_event(Event(self.t, kind, details))

    def follow(self, segment: Segment) -> None:
        while not segment.is_over(self):
            self.tick(segment)

    def tick(self, segment: Segment) -> None:
        """Raises Fault if the guard trips, and Cancelled if the caller wants a stop."""
        guard, reading, stopping, before = self.guard, self.reading, segment.stopping, self.t
        self._wait()
        if self.caller.cancelled and (self.is_closed or not stopping):
            raise Cancelled
        self.row[_PHASE] = segment.phase
        if segment.phase == Phase.WATCH:
            self.read(segment)
            self.elapsed = self.dt
            segment.decide(self)
            self.anchor = reading[Q].copy()
            self._record()
            return
        try:
            self.read(segment)
            guard.check_reading(reading, all_trips=not stopping)
            self.elapsed = min(max(self.t - before, self.dt), max(3 * self.dt, _LONGEST_ELAPSED))
            self._observer.update(self.t, reading, self._external)
            self._is_deciding = True
            target = segment.decide(self)
            assert target is not None
            if not stopping and segment.phase != Phase.RAMP:
                guard.check_surroundings(self.t, reading, target if segment.clear else None, segment.is_live)
            if segment.tracking:
                guard.check_tracking(reading, self.target[0])
            self.anchor = (self.target[0] if segment.keeps_target else reading[Q]).copy()
            request = self.request
            if self._has_grippers and not segment.keeps_target:
                if segment.floats:
                    request = self.grippers.while_floating(segment, self.target, self.totals[1], request)
                self.anchor = self.grippers.anchor(self.anchor, self.target[0], request)
            signals = self.t, self.elapsed, reading, request, self.sent, self.totals
            followed = self.target if segment.tracking else None
            guard.limit(*signals, push=target.push, followed=followed, walls=segment.phase != Phase.RAMP)
            if segment.phase == Phase.RUN:
                guard.check_run(*signals, floats=not segment.tracking)
        except Fault:
            self.row[_PHASE] = Phase.STOP  # the drives still have the command before
            self._record()
            raise
        self.backend.write(self.sent)
        self._record()

    def read(self, segment: Segment) -> None:
        clock, began = self.clock, self.clock.now()
        try:
            self.backend.read(self.reading)
            if clock.now() - began > self.stall:  # what was read is from before the stall
                self.backend.read(self.reading)
        except ServoFault as fault:
            self.servo_faults[fault.joint] = fault
            if not segment.stopping:
                raise
        except BusError as error:
            raise Fault(str(error), cause="bus") from error
        finally:
            self.row[_T] = clock.now() - self._origin
        if segment.stopping:
            self.forget_stale_speeds()

    def forget_stale_speeds(self) -> None:
        """Damping would push for ever against the last speed that a silent joint gave."""
        self.reading[QD, self.guard.silent(self.reading, 0.5)] = 0.0

    def set_payload(self, new: payload.Payload) -> None:
        """In the middle of a tick it waits for the end, so that a replay has the same model at each."""
        self._next_payload = new if self._is_deciding else None
        if not self._is_deciding:
            payload.load(self.arm, new)
            self.event(payload.EVENT, mass=new.mass, com=new.com)
            self.caller.note_payload(new)

    def end_tick(self) -> None:
        """Sets any payload that waited for the tick, which may have been cut short by an error."""
        self._is_deciding = False
        if self._next_payload is not None:
            self.set_payload(self._next_payload)

    def mark(self, phase: Phase) -> None:
        """Gives the tick in the making another phase than its segment's."""
        self.row[_PHASE] = phase

    def look(self) -> None:
        """Reads once, outside the rhythm of the loop, and takes that pose as the anchor."""
        self.backend.read(self.reading)
        self.row[_T] = max(self.now(), self.row[_T])
        self.anchor, self._finished_row = self.reading[Q].copy(), self.row.copy()

    def take_over(self, torque: Array | None) -> None:
        """Forgets what was sent before, and starts the rhythm afresh. `torque` is the motors', if known."""
        self._decisions[:] = np.nan
        self._observer.reset()
        if torque is not None:
            self.totals[1] = torque
        self._finished_row = self.row.copy()
        self.deadline = max(self.deadline, self.clock.now())

    def _wait(self) -> None:
        """A tick that is a period late is given up, not made up."""
        self.caller.sleep_until(self.clock, self.deadline)
        self.row[_LATE] = late = self.clock.now() - self.deadline
        self.deadline += (int(late / self.dt) + 1) * self.dt

    def _record(self) -> None:
        self.row[_SENT_AT] = self.clock.now() - self._origin
        self.row[_BUS_ERRORS] = self.backend.health.errors
        self._finished_row = self.row.copy()
        self.recorder.add_tick(self._finished_row)
        self.end_tick()
        if self.world is not None and self.row[_T] >= self.world.due:
            self.world.record(self.t)


def described(signal: State | Target) -> dict[str, Any]:
    """As an event holds it."""
    return {key: np.asarray(value).tolist() for key, value in asdict(signal).items()}
