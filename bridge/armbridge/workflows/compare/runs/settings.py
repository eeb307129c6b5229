"""What a run was made with, as far as its log says, and how that differs between two runs."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.log import Log

_DIGEST = 8  # hexadecimal digits
# A script may start thousands of runs, each with other gains.
_MOST_VALUES = 5
# Another program's rate wavers. It has been changed if it differs by this share.
_OTHER_RATE = 0.2
_RATE = "sample rate"


class Settings:
    """Values by dotted key: the arm file's, each controller's, the backend and a digest of the URDF. Of
    another program's log, only its rate and which signals it has are known."""

    def __init__(self) -> None:
        self._of_arm: Mapping[str, Any] = {}
        self._defaults: Mapping[str, Any] = {}
        self._joints: tuple[str, ...] = ()
        self._seen: dict[str, list[Any]] = {}

    def add(self, log: Log) -> None:
        """Takes in the next piece of a log."""
        if not self._seen and len(log.t) > 1:
            self._joints = (log.recorded or log.arm).joint_names
            signals = ("qd", "effort", "target", "command")
            self._note("signals", ", ".join(["q", *(x for x in signals if getattr(log, x) is not None)]))
            if log.recorded:
                self._of_arm, self._defaults = _of_snapshot(*log.recorded.snapshot()), _defaults(log.recorded)
            else:
                self._note(_RATE, float(1 / np.median(np.diff(log.t))))
        for event in log.events:
            if event.kind == "backend":
                self._note("backend", event.details.get("name"))
            elif event.kind == "run":
                self._note("controller", controller := event.details.get("controller"))
                for key, value in (event.details.get("settings") or {}).items():
                    self._note(f"{controller}.{key}", value)

    def differences(self, before: "Settings") -> Iterator[tuple[str, Any, Any]]:
        """Each key with its value `before` and here. None stands for one that was left out."""
        ran = [f"{x}." for x in self._seen.get("controller", ()) if x in before._seen.get("controller", ())]
        for key in {**before._seen, **self._seen}:
            if (key in before._seen and key in self._seen) or key.startswith(tuple(ran)):
                old, new = (_single(each._seen.get(key, [None])) for each in (before, self))
                if abs(new / old - 1) > _OTHER_RATE if key == _RATE else old != new:
                    yield from self._by_joint(key, old, new) if "." in key else [(key, old, new)]
        for key in {**before._of_arm, **self._of_arm} if before._of_arm and self._of_arm else ():
            old, new = (x._of_arm.get(key, x._defaults.get(key)) for x in (before, self))
            if old != new:
                yield key, old, new

    def _by_joint(self, key: str, old: Any, new: Any) -> list[tuple[str, Any, Any]]:
        """A controller's setting is one value for all joints, or a list with one for each."""
        lengths = {len(each) for each in (old, new) if isinstance(each, list)}
        if lengths != {len(self._joints)}:
            return [(key, old, new)]
        olds, news = (each if isinstance(each, list) else [each] * len(self._joints) for each in (old, new))
        return [
            (f"{key}.{name}", a, b) for name, a, b in zip(self._joints, olds, news, strict=True) if a != b
        ]

    def _note(self, key: str, value: Any) -> None:
        if value not in (values := self._seen.setdefault(key, [])) and len(values) < _MOST_VALUES:
            values.append(value)


def shown(value: Any) -> str:
    """A setting's value, for a table."""
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return "not set" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _single(values: list[Any]) -> Any:
    """Several values, of runs one after another, are a tuple."""
    return values[0] if len(values) == 1 else tuple(values)


@lru_cache(maxsize=16)  # so that runs with one arm file share one copy of it
def _of_snapshot(urdf: str, file: str) -> Mapping[str, Any]:
    return dict(_flattened(tomllib.loads(file))) | {"urdf": sha256(urdf.encode()).hexdigest()[:_DIGEST]}


def _defaults(arm: Arm) -> Mapping[str, Any]:
    tables = {
        "joints": dict(zip(arm.joint_names, (x.model_dump(mode="json") for x in arm.joints), strict=True))
    }
    return _of_json(json.dumps(arm.file.model_dump(mode="json", by_alias=True) | tables))


@lru_cache(maxsize=16)
def _of_json(text: str) -> Mapping[str, Any]:
    return dict(_flattened(json.loads(text)))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
