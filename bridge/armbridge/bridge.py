"""The public face of the loop: open an arm, run controllers on it, and switch between backends."""

import atexit
import gc
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from math import inf
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import numpy as np

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.poses import PoseLike
from armbridge.config.runnable import repairs, runnable
from armbridge.errors import told
from armbridge.hardware.backend import Backend
from armbridge.runtime.backends import choose_clock, open_backend
from armbridge.runtime.connection import Connection
from armbridge.runtime.controllers import accepts, check_controller
from armbridge.runtime.interrupts import Interrupts
from armbridge.runtime.motions import check_run, plan_motion
from armbridge.runtime.planning.open_bench import OpenBench
from armbridge.runtime.recorder import Recorder
from armbridge.runtime.refusals import refuse_beyond_reach, refuse_unfit
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller, State
from armbridge_controllers.dynamics.model import Model, warm_up
from armbridge_controllers.trajectories.base import Motion
from armbridge_urdf.errors import ArmbridgeError, InputError

if TYPE_CHECKING:
    from armbridge.runtime.planning.router import Router
    from armbridge.view.window import Window

_log = logging.getLogger("armbridge")


class Bridge:
    """An arm on one backend at a time: "sim", "emulated" or "hardware". Opening it powers nothing.

    Use it in a `with` block: leaving it, in any way, runs the arm's stop policy. `start` is where a
    simulated or emulated arm begins, and where a real one glides before its first run. `clock` is
    "real" or "stepped"; by default only a simulation with no window is stepped.
    """

    _HOW_TO_OVERWRITE = "overwrite=True"

    def __init__(
        self,
        arm: str | Path | Arm,
        backend: str | Backend = "sim",
        *,
        log: str | Path | None = None,
        port: str | None = None,
        rate: float | None = None,
        start: PoseLike | None = None,
        clock: str | Clock | None = None,
        view: bool = False,
        overwrite: bool = False,
    ) -> None:
        loaded = load_arm(arm) if rate is None else load_arm(arm).changed(rate=rate)
        self._arm = runnable(loaded)
        self._port, self._clock, self._viewed = port, clock, view
        self._start = None if start is None else self._arm.pose(start)
        self._approach: Array | None = None
        self._recorder, self._interrupts = Recorder(), Interrupts()
        self._connection: Connection | None = None
        self._router: Router | None = None
        self._bench = OpenBench(self._arm)
        self._window: Window | None = None
        self._t = 0.0
        self._cleanup = ExitStack()
        for note in repairs(loaded, self._arm):
            _log.warning(note)
        try:
            self._prepare(None if log is None else Path(log).expanduser(), overwrite, backend)
        except BaseException:
            self._shut(quietly=True)
            raise

    @property
    def model(self) -> Model:
        return self._arm.model

    @property
    def state(self) -> State:
        """The arm as last measured."""
        return self._open_connection().state()

    def pose(self, pose: PoseLike) -> Array:
        """The joint positions (n,) of a pose that is given as `to` takes it: by its name, for one."""
        return self._arm.pose(pose)

    def run(
        self,
        controller: Controller,
        seconds: float | None = None,
        *,
        to: PoseLike | None = None,
        motion: str | Path | Motion | None = None,
        until: Callable[[], bool] | None = None,
    ) -> State:
        """Runs `controller` on a move `to` a pose, or on a `motion`, or else on holding still.

        A motion is "hold", "kick", "sweep", "excite" or a file; the arm goes slowly to its start first.
        The run lasts `seconds`, or as long as the motion and a moment to settle, or `until()` is true.
        Afterwards the arm is held. Returns the last state; raises Fault, once the arm is stopped.
        """
        connection, arm = self._open_connection(), self._arm
        check_controller(controller, arm)
        until = self._end_condition(until)
        check_run(arm, inf if seconds is None and until else seconds, to, motion)
        refuse_unfit(controller, arm, connection.backend.modes, self.state)
        if self._router is None and connection.loop.clock.real and not connection.enabled:
            self._bench.load()
        here = connection.loop.anchor if self._approach is None else self._approach
        course = plan_motion(arm, self._router, self._bench, here, to, motion, seconds)
        refuse_beyond_reach(course.motion, arm, connection.backend.modes)
        first = self._approach if course.motion is None else course.motion.sample(0.0).q
        self._approach = None
        connection.run(controller, course, first, until)
        return connection.loop.state()

    def watch(self, seconds: float | None = None, *, until: Callable[[], bool] | None = None) -> State:
        """Mirrors and logs the arm while sending only reads, as when it is moved by hand."""
        connection, seconds = self._open_connection(), inf if seconds is None else seconds
        check_run(self._arm, seconds, None, None)
        connection.watch(seconds, self._end_condition(until))
        return connection.loop.state()

    def switch(self, backend: str, *, port: str | None = None, start: PoseLike | None = None) -> None:
        """Runs the old backend's stop policy, then opens the new one, which also clears a fault.

        `start="measured"` begins a simulated or emulated arm where the old one is now. A real arm is
        never sent to a simulation's pose.
        """
        choose_clock(backend, None)
        if backend == "hardware" and not (port or self._port or self._arm.file.bus.port):
            raise InputError("there is no port to switch to; give one, or set bus.port in the arm file")
        if isinstance(start, str) and start == "measured":
            if backend == "hardware":
                raise InputError('a real arm starts where it is, and never from "measured"; leave start out')
            self._start = np.clip(self.state.q, self._arm.limits.lower, self._arm.limits.upper)
        elif start is not None or backend == "hardware":
            self._start = None if start is None else self._arm.pose(start)
        self._port = port or self._port
        self._end_connection()
        self._begin_connection(backend, "real" if backend == "hardware" else self._clock)

    def close(self) -> None:
        """Runs the stop policy and closes the log. Raises any failure that has not been raised yet."""
        self._shut(quietly=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._shut(quietly=error is not None)

    def _prepare(self, log: Path | None, overwrite: bool, backend: str | Backend) -> None:
        arm, cleanup = self._arm, self._cleanup
        if log is not None:
            from armbridge.logs.pending import PendingLog

            self._recorder.attach(PendingLog(log, arm, overwrite=overwrite, how=self._HOW_TO_OVERWRITE))
        if self._viewed:
            from armbridge.view.window import Window

            self._window = Window(arm)
            self._recorder.attach(self._window)
        warm_up(arm.model)
        if arm.file.scene is not None:
            from armbridge.runtime.planning.router import Router

            self._router = Router(arm)
            cleanup.callback(self._router.close)
        cleanup.callback(self._bench.close)
        self._interrupts.install()
        cleanup.callback(self._interrupts.remove)
        atexit.register(self.close)
        cleanup.callback(atexit.unregister, self.close)
        self._begin_connection(backend, self._clock)

    def _begin_connection(self, backend: str | Backend, clock: str | Clock | None) -> None:
        name = backend if isinstance(backend, str) else "hardware"
        if clock is None or isinstance(clock, str):
            clock = choose_clock(name, "real" if clock is None and self._viewed else clock)
        if isinstance(backend, str):
            start = self._arm.home if self._start is None else self._start
            backend = open_backend(name, self._arm, clock, port=self._port, start=start)
        try:
            self._connection = Connection(
                name, self._arm, backend, clock, self._router, self._recorder, self._interrupts, self._t
            )
        except BaseException:
            backend.close()
            raise
        self._approach = self._start if name == "hardware" else None
        self._recorder.serve_in_background(clock.real)
        if clock.real:
            # By default another thread keeps the interpreter for 5 ms, and a full collection takes 50.
            self._cleanup.callback(sys.setswitchinterval, sys.getswitchinterval())
            self._cleanup.callback(gc.unfreeze)
            sys.setswitchinterval(2e-4)
            gc.freeze()

    def _end_connection(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            try:
                connection.close()
            finally:
                self._t = connection.loop.now() + connection.loop.dt

    def _shut(self, *, quietly: bool) -> None:
        """With `quietly`, a failure is only logged, so that it does not hide the error on its way out."""
        try:
            with self._cleanup, self._interrupts.deferred():
                try:
                    self._end_connection()
                finally:
                    self._recorder.close()
            if self._recorder.failures:
                raise self._recorder.failures.pop()
        except ArmbridgeError as error:
            if not quietly:
                raise
            _log.error("%s", told(error))

    def _open_connection(self) -> Connection:
        if self._connection is None:
            raise InputError("the bridge is closed; open a new one")
        return self._connection

    def _end_condition(self, until: Callable[[], bool] | None) -> Callable[[], bool] | None:
        """`until`, or the closing of the window."""
        if until is not None and not accepts(until, 0):
            raise InputError("until must be a function of no arguments, such as lambda: bridge.state.t > 2")
        if (window := self._window) is None:
            return until
        return lambda: not window.is_open or (until is not None and until())
