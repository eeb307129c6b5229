"""`armbridge plan`."""

import json
import tomllib

import numpy as np
import pytest

from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from tests.commands import cli
from tests.controllers.planning import judges
from tests.controllers.planning.arms import planar_arm
from tests.shared_files import shared


def test_the_table_is_at_the_arms_rate_and_is_not_overwritten(tmp_path):
    out = tmp_path / "move.csv"
    arguments = ("plan", "elevator", "--from", "front", "--to=0,220deg", "--out", out)
    result = cli(*arguments, "--json").json
    assert out.read_text().startswith("time,lift.position,lift.velocity,pivot.position,pivot.velocity\n")
    t, q, qd = judges.read_table(out.read_text())
    judges.assert_elevator_safe(t, q, qd)
    assert t[1] == 0.002 and result["duration"] == t[-1] <= 1.3
    assert result["closest"] == pytest.approx(judges.tower_gap(q).min(), abs=1e-6)
    assert cli(*arguments).status == 2 and cli(*arguments, "--force", "--speed", 0.5).status == 0
    assert judges.read_table(out.read_text())[0][-1] == pytest.approx(2 * t[-1], rel=0.02)


def test_a_pose_of_the_tool_is_reached_round_a_box_given_on_the_command_line():
    model = load_arm("bench4").model
    target = model.link_pose([1, 0.9, 1.0, 0.3])
    result = cli(
        *(
            "plan",
            "bench4",
            "--from=-1,0.9,1,0.3",
            "--box",
            "0.4,0,0.2,0.16,0.16,0.4",
            "--floor",
            0,
            "--json",
        ),
        *("--to-point", ",".join(map(str, target[:3, 3])), "--rpy", f"0,{np.degrees(2.2)}deg,1"),
    ).json
    assert np.allclose(model.link_pose(result["goal"]), target, atol=1e-6)
    assert result["method"] == "sampling" and "box1" in result["closest_bodies"]


def test_a_pair_can_be_ignored_beside_those_in_the_arm_file():
    result = cli("plan", "elevator", "--to", "back", "--ignore", "intake,tower", "--json").json
    assert result["method"] == "direct" and result["duration"] == pytest.approx(1.158, abs=0.002)
    assert ["tower", "arm", "told to ignore"] in result["ignored"]


def test_a_planned_file_runs_with_the_guard_on(tmp_path):
    assert cli("plan", "elevator", "--to", "back", "--out", tmp_path / "move.csv").status == 0
    result = cli("run", "elevator", "--controller", "computed-torque", "--motion", tmp_path / "move.csv")
    assert result.status == 0, result.err


def test_links_that_cannot_be_checked_are_named_everywhere(tmp_path):
    arguments = ("plan", shared("urdf/ur5/ur5_robot.urdf"), "--to", "1,-1,1,0,0,0")
    result = cli(*arguments, "--report", tmp_path / "plan.html")
    assert result.status == 0 and "NOT be checked" in result.out and "forearm_link" in result.err
    assert "NOT checked" in (tmp_path / "plan.html").read_text()
    assert "forearm_link" in cli(*arguments, "--json").json["unchecked"]


def test_names_stay_text_in_the_report_and_the_table(tmp_path):
    path = planar_arm(tmp_path, ["revolute", "revolute"]).urdf_path
    path.write_text(path.read_text().replace("joint1", "=&lt;script&gt;$\\a$"))
    report, out = tmp_path / "plan.html", tmp_path / "move.csv"
    assert cli("plan", path, "--to", "1,1", "--report", report, "--out", out).status == 0
    page = report.read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and page.count("data:image/png") == 3
    assert ",=" not in out.read_text()
    assert read_log(out, load_arm(path)).recording.q[-1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give one goal"),
        (["--to", "bak"], "did you mean 'back'"),
        (["--to", "0,66deg"], "the goal is in collision: tower and intake overlap"),
        (
            ["--from", "0.352,66deg", "--to", "back"],
            "the start is in collision: tower and intake are 6.355 mm",
        ),
        (["--to-point", "1,0,0.5"], "misses it by 0.5555 m"),
        (["--to-point", "1,nan,0"], "--to-point is '1,nan,0'"),
        (["--to", "back", "--rpy", "0,0,0"], "give --to-point"),
        (["--to", "back", "--speed", "2"], "--speed is 2"),
        (["--all", "moves"], "--out is for a single one"),
        (["--to", "back", "--straight"], "after 49 of 603 mm"),
        (["--to", "back", "--box", "1,2,3"], "X,Y,Z,DX,DY,DZ"),
        (["--to", "back", "--floor", "0.3"], "floor"),
    ],
)
def test_what_cannot_be_planned_is_explained_and_writes_nothing(tmp_path, arguments, words):
    result = cli("plan", "elevator", *arguments, "--out", tmp_path / "move.csv")
    assert result.status == 2 and words in result.err and not list(tmp_path.iterdir())


def test_obstacles_that_a_run_would_not_know_are_printed_for_the_arm_file(tmp_path):
    ends = "--from=-1,0.9,1,0.3", "--to=-0.9,0.9,1,0.3"
    result = cli("plan", "bench4", *ends, "--box", "0.4,0.3,0.2,0.1,0.1,0.4", "--out", tmp_path / "move.csv")
    scene = tomllib.loads(result.err.partition("\n\n")[2])["scene"]
    assert scene["obstacles"] == {"box1": {"xyz": [0.4, 0.3, 0.2], "box": [0.1, 0.1, 0.4]}}


def test_every_move_between_the_named_poses_is_written_with_feed_forward_and_the_grid(tmp_path):
    index = cli("plan", "elevator", "--all", tmp_path, "--json").json
    assert index == json.loads((tmp_path / "moves.json").read_text()) and len(index["moves"]) == 8 * 7
    for move in index["moves"]:
        rows = np.loadtxt(tmp_path / move["file"], delimiter=",", skiprows=1)
        t, (q, qd, qdd, effort) = rows[:, 0], (rows[:, first::4] for first in range(1, 5))
        judges.assert_ends(q, qd, index["poses"][move["start"]], index["poses"][move["goal"]])
        judges.assert_elevator_safe(t, q, qd)
        assert t[-1] == move["duration"] and np.allclose(effort, judges.elevator_torques(q, qd, qdd))
        assert np.allclose(np.median(np.abs(np.diff(qd, axis=0) / t[1] - qdd[:-1]), axis=0), 0, atol=1e-6)
    grid = json.loads((tmp_path / index["grid"]).read_text())
    q = np.random.default_rng(0).uniform(judges.LOWER, judges.UPPER, (3000, 2))
    free, gaps = (
        np.array(grid["free"])[tuple(((q - grid["corner"]) // grid["cell"]).astype(int).T)],
        judges.tower_gap(q),
    )
    assert gaps[free == 1].min() >= 0.01 and gaps[free == 0].max() < 0.02
    assert cli("plan", "elevator", "--all", tmp_path).status == 2
    single = (
        "plan",
        "elevator",
        "--from",
        "top",
        "--to",
        "back",
        "--feed-forward",
        "--out",
        tmp_path / "one.csv",
    )
    assert (
        cli(*single).status == 0
        and (tmp_path / "one.csv").read_text() == (tmp_path / "top-to-back.csv").read_text()
    )
    assert (
        cli("run", "elevator", "--controller", "computed-torque", "--motion", tmp_path / "one.csv").status
        == 0
    )


def test_a_refused_move_leaves_the_others_and_no_pose_name_leads_out_of_the_folder(tmp_path):
    planar_arm(tmp_path, ["revolute"])
    (arm := tmp_path / "arm.toml").write_text(
        'urdf = "planar.urdf"\n[poses]\n"../a" = [1]\n"../A" = [2]\ninside = [0]\n'
        "[scene.obstacles]\nball = { sphere = 0.05, xyz = [0.2, 0, 0.1] }\n"
    )
    result = cli("plan", arm, "--all", tmp_path / "moves")
    assert (
        result.status == 2
        and "Wrote 2 of 6 moves" in result.out
        and "inside to ../a: the start is in" in result.err
    )
    files = {path.name for path in (tmp_path / "moves").iterdir()}
    assert files == {"___a-to-___A_.csv", "___A_-to-___a.csv", "moves.json", "grid.json"}
    assert "there are 0" in cli("plan", tmp_path / "planar.urdf", "--all", tmp_path / "none").err
