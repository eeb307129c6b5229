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
        self._seen: dict[str, list[Any]] = {}

    def add(self, log: Log) -> None:
        """Takes in the next piece of a log."""
        if not self._seen and len(log.t) > 1:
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
                    names = (log.recorded or log.arm).joint_names
                    if isinstance(value, list) and len(value) == len(names):
                        value = dict(zip(names, value, strict=True))
                    for path, each in _flattened({f"{controller}.{key}": value}):
                        self._note(path, each)

    def differences(self, before: "Settings") -> Iterator[tuple[str, Any, Any]]:
        """Each key with its value `before` and here. None stands for one that was left out."""
        # The settings of a controller that only one of them ran are no news.
        for key in (key for key in before._seen if key in self._seen):
            old, new = (x[0] if len(x) == 1 else x for x in (before._seen[key], self._seen[key]))
            if abs(new / old - 1) > _OTHER_RATE if key == _RATE else old != new:
                yield key, old, new
        for key in {**before._of_arm, **self._of_arm} if before._of_arm and self._of_arm else ():
            old, new = (x._of_arm.get(key, x._defaults.get(key)) for x in (before, self))
            if old != new:
                yield key, old, new

    def _note(self, key: str, value: Any) -> None:
        if value not in (values := self._seen.setdefault(key, [])) and len(values) < _MOST_VALUES:
            values.append(value)


def shown(value: Any) -> str:
    """A setting's value, for a table."""
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return "not set" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


@lru_cache(maxsize=16)  # so that runs with one arm file share one copy of it
def _of_snapshot(urdf: str, file: str) -> Mapping[str, Any]:
    return dict(_flattened(tomllib.loads(file))) | {"urdf": sha256(urdf.encode()).hexdigest()[:_DIGEST]}


def _defaults(arm: Arm) -> Mapping[str, Any]:
    tables = {"joints": dict(zip(arm.joint_names, (x.model_dump(mode="json") for x in arm.joints), strict=True))}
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
