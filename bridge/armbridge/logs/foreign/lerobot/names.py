"""Which of a dataset's values is which joint's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from armbridge.config.arm import Arm
from armbridge.config.import_section import ImportSection
from armbridge.logs.foreign.hints import patterns
from armbridge.logs.foreign.mapping import filled, for_joint, logged_names
from armbridge_urdf.errors import InputError, some_of

STATE, ACTION = "observation.state", "action"

_SIGNALS = ("position", "target", "velocity", "effort", "command")
_SUBSCRIPTED = re.compile(r"(.+)\[(.+)\]")


@dataclass(frozen=True)
class Element:
    """One place in the lists of a feature. `name` is the dataset's for it, if it gives any."""

    feature: str
    place: int
    name: str | None = None

    @property
    def stem(self) -> str:
        return stem(self.name or "")

    @property
    def label(self) -> str:
        return f"{self.feature}[{self.name or self.place}]"


# The elements of the feature with this name, and none if there is no such feature.
Features = Callable[[str], list[Element]]


def stem(name: str) -> str:
    """A name without what LeRobot adds to a motor's, in lower case."""
    return re.sub(r"[._]pos(ition)?$", "", name.strip().casefold())


def locate(
    path: Path, features: Features, arm: Arm, mapping: ImportSection, notes: list[str]
) -> dict[tuple[str, str], Element]:
    """The element of each joint and signal. Only positions and targets are looked for unasked."""
    state, action = features(STATE), features(ACTION)
    aliases = {joint: name for name, joint in logged_names(arm, mapping).items()}
    by_hand = all(for_joint(mapping, joint).position is not None for joint in aliases)
    matched = {} if by_hand else _match(path, state, aliases, arm, mapping, notes)
    places = {}
    for index, (joint, alias) in enumerate(aliases.items()):
        keys = for_joint(mapping, joint)
        usual = {"position": matched.get(joint)}
        for signal in _SIGNALS:
            if pattern := getattr(keys, signal):
                name = filled(pattern, index, alias)
                element = _mapped(name, features)
                if element is None and getattr(mapping.joints.get(joint), signal, None):
                    raise InputError(f"{path}: has no {name!r}; correct the mapping's {joint}.{signal}")
            else:
                element = usual.get(signal) if pattern is None else None
            if element:
                places[joint, signal] = element
                if signal == "position" and element.feature == STATE:
                    usual["target"] = _counterpart(element, state, action)
    for signal in _SIGNALS:
        if (pattern := getattr(mapping, signal)) and not any(key[1] == signal for key in places):
            raise InputError(f"{path}: has no {pattern!r} for any joint; correct the mapping's {signal}")
    owners: dict[Element, str] = {}
    for (joint, signal), element in places.items():
        if signal == "position" and owners.setdefault(element, joint) != joint:
            raise InputError(f"{path}: {element.label} is mapped to both {owners[element]} and {joint}")
    if not owners:
        raise InputError(f"{path}: the mapping leaves out every position")
    if unused := [each.name or each.label for each in state if each not in places.values()]:
        notes.append(f"left out, since {arm.name} has no moving joint for them: {some_of(unused)}")
    if mapping.target is None and not any(signal == "target" for _, signal in places):
        notes.append(f"no target was read, as there is no {ACTION} with the names of {STATE}")
    return places


def _match(
    path: Path,
    state: list[Element],
    aliases: dict[str, str],
    arm: Arm,
    mapping: ImportSection,
    notes: list[str],
) -> dict[str, Element]:
    """By name or number; else by name behind a prefix, such as `main_`; else, with no names, in order."""
    if not state:
        raise InputError(
            f"{path}: has no {STATE}; name the feature with the joints' positions, as in "
            "--map 'position=FEATURE[{i}]'"
        )
    matched = {joint: found for joint, alias in aliases.items() if (found := _named(alias, state))}
    renamed = [joint for joint, keys in mapping.joints.items() if keys.name and joint in aliases]
    every = arm.source.joint_names
    if state[0].name is None and not renamed and mapping.name is None and len(state) == len(every):
        notes.append(f"the dataset does not name its values, which are taken to be {', '.join(every)}")
        return {joint: state[every.index(joint)] for joint in aliases}
    rest = {joint: alias for joint, alias in aliases.items() if joint not in matched}
    prefixed = _behind_prefix(path, [each for each in state if each not in matched.values()], rest)
    # One name in many may end like a joint's by chance, or be the other arm's.
    if 2 * len(prefixed) >= len(rest) and (len(prefixed) > len(matched) or set(prefixed) <= set(renamed)):
        matched |= prefixed
    listed = f"it has {some_of([each.name or str(each.place) for each in state])}"
    for joint in renamed:
        if joint not in matched:
            raise InputError(f"{path}: {STATE} has no {aliases[joint]!r}; {listed}. Correct {joint}.name")
    if renamed or 2 * len(matched) > min(len(aliases), len(state)):
        return matched
    joint = next(joint for joint in aliases if joint not in matched)
    if state[0].name is None:
        listed = f"it has {len(state)} values, numbered from 0, and no meta/info.json gives their names"
    advice = f"Say what it calls each joint, as in --map {quote(f'{joint}.name={state[0].stem or 0}')}"
    in_order = all(each.place == list(aliases).index(joint) for joint, each in (matched | prefixed).items())
    pattern = next(iter(patterns([each.stem for each in state], list(aliases))), "{i}")
    if len(state) >= len(aliases) and (in_order or "{joint}" in pattern):
        advice += f"; or, if they are in the order {', '.join(aliases)}, add --map {quote(f'name={pattern}')}"
    raise InputError(f"{path}: {STATE} has no joint {aliases[joint]!r}; {listed}\n{advice}")


def _behind_prefix(path: Path, spare: list[Element], aliases: dict[str, str]) -> dict[str, Element]:
    """The joints that are found with the one prefix that finds the most."""
    groups: dict[str, dict[str, Element]] = {}
    for joint, alias in aliases.items():
        for element in spare:
            if match := re.fullmatch(rf"(.+[._/ -]){re.escape(stem(alias))}", element.stem):
                groups.setdefault(match[1], {})[joint] = element
    most = max(map(len, groups.values()), default=0)
    best = [prefix for prefix, group in groups.items() if len(group) == most]
    if len(best) > 1 and 2 * most > len(aliases):
        raise InputError(
            f"{path}: holds several arms, with names that begin {' and '.join(best)}; "
            f"choose one with --map {quote(f'name={best[0]}{{joint}}')}"
        )
    return groups[best[0]] if len(best) == 1 else {}


def _named(name: str, elements: list[Element]) -> Element | None:
    """The element with this name or, failing that, this number from 0."""
    found = [each for each in elements if each.name and each.stem == stem(name)]
    if not found and not any(each.stem.isdecimal() for each in elements):
        found = [each for each in elements if str(each.place) == name]
    return next(iter(found), None)


def _mapped(name: str, features: Features) -> Element | None:
    """`FEATURE[NAME]`, `FEATURE[NUMBER]`, a feature of one value, or a name in the state."""
    if match := _SUBSCRIPTED.fullmatch(name):
        return _named(match[2], features(match[1]))
    return whole[0] if len(whole := features(name)) == 1 else _named(name, features(STATE))


def _counterpart(element: Element, state: list[Element], action: list[Element]) -> Element | None:
    """The action that is the target for this element of the state."""
    if element.name and action and action[0].name:
        return _named(element.name, action)
    return action[element.place] if len(action) == len(state) else None
