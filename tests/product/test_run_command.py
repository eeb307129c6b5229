from collections import deque

import numpy as np
import pytest

from armbridge import Impedance, read_log
from armbridge.bridge import Bridge
from armbridge.cli.running.live import switches_for
from armbridge.config.load import load_arm
from armbridge.workflows.bench.run import InteractiveRun
from tests.arms import Kept
from tests.commands import cli

CONTROLLERS = """
import numpy as np
class Idle:
    def reset(self, state): pass
    def update(self, state, target): return state.effort
class Modelled(Idle):
    def __init__(self, robot, share=1.0): self.robot, self.share = robot, share
    def update(self, state, target): return self.share * self.robot.gravity_torques(state.q)
class Failing(Idle):
    def update(self, state, target): return 1 / 0
class Chatty(Idle):
    def reset(self, state): print("debug")
class Half:
    def reset(self, state): pass
class Leaving(Idle):
    def update(self, state, target): raise SystemExit(0)
class Misshapen(Modelled):
    def update(self, state, target): return self.helper(state)
    def helper(self, state): return self.robot.gravity_torques(state.q[:2])
class Typed(Idle):
    def __init__(self, count=0, quiet=False): assert (type(count), quiet) == (int, True)
class Lost(Idle):
    def update(self, state, target): return state.effort * (1 if state.t < 0.15 else np.nan)
from armbridge import Controller
class Annotated(Controller):
    def update(self, state, target): return state.effort.astype(object)
class Open(Idle):
    def __init__(self, **settings): pass
class Interrupted(Idle):
    def update(self, state, target):
        if state.t > 0.099: raise KeyboardInterrupt
        return state.effort
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "controllers.py").write_text(CONTROLLERS)
    return f"{tmp_path / 'controllers.py'}:"


def column(result, key):
    return np.array([joint[key] for joint in result.json["joints"].values()])


def test_bench4_stays_within_half_a_degree_of_the_kicks_prediction():
    kick = cli("run", "bench4", "--motion", "kick", "--json").json["kick"]
    assert np.degrees(max(kick["moved"])) == pytest.approx(20, abs=2)
    assert np.degrees(max(kick["off_prediction"])) < 0.5


def test_a_move_ends_at_its_pose():
    result = cli("run", "bench4", "--controller", "computed-torque", "--to=0.2,20deg,1,-1", "--json")
    assert column(result, "position") == pytest.approx([0.2, np.radians(20), 1, -1], abs=1e-4)


@pytest.mark.parametrize("name", ["Idle", "Modelled", "Annotated", "Open"])
def test_a_users_controller_is_given_the_model_if_it_wants_one(own, name):
    result = cli("run", "bench4", "--controller", own + name, "--start", "reach", "--seconds", 0.2, "--json")
    assert column(result, "position") == pytest.approx([0, 0.5, 0.7, -0.4])
    assert result.json["ticks"] == 100


def test_a_fault_exits_with_1_and_is_in_the_json(own):
    result = cli("run", "bench4", "--controller", own + "Modelled", "--set", "share=nan", "--json")
    assert (result.status, result.json["ok"], result.json["fault"]["cause"]) == (1, False, "command")
    assert result.json["fault"]["joint"] in result.err


def test_an_error_in_a_users_controller_is_placed_and_a_traceback_comes_only_on_request(own):
    result = cli("run", "bench4", "--controller", own + "Failing")
    assert result.status == 1
    assert "ZeroDivisionError: division by zero (controllers.py, line 10)" in result.err
    assert "Traceback" not in result.err
    with pytest.raises(ZeroDivisionError):
        cli("run", "bench4", "--controller", own + "Failing", "--traceback")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--controller", "gravty"], "did you mean 'gravity'"),
        (["--controller", "{own}Idel"], "did you mean 'Idle'"),
        (["--controller", "{own}Half"], "no update()"),
        (["--controller", "{own}Modelled", "--set", "shar=1"], "did you mean 'share'"),
        (["--controller", "{own}Typed"], "(controllers.py, line 21)"),
        (["--controller", "gravity", "--set", "friction=1.5"], "from 0 to 1"),
        (["--set", "elbo.kp=1"], "did you mean 'elbow'"),
        (["--secnds", "1"], "--seconds"),
        (["--seconds", "soon"], "run --help"),
        (["--set", "kq=1"], "unknown setting 'kq'"),
        (["--set", "kp=1,2"], "4 of them"),
        (["--backend", "hardwear"], "did you mean 'hardware'"),
        (["--backend", "hardware"], "no port"),
        (["--motion", "sweeep"], "did you mean 'sweep'"),
        (["--to", "0,0,9,0"], "elbow = 9 rad is outside"),
        (["--to", "up", "--motion", "sweep"], "not both"),
        (["--seconds", "-1"], "0 or more"),
        (["--seconds", "nan"], "0 or more"),
        (["--rate", "0"], "rate = 0"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_no_log(tmp_path, own, arguments, words):
    result = cli(
        "run", "bench4", "--log", tmp_path / "run.mcap", *(each.format(own=own) for each in arguments)
    )
    assert (result.status, result.out) == (2, "")
    assert words in result.err
    assert len(result.err.splitlines()) <= 2
    assert not (tmp_path / "run.mcap").exists()


def test_a_log_is_not_overwritten_unless_forced(tmp_path):
    (log := tmp_path / "run.mcap").write_text("precious")
    assert cli("run", "bench4", "--seconds", 0.01, "--log", log).status == 2
    assert log.read_text() == "precious"
    assert cli("run", "bench4", "--seconds", 0.01, "--log", log, "--force").status == 0


def test_a_bench_test_fails_on_the_joint_that_misses_its_tolerance(tmp_path):
    steps = '[[steps]]\nto = "level"\ncontroller = "position"\nfinal = { base = "0.1deg", shoulder = %s }'
    for tolerance, status in (('"3deg"', 0), (0.01, 1)):
        (tmp_path / "test.toml").write_text(steps % tolerance)
        result = cli("run", "bench4", "--test", tmp_path / "test.toml", "--json")
        [check] = result.json["checks"]
        assert (result.status, check["joint"], check["passed"]) == (status, "shoulder", not status)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("finl = 1", "did you mean 'final'"),
        ("drift = 1", "step 1: holds still"),
        ("to = 'up'\nfinal = {elbo = 1}", "did you mean 'elbow'"),
    ],
)
def test_a_bad_bench_test_is_refused_before_anything_moves(tmp_path, step, words):
    (tmp_path / "test.toml").write_text(f"[[steps]]\n{step}")
    result = cli("run", "bench4", "--test", tmp_path / "test.toml")
    assert result.status == 2
    assert words in result.err


def test_json_is_all_that_standard_output_holds_whatever_is_printed_or_goes_wrong(own):
    chatty = cli("run", "bench4", "--controller", own + "Chatty", "--seconds", 0.01, "--json")
    assert (chatty.json["ok"], chatty.err) == (True, "debug\n")
    assert (
        "ZeroDivisionError" in cli("run", "bench4", "--controller", own + "Failing", "--json").json["error"]
    )


def test_a_refused_run_touches_no_log_even_when_forced(tmp_path):
    assert cli("init", "bench4", "--driver", "feetech", "--out", tmp_path / "arm.toml").status == 0
    (log := tmp_path / "run.mcap").write_text("precious")
    result = cli("run", tmp_path / "arm.toml", "--controller", "gravity", "--log", log, "--force")
    assert (result.status, log.read_text()) == (2, "precious")


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "bench4", "--log"),
        ("export", "a.csv"),
        ("plan", "elevator", "--from", "front", "--to", "back", "--out"),
    ],
)
def test_a_file_of_another_kind_is_not_overwritten_even_when_forced(tmp_path, arguments):
    (other := tmp_path / "arm.toml").write_text("precious")
    result = cli(*arguments, other, "--force")
    assert (result.status, other.read_text()) == (2, "precious")
    assert "end its name in ." in result.err


def test_the_settings_of_a_users_controller_are_logged_and_used_again(tmp_path, own):
    log, controller = tmp_path / "run.mcap", ("--controller", own + "Modelled")
    assert (
        cli("run", "bench4", *controller, "--set", "share=0.99", "--seconds", 0.1, "--log", log).status == 0
    )
    assert cli("replay", log, "--verify", *controller).status == 0
    assert cli("replay", log, "--verify", *controller, "--set", "share=1").status == 1


@pytest.mark.parametrize(("name", "line"), [("Leaving", 16), ("Misshapen", 19)])
def test_a_controller_that_cuts_the_run_short_fails_it_and_its_line_is_named(own, name, line):
    result = cli("run", "bench4", "--controller", own + name, "--json")
    assert result.status != 0
    assert f"(controllers.py, line {line})" in result.json["error"]


def test_a_setting_keeps_its_type(own):
    settings = "--set", "count=3", "--set", "quiet=true"
    assert cli("run", "bench4", "--controller", own + "Typed", *settings, "--seconds", 0.01).status == 0


def test_one_joints_gain_is_set_by_name(tmp_path):
    settings = "--set", "kp=40", "--set", "elbow.kp=25"
    assert cli("run", "bench4", *settings, "--seconds", 0.01, "--log", tmp_path / "run.mcap").status == 0
    events = cli("replay", tmp_path / "run.mcap", "--json").json["events"]
    assert [each["settings"] for each in events if each["kind"] == "run"] == [{"kp": [40, 40, 25, 40]}]


def test_a_bench_test_that_the_servos_cannot_finish_is_not_begun(tmp_path):
    assert cli("init", "bench4", "--driver", "feetech", "--out", tmp_path / "arm.toml").status == 0
    (tmp_path / "test.toml").write_text(
        '[[steps]]\nto = "home"\n[[steps]]\nseconds = 1\ncontroller = "gravity"'
    )
    result = cli("run", tmp_path / "arm.toml", "--test", tmp_path / "test.toml", "--log", tmp_path / "a.mcap")
    assert (result.status, (tmp_path / "a.mcap").exists()) == (2, False)
    assert "step 2: the gravity controller commands torque" in result.err


def test_only_the_keys_that_an_arm_can_obey_are_taken():
    arm = load_arm("bench4")
    assert switches_for(arm, "/dev/port") == "gpcioseH"
    assert switches_for(arm.changed(bus={"driver": "feetech"}), None) == "iose"


def test_a_switch_does_not_outlast_the_seconds_that_were_asked():
    with Bridge("bench4") as bridge:
        kept = Kept(bridge)
        requests = deque(["computed-torque"])
        InteractiveRun(bridge, "impedance", {}, Impedance(bridge.model), None, True, requests).run(
            0.2, None, "sweep"
        )
    assert [each["controller"] for each in kept.details("run")] == ["impedance", "computed-torque"]
    assert len(kept.run) == pytest.approx(100, abs=2)


def test_a_step_that_was_cut_short_or_never_begun_passes_nothing(tmp_path, own):
    steps = [("impedance", 0.1), (own + "Lost", 0.1), ("impedance", 0.1)]
    text = "".join(f"[[steps]]\ncontroller = '{name}'\nseconds = {s}\ndrift = 1\n" for name, s in steps)
    (tmp_path / "test.toml").write_text(text)
    result = cli("run", "bench4", "--test", tmp_path / "test.toml", "--json")
    checks = [(each["passed"], each["value"] is None, each["unit"]) for each in result.json["checks"]]
    assert checks == [(True, False, "rad"), (False, True, "rad"), (False, True, "rad")]


def test_an_interrupted_run_still_gives_its_summary_and_its_log(tmp_path, own):
    result = cli("run", "bench4", "--controller", own + "Interrupted", "--log", tmp_path / "a.mcap", "--json")
    assert (result.status, result.json["ok"], result.json["ticks"]) == (130, False, 50)


def test_final_is_measured_from_the_pose_even_if_the_seconds_end_first(tmp_path):
    (tmp_path / "test.toml").write_text('[[steps]]\nto = "level"\nseconds = 0.1\nfinal = 0.05')
    result = cli("run", "bench4", "--test", tmp_path / "test.toml", "--json")
    assert (result.status, result.json["checks"][0]["value"]) == (1, pytest.approx(2.05, abs=0.05))


def test_the_tool_goes_to_a_point_along_a_line(tmp_path):
    log, goal = tmp_path / "line.mcap", np.array([0.3, 0.15, 0.25])
    run = cli("run", "bench4", "--start", "reach", "--to-point", "0.3,0.15,0.25", "--straight", "--log", log)
    assert run.status == 0 and "is at 0.300,0.150,0.250 m" in run.out
    path = np.array([load_arm("bench4").model.link_pose(q)[:3, 3] for q in read_log(log).q])
    along = (goal - path[0]) / np.linalg.norm(goal - path[0])
    assert np.linalg.norm(np.cross(path - path[0], along), axis=1).max() < 0.002


def test_the_tool_is_turned_as_asked():
    tool = cli("run", "bench4", "--to-point", "0.35,0,0.3", "--rpy", "0,60deg,0", "--json").json["tool"]
    assert [*tool["xyz"], *tool["rpy"]] == pytest.approx([0.35, 0, 0.3, 0, np.pi / 3, 0], abs=0.002)


def test_a_pose_may_begin_with_here():
    joints = cli("run", "bench4", "--start", "reach", "--to", "here,wrist=1", "--json").json["joints"]
    ended = [joint["position"] for joint in joints.values()]
    assert ended == pytest.approx([*load_arm("bench4").pose("reach")[:3], 1.0], abs=0.002)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--to-point", "2,0,0"], "reach"),
        (["--to-point", "0.3,0"], "X,Y,Z"),
        (["--rpy", "0,0,0"], "--to-point"),
        (["--straight"], "somewhere to go"),
        (["--to", "reach", "--to-point", "0.3,0,0.3"], "one goal"),
    ],
)
def test_a_bad_goal_for_the_tool_is_refused(options, words):
    run = cli("run", "bench4", *options)
    assert run.status == 2 and words in run.err
