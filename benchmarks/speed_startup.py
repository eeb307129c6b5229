"""How long commands take to start, the first time and later, and whether memory stays flat in a long run."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, best_times, report

_TICKS = 1_000_000


def _python(*arguments: str, **variables: str) -> None:
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | variables)


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def rows() -> Iterator[Row]:
    ours, bare = best_times(lambda: _python("-m", "armbridge", "--help"), lambda: _python("-c", "pass"))
    yield Row("armbridge --help", "python -c pass", ours, bare, "s", "under 0.5 s", ours < 0.5)

    with tempfile.TemporaryDirectory() as folder:
        times = []
        for _ in range(2):
            start = time.perf_counter()
            _python("-m", "armbridge", "run", "bench4", "--seconds", "0.01", NUMBA_CACHE_DIR=folder)
            times.append(time.perf_counter() - start)
        first, later = times
        yield Row(
            "starting a run", "the first ever, which compiles", later, first, "s", "less", later < first
        )

        run = "-m", "armbridge", "run", "bench4", "--seconds", "0.01", "--clock"
        ours, stepped = best_times(lambda: _python(*run, "real"), lambda: _python(*run, "stepped"), rounds=4)
        work, peer = "a run with a supervisor's process", "the same run in one process"
        yield Row(work, peer, ours, stepped, "s", "under 1 s more", ours < stepped + 1)

        from armbridge import Bridge, ComputedTorque

        with Bridge("bench4", rate=1000, log=Path(folder, "long.mcap")) as bridge:
            bridge.run(ComputedTorque(bridge.model), 100, motion="sweep")  # fills the history's 64 MB
            early = _resident_megabytes()
            bridge.run(ComputedTorque(bridge.model), _TICKS / 1000, motion="sweep")
            late = _resident_megabytes()
    work = "memory after a million logged ticks"
    yield Row(work, "before them", late, early, "MB", "within 5 %", late < 1.05 * early)


if __name__ == "__main__":
    sys.exit(report(rows()))
