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
    MapOption,
    ToOption,
)
from armbridge.cli.output import progress, say, warn
from armbridge_urdf.errors import InputError


def command(
    log: Annotated[
        Path, typer.Argument(metavar="LOG|ARM", help="Any log, or an arm for MJCF.", show_default=False)
    ],
    out: Annotated[
        Path, typer.Argument(metavar="FILE", help="A .csv or .parquet file, or .xml.", show_default=False)
    ],
    arm: ArmOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    start: FromOption = None,
    end: ToOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a log as a CSV or Parquet table, in SI units and joint space; or an arm as MJCF, for MuJoCo."""
    if out.suffix.lower() in (".xml", ".mjcf"):
        if arm or mapping or (episode, start, end) != (None, None, None):
            raise InputError(f"{out}: MJCF is written from the arm alone: armbridge export ARM {out}")
        _export_arm(log, out.expanduser(), force, as_json)
        return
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


def _export_arm(arm: Path, out: Path, force: bool, as_json: bool) -> None:
    from armbridge.config.load import load_arm
    from armbridge.workflows.mjcf import export_mjcf

    done = export_mjcf(load_arm(arm), out, force=force)
    if as_json:
        emit_json(vars(done))
        return
    for note in done.notes:
        warn(f"note: {note}")
    kinds = " and ".join(sorted(set(done.actuators.values())))
    meshes = f", and its meshes in {done.meshes[0].parent}" if done.meshes else ""
    say(f"Wrote {out}, with {kinds} actuators{meshes}")
