"""Seeded runs of the supervisor on every driver, each with one fault of the bus, a servo or the host.

    python -m benchmarks.faults [RUNS [FIRST_SEED [DRIVER...]]]

A program raises the arm, waits and closes. It is scripted on a stepped clock, and talks to the code that
the supervisor's process runs; `host_faults.py` does the same to real processes. The judge is the emulated
arm's own motion, until two seconds after the host has let go:

    recovered   the move was finished, and the arm lies parked with its motors off
    parked      the run was stopped, and the arm lies parked with its motors off, but for any that is cut off
    held        every motor holds, and the arm stands where it was left
    fell        a motor went limp with the arm off its stand, whether or not friction then held the joint

A run fails if it hangs, if a servo is given a command outside the limits, if a powered arm is thrown, if a
fault that can be survived is not, or if the arm falls for any cause but those of UNPREVENTABLE.
"""

import logging
import random
import sys
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import numpy as np

from armbridge import ComputedTorque, Impedance
from armbridge.children import Disconnected
from armbridge.clock import SteppedClock
from armbridge.config.arm import Arm
from armbridge.errors import Fault, told
from armbridge.hardware.family import CanFamily
from armbridge.hardware.registry import DRIVERS, family
from armbridge.logs.ticks import KP, LIMIT, POSITION, TORQUE, Event, state_in, target_in
from armbridge.plugin.bench import bench_arm
from armbridge.runtime import messages
from armbridge.runtime.process import Client
from armbridge.runtime.requests import fill_request
from armbridge.runtime.supervisor import Supervisor
from armbridge.sim.emulated import SteppedEmulation
from armbridge.sim.emulation.faults import KINDS
from armbridge_controllers.trajectories.glide import Glide
from benchmarks.servo_arms import servo_arm

RUNS = 2000
OUTCOMES = ("recovered", "parked", "held", "fell")
NO_TIMEOUT = ", no timeout"
UNATTENDED = f"damiao{NO_TIMEOUT}"
PAIRED = "dynamixel, MX pairs"
# stall: the program does not run, as in a collection or at a breakpoint. freeze: nothing on the host runs.
HOST_KINDS = ("stall", "kill", "exception", "ctrl-c", "garbage", "freeze")
UNPREVENTABLE = (
    "a servo restarted",
    "a servo was cut off for longer than its watchdog",
    "the whole host stopped for longer than the watchdog",
    "a servo that heats by 3 C a second shut down as it was being parked",
)

_LONGEST_RUN = 60.0
_AFTERWARDS = 2.0
_LOOK_SECONDS = 0.005
_ROUND_TRIP = 0.0002
_HEAT_SEEN = 0.3  # temperatures are read in turn with other registers
_SHUTDOWN = 4 / 3  # from 66 C to the 70 C at which a Feetech servo turns off
_MOST_SAG = 0.25
_MOVED = 0.1
_THROWN = 1.3  # times a joint's velocity limit, where the guard trips
_ROUNDING = 0.01


class Hang(BaseException):
    """Not an Exception, so that no stop policy can swallow it."""


@dataclass(frozen=True)
class Case:
    """`start` counts from when the motors are first powered. The program's controller is `own`, or ours."""

    driver: str
    kind: str
    motor: int
    start: float
    length: float
    amount: float | None
    own: bool

    @property
    def written(self) -> str:
        """As `emulate --fault` takes it."""
        servo = 1 + self.motor * (2 if self.driver == PAIRED else 1)
        value = servo if self.kind in ("silent", "reboot", "overheat") else self.amount
        end = "" if self.length == inf else f"-{self.start + self.length:.3f}"
        return f"{self.kind}{'' if value is None else f'={value}'}@{self.start:.3f}{end}"

    @property
    def survivable(self) -> bool:
        """Whether the arm must end parked. The servos' watchdog is 0.3 s."""
        return self.amount is not None or self.length < 0.25 or self.kind in HOST_KINDS[:-1]


@dataclass(frozen=True)
class Result:
    """`outcome` is one of OUTCOMES, or else what was wrong. `moved` is how far a limp joint went."""

    outcome: str
    cause: str = ""
    moved: float = 0.0


def kinds_for(driver: str) -> list[str]:
    has_can = isinstance(family(driver.partition(",")[0]), CanFamily)
    return [kind for kind in (*KINDS, *HOST_KINDS) if kind != "jam" or has_can]


def draw(driver: str, kind: str, seed: int) -> Case:
    """The fault starts during the ramp, the move, the wait or the parking."""
    rng = random.Random(f"{driver} {kind} {seed}")
    amounts = {"corrupt": [0.01, 0.05], "loss": [0.01, 0.05], "delay": [0.004, 0.016]}
    outages = [0.03, 0.08, 0.2, 0.5, inf, inf]
    lengths = dict.fromkeys(("silent", "cable", "jam"), outages)
    lengths |= {"stall": [0.05, 0.4, 2.0, 5.0], "freeze": [0.03, 0.08, 0.15, 0.5, 3.0]}
    return Case(
        *(driver, kind, rng.randrange(4), round(rng.uniform(0.05, 3.5), 3)),
        length=rng.choice(lengths.get(kind, [inf])),
        amount=rng.choice(amounts[kind]) if kind in amounts else None,
        own=kind == "garbage" or rng.random() < 0.5,
    )


class Witness(SteppedClock):
    """A clock that starts the fault, and looks at the arm itself each time that the host waits."""

    def __init__(self, arm: Arm, case: Case) -> None:
        super().__init__()
        self.limits, self.case = arm.limits, case
        self.backend: SteppedEmulation | None = None
        self.fault_at = self._freeze_at = inf
        self.wrong: str | None = None
        self.first_limp: tuple[float, int] | None = None
        self.trips: list[tuple[float, str]] = []
        self.has_fallen, self.moved = False, 0.0
        self._limp_from = np.full(arm.model.n, np.nan)
        self._next_look = 0.0

    def sleep_until(self, deadline: float) -> None:
        if deadline >= self._freeze_at:
            deadline, self._freeze_at = max(deadline, self._freeze_at + self.case.length), inf
        while self.backend and self._next_look <= deadline:
            super().sleep_until(self._next_look)
            self._next_look = self.now() + _LOOK_SECONDS
            self._look(self.backend)
        super().sleep_until(deadline)
        if self.now() > _LONGEST_RUN:
            raise Hang

    def _look(self, backend: SteppedEmulation) -> None:
        plant, drives, limits = backend.plant, backend.emulator.rig.drives, self.limits
        q, on = plant.q, drives[LIMIT] > 0
        if self.fault_at == inf:
            if on.all():
                self.fault_at = self.now() + self.case.start
                self._freeze_at = self.fault_at if self.case.kind == "freeze" else inf
                if self.case.kind in KINDS:
                    backend.emulator.inject(self.case.written)
            return
        if not on.all():
            self.first_limp = self.first_limp or (self.now(), int(np.argmin(on)))
        limp = ~on & (not plant.resting)
        self._limp_from = np.where(limp, np.where(np.isnan(self._limp_from), q, self._limp_from), np.nan)
        if limp.any():
            self.has_fallen = True
            self.moved = max(self.moved, float(np.nanmax(np.abs(q - self._limp_from))))
        elif plant.resting and self.moved < _MOVED:  # its stand has caught it
            self.has_fallen = False
        elif not self.first_limp and (np.abs(plant.qd) > _THROWN * limits.velocity).any():
            self.wrong = f"it was thrown, at {plant.qd.round(1)} rad/s"
        # A joint that has fallen past a limit may be held there.
        inside = (limits.lower <= q) & (q <= limits.upper) & (self.first_limp is None)
        room = np.where(inside, _ROUNDING, _MOST_SAG)
        astray = (drives[POSITION] < limits.lower - room) | (drives[POSITION] > limits.upper + room)
        if (on & (np.abs(drives[TORQUE]) > limits.effort * (1 + _ROUNDING))).any():
            self.wrong = f"a servo was given a torque of {drives[TORQUE]} at {self.now():.2f} s"
        if (on & (drives[KP] > 0) & astray).any():
            self.wrong = f"a servo was given a goal of {drives[POSITION]} at {self.now():.2f} s"


class Program:
    """The user's process, as the supervisor's end of the channel hears it."""

    backlog = 0

    def __init__(self, arm: Arm, case: Case, clock: Witness, backend: SteppedEmulation) -> None:
        self._arm, self._case, self._clock, self._backend = arm, case, clock, backend
        takes_bare_torque = not backend.modes.position_only.any() and NO_TIMEOUT not in case.driver
        self._controller = (ComputedTorque if case.own and takes_bare_torque else Impedance)(arm.model)
        self._random = np.random.default_rng(case.motor)
        self._outbox: deque[tuple[float, object]] = deque()
        self._number, self._is_leaving = 0, False
        self.arrived, self.origin = False, clock.now()
        self.errors: list[BaseException] = []
        self._script = self._run()
        next(self._script)

    def receive(self, timeout: float) -> object:
        clock, kind = self._clock, self._case.kind
        due, deadline = self._outbox[0][0] if self._outbox else inf, clock.now() + timeout
        if kind == "stall" and clock.fault_at <= due:
            due = max(due, clock.fault_at + self._case.length)
        if kind in ("kill", "exception", "ctrl-c") and clock.fault_at <= min(due, deadline):
            if kind == "kill":
                clock.sleep_until(clock.fault_at)
                raise Disconnected
            if not self._is_leaving:
                self._outbox.clear()
                self._is_leaving, due = True, clock.fault_at
                self._call("stop", KeyboardInterrupt() if kind == "ctrl-c" else messages.UserError("1 / 0"))
        clock.sleep_until(min(due, deadline))
        return self._outbox.popleft()[1] if due <= deadline else None

    def send(self, message: object) -> None:
        if isinstance(message, messages.Query) and not self._is_leaving:
            self._post(self._answer(message))
        elif isinstance(message, Event) and message.kind == "fault":
            self._clock.trips.append((message.t + self.origin, message.details["cause"]))
        elif isinstance(message, messages.Reply) and message.number == self._number:
            self.errors += [message.error] if message.error else []
            if isinstance(message.value, messages.Ending):
                self.errors += message.value.errors
            elif message.error or self._is_leaving:
                self._close(0.0)
            else:
                self._script.send(message.value)

    def _run(self) -> Iterator[None]:
        state = yield self._call("prepare", None, "campaign")
        goal, own = self._arm.pose("raised"), self._case.own
        self._controller.reset(state)
        motion = Glide(state.q, goal, self._arm.limits)
        run = messages.Run(
            motion.duration + 0.3,
            controller=messages.InClient() if own else self._controller,
            motion=motion,
            name="campaign",
            reset_from=state if own else None,
            tracking=True,
            keeps_target=True,
        )
        yield self._call("run", run)
        self.arrived = bool(np.abs(self._backend.plant.q - goal).max() < 0.1)
        yield self._close(0.3)

    def _answer(self, query: messages.Query) -> messages.Answer:
        row, rows = np.frombuffer(query.row), np.zeros((8, self._arm.model.n))
        state, target = (
            state_in(row, 1 / self._arm.rate, self._backend.modes.drive_damping),
            target_in(row, None),
        )
        fill_request(self._controller.update(state, target), target, rows[3:])
        if self._case.kind == "garbage" and (since := self._clock.now() - self._clock.fault_at) > 0:
            rows[3:] = self._random.normal(0, 100, rows[3:].shape) if since < 0.2 else np.nan
            rows[5:7] = np.abs(rows[5:7])
        return messages.Answer(query.call, rows.tobytes(), None)

    def _close(self, wait: float) -> None:
        self._is_leaving |= wait == 0
        self._call("close", None, wait=wait)

    def _call(self, method: str, *arguments: object, wait: float = 0.0) -> None:
        self._number += 1
        self._post(messages.Call(self._number, method, arguments), wait)

    def _post(self, message: object, wait: float = 0.0) -> None:
        self._outbox.append((self._clock.now() + _ROUND_TRIP + wait, message))


def run(case: Case, seed: int) -> Result:
    name = case.driver.partition(",")[0]
    arm = (bench_arm(name, "MX-106:2") if case.driver == PAIRED else servo_arm(name)).changed(
        emulator={"seed": seed}
    )
    arm = arm.changed(bus={"watchdog": 0}) if NO_TIMEOUT in case.driver else arm
    clock = Witness(arm, case)
    backend = clock.backend = SteppedEmulation(arm, clock, arm.home)
    program = Program(arm, case, clock, backend)
    client = Client(program, clock)
    try:
        opening = messages.Opening(arm, backend, clock, None, arm.home, 0.0, None)
        errors = [*client.serve(Supervisor(opening, client, client)), *program.errors]
    except Hang:
        return Result("it hung")
    if bugs := [error for error in errors if not isinstance(error, Fault) or "Error(" in told(error)]:
        return Result(f"it raised {told(bugs[0])}")
    clock.sleep_until(clock.now() + arm.file.bus.watchdog + 0.1)  # until then, the last command stands
    left_at = backend.plant.q
    clock.sleep_until(clock.now() + _AFTERWARDS)
    result = _judge(case, arm, clock, left_at, finished=program.arrived and not errors)
    if result.outcome in ("recovered", "parked") or (result.outcome in OUTCOMES and not case.survivable):
        return result
    said = [words for error in errors for words in (str(error), *getattr(error, "__notes__", ()))]
    return Result(f"{result.outcome} ({result.cause}), after: {' '.join(said)}")


def _judge(case: Case, arm: Arm, witness: Witness, left_at: np.ndarray, *, finished: bool) -> Result:
    assert witness.backend
    plant, drives = witness.backend.plant, witness.backend.emulator.rig.drives
    on = drives[LIMIT] > 0
    holding = on & (drives[KP] > 0)
    if witness.wrong:
        return Result(witness.wrong)
    if (on & ~holding & (drives[TORQUE] != 0)).any():
        return Result("a motor was left driving")
    if witness.first_limp and witness.has_fallen:
        time, motor = witness.first_limp
        cause = _cause_of_fall(case, time - witness.fault_at, motor, arm.file.bus.watchdog or inf)
        tripped_at = min((t for t, cause in witness.trips if cause == "temperature"), default=inf)
        if (case.kind, case.motor) == ("overheat", motor) and tripped_at < witness.fault_at + _HEAT_SEEN:
            cause = UNPREVENTABLE[3] if np.isclose(time - witness.fault_at, _SHUTDOWN, atol=0.05) else None
        others = np.arange(len(on)) != motor
        if (
            cause == UNPREVENTABLE[0]
            and "hold" in witness.backend.modes.unaided
            and not holding[others].all()
        ):
            cause = None if np.abs(left_at - arm.home)[others].max() > _MOST_SAG else cause
        return Result("fell", cause, witness.moved) if cause else Result("the host let it fall")
    if plant.resting and not holding.all():
        return Result("recovered" if finished else "parked")
    stands = np.abs(plant.q - left_at).max() < _MOST_SAG and np.abs(plant.qd).max() < 0.1
    return Result("held" if holding.all() and stands else "it moved while held")


def _cause_of_fall(case: Case, since: float, motor: int, watchdog: float) -> str | None:
    """Why `motor` went limp, `since` seconds into the fault, if no host could have kept it from that."""
    # The last command that it heard may be from a few ticks before the fault.
    is_watchdogs = case.length > watchdog and watchdog - 0.05 < since < watchdog + 0.05
    if case.kind == "reboot" and motor == case.motor:
        return UNPREVENTABLE[0]
    if is_watchdogs and (
        case.kind in ("cable", "unplug", "jam") or (case.kind, motor) == ("silent", case.motor)
    ):
        return UNPREVENTABLE[1]
    return UNPREVENTABLE[2] if is_watchdogs and case.kind == "freeze" else None


def main(runs: int = RUNS, first_seed: int = 0, *only: str) -> int:
    logging.getLogger("armbridge").setLevel(logging.CRITICAL)
    drivers = [
        each
        for each in (*DRIVERS, PAIRED, UNATTENDED, f"robstride{NO_TIMEOUT}")
        if not only or each.removesuffix(NO_TIMEOUT) in only
    ]
    pairs = [(driver, kind) for driver in drivers for kind in kinds_for(driver)]
    counts: Counter[tuple[str, str]] = Counter()
    for seed in range(first_seed, first_seed + runs):
        case = draw(*pairs[seed % len(pairs)], seed)
        result = run(case, seed)
        counts[case.driver, result.outcome if result.outcome in OUTCOMES else "FAILED"] += 1
        if result.outcome == "fell":
            counts[case.driver, result.cause] += 1
            counts["moved", result.cause] += result.moved > _MOVED
        elif result.outcome not in OUTCOMES:
            whose = "its own" if case.own else "our"
            print(
                f"FAILED seed {seed}, {case.driver}, {whose} controller, {case.written}: {result.outcome}",
                flush=True,
            )
    columns = (*OUTCOMES, "FAILED")
    print(f"{runs} runs".ljust(22) + "".join(f"{column:>11}" for column in columns))
    for driver in drivers:
        print(driver.ljust(22) + "".join(f"{counts[driver, column]:>11}" for column in columns))
    for cause in UNPREVENTABLE:
        falls = {driver: counts[driver, cause] for driver in drivers if counts[driver, cause]}
        print(f"{cause}: {sum(falls.values())} {falls}; over {_MOVED} rad in {counts['moved', cause]}")
    return int(any(outcome == "FAILED" for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
