"""Finding packets in a noisy stream, for protocols with a header, a length and a checksum.

Invariants: a packet is given out only if its checksum holds; after a bad one the search goes on from
its second byte, so a good packet that it swallowed is found; less than one longest packet is kept.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

Message = TypeVar("Message")


class StreamDecoder(ABC, Generic[Message]):
    """`corrupt` counts the runs of bytes that were thrown away."""

    header: bytes
    prefix_size: int

    def __init__(self) -> None:
        self.corrupt = 0
        self._kept = b""
        self._skipping = False

    @abstractmethod
    def _size(self, prefix: bytes) -> int | None:
        """The size of the whole packet that starts so, or None if none can."""

    @abstractmethod
    def _parse(self, frame: bytes) -> Message | None:
        """The message, or None if the checksum fails."""

    @property
    def pending(self) -> int:
        """How many bytes are kept because they may be the start of a packet."""
        return len(self._kept)

    def feed(self, data: bytes) -> list[Message]:
        """The packets that `data` completes."""
        return self._search(self._kept + data, more_to_come=True)

    def flush(self) -> list[Message]:
        """The line has gone quiet: give up on an unfinished packet, and return any that it hid."""
        found = self._search(self._kept, more_to_come=False)
        self._skipping = False
        return found

    def _search(self, data: bytes, *, more_to_come: bool) -> list[Message]:
        found, at = [], 0
        while at < len(data):
            prefix = data[at : at + self.prefix_size]
            size: int | None = None
            if self.header.startswith(prefix[: len(self.header)]):
                size = self._size(prefix) if len(prefix) == self.prefix_size else self.prefix_size
            if size is not None and at + size > len(data):
                if more_to_come:
                    break
            elif size is not None and (message := self._parse(data[at : at + size])) is not None:
                found.append(message)
                at += size
                self._skipping = False
                continue
            self.corrupt += not self._skipping
            self._skipping = True
            at = data.find(self.header[0], at + 1)
            if at < 0:
                at = len(data)
        self._kept = data[at:]
        return found
