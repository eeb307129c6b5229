"""`armbridge measure`."""

from pathlib import Path
from textwrap import indent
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
from armbridge.cli.output import paragraph, progress, say, table


def command(
    arm: ArmArgument,
    joint: Annotated[str, typer.Option(metavar="NAME", help="The joint to move. The others hold still.")],
    test: Annotated[str, typer.Option(metavar="NAME", help="step, chirp, friction or backlash.")],
    backend: Annotated[str, typer.Option(metavar="NAME", help="sim, emulated or hardware.")] = "sim",
    port: PortOption = None,
    start: Annotated[
        str | None, typer.Option(metavar="POSE", help="Where to measure. A real arm moves there first.")
    ] = None,
    amplitude: Annotated[
        str | None, typer.Option(metavar="SIZE", help="How far each way: 0.05 or 3deg. Default: automatic.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A gain to try: elbow.kp=40.")
    ] = None,
    clock: ClockOption = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the test as MCAP.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with plots.")] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure one joint's step response, bandwidth, friction or backlash."""
    from armbridge.workflows.measure.measure import measure

    refuse_unused_port(port, backend)
    with progress(f"Measuring {joint}"):
        result = measure(
            arm,
            joint,
            test,
            amplitude=amplitude,
            report=report,
            backend=backend,
            port=port,
            clock=clock,
            start=start,
            settings=settings or (),
            log=log,
            force=force,
        )
    if as_json:
        emit_json({"ok": True, **result.as_json(), "log": log, "report": report})
        return
    say(paragraph(f"{result.title}: {result.conditions}.") + "\n")
    table(("figure", "value", "meaning"), result.rows)
    for note in result.notes:
        say("\n" + paragraph(note))
    if result.keys:
        say("\nFor the arm file:\n\n" + indent(result.toml, "    "))
    outcomes = [f"The arm was {each}." for each in result.setup.outcomes[-1:] if backend != "sim"]
    if lines := outcomes + [f"Wrote {path}" for path in (log, report) if path]:
        say("\n" + "\n".join(lines))
