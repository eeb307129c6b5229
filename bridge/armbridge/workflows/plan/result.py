"""A finished plan as figures and as a table."""

import csv
import io
from dataclasses import dataclass

import numpy as np

from armbridge.config.arm import Arm
from armbridge.outputs import column_name
from armbridge.runtime.planning.workspace import Workspace
from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.inverse import point_text
from armbridge_controllers.planning.planner import Plan
from armbridge_controllers.planning.timing import peak_torques
from armbridge_controllers.planning.trajectory import Trajectory, least_time
from armbridge_urdf.errors import InputError

MOST_ROWS = 1_000_000

_HORIZON = 0.3  # m
_MOST_MEASURED = 1000

METHODS = {
    "direct": "the direct line is clear",
    "grid": "found by A* on the collision grid",
    "sampling": "found by sampling (RRT-Connect)",
    "straight": "the tool goes in a straight line",
}


@dataclass(frozen=True, eq=False)
class Summary:
    """`least_duration` is what the velocity and acceleration limits would allow with nothing in the way.

    `closest_bodies` come nearest to their `clearance`, and `closest` is their distance in m; both are None
    if every pair has 0.3 m to spare. The peaks are (n,). `ignored` holds two bodies and the reason.
    The link `tool` ends at `tool_point`.
    """

    duration: float
    least_duration: float
    method: str
    joints: tuple[str, ...]
    start: Array
    goal: Array
    tool: str
    tool_point: Array
    clearance: float
    closest: float | None
    closest_bodies: tuple[str, str] | None
    peak_velocity: Array
    peak_acceleration: Array
    peak_effort: Array
    ignored: list[tuple[str, str, str]]
    unchecked: list[str]
    warnings: list[str]

    @property
    def verdict(self) -> str:
        text = f"{self.duration:.3f} s; {METHODS[self.method]}."
        if self.unchecked:
            text = f"{text[:-1]}, but {len(self.unchecked)} of the links could NOT be checked."
        if self.closest_bodies and self.closest is not None:
            gap = f"{1e3 * self.closest:.1f} mm (clearance {1e3 * self.clearance:.4g} mm)"
            text += f" Closest: {' and '.join(self.closest_bodies)}, {gap}."
        return text

    @property
    def arrival(self) -> str:
        return f"The tool, {self.tool}, ends at {point_text(self.tool_point)} m."

    @property
    def omissions(self) -> list[str]:
        """A sentence for each reason for which pairs were left out."""
        by_reason: dict[str, list[str]] = {}
        for first, second, reason in self.ignored:
            by_reason.setdefault(reason, []).append(f"{first} and {second}")
        return [f"Not checked, {reason}: {'; '.join(pairs)}." for reason, pairs in by_reason.items()]

    def joint_table(self, arm: Arm) -> tuple[list[str], list[list[str]]]:
        limits = arm.limits
        peaks = [self.peak_velocity, self.peak_acceleration, self.peak_effort]
        pairs = list(zip(peaks, (limits.velocity, limits.acceleration, limits.effort), strict=True))
        rows = [
            [
                joint.name,
                *(f"{round(end[i], 4) + 0.0:.4f} {joint.unit}" for end in (self.start, self.goal)),
                *(f"{round(peak[i], 3):.3g} of {limit[i]:.3g}" for peak, limit in pairs),
            ]
            for i, joint in enumerate(arm.description.independent)
        ]
        return ["joint", "start", "goal", "peak velocity", "peak acceleration", "peak effort"], rows


def summarise(workspace: Workspace, plan: Plan) -> Summary:
    arm, collisions, move = workspace.arm, workspace.collisions, plan.move
    times, (velocity, acceleration, _) = sample_times(move, arm.rate), move.peaks()
    close = workspace.space.tightest(move.states(times[:: 1 + len(times) // _MOST_MEASURED])[0], _HORIZON)
    return Summary(
        duration=float(times[-1]),
        least_duration=float(least_time(move.q[0], move.q[-1], arm.limits)),
        method=plan.method,
        joints=arm.joint_names,
        start=move.q[0],
        goal=move.q[-1],
        tool=arm.model.tool,
        tool_point=arm.model.link_pose(move.q[-1])[:3, 3],
        clearance=float(workspace.space.clearances[close[0]]) if close else collisions.scene.clearance,
        closest=close[1] if close else None,
        closest_bodies=workspace.space.pairs[close[0]] if close else None,
        peak_velocity=velocity,
        peak_acceleration=acceleration,
        peak_effort=peak_torques(arm.model, move),
        ignored=[(*pair, reason) for pair, reason in collisions.ignored.items()],
        unchecked=collisions.links.unchecked,
        warnings=[*collisions.warnings, *plan.warnings],
    )


def sample_times(move: Trajectory, rate: float) -> Array:
    """Every tick from 0 to the first at which the move is over; two at least, so that they have a period."""
    ticks = max(int(np.ceil(move.duration * rate)), 1)
    if ticks >= MOST_ROWS:
        raise InputError(
            f"the move takes {move.duration:.4g} s, which is over {MOST_ROWS} rows at {rate:g} Hz; "
            "check the goal and the speed"
        )
    return np.arange(ticks + 1) / rate


def as_csv(arm: Arm, move: Trajectory, feed_forward: bool = False) -> str:
    """Numbers are written in full, since differences of rounded positions would break the limits.

    `feed_forward` adds each joint's acceleration, and the effort that the model expects, friction included.
    """
    times = sample_times(move, arm.rate)
    q, qd, qdd = move.states(times)
    q = np.clip(q, arm.limits.lower, arm.limits.upper)
    q[-1], qd[-1], qdd[-1] = move.q[-1], 0.0, 0.0
    signals = {"position": q, "velocity": qd}
    if feed_forward:
        signals |= {"acceleration": qdd, "effort": arm.model.expected_effort(q, qd, qdd)}
    names = [f"{name}.{signal}" for name in arm.joint_names for signal in signals]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["time", *map(column_name, names)])
    writer.writerows(
        (np.column_stack([times, np.stack([*signals.values()], axis=2).reshape(len(q), -1)]) + 0.0).tolist()
    )
    return text.getvalue()
