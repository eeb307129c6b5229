"""A recorded run as arrays, whatever file it came from."""

from dataclasses import dataclass, replace
from typing import Any

from armbridge_controllers.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class DriveCommands:
    """What the drives were sent at `t` (N,): each applies `torque + kp (position - q) + kd (velocity - qd)`
    until the next row. The others are (N, n)."""

    t: Array
    position: Array
    velocity: Array
    kp: Array
    kd: Array
    torque: Array


@dataclass(frozen=True, eq=False)
class Recording:
    """N samples of the model's n joints, in SI units and the model's joint order.

    `t` (N,) holds the real, strictly increasing times of measurement, gaps and jitter included. The
    other arrays are (N, n). `q` is finite. A signal that no joint has is None; where only some joints
    or rows lack it, they hold NaN. `command` is the whole torque sent at that row, `target` the
    position asked, and `drive` is there only in armbridge's own logs and their tables.

    `measured` (n,) is False for a joint that had no columns and is held at zero. `powered` (N,) is
    False where the motors were off or still ramping in, so that something else carried the arm; None
    means powered throughout. `breaks` lists the rows that do not continue the row before, as after a
    switch of backend. `notes` says what the reader assumed or left out.
    """

    joint_names: tuple[str, ...]
    t: Array
    q: Array
    measured: Mask
    qd: Array | None = None
    effort: Array | None = None
    command: Array | None = None
    target: Array | None = None
    drive: DriveCommands | None = None
    powered: Mask | None = None
    breaks: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    def part(self, rows: slice) -> "Recording":
        """A view of the rows from `rows.start` to `rows.stop`."""
        signals = ("t", "q", "qd", "effort", "command", "target", "powered")
        cut: dict[str, Any] = {name: x[rows] for name in signals if (x := getattr(self, name)) is not None}
        drive = self.drive and DriveCommands(*(each[rows] for each in vars(self.drive).values()))
        breaks = tuple(row - rows.start for row in self.breaks if rows.start < row < rows.stop)
        return replace(self, **cut, drive=drive, breaks=breaks)
