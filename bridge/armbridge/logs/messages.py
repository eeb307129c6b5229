"""Format 1 of our logs: its names, its ROS 2 schemas, and their little-endian CDR encoding.

The tick schema lists the columns, so a reader finds each by name. Adding one needs no new format, and
nor does a topic, since a reader passes over those that it does not know.
"""

import json
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from armbridge.logs.mcap.output import Bytes
from armbridge.logs.ticks import SCALARS, VECTORS, Event, Ticks
from armbridge_controllers.arrays import Array, Indices

FORMAT = 1
METADATA = "armbridge"
URDF_ATTACHMENT, ARM_ATTACHMENT = "robot.urdf", "arm.toml"
JOINT_STATES_TOPIC, TICKS_TOPIC, EVENTS_TOPIC = "/joint_states", "/armbridge/ticks", "/armbridge/events"
# Each signal of the user's has a topic under this, whose channel has its exact name under this key.
SIGNALS_TOPIC, SIGNAL_NAME = "/armbridge/signals", "signal"

JOINT_STATE_TYPE = "sensor_msgs/msg/JointState"
JOINT_STATE_SCHEMA = f"""\
std_msgs/Header header
string[] name
float64[] position
float64[] velocity
float64[] effort
{"=" * 80}
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
{"=" * 80}
MSG: builtin_interfaces/Time
int32 sec
uint32 nanosec
"""

_CDR = b"\x00\x01\x00\x00"
_FIELD = re.compile(r"float64(?:\[(\d{1,4})\])? (\w+)")


def tick_schema(joints: int) -> str:
    fields = [f"float64 {name}" for name in SCALARS] + [f"float64[{joints}] {name}" for name in VECTORS]
    return "\n".join(fields) + "\n"


def signal_schema(shape: tuple[int, ...]) -> tuple[str, str]:
    """Its name and its text."""
    if not shape:
        return "armbridge_msgs/msg/Signal", "float64 t\nfloat64 value\n"
    return f"armbridge_msgs/msg/Signal{shape[0]}", f"float64 t\nfloat64[{shape[0]}] value\n"


def signal_shape(schema: str) -> tuple[int, ...]:
    """Of one value. Raises ValueError or KeyError if this is no signal's schema."""
    return (len(tick_columns(schema)["value"]),) if "[" in schema else ()


def tick_columns(schema: str) -> dict[str, Indices]:
    """Where each field lies in a stored row. Raises ValueError for anything but float64 fields."""
    columns, width = {}, 0
    for line in schema.splitlines():
        if not (match := _FIELD.fullmatch(line)):
            raise ValueError(f"unknown field {line!r}")
        size = int(match[1] or 1)
        columns[match[2]] = np.arange(width, width + size)
        width += size
    return columns


def encode_rows(rows: Array) -> Bytes:
    return _side_by_side([_CDR, _octets(rows, "<f8")])


def decode_rows(payloads: Bytes, width: int) -> Array:
    """Rows (N, width) of their own memory. Raises ValueError if the payloads are of another size."""
    if payloads.shape[1] != len(_CDR) + 8 * width:
        raise ValueError("messages of the wrong size")
    return payloads[:, len(_CDR) :].copy().view("<f8")


def encode_joint_states(ticks: Ticks, names: Sequence[str], stamps_ns: NDArray[np.int64]) -> Bytes:
    """One JointState a tick. A signal that no joint has is an empty array, as ROS prescribes."""
    stamps = np.column_stack(np.divmod(stamps_ns, 10**9))
    labels = _string("") + _count(len(names)) + b"".join(map(_string, names))
    parts: list[bytes | Bytes] = [_CDR, _octets(stamps, "<u4"), labels]
    offset = 8 + len(labels)
    for signal in (ticks["q"], ticks["qd"], ticks["effort"]):
        if np.isnan(signal).all():
            parts.append(_count(0))
            offset += 4
        else:
            count = _count(len(names)) + bytes(-(offset + 4) % 8)
            parts += [count, _octets(signal, "<f8")]
            offset += len(count) + 8 * len(names)
    return _side_by_side(parts)


def encode_event(event: Event) -> Bytes:
    """A std_msgs/String of JSON, as (1, size)."""
    content = {"t": event.t, "kind": event.kind, "details": event.details}
    text = json.dumps(content, default=lambda array: array.tolist()).encode() + b"\x00"
    return np.frombuffer(_CDR + _count(len(text)) + text, np.uint8)[None]


def decode_event(payload: memoryview) -> Event:
    """Raises ValueError if it is not one."""
    match json.loads(bytes(payload[len(_CDR) + 4 :]).rstrip(b"\x00")):
        case {"t": int() | float() as t, "kind": str(kind), "details": dict(details)}:
            return Event(t, kind, details)
    raise ValueError("not an event")


def _count(value: int) -> bytes:
    return value.to_bytes(4, "little")


def _string(text: str) -> bytes:
    """Padded so that the next count is aligned."""
    data = text.encode() + b"\x00"
    return _count(len(data)) + data + bytes(-len(data) % 4)


def _octets(rows: Array | NDArray[np.int64], dtype: str) -> Bytes:
    return np.ascontiguousarray(rows, dtype).view(np.uint8)


def _side_by_side(parts: Sequence[bytes | Bytes]) -> Bytes:
    """Join blocks (N, size) and byte strings, which every row repeats."""
    count = next(len(part) for part in parts if not isinstance(part, bytes))
    blocks = [np.frombuffer(part, np.uint8) if isinstance(part, bytes) else part for part in parts]
    return np.hstack([np.broadcast_to(block, (count, block.shape[-1])) for block in blocks])
