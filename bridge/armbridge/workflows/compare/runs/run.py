"""What is kept of each run, and the order in which they were made."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from armbridge.logs.log import Log
from armbridge.workflows.compare.runs.settings import Settings
from armbridge.workflows.results import Fields
from armbridge_controllers.arrays import Array

# As ROS and WPILib name their logs: 2026-03-01-12-30-00, 2026_03_01-12_30_00, 20260301_123000, or a day.
_DATE = re.compile(
    r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)(?:[-_T ]?(\d\d)[-_.:]?(\d\d)(?:[-_.:]?(\d\d))?)?(?!\d)"
)


@dataclass(eq=False)
class Run:
    """`fields` is its own result, and `scores` has RMS figures (n,) against the model that all runs share.

    `began` is how many seconds into the log its first motion did. `robot` tells arms apart.
    """

    source: Path | Log
    name: str
    robot: object = None
    date: datetime | None = None
    began: float | None = None
    settings: Settings = field(default_factory=Settings)
    fields: Fields = field(default_factory=Fields)
    scores: dict[str, Array] = field(default_factory=dict)

    @property
    def path(self) -> Path | None:
        return self.source.path if isinstance(self.source, Log) else self.source

    @property
    def day(self) -> str:
        """The date in local time, to the minute."""
        return f"{self.date.astimezone():%Y-%m-%d %H:%M}" if self.date else "-"

    def noting(self, pieces: Iterable[Log]) -> Iterator[Log]:
        """The pieces of its log, whose date and settings are noted as they pass."""
        origin = None
        for log in pieces:
            origin = float(log.t[0]) if origin is None else origin
            self.date = self.date or log.started
            self.settings.add(log)
            if self.began is None:
                self.began = next((max(x.t - origin, 0.0) for x in log.events if x.kind == "run"), None)
            yield log


def by_date(runs: Sequence[Run]) -> list[Run]:
    """Oldest first, or as they stand if any has no date.

    A log that holds no date gets the one in its name, or else its file's. Copying resets those, so they count
    only if most files were written further apart than their runs last.
    """
    for run in runs:
        run.date = run.date or _date_in(run.name)
    written = []
    for run in (each for each in runs if not each.date and each.path):
        with suppress(OSError):
            written.append((Path(run.path or "").stat().st_mtime, run))
    written.sort(key=lambda each: each[0])
    crowded = sum(later - sooner < run.fields.seconds for (sooner, _), (later, run) in pairwise(written))
    for seconds, run in written if 2 * crowded < max(len(written) - 1, 1) else ():
        run.date = datetime.fromtimestamp(seconds, UTC)
    dated = [(run.date, run) for run in runs if run.date]
    return [run for _, run in sorted(dated, key=lambda x: x[0])] if len(dated) == len(runs) else list(runs)


def _date_in(name: str) -> datetime | None:
    for found in reversed(list(_DATE.finditer(name))):
        year, month, day, hour, minute, second = (int(each or 0) for each in found.groups())
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second).astimezone()
    return None
