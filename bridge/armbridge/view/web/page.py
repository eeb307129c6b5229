"""The page, as the loop's process sees it. `server.py` is the other end."""

import logging
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from armbridge.config.arm import Arm
from armbridge.logs.ticks import Event
from armbridge.view.remote import RemoteView
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import InputError

LOOPBACK = "127.0.0.1"

_log = logging.getLogger("armbridge")


@dataclass(frozen=True)
class WebOptions:
    """A `port` of 0 is any that is free. Making one refuses what would keep the page from opening."""

    port: int = 0
    steer_hardware: bool = False

    def __post_init__(self) -> None:
        if find_spec("viser") is None:
            raise InputError("--web needs viser: pip install 'armbridge[web]'")
        self.listen().close()

    def listen(self) -> socket.socket:
        try:
            return socket.create_server((LOOPBACK, self.port))
        except OSError as error:
            reason = (error.strerror or str(error)).partition(" (")[0].lower()
            raise InputError(f"--web-port {self.port}: {reason}; give another, or leave it out") from error


@dataclass(frozen=True)
class Mark:
    """A fault or a finding in a replay, at a time `t` on its clock. A finding of the whole log has none."""

    t: float | None
    title: str
    text: str


@dataclass(frozen=True, eq=False)
class Opening:
    """`poses` and `skipped` are as a `Feed` takes them. A replay has an `end` time and a `speed`."""

    arm: Arm
    options: WebOptions
    poses: Array | None = None
    skipped: float = 0.0
    end: float | None = None
    speed: float = 1.0


class Page(RemoteView):
    """Serves the page at `address`, which it logs. `on_stop` is called, on a thread, at the stop button."""

    def __init__(self, opening: Opening, on_stop: Callable[[], None] = lambda: None) -> None:
        self.address = ""
        self.is_stopped = self._is_steering = False
        self._options, self._on_stop = opening.options, on_stop
        super().__init__("armbridge.view.web.server", opening)
        if not self.is_open:
            raise InputError(f"the page could not be served: {self.failure}")
        _log.info("The page is at %s", self.address)

    def steer(self, wanted: bool, *, on_hardware: bool) -> bool:
        """Takes goals from now on if they are `wanted`, and allowed on this arm. Returns whether it does."""
        is_barred = wanted and on_hardware and not self._options.steer_hardware
        self._is_steering = False
        self._goals.clear()
        self._is_steering = wanted and not is_barred
        self._child.send({"steering": self._is_steering, "barred": is_barred})
        return self._is_steering

    def goal(self) -> str | Array | None:
        """None while it may not steer, even if the listener's thread let one in as that changed."""
        return super().goal() if self._is_steering else None

    def tell(self, text: str) -> None:
        self._offer({"notice": text})

    def mark(self, marks: Sequence[Mark]) -> None:
        self._child.send({"marks": tuple(marks)})

    def add_event(self, event: Event) -> None:
        """A page that has fallen behind must still come to say what became of the arm."""
        (self._child.send if event.kind in ("backend", "fault", "stop") else self._offer)(event)

    def _hear(self, message: object) -> None:
        match message:
            case {"stop": True} if not self.is_stopped:
                self.is_stopped = True
                self._on_stop()
            case {"ready": str(address)}:
                self.address = address
                super()._hear(message)
            case _:
                super()._hear(message)

    def _note_closed(self) -> None:
        if self.is_open:
            _log.warning(
                "the page has gone, and its stop button with it: %s. Ctrl-C still stops.", self.failure
            )
        super()._note_closed()
