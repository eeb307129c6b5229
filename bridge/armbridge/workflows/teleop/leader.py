"""Reading the leader arm. Any failure of the leader reaches the follower only as a missing reading."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from armbridge.bridge import Bridge
from armbridge.clock import Clock, RealClock, SteppedClock
from armbridge.config.arm import Arm
from armbridge.errors import BusError, Fault, told
from armbridge.hardware.backend import Backend
from armbridge.logs.ticks import AGE, READING_ROWS, Q
from armbridge.runtime.backends import open_backend
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import GravityCompensation
from armbridge_urdf.errors import InputError

_RETRY_SECONDS = 1.0  # between tries at a port that has gone

_log = logging.getLogger("armbridge")


class Leader(Protocol):
    """`trouble` is the reason for the last missing reading."""

    trouble: str

    def read(self, elapsed: float) -> Array | None:
        """Its pose (n,), `elapsed` seconds after the last call, or None."""


class ReadOnly:
    """An unpowered leader. It is only ever read, so it needs no supervisor."""

    def __init__(self, arm: Arm, clock: Clock, connect: Callable[[], Backend]) -> None:
        self._arm, self._clock, self._connect = arm, clock, connect
        self._reading = np.full((len(READING_ROWS), arm.model.n), np.nan)
        self._backend: Backend | None = connect()
        self._due, self._since_tried, self.trouble = clock.now(), 0.0, ""
        self._pose: Array | None = None
        if self._backend.powered:
            _log.warning(
                "the leader's motors are on, so it will not move by hand; `armbridge release` frees it"
            )

    def read(self, elapsed: float) -> Array | None:
        if not self._clock.real:
            self._due += elapsed
            if self._pose is None and self._clock.now() > self._due:  # a read is still timing out
                return None
            self._clock.sleep_until(self._due)
        self._pose = self._fresh_pose(elapsed)
        return self._pose

    def _fresh_pose(self, elapsed: float) -> Array | None:
        if (backend := self._backend or self._reconnected(elapsed)) is None:
            return None
        try:
            backend.read(self._reading)
        except BusError as error:
            self.trouble = str(error)
            self.close()
            return None
        is_fresh = (self._reading[AGE] <= self._arm.file.guard.sample_age) & np.isfinite(self._reading[Q])
        if is_fresh.all():
            return np.array(self._reading[Q])
        self.trouble = f"no answer from {', '.join(np.array(self._arm.joint_names)[~is_fresh])}"
        return None

    def close(self) -> None:
        backend, self._backend, self._since_tried = self._backend, None, 0.0
        if backend is not None:
            with suppress(BusError):
                backend.close()

    def _reconnected(self, elapsed: float) -> Backend | None:
        self._since_tried += elapsed
        if self._since_tried >= _RETRY_SECONDS:
            self._since_tried = 0.0
            with suppress(BusError, InputError):
                self._backend = self._connect()
        return self._backend


class Floating:
    """A leader under gravity compensation, with its own guard. After a fault it stays stopped."""

    def __init__(self, bridge: Bridge, *, stepped: bool) -> None:
        self._bridge, self._stepped, self.trouble = bridge, stepped, ""
        self._law = GravityCompensation(bridge.model)
        bridge.step(controller=self._law)

    def read(self, elapsed: float) -> Array | None:
        if self.trouble:
            return None
        try:
            return self._bridge.step(None, elapsed if self._stepped else 0.0, controller=self._law).q
        except Fault as fault:
            self.trouble = told(fault)
            return None


class Rehearsal:
    """An emulated leader in this process, which a hand leads along a file's motion from `begin` on."""

    def __init__(self, arm: Arm, motion: Path, faults: tuple[str, ...] = ()) -> None:
        from armbridge.sim.emulated import SteppedBuses, SteppedEmulation
        from armbridge.sim.hand import read_hand

        self._hand, self.clock, self._has_begun = read_hand(motion, arm), SteppedClock(), False
        self.backend = (SteppedBuses if arm.file.buses else SteppedEmulation)(
            arm, self.clock, self._hand.start, faults
        )

    @property
    def has_ended(self) -> bool:
        return self._has_begun and self.backend.plant.hand is None

    def begin(self) -> None:
        if not self._has_begun:
            self.backend.plant.hand, self._has_begun = self._hand, True


@contextmanager
def opened_leader(
    arm: Arm, port: str | None, rehearsal: Rehearsal | None, *, floating: bool
) -> Iterator[Leader]:
    """On leaving, a floating leader goes through its stop policy."""
    with ExitStack() as stack:
        if floating and rehearsal:
            yield Floating(
                stack.enter_context(Bridge(arm, rehearsal.backend, clock=rehearsal.clock)), stepped=True
            )
        elif floating:
            yield Floating(stack.enter_context(Bridge(arm, "hardware", port=port)), stepped=False)
        elif rehearsal:
            yield stack.enter_context(closing(ReadOnly(arm, rehearsal.clock, lambda: rehearsal.backend)))
        else:
            connect = partial(open_backend, "hardware", arm, clock := RealClock(), port=port, start=arm.home)
            yield stack.enter_context(closing(ReadOnly(arm, clock, connect)))
