"""`armbridge calibrate`."""

from collections import ChainMap
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ForceOption, JsonOption, PortOption
from armbridge.cli.output import confirm, say, table

if TYPE_CHECKING:
    from armbridge.config.arm import Arm
    from armbridge.workflows.bringup.keys import Keys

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
    as_json: JsonOption = False,
) -> None:
    """Find each joint's sign, zero and range against the URDF, while you move the arm by hand.

    No motor is powered. Nothing is written to a servo, unless you agree to centre one whose count wraps
    within its travel. The arm file keeps its comments. For a geared or coupled joint, first put the sizes of
    `gear` and `coupling` in the file; their signs are found.
    """
    from armbridge.cli.guide import TerminalGuide
    from armbridge.clock import RealClock
    from armbridge.config.load import load_arm
    from armbridge.outputs import refuse_overwrite, write_text
    from armbridge.workflows.bringup.calibration import Calibration, reference_pose
    from armbridge.workflows.bringup.centring import centre, centred_keys, seam_shifts
    from armbridge.workflows.bringup.keys import guessed_wiring, range_keys, wiring_keys
    from armbridge.workflows.bringup.lerobot import read_lerobot
    from armbridge_urdf.errors import ArmbridgeError, InputError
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

    terminal, done = TerminalGuide(), {name: {"calibrated": True} for name in loaded.joint_names}
    if motors and not (port or loaded.has_ports):
        wiring, done = guessed_wiring(loaded, motor_travel), {}
    else:
        from contextlib import closing

        from armbridge.hardware.opening import open_hardware

        with closing(open_hardware(loaded, RealClock(), port)) as backend, closing(terminal):
            if view:
                terminal.open_mirror(loaded)
            say("No motor is powered, so hold the arm up yourself. Ctrl-C stops, and writes nothing.")
            wiring = Calibration(loaded, backend, RealClock(), terminal).run(reference, motor_travel)
    ranges, notes = range_keys(loaded, wiring.travel)
    if not done and not all(joint.calibrated for joint in loaded.joints):
        notes.append(
            "With no port, signs are unchecked and zeros only centred; add --port to finish calibrating."
        )
    changes = [ids, wiring_keys(loaded, wiring), ranges, done]
    shifts: dict[str, int] = {}
    if done:
        found = reduce(lambda each, keys: each.changed(joints=keys), changes, loaded)
        if (offered := seam_shifts(found)) and _agrees_to_centre(list(offered)):
            shifts = offered
            changes.append(centred_keys(found, shifts))
        elif offered:
            notes.append(f"Not centred, so a run cannot cross the seam: {', '.join(offered)}.")
    path, text = _agreed_file(loaded, changes, notes, out, force)
    try:
        if shifts:
            centre(loaded, port, RealClock(), shifts)
        write_text(path, text, force=force or out is None)
    except ArmbridgeError as error:
        if shifts:
            error.add_note("A servo may have been centred, so calibrate again before you power the arm.")
        raise
    say(f"Wrote {path}. Check it with `armbridge mirror {path}` before you power the arm.")
    if as_json:
        joints = {
            name: dict(ChainMap(*(keys.get(name, {}) for keys in changes[::-1])))
            for name in loaded.joint_names
        }
        emit_json(
            {
                "ok": True,
                "arm_file": out or loaded.path,
                "joints": joints,
                "centred": list(shifts),
                "notes": notes,
            }
        )


def _agrees_to_centre(names: list[str]) -> bool:
    return confirm(
        f"\nThe encoder's count wraps within the travel of {', '.join(names)}, and a servo cannot be driven "
        "across that seam.\nCentring stores a new homing offset in each of these servos, and opens its "
        "position limits. Any other calibration of this arm, LeRobot's too, must then be made again.\n"
        "Centre them?"
    )


def _agreed_file(
    arm: "Arm", changes: "list[Keys]", notes: list[str], out: Path | None, force: bool
) -> tuple[Path, str]:
    from armbridge.config.document import ArmDocument
    from armbridge.config.load import arm_from_text

    document, path = ArmDocument.of(arm), out or Path(arm.label)
    for keys in changes:
        document.update({"joints": keys})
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
    if not (out or force or confirm(f"\nWrite this to {path}?", default=True)):
        say("Nothing was written. With --force it does not ask.")
        raise typer.Exit(1)
    return path, text
