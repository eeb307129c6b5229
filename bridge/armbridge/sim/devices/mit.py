"""What the emulated motors with an MIT mode share: a bus of them, and the makers' formula for their codes."""

from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

from armbridge_protocol.can_frame import CanFrame

_BOOT_TIME = 0.05


def pack(value: float, most: float, bits: int) -> int:
    """From -most to most."""
    return int((min(max(value, -most), most) + most) * (2**bits - 1) / (2 * most))


def unpack(code: int, most: float, bits: int) -> float:
    return float(code * 2 * most / (2**bits - 1) - most)


def wrapped(position: float, most: float) -> float:
    return (position + most) % (2 * most) - most


class MitMotor(Protocol):
    def power_up(self, awake_at: float) -> None: ...

    def advance(self, now: float) -> None: ...

    def receive(
        self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float
    ) -> CanFrame | None: ...


MotorT = TypeVar("MotorT", bound=MitMotor)


class MitDevice(Generic[MotorT]):
    def __init__(self, servos: Sequence[MotorT]) -> None:
        self.servos = servos

    def advance(self, now: float) -> None:
        for motor in self.servos:
            motor.advance(now)

    def reboot(self, index: int, now: float) -> None:
        self.servos[index].power_up(now + _BOOT_TIME)

    def receive(self, frame: CanFrame, bitrate: int, data_bitrate: int | None, now: float) -> list[CanFrame]:
        replies = (motor.receive(frame, bitrate, data_bitrate, now) for motor in self.servos)
        return [reply for reply in replies if reply]
