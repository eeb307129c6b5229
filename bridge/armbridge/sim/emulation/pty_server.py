"""Serves an emulator on a pseudo-terminal, in real time. POSIX only."""

import os
import select
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from armbridge.sim.emulation.emulator import LONGEST_STEP, Emulator
from armbridge_urdf.errors import InputError

_CHUNK = 4096
_LONGEST_STALL = 0.025
# A sleep overshoots by about this much, which at 1 Mbit/s would pass for ten more bytes on the wire.
_OVERSLEEP = 100e-6
_TCGETS2, _TERMIOS2 = 0x802C542A, struct.Struct("40xI")


class _WakingClock:
    """Real time, but for spells in which a busy machine kept this process from running.

    Real servos never stall. To make such time up would run the arm on a stale command and expire its
    watchdog, through no fault of the host, and the work of catching up would prolong the stall.
    """

    def __init__(self) -> None:
        self._looked_at = time.perf_counter()
        self._now = 0.0

    def now(self) -> float:
        before, self._looked_at = self._looked_at, time.perf_counter()
        self._now += min(self._looked_at - before, _LONGEST_STALL)
        return self._now


class PtyServer:
    """It keeps the client's end open too, so that clients may come and go."""

    def __init__(self, emulator: Emulator) -> None:
        if os.name != "posix":
            raise InputError("this system has no pseudo-terminals; use the emulated backend, clock stepped")
        import tty

        self._emulator = emulator
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self._is_open = True

    def serve(self, keep_going: Callable[[float], bool]) -> None:
        """Run until `keep_going(now)`, which is asked every few milliseconds, says no."""
        emulator, clock = self._emulator, _WakingClock()
        emulator.advance(clock.now())
        while keep_going(now := clock.now()):
            if emulator.unplugged:
                self.close()
                time.sleep(LONGEST_STEP)
                emulator.advance(clock.now())
                continue
            wait = max(0.0, min(emulator.next_reply_at - now - _OVERSLEEP, LONGEST_STEP))
            if select.select((self._ours,), (), (), wait)[0]:
                now = clock.now()
                with suppress(BlockingIOError):  # the client may have just discarded it
                    emulator.send(os.read(self._ours, _CHUNK), self._client_bitrate(), now)
            elif wait == LONGEST_STEP:
                emulator.advance(clock.now())
            if data := emulator.receive(clock.now()):
                with suppress(BlockingIOError):  # nobody is reading, and a real port overruns too
                    os.write(self._ours, data)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            os.close(self._ours)
            os.close(self._theirs)

    def _client_bitrate(self) -> int:
        import fcntl
        import termios

        if sys.platform == "linux":
            bitrate = _TERMIOS2.unpack(fcntl.ioctl(self._theirs, _TCGETS2, bytes(_TERMIOS2.size)))[0]
        else:
            bitrate = termios.tcgetattr(self._theirs)[5]
        return max(1, int(bitrate))
