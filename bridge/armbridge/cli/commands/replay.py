"""`armbridge replay`."""

from collections.abc import Mapping
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.log_summary import describe, note_lost_meshes, show_summary
from armbridge.cli.options import (
    ArmOption,
    ClockOption,
    EpisodeOption,
    ForceOption,
    FromOption,
    JsonOption,
    LogArgument,
    MapOption,
    PortOption,
    ToOption,
)
from armbridge.cli.output import note, progress, say, table
from armbridge.cli.web import WebOption, WebPortOption, web_options
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.workflows.replay.verify import Verdict

_VERIFY, _SEND = "Run the controller again", "Send the motion to an arm"


def command(
    source: LogArgument,
    arm: ArmOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    start: FromOption = None,
    end: ToOption = None,
    speed: Annotated[float, typer.Option(help="Times the logged pace.")] = 1.0,
    view: Annotated[
        bool | None, typer.Option(help="Default: a window for playback alone, if there is a display.")
    ] = None,
    web: WebOption = False,
    web_port: WebPortOption = None,
    video: Annotated[Path | None, typer.Option(metavar="FILE", help="Render to a .gif or .mp4.")] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Exit 1 if its commands differ.", rich_help_panel=_VERIFY)
    ] = False,
    controller: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A built-in or file.py:Class. Default: the logged one; impedance with --backend.",
            rich_help_panel=_VERIFY,
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a setting: kp=40, elbow.kd=2.", rich_help_panel=_VERIFY
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="The relative difference allowed. Default: 1e-9.", rich_help_panel=_VERIFY),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="sim|emulated|hardware", help="The arm to move.", rich_help_panel=_SEND),
    ] = None,
    port: PortOption = None,
    first_pose: Annotated[
        str | None,
        typer.Option("--start", metavar="POSE", help="Where the arm begins.", rich_help_panel=_SEND),
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Log the new run.", rich_help_panel=_SEND)
    ] = None,
    clock: ClockOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Play a log back, run its controller again, or send its motion to an arm."""
    from armbridge.logs.read import read_log, read_pieces

    if not 0 < speed < inf:
        raise InputError(f"--speed {speed:g}: give a number above 0")
    sending = {"--port": port, "--start": first_pose, "--log": log, "--clock": clock}
    if verify:
        reading = {"--map": mapping, "--episode": episode, "--from": start, "--to": end}
        showing = {"--view": view or None, "--web": web or None, "--web-port": web_port, "--video": video}
        _refuse({"--backend": backend, **sending, **reading, **showing}, "cannot be used with --verify")
        from armbridge.workflows.replay.verify import TOLERANCE
        from armbridge.workflows.replay.verify import verify as run_again

        allowed = TOLERANCE if tolerance is None else tolerance
        with progress("Verifying") as shown:
            verdict = run_again(
                source, arm, controller=controller, settings=settings or (), tolerance=allowed, progress=shown
            )
        _report(verdict, allowed, as_json)
        return
    from armbridge.workflows.replay.play import play_back, send

    page = web_options(web, web_port)
    note_skeleton = partial(note_lost_meshes, consequence="it is drawn as a skeleton")
    _refuse({"--tolerance": tolerance}, "needs --verify")
    if backend is None:
        _refuse(sending, "needs --backend")
        _refuse({"--controller": controller, "--set": settings}, "needs --verify or --backend")
        read = partial(read_pieces, source, arm, mapping=mapping, episode=episode, start=start, end=end)
        summary = play_back(read, start or 0.0, speed, view, page, video, force, progress, note_skeleton)
    else:
        logged = read_log(source, arm, mapping=mapping, episode=episode, start=start, end=end)
        if backend == "hardware" and arm is None and port is None:
            raise InputError(
                "a log does not choose which port to open; give --port, or your arm file with --arm"
            )
        options = {
            "port": port,
            "start": first_pose,
            "log": log,
            "clock": clock,
            "view": bool(view),
            "overwrite": force,
        }
        if view or video or web:
            note_skeleton(logged.arm)
        summary = send(
            logged, speed, backend, controller or "impedance", settings or [], video, page, options, progress
        )
    if as_json:
        emit_json(describe(summary) | {"log": log, "video": video})
        return
    show_summary(summary)
    for written in filter(None, (log, video)):
        say(f"Wrote {written}")


def _refuse(options: Mapping[str, object], reason: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} {reason}")


def _report(verdict: "Verdict", tolerance: float, as_json: bool) -> None:
    joints, departure = verdict.arm.description.independent, verdict.departure
    if as_json:
        keys = ("identical", "ticks", "departure", "controllers", "notes")
        differences = dict(zip(verdict.arm.joint_names, verdict.torque_difference, strict=True))
        facts = {key: getattr(verdict, key) for key in keys}
        emit_json(
            {"ok": departure is None, **facts, "tolerance": tolerance, "torque_difference": differences}
        )
    else:
        note(verdict.notes)
        ran = f"{verdict.ticks} ticks of {', '.join(dict.fromkeys(verdict.controllers))}"
        if departure is None:
            how = "bit for bit" if verdict.identical else f"within {tolerance:g}"
            say(f"Verified: {ran} give the logged commands, {how}.")
        else:
            say(
                f"The commands first differ at tick {departure.tick} (t = {departure.t:.3f} s), "
                f"on {departure.joint}: {departure.field} is {departure.replayed:.10g}, "
                f"and {departure.logged:.10g} was logged."
            )
            pairs = zip(joints, verdict.torque_difference, strict=True)
            rows = [(joint.name, f"{value:.3g} {joint.effort_unit}") for joint, value in pairs]
            table(("joint", "largest torque difference"), rows, f"Over {ran}:")
    if departure is not None:
        raise typer.Exit(1)
