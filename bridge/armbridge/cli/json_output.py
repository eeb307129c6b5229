"""Under `--json`, standard output holds strict JSON and nothing else."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from math import isfinite
from typing import Any


def emit_json(value: object) -> None:
    """Prints one line of strict JSON: arrays become lists, and NaN and infinity null."""
    stream = sys.stdout
    if isinstance(stream, JsonOnly):
        stream.emitted, stream = True, stream.real
    print(json.dumps(_jsonable(value)), file=stream, flush=True)


class JsonOnly:
    """Stands in for standard output under `--json`, and sends all else, a user's prints too, to stderr."""

    def __init__(self) -> None:
        self.real, self.emitted = sys.stdout, False

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {str(key): _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, float):
        return value if isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
