"""The shipped contract on the simulation and on every driver, and what each of ours can do besides."""

import numpy as np
import pytest

from armbridge.hardware.registry import DRIVERS
from armbridge.logs.ticks import EFFORT, TORQUE, Q
from armbridge.plugin.contract import ArmContract, Contract
from benchmarks.servo_arms import MOTORS, servo_arm
from tests.bridge.hardware.bench import Bench


class TestSimulation(ArmContract):
    def _bench(self, faults=(), **changes):
        return Bench("sim", servo_arm("native").changed(**changes))


class TestDriver(Contract):
    @pytest.fixture(autouse=True, params=DRIVERS)
    def each(self, request):
        self.driver, self.motor = request.param, MOTORS.get(request.param)


@pytest.mark.parametrize("name", ["sim", *DRIVERS])
def test_each_takes_and_measures_what_the_manual_says(name):
    bench = Bench(name)
    modes = bench.backend.modes
    assert modes.position_only.tolist() == np.isnan(bench.read()[EFFORT]).tolist() == [name == "feetech"] * 4
    stops = {"dynamixel": {"release"}, "feetech": {"hold", "release"}}
    assert modes.unaided == stops.get(name, {"hold", "damp", "release"})


@pytest.mark.parametrize("name", DRIVERS)
def test_once_the_host_has_gone_each_holds_or_goes_limp_as_the_manual_says(name):
    bench = Bench(name).raise_arm()
    raised = bench.plant.q
    bench.wait(1.0)
    if name in ("dynamixel", "damiao", "robstride"):
        assert not bench.backend.plant.motor_torque.any()
    else:
        np.testing.assert_allclose(bench.backend.plant.q, raised, atol=0.05)


@pytest.mark.parametrize("name", ["sim", "native", "native-can", "dynamixel", "robstride"])
def test_a_drive_that_has_an_effort_limit_keeps_it(name):
    arm = servo_arm("native" if name == "sim" else name).changed(joints={"base": {"effort": 0.5}})
    bench = Bench(name, arm).raise_arm()
    command = bench.command(bench.reading[Q])
    command[TORQUE, 0] = 5.0
    bench.backend.write(command)
    bench.wait(0.02)
    assert bench.plant.motor_torque[0] == pytest.approx(0.5, abs=0.02)
