"""How fast `compare` is on long logs, and what the live comparison costs a 1 kHz loop.

    python -m benchmarks.speed_compare

The logs are of a Panda with a payload and friction that its model lacks, and take about 5 GB in the
temporary folder. `compare` is timed as a command, from start to exit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from armbridge import Impedance
from armbridge.bridge import Bridge, attach
from armbridge.clock import RealClock
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.logs.writer import LogWriter
from armbridge.view.live import LiveComparison
from benchmarks.harness import Row, report
from tests.shared_files import SHARED

RATE = 1000
PAYLOAD = 0.8
LOOP_SECONDS = 60


def panda() -> Arm:
    arm = load_arm(SHARED / "urdf/franka_panda/panda.urdf")
    return arm.changed(rate=RATE, joints={name: {"locked": 0.0} for name in arm.joint_names[7:]})


def synthetic_ticks(arm: Arm, seconds: int) -> Iterator[Ticks]:
    """A second at a time: sines on every joint, with encoder steps and noisy efforts."""
    friction = {name: {"coulomb": 0.5, "viscous": 0.3} for name in arm.joint_names}
    real = arm.changed(payload={"mass": PAYLOAD}, joints=friction).model
    rng, omega, step = np.random.default_rng(0), np.linspace(1.1, 3.7, real.n), 2 * np.pi / 2**16
    for second in range(seconds):
        t = second + np.arange(RATE) / RATE
        wave, slope = 0.4 * np.sin(omega * t[:, None]), 0.4 * omega * np.cos(omega * t[:, None])
        q = (arm.limits.lower + arm.limits.upper) / 2 + wave
        torque = real.expected_effort(q, slope, -(omega**2) * wave)
        ticks = Ticks(np.zeros((RATE, Ticks.width(real.n))))
        columns = {"t": t, "sent_at": t, "phase": Phase.RUN, "q": np.round(q / step) * step, "qd": slope}
        columns |= {"effort": torque + rng.normal(0, 0.05, q.shape), "target_q": q, "target_qd": slope}
        columns |= dict.fromkeys(("request", "command", "request_torque", "sent_torque"), torque)
        for name, values in columns.items():
            ticks[name][:] = values
        yield ticks


def write_log(path: Path, arm: Arm, seconds: int) -> Path:
    writer = LogWriter(path, arm, started_ns=time.time_ns(), overwrite=True)
    writer.add_event(Event(0.0, "backend", {"name": "sim", "rate": RATE, "position_only": [False] * 7}))
    for ticks in synthetic_ticks(arm, seconds):
        writer.add_ticks(ticks)
    writer.close()
    return path


def timed_compare(log: Path, seconds: int) -> tuple[float, float]:
    """Seconds and peak GB of the command, which must have read the whole log and found the payload."""
    command = [sys.executable, "-c", "from armbridge.cli.app import main; main()", "compare", log, "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    taken = time.perf_counter() - start
    payloads = [each["value"] for each in result["findings"] if each["cause"] == "payload"]
    if result["samples"] != seconds * RATE or not np.allclose(payloads or [0], PAYLOAD, rtol=0.02):
        raise SystemExit(f"compare read {result['samples']} samples and found {result['findings']}")
    return taken, usage.ru_maxrss * 1024 / 1e9


def missed_by_empty_loop(seconds: float) -> float:
    """In per cent. Like the bridge's loop, it gives up a tick that is a whole period late."""
    clock, missed = RealClock(), 0
    deadline = clock.now()
    end = deadline + seconds
    while deadline < end:
        clock.sleep_until(deadline)
        skipped = int((clock.now() - deadline) * RATE)
        missed += skipped
        deadline += (skipped + 1) / RATE
    return 100 * missed / (seconds * RATE)


class _RunTicks:
    """A Sink that counts the ticks in which the user's controller ran."""

    count = 0

    def add_ticks(self, ticks: Ticks) -> None:
        self.count += int(np.sum(ticks["phase"] == Phase.RUN))

    def add_event(self, event: Event) -> None: ...

    def close(self) -> None: ...


def missed_by_bridge(arm: Arm, log: Path, seconds: float) -> float:
    """In per cent, with the simulated arm stepped in the loop's own thread."""
    live, ran = LiveComparison(arm), _RunTicks()
    with Bridge(arm, "sim", log=log, clock="real", overwrite=True) as bridge:
        attach(bridge, live)
        attach(bridge, ran)
        bridge.run(Impedance(bridge.model), seconds, motion="sweep")
    if not live.summary().position_rms.max() < 0.01:
        raise SystemExit(f"the live comparison saw errors of {live.summary().position_rms} rad")
    return 100 * max(0.0, 1 - ran.count / (seconds * RATE))


def rows() -> Iterator[Row]:
    arm = panda()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "run.mcap"
        ours, empty = missed_by_bridge(arm, log, LOOP_SECONDS), missed_by_empty_loop(LOOP_SECONDS)
        work = f"1 kHz for {LOOP_SECONDS} s with the log and the live comparison on"
        yield Row(work, "an empty loop", ours, empty, "% missed", "within 0.5 points", ours <= empty + 0.5)

        timed_compare(write_log(log, arm, 10), 10)  # compiles the kernels, if this is their first use
        short, _ = timed_compare(write_log(log, arm, 600), 600)
        yield Row(
            "compare on 10 minutes at 1 kHz", "the log", short, 600, "s", "50 times faster", short <= 12
        )
        long, memory = timed_compare(write_log(log, arm, 6000), 6000)
        work = "compare on 100 minutes at 1 kHz"
        yield Row(work, "10 minutes", long, short, "s", "at most 12 times", long <= 12 * short)
        yield Row(f"{work}, peak memory", "the limit", memory, 2.0, "GB", "under it", memory < 2.0)


if __name__ == "__main__":
    sys.exit(report(rows()))
