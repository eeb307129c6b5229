"""The codecs against bytes from the makers' own encoders and manuals."""

import json
from pathlib import Path

import pytest

from armbridge_protocol import damiao, robstride
from armbridge_protocol.can_frame import CanFrame
from armbridge_protocol.control_table import Item, span
from armbridge_protocol.dynamixel import packets as dynamixel
from armbridge_protocol.dynamixel import table as x_series
from armbridge_protocol.feetech import packets as feetech
from armbridge_protocol.feetech import table as sts
from armbridge_protocol.mit import Setpoint

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())


def cases(family, direction):
    found = [each for each in VECTORS[family] if each["direction"] == direction]
    return pytest.mark.parametrize(
        ("name", "fields", "data"),
        [pytest.param(v["name"], v["fields"], bytes.fromhex(v["hex"]), id=v["name"]) for v in found],
    )


def by_id(values):
    return {int(servo): value for servo, value in values.items()}


def test_dynamixel_crc_gives_the_published_check_value():
    assert dynamixel.crc(b"123456789") == (0xFEE8).to_bytes(2, "little")


@cases("dynamixel", "host_to_device")
def test_dynamixel_requests_match_the_makers_bytes(name, fields, data):
    request = dynamixel.Request(fields["id"], fields["instruction"], bytes.fromhex(fields["params"]))
    assert dynamixel.Decoder().feed(data) == [request]
    goals = {102: x_series.GOAL_CURRENT, 116: x_series.GOAL_POSITION}
    item = goals.get(fields.get("address")) or Item(fields.get("address"), fields.get("length"))
    build = {
        0x01: lambda: dynamixel.ping(fields["id"]),
        0x02: lambda: dynamixel.read(fields["id"], item),
        0x03: lambda: dynamixel.write(fields["id"], item, fields["value"]),
        0x08: lambda: dynamixel.reboot(fields["id"]),
        0x82: lambda: dynamixel.sync_read(fields["ids"], item),
        0x83: lambda: dynamixel.sync_write(item, by_id(fields["values"])),
        0x8A: lambda: dynamixel.sync_read(fields["ids"], item, fast=True),
    }
    assert build[fields["instruction"]]() == data


@cases("dynamixel", "device_to_host")
def test_dynamixel_replies_match_the_makers_bytes(name, fields, data):
    (reply,) = dynamixel.Decoder().feed(data)
    if "blocks" in fields:
        parts = reply.split(4)
        assert fields["blocks"] == [
            {
                "id": p.id,
                "error": p.error,
                "present_position": x_series.PRESENT_POSITION.decode(p.params, 132),
            }
            for p in parts
        ]
        assert dynamixel.encode_joint_status(parts, 3, 4) == data
        assert dynamixel.joint_status_size(3, 4) == len(data)
        return
    assert reply == dynamixel.Status(fields["id"], fields["error"], bytes.fromhex(fields["params"]))
    assert dynamixel.encode(reply) == data
    for key in fields.keys() & {"present_current", "present_velocity", "present_position"}:
        assert getattr(x_series, key.upper()).decode(reply.params, 126) == fields[key]


def test_the_joint_reply_to_a_fast_sync_read_is_not_unstuffed():
    parts = [dynamixel.Status(1, 0, b"\xff\xff\xfd\xfd"), dynamixel.Status(2, 0, b"\xff\xff\xfd\x00")]
    (reply,) = dynamixel.Decoder().feed(dynamixel.encode_joint_status(parts, 2, 4))
    assert reply.split(4) == parts


@cases("feetech", "host_to_device")
def test_feetech_requests_match_the_makers_bytes(name, fields, data):
    request = feetech.Packet(fields["id"], fields["instruction"], bytes.fromhex(fields["params"]))
    assert feetech.Decoder().feed(data) == [request]

    def move():
        goal = sts.GOAL_POSITION.encode(fields["position"]) + sts.GOAL_PWM.encode(fields["pwm_field"])
        return int.from_bytes(goal + sts.GOAL_SPEED.encode(fields["speed"]), "little")

    build = {
        "ping": lambda: feetech.ping(1),
        "read_position": lambda: feetech.read(1, sts.PRESENT_POSITION),
        "sync_read": lambda: feetech.sync_read(fields["ids"], span(sts.PRESENT_POSITION, sts.TEMPERATURE)),
        "sync_write_goal": lambda: feetech.sync_write(
            span(sts.GOAL_POSITION, sts.GOAL_SPEED), dict.fromkeys(fields["ids"], move())
        ),
        "write_negative_goal": lambda: feetech.write(
            1, span(sts.ACCELERATION, sts.GOAL_SPEED), move() << 8 | fields["acceleration"]
        ),
        "write_homing_offset_range_end": lambda: feetech.write(1, sts.HOMING_OFFSET, fields["value"]),
        "sync_write_pwm": lambda: feetech.sync_write(sts.GOAL_PWM, by_id(fields["values"])),
        "broadcast_torque_off": lambda: feetech.write(feetech.BROADCAST, sts.TORQUE_SWITCH, fields["value"]),
    }
    assert build[name]() == data


@cases("feetech", "device_to_host")
def test_feetech_replies_match_the_makers_bytes(name, fields, data):
    replies = feetech.Decoder().feed(data)
    assert b"".join(map(feetech.encode, replies)) == data
    items = {
        "position": sts.PRESENT_POSITION,
        "speed": sts.PRESENT_SPEED,
        "load": sts.PRESENT_LOAD,
        "voltage": sts.VOLTAGE,
        "temperature": sts.TEMPERATURE,
        "model": sts.MODEL_NUMBER,
    }
    for reply, expected in zip(replies, fields.get("packets", [fields]), strict=True):
        assert (reply.id, reply.code) == (expected["id"], expected["error"])
        for key in expected.keys() & items.keys():
            assert items[key].decode(reply.params, 3 if key == "model" else 56) == expected[key]


@pytest.mark.parametrize(("item", "value"), [(sts.GOAL_PWM, 1024), (x_series.GOAL_CURRENT, 32768)])
def test_a_value_that_does_not_fit_is_refused_and_not_wrapped(item, value):
    with pytest.raises(OverflowError):
        item.encode(value)


def ranges_of(fields):
    return damiao.Ranges(fields["pmax"], fields["vmax"], fields["tmax"])


@cases("damiao", "host_to_device")
def test_damiao_requests_match_the_makers_bytes(name, fields, data):
    if name.startswith("mit"):
        setpoint = damiao.Setpoint(*(fields[key] for key in damiao.Setpoint._fields))
        assert damiao.encode_setpoint(setpoint, ranges_of(fields)) == data
    elif name.upper() in damiao.Special.__members__:
        assert damiao.encode_special(damiao.Special[name.upper()]) == data
    else:
        operation = damiao.Operation[name.split("_")[0].upper()]
        message = damiao.RegisterMessage(1, operation, fields.get("register", 0), fields.get("value", 0))
        assert damiao.encode_register(message) == data
        assert damiao.decode_register(data) == message


@cases("damiao", "device_to_host")
def test_damiao_replies_mean_what_the_makers_decoder_says(name, fields, data):
    if "register" in fields:
        assert damiao.decode_register(data) == (1, damiao.Operation.READ, fields["register"], fields["value"])
        return
    keys = ("motor_id", "status", "position", "velocity", "torque", "t_mos", "t_rotor")
    expected = [fields[key] for key in keys]
    assert damiao.decode_feedback(data, ranges_of(fields)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("vector", VECTORS["robstride"], ids=lambda vector: vector["name"])
def test_robstride_frames_match_the_makers(vector):
    """The maker's sample code is a count off its manual's formula in one of them; we follow the manual."""
    fields, written = vector["fields"], vector.get("manual_formula", vector)
    frame = CanFrame(int(written["can_id"], 16), bytes.fromhex(written["hex"]), extended=True)
    motor = fields["motor_id"]
    ranges = robstride.Ranges(*(fields.get(key) for key in ("pmax", "vmax", "kp_max", "kd_max", "tmax")))
    if vector["direction"] == "host_to_device":
        build = {
            1: lambda: robstride.setpoint(motor, Setpoint(*map(fields.get, Setpoint._fields)), ranges),
            3: lambda: robstride.enable(motor),
            4: lambda: robstride.stop(motor, clear_faults="clear" in fields),
            17: lambda: robstride.read(motor, fields["index"]),
            18: lambda: robstride.write(motor, fields["index"], fields["value"]),
        }
        assert build[fields["type"]]() == frame
        return
    keys = {
        2: ("state", "fault_bits", "position", "velocity", "torque", "temperature"),
        17: ("index", "value"),
        21: ("fault", "warning"),
    }
    assert robstride.sender(frame) == motor
    expected = [fields[key] for key in keys[fields["type"]]]
    assert robstride.decode(frame, ranges) == pytest.approx(expected, abs=0.0015)  # a count of speed
