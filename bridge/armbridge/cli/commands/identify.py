"""`armbridge identify`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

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
from armbridge.cli.output import paragraph, progress, say, table, warn
from armbridge_urdf.errors import InputError, refuse_unknown

if TYPE_CHECKING:
    from armbridge.workflows.identify.result import Identification


def command(
    logs: Annotated[
        list[Path],
        typer.Argument(
            metavar="LOG...", help="Logs, CSV tables or ROS recordings of one arm.", show_default=False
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
    from armbridge.logs.read import read_log
    from armbridge.workflows.identify.files import output_paths, write
    from armbridge.workflows.identify.identify import identify
    from armbridge_controllers.estimation.fitting.fit import Only

    refuse_unknown("part", only or (), get_args(Only), "--only")
    if (loaded is None) != (mass is None) or (mass is not None and not 0 < mass < float("inf")):
        raise InputError("--loaded LOG and --mass KG go together, and the mass must be above 0")
    if loaded and only:
        raise InputError("--loaded fits torque scales, which --only leaves alone; give one or the other")
    with progress("Reading") as report:
        trimmed = partial(read_log, mapping=mapping, episode=episode, start=start, end=end, progress=report)
        first = trimmed(logs[0], arm)
        output_paths(first.arm, out, force=force)
        read = [first, *(trimmed(path, first.arm) for path in [*logs[1:], *([loaded] if loaded else [])])]
        validation = read_log(validate, first.arm, mapping=mapping, progress=report) if validate else None
    masses = [0.0] * len(logs) + ([mass] if mass else [])
    with progress("Fitting") as report:
        found = identify(
            read,
            validation=validation,
            only=cast(list[Only], only or []),
            masses=masses,
            progress=report,
        )
    paths = write(found, out, force=force)
    if as_json:
        emit_json(found.as_json() | {"files": paths})
    else:
        show(found)
        say(f"\nWrote {', '.join(map(str, paths.values()))}")
    note_lost_meshes(first.arm, "none were copied")
    for sentence in found.warnings:
        warn(paragraph(sentence, "Warning: "))


def show(found: "Identification") -> None:
    """Print the held-out errors, the fitted values and what was left out."""
    table(*found.error_table(), title=paragraph(found.verdict))
    for headers, rows in found.value_tables():
        say()
        table(headers, rows)
    if remarks := [*found.settings(), *found.notes]:
        say()
    for remark in remarks:
        say(paragraph(remark, "- "))
