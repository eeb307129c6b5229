"""The whole job on bench4: test the model, meet an arm that differs from it, find out why, and correct it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armbridge.bridge import Bridge, attach
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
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
)
_EXCITE_SECONDS, _SWEEP_SECONDS = 12.0, 6.0


@dataclass(frozen=True)
class FirstRun:
    holds: dict[str, HoldResult]
    kick: KickResult
    sweep: RunStatistics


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


def pooled_error(run: RunStatistics) -> float:
    """The RMS tracking error over all joints, in rad."""
    return float(np.sqrt(np.mean(run.tracking_rms**2)))
