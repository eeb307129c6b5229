"""Processes of our own: the emulator, the planner and the window, each talking over its standard streams."""

import os
import signal
import subprocess
import sys
from typing import BinaryIO


def start_child(module: str, *, quiet: bool = False) -> "subprocess.Popen[bytes]":
    """Runs `module` by name, so that the user's script is not imported again.

    -P keeps the user's own modules off its path. It has a session of its own, because the terminal's
    Ctrl-C must leave it there for the arm to be parked. It must end when its standard input closes,
    which also happens if the parent is killed.
    """
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def become_child() -> BinaryIO:
    """The stream to the parent. What PyBullet prints goes to standard error from now on, and not into it."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return answers
