"""`armbridge init`."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ForceOption, JsonOption
from armbridge.cli.output import say, warn


def command(
    urdf: Annotated[
        str,
        typer.Argument(
            metavar="URDF", help="A .urdf or .xacro file, or an arm file that names one.", show_default=False
        ),
    ],
    driver: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="native, native-can, dynamixel, feetech, damiao, robstride, or a plug-in's."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .toml arm file to write.")],
    motor: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="One model for all joints, or one for each, with commas. MODEL:2 is a pair."
        ),
    ] = None,
    calibrated: Annotated[
        bool, typer.Option("--calibrated", help="The motors' signs and zeros already match the URDF.")
    ] = False,
    xacro: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An argument of the xacro. May be repeated."),
    ] = None,
    total_mass: Annotated[
        float | None,
        typer.Option(metavar="KG", help="The whole robot's, to estimate the masses that the URDF lacks."),
    ] = None,
    density: Annotated[
        float | None, typer.Option(metavar="KG/M^3", help="Estimate them from the shapes at this density.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a commented arm file for a URDF and a family of servos."""
    from armbridge.config.load import arm_from_text, description_only
    from armbridge.config.review import review
    from armbridge.hardware.registry import family
    from armbridge.outputs import refuse_overwrite, write_text
    from armbridge.workflows.bringup.template import arm_file_text
    from armbridge_urdf.errors import InputError

    out = out.expanduser()
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out {out}: an arm file's name ends in .toml")
    refuse_overwrite(out, force)
    if odd := [each for each in xacro or () if "=" not in each]:
        raise InputError(f"--xacro {odd[0]}: write NAME=VALUE")
    pairs = (each.replace(":=", "=", 1).split("=", 1) for each in xacro or ())  # ROS writes NAME:=VALUE
    source = description_only(urdf, xacro=dict(pairs), total_mass=total_mass, density=density)
    motors = [name.strip() for name in motor.split(",")] if motor else []
    text = arm_file_text(source, family(driver), motors, out.parent, calibrated=calibrated)
    write_text(out, text, force=force)
    arm = arm_from_text(text, out)
    flaws = [flaw for flaw in review(arm) if flaw.code != "missing_mesh" and flaw.severity != "note"]
    for flaw in flaws:
        warn(f"{flaw.severity}: {flaw.subject} {flaw.problem}")
    for mend in dict.fromkeys(flaw.mend for flaw in flaws if flaw.code in ("no_mass", "estimated_mass")):
        warn(f"  Mend: {mend}")
    if not motor and len(family(driver).motors) > 1:
        warn(f"note: no --motor was given, so every joint is taken to have a {arm.joints[0].motor}")
    if guessed := [name for name, joint in zip(arm.joint_names, arm.joints, strict=True) if joint.gear != 1]:
        warn(f"note: the gear of {', '.join(guessed)} is a guess; measure it, or set `locked`")
    if as_json:
        named = zip(arm.joint_names, arm.joints, strict=True)
        joints = {name: {"id": joint.id, "motor": joint.motor} for name, joint in named}
        emit_json(
            {"arm_file": out, "driver": driver, "calibrated": calibrated, "joints": joints, "flaws": flaws}
        )
        return
    say(f"Wrote {out}, with ids from 1 for {', '.join(arm.joint_names)}.")
    step = f"run {out} --backend emulated --motion sweep" if calibrated else f"calibrate {out} --port PORT"
    say(f"Check its ids and limits, then: armbridge {step}")
