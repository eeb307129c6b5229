"""The tests that every servo family must pass, ours too. They need pytest, and the family's emulator.

    class TestAcme(Contract):
        driver = "acme"

They put bench4 on the family's servos, and judge by the emulated arm's true motion.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_less

from armbridge.bridge import Bridge
from armbridge.errors import BusError, Fault
from armbridge.hardware.servo import ServoBackend
from armbridge.logs.ticks import AGE, EFFORT, LIMIT, QD, TEMPERATURE, VOLTAGE, Q
from armbridge.plugin.bench import RATE, Bench, bench_arm
from armbridge.sim.emulation.loopback import loopback
from armbridge.workflows.bringup.scan import scan
from armbridge_controllers.control.laws import Position

__all__ = ["Contract"]


class ArmContract:
    """What the loop needs of any arm, and so of the simulated one too."""

    driver: str
    motor: str | None = None

    def _bench(self, faults: Sequence[str] = (), **changes: Any) -> Bench:
        arm = bench_arm(self.driver, self.motor)
        return Bench(arm.changed(**changes) if changes else arm, faults)

    def test_a_reading_is_the_arm_s_state_with_nan_for_what_is_not_measured(self) -> None:
        bench = self._bench()
        reading = bench.read()
        assert_allclose(reading[Q], bench.arm.home, atol=0.002)
        assert_allclose(reading[QD], 0, atol=0.02)
        assert ((reading[AGE] >= 0) & (reading[AGE] < 0.02)).all(), f"the samples are {reading[AGE]} s old"
        assert not (reading[[TEMPERATURE, VOLTAGE]] == 0).any(), "what is not measured must be NaN"
        assert bench.backend.health.errors == 0, bench.backend.health

    def test_the_modes_cover_every_joint(self) -> None:
        modes = self._bench().backend.modes
        assert np.shape([modes.position_only, modes.max_kp, modes.max_kd]) == (3, 4)
        assert min(*modes.max_kp, *modes.max_kd) >= 0

    def test_enabling_neither_moves_the_arm_nor_changes_its_torque(self) -> None:
        bench = self._bench()
        before = bench.plant.motor_torque.copy()
        bench.backend.enable(RATE)
        bench.wait(0.05)
        assert_allclose(bench.plant.q, bench.arm.home, atol=0.003)
        assert_allclose(bench.plant.motor_torque, before, atol=0.05)
        assert bench.backend.powered

    def test_commands_move_the_arm_and_readings_follow_it(self) -> None:
        bench = self._bench().raise_arm()
        plant, reading = bench.plant, bench.reading
        assert_allclose(plant.q, bench.arm.pose("raised"), atol=0.08)
        assert_allclose(reading[Q], plant.q, atol=0.005)
        if not np.isnan(reading[EFFORT]).all():
            assert_allclose(reading[EFFORT], plant.motor_torque, atol=0.05)
        assert bench.backend.health.errors == 0, bench.backend.health

    def test_speeds_are_read_in_radians_a_second(self) -> None:
        bench, read, true = self._bench().raise_arm(), [], []
        start = bench.reading[Q].copy()
        for tick in range(50):
            bench.backend.write(bench.command(start + np.array([-0.01 * tick, 0, 0, 0])))
            bench.wait(1 / RATE)
            true.append(bench.plant.qd[0])
            read.append(bench.reading[QD, 0])
        assert np.mean(true) < -0.5
        assert_allclose(np.mean(read), np.mean(true), rtol=0.1)

    def test_signs_gears_and_zeros_are_hidden_from_the_loop(self) -> None:
        joints = {"base": {"sign": -1, "zero": 0.4}, "elbow": {"sign": -1, "gear": 1.5, "zero": 2.0}}
        bench = self._bench(joints=joints).raise_arm()
        assert_allclose(bench.plant.q, bench.arm.pose("raised"), atol=0.08)
        assert_allclose(bench.reading[Q], bench.plant.q, atol=0.005)

    def test_a_differential_wrist_is_driven_in_joint_space(self) -> None:
        joints = {"elbow": {"coupling": {"wrist": 0.5}}, "wrist": {"coupling": {"elbow": -1.0}}}
        bench = self._bench(joints=joints).raise_arm()
        plant = bench.plant
        assert_allclose(plant.q, bench.arm.pose("raised"), atol=0.12)
        assert_allclose(bench.reading[Q], plant.q, atol=0.005)
        assert not bench.backend.modes.max_kp[2:].any()
        if not np.isnan(bench.reading[EFFORT]).all():
            assert_allclose(bench.reading[EFFORT], plant.motor_torque @ bench.arm.gears, atol=0.06)

    def test_each_way_of_stopping_that_it_offers_lasts_with_no_host(self) -> None:
        offered = self._bench().backend.modes.unaided
        assert "release" in offered
        moves = {"hold": (-1.0, 0.03), "damp": (0.02, 0.6), "release": (0.2, np.inf)}
        for stop_mode in sorted(offered):
            bench = self._bench().raise_arm()
            raised, (least, most) = bench.plant.q, moves[stop_mode]
            bench.backend.stop(stop_mode)
            bench.wait(1.0 if stop_mode == "hold" else 0.6)
            moved = np.abs(bench.plant.q - raised).max()
            assert least < moved < most, f"after a {stop_mode}, the arm moved {moved:.3f} rad"
            assert bench.plant.motor_torque.any() == (stop_mode != "release")
            assert stop_mode == "damp" or bench.backend.powered == (stop_mode == "hold")


class Contract(ArmContract):
    """Subclass it under a name that begins with `Test`, and set `driver` to the family's name.

    `motor` names a model other than the default one. It must be able to carry bench4, which takes 3 N m.
    """

    def test_opening_reading_and_closing_power_nothing(self) -> None:
        bench = self._bench()
        bench.read()
        assert not bench.backend.powered
        bench.backend.close()
        assert not bench.backend.emulator.rig.drives[LIMIT].any()

    def test_a_scan_finds_every_servo_and_powers_none(self) -> None:
        bench = self._bench()
        emulator = bench.backend.emulator
        result = scan([emulator.family], lambda _: loopback(emulator, bench.clock), in_detail=True)
        assert [servo.id for servos in result.servos.values() for servo in servos] == [1, 2, 3, 4]
        assert result.rate, result.notes
        assert not emulator.rig.drives[LIMIT].any()

    def test_a_new_host_takes_over_a_powered_arm_without_a_drop(self) -> None:
        can_hold = "hold" in self._bench().backend.modes.unaided
        # Servos that cannot hold are taken over while their last command still stands.
        bench = self._bench(bus={} if can_hold else {"watchdog": 2.5}).raise_arm()
        emulated, raised = bench.backend, bench.plant.q
        if can_hold:
            emulated.stop("hold")
        emulated.close()

        bench.backend = ServoBackend(bench.arm, loopback(emulated.emulator, bench.clock))
        assert bench.backend.powered
        bench.backend.enable(RATE)
        bench.wait(0.2)
        assert_allclose(emulated.plant.q, raised, atol=0.03 if can_hold else 0.1)
        bench.glide(bench.arm.home, 1.0)
        assert_allclose(emulated.plant.q, bench.arm.home, atol=0.08)

    def test_once_the_host_has_gone_a_motor_holds_or_goes_limp_and_never_drives_on(self) -> None:
        bench = self._bench().raise_arm()
        raised = bench.plant.q
        bench.backend.write(bench.command(raised) + np.outer([0, 0, 0, 0, 1], [0.5, 0, 0, 0]))
        bench.wait(1.5)
        if bench.backend.plant.motor_torque.any():
            assert_allclose(bench.backend.plant.q[1:], raised[1:], atol=0.05)
            assert_allclose(bench.backend.plant.qd, 0, atol=0.05)

    def test_a_restarted_motor_is_a_fault_that_names_it_once(self) -> None:
        bench = self._bench().raise_arm()
        bench.backend.emulator.inject("reboot=wrist")
        with pytest.raises(Fault, match=r"wrist \(id 4\)") as caught:
            bench.glide(bench.arm.pose("raised"), 0.3)
        assert (caught.value.joint, caught.value.cause) == ("wrist", "servo")
        bench.glide(bench.arm.pose("raised"), 0.2)
        assert not bench.backend.emulator.rig.drives[LIMIT, 3], "it was powered again"

    def test_a_motor_that_stops_answering_keeps_its_last_value_and_shows_its_age(self) -> None:
        bench = self._bench().raise_arm()
        bench.backend.emulator.inject("silent=3")
        bench.glide(bench.arm.home, 0.02)
        frozen, since = bench.reading[Q].copy(), bench.clock.now()
        bench.glide(bench.arm.home, 0.1)
        reading = bench.read()
        assert (reading[Q, 2] == frozen[2], reading[Q, 0] == frozen[0]) == (True, False)
        assert reading[AGE, 2] >= bench.clock.now() - since
        assert_array_less(reading[AGE, [0, 1, 3]], 0.04)

    def test_corruption_is_counted_and_survived_and_a_silent_motor_then_stops_the_arm(self) -> None:
        bench = self._bench(["corrupt=0.01"])
        with Bridge(bench.arm, bench.backend, clock=bench.clock) as bridge:
            state = bridge.run(Position(bridge.model), to="raised")
            assert_allclose(state.q, bench.arm.pose("raised"), atol=0.05)
            assert bench.backend.health.errors > 0, "nothing was counted"

            bench.backend.emulator.inject("silent=3@0.1")
            with pytest.raises(Fault, match=r"elbow \(id 3\) has not answered") as caught:
                bridge.run(Position(bridge.model), to="home")
        assert (caught.value.cause, caught.value.joint) == ("stale", "elbow")

    def test_a_stop_reaches_every_motor_that_it_can_and_names_the_rest(self) -> None:
        bench = self._bench().raise_arm()
        bench.backend.emulator.inject("silent=2")
        with pytest.raises(BusError, match=r"shoulder \(id 2\)"):
            bench.backend.stop("release")
        assert not bench.backend.emulator.rig.drives[LIMIT, [0, 2, 3]].any()

    def test_a_lost_port_is_a_bus_error(self) -> None:
        bench = self._bench()
        bench.backend.emulator.inject("unplug@0.1")
        bench.wait(0.2)
        with pytest.raises(BusError, match="lost"):
            bench.read()
            bench.read()
