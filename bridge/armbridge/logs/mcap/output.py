"""Writes an indexed MCAP file one whole chunk at a time.

`mcap.writer.Writer` costs several microseconds of the GIL for each message, and cannot go on after a
failed write. Here numpy lays out a chunk's messages, and the file only ever grows by whole records.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import FileIO

import numpy as np
import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_PREFIX = [("opcode", "u1"), ("length", "<u8"), ("channel", "<u2")]
_MESSAGE = np.dtype([*_PREFIX, ("sequence", "<u4"), ("log_time", "<u8"), ("publish_time", "<u8")])
_INDEX = np.dtype([*_PREFIX, ("size", "<u4")])
_FRAMING = 9


class McapOutput:
    """A failed write raises OSError and leaves the file as it was, so that a later one may succeed."""

    def __init__(
        self,
        file: FileIO,
        schemas: Iterable[records.Schema],
        channels: Iterable[records.Channel],
        metadata: records.Metadata,
        attachments: Iterable[records.Attachment],
    ) -> None:
        self.file = file
        self.size = 0
        self._schemas, self._channels = list(schemas), list(channels)
        self._counts: Counter[int] = Counter()
        self._span: tuple[int, int] | None = None
        self._chunks = 0
        self._chunk_indexes = bytearray()
        self._attachment_indexes: list[records.AttachmentIndex] = []

        self._append(MCAP0_MAGIC + _encode(records.Header(profile="ros2", library="armbridge")))
        self._metadata_index = records.MetadataIndex(*self._append(_encode(metadata)), metadata.name)
        for each in attachments:
            place = self._append(_encode(each))
            self._attachment_indexes.append(
                records.AttachmentIndex(
                    *place, each.log_time, each.create_time, len(each.data), each.name, each.media_type
                )
            )
        self._append(_encode(*self._schemas, *self._channels))

    def add_channel(self, schema: records.Schema, channel: records.Channel) -> None:
        is_new = all(each.id != schema.id for each in self._schemas)
        self._append(_encode(schema, channel))
        self._schemas += [schema] * is_new
        self._channels.append(channel)

    def add_chunk(self, times_ns: NDArray[np.int64], payloads: Mapping[int, Bytes]) -> None:
        """At each time (N,), one message on each channel; `payloads[channel]` is (N, its size)."""
        parts, indexes, column = [], {}, 0
        stride = sum(_MESSAGE.itemsize + payload.shape[1] for payload in payloads.values())
        for channel, payload in payloads.items():
            parts += [_message_headers(channel, times_ns, payload.shape[1], self._counts[channel]), payload]
            indexes[channel] = _message_index(channel, times_ns, column + stride * np.arange(len(times_ns)))
            column += _MESSAGE.itemsize + payload.shape[1]
        content = np.hstack(parts).tobytes()
        packed = zstandard.compress(content, level=1)
        first, last = int(times_ns.min()), int(times_ns.max())
        chunk = _encode(records.Chunk("zstd", packed, last, first, zlib.crc32(content), len(content)))
        start, length = self._append(b"".join([chunk, *indexes.values()]))

        offsets, offset = {}, start + len(chunk)
        for channel, index in indexes.items():
            offsets[channel] = offset
            offset += len(index)
            self._counts[channel] += len(times_ns)
        self._chunks += 1
        self._span = (min(first, self._span[0]), max(last, self._span[1])) if self._span else (first, last)
        self._chunk_indexes += _encode(
            records.ChunkIndex(
                chunk_length=len(chunk),
                chunk_start_offset=start,
                compression="zstd",
                compressed_size=len(packed),
                message_end_time=last,
                message_index_length=length - len(chunk),
                message_index_offsets=offsets,
                message_start_time=first,
                uncompressed_size=len(content),
            )
        )

    def finish(self) -> None:
        """Write the summary, which lets other programs seek."""
        first, last = self._span or (0, 0)
        statistics = records.Statistics(
            attachment_count=len(self._attachment_indexes),
            channel_count=len(self._channels),
            channel_message_counts={channel.id: self._counts[channel.id] for channel in self._channels},
            chunk_count=self._chunks,
            message_count=self._counts.total(),
            message_end_time=last,
            message_start_time=first,
            metadata_count=1,
            schema_count=len(self._schemas),
        )
        groups = {
            Opcode.SCHEMA: _encode(*self._schemas),
            Opcode.CHANNEL: _encode(*self._channels),
            Opcode.STATISTICS: _encode(statistics),
            Opcode.CHUNK_INDEX: bytes(self._chunk_indexes),
            Opcode.ATTACHMENT_INDEX: _encode(*self._attachment_indexes),
            Opcode.METADATA_INDEX: _encode(self._metadata_index),
        }
        data_end = _encode(records.DataEnd(0))
        start = end = self.size + len(data_end)
        offsets = []
        for opcode, group in groups.items():
            offsets.append(records.SummaryOffset(opcode, end, len(group)))
            end += len(group)
        # The footer's last field is the checksum of everything from the summary's start up to it.
        summary = b"".join([*groups.values(), _encode(*offsets, records.Footer(start, end, 0))])[:-4]
        self._append(data_end + summary + zlib.crc32(summary).to_bytes(4, "little") + MCAP0_MAGIC)

    def _append(self, data: bytes) -> tuple[int, int]:
        """The offset and length of what was written."""
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError:
            with suppress(OSError):
                self.file.seek(self.size)
                self.file.truncate()
            raise
        self.size += len(data)
        return self.size - len(data), len(data)


def _encode(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]


def _message_headers(channel: int, times_ns: NDArray[np.int64], size: int, sequence: int) -> Bytes:
    headers = np.empty(len(times_ns), _MESSAGE)
    headers["opcode"] = Opcode.MESSAGE
    headers["length"] = _MESSAGE.itemsize - _FRAMING + size
    headers["channel"] = channel
    headers["sequence"] = np.arange(sequence, sequence + len(times_ns))
    headers["log_time"] = headers["publish_time"] = times_ns
    return headers.view(np.uint8).reshape(len(times_ns), -1)


def _message_index(channel: int, times_ns: NDArray[np.int64], offsets: NDArray[np.int64]) -> bytes:
    entries = np.column_stack([times_ns, offsets]).astype("<u8").tobytes()
    length = _INDEX.itemsize - _FRAMING + len(entries)
    return np.array((Opcode.MESSAGE_INDEX, length, channel, len(entries)), _INDEX).tobytes() + entries
