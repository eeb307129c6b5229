"""Under `--json`, standard output holds strict JSON and nothing else."""

import json
import sys
from typing import Any

from armbridge.workflows.results import jsonable


def emit_json(value: object) -> None:
    """Prints one line of strict JSON: arrays become lists, and NaN and infinity null."""
    stream = sys.stdout
    if isinstance(stream, JsonOnly):
        stream.emitted, stream = True, stream.real
    print(json.dumps(jsonable(value)), file=stream, flush=True)


class JsonOnly:
    """Stands in for standard output under `--json`, and sends all else, a user's prints too, to stderr."""

    def __init__(self) -> None:
        self.real, self.emitted = sys.stdout, False

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)
