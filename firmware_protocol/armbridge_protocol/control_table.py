"""An item in the memory of a servo that is read and written by address."""

from typing import NamedTuple


class Item(NamedTuple):
    """`size` little-endian bytes at `address`.

    A `signed` item is two's complement. One with a `sign_bit` is sign and magnitude.
    """

    address: int
    size: int = 1
    signed: bool = False
    sign_bit: int | None = None

    @property
    def end(self) -> int:
        return self.address + self.size

    def encode(self, value: int) -> bytes:
        """Raises OverflowError for a value that does not fit, which is never wrapped."""
        if self.sign_bit is not None:
            if abs(value) >> self.sign_bit:
                raise OverflowError(f"{value} does not fit in {self.sign_bit} bits and a sign")
            value = abs(value) | (value < 0) << self.sign_bit
        return value.to_bytes(self.size, "little", signed=self.signed)

    def decode(self, memory: bytes | bytearray, start: int = 0) -> int:
        """The item's value in a block of `memory` that was read from address `start`."""
        address, size, signed, sign_bit = self
        at = address - start
        if size == 1 and not signed:
            return memory[at]
        value = int.from_bytes(memory[at : at + size], "little", signed=signed)
        if sign_bit is None:
            return value
        magnitude = value & ((1 << sign_bit) - 1)
        return -magnitude if value >> sign_bit & 1 else magnitude


def span(first: Item, last: Item) -> Item:
    """The block from the start of `first` to the end of `last`."""
    return Item(first.address, last.end - first.address)
