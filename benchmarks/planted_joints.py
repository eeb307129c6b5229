"""Plants a bandwidth, a friction or a backlash in one emulated joint, and sees what `measure` finds.

python -m benchmarks.planted_joints [SEEDS]

The arm is bench4, on its native drives or on Feetech servos. The planted bandwidth is the closed form for
the joint alone, with the others taken as rigid.
"""

import logging
import sys
from collections.abc import Iterator

import numpy as np
from scipy import signal

from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.workflows.measure.measure import measure
from benchmarks.servo_arms import servo_arm

TOLERANCE = 0.1
JOINTS = "base", "shoulder", "elbow"


def bandwidth(inertia: float, damping: float, stiffness: float) -> float:
    """In Hz."""
    loop = [stiffness], [inertia, damping, stiffness]
    frequency, response = signal.freqresp(loop, np.linspace(1, 200, 20_000))
    return float(frequency[np.argmax(np.abs(response) < np.sqrt(0.5))] / (2 * np.pi))


def cases(seed: int) -> Iterator[tuple[str, Arm, str, str, dict[str, float]]]:
    """The kind of servo, the arm, the joint, the test, and the figures that it should give."""
    random, joint = np.random.default_rng(seed), JOINTS[seed % len(JOINTS)]
    for kind, arm in (("torque", load_arm("bench4")), ("position", servo_arm("feetech"))):
        j, rotor = arm.joint_names.index(joint), random.uniform(0.02, 0.08)
        inertia = arm.model.mass_matrix(arm.home)[j, j] - arm.model.drives.rotor_inertia[j] + rotor
        stiffness = random.uniform(15, 35)
        damping = 2 * random.uniform(0.4, 0.9) * np.sqrt(stiffness * inertia)
        plant = {"rotor_inertia": rotor, "coulomb": 0.05, "viscous": 0.05}
        if kind == "torque":
            looped = arm.changed(joints={joint: {"kp": stiffness, "kd": damping - 0.05}})
        else:
            looped, plant = arm, plant | {"servo_stiffness": stiffness, "servo_damping": damping - 0.05}
        wanted = dict.fromkeys(("bandwidth", "linear_bandwidth"), bandwidth(inertia, damping, stiffness))
        yield kind, looped.changed(emulator={"joints": {joint: plant}}), joint, "chirp", wanted
        friction = {"coulomb": random.uniform(0.1, 0.4), "viscous": random.uniform(0.1, 0.4)}
        yield kind, arm.changed(emulator={"joints": {joint: friction}}), joint, "friction", friction
        gap = {"backlash" if kind == "torque" else "servo_play": (width := random.uniform(0.005, 0.03))}
        yield kind, arm.changed(emulator={"joints": {joint: gap}}), joint, "backlash", {"backlash": width}


def main(seeds: int) -> int:
    logging.getLogger("armbridge").setLevel(logging.ERROR)
    errors: dict[tuple[str, str], list[float]] = {}
    for seed in range(seeds):
        for kind, arm, joint, test, planted in cases(seed):
            found = measure(arm, joint, test, backend="emulated", clock="stepped").figures
            for name, value in planted.items():
                errors.setdefault((kind, name), []).append(found[name].value / value - 1)
                print(f"{seed} {kind} {joint} {name}: planted {value:.4g}, found {found[name]}", flush=True)
    worst = {case: float(np.abs(each).max()) for case, each in errors.items()}
    for (kind, name), error in worst.items():
        print(f"{'met  ' if error <= TOLERANCE else 'SHORT'} {kind} servo, {name}: off by up to {error:.1%}")
    return int(not all(error <= TOLERANCE for error in worst.values()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 3))
