"""A chain of Dynamixels: finding them, and storing their bus settings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from armbridge.hardware.buses.links import SerialLink
from armbridge.hardware.chain.bus import Answer, Chain
from armbridge.hardware.chain.settings import store_settings
from armbridge.hardware.dynamixel.models import MODELS, model_name
from armbridge.hardware.family import Found, Settings
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.dynamixel import packets, table


class DynamixelChain(Chain):
    reply_overhead = packets.STATUS_OVERHEAD

    def __init__(self, link: SerialLink, names: Mapping[int, str]) -> None:
        super().__init__(link, packets.Decoder(), names)
        self._asked_together: list[int] = []

    def _sync_read(self, ids: Sequence[int], item: Item, *, fast: bool) -> bytes:
        self._asked_together = list(ids) if fast else self._asked_together
        return packets.sync_read(ids, item, fast=fast)

    def _sync_write(self, item: Item, values: Mapping[int, int]) -> bytes:
        return packets.sync_write(item, values)

    def _reply_size(self, servos: int, size: int, *, fast: bool) -> int:
        return (
            packets.joint_status_size(servos, size) if fast else super()._reply_size(servos, size, fast=fast)
        )

    def _answers(self, heard: Iterable[object], size: int) -> Iterator[Answer]:
        for packet in heard:
            if isinstance(packet, packets.JointStatus):
                # A late reply to a read of another size may divide evenly too, into fewer or more parts.
                parts = packet.split(size)
                if [part.id for part in parts] == self._asked_together:
                    yield from map(Answer._make, parts)
            elif isinstance(packet, packets.Status):
                yield Answer(*packet)


def find(link: SerialLink, ids: Sequence[int]) -> list[Found]:
    chain = DynamixelChain(link, {})
    memories = chain.gather(span(table.MODEL_NUMBER, table.RETURN_DELAY), chain.sweep(table.ID, ids))
    return [
        Found(
            servo,
            model_name(table.MODEL_NUMBER.decode(memory)),
            str(table.FIRMWARE.decode(memory)),
            return_delay=table.RETURN_DELAY.decode(memory) * table.RETURN_DELAY_STEP,
        )
        for servo, memory in sorted(memories.items())
    ]


def configure(link: SerialLink, servo: Found, settings: Settings) -> None:
    bitrates = MODELS[servo.model].frame.bitrates if servo.model in MODELS else table.BITRATES
    store_settings(DynamixelChain(link, {}), servo, settings, table, bitrates, table.TORQUE_ENABLE)
