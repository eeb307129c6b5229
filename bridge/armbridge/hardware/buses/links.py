"""What a driver is given to talk through. All waiting is done on the link's clock.

Sending never blocks: what the port cannot take is dropped and counted, because a late command is worse
than none. Every method raises BusError if the port is lost, and nothing else.
"""

from collections.abc import Sequence
from typing import Protocol

from armbridge.clock import Clock
from armbridge.hardware.backend import BusHealth
from armbridge_protocol.can_frame import CanFrame

BITS_PER_BYTE = 10  # 8N1


class Link(Protocol):
    """`name` is the port. The link counts `health.dropped`; its driver counts the rest."""

    name: str
    clock: Clock
    health: BusHealth
    bitrate: int

    def discard_unsent(self) -> None:
        """Throw away what is still queued for the wire, so that it cannot arrive late."""

    def close(self) -> None: ...


class SerialLink(Link, Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self, deadline: float) -> bytes:
        """All that has arrived, as soon as anything has; empty once the clock reaches `deadline`.

        A deadline in the past takes what is waiting and does not block.
        """

    def set_bitrate(self, bitrate: int) -> None: ...


class CanLink(Link, Protocol):
    """`data_bitrate` is None on a classic bus."""

    data_bitrate: int | None

    def send(self, frames: Sequence[CanFrame]) -> None: ...

    def receive(self, deadline: float) -> list[CanFrame]:
        """The data frames that have arrived, as `SerialLink.receive` gives bytes."""

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None: ...


def byte_time(count: int, bitrate: int) -> float:
    """Seconds that `count` bytes take on a serial wire."""
    return count * BITS_PER_BYTE / bitrate
