"""An identification as one HTML page."""

from collections.abc import Iterator

import numpy as np

from armbridge.workflows.identify.result import Identification
from armbridge.workflows.reports.charts import Series, time_chart
from armbridge.workflows.reports.page import Html, bullets, card, page, pairs, paragraph, section, table
from armbridge_controllers.estimation.servo.fit import ServoFit

_MOST_LOGS_DRAWN = 3
_OF_TORQUES = (
    "Errors are RMS. The uncertainty is one standard deviation of the fitted torque over the arm's whole "
    "range, so it also covers poses that the logs never reached."
)
_OF_POSITIONS = "Errors are RMS, of positions predicted from the targets and the first position alone."


def report(found: Identification) -> str:
    blocks = [card("Verdict", paragraph(found.verdict), tone="warn" if found.warnings else "good")]
    if found.warnings:
        blocks.append(card("Warnings", bullets(found.warnings), tone="warn"))
    of_servos = isinstance(found.fit, ServoFit)
    title, signal = ("Position", "position") if of_servos else ("Torque", "effort")
    meaning = paragraph(_OF_POSITIONS if of_servos else _OF_TORQUES)
    blocks.append(section(f"{title} error on data that was not fitted", table(*found.error_table()), meaning))
    blocks.append(section("Fitted values", *_values(found)))
    names = [found.validation] if found.validation else found.logs
    errors_before = np.nan_to_num(found.fit.before.joints)
    worst_first = sorted(enumerate(found.arm.description.independent), key=lambda x: -errors_before[x[0]])
    for name, trace in list(zip(names, found.fit.traces, strict=False))[:_MOST_LOGS_DRAWN]:
        charts = []
        for j, joint in worst_first:
            t, measured, before, after = trace.t, trace.measured[:, j], trace.before[:, j], trace.after[:, j]
            if np.isfinite(measured).any():
                efforts = [Series("measured", t, measured), Series("fitted", t, after, "yellow")]
                errors = [
                    Series("before", t, measured - before, "grey"),
                    Series("fitted", t, measured - after, "red"),
                ]
                errors = [each for each in errors if np.isfinite(each.y).any()]
                curves = time_chart(f"{joint.name}: {signal}", efforts, found.unit(joint), axis=name)
                residuals = time_chart(f"{joint.name}: residual", errors, found.unit(joint), axis=name)
                charts.append((curves, residuals))
        blocks.append(section(f"Held-out prediction: {name}", pairs(charts)))
    filters = ", ".join(f"{cutoff:.3g}" for cutoff in found.fit.cutoffs)
    filtered = [f"The logs were filtered at {filters} Hz."] if filters else []
    blocks.append(section("Notes", bullets([*filtered, *found.notes])))
    return page(f"Identification of {found.arm.name}", ", ".join(found.logs), *blocks)


def _values(found: Identification) -> Iterator[Html]:
    for headers, rows in found.value_tables():
        yield table(headers, rows)
    yield from map(paragraph, found.settings())
    meaning = "Values are SI, at the joint, give or take one standard deviation."
    if not isinstance(found.fit, ServoFit):
        meaning += (
            " Motion shows only some sums of the bodies' masses and moments, so one body's mass stays unsure "
            "even where the torque is not."
        )
    yield paragraph(meaning)
