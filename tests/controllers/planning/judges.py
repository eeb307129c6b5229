"""Checks on a plan's table that share no code with the planner."""

import io
from itertools import combinations

import numpy as np
import pinocchio as pin

from armbridge.workflows.plan.result import as_csv

CLEARANCE = 0.01
FRONT, BACK = np.radians([0.0, -40.0]), np.radians([0.0, 220.0])
LOWER, UPPER = np.array([0.0, np.radians(-50)]), np.array([0.454, np.radians(240)])
VELOCITY, ACCELERATION, EFFORT = np.array([1.0, 5.0]), np.array([4.0, 20.0]), np.array([200.0, 40.0])

_ARM = 0.3937
_CORNERS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
_TOWER_CENTRE, _TOWER_HALF = np.array([0.0, 0.4825]), np.array([0.0252, 0.4825])
_INTAKE_HALF = np.array([0.381, 0.1335]) / 2
_INTAKE_AXES = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)


def wrist(q):
    """(N, 2): x and z."""
    return np.column_stack([0.0508 + _ARM * np.cos(q[:, 1]), 0.346 + q[:, 0] + _ARM * np.sin(q[:, 1])])


def tower_gap(q):
    """(N,): from the intake to the tower, as two rectangles. 0 if they overlap."""
    centre = wrist(np.atleast_2d(q)) + np.array([-0.09192, 0.09192])
    intake = centre[:, None] + (_CORNERS * _INTAKE_HALF) @ _INTAKE_AXES - _TOWER_CENTRE
    tower = (_TOWER_CENTRE + _CORNERS * _TOWER_HALF - centre[:, None]) @ _INTAKE_AXES.T
    apart, gaps = False, []
    for corners, half in ((intake, _TOWER_HALF), (tower, _INTAKE_HALF)):
        apart |= ((corners.min(axis=1) > half) | (corners.max(axis=1) < -half)).any(axis=1)
        gaps.append(np.linalg.norm(np.maximum(np.abs(corners) - half, 0), axis=2).min(axis=1))
    return np.where(apart, np.minimum(*gaps), 0.0)


def elevator_torques(q, qd, qdd):
    """Lagrange's equations. The intake never turns, so it is a point mass at the wrist."""
    moment, inertia = 1.0 * _ARM / 2 + 2.5 * _ARM, 0.0131 + 1.0 * (_ARM / 2) ** 2 + 2.5 * _ARM**2
    cos, sin, upwards = np.cos(q[:, 1]), np.sin(q[:, 1]), qdd[:, 0] + 9.81
    lift = 5.5 * upwards + moment * (cos * qdd[:, 1] - sin * qd[:, 1] ** 2)
    return np.column_stack([lift, inertia * qdd[:, 1] + moment * cos * upwards])


def free_pose(rng, *, just=False):
    """A pose of the elevator that keeps the clearance; with `just`, by between 0.1 and 100 micrometres."""
    while tower_gap(q := rng.uniform(LOWER, UPPER))[0] < CLEARANCE + 1e-4:
        pass
    if not just:
        return q
    while tower_gap(inside := rng.uniform(LOWER, UPPER))[0] > 0:
        pass
    wanted = CLEARANCE + 10 ** rng.uniform(-7, -4)
    for _ in range(40):
        middle = (q + inside) / 2
        q, inside = (middle, inside) if tower_gap(middle)[0] >= wanted else (q, middle)
    return q


def read_table(text):
    rows = np.loadtxt(io.StringIO(text), delimiter=",", skiprows=1)
    return rows[:, 0], rows[:, 1::2], rows[:, 2::2]


def table_of(arm, move):
    return read_table(as_csv(arm, move))


def between(q, parts):
    """The rows, and poses on the lines between them."""
    steps = np.linspace(0, len(q) - 1, parts * (len(q) - 1) + 1)
    return np.column_stack([np.interp(steps, np.arange(len(q)), column) for column in q.T])


def assert_smooth(t, q, qd, velocity, acceleration):
    """Returns the accelerations, by differences, of all rows but the ends."""
    dt = t[1] - t[0]
    assert np.allclose(np.diff(t), dt, atol=1e-12)
    qdd = np.diff(q, 2, axis=0) / dt**2
    assert (np.abs(qd) <= velocity * (1 + 1e-9)).all()
    assert (np.abs(np.diff(q, axis=0)) / dt <= velocity * (1 + 1e-9)).all()
    assert (np.abs(qdd) <= acceleration * (1 + 1e-8)).all()
    assert (np.abs(np.diff(qd, axis=0)) / dt <= acceleration * (1 + 1e-8)).all()
    assert (np.abs(np.diff(q, axis=0) / dt - (qd[1:] + qd[:-1]) / 2) <= acceleration * dt / 2).all()
    return qdd


def assert_ends(q, qd, start, goal):
    assert (q[0] == start).all() and (q[-1] == goal).all()
    assert not qd[0].any() and not qd[-1].any()


def assert_elevator_safe(t, q, qd, effort=EFFORT):
    qdd = assert_smooth(t, q, qd, VELOCITY, ACCELERATION)
    assert (q >= LOWER - 1e-12).all() and (q <= UPPER + 1e-12).all()
    assert (np.abs(elevator_torques(q[1:-1], qd[1:-1], qdd)) <= effort).all()
    assert tower_gap(between(q, 4)).min() >= CLEARANCE


class Oracle:
    """Any arm whose joints have limits, as Pinocchio and its collision library see it."""

    def __init__(self, arm):
        import coal

        self.arm, path = arm, str(arm.urdf_path)
        self.model = pin.buildModelFromUrdf(path)
        folders = [str(arm.urdf_path.parent)]
        self.geometry = pin.buildGeomFromUrdf(self.model, path, pin.COLLISION, package_dirs=folders)
        self.links = [self.model.frames[each.parentFrame].name for each in self.geometry.geometryObjects]
        solids = [(name, each.box, each.xyz, each.rpy) for name, each in arm.file.scene.obstacles.items()]
        if arm.file.scene.floor is not None:
            solids.append(("floor", (5, 5, 1), (0, 0, arm.file.scene.floor - 0.5), (0, 0, 0)))
        for name, size, centre, rpy in solids:
            placement = pin.SE3(pin.rpy.rpyToMatrix(*rpy), np.array(centre, dtype=float))
            self.geometry.addGeometryObject(pin.GeometryObject(name, 0, 0, placement, coal.Box(*size)))
            self.links.append(name)

    def collides(self, q, ignored):
        """Whether any two bodies that can move against each other touch at poses (N, n), `ignored` aside."""
        self.geometry.removeAllCollisionPairs()
        ignored, joints = (
            {frozenset(pair) for pair in ignored},
            [each.parentJoint for each in self.geometry.geometryObjects],
        )
        for i, j in combinations(range(len(joints)), 2):
            if joints[i] != joints[j] and frozenset((self.links[i], self.links[j])) not in ignored:
                self.geometry.addCollisionPair(pin.CollisionPair(i, j))
        data, placed = self.model.createData(), self.geometry.createData()
        return any(pin.computeCollisions(self.model, data, self.geometry, placed, pose, True) for pose in q)

    def gaps(self, q, pairs):
        """(N, P) for poses (N, n) and pairs of names."""
        self.geometry.removeAllCollisionPairs()
        owners = []
        for column, (first, second) in enumerate(pairs):
            for i in np.flatnonzero(np.array(self.links) == first):
                for j in np.flatnonzero(np.array(self.links) == second):
                    self.geometry.addCollisionPair(pin.CollisionPair(int(i), int(j)))
                    owners.append(column)
        data, placed = self.model.createData(), self.geometry.createData()
        gaps = np.full((len(q), len(pairs)), np.inf)
        for row, pose in zip(gaps, q, strict=True):
            pin.computeDistances(self.model, data, self.geometry, placed, pose)
            np.minimum.at(row, owners, [each.min_distance for each in placed.distanceResults])
        return gaps
