"""`armbridge export`."""

from pathlib import Path
from typing import Annotated, Any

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
from armbridge.cli.output import note, progress, say
from armbridge_controllers.words import counted
from armbridge_urdf.errors import InputError


def command(
    log: Annotated[
        Path, typer.Argument(metavar="LOG|ARM", help="Any log, or an arm for MJCF.", show_default=False)
    ],
    out: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A .csv, .parquet or .xml, or a folder.", show_default=False),
    ],
    lerobot: Annotated[
        bool, typer.Option("--lerobot", help="Write a LeRobot dataset, from a log or a folder of them.")
    ] = False,
    task: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the dataset's episodes show.")
    ] = None,
    fps: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="The dataset's. Default: 30.")
    ] = None,
    arm: ArmOption = None,
    mapping: MapOption = None,
    episode: EpisodeOption = None,
    start: FromOption = None,
    end: ToOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a log as a table, in SI units and joint space, or as a LeRobot dataset; or an arm as MJCF."""
    if lerobot:
        reading = {"arm": arm, "mapping": mapping, "episode": episode, "start": start, "end": end}
        _export_dataset(log, out.expanduser(), reading, task or "Teleoperation", fps or 30, force, as_json)
        return
    if task or fps or out.expanduser().is_dir():
        raise InputError(
            f"{out}: a folder, --task and --fps are for a dataset; add --lerobot, or name a file alone"
        )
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
    note(done.notes)
    say(f"Wrote {out}: {done.rows} rows, {len(done.columns)} columns, {done.seconds:.2f} s")


def _export_dataset(
    logs: Path, out: Path, reading: dict[str, Any], task: str, fps: int, force: bool, as_json: bool
) -> None:
    from armbridge.logs.lerobot_export import export_dataset
    from armbridge.logs.read import read_log
    from armbridge.workflows.sources import logs_in

    if out.resolve().is_relative_to(logs.expanduser().resolve()):
        raise InputError(f"{out}: is among the logs that it would be made from; name another folder")
    with progress("Exporting"):
        read = (read_log(each, **reading) if isinstance(each, Path) else each for each in logs_in(logs)[0])
        done = export_dataset(read, out, fps=fps, task=task, overwrite=force)
    if as_json:
        emit_json({"file": out, **vars(done)})
        return
    note(done.notes)
    say(f"Wrote {out}: {counted(done.episodes, 'episode')}, {done.frames} frames at {fps} a second")


def _export_arm(arm: Path, out: Path, force: bool, as_json: bool) -> None:
    from armbridge.config.load import load_arm
    from armbridge.workflows.mjcf import export_mjcf

    done = export_mjcf(load_arm(arm), out, force=force)
    if as_json:
        emit_json(vars(done))
        return
    note(done.notes)
    kinds = " and ".join(sorted(set(done.actuators.values())))
    meshes = f", and its meshes in {done.meshes[0].parent}" if done.meshes else ""
    say(f"Wrote {out}, with {kinds} actuators{meshes}")
