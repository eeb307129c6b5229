"""The live view of a run in a terminal, and its keys."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from armbridge.cli.output import cell, make_table, plain
from armbridge.cli.running.keyboard import ESCAPE, key_presses
from armbridge.cli.running.summary import tool_line, tool_place
from armbridge.config.arm import Arm
from armbridge.hardware.wiring import takes_torque
from armbridge.logs.ticks import Phase
from armbridge.workflows.bench.monitor import RunMonitor
from armbridge_controllers.control.laws import BUILT_IN

CONTROLLER_KEYS = {"g": "gravity", "p": "pid", "c": "computed-torque", "i": "impedance", "o": "position"}
# Powering a real arm takes the shift key, so that it is not done by a slip.
BACKEND_KEYS = {"s": "sim", "e": "emulated", "H": "hardware"}
STOP_KEYS = ("q", "Q", " ", ESCAPE)

_DOING = {
    Phase.WATCH: "watching",
    Phase.RAMP: "ramping",
    Phase.HOLD: "holding",
    Phase.STOP: "stopping",
    Phase.LATE: "holding: the controller is late",
}


def is_interactive() -> bool:
    return sys.stdout.isatty() and sys.stdin.isatty()


def switches_for(arm: Arm, port: str | None) -> str:
    """The keys that this arm would not refuse. A key ends the motion, so no other may be taken."""
    any_law = takes_torque(arm)
    laws = [key for key, name in CONTROLLER_KEYS.items() if any_law or not BUILT_IN[name].needs_torque]
    backends = [key for key, name in BACKEND_KEYS.items() if name != "hardware" or port or arm.has_ports]
    return "".join(laws + backends)


@contextmanager
def live_view(
    arm: Arm, monitor: RunMonitor, may_switch: bool, port: str | None = None
) -> Iterator[deque[str]]:
    """An `Operator`. It shows the arm five times a second, and takes requests from the keyboard."""
    switches = CONTROLLER_KEYS | BACKEND_KEYS
    allowed = dict.fromkeys(STOP_KEYS, "stop")
    allowed |= {key: switches[key] for key in (switches_for(arm, port) if may_switch else "")}
    legend = (
        "  ".join(f"[{key}] {name}" for key, name in line.items() if key in allowed)
        for line in (CONTROLLER_KEYS, BACKEND_KEYS | {"q": "stop"})
    )
    keys = Text("\n".join(filter(None, legend)), style="dim")
    marks: deque[tuple[float, int]] = deque(maxlen=6)

    def render() -> Group:
        if (ticks := monitor.latest) is None:
            return Group(Text("Starting"), keys)
        t, phase = ticks["t"][-1], Phase(int(ticks["phase"][-1]))
        marks.append((t, monitor.ticks))
        rate = (monitor.ticks - marks[0][1]) / (t - marks[0][0]) if t > marks[0][0] else 0.0
        run = monitor.runs[-1] if monitor.runs and phase == Phase.RUN else None
        status = (
            f"{arm.name} on {monitor.backend}: {run.controller if run else _DOING.get(phase)}   {t:.1f} s   "
            f"{rate:.0f} Hz   {monitor.late_ticks} late ticks   {ticks['bus_errors'][-1]:.0f} bus errors"
        )
        difference = run.comparison.latest if run else None
        columns = [ticks[name][-1] for name in ("q", "target_q", "command", "effort")]
        columns.append(difference.torque if difference else columns[0] * float("nan"))
        rows = [
            [
                name,
                *(cell(column[j], 3).rjust(7) for column in columns),  # so that the columns keep still
                cell(ticks["temperature"][-1, j], 0),
            ]
            for j, name in enumerate(arm.joint_names)
        ]
        headers = ["joint (SI)", "position", "target", "torque", "measured", "residual", "deg C"]
        foot = Text(plain(monitor.trouble), style="red") if phase == Phase.STOP or monitor.trouble else keys
        tool = Text(plain(tool_line(tool_place(arm, columns[0]))))
        return Group(Text(plain(status), style="bold"), make_table(headers, rows), tool, foot)

    view = Live(console=Console(), get_renderable=render, refresh_per_second=5, transient=True)
    with key_presses(allowed) as pressed, view:
        yield pressed
