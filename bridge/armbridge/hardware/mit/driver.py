"""The driver of MIT-mode motors, but for what a family says of its own.

Each command is answered with feedback, so while the motors are commanded a read only collects the
answers to the last write. They are stamped with the time of that write. Nothing is saved to flash.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf, tau
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.family import Feedback, Motor, Setup
from armbridge.hardware.mit.bus import MitBus, Sample
from armbridge.logs.ticks import AGE, EFFORT, QD, TEMPERATURE, TORQUE, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.mit import Setpoint
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_FRESH_FOR = 0.05
_END_OF_RANGE = 0.3

BusT = TypeVar("BusT", bound=MitBus)


class Bounds(NamedTuple):
    """The greatest position, each way, and gains that a motor can be sent."""

    position: float
    kp: float
    kd: float


class MitDriver(ABC, Generic[BusT]):
    """A family's `connect` fills `_bounds`."""

    write_time = 0.0

    def __init__(self, bus: type[BusT], link: CanLink, setup: Setup) -> None:
        self._link = link
        self._setup = setup
        self._motors = {motor.id: motor for motor in setup.motors}
        self._ids = list(self._motors)
        self._index = {motor: index for index, motor in enumerate(self._ids)}
        self._bus = bus(link, {motor.id: str(motor) for motor in setup.motors})
        self._bounds: dict[int, Bounds] = {}
        self._enabled = False
        self._asked_at = -inf
        self._missed: set[int] = set()

    @abstractmethod
    def _prepare(self, motors: Sequence[Motor]) -> dict[int, dict[int, float]]:
        """Raises InputError if one cannot do its joint's work. Gives limits to set, by register and id."""

    @property
    def modes(self) -> Modes:
        position_only = np.array([motor.position_only for motor in self._setup.motors])
        _, kp, kd = np.array([self._bounds[motor] for motor in self._ids]).T
        unaided: list[StopMode] = ["hold", "damp", "release"]
        return Modes(position_only, kp * ~position_only, kd * ~position_only, frozenset(unaided))

    @property
    def turns(self) -> Array:
        return np.full(len(self._ids), tau)

    def read(self, feedback: Feedback, patience: float) -> None:
        link, asked_at = self._link, self._asked_at
        if link.clock.now() - asked_at > _FRESH_FOR:
            self._bus.drain()
            asked_at = link.clock.now()
            self._bus.refresh(self._ids)
        self._asked_at = -inf
        needed = set(self._ids) - self._missed or set(self._ids)
        heard = self._bus.collect(self._ids, needed, patience / 2)
        if not needed <= heard.keys():
            link.health.retries += 1
            silent = [motor for motor in self._ids if motor not in heard]
            self._bus.refresh(silent)
            heard |= self._bus.collect(silent, needed - heard.keys(), patience / 2)
        self._missed = set(self._ids).difference(heard)
        for motor, sample in heard.items():
            index = self._index[motor]
            column = feedback.values[:, index]
            column[Q], column[QD], column[EFFORT] = sample.position, sample.velocity, sample.torque
            column[AGE], column[TEMPERATURE] = asked_at, sample.temperature
            feedback.powered[index] = sample.powered
            if error := self._error(sample):
                feedback.errors[index] = error
            else:
                feedback.errors.pop(index, None)

    def enable(self, hold: Array, travel: Array) -> None:
        self._asked_at, bus = -inf, self._bus
        samples = bus.sample(self._ids)
        on = [motor for motor in self._ids if samples[motor].powered]
        off = [motor for motor in self._ids if motor not in on]
        modes = bus.get(bus.mode_register, self._ids)
        for motor in self._ids:
            self._refuse_unfit(motor, wrong_mode=motor in on and modes[motor] != bus.mit_mode)
        settings = self._prepare(self._setup.motors)
        settings[bus.mode_register] = {motor: bus.mit_mode for motor in off if modes[motor] != bus.mit_mode}
        timeout = round(self._setup.watchdog / bus.timeout_step)
        # A hold turns the timeout off, and must not wait for a note to be written then.
        present = bus.get(bus.timeout_register, self._ids)
        bus.borrowed.note(bus.timeout_register, present, dict.fromkeys(self._ids, (timeout, 0)))
        for register, values in settings.items():
            ours = {motor: [value] for motor, value in values.items()}
            bus.borrowed.note(register, bus.get(register, list(values)), ours)

        rows = dict(zip(self._ids, hold.T.tolist(), strict=True))
        resting = {m: bus.setpoint(m, self._as_taken(m, [samples[m].position, 0, 0, 0, 0])) for m in off}
        holding = {m: bus.setpoint(m, self._carrying(m, rows[m])) for m in on}
        # Enabling may resume the last setpoint, so a harmless one goes both before and after.
        starting = {motor: [rest, *bus.starting(motor), rest] for motor, rest in resting.items()}
        try:
            bus.put(bus.timeout_register, dict.fromkeys(off, timeout), "its timeout")
            for register, values in settings.items():
                bus.put(register, values, "MIT mode" if register == bus.mode_register else "its limit")
            bus.require_confirmed(bus.insist(starting, powered=True), "that it is enabled")
            # The timeout may count from the last command, which for a motor left holding was long ago.
            bus.require_confirmed(bus.insist({m: [f] for m, f in holding.items()}, powered=True), "its hold")
            self._start_timeouts({m: present[m] for m in on}, timeout, [*resting.values(), *holding.values()])
        except BaseException:
            with suppress(BusError):
                self._release(off)
            raise
        self._enabled = True

    def write(self, command: Array) -> None:
        if not self._enabled:
            return
        rows = zip(self._ids, command.T.tolist(), strict=True)
        frames = [self._bus.setpoint(motor, self._as_taken(motor, row)) for motor, row in rows]
        self._bus.drain()
        self._asked_at = self._link.clock.now()
        self._link.send(frames)

    def set_fallback(self, hold: Array) -> None:
        """These motors have no command to fall back on."""

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        """A motor goes on with its last setpoint once its timeout is off, which is how it holds or damps."""
        self._enabled, self._asked_at, bus = False, -inf, self._bus
        if stop_mode == "release":
            self._release(self._ids)
            return
        last = {
            motor: self._as_taken(motor, row) for motor, row in zip(self._ids, hold.T.tolist(), strict=True)
        }
        if stop_mode == "damp":
            last = {motor: Setpoint(kd=setpoint.kd) for motor, setpoint in last.items()}
        frames = {motor: [bus.setpoint(motor, setpoint)] for motor, setpoint in last.items()}
        try:
            meanwhile = [frame for (frame,) in frames.values()]
            bus.put(bus.timeout_register, dict.fromkeys(self._ids, 0), "its timeout", meanwhile)
        finally:
            pending = bus.insist(frames, powered=True)
            # A motor that is off and has no timeout would later pass for one that has restarted.
            bus.give_back([motor for motor, sample in bus.sample_once(pending).items() if not sample.powered])
            bus.require_confirmed(pending, f"that it will {stop_mode}")
        if self._link.clock.real:
            _log.warning("the motors are left with no timeout; `armbridge release` puts their settings back")

    def _start_timeouts(
        self, before: Mapping[int, float], timeout: int, meanwhile: Sequence[CanFrame]
    ) -> None:
        """Of motors that carry the arm. After a failure no commands follow, so the old ones are put back."""
        bus = self._bus
        try:
            bus.put(bus.timeout_register, dict.fromkeys(before, timeout), "its timeout", meanwhile)
        except BaseException:
            with suppress(BusError):
                bus.put(bus.timeout_register, before, "its timeout", meanwhile)
            raise

    def _as_taken(self, motor: int, row: Sequence[float]) -> Setpoint:
        settings = self._motors[motor]
        if settings.position_only:
            return Setpoint(row[0], 0, settings.stiffness or 0, settings.damping or 0)
        return Setpoint(*row)

    def _carrying(self, motor: int, row: Sequence[float]) -> Setpoint:
        """A hold whose torque counts even for a position-only motor, as its old goal is not known."""
        return self._as_taken(motor, row)._replace(torque=row[TORQUE])

    def _error(self, sample: Sample) -> str | None:
        most = self._bounds[sample.motor].position
        if abs(sample.position) > most - _END_OF_RANGE:
            return f"is at the end of its range of {most:.3g} rad each way, past which its position may wrap"
        return None if sample.lapsed and not self._enabled else sample.error

    def _refuse_unfit(self, each: int, *, wrong_mode: bool) -> None:
        motor, most = self._motors[each], self._bounds[each]
        if wrong_mode:
            raise InputError(
                f"{motor} is powered in another mode than MIT, and to change that would drop the arm; "
                "support the arm and cycle its power first"
            )
        if motor.position_only and ((motor.stiffness or 0) > most.kp or (motor.damping or 0) > most.kd):
            raise InputError(
                f"{motor} takes a stiffness of up to {most.kp:g} and a damping of up to "
                f"{most.kd:g} at its shaft; lower the joint's servo_stiffness or servo_damping"
            )

    def _release(self, ids: Sequence[int]) -> None:
        """The empty setpoint is what the next program's enable would resume."""
        bus = self._bus
        pending = bus.insist({m: [bus.setpoint(m, Setpoint()), bus.stopping(m)] for m in ids}, powered=False)
        bus.give_back([motor for motor in ids if motor not in pending])
        bus.require_confirmed(pending, "that it is disabled")
