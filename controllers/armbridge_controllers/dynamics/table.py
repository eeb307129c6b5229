"""A model packed into the one array that kernels read, since every further argument costs time.

Row i holds body i and, while i < n, drive i. A body's frame is its link's, turned so that the joint's
axis is z. The constants below are columns; from MATRICES on stand the rows of several (n, n) matrices.
"""

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import attachments, body_inertias
from armbridge_controllers.dynamics.drives import Drives
from armbridge_urdf.description import Description

GRAVITY = 9.81

# The joint's position is MULTIPLIER * q[LEADER] + SHIFT. ROTATION (9) and TRANSLATION (3) place the body
# in its parent at position 0. INERTIA (13) is mass, first moment, and second moments about the origin.
PARENT, SLIDES, LEADER, MULTIPLIER, SHIFT, ROTATION, TRANSLATION, INERTIA = 0, 1, 2, 3, 4, 5, 14, 17
COULOMB, LOAD_FRICTION, ROOT_FRICTION, FRICTION_SPEED, JOINT_COULOMB = range(30, 35)
COUNTERBALANCE, OFFSET, JOINTS, MATRICES = range(35, 39)
# In joint space: rotor inertia, viscous friction, drive speeds from qd, drive loads from joint torques,
# delivered from reported torque, and its inverse.
ARMATURE, DAMPING, COUPLING, LOADING, DELIVERY, REPORTING = range(6)

# What the `torques` kernel is asked for.
INVERSE_DYNAMICS, FRICTION, EFFORT = range(3)


def axis_frames(description: Description) -> Array:
    """(bodies + 1, 4, 4): each body's frame in its link's. The last, index GROUND, is the identity."""
    frames = np.tile(np.eye(4), (len(description.moving) + 1, 1, 1))
    for frame, joint in zip(frames, description.moving, strict=False):
        x = np.cross(np.eye(3)[np.argmin(np.abs(joint.axis))], joint.axis)
        x /= np.linalg.norm(x)
        frame[:3, :3] = np.column_stack([x, np.cross(joint.axis, x), joint.axis])
    return frames


def pack_pose(pose: Array) -> Array:
    """(12,), laid out as from the column ROTATION."""
    return np.concatenate([pose[:3, :3].ravel(), pose[:3, 3]])


def pack_inertia(pseudo: Array) -> Array:
    """(13,), laid out as from the column INERTIA."""
    return np.concatenate([pseudo[3, [3, 0, 1, 2]], pseudo[:3, :3].ravel()])


def pack(description: Description, drives: Drives) -> Array:
    n = len(description.independent)
    coupling, loading = drives.coupling, np.linalg.inv(drives.coupling).T
    matrices = [
        coupling.T * drives.rotor_inertia @ coupling,
        coupling.T * drives.viscous @ coupling + np.diag(drives.joint_viscous),
        coupling,
        loading,
        coupling.T * drives.torque_scale @ loading,
        coupling.T / drives.torque_scale @ loading,
    ]
    table = np.zeros((len(description.moving), MATRICES + len(matrices) * n))
    table[:n, MATRICES:] = np.hstack(matrices)
    table[:n, COULOMB] = drives.coulomb
    table[:n, LOAD_FRICTION] = drives.load_friction
    table[:n, ROOT_FRICTION] = drives.root_friction
    table[:n, FRICTION_SPEED] = drives.friction_speed
    table[:n, JOINT_COULOMB] = drives.joint_coulomb
    table[:n, COUNTERBALANCE] = drives.counterbalance
    table[:n, OFFSET] = coupling.T @ drives.offset
    table[:, JOINTS] = n

    attached, frames, inertias = (
        attachments(description),
        axis_frames(description),
        body_inertias(description),
    )
    for body, (row, joint) in enumerate(zip(table, description.moving, strict=True)):
        parent, mimic = attached[joint.parent], joint.mimic
        row[PARENT] = parent.body
        row[SLIDES] = joint.kind == "prismatic"
        row[LEADER] = description.joint_names.index(mimic.leader if mimic else joint.name)
        row[MULTIPLIER], row[SHIFT] = (mimic.multiplier, mimic.offset) if mimic else (1.0, 0.0)
        row[ROTATION:INERTIA] = pack_pose(frames[parent.body].T @ parent.pose @ joint.origin @ frames[body])
        row[INERTIA:COULOMB] = pack_inertia(frames[body].T @ inertias[body] @ frames[body])
    return table
