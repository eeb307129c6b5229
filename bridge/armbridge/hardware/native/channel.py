"""Native records over either kind of link."""

from typing import Protocol

from armbridge.hardware.buses.links import CanLink, Link, SerialLink, byte_time
from armbridge.hardware.robstride.bus import RobStrideBus
from armbridge_protocol import native
from armbridge_urdf.errors import InputError

RECORD_BITS_ON_CAN = 160  # with worst-case stuffing


class Channel(Protocol):
    @property
    def link(self) -> Link: ...

    def send(self, records: bytes) -> None: ...

    def receive(self, deadline: float) -> bytes:
        """Whole records, as soon as there are any; none once the clock reaches `deadline`."""

    def wire_time(self, records: int) -> float:
        """Seconds that so many records take."""

    def refuse_unsafe_bus(self) -> None:
        """Raises InputError if another kind of device on the bus would act on a greeting."""


class SerialChannel:
    def __init__(self, link: SerialLink) -> None:
        self.link = link
        self._decoder = native.SerialDecoder()

    def send(self, records: bytes) -> None:
        self.link.send(native.to_serial(records))

    def receive(self, deadline: float) -> bytes:
        link, decoder = self.link, self._decoder
        while data := link.receive(deadline):
            before = decoder.corrupt
            records = decoder.feed(data)
            link.health.corrupt += decoder.corrupt - before
            if records or link.clock.now() >= deadline:
                return records
        return b""

    def wire_time(self, records: int) -> float:
        return byte_time(len(native.to_serial(bytes(records * native.RECORD_SIZE))), self.link.bitrate)

    def refuse_unsafe_bus(self) -> None:
        """No other family is known to take a record, with its framing and checksum, for its own."""


class CanChannel:
    def __init__(self, link: CanLink) -> None:
        self.link = link

    def send(self, records: bytes) -> None:
        self.link.send(native.to_can(records))

    def receive(self, deadline: float) -> bytes:
        while frames := self.link.receive(deadline):
            records = native.from_can(frames)
            if records or self.link.clock.now() >= deadline:
                return records
        return b""

    def wire_time(self, records: int) -> float:
        return records * RECORD_BITS_ON_CAN / self.link.bitrate

    def refuse_unsafe_bus(self) -> None:
        """The RobStride motor whose id is our version would take the greeting for its whole torque."""
        bus = RobStrideBus(self.link, {})
        if any(bus.identify([native.VERSION]) for _ in range(2)):
            raise InputError(
                f"a RobStride motor answers on {self.link.name}, and would take native-can's frames for "
                "commands; use the robstride driver"
            )
