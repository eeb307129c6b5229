"""Storing the id, bit rate and return delay of one servo on a chain."""

from collections.abc import Sequence
from typing import Protocol

from armbridge.errors import BusError
from armbridge.hardware.chain.bus import Chain
from armbridge.hardware.family import Found, Settings
from armbridge_protocol.control_table import Item
from armbridge_urdf.errors import InputError

_MOST_DELAY_COUNTS = 254
_STORING_TIME = 0.05


class Table(Protocol):
    ID: Item
    BAUD: Item
    RETURN_DELAY: Item
    RETURN_DELAY_STEP: float


def store_settings(
    chain: Chain,
    servo: Found,
    settings: Settings,
    table: Table,
    bitrates: Sequence[int],
    switch: Item,
    lock: Item | None = None,
) -> None:
    """`bitrates` is indexed by code. `lock` is 0 while writes are to last. The link follows the servo."""
    delay = None if settings.return_delay is None else round(settings.return_delay / table.RETURN_DELAY_STEP)
    if delay is not None and not 0 <= delay <= _MOST_DELAY_COUNTS:
        most = _MOST_DELAY_COUNTS * table.RETURN_DELAY_STEP * 1e6
        raise InputError(f"the return delay must be from 0 to {most:.0f} microseconds")
    if settings.bitrate not in (None, *bitrates):
        known = ", ".join(map(str, sorted(bitrates)))
        raise InputError(f"an {servo.model} cannot run at {settings.bitrate} bit/s; it has {known}")
    if settings.reply_id is not None:
        raise InputError(f"an {servo.model} has no reply id; that is for motors on a CAN bus")
    if chain.get(switch, [servo.id])[servo.id]:
        raise InputError(f"id {servo.id} has its torque on; support the arm and cycle its power first")

    at = servo.id

    def store(item: Item, value: int) -> None:
        chain.send((item, {at: value}))
        chain.link.clock.sleep_until(chain.link.clock.now() + _STORING_TIME)

    def confirm(what: str) -> None:
        if not chain.gather(table.ID, [at]):
            raise BusError(
                f"the servo did not answer after its {what} was written; find it with `armbridge scan`"
            )

    if lock:
        chain.put(lock, {at: 0}, "that its memory is unlocked")
    if delay is not None:
        chain.put(table.RETURN_DELAY, {at: delay}, "the return delay")
    # The id goes first: at the new bit rate the old id may be another servo's.
    if settings.id is not None:
        store(table.ID, settings.id)
        at = settings.id
        confirm("id")
    if settings.bitrate is not None:
        store(table.BAUD, bitrates.index(settings.bitrate))
        chain.link.set_bitrate(settings.bitrate)
        confirm("bit rate")
    if lock:
        chain.put(lock, {at: 1}, "that its memory is locked")
