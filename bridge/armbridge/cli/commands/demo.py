"""`armbridge demo`."""

from itertools import count
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ForceOption, JsonOption
from armbridge.cli.output import progress, say, show, table, warn

if TYPE_CHECKING:
    from armbridge.workflows.bench.demo import Demo, FirstRun

_MOST_DRIFT, _MOST_KICK_ERROR, _LEAST_IMPROVEMENT = 1.0, 0.5, 5.0
_MOST_MISS = 0.01  # m


def command(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where logs and reports go. Default: a new armbridge-demo."),
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """The whole job on an emulated arm: test, diagnose, correct, pick. Needs no hardware or display."""
    import numpy as np

    from armbridge.workflows.bench.demo import Demo, pooled_error
    from armbridge.workflows.compare.text import comparison_text

    folders = (Path(f"armbridge-demo-{number}" if number > 1 else "armbridge-demo") for number in count(1))
    folder = out.expanduser() if out else next(each for each in folders if not each.exists())
    demo = Demo(folder, force=force)
    warn("Running bench4 in simulation, and then behind an emulated serial bus.")
    with progress("Testing"):
        first = demo.first_run()
        comparison = demo.diagnose()
    figures: dict[str, Any] = {
        "hold_drift_deg": max(np.degrees(hold.drift.max()) for hold in first.holds.values()),
        "kick_error_deg": np.degrees(first.kick.error.max()),
    }
    if not as_json:
        _show_tests(demo, first)
        say("\n3. The emulated arm has friction and a heavier payload. Predicted against measured:\n")
        show(comparison_text(comparison))
    with progress("Fitting"):
        found = demo.fit()
        fitted, after = demo.second_run()
    figures |= {"tracking_rms_before": pooled_error(first.sweep), "tracking_rms_after": pooled_error(after)}
    improvement = figures["tracking_rms_before"] / figures["tracking_rms_after"]
    passed = figures["hold_drift_deg"] < _MOST_DRIFT and figures["kick_error_deg"] < _MOST_KICK_ERROR
    passed = passed and improvement >= _LEAST_IMPROVEMENT
    with progress("Picking"):
        pick = demo.pick()
    figures |= {"cube_lifted": pick.lifted, "cube_missed_by": pick.missed_by}
    passed = passed and pick.lowest > 0 and pick.missed_by < _MOST_MISS
    if as_json:
        emit_json({"ok": passed, **figures, "findings": comparison.as_json()["findings"], "folder": folder})
    else:
        true, errors = demo.arm.twin(), np.degrees([first.sweep.tracking_rms, after.tracking_rms])
        columns = (fitted.model.drives.coulomb, true.model.drives.coulomb, *errors)
        say(f"\n4. The model is fitted to that log, and the same sweep is run again.\n\n{found.verdict}")
        table(
            ["joint", "friction fitted (N m)", "true", "tracking error before (deg rms)", "after"],
            [
                [name, *(f"{column[j]:.3f}" for column in columns)]
                for j, name in enumerate(fitted.joint_names)
            ],
        )
        say(f"Payload fitted: {fitted.file.payload.mass:.3f} kg; true: {true.file.payload.mass:.3f} kg.")
        say(f"Tracking error was cut {improvement:.1f} times.")
        say(
            "\n5. A loop at 30 Hz, as yours would be, drives an arm with a gripper through `step`.\n\n"
            f"Sent through the table, the tool stopped {pick.lowest * 1e3:.0f} mm above it, with no fault.\n"
            f"The gripper lifted a cube by {pick.lifted * 1e3:.0f} mm, "
            f"and put it down {pick.missed_by * 1e3:.1f} mm from its goal.\n"
            f"To watch: armbridge replay {quote(str(folder / 'pick.mcap'))}"
        )
        say(f"\nIn {folder}: kick.html, compare.html, fitted/report.html, fitted/arm.toml and the logs.")
        say("All of this was simulated or emulated; no real arm took part.")
    if not passed:
        warn("The demo missed a bound: 1 deg of drift, 0.5 deg off the kick, a fivefold cut, the cube.")
        raise typer.Exit(1)


def _show_tests(demo: "Demo", first: "FirstRun") -> None:
    import numpy as np

    def listed(values: Any, form: str) -> str:
        return " ".join(format(value + 0.0, form) for value in np.round(values, 4))

    say("\n1. Hold test, in simulation: gravity torques alone hold the arm for 1 s.\n")
    table(
        ["pose", "model's torques (N m)", "what a PID arrives at", "drift (deg)"],
        [
            [
                pose,
                listed(hold.model_torque, "6.3f"),
                listed(hold.pid_torque, "6.3f"),
                f"{np.degrees(hold.drift.max()):.4f}",
            ]
            for pose, hold in first.holds.items()
        ],
    )
    arm, kick = demo.arm, first.kick
    inertias = [np.diag(arm.model.mass_matrix(arm.pose(pose))) for pose in ("folded", "level")]
    columns = (np.degrees(kick.moved), np.degrees(kick.error), *inertias)
    say("\n2. Kick test, in simulation: the model predicts all 0.6 s, and then the arm moves.\n")
    table(
        ["joint", "moved (deg)", "off the prediction (deg)", "M folded (kg m^2)", "M unfolded"],
        [[name, *(f"{column[j]:.3f}" for column in columns)] for j, name in enumerate(arm.joint_names)],
    )
