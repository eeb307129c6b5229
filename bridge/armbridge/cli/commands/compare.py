"""`armbridge compare`."""

from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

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
from armbridge.cli.output import paragraph, progress, say, table, warn

if TYPE_CHECKING:
    from armbridge.workflows.compare.result import Comparison


def command(
    log: LogArgument,
    arm: ArmOption = None,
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
    from armbridge.logs.read import read_pieces
    from armbridge.outputs import refuse_overwrite, write_text
    from armbridge.workflows.compare.compare import PIECE_ROWS, compare
    from armbridge.workflows.compare.mends import mended_file
    from armbridge.workflows.compare.report import report as as_page
    from armbridge.workflows.compare.tolerance import Tolerance
    from armbridge_urdf.errors import InputError

    bounds = [Tolerance.parse(written) for written in tolerance or []]
    if out and arm is None:
        raise InputError(f"--out {out}: name the arm to correct with --arm")
    for path, suffix in ((report, ".html"), (out, ".toml")):
        if path:
            refuse_overwrite(path, force, suffix=suffix)
    with progress("Comparing") as shown:
        pieces = read_pieces(
            log, arm, mapping=mapping, episode=episode, start=start, end=end, rows=PIECE_ROWS, progress=shown
        )
        comparison = compare(pieces, horizon=horizon, start=start or 0.0, traces=report is not None)
    breaches = [sentence for bound in bounds for sentence in bound.breaches(comparison)]
    if report:
        write_text(report, as_page(comparison, breaches), force=force)
    if out:
        write_text(out, mended_file(comparison.arm, comparison.mends, out.parent), force=force)
    if as_json:
        emit_json(comparison.as_json() | {"over_tolerance": breaches})
    else:
        show(comparison)
        edits = sum(bool(mend.edit) for mend in comparison.mends)
        if out:
            say(f"\nWrote {out}, with the edits of {edits} of {len(comparison.mends)} findings.")
        elif edits:
            say(f"\nTo have these edits made for you, add {'' if arm else '--arm ARM '}--out FILE.toml.")
        if report:
            say(f"\nWrote {report}")
    for sentence in breaches:
        warn(sentence)
    if breaches:
        raise typer.Exit(1)


def show(comparison: "Comparison") -> None:
    """Print the scores, the verdict with each finding and its mend, and what the log cannot show."""
    table(*comparison.joint_table(), title=comparison.summary)
    say(f"\n{paragraph(comparison.verdict)}")
    for number, (finding, mend) in enumerate(
        zip(comparison.findings, comparison.mends, strict=True), start=1
    ):
        say(f"\n{paragraph(f'{finding.cause}: {finding.message}', f'{number:2}. ')}")
        say(paragraph(mend.advice, "    "))
        if mend.edit:
            say(indent(mend.toml, "      "))
    faults = comparison.health.faults if comparison.health else []
    if remarks := [*faults, *comparison.blind_spots, *comparison.notes]:
        say()
    for remark in remarks:
        say(paragraph(remark, "- "))
