"""`armbridge run`."""

from contextlib import ExitStack
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import ArmArgument, ClockOption, ForceOption, JsonOption, PortOption
from armbridge.cli.output import say
from armbridge.cli.running.filming import filming

if TYPE_CHECKING:
    from armbridge.config.arm import Arm
    from armbridge.logs.ticks import Sink

_HOLD_SECONDS = 5.0
_CONTROLLERS = "gravity, pid, computed-torque, impedance, position or file.py:Class. Default: one to suit."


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
        str | None, typer.Option(metavar="POSE", help="Move to a named pose or 0.2,45deg,...")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="POSE", help="Where to begin. A real arm glides there first.")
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
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="Default: the arm file's.")] = None,
    port: PortOption = None,
    clock: ClockOption = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the run as MCAP.")] = None,
    view: Annotated[
        bool, typer.Option("--view", help="Open the mirror. With no motion, steer the arm from it.")
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Render a .gif or .mp4; needs no display.")
    ] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a controller on the arm: in simulation, on an emulated bus, or for real."""
    from armbridge.cli.running.driving import Driving
    from armbridge.cli.running.live import is_interactive, live_view, switches_for
    from armbridge.cli.running.summary import show_checks, show_summary, summarise
    from armbridge.config.load import load_arm
    from armbridge.config.runnable import runnable
    from armbridge.errors import Fault
    from armbridge.runtime.backends import choose_clock
    from armbridge.runtime.controllers import make_controller
    from armbridge.runtime.motions import check_run
    from armbridge.runtime.settings import parse_settings
    from armbridge.workflows.bench.monitor import RunMonitor
    from armbridge.workflows.bench.script import judge, read_script
    from armbridge.workflows.session import Session
    from armbridge_urdf.errors import InputError

    written = load_arm(arm) if rate is None else load_arm(arm).changed(rate=rate)
    loaded = runnable(written)
    name = controller or _usual_controller(loaded, motion)
    chosen = parse_settings(settings or [], loaded)
    law = make_controller(name, loaded, chosen)
    if test and (to or motion or seconds is not None):
        raise InputError("--test brings its own moves; leave out --to, --motion and --seconds")
    steps = read_script(test, loaded, name) if test else []
    if port and backend != "hardware" and not is_interactive():
        raise InputError(
            f"--port {port} is for a real bus, but the backend is {backend}; add --backend hardware"
        )
    real = choose_clock(backend, clock or ("real" if view else None)).real
    clock = "real" if real else "stepped"  # for every backend that a key switches to, too
    live = is_interactive() and not as_json
    if seconds is None and to is None and motion in (None, "hold"):
        seconds = inf if (live and real) or view else _HOLD_SECONDS
    check_run(loaded, seconds, to, motion)

    monitor, fault, window, driving = RunMonitor(loaded), None, None, None
    interrupted = False
    try:
        with ExitStack() as stack:
            if view:
                from armbridge.view.window import Window

                window = Window(loaded, steer=to is None and motion is None and not test)
                stack.callback(window.close)
            sinks: list[Sink] = [monitor, *([window] if window else [])]
            if video:
                from armbridge.view.video import Video

                sinks.append(film := Video(video, loaded, overwrite=force))
                stack.enter_context(filming(film))
            switches = switches_for(loaded, port) if live and real and not test else ""
            pressed = stack.enter_context(live_view(loaded, monitor, switches)) if live else None
            bridge = Session(written, backend, log=log, port=port, start=start, clock=clock, overwrite=force)
            stack.enter_context(bridge)
            for sink in sinks:
                bridge.attach(sink)
            driving = Driving(bridge, name, chosen, law, window, not real)
            driving.pressed = driving.pressed if pressed is None else pressed
            if steps:
                driving.run_steps(steps)
            else:
                driving.drive(seconds, to, motion)
    except Fault as error:
        fault = error
    except KeyboardInterrupt:
        interrupted = True

    summary = summarise(loaded, monitor, kicked=motion == "kick" and fault is None and not interrupted)
    finished = monitor.runs[: driving.finished_steps if driving else 0]
    checks = list(judge(steps, finished, loaded.description.independent))
    passed = fault is None and not interrupted and all(check.passed for check in checks)
    if as_json:
        trouble = fault and {"cause": fault.cause, "joint": fault.joint, "message": str(fault)}
        emit_json({"ok": passed, **summary, "fault": trouble, "checks": checks, "log": log})
    else:
        show_checks(checks) if test else show_summary(summary)
        for where, outcome in monitor.outcomes.items():
            is_told = where == monitor.backend and (interrupted or hasattr(fault, "__notes__"))
            if where != "sim" and not is_told:
                say(f"The {'arm' if where == monitor.backend else f'arm on {where}'} was {outcome}.")
        for path in filter(None, (log, video) if monitor.ticks else ()):
            say(f"Wrote {path}")
    if fault or interrupted:
        raise fault or KeyboardInterrupt
    if not passed:
        raise typer.Exit(1)


def _usual_controller(arm: "Arm", motion: str | None) -> str:
    """A drive's own stiff loop biases the efforts that it reports, so a motion for fitting avoids it."""
    from armbridge.hardware.wiring import takes_torque

    if not takes_torque(arm):
        return "impedance"
    return {"kick": "gravity", "excite": "computed-torque"}.get(motion or "", "impedance")
