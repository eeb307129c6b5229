"""A series of runs in a report: what changed first, then the table, the trends, and two runs overlaid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armbridge.workflows.compare.runs.history import FRICTION, SCORES, History
from armbridge.workflows.compare.runs.run import Run
from armbridge.workflows.compare.runs.wording import joint_of, named, unit_of
from armbridge.workflows.compare.traces import Traces
from armbridge.workflows.reports.charts import Series, time_chart
from armbridge.workflows.reports.page import Html, bullets, card, columns, page, paragraph, section, table
from armbridge.workflows.results import Table
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.changes.detection import FALSE_ALARMS, Trend
from armbridge_controllers.words import counted

_METHOD = (
    f"The chance of a false alarm on a healthy arm is about {100 * FALSE_ALARMS:g} %. The residual and the "
    "errors are RMS. They depend on the motion, so they are shown and not judged."
)


@dataclass(frozen=True, eq=False)
class Overlay:
    """The curves of a `run`, and those of an earlier one, which are drawn under them."""

    run: Run
    traces: Traces
    earlier: Run
    earlier_traces: Traces

    def under(self, name: str, j: int, label: str = "baseline") -> list[Series]:
        """The earlier run's curve, moved in time so that their motions begin together."""
        began = self.run.began, self.earlier.began
        shift = 0.0 if began[0] is None or began[1] is None else began[0] - began[1]
        return [replace(x, x=x.x + shift) for x in self.earlier_traces.series(name, j, label, "yellow")]


def history_page(history: History, overlay: Overlay | None) -> str:
    blocks = [*_what_changed(history), section("Runs", _table(history.run_table()), paragraph(FRICTION))]
    blocks.append(_figures(history))
    charts = list(_trend_charts(history, None))
    charts_of_arm = [section("The whole arm", columns(*charts))] if charts else []
    of_joints = [
        section(joint.name, columns(*charts))
        for j, joint in history.joints
        if (charts := [*_trend_charts(history, joint.name), *_score_charts(history, j)])
    ]
    is_whole_arm = history.changes and history.changes[0].joint is None
    blocks += [*charts_of_arm, *of_joints] if is_whole_arm else [*of_joints, *charts_of_arm]
    blocks += _overlaid(history, overlay) if overlay else ()
    verdicts = bullets(f"Run {history.numbers[x]}, {x.name}: {x.fields.verdict}" for x in history.runs)
    days = f", {history.runs[0].day} to {history.runs[-1].day}" if all(x.date for x in history.runs) else ""
    subtitle = counted(len(history.runs), "run") + days
    return page(
        f"{history.arm.name}: run by run", subtitle, *blocks, section("Each against the model", verdicts)
    )


def beside_baseline(history: History, overlay: Overlay | None) -> list[Html]:
    """The blocks that a baseline adds to one run's report."""
    return [*_what_changed(history), _figures(history), *(_overlaid(history, overlay) if overlay else ())]


def _what_changed(history: History) -> Iterator[Html]:
    """In the arm, and in the settings."""
    messages = [paragraph(each.message) for each in history.changes]
    yield card(history.verdict, *messages, tone="bad" if messages else "good" if history.trends else "warn")
    if history.notes:
        yield bullets(history.notes)
    if history.settings:
        yield section("Settings that differ", _table(history.settings_table()))


def _figures(history: History) -> Html:
    title = "Beside the baseline" if history.baseline else "Each joint's trend"
    return section(title, _table(history.trend_table()), paragraph(_METHOD))


def _overlaid(history: History, overlay: Overlay) -> Iterator[Html]:
    """A section for each joint that was logged."""
    is_baseline = overlay.earlier in history.baseline
    earlier = "baseline" if is_baseline else f"run {history.numbers[overlay.earlier]}"
    later = "this run" if history.is_one else f"run {history.numbers[overlay.run]}"
    for j, joint in history.joints:
        curves = [
            ("Angle" if joint.unit == "rad" else "Position", "q", joint.unit),
            ("Off its target", "tracking", joint.unit),
            ("Torque" if joint.unit == "rad" else "Force", "effort", joint.effort_unit),
            ("Residual", "residual", joint.effort_unit),
        ]
        charts = [
            time_chart(title, [*overlay.under(name, j, earlier), *own], unit)
            for title, name, unit in curves
            if (own := overlay.traces.series(name, j, later, "blue"))
        ]
        if charts and joint.name not in overlay.run.fields.held_at_zero:
            yield section(f"{joint.name}: {later} over {'the ' * is_baseline}{earlier}", columns(*charts))


def _trend_charts(history: History, joint: str | None) -> Iterator[Html]:
    """Of friction, the payload and the delay, and first of whatever changed."""
    changed = [each.quantity for each in history.found]
    for trend in sorted(history.trends, key=lambda each: each.quantity not in changed):
        quantity = trend.quantity
        is_usual = quantity.cause == "friction" or (quantity.cause in ("payload", "delay") and joint is None)
        if joint_of(history.arm, quantity) == joint and (is_usual or quantity in changed):
            yield _trend_chart(history, trend)


def _trend_chart(history: History, trend: Trend) -> Html:
    is_absolute = trend.quantity.cause in ("friction", "sign")
    origin = 0.0 if is_absolute else trend.fitted[0]
    title = named(history.arm, trend.quantity).removeprefix("the ")
    title = title[0].upper() + title[1:] + ("" if is_absolute else ", from the start")
    series = [
        _line(history, "fitted", trend.fitted - origin),
        _line(history, "each run", trend.values - origin),
    ]
    return _by_run(
        title, [replace(series[0], colour="yellow"), series[1]], unit_of(history.arm, trend.quantity)
    )


def _score_charts(history: History, j: int) -> Iterator[Html]:
    for name, words in SCORES.items():
        if np.isfinite(values := history.scores(name, j)).sum() > 1:
            yield _by_run(
                words.capitalize(), [_line(history, "each run", values)], history.score_unit(name, j)
            )


def _line(history: History, label: str, values: Array) -> Series:
    """Through the runs that show it. The last run of a baseline is number 0."""
    numbers = [
        history.numbers.get(run, k + 1 - len(history.baseline)) for k, run in enumerate(history.series)
    ]
    known = np.isfinite(values)
    return Series(label, np.array(numbers, dtype=float)[known], values[known])


def _by_run(title: str, series: list[Series], unit: str) -> Html:
    return time_chart(title, series, unit, axis="runs", x_label="run")


def _table(made: Table) -> Html:
    return table(made.headers, made.rows)
