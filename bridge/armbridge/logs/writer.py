"""Writes the loop's record to a log that survives a killed process and a full disk."""

import json
import logging
import re
from os import SEEK_END
from pathlib import Path

import numpy as np
from mcap import records
from numpy.typing import NDArray

from armbridge.config.arm import Arm
from armbridge.logs import messages, signals
from armbridge.logs.mcap.output import McapOutput
from armbridge.logs.samples import measured_times
from armbridge.logs.ticks import Event, Ticks
from armbridge.outputs import refuse_overwrite
from armbridge_controllers.arrays import Array
from armbridge_urdf.errors import ArmbridgeError, InputError

# What is not yet in the file is lost with the process. This leaves room for the recorder's own delay.
_CHUNK_SECONDS = 0.2
_MOST_CHUNK_TICKS = 1000
_JOINT_STATES, _TICKS, _EVENTS = 1, 2, 3
_FIRST_SIGNAL = 10  # the id of its channel. A schema's is this plus the number of values

_logger = logging.getLogger(__name__)


class LogWriter:
    """A Sink. `started_ns` is the time since 1970 at which the loop's `t` was 0.

    While the disk takes no more, ticks and signals are dropped and events wait. Once it does again, the log
    goes on after a `gap` event. If it never does, `close` raises and says how much was saved. `saved` and
    `lost` count ticks, and `trouble` is why the first was lost.
    """

    def __init__(self, path: str | Path, arm: Arm, *, started_ns: int, overwrite: bool = False) -> None:
        self.path = Path(path).expanduser()
        self._names = arm.joint_names
        self._started_ns = started_ns
        self._pending: list[Array] = []
        self._waiting: list[Event] = []
        self._samples: list[Event] = []
        self._channels: dict[str, records.Channel] = {}
        self._due = 0.0
        self.saved = self.lost = 0
        self.trouble = ""
        refuse_overwrite(self.path, overwrite)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("wb" if overwrite else "xb", buffering=0)
            try:
                self._output = self._begin(arm)
            except OSError:
                self._file.close()
                raise
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({error.strerror})") from error

    def add_ticks(self, ticks: Ticks) -> None:
        if len(ticks):
            self._pending.append(ticks.rows.copy())
            self._flush_if_due(float(ticks["t"][-1]))

    def add_event(self, event: Event) -> None:
        if event.kind == signals.KIND:
            self._samples.append(event)
            self._flush_if_due(event.t)
            return
        self._flush()
        self._waiting.append(event)
        self._flush()

    def suspend(self) -> None:
        """Lets go of the file, unfinished, so that this writer can be pickled."""
        self._flush()
        self._file.close()
        del self._file, self._output.file

    def resume(self) -> None:
        try:
            file = self.path.open("r+b", buffering=0)
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written ({error.strerror})") from error
        if self.path.is_file() and file.seek(0, SEEK_END) != self._output.size:
            file.close()
            raise InputError(f"{self.path}: has been written by another process, so the log ends there")
        self._file = self._output.file = file

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:
            self._flush()
            try:
                self._write_events()
                self._output.finish()
            except OSError as error:
                raise ArmbridgeError(
                    f"{self.path}: the log is cut short ({error.strerror}); "
                    f"{self.saved} ticks were saved and can be read, {self.lost} were lost"
                ) from error

    def _begin(self, arm: Arm) -> McapOutput:
        topics = {
            _JOINT_STATES: (
                messages.JOINT_STATES_TOPIC,
                messages.JOINT_STATE_TYPE,
                messages.JOINT_STATE_SCHEMA,
            ),
            _TICKS: (messages.TICKS_TOPIC, "armbridge_msgs/msg/Tick", messages.tick_schema(len(self._names))),
            _EVENTS: (messages.EVENTS_TOPIC, "std_msgs/msg/String", "string data\n"),
        }
        facts = {
            "format": str(messages.FORMAT),
            "started_ns": str(self._started_ns),
            "joints": json.dumps(self._names),
        }
        urdf, arm_file = arm.snapshot()
        files = (
            (messages.URDF_ATTACHMENT, "application/xml", urdf),
            (messages.ARM_ATTACHMENT, "application/toml", arm_file),
        )
        return McapOutput(
            self._file,
            [
                records.Schema(id=key, name=name, encoding="ros2msg", data=schema.encode())
                for key, (_, name, schema) in topics.items()
            ],
            [
                records.Channel(key, topic, "cdr", {"offered_qos_profiles": ""}, schema_id=key)
                for key, (topic, _, _) in topics.items()
            ],
            records.Metadata(messages.METADATA, facts),
            [
                records.Attachment(self._started_ns, self._started_ns, name, media_type, text.encode())
                for name, media_type, text in files
            ],
        )

    def _flush_if_due(self, t: float) -> None:
        if t >= self._due:
            self._due = t + _CHUNK_SECONDS
            self._flush()

    def _flush(self) -> None:
        samples, self._samples = signals.joined(self._samples), []
        rows = np.concatenate(self._pending) if self._pending else np.empty((0, 1))
        self._pending.clear()
        try:
            self._write_events()
            for name, each in samples.items():
                self._write_signal(name, each)
            while len(rows):
                self._write_ticks(Ticks(rows[:_MOST_CHUNK_TICKS]))
                rows = rows[_MOST_CHUNK_TICKS:]
        except OSError as error:
            if not self.trouble:
                _logger.warning(
                    "%s: %s; the run goes on, and the log will have a gap", self.path, error.strerror
                )
                self.trouble = str(error.strerror)
            if len(rows):
                self._record_gap(Ticks(rows))

    def _record_gap(self, lost: Ticks) -> None:
        if not self._waiting or self._waiting[-1].kind != "gap":
            self._waiting.append(Event(float(lost["t"][0]), "gap", {"ticks": 0}))
        gap = self._waiting.pop()
        self._waiting.append(Event(gap.t, "gap", {"ticks": gap.details["ticks"] + len(lost)}))
        self.lost += len(lost)

    def _write_events(self) -> None:
        while self._waiting:
            event = self._waiting[0]
            self._output.add_chunk(self._epoch(np.array([event.t])), {_EVENTS: messages.encode_event(event)})
            del self._waiting[0]

    def _write_ticks(self, ticks: Ticks) -> None:
        states = messages.encode_joint_states(ticks, self._names, self._epoch(measured_times(ticks)))
        payloads = {_JOINT_STATES: states, _TICKS: messages.encode_rows(ticks.rows)}
        self._output.add_chunk(self._epoch(ticks["t"]), payloads)
        self.saved += len(ticks)

    def _write_signal(self, name: str, samples: signals.Samples) -> None:
        if name not in self._channels:
            shape, number = samples.values.shape[1:], _FIRST_SIGNAL + len(self._channels)
            kind, text = messages.signal_schema(shape)
            schema = records.Schema(
                id=_FIRST_SIGNAL + sum(shape), name=kind, encoding="ros2msg", data=text.encode()
            )
            # ROS takes few characters in a topic, and no digit first.
            topic = f"{messages.SIGNALS_TOPIC}/{re.sub(r'^(?=[0-9])|[^A-Za-z0-9]', '_', name)}"
            while any(topic == each.topic for each in self._channels.values()):
                topic += f"_{number}"
            facts = {"offered_qos_profiles": "", messages.SIGNAL_NAME: name}
            channel = records.Channel(number, topic, "cdr", facts, schema_id=schema.id)
            self._output.add_channel(schema, channel)
            self._channels[name] = channel
        payloads = {self._channels[name].id: messages.encode_rows(np.column_stack(samples))}
        self._output.add_chunk(self._epoch(samples.t), payloads)

    def _epoch(self, t: Array) -> NDArray[np.int64]:
        return self._started_ns + np.rint(t * 1e9).astype(np.int64)
