"""Choosing which servos of a scan get new bus settings, and refusing what would spoil the bus."""

from collections.abc import Sequence
from typing import Any

from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import Family, Found, Settings
from armbridge.workflows.bringup.scan import Bitrates, Scan, tune
from armbridge_urdf.errors import InputError

Chosen = tuple[Bitrates, Found]


def choose(scan: Scan, family: Family[Any], only: int | None, settings: Settings) -> list[Chosen]:
    """The servo with the id `only`, or else all that were found."""
    present = [(bitrates, servo) for bitrates, group in scan.servos.items() for servo in group]
    chosen = [each for each in present if only in (None, each[1].id)]
    ids = ", ".join(str(servo.id) for _, servo in present)
    if family.configure is None:
        raise InputError(
            f"a {family.name} drive takes its id and bit rate from its firmware; change them there"
        )
    if not chosen:
        raise InputError(f"no servo has --id {only}; the ids that answer are {ids}")
    if scan.garbled and only is None:
        raise InputError(
            "some replies are garbled, as when servos share an id; "
            f"connect one alone, or choose among {ids} with --id"
        )
    if len(chosen) > 1 and (settings.id is not None or settings.reply_id is not None):
        raise InputError(
            f"the ids {ids} answer, and only one servo can take a new id; choose it with --id, or --bitrate"
        )
    if settings.id is not None and settings.id not in family.ids:
        raise InputError(
            f"--new-id is {settings.id}, but {family.name} ids run from {family.ids[0]} to {family.ids[-1]}"
        )
    for each in chosen:
        _refuse_clash(each[1], [other[1] for other in present if other is not each], settings)
    return chosen


def store(link: Link, family: Family[Any], chosen: Sequence[Chosen], settings: Settings) -> None:
    assert family.configure is not None
    for bitrates, servo in chosen:
        tune(link, bitrates)
        family.configure(link, servo, settings)


def _refuse_clash(servo: Found, others: Sequence[Found], settings: Settings) -> None:
    moves = settings.id is not None or settings.bitrate is not None
    new_id = servo.id if settings.id is None else settings.id
    if moves and any(other.id == new_id for other in others):
        raise InputError(f"another servo on this port has id {new_id}; choose a free one with --new-id")
    if settings.reply_id is not None and any(other.reply_id == settings.reply_id for other in others):
        raise InputError(f"another servo on this port answers on id {settings.reply_id}; choose a free one")
