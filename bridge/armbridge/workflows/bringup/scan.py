"""Finding out which servos are on a port, and how fast they can be run. It sends only reads."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, astuple, dataclass, field
from math import floor
from statistics import median
from typing import Any, NamedTuple

from armbridge.errors import BusError
from armbridge.hardware import registry
from armbridge.hardware.backend import BusHealth
from armbridge.hardware.buses.links import Link
from armbridge.hardware.buses.open import is_can_channel
from armbridge.hardware.family import CanFamily, Family, Feedback, Found, Motor, Setup
from armbridge_controllers.arrays import Array
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

COMMON_IDS = 32

_LIKELIEST = ("feetech", "dynamixel", "damiao", "robstride")
_READS_TIMED, _READS_IN_DETAIL = 15, 200
_LONGEST_TIMING = 3.0
_PATIENCE = 0.25
_SLOW_ADAPTER = 0.008


class Bitrates(NamedTuple):
    """`data` is that of CAN FD."""

    nominal: int
    data: int | None = None

    def __str__(self) -> str:
        return f"{self.nominal}" + (f" (FD data {self.data})" if self.data else "")

    def describe(self, servo: Found) -> dict[str, Any]:
        return asdict(servo) | {"bitrate": self.nominal, "data_bitrate": self.data}


@dataclass(frozen=True)
class Attempt:
    """A look for one family at one bit rate."""

    driver: str
    bitrate: int
    data_bitrate: int | None
    answered: int
    garbled: int
    seconds: float


@dataclass
class Scan:
    """`rate` is the loop rate in Hz that the largest group of `servos` reaches.

    `garbled` lists the bit rates at which something answered that could not be read. `narrowed` says
    that nothing was found, but that some families or bit rates were not tried. `read_times`, `errors` and
    `readings` are from the reads that gave the rate; the last has the rows of a `Feedback`, by id.
    """

    family: Family[Any] | None = None
    servos: dict[Bitrates, list[Found]] = field(default_factory=dict)
    garbled: list[Bitrates] = field(default_factory=list)
    narrowed: bool = False
    rate: float | None = None
    notes: list[str] = field(default_factory=list)
    adapter: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    registers: dict[tuple[Bitrates, int], Mapping[str, object]] = field(default_factory=dict)
    read_times: list[float] = field(default_factory=list)
    errors: BusHealth | None = None
    readings: dict[int, list[Array]] = field(default_factory=dict)


def families_for(driver: str | None, port: str = "") -> list[Family[Any]]:
    """The one named, or else all that can be on the port, the likeliest first and the plug-ins last."""
    if several := re.match(r"[\w-]+=([^,]+)", port):
        raise InputError(f"a scan is of one bus; give one port at a time, such as --port {several[1]}")
    if driver:
        named = registry.family(driver)
        if is_can_channel(port) and not isinstance(named, CanFamily):
            raise InputError(f"{port} is a CAN channel, but {driver} servos are on a serial port")
        return [named]
    families = []
    for name in dict.fromkeys([*_LIKELIEST, *registry.names()]):
        try:
            families.append(registry.family(name))
        except InputError as error:
            _log.warning("%s, so it is not tried", error)
    return [each for each in families if isinstance(each, CanFamily) or not is_can_channel(port)]


def tune(link: Any, bitrates: Bitrates) -> None:
    link.set_bitrate(*(each for each in bitrates if each))


def scan(
    families: Sequence[Family[Any]],
    connect: Callable[[Family[Any]], Link],
    *,
    bitrate: int | None = None,
    all_ids: bool = False,
    in_detail: bool = False,
    progress: Progress = unreported,
) -> Scan:
    """Try each family at its usual bit rate and then at the others, until one answers.

    Every id is tried at the first bit rate, and wherever a servo answers. Elsewhere only the common ones
    are, unless `all_ids`: at a slow bit rate, all of them take seconds. `in_detail`, it also reads every
    register, and times more reads.
    """
    rounds = [(family, _choices(family, bitrate)[:1]) for family in families if len(families) > 1]
    rounds += [(family, _choices(family, bitrate)) for family in families]
    garbled: list[Bitrates] = []
    attempts: list[Attempt] = []
    adapter = None
    for done, (family, choices) in enumerate(rounds):
        progress(done, len(rounds))
        with closing(connect(family)) as link:
            result = Scan(family, attempts=attempts)
            _search(result, link, family, choices, all_ids=all_ids, thorough=done < len(families))
            result.adapter = adapter = getattr(link, "adapter", adapter)
            if result.servos:
                is_can = isinstance(family, CanFamily)
                rest = [] if is_can else _choices(family, bitrate)[len(choices) :]
                _search(result, link, family, rest, all_ids=all_ids, thorough=False)
                result.adapter = adapter if is_can else "serial"
                if in_detail:
                    _read_registers(result, link, family)
                _measure(result, link, family, _READS_IN_DETAIL if in_detail else _READS_TIMED)
                return result
            garbled += [each for each in result.garbled if each not in garbled]
    narrowed = len(families) == 1 or bitrate is not None
    if adapter and adapter.startswith("slcan, "):  # it gave its version, and refused the serial servos' bytes
        garbled = []
    return Scan(garbled=garbled, narrowed=narrowed, adapter=adapter, attempts=attempts)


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
    for bitrates in _tuned(link, choices[:1] if _is_socketcan(link) else choices):
        corrupt, began = link.health.corrupt, link.clock.now()
        tried = len(family.ids) if all_ids or (thorough and bitrates == choices[0]) else COMMON_IDS
        found = family.find(link, family.ids[:tried])
        if found and family.ids[tried:]:
            found += [servo for servo in family.find(link, family.ids[tried:]) if servo not in found]
        for servo in found:
            own = Bitrates(bitrates.nominal, servo.data_bitrate or bitrates.data)
            result.servos.setdefault(own, []).append(servo)
        seconds = round(link.clock.now() - began, 3)
        result.attempts.append(
            Attempt(family.name, *bitrates, len(found), link.health.corrupt - corrupt, seconds)
        )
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


def _is_socketcan(link: Link) -> bool:
    """Its bit rates are not ours to set."""
    return link.name.startswith("socketcan:")


def _read_registers(result: Scan, link: Link, family: Family[Any]) -> None:
    for bitrates in _tuned(link, list(result.servos)):
        for servo in result.servos[bitrates]:
            if family.registers:
                result.registers[bitrates, servo.id] = family.registers(link, servo)


def _measure(result: Scan, link: Link, family: Family[Any], reads: int) -> None:
    bitrates, servos = max(result.servos.items(), key=lambda group: len(group[1]))
    if _is_socketcan(link):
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
    driver = family.driver(link, Setup(motors, *bitrates, only_reads=True))
    feedback, times = Feedback(len(motors)), result.read_times
    try:
        driver.roll_call()
        driver.connect()
    except (InputError, BusError) as error:
        result.notes.append(f"No rate was measured: {error}.")
        return
    before = astuple(link.health)
    while len(times) < _READS_TIMED or (len(times) < reads and sum(times) < _LONGEST_TIMING):
        began = link.clock.now()
        driver.read(feedback, _PATIENCE)
        times.append(link.clock.now() - began)
        for servo, values in zip(servos, feedback.values.T.copy(), strict=True):
            result.readings.setdefault(servo.id, []).append(values)
    result.errors = BusHealth(*(now - then for now, then in zip(astuple(link.health), before, strict=True)))
    result.rate = floor(1 / (median(times) + driver.write_time))
    if median(times) > _SLOW_ADAPTER and bitrates.nominal >= family.bitrate:
        result.notes.append(
            f"A read takes {median(times) * 1e3:.0f} ms; set the USB adapter's latency timer to 1 ms."
        )
    result.notes += [f"Id {servos[index].id} {error}." for index, error in feedback.errors.items()]
