"""Torque as a linear function of the bodies' inertial parameters (see `inertia` for their order).

`regressor(...) @ parameters(model)` is the inverse dynamics without rotor inertia and counterbalance.
See Atkeson, An and Hollerbach, Estimation of inertial parameters of manipulator loads and links (1986).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.batches import as_states, over_states
from armbridge_controllers.dynamics.bodies import GROUND, attachments, body_inertias
from armbridge_controllers.dynamics.inertia import parameters_of, pseudo_inertia_of
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.table import axis_frames, pack_inertia
from armbridge_urdf.errors import refuse_unknown


def parameters(model: Model) -> Array:
    """(10 B,): ten for the child link of each of the B moving joints, with the links fixed to it."""
    return parameters_of(body_inertias(model.description)).ravel()


def regressor(
    model: Model, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike, links: Sequence[str] | None = None
) -> Array:
    """(n, 10 B), or (N, n, 10 B) for a batch.

    With `links`, the columns are instead ten for each of those, in its own frame. The first four of
    the tool's give the torques of a payload.
    """
    from armbridge_controllers.dynamics.kernels.states import regressors

    description = model.description
    attached, frames = attachments(description), axis_frames(description)
    refuse_unknown("link", links or (), attached)
    basis = []
    for link in [joint.child for joint in description.moving] if links is None else links:
        on = attached[link]
        # A link on the ground needs no torque, like no inertia at all on the first body.
        body, pose = (0, np.zeros((4, 4))) if on.body == GROUND else (on.body, frames[on.body].T @ on.pose)
        basis += [[body, *pack_inertia(unit)] for unit in pose @ pseudo_inertia_of(np.eye(10)) @ pose.T]
    kernel = partial(regressors(), model.table, np.array(basis).reshape(-1, 14))
    states = as_states(model.joint_names, q=q, qd=qd, qdd=qdd)
    return over_states(kernel, model.joint_names, states, (model.n, len(basis)))
