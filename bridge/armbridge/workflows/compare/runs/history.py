"""A series of runs with what changed over it, as sentences, tables and JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np

from armbridge.config.arm import Arm
from armbridge.workflows.compare.report import at_fault_first
from armbridge.workflows.compare.runs.run import Run
from armbridge.workflows.compare.runs.settings import shown
from armbridge.workflows.compare.runs.wording import change_fields, joint_of, named, unit_of
from armbridge.workflows.results import Block, Fields, Paragraph, Table, jsonable, remarks
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.changes.detection import FALSE_ALARMS, Change, Trend
from armbridge_controllers.words import counted, figure, listed
from armbridge_urdf.description import Joint

FRICTION = "Each joint's column is its friction, in N m or N, at its usual speed and load."
SCORES = {
    "torque_rms": "torque residual",
    "position_rms": "prediction error",
    "tracking_rms": "tracking error",
}

# Findings that happen in a run, and are no state of the arm.
_EVENTS = ("stop", "bump", "saturation", "payload_change")
_OFTEN = 3  # changes of one setting, beyond which they are told in one row
_ENOUGH_RUNS = 6  # to show their own scatter


@dataclass(frozen=True, eq=False)
class History:
    """The `runs` that were compared, by date, and those of a `baseline`.

    `series` is both together, less any of another arm: it is what the changes `found` and the `trends` count
    along. `skipped` has the logs that could not be compared, each with the reason.
    """

    arm: Arm
    baseline: Sequence[Run]
    runs: Sequence[Run]
    series: Sequence[Run]
    found: Sequence[Change]
    trends: Sequence[Trend]
    skipped: Sequence[tuple[Run, str]]

    @cached_property
    def numbers(self) -> dict[Run, int]:
        return {run: number for number, run in enumerate(self.runs, start=1)}

    @property
    def is_one(self) -> bool:
        """Whether this is one run beside a baseline."""
        return bool(self.baseline) and len(self.runs) == 1

    @cached_property
    def changes(self) -> list[Fields]:
        return [jsonable(self._change(each)) for each in self.found]

    @cached_property
    def settings(self) -> list[Fields]:
        """Each setting that differs from the run before."""
        return [
            jsonable(self._place(run) | {"key": key, "before": old, "after": new})
            for before, run in pairwise(self.series[max(len(self.baseline) - 1, 0) :])
            for key, old, new in run.settings.differences(before.settings)
        ]

    @property
    def verdict(self) -> str:
        against = f"the baseline, {self.baseline_name}" if self.baseline else ""
        if self.changes:
            first = [each for each in self.changes if each.run == self.changes[0].run]
            what = listed(dict.fromkeys(each.what for each in first))
            if self.is_one:
                return f"The arm differs from {against}, in {what}."
            return f"Something first changed in {self._named(self.runs[first[0].run - 1])}: {what}."
        if len(self.series) < 2:
            return "There is only one run of this arm, so no change can show."
        if not any(each.quantity.cause != "sign" for each in self.trends):
            return (
                "No change could show: no two of these logs move the same joint with an effort or a target."
            )
        since = f"since {against}" if against else f"over {len(self.series)} runs"
        return f"No change in the arm was found {since}."

    @property
    def baseline_name(self) -> str:
        more = f" and {counted(len(self.baseline) - 1, 'run')} before it" if self.baseline[1:] else ""
        return self.baseline[-1].name + more

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out: {reason}" for _, reason in self.skipped]
        if others := [run.name for run in self.runs if run not in self.series]:
            notes.append(f"Of another arm than {self.arm.name}, and so in no trend: {listed(others)}.")
        if len(self.runs) > 1 and not all(run.date for run in self.runs):
            notes.append(
                "Not every log has a date, so they stand as they were given, or by name in a folder."
            )
        events = [run.name for run in self.runs if _events(run)]
        if events and not self.is_one:
            notes.append(
                f"A stop, a bump, a fault or the like is no change in the arm; see {listed(events)}."
            )
        logged = (x for x in self.arm.joint_names if x not in self.series[-1].fields.held_at_zero)
        if self.trends and (unseen := [name for name in logged if not self.trend("friction", name)]):
            notes.append(
                f"These runs do not show the friction of {listed(unseen)}: there is too little motion."
            )
        if self.trends and len(self.series) < _ENOUGH_RUNS:
            notes.append(
                "There are too few runs to measure how much this arm varies when it is healthy, so a typical "
                "scatter was assumed. With more good runs it is measured, and smaller changes can be found."
            )
        return notes

    @property
    def joints(self) -> list[tuple[int, Joint]]:
        """With their indices, and those that changed first."""
        return at_fault_first(self.arm, [each.joint for each in self.changes])

    def trend(self, cause: str, joint: str | None = None) -> Trend | None:
        matches = (
            x for x in self.trends if (x.quantity.cause, joint_of(self.arm, x.quantity)) == (cause, joint)
        )
        return next(matches, None)

    def scores(self, name: str, j: int) -> Array:
        """One of SCORES (N,) at a joint, along the series."""
        return np.array([run.scores[name][j] for run in self.series])

    def score_unit(self, name: str, j: int) -> str:
        joint = self.arm.description.independent[j]
        return joint.effort_unit if name == "torque_rms" else joint.unit

    def run_table(self) -> Table:
        """By date, with each joint's friction."""
        frictions = {name: x for name in self.arm.joint_names if (x := self.trend("friction", name))}
        places, rows = {run: k for k, run in enumerate(self.series)}, []
        for run in [*self.baseline, *self.runs]:
            number, k = self.numbers.get(run), places.get(run)
            news = [each.what for each in self.changes if each.run == number]
            news += ["settings"] * any(each.run == number for each in self._notable_settings) + _events(run)
            cells = ("-" if k is None else _cell(each.values[k]) for each in frictions.values())
            rows.append([str(number or "base"), run.day, run.name, *cells, ", ".join(news)])
        return Table(["run", "date", "log", *frictions, "changes and events"], rows)

    def trend_table(self) -> Table:
        """Each joint's figures at the two ends of the series, or in the baseline and after it."""
        count = len(self.series)
        ends = slice(len(self.baseline) or -(-count // 3)), slice((len(self.baseline) - count) // 3, None)
        rows = []
        for j, joint in self.joints:
            name = joint.name
            if trend := self.trend("friction", name):
                kinds = [x.point.kind for x in self.found if x.quantity is trend.quantity]
                unit = unit_of(self.arm, trend.quantity)
                course = "changed" if kinds and self.is_one else ", ".join(kinds)
                limit = f" to within {figure(trend.least_step)}" if isfinite(trend.least_step) else ""
                rows.append(
                    [
                        name,
                        "friction",
                        *(_mean(trend.values[x]) for x in ends),
                        unit,
                        course or f"steady{limit}",
                    ]
                )
            for score, words in SCORES.items():
                if np.isfinite(values := self.scores(score, j)).any():
                    rows.append(
                        [name, words, *(_mean(values[x]) for x in ends), self.score_unit(score, j), ""]
                    )
        before, after = (
            "baseline" if self.baseline else "first third",
            "this run" if self.is_one else "last third",
        )
        return Table(["joint", "figure", before, after, "unit", "trend"], rows)

    def settings_table(self) -> Table:
        if self.is_one:
            rows = [[x.key, shown(x.before), shown(x.after)] for x in self.settings]
            return Table(["setting", "baseline", "this run"], rows)
        rows = [[str(x.run), x.key, shown(x.before), shown(x.after)] for x in self._notable_settings]
        for key, count in Counter(x.key for x in self.settings).items():
            if count > _OFTEN:
                first, *_, last = (x for x in self.settings if x.key == key)
                rows.append([f"{count} times", key, shown(first.before), shown(last.after)])
        return Table(["run", "setting", "before", "after"], rows)

    @cached_property
    def _notable_settings(self) -> list[Fields]:
        """A setting that changes all the time is news only where the arm changed too."""
        counts, runs = Counter(x.key for x in self.settings), {x.run for x in self.changes}
        return [x for x in self.settings if counts[x.key] <= _OFTEN or x.run in runs]

    def text(self) -> Iterator[Block]:
        """The runs by date, each joint's trend, and what changed."""
        if not self.is_one:
            yield from (f"{counted(len(self.runs), 'run')} of {self.arm.name}", self.run_table())
            yield from [FRICTION, ""] if any(x.quantity.cause == "friction" for x in self.trends) else [""]
        if len(self.series) > 1 and (trends := self.trend_table()).rows:
            yield from (trends, "")
        yield from self.changes_text()

    def changes_text(self) -> Iterator[Block]:
        """In the arm and in the settings."""
        yield Paragraph(self.verdict)
        for number, change in enumerate(self.changes, 1):
            yield Paragraph(change.message, f"{number:2}. ")
        if self.settings:
            yield from ("", "These settings differ:", self.settings_table())
        yield from remarks(self.notes)

    def as_json(self) -> dict[str, Any]:
        baseline = [
            {"log": run.path, "date": _iso(run), "joints": run.fields.joints} for run in self.baseline
        ]
        return {
            "verdict": self.verdict,
            "changes": self.changes,
            "settings": self.settings,
            "runs": [self._place(run) | run.fields for run in self.runs],
            "baseline": {"verdict": self.verdict, "runs": baseline, "notes": self.notes}
            if baseline
            else None,
            "trends": list(self._trends()),
            "skipped": [{"log": run.path, "error": reason} for run, reason in self.skipped],
            "false_alarm_rate": FALSE_ALARMS,
            "notes": self.notes,
            "arm": self.arm.name,
        }

    def beside_baseline(self) -> dict[str, Any]:
        """What a baseline adds to the JSON of one run."""
        return {
            key: value
            for key, value in self.as_json().items()
            if key not in ("verdict", "runs", "notes", "arm")
        }

    def _trends(self) -> Iterator[dict[str, Any]]:
        """With a value for each of the `runs`."""
        places = {run: k for k, run in enumerate(self.series)}
        rows = [places.get(run, -1) for run in self.runs]
        for trend in (each for each in self.trends if each.quantity.cause != "sign"):
            quantity = trend.quantity
            values = trend.values - (0.0 if quantity.cause == "friction" else trend.fitted[0])
            yield {
                "what": named(self.arm, quantity),
                "cause": quantity.cause,
                "joint": joint_of(self.arm, quantity),
                "unit": unit_of(self.arm, quantity),
                "values": np.append(values, np.nan)[rows],
                "uncertainties": np.append(trend.deviations, np.nan)[rows],
                "least_step": trend.least_step,
            }

    def _change(self, change: Change) -> dict[str, Any]:
        point, fields = change.point, change_fields(self.arm, change)
        first, earliest = self.series[point.first], self.series[point.earliest]
        last = self.series[int(np.flatnonzero(point.shape)[-1])]
        if self.is_one:
            when = "Against the baseline"
        elif point.kind == "spell":
            when = f"Only in {self._named(first)}" + (f" to {self._named(last)}" if last is not first else "")
        else:
            when = f"From {self._named(first)} on" + (", little by little" if point.kind == "drift" else "")
        message = f"{when}, {fields['message']}"
        if earliest is not first:
            message += f" It may have begun as early as run {self.numbers[earliest]}."
        span = {"kind": point.kind, "earliest_run": self.numbers[earliest], "last_run": self.numbers[last]}
        return self._place(first) | span | fields | {"message": message}

    def _place(self, run: Run) -> dict[str, Any]:
        return {"run": self.numbers[run], "log": run.path, "date": _iso(run)}

    def _named(self, run: Run) -> str:
        return f"run {self.numbers[run]} ({run.name})"


def _events(run: Run) -> list[str]:
    found = [
        x.cause.replace("_", " ") + (f" at {x.joint}" if x.joint else "")
        for x in run.fields.findings
        if x.cause in _EVENTS
    ]
    return [*dict.fromkeys(found), *["fault"] * bool(run.fields.loop and run.fields.loop.faults)]


def _iso(run: Run) -> str | None:
    return run.date.astimezone().isoformat(timespec="seconds") if run.date else None


def _cell(value: float) -> str:
    return figure(value) if isfinite(value) else "-"


def _mean(values: Array) -> str:
    return _cell(float(np.nanmean(values)) if np.isfinite(values).any() else np.nan)
