"""The loop against a bare one, and against the wire. Both run in real time, on an emulated six-joint arm.

Host time is this process's CPU time per tick, the log's thread included. The bare loop speaks the same
protocol to the same emulator. Both run flat out on a wire that takes no time, because sleeping between
ticks costs each of them more than the bare loop's work, and would hide the difference.

The ceilings are wire time alone, for a command to and a state from each of six joints at 1 Mbit/s.
"""

import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import numpy as np
import pinocchio
import serial

from armbridge import Bridge, ComputedTorque, Impedance
from armbridge.clock import RealClock
from armbridge.config.arm import Arm
from armbridge.errors import BusError
from armbridge.hardware.servo import ServoBackend
from armbridge.hardware.wiring import setup_of
from armbridge.sim.emulated import open_emulated
from armbridge.sim.emulation.process import EmulatorProcess
from armbridge_protocol import native
from armbridge_protocol.native import Kind, Mode, record
from benchmarks.harness import Row, report
from benchmarks.servo_arms import on_servos
from tests.shared_files import SHARED

_INSTANT_BITRATE = 1_000_000_000
_TICKS = 500
_HOST_TICKS = 4000
_ROUNDS = 4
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


def _counted(ticks: Iterator[int], most: int) -> Callable[[], bool]:
    return lambda: next(ticks) >= most


def _our_tick_time(arm: Arm, log: Path) -> tuple[float, np.ndarray]:
    with Bridge(arm, "emulated", log=log, clock=_Hurried(), overwrite=True) as bridge:
        controller = ComputedTorque(bridge.model)
        bridge.run(controller, seconds=0.2)
        began = time.process_time()
        state = bridge.run(controller, until=_counted(count(), _HOST_TICKS))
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


def _reached_rate(arm: Arm) -> float:
    """Asks for nearly the rate that the backend measures, and counts the ticks that a whole Bridge makes."""
    clock, rates = RealClock(), []
    backend = open_emulated(arm, clock, arm.home)
    assert isinstance(backend, ServoBackend)
    with Bridge(arm, backend, clock=clock, rate=0.99 * backend.reachable_rate()) as bridge:
        controller = Impedance(bridge.model)
        bridge.run(controller, seconds=0.1)
        for _ in range(_ROUNDS):
            began = clock.now()
            state = bridge.run(controller, until=_counted(count(), _TICKS))
            rates.append(_TICKS / (clock.now() - began))
    np.testing.assert_allclose(state.q, arm.home, atol=0.05)
    return max(rates)


def loop_rate(driver: str) -> Row:
    motors, bits = _BUSES[driver]
    arm = on_servos(SHARED / "urdf/so101/so101_new_calib.urdf", driver, motors)
    arm, ceiling, best = arm.changed(bus={"bitrate": 1_000_000}), 1e6 / bits, 0.0
    for _ in range(2):
        with suppress(BusError):  # the machine grew busy, and the rate that was just measured is refused
            best = max(best, _reached_rate(arm))
    met = best >= 0.85 * ceiling
    return Row(
        f"rate of the whole loop, {driver}", "the wire's ceiling", best, ceiling, "Hz", "85 % or more", met
    )


def rows() -> Iterator[Row]:
    yield host_time()
    yield from map(loop_rate, _BUSES)


if __name__ == "__main__":
    sys.exit(report(rows()))
