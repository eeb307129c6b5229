"""`armbridge run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import (
    ArmArgument,
    ClockOption,
    ForceOption,
    JsonOption,
    PortOption,
    refuse_unused_port,
)
from armbridge.cli.output import progress, say, show
from armbridge.cli.web import WebOption, WebPortOption, WebSteerOption, web_options
from armbridge_urdf.errors import InputError

_CONTROLLERS = (
    "gravity, pid, computed-torque, impedance, position, cartesian or file.py:Class. Default: by motion."
)


def command(
    arm: ArmArgument,
    backend: Annotated[str, typer.Option(metavar="NAME", help="sim, emulated or hardware.")] = "sim",
    controller: Annotated[str | None, typer.Option(metavar="NAME", help=_CONTROLLERS)] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the controller: kp=40, elbow.kd=2."),
    ] = None,
    motion: Annotated[
        str | None, typer.Option(metavar="NAME", help="hold, kick, sweep, excite, or a planned CSV or a log.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="POSE", help="Move to a named pose, 0.2,45deg,... or here,gripper=1")
    ] = None,
    to_point: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="Move the end effector here, in m.")
    ] = None,
    rpy: Annotated[
        str | None, typer.Option(metavar="R,P,Y", help="With --to-point: the end effector's orientation.")
    ] = None,
    straight: Annotated[
        bool, typer.Option("--straight", help="Move the end effector in a straight line.")
    ] = False,
    start: Annotated[
        str | None, typer.Option(metavar="POSE", help="Where to begin. A real arm moves there first.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="Default: as long as the motion. A hold lasts 5 s, or while you watch it."
        ),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Run a file of moves; exit with 1 if a tolerance is missed."),
    ] = None,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="LOG", help="Take the test's tolerances from this good run, or folder of them."),
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the test's HTML page.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the test as JUnit XML.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="Default: the arm file's.")] = None,
    port: PortOption = None,
    clock: ClockOption = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the run as MCAP.")] = None,
    view: Annotated[
        bool, typer.Option("--view", help="Open the mirror. With no motion, steer the arm from it.")
    ] = False,
    web: WebOption = False,
    web_port: WebPortOption = None,
    web_steer: WebSteerOption = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Render a .gif or .mp4; needs no display.")
    ] = None,
    no_trips: Annotated[
        bool,
        typer.Option("--no-trips", help="In sim: no guard trips, and no braking at the joint limits."),
    ] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a controller on the arm: in simulation, on an emulated bus, or for real."""
    from armbridge.cli.running.live import is_interactive, live_view
    from armbridge.cli.running.summary import show_checks, show_summary, summarise
    from armbridge.errors import Fault
    from armbridge.workflows.bench.run import RunOptions, run_arm
    from armbridge.workflows.plan.options import tool_pose

    if to is not None and to_point is not None:
        raise InputError("give one goal: --to POSE or --to-point X,Y,Z")
    if not is_interactive():  # in a terminal, a key can switch to the arm on that port
        refuse_unused_port(port, backend)
    options = RunOptions(
        arm=arm,
        backend=backend,
        controller=controller,
        settings=settings or (),
        motion=motion,
        to=tool_pose(to_point, rpy) or to,
        straight=straight,
        start=start,
        seconds=seconds,
        test=test,
        rate=rate,
        port=port,
        clock=clock,
        log=log,
        view=view,
        web=web_options(web, web_port, web_steer),
        video=video,
        force=force,
        trips=not no_trips,
    )
    operator = partial(live_view, port=port) if is_interactive() and not as_json else None
    run, history = partial(run_arm, operator=operator, progress=progress), None
    if baseline or report or junit:
        from armbridge.workflows.bench.nightly import run_test

        result, history = run_test(options, run, baseline or (), report, junit, progress)
    else:
        result = run(options)
    monitor, ended_by = result.monitor, result.ended_by
    fault = ended_by if isinstance(ended_by, Fault) else None
    summary = summarise(result.arm, monitor, kicked=motion == "kick" and ended_by is None)
    if as_json:
        trouble = fault and {"cause": fault.cause, "joint": fault.joint, "message": str(fault)}
        summary |= history.beside_baseline() if history else {}
        emit_json({"ok": result.passed, **summary, "fault": trouble, "checks": result.checks, "log": log})
    else:
        if test:
            show_checks(result.checks)
        else:
            show_summary(summary)
        show(["", *history.changes_text()] if history else ())
        for where, outcome in monitor.outcomes.items():
            is_told = where == monitor.backend and (ended_by is not fault or hasattr(fault, "__notes__"))
            if where != "sim" and not is_told:
                say(f"The {'arm' if where == monitor.backend else f'arm on {where}'} was {outcome}.")
        for path in filter(None, (log, video, report, junit) if monitor.ticks else ()):
            say(f"Wrote {path}")
    if ended_by:
        raise ended_by
    if not result.passed:
        raise typer.Exit(1)
