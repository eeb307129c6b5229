"""Serves emulators on pseudo-terminals, in real time. POSIX only."""

import os
import select
import struct
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf

from armbridge.sim.emulation.emulator import LONGEST_STEP, Emulator
from armbridge_urdf.errors import InputError

_CHUNK = 4096
_LONGEST_STALL = 0.025
# A sleep overshoots by about this much, which at 1 Mbit/s would pass for ten more bytes on the wire.
_OVERSLEEP = 100e-6
_TIOCGEXCL = 0x80045440
_TCGETS2, _TERMIOS2 = 0x802C542A, struct.Struct("40xI")


class _StallFreeClock:
    """Real time, but for spells in which a busy machine kept this process from running.

    Real servos never stall. To make such time up would run the arm on a stale command and expire its
    watchdog, through no fault of the host, and the work of catching up would prolong the stall.
    """

    def __init__(self) -> None:
        self._read_at = time.perf_counter()
        self._now = 0.0

    def now(self) -> float:
        before, self._read_at = self._read_at, time.perf_counter()
        self._now += min(self._read_at - before, _LONGEST_STALL)
        return self._now


class PtyServer:
    """A terminal for each emulator, by the name of its bus. `port` is what `--port` takes for them all."""

    def __init__(self, emulators: Mapping[str, Emulator]) -> None:
        if os.name != "posix":
            raise InputError("this system has no pseudo-terminals; use the emulated backend, clock stepped")
        self._terminals = [_Terminal(emulator) for emulator in emulators.values()]
        self.ports = {name: each.port for name, each in zip(emulators, self._terminals, strict=True)}
        named = ",".join(f"{name}={port}" for name, port in self.ports.items())
        self.port = named if len(emulators) > 1 else self._terminals[0].port

    def serve(self, keep_going: Callable[[float], bool]) -> None:
        """Run until `keep_going(now)`, which is asked every few milliseconds, says no."""
        terminals, clock = self._terminals, _StallFreeClock()
        advanced_at = dict.fromkeys(terminals, clock.now())
        for each, now in advanced_at.items():
            each.emulator.advance(now)
        while keep_going(now := clock.now()):
            for each in terminals:
                if each.emulator.unplugged:
                    each.close()
            plugged = [each for each in terminals if each.is_open]
            due = min((each.emulator.next_reply_at for each in plugged), default=inf)
            wait = max(0.0, min(due - now - _OVERSLEEP, LONGEST_STEP))
            ready, now = select.select(plugged, (), (), wait)[0], clock.now()
            for each in terminals:
                if each in ready:
                    each.read_requests(now)
                elif now - advanced_at[each] >= LONGEST_STEP:
                    each.emulator.advance(now)
                    each.clear_stale_lock()
                else:
                    continue
                advanced_at[each] = now
            for each in plugged:
                each.write_replies(clock.now())

    def close(self) -> None:
        for each in self._terminals:
            each.close()


class _Terminal:
    """It keeps the client's end open too, so that clients may come and go."""

    def __init__(self, emulator: Emulator) -> None:
        import tty

        self.emulator = emulator
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self.is_open = True

    def fileno(self) -> int:
        return self._ours

    def read_requests(self, now: float) -> None:
        with suppress(BlockingIOError):  # the client may have just discarded it
            self.emulator.send(os.read(self._ours, _CHUNK), self._client_bitrate(), now)

    def write_replies(self, now: float) -> None:
        if data := self.emulator.receive(now):
            with suppress(BlockingIOError):  # nobody is reading, and a real port overruns too
                os.write(self._ours, data)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            os.close(self._ours)
            os.close(self._theirs)

    def clear_stale_lock(self) -> None:
        """A real port stops being exclusive when its last user ends, but this one is kept open."""
        import fcntl
        import termios

        with suppress(OSError):  # the client is alive and has its lock, or this is not Linux
            if self.is_open and any(fcntl.ioctl(self._theirs, _TIOCGEXCL, bytes(4))):
                fcntl.flock(self._theirs, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.ioctl(self._theirs, termios.TIOCNXCL)
                fcntl.flock(self._theirs, fcntl.LOCK_UN)

    def _client_bitrate(self) -> int:
        import fcntl
        import termios

        if sys.platform == "linux":
            bitrate = _TERMIOS2.unpack(fcntl.ioctl(self._theirs, _TCGETS2, bytes(_TERMIOS2.size)))[0]
        else:
            bitrate = termios.tcgetattr(self._theirs)[5]
        return max(1, int(bitrate))
