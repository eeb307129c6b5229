"""The units that other programs log in, as factors to SI."""

from math import pi

from armbridge.config.import_section import SignalsSection

TIME = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
ANGLES = {"rad": 1.0, "deg": pi / 180, "rev": 2 * pi}
LENGTHS = {"m": 1.0, "mm": 1e-3}
_TORQUES = {"Nm": 1.0, "mNm": 1e-3, "N": 1.0}
CURRENTS = {"A": 1.0, "mA": 1e-3}

_SPELLINGS = {
    **{unit.lower(): unit for unit in (*TIME, *ANGLES, *LENGTHS, *_TORQUES, *CURRENTS, "counts", "rpm")},
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
    **dict.fromkeys(("msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("μs", "usec", "micros", "microseconds"), "us"),
    **dict.fromkeys(("nsec", "nanoseconds"), "ns"),
    **dict.fromkeys(("radian", "radians"), "rad"),
    **dict.fromkeys(("°", "degree", "degrees"), "deg"),
    **dict.fromkeys(("turn", "turns"), "rev"),
    **dict.fromkeys(("count", "ticks", "steps"), "counts"),
}


def spelled(text: str) -> str | None:
    """Our name for the unit that a header calls `text`, or None if it is none that we know."""
    plain = "".join(letter for letter in text.casefold() if letter not in " .*-·⋅[]()")
    top, slash, bottom = plain.partition("/")
    if not slash:
        return _SPELLINGS.get(plain)
    return f"{_SPELLINGS[top]}/s" if top in _SPELLINGS and _SPELLINGS.get(bottom) == "s" else None


def factor(signal: str, unit: str, keys: SignalsSection) -> float:
    """SI per `unit` of this signal. Raises ValueError, which says what to do, if that is not known."""
    if signal in ("effort", "command", "request"):
        if unit in CURRENTS and keys.torque_constant:
            return CURRENTS[unit] * keys.torque_constant
        if unit in _TORQUES:
            return _TORQUES[unit]
        raise ValueError(f"{unit!r} is no torque; give effort_unit, and torque_constant for a current")
    if signal == "velocity" and unit == "rpm":
        return 2 * pi / 60
    base = unit.removesuffix("/s") if signal == "velocity" else unit
    if base == "counts":
        if keys.counts_per_turn is None:
            raise ValueError("counts need counts_per_turn in the mapping, such as --map counts_per_turn=4096")
        return 2 * pi / keys.counts_per_turn
    if base not in ANGLES | LENGTHS:
        key = "velocity_unit" if signal == "velocity" else "position_unit"
        raise ValueError(f"{unit!r} is no unit of {signal}; give {key} in the mapping")
    return (ANGLES | LENGTHS)[base]
