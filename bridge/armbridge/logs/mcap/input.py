"""Reads an MCAP file from its start, with no use of its summary, keeping all that is sound.

The `mcap` package's readers give up at the first damage and build an object for each message.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import numpy as np
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from armbridge.logs.mcap.output import Bytes
from armbridge_controllers.progress import Progress, unreported

MOST_RECORD_BYTES = 512 * 2**20

_FRAME = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<H4xQ8x")
_OPCODES = frozenset(Opcode)
# A chunk names its compression this far into its record, which is how one is found again after damage.
_CHUNK_MARK, _CHUNK_MARK_OFFSET = b"\x04\x00\x00\x00zstd", 37
_MALFORMED = (McapError, struct.error, ValueError, OverflowError, RuntimeError, zstandard.ZstdError)

# Channel id, log time in ns and payload. A plain tuple, since there are millions.
Message = tuple[int, int, memoryview]


@dataclass(frozen=True)
class Damage:
    """Bytes from `offset` on were skipped; `to_end` if nothing sound follows them."""

    offset: int
    to_end: bool


@dataclass(frozen=True, eq=False)
class Pairs:
    """A chunk in which two channels take turns, each with messages of one size, as in our own logs.

    `bodies[channel]` holds its records (N, size). Iterating gives the messages one by one.
    """

    bodies: dict[int, Bytes]

    def payloads(self, channel: int) -> Bytes:
        return self.bodies[channel][:, _MESSAGE.size :]

    def __iter__(self) -> Iterator[Message]:
        for pair in zip(*self.bodies.values(), strict=True):
            for body in pair:
                yield *_MESSAGE.unpack_from(body.data), body.data[_MESSAGE.size :]


Messages = list[Message] | Pairs
Item = records.Schema | records.Channel | records.Metadata | records.Attachment | Messages | Damage


def read_mcap(path: Path, progress: Progress = unreported) -> Iterator[Item]:
    """The file's content in order, with the messages of a chunk together."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(len(MCAP0_MAGIC))
        while True:
            progress(offset := file.tell(), size)
            try:
                opcode, length = _FRAME.unpack(file.read(_FRAME.size))
                if opcode == Opcode.DATA_END and length == 4:
                    return
                if not (opcode in _OPCODES or opcode >= 0x80) or length > size - file.tell():
                    raise ValueError("not a record")
                if length > MOST_RECORD_BYTES:
                    raise ValueError("too large")
                items = _parse(opcode, memoryview(file.read(length)))
            except _MALFORMED:
                found = _seek_chunk(file, offset + 1)
                yield Damage(offset, to_end=not found)
                if not found:
                    return
            else:
                yield from items


def _parse(opcode: int, body: memoryview) -> list[Item]:
    if opcode == Opcode.MESSAGE:
        channel, time_ns = _MESSAGE.unpack_from(body)
        return [[(channel, time_ns, body[_MESSAGE.size :])]]
    stream = ReadDataStream(BytesIO(body))
    match opcode:
        case Opcode.CHUNK:
            return _chunk_items(_unpack(records.Chunk.read(stream)))
        case Opcode.SCHEMA:
            return [records.Schema.read(stream)]
        case Opcode.CHANNEL:
            return [records.Channel.read(stream)]
        case Opcode.METADATA:
            return [records.Metadata.read(stream)]
        case Opcode.ATTACHMENT:
            _check(body[:-4], int.from_bytes(body[-4:], "little"))
            return [records.Attachment.read(stream)]
        case Opcode.MESSAGE_INDEX if int.from_bytes(body[2:6], "little") != len(body) - 6:
            # Nothing here uses an index, but a wrong length would hide the chunks that it runs over.
            raise ValueError("an index of the wrong length")
    return []


def _unpack(chunk: records.Chunk) -> memoryview:
    size = chunk.uncompressed_size
    if size > MOST_RECORD_BYTES:
        raise ValueError("too large")
    if chunk.compression == "zstd":
        content = zstandard.ZstdDecompressor().stream_reader(chunk.data).read(size)
    elif chunk.compression == "lz4":
        content = lz4.frame.LZ4FrameDecompressor().decompress(chunk.data, max_length=size)
    else:
        content = chunk.data
    if len(content) != size:
        raise ValueError("a chunk of the wrong size")
    _check(memoryview(content), chunk.uncompressed_crc)
    return memoryview(content)


def _check(content: memoryview, crc: int) -> None:
    if crc and zlib.crc32(content) != crc:
        raise ValueError("wrong checksum")


def _chunk_items(content: memoryview) -> list[Item]:
    if pairs := _as_pairs(content):
        return [pairs]
    items: list[Item] = []
    messages: list[Message] = []
    end = 0
    while end < len(content):
        opcode, length = _FRAME.unpack_from(content, end)
        start, end = end + _FRAME.size, end + _FRAME.size + length
        if opcode == Opcode.MESSAGE:
            channel, time_ns = _MESSAGE.unpack_from(content, start)
            messages.append((channel, time_ns, content[start + _MESSAGE.size : end]))
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            items += _parse(opcode, content[start:end])
    return [*items, messages]


def _as_pairs(content: memoryview) -> Pairs | None:
    """Every record's opcode, length and channel are compared at once with those of the first two."""
    edges = [0]
    for _ in range(2):
        if edges[-1] >= len(content):
            return None
        opcode, length = _FRAME.unpack_from(content, edges[-1])
        if opcode != Opcode.MESSAGE or length < _MESSAGE.size:
            return None
        edges.append(edges[-1] + _FRAME.size + length)
    if len(content) % edges[-1]:
        return None
    rows, bodies = np.frombuffer(content, np.uint8).reshape(-1, edges[-1]), {}
    for start, end in pairwise(edges):
        heads = rows[:, start : start + _FRAME.size + 2]
        if (heads != heads[0]).any():
            return None
        bodies[_MESSAGE.unpack_from(content, start + _FRAME.size)[0]] = rows[:, start + _FRAME.size : end]
    return Pairs(bodies) if len(bodies) == 2 else None


def _seek_chunk(file: BinaryIO, start: int) -> bool:
    """Go to the first chunk at or after `start`, if there is one."""
    position = start + _CHUNK_MARK_OFFSET
    while True:
        file.seek(position)
        block = file.read(2**16)
        if (found := block.find(_CHUNK_MARK)) >= 0:
            file.seek(position + found - _CHUNK_MARK_OFFSET)
            return True
        if len(block) < 2**16:
            return False
        position += len(block) - len(_CHUNK_MARK)
