"""Opens one of our own logs, and streams its ticks and events as the loop recorded them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from mcap import records

from armbridge.config.arm import Arm
from armbridge.config.load import arm_from_snapshot
from armbridge.logs import messages, signals
from armbridge.logs.mcap.input import Damage, Messages, Pairs, read_mcap
from armbridge.logs.mcap.output import Bytes
from armbridge.logs.ticks import SCALARS, VECTORS, Event, Ticks
from armbridge_controllers.arrays import Indices
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.errors import InputError, some_of


@dataclass(frozen=True, eq=False)
class OwnLog:
    """`stream` gives ticks for the joints of `arm`; those that are not `logged` hold NaN.

    `recorded` is the log's own arm, if it can be read: the one whose signs and zeros the positions have.
    """

    path: Path
    arm: Arm
    logged: tuple[str, ...]
    recorded: Arm | None
    started: datetime | None

    def stream(self, progress: Progress = unreported) -> Iterator[Ticks | Event]:
        """Everything sound, in order.

        Where something is not, there is an event `damage {offset, to_end, ticks}`: the byte at which it
        begins, whether the log ends there, and how many ticks came before it.
        """
        decoder = _Decoder(self.logged, self.arm.joint_names)
        t, count = 0.0, 0
        for item in read_mcap(self.path, progress):
            if isinstance(item, Damage):
                yield Event(t, "damage", {"offset": item.offset, "to_end": item.to_end, "ticks": count})
                continue
            try:
                if isinstance(item, records.Schema | records.Channel):
                    decoder.declare(item)
                decoded = decoder.decode(item) if isinstance(item, list | Pairs) else []
            except (ValueError, KeyError, RecursionError) as error:
                raise InputError(
                    f"{self.path}: is not a log of format {messages.FORMAT} ({error})"
                ) from error
            for each in decoded:
                if isinstance(each, Ticks):
                    t, count = float(each["t"][-1]), count + len(each)
                yield each


def open_own(path: Path, arm: Arm | None) -> OwnLog | None:
    """The MCAP file as our own log, or None if another program wrote it. No other file is opened."""
    facts, files = None, {}
    for item in read_mcap(path):
        if isinstance(item, records.Metadata) and item.name == messages.METADATA:
            facts = item.metadata
        elif isinstance(item, records.Attachment):
            files[item.name] = item.data.decode(errors="replace")
        elif isinstance(item, list | Pairs):
            break
    if facts is None:
        return None
    if (found := facts.get("format")) != str(messages.FORMAT):
        raise InputError(
            f"{path}: has log format {found!r}, and this release reads {messages.FORMAT}; upgrade armbridge"
        )
    logged = _joint_names(path, facts.get("joints", ""))
    try:
        recorded = _arm_inside(path, files)
        arm = arm or recorded
    except InputError:
        recorded = None
        if arm is None:
            raise
    if not set(logged) & set(arm.joint_names):
        raise InputError(
            f"{path}: {arm.name} has none of its joints ({some_of(logged)}); correct or leave out --arm"
        )
    stamp = facts.get("started_ns", "")
    started = datetime.fromtimestamp(int(stamp) / 1e9, UTC) if stamp.isdecimal() and len(stamp) < 20 else None
    return OwnLog(path, arm, logged, recorded, started)


def is_own(path: Path) -> bool:
    """Whether the file begins as our logs do."""
    with suppress(InputError, OSError):
        for item in read_mcap(path):
            if isinstance(item, records.Metadata | list | Pairs):
                return isinstance(item, records.Metadata) and item.name == messages.METADATA
    return False


def _arm_inside(path: Path, files: dict[str, str]) -> Arm:
    try:
        return arm_from_snapshot(files[messages.URDF_ATTACHMENT], files[messages.ARM_ATTACHMENT])
    except KeyError as error:
        raise InputError(f"{path}: its copy of {error} is damaged; name the arm with --arm") from error
    except InputError as error:
        raise InputError(f"{path}: the arm inside cannot be used; name one with --arm\n{error}") from error


def _joint_names(path: Path, text: str) -> tuple[str, ...]:
    try:
        names = json.loads(text)
    except (ValueError, RecursionError):
        names = None
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise InputError(f"{path}: its list of joints is damaged, so no tick can be read")
    return tuple(names)


class _Decoder:
    """Turns messages into ticks in this release's layout, whichever columns the file has."""

    def __init__(self, logged: tuple[str, ...], wanted: tuple[str, ...]) -> None:
        self._logged, self._wanted = logged, wanted
        self._schemas: dict[int, bytes] = {}
        self._ticks = self._events = -1
        self._signals: dict[int, tuple[str, tuple[int, ...]]] = {}
        self._width = 0
        self._sources: Indices | None = None

    def declare(self, record: records.Schema | records.Channel) -> None:
        if isinstance(record, records.Schema):
            self._schemas[record.id] = record.data
        elif record.topic == messages.EVENTS_TOPIC:
            self._events = record.id
        elif record.topic == messages.TICKS_TOPIC:
            self._ticks = record.id
            self._lay_out(messages.tick_columns(self._schemas[record.schema_id].decode()))
        elif name := record.metadata.get(messages.SIGNAL_NAME):
            shape = messages.signal_shape(self._schemas[record.schema_id].decode())
            if any(name == other and shape != known for other, known in self._signals.values()):
                raise ValueError(f"the signal {name} has two shapes")
            self._signals[record.id] = name, shape

    def decode(self, batch: Messages) -> list[Ticks | Event]:
        known = {self._ticks, self._events, *self._signals}
        if isinstance(batch, Pairs) and known & batch.bodies.keys() == {self._ticks}:
            return [self._rows(batch.payloads(self._ticks))]
        decoded: list[Ticks | Event] = []
        ours = (message for message in batch if message[0] in known)
        for channel, group in groupby(ours, itemgetter(0)):
            payloads = [payload for _, _, payload in group]
            if channel == self._events:
                decoded += map(messages.decode_event, payloads)
                continue
            stacked = np.stack([np.frombuffer(each, np.uint8) for each in payloads])
            decoded.append(self._rows(stacked) if channel == self._ticks else self._signal(channel, stacked))
        return decoded

    def _signal(self, channel: int, payloads: Bytes) -> Event:
        name, shape = self._signals[channel]
        rows = messages.decode_rows(payloads, 1 + (shape[0] if shape else 1))
        return signals.block(name, rows[:, 0], rows[:, 1:].reshape(-1, *shape))

    def _lay_out(self, columns: dict[str, Indices]) -> None:
        self._width = sum(map(len, columns.values()))
        if not {"t", "q"} <= columns.keys():
            raise ValueError("its ticks have no time or no position")
        sources = [columns[name][0] if name in columns else -1 for name in SCALARS]
        for name in VECTORS:
            places = dict(zip(self._logged, columns[name], strict=True)) if name in columns else {}
            sources += [places.get(joint, -1) for joint in self._wanted]
        self._sources = None if sources == list(range(self._width)) else np.array(sources)

    def _rows(self, payloads: Bytes) -> Ticks:
        rows = messages.decode_rows(payloads, self._width)
        return Ticks(
            rows if self._sources is None else np.where(self._sources < 0, np.nan, rows[:, self._sources])
        )
