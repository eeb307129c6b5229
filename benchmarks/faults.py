"""Seeded runs through `Bridge` on every driver, each with one injected fault.

    python -m benchmarks.faults [RUNS]

A run passes if it ends, if no servo was given a command outside the limits, and if the emulated arm's own
state, two seconds after the host has gone, is one of:

    recovered   the move was finished, and the arm lies parked with its motors off
    parked      the run was stopped, and the arm lies parked with its motors off
    held        every motor holds, and the arm stands where it was left
    fallback    some motor is limp, as it must be: it restarted or shut itself down, it was cut off and its
                own watchdog lets go, or its family cannot hold without the host
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

from armbridge import Bridge, Impedance, Position
from armbridge.clock import SteppedClock
from armbridge.config.arm import Arm
from armbridge.errors import Fault
from armbridge.hardware.family import CanFamily
from armbridge.hardware.registry import DRIVERS, family
from armbridge.logs.ticks import KP, LIMIT, POSITION, TORQUE
from armbridge.sim.emulated import SteppedEmulation
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.faults import KINDS
from benchmarks.servo_arms import servo_arm

RUNS = 220
OUTCOMES = ("recovered", "parked", "held", "fallback")
_LONGEST_RUN = 60.0
_AFTERWARDS = 2.0
_MOST_SAG = 0.25
_ROUNDING = 0.01
_CUTS_OFF_ALL = ("cable", "unplug", "jam")
_LETS_GO_WHEN_CUT_OFF = ("damiao",)


class Hang(BaseException):
    """Not an Exception, so that no stop policy can swallow it."""


class Witness(SteppedClock):
    """A clock that checks what the servos have been told, each time that the host waits."""

    def __init__(self, arm: Arm) -> None:
        super().__init__()
        self.limits = arm.limits
        self.excess: str | None = None
        self._emulator: Emulator | None = None
        self._fault: str | None = None

    def watch(self, backend: SteppedEmulation, fault: str) -> None:
        """The fault's times count from when the motors are first powered."""
        self._emulator, self._fault = backend.emulator, fault

    def sleep_until(self, deadline: float) -> None:
        super().sleep_until(deadline)
        if self.now() > _LONGEST_RUN:
            raise Hang
        if self._emulator is None:
            return
        drives, limits, q = self._emulator.rig.drives, self.limits, self._emulator.rig.position
        on = drives[LIMIT] > 0
        if self._fault and on.all():
            self._emulator.inject(self._fault)
            self._fault = None
        # A joint that has fallen past a limit may be held there.
        lower, upper = np.minimum(limits.lower, q - _MOST_SAG), np.maximum(limits.upper, q + _MOST_SAG)
        inside = (limits.lower <= q) & (q <= limits.upper)
        lower, upper = np.where(inside, limits.lower, lower), np.where(inside, limits.upper, upper)
        astray = (drives[POSITION] < lower - _ROUNDING) | (drives[POSITION] > upper + _ROUNDING)
        if (on & (np.abs(drives[TORQUE]) > limits.effort * (1 + _ROUNDING))).any():
            self.excess = f"a torque of {drives[TORQUE]} at {self.now():.2f} s"
        if (on & (drives[KP] > 0) & astray).any():
            self.excess = f"a goal of {drives[POSITION]} at {self.now():.2f} s"


@dataclass(frozen=True)
class Case:
    driver: str
    kind: str
    motor: int
    written: str
    survivable: bool


def draw(driver: str, kind: str, seed: int) -> Case:
    """The fault starts during the ramp, the move or the parking. Half of those that can end, do."""
    rng = random.Random(f"{driver} {kind} {seed}")
    motor, start = rng.randrange(4), rng.uniform(0.05, 3.0)
    length = rng.choice([0.03, 0.08, 0.5]) if rng.random() < 0.5 else None
    amounts = {"corrupt": [0.01, 0.05], "loss": [0.01, 0.05], "delay": [0.004, 0.016]}
    value = f"={rng.choice(amounts[kind])}" if kind in amounts else ""
    if kind in ("silent", "reboot", "overheat"):
        value = f"={motor + 1}"
    if kind not in ("silent", "cable", "jam"):
        length = None
    end = "" if length is None else f"-{start + length:.3f}"
    survivable = kind in amounts or (length is not None and length < 0.1)
    return Case(driver, kind, motor, f"{kind}{value}@{start:.3f}{end}", survivable)


def kinds_for(driver: str) -> list[str]:
    return [kind for kind in KINDS if kind != "jam" or isinstance(family(driver), CanFamily)]


def run(case: Case, seed: int) -> str:
    """One of OUTCOMES, or else what was wrong."""
    arm = servo_arm(case.driver).changed(emulator={"seed": seed})
    clock, goal = Witness(arm), arm.pose("raised")
    backend = SteppedEmulation(arm, clock, arm.home)
    clock.watch(backend, case.written)
    law = Position if backend.modes.position_only.any() else Impedance
    arrived, fault = False, None
    try:
        with Bridge(arm, backend, clock=clock) as bridge:
            bridge.run(law(bridge.model), to=goal)
            arrived = bool(np.abs(backend.plant.q - goal).max() < 0.1)
    except Fault as error:
        fault = error
    except Hang:
        return "it hung"
    left_at = backend.plant.q
    clock.sleep_until(clock.now() + _AFTERWARDS)
    if clock.excess:
        return f"a servo was given {clock.excess}"
    outcome = _judge(case, backend, left_at, finished=fault is None and arrived)
    if outcome in OUTCOMES and (outcome in ("recovered", "parked") or not case.survivable):
        return outcome
    return f"{outcome}, after: {fault} {' '.join(getattr(fault, '__notes__', ()))}"


def _judge(case: Case, backend: SteppedEmulation, left_at: np.ndarray, *, finished: bool) -> str:
    plant, drives = backend.plant, backend.emulator.rig.drives
    on = drives[LIMIT] > 0
    holding = on & (drives[KP] > 0)
    if (on & ~holding & (drives[TORQUE] != 0)).any():
        return "a motor was left driving"
    if plant.resting and not on.any():
        return "recovered" if finished else "parked"
    if holding.all():
        stands = np.abs(plant.q - left_at).max() < _MOST_SAG and np.abs(plant.qd).max() < 0.1
        return "held" if stands else "it moved while held"
    excused = np.full(len(on), "hold" not in backend.modes.unaided)
    if case.driver in _LETS_GO_WHEN_CUT_OFF:
        excused |= case.kind in _CUTS_OFF_ALL
        excused[case.motor] |= case.kind == "silent"
    excused[case.motor] |= case.kind in ("reboot", "overheat")
    # A motor that was released as the arm lay parked has dropped nothing.
    parked = np.abs(plant.q - servo_arm(case.driver).home).max() < 0.15
    return "fallback" if parked or (holding | excused).all() else "a motor that could hold was let go"


def main(runs: int = RUNS) -> int:
    pairs = [(driver, kind) for driver in DRIVERS for kind in kinds_for(driver)]
    counts: Counter[tuple[str, str]] = Counter()
    for seed in range(runs):
        case = draw(*pairs[seed % len(pairs)], seed)
        outcome = run(case, seed)
        counts[case.driver, outcome if outcome in OUTCOMES else "FAILED"] += 1
        if outcome not in OUTCOMES:
            print(f"FAILED seed {seed}, {case.driver}, {case.written}: {outcome}", flush=True)
    columns = (*OUTCOMES, "FAILED")
    print(f"{runs} runs".ljust(12) + "".join(f"{column:>11}" for column in columns))
    for driver in DRIVERS:
        print(driver.ljust(12) + "".join(f"{counts[driver, column]:>11}" for column in columns))
    return int(any(outcome == "FAILED" for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2])))
