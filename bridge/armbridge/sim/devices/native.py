"""The device's side of the native protocol, on an emulated rig. The C firmware follows the same rules."""

from dataclasses import dataclass
from math import isfinite

from armbridge.hardware.family import Setup
from armbridge.sim.emulation.device import Reply, Rig
from armbridge_protocol import native
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.native import LARGEST_HALF, LAYOUTS, Ability, Flag, Kind, Mode

ENCODER_STEP = 2.0**-16
SUPPLY_VOLTAGE = 24.0
HOTTEST = 80.0
_REPLY_DELAY = 20e-6
_REQUESTS = {int(kind): LAYOUTS[kind].unpack for kind in Kind if kind < Kind.INFO}


@dataclass
class _Joint:
    """`law` is position, velocity, kp, kd and torque; `fallback` the last three."""

    mode: Mode = Mode.OFF
    flags: int = int(Flag.NO_LIMITS)
    limit: float = 0.0
    watchdog: float = 0.0
    fed_at: float = 0.0
    law: tuple[float, ...] = (0.0,) * 5
    fallback: tuple[float, ...] = (0.0,) * 3
    target: tuple[float, ...] | None = None
    target_sequence: int = 0
    booted_at: float = 0.0


class _Drives:
    """A position-only motor is emulated as a servo that has its own loop and takes no torque."""

    def __init__(self, rig: Rig, setup: Setup) -> None:
        self._rig = rig
        self._setup = setup
        self._joints = [_Joint() for _ in setup.motors]
        self._addressed = {motor.id: [index] for index, motor in enumerate(setup.motors)}
        self._addressed[native.EVERY_JOINT] = list(range(len(setup.motors)))

    def advance(self, now: float) -> None:
        for index, joint in enumerate(self._joints):
            if joint.mode is Mode.RUN and now - joint.fed_at > joint.watchdog:
                self._enter(index, Mode.HOLD, now)
                joint.flags |= Flag.WATCHDOG

    def reboot(self, index: int, now: float) -> None:
        self._joints[index] = _Joint(booted_at=now)
        self._drive(index)

    def _answer(self, records: bytes, now: float) -> bytes:
        answers = []
        for each in native.split(records):
            if unpack := _REQUESTS.get(each[0]):
                kind, id_, sequence, tag, *data = unpack(each)
                if id_ == native.EVERY_JOINT and kind not in (Kind.HELLO, Kind.MODE, Kind.READ):
                    continue
                for index in self._addressed.get(id_, ()):
                    if index not in self._rig.silent:
                        answers.append(self._handle(index, kind, sequence, tag, data, now))
        return b"".join(answers)

    def _handle(self, index: int, kind: int, sequence: int, tag: int, data: list[float], now: float) -> bytes:
        joint, motor = self._joints[index], self._setup.motors[index]
        finite = all(map(isfinite, data))
        match kind:
            case Kind.TARGET:
                joint.target, joint.target_sequence = tuple(data) if finite else None, sequence
            case Kind.EFFORT:
                target = joint.target if joint.target_sequence == sequence else None
                joint.target = None
                if target and joint.mode is Mode.RUN and finite and min(data[:2]) >= 0:
                    joint.law, joint.fed_at = (*target, *data), now
                    self._drive(index)
            case Kind.READ:
                health = self._health(index, sequence, now) if tag == motor.id else b""
                return health + self._state(index, sequence)
            case Kind.FALLBACK if finite and min(data[:2]) >= 0:
                joint.fallback = tuple(data)
                return self._state(index, sequence) if tag & 1 else b""
            case Kind.LIMITS if finite and min(data) > 0:
                joint.limit, joint.watchdog = data[0], data[1] / 1000
                joint.flags &= ~int(Flag.NO_LIMITS)
                self._drive(index)
                return self._state(index, sequence)
            case Kind.MODE if tag <= Mode.DAMP:
                self._enter(index, Mode(tag), now)
                return self._state(index, sequence)
            case Kind.HELLO:
                abilities = Ability.MEASURES_POSITION | (0 if motor.position_only else Ability.TORQUE)
                return native.record(
                    Kind.INFO, motor.id, sequence, native.VERSION, abilities, *[LARGEST_HALF] * 3
                )
        return b""

    def _enter(self, index: int, mode: Mode, now: float) -> None:
        joint, position = self._joints[index], self._position(index)
        if joint.mode is Mode.OFF:
            if mode is not Mode.RUN or self._flags(index) & ~int(Flag.WATCHDOG):
                return
            joint.law = (position, 0.0, 0.0, 0.0, 0.0)
        if mode is Mode.RUN:
            joint.fed_at = now
            joint.flags &= ~int(Flag.WATCHDOG)
        elif mode is not joint.mode and not self._setup.motors[index].position_only:
            kp, kd, torque = joint.fallback
            joint.law = (
                (position, 0.0, kp, kd, torque) if mode is Mode.HOLD else (position, 0.0, 0.0, kd, 0.0)
            )
        joint.mode = mode
        self._drive(index)

    def _drive(self, index: int) -> None:
        joint, motor = self._joints[index], self._setup.motors[index]
        law: tuple[float, ...] = (joint.law[0], 0.0, motor.stiffness or 0.0, motor.damping or 0.0, 0.0)
        if not motor.position_only:
            law = joint.law
        self._rig.drives[:, index] = (*law, 0.0 if joint.mode is Mode.OFF else joint.limit)

    def _position(self, index: int) -> float:
        return round(self._rig.position.item(index) / ENCODER_STEP) * ENCODER_STEP

    def _flags(self, index: int) -> int:
        return self._joints[index].flags | (Flag.OVERHEAT if self._rig.temperature[index] >= HOTTEST else 0)

    def _state(self, index: int, sequence: int) -> bytes:
        tag = self._joints[index].mode | self._flags(index)
        halves = _clip(self._rig.velocity.item(index)), _clip(self._rig.torque.item(index))
        id_ = self._setup.motors[index].id
        return native.record(Kind.STATE, id_, sequence, tag, self._position(index), *halves)

    def _health(self, index: int, sequence: int, now: float) -> bytes:
        time_us = round((now - self._joints[index].booted_at) * 1e6) % 2**32
        id_, temperature = self._setup.motors[index].id, self._rig.temperature.item(index)
        return native.record(Kind.HEALTH, id_, sequence, 0, time_us, temperature, SUPPLY_VOLTAGE)


class NativeSerialDevice(_Drives):
    def __init__(self, rig: Rig, setup: Setup) -> None:
        super().__init__(rig, setup)
        self._decoder = native.SerialDecoder()

    def receive(self, data: bytes, bitrate: int, now: float) -> list[Reply]:
        if bitrate == self._setup.bitrate and (answers := self._answer(self._decoder.feed(data), now)):
            return [Reply(native.to_serial(answers), _REPLY_DELAY)]
        return []


class NativeCanDevice(_Drives):
    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> list[CanFrame]:
        if bitrate != self._setup.bitrate or frame.fd:
            return []
        return native.to_can(self._answer(native.from_can([frame]), now))


def _clip(value: float) -> float:
    return max(-LARGEST_HALF, min(value, LARGEST_HALF))
