"""The one way to talk to a process of our own: the supervisor, the emulator, the planner or the window.

Invariants:
- The two ends exchange pickles over a socket pair, which has no address and which nobody else holds.
- Sending never waits, whatever the other end does.
- A child is out of reach of the terminal's signals, and learns at once that its parent has gone.
"""

import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NoReturn

from armbridge import system

_LENGTH = struct.Struct("<Q")
_MOST_AT_ONCE = 1 << 16  # bytes
# The kernel takes this many bytes whole, so a KeyboardInterrupt cannot leave half of them sent.
_ATOMIC = 2048
_PARENT_CHECK_SECONDS = 0.05


class Disconnected(Exception):
    """The other end has closed the channel, or has died."""


class Channel:
    """One end of a connection. Any thread may send, and one at a time may receive.

    A child gives the id of its `parent`: a process that the parent forked would keep the socket open.
    """

    def __init__(self, connection: socket.socket, parent: int | None = None) -> None:
        connection.settimeout(None)  # whatever default the program has set
        self._socket, self._parent = connection, parent
        self._received = bytearray()
        self._unsent: deque[bytes] = deque()
        self._work: SimpleQueue[bool] = SimpleQueue()
        self._sending = threading.RLock()  # a signal handler may send in the middle of a send
        self._sender = threading.Thread(target=self._send_backlog, name="armbridge sender", daemon=True)
        self._sender.start()

    @property
    def backlog(self) -> int:
        """How many messages the other end has had no room for yet."""
        return len(self._unsent)

    def send(self, message: object) -> None:
        """What is sent to an end that has gone is dropped; `receive` tells of that."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        data = _LENGTH.pack(len(data)) + data
        with self._sending:
            if not self._unsent and len(data) <= _ATOMIC and system.SEND_WITHOUT_WAITING is not None:
                try:
                    data = data[self._socket.send(data, system.SEND_WITHOUT_WAITING) :]
                except BlockingIOError:
                    pass
                except OSError:
                    return
            if data:
                self._unsent.append(data)
                self._work.put(True)

    def receive(self, timeout: float | None = None) -> Any:
        """The next message, or None after `timeout` seconds. Raises Disconnected after the last one."""
        deadline = None if timeout is None else time.perf_counter() + timeout
        received = self._received
        while True:
            if len(received) >= _LENGTH.size:
                end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
                if len(received) >= end:
                    data = received[_LENGTH.size : end]
                    del received[:end]
                    return pickle.loads(data)
            try:
                if not self._wait(deadline):
                    return None
                data = bytearray(self._socket.recv(_MOST_AT_ONCE))
            except (OSError, ValueError) as error:
                raise Disconnected from error
            if not data:
                raise Disconnected
            received += data

    def __iter__(self) -> Iterator[Any]:
        """Each message, until the other end has gone."""
        with suppress(Disconnected):
            while True:
                yield self.receive()

    def flush(self) -> None:
        """Ends the sending, and waits until the other end has taken it all, or has gone."""
        self._work.put(False)
        while self._sender.is_alive() and not self._is_orphaned():
            self._sender.join(_PARENT_CHECK_SECONDS)

    def hang_up(self) -> None:
        """Wakes both ends' receivers with Disconnected."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._work.put(False)

    def close(self) -> None:
        self.hang_up()
        self._sender.join()
        self._socket.close()

    def _wait(self, deadline: float | None) -> bool:
        """Whether there is something to read by then."""
        if deadline is None and self._parent is None:
            return True  # `recv` waits, and unlike `select` it does so in a program with many open files
        while True:
            left = _PARENT_CHECK_SECONDS * 2 if deadline is None else max(deadline - time.perf_counter(), 0.0)
            if select.select((self._socket,), (), (), min(left, _PARENT_CHECK_SECONDS))[0]:
                return True
            if self._is_orphaned():
                raise Disconnected
            if left <= _PARENT_CHECK_SECONDS:
                return False

    def _is_orphaned(self) -> bool:
        return self._parent is not None and os.getppid() != self._parent

    def _send_backlog(self) -> None:
        while self._work.get():
            while self._unsent:
                with suppress(OSError):
                    self._socket.sendall(self._unsent[0])
                self._unsent.popleft()


class Child(Channel):
    """A process that runs `module`, which calls `serve`, and the parent's end of the channel to it.

    The module is run by name, so that the user's script is not imported again, and -P keeps the user's own
    modules off its path. With `quiet`, its standard error is dropped.
    """

    def __init__(self, module: str, *, quiet: bool = False) -> None:
        python, variables = system.interpreter()
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = system.start_detached(
                [python, "-P", "-m", module, str(os.getpid())],
                theirs,
                os.environ | variables | {"OPENBLAS_NUM_THREADS": "1"},
                quiet=quiet,
            )
        self.pid = self._process.pid
        self._listener: threading.Thread | None = None
        super().__init__(ours)

    def listen(self, on_message: Callable[[Any], None], on_end: Callable[[], None]) -> None:
        """Receives on a thread from now on. No KeyboardInterrupt comes there, so no message is torn."""

        def receive_all() -> None:
            try:
                for message in self:
                    on_message(message)
            finally:
                on_end()

        self._listener = threading.Thread(target=receive_all, name="armbridge listener", daemon=True)
        self._listener.start()

    def end(self, patience: float | None) -> int:
        """Hangs up and returns the exit status. After `patience` seconds, if given, the child is killed."""
        self.hang_up()
        try:
            status = self._process.wait(patience)
        except subprocess.TimeoutExpired:
            self._process.kill()
            status = self._process.wait()
        if self._listener not in (None, threading.current_thread()):
            assert self._listener
            self._listener.join()
        self.close()
        return status


def serve(main: Callable[[Channel], None]) -> NoReturn:
    """The whole life of a child: `main` is given the channel to the parent, and the process ends with it."""
    for number in (signal.SIGINT, *system.TERMINATING_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    channel, status = Channel(system.inherited_connection(), parent=int(sys.argv[1])), 0
    try:
        with suppress(Disconnected):
            main(channel)
        channel.flush()
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        os._exit(status)  # the interpreter's own way out is slow, and can hang on PyBullet's threads
