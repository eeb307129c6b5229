"""The units that other programs log in, as factors to SI."""

import re
from math import pi

from armbridge.config.import_section import INCH, SignalsSection

TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLES = {"rad": 1.0, "deg": pi / 180, "rev": 2 * pi}
LENGTHS = {"m": 1.0, "mm": 1e-3, "cm": 1e-2, "in": INCH, "ft": 12 * INCH}
_TORQUES = {"Nm": 1.0, "mNm": 1e-3, "N": 1.0}
CURRENTS = {"A": 1.0, "mA": 1e-3}

_SPELLINGS = {
    **{unit.lower(): unit for unit in (*TIME, *ANGLES, *LENGTHS, *_TORQUES, *CURRENTS, "V", "counts", "rpm")},
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("μs", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("nsec", "nanoseconds"), "ns"),
    **dict.fromkeys(("rads", "radian", "radians"), "rad"),
    **dict.fromkeys(("°", "degs", "degree", "degrees"), "deg"),
    **dict.fromkeys(("turn", "turns", "revs", "rot", "rots", "rotation", "rotations"), "rev"),
    **dict.fromkeys(("meter", "meters", "metre", "metres"), "m"),
    **dict.fromkeys(("millimeter", "millimeters"), "mm"),
    **dict.fromkeys(("centimeter", "centimeters"), "cm"),
    **dict.fromkeys(("inch", "inches"), "in"),
    **dict.fromkeys(("foot", "feet"), "ft"),
    **dict.fromkeys(("volt", "volts"), "V"),
    **dict.fromkeys(("amp", "amps", "ampere", "amperes"), "A"),
    "rps": "rev/s",
    "mps": "m/s",
    **dict.fromkeys(("count", "ticks", "steps"), "counts"),
}


def spelled(text: str) -> str | None:
    """Our name for the unit that a header calls `text`, or None if it is none that we know."""
    plain = "".join(letter for letter in text.casefold() if letter not in " _.*-·⋅[]()")
    top, slash, bottom = re.sub(r"(?<=.)per(?=s|min)", "/", plain).partition("/")
    if _SPELLINGS.get(top) == "rev" and bottom in ("min", "minute"):
        return "rpm"
    if not slash:
        return _SPELLINGS.get(plain)
    return f"{_SPELLINGS[top]}/s" if top in _SPELLINGS and _SPELLINGS.get(bottom) == "s" else None


def factor(signal: str, unit: str, keys: SignalsSection) -> float:
    """SI per `unit` of this signal. Raises ValueError, which says what to do, if that is not known."""
    if signal in ("effort", "command", "request"):
        if unit in CURRENTS and (constant := torque_per_ampere(keys)):
            return CURRENTS[unit] * constant
        if unit in _TORQUES:
            return _TORQUES[unit]
        raise ValueError(f"{unit!r} is no torque; give effort_unit, and torque_constant for a current")
    if signal == "velocity" and unit.endswith("rpm"):
        return factor(signal, unit.replace("rpm", "rev"), keys) / 60
    base = unit.removesuffix("/s") if signal == "velocity" else unit
    if base == "counts":
        if keys.counts_per_turn is None:
            raise ValueError("counts need counts_per_turn in the mapping, such as --map counts_per_turn=4096")
        return 2 * pi / keys.counts_per_turn
    if base == "motor_rev":
        if keys.gearing is None:
            raise ValueError("a motor's turns need its gearing in the mapping, such as --map gearing=12")
        return 2 * pi / keys.gearing
    if base not in ANGLES | LENGTHS:
        key = "velocity_unit" if signal == "velocity" else "position_unit"
        raise ValueError(f"{unit!r} is no unit of {signal}; give {key} in the mapping")
    return (ANGLES | LENGTHS)[base]


def torque_per_ampere(keys: SignalsSection) -> float | None:
    """At the joint, or at its drum, for each motor's current."""
    motor = keys.dc_motor
    constant = motor.torque_constant if motor else keys.torque_constant
    return constant and constant * (keys.motors or 1) * (keys.gearing or 1)


def is_length(unit: str) -> bool:
    return unit.removesuffix("/s") in LENGTHS
