"""What a program can do to itself, done to real processes, with the arm raised behind a pseudo-terminal.

    python -m benchmarks.host_faults [DRIVER...]

The program is a user's script. The judge is the true state that `armbridge emulate` prints. POSIX only.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from mcap.writer import MCAP0_MAGIC

from armbridge.config.arm import Arm
from armbridge.hardware.registry import DRIVERS
from armbridge.logs.read import read_log
from benchmarks.servo_arms import servo_arm

MOST_MOVE = 0.05  # rad
PARKED = "parked and released"
_NEAR_HOME = 0.15  # rad
_PATIENCE = 120.0  # s

# It raises the arm, says so, and then runs each line of Python that it is sent.
PROGRAM = """
import ctypes, os, sys, time
from armbridge import *

class Mine(Impedance):
    pass

def hold_the_gil(seconds):
    ctypes.PyDLL(None).usleep(int(seconds * 1e6))

with Bridge(sys.argv[1], "hardware", port=sys.argv[2], log=sys.argv[3], overwrite=True) as bridge:
    bridge.run(Impedance(bridge.model), to="raised")
    print("raised", flush=True)
    for line in sys.stdin:
        exec(line)
        print("done", flush=True)
"""


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)


def saved(arm: Arm, folder: Path) -> Path:
    urdf, arm_file = arm.snapshot()
    (folder / f"{arm.name}.urdf").write_text(urdf, encoding="utf-8")
    (folder / "arm.toml").write_text(arm_file, encoding="utf-8")
    return folder / "arm.toml"


@dataclass
class Emulated:
    """`states` grows a hundred times a second."""

    file: Path
    port: str
    states: list[dict] = field(default_factory=list)

    def column(self, key: str, since: int = 0) -> np.ndarray:
        return np.array([state[key] for state in self.states[since:]])

    def now(self) -> int:
        """The index of a state from after this call."""
        count = len(self.states) + 1
        wait_for(lambda: len(self.states) > count)
        return count


@contextmanager
def emulated(arm: Arm, folder: Path) -> Iterator[Emulated]:
    file = saved(arm, folder)
    command = [sys.executable, "-m", "armbridge", "emulate", str(file), "--every", "0.01", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        served = Emulated(file, json.loads(process.stdout.readline())["port"])
        reader = threading.Thread(target=lambda: served.states.extend(map(json.loads, process.stdout)))
        reader.start()
        try:
            yield served
        finally:
            process.terminate()
            reader.join()


class Program:
    """PROGRAM, with the arm raised, in a process group of its own."""

    def __init__(self, served: Emulated) -> None:
        self.log = served.file.with_name("run.mcap")
        self.process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM, served.file, served.port, self.log],
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        assert self.process.stdout.readline() == "raised\n", self.finish()

    def begin(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def do(self, line: str) -> str:
        """What the line prints."""
        self.begin(line)
        printed = ""
        while (more := self.process.stdout.readline()) != "done\n":
            assert more, self.finish()
            printed += more
        return printed

    def finish(self) -> str:
        """Its standard error. The supervisor shares that, so this returns only once it has gone too."""
        return self.process.communicate(timeout=_PATIENCE)[1]

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.finish()


def _kill(program: Program) -> None:
    program.process.kill()


def _kill_group(program: Program) -> None:
    os.killpg(program.process.pid, signal.SIGKILL)


def _kill_in_mid_move(program: Program) -> None:
    program.begin("bridge.run(Mine(bridge.model), to='-0.5,-0.1,1.2,0.3')")
    time.sleep(0.4)
    _kill_group(program)


def _hang_up(program: Program) -> None:
    os.killpg(program.process.pid, signal.SIGHUP)


def _crash(program: Program) -> None:
    program.begin("import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()")


def _hold_the_gil(program: Program) -> None:
    program.do("hold_the_gil(2)")


def _collect(program: Program) -> None:
    program.do("import gc; junk = [{'a': [i]} for i in range(2_000_000)]; gc.collect(); del junk")


def _suspend(program: Program) -> None:
    program.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    program.process.send_signal(signal.SIGCONT)


PAUSES = {"2 s of held GIL": _hold_the_gil, "a large collection": _collect, "2 s of SIGSTOP": _suspend}
DEATHS = {
    "kill -9": _kill,
    "kill -9 of the group": _kill_group,
    "kill -9 in mid-move": _kill_in_mid_move,
    "a closed terminal": _hang_up,
    "a crash": _crash,
}


def moved_during(served: Emulated, program: Program, pause: str) -> float:
    """The most that any joint moved, in rad."""
    since = served.now()
    PAUSES[pause](program)
    served.now()
    q = served.column("q", since)
    return float(np.abs(q - q[0]).max())


def after_death(arm: Arm, served: Emulated, program: Program, death: str) -> tuple[str, float]:
    """What became of the arm, and its greatest share of a velocity limit on the way."""
    since = served.now()
    DEATHS[death](program)
    program.process.wait()
    program.finish()
    last, log = served.states[served.now()], read_log(program.log)
    speed = float((np.abs(served.column("qd", since)) / arm.limits.velocity).max())
    is_parked = last["resting"] and np.abs(np.array(last["q"]) - arm.home).max() < _NEAR_HOME
    if not is_parked or any(last["powered"]):
        return f"NOT PARKED: {last}, after {log.events[-2:]}", speed
    if not program.log.read_bytes().endswith(MCAP0_MAGIC) or any(event.kind == "gap" for event in log.events):
        return "parked, but THE LOG IS NOT WHOLE", speed
    return log.events[-1].details["outcome"], speed


def main(*drivers: str) -> int:
    status = 0
    for driver in drivers or DRIVERS:
        arm = servo_arm(driver)
        for death in DEATHS:
            with tempfile.TemporaryDirectory() as folder, emulated(arm, Path(folder)) as served:
                program = Program(served)
                try:
                    for pause in PAUSES if death == "kill -9" else ():
                        moved = moved_during(served, program, pause)
                        status |= moved > MOST_MOVE
                        print(f"{driver}, {pause}: moved {moved:.4f} rad", flush=True)
                    outcome, speed = after_death(arm, served, program, death)
                finally:
                    program.close()
            status |= outcome != PARKED or speed > 1
            print(f"{driver}, {death}: {outcome}, at up to {speed:.2f} of a velocity limit", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
