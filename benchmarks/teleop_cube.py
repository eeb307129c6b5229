"""An emulated SO-101 leader has an emulated follower pick up a cube and hold it, by the commands alone.

python -m benchmarks.teleop_cube

It runs in real time. The log is then verified, sent to a second follower, and exported as a dataset.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from armbridge import ToolPose, load_arm, read_log
from armbridge.logs.log import Log
from armbridge.logs.ticks import Phase
from armbridge_urdf.frames import rpy_of

ROOT = Path(__file__).parents[1]
SO101 = ROOT.parent / "shared/urdf/so101"
HOLD, LEAD_IN = 30.0, 8.0  # s
CUBE, REACH, LIFT = 0.025, 0.22, 0.06  # m
OPEN, SHUT = 0.7, 0.0
# From the tool's frame, which is at the tip of the fixed jaw, to the middle of the cube.
_GRASP = np.array([-CUBE / 2 - 0.003, 0.0, -0.004])
_COMMAND = sys.executable, "-m", "armbridge"


def prepare(folder: Path, hold: float = HOLD, lead_in: float = LEAD_IN) -> tuple[Path, Path, Path]:
    """Writes the leader's arm file, the follower's and the hand's motion."""
    shutil.copytree(SO101, folder, dirs_exist_ok=True)
    keys: Any = tomlkit.parse((ROOT / "examples/arms/so101.toml").read_text(encoding="utf-8"))
    for joint in keys["joints"].values():
        joint["calibrated"] = True
    (leader := folder / "leader.toml").write_text(tomlkit.dumps(keys), encoding="utf-8")
    model = load_arm(leader).model
    down = model.link_pose([0, 0, 0, np.pi / 2, 0, 0])
    place = np.array([REACH, down[1, 3], CUBE / 2])

    def over(height: float) -> list[float]:
        xyz = place + np.array([0, 0, height]) - down[:3, :3] @ _GRASP
        return list(model.inverse_kinematics(ToolPose(xyz, rpy_of(down)), [0, 0, 0, 1.5, 0, 0])[:5])

    cube = {"box": [CUBE] * 3, "xyz": place.tolist(), "mass": 0.03}
    keys["scene"] = {"floor": 0.0, "clearance": 0.001, "objects": {"cube": cube}}
    keys["poses"] = {"home": [0, -1.0, 1.0, 0.6, 0, 0]}
    (follower := folder / "follower.toml").write_text(tomlkit.dumps(keys), encoding="utf-8")
    heights = [(lead_in, LIFT, OPEN), (1, LIFT / 2, OPEN), (1, 0.002, OPEN), (0.5, 0.002, OPEN)]
    heights += [(1, 0.002, SHUT), (0.5, 0.002, SHUT), (1.5, LIFT, SHUT), (hold + 3, LIFT, SHUT)]
    t = np.cumsum([0, *(seconds for seconds, _, _ in heights)])
    poses = [[*over(height), jaw] for _, height, jaw in [heights[0], *heights]]
    header = ",".join(["time", *(f"{name}.position" for name in model.joint_names)])
    np.savetxt(
        hand := folder / "hand.csv", np.column_stack([t, poses]), delimiter=",", header=header, comments=""
    )
    return leader, follower, hand


def seconds_aloft(log: Log) -> float:
    """For how long, before the arm was parked, the cube was never under half of its lift."""
    frames = [(each.t, np.ravel(each.details["objects"]["cube"])[11]) for each in log.world]
    t, height = np.array(frames).T
    end = log.t[log.phase == Phase.RUN][-1]
    return (
        float(end - t[(height < CUBE / 2 + LIFT / 2) & (t <= end)][-1])
        if height[t <= end][-1] > LIFT / 2
        else 0.0
    )


def armbridge(*words: object) -> dict[str, Any]:
    done = subprocess.run([*_COMMAND, *map(str, words), "--json"], stdout=subprocess.PIPE, text=True)
    print(f"armbridge {words[0]}: exit status {done.returncode}", flush=True)
    return dict(json.loads(done.stdout), status=done.returncode)


def main() -> int:
    if not SO101.exists():
        print("skipped: the SO-101's description is not in ../shared")
        return 0
    with TemporaryDirectory() as scratch:
        leader, follower, hand = prepare(folder := Path(scratch))
        log, again, dataset = folder / "demo.mcap", folder / "again.mcap", folder / "dataset"
        serving = [*_COMMAND, "emulate", str(leader), "--hand", str(hand), "--json"]
        with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as emulator:
            try:
                assert emulator.stdout
                port = json.loads(emulator.stdout.readline())["port"]
                options = "--backend", "emulated", "--seconds", LEAD_IN + 6 + HOLD, "--log", log
                results = [armbridge("teleop", leader, follower, "--leader-port", port, *options)]
            finally:
                emulator.terminate()
        print(results[0])
        results.append(armbridge("replay", log, "--verify"))
        options = "--arm", follower, "--backend", "emulated", "--clock", "stepped", "--log", again
        results += [armbridge("replay", log, *options), armbridge("export", log, dataset, "--lerobot")]
        held = [seconds_aloft(read_log(each)) for each in (log, again)]
    print(f"The cube was held aloft for {held[0]:.1f} s, and in the replay for {held[1]:.1f} s.")
    return int(any(each["status"] for each in results) or min(held) < HOLD)


if __name__ == "__main__":
    sys.exit(main())
