"""`armbridge export`."""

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
    LogArgument,
    MapOption,
    ToOption,
)
from armbridge.cli.output import progress, say, warn


def command(
    log: LogArgument,
    out: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .parquet file.", show_default=False)],
    arm: ArmOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    start: FromOption = None,
    end: ToOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a log as a CSV or Parquet table, in SI units and joint space."""
    from functools import partial

    from armbridge.logs.export import export
    from armbridge.logs.read import read_pieces

    pieces = partial(
        read_pieces, log, arm, mapping=mapping, episode=episode, start=start, end=end, rows=50_000
    )
    with progress("Exporting") as report:
        done = export(pieces, out.expanduser(), overwrite=force, progress=report)
    if as_json:
        emit_json({"file": out, **vars(done)})
        return
    for note in done.notes:
        warn(f"note: {note}")
    say(f"Wrote {out}: {done.rows} rows, {len(done.columns)} columns, {done.seconds:.2f} s")
