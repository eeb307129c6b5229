"""Guesses the mapping that a log's own names call for. A guess is only ever offered, and never applied."""

import re
from collections.abc import Sequence
from itertools import pairwise

from armbridge.logs.foreign.mapping import filled

_WORDS = {
    "position": re.compile(r"pos|angle|\bq\b"),
    "velocity": re.compile(r"vel|speed|\b(qd|dq)\b"),
    "effort": re.compile(r"effort|torq|trq|force|current|volt|amps|\btau"),
}
_NOT_MEASURED = re.compile(
    r"target|action|goal|command|cmd|request|sent\b|\b(des|ref|set|con\b|ctrl|control)"
)
_MOST_NAMES = 1000

# What is logged in place of a torque: its words, what it is, and the keys that turn it into one.
_STAND_INS = (
    (
        r"\w*currents?|curr?|amps?|amperes?|iq",
        "a current",
        "effort_unit=A (or mA) and a torque_constant (N m per A)",
    ),
    (r"volts?|voltage", "a voltage", "effort_unit=V, a motor and its gearing"),
    (
        r"pwm|duty|load|percent",
        "a duty cycle or a load",
        "effort_unit=A and, as torque_constant, the N m per unit",
    ),
)
# A "current torque" is a torque, but a "torque current" is the current that makes one.
_TORQUE = re.compile(r"(effort|torq|trq|force|\btau|moment)(?!\w* amp)(?!ue ?current)")


def patterns(names: Sequence[str], joints: Sequence[str]) -> list[str]:
    """Those, such as `ur_{joint}` or `q{n}`, that make one of `names` for most joints; the best first."""
    names, present = names[:_MOST_NAMES], {name.casefold() for name in names}
    forms = [(re.escape(joint), "{joint}") for joint in joints]
    forms += [(r"(?<!\d)0(?!\d)", "{i}"), (r"(?<!\d)1(?!\d)", "{n}")]
    candidates = dict.fromkeys(
        re.sub(form, field, name, count=1, flags=re.IGNORECASE) for form, field in forms for name in names
    )
    counts = {
        pattern: sum(
            filled(pattern, index, joint).casefold() in present for index, joint in enumerate(joints)
        )
        for pattern in candidates
        if pattern not in names
    }
    fits = (each for each in counts if 2 * counts[each] > len(joints) and not contradicts(each, joints))
    return sorted(fits, key=lambda each: -counts[each])


def contradicts(pattern: str, joints: Sequence[str]) -> bool:
    """Whether a pattern of numbers gives a joint another's name, or goes against the joints' own numbers."""
    if "{joint}" in pattern:
        return False
    own = [words_of(joint) for joint in joints]
    made = [words_of(filled(pattern, index, joint)) for index, joint in enumerate(joints)]
    if any(f" {other} " in f" {name} " for i, name in enumerate(made) for other in {*own} - {own[i]}):
        return True
    numbered = [(re.sub(r"\d+", "", name), int(n[1])) for name in own if (n := re.search(r"(\d{1,9})", name))]
    return any(one[0] == other[0] and one[1] > other[1] for one, other in pairwise(numbered))


def words_of(name: str) -> str:
    """In lower case with blanks between, be they parted by marks, digits or capitals."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+", name)).casefold()


def stand_in_for_torque(name: str) -> tuple[str, str] | None:
    """What a column of this name holds, if that is no torque, and the keys that it needs."""
    words = words_of(name)
    meant = ((what, keys) for form, what, keys in _STAND_INS if re.search(rf"\b({form})\b", words))
    return None if _TORQUE.search(words) else next(meant, None)


def likely_pattern(names: Sequence[str], joints: Sequence[str], signal: str) -> str | None:
    """The pattern whose words speak of this measured signal. Positions may also go by no word at all."""
    wordless = []
    for pattern in patterns(names, joints):
        words = re.sub(r"\{\w+\}|[\W\d_]", " ", pattern.casefold())
        if _NOT_MEASURED.search(words):
            continue
        if (meant := next((each for each, form in _WORDS.items() if form.search(words)), None)) == signal:
            return pattern
        wordless += [pattern] if meant is None and signal == "position" else []
    return next(iter(wordless), None)
