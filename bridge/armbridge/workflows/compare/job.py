"""`compare`, from files to a result."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.logs.foreign.mapping import Episodes, Overrides
from armbridge.outputs import refuse_overwrite, write_text
from armbridge.workflows.compare import compare as scoring
from armbridge.workflows.compare.mends import mended_file
from armbridge.workflows.compare.report import report as comparison_page
from armbridge.workflows.compare.text import comparison_text
from armbridge.workflows.compare.tolerance import Tolerance
from armbridge.workflows.results import Result
from armbridge.workflows.sources import Reading, Source, logs_in
from armbridge_controllers.progress import ShowProgress, unshown
from armbridge_urdf.errors import InputError


def compare(
    log: Source | Iterable[Source],
    arm: str | Path | Arm | None = None,
    *,
    report: str | Path | None = None,
    out: str | Path | None = None,
    tolerance: float | str | Iterable[float | str] = (),
    horizon: float = 0.1,
    start: float | None = None,
    end: float | None = None,
    mapping: Overrides | None = None,
    episode: Episodes | None = None,
    overwrite: bool = False,
    charts: bool = True,
    progress: ShowProgress = unshown,
) -> Result:
    """Compare a log with the arm's model, and name the likely causes of the difference.

    The keywords are the command's options. Without `charts` it is a little quicker, and its report has none.
    """
    written = [tolerance] if isinstance(tolerance, int | float | str) else tolerance
    bounds = [Tolerance.parse(str(each)) for each in written]
    report, out = (None if each is None else Path(each).expanduser() for each in (report, out))
    if out and arm is None:
        raise InputError(f"--out {out}: name the arm to correct with --arm")
    for path, suffix in ((report, ".html"), (out, ".toml")):
        if path:
            refuse_overwrite(path, overwrite, suffix=suffix)
    sources, is_one = logs_in(log)
    if not is_one:
        raise InputError(f"{log}: holds several logs; name one of them")
    reading, given = Reading(mapping, episode, start, end), None if arm is None else load_arm(arm)
    with progress("Comparing") as shown:
        pieces = reading.pieces(sources[0], given, scoring.PIECE_ROWS, shown)
        comparison = scoring.compare(pieces, horizon=horizon, start=start or 0.0, traces=charts)
    breaches = [sentence for bound in bounds for sentence in bound.breaches(comparison)]
    fields = comparison.as_json() | {"over_tolerance": breaches}
    result = Result(fields, comparison_text(comparison), partial(comparison_page, comparison, breaches))
    if report:
        write_text(report, result.html(), force=overwrite)
    if out:
        write_text(out, mended_file(comparison.arm, comparison.mends, out.parent), force=overwrite)
    return result
