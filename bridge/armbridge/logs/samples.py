"""From the loop's ticks to a Recording: one row for each fresh measurement, at the time it was made."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs import signals
from armbridge.logs.log import Log, Timing
from armbridge.logs.sent import SENT
from armbridge.logs.ticks import SCALARS, Event, Phase, Ticks
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.recording import DriveCommands, Recording
from armbridge_urdf.errors import InputError

_KEPT = (*SCALARS, "q", "qd", "effort", "target_q", "request", "command", *SENT)
_BREAKING = ("backend", "gap", "damage")
# A repeated sample has the same time but for rounding.
_LEAST_STEP = 1e-6
_MOST_SKIPPED_BLOCKS = 1000
_WORLD_LEAD = 1.0  # seconds before a part of a log within which its objects were last seen


def measured_times(ticks: Ticks) -> Array:
    """Each tick's time less the median age of its joints' samples, (N,)."""
    ages = np.sort(ticks["age"], axis=1)
    known = np.count_nonzero(ages == ages, axis=1)
    rows = np.arange(len(ages))
    typical = (ages[rows, (known - 1) // 2] + ages[rows, known // 2]) / 2
    return ticks["t"] - np.where(known > 0, typical, 0.0)


def is_powered(phase: Array) -> Mask:
    """Whether the motors alone carried the arm."""
    return np.asarray((phase != Phase.WATCH) & (phase != Phase.RAMP))


def present(signal: Array | None) -> Array | None:
    """The signal, unless it holds no value at all."""
    return None if signal is None or np.isnan(signal).all() else signal


def missing_notes(names: tuple[str, ...], measured: Mask, effort: Array | None) -> list[str]:
    """What a reader must be told of joints that a log does not wholly cover."""
    no_effort = measured if effort is None else measured & np.isnan(effort).all(axis=0)
    sentences = (
        ("no position for {}: held at zero", ~measured),
        ("no effort for {}: torque is not scored", no_effort),
    )
    return [text.format(", ".join(np.array(names)[mask])) for text, mask in sentences if mask.any()]


class Gatherer:
    """A Sink that keeps what a Log needs, and hands it over piece by piece.

    Only samples from `start` to `end`, in seconds after the first, are kept. `logged` names the joints
    that the ticks cover, if not all.
    """

    def __init__(
        self,
        arm: Arm,
        *,
        logged: Iterable[str] | None = None,
        start: float = 0.0,
        end: float = np.inf,
        path: Path | None = None,
    ) -> None:
        self._arm, self._path, self._start, self._end = arm, path, start, end
        self._measured = np.isin(arm.joint_names, list(arm.joint_names if logged is None else logged))
        self._kept: deque[dict[str, Array] | Event] = deque()
        self._blocks: list[Event] = []
        self._first: float | None = None
        self._latest = -np.inf
        self.rows = 0

    @property
    def elapsed(self) -> float:
        """Seconds from the first sample seen to the latest."""
        return 0.0 if self._first is None else self._latest - self._first

    def add_ticks(self, ticks: Ticks) -> None:
        t = measured_times(ticks)
        t[~(np.isfinite(t) & np.isfinite(ticks["q"][:, self._measured]).all(axis=1))] = -np.inf
        keep = t > np.maximum.accumulate(np.append(self._latest, t))[:-1] + _LEAST_STEP
        if not keep.any():
            return
        self._latest = float(t[keep][-1])
        if self._first is None:
            self._first = float(t[keep][0])
        keep &= within(t - self._first, self._start, self._end)
        if not keep.all():
            ticks, t = Ticks(ticks.rows[keep]), t[keep]
        if len(t):
            self._kept.append({"measured": t, **{name: ticks[name].copy() for name in _KEPT}})
            self.rows += len(t)

    def add_event(self, event: Event) -> None:
        is_skipped = self.elapsed < self._start - _WORLD_LEAD or self.elapsed > self._end
        if event.kind == signals.KIND:
            self._blocks.append(event)
            if is_skipped and len(self._blocks) > _MOST_SKIPPED_BLOCKS and not self.rows:
                self._take_samples(self._latest)
        elif event.kind != "world" or not is_skipped:
            self._kept.append(event)

    def close(self) -> None:
        """Nothing is open."""

    def take(self, rows: float = np.inf) -> Log:
        """The oldest rows, about this many, with their events. There must be at least one."""
        blocks, events, breaks, count = [], [], set(), 0
        # Pieces are never parted at an event, which would hide a break from both.
        while self._kept and (count < rows or count in breaks or isinstance(self._kept[0], Event)):
            if isinstance(item := self._kept.popleft(), Event):
                events.append(item)
                breaks.update([count] if item.kind in _BREAKING else [])
            else:
                blocks.append(item)
                count += len(item["t"])
        self.rows -= count
        columns = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
        columns["q"][:, ~self._measured] = 0.0
        sent_at = np.where(np.isnan(columns["sent_at"]), columns["t"], columns["sent_at"])
        sent = [columns[name] for name in SENT]
        notes = [note for event in events if (note := loss_note(event, self._first or 0.0))]
        recording = Recording(
            joint_names=self._arm.joint_names,
            t=columns["measured"],
            q=columns["q"],
            measured=self._measured,
            qd=present(columns["qd"]),
            effort=present(columns["effort"]),
            command=present(columns["command"]),
            target=present(columns["target_q"]),
            drive=None if all(present(row) is None for row in sent) else DriveCommands(sent_at, *sent),
            powered=is_powered(columns["phase"]),
            breaks=tuple(sorted(breaks - {0, count})),
            notes=(*notes, *missing_notes(self._arm.joint_names, self._measured, columns["effort"])),
        )
        timing = Timing(columns["t"], columns["late"], columns["bus_errors"], columns["phase"])
        request = present(columns["request"])
        world = tuple(event for event in events if event.kind == "world")
        others = tuple(event for event in events if event.kind != "world")
        is_last = not self._kept and self.elapsed <= self._end
        samples = self._take_samples(np.inf if is_last else columns["t"][-1])
        return Log(
            self._arm,
            recording,
            others,
            timing,
            request,
            self._path,
            timing.phase,
            world=world,
            samples=samples,
        )

    def _take_samples(self, end: float) -> dict[str, signals.Samples]:
        """Those up to `end`. The last of each stays too, since it is in force as the next piece begins."""
        taken, blocks, self._blocks = {}, self._blocks, []
        for name, (t, values) in signals.joined(blocks).items():
            count = int(np.count_nonzero(t <= end))
            taken[name], first = signals.Samples(t[:count], values[:count]), max(count - 1, 0)
            self._blocks.append(signals.block(name, t[first:].copy(), values[first:].copy()))
        return taken


def within(t: Array, start: float, end: float) -> Mask:
    """Which times lie from `start` to `end`, both included whatever the rounding."""
    return (t >= start - 1e-9) & (t <= end + 1e-9)


def nothing_between(path: Path, start: float, end: float, seconds: float) -> InputError:
    return InputError(f"{path}: has no sample from {start:g} to {end:g} s; it lasts {seconds:g} s")


def loss_note(event: Event, origin: float) -> str | None:
    """What is missing from the log at this event, if anything. Times count from `origin`."""
    t, details = max(event.t - origin, 0.0), event.details
    if event.kind == "gap":
        return f"{details.get('ticks')} ticks were not recorded at {t:.2f} s"
    if event.kind != "damage":
        return None
    if details.get("to_end"):
        saved = f"{details.get('ticks')} ticks ({t:.2f} s) were saved"
        return f"the log was not closed, or its end is damaged: {saved}"
    return f"the log is damaged at byte {details.get('offset')}, after {t:.2f} s; the rest of it was saved"
