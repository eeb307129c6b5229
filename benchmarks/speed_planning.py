"""How long the elevator takes to plan, beside how long it takes to move."""

import os
import sys
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from armbridge.config.load import load_arm
from armbridge.runtime.planning.workspace import Workspace
from benchmarks.harness import Row, best_times, report
from tests.controllers.planning import judges

_PAIRS = 300
_GRID_SECONDS = 5.0


def rows() -> Iterator[Row]:
    arm = load_arm("elevator")
    with TemporaryDirectory() as folder, patch.dict(os.environ, XDG_CACHE_HOME=folder):
        with Workspace(arm) as workspace:
            began = time.perf_counter()
            cells = workspace.grid().free.size
            seconds = time.perf_counter() - began
        work = f"building the elevator's grid of {cells} cells"
        yield Row(work, "allowed", seconds, _GRID_SECONDS, "s", "seconds", seconds < _GRID_SECONDS)
        with Workspace(arm) as workspace:
            yield from _plans(workspace)


def _plans(workspace: Workspace) -> Iterator[Row]:
    planner, rng = workspace.planner(), np.random.default_rng(0)

    def row(work: str, seconds: float, duration: float) -> Row:
        return Row(work, "the move", seconds, duration, "s", "under 0.1", seconds < 0.1 * duration)

    def timed(start: np.ndarray, goal: np.ndarray, rounds: int) -> tuple[float, float, str]:
        plan = planner.plan(start, goal)
        judges.assert_elevator_safe(*judges.table_of(workspace.arm, plan.move))
        (seconds,) = best_times(lambda: planner.plan(start, goal), rounds=rounds)
        return seconds, plan.move.duration, plan.method

    yield row("planning front to back", *timed(judges.FRONT, judges.BACK, 7)[:2])
    yield row("planning back to front", *timed(judges.BACK, judges.FRONT, 7)[:2])
    results = [timed(judges.free_pose(rng), judges.free_pose(rng), 1) for _ in range(_PAIRS)]
    results.sort(key=lambda result: result[0] / result[1])
    blocked = [result for result in results if result[2] != "direct"]
    yield row(f"planning the median of {_PAIRS} random moves", *results[_PAIRS // 2][:2])
    yield row(f"the median of the {len(blocked)} that the tower blocks", *blocked[len(blocked) // 2][:2])


if __name__ == "__main__":
    sys.exit(report(rows()))
