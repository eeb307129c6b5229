"""`armbridge emulate`, run as a user would run it."""

import json
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def emulate(arm):
    """Gives the `port`, and after the block the arm's true `state` at the end."""
    command = [sys.executable, "-c", "from armbridge.cli.app import main; main()", "emulate", arm, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            served = SimpleNamespace(port=json.loads(process.stdout.readline())["port"])
            yield served
        finally:
            process.terminate()
        served.state = json.loads(process.stdout.readlines()[-1])
