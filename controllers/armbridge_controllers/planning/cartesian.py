"""Moves that take the tool along a straight line, turning it evenly on the way."""

import numpy as np
from scipy.spatial.transform import Rotation

from armbridge_controllers.arrays import Array
from armbridge_controllers.kinematics.inverse import InverseKinematics, point_text, target_of
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.planning.kernels.proof import TOLERANCE
from armbridge_controllers.planning.path_timing import timed
from armbridge_controllers.planning.planner import JointPlanner, Plan
from armbridge_controllers.planning.timing import MOST_LOAD, holding_loads
from armbridge_controllers.planning.trajectory import Trajectory
from armbridge_urdf.errors import InputError

MOST_DEVIATION = 0.001  # m from the line

_STEP, _TURN = 0.004, 0.02  # m and rad between the poses that are solved for
_STEPS = 20, 2000
_JOINT_STEP = 0.04  # rad or m; a longer step is halved, and one that stays so is a jump
_SHORTEST = 1e-7  # of the line
_MOST_POSES = 10_000
_CHECKS_A_PIECE = 4
_CHECKED_DEVIATION = 0.9 * MOST_DEVIATION  # the rest covers the instants between those checked
_FULL_POSE = 6  # joints with which the tool can be turned freely


def plan_straight(planner: JointPlanner, start: Array, goal: ToolPose | Array) -> Plan:
    """To a place for the tool, or to a pose (n,). InputError names the place where the line cannot be kept.

    An arm of under six joints that cannot turn the tool evenly keeps to the line alone, and arrives as asked.
    """
    model, limits = planner.model, planner.limits
    solver = planner.inverse_kinematics()
    if isinstance(goal, ToolPose):
        target, end, solved = target_of(goal), None, solver.nearest(goal, start)
    else:
        frame, end, solved = model.link_pose(goal), goal, goal
        target = np.concatenate([frame[:3, 3], frame[:3, :3].ravel()])
    planner, warnings = planner.allowing_close_links(start, solved)
    planner.check(start, "the start")
    line = _Line(planner, solver, start, target[:3])
    try:
        path = line.followed(target[3:], end)
    except InputError:
        if len(target) == 3 or solver.used.sum() >= _FULL_POSE:
            raise
        path = line.followed(target[:0], solved)
    line.check(path)
    if (move := timed(model, limits, path)) is None:
        heaviest = path[holding_loads(model, limits, path).max(axis=1).argmax()]
        raise line.refusal(heaviest, "the motors have too little torque left to move the arm")
    line.prove(move)
    return Plan(move, "straight", path, tuple(warnings))


class _Line:
    def __init__(self, planner: JointPlanner, solver: InverseKinematics, start: Array, point: Array) -> None:
        self._planner, self._solver, self._start = planner, solver, start
        frame = planner.model.link_pose(start)
        self._origin, self._rotation, self._way = frame[:3, 3], frame[:3, :3], point - frame[:3, 3]
        self._length = float(np.linalg.norm(self._way))

    def followed(self, rotation: Array, end: Array | None) -> Array:
        """Poses (N, n) along the line, turning to `rotation` (9,) if it is not empty, and ending at `end`."""
        turn = np.zeros(3)
        if len(rotation):
            turn = Rotation.from_matrix(rotation.reshape(3, 3) @ self._rotation.T).as_rotvec()
        longest = 1 / np.clip(max(self._length / _STEP, np.linalg.norm(turn) / _TURN), *_STEPS)
        path, done, step = [self._start], 0.0, longest
        while done < 1:
            share, q = 1.0 if done + 1.2 * step > 1 else done + step, path[-1]
            target = self._origin + share * self._way
            if len(rotation):
                target = np.append(target, Rotation.from_rotvec(share * turn).as_matrix() @ self._rotation)
            near = q if end is None else q + (end - q) * ((share - done) / (1 - done))
            found = end if end is not None and share == 1 else self._solver.following(target, near)
            if found is not None and np.abs(found - q).max() <= _JOINT_STEP:
                path.append(found)
                done, step = share, min(1.5 * step, longest)
            elif (step := step / 2) < _SHORTEST or len(path) > _MOST_POSES:
                raise self.refusal(q, self._obstruction(q, found, share == 1 and end is not None))
        return np.array(path)

    def check(self, path: Array) -> None:
        planner = self._planner
        bad = ~planner.space.is_free(path)
        bad |= holding_loads(planner.model, planner.limits, path).max(axis=1) > MOST_LOAD
        if bad.any():
            planner.check(q := path[bad.argmax()], f"the straight line {self._place(q)}")

    def prove(self, move: Trajectory) -> None:
        space, count = self._planner.space, _CHECKS_A_PIECE * len(move.times)
        q = move.positions(np.linspace(0.0, move.duration, count))
        offsets = self._planner.model.link_pose(q)[:, :3, 3] - self._origin
        deviations = np.linalg.norm(offsets - self._shares(offsets)[:, None] * self._way, axis=1)
        if deviations.max() > _CHECKED_DEVIATION:
            raise self.refusal(q[deviations.argmax()], f"it would stray by {1e3 * deviations.max():.2g} mm")
        if not space.move_is_clear(move):
            spare = space.spare(q, 0.1)
            row, pair = np.unravel_index(spare.argmin(), spare.shape)
            raise self.refusal(q[row], f"{' and '.join(space.pairs[pair])} come too close")

    def refusal(self, q: Array, why: str) -> InputError:
        return InputError(
            f"{self._planner.model.tool} cannot keep to the straight line {self._place(q)}: {why}.\n"
            "Split the move, start from another pose, or let it take a curve."
        )

    def _shares(self, offsets: Array) -> Array:
        return np.asarray(np.clip(offsets @ self._way / max(self._length, TOLERANCE) ** 2, 0.0, 1.0))

    def _place(self, q: Array) -> str:
        point = self._planner.model.link_pose(q)[:3, 3]
        along = 1e3 * self._length * float(self._shares(point - self._origin))
        return f"at {point_text(point)}, after {along:.0f} of {1e3 * self._length:.0f} mm"

    def _obstruction(self, q: Array, found: Array | None, arriving: bool) -> str:
        limits, names = self._planner.limits, np.array(self._planner.model.joint_names)
        stopped = self._solver.used & (np.minimum(q - limits.lower, limits.upper - q) < 1e-3)
        if stopped.any() and not arriving:
            return f"{' and '.join(names[stopped])} would pass a limit"
        if found is None:
            return "the line leaves the arm's reach"
        jump = f"{names[np.abs(found - q).argmax()]} would have to jump"
        return (
            f"it arrives in another posture, and {jump}"
            if arriving
            else f"the arm is at a singularity, and {jump}"
        )
