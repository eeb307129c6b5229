"""Reads an MCAP file from its start, with no use of its summary, keeping all that is sound.

The `mcap` package's readers give up at the first damage and build an object for each message.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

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


Item = records.Schema | records.Channel | records.Metadata | records.Attachment | list[Message] | Damage


def read_mcap(path: Path) -> Iterator[Item]:
    """The file's content in order, with the messages of a chunk in one list."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(len(MCAP0_MAGIC))
        while True:
            offset = file.tell()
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
    items: list[Item] = []
    messages: list[Message] = []
    # Locals, since this loop runs twice for every tick of a log.
    frame, header, message, at, end = (
        _FRAME.unpack_from,
        _MESSAGE.unpack_from,
        Opcode.MESSAGE,
        0,
        len(content),
    )
    framing, prefix = _FRAME.size, _MESSAGE.size
    while at < end:
        opcode, length = frame(content, at)
        body = at + framing
        at = body + length
        if opcode == message:
            channel, time_ns = header(content, body)
            messages.append((channel, time_ns, content[body + prefix : at]))
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            items += _parse(opcode, content[body:at])
    return [*items, messages]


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
