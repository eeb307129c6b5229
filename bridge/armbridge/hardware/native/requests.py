"""The exchanges outside the loop, which are repeated until they are answered."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakSet

from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import Found
from armbridge.hardware.native.channel import Channel
from armbridge_protocol import native
from armbridge_protocol.native import Ability, Kind

_PATIENCE = 0.05
_TRIES = 8
_BOOT_TIME = 3.0  # many boards restart when their port is opened
_BOOTLOADER_TIME = 2.0  # an Uno's bootloader waits for about half of it
_STRAGGLERS = 0.01

_waited_on: WeakSet[Link] = WeakSet()


class Info(NamedTuple):
    version: int
    abilities: Ability
    max_kp: float
    max_kd: float
    max_torque: float


def greet(channel: Channel, expected: Collection[int], boot_time: float = _BOOT_TIME) -> dict[int, Info]:
    """What each joint on the bus says of itself, asking until the expected ones have all answered."""
    channel.refuse_unsafe_bus()
    clock = channel.link.clock
    infos: dict[int, Info] = {}
    booted = clock.now() + boot_time
    tries = 0
    while tries < _TRIES:
        channel.send(native.record(Kind.HELLO, native.EVERY_JOINT, 0, native.VERSION))
        deadline = clock.now() + _PATIENCE + channel.wire_time(len(expected) + 1)
        while clock.now() < deadline:
            for each in native.split(channel.receive(deadline)):
                if each[0] == Kind.INFO:
                    _, joint, _, version, abilities, *most = native.LAYOUTS[Kind.INFO].unpack(each)
                    infos[joint] = Info(version, Ability(abilities & sum(Ability)), *most)
            if expected and infos.keys() >= set(expected):
                deadline = min(deadline, clock.now() + _STRAGGLERS)
        if infos and infos.keys() >= set(expected):
            break
        tries += bool(infos) or clock.now() > booted
    return infos


def find(channel: Channel, *, may_be_booting: bool = False) -> list[Found]:
    """A board that `may_be_booting` is waited for once on each link, and not at every bit rate."""
    waits = may_be_booting and channel.link not in _waited_on
    _waited_on.add(channel.link)
    infos = greet(channel, (), _BOOTLOADER_TIME if waits else 0.0)
    return [Found(joint, "generic", f"protocol {infos[joint].version}") for joint in sorted(infos)]


def describe(channel: Channel, joint: Found) -> dict[str, object]:
    info = greet(channel, [joint.id], boot_time=0.0).get(joint.id)
    return info._asdict() if info else {}


def ask(
    channel: Channel, kind: Kind, sequence: int, tag: int, data: Mapping[int, Sequence[float]]
) -> dict[int, int]:
    """Send each joint its record, and give the tag of each STATE that came back, by joint."""
    link = channel.link
    tags: dict[int, int] = {}
    for attempt in range(_TRIES):
        if not (waiting := [joint for joint in data if joint not in tags]):
            break
        if attempt:
            link.health.retries += 1
        channel.send(b"".join(native.record(kind, joint, sequence, tag, *data[joint]) for joint in waiting))
        deadline = link.clock.now() + _PATIENCE + channel.wire_time(2 * len(waiting))
        while len(tags) < len(data) and link.clock.now() < deadline:
            for each in native.split(channel.receive(deadline)):
                if each[0] == Kind.STATE and each[1] in data and each[2] == sequence:
                    tags[each[1]] = each[3]
    return tags
