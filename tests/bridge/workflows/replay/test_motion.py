import numpy as np
import pytest

from armbridge import Bridge, Impedance
from armbridge.clock import SteppedClock
from armbridge.config.load import load_arm
from armbridge.logs.motion import read_motion
from armbridge.logs.read import own_log, read_log
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.runtime.backends import open_backend
from armbridge_controllers.trajectories.glide import Glide
from armbridge_urdf.errors import InputError
from tests.arms import pendulum, saved
from tests.bridge.logs.records import random_ticks, write_log
from tests.commands import cli

START = np.array([0.2, 0.1, 1.0, 0.3])
ENCODER_STEP = 2 * np.pi / 4096


def wave(t, hertz=0.5):
    """From rest to rest in each period: position and acceleration."""
    turn = 2 * np.pi * hertz
    return START + 0.2 * (1 - np.cos(turn * t[:, None])), 0.2 * turn**2 * np.cos(turn * t[:, None])


def table(folder, arm, t, q, qd=None):
    signals = ("position",) if qd is None else ("position", "velocity")
    header = ",".join(["time", *(f"{joint}.{signal}" for signal in signals for joint in arm.joint_names)])
    rows = np.column_stack([t, q] if qd is None else [t, q, qd])
    np.savetxt(path := folder / "motion.csv", rows, delimiter=",", header=header, comments="")
    return path


def ticks_of(path):
    return Ticks(np.concatenate([each.rows for each in own_log(path).stream() if isinstance(each, Ticks)]))


def assert_is_within_limits(motion, arm):
    assert (np.abs(motion.qd) <= 1.05 * arm.limits.velocity).all()
    assert (np.abs(motion.qdd) <= 1.11 * arm.limits.acceleration).all()
    assert (np.abs(motion.qd[[0, -1]]) <= 0.02 * arm.limits.velocity).all()
    np.testing.assert_allclose(np.gradient(motion.q, motion.t, axis=0), motion.qd, atol=0.02)


def test_a_clean_table_at_the_limits_is_followed_exactly(tmp_path, arm):
    glide = Glide(arm.home, arm.pose("side"), arm.limits, speed=1.0)
    t = np.linspace(0, glide.duration, 400)
    q, qd = np.array([(each.q, each.qd) for each in map(glide.sample, t)]).transpose(1, 0, 2)
    motion = read_motion(table(tmp_path, arm, t, q, qd), arm)
    assert motion.duration == glide.duration
    np.testing.assert_allclose(motion.sample(0.4321).q, glide.sample(0.4321).q, atol=1e-8)


def test_uneven_times_and_encoder_steps_give_a_smooth_feed_forward(tmp_path, arm):
    t = np.arange(401) / 100 + np.append(0, np.random.default_rng(0).uniform(-0.003, 0.003, 400))
    q = np.round(wave(t)[0] / ENCODER_STEP) * ENCODER_STEP
    motion = read_motion(table(tmp_path, arm, t, q, np.gradient(q, t, axis=0)), arm)
    inner = (motion.t > 0.3) & (motion.t < 3.7)
    true_q, true_qdd = wave(motion.t[inner])
    differenced = np.gradient(np.gradient(q, t, axis=0), t, axis=0) - wave(t)[1]
    assert motion.duration == pytest.approx(4.0, abs=0.11)
    assert np.abs(motion.q[inner] - true_q).max() < ENCODER_STEP
    assert (motion.qdd[inner] - true_qdd).std() < differenced.std() / 20


def test_a_motion_that_is_too_fast_is_slowed_and_says_so(tmp_path, arm, caplog):
    t = np.arange(201) / 200
    motion = read_motion(table(tmp_path, arm, t, wave(t, hertz=3)[0]), arm)
    assert_is_within_limits(motion, arm)
    assert "slowed to" in caplog.text
    assert motion.q.max(axis=0) == pytest.approx(START + 0.4, abs=0.01)


def test_a_log_cut_in_mid_move_starts_and_ends_at_rest_on_its_own_path(tmp_path, arm):
    t = np.arange(50, 151) / 100
    q = wave(t)[0]
    motion = read_motion(table(tmp_path, arm, t, q), arm)
    assert_is_within_limits(motion, arm)
    np.testing.assert_allclose(motion.q[[0, -1]], q[[0, -1]], atol=1e-3)
    assert motion.duration < 1.5


def test_waypoints_are_joined_without_overshoot(tmp_path, arm):
    q = START + np.array([0, 0.5, 0.5, 0])[:, None]
    motion = read_motion(table(tmp_path, arm, np.arange(4.0), q), arm)
    assert_is_within_limits(motion, arm)
    np.testing.assert_allclose(motion.sample(1.5).q, q[1], atol=1e-3)
    assert (motion.q <= q[1] + 1e-3).all()


def test_a_jump_at_a_switch_of_backend_becomes_a_glide(tmp_path, arm):
    before, after = random_ticks(100), random_ticks(100, start=0.2)
    before["q"][:], after["q"][:] = START, START + 1
    motion = read_motion(write_log(tmp_path / "run.mcap", arm, before, Event(0.2, "backend", {}), after), arm)
    assert_is_within_limits(motion, arm)
    assert motion.duration < 3


@pytest.mark.parametrize(("rows", "size"), [([80], 0.5), ([0], -0.3), ([200], 999.0), ([50, 51, 52], 1.0)])
def test_a_spike_is_told_of_and_not_sent(tmp_path, arm, caplog, rows, size):
    t = np.arange(201) / 100
    q = wave(t)[0]
    clean = read_motion(table(tmp_path, arm, t, q), arm)
    q[rows, 2] += size
    motion = read_motion(table(tmp_path, arm, t, q), arm)
    assert "position of elbow spikes" in caplog.text
    np.testing.assert_allclose(motion.q, clean.q, atol=1e-3)


def test_a_longer_dropout_is_refused(tmp_path, arm):
    t = np.arange(201) / 100
    q = wave(t)[0]
    q[80:100, 2] = 0.0
    with pytest.raises(InputError, match=r"at 0.79 s elbow jumps by 1.36 rad in 10 ms"):
        read_motion(table(tmp_path, arm, t, q), arm)


def test_what_no_pace_can_mend_is_refused(tmp_path, arm):
    t = np.arange(101) / 50
    q = wave(t)[0]
    with pytest.raises(InputError, match=r"shoulder is at 2\.0\d+ rad, outside its limits, -2 to 2"):
        read_motion(table(tmp_path, arm, t, q + np.array([0, 1.7, 0, 0])), arm)
    with pytest.raises(InputError, match=r"shoulder needs .* over its limit of 1$"):
        read_motion(table(tmp_path, arm, t, q), arm.changed(joints={"shoulder": {"effort": 1.0}}))


def test_the_arm_approaches_slowly_and_only_then_does_the_motion_start(tmp_path, arm):
    t, out = np.arange(101) / 50, tmp_path / "sent.mcap"
    far = ",".join(map(str, START + np.array([1, 0, 0, 0])))
    source = table(tmp_path, arm, t, wave(t)[0])
    result = cli(
        "replay", source, "--arm", "bench4", "--backend", "sim", "--start", far, "--log", out, "--json"
    )
    assert result.json["joints"]["base"]["tracking"] < 0.005

    ticks = ticks_of(out)
    running = ticks["phase"] == Phase.RUN
    assert ticks["q"][0, 0] == pytest.approx(START[0] + 1)
    assert np.abs(ticks["qd"][: running.argmax()]).max() <= 0.5 * arm.limits.velocity.max()
    since = (ticks["t"] - ticks["t"][running.argmax()])[running].clip(max=2.0)
    np.testing.assert_allclose(ticks["q"][running], wave(since)[0], atol=0.005)


class LateClock(SteppedClock):
    """Wakes up to 6 ms late, which is 3 ms either way of its mean."""

    def __init__(self):
        super().__init__()
        self._random = np.random.default_rng(0)

    def sleep_until(self, deadline):
        super().sleep_until(deadline + self._random.uniform(0, 0.006))


def test_scheduling_jitter_neither_stretches_a_replay_nor_shakes_its_feed_forward(tmp_path, arm):
    arm, clock, t = arm.changed(rate=100), LateClock(), np.arange(401) / 100
    motion = read_motion(table(tmp_path, arm, t, wave(t)[0]), arm)
    backend = open_backend("sim", arm, clock, port=None, start=START)
    with Bridge(arm, backend, clock=clock, log=tmp_path / "run.mcap") as bridge:
        bridge.run(Impedance(bridge.model), 4.0, motion=motion)

    ticks = ticks_of(tmp_path / "run.mcap")
    ticks = Ticks(ticks.rows[ticks["phase"] == Phase.RUN])
    since = ticks["t"] - ticks["t"][0]
    assert np.ptp(np.diff(since)) > 0.008
    assert np.abs(since - np.arange(len(since)) / 100).max() < 0.0061
    np.testing.assert_allclose(ticks["target_qdd"][30:-30], wave(since)[1][30:-30] * np.ones(4), atol=0.05)
    np.testing.assert_allclose(ticks["q"], wave(since)[0], atol=0.02)


def test_playback_needs_no_display(tmp_path, arm, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    ticks = random_ticks(501, start=7.0)
    fault = Event(8.0, "fault", {"message": "elbow \x1b[2J [red]ran away"})
    result = cli("replay", write_log(tmp_path / "run.mcap", arm, ticks, fault), "--speed", 0.5)
    assert result.status == 0
    assert "no display" in result.err
    assert "1.00 s, 501 samples, 500 a second" in result.out
    assert f"{ticks['q'][:, 2].max():.3f} rad" in result.out
    assert r"1.00 s  fault: elbow \x1b[2J [red]ran away" in result.out


def test_a_mirrored_arm_is_only_read_and_its_log_can_be_sent_to_an_arm(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    mirror, path = (
        ("mirror", "bench4", "--backend", "emulated", "--clock", "stepped", "--seconds", 0.2),
        tmp_path / "a.mcap",
    )
    refused = cli(*mirror)
    assert refused.status == 2
    assert "no display" in refused.err
    assert cli(*mirror, "--no-view", "--json").json["joints"]["elbow"]["last"] == pytest.approx(2.0, abs=0.01)

    assert "there is no window" in cli(*mirror, "--log", path).err
    recording = read_log(path).recording
    assert (len(recording.t), recording.command, recording.powered.any()) == (100, None, False)
    assert cli("replay", path, "--backend", "sim").status == 0


@pytest.mark.parametrize(("period", "tap"), [(0.02, 0.0), (0.125, 0.08)])
def test_a_table_that_stands_still_or_taps_within_the_limits_is_followed(tmp_path, period, tap):
    rows = "".join(f"{period * k},{0.5 + tap * (k == 20)}\n" for k in range(40))
    (path := tmp_path / "motion.csv").write_text(f"time,hinge.position\n{rows}")
    motion = read_motion(path, load_arm(saved(tmp_path, pendulum())))
    assert motion.q.max() == pytest.approx(0.5 + tap, abs=0.01)


@pytest.mark.parametrize("snap", [0.12, 0.25])
def test_one_snap_of_a_joint_is_eased_and_the_rest_keeps_its_pace(tmp_path, arm, caplog, snap):
    t = np.arange(601) / 30
    q = wave(t, hertz=0.25)[0]
    q[:, 3] = -0.5 + 1.2 * (1 - np.cos(np.pi * np.clip((t - 9) / snap, 0, 1))) / 2
    motion = read_motion(table(tmp_path, arm, t, np.round(q / ENCODER_STEP) * ENCODER_STEP), arm)
    assert_is_within_limits(motion, arm)
    longer = motion.duration - 20
    assert 0.2 < longer < 3
    assert f"takes {longer:.2f} s longer" in caplog.text
    assert float(caplog.text.split("limit of wrist at ")[1].split()[0]) == pytest.approx(
        9 + snap / 2, abs=snap
    )
    for moment, delay in ((3.0, 0.0), (8.0, 0.0), (10.5, longer), (19.0, longer)):
        np.testing.assert_allclose(motion.sample(moment + delay).q, q[round(30 * moment)], atol=0.004)


def test_a_demonstration_that_starts_on_a_stop_is_clipped_and_says_so(tmp_path, arm, caplog):
    t = np.arange(121) / 30
    q = wave(t)[0]
    q[:, 1] += arm.limits.lower[1] - 0.085 - START[1]
    motion = read_motion(table(tmp_path, arm, t, q), arm)
    assert motion.q[:, 1].min() == pytest.approx(arm.limits.lower[1], abs=1e-3)
    assert "clipped to the limits of shoulder" in caplog.text


@pytest.mark.parametrize(
    ("told", "replayed"), [(0.003, 0.003), (0.028, 0.015)], ids=["shut at once", "by hand"]
)
def test_a_gripper_replays_with_its_squeeze_unless_it_was_moved_by_hand(tmp_path, told, replayed):
    arm, t = load_arm("picker"), np.arange(90) / 30
    columns = {f"{name}.position": 0 * t + q for name, q in zip(arm.joint_names, arm.home, strict=True)}
    columns["grip.position"] = np.interp(t, [1, 1.5], [0.028, 0.015])
    columns["grip.target"] = np.where(t < 1, 0.028, told)
    rows = np.column_stack([t, *columns.values()])
    np.savetxt(tmp_path / "a.csv", rows, delimiter=",", header=",".join(["time", *columns]), comments="")
    assert read_motion(tmp_path / "a.csv", arm).q[-1, 4] == pytest.approx(replayed, abs=1e-4)
