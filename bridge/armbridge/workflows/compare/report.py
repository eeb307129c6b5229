"""A comparison as one HTML page: the verdict first, then the curves behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from armbridge.config.arm import Arm
from armbridge.workflows.compare.health import LoopHealth
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.compare.traces import Traces
from armbridge.workflows.reports.charts import Colour, Series, path_chart, time_chart
from armbridge.workflows.reports.page import (
    Html,
    Tone,
    bullets,
    card,
    code,
    columns,
    page,
    paragraph,
    section,
    table,
)
from armbridge_controllers.words import figure
from armbridge_urdf.description import Joint


def report(
    comparison: Comparison, breaches: Sequence[str] = (), lead: Sequence[Html] = (), title: str = ""
) -> str:
    """The page, with the blocks of `lead` first. It has charts if the comparison was made with traces."""
    blocks = [*lead, *_verdict(comparison, breaches), _scores(comparison), *_caveats(comparison)]
    if traces := comparison.traces:
        suspects = [*(each.joint for each in comparison.findings), *comparison.unexplained]
        for j, joint in at_fault_first(comparison.arm, suspects):
            if joint.name not in comparison.held_at_zero:
                blocks.append(
                    section(joint.name, columns(*_joint_charts(traces, j, joint, comparison.horizon)))
                )
        blocks += _hand(comparison, traces)
        if comparison.health:
            blocks.append(_loop(comparison.health, traces))
    return page(title or f"{comparison.arm.name}: predicted against measured", comparison.summary, *blocks)


def at_fault_first(arm: Arm, suspects: Sequence[str | None]) -> list[tuple[int, Joint]]:
    """The joints with their indices: the `suspects` in their order, and then the rest."""
    order = [*suspects, *arm.joint_names]
    return sorted(enumerate(arm.description.independent), key=lambda each: order.index(each[1].name))


def _verdict(comparison: Comparison, breaches: Sequence[str]) -> Iterator[Html]:
    tone: Tone = "good" if comparison.as_predicted else "warn"
    trouble = [*breaches, *(comparison.health.faults if comparison.health else [])]
    yield card(
        comparison.verdict, *map(paragraph, trouble), tone="bad" if comparison.findings or trouble else tone
    )
    cards = []
    for number, (finding, mend) in enumerate(
        zip(comparison.findings, comparison.mends, strict=True), start=1
    ):
        title = f"{number}. {finding.cause.replace('_', ' ').capitalize()}"
        title += f" at {finding.joint}" if finding.joint else ""
        edit = [code(mend.toml)] if mend.edit else []
        cards.append(card(title, paragraph(finding.message), paragraph(mend.advice), *edit, tone="warn"))
    if cards:
        yield columns(*cards)


def _scores(comparison: Comparison) -> Html:
    meaning = "Values are RMS, except the worst error. "
    if comparison.has_torque:
        meaning += (
            "The residual is the measured effort minus the model's, both filtered at "
            f"{figure(comparison.cutoff)} Hz. "
        )
    meaning += (
        f"The error is the measured position minus the one predicted {comparison.horizon:g} s before. "
        "Grey bands in the charts were not scored."
    )
    return section("Scores", table(*comparison.joint_table()), paragraph(meaning))


def _caveats(comparison: Comparison) -> Iterator[Html]:
    if comparison.blind_spots:
        yield section("What this log cannot show", bullets(comparison.blind_spots))
    if comparison.notes:
        yield section("Notes", bullets(comparison.notes))


def _joint_charts(traces: Traces, j: int, joint: Joint, horizon: float) -> Iterator[Html]:
    position = [
        *traces.series("target", j, "target", "grey", dashed=True),
        *traces.series("predicted", j, "predicted", "yellow"),
        *traces.series("q", j, "measured", "blue"),
    ]
    effort = traces.series("effort", j, "measured", "blue")
    # The yellow band is drawn for a measurement to lie in.
    model: tuple[str, Colour] = ("model", "yellow") if effort else ("model; none was measured", "grey")
    error = [
        replace(each, y=1e3 * each.y) for each in traces.series("error", j, "measured less predicted", "red")
    ]
    charts = [
        ("Angle" if joint.unit == "rad" else "Position", position, joint.unit),
        (f"Error after {horizon:g} s", error, f"m{joint.unit}"),
        (
            "Torque" if joint.unit == "rad" else "Force",
            [*traces.series("expected", j, *model), *effort],
            joint.effort_unit,
        ),
        ("Residual", traces.series("residual", j, "measured less model", "red"), joint.effort_unit),
    ]
    for title, series, unit in charts:
        if series:
            yield time_chart(title, series, unit, shaded=traces.left_out)


def _hand(comparison: Comparison, traces: Traces) -> Iterator[Html]:
    if traces.hand is None:
        return
    measured, predicted = traces.hand
    views = []
    for title, across, up in (("From the side", 0, 2), ("From the front", 1, 2), ("From above", 0, 1)):
        series = [
            Series("predicted", predicted[:, across], predicted[:, up], "yellow"),
            Series("measured", measured[:, across], measured[:, up], "blue"),
        ]
        views.append(path_chart(title, series, f"{'xyz'[across]} (m)", f"{'xyz'[up]} (m)"))
    meaning = (
        f"Where {comparison.arm.model.tool} was, and where it was predicted to be {comparison.horizon:g} s "
        "before, for up to a minute of motion."
    )
    yield section("The hand's path", paragraph(meaning), columns(*views))


def _loop(health: LoopHealth, traces: Traces) -> Html:
    headers = ["backend", "ticks", "missed", "worst lateness", "bus errors", "faults"]
    lateness = f"{figure(1e3 * health.worst_lateness)} ms"
    row = [
        ", ".join(health.backends),
        f"{health.ticks:,}",
        health.missed_ticks,
        lateness,
        health.bus_errors,
        len(health.faults),
    ]
    charts = [
        time_chart(title, series, unit)
        for title, series, unit in (
            ("Time between ticks", traces.series("period", 0, "", "blue"), "ms"),
            ("Lateness", traces.series("late", 0, "", "blue"), "ms"),
            ("Bus errors so far", traces.series("bus_errors", 0, "", "red"), "count"),
        )
        if series
    ]
    return section("Loop timing and bus health", table(headers, [row]), columns(*charts))
