"""What passes between a `Bridge` and its supervisor. Ticks, events and log records pass as they are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller, State
from armbridge_controllers.trajectories.base import Motion

if TYPE_CHECKING:
    from collections.abc import Callable

    from armbridge.clock import Clock
    from armbridge.config.arm import Arm
    from armbridge.hardware.backend import Backend
    from armbridge.logs.pending import PendingLog

# The user's code has hung if it gives no answer in time for this many seconds. The arm is held meanwhile,
# and a garbage collection of millions of objects is over in half of it.
HANG_SECONDS = 1.0
# The log's name for the controller when the user's own loop gives each command.
OWN_LOOP = "step(Command)"


@dataclass(frozen=True)
class Opening:
    """`start` places a simulated or emulated arm, `port` is where a real one is. Time goes on from `t`."""

    arm: "Arm"
    backend: "str | Backend"
    clock: "Clock"
    port: str | None
    start: Array
    t: float
    log: "PendingLog | None"
    trips: bool = True


@dataclass(frozen=True)
class Run:
    """One run, or with no controller one watch. No `motion` means holding still, and `goal` is a move's.

    `name`, `instance` and `settings` are the controller's, for the log. `reset_from` is the state that a
    user's controller has been reset with; the supervisor resets a built-in one itself. The rest is as for a
    `Segment`.
    """

    seconds: float
    until: "Callable[[], bool] | None" = None
    controller: Controller | None = None
    motion: Motion | None = None
    goal: Array | None = None
    name: str = ""
    instance: int = 0
    settings: dict[str, Any] | None = None
    reset_from: State | None = None
    tracking: bool = False
    keeps_target: bool = False
    floats: bool = False
    clear: bool = False


class Ending(NamedTuple):
    """`t` is when the next backend's time begins, and `log` is open still, if that was asked.

    `errors` have not been raised yet.
    """

    t: float
    log: "PendingLog | None"
    errors: list[BaseException]


class InClient:
    """Stands in a `Run` for the user's own code, which stays in the user's process."""


class BuiltIn(NamedTuple):
    """A built-in controller. `model` is 0 for the arm's own, or else numbers one that was sent before."""

    name: str
    model: int
    settings: dict[str, Any]


class Call(NamedTuple):
    """Calls a method of the supervisor. Each has one `Reply`."""

    number: int
    method: str
    arguments: tuple[Any, ...]


class Reply(NamedTuple):
    number: int
    value: Any
    error: BaseException | None


class Query(NamedTuple):
    """Asks the user's code of a call about a tick. `row` is its bytes, and `time` the motion's."""

    call: int
    row: bytes
    time: float
    push: Array | None


class Answer(NamedTuple):
    """The bytes of the target's 3 rows and the request's 5. They are None if `until` has ended the run."""

    call: int
    rows: bytes | None
    push: Array | None


# The bytes of a live target, and whether it stands for a point, however the tool is turned. It is a plain
# tuple because pickling a class would be a sixth of the time that a step takes.
Aim = tuple[bytes, bool]


class Order(NamedTuple):
    """A user's own command (5, n), for a step that lasts `seconds`."""

    rows: Array
    has_position: bool
    seconds: float


class Sample(NamedTuple):
    """Of a signal of the user's own. With no `t`, it is of the moment when it arrives."""

    name: str
    values: Array
    t: float | None


class Shown(NamedTuple):
    """The bytes of a tick on a live target, and of the anchor. With none, the live target has ended."""

    row: bytes
    anchor: bytes


class Interrupt:
    """The user has pressed Ctrl-C."""


class UserError(Exception):
    """Stands for an error of the user's, which may not survive pickling. It is made from that one's repr."""

    def __repr__(self) -> str:
        return str(self)
