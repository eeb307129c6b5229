"""Two arms on two buses, as one arm."""

import shutil
import signal
import xml.etree.ElementTree as ET
from contextlib import closing
from copy import deepcopy
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from armbridge import Bridge, BusError, Fault, Impedance, InputError, Planner, load_arm, read_log
from armbridge.bridge import release
from armbridge.clock import RealClock, SteppedClock
from armbridge.config.buses import branches, ports_of
from armbridge.hardware.several import SeveralBuses
from armbridge.hardware.wiring import family_of, setup_of
from armbridge.logs.ticks import LIMIT, Phase
from armbridge.sim.emulated import open_emulated
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.loopback import loopback
from armbridge_controllers.trajectories.glide import Glide
from benchmarks.servo_arms import on_servos
from tests.arms import Kept
from tests.bridge.hardware.families.emulate_command import emulate
from tests.commands import cli
from tests.shared_files import shared

SIDES = ("left", "right")
RAISED = np.array([0.3, 0.5, 0.6, -0.4, -0.2, 0.3, 0.8, 0.2])


def doubled(urdf, to, apart, rename="{side}_{name}".format):
    """Two copies of an arm on one bench, side by side."""
    one, both = ET.parse(urdf).getroot(), ET.fromstring('<robot name="two"><link name="bench"/></robot>')
    both.extend(one.findall("material"))
    (root,) = {e.get("name") for e in one.findall("link")} - {e.get("link") for e in one.iter("child")}
    for side, y in zip(SIDES, (apart / 2, -apart / 2), strict=True):
        for part in deepcopy(one.findall("link") + one.findall("joint")):
            for element, key in [(part, "name"), *((e, key) for e in part for key in ("link", "joint"))]:
                if key in element.attrib:
                    element.set(key, rename(side=side, name=element.get(key)))
            both.append(part)
        ends = f'<parent link="bench"/><child link="{rename(side=side, name=root)}"/><origin xyz="0 {y} 0"/>'
        both.append(ET.fromstring(f'<joint name="{side}" type="fixed">{ends}</joint>'))
    ET.ElementTree(both).write(to)
    return to


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    urdf = doubled(load_arm("bench4").urdf_path, tmp_path_factory.mktemp("two") / "two.urdf", 0.6)

    @cache
    def on(left, right):
        buses, joints = {}, {}
        for side, (driver, motor) in zip(SIDES, (left, right), strict=True):
            one = on_servos(load_arm("bench4").urdf_path, driver, [motor] * 4)
            buses[side] = {"driver": driver}
            for name, joint in zip(one.joint_names, one.joints, strict=True):
                joints[f"{side}_{name}"] = joint.model_dump(exclude_unset=True) | {"bus": side}
        return load_arm(urdf, buses=buses, joints=joints, rate=100)

    def make(left=("damiao", "DM4340"), right=("damiao", "DM4340"), **keys):
        return load_arm(on(left, right), **keys)

    return make


def opened(arm, faults=()):
    clock = SteppedClock()
    backend = open_emulated(arm, clock, arm.home, faults)
    return Bridge(arm, backend, clock=clock), backend


@pytest.mark.parametrize("right", [("damiao", "DM4340"), ("native", "generic"), ("dynamixel", "XM540-W270")])
def test_both_arms_move_in_one_log_and_park_together(two, right, tmp_path):
    arm = two(right=right)
    assert [joint.id for joint in arm.joints] == [1, 2, 3, 4] * 2
    with Bridge(arm, "emulated", clock="stepped", log=tmp_path / "run.mcap") as bridge:
        assert bridge.run(Impedance(bridge.model), to=RAISED).q == pytest.approx(RAISED, abs=0.03)
    log = read_log(tmp_path / "run.mcap")
    assert log.joint_names == arm.joint_names and log.q[-1] == pytest.approx(arm.home, abs=0.03)
    assert cli("replay", tmp_path / "run.mcap", "--verify").status == 0


def test_buses_may_take_turns_along_one_chain(tmp_path):
    joints = {name: {"bus": "outer"} for name in ("shoulder", "wrist")}
    arm = load_arm("bench4", bus={"driver": "native"}, buses={"outer": {}}, joints=joints)
    arm = load_arm(arm, joints={"wrist": {"id": 1}, "shoulder": {"id": 2}}, stop={"policy": "hold"})
    bridge, backend = opened(arm)
    with bridge:
        bridge.run(Impedance(bridge.model), to="reach")
    backend._clock.sleep_until(backend._clock.now() + 1.0)
    assert backend.plant.q == pytest.approx(arm.pose("reach"), abs=0.003)  # so each holds the whole weight


def test_the_buses_are_read_at_the_same_time(two):
    def seconds_to_read(arm):
        clock = SteppedClock()
        with closing(open_emulated(arm, clock, arm.home)) as backend:
            began = clock.now()
            backend.read(np.empty((6, len(arm.home))))
            return clock.now() - began

    assert seconds_to_read(two()) == pytest.approx(seconds_to_read(branches(two())[0].arm), rel=1e-6)


@pytest.mark.parametrize(
    ("fault", "words"), [("right:unplug@2", "on the bus right, the port"), ("right:cable@2", "right_base")]
)
def test_when_one_bus_is_lost_the_other_arm_is_left_holding(two, fault, words):
    bridge, backend = opened(two(), [fault])
    with bridge, pytest.raises(Fault, match=words) as caught:
        bridge.run(Impedance(bridge.model), 3.0, to=RAISED)
    backend._clock.sleep_until(backend._clock.now() + 1.0)
    assert (
        backend.plant.q[:4] == pytest.approx(RAISED[:4], abs=0.03) and backend.plant.drives[LIMIT, :4].all()
    )
    assert "support the arm" in caught.value.__notes__[0]


def test_a_bus_that_is_too_slow_or_fails_to_enable_leaves_neither_arm_powered(two):
    arm, clock = two(right=("dynamixel", "XM540-W270")), SteppedClock()
    with closing(open_emulated(arm, clock, arm.home)) as backend:
        with pytest.raises(BusError, match="short of the 1000 Hz"):
            backend.enable(1000)
        began = clock.now()
        backend._parts[1].check(100)
        backend.emulators["right"].inject(f"cable@{backend._clocks[1].now() - began + 0.003:.4f}")
        backend._wait_for_all()
        with pytest.raises(BusError):
            backend.enable(100)
        assert not backend.plant.drives[LIMIT].any()


def left_holding(arm):
    """A backend whose arms an earlier run has left raised."""
    bridge, backend = opened(load_arm(arm, stop={"policy": "hold"}))
    with bridge:
        bridge.run(Impedance(bridge.model), to=RAISED / 2)
    for part in backend._parts:
        part._link.set_bitrate(part._link.bitrate)  # which opens a CAN adapter again
    return backend


def test_an_arm_that_was_holding_goes_on_holding_if_the_other_cannot_be_enabled(two):
    backend = left_holding(two())
    raised = backend.plant.q
    backend.emulators["right"].device.servos[3].registers[2] = 20  # its temperature limit
    with pytest.raises(BusError, match=r"^right_wrist \(id 4\) did not confirm that it is enabled"):
        backend.enable(100)
    backend._clock.sleep_until(backend._clock.now() + 1.0)
    assert backend.plant.q[:4] == pytest.approx(raised[:4], abs=0.02)


@pytest.mark.parametrize("left", [("damiao", "DM4340"), ("native", "generic"), ("dynamixel", "XM540-W270")])
def test_the_watchdog_of_one_bus_is_fed_while_a_slower_one_is_enabled(two, left):
    arm, clock = two(left, ("feetech", "STS3250")), SteppedClock()
    with closing(open_emulated(arm, clock, arm.home, ["right:delay=0.03"])) as backend:
        backend.enable(10)
        backend.read(np.empty((6, 8)))
        assert backend.plant.drives[LIMIT].all() and backend.plant.q == pytest.approx(arm.home, abs=0.003)


def test_an_arm_that_was_holding_stays_up_while_a_slower_bus_is_enabled(two):
    backend = left_holding(two(right=("feetech", "STS3250")))
    raised = backend.plant.q
    backend._parts[1].stop("release")
    backend.emulators["right"].inject("delay=0.03")
    backend.enable(10)
    assert backend.plant.drives[LIMIT].all() and backend.plant.q[:4] == pytest.approx(raised[:4], abs=0.02)


@pytest.mark.realtime
def test_ctrl_c_while_enabling_leaves_neither_arm_powered(two):
    arm, clock = two(*[("feetech", "STS3250")] * 2), RealClock()
    parts = branches(arm)
    left, right = emulators = [Emulator(family_of(part.arm), setup_of(part.arm)) for part in parts]
    receive = left.device.receive

    def press_ctrl_c_once(*request):
        if left.rig.drives[LIMIT].any():
            left.device.receive = receive
            signal.raise_signal(signal.SIGINT)
        return receive(*request)

    def connect(index, clock):
        link = loopback(emulators[index], clock)
        link.name = parts[index].name
        return link

    left.device.receive = press_ctrl_c_once
    backend = SeveralBuses(arm, parts, connect, clock, emulated_at=arm.home)
    with closing(backend), pytest.raises(KeyboardInterrupt):
        backend.enable(10)
    assert not left.rig.drives[LIMIT].any() and not right.rig.drives[LIMIT].any()


def test_a_release_lets_down_the_one_arm_that_holds_and_puts_the_settings_of_both_back(two):
    arm = two(stop={"pose": [0, -0.5, 2, 1] * 2}, joints={n: {"calibrated": True} for n in two().joint_names})
    held = left_holding(arm)
    held._parts[1].stop("release")
    motors = [motor for each in held.emulators.values() for motor in each.device.servos]
    held._clock.sleep_until(held._clock.now() + 0.1)
    held.plant.place(np.r_[held.plant.q[:4], 0, -0.5, 2, 1])
    with Bridge(arm, held, clock=held._clock) as bridge:
        assert release(bridge, at_once=False) == ("parked and released", True)
    assert held.plant.q == pytest.approx([0, -0.5, 2, 1] * 2, abs=0.05)
    assert [motor.registers for motor in motors] == [motor.flash for motor in motors]


def test_a_scan_that_is_given_the_ports_of_two_buses_asks_for_one():
    assert "one port at a time, such as --port can1" in cli("scan", "--port", "left=can1,right=can0").err


def test_a_mirror_ends_when_one_port_is_lost(two):
    bridge, _ = opened(two(), ["right:unplug@2"])
    with bridge, pytest.raises(Fault, match="on the bus right, the port"):
        bridge.watch(3.0)


def test_the_arms_are_kept_clear_of_each_other_with_no_scene_in_the_file(two):
    arm = two()
    before, after = ([-turn, 1.2, 0, 0, np.pi / 2, 0.7, 0.9, 0] for turn in (0.6, 2.5))
    with Bridge(arm, start=before) as bridge:
        kept = Kept(bridge)
        assert bridge.run(Impedance(bridge.model), to=after).q == pytest.approx(after, abs=0.01)
        assert min(map(Planner(arm).distance, kept.ticks(Phase.RUN)["q"][::5])) > 0.005
        with pytest.raises(Fault, match=r"left_\w+ was about to hit right_|right_\w+ was about to hit left_"):
            bridge.run(Impedance(bridge.model), motion=Glide(np.array(after), np.array(before), arm.limits))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"joints": {"left_base": {"bus": "lfet"}}}, "joints.left_base.bus.*lfet.*left"),
        ({"joints": {"left_base": {"id": 2}}}, "left_base and left_shoulder both have id = 2"),
        ({"joints": {"left_base": {"bus": None}}}, "left_base is on no bus"),
        ({"joints": {"left_base": {"coupling": {"right_base": 1}}}}, "must be on one bus"),
        ({"buses": {"left": {"watchdog": 0}}}, "on all of them, or on none"),
        ({"buses": {"a=b": {}}}, "buses"),
    ],
)
def test_a_mistake_in_the_buses_is_named(two, keys, words):
    with pytest.raises(InputError, match=words):
        two(**keys)


def test_ports_come_from_the_file_or_by_name(two):
    arm = two(buses={"left": {"port": "can1"}, "right": {"port": "socket://127.0.0.1:1"}})
    assert ports_of(arm, branches(arm), "right=can0") == ["can1", "can0"]
    assert "can1" in arm.snapshot()[1] and "socket" not in arm.snapshot()[1]
    for given, words in [("can0", "left=PORT,right=PORT"), ("right=can1", "both on can1"), ("up=can0", "up")]:
        with pytest.raises(InputError, match=words):
            ports_of(arm, branches(arm), given)
    with pytest.raises(InputError, match=r"buses\.left\.port"):
        ports_of(two(), branches(two()), None)


@pytest.mark.realtime
def test_the_commands_drive_two_arms_on_two_ports(two, tmp_path):
    urdf, arm_file = load_arm(two(), joints={n: {"calibrated": True} for n in two().joint_names}).snapshot()
    (tmp_path / "two.urdf").write_text(urdf)
    (arm := tmp_path / "two.toml").write_text(arm_file)
    with emulate(arm) as served:
        goal = f"--to={','.join(map(str, RAISED / 3))}"
        run = cli("run", arm, "--backend", "hardware", "--port", served.port, goal, "--json")
    assert run.status == 0, run.err
    assert served.state["q"] == pytest.approx(np.zeros(8), abs=0.05) and not any(served.state["powered"])


def test_the_example_drives_a_two_armed_openarm(tmp_path):
    def rename(side, name):
        name = name.replace("rev", "joint").replace("gripper", "finger_joint1")
        return f"openarm_{side}_{name}"

    doubled(shared("urdf/openarm/openarm.urdf"), tmp_path / "openarm_bimanual.urdf", 0.8, rename)
    arm = load_arm(shutil.copy(Path(__file__).parents[3] / "examples/arms/openarm_bimanual.toml", tmp_path))
    goal = np.minimum(arm.home + 0.2, arm.limits.upper)
    with Bridge(arm, "emulated", clock="stepped") as bridge:
        assert bridge.run(Impedance(bridge.model), to=goal).q == pytest.approx(goal, abs=0.03)
