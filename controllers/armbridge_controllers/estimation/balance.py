"""The torque balance that scoring, diagnosis and identification all rest on. For each drive,

    torque_scale (effort - offset) = links + rotor_inertia acceleration + friction

with friction as `Drives` gives it. The links' part is linear in their inertial parameters (`regressor`).
Given the load on the gears and friction's width, the rest is linear in DRIVE_TERMS (`drive_columns`).
See Khalil and Dombre, Modeling, Identification and Control of Robots (2002), chapter 12.
"""

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.asking import asking_for
from armbridge_controllers.dynamics.drives import FRICTION_TERMS, Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import Conditioned

# The fields of `Drives` that add a torque. All but the offset are never negative.
NON_NEGATIVE_TERMS = ("rotor_inertia", *FRICTION_TERMS)
DRIVE_TERMS = (*NON_NEGATIVE_TERMS, "offset")

# The values of friction_speed that are tried, as shares of a drive's RMS speed.
WIDTHS = np.array([0.0, *np.geomspace(0.008, 0.5, 13)])

# Any drive's effort is taken to be enough for this speed, and for this acceleration of its own rotor.
BRISK_SPEED, BRISK_ACCELERATION = {"rad": 1.0, "m": 0.1}, {"rad": 10.0, "m": 1.0}

# When a held command takes effect is known to about this share of a tick. Through the gains of a drive's own
# loop that looks like viscous friction and rotor inertia, which must be this many times as much to count.
HOLD_TIMING, CLEAR_OF_DOUBT = 0.25, 2.0

# What friction may hold, as a share of its torque, in a joint that never moves enough to show it.
UNSEEN_FRICTION = 0.1

# The step of a finite difference in a position, rad or m.
NUDGE = 1e-5

# A sharp reversal falls between two samples. Blurred by this share of a step's change, it keeps its time.
_BLUR = 0.4


def direction(rows: Array, qd: Array, qdd: Array, widths: Array, still: Mask, step: Array | float) -> Array:
    """(..., len(rows)): `tanh(v / widths)` for the speeds `v = rows @ qd`, sampled `step` seconds apart.

    It is 0 where every joint that makes up the speed stands `still`.
    """
    blur = _BLUR * step * np.abs(qdd @ rows.T)
    turning = ~still @ (rows.T != 0)
    return np.asarray(np.tanh(qd @ rows.T / (np.hypot(widths, blur) + 1e-12)) * turning)


def sliding(coupling: Array, qd: Array, qdd: Array, widths: Array, still: Mask, step: Array | float) -> Array:
    """(..., n, 3): the sharp parts of friction, which must be filtered as the effort was.

    They are each drive's direction, that times the root of its speed, and each joint's direction.
    """
    drives = direction(coupling, qd, qdd, widths, still, step)
    eye = np.eye(len(coupling))
    joints = drives if (coupling == eye).all() else direction(eye, qd, qdd, widths, still, step)
    return np.stack([drives, drives * np.sqrt(np.abs(qd @ coupling.T)), joints], axis=-1)


def drive_columns(coupling: Array, qd: Array, qdd: Array, load: Array, slides: Array) -> dict[str, Array]:
    """For each of DRIVE_TERMS, (..., n): the torque that a unit of it takes.

    That is a torque on the drive or, for the terms named so, on the joint. `load` is the rigid-body torque
    on each drive, and `slides` is from `sliding`.
    """
    drives, roots, joints = np.moveaxis(slides, -1, 0)
    return {
        "rotor_inertia": qdd @ coupling.T,
        "coulomb": drives,
        "viscous": qd @ coupling.T,
        "load_friction": drives * np.abs(load),
        "root_friction": roots,
        "joint_coulomb": joints,
        "joint_viscous": qd,
        "offset": np.ones_like(qd),
    }


def drive_loads(drives: Drives, rigid: Array, qdd: Array) -> Array:
    """(..., n): the torque through each drive's gears, from the inverse dynamics, rotors included."""
    return np.asarray(
        rigid @ np.linalg.inv(drives.coupling) - drives.rotor_inertia * (qdd @ drives.coupling.T)
    )


def on_drives(coupling: Array, name: str) -> Array:
    """(n, n): the torque on each drive (row) from a unit of each of a term's columns."""
    return np.asarray(np.linalg.inv(coupling).T if name.startswith("joint_") else np.eye(len(coupling)))


def friction(drives: Drives, columns: dict[str, Array]) -> Array:
    """(..., n): the joint torques that overcome the friction of these drives."""
    on_each = sum(
        getattr(drives, name) * columns[name] @ on_drives(drives.coupling, name).T for name in FRICTION_TERMS
    )
    return np.asarray(on_each @ drives.coupling)


def torque_gradient(model: Model, q: Array, qd: Array, qdd: Array) -> Array:
    """(K, n, n): how each rigid-body torque (row) changes with each position, mostly by gravity."""
    nudged = [model.inverse_dynamics(q + NUDGE * unit, qd, qdd) for unit in np.eye(model.n)]
    return np.asarray((np.stack(nudged, axis=-1) - model.inverse_dynamics(q, qd, qdd)[..., None]) / NUDGE)


def stiction(drives: Drives, load: Array) -> Array:
    """(..., n): the most that friction holds, either way, in a joint at rest under this rigid-body torque."""
    return np.asarray(drives.coulomb + drives.joint_coulomb + drives.load_friction * np.abs(load))


def expected_efforts(model: Model, signals: Conditioned) -> Array:
    """(M, n): what the drives should report, filtered as the logged effort was.

    In a joint at rest, friction takes whatever value within its range fits the log best.
    """
    drives, states = model.drives, (signals.q, signals.qd, signals.qdd)
    rigid, to_ask = model.inverse_dynamics(*states), asking_for(drives)
    excess, bound = (
        np.nan_to_num(drives.torque_scale * (signals.effort - to_ask(rigid))),
        stiction(drives, rigid),
    )
    needed = np.where(signals.still, excess.clip(-bound, bound), model.friction_torques(*states))
    return to_ask(rigid + signals.smooth(needed))
