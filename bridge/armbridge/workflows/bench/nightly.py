"""A bench test that nobody watches: judged against a baseline, with a report and JUnit XML to show for it."""

import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isnan
from pathlib import Path
from tempfile import TemporaryDirectory

from armbridge.config.load import load_arm
from armbridge.outputs import refuse_overwrite, refuse_same, write_text
from armbridge.workflows.bench.baseline import WHOLE_ARM, arm_checks, bounded_by
from armbridge.workflows.bench.run import RunOptions, RunResult
from armbridge.workflows.bench.script import Check
from armbridge.workflows.compare.report import report as comparison_page
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.compare.runs.history import History
from armbridge.workflows.compare.runs.reading import Comparer, logbook, runs_from
from armbridge.workflows.compare.runs.report import beside_baseline
from armbridge.workflows.reports.page import Html, card, page, paragraph, section, table
from armbridge.workflows.sources import logs_in
from armbridge_controllers.progress import ShowProgress, unshown
from armbridge_controllers.words import figure
from armbridge_urdf.errors import InputError

_FINISHED = "runs to its end"


def run_test(
    options: RunOptions,
    run: Callable[[RunOptions], RunResult],
    baseline: Sequence[Path] = (),
    report: Path | None = None,
    junit: Path | None = None,
    progress: ShowProgress = unshown,
) -> tuple[RunResult, History | None]:
    """Has `run` do the run. With a baseline, a change in the arm is a failed check too.

    All that can be refused is refused before the bus is opened.
    """
    if options.test is None:
        raise InputError("--baseline, --report and --junit go with --test; for any other run, use `compare`")
    logs = [Path(str(each)) for each in logs_in(baseline)[0]] if baseline else []
    for path, suffix in ((report, ".html"), (junit, ".xml"), (options.log, ".mcap")):
        if path:
            for each in logs:
                refuse_same(path, each, "of the baseline")
            refuse_overwrite(path, options.force, suffix=suffix)
    comparer, comparison, history, trouble = Comparer(load_arm(options.arm)), None, None, ""
    with TemporaryDirectory() as scratch, logbook(comparer) as book:
        log = (options.log or Path(scratch, f"{options.test.stem}.mcap")).expanduser()
        good, (this,) = runs_from(logs, [log]) if options.log else (*runs_from(logs), *runs_from([log]))
        if good:
            with progress("Reading the baseline") as shown:
                book.add_all(good, shown, is_baseline=True)
        result = run(replace(options, log=log, bounding=partial(bounded_by, logs) if logs else None))
        if result.monitor.ticks and not isinstance(result.ended_by, KeyboardInterrupt):
            try:
                with progress("Comparing"):
                    comparison = book.add(this, charts=report is not None)
                    history = book.history() if good else None
            except InputError as error:  # too short to show anything, as after an early fault
                trouble = str(error)
        if history:
            result = replace(result, checks=[*result.checks, *arm_checks(history)])
        if report:
            lead = [*_checks(result), *([paragraph(trouble)] if trouble else [])]
            if history and comparison:
                lead += beside_baseline(history, comparer.over_baseline(history, comparison))
            write_text(report, _page(options.test, result, comparison, lead), force=options.force)
    if junit:
        write_text(junit, _junit(options.test.stem, result, history), force=options.force)
    return result, history


def _page(test: Path, result: RunResult, comparison: Comparison | None, lead: Sequence[Html]) -> str:
    title = f"{result.arm.name}: {test.name}"
    return comparison_page(comparison, lead=lead, title=title) if comparison else page(title, "", *lead)


def _checks(result: RunResult) -> Iterator[Html]:
    failures = [_ending(result)] if result.ended_by else []
    failures += [_described(each) for each in result.checks if not each.passed]
    failed = [k for k, each in enumerate(result.checks) if not each.passed]
    count = f"{len(failed) or 'none'} of {len(result.checks)} checks failed."
    title = f"The test {'passed' if result.passed else 'failed'}: {count}"
    yield card(title, *map(paragraph, failures), tone="good" if result.passed else "bad")
    rows = [
        [
            x.step,
            x.figure,
            x.joint,
            "-" if isnan(x.value) else figure(x.value),
            figure(x.tolerance),
            x.unit,
            "pass" if x.passed else "FAIL",
        ]
        for x in result.checks
    ]
    if rows:
        headers = ["step", "figure", "worst joint", "value", "tolerance", "unit", "result"]
        yield section("Checks", table(headers, rows, failed))


def _junit(name: str, result: RunResult, history: History | None) -> str:
    """One case for each step's figure, under a name that stays the same from night to night, and one more
    for a fault."""
    cases: dict[tuple[str, str], list[Check]] = {}
    for check in result.checks:
        cases.setdefault((check.step, check.figure), []).append(check)
    seconds = f"{result.monitor.ticks / result.arm.rate:.3f}"
    suite = ET.Element("testsuite", name=_printable(name), time=seconds, skipped="0")
    finished = ET.SubElement(suite, "testcase", classname=_printable(name), name=_FINISHED, time=seconds)
    if result.ended_by:
        ET.SubElement(
            finished, "error", message=_printable(_ending(result)), type=type(result.ended_by).__name__
        )
    for (step, what), checks in cases.items():
        case = ET.SubElement(
            suite, "testcase", classname=_printable(name), name=_printable(f"{step}: {what}"), time="0"
        )
        if failed := [_described(each) for each in checks if not each.passed]:
            ET.SubElement(case, "failure", message=_printable(" ".join(failed)), type="tolerance")
        ET.SubElement(case, "system-out").text = _printable(" ".join(map(_described, checks)))
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    suite.attrib |= {key: str(len(suite.findall(path))) for key, path in counts.items()}
    if history:
        told = [history.verdict, *(each.message for each in history.changes)]
        told += [f"{each.key} is {each.after}, and was {each.before}." for each in history.settings]
        ET.SubElement(suite, "system-out").text = "\n".join(map(_printable, told))
    root = ET.Element("testsuites", {key: suite.attrib[key] for key in (*counts, "time")})
    root.append(suite)
    ET.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ET.tostring(root, encoding="unicode")}\n'


def _described(check: Check) -> str:
    what = f"{check.step}: {check.figure}" + ("" if check.joint == WHOLE_ARM else f" at {check.joint}")
    if isnan(check.value):
        return f"{what} was not measured."
    value, tolerance = (f"{figure(x)} {check.unit}".strip() for x in (check.value, check.tolerance))
    return f"{what} is {value}, and the tolerance is {tolerance}."


def _ending(result: RunResult) -> str:
    return str(result.ended_by) or "The test was interrupted."


def _printable(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(each if each.isprintable() else " " for each in text)
