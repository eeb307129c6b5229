"""A user's own loop with the supervisor in its own process."""

import os
import time
from contextlib import closing

import numpy as np
import pytest

from armbridge import Bridge, Command, Fault, Impedance, InputError, load_arm
from armbridge.logs.ticks import Phase
from armbridge.workflows.replay.verify import verify
from benchmarks import host_faults
from benchmarks.host_faults import Program, after_death, emulated, moved_during
from benchmarks.servo_arms import servo_arm
from tests.arms import Kept

pytestmark = [pytest.mark.realtime, pytest.mark.skipif(os.name != "posix", reason="uses pseudo-terminals")]


class Mine(Impedance):
    calls, error = 0, None

    def update(self, state, target):
        self.calls += 1
        if self.error:
            raise self.error
        return super().update(state, target)


def test_the_arm_goes_on_between_steps_under_any_controller_and_the_log_replays(tmp_path):
    with Bridge("bench4", clock="real", rate=100, log=tmp_path / "a.mcap") as bridge:
        sink, mine = Kept(bridge), Mine(bridge.model)
        for base in np.linspace(0, 0.3, 2000):  # far more often than it ticks
            bridge.step({"base": base}, 0)
        began = bridge.step().t
        assert bridge.step().t > began
        for _ in range(15):
            time.sleep(0.02)
            state = bridge.step(None, 0.05)
            bridge.record("seen", state.t)
        assert bridge.step().t <= (log := bridge.history).t[-1]
        assert (
            len(log.samples["seen"].t) == 15 and (log.samples["seen"].t >= log.samples["seen"].values).all()
        )
        assert state.t - began > 0.7
        assert state.q[0] == pytest.approx(0.3, abs=0.01)

        bridge.step("here,base=0", 0, controller=mine)
        time.sleep(1.2)
        assert bridge.state.q[0] == pytest.approx(0, abs=0.02) and mine.calls > 20

        bridge.step(Command(bridge.model.gravity_torques(bridge.state.q)))
        time.sleep(0.3)
        assert sink.ticks()["phase"][-1] == Phase.LATE
        assert bridge.run(Impedance(bridge.model), to="here,base=0.1").q[0] == pytest.approx(0.1, abs=0.01)

        bridge.step(controller=mine)
        mine.error = KeyError("mine")
        with pytest.raises(KeyError, match="mine") as raised:
            bridge.step(None, 5, controller=mine)
        assert "The arm was" in raised.value.__notes__[0]
    with pytest.raises(InputError, match="closed"):
        bridge.step()
    assert verify(tmp_path / "a.mcap").identical


def test_a_fault_between_steps_is_raised_by_the_next():
    with Bridge(load_arm("bench4", joints={"base": {"tracking": 0.01}}), clock="real", rate=100) as bridge:
        bridge.step()
        bridge.world.push([0, 60, 0], 0.3)
        time.sleep(0.5)
        for _ in range(2):
            with pytest.raises(Fault, match="tracking limit"):
                bridge.step(None, 0)


def test_a_program_that_hangs_after_a_command_leaves_the_arm_held_and_one_that_dies_has_it_parked(tmp_path):
    arm = servo_arm("native-can").changed(rate=100)
    with emulated(arm, tmp_path) as served, closing(Program(served)) as program:
        program.do("from armbridge import Command")
        program.do("bridge.step(Command(0.0))")
        time.sleep(0.6)
        assert np.abs(served.states[served.now()]["q"] - arm.pose("raised")).max() < 0.3
        assert moved_during(served, program, "2 s of held GIL") < 0.05
        assert after_death(arm, served, program, next(iter(host_faults.DEATHS)))[0] == host_faults.PARKED
