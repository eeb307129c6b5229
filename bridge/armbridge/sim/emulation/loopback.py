"""A link to an emulator in this process, for a stepped clock: the same bytes and the same wire time."""

from typing import Any

from armbridge.clock import Clock
from armbridge.errors import BusError
from armbridge.hardware.backend import BusHealth
from armbridge.hardware.buses.slcan_adapter import TTY_BITRATE, SlcanAdapter
from armbridge.hardware.family import CanFamily
from armbridge.sim.emulation.emulator import Emulator


def loopback(emulator: Emulator, clock: Clock) -> Any:
    """The SerialLink or CanLink that the emulator's family talks through, at the bit rates of its setup."""
    setup = emulator.setup
    if isinstance(emulator.family, CanFamily):
        return SlcanAdapter(_Loopback(emulator, clock, TTY_BITRATE), setup.bitrate, setup.data_bitrate)
    return _Loopback(emulator, clock, setup.bitrate)


class _Loopback:
    def __init__(self, emulator: Emulator, clock: Clock, bitrate: int) -> None:
        self._emulator = emulator
        self.name = "the emulator"
        self.clock = clock
        self.health = BusHealth()
        self.bitrate = bitrate
        emulator.advance(clock.now())

    def send(self, data: bytes) -> None:
        self._check_plug()
        self._emulator.send(data, self.bitrate, self.clock.now())

    def receive(self, deadline: float) -> bytes:
        self._check_plug()
        self.clock.sleep_until(min(deadline, self._emulator.next_reply_at))
        return self._emulator.receive(self.clock.now())

    def discard_unsent(self) -> None:
        """Nothing waits on this side: the emulator takes each write at once."""

    def set_bitrate(self, bitrate: int) -> None:
        self.bitrate = bitrate

    def close(self) -> None:
        self._emulator.receive(float("inf"))

    def _check_plug(self) -> None:
        if self._emulator.unplugged:
            raise BusError(f"the port of {self.name} was lost; check the cable")
