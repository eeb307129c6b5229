"""The whole job on recordings of two real arms of position servos, with default settings.

    python -m benchmarks.real_servos [FOLDER] [--every N]

FOLDER holds `so101_sage`, `rebot_b601_lerobot` and `servo_baseline.py`, which names the training runs and
scores a prediction. Only the training runs reach `identify`. `--every` thins the runs that are diagnosed.
"""

import argparse
import json
import runpy
import sys
import time
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import mujoco
import numpy as np

from armbridge import predict
from armbridge.clock import SteppedClock
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.logs.read import read_log
from armbridge.logs.ticks import COMMAND_ROWS, POSITION, READING_ROWS, Q
from armbridge.sim.emulated import SteppedEmulation
from armbridge.workflows.compare.compare import compare
from tests.commands import cli
from tests.shared_files import SHARED

MISLEADING = ("sign", "zero", "payload", "link_mass", "torque_scale")
LOGGED = 5  # the jaw is not
_MOVES = 0.05  # rad that a target travels, in a run that moves its joint
_SHIFT, _PAYLOAD, _PAYLOAD_TOLERANCE = 0.3, 0.2, 0.08
_CARRIERS = [1, 2, 3]  # the joints that a payload loads


def command(*arguments) -> dict:
    result = cli(*arguments, "--json")
    if result.status:
        raise RuntimeError(result.err)
    return json.loads(result.out)


def with_jaw(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1))], axis=-1)


def by_predict(arm, t, target, start):
    return predict(arm, t, with_jaw(target), with_jaw(start))[:, :LOGGED]


def by_emulator(arm: Arm, t, target, start):
    """Each target goes down the wire as a goal, as it did in the recording, and each reading comes up it."""
    clock, q = SteppedClock(), np.empty_like(target)
    reading, sent = np.zeros((len(READING_ROWS), arm.model.n)), np.zeros((len(COMMAND_ROWS), arm.model.n))
    with SteppedEmulation(arm, clock, with_jaw(start)) as backend:
        backend.enable(1 / np.median(np.diff(t)))
        began = clock.now() - t[0]
        for row, goal in enumerate(with_jaw(target)):
            clock.sleep_until(began + t[row])
            backend.read(reading)
            q[row], sent[POSITION] = reading[Q, :LOGGED], goal
            backend.write(sent)
    return q


def by_mujoco(path: Path, t, target, start):
    model = mujoco.MjModel.from_xml_path(str(path))
    data, q = mujoco.MjData(model), np.empty_like(target)
    data.qpos[:LOGGED] = start
    for row, goal in enumerate(target):
        mujoco.mj_step(model, data, max(0, round((t[row] - t[0] - data.time) / model.opt.timestep)))
        q[row], data.ctrl[:LOGGED] = data.qpos[:LOGGED], goal
    return q


def planted(log, joint: int, sign: float = 1.0, shift: float = 0.0):
    q = log.recording.q.copy()
    q[:, joint] = sign * q[:, joint] + shift
    return replace(log, recording=replace(log.recording, q=q))


class Checks:
    def __init__(self) -> None:
        self.short = 0

    def __call__(self, what: str, found: str, met: bool) -> None:
        print(f"{what:62}{found:>30}  {'met' if met else 'SHORT'}", flush=True)
        self.short += not met


def agreement(findings: list) -> tuple[float, str]:
    """The least share of one cause and joint's values that lie within three deviations of their median."""
    values = defaultdict(list)
    for each in findings:
        values[each.cause, each.joint].append((each.value, each.uncertainty or 0.0))
    shares = {
        key: np.mean([abs(x - np.median([v for v, _ in pairs])) <= 3 * doubt for x, doubt in pairs])
        for key, pairs in values.items()
    }
    named = "; ".join(f"{cause} at {joint} in {len(pairs)}" for (cause, joint), pairs in values.items())
    return min(shares.values(), default=1.0), named or "none"


def diagnoses(paths: list[Path], held_out: list[Path], first: Arm, fitted: Arm, check: Checks) -> None:
    findings = [each for path in paths for each in compare(read_log(path, first)).findings]
    share, named = agreement(findings)
    print(f"findings with the file from init: {named}")
    signs = sum(each.cause == "sign" for each in findings)
    check("init: sign findings (required: none)", f"{signs} in {len(paths)} runs", not signs)
    check("init: values within 3 deviations of their median (90 %)", f"{share:.0%}", share >= 0.9)
    logs = [read_log(path, fitted) for path in held_out]
    alarms = sum(any(each.cause in MISLEADING for each in compare(log).findings) for log in logs)
    check(
        "fitted: runs with a sign, zero, mass or scale (1 at most)", f"{alarms} of {len(logs)}", alarms <= 1
    )

    hits, masses = defaultdict(list), []
    heavier = fitted.changed(payload={"mass": fitted.file.payload.mass + _PAYLOAD})
    for number, log in enumerate(logs):
        moves = np.flatnonzero(np.ptp(log.recording.target[:, :LOGGED], axis=0) > _MOVES)
        joint = int(moves[number % len(moves)])
        for cause, change in ("sign", {"sign": -1.0}), ("zero", {"shift": _SHIFT}):
            found = compare(planted(log, joint, **change)).findings[:1]
            hits[cause].append([(x.cause, x.joint) for x in found] == [(cause, fitted.joint_names[joint])])
        if np.isin(moves, _CARRIERS).any():
            found = [x.value for x in compare(replace(log, arm=heavier)).findings[:1] if x.cause == "payload"]
            hits["payload"].append(bool(found) and abs(found[0] + _PAYLOAD) <= _PAYLOAD_TOLERANCE)
            masses += found
    for cause, right in hits.items():
        check(
            f"planted {cause}: the first finding (90 %)",
            f"{sum(right)} of {len(right)}",
            np.mean(right) >= 0.9,
        )
    print(f"the planted {_PAYLOAD} kg came back as {-max(masses):.3f} to {-min(masses):.3f} kg")


def so101(folder: Path, scratch: Path, every: int, check: Checks) -> None:
    baseline = SimpleNamespace(**runpy.run_path(str(folder / "servo_baseline.py")))
    paths = sorted((folder / "so101_sage").glob("*.csv"))
    training = [path for path in paths if path.stem in baseline.TRAINING]
    held_out = [path for path in paths if path not in training]
    first, fitted, xml = scratch / "init.toml", scratch / "fit/arm.toml", scratch / "so101.xml"
    urdf = folder.parent / "urdf/so101/so101_new_calib.urdf"
    command("init", urdf, "--driver", "feetech", "--motor", "STS3215-12V", "--out", first)
    began = time.perf_counter()
    command("identify", *training, "--arm", first, "--out", fitted.parent)
    seconds, lasted = time.perf_counter() - began, sum(np.ptp(baseline.read(path)[0]) for path in training)
    check(
        "the fit's time over the runs' (0.25 at most)",
        f"{seconds:.0f} s of {lasted:.0f} s",
        seconds < lasted / 4,
    )

    runs = [baseline.read(path) for path in held_out]
    lag = baseline.fitted_lag([baseline.read(path) for path in training])
    print(f"position = target: {baseline.score(lambda t, target, start: target, runs):.1f} mrad")
    print(f"a fitted lag: {baseline.score(lag, runs):.1f} mrad")
    at_16 = load_arm(first).changed(joints={name: {"servo_p": 16} for name in load_arm(first).joint_names})
    print(
        f"predict, with init's file and P = 16: {baseline.score(partial(by_predict, at_16), runs):.1f} mrad"
    )
    score = baseline.score(partial(by_predict, fitted), runs)
    check("predict, with the fitted file (6 mrad at most)", f"{score:.2f} mrad", score <= 6)
    command("export", fitted, xml)
    for name, follow in (
        ("emulator", partial(by_emulator, load_arm(fitted))),
        ("MuJoCo", partial(by_mujoco, xml)),
    ):
        scores, lags = (np.array([baseline.score(x, [run]) for run in runs[::every]]) for x in (follow, lag))
        found = f"{np.median(scores):.1f} mrad; {np.sum(scores < lags)} of {len(scores)} runs"
        check(f"{name}: median, and better than the lag in", found, np.median(scores) < np.median(lags))
    diagnoses(paths[::every], held_out[::every], load_arm(first), load_arm(fitted), check)


def rebot(folder: Path, scratch: Path, check: Checks) -> None:
    given = folder, "--arm", folder / "reBot-DevArm_fixend.urdf", "--map", "name={i}"
    print(f"reBot: {command('compare', *given)['verdict']}")
    command("replay", *given, "--no-view")
    held = command("identify", *given, "--out", scratch / "rebot")["held_out"]
    found = f"{1e3 * held['after']:.1f} mrad against {1e3 * held['position_equals_target']:.1f}"
    check("reBot: held out, against position = target", found, held["after"] < held["position_equals_target"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=SHARED / "logs")
    parser.add_argument("--every", type=int, default=1)
    options, check = parser.parse_args(), Checks()
    if not (options.folder / "so101_sage").exists():
        print(f"skipped: the recordings are not in {options.folder}")
        return 0
    with TemporaryDirectory() as scratch:
        rebot(options.folder.resolve() / "rebot_b601_lerobot", Path(scratch), check)
        so101(options.folder.resolve(), Path(scratch), options.every, check)
    return int(check.short > 0)


if __name__ == "__main__":
    sys.exit(main())
