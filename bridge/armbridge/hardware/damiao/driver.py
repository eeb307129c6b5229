"""The Damiao driver, in MIT mode.

Each command is answered with feedback, so while the motors are commanded a read only collects the
answers to the last write. They are stamped with the time of that write. Nothing is saved to flash.
"""

from collections.abc import Sequence
from contextlib import suppress
from math import inf, tau

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.damiao.bus import DamiaoBus
from armbridge.hardware.damiao.models import MODELS, model_name
from armbridge.hardware.damiao.registers import Registers
from armbridge.hardware.family import Feedback, Setup
from armbridge.logs.ticks import AGE, EFFORT, QD, TEMPERATURE, TORQUE, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.damiao import Register, Setpoint, Special, Status
from armbridge_urdf.errors import InputError

_FRESH_FOR = 0.05
_END_OF_RANGE = 0.3
_ERRORS: dict[int, str] = {
    Status.OVERVOLTAGE: "has too high a supply voltage",
    Status.UNDERVOLTAGE: "has too low a supply voltage",
    Status.OVERCURRENT: "drew too much current",
    Status.HOT_DRIVER: "is overheated in its driver",
    Status.HOT_WINDING: "is overheated in its winding",
    Status.TIMED_OUT: "was stopped by its watchdog",
    Status.OVERLOAD: "is overloaded",
}


class DamiaoDriver:
    write_time = 0.0

    def __init__(self, link: CanLink, setup: Setup) -> None:
        self._link = link
        self._setup = setup
        self._motors = {motor.id: motor for motor in setup.motors}
        self._ids = list(self._motors)
        self._index = {motor: index for index, motor in enumerate(self._ids)}
        self._registers = Registers(link, {motor.id: str(motor) for motor in setup.motors})
        self._bus = DamiaoBus(link, self._registers, {}, {})
        self._enabled = False
        self._asked_at = -inf
        self._missed: set[int] = set()

    @property
    def modes(self) -> Modes:
        position_only = np.array([motor.position_only for motor in self._setup.motors])
        unaided: list[StopMode] = ["hold", "damp", "release"]
        return Modes(
            position_only,
            damiao.MOST_KP * ~position_only,
            damiao.MOST_KD * ~position_only,
            frozenset(unaided),
        )

    @property
    def turns(self) -> Array:
        return np.full(len(self._ids), tau)

    def roll_call(self) -> set[int]:
        heard = set(self._registers.sweep(Register.MOTOR_ID, damiao.IDS))
        return heard.union(
            self._registers.gather(Register.MOTOR_ID, [i for i in self._ids if i not in heard])
        )

    def connect(self) -> None:
        all_ranges = self._registers.ranges(self._ids)
        gears = self._registers.get(Register.GEAR_RATIO, self._ids)
        reply_ids = self._registers.get(Register.MASTER_ID, self._ids)
        taken: dict[int, int] = {}
        for each, motor in self._motors.items():
            ranges, reply_id = all_ranges[each], int(reply_ids[each])
            if not all(0 < value < inf for value in ranges):
                raise BusError(f"{motor} stores the ranges {tuple(ranges)}; restore PMAX, VMAX and TMAX")
            if abs(gears[each] - MODELS[motor.model].gear) >= 0.5:
                raise InputError(
                    f"{motor} is a {model_name(gears[each], ranges)}, not a {motor.model}; "
                    f"set joints.{motor.joint}.motor in the arm file"
                )
            if reply_id in taken.values() or reply_id in self._ids or motor.reply_id not in (None, reply_id):
                wanted = each + damiao.MASTER_ID_OFFSET if motor.reply_id is None else motor.reply_id
                raise InputError(
                    f"{motor} answers on id {reply_id}, which is not its own; "
                    f"mend that with `armbridge configure --id {each} --new-reply-id {wanted}`"
                )
            taken[each] = reply_id
        self._bus = DamiaoBus(self._link, self._registers, all_ranges, taken)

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
            column[AGE] = asked_at
            column[TEMPERATURE] = max(sample.driver_temperature, sample.winding_temperature)
            feedback.powered[index] = sample.status == Status.ENABLED
            if error := self._error(motor, sample):
                feedback.errors[index] = error
            else:
                feedback.errors.pop(index, None)

    def enable(self, hold: Array, travel: Array) -> None:
        self._asked_at = -inf
        samples = self._bus.sample(self._ids)
        on = [motor for motor in self._ids if samples[motor].status == Status.ENABLED]
        off = [motor for motor in self._ids if motor not in on]
        modes = self._registers.get(Register.MODE, self._ids)
        for motor in self._ids:
            self._refuse_unfit(motor, wrong_mode=motor in on and modes[motor] != damiao.MIT_MODE)
        self._registers.put(
            Register.MODE, {m: damiao.MIT_MODE for m in off if modes[m] != damiao.MIT_MODE}, "MIT mode"
        )
        self._set_timeout(off, self._setup.watchdog)

        rows = dict(zip(self._ids, hold.T.tolist(), strict=True))
        resting = {
            m: self._bus.setpoint(m, self._as_taken(m, [samples[m].position, 0, 0, 0, 0])) for m in off
        }
        holding = {m: self._bus.setpoint(m, self._carrying(m, rows[m])) for m in on}
        # Enabling may resume the last setpoint, so a harmless one goes both before and after.
        starting = {
            m: [rest, self._bus.special(m, Special.CLEAR_ERROR), self._bus.special(m, Special.ENABLE), rest]
            for m, rest in resting.items()
        }
        try:
            self._bus.insist(starting, "that it is enabled", enabled=True)
            # The timeout may count from the last command, which for a motor left holding was long ago.
            self._bus.insist({m: [frame] for m, frame in holding.items()}, "its hold", enabled=True)
            self._set_timeout(on, self._setup.watchdog, [*resting.values(), *holding.values()])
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
        self._enabled, self._asked_at = False, -inf
        if stop_mode == "release":
            self._release(self._ids)
            return
        last = {
            motor: self._as_taken(motor, row) for motor, row in zip(self._ids, hold.T.tolist(), strict=True)
        }
        if stop_mode == "damp":
            last = {motor: Setpoint(kd=setpoint.kd) for motor, setpoint in last.items()}
        frames = {motor: [self._bus.setpoint(motor, setpoint)] for motor, setpoint in last.items()}
        try:
            self._set_timeout(self._ids, 0, [frame for (frame,) in frames.values()])
        finally:
            self._bus.insist(frames, f"that it will {stop_mode}", enabled=True)

    def _as_taken(self, motor: int, row: Sequence[float]) -> Setpoint:
        settings = self._motors[motor]
        if settings.position_only:
            return Setpoint(row[0], 0, settings.stiffness or 0, settings.damping or 0)
        return Setpoint(*row)

    def _carrying(self, motor: int, row: Sequence[float]) -> Setpoint:
        """A hold whose torque counts even for a position-only motor, as its old goal is not known."""
        return self._as_taken(motor, row)._replace(torque=row[TORQUE])

    def _error(self, motor: int, sample: damiao.Feedback) -> str | None:
        most = self._bus.ranges[motor].position
        if abs(sample.position) > most - _END_OF_RANGE:
            return f"is at the end of its range of {most:.3g} rad each way, past which its position may wrap"
        if sample.status in (Status.DISABLED, Status.ENABLED) or (
            sample.status == Status.TIMED_OUT and not self._enabled
        ):
            return None
        return _ERRORS.get(sample.status, f"reports the unknown status {sample.status:X}")

    def _refuse_unfit(self, each: int, *, wrong_mode: bool) -> None:
        motor = self._motors[each]
        if wrong_mode:
            raise InputError(
                f"{motor} is powered in another mode than MIT, and to change that would drop the arm; "
                "support the arm and cycle its power first"
            )
        most = self._bus.ranges[each].torque
        if most < min(motor.effort, MODELS[motor.model].peak_torque):
            raise InputError(
                f"{motor} stores a TMAX of {most:.3g} N m, below the {motor.effort:.3g} N m "
                f"of joints.{motor.joint}.effort; lower the one or raise the other"
            )
        if motor.position_only and (
            (motor.stiffness or 0) > damiao.MOST_KP or (motor.damping or 0) > damiao.MOST_KD
        ):
            raise InputError(
                f"{motor} takes a stiffness of up to {damiao.MOST_KP:g} and a damping of up to "
                f"{damiao.MOST_KD:g} at its shaft; lower the joint's servo_stiffness or servo_damping"
            )

    def _set_timeout(self, ids: Sequence[int], seconds: float, meanwhile: Sequence[CanFrame] = ()) -> None:
        steps = dict.fromkeys(ids, round(seconds / damiao.TIMEOUT_STEP))
        self._registers.put(Register.TIMEOUT, steps, "its timeout", meanwhile)

    def _release(self, ids: Sequence[int]) -> None:
        """The empty setpoint is what the next program's enable would resume."""
        frames = {m: [self._bus.setpoint(m, Setpoint()), self._bus.special(m, Special.DISABLE)] for m in ids}
        self._bus.insist(frames, "that it is disabled", enabled=False)
