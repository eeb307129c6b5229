"""How `replay` and `mirror` show what a log or a run held."""

from math import isnan
from typing import TYPE_CHECKING, Any

from armbridge.cli.output import note, say, table, warn

if TYPE_CHECKING:
    from armbridge.config.arm import Arm
    from armbridge.workflows.replay.summary import Summary

_FIGURES = {
    "last": "last",
    "lowest": "lowest",
    "highest": "highest",
    "tracking": "peak tracking error",
    "peak_effort": "peak effort",
}
_MOST_EVENTS = 20


def describe(summary: "Summary") -> dict[str, Any]:
    """For JSON. Times count from the log's first sample, as `--from` does."""
    joints = {
        name: {key: getattr(summary, key)[index] for key in _FIGURES}
        for index, name in enumerate(summary.arm.joint_names)
    }
    events = [{**event.details, "t": summary.time_of(event), "kind": event.kind} for event in summary.events]
    facts = {"arm": summary.arm.name, "seconds": summary.seconds, "samples": summary.samples}
    return facts | {"joints": joints, "events": events, "notes": summary.notes}


def show_summary(summary: "Summary") -> None:
    facts = describe(summary)
    rate = f", {(summary.samples - 1) / summary.seconds:.0f} a second" if summary.seconds else ""
    keys = [key for key in _FIGURES if not all(map(isnan, getattr(summary, key)))]
    rows = []
    for joint in summary.arm.description.independent:
        figures = facts["joints"][joint.name]
        units = {key: joint.effort_unit if key == "peak_effort" else joint.unit for key in keys}
        rows.append(
            [
                joint.name,
                *("-" if isnan(figures[key]) else f"{figures[key]:z.3f} {units[key]}" for key in keys),
            ]
        )
    title = f"{summary.arm.name}: {summary.seconds:.2f} s, {summary.samples} samples{rate}"
    table(["joint", *map(_FIGURES.__getitem__, keys)], rows, title)
    told = [(event, text) for event in facts["events"] for text in _described(event)]
    for event, text in told[:_MOST_EVENTS]:
        say(f"{event['t']:8.2f} s  {event['kind']}: {text}")
    if len(told) > _MOST_EVENTS:
        say(f"and {len(told) - _MOST_EVENTS} more events, which --json lists")
    note(summary.notes)


def _described(event: dict[str, Any]) -> list[str]:
    if event["kind"] == "push":
        return [f"{event.get('force')} N on {event.get('body')} for {event.get('seconds')} s"]
    return [event[key] for key in ("name", "controller", "outcome", "message") if key in event]


def note_lost_meshes(arm: "Arm", consequence: str) -> None:
    """If the arm is a log's own copy of one that is made of meshes."""
    shapes = (shape for link in arm.source.links.values() for shape in link.visuals + link.collisions)
    if arm.urdf_path is None and any(shape.kind == "mesh" for shape in shapes):
        warn(f"note: a log has none of its arm's meshes, so {consequence}; give the original with --arm")
