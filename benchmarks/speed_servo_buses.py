"""The loop rate of six joints on each maker's bus at 1 Mbit/s, beside the ceiling that wire time sets.

Run it as `python -m benchmarks.speed_servo_buses`. The servos are emulated. On the stepped clock only the
driver's traffic counts; through a pseudo-terminal, so do both processes' computing and this machine's delays.
"""

import sys
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from armbridge.arm.arm import Arm
from armbridge.arm.schema import ArmFile
from armbridge.backends.emulated import open_emulated
from armbridge.clock import Clock, RealClock, SteppedClock
from armbridge.loop.ticks import AGE, COMMAND_ROWS, READING_ROWS, Q
from armbridge_urdf.parse import parse_urdf
from benchmarks.harness import Row, report

JOINTS = 6
REQUIRED = 0.85
# Bits on the wire for one command to, and one state from, each joint.
CYCLES = {
    "dynamixel": ("sync write and fast sync read", 1440),
    "feetech": ("sync write and sync read of position, speed and load", 1120),
    "damiao": ("a command and a feedback frame each, fully stuffed", 1620),
}
_TICKS, _ROUNDS = 200, 10


def _turntables(driver: str) -> Arm:
    """A stack of six joints about the vertical, which stands still under no torque."""
    inertia = '<mass value="0.1"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3" ixy="0" ixz="0" iyz="0"/>'
    limit = '<axis xyz="0 0 1"/><limit lower="-2" upper="2" effort="1" velocity="2"/>'
    parts = "".join(
        f'<link name="l{n}"><inertial>{inertia}</inertial></link>'
        f'<joint name="j{n}" type="revolute"><parent link="l{n - 1}"/><child link="l{n}"/>{limit}</joint>'
        for n in range(1, JOINTS + 1)
    )
    description = parse_urdf(f'<robot name="stack"><link name="l0"/>{parts}</robot>', source="stack")
    drives = {name: {"rotor_inertia": 0.02, "coulomb": 0.05} for name in description.joint_names}
    return Arm("stack", ArmFile(urdf="stack.urdf"), description).changed(
        bus={"driver": driver}, joints=drives
    )


def _rate(arm: Arm, clock: Clock) -> float:
    """Hz in the best of several rounds of writing and reading flat out."""
    command, reading = np.zeros((len(COMMAND_ROWS), JOINTS)), np.zeros((len(READING_ROWS), JOINTS))
    best = 0.0
    with closing(open_emulated(arm, clock, arm.home)) as backend:
        backend.enable(50)
        for _ in range(_ROUNDS if clock.real else 1):
            began = clock.now()
            for _ in range(_TICKS):
                backend.write(command)
                backend.read(reading)
            best = max(best, _TICKS / (clock.now() - began))
            assert np.abs(reading[Q]).max() < 0.01 and reading[AGE].max() < 0.1, "the arm was misread"
        backend.stop("release")
    return best


def rows() -> Iterator[Row]:
    for driver, (traffic, bits) in CYCLES.items():
        ceiling, arm = 1e6 / bits, _turntables(driver)
        for how, clock in ("wire time alone", SteppedClock()), ("through a pseudo-terminal", RealClock()):
            rate = _rate(arm, clock)
            work, peer = f"{driver} loop rate, {how}", f"ceiling ({traffic})"
            yield Row(work, peer, rate, ceiling, "Hz", f"{REQUIRED:.0%} or more", rate >= REQUIRED * ceiling)


if __name__ == "__main__":
    sys.exit(report(rows()))
