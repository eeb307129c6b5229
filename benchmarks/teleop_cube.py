"""An emulated SO-101 leader has an emulated follower pick up a cube and hold it, by the commands alone.

python -m benchmarks.teleop_cube

The follower is an SO-100, whose meshes are at hand. It runs in real time.
The log is then verified, sent to a second follower, and exported as a dataset.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from armbridge import read_log
from armbridge.logs.log import Log
from armbridge.logs.ticks import Phase
from tests.bridge.sim.so100 import CUBE, OPEN, SHUT, over, so100
from tests.shared_files import SHARED

EXAMPLE = Path(__file__).parents[1] / "examples/arms/so101.toml"
HOLD, LEAD_IN, LIFT = 30.0, 8.0, 0.07  # s, s and m
# Where the leader's zeros are in the follower's URDF.
ZEROS = {"shoulder_lift": 1.75, "elbow_flex": -1.57, "wrist_flex": -0.3}
MATCHES = [f"--match={name}={name}{zero:+}" for name, zero in ZEROS.items()]

_COMMAND = sys.executable, "-m", "armbridge"


def prepare(folder: Path, hold: float = HOLD + 3, lead_in: float = LEAD_IN) -> tuple[Path, Path, Path]:
    """Writes the leader's arm file, the follower's and the hand's motion."""
    arm, leader, follower = so100(), folder / "leader.toml", folder / "follower.toml"
    for path, text, urdf in (
        (leader, EXAMPLE.read_text(encoding="utf-8"), "so101/so101_new_calib.urdf"),
        (follower, arm.snapshot()[1], "so100/so100.urdf"),
    ):
        keys = tomlkit.parse(text.replace("calibrated = false", "calibrated = true"))
        path.write_text(
            tomlkit.dumps(keys.unwrap() | {"urdf": str(SHARED / "urdf" / urdf)}), encoding="utf-8"
        )
    moves = [
        (0, LIFT, OPEN),
        (lead_in, LIFT, OPEN),
        (0.7, LIFT / 2, OPEN),
        (0.8, 0.002, OPEN),
        (0.3, 0.002, OPEN),
    ]
    moves += [(0.7, 0.002, SHUT), (0.3, 0.002, SHUT), (1, LIFT, SHUT), (hold, LIFT, SHUT)]
    poses = np.array([[0, *over(arm, height), jaw] for _, height, jaw in moves])
    rows = np.column_stack(
        [np.cumsum([move[0] for move in moves]), poses - [ZEROS.get(name, 0) for name in arm.joint_names]]
    )
    header = ",".join(["time", *(f"{name}.position" for name in arm.joint_names)])
    np.savetxt(hand := folder / "hand.csv", rows, delimiter=",", header=header, comments="")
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
    if not SHARED.exists():
        print("skipped: the arms' descriptions are not in ../shared")
        return 0
    with TemporaryDirectory() as scratch:
        leader, follower, hand = prepare(folder := Path(scratch))
        log, again, dataset = folder / "demo.mcap", folder / "again.mcap", folder / "dataset"
        serving = [*_COMMAND, "emulate", str(leader), "--hand", str(hand), "--json"]
        with subprocess.Popen(serving, stdout=subprocess.PIPE, text=True) as emulator:
            try:
                assert emulator.stdout
                port = json.loads(emulator.stdout.readline())["port"]
                options = "--backend", "emulated", "--seconds", LEAD_IN + 5 + HOLD, "--log", log
                results = [armbridge("teleop", leader, follower, "--leader-port", port, *MATCHES, *options)]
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
