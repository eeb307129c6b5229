"""The whole job: test bench4's model, meet an arm that differs from it, find out why, and correct it.

Then a loop such as a user's has picker carry a cube.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armbridge.bridge import Bridge, attach
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.poses import PoseLike
from armbridge.logs.read import read_log
from armbridge.outputs import refuse_overwrite, write_text
from armbridge.workflows.bench.monitor import RunMonitor, RunStatistics
from armbridge.workflows.bench.reference import HoldResult, KickResult, hold_test
from armbridge.workflows.compare.compare import compare
from armbridge.workflows.compare.report import report
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.identify.files import write
from armbridge.workflows.identify.identify import identify
from armbridge.workflows.identify.result import Identification
from armbridge_controllers.control.laws import ComputedTorque, GravityCompensation
from armbridge_controllers.kinematics.tool_pose import ToolPose

REAL_PAYLOAD = 0.45  # kg on the emulated arm; the model has 0.3
HOLD_POSES = ("level", "reach", "side")

_FILES = (
    "bench4.urdf",
    "bench4.toml",
    "kick.html",
    "before.mcap",
    "compare.html",
    "after.mcap",
    "fitted/arm.toml",
    "pick.mcap",
)
_EXCITE_SECONDS, _SWEEP_SECONDS = 12.0, 6.0
_LOOP_RATE, _TURN, _UNDER_THE_TABLE = 30, 0.8, 0.1  # Hz, rad, m


@dataclass(frozen=True)
class FirstRun:
    holds: dict[str, HoldResult]
    kick: KickResult
    sweep: RunStatistics


@dataclass(frozen=True)
class Pick:
    """Heights in m: of the tool when it was sent under the table, and of the cube while it was carried."""

    lowest: float
    lifted: float
    missed_by: float


class Demo:
    """The steps, in order. Each writes its files to `folder`. All run on a stepped clock."""

    def __init__(self, folder: Path, *, force: bool) -> None:
        self._folder, self._force = folder, force
        for name in _FILES:
            refuse_overwrite(folder / name, force)
        urdf, arm_file = load_arm("bench4").changed(emulator={"payload": {"mass": REAL_PAYLOAD}}).snapshot()
        write_text(folder / "bench4.urdf", urdf, force=force)
        write_text(folder / "bench4.toml", arm_file, force=force)
        self.arm = load_arm(folder / "bench4.toml")

    def first_run(self) -> FirstRun:
        """The hold and kick tests in simulation; then two motions of the emulated arm."""
        arm, monitor = self.arm, RunMonitor(self.arm)
        with Bridge("bench4") as bridge:
            attach(bridge, monitor)
            bridge.run(GravityCompensation(arm.model), motion="kick")
            bridge.switch("sim")
            holds = {pose: hold_test(bridge, pose) for pose in HOLD_POSES}
        log = self._folder / "before.mcap"
        with Bridge(
            arm, "emulated", start="reach", clock="stepped", log=log, overwrite=self._force
        ) as bridge:
            attach(bridge, monitor)
            bridge.run(ComputedTorque(arm.model), _SWEEP_SECONDS, motion="sweep")
            bridge.run(ComputedTorque(arm.model), _EXCITE_SECONDS, motion="excite")
        kick = KickResult.of(arm, monitor.runs[0])
        write_text(self._folder / "kick.html", kick.as_page(arm), force=self._force)
        return FirstRun(holds, kick, monitor.runs[-2])

    def diagnose(self) -> Comparison:
        comparison = compare(read_log(self._folder / "before.mcap"), traces=True)
        write_text(self._folder / "compare.html", report(comparison), force=self._force)
        return comparison

    def fit(self) -> Identification:
        found = identify([read_log(self._folder / "before.mcap", self.arm)])
        write(found, self._folder / "fitted", force=self._force)
        return found

    def second_run(self) -> tuple[Arm, RunStatistics]:
        """The same sweep of the same emulated arm, with the corrected model."""
        arm = load_arm(self._folder / "fitted/arm.toml")
        monitor, log = RunMonitor(arm), self._folder / "after.mcap"
        with Bridge(
            arm, "emulated", start="reach", clock="stepped", log=log, overwrite=self._force
        ) as bridge:
            attach(bridge, monitor)
            bridge.run(ComputedTorque(arm.model), _SWEEP_SECONDS, motion="sweep")
        return arm, monitor.runs[0]

    def pick(self) -> Pick:
        log, down = self._folder / "pick.mcap", (np.pi, 0.0, np.pi)
        with Bridge(
            "picker", "emulated", start="home,wrist=0", clock="stepped", log=log, overwrite=self._force
        ) as bridge:
            cube = bridge.world.position("cube")

            def go(to: PoseLike | ToolPose, seconds: float) -> None:
                for _ in range(round(seconds * _LOOP_RATE)):
                    bridge.step(to, 1 / _LOOP_RATE)

            go("above", 1.0)
            go(ToolPose(cube - (0, 0, _UNDER_THE_TABLE), down), 1.2)
            lowest = float(bridge.model.link_pose(bridge.state.q)[2, 3])
            go("here,grip=0", 0.6)
            go("above,grip=0", 0.8)
            go({"base": _TURN}, 0.8)
            lifted = float(bridge.world.position("cube")[2] - cube[2])
            go(f"cube,base={_TURN},grip=0", 1.0)
            go({"grip": bridge.pose("above")[-1]}, 0.5)
            go(f"above,base={_TURN}", 0.8)
            there = cube[0] * np.cos(_TURN), cube[0] * np.sin(_TURN), cube[2]
            return Pick(lowest, lifted, float(np.linalg.norm(bridge.world.position("cube") - there)))


def pooled_error(run: RunStatistics) -> float:
    """The RMS tracking error over all joints, in rad."""
    return float(np.sqrt(np.mean(run.tracking_rms**2)))
