"""A chain of Feetech servos: finding them, and storing their bus settings and their centres."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.chain.bus import Answer, Chain
from armbridge.hardware.chain.settings import store_settings
from armbridge.hardware.family import Found, Settings
from armbridge.hardware.feetech.models import model_name
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.feetech import packets, table
from armbridge_urdf.errors import InputError

WHOLE_TABLE = span(table.FIRMWARE_MAJOR, table.TEMPERATURE)


class FeetechChain(Chain):
    reply_overhead = packets.OVERHEAD

    def __init__(self, link: SerialLink, names: Mapping[int, str]) -> None:
        super().__init__(link, packets.Decoder(), names)

    def _sync_read(self, ids: Sequence[int], item: Item, *, fast: bool) -> bytes:
        return packets.sync_read(ids, item)

    def _sync_write(self, item: Item, values: Mapping[int, int]) -> bytes:
        return packets.sync_write(item, values)

    def _answers(self, heard: Iterable[packets.Packet], size: int) -> Iterator[Answer]:
        return (Answer(*packet) for packet in heard if packet.id != packets.BROADCAST)


def model_in(memory: bytes) -> str:
    volts, most = (item.decode(memory) * table.VOLTS_PER_COUNT for item in (table.VOLTAGE, table.MAX_VOLTAGE))
    return model_name(table.MODEL_NUMBER.decode(memory), volts, most)


def find(link: SerialLink, ids: Sequence[int]) -> list[Found]:
    chain = FeetechChain(link, {})
    return [
        Found(
            servo,
            model_in(memory),
            f"{table.FIRMWARE_MAJOR.decode(memory)}.{table.FIRMWARE_MINOR.decode(memory)}",
            return_delay=table.RETURN_DELAY.decode(memory) * table.RETURN_DELAY_STEP,
        )
        for servo, memory in sorted(chain.gather(WHOLE_TABLE, chain.sweep(table.ID, ids)).items())
    ]


def configure(link: SerialLink, servo: Found, settings: Settings) -> None:
    chain = FeetechChain(link, {})
    store_settings(chain, servo, settings, table, table.BITRATES, table.TORQUE_SWITCH, table.LOCK)


def shift_centres(link: SerialLink, shifts: Mapping[int, int]) -> None:
    """Make each servo read so many counts less, for good, and open its old position limits."""
    chain, ids, half = FeetechChain(link, {}), list(shifts), table.CENTRE_COUNTS
    if any(chain.get(table.TORQUE_SWITCH, ids).values()):
        raise InputError(
            "a servo has its torque on, and would jump; support the arm and cycle its power first"
        )
    offsets = {
        servo: max((offset + shifts[servo] + half) % table.COUNTS_PER_TURN - half, 1 - half)
        for servo, offset in chain.get(table.HOMING_OFFSET, ids).items()
    }
    chain.put(table.LOCK, dict.fromkeys(ids, 0), "that its memory is unlocked")
    try:
        chain.put(table.HOMING_OFFSET, offsets, "its homing offset")
        chain.put(table.MIN_POSITION, dict.fromkeys(ids, 0), "its position limits")
        chain.put(table.MAX_POSITION, dict.fromkeys(ids, table.COUNTS_PER_TURN - 1), "its position limits")
    finally:
        chain.put(table.LOCK, dict.fromkeys(ids, 1), "that its memory is locked")
