"""The Damiao driver, in MIT mode.

Each command is answered with feedback, so while the motors are commanded a read only collects the
answers to the last write. They are stamped with the time of that write. Nothing is saved to flash.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf, tau

import numpy as np

from armbridge.backends.base import Modes, Parting
from armbridge.buses.links import CanLink
from armbridge.errors import BusError
from armbridge.loop.ticks import AGE, EFFORT, QD, TEMPERATURE, TORQUE, Q
from armbridge.servos.damiao.models import MODELS, model_name
from armbridge.servos.damiao.registers import Registers
from armbridge.servos.family import Feedback, Setup
from armbridge_controllers.arrays import Array
from armbridge_protocol import damiao
from armbridge_protocol.can_frame import CanFrame, frame_time
from armbridge_protocol.damiao import Operation, Ranges, Register, Setpoint, Special, Status
from armbridge_urdf.errors import InputError

_SETUP_PATIENCE = 0.06
_SETUP_TRIES = 4
_GRACE = 0.002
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
        self._ranges: dict[int, Ranges] = {}
        self._by_reply_id: dict[int, int] = {}
        self._enabled = False
        self._asked_at = -inf
        self._missed: set[int] = set()

    @property
    def modes(self) -> Modes:
        position_only = np.array([motor.position_only for motor in self._setup.motors])
        unaided: list[Parting] = ["hold", "damp", "release"]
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
        self._ranges = self._registers.ranges(self._ids)
        gears = self._registers.get(Register.GEAR_RATIO, self._ids)
        reply_ids = self._registers.get(Register.MASTER_ID, self._ids)
        self._by_reply_id = {}
        for each, motor in self._motors.items():
            ranges, reply_id = self._ranges[each], int(reply_ids[each])
            if not all(0 < value < inf for value in ranges):
                raise BusError(f"{motor} stores the ranges {tuple(ranges)}; restore PMAX, VMAX and TMAX")
            if abs(gears[each] - MODELS[motor.model].gear) >= 0.5:
                raise InputError(
                    f"{motor} is a {model_name(gears[each], ranges)}, not a {motor.model}; "
                    f"set joints.{motor.joint}.motor in the arm file"
                )
            if (
                reply_id in self._by_reply_id
                or reply_id in self._ids
                or motor.reply_id not in (None, reply_id)
            ):
                wanted = each + damiao.MASTER_ID_OFFSET if motor.reply_id is None else motor.reply_id
                raise InputError(
                    f"{motor} answers on id {reply_id}, which is not its own; "
                    f"mend that with `armbridge configure --id {each} --new-reply-id {wanted}`"
                )
            self._by_reply_id[reply_id] = each

    def read(self, feedback: Feedback, patience: float) -> None:
        link, asked_at = self._link, self._asked_at
        if link.clock.now() - asked_at > _FRESH_FOR:
            self._drain()
            asked_at = link.clock.now()
            self._refresh(self._ids)
        self._asked_at = -inf
        needed = set(self._ids) - self._missed or set(self._ids)
        heard = self._collect(self._ids, needed, patience / 2)
        if not needed <= heard.keys():
            link.health.retries += 1
            silent = [motor for motor in self._ids if motor not in heard]
            self._refresh(silent)
            heard |= self._collect(silent, needed - heard.keys(), patience / 2)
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
        samples = self._sample(self._ids)
        if silent := [motor for motor in self._ids if motor not in samples]:
            raise BusError(
                f"{self._registers.named(silent)} did not answer on {self._link.name}; check the cables"
            )
        on = [motor for motor in self._ids if samples[motor].status == Status.ENABLED]
        off = [motor for motor in self._ids if motor not in on]
        modes = self._registers.get(Register.MODE, self._ids)
        for motor in self._ids:
            self._refuse_unfit(motor, wrong_mode=motor in on and modes[motor] != damiao.MIT_MODE)
        self._registers.put(
            Register.MODE, {m: damiao.MIT_MODE for m in off if modes[m] != damiao.MIT_MODE}, "MIT mode"
        )
        self._set_timeout(off, self._setup.watchdog)

        holding = dict(zip(self._ids, hold.T.tolist(), strict=True))
        try:
            first = {}
            for motor in off:
                here = samples[motor].position
                rest = self._setpoint(motor, self._as_taken(motor, [here, 0, 0, 0, 0]))
                # Enabling may resume the last setpoint, so a harmless one goes both before and after.
                first[motor] = [
                    rest,
                    self._special(motor, Special.CLEAR_ERROR),
                    self._special(motor, Special.ENABLE),
                    rest,
                ]
            self._insist(first, Status.ENABLED, "that it is enabled")
            # The timeout may count from the last command, which for a motor left holding was long ago.
            self._insist(
                {m: [self._setpoint(m, self._carrying(m, holding[m]))] for m in on},
                Status.ENABLED,
                "its hold",
            )
            self._set_timeout(on, self._setup.watchdog)
        except BaseException:
            with suppress(BusError):
                self._release(off)
            raise
        self._enabled = True

    def write(self, command: Array) -> None:
        if not self._enabled:
            return
        rows = zip(self._ids, command.T.tolist(), strict=True)
        frames = [self._setpoint(motor, self._as_taken(motor, row)) for motor, row in rows]
        self._drain()
        self._asked_at = self._link.clock.now()
        self._link.send(frames)

    def set_fallback(self, hold: Array) -> None:
        """These motors have no command to fall back on."""

    def stop(self, parting: Parting, hold: Array) -> None:
        """A motor goes on with its last setpoint once its timeout is off, which is how it holds or damps."""
        self._enabled = False
        if parting == "release":
            self._release(self._ids)
            return
        last = {
            motor: self._as_taken(motor, row) for motor, row in zip(self._ids, hold.T.tolist(), strict=True)
        }
        if parting == "damp":
            last = {motor: Setpoint(kd=setpoint.kd) for motor, setpoint in last.items()}
        frames = {motor: [self._setpoint(motor, setpoint)] for motor, setpoint in last.items()}
        self._link.send([frame for (frame,) in frames.values()])
        try:
            self._set_timeout(self._ids, 0)
        finally:
            self._insist(frames, Status.ENABLED, f"that it will {parting}")

    def _as_taken(self, motor: int, row: Sequence[float]) -> Setpoint:
        settings = self._motors[motor]
        if settings.position_only:
            return Setpoint(row[0], 0, settings.stiffness or 0, settings.damping or 0)
        return Setpoint(*row)

    def _carrying(self, motor: int, row: Sequence[float]) -> Setpoint:
        """A hold whose torque counts even for a position-only motor, as its old goal is not known."""
        return self._as_taken(motor, row)._replace(torque=row[TORQUE])

    def _setpoint(self, motor: int, setpoint: Setpoint) -> CanFrame:
        return self._registers.frame(motor, damiao.encode_setpoint(setpoint, self._ranges[motor]))

    def _special(self, motor: int, command: Special) -> CanFrame:
        return self._registers.frame(motor, damiao.encode_special(command))

    def _error(self, motor: int, sample: damiao.Feedback) -> str | None:
        most = self._ranges[motor].position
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
        most = self._ranges[each].torque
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

    def _set_timeout(self, ids: Sequence[int], seconds: float) -> None:
        self._registers.put(
            Register.TIMEOUT, dict.fromkeys(ids, round(seconds / damiao.TIMEOUT_STEP)), "its timeout"
        )

    def _release(self, ids: Sequence[int]) -> None:
        """The empty setpoint is what the next program's enable would resume."""
        frames = {m: [self._setpoint(m, Setpoint()), self._special(m, Special.DISABLE)] for m in ids}
        self._insist(frames, Status.DISABLED, "that it is disabled")

    def _insist(self, frames: Mapping[int, Sequence[CanFrame]], status: Status, what: str) -> None:
        """Send each motor its frames until it is enabled or not, as `status` says."""
        link, pending = self._link, list(frames)
        for _ in range(_SETUP_TRIES):
            for motor in pending:
                link.send(frames[motor])
                link.clock.sleep_until(link.clock.now() + self._round_trips(len(frames[motor])))
            samples = self._sample(pending, tries=1)
            done = [
                m for m, s in samples.items() if (s.status == Status.ENABLED) == (status == Status.ENABLED)
            ]
            pending = [motor for motor in pending if motor not in done]
        if pending:
            raise BusError(
                f"{self._registers.named(pending)} did not confirm {what}; check the cables and the supply"
            )

    def _sample(self, ids: Sequence[int], tries: int = _SETUP_TRIES) -> dict[int, damiao.Feedback]:
        """Fresh feedback. A register is read first, so that the answers to earlier commands have passed."""
        heard: dict[int, damiao.Feedback] = {}
        self._asked_at = -inf
        self._registers.sweep(Register.MOTOR_ID, ids)
        for _ in range(tries):
            if pending := [motor for motor in ids if motor not in heard]:
                self._refresh(pending)
                heard |= self._collect(pending, set(pending), _SETUP_PATIENCE)
        return heard

    def _refresh(self, ids: Sequence[int]) -> None:
        self._link.send([self._registers.request(motor, Operation.REFRESH) for motor in ids])

    def _drain(self) -> None:
        for frame in self._link.receive(0.0):
            self._registers.claim(frame)

    def _round_trips(self, count: int) -> float:
        link = self._link
        return 2 * count * frame_time(self._registers.frame(0, bytes(8)), link.bitrate, link.data_bitrate)

    def _collect(self, ids: Sequence[int], needed: set[int], patience: float) -> dict[int, damiao.Feedback]:
        """The newest feedback of each. Those that are not `needed` are hardly waited for."""
        link, heard = self._link, dict[int, damiao.Feedback]()
        due = link.clock.now() + self._round_trips(len(ids))
        deadline = due + patience
        while len(heard) < len(ids) and (frames := link.receive(deadline)):
            for frame in frames:
                motor = self._by_reply_id.get(frame.id)
                if motor is None or motor not in ids or frame.extended or self._registers.claim(frame):
                    continue
                sample = damiao.decode_feedback(frame.data, self._ranges[motor])
                if sample and sample.motor == motor:
                    heard[motor] = sample
                else:
                    link.health.corrupt += 1
            if link.clock.now() > deadline + _GRACE:
                break
            if heard.keys() >= needed:
                deadline = min(deadline, max(link.clock.now(), due) + _GRACE)
        link.health.timeouts += len(heard) < len(ids)
        return heard
