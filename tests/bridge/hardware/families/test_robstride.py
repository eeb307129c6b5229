"""The RobStride driver against each awkward habit of its motors, and that the emulator has the habit."""

import shutil
from dataclasses import replace
from math import tau
from pathlib import Path

import pytest

from armbridge import load_arm
from armbridge.errors import BusError
from armbridge.hardware.robstride import FAMILY
from armbridge.logs.ticks import Q
from armbridge_protocol.can_frame import CanFrame
from armbridge_urdf.errors import InputError
from tests.bridge.hardware.families.bench import Bench, setup_for
from tests.bridge.hardware.families.emulate_command import emulate
from tests.commands import cli

MODE, TORQUE_LIMIT, TIMEOUT = 0x7005, 0x700B, 0x7028


def motors(count=1, model="RS02", **options):
    return Bench("robstride", [model] * count, **options)


def frame(can_id, data=""):
    return CanFrame(can_id, bytes.fromhex(data).ljust(8, b"\0"), extended=True)


def rewrite_replies(bench, change):
    receive = bench.emulator.device.receive
    bench.emulator.device.receive = lambda *request: [change(reply) for reply in receive(*request)]


def test_firmware_that_takes_the_question_for_its_version_as_a_stop_is_not_asked_while_it_holds(caplog):
    bench = motors(2)
    for motor in bench.servos:
        motor.is_old = True
    bench.connect().enable().driver.stop("hold", bench.command(kp=20.0))
    assert "joint1 (id 1), joint2 (id 2) gave no firmware version" in caplog.text
    assert [motor.firmware for motor in bench.family.find(bench.link, [1, 2])] == [None, None]
    assert bench.connect().rig.on == bench.feedback.powered == [True, True]

    bench.link.send([frame(0x0400FD01, "00 C4")])
    assert bench.rig.on == [False, True]


def test_a_scan_does_not_ask_a_motor_that_carries_a_load_for_its_version():
    bench = motors(2)
    bench.rig.torque[:] = 0.0, -0.5
    assert [(x.model, x.firmware) for x in bench.family.find(bench.link, [1, 2])] == [
        ("RS02", "0.2.3.32"),
        ("RS02", None),
    ]


def test_without_a_version_a_stronger_model_is_known_by_its_torque_limit():
    bench = motors(model="RS04")
    bench.servos[0].is_old = True
    with pytest.raises(InputError, match="is an RS04, not an RS02"):
        bench.connect(setup_for("robstride", ["RS02"]))


def test_the_timeout_ends_a_torque_and_only_enabling_again_brings_the_motor_back():
    bench = motors(watchdog=0.1).connect().enable()
    assert bench.servos[0].registers[TIMEOUT] == 2000
    bench.run(0.3, torque=2.0)
    assert bench.rig.on == [True]
    bench.wait(0.11)
    bench.run(0.02, torque=2.0)
    assert bench.rig.on == bench.feedback.powered == [False]
    assert "watchdog" in bench.feedback.errors[0]

    bench.connect().rig.peak = 0.0
    assert bench.feedback.errors == {}
    assert bench.enable().rig.on == [True]
    assert bench.rig.peak < 0.01


def test_a_joint_just_below_zero_wakes_up_a_turn_higher_and_is_stopped_short_of_wrapping():
    bench = motors(at=-0.1).connect()
    assert bench.read()[Q] == pytest.approx(tau - 0.1, abs=1e-3)
    bench.rig.position[:] = 12.4 - tau
    bench.read()
    assert "end of its range" in bench.feedback.errors[0]


def test_a_motor_that_is_calibrating_itself_says_so():
    bench = motors().connect()
    rewrite_replies(bench, lambda reply: reply._replace(id=reply.id | 1 << 22))
    bench.read()
    assert bench.feedback.errors == {0: "is calibrating itself"}


def test_a_motor_that_sends_nothing_but_fault_reports_is_named_with_its_fault():
    bench = motors()
    rewrite_replies(bench, lambda reply: frame(0x150001FD, "04") if reply.id >> 24 == 2 else reply)
    with pytest.raises(BusError, match=r"joint1 \(id 1\) has too low a supply"):
        bench.connect()


def test_feedback_counts_as_a_periodic_report_too_and_whichever_host_it_is_for():
    bench = motors(at=1.0).connect()
    rewrite_replies(bench, lambda reply: reply._replace(id=24 << 24 | reply.id & 0xFFFF00))
    bench.rig.position[:] = 2.0
    assert bench.read()[Q] == pytest.approx(2.0, abs=1e-3)


@pytest.mark.parametrize(
    ("registers", "reason"),
    [({MODE: 2}, "would drop the arm"), ({TORQUE_LIMIT: 3.0}, "torque limit of 3 N m")],
)
def test_an_unfit_motor_is_refused(registers, reason):
    bench = motors(2)
    bench.servos[0].registers |= registers
    bench.link.send([frame(0x0300FD01)])
    with pytest.raises(InputError, match=reason):
        bench.connect().enable()
    assert not bench.rig.on[1]


def test_the_lower_limit_that_a_held_motor_was_left_with_does_not_bar_a_higher_effort():
    bench = motors()
    gentle = replace(bench.setup, motors=(replace(bench.setup.motors[0], effort=2.0),))
    bench.connect(gentle).enable().driver.stop("hold", bench.command())
    assert bench.connect().enable().servos[0].registers[TORQUE_LIMIT] == 11.5


@pytest.mark.realtime
def test_an_arm_goes_through_init_emulate_scan_run_and_compare(tmp_path):
    arm, log = tmp_path / "arm.toml", tmp_path / "run.mcap"
    models = ["RS00", "RS06", "RS02", "EL05"]
    options = ("--driver", "robstride", "--motor", ",".join(models).lower(), "--calibrated")
    assert cli("init", "bench4", *options, "--out", arm).status == 0
    with emulate(arm) as served:
        found = cli("scan", "--port", served.port, "--driver", "robstride", "--json").json
        options = ("--controller", "impedance", "--to=-0.4,0.3,0.3,-0.2", "--log", log, "--rate", 100)
        run = cli("run", arm, "--backend", "hardware", "--port", served.port, *options)
    assert [servo["model"] for servo in found["servos"]] == models
    assert run.status == 0, run.err
    assert served.state["q"] == pytest.approx(load_arm(arm).home, abs=0.05)
    assert not any(served.state["powered"])
    scores = cli("compare", log, "--json").json["joints"]
    assert max(score["position_rms"] for score in scores.values()) < 0.03


def test_the_example_arm_file_is_uncalibrated_and_agrees_with_the_motor_table(tmp_path):
    """The maker's URDF is not ours to keep, so a chain with its joints' names stands in for it."""
    inertial = '<inertial><mass value="0.3"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3"/></inertial>'
    link = f'<link name="l{{}}">{inertial}</link>'
    joint = (
        '<joint name="L{0}_joint" type="revolute"><parent link="l{1}"/><child link="l{0}"/>'
        '<limit lower="-1" upper="1" effort="14" velocity="33"/></joint>'
    )
    chain = link.format(0) + "".join(link.format(n) + joint.format(n, n - 1) for n in range(1, 7))
    (tmp_path / "el_a3.urdf").write_text(f'<robot name="stand-in">{chain}</robot>')
    arm = load_arm(shutil.copy(Path(__file__).parents[4] / "examples/arms/edulite_a3.toml", tmp_path))
    assert [(joint.id, joint.motor) for joint in arm.joints] == list(
        enumerate(["RS00"] * 3 + ["EL05"] * 3, 1)
    )
    for joint in arm.joints:
        row, keys = FAMILY.motors[joint.motor], ("effort", "rotor_inertia", "coulomb", "viscous")
        assert [getattr(joint, key) for key in keys] == [getattr(row, key) for key in keys]
        assert joint.velocity <= row.speed and not joint.calibrated
