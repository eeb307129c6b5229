"""Two quick tests of a model against an arm: does it hold still, and does a kick move it as predicted?"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from armbridge.bridge import Bridge
from armbridge.config.arm import Arm
from armbridge.errors import Fault
from armbridge.runtime.motions import kick_of
from armbridge.workflows.bench.monitor import RunStatistics
from armbridge.workflows.reports import page
from armbridge.workflows.reports.charts import Series, path_chart, time_chart
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import PID, ComputedTorque, GravityCompensation

_SETTLED = 0.002  # rad/s
_MOST_SETTLING = 20


@dataclass(frozen=True, eq=False)
class HoldResult:
    """Per joint (n,): the model's holding torque, the one that a PID arrives at, and the drift in 1 s."""

    model_torque: Array
    pid_torque: Array
    drift: Array


def hold_test(bridge: Bridge, pose: str) -> HoldResult:
    """Glides to `pose`, settles, and leaves the arm for a second to gravity torques alone."""
    model = bridge.model
    pid_torque = bridge.run(PID(model), 4.0, to=pose).command
    for _ in range(_MOST_SETTLING):
        settled = bridge.run(ComputedTorque(model), 0.25)
        if np.abs(settled.qd).max() < _SETTLED:
            drift = np.abs(bridge.run(GravityCompensation(model), 1.0).q - settled.q)
            return HoldResult(model.gravity_torques(settled.q), np.asarray(pid_torque), drift)
    raise Fault(f"the arm did not settle at {pose}", cause="tracking")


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
        return cls(t, q, np.column_stack([np.interp(t, times, column) for column in predicted.T]))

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
