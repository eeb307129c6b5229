"""`armbridge mirror`."""

from collections.abc import Sized
from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.log_summary import describe, show_summary
from armbridge.cli.options import ArmArgument, ClockOption, ForceOption, JsonOption, PortOption
from armbridge.cli.output import say, warn
from armbridge_urdf.errors import InputError


def command(
    arm: ArmArgument,
    backend: Annotated[str, typer.Option(metavar="hardware|emulated", help="Where the arm is.")] = "hardware",
    port: PortOption = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record the motion, to replay it later.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Default: until the window is closed, or Ctrl-C.")
    ] = None,
    view: Annotated[bool, typer.Option(help="Open the window.")] = True,
    clock: ClockOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show the measured arm in a window and the terminal. Only reads are sent, so move it by hand."""
    from contextlib import ExitStack, suppress

    from armbridge.cli.running.live import is_interactive, live_view
    from armbridge.view.window import has_display
    from armbridge.workflows.bench.monitor import RunMonitor
    from armbridge.workflows.replay.summary import Summariser
    from armbridge.workflows.session import Session

    if backend not in ("hardware", "emulated"):
        raise InputError(f"--backend {backend}: a mirror reads a bus, so give hardware or emulated")
    if view and not has_display():
        if log is None:
            raise InputError(
                "there is no display for the mirror (DISPLAY is not set); "
                "record with --log FILE, or only read with --no-view"
            )
        warn("There is no display, so there is no window; recording all the same.")
        view = False
    if clock == "stepped" and seconds is None:
        raise InputError("on a stepped clock the mirror would never end; give --seconds")
    with Session(arm, backend, port=port, log=log, clock=clock, view=view, overwrite=force) as bridge:
        bridge.attach(summariser := Summariser(bridge.arm))
        if seconds is None:
            ways = "Close the window or press" if view else "Press"
            warn(f"Mirroring {bridge.arm.name}. {ways} Ctrl-C to stop.")
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            pressed: Sized = ()
            if is_interactive() and not as_json:
                bridge.attach(monitor := RunMonitor(bridge.arm))
                pressed = stack.enter_context(live_view(bridge.arm, monitor))
            bridge.watch(seconds, until=lambda: len(pressed) > 0)
    summary = summariser.summary
    if as_json:
        emit_json(describe(summary) | {"log": log})
        return
    show_summary(summary)
    if log:
        say(f"Wrote {log}")
