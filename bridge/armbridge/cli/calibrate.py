"""`armbridge calibrate`."""

import sys
from collections import ChainMap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from armbridge.cli.common import ForceOption, JsonOption, PortOption, emit_json, say, table

if TYPE_CHECKING:
    from armbridge.arm.arm import Arm
    from armbridge.bringup.calibration import Step
    from armbridge.bringup.findings import Keys
    from armbridge.view.window import Window
    from armbridge_controllers.arrays import Array

_POSE_HELP = "The pose to put the arm in, if another is easier to hit exactly. Default: the URDF's zero."
_LEROBOT_HELP = "A LeRobot calibration file to take ids and ranges from. With no port, only that is done."


def command(
    arm: Annotated[str, typer.Argument(metavar="ARM", help="A .toml arm file.", show_default=False)],
    port: PortOption = None,
    pose: Annotated[str | None, typer.Option("--pose", metavar="POSE", help=_POSE_HELP)] = None,
    lerobot: Annotated[Path | None, typer.Option(metavar="FILE", help=_LEROBOT_HELP)] = None,
    view: Annotated[
        bool, typer.Option(help="Show each step in the mirror, where there is a display.")
    ] = True,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write. Default: ARM, after asking.")
    ] = None,
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Find each joint's sign, zero and range against the URDF, while you move the arm by hand.

    No motor is powered, and nothing is written to the servos. The arm file keeps its comments. For a geared
    or coupled joint, first put the sizes of `gear` and `coupling` in the file; their signs are found.
    """
    from armbridge.arm.load import load_arm
    from armbridge.bringup import findings
    from armbridge.bringup.calibration import Calibration, reference_pose
    from armbridge.bringup.lerobot import read_lerobot
    from armbridge.outputs import refuse_overwrite
    from armbridge_urdf.errors import InputError
    from armbridge_urdf.read import built_in_arms

    loaded = load_arm(arm)
    if loaded.path is None:
        raise InputError(
            f"{arm}: a URDF does not say what the servos are; make an arm file with `armbridge init`"
        )
    if out:
        refuse_overwrite(out, force, suffix=".toml")
    elif arm in built_in_arms():
        raise InputError(f"{arm} is built in and cannot be changed; name a new arm file with --out")
    reference = reference_pose(loaded) if pose is None else loaded.pose(pose)
    motors = read_lerobot(lerobot.expanduser(), loaded) if lerobot else {}
    ids = {name: {"id": motor.id} for name, motor in motors.items()}
    loaded = loaded.changed(joints=ids)
    motor_travel = {index: motor.travel for index, motor in enumerate(motors.values())}

    terminal, done = _Terminal(), {name: {"calibrated": True} for name in loaded.joint_names}
    if motors and not (port or loaded.file.bus.port):
        wiring, done = findings.guessed_wiring(loaded, motor_travel), {}
    else:
        from contextlib import closing

        from armbridge.backends.servo import open_hardware
        from armbridge.clock import RealClock

        with closing(open_hardware(loaded, RealClock(), port)) as backend, closing(terminal):
            if view:
                terminal.open_mirror(loaded)
            say("No motor is powered, so hold the arm up yourself. Ctrl-C stops, and writes nothing.")
            wiring = Calibration(loaded, backend, RealClock(), terminal).run(reference, motor_travel)
    ranges, notes = findings.range_keys(loaded, wiring.travel)
    if not done and not all(joint.calibrated for joint in loaded.joints):
        notes.append(
            "With no port, signs are unchecked and zeros only centred; add --port to finish calibrating."
        )
    changes = [ids, findings.wiring_keys(loaded, wiring), ranges, done]
    _save(loaded, changes, notes, out, force)
    if json:
        joints = {
            name: dict(ChainMap(*(keys.get(name, {}) for keys in changes))) for name in loaded.joint_names
        }
        emit_json({"ok": True, "arm_file": out or loaded.path, "joints": joints, "notes": notes})


def _save(arm: "Arm", changes: "list[Keys]", notes: list[str], out: Path | None, force: bool) -> None:
    from armbridge.arm.document import ArmDocument
    from armbridge.arm.load import arm_from_text
    from armbridge.outputs import write_text

    document, path = ArmDocument.of(arm), out or Path(arm.label)
    for keys in changes:
        for joint, values in keys.items():
            for key, value in values.items():
                if isinstance(value, dict):
                    for other, ratio in value.items():
                        document.set("joints", joint, key, other, value=ratio)
                else:
                    document.set("joints", joint, key, value=value)
    text = document.text(path.absolute().parent)
    new = arm_from_text(text, path)
    rows = zip(new.joint_names, new.joints, new.limits.lower, new.limits.upper, strict=True)
    say()
    table(
        ("joint", "id", "sign", "zero", "lower", "upper"),
        [
            (name, j.id, f"{j.sign:+d}", f"{j.zero:.3f}", f"{low:.3f}", f"{high:.3f}")
            for name, j, low, high in rows
        ],
    )
    for note in notes:
        say(note)
    if not (out or force):
        say(f"\nWrite this to {path}? [Y/n]")
        if sys.stdin.readline().lower().strip(" \r") not in ("\n", "y\n", "yes\n", "y", "yes"):
            say("Nothing was written. With --force it does not ask.")
            raise typer.Exit(1)
    write_text(path, text, force=force or out is None)
    say(f"Wrote {path}. Check it with `armbridge mirror {path}` before you power the arm.")


class _Terminal:
    """Prints each step and waits for Enter, on a thread so that the arm is read meanwhile."""

    def __init__(self) -> None:
        self._window: Window | None = None
        self._shown: Array | None = None
        self._lines: list[str] = []
        self._frames = 0

    def open_mirror(self, arm: "Arm") -> None:
        from armbridge.view.window import Window
        from armbridge_urdf.errors import ArmbridgeError

        try:
            self._window = Window(arm)
        except ArmbridgeError:
            say("The mirror cannot open here, so each step is given in words alone.")
        else:
            say("The mirror shows the pose that each step asks for, and in the last one the arm itself.")

    def ask(self, step: "Step") -> None:
        from threading import Thread

        say(f"\n{step.text}\nThen press Enter.")
        self._shown, self._lines = step.pose, []
        Thread(target=lambda: self._lines.append(sys.stdin.readline()), daemon=True).start()

    def is_done(self, q: "Array | None") -> bool:
        import numpy as np

        from armbridge.view.track import Track
        from armbridge_urdf.errors import InputError

        pose = q if self._shown is None else self._shown
        if self._window and pose is not None:
            self._frames += 1
            self._window.show(
                Track(np.array([self._frames / 50]), pose[None], np.full((1, len(pose)), np.nan))
            )
        if self._lines == [""]:
            raise InputError(
                "calibrate needs someone at the keyboard, and its input ended; nothing was written"
            )
        return bool(self._lines)

    def close(self) -> None:
        if self._window:
            self._window.close()
