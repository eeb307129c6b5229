"""Plants a change in a series of runs, and counts how often its run, cause and joint are named.

    python -m benchmarks.planted_changes [--arms open_manipulator,so101-servos] [--seed 1]

Pinocchio makes the runs. Each arm's links are up to 15 % off its URDF, which also lacks its friction; that
scatters by 8 % from run to run, and no two runs have the same motion. Folders are drawn from one pool of runs
for each arm, so they are not independent. The real runs of `so101_sage` are drawn from in the same way.
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from armbridge import load_arm, read_log
from armbridge.workflows.compare.compare import compare
from armbridge_controllers.estimation.changes.detection import find_changes
from armbridge_controllers.estimation.changes.pooling import Series
from benchmarks.planted_arms import Robot, Run, later, sizes, waves
from benchmarks.planted_faults import ARMS
from benchmarks.real_servos import command
from tests.shared_files import SHARED

CAUSES = ("friction", "payload", "zero", "torque_scale", "delay")
HEALTHY, CHANGED, FOLDER, SCATTER = 24, 3, 20, 0.08
_THINNED = 10  # steps to a row of the log


class Bench:
    """One arm that differs from its URDF. With `servos` it follows goals, and logs no effort."""

    def __init__(self, urdf: Path, count: int, seed: int, *, servos: bool = False) -> None:
        self._urdf, self._count, self._servos = urdf, count, servos
        self._rng = rng = np.random.default_rng(seed)
        self._masses = rng.uniform(0.85, 1.15, count)
        robot = Robot(urdf, count)
        motion = [each[::50] for each in waves(robot, rng, 8)]
        torques = robot.torques(*motion)
        self._size, self.names = sizes(torques), robot.names
        self._friction = self._size * rng.uniform(0.05, 0.2, (2, count))
        self.arm = load_arm(urdf)
        if servos:
            self._gains = np.full((2, count), [[25 * self._size.max()], [self._size.max()]])
            self._friction = self._size.max() * rng.uniform(0.1, 0.2, (2, count))
            loop = {"servo_stiffness": self._gains[0, 0], "servo_damping": self._gains[1, 0]}
            self.arm = self.arm.changed(joints=dict.fromkeys(self.names, loop))

    def record(self, path: Path, cause: str | None = None, joint: int = 0, seconds: float = 8.0) -> Path:
        """Twice the friction, 5 % of the arm's mass more, a zero 0.15 rad off, a motor that gives 0.75 of its
        torque, or 30 ms of delay."""
        real, rng, own = Robot(self._urdf, self._count), self._rng, np.arange(self._count) == joint
        for body, factor in enumerate(self._masses, start=1):
            inertia = real.model.inertias[body]
            real.add_mass(body - 1, (factor - 1) * inertia.mass, inertia.lever)
        friction = (self._friction + np.array([real.coulomb, real.viscous])) * rng.normal(
            1, SCATTER, self._count
        )
        real.coulomb, real.viscous = friction * (1 + own * (cause == "friction"))
        if cause == "payload":
            real.add_mass(self._count - 1, 0.05 * real.mass, np.array([0.01, 0.0, 0.03]))
        motion, scale = waves(real, rng, seconds), 1 - 0.25 * own * (cause == "torque_scale")
        shift, delay = 0.15 * own * (cause == "zero"), 0.03 * (cause == "delay")
        if self._servos:
            held = later(motion[0][np.arange(len(motion[0])) // _THINNED * _THINNED], delay)
            q = real.follow(held, 0 * held, *self._gains * scale)[0]
            signals = {"position": q + shift, "target": motion[0]}
        else:
            effort = np.repeat(real.torques(*(each[::_THINNED] for each in motion)), _THINNED, axis=0)
            signals = {"position": motion[0] + shift, "effort": later(effort, delay) / scale}
        return Run(self.names, signals).write(path, rng, rate=1000 // _THINNED, noise=0.02, bits=12)


def fingerprint(path: Path, arm):
    return compare(read_log(path, arm), fingerprint=True).fingerprint


def changes_in(fingerprints: Iterable) -> list:
    series = Series()
    for each in fingerprints:
        series.add(each)
    return find_changes(series)[0]


def drawn(pool: list, count: int, rng: np.random.Generator) -> list:
    return [pool[k] for k in rng.permutation(len(pool))[:count]]


def false_alarms(name: str, healthy: list, rng: np.random.Generator, draws: int = 40) -> bool:
    alarms = {n: sum(bool(changes_in(drawn(healthy, n, rng))) for _ in range(draws)) for n in (2, 5, FOLDER)}
    counts = "; ".join(f"{count} of {draws} with {n} runs" for n, count in alarms.items())
    print(f"{name}: healthy folders with an alarm: {counts}", flush=True)
    return sum(alarms.values()) <= 0.03 * draws * len(alarms)


def named(name: str, healthy: list, changed: dict, rng: np.random.Generator, draws: int = 3) -> None:
    for (cause, joint), runs in changed.items():
        outcomes = []
        for before, after in (FOLDER - CHANGED, CHANGED), (1, 1):
            found = [changes_in(drawn(healthy, before, rng) + drawn(runs, after, rng)) for _ in range(draws)]
            seen = [[(x.quantity.cause.replace("shift", "zero"), x.point.first) for x in xs] for xs in found]
            at_joint = [joint is None or all(x.quantity.joints == (joint,) for x in xs) for xs in found]
            right = sum(x == [(cause, before)] and at for x, at in zip(seen, at_joint, strict=True))
            outcomes.append(f"{right} named alone, {sum(map(bool, found))} noticed, of {draws}")
        print(f"{name}: {cause:12} in {FOLDER} runs {outcomes[0]}; in two {outcomes[1]}", flush=True)


def pools(name: str, seed: int, scratch: Path) -> tuple[list, dict]:
    """The fingerprints of healthy runs, and of changed ones by cause and joint."""
    urdf, count = ARMS[name.removesuffix("-servos")]
    bench = Bench(SHARED / "urdf" / urdf, count, seed, servos=name.endswith("-servos"))

    def runs(number: int, *change) -> list:
        return [fingerprint(bench.record(scratch / "run.csv", *change), bench.arm) for _ in range(number)]

    rng, changed = np.random.default_rng(seed), {}
    for cause in CAUSES:
        # The zero of a joint about the vertical changes no torque.
        joint = int(rng.integers(count) if cause == "friction" else rng.integers(1, 3))
        changed[cause, None if cause in ("payload", "delay") else joint] = runs(CHANGED, cause, joint)
    return runs(HEALTHY), changed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--arms", default="open_manipulator,so101-servos,so101_sage")
    parser.add_argument("--seed", type=int, default=1)
    options, met = parser.parse_args(), True
    if not (SHARED / "urdf").exists():
        print(f"skipped: the arms are not in {SHARED}")
        return 0
    rng = np.random.default_rng(options.seed)
    with TemporaryDirectory() as scratch:
        for name in options.arms.split(","):
            if name == "so101_sage":
                urdf, arm = SHARED / "urdf" / ARMS["so101"][0], Path(scratch, "so101.toml")
                command("init", urdf, "--driver", "feetech", "--motor", "STS3215-12V", "--out", arm)
                real = [fingerprint(path, arm) for path in sorted((SHARED / "logs" / name).glob("*.csv"))]
                print(f"{name}: {len(alarms := changes_in(real))} alarms in {len(real)} runs (1 at most)")
                met &= false_alarms(name, real, rng) and len(alarms) <= 1
            else:
                healthy, changed = pools(name, options.seed, Path(scratch))
                met &= false_alarms(name, healthy, rng)
                named(name, healthy, changed, rng)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
