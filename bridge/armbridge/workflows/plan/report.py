"""The page that `plan --report` writes."""

from base64 import b64encode

import numpy as np

from armbridge.runtime.planning.workspace import Workspace
from armbridge.workflows.plan.pictures import Picture, joint_space, plane_of, room
from armbridge.workflows.plan.result import Summary
from armbridge.workflows.reports.charts import Series, time_chart
from armbridge.workflows.reports.page import (
    Html,
    bullets,
    card,
    columns,
    element,
    page,
    paragraph,
    section,
    table,
)
from armbridge_controllers.planning.planner import Plan

_POINTS = 600


def plan_report(workspace: Workspace, plan: Plan, summary: Summary) -> str:
    arm = workspace.arm
    unhindered = f"With nothing in the way, the joints' speeds would allow {summary.least_duration:.3f} s."
    blocks = [
        card(
            summary.verdict,
            paragraph(f"{summary.arrival} {unhindered}"),
            tone="warn" if summary.unchecked else "good",
        )
    ]
    if summary.warnings:
        blocks.append(card("Warnings", bullets(summary.warnings), tone="warn"))
    blocks.append(section("Route", columns(*_pictures(workspace, plan))))
    blocks.append(section("Joints", table(*summary.joint_table(arm)), *_charts(workspace, plan)))
    if summary.omissions:
        blocks.append(section("Pairs left out", bullets(summary.omissions)))
    ends = [", ".join(f"{round(value, 4) + 0.0:g}" for value in end) for end in (summary.start, summary.goal)]
    return page(f"A move for {arm.name}", f"From ({ends[0]}) to ({ends[1]})", *blocks)


def _pictures(workspace: Workspace, plan: Plan) -> list[Html]:
    model, plane, pictures = workspace.arm.model, plane_of(workspace, plan), []
    side = "The bodies at even times."
    if plane and plane.exact:
        note = "The collision grid. A free cell is free throughout, so the move may graze blocked ones."
        pictures.append(_picture("Joint space", note, joint_space(workspace, plan, plane)))
        side += " Where two poses reach a point and one is blocked, the colours mix."
    elif plane:
        note = "The two joints that move most. Any others are as at the nearest point of the move."
        pictures.append(_picture("Joint space", note, joint_space(workspace, plan, plane)))
    pictures.append(
        _picture(f"Side view: the path of {model.tool}", side, room(workspace, plan, plane, (0, 2)))
    )
    if np.ptp(model.link_pose(plan.move.q)[:, 1, 3]) > 0.001:
        pictures.append(
            _picture("From above", "The bodies at even times.", room(workspace, plan, plane, (0, 1)))
        )
    return pictures


def _picture(title: str, note: str, picture: Picture) -> Html:
    image = element("img", src=f"data:image/png;base64,{b64encode(picture.png).decode()}", alt=title)
    labelled = element(
        "div", element("span", picture.up), image, element("span", picture.across), class_="picture"
    )
    return element("figure", element("figcaption", element("b", title), note), labelled)


def _charts(workspace: Workspace, plan: Plan) -> list[Html]:
    arm, t = workspace.arm, np.linspace(0.0, plan.move.duration, _POINTS)
    q, qd, qdd = plan.move.states(t)
    effort, rows = arm.model.expected_effort(q, qd, qdd), []

    def chart(title: str, values: np.ndarray, unit: str, limit: float) -> Html:
        near = [sign * limit for sign in (1, -1) if (sign * values).max() > limit / 2]
        lines = [Series("limit", t[[0, -1]], np.full(2, each), "grey", dashed=True) for each in near]
        return time_chart(title, [Series("planned", t, values), *lines], unit)

    for i, joint in enumerate(arm.description.independent):
        rows.append(
            columns(
                chart(f"{joint.name}: position", q[:, i], joint.unit, np.inf),
                chart(f"{joint.name}: velocity", qd[:, i], f"{joint.unit}/s", arm.limits.velocity[i]),
                chart(f"{joint.name}: effort", effort[:, i], joint.effort_unit, arm.limits.effort[i]),
            )
        )
    return rows
