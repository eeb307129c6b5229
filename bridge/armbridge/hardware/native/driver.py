"""The host's side of the native protocol."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from math import inf, isfinite, tau

import numpy as np

from armbridge.errors import BusError
from armbridge.hardware.backend import Modes, StopMode
from armbridge.hardware.family import Feedback, Setup
from armbridge.hardware.native.channel import Channel
from armbridge.hardware.native.requests import Info, ask, greet
from armbridge.logs.ticks import AGE, EFFORT, KP, QD, TEMPERATURE, TORQUE, VOLTAGE, Q
from armbridge_controllers.arrays import Array
from armbridge_protocol import native
from armbridge_protocol.native import LAYOUTS, MODE_BITS, Ability, Flag, Kind, Mode
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_STOP_MODES: dict[StopMode, Mode] = {"hold": Mode.HOLD, "damp": Mode.DAMP, "release": Mode.OFF}
_COMPLAINTS = {
    Flag.OVERHEAT: "is overheated",
    Flag.VOLTAGE: "has a supply voltage out of range",
    Flag.OVERCURRENT: "drew too much current",
    Flag.ENCODER: "has lost its encoder",
    Flag.NO_LIMITS: "has restarted",
    Flag.WATCHDOG: "got no command within bus.watchdog, and is holding its position",
}
_STOPPED_CLOCK = "has a clock that stands still, so its watchdog cannot run"
_ANSWER = 1

# Plain ints and bound methods, because enum members and lookups cost too much in the loop.
_READ, _STATE, _HEALTH, _RUNNING = int(Kind.READ), int(Kind.STATE), int(Kind.HEALTH), int(Mode.RUN)
_pack_read, _unpack_states = LAYOUTS[Kind.READ].pack, LAYOUTS[Kind.STATE].iter_unpack
_unpack_health = LAYOUTS[Kind.HEALTH].unpack_from

# A TARGET and an EFFORT record, side by side.
_COMMAND = np.dtype(
    [
        ("target_head", "u1", 4),
        ("target", "<f4", 2),
        ("effort_head", "u1", 4),
        ("gains", "<f2", 2),
        ("torque", "<f4"),
    ]
)


class NativeDriver:
    def __init__(self, channel: Channel, setup: Setup) -> None:
        self._channel = channel
        self._link = channel.link
        self._setup = setup
        self._ids = [motor.id for motor in setup.motors]
        self._indices = {id_: index for index, id_ in enumerate(self._ids)}
        self._infos: dict[int, Info] = {}
        self._sequences = cycle(range(256))
        self._command_sequences = cycle(range(256))
        self._health_turns = cycle(self._ids)
        self._asked_at = [-inf] * 256
        self._sampled_at = [-inf] * len(self._ids)
        self._device_times: dict[int, tuple[int, int]] = {}
        self._stopped_clocks: set[int] = set()
        self._fallbacks: list[bytes] = []
        self._fallback_turn = 0

        self._commands = np.zeros(len(self._ids), _COMMAND)
        self._heads = self._commands.view(np.uint8).reshape(-1, native.RECORD_SIZE)[:, :4]
        self._heads[:, 0] = [Kind.TARGET, Kind.EFFORT] * len(self._ids)
        self._heads[:, 1] = np.repeat(self._ids, 2)
        self._fields = self._commands["target"].T, self._commands["gains"].T, self._commands["torque"]
        self._position_only = np.array([motor.position_only for motor in setup.motors])
        # All of a command but the position, for a drive that takes torque but is to be position-only.
        loops = np.array([(0.0, motor.stiffness or 0.0, motor.damping or 0.0, 0.0) for motor in setup.motors])
        self._own_loops = np.minimum(loops.T, native.LARGEST_HALF) if self._position_only.any() else None

    @property
    def modes(self) -> Modes:
        infos = [self._infos[id_] for id_ in self._ids]
        max_kp, max_kd = np.array([(info.max_kp, info.max_kd) for info in infos]).T
        return Modes(self._position_only, max_kp, max_kd, frozenset(_STOP_MODES))

    @property
    def turns(self) -> Array:
        return np.array([tau * (Ability.SINGLE_TURN in self._infos[id_].abilities) for id_ in self._ids])

    @property
    def write_time(self) -> float:
        return self._channel.wire_time(2 * len(self._ids) + 1)

    def roll_call(self) -> set[int]:
        self._infos = greet(self._channel, self._ids)
        return set(self._infos)

    def connect(self) -> None:
        for motor in self._setup.motors:
            info = self._infos[motor.id]
            if info.version != native.VERSION:
                raise BusError(
                    f"{motor} speaks version {info.version} of the native protocol, and this armbridge "
                    f"speaks {native.VERSION}; update the older one"
                )
            if not (0 <= info.max_kp < inf and 0 <= info.max_kd < inf):
                raise BusError(f"{motor} gives its greatest gains as {info.max_kp} and {info.max_kd}")
            if not motor.position_only and Ability.TORQUE not in info.abilities:
                raise InputError(f'{motor} takes no torque; set mode = "position" in [joints.{motor.joint}]')
            if Ability.MEASURES_POSITION not in info.abilities:
                _log.warning("%s has no position sensor: what is shown and logged is its goal", motor)

    def read(self, feedback: Feedback, patience: float) -> None:
        clock = self._link.clock
        sequence = next(self._sequences)
        asked_at = self._asked_at[sequence] = clock.now()
        self._channel.send(_pack_read(_READ, native.EVERY_JOINT, sequence, next(self._health_turns)))
        deadline = asked_at + patience
        while records := self._channel.receive(deadline):
            self._take(records, feedback)
            if min(self._sampled_at) >= asked_at:
                return
            if clock.now() >= deadline:
                break
        self._link.health.timeouts += 1

    def enable(self, hold: Array, travel: Array) -> None:
        milliseconds = round(self._setup.watchdog * 1000)
        limits = {motor.id: (motor.effort, milliseconds) for motor in self._setup.motors}
        before = self._ask(Kind.LIMITS, 0, limits)
        self._refuse("did not take its limits", (id_ for id_ in self._ids if id_ not in before))
        armed = self._ask(Kind.FALLBACK, _ANSWER, self._fallback_data(hold))
        self._refuse("did not take its holding gains", (id_ for id_ in self._ids if id_ not in armed))
        after = self._set_mode(Mode.RUN, self._ids)
        if failed := [id_ for id_ in self._ids if after.get(id_, 0) & MODE_BITS != Mode.RUN]:
            self._set_mode(Mode.OFF, [id_ for id_ in self._ids if before[id_] & MODE_BITS == Mode.OFF])
            complaint = _complaint(after.get(failed[0], 0))
            self._refuse(f"did not switch on{f': it {complaint}' if complaint else ''}", failed[:1])

    def write(self, command: Array) -> None:
        if self._own_loops is not None:
            command = command.copy()
            np.copyto(command[1:], self._own_loops, where=self._position_only)
        target, gains, torque = self._fields
        target[...] = command[:KP]
        gains[...] = command[KP:TORQUE]
        torque[...] = command[TORQUE]
        self._heads[:, 2] = next(self._command_sequences)
        records = self._commands.tobytes()
        if self._fallbacks:  # one a tick, so that no tick is much longer than the others
            self._fallback_turn = (self._fallback_turn + 1) % len(self._fallbacks)
            records += self._fallbacks[self._fallback_turn]
        self._channel.send(records)

    def set_fallback(self, hold: Array) -> None:
        data = self._fallback_data(hold)
        self._fallbacks = [native.record(Kind.FALLBACK, id_, 0, 0, *data[id_]) for id_ in self._ids]

    def stop(self, stop_mode: StopMode, hold: Array) -> None:
        mode = _STOP_MODES[stop_mode]
        self.set_fallback(hold)
        self._channel.send(b"".join(self._fallbacks))
        tags = self._set_mode(mode, self._ids)
        failed = (id_ for id_ in self._ids if id_ not in tags or tags[id_] & MODE_BITS != mode)
        self._refuse(f"did not confirm {stop_mode}", failed)

    def _take(self, records: bytes, feedback: Feedback) -> None:
        """A late answer is still taken, with the time of the request that it answers."""
        values, indices, sampled_at = feedback.values, self._indices, self._sampled_at
        for number, fields in enumerate(_unpack_states(records)):
            kind, id_, sequence, tag, position, velocity, torque = fields
            if (index := indices.get(id_)) is None:
                continue
            if kind == _HEALTH:
                self._take_health(index, records, number * native.RECORD_SIZE, feedback)
            elif kind == _STATE and (asked_at := self._asked_at[sequence]) > sampled_at[index]:
                if not isfinite(position + velocity):
                    self._link.health.corrupt += 1
                    continue
                values[Q, index] = position
                values[QD, index] = velocity
                values[EFFORT, index] = torque
                values[AGE, index] = sampled_at[index] = asked_at
                feedback.powered[index] = tag & MODE_BITS != 0
                if tag != _RUNNING or feedback.errors or self._stopped_clocks:
                    self._take_errors(index, tag, feedback)

    def _take_health(self, index: int, records: bytes, offset: int, feedback: Feedback) -> None:
        _, _, sequence, _, time_us, temperature, voltage = _unpack_health(records, offset)
        feedback.values[TEMPERATURE, index] = temperature
        feedback.values[VOLTAGE, index] = voltage
        last_sequence, last_time_us = self._device_times.get(index, (sequence, time_us))
        if time_us != last_time_us:
            self._stopped_clocks.discard(index)
            self._device_times[index] = sequence, time_us
        elif self._asked_at[sequence] - self._asked_at[last_sequence] > self._setup.watchdog / 2:
            self._stopped_clocks.add(index)
        else:
            self._device_times[index] = last_sequence, time_us

    def _take_errors(self, index: int, tag: int, feedback: Feedback) -> None:
        if complaint := _STOPPED_CLOCK if index in self._stopped_clocks else _complaint(tag):
            feedback.errors[index] = complaint
        else:
            feedback.errors.pop(index, None)

    def _fallback_data(self, hold: Array) -> dict[int, list[float]]:
        return dict(zip(self._ids, hold[KP:].T.tolist(), strict=True))

    def _set_mode(self, mode: Mode, ids: list[int]) -> dict[int, int]:
        return self._ask(Kind.MODE, mode, dict.fromkeys(ids, ()))

    def _ask(self, kind: Kind, tag: int, data: Mapping[int, Sequence[float]]) -> dict[int, int]:
        sequence = next(self._sequences)
        self._asked_at[sequence] = -inf  # a repeated answer is not to pass for a sample
        return ask(self._channel, kind, sequence, tag, data)

    def _refuse(self, what: str, ids: Iterable[int]) -> None:
        if names := [str(self._setup.motors[self._indices[id_]]) for id_ in ids]:
            raise BusError(f"{', '.join(names)} {what}")


def _complaint(tag: int) -> str | None:
    return next((text for flag, text in _COMPLAINTS.items() if tag & flag), None)
