"""`armbridge plan`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, ForceOption, JsonOption
from armbridge.cli.output import progress, say, table, warn
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.workflows.plan.every_move import Index


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


def command(
    arm: ArmArgument,
    start: Annotated[str | None, _option("--from", "POSE", "A named pose, or values. Default: home.")] = None,
    to: Annotated[str | None, _option("--to", "POSE", "The pose to reach.")] = None,
    to_point: Annotated[str | None, _option("--to-point", "X,Y,Z", "The end effector's goal, in m.")] = None,
    rpy: Annotated[
        str | None,
        _option("--rpy", "R,P,Y", "With --to-point: the end effector's orientation, as in a URDF."),
    ] = None,
    straight: Annotated[
        bool, typer.Option("--straight", help="Move the end effector in a straight line.")
    ] = False,
    out: Annotated[Path | None, _option("--out", "FILE.csv", "Write the move, at the arm's rate.")] = None,
    feed_forward: Annotated[
        bool, typer.Option("--feed-forward", help="With --out: add accelerations and efforts.")
    ] = False,
    every: Annotated[
        Path | None,
        _option("--all", "FOLDER", "Write every move between the named poses, and the collision grid."),
    ] = None,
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
    """Plan the quickest collision-free move within the arm's limits."""
    from armbridge.workflows.plan.every_move import plan_every_move
    from armbridge.workflows.plan.job import plan_move
    from armbridge.workflows.plan.options import GoalOptions, SceneOptions

    scene = SceneOptions(box or (), ignore or (), floor, clearance)
    shared: dict[str, Any] = {"speed": speed, "straight": straight, "force": force, "warn": _warn}
    if every is not None:
        single = {
            "--from": start,
            "--to": to,
            "--to-point": to_point,
            "--rpy": rpy,
            "--out": out,
            "--report": report,
        }
        if given := [flag for flag, value in single.items() if value is not None]:
            raise InputError(f"--all plans every move, and {given[0]} is for a single one; leave one out")
        with progress("Planning") as shown:
            index = plan_every_move(arm, scene, every, progress=shown, **shared)
        _show_index(index, every, as_json)
        return

    goal = GoalOptions(to, to_point, rpy)
    loaded, summary = plan_move(
        arm,
        scene,
        "home" if start is None else start,
        goal,
        out=out,
        feed_forward=feed_forward,
        report=report,
        **shared,
    )
    if as_json:
        emit_json(asdict(summary) | {"rate": loaded.rate, "out": out, "report": report})
        return
    say(summary.verdict)
    say(summary.arrival)
    table(*summary.joint_table(loaded))
    for line in summary.omissions:
        say(line)
    for path in filter(None, (out, report)):
        say(f"Wrote {path}")


def _show_index(index: "Index", folder: Path, as_json: bool) -> None:
    refused = [move for move in index.moves if move.error]
    if as_json:
        emit_json(asdict(index))
    else:
        rows = [
            [move.start, move.goal, f"{move.duration:.3f} s", move.file] for move in index.moves if move.file
        ]
        table(["from", "to", "duration", "file"], rows)
        grid = " and the grid" if index.grid else ""
        say(f"Wrote {len(rows)} of {len(index.moves)} moves{grid} to {folder}")
    for move in refused:
        warn(f"{move.start} to {move.goal}: {move.error}")
    if refused:
        raise typer.Exit(2)


def _warn(text: str) -> None:
    warn(f"warning: {text}")
