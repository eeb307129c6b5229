"""A CAN link through Damiao's serial USB-CAN dongle, and through an adapter that may be that or slcan."""

from collections.abc import Sequence
from contextlib import suppress

from armbridge.errors import BusError
from armbridge.hardware.buses import slcan_adapter
from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.buses.slcan_adapter import SerialAdapter, SlcanAdapter
from armbridge_protocol import damiao_dongle, slcan
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError

_USUAL_BITRATE = 1_000_000
_SETTLING = 0.1


class DongleAdapter(SerialAdapter):
    """The maker's library never sets the bit rate, and counts on the usual one. So only another is set,
    and that is undone on closing.
    """

    adapter = "Damiao's USB-CAN dongle"

    def __init__(self, serial: SerialLink, bitrate: int, data_bitrate: int | None = None) -> None:
        super().__init__(serial)
        self.decoder = damiao_dongle.Decoder()
        self.has_spoken = False
        self.bitrate = _USUAL_BITRATE
        serial.set_bitrate(damiao_dongle.TTY_BITRATE)
        self.set_bitrate(bitrate, data_bitrate)

    def send(self, frames: Sequence[CanFrame]) -> None:
        """Each goes in a write of its own, as the maker's library sends them."""
        for frame in frames:
            self._serial.send(damiao_dongle.encode(frame))

    def frames_in(self, data: bytes) -> list[CanFrame]:
        breaks, packets = self.decoder.breaks, self.decoder.feed(data)
        self.has_spoken |= bool(packets)
        self.health.corrupt += self.decoder.breaks - breaks
        self.health.dropped += sum(packet.is_failure for packet in packets)
        return [packet.frame for packet in packets if packet.frame]

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None:
        if data_bitrate is not None:
            raise InputError(f"bus.data_bitrate is {data_bitrate}, but {self.adapter} has no CAN FD")
        if bitrate not in damiao_dongle.BITRATES:
            known = ", ".join(map(str, damiao_dongle.BITRATES))
            raise InputError(f"bus.bitrate is {bitrate}, but {self.adapter} can be set only to {known}")
        if bitrate != self.bitrate:
            self._serial.send(damiao_dongle.encode_bitrate(bitrate))
            self.clock.sleep_until(self.clock.now() + _SETTLING)
        self.bitrate = bitrate

    def close(self) -> None:
        with suppress(BusError):
            self.set_bitrate(_USUAL_BITRATE)
        super().close()


class UnknownAdapter(SerialAdapter):
    """An adapter that has said nothing yet, as the dongle and some slcan adapters do not until a motor does.

    Every frame is sent in both forms, and the first answer tells which it is.
    """

    def __init__(self, serial: SerialLink, text: SlcanAdapter) -> None:
        super().__init__(serial)
        self._text, self._dongle = text, DongleAdapter(serial, _USUAL_BITRATE)
        self._known: SerialAdapter | None = None
        self.set_bitrate(text.bitrate)

    def send(self, frames: Sequence[CanFrame]) -> None:
        if self._known:
            self._known.send(frames)
            return
        if frames and self.data_bitrate is None:
            self._dongle.send(frames)
            self._serial.send(slcan.END)  # to an slcan adapter, all that was one bad line
        self._text.send(frames)

    def frames_in(self, data: bytes) -> list[CanFrame]:
        if self._known:
            return self._known.frames_in(data)
        if self._dongle.decoder.rest or damiao_dongle.START in data:
            frames = self._dongle.frames_in(data)
            if self._dongle.has_spoken:
                self._known, self.adapter = self._dongle, self._dongle.adapter
            return frames
        if slcan.END in data:
            self._known, self.adapter = self._text, self._text.adapter
            self._serial.set_bitrate(slcan_adapter.TTY_BITRATE)
        return self._text.frames_in(data)

    def discard_unsent(self) -> None:
        (self._known or self._text).discard_unsent()

    def set_bitrate(self, bitrate: int, data_bitrate: int | None = None) -> None:
        (self._known or self._text).set_bitrate(bitrate, data_bitrate)
        if not self._known:
            with suppress(InputError):
                self._dongle.set_bitrate(bitrate, data_bitrate)
        self.bitrate, self.data_bitrate = bitrate, data_bitrate

    def close(self) -> None:
        if not self._known:
            with suppress(BusError):
                self._dongle.set_bitrate(_USUAL_BITRATE)
        (self._known or self._text).close()
