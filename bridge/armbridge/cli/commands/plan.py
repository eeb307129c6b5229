"""`armbridge plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, ForceOption, JsonOption
from armbridge.cli.output import progress, say, table, warn
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.config.arm import Arm

_SLOWEST = 0.01
_LARGEST = 1e6


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def command(
    arm: ArmArgument,
    start: Annotated[str, _option("--from", "POSE", "A named pose, or values. Default: home.")] = "home",
    to: Annotated[str | None, _option("--to", "POSE", "The pose to reach.")] = None,
    to_point: Annotated[str | None, _option("--to-point", "X,Y,Z", "Where the tool should be, in m.")] = None,
    rpy: Annotated[
        str | None, _option("--rpy", "R,P,Y", "With --to-point: how the tool should be turned, as in a URDF.")
    ] = None,
    out: Annotated[Path | None, _option("--out", "FILE.csv", "Write the move, at the arm's rate.")] = None,
    report: Annotated[Path | None, _option("--report", "FILE.html", "Draw the move on one page.")] = None,
    speed: Annotated[float, _option("--speed", "SHARE", "Of the limits. Default: 1, the quickest.")] = 1.0,
    box: Annotated[
        list[str] | None, _option("--box", "X,Y,Z,DX,DY,DZ", "Add an obstacle: centre and edges. Repeatable.")
    ] = None,
    floor: Annotated[float | None, _option("--floor", "Z", "The height of the floor or table, in m.")] = None,
    clearance: Annotated[float | None, _option("--clearance", "M", "The least gap between bodies.")] = None,
    ignore: Annotated[
        list[str] | None, _option("--ignore", "A,B", "Two bodies that may touch. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Plan the quickest move that hits nothing and keeps every limit."""
    from dataclasses import asdict

    import numpy as np

    from armbridge.config.load import load_arm
    from armbridge.outputs import refuse_overwrite, write_text
    from armbridge.runtime.planning.workspace import Workspace
    from armbridge.workflows.plan.result import as_csv, summarise
    from armbridge_controllers.planning.reaching import plan_to_point
    from armbridge_urdf.frames import pose

    if (to is None) == (to_point is None):
        raise InputError("give one goal: --to POSE, or --to-point X,Y,Z")
    if rpy is not None and to_point is None:
        raise InputError("--rpy turns the tool at a point; give --to-point X,Y,Z too")
    if not _SLOWEST <= speed <= 1:
        raise InputError(f"--speed is {speed:g}; give a share of the limits from {_SLOWEST} to 1")
    if out and report and out.resolve() == report.resolve():
        raise InputError(f"--out and --report both name {out}; choose two files")
    for path in filter(None, (out, report)):
        refuse_overwrite(path, force, suffix=".csv" if path is out else ".html")
    loaded = _in_scene(load_arm(arm), box or [], ignore or [], floor=floor, clearance=clearance)
    first = loaded.pose(start)

    with progress("Planning") as shown, Workspace(loaded, shown) as workspace:
        for warning in workspace.collider.warnings:
            warn(f"warning: {warning}")
        planner = workspace.planner(speed)
        if to is not None:
            plan = planner.plan(first, loaded.pose(to))
        else:
            point = np.array(_numbers("--to-point", to_point or "", "X,Y,Z"))
            turned = None if rpy is None else pose(rpy=_numbers("--rpy", rpy, "R,P,Y", "rad"))[:3, :3]
            plan = plan_to_point(planner, first, point, turned)
        summary = summarise(workspace, plan)
        if out:
            write_text(out, as_csv(loaded, plan.move), force=force)
        if report:
            from armbridge.workflows.plan.report import plan_report

            write_text(report, plan_report(workspace, plan, summary), force=force)

    if out and (box or floor is not None):
        _warn_of_unsaved(loaded)
    if as_json:
        emit_json(asdict(summary) | {"rate": loaded.rate, "out": out, "report": report})
        return
    say(summary.verdict)
    table(*summary.joint_table(loaded))
    for line in summary.omissions:
        say(line)
    for path in filter(None, (out, report)):
        say(f"Wrote {path}")


def _warn_of_unsaved(arm: "Arm") -> None:
    import tomlkit

    assert arm.file.scene is not None
    scene = tomlkit.dumps({"scene": arm.file.scene.model_dump(exclude_defaults=True, exclude_none=True)})
    warn(
        "warning: `run` knows only the arm file's obstacles, so it would approach this move and park "
        f"straight through the others. Put this in the arm file first:\n\n{scene}"
    )


def _in_scene(arm: "Arm", boxes: list[str], ignore: list[str], **values: float | None) -> "Arm":
    """The arm with the options added to its `[scene]`. Boxes are named box1, box2 and so on."""
    own = arm.file.scene
    taken = [*arm.source.links, *(own.obstacles if own else ())]
    names = (f"box{i + 1}" for i in range(len(boxes) + len(taken)) if f"box{i + 1}" not in taken)
    sizes = (_numbers("--box", text, "X,Y,Z,DX,DY,DZ") for text in boxes)
    if odd := [text for text in ignore if text.count(",") != 1]:
        raise InputError(f"--ignore is {odd[0]!r}; write two names with a comma between them")
    scene: dict[str, Any] = {key: value for key, value in values.items() if value is not None}
    scene["obstacles"] = {
        name: {"xyz": box[:3], "box": box[3:]} for name, box in zip(names, sizes, strict=False)
    }
    scene["ignore"] = [
        *(own.ignore if own else ()),
        *([name.strip() for name in text.split(",")] for text in ignore),
    ]
    return arm.changed(scene=scene)


def _numbers(option: str, text: str, form: str, unit: str = "m") -> list[float]:
    from armbridge.config.quantities import quantity

    parts = [quantity(part, unit) for part in text.split(",")]
    values = [each for each in parts if each is not None and abs(each) < _LARGEST]
    if not len(values) == len(parts) == len(form.split(",")):
        raise InputError(f"{option} is {text!r}; write {form} as numbers with commas between them")
    return values
