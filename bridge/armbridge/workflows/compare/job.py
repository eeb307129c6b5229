"""`compare`, from files to a result."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.logs.foreign.mapping import Episodes, Overrides
from armbridge.logs.log import Log
from armbridge.outputs import refuse_overwrite, refuse_same, write_text
from armbridge.workflows.compare.mends import mended_file
from armbridge.workflows.compare.report import report as comparison_page
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.compare.runs.reading import Comparer, logbook, runs_from
from armbridge.workflows.compare.runs.report import beside_baseline, history_page
from armbridge.workflows.compare.runs.run import Run
from armbridge.workflows.compare.text import comparison_text
from armbridge.workflows.compare.tolerance import Tolerance
from armbridge.workflows.reports.page import Html
from armbridge.workflows.results import Block, Result
from armbridge.workflows.sources import Reading, Source, logs_in
from armbridge_controllers.estimation.scores import check_horizon
from armbridge_controllers.progress import Progress, ShowProgress, unshown
from armbridge_urdf.errors import InputError


def compare(
    log: Source | Iterable[Source],
    arm: str | Path | Arm | None = None,
    *,
    baseline: Source | Iterable[Source] | None = None,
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

    Several logs, or a folder, give a result for each under `runs`, and the `changes` from run to run. With a
    `baseline` of one good run or several, the `changes` are those since then. The other keywords are the
    command's options. Without `charts` it is a little quicker, and its report has no curves.
    """
    check_horizon(horizon)
    written = [tolerance] if isinstance(tolerance, int | float | str) else tolerance
    bounds = [Tolerance.parse(str(each)) for each in written]
    report, out = (None if each is None else Path(each).expanduser() for each in (report, out))
    if out and arm is None:
        raise InputError(f"--out {out}: name the arm to correct with --arm")
    for path, suffix in ((report, ".html"), (out, ".toml")):
        if path:
            refuse_overwrite(path, overwrite, suffix=suffix)
    sources, is_one = logs_in(log)
    if out and not is_one:
        raise InputError(f"--out {out}: the edits come from one log, and {len(sources)} were found; name one")
    good, runs = runs_from(*_apart([] if baseline is None else logs_in(baseline)[0], sources))
    for path in filter(None, (report, out)):
        for run in (each for each in [*good, *runs] if each.path):
            refuse_same(path, Path(run.path or ""), "one of the logs")
    reading = Reading(mapping, episode, start, end)
    comparer = Comparer(None if arm is None else load_arm(arm), reading, horizon, bounds)
    with progress("Comparing") as shown:
        if is_one:
            result, comparison = _one(comparer, runs[0], good, charts, shown)
        else:
            result = _many(comparer, runs, good, charts, shown)
    if report:
        write_text(report, result.html(), force=overwrite)
    if out:
        write_text(out, mended_file(comparison.arm, comparison.mends, out.parent), force=overwrite)
    return result


def _apart(good: list[Path | Log], logs: list[Path | Log]) -> tuple[list[Path | Log], list[Path | Log]]:
    """The baseline and the logs, with no file in both: a run among its own baseline hides its changes."""

    def without(own: list[Path | Log], others: list[Path | Log]) -> list[Path | Log]:
        files = {each.resolve() for each in others if isinstance(each, Path)}
        return [each for each in own if not (isinstance(each, Path) and each.resolve() in files)]

    if rest := without(logs, good):
        return good, rest
    if rest := without(good, logs):
        return rest, logs
    raise InputError(f"--baseline {good[0]}: is also the log to compare; give another run, a good one")


def _one(
    comparer: Comparer, run: Run, good: Sequence[Run], charts: bool, progress: Progress
) -> tuple[Result, Comparison]:
    fields: dict[str, Any] = {}
    text: list[Block] = []
    lead: list[Html] = []
    if good:
        with logbook(comparer) as book:
            book.add_all(good, progress, is_baseline=True)
            comparison, history = book.add(run, charts=charts), book.history()
        fields = history.beside_baseline()
        text, lead = (
            ["", *history.text()],
            beside_baseline(history, comparer.over_baseline(history, comparison)),
        )
    else:
        comparison = comparer(run, charts=charts, progress=progress)
    breaches = [sentence for bound in comparer.bounds for sentence in bound.breaches(comparison)]
    fields = comparison.as_json() | {"over_tolerance": breaches} | fields
    page = partial(comparison_page, comparison, breaches, lead)
    return Result(fields, [*comparison_text(comparison), *text], page), comparison


def _many(
    comparer: Comparer, runs: Sequence[Run], good: Sequence[Run], charts: bool, progress: Progress
) -> Result:
    with logbook(comparer) as book:
        if good:
            book.add_all(good, progress, is_baseline=True)
        book.add_all(runs, progress)
        history = book.history()
    overlay = None
    if charts and (history.found or history.baseline):
        first = history.found[0].point.first if history.found else len(history.series) - 1
        earlier = history.baseline[-1] if history.baseline else history.series[first - 1]
        overlay = comparer.overlay(history, history.series[first], earlier)
    breaches = [f"{run.name}: {each}" for run in history.runs for each in run.fields.over_tolerance]
    if comparer.bounds:
        breaches += [
            f"{run.name}: was left out, so it is not within tolerance." for run, _ in history.skipped
        ]
    fields = history.as_json() | {"over_tolerance": breaches}
    return Result(fields, history.text(), partial(history_page, history, overlay))
