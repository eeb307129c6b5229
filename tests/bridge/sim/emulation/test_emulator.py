"""The wire, the faults and the arm that the emulator puts around a device."""

from math import inf

import numpy as np
import pytest

from armbridge.hardware.native import FAMILY
from armbridge.hardware.wiring import setup_of
from armbridge.logs.ticks import TEMPERATURE, TORQUE, Q
from armbridge.sim.devices.native import ENCODER_STEP
from armbridge.sim.emulation.emulator import Emulator
from armbridge.sim.emulation.faults import InjectedFault, parse_fault
from armbridge_protocol import native
from armbridge_urdf.errors import InputError
from benchmarks.servo_arms import servo_arm
from tests.bridge.hardware.bench import RATE, Bench

READ = native.to_serial(native.record(native.Kind.READ, 0, 1))


def serial_emulator(bitrate, **options):
    return Emulator(FAMILY, setup_of(servo_arm("native").changed(bus={"bitrate": bitrate})), **options)


def test_a_reply_takes_the_wire_time_of_the_request_and_of_itself():
    emulator = serial_emulator(115_200)
    emulator.send(READ, 115_200, now=1.0)
    due = emulator.next_reply_at
    assert emulator.receive(due - 1e-6) == b""
    assert due - 1.0 == pytest.approx((len(READ) + len(emulator.receive(due))) * 10 / 115_200, abs=1e-4)


def test_a_wrong_bit_rate_gets_silence():
    emulator = serial_emulator(115_200)
    emulator.send(READ, 1_000_000, now=0.0)
    assert emulator.receive(inf) == b""


@pytest.mark.parametrize("kind", ["loss", "corrupt"])
def test_random_faults_strike_both_ways_at_their_rate_and_repeat_with_their_seed(kind):
    def answered(seed):
        emulator = serial_emulator(2_000_000, faults=[f"{kind}=0.1"], seed=seed)
        outcomes = []
        for tick in range(1000):
            emulator.send(READ, 2_000_000, tick / 1000)
            outcomes.append(bool(native.SerialDecoder().feed(emulator.receive(inf))))
        return outcomes

    assert np.mean(first := answered(1)) == pytest.approx(0.9**2, abs=0.04)
    assert answered(1) == first != answered(2)


def test_a_fault_s_times_count_from_the_first_byte():
    emulator = serial_emulator(2_000_000, faults=["cable@1-2"])
    emulator.advance(0.0)
    answered = []
    for now in (5.0, 5.9, 6.1, 6.9, 7.1):
        emulator.send(READ, 2_000_000, now)
        answered.append(bool(emulator.receive(inf)))
    assert answered == [True, True, False, False, True]


def test_only_the_overheating_motor_gets_hot():
    bench = Bench("native", faults=["overheat=elbow"])
    bench.wait(2)
    for _ in range(4):
        bench.read()
    assert (bench.reading[TEMPERATURE] > 70).tolist() == [False, False, True, False]


def test_the_arm_behind_the_servos_is_the_twin_and_is_read_in_encoder_steps():
    bench = Bench("native", servo_arm("native").changed(emulator={"joints": {"elbow": {"zero": 0.3}}}))
    q = bench.read()[Q]
    np.testing.assert_allclose(q - bench.plant.q, [0, 0, 0.3, 0], atol=ENCODER_STEP)
    assert not (q % ENCODER_STEP).any()


def test_the_emulator_s_delay_holds_commands_back():
    bench = Bench("native", servo_arm("native").changed(emulator={"delay": 0.03}))
    bench.backend.enable(RATE)
    command = np.zeros((5, 4))
    command[TORQUE, 0] = 0.25
    bench.backend.write(command)
    bench.wait(0.029)
    assert bench.backend.plant.motor_torque[0] == 0
    bench.wait(0.003)
    assert bench.backend.plant.motor_torque[0] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ("corrupt", InjectedFault("corrupt", amount=0.01)),
        ("delay=2e-3@.5", InjectedFault("delay", 0.5, amount=0.002)),
        ("silent=3@2-2.5", InjectedFault("silent", 2.0, 2.5, motor=2)),
        ("reboot=wrist@1", InjectedFault("reboot", 1.0, motor=3)),
    ],
)
def test_faults_are_read_as_written(written, fault):
    assert parse_fault(written, setup_of(servo_arm("native")).motors, can=False) == fault


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("corupt", "did you mean 'corrupt'"),
        ("loss=5", "from 0 to 1"),
        ("loss=nan", "from 0 to 1"),
        ("silent=9", "unknown joint or id '9'"),
        ("cable@2-1", "not after its start"),
        ("cable=2", "write cable@2"),
        ("reboot@1-2", "has no end"),
        ("jam", "only a CAN bus"),
        ("delay@soon", "write KIND"),
    ],
)
def test_a_bad_fault_is_refused_with_the_mend(written, words):
    with pytest.raises(InputError, match=words):
        parse_fault(written, setup_of(servo_arm("native")).motors, can=False)
