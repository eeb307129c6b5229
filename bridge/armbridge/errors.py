"""Errors that come from the arm and its bus, and not from the user's input."""

from typing import TYPE_CHECKING, Protocol

from armbridge_urdf.errors import ArmbridgeError

if TYPE_CHECKING:
    from armbridge_controllers.arrays import Array

# Starts the module name of a user's own file, so that it hides no other and an error in it can be placed.
USER_MODULE = "armbridge_user_"


class Columns(Protocol):
    """Ticks by column, as in a log: `ticks["t"]` is (N,) and `ticks["q"]` is (N, n)."""

    def __len__(self) -> int: ...

    def __getitem__(self, name: str) -> "Array": ...


class BusError(ArmbridgeError):
    """The port is lost, or the servos on it do not answer as they must."""


class Fault(ArmbridgeError):
    """The run was stopped. `cause` is one word for why, and `ticks` holds the last ticks before it."""

    def __init__(self, message: str, *, cause: str = "", joint: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.joint = joint
        self.ticks: Columns | None = None


class ServoFault(Fault):
    """A servo reports an error. One that no longer `obeys` has its torque off, or ignores commands."""

    def __init__(self, message: str, *, joint: str | None = None, obeys: bool = True) -> None:
        super().__init__(message, cause="servo", joint=joint)
        self.obeys = obeys


def told(error: BaseException) -> str:
    """Its message, and the notes that say what became of the arm."""
    message = str(error) if isinstance(error, ArmbridgeError) else f"{type(error).__name__}: {error}"
    return "\n".join([message, *getattr(error, "__notes__", [])])
