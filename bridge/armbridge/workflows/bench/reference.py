"""Two quick tests of a model against an arm: does it hold still, and does a kick move it as predicted?"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from armbridge.bridge import Bridge, arm_of
from armbridge.config.arm import Arm
from armbridge.config.poses import PoseLike
from armbridge.errors import Fault
from armbridge.outputs import drafted, refuse_overwrite
from armbridge.runtime.motions import kick_of
from armbridge.workflows.bench.monitor import RunStatistics
from armbridge.workflows.reports import page
from armbridge.workflows.reports.charts import Series, path_chart, time_chart
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.asking import asking_for
from armbridge_controllers.control.laws import PID, ComputedTorque, GravityCompensation
from armbridge_controllers.control.signals import Command, State, Target
from armbridge_urdf.errors import InputError

_SETTLED = 0.002  # rad/s
_MOST_SETTLING = 20


@dataclass(frozen=True, eq=False)
class HoldResult:
    """Per joint (n,): the holding torque under test, the one that a PID arrives at, and the drift in 1 s."""

    model_torque: Array
    pid_torque: Array
    drift: Array


def hold_test(
    bridge: Bridge, pose: PoseLike, gravity_torques: Callable[[Array], ArrayLike] | None = None
) -> HoldResult:
    """Glides to `pose`, settles, and leaves the arm for a second to gravity torques alone.

    They are the model's, or those of your own `gravity_torques(q)`.
    """
    model = bridge.model
    gravity = (
        model.gravity_torques
        if gravity_torques is None
        else _checked(gravity_torques, "gravity_torques", model.n)
    )
    gravity(bridge.pose(pose))  # a mistake in it shows before anything moves
    to_ask = asking_for(model.drives)

    def own_gravity(state: State) -> Array:
        return to_ask(gravity(state.q))

    pid_torque = bridge.run(PID(model), 4.0, to=pose).command
    for _ in range(_MOST_SETTLING):
        settled = bridge.run(ComputedTorque(model), 0.25)
        if np.abs(settled.qd).max() < _SETTLED:
            left = bridge.run(GravityCompensation(model) if gravity_torques is None else own_gravity, 1.0)
            return HoldResult(gravity(settled.q), np.asarray(pid_torque), np.abs(left.q - settled.q))
    raise Fault(f"the arm did not settle at {pose}", cause="tracking")


def kick_test(
    bridge: Bridge,
    forward_dynamics: Callable[[Array, Array, Array], ArrayLike] | None = None,
    *,
    report: str | Path | None = None,
    overwrite: bool = False,
) -> "KickResult":
    """Kicks the floating arm where it is, and compares its motion with a prediction of all 0.6 s.

    That is the model's, or is made with your own `forward_dynamics(q, qd, tau)`, which gives qdd. `report`
    names a page on which the prediction is drawn in yellow.
    """
    arm, model, path = arm_of(bridge), bridge.model, None if report is None else Path(report).expanduser()
    if path is not None:
        refuse_overwrite(path, overwrite, how="overwrite=True")
    own = None if forward_dynamics is None else _checked(forward_dynamics, "forward_dynamics", model.n)
    kick, floating, states = kick_of(arm, bridge.state.q), GravityCompensation(model), []
    times, predicted = kick.predict(model, own)

    def observed(state: State, target: Target) -> Command:
        states.append(state)
        return floating.update(state, target)

    bridge.run(observed, motion=kick)
    t, q = np.array([state.t - states[0].t for state in states]), np.array([state.q for state in states])
    result = KickResult(t, q, _resampled(t, times, predicted))
    if path is not None:
        with drafted(path) as draft:
            draft.write_text(result.as_page(arm), encoding="utf-8")
    return result


def _resampled(t: Array, times: Array, poses: Array) -> Array:
    return np.column_stack([np.interp(t, times, column) for column in poses.T])


def _checked(function: Callable[..., ArrayLike], name: str, n: int) -> Callable[..., Array]:
    if not callable(function):
        raise InputError(f"{name} is {function!r:.60}; give the function itself")

    def checked(*vectors: Array) -> Array:
        given = function(*(vector.copy() for vector in vectors))
        with suppress(TypeError, ValueError):
            if (result := np.array(given, dtype=float)).shape == (n,) and np.isfinite(result).all():
                return result
        raise InputError(
            f"{name} returned {given!r:.80} at q = {vectors[0].round(3)}; it must give {n} finite numbers"
        )

    return checked


@dataclass(frozen=True, eq=False)
class KickResult:
    """Times (N,), with the measured poses (N, n) and those that the model predicted from the first."""

    t: Array
    measured: Array
    predicted: Array

    @classmethod
    def of(cls, arm: Arm, run: RunStatistics) -> Self:
        t, q = run.opening()
        times, predicted = kick_of(arm, q[0]).predict(arm.model)
        return cls(t, q, _resampled(t, times, predicted))

    @property
    def moved(self) -> Array:
        return np.asarray(np.abs(self.measured - self.measured[0]).max(axis=0))

    @property
    def error(self) -> Array:
        return np.asarray(np.abs(self.measured - self.predicted).max(axis=0))

    def as_page(self, arm: Arm) -> str:
        def both(x: tuple[Array, Array], y: tuple[Array, Array]) -> list[Series]:
            return [Series("measured", x[0], y[0]), Series("predicted", x[1], y[1], "yellow")]

        angles = [
            time_chart(
                joint.name, both((self.t, self.t), (self.measured[:, j], self.predicted[:, j])), joint.unit
            )
            for j, joint in enumerate(arm.description.independent)
        ]
        x, y, z = zip(
            *(arm.model.link_pose(q)[:, :3, 3].T for q in (self.measured, self.predicted)), strict=True
        )
        paths = [
            path_chart("From the side", both(x, z), "x (m)", "z (m)"),
            path_chart("From above", both(x, y), "x (m)", "y (m)"),
        ]
        return page.page(
            f"Kick test of {arm.name}",
            "With gravity cancelled: a torque one way, the opposite, then none, all predicted at once.",
            page.section("Joints", page.columns(*angles)),
            page.section("The hand's path", page.columns(*paths)),
        )
