"""The loop against a bare one, against an empty one, and against the wire, all in real time.

Host time is the supervisor's CPU time per tick on an emulated six-joint arm, the log's thread included. The
bare loop speaks the same protocol to the same emulator. Both run flat out on a wire that takes no time,
because sleeping between ticks costs each of them more than the bare loop's work, and would hide the
difference.

The ceilings are wire time alone, for a command to and a state from each of six joints at 1 Mbit/s.
"""

import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from math import inf
from pathlib import Path

import numpy as np
import pinocchio
import serial
from scipy.spatial.transform import Rotation

from armbridge import Bridge, ComputedTorque, Impedance, Model, State, Target, ToolPose
from armbridge.bridge import attach
from armbridge.clock import RealClock
from armbridge.config.arm import Arm
from armbridge.errors import BusError
from armbridge.hardware.opening import open_hardware
from armbridge.hardware.wiring import setup_of
from armbridge.logs.pending import PendingLog
from armbridge.logs.read import read_log
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.runtime.messages import Opening, Run
from armbridge.runtime.supervisor import Supervisor
from armbridge.sim.emulation.process import EmulatorProcess
from armbridge_controllers.control.laws import Law
from armbridge_protocol import native
from armbridge_protocol.native import Kind, Mode, record
from benchmarks.harness import Row, report
from benchmarks.servo_arms import on_servos
from tests.shared_files import SHARED

_INSTANT_BITRATE = 1_000_000_000
_SECONDS = 1.0
_RATE = 1000
_HOST_TICKS = 4000
_ROUNDS = 4
_LIVE_RATE, _STEPS, _LEAPS = 200, 400, 60
_KP, _KD = 400.0, 40.0
# For each driver: its motors, and the bits of one cycle.
_BUSES = {
    "dynamixel": (["XM430-W350"], 10 * 144),  # fast sync read, no return delay
    "feetech": (["STS3215"], 10 * 112),  # position, speed and load
    "damiao": (["DM4310"], 12 * 135),  # worst-case stuffing
    "native": ([], 10 * (21 * 12 + 4 * 3)),
    "native-can": ([], 21 * 160),
}


class _Hurried(RealClock):
    def sleep_until(self, deadline: float) -> None:
        pass


class _RunTicks:
    """A Sink that counts the ticks in which a run's controller gave the command."""

    def __init__(self) -> None:
        self.counts: list[int] = []

    def add_ticks(self, ticks: Ticks) -> None:
        if self.counts:
            self.counts[-1] += int(np.sum(ticks["phase"] == Phase.RUN))

    def add_event(self, event: Event) -> None:
        self.counts += [0] * (event.kind == "run")

    def close(self) -> None: ...


class _Spring:
    """A user's controller."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def reset(self, state: State) -> None: ...

    def update(self, state: State, target: Target) -> np.ndarray:
        qdd = target.qdd + _KP * (target.q - state.q) + _KD * (target.qd - state.qd)
        return self._model.inverse_dynamics(state.q, state.qd, qdd)


@contextmanager
def _in_this_process(opening: Opening, sink: _RunTicks) -> Iterator[Callable[..., State]]:
    """The supervisor with no process of its own. Yields `run(law, seconds, until=None)`."""
    supervisor = Supervisor(opening, sink)

    def run(law: Law, seconds: float, until: Callable[[], bool] | None = None) -> State:
        return supervisor.run(Run(seconds, until, law, name=law.name, tracking=True, keeps_target=True))

    try:
        supervisor.prepare(None, "")
        yield run
    finally:
        supervisor.close()


def _our_tick_time(arm: Arm, log: Path) -> tuple[float, np.ndarray]:
    opening = Opening(arm, "emulated", _Hurried(), None, arm.home, 0.0, PendingLog(log, arm, overwrite=True))
    with _in_this_process(opening, _RunTicks()) as run:
        run(controller := ComputedTorque(arm.model), 0.3)
        began, ticks = time.process_time(), count()
        state = run(controller, inf, lambda: next(ticks) >= _HOST_TICKS)
        return (time.process_time() - began) / _HOST_TICKS, state.command


def _bare_tick_time(arm: Arm) -> tuple[float, np.ndarray]:
    model = pinocchio.buildModelFromUrdf(str(arm.urdf_path))
    data, goal, n = model.createData(), arm.home, model.nq
    states, commands = struct.Struct("<" + "4xfee" * n), struct.Struct("<" + "BB2x8xBB2x4xf" * n)
    fields = [value for id_ in range(1, n + 1) for value in (Kind.TARGET, id_, Kind.EFFORT, id_, 0.0)]
    read, decoder = native.to_serial(record(Kind.READ, 0, 0)), native.SerialDecoder()
    limits = b"".join(record(Kind.LIMITS, id_, 0, 0, 150.0, 2000) for id_ in range(1, n + 1))
    with (
        closing(EmulatorProcess(arm, goal)) as emulator,
        serial.Serial(emulator.port, setup_of(arm).bitrate, timeout=2) as port,
    ):
        port.write(native.to_serial(limits + record(Kind.MODE, 0, 0, Mode.RUN)))
        time.sleep(0.2)
        port.reset_input_buffer()
        began = time.process_time()
        for _ in range(_HOST_TICKS):
            port.write(read)
            records = decoder.feed(port.read(states.size + 4))
            while not records:  # escapes made the frame longer
                records = decoder.feed(port.read(1))
            q, qd, _ = np.array(states.unpack(records)).reshape(n, 3).T
            torque = pinocchio.rnea(model, data, q, qd, _KP * (goal - q) - _KD * qd)
            fields[4::5] = torque.tolist()
            port.write(native.to_serial(commands.pack(*fields)))
        return (time.process_time() - began) / _HOST_TICKS, torque


def host_time() -> Row:
    arm = on_servos(SHARED / "urdf/ur5/ur5_robot.urdf", "native", []).changed(
        bus={"bitrate": _INSTANT_BITRATE}
    )
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(_ROUNDS):
            seconds, our_torque = _our_tick_time(arm, Path(folder) / "run.mcap")
            ours.append(seconds * 1e6)
            seconds, their_torque = _bare_tick_time(arm)
            theirs.append(seconds * 1e6)
            np.testing.assert_allclose(our_torque, their_torque, atol=0.2)
    met = min(ours) <= 3 * min(theirs)
    peer = "a bare pyserial and Pinocchio loop"
    return Row("host time per tick", peer, min(ours), min(theirs), "us", "at most 3 times its time", met)


def _missed_by_empty_loop(seconds: float) -> float:
    """In per cent."""
    clock, ticks = RealClock(), 0
    deadline = began = clock.now()
    while deadline < began + seconds:
        clock.sleep_until(deadline)
        deadline += (int((clock.now() - deadline) * _RATE) + 1) / _RATE
        ticks += 1
    return 100 * max(0.0, 1 - ticks / (seconds * _RATE))


def users_controller(seconds: float = 60.0) -> Row:
    """The empty loop runs at the same time in a process of its own, so that both meet the same load."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        pool.submit(_missed_by_empty_loop, 0.01).result()
        with Bridge("bench4", clock="real", rate=_RATE, log=Path(folder, "run.mcap")) as bridge:
            bridge.run(_Spring(bridge.model), 0.5, motion="sweep")
            empty = pool.submit(_missed_by_empty_loop, seconds)
            bridge.run(_Spring(bridge.model), seconds, motion="sweep")
        log, theirs = read_log(Path(folder, "run.mcap")), empty.result()
    began = [event.t for event in log.events if event.kind == "run"][-1]
    t = log.timing.t[(log.timing.phase == Phase.RUN) & (log.timing.t > began)]
    ours = 100 * (1 - (len(t) - 1) / ((t[-1] - t[0]) * _RATE))
    work = f"a user's controller through the supervisor, 1 kHz for {seconds:g} s with a log"
    return Row(work, "an empty loop", ours, theirs, "% missed", "within 0.5 points", ours <= theirs + 0.5)


def _step_times(bridge: Bridge, targets: list[object]) -> float:
    """The median, in ms, with a pause before each, as a user's loop has."""
    times = []
    for target in targets:
        time.sleep(0.005)
        began = time.perf_counter()
        bridge.step(target, 0)
        times.append(time.perf_counter() - began)
    return 1e3 * float(np.median(times))


def live_target() -> Iterator[Row]:
    """An emulated six-joint arm. The peer is what a call would cost that waited for the supervisor."""
    arm = on_servos(SHARED / "urdf/ur5/ur5_robot.urdf", "native", []).changed(rate=_LIVE_RATE)
    start = np.array([0.3, -1.2, 1.4, -1.0, -1.2, 0.2])
    with Bridge(arm, "emulated", start=start) as bridge:
        bridge.run(Impedance(bridge.model), 0.1)
        calls = []
        for _ in range(_STEPS):
            time.sleep(0.005)
            began = time.perf_counter()
            assert bridge.state
            calls.append(time.perf_counter() - began)
        poses = start + 0.1 * np.sin(np.linspace(0, 2 * np.pi, _STEPS))[:, None]
        frames = arm.model.link_pose(poses)
        places = [
            ToolPose(each[:3, 3], Rotation.from_matrix(each[:3, :3]).as_euler("xyz")) for each in frames
        ]
        for name, targets in (("a pose", list(poses)), ("a ToolPose", places)):
            ours, theirs = _step_times(bridge, targets), 1e3 * float(np.median(calls))
            yield Row(
                f"step({name}, 0)", "a call and its reply", ours, theirs, "ms", "under 0.2 ms", ours < 0.2
            )
        for count_ in range(_LEAPS):
            goal = start + 0.002 * (count_ % 2)
            time.sleep(0.15 + np.random.default_rng(count_).uniform(0, 1 / _LIVE_RATE))
            calls[count_] = time.perf_counter()
            bridge.record("sent", 0)  # it is stamped as it arrives, just ahead of the target
            bridge.step(goal, 0)
        bridge.step(None, 0.1)
        log = bridge.history
    # The supervisor's clock is ours, less an origin. The quickest stamp comes nearest to giving that.
    sent = np.array(calls[:_LEAPS])
    sent -= (sent - log.samples["sent"].t).max()
    drive, waits = log.recording.drive, []
    for t in sent[1:]:
        before = drive.position[np.searchsorted(drive.t, t) - 1]
        waits.append(drive.t[(drive.t > t) & (drive.position != before).any(axis=1)][0] - t)
    ours, theirs = (float(np.percentile(waits, share)) * _LIVE_RATE for share in (95, 50))
    work = f"from step to the wire at {_LIVE_RATE} Hz, 95th percentile"
    yield Row(work, "the median", ours, theirs, "ticks", "within two ticks", ours <= 2)


def _reached_rate(arm: Arm, *, own_process: bool) -> float:
    """Asks for nearly the rate that the backend measures, and counts the ticks that are made."""
    ticks, law = _RunTicks(), Impedance(arm.model)
    with closing(EmulatorProcess(arm, arm.home)) as emulator, ExitStack() as stack:
        with closing(open_hardware(arm, RealClock(), emulator.port)) as backend:
            arm = arm.changed(rate=0.99 * backend.reachable_rate())
        if own_process:
            attach(bridge := stack.enter_context(Bridge(arm, "hardware", port=emulator.port)), ticks)
            run = bridge.run
        else:
            opening = Opening(arm, "hardware", RealClock(), emulator.port, arm.home, 0.0, None)
            run = stack.enter_context(_in_this_process(opening, ticks))
        for _ in range(_ROUNDS):
            np.testing.assert_allclose(run(law, _SECONDS).q, arm.home, atol=0.1)
        stack.close()
    return max(ticks.counts) / _SECONDS


def loop_rate(driver: str) -> Row:
    motors, bits = _BUSES[driver]
    arm = on_servos(SHARED / "urdf/so101/so101_new_calib.urdf", driver, motors)
    arm, ceiling, best = arm.changed(bus={"bitrate": 1_000_000}), 1e6 / bits, {True: 0.0, False: 0.0}
    for own_process in (True, False) * 2:
        with suppress(BusError):  # the machine grew busy, and the rate that was just measured is refused
            best[own_process] = max(best[own_process], _reached_rate(arm, own_process=own_process))
    ours, theirs = (100 * best[key] / ceiling for key in (True, False))
    work, peer = f"the whole loop, {driver}, at {best[True]:.0f} Hz", "with no process of its own"
    return Row(
        work, peer, ours, theirs, f"% of the wire's {ceiling:.0f} Hz", "within 5 points", ours >= theirs - 5
    )


def rows() -> Iterator[Row]:
    yield host_time()
    yield users_controller()
    yield from live_target()
    yield from map(loop_rate, _BUSES)


if __name__ == "__main__":
    sys.exit(report(rows()))
