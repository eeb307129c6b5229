"""What `run` prints when it has finished."""

from collections.abc import Sequence
from math import floor, log10
from typing import Any

import numpy as np

from armbridge.cli.output import cell, say, table
from armbridge.config.arm import Arm
from armbridge.workflows.bench.monitor import RunMonitor
from armbridge.workflows.bench.reference import KickResult
from armbridge.workflows.bench.script import Check
from armbridge_controllers.arrays import Array
from armbridge_urdf.frames import rpy_of


def summarise(arm: Arm, monitor: RunMonitor, *, kicked: bool) -> dict[str, Any]:
    """The figures of the last run, as `--json` prints them."""
    summary: dict[str, Any] = {"arm": arm.name, "backend": monitor.backend, "rate": arm.rate}
    summary |= {"stop": monitor.outcomes.get(monitor.backend), "late_ticks": monitor.late_ticks, "joints": {}}
    if (run := next((run for run in reversed(monitor.runs) if run.last), None)) and run.last:
        scores = run.comparison.summary()
        columns = {
            "position": run.last["q"][0],
            "tracking_peak": run.tracking,
            "tracking_rms": run.tracking_rms,
        }
        columns |= {
            "command_peak": run.effort,
            "torque_rms": scores.torque_rms,
            "position_rms": scores.position_rms,
        }
        summary |= {"backend": run.backend, "controller": run.controller}
        summary |= {"seconds": run.seconds + 1 / arm.rate, "ticks": run.ticks}
        summary |= {"horizon": scores.horizon, "bus_errors": int(run.last["bus_errors"][0])}
        summary["joints"] = {
            name: {key: float(values[j]) for key, values in columns.items()}
            for j, name in enumerate(arm.joint_names)
        }
        summary["tool"] = tool_place(arm, run.last["q"][0])
        if kicked:
            kick = KickResult.of(arm, run)
            inertia = np.diag(arm.model.mass_matrix(kick.measured[0]))
            summary["kick"] = {"moved": kick.moved, "off_prediction": kick.error, "inertia": inertia}
    return summary


def tool_place(arm: Arm, q: Array) -> dict[str, Any]:
    frame = arm.model.link_pose(q) if np.isfinite(q).all() else np.full((4, 4), np.nan)
    return {"link": arm.model.tool, "xyz": frame[:3, 3], "rpy": rpy_of(frame)}


def tool_line(place: dict[str, Any]) -> str:
    """In the form that `--to-point` and `--rpy` take."""
    xyz, rpy = (",".join(cell(value, 3) for value in place[key]) for key in ("xyz", "rpy"))
    return f"The tool ({place['link']}) is at {xyz} m, turned by {rpy} rad."


def show_summary(summary: dict[str, Any]) -> None:
    if summary["joints"]:
        table(
            ["joint", "ended at", "off target: peak", "rms", "peak torque", "residual rms", "prediction rms"],
            [[name, *map(cell, values.values())] for name, values in summary["joints"].items()],
            "{arm} on {backend} under {controller}: {seconds:.2f} s at {rate:g} Hz "
            "(late ticks: {late_ticks}, bus errors: {bus_errors})".format_map(summary),
        )
        horizon = summary["horizon"]
        say(f"SI units. The last two are measured minus predicted: torque, and position after {horizon:g} s.")
        say(tool_line(summary["tool"]))
    if kick := summary.get("kick"):
        say()
        names = list(summary["joints"])
        table(
            ["joint", "moved", "off the prediction", "inertia"],
            [[name, *map(cell, values)] for name, *values in zip(names, *kick.values(), strict=True)],
            "The kick, against a prediction of all of it from its first pose:",
        )


def show_checks(checks: Sequence[Check]) -> None:
    if not checks:
        say("The file gives no tolerance, so only a fault could fail it.")
        return
    places = max(4, 1 - floor(log10(min(check.tolerance for check in checks))))
    rows = [
        [
            c.step,
            c.figure,
            c.joint,
            cell(c.value, places),
            cell(c.tolerance, places),
            c.unit,
            "pass" if c.passed else "FAIL",
        ]
        for c in checks
    ]
    table(["step", "figure", "worst joint", "value", "tolerance", "unit", "result"], rows)
    if any(np.isnan(check.value) for check in checks):
        say("A dash was not measured: the step was not finished, or the servo reports no effort.")
    say(f"{sum(check.passed for check in checks)} of {len(checks)} checks passed.")
