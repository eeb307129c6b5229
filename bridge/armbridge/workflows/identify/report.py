"""An identification as one HTML page."""

from collections.abc import Iterator

import numpy as np

from armbridge.workflows.identify.result import Identification
from armbridge.workflows.reports.charts import Series, time_chart
from armbridge.workflows.reports.page import Html, bullets, card, page, pairs, paragraph, section, table

_MOST_LOGS_DRAWN = 3


def report(found: Identification) -> str:
    blocks = [card("Verdict", paragraph(found.verdict), tone="warn" if found.warnings else "good")]
    if found.warnings:
        blocks.append(card("Warnings", bullets(found.warnings), tone="warn"))
    blocks.append(
        section(
            "Torque error on data that was not fitted",
            table(*found.error_table()),
            paragraph(
                "Errors are RMS. The uncertainty is one standard deviation of the fitted torque over the "
                "arm's whole range, so it also covers poses that the logs never reached."
            ),
        )
    )
    blocks.append(section("Fitted values", *_values(found)))
    names = [found.validation] if found.validation else found.logs
    for name, trace in list(zip(names, found.fit.traces, strict=True))[:_MOST_LOGS_DRAWN]:
        charts = []
        for j, joint in enumerate(found.arm.description.independent):
            t, measured, before, after = trace.t, trace.measured[:, j], trace.before[:, j], trace.after[:, j]
            if np.isfinite(measured).any():
                efforts = [Series("measured", t, measured), Series("fitted", t, after, "yellow")]
                errors = [
                    Series("before", t, measured - before, "grey"),
                    Series("fitted", t, measured - after, "red"),
                ]
                effort = time_chart(f"{joint.name}: effort", efforts, joint.effort_unit)
                charts.append((effort, time_chart(f"{joint.name}: residual", errors, joint.effort_unit)))
        blocks.append(section(f"Held-out prediction: {name}", pairs(charts)))
    filters = ", ".join(f"{cutoff:.3g}" for cutoff in found.fit.cutoffs)
    blocks.append(section("Notes", bullets([f"The logs were filtered at {filters} Hz.", *found.notes])))
    return page(f"Identification of {found.arm.name}", ", ".join(found.logs), *blocks)


def _values(found: Identification) -> Iterator[Html]:
    for headers, rows in (found.drive_table(), found.mass_table()):
        if rows:
            yield table(headers, rows)
    yield from map(paragraph, found.settings())
    yield paragraph(
        "Values are SI, at the joint, give or take one standard deviation. Motion shows only some sums of "
        "the bodies' masses and moments, so one body's mass stays unsure even where the torque is not."
    )
