"""What a `Bridge` holds open: one backend's supervisor at a time, and the log and window that outlast it."""

import atexit
import logging
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.runnable import unused_in_sim
from armbridge.errors import told
from armbridge.hardware.backend import Backend
from armbridge.runtime.client import SupervisorProcess
from armbridge.runtime.lifecycle import CLOSED
from armbridge.runtime.messages import Opening
from armbridge.runtime.recorder import Sinks
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError, InputError

if TYPE_CHECKING:
    from armbridge.logs.pending import PendingLog
    from armbridge.runtime.supervisor import Supervisor
    from armbridge.view.window import Window
    from armbridge.world import World

_log = logging.getLogger("armbridge")


class Connection:
    """`supervisor` is None while no backend is open. `sinks` get every tick, and `cleanup` is run last."""

    def __init__(self, arm: Arm, *, trips: bool) -> None:
        self._arm, self._trips = arm, trips
        self.supervisor: Supervisor | SupervisorProcess | None = None
        self.window: Window | None = None
        self.sinks, self.cleanup = Sinks(), ExitStack()
        self._backend: str | Backend | None = None
        self._world: World | None = None
        self._log: PendingLog | None = None  # while no supervisor has it
        self._t, self._pid = 0.0, os.getpid()

    @property
    def is_simulated(self) -> bool:
        return self._backend in ("sim", "emulated")

    def opened(self) -> "Supervisor | SupervisorProcess":
        if self.supervisor is None:
            raise InputError(CLOSED)
        return self.supervisor

    def open_log(self, path: Path, *, overwrite: bool) -> None:
        from armbridge.logs.pending import PendingLog

        self._log = PendingLog(path, self._arm, overwrite=overwrite, how="overwrite=True")

    def open_window(self) -> None:
        from armbridge.view.window import Window

        self.window = Window(self._arm)
        self.window.on_drag = self.drag
        self.sinks.attach(self.window)

    def close_at_exit(self) -> None:
        atexit.register(self._close_if_ours)
        self.cleanup.callback(atexit.unregister, self._close_if_ours)

    def open_backend(self, backend: str | Backend, clock: Clock, port: str | None, start: Array) -> None:
        trips = self._trips or backend != "sim"
        opening = Opening(self._arm, backend, clock, port, start, self._t, self._log, trips)
        self._backend = backend
        if backend == "sim" and (note := unused_in_sim(self._arm)):
            _log.warning(note)
        if clock.real:
            self.supervisor = SupervisorProcess(opening, self.sinks)
        else:
            from armbridge.runtime.supervisor import Supervisor

            self.supervisor = Supervisor(opening, self.sinks)
        self._log = None

    def world(self) -> "World":
        supervisor = self.opened()
        if not self.is_simulated:
            raise InputError('there is no world on hardware: only "sim" and "emulated" arms have one')
        if self._world is None:
            from armbridge.world import World

            def call(method: str, *arguments: object) -> object:
                if self.opened() is not supervisor:
                    raise InputError(
                        "this world ended when the backend was switched; take bridge.world again"
                    )
                return supervisor.world(method, *arguments)

            twin = self._arm.twin(emulated=self._backend == "emulated")
            self._world = World(twin, call, stepped=not isinstance(supervisor, SupervisorProcess))
        return self._world

    def drag(self, *grip: object) -> None:
        """The mouse pulls a link, or lets go. It moves no real arm."""
        if (supervisor := self.supervisor) is not None and self.is_simulated:
            with suppress(ArmbridgeError):  # the bridge is closing
                supervisor.world("drag", *grip)

    def close_backend(self) -> None:
        """Runs the stop policy, and keeps the log for the next backend."""
        _raise_first(self._close_supervisor(None, keep_log=True))

    def close(self, leaving: BaseException | None = None) -> None:
        """A failure is only logged if it would hide the error that is `leaving`."""
        with self.cleanup:
            try:
                errors = self._close_supervisor(
                    None if isinstance(leaving, Exception) else leaving, keep_log=False
                )
            finally:
                if (log := self._log) is not None:  # a switch failed, and left it with us
                    self._log = None
                    self.sinks.attach(log)
                self.sinks.close()
        errors, self.sinks.failures = [*errors, *self.sinks.failures], []
        try:
            _raise_first(errors)
        except ArmbridgeError as error:
            if leaving is None:
                raise
            _log.error("%s", told(error))

    def _close_supervisor(self, cause: BaseException | None, *, keep_log: bool) -> list[BaseException]:
        supervisor, self.supervisor = self.supervisor, None
        if supervisor is None:
            return []
        if self._world is not None:
            self._world._close()
            self._world = None
        self._t, self._log, errors = supervisor.close(cause, keep_log)
        return errors

    def _close_if_ours(self) -> None:
        if os.getpid() == self._pid:  # and not a copy that the program forked
            self.close()


def _raise_first(errors: list[BaseException]) -> None:
    for error in errors[1:]:
        _log.error("%s", told(error))
    if errors:
        raise errors[0]
