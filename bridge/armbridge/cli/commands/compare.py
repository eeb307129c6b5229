"""`armbridge compare`."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.options import (
    ArmOption,
    EpisodeOption,
    ForceOption,
    FromOption,
    JsonOption,
    MapOption,
    ToOption,
)
from armbridge.cli.output import progress, say, show, warn


def command(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...",
            help="An armbridge log, a table, a LeRobot dataset or a ROS recording. Several, or a folder of "
            "them, are set side by side, to find what changed and when.",
            show_default=False,
        ),
    ],
    arm: ArmOption = None,
    baseline: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="LOG", help="Say what differs from this good run, or folder of them. May be repeated."
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a self-contained HTML page.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Write the arm file of --arm with the findings' edits made."),
    ] = None,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUE",
            help="Exit with 1 if a joint's RMS position error (0.01, 0.5deg, 2mm) or torque residual "
            "(0.2Nm) is over this. May be repeated.",
        ),
    ] = None,
    horizon: Annotated[float, typer.Option(metavar="SECONDS", help="How far ahead to predict.")] = 0.1,
    start: FromOption = None,
    end: ToOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Compare a log with the arm's model, and name the likely causes of the difference."""
    from armbridge.workflows.compare.job import compare
    from armbridge.workflows.results import text_of

    result = compare(
        logs[0] if len(logs) == 1 else logs,
        arm,
        baseline=baseline or None,
        report=report,
        out=out,
        tolerance=tolerance or (),
        horizon=horizon,
        start=start,
        end=end,
        mapping=mapping,
        episode=episode,
        overwrite=force,
        charts=report is not None,
        progress=progress,
    )
    if as_json:
        emit_json(result)
    else:
        show(text_of(result))
        edits = sum(bool(each.edit) for each in result.get("findings", ()))
        if out:
            say(f"\nWrote {out}, with the edits of {edits} of {len(result.findings)} findings.")
        elif edits:
            say(f"\nTo have these edits made for you, add {'' if arm else '--arm ARM '}--out FILE.toml.")
        if report:
            say(f"\nWrote {report}")
    for sentence in result.over_tolerance:
        warn(sentence)
    if result.over_tolerance:
        raise typer.Exit(1)
