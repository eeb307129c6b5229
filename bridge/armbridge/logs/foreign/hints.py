"""Guesses the mapping that a log's own names call for. A guess is only ever offered, and never applied."""

import re
from collections.abc import Sequence

from armbridge.logs.foreign.mapping import filled

_WORDS = {
    "position": re.compile(r"pos|angle|\bq\b"),
    "velocity": re.compile(r"vel|speed|\b(qd|dq)\b"),
    "effort": re.compile(r"effort|torq|trq|force|current|\btau"),
}
_NOT_MEASURED = re.compile(
    r"target|action|goal|command|cmd|request|sent\b|\b(des|ref|set|con\b|ctrl|control)"
)
_MOST_NAMES = 1000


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
    return sorted((each for each in counts if 2 * counts[each] > len(joints)), key=lambda each: -counts[each])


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
