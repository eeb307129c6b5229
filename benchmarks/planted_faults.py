"""Plants one fault at a time in real URDFs, and counts how often `compare` names it first.

    python -m benchmarks.planted_faults [--runs 162] [--healthy 63] [--further 81] [--seed 1000]
                                        [--arms ur5,panda]

Each seed draws the arm, the motion, the rate, the noise, the encoder and the fault. Half the runs are the
inverse dynamics of a smooth motion, and half a closed-loop simulation with sticking friction.
"""

import argparse
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armbridge import load_model
from armbridge.logs.read import read_log
from armbridge.workflows.compare.compare import compare
from benchmarks.planted_arms import STEP, Robot, Run, later, sizes, waves
from tests.shared_files import SHARED

# Each URDF, and how many of its joints are the arm's and not the gripper's.
ARMS = {
    "ur5": ("ur5/ur5_robot.urdf", 6),
    "so101": ("so101/so101_new_calib.urdf", 5),
    "panda": ("franka_panda/panda.urdf", 7),
    "xarm6": ("xarm6/xarm6_robot.urdf", 6),
    "gen3": ("kinova_gen3_2f85/gen3_2f85.urdf", 7),
    "wx250s": ("widowx_wx250s/wx250s.urdf", 6),
    "yam": ("i2rt_yam/yam.urdf", 6),
    "open_manipulator": ("open_manipulator_x/open_manipulator_x.urdf", 4),
    "pendulum": ("dfki_double_pendulum/double_pendulum.urdf", 2),
}
CAUSES = ("sign", "zero", "torque_scale", "payload", "friction", "delay")
FURTHER_CAUSES = ("mounting", "payload_change", "bump")
LEAST_EFFECT = 3.0
# A bump is brief, so it must be this share of some joint's torque. An event must be timed to this, in s.
LEAST_BUMP, TIMING = 0.3, 0.1


@dataclass(frozen=True)
class Trial:
    """What was planted, if anything, and the findings on its log."""

    setting: str
    cause: str | None
    joint: str | None
    value: float
    findings: tuple
    start: float | None = None

    @property
    def right(self) -> bool:
        first = [(each.cause, each.joint) for each in self.findings[:1]]
        if first != ([(self.cause, self.joint)] if self.cause else []):
            return False
        return self.start is None or abs(self.findings[0].details["start"] - self.start) < TIMING


def trial(arm: str, cause: str | None, seed: int, folder: Path) -> Trial:
    """Draws until the fault's effect on some joint's torque is LEAST_EFFECT times that joint's noise."""
    rng = np.random.default_rng([seed, list(ARMS).index(arm)])
    urdf, count = SHARED / "urdf" / ARMS[arm][0], ARMS[arm][1]
    if cause in FURTHER_CAUSES:
        return _further_trial(arm, cause, rng, seed, folder)
    closed, effect = bool(rng.integers(2)), 0.0
    while effect < LEAST_EFFECT:
        rate, bits, noise = rng.choice([100, 200, 500, 1000]), rng.integers(12, 18), rng.uniform(0.003, 0.03)
        model, real = Robot(urdf, count), Robot(urdf, count)
        motion = waves(model, rng, rng.uniform(6, 14))
        fault = _Fault(cause, real, model.torques(*(each[::20] for each in motion)), rate, rng)
        effect = fault.effect(model, real, motion) / noise if cause else np.inf
    run = fault.logged(_run(model, real, motion, closed))
    log = run.write(folder / "run.csv", rng, rate=rate, noise=noise, bits=bits)
    setting = _setting(arm, seed, closed, rate, bits, effect)
    joint = None if cause in (None, "payload", "delay") else model.names[fault.joint]
    return Trial(setting, cause, joint, fault.value, compare(read_log(log, urdf)).findings)


def _further_trial(arm: str, cause: str, rng: np.random.Generator, seed: int, folder: Path) -> Trial:
    """A base that is tilted or on a wall, a mass that is picked up in 0.1 s, or a push on the tool."""
    urdf, count = SHARED / "urdf" / ARMS[arm][0], ARMS[arm][1]
    closed, effect, tool = bool(rng.integers(2)), 0.0, load_model(urdf).tool
    while effect < LEAST_EFFECT:
        rate, bits, noise = rng.choice([100, 200, 500, 1000]), rng.integers(12, 18), rng.uniform(0.003, 0.03)
        model, real = Robot(urdf, count), Robot(urdf, count)
        motion = waves(model, rng, seconds := rng.uniform(6, 14))
        t, start, healthy = (
            np.arange(len(motion[0])) * STEP,
            rng.uniform(1.5, seconds - 1.5),
            model.torques(*motion),
        )
        outside, rows = np.zeros_like(healthy), slice(None, None, 20)
        if cause == "mounting":
            value, start = rng.choice([rng.uniform(0.05, 0.8), np.pi / 2, np.pi], p=[0.6, 0.3, 0.1]), None
            real.tilt(np.roll([value, 0, 0], rng.integers(2)))
            change = real.torques(*(each[rows] for each in motion)) - healthy[rows]
        elif cause == "payload_change":
            loaded, value = Robot(urdf, count), real.mass * rng.uniform(0.01, 0.15)
            loaded.add_mass(count - 1, value, rng.uniform(-0.07, 0.07, 3))
            change = loaded.torques(*motion) - healthy
            outside = -change * np.clip((t - start) / 0.1 + 0.5, 0, 1)[:, None]
        else:
            value, during = (
                9.81 * real.mass * rng.uniform(0.05, 0.3),
                (t >= start) & (t < start + rng.uniform(0.15, 0.5)),
            )
            levers = real.levers(motion[0][during], tool)
            # No torque shows a force along a direction in which the hand cannot move.
            force = levers[0].T @ rng.normal(size=count)
            outside[during] = change = levers @ (value * force / np.linalg.norm(force))
        effect = np.max(np.sqrt(np.mean(change**2, axis=0)) / sizes(healthy)) / noise
        effect *= cause != "bump" or effect * noise > LEAST_BUMP
    log = _run(model, real, motion, closed, outside).write(
        folder / "run.csv", rng, rate=rate, noise=noise, bits=bits
    )
    setting = _setting(arm, seed, closed, rate, bits, effect)
    return Trial(setting, cause, None, value, compare(read_log(log, urdf)).findings, start)


def _setting(arm: str, seed: int, closed: bool, rate: int, bits: int, effect: float) -> str:
    loop = "closed" if closed else "open"
    return f"{arm}, seed {seed}, {loop} loop, {rate} Hz, {bits} bits, effect {effect:.3g} times the noise"


class _Fault:
    """A payload or friction is put on the `real` robot. The others change what is logged."""

    def __init__(self, cause, real: Robot, torques: np.ndarray, rate: int, rng: np.random.Generator) -> None:
        self.cause, self.joint, self.variant = cause, rng.integers(len(real.names)), rng.integers(3)
        size, side = sizes(torques)[self.joint], rng.choice([-1, 1])
        self.value = {
            "sign": -1.0,
            "zero": side * np.exp(rng.uniform(np.log(0.03), np.log(1.6))),
            "torque_scale": rng.uniform(1.1, 1.6) ** side,
            "payload": real.mass * rng.uniform(0.01, 0.25),
            "friction": size * rng.uniform(0.05, 0.6),
            # A tick or two is normal.
            "delay": round(rng.uniform(max(3 / rate, 0.005), 0.06), 3),
        }.get(cause, 0.0)
        if cause == "payload":
            real.add_mass(len(real.names) - 1, self.value, rng.uniform(-0.07, 0.07, 3), rng.uniform(0, 0.04))
        elif cause == "friction":
            real.coulomb[self.joint] += self.value * (self.variant != 1)
            real.viscous[self.joint] += self.value * (self.variant != 0)

    def logged(self, run: Run) -> Run:
        signals = {name: values.copy() for name, values in run.signals.items()}
        negated = signals if self.variant else ["position"]
        for name, values in signals.items():
            angle = name in ("position", "target")
            if self.cause == "sign" and name in negated:
                values[:, self.joint] *= -1
            elif self.cause == "zero" and angle:
                values[:, self.joint] += self.value
            elif self.cause == "torque_scale" and not angle:
                values[:, self.joint] /= self.value
            elif self.cause == "delay" and name == (
                "command" if self.variant == 2 and "command" in signals else "effort"
            ):
                values[:] = later(values, self.value if self.variant == 0 else -self.value)
        if self.cause == "delay" and self.variant == 1 and "command" in signals:
            signals["command"] = signals["effort"]
        return run.changed(**signals)

    def effect(self, model: Robot, real: Robot, motion) -> float:
        """The largest RMS of a joint's logged torque less the model's, over that joint's size."""
        logged = self.logged(
            Run(model.names, {"position": motion[0], "effort": real.torques(*motion)})
        ).signals
        qd = np.gradient(logged["position"], STEP, axis=0)
        rows = slice(100, -100, 20)
        expected = model.torques(logged["position"][rows], qd[rows], np.gradient(qd, STEP, axis=0)[rows])
        return np.max(
            np.sqrt(np.mean((logged["effort"][rows] - expected) ** 2, axis=0)) / sizes(logged["effort"])
        )


def _run(model: Robot, real: Robot, motion, closed: bool, outside=None) -> Run:
    pushed = 0.0 if outside is None else outside
    if not closed:
        return Run(model.names, {"position": motion[0], "effort": real.torques(*motion) - pushed})
    forward = model.torques(*motion)
    kp, kd = model.gains(motion[0][0], real.torques(*(each[::20] for each in motion)))
    q, torque = real.follow(motion[0], forward + kd * motion[1], kp, kd, outside=outside)
    return Run(model.names, {"position": q, "effort": torque, "command": torque, "target": motion[0]})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=162, help="runs with a fault")
    parser.add_argument("--healthy", type=int, default=63, help="runs without")
    parser.add_argument("--further", type=int, default=81, help="runs with a mounting or an event")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--arms", default=",".join(ARMS))
    options = parser.parse_args()
    arms = options.arms.split(",")

    def in_turn(kinds: tuple[str, ...], runs: int) -> list[str]:
        return [kinds[index // len(arms) % len(kinds)] for index in range(runs)]

    causes = [
        *in_turn(CAUSES, options.runs),
        *[None] * options.healthy,
        *in_turn(FURTHER_CAUSES, options.further),
    ]
    tried, right, alone, rivalled = Counter(), Counter(), Counter(), Counter()
    errors = {cause: [] for cause in (*CAUSES, *FURTHER_CAUSES)}
    with tempfile.TemporaryDirectory() as folder:
        for index, cause in enumerate(causes):
            result = trial(arms[index % len(arms)], cause, options.seed + index, Path(folder))
            tried[cause] += 1
            right[cause] += result.right
            alone[cause] += result.right and len(result.findings) == 1
            if result.right and cause:
                rivalled[cause] += bool(result.findings[0].rivals)
                errors[cause].append(abs(result.findings[0].value / result.value - 1))
            if not result.right or len(result.findings) > 1:
                found = "; ".join(f"{each.cause} {each.joint} {each.value:.3g}" for each in result.findings)
                planted = f"{cause} {result.joint} {result.value:.3g}" if cause else "nothing"
                print(f"{'extra' if result.right else 'WRONG'} {result.setting}")
                print(f"      planted {planted}; found {found or 'nothing'}", flush=True)
    print(
        f"{'planted':16}{'runs':>6}{'named first':>13}{'and alone':>11}{'with a rival':>14}"
        f"{'median error of value':>23}"
    )
    for cause in (each for each in errors if errors[each]):
        counts = f"{tried[cause]:6}{right[cause]:13}{alone[cause]:11}{rivalled[cause]:14}"
        print(f"{cause:16}{counts}{np.median(errors[cause]):23.1%}")
    named, further = (sum(right[cause] for cause in kinds) for kinds in (CAUSES, FURTHER_CAUSES))
    alarms = options.healthy - right[None]
    print(f"named first: {named} of {options.runs} (required: 90 %)")
    print(f"mountings and events named first: {further} of {options.further} (required: 90 %)")
    print(f"healthy runs with a finding: {alarms} of {options.healthy} (required: at most 5 %)")
    return int(
        named < 0.9 * options.runs or further < 0.9 * options.further or alarms > 0.05 * options.healthy
    )


if __name__ == "__main__":
    sys.exit(main())
