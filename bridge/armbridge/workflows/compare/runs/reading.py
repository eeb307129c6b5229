"""Compares runs one at a time, and keeps so little of each that a folder of any size fits in memory."""

import os
import shelve
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from armbridge.config.arm import Arm
from armbridge.logs.log import Log
from armbridge.workflows.compare.compare import PIECE_ROWS, compare
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.compare.runs.history import SCORES, History
from armbridge.workflows.compare.runs.report import Overlay
from armbridge.workflows.compare.runs.run import Run, by_date
from armbridge.workflows.compare.tolerance import Tolerance
from armbridge.workflows.compare.traces import Traces
from armbridge.workflows.results import jsonable
from armbridge.workflows.sources import Reading
from armbridge_controllers.estimation.changes.detection import find_changes
from armbridge_controllers.estimation.changes.pooling import Series
from armbridge_controllers.progress import Progress, unreported
from armbridge_controllers.words import counted, listed
from armbridge_urdf.errors import ArmbridgeError, InputError


@dataclass(frozen=True)
class Comparer:
    """How each log is read and compared: with `arm`, or else its own."""

    arm: Arm | None = None
    reading: Reading = field(default_factory=Reading)
    horizon: float = 0.1
    bounds: Sequence[Tolerance] = ()

    def __call__(
        self,
        run: Run,
        arm: Arm | None = None,
        *,
        charts: bool = False,
        fingerprint: bool = False,
        progress: Progress = unreported,
    ) -> Comparison:
        pieces = run.noting(self.reading.pieces(run.source, arm or self.arm, PIECE_ROWS, progress))
        start = self.reading.start or 0.0
        return compare(pieces, horizon=self.horizon, start=start, traces=charts, fingerprint=fingerprint)

    def overlay(self, history: History, run: Run, earlier: Run, traces: Traces | None = None) -> Overlay:
        """Reads the two again for their curves, against one model. `traces` are those of `run`."""
        traces, under = (
            traces or self(run, history.arm, charts=True).traces,
            self(earlier, history.arm, charts=True).traces,
        )
        assert traces and under
        return Overlay(run, traces, earlier, under)

    def over_baseline(self, history: History, comparison: Comparison) -> Overlay | None:
        """For one run, if its comparison has curves."""
        if comparison.traces is None:
            return None
        traces = comparison.traces if _modelled(comparison.arm) == _modelled(history.arm) else None
        return self.overlay(history, history.runs[0], history.baseline[-1], traces)


@dataclass
class _Robot:
    """The runs of one arm, in the order of their fingerprints. All are held against the model of the first,
    so that an edit to the arm file does not pass for a change in the arm."""

    arm: Arm
    series: Series
    runs: list[Run] = field(default_factory=list)


class Logbook:
    """The runs that have been compared. Those of a `baseline` are added first."""

    def __init__(self, comparer: Comparer, store: MutableMapping[str, Any]) -> None:
        self.comparer, self._store = comparer, store
        self._robots: dict[object, _Robot] = {}
        self._runs: list[Run] = []
        self._baseline: list[Run] = []
        self._skipped: list[tuple[Run, str]] = []

    def add(self, run: Run, *, charts: bool = False, is_baseline: bool = False) -> Comparison:
        own = shared = self.comparer(run, charts=charts, fingerprint=True)
        run.robot = own.arm.source.name, own.arm.joint_names
        robot = self._robots.get(run.robot) or _Robot(own.arm, Series(self._store))
        if _modelled(own.arm) != _modelled(robot.arm):
            shared = self.comparer(run, robot.arm, fingerprint=True)
        breaches = []
        for bound in () if is_baseline else self.comparer.bounds:
            try:
                breaches += bound.breaches(own)
            except InputError as error:
                breaches.append(str(error))
        run.fields = jsonable(own.as_json() | {"over_tolerance": breaches})
        run.scores = {name: getattr(shared, name) for name in SCORES}
        robot.series.add(shared.fingerprint)
        robot.runs.append(run)
        self._robots[run.robot] = robot
        (self._baseline if is_baseline else self._runs).append(run)
        return own

    def add_all(self, runs: Sequence[Run], progress: Progress, *, is_baseline: bool = False) -> None:
        """A log that cannot be compared is set aside. Raises InputError if that is all of them."""
        reasons = []
        for done, run in enumerate(runs):
            progress(done, len(runs))
            try:
                self.add(run, is_baseline=is_baseline)
            except Exception as error:  # whatever one file does, the others' results stand
                reason = str(error) if isinstance(error, ArmbridgeError) else repr(error)
                reasons.append(reason if Path(run.name).name in reason else f"{run.name}: {reason}")
                self._skipped.append((run, reasons[-1]))
        if len(reasons) == len(runs):
            others = f"\nNor could {counted(len(runs) - 1, 'other log')} be compared." if runs[1:] else ""
            raise InputError(reasons[0] + others)

    def history(self) -> History:
        """Of the baseline's arm or, with none, of the arm that has the most runs."""
        baseline, runs = by_date(self._baseline), by_date(self._runs)
        robots = [self._robots[run.robot] for run in baseline] or self._robots.values()
        robot = max(robots, key=lambda each: len(each.runs))
        kept, series = ([x for x in each if x in robot.runs] for each in (baseline, [*baseline, *runs]))
        if len(kept) == len(series):
            raise InputError(
                f"--baseline {baseline[0].name}: is of another arm than {runs[0].name}: "
                f"{robot.arm.source.name}, with {listed(robot.arm.joint_names)}. Give a run of the same arm"
            )
        places = {run: k for k, run in enumerate(robot.runs)}
        robot.series.reorder([places[run] for run in series])
        changes, trends = find_changes(robot.series, max(len(kept), 1))
        return History(robot.arm, kept, runs, series, changes, trends, self._skipped)


@contextmanager
def logbook(comparer: Comparer) -> Iterator[Logbook]:
    """One that keeps its fingerprints on disk."""
    with TemporaryDirectory() as folder, shelve.open(Path(folder, "fingerprints").as_posix()) as store:
        yield Logbook(comparer, store)


def runs_from(*groups: Sequence[Path | Log]) -> list[list[Run]]:
    """A run for each source, named by as little of its path as tells it from the others."""
    paths = [x.path if isinstance(x, Log) else x for group in groups for x in group]
    folders = [str(each.absolute().parent) for each in paths if each]
    try:
        root = os.path.commonpath(folders)
    except ValueError:  # there are none, or they are on several drives
        root = None
    names = (
        f"log {k}" if x is None else (x.absolute().relative_to(root) if root else x).as_posix()
        for k, x in enumerate(paths, start=1)
    )
    return [[Run(source, next(names)) for source in group] for group in groups]


def _modelled(arm: Arm) -> object:
    return arm.source.xml, arm.file.model_dump(exclude={"urdf", "plant", "emulator", "poses", "scene"})
