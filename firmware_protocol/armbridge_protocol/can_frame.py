"""A CAN data frame, and how long it occupies the wire."""

from typing import NamedTuple


class CanFrame(NamedTuple):
    """`extended` means a 29-bit id. `fd` means CAN FD with the data at the faster bit rate."""

    id: int
    data: bytes
    extended: bool = False
    fd: bool = False


def frame_time(frame: CanFrame, bitrate: int, data_bitrate: int | None = None) -> float:
    """Seconds on the wire, with worst-case bit stuffing and the gap after the frame."""
    bits = 8 * len(frame.data)
    if frame.fd and data_bitrate:
        return (57 if frame.extended else 33) / bitrate + (34 + bits * 1.25) / data_bitrate
    header = 67 if frame.extended else 47
    return (header + bits + (header - 14 + bits) // 4) / bitrate
