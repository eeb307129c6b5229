"""The part of an emulated device that is the same for every chain of servos."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import takewhile, zip_longest
from math import inf
from operator import add, and_
from typing import Any, Generic, TypeVar

from armbridge.hardware.buses.links import byte_time
from armbridge.hardware.family import Motor
from armbridge.logs.ticks import KD, KP, POSITION, VELOCITY
from armbridge.sim.emulation.device import Reply, Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.framing import StreamDecoder

LONGEST_GAP = 1.5e-3
BOOT_TIME = 0.05


class TableServo(ABC):
    """One servo on a rig. `servo[item]` is a value in its memory.

    A position loop aims at `_aim`, which moves towards `_goal` no faster than `_speed_cap` (rad, rad/s).
    A `partner` drives the same shaft, and the rig gets the sum of the two.
    """

    def __init__(self, rig: Rig, index: int, motor: Motor, memory_size: int) -> None:
        self.memory = bytearray(memory_size)
        self.deferred: bytes | None = None
        self.partner: TableServo | None = None
        self._law: tuple[float, ...] = (0.0,) * 6
        self._rig, self._index, self._motor = rig, index, motor
        self._awake_at = -inf
        self._time = 0.0
        self._aim = self._goal = float(rig.position[index])
        self._speed_cap = inf

    def __getitem__(self, item: Item) -> int:
        return item.decode(self.memory)

    def __setitem__(self, item: Item, value: int) -> None:
        self.memory[item.address : item.address + item.size] = item.encode(value)

    @property
    @abstractmethod
    def id(self) -> int: ...

    @property
    @abstractmethod
    def bitrate(self) -> int | None: ...

    @property
    @abstractmethod
    def return_delay(self) -> float: ...

    @abstractmethod
    def _power_up(self) -> None:
        """Set everything that does not survive a loss of power."""

    @abstractmethod
    def _protect(self, now: float) -> None:
        """Run watchdog and protections."""

    @abstractmethod
    def _drive(self) -> None:
        """Set the rig's drive from the memory."""

    def hears(self, bitrate: int, now: float) -> bool:
        return bitrate == self.bitrate and now >= self._awake_at and self._index not in self._rig.silent

    def reboot(self, now: float) -> None:
        self._awake_at = now + BOOT_TIME
        self.deferred = None
        self._power_up()
        self._drive()

    def advance(self, now: float) -> None:
        self._protect(now)
        if self._aim != self._goal:
            step = self._speed_cap * max(0.0, now - self._time)
            self._aim = min(max(self._goal, self._aim - step), self._aim + step)
            self._drive()
        self._time = now

    def _aim_at(self, goal: float, speed_cap: float) -> float:
        self._goal, self._speed_cap = goal, speed_cap
        if speed_cap == inf:
            self._aim = goal
        return self._aim

    def _set_drive(
        self,
        *,
        position: float = 0,
        velocity: float = 0,
        kp: float = 0,
        kd: float = 0,
        torque: float = 0,
        limit: float = 0,
    ) -> None:
        law = self._law = position, velocity, kp, kd, torque, limit
        self._rig.drives[:, self._index] = law if self.partner is None else _summed(law, self.partner._law)

    @property
    def torque(self) -> float:
        """Its own part of what the shaft gets."""
        torque = self._rig.torque.item(self._index)
        return torque if self.partner is None else (torque + self._asked() - self.partner._asked()) / 2

    def _asked(self) -> float:
        position, velocity, kp, kd, torque, limit = self._law
        torque += kp * (position - self._rig.position.item(self._index))
        return min(max(torque + kd * (velocity - self._rig.velocity.item(self._index)), -limit), limit)


def _summed(one: Sequence[float], other: Sequence[float]) -> tuple[float, ...]:
    """The drive that two make together, but for one of them reaching its limit before the other."""
    _, _, kp, kd, torque, limit = map(add, one, other)
    position = (one[POSITION] * one[KP] + other[POSITION] * other[KP]) / (kp or 1)
    velocity = (one[VELOCITY] * one[KD] + other[VELOCITY] * other[KD]) / (kd or 1)
    return position, velocity, kp, kd, torque, limit


ServoT = TypeVar("ServoT", bound=TableServo)


class ChainDevice(ABC, Generic[ServoT]):
    def __init__(self, servos: Sequence[ServoT], decoder: Callable[[], StreamDecoder[Any]]) -> None:
        self.servos = servos
        self._new_decoder = decoder
        self._decoder = decoder()
        self._heard_at = -inf

    @abstractmethod
    def _handle(self, packet: Any, servos: Sequence[ServoT], now: float) -> list[Reply]:
        """Act on a packet that `servos` heard."""

    def advance(self, now: float) -> None:
        for servo in self.servos:
            servo.advance(now)

    def reboot(self, index: int, now: float) -> None:
        self.servos[index].reboot(now)
        if partner := self.servos[index].partner:
            partner.reboot(now)

    def receive(self, data: bytes, bitrate: int, now: float) -> list[Reply]:
        if now - byte_time(len(data), bitrate) - self._heard_at > LONGEST_GAP and self._decoder.pending:
            self._decoder = self._new_decoder()
        self._heard_at = now
        replies = []
        for packet in self._decoder.feed(data):
            replies += self._handle(packet, [s for s in self.servos if s.hears(bitrate, now)], now)
        return replies


def in_turn(ids: Iterable[int], servos: Sequence[ServoT]) -> list[list[ServoT]]:
    """Who answers a sync read: each waits for the one before, so one that is missing silences the rest."""
    by_id: dict[int, list[ServoT]] = {}
    for servo in servos:
        by_id.setdefault(servo.id, []).append(servo)
    return [by_id[each] for each in takewhile(by_id.__contains__, ids)]


def together(replies: Iterable[Reply | None]) -> list[Reply]:
    """What is heard when several servos answer at once: any of them pulls the wire low, never in step."""
    given = [reply for reply in replies if reply]
    if len(given) < 2:
        return given
    staggered = [b"\xff" * (place % 2) + reply.data for place, reply in enumerate(given)]
    return [
        Reply(bytes(reduce(and_, each) for each in zip_longest(*staggered, fillvalue=0xFF)), given[0].delay)
    ]


def parts_by_id(data: bytes, size: int) -> dict[int, bytes]:
    """The data of a sync write, which is an id and `size` bytes for each servo; none if it is not that."""
    if len(data) % (size + 1):
        return {}
    return {data[at]: data[at + 1 : at + 1 + size] for at in range(0, len(data), size + 1)}
