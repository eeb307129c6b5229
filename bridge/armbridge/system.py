"""All that the runtime does differently on Windows than on Linux and macOS. Only Linux has been tried."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence

# Without it, as on Windows, nothing can be sent on a blocking socket with no risk of waiting.
SEND_WITHOUT_WAITING: int | None = getattr(socket, "MSG_DONTWAIT", None)
# Those that end a program, and that a terminal or a service manager sends.
TERMINATING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

# Windows' locks bar readers too, so the byte that is locked lies past the end of any file.
_LOCKED_BYTE = 2**62


def start_detached(
    command: Sequence[str], connection: socket.socket, environment: dict[str, str], *, quiet: bool
) -> "subprocess.Popen[bytes]":
    """Starts a process that no terminal signals, and hands it `connection` through its standard input."""
    errors = subprocess.DEVNULL if quiet else None
    if sys.platform == "win32":
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=environment,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW,
        )
        assert process.stdin and process.stdout is None
        with process.stdin:
            process.stdin.write(connection.share(process.pid))
        return process
    return subprocess.Popen(
        command,
        stdin=connection.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=errors,
        env=environment,
        start_new_session=True,
    )


def interpreter() -> tuple[str, dict[str, str]]:
    """This Python, and the variables that it needs.

    In a virtual environment on Windows, `sys.executable` is a launcher, which a socket is not shared with.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return sys._base_executable, {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, {}


def inherited_connection() -> socket.socket:
    """In a process from `start_detached`, its end of the connection."""
    if sys.platform == "win32":
        return socket.fromshare(sys.stdin.buffer.read())
    return socket.socket(fileno=os.dup(0))


def try_lock(descriptor: int) -> bool:
    """Whether an open file could be locked. The lock ends when the file is closed, or its process dies."""
    try:
        if sys.platform == "win32":
            import msvcrt

            os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:  # this file system has no locks, which is no reason to refuse it
        pass
    return True


def interrupt_main_thread() -> None:
    """Does what Ctrl-C does, to this process alone. It wakes a main thread that is in a blocking call."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
