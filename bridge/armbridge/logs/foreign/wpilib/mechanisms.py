"""Finds each joint's entries among the hundreds in a robot's log.

A mechanism is what a position's name says besides: `Elevator` in `/Elevator/PositionMeters`, or the motor and
the routine in SysId's `position-left-lift`. Its velocity and voltage are named alike.
"""

import re
from collections.abc import Collection
from pathlib import Path
from shlex import quote

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign import units
from armbridge.logs.foreign.hints import words_of
from armbridge.logs.foreign.mapping import filled, for_joint, logged_names
from armbridge.logs.foreign.series import SIGNALS
from armbridge_urdf.errors import InputError, some_of, suggestion

SYSID = re.compile(r"(position|velocity|voltage)-(.+-.+)", re.IGNORECASE)

_WORDS = {
    "position": "position|pos|angle|height|distance",
    "velocity": "(?:angular )?velocity|vel|speed",
    "effort": "(?:applied |motor |output )?(?:voltage|volts)",
}
_NAME = re.compile(rf"(.*?) ?\b(?:{'|'.join(f'({each})' for each in _WORDS.values())})(?: (.+))?")
_RUN_TOGETHER = re.compile(
    r"\b(position|velocity|height|applied|motor|driver)(?=[a-z]{2})|[a-z](?=persec)|per(?=sec)"
)
_NOT_MEASURED = re.compile(r"\b(target|goal|setpoint|reference|desired|supply|battery|bus)\b")
_STATE = re.compile(r"sys ?id (?:test )?state ?(.*)")
_ENABLED = re.compile(r"(ds|.*driver station) enabled")

# By signal, an entry's name.
_Mechanism = dict[str, str]


def choose(
    path: Path, names: Collection[str], arm: Arm, mapping: ImportSection, notes: list[str]
) -> dict[tuple[str, str], str]:
    """The entry of each joint's signals: those that the mapping names, and the rest of their mechanism."""
    mechanisms, aliases = _mechanisms(names), logged_names(arm, mapping)
    chosen: dict[tuple[str, str], str] = {}
    for index, (alias, joint) in enumerate(aliases.items()):
        keys = for_joint(mapping, joint)
        patterns = {signal: getattr(keys, signal, None) for signal in SIGNALS}
        own = {}
        for signal, pattern in patterns.items():
            if pattern and (name := _find(path, filled(pattern, index, alias), names)):
                own[signal] = name
            elif pattern and (len(aliases) == 1 or getattr(mapping.joints.get(joint), signal, None)):
                raise _missing(path, filled(pattern, index, alias), names, signal)
        if patterns["position"] is None:
            found = _named(path, alias, joint, mechanisms, is_alone=len(aliases) == 1 and keys.name is None)
        else:
            found = next(
                (each for each in mechanisms.values() if each["position"] == own.get("position")), {}
            )
        if found := {signal: name for signal, name in found.items() if patterns[signal] is None}:
            notes.append(f"{joint} is read from {', '.join(found.values())}")
        chosen |= {(joint, signal): name for signal, name in (found | own).items()}
    for signal in SIGNALS:
        if (pattern := getattr(mapping, signal, None)) and all(key[1] != signal for key in chosen):
            raise _missing(path, filled(pattern, 0, next(iter(aliases))), names, signal)
    positions = [name for (_, signal), name in chosen.items() if signal == "position"]
    if not positions:
        raise _no_mechanism(path, arm, names, mechanisms)
    if twice := [name for name in positions if positions.count(name) > 1]:
        raise InputError(f"{path}: {twice[0]!r} is taken for two joints; give each its own with JOINT.name=")
    return chosen


def gates(names: Collection[str], positions: Collection[str]) -> list[str]:
    """The entries that say when the motors were driven: that the robot is enabled, and SysId's test state."""
    found = [name for name in names if _ENABLED.fullmatch(_words(name))]
    routines = [_words(match[2]) for name in positions if (match := SYSID.fullmatch(name))]
    states = {name: match[1] for name in names if (match := _STATE.fullmatch(_words(name)))}
    # Where several routines drive the joints by turns, each is idle while another runs.
    own = [name for name, routine in states.items() if all(f" {x}".endswith(f" {routine}") for x in routines)]
    return found + own[: bool(routines)]


def unit_in_name(name: str) -> str | None:
    """The unit with which a name ends, as in `VelocityRadPerSec` or `Height [in]`."""
    words = _words(name.replace("/s", " per s") if name.endswith(("/s", "/s]", "/s)")) else name).split()
    while words and words[-1].isdecimal():
        words.pop()
    endings = (units.spelled(" ".join(words[-count:])) for count in (3, 1) if len(words) > count)
    is_plain = not SYSID.fullmatch(name)  # those end with the routine's name
    return next((unit for unit in endings if unit and unit not in units.TIME and is_plain), None)


def _words(name: str) -> str:
    """As `words_of`, also where the capitals that parted them are lost."""
    return _RUN_TOGETHER.sub(r"\g<0> ", words_of(name))


def _mechanisms(names: Collection[str]) -> dict[str, _Mechanism]:
    """By their words. Those with a voltage come first."""
    found: dict[str, _Mechanism] = {}
    for name in names:
        if sysid := SYSID.fullmatch(name):
            owner, signal = _words(sysid[2]), sysid[1].lower().replace("voltage", "effort")
        elif (match := _NAME.fullmatch(_words(name))) and not _NOT_MEASURED.search(match[1]):
            rest = re.sub(r" ?\b0$", "", match[5] or "")  # of an array of motors, the first leads
            if rest and not units.spelled(rest):
                continue
            owner, signal = match[1], next(each for k, each in enumerate(_WORDS, 2) if match[k])
        else:
            continue
        mechanism = found.setdefault(owner, {})
        if mechanism.get(signal, name + "/").startswith(name + "/") or name == mechanism[signal] + "/0":
            mechanism[signal] = name if name + "/0" not in names else name + "/0"
    ranked = sorted(found.items(), key=lambda each: "effort" not in each[1])
    return {owner: each for owner, each in ranked if "position" in each}


def _named(
    path: Path, alias: str, joint: str, mechanisms: dict[str, _Mechanism], is_alone: bool
) -> _Mechanism:
    """The one with the joint's name in its own; or, for a joint that `is_alone`, the only one there is."""
    words = _words(alias)
    if words in mechanisms and "effort" in mechanisms[words]:
        return mechanisms[words]
    fits = {owner: each for owner, each in mechanisms.items() if f" {words} " in f" {owner} "}
    driven = {owner: each for owner, each in (fits or mechanisms).items() if "effort" in each}
    fits = driven if fits and driven else fits or (driven if is_alone else {})
    fits = {owner: each for owner, each in fits.items() if SYSID.fullmatch(each["position"])} or fits
    if len(fits) > 1:
        raise InputError(
            f"{path}: {joint} could be {some_of([_called(owner) for owner in fits])}.\n"
            f"Choose one, as in --map {quote(f'{joint}.name={_called(next(iter(fits)))}')}"
        )
    return next(iter(fits.values()), {})


def _called(owner: str) -> str:
    return owner.replace(" ", "-")


def _find(path: Path, written: str, names: Collection[str]) -> str | None:
    """By its whole name; else in any case and with any marks between its words; else by its end."""
    words = _words(written)
    same = [name for name in names if _words(name) == words]
    found = [written] if written in names else same or [x for x in names if _words(x).endswith(f" {words}")]
    if len(found) > 1:
        raise InputError(f"{path}: {written!r} could be {some_of(found)}; give one of these whole")
    return next(iter(found), None)


def _missing(path: Path, name: str, names: Collection[str], signal: str) -> InputError:
    hint = suggestion(name, names) or f"it has {some_of(list(names))}"
    return InputError(f"{path}: has no entry {name!r}; {hint}\nCorrect the mapping's {signal}")


def _no_mechanism(path: Path, arm: Arm, names: Collection[str], mechanisms: Collection[str]) -> InputError:
    joint = arm.joint_names[0]
    by_hand = " ".join(f"--map {quote(f'{joint}.{signal}=ENTRY')}" for signal in _WORDS)
    if not mechanisms:
        return InputError(
            f"{path}: has no entry that is named as a position; it has {some_of(list(names))}\n"
            f"Name each joint's entries, as in {by_hand}"
        )
    return InputError(
        f"{path}: has no mechanism named {joint!r}; it has {some_of([*map(_called, mechanisms)])}\n"
        f"Say which is each joint, as in --map {quote(f'{joint}.name=MECHANISM')}; or give {by_hand}"
    )
