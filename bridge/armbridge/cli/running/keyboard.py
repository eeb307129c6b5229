"""Single key presses, read on a thread so that the loop never waits for one."""

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

ESCAPE = "\x1b"


@contextmanager
def key_presses(meanings: Mapping[str, str]) -> Iterator[deque[str]]:
    """Yields a queue to which the meaning of each key that has one is added when it is pressed."""
    pressed: deque[str] = deque()
    finished = threading.Event()

    def listen() -> None:
        while not finished.is_set():
            pressed.extend(meanings[key] for key in _typed(finished) if key in meanings)

    thread = threading.Thread(target=listen, name="armbridge keys", daemon=True)
    with _unbuffered_terminal():
        thread.start()
        try:
            yield pressed
        finally:
            finished.set()
            thread.join()


def _typed(finished: threading.Event) -> str:
    """What is typed within a twentieth of a second."""
    if sys.platform == "win32":
        import msvcrt

        return "" if finished.wait(0.05) or not msvcrt.kbhit() else msvcrt.getwch()
    from select import select

    try:
        if not select([sys.stdin], [], [], 0.05)[0]:
            return ""
        typed = os.read(sys.stdin.fileno(), 64).decode(errors="ignore")
    except OSError:
        typed = ""
    if not typed:  # the terminal has gone
        finished.set()
    return "" if ESCAPE in typed and typed != ESCAPE else typed  # the Home key sends an escape and an H


@contextmanager
def _unbuffered_terminal() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    saved = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    mode = termios.tcgetattr(sys.stdin)
    mode[0] &= ~termios.IXON  # or Ctrl-S would freeze the view of a moving arm
    termios.tcsetattr(sys.stdin, termios.TCSANOW, mode)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, saved)
