"""Two Dynamixels on one joint, mounted and set up as in an ALOHA arm."""

import numpy as np
import pytest

from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.errors import BusError, ServoFault
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import family_of, motors_of, setup_of
from armbridge.logs.ticks import AGE, EFFORT, POSITION, TORQUE, Q
from armbridge.plugin.contract import Contract
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from armbridge.workflows.bringup.scan import scan
from armbridge.workflows.servo_arm import servo_arm
from armbridge_protocol.dynamixel import packets, table
from armbridge_urdf.errors import InputError
from benchmarks import faults
from benchmarks.servo_arms import on_servos
from tests.bridge.hardware.families.test_serial_guest import dump

SHOULDER = 1


def aloha(mode="torque", motor="MX-106"):
    arm = on_servos(load_arm("bench4").urdf_path, "dynamixel", [motor, f"{motor}:2", motor, motor])
    return arm.changed(joints={name: {"mode": mode} for name in arm.joint_names})


class Pair:
    """The shoulder's two servos. The shafts stand still unless the test turns them."""

    def __init__(self, mode="torque"):
        self.arm, self.clock = aloha(mode), SteppedClock()
        self.emulator = Emulator(family_of(self.arm), setup_of(self.arm))
        self.rig, self.servos = self.emulator.rig, self.emulator.device.servos
        self.rig.position[SHOULDER] = 0.4
        self.leader, self.shadow = self.servos[SHOULDER], self.servos[-1]
        self.link = loopback(self.emulator, self.clock)

    def enable(self, arm=None):
        self.backend = ServoBackend(arm or self.arm, self.link)
        self.backend.enable(100)
        return self

    def run(self, ticks=20, row=POSITION, value=0.4):
        command, reading = np.zeros((5, 4)), np.zeros((6, 4))
        command[row, SHOULDER] = value
        for _ in range(ticks):
            self.backend.write(command)
            self.backend.read(reading)
            self.clock.sleep_until(self.clock.now() + 0.01)
        return reading[:, SHOULDER]


def test_init_numbers_the_servos_as_the_arm_has_them_and_doubles_the_joints_figures():
    base, shoulder, elbow, _ = aloha().joints
    assert (base.id, shoulder.id, shoulder.shadow_id, elbow.id) == (1, 2, 3, 4)
    for key in "effort", "rotor_inertia", "coulomb", "stall_torque", "servo_stiffness", "servo_damping":
        assert getattr(shoulder, key) == pytest.approx(2 * getattr(base, key))
    assert (shoulder.velocity, shoulder.no_load_speed) == (base.velocity, base.no_load_speed)


def test_a_joint_with_only_the_key_is_twice_as_stiff():
    bare = load_arm("bench4").changed(bus={"driver": "dynamixel"}, joints={"elbow": {"shadow_id": 9}})
    assert motors_of(bare)[2].stiffness == 2 * motors_of(bare)[1].stiffness


def test_a_fit_does_not_give_a_pair_the_loop_of_a_single_servo():
    assert servo_arm(aloha("position"), own_log=True).groups == ((0, 2, 3), (1,))


def test_each_gives_half_of_the_torque_and_the_reading_is_their_sum():
    pair = Pair().enable()
    pair.rig.torque[SHOULDER] = 6.0
    assert pair.run(2, TORQUE, 6.0)[[Q, EFFORT]] == pytest.approx([0.4, 6.0], abs=0.01)
    assert pair.rig.drives[TORQUE, SHOULDER] == pytest.approx(6.0, abs=0.01)
    assert [servo[table.GOAL_CURRENT] for servo in (pair.leader, pair.shadow)] == [553, 553]  # 1.857 A


def test_with_one_goal_they_strain_against_each_other_and_with_the_drivers_they_do_not():
    pair = Pair("position")
    for item, value in (table.TORQUE_ENABLE, 1), (table.GOAL_POSITION, 2309):
        pair.link.send(packets.sync_write(item, {2: value}))
    assert pair.leader.torque - pair.shadow.torque > 0.5
    pair.link.send(packets.sync_write(table.TORQUE_ENABLE, {2: 0}))
    pair.enable().run(2, POSITION, 0.43)
    assert pair.leader.torque - pair.shadow.torque == pytest.approx(0, abs=0.07)


@pytest.mark.parametrize("mode", ["torque", "position"])
def test_the_secondary_id_and_all_else_is_put_back(mode):
    pair = Pair(mode)
    before = dump("dynamixel", pair.servos)
    pair.enable().run(2)
    pair.backend.stop("release")
    assert (dump("dynamixel", pair.servos), pair.shadow[table.SECONDARY_ID]) == (before, 2)


def test_a_pair_that_another_program_left_holding_is_taken_over():
    pair = Pair("position")
    pair.link.send(packets.sync_write(table.TORQUE_ENABLE, {2: 1}))
    assert pair.enable().run()[Q] == pytest.approx(0.4, abs=0.002)
    assert pair.rig.drives[POSITION, SHOULDER] == pytest.approx(0.4, abs=0.01)


def test_a_shadow_that_the_arm_file_leaves_out_is_named_before_anything_is_powered():
    pair = Pair()
    alone = on_servos(pair.arm.urdf_path, "dynamixel", ["MX-106"])
    with pytest.raises(InputError, match=r"id 3 obeys .*shoulder \(id 2\).*joints.shoulder.shadow_id = 3"):
        pair.enable(alone.changed(joints={"elbow": {"id": 4}, "wrist": {"id": 5}}))
    assert not pair.rig.drives.any()


def test_two_that_would_pull_opposite_ways_are_refused():
    pair = Pair()
    pair.shadow[table.DRIVE_MODE] = 0
    with pytest.raises(InputError, match="set the Reverse bit"):
        pair.enable()
    assert not pair.rig.drives.any()


def test_a_missing_shadow_is_named():
    pair = Pair()
    pair.servos.pop()
    with pytest.raises(BusError, match=r"missing on .*shoulder \(id 3\)"):
        pair.enable()


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (lambda shadow: shadow.write(64, b"\0"), r"half its torque: its shadow \(id 3\) has its torque off"),
        (
            lambda shadow: shadow.__setitem__(table.HARDWARE_ERROR, 32),
            r"shadow \(id 3\), which is overloaded",
        ),
        (lambda shadow: shadow.__setitem__(table.HOMING_OFFSET, 100), "have turned apart"),
    ],
)
def test_trouble_with_the_shadow_alone_is_a_fault_of_the_joint(trouble, words):
    pair = Pair().enable()
    trouble(pair.shadow)
    with pytest.raises(ServoFault, match=words):
        pair.run()


def test_the_joint_is_as_stale_as_the_staler_of_the_two():
    pair = Pair().enable()
    pair.servos.pop()
    assert pair.run(5)[AGE] > 0.04


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"joints": {"shoulder": {"shadow_id": 4}}}, "which elbow has too"),
        ({"joints": {"elbow": {"shadow_id": 3}}}, "which elbow has too"),
        ({"joints": {"shoulder": {"shadow_id": 253}}}, "ids run from 0 to 252"),
    ],
)
def test_a_shadow_id_that_cannot_be_is_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        motors_of(aloha().changed(**changes))


def test_only_dynamixels_can_be_paired():
    with pytest.raises(InputError, match="only Dynamixels"):
        motors_of(load_arm("bench4").changed(bus={"driver": "feetech"}, joints={"elbow": {"shadow_id": 9}}))


class TestContract(Contract):
    driver, motor = "dynamixel", "MX-106:2"

    def _bench(self, faults=(), joints=None, **changes):
        """The contract names each joint's servo by an id from 1 to 4."""
        names = enumerate(("base", "shoulder", "elbow", "wrist"), start=1)
        ids = {name: {"id": id_, "shadow_id": id_ + 4} | (joints or {}).get(name, {}) for id_, name in names}
        return super()._bench(faults, joints=ids, **changes)

    def test_a_scan_finds_every_servo_and_powers_none(self):
        bench = self._bench()
        emulator = bench.backend.emulator
        result = scan([emulator.family], lambda _: loopback(emulator, bench.clock))
        (servos,) = result.servos.values()
        assert [(servo.id, servo.model) for servo in servos] == [(id_, "MX-106") for id_ in range(1, 9)]
        assert result.rate > 100
        assert not emulator.rig.drives.any()


@pytest.mark.parametrize("kind", ["corrupt", "silent", "reboot", "cable", "kill"])
def test_a_slice_of_the_fault_campaign(kind):
    assert faults.run(faults.draw(faults.PAIRED, kind, 0), 0).outcome in faults.OUTCOMES
