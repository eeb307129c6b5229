import numpy as np
import pytest

from armbridge import load_arm, read_log
from armbridge.logs.demonstration import demonstrated
from armbridge.logs.motion import read_motion
from armbridge.logs.ticks import Phase
from armbridge.workflows.teleop import teleop as workflow
from armbridge.workflows.teleop.pairing import Approach, pair
from benchmarks.teleop_cube import MATCHES, prepare, seconds_aloft
from tests.arms import joint, link, pendulum, robot, saved
from tests.bridge.hardware.families.emulate_command import emulate
from tests.bridge.workflows.replay.test_motion import table
from tests.commands import cli
from tests.shared_files import shared

FEETECH = (
    'rate = 100\nbus.driver = "feetech"\n[joints.hinge]\nmotor = "STS3215"\ncalibrated = true\neffort = 2\n'
)
DAMIAO = (
    'rate = 100\n[bus]\ndriver = "damiao"\n[joints.hinge]\nmotor = "DM4310"\ncalibrated = true\neffort = 9\n'
)


def turntable(folder, name, keys):
    (folder / name).mkdir()
    return saved(folder / name, pendulum(axis="0 0 1", speed=4), keys)


def swing(folder, leader, seconds=2.0):
    """From 0.9 rad, by 0.3 rad each way at 0.5 Hz."""
    t = np.arange(0, seconds, 0.02)
    return table(folder, load_arm(leader), t, 0.6 + 0.3 * np.cos(np.pi * t))


def rehearsed(leader, follower, hand, *options, backend="sim"):
    return cli(
        "teleop", leader, follower, "--hand", hand, "--backend", backend, "--clock", "stepped", *options
    )


@pytest.mark.parametrize(
    ("leads", "follows", "options"),
    [(FEETECH, DAMIAO, ()), (DAMIAO, FEETECH, ("--float",))],
    ids=["read only", "floating"],
)
def test_a_follower_of_another_family_approaches_slowly_and_then_follows(tmp_path, leads, follows, options):
    leader, follower = turntable(tmp_path, "a", leads), turntable(tmp_path, "b", follows)
    path = tmp_path / "demo.mcap"
    result = rehearsed(
        leader, follower, swing(tmp_path, leader), "--log", path, "--json", *options, backend="emulated"
    )
    assert result.status == 0, result.err
    assert result.json["approach_seconds"] == pytest.approx(0.9 / 0.6, abs=0.1)
    assert result.json["stop"] == "parked and released"
    log = read_log(path)
    approach = (log.signals["teleop.following"] == 0) & (log.phase == Phase.RUN)
    assert 0.5 < np.abs(log.qd[approach]).max() < 0.9
    shown = demonstrated(log)
    leading, settled = shown.signals["leader.hinge"], shown.t > shown.t[0] + 0.5
    in_hand = settled & (shown.t < shown.t[0] + 1.9)
    assert leading[in_hand] == pytest.approx(
        0.6 + 0.3 * np.cos(np.pi * (shown.t - shown.t[0]))[in_hand], abs=0.02
    )
    misses = [
        np.abs(np.interp(shown.t - lag, shown.t, leading) - shown.q[:, 0])[settled].max()
        for lag in np.arange(0, 0.15, 0.01)
    ]
    assert min(misses) < 0.04
    assert cli("replay", path, "--verify").status == 0


def test_a_silent_leader_leaves_the_follower_holding_and_is_approached_anew(tmp_path, monkeypatch):
    leader, follower = turntable(tmp_path, "a", FEETECH), turntable(tmp_path, "b", DAMIAO)
    hand, path = table(tmp_path, load_arm(leader), [0, 1, 1.5, 5], [0, 0, 1.2, 1.2]), tmp_path / "demo.mcap"
    made = workflow.Rehearsal
    monkeypatch.setattr(workflow, "Rehearsal", lambda *given: made(*given, faults=("cable@0.8-2",)))
    result = rehearsed(leader, follower, hand, "--seconds", 4.5, "--log", path, "--json")
    assert (result.status, result.json["silences"]) == (0, 1), result.err
    assert "follower holds: no answer from hinge" in result.err
    log = read_log(path)
    assert np.abs(log.q[log.t < 1.7]).max() < 0.005
    assert np.abs(log.qd).max() < 0.7
    assert log.q[-1, 0] == pytest.approx(1.2, abs=0.01)
    result = rehearsed(leader, follower, hand, "--seconds", 1.5, "--json")
    assert (result.status, result.json["ok"], result.json["fault"]) == (1, False, None)


@pytest.mark.realtime
def test_a_leader_on_a_port_leads_a_simulated_follower(tmp_path):
    leader = turntable(tmp_path, "a", FEETECH + "[poses]\nhome = [0.3]")
    with emulate(leader) as served:
        options = (
            "--leader-port",
            served.port,
            "--backend",
            "sim",
            "--seconds",
            1.5,
            "--log",
            tmp_path / "a.mcap",
        )
        result = cli("teleop", leader, turntable(tmp_path, "b", DAMIAO), *options)
    assert result.status == 0, result.err
    assert demonstrated(read_log(tmp_path / "a.mcap")).q[-1, 0] == pytest.approx(0.3, abs=0.01)
    assert not any(served.state["powered"])


def test_an_so101_has_its_follower_pick_up_a_cube_and_so_does_the_replay(tmp_path):
    shared("urdf/so101")
    leader, follower, hand = prepare(tmp_path, hold=0.5, lead_in=0.1)
    made, again = tmp_path / "demo.mcap", tmp_path / "again.mcap"
    result = rehearsed(leader, follower, hand, *MATCHES, "--log", made, backend="emulated")
    assert result.status == 0, result.err
    result = cli("replay", made, "--arm", follower, "--backend", "sim", "--log", again)
    assert (result.status, "slowed" in result.err) == (0, False), result.err
    assert seconds_aloft(read_log(made)) > 1 and seconds_aloft(read_log(again)) > 1
    shown = demonstrated(read_log(made))
    motion, to_go = read_motion(made, load_arm(follower)), shown.timing.t[-1] - shown.timing.t
    sent = [motion.sample(motion.duration - each).q for each in to_go[30::10]]
    np.testing.assert_allclose(sent, shown.target[30::10], atol=1e-3)


def chain(folder, name, *joints, keys=""):
    """Joints in a row, each a name or (name, kind, travel)."""
    parts = [link("link0")]
    for k, each in enumerate(joints):
        called, kind, travel = (each, "revolute", 3) if isinstance(each, str) else each
        parts += [
            link(f"link{k + 1}", 1, (0.1, 0, 0), 0.01),
            joint(called, f"link{k}", f"link{k + 1}", kind, travel=travel),
        ]
    (folder / name).mkdir()
    return load_arm(saved(folder / name, robot(*parts), keys))


def test_joints_pair_by_name_or_in_order_and_a_gripper_by_how_far_it_is_open(tmp_path):
    leader = chain(
        tmp_path, "a", "pan", "lift", "jaw", keys="[joints.jaw]\ngripper = true\nlower = -0.2\nupper = 1.8"
    )
    finger, keys = ("finger", "prismatic", 1), "[joints.finger]\ngripper = true\nlower = -0.04\nupper = 0"
    ordered, named = chain(tmp_path, "b", "j1", "j2", finger, keys=keys), chain(tmp_path, "c", "lift", "pan")
    pose, held = np.array([0.1, 0.2, 0.3]), np.full(3, 9.0)
    assert pair(leader, ordered).follower_pose(pose, held) == pytest.approx([0.1, 0.2, -0.01])
    assert pair(leader, named).follower_pose(pose, held[:2]) == pytest.approx([0.2, 0.1])
    matched = pair(leader, ordered, ["j1=", "j2 = -pan + 90deg", "finger=-jaw"])
    assert matched.follower_pose(pose, held) == pytest.approx([9, np.pi / 2 - 0.1, -0.03])


def test_a_leader_that_keeps_moving_is_caught_and_an_endless_joint_goes_the_short_way(tmp_path):
    arm = chain(tmp_path, "a", "pan", "lift", ("roll", "continuous", 3))

    def leader(t):
        return np.array([1.5 + 0.5 * np.sin(4 * t), 0.5 * np.cos(3 * t), 6.0])

    approach = Approach(arm, np.zeros(3), leader(0))
    goals = np.array([approach.advance(leader(t), 0.01) for t in np.arange(400) / 100])
    assert approach.has_arrived
    assert goals[-1] == pytest.approx(leader(3.99) - [0, 0, 2 * np.pi])
    assert np.diff(goals[goals[:, 0] < 0.95, 0]).max() <= 0.00601


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("bench4", "bench4"), "--leader-port"),
        (("bench4", "bench4", "--leader-port", "a", "--port", "a"), "both on a"),
        (("bench4", "bench4", "--leader-port", "a", "--backend", "sim", "--clock", "stepped"), "real time"),
        (("bench4", "picker", "--leader-port", "a", "--port", "b", "--match", "elbow=elbo"), "elbow"),
        (
            ("bench4", "picker", "--leader-port", "a", "--port", "b", "--match", "base=base+3mm"),
            "no offset in rad",
        ),
        (("elevator", "bench4", "--leader-port", "a", "--port", "b"), "--match"),
        (("bench4", "bench4", "--leader-port", "a", "--port", "b", "--controller", "gravity"), "--float"),
    ],
)
def test_what_makes_no_sense_is_refused_before_a_port_is_opened(options, words):
    result = cli("teleop", *options)
    assert (result.status, words in result.err) == (2, True), result.err


def test_a_leader_that_is_not_calibrated_moves_no_real_arm(tmp_path):
    leader = turntable(tmp_path, "a", FEETECH.replace("true", "false"))
    result = cli("teleop", leader, turntable(tmp_path, "b", DAMIAO), "--leader-port", "a", "--port", "b")
    assert (result.status, "leader is not calibrated" in result.err) == (2, True)
