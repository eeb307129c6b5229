"""The C library on this machine, under AddressSanitizer, against the Python codec and device."""

import os
import random
import subprocess

import numpy as np
import pytest

from armbridge.hardware.family import Motor, Setup
from armbridge.sim.devices.native import ENCODER_STEP, HOTTEST, NativeCanDevice, NativeSerialDevice
from armbridge.sim.emulation.device import Rig
from armbridge_protocol import native
from armbridge_protocol.native import Ability, Flag, Kind, Mode, record
from tests.firmware_protocol.firmware.tools import FIRMWARE, HERE, SOURCES, STRICT_C99, need_compiler, run

JOINTS = 18
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SWITCH_ON = record(Kind.LIMITS, 1, 0, 0, 5.0, 100) + record(Kind.MODE, 1, 0, Mode.RUN)


@pytest.fixture(scope="module")
def firmware(tmp_path_factory):
    """Runs a script of the harness's lines, and gives the line that each one printed."""
    folder = tmp_path_factory.mktemp("harness")
    need_compiler(folder, "AddressSanitizer", SANITIZERS)
    program = folder / "harness"
    sources = [*SOURCES, HERE / "harness.c"]
    run("cc", *STRICT_C99, *SANITIZERS, "-O1", f"-I{FIRMWARE / 'src'}", *sources, "-lm", "-o", program)

    def play(script, *arguments):
        done = subprocess.run(
            [program, *map(str, arguments)],
            input="".join(f"{line}\n" for line in script),
            capture_output=True,
            text=True,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"},  # it needs ptrace, which containers refuse
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return play


def serial(records):
    return f"S {native.to_serial(records).hex()}"


def command(position, kp, torque, sequence=0):
    return record(Kind.TARGET, 1, sequence, 0, position, 0.0) + record(
        Kind.EFFORT, 1, sequence, 0, kp, 0, torque
    )


def first_torque(line):
    return float(line.split()[2])


def test_the_library_uses_no_heap_and_no_globals(tmp_path):
    need_compiler(tmp_path, "way to build a program", [])
    run("cc", *STRICT_C99, "-Os", "-fno-stack-protector", "-c", *SOURCES, folder=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", *tmp_path.glob("arm*.o")).splitlines() if " " in line]
    outside = {name.lstrip("_") for kind, name in symbols if kind == "U" and "ab_" not in name}
    assert outside <= {"floorf", "memcpy", "memset"}
    assert not [name for kind, name in symbols if kind in "BbCDd"]


def test_every_half_is_read_as_numpy_reads_it(firmware):
    halves = np.arange(2**16, dtype="<u2").view("<f2")
    (line,) = firmware([f"F {halves.tobytes().hex()}"])
    np.testing.assert_array_equal(np.frombuffer(bytes.fromhex(line), "<f4"), halves.astype("f4"))


def test_floats_are_rounded_to_halves_as_numpy_rounds_them(firmware):
    exact = np.arange(0x7BFF + 1, dtype="<u2").view("<f2").astype("f4")
    ties = (exact[1:] + exact[:-1]) / 2
    floats = np.concatenate(
        [exact, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [1e-30, np.nan]]
    )
    line, huge = firmware(
        [f"H {floats.astype('<f4').tobytes().hex()}", f"H {np.float32(-1e9).tobytes().hex()}"]
    )
    assert bytes.fromhex(line) == floats.astype("<f2").tobytes()
    assert bytes.fromhex(huge) == np.float16(-native.LARGEST_HALF).tobytes()


def test_the_decoder_agrees_with_python_on_split_truncated_and_random_bytes(firmware):
    rng = random.Random(1)
    pieces = []
    for _ in range(3000):
        records = bytes(rng.choices(b"\xc0\xdb\xdc\xdd\x00\x01\x7f", k=12 * rng.randint(1, 16)))
        frame = bytearray(native.to_serial(records))
        match rng.randrange(5):
            case 0:
                del frame[rng.randrange(len(frame)) :]
            case 1:
                frame[rng.randrange(len(frame))] ^= 1 << rng.randrange(8)
            case 2:
                frame = rng.randbytes(rng.randrange(600))
            case 3:
                frame = frame[:-1] + frame[1:]
        cut = rng.randrange(len(frame) + 1)
        pieces += [bytes(frame[:cut]), bytes(frame[cut:])]
    good = record(Kind.READ, 0, 7)
    pieces.append(native.to_serial(good))

    found = [bytes.fromhex(line) for line in firmware(f"D {piece.hex()}" for piece in pieces)]

    decoder = native.SerialDecoder()
    assert found == [decoder.feed(piece) for piece in pieces]
    assert found[-1].endswith(good)
    assert sum(map(bool, found)) > 500


def random_request(rng):
    joint, sequence = rng.choice([0, 1, 1, 1, 2, JOINTS, 99]), rng.randrange(2)
    gain = rng.choice([rng.uniform(0, 50)] * 9 + [-1.0, float("inf")])
    number = rng.choice([rng.uniform(-3, 3)] * 9 + [float("nan")])
    target = record(Kind.TARGET, joint, sequence, 0, number, rng.uniform(-1, 1))
    effort = record(Kind.EFFORT, joint, sequence, 0, gain, rng.uniform(0, 2), rng.uniform(-3, 3))
    return rng.choice(
        [
            record(Kind.HELLO, joint, sequence, native.VERSION),
            record(Kind.MODE, joint, sequence, rng.choice([0, 1, 1, 1, 1, 2, 3, 4])),
            record(Kind.LIMITS, joint, sequence, 0, 20 * number, rng.choice([0, 40, 300])),
            record(Kind.FALLBACK, joint, sequence, rng.randrange(2), gain, rng.uniform(0, 2), number),
            record(Kind.READ, joint, sequence, rng.randrange(3)),
            target,
            effort,
            target + effort,
            bytes([rng.randrange(8, 32)]) + rng.randbytes(11),
        ]
    )


@pytest.mark.parametrize("over_can", [False, True], ids=["serial", "can"])
def test_the_firmware_answers_byte_for_byte_and_drives_as_the_emulated_device_does(firmware, over_can):
    rng, rig = random.Random(2), Rig(JOINTS)
    setup = Setup(tuple(Motor(f"j{i}", i + 1, "generic", False, 1.0) for i in range(JOINTS)), bitrate=1)
    device = (NativeCanDevice if over_can else NativeSerialDevice)(rig, setup)
    script, expected = [], []
    # The microsecond counter wraps round on the way.
    for time_us in range(2**32 - 5_000_000, 2**32 + 5_000_000, 7001):
        now = time_us / 1e6
        q, qd, torque = rng.randrange(-(2**17), 2**17) * ENCODER_STEP, rng.randint(-99, 99) / 64, 0.25
        heat = rng.choice([30.0] * 19 + [HOTTEST])
        rig.position[:], rig.velocity[:], rig.torque[:], rig.temperature[:] = q, qd, torque, heat
        device.advance(now)
        position, velocity, kp, kd, feed, limit = rig.drives
        script.append(f"T {time_us} {q} {qd} {torque} {heat} {Flag.OVERHEAT * (heat >= HOTTEST)}")
        expected.append(
            (limit > 0, np.clip(feed + kp * (position - q) + kd * (velocity - qd), -limit, limit))
        )
        records = b"".join(random_request(rng) for _ in range(rng.randint(1, 3)))
        if over_can:
            for frame, each in zip(native.to_can(records), native.split(records), strict=True):
                script.append(f"C {each.hex()}")
                expected.append(native.from_can(device.receive(frame, 1, None, now)))
        else:
            script.append(serial(records))
            expected.append(
                b"".join(reply.data for reply in device.receive(native.to_serial(records), 1, now))
            )

    driven = 0
    for number, (line, wanted) in enumerate(zip(firmware(script), expected, strict=True)):
        if isinstance(wanted, bytes):
            assert line == wanted.hex(), script[number]
        else:
            on, _, torques = np.array(line.split(), float).reshape(JOINTS, 3).T
            assert on.tolist() == wanted[0].tolist()
            assert np.allclose(torques, wanted[1], rtol=1e-5, atol=1e-4), script[number - 3 : number + 1]
            driven += torques[0] != 0
    assert driven > 500


def test_random_records_never_make_it_drive_past_the_hardware_limit(firmware):
    rng = random.Random(3)
    script = []
    for step in range(3000):
        records = [bytes([rng.randint(1, 7), 1, 0, rng.randrange(2)]) + rng.randbytes(8) for _ in range(6)]
        script += [serial(b"".join(records)), f"C {rng.randbytes(rng.randint(4, 12)).hex()}"]
        script.append(f"T {step * 1000} {rng.choice(['0.5', '1e38', 'nan'])} 0.1 0 30 0")
    torques = [first_torque(line) for line in firmware(script, int(Ability.TORQUE), 2.0)[2::3]]
    assert all(abs(torque) <= 2.0 for torque in torques)
    assert 2.0 in torques


def test_the_watchdog_holds_the_present_position_with_the_fallback(firmware):
    fallback = record(Kind.FALLBACK, 1, 0, 0, 10.0, 0.0, 1.5)
    lines = firmware(
        [
            serial(SWITCH_ON + fallback + command(0.0, 0.0, 4.0)),
            "T 99000 0.5 0 0 30 0",
            "T 101000 0.5 0 0 30 0",
            serial(command(0.0, 0.0, -4.0)),
            "T 102000 0.25 0 0 30 0",
        ]
    )
    assert [first_torque(lines[index]) for index in (1, 2, 4)] == [4.0, 1.5, 1.5 + 10 * 0.25]


def test_a_single_turn_encoder_takes_the_short_way_across_its_seam(firmware):
    script = [serial(SWITCH_ON + command(6.25, 10.0, 0.0)), "T 1000 0.05 0 0 30 0"]
    lines = firmware(script, int(Ability.TORQUE | Ability.SINGLE_TURN))
    assert first_torque(lines[1]) == pytest.approx(10 * (6.25 - 2 * np.pi - 0.05), abs=1e-4)
