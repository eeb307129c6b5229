"""`armbridge identify`."""

from pathlib import Path
from typing import Annotated

import typer

from armbridge.cli.json_output import emit_json
from armbridge.cli.log_summary import note_lost_meshes
from armbridge.cli.options import (
    ArmOption,
    EpisodeOption,
    ForceOption,
    FromOption,
    JsonOption,
    MapOption,
    ToOption,
)
from armbridge.cli.output import paragraph, progress, say, show, warn


def command(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...",
            help="Logs, tables or ROS recordings of one arm, or a folder of them.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for arm.toml, its URDF and report.html.")
    ],
    arm: ArmOption = None,
    validate: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Score on this log, which is not fitted or trimmed.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="payload|friction", help="Change only this, and leave the links alone. May be repeated."
        ),
    ] = None,
    loaded: Annotated[
        Path | None,
        typer.Option(
            metavar="LOG", help="A further log, with --mass added to the payload; it shows torque scales."
        ),
    ] = None,
    mass: Annotated[float | None, typer.Option(metavar="KG", help="The mass added for --loaded.")] = None,
    start: FromOption = None,
    end: ToOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    as_json: JsonOption = False,
    force: ForceOption = False,
) -> None:
    """Fit an arm's inertias, friction and drives to logs, and write the corrected files."""
    from armbridge.workflows.identify.job import identify
    from armbridge.workflows.results import text_of

    result = identify(
        logs,
        arm,
        out=out,
        validate=validate,
        only=only or (),
        loaded=loaded,
        mass=mass,
        start=start,
        end=end,
        mapping=mapping,
        episode=episode,
        overwrite=force,
        progress=progress,
    )
    if as_json:
        emit_json(result)
    else:
        show(text_of(result))
        say(f"\nWrote {', '.join(result.files.values())}")
    note_lost_meshes(result.fitted_arm, "none were copied")
    for sentence in result.warnings:
        warn(paragraph(sentence, "Warning: "))
