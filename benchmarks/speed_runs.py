"""Whether `compare` on a folder takes time in proportion to its logs, and no more memory for more of them."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row, report

FEW, TIMES = 10, 10

# The kernels are loaded on one log first, so that starting up does not flatter the ratio. The peak is not
# getrusage's, which a process inherits from its parent.
_COMMAND = """
import sys, time
from pathlib import Path
from armbridge.cli.app import run
folder = Path(sys.argv[1])
run(["compare", str(folder / "0.mcap")])
began = time.process_time()
assert run(["compare", str(folder), "--report", str(folder / "report.html")]) == 0
peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(time.process_time() - began, int(peak) / 1e3)
"""


def _measured(folder: Path) -> list[float]:
    """CPU seconds, and the peak of resident memory in MB, in a process of its own."""
    variables = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", _COMMAND, folder]
    done = subprocess.run(command, check=True, capture_output=True, text=True, env=variables)
    return [float(each) for each in done.stdout.splitlines()[-1].split()]


def rows() -> Iterator[Row]:
    from armbridge import Bridge, Impedance, load_arm

    with TemporaryDirectory() as scratch:
        few, many = Path(scratch, "few"), Path(scratch, "many")
        many.mkdir()
        for k in range(FEW):
            arm = load_arm(
                "bench4", rate=200, plant={"joints": {"elbow": {"coulomb": 0.15 + 0.003 * (k % 3)}}}
            )
            with Bridge(arm, log=few / f"{k}.mcap") as bridge:
                bridge.run(Impedance(bridge.model), 5, motion=("sweep", "excite")[k % 2])
        for k in range(FEW * TIMES):
            shutil.copyfile(few / f"{k % FEW}.mcap", many / f"{k}.mcap")
        (seconds, memory), (more_seconds, more_memory) = _measured(few), _measured(many)
    work, peer = f"compare on {FEW * TIMES} logs, with its report", f"on {FEW}"
    yield Row(work, peer, more_seconds, seconds, "CPU s", "at most 12", more_seconds <= 12 * seconds)
    yield Row("its peak memory", peer, more_memory, memory, "MB", "within 5 %", more_memory < 1.05 * memory)


if __name__ == "__main__":
    sys.exit(report(rows()))
