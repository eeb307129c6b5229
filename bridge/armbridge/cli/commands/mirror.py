"""`armbridge mirror`."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.log_summary import describe, show_summary
from armbridge.cli.options import ArmArgument, ClockOption, ForceOption, JsonOption, PortOption
from armbridge.cli.output import say
from armbridge.cli.web import WebOption, WebPortOption, web_options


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
    view: Annotated[
        bool | None, typer.Option(help="Open the window. Default: unless there is a page.")
    ] = None,
    web: WebOption = False,
    web_port: WebPortOption = None,
    clock: ClockOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Show the measured arm in a window and the terminal. Only reads are sent, so move it by hand."""
    from armbridge.cli.running.live import is_interactive, live_view
    from armbridge.workflows.bench.mirror import mirror

    operator = live_view if is_interactive() and not as_json else None
    summary = mirror(
        arm,
        backend,
        port=port,
        log=log,
        seconds=seconds,
        view=not web if view is None else view,
        web=web_options(web, web_port),
        clock=clock,
        force=force,
        operator=operator,
    )
    if as_json:
        emit_json(describe(summary) | {"log": log})
        return
    show_summary(summary)
    if log:
        say(f"Wrote {log}")
