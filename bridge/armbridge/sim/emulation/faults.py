"""Faults to inject, written `KIND[=VALUE][@START[-END]]`. Times are seconds from the first byte received."""

import re
from dataclasses import dataclass, replace
from math import inf, nan

from armbridge.hardware.family import Motor
from armbridge_urdf.errors import InputError, unknown

# For each kind that takes a number: its default, its greatest value and what it means.
_AMOUNTS = {
    "corrupt": (0.01, 1.0, "the share of packets"),
    "loss": (0.01, 1.0, "the share of packets"),
    "delay": (0.016, 10.0, "seconds"),
}
_OF_ONE_MOTOR = ("silent", "reboot", "overheat")
_OF_THE_BUS = ("cable", "unplug", "jam")
KINDS = (*_AMOUNTS, *_OF_ONE_MOTOR, *_OF_THE_BUS)

_SECONDS = r"(\d+\.?\d*|\.\d+)"
_WRITTEN = re.compile(rf"([^=@]+)(?:=([^@]+))?(?:@{_SECONDS}(?:-{_SECONDS})?)?")


@dataclass(frozen=True)
class InjectedFault:
    """`motor` is an index into the setup's motors."""

    kind: str
    start: float = 0.0
    end: float = inf
    amount: float = 0.0
    motor: int = 0

    def later(self, seconds: float) -> "InjectedFault":
        return replace(self, start=self.start + seconds, end=self.end + seconds)


def parse_fault(written: str, motors: tuple[Motor, ...], *, can: bool) -> InjectedFault:
    try:
        return _parse(written.strip(), motors, can)
    except InputError as error:
        raise InputError(f"fault {written!r}: {error}") from None


def _parse(written: str, motors: tuple[Motor, ...], can: bool) -> InjectedFault:
    if not (match := _WRITTEN.fullmatch(written)):
        raise InputError("write KIND[=VALUE][@START[-END]], such as corrupt=0.01, silent=3@2 or cable@2-2.5")
    kind, value = match[1], match[2]
    start, end = float(match[3] or 0), float(match[4] or inf)
    if kind not in KINDS:
        raise InputError(unknown("kind", kind, KINDS))
    if end <= start:
        raise InputError(f"it ends at {end:g} s, which is not after its start at {start:g} s")
    if kind in ("reboot", "unplug") and end < inf:
        raise InputError(f"{kind} happens once and has no end; write only its start")
    if kind == "jam" and not can:
        raise InputError("only a CAN bus can be jammed; for a serial one, use cable")
    if kind in _AMOUNTS:
        return InjectedFault(kind, start, end, amount=_amount(kind, value))
    if kind in _OF_ONE_MOTOR:
        return InjectedFault(kind, start, end, motor=_motor(value, motors))
    if value is not None:
        raise InputError(f"{kind} takes no value; for a start time, write {kind}@{value}")
    return InjectedFault(kind, start, end)


def _amount(kind: str, value: str | None) -> float:
    default, most, meaning = _AMOUNTS[kind]
    try:
        amount = default if value is None else float(value)
    except ValueError:
        amount = nan
    if not 0 <= amount <= most:
        raise InputError(f"the value is {meaning}, from 0 to {most:g}")
    return amount


def _motor(value: str | None, motors: tuple[Motor, ...]) -> int:
    if value is None:
        return 0
    names = {name: index for index, motor in enumerate(motors) for name in (motor.joint, str(motor.id))}
    if value not in names:
        raise InputError(unknown("joint or id", value, names))
    return names[value]
