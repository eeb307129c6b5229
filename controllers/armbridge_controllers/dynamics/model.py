"""An arm's kinematics and dynamics."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import empty
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.batches import as_numbers, as_states, over_states, require_finite
from armbridge_controllers.dynamics.bodies import attachments, default_tool
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.table import (
    EFFORT,
    FRICTION,
    INVERSE_DYNAMICS,
    axis_frames,
    pack,
    pack_pose,
)
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_urdf.description import Description
from armbridge_urdf.errors import InputError, unknown

if TYPE_CHECKING:
    from armbridge_controllers.kinematics.inverse import InverseKinematics

# Kernels keep a few (n, n) matrices on the stack.
MOST_JOINTS = 64
_DIFFERENCE = 1e-5  # rad or m, and the same per second


class Model:
    """`M(q) qdd + h(q, qd) = tau` for the independent joints of a description, in SI units.

    Methods take one state (n,) or a batch (N, n), and a batch adds a first axis to the result. A wrong
    shape or a value that is not finite raises InputError. Threads may share a model. It never changes, but
    that `Bridge.set_payload` changes the bridge's own.
    """

    def __init__(
        self,
        description: Description,
        drives: Drives | None = None,
        *,
        tool: str | None = None,
        travel: tuple[Array, Array] | None = None,
    ):
        """`travel` is the lower and upper position limits, where they are not the description's."""
        if not isinstance(description, Description):
            raise InputError(f"a Model is not made directly; use load_model({description!r})")
        self.description = description
        self.joint_names = description.joint_names
        self.n = len(self.joint_names)
        if not 0 < self.n <= MOST_JOINTS:
            raise InputError(
                f"{description.name} has {self.n} joints that move; 1 to {MOST_JOINTS} can be used"
            )
        self.drives = Drives.from_urdf(description) if drives is None else drives
        self.drives.check(self.joint_names)
        self.tool = default_tool(description) if tool is None else tool
        self._link(self.tool)
        self.table = pack(description, self.drives)
        self._rest = np.zeros(self.n)
        self._travel = travel

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Model, tool=self.tool, travel=self._travel), (self.description, self.drives)

    def __repr__(self) -> str:
        return f"<Model of {self.description.name}: {', '.join(self.joint_names)}>"

    def gravity_torques(self, q: ArrayLike) -> Array:
        """g(q), which holds the arm still, less any counterbalance. Friction is left out."""
        return self._torques(INVERSE_DYNAMICS, q, self._rest, self._rest)

    def bias_torques(self, q: ArrayLike, qd: ArrayLike) -> Array:
        """h = C(q, qd) qd + g(q). Friction is left out."""
        return self._torques(INVERSE_DYNAMICS, q, qd, self._rest)

    def inverse_dynamics(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        """M qdd + h. Rotor inertia counts; friction does not."""
        return self._torques(INVERSE_DYNAMICS, q, qd, qdd)

    def friction_torques(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike | None = None) -> Array:
        """What must be added to overcome friction; 0 at rest. q and qdd set the load on the gears."""
        return self._torques(FRICTION, q, qd, self._rest if qdd is None else qdd)

    def expected_effort(self, q: ArrayLike, qd: ArrayLike, qdd: ArrayLike) -> Array:
        """What the drives should report: `(M qdd + h + friction) / torque_scale + offset`."""
        return self._torques(EFFORT, q, qd, qdd)

    def mass_matrix(self, q: ArrayLike) -> Array:
        """M(q), (n, n), with rotor inertia."""
        kernel = partial(self._kernels.mass_matrices(), self.table)
        return over_states(kernel, self.joint_names, as_states(self.joint_names, q=q), (self.n, self.n))

    def forward_dynamics(self, q: ArrayLike, qd: ArrayLike, tau: ArrayLike) -> Array:
        """M^-1 (tau - h). Friction is left out. A singular M raises InputError."""
        states = as_states(self.joint_names, q=q, qd=qd, tau=tau)
        matrices = self.mass_matrix(states["q"])
        sides = states["tau"] - self.bias_torques(states["q"], states["qd"])
        qdd = empty(sides.shape)
        if not self._kernels.solutions()(self.table, matrices.ravel(), sides.ravel(), qdd.reshape(-1)):
            require_finite(self.joint_names, states)
            require_inertia(self, states["q"])
            raise InputError("tau is too large for a finite result")
        return qdd

    def linearize(
        self, q: ArrayLike, qd: ArrayLike | None = None, tau: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """A (2n, 2n) and B (2n, n): the derivatives of (qd, qdd) by (q, qd) and by tau, at one state.

        By default the arm is at rest, and held against gravity. Friction is left out.
        They come from central differences, and are good to about seven digits.
        """
        states = as_states(self.joint_names, q=q, qd=self._rest if qd is None else qd)
        tau = self.gravity_torques(q) if tau is None else tau
        if any(np.shape(each) != (self.n,) for each in (*states.values(), tau)):
            raise InputError(f"linearize takes one state, with {self.n} values in each of q, qd and tau")
        qdd, n = self.forward_dynamics(states["q"], states["qd"], tau), self.n
        steps = _DIFFERENCE * np.vstack([np.eye(2 * n), -np.eye(2 * n)])
        torques = self.inverse_dynamics(
            states["q"] + steps[:, :n], states["qd"] + steps[:, n:], np.tile(qdd, (4 * n, 1))
        )
        mobility = np.linalg.inv(self.mass_matrix(states["q"]))
        slopes = -mobility @ (torques[: 2 * n] - torques[2 * n :]).T / (2 * _DIFFERENCE)
        return np.vstack([np.eye(n, 2 * n, n), slopes]), np.vstack([np.zeros((n, n)), mobility])

    def link_pose(self, q: ArrayLike, link: str | None = None) -> Array:
        """(4, 4): the frame of a link, by default the tool, in the world."""
        return self._frames(q, link, False, (4, 4))

    def jacobian(self, q: ArrayLike, link: str | None = None) -> Array:
        """(6, n): from qd to the velocity of a link's origin, then its angular velocity, in world axes."""
        return self._frames(q, link, True, (6, self.n))

    def inverse_kinematics(self, tool_pose: ToolPose, near: ArrayLike | None = None) -> Array:
        """The pose (n,) within the limits, and nearest `near` (zero unless given), that puts the tool there.

        Raises InputError, with the distance missed, if there is none. Collisions are not looked at.
        """
        if not isinstance(tool_pose, ToolPose):
            raise InputError(f"the target is {tool_pose!r:.60}; give a ToolPose(xyz, rpy)")
        start = self._rest if near is None else np.ascontiguousarray(as_numbers("near", near))
        if start.shape != (self.n,):
            raise InputError(
                f"near has shape {start.shape}; give ({self.n},), for {', '.join(self.joint_names)}"
            )
        if not start.dot(start) < np.inf:
            require_finite(self.joint_names, {"near": start})
        return self._inverse.nearest(tool_pose, start)

    @cached_property
    def _inverse(self) -> "InverseKinematics":
        from armbridge_controllers.kinematics.inverse import InverseKinematics

        written = np.array([(joint.lower, joint.upper) for joint in self.description.independent]).T
        return InverseKinematics(self.description, self.table, self.tool, *(self._travel or written))

    @cached_property
    def _kernels(self) -> ModuleType:
        return import_module("armbridge_controllers.dynamics.kernels.states")

    @cached_property
    def _torque_kernel(self) -> Callable[..., bool]:
        kernel: Callable[..., bool] = self._kernels.torques()
        return kernel

    @cached_property
    def _links(self) -> dict[str, Array]:
        """Each link as the `frames` kernel takes it."""
        frames = axis_frames(self.description)
        return {
            link: np.array([[on.body, *pack_pose(frames[on.body].T @ on.pose)]])
            for link, on in attachments(self.description).items()
        }

    def _link(self, link: str) -> Array:
        if link not in self._links:
            raise InputError(unknown("link", link, self._links))
        return self._links[link]

    def _frames(self, q: ArrayLike, link: str | None, differentiate: bool, shape: tuple[int, int]) -> Array:
        row = self._link(self.tool if link is None else link)
        kernel = partial(self._kernels.frames(), self.table, row, differentiate)
        return over_states(kernel, self.joint_names, as_states(self.joint_names, q=q), shape)

    def _torques(self, what: int, q: Any, qd: Any, qdd: Any) -> Array:
        # One state of floats goes straight to the kernel, whose checks cost nothing. Whatever it or
        # numba refuses takes the longer way, which converts it or says what is wrong.
        kernel, out = self._torque_kernel, empty(self.n)
        try:
            if q.ndim == 1 and kernel(self.table, what, q, qd, qdd, out):
                return out
        except Exception:
            pass
        states = as_states(self.joint_names, q=q, qd=qd, qdd=qdd)
        return over_states(partial(kernel, self.table, what), self.joint_names, states, (self.n,))


def require_inertia(model: Model, q: ArrayLike) -> None:
    """Raises InputError, naming the joint, if M is singular at any of these poses."""
    values, vectors = np.linalg.eigh(model.mass_matrix(q).reshape(-1, model.n, model.n))
    sizes = np.abs(values)
    if len(weak := np.argwhere(sizes <= 1e-14 * sizes.sum(axis=1, keepdims=True))):
        state, mode = weak[0]
        joint = model.joint_names[np.argmax(np.abs(vectors[state, :, mode]))]
        raise InputError(
            f"the mass matrix of {model.description.name} is singular: {joint} moves no inertia. "
            "Give its link a mass and an inertia in the URDF, or give the joint a rotor_inertia."
        )


def warm_up(model: Model) -> None:
    """Loads or compiles what a control loop uses, so that no tick waits for it."""
    rest = np.zeros(model.n)
    model.link_pose(rest)
    with suppress(InputError):  # M may be singular here; the kernels have been loaded all the same
        model.forward_dynamics(rest, rest, rest)
