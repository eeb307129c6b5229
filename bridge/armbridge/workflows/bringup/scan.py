"""Finding out which servos are on a port, and how fast they can be run. It sends only reads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from math import floor
from statistics import median
from typing import Any, NamedTuple

from armbridge.errors import BusError
from armbridge.hardware import registry
from armbridge.hardware.buses.links import Link
from armbridge.hardware.family import CanFamily, Family, Feedback, Found, Motor, Setup
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

COMMON_IDS = 32

_LIKELIEST = ("feetech", "dynamixel", "damiao")
_READS_TIMED = 15
_PATIENCE = 0.25
_SLOW_ADAPTER = 0.008


class Bitrates(NamedTuple):
    """`data` is that of CAN FD."""

    nominal: int
    data: int | None = None

    def __str__(self) -> str:
        return f"{self.nominal}" + (f" (FD data {self.data})" if self.data else "")


@dataclass
class Scan:
    """`rate` is the loop rate in Hz that the largest group of `servos` reaches.

    `garbled` lists the bit rates at which something answered that could not be read. `narrowed` says
    that nothing was found, but that some families or bit rates were not tried.
    """

    family: Family[Any] | None = None
    servos: dict[Bitrates, list[Found]] = field(default_factory=dict)
    garbled: list[Bitrates] = field(default_factory=list)
    narrowed: bool = False
    rate: float | None = None
    notes: list[str] = field(default_factory=list)


def families_for(driver: str | None) -> list[Family[Any]]:
    """The one named, or else all, the likeliest first."""
    names = [driver] if driver else dict.fromkeys([*_LIKELIEST, *registry.DRIVERS])
    return [registry.family(name) for name in names]


def tune(link: Any, bitrates: Bitrates) -> None:
    link.set_bitrate(*(each for each in bitrates if each))


def scan(
    families: Sequence[Family[Any]],
    connect: Callable[[Family[Any]], Link],
    *,
    bitrate: int | None = None,
    all_ids: bool = False,
    progress: Progress = unreported,
) -> Scan:
    """Try each family at its usual bit rate and then at the others, until one answers.

    Every id is tried at the first bit rate, and wherever a servo answers. Elsewhere only the common ones
    are, unless `all_ids`: at a slow bit rate, all of them take seconds.
    """
    rounds = [(family, _choices(family, bitrate)[:1]) for family in families if len(families) > 1]
    rounds += [(family, _choices(family, bitrate)) for family in families]
    garbled: list[Bitrates] = []
    refusals: list[BusError] = []
    for done, (family, choices) in enumerate(rounds):
        progress(done, len(rounds))
        try:
            link = connect(family)
        except BusError as error:  # a CAN interface is no serial port
            refusals.append(error)
            continue
        with closing(link):
            result = Scan(family)
            _search(result, link, family, choices, all_ids=all_ids, thorough=done < len(families))
            if result.servos:
                rest = [] if isinstance(family, CanFamily) else _choices(family, bitrate)[len(choices) :]
                _search(result, link, family, rest, all_ids=all_ids, thorough=False)
                _measure(result, link, family)
                return result
            garbled += [each for each in result.garbled if each not in garbled]
    if len(refusals) == len(rounds):
        raise refusals[-1]
    return Scan(garbled=garbled, narrowed=len(families) == 1 or bitrate is not None)


def _choices(family: Family[Any], bitrate: int | None) -> list[Bitrates]:
    """On a CAN bus, a `bitrate` above the greatest classic one is the data bit rate of CAN FD."""
    fd = (
        [Bitrates(family.bitrate, each) for each in family.data_bitrates]
        if isinstance(family, CanFamily)
        else []
    )
    if bitrate:
        return [each for each in fd if each.data == bitrate] or [Bitrates(bitrate)]
    return [Bitrates(each) for each in family.bitrates] + fd


def _search(
    result: Scan,
    link: Link,
    family: Family[Any],
    choices: Sequence[Bitrates],
    *,
    all_ids: bool,
    thorough: bool,
) -> None:
    for bitrates in _tuned(link, choices):
        corrupt = link.health.corrupt
        tried = len(family.ids) if all_ids or (thorough and bitrates == choices[0]) else COMMON_IDS
        found = family.find(link, family.ids[:tried])
        if found and family.ids[tried:]:
            found += [servo for servo in family.find(link, family.ids[tried:]) if servo not in found]
        if found:
            result.servos[bitrates] = found
        if isinstance(family, CanFamily):
            if found:  # a CAN bus has one bit rate, and to try another would disturb it
                return
        elif link.health.corrupt > corrupt:
            result.garbled.append(bitrates)


def _tuned(link: Link, choices: Sequence[Bitrates]) -> Iterator[Bitrates]:
    """Set the link to each in turn, passing over those that the adapter does not have."""
    for bitrates in choices:
        try:
            tune(link, bitrates)
        except (InputError, BusError):
            continue
        yield bitrates


def _measure(result: Scan, link: Link, family: Family[Any]) -> None:
    bitrates, servos = max(result.servos.items(), key=lambda group: len(group[1]))
    if link.name.startswith("socketcan:"):
        result.notes.append(
            "SocketCAN runs at the bit rate that `ip -details link` shows, whatever is listed here."
        )
    if len(result.servos) > 1:
        result.notes.append("The servos of one arm need one bit rate; `armbridge configure` sets it.")
    if any(servo.return_delay for servo in servos):
        result.notes.append(
            "A return delay slows every tick; `armbridge configure --return-delay 0` ends it."
        )
    if strangers := sorted({servo.model for servo in servos} - family.motors.keys()):
        result.notes.append(f"The {family.name} driver has no figures for {', '.join(strangers)}.")
        return
    motors = tuple(
        Motor("the servo", each.id, each.model, family.motors[each.model].position_only, 0.0)
        for each in servos
    )
    tune(link, bitrates)
    driver, feedback, times = family.driver(link, Setup(motors, *bitrates)), Feedback(len(motors)), []
    try:
        driver.roll_call()
        driver.connect()
    except (InputError, BusError) as error:
        result.notes.append(f"No rate was measured: {error}.")
        return
    for _ in range(_READS_TIMED):
        began = link.clock.now()
        driver.read(feedback, _PATIENCE)
        times.append(link.clock.now() - began)
    result.rate = floor(1 / (median(times) + driver.write_time))
    if median(times) > _SLOW_ADAPTER and bitrates.nominal >= family.bitrate:
        result.notes.append(
            f"A read takes {median(times) * 1e3:.0f} ms; set the USB adapter's latency timer to 1 ms."
        )
    result.notes += [f"Id {servos[index].id} {error}." for index, error in feedback.errors.items()]
