"""Native records over either kind of link."""

from typing import Protocol

from armbridge.hardware.buses.links import CanLink, Link, SerialLink, byte_time
from armbridge_protocol import native

RECORD_BITS_ON_CAN = 160  # with worst-case stuffing


class Channel(Protocol):
    @property
    def link(self) -> Link: ...

    def send(self, records: bytes) -> None: ...

    def receive(self, deadline: float) -> bytes:
        """Whole records, as soon as there are any; none once the clock reaches `deadline`."""

    def wire_time(self, records: int) -> float:
        """Seconds that so many records take."""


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
