"""The driver's and the emulator's Feetech constants, against literals from the maker's documents.

The sources are the STS memory table, the FT-SCS protocol manual and each model's data sheet.
"""

from dataclasses import replace
from math import pi

import pytest

from armbridge.hardware.feetech import FAMILY, models
from armbridge.logs.ticks import QD, VOLTAGE, Q
from armbridge.sim.devices import feetech_sheet as sheet
from armbridge_protocol.control_table import Item
from armbridge_protocol.feetech import packets, table
from tests.bridge.hardware.families.bench import Bench

# Address, bytes and the bit that holds the sign.
MEMORY = {
    "FIRMWARE_MAJOR": (0, 1, None),
    "FIRMWARE_MINOR": (1, 1, None),
    "MODEL_NUMBER": (3, 2, None),
    "ID": (5, 1, None),
    "BAUD": (6, 1, None),
    "RETURN_DELAY": (7, 1, None),
    "REPLY_LEVEL": (8, 1, None),
    "MIN_POSITION": (9, 2, None),
    "MAX_POSITION": (11, 2, None),
    "TEMPERATURE_LIMIT": (13, 1, None),
    "MAX_VOLTAGE": (14, 1, None),
    "MIN_VOLTAGE": (15, 1, None),
    "MAX_OUTPUT": (16, 2, None),
    "PHASE": (18, 1, None),
    "PROTECTIONS": (19, 1, None),
    "POSITION_P": (21, 1, None),
    "POSITION_D": (22, 1, None),
    "POSITION_I": (23, 1, None),
    "DEAD_BAND_UP": (26, 1, None),
    "DEAD_BAND_DOWN": (27, 1, None),
    "PROTECTION_CURRENT": (28, 2, None),
    "HOMING_OFFSET": (31, 2, 11),
    "MODE": (33, 1, None),
    "OVERLOAD_OUTPUT": (34, 1, None),
    "OVERLOAD_TIME": (35, 1, None),
    "OVERLOAD_THRESHOLD": (36, 1, None),
    "TORQUE_SWITCH": (40, 1, None),
    "ACCELERATION": (41, 1, None),
    "GOAL_POSITION": (42, 2, 15),
    "GOAL_PWM": (44, 2, 10),
    "GOAL_SPEED": (46, 2, 15),
    "OUTPUT_LIMIT": (48, 2, None),
    "LOCK": (55, 1, None),
    "PRESENT_POSITION": (56, 2, 15),
    "PRESENT_SPEED": (58, 2, 15),
    "PRESENT_LOAD": (60, 2, 10),
    "VOLTAGE": (62, 1, None),
    "TEMPERATURE": (63, 1, None),
    "STATUS": (65, 1, None),
    "MOVING": (66, 1, None),
    "PRESENT_CURRENT": (69, 2, None),
    "ACCELERATION_LIMIT": (85, 1, None),
    "ACCELERATION_FACTOR": (86, 1, None),
}
# Number, stall torque in kg cm, stall current, seconds for 60 degrees, volts, and the greatest volts.
DATA_SHEETS = {
    "STS3215": (777, 19, 2.5, 0.192, 7.4, 8.0),
    "STS3215-12V": (777, 30, 2.7, 0.222, 12, 14.0),
    "STS3215-C044": (777, 27.4, 3.8, 0.116, 7.4, 8.0),
    "STS3215-C046": (777, 14.4, 3.3, 0.094, 7.4, 8.0),
    "STS3250": (2825, 50, 4.2, 0.133, 12, 14.0),
}
NM_PER_KG_CM, RAD_PER_S_PER_RPM = 0.0980665, pi / 30


def values(enum):
    return {name: int(member) for name, member in enum.__members__.items()}


@pytest.mark.parametrize("module", [table, sheet])
def test_each_item_has_the_makers_address_size_and_sign(module):
    for name, item in vars(module).items():
        if isinstance(item, Item):
            address, size, sign_bit = MEMORY[name]
            assert item == (address, size, False, sign_bit), name


def test_the_codes_are_the_makers():
    assert values(table.Mode) == {"POSITION": 0, "SPEED": 1, "PWM": 2, "STEP": 3}
    assert (sheet.POSITION_MODE, sheet.SPEED_MODE, sheet.PWM_MODE) == (0, 1, 2)
    assert values(table.Switch) == {"OFF": 0, "ON": 1, "DAMPING": 2, "SET_CENTRE": 128}
    assert (sheet.OFF, sheet.ON, sheet.SET_CENTRE) == (0, 1, 128)
    assert values(table.Phase) == {"FINE_SPEED_UNIT": 4, "ZERO_SPEED_IS_FASTEST": 8, "MULTI_TURN": 16}
    assert (sheet.FINE_SPEED_BIT, sheet.ZERO_SPEED_IS_FASTEST_BIT, sheet.MULTI_TURN_BIT) == (4, 8, 16)
    assert values(table.Health) == {
        "VOLTAGE": 1,
        "ENCODER": 2,
        "OVERHEATING": 4,
        "CURRENT": 8,
        "OVERLOAD": 32,
    }
    assert (sheet.VOLTAGE_BIT, sheet.OVERHEATING_BIT, sheet.CURRENT_BIT, sheet.OVERLOAD_BIT) == (1, 4, 8, 32)
    assert sheet.BITRATES == (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)
    assert sheet.BITRATES[:5] == table.BITRATES == FAMILY.bitrates


def test_the_packets_are_the_makers():
    assert (packets.HEADER, packets.BROADCAST, packets.IDS[-1]) == (b"\xff\xff", 254, 253)
    assert (packets.OVERHEAD, packets.LONGEST_PACKET, packets.Decoder.prefix_size) == (6, 250, 4)
    assert list(packets.Instruction) == [0x01, 0x02, 0x03, 0x04, 0x05, 0x08, 0x82, 0x83]


def test_the_units_are_the_makers():
    assert (table.COUNTS_PER_TURN, table.CENTRE_COUNTS) == (sheet.TURN, sheet.CENTRE) == (4096, 2048)
    assert (table.FULL_OUTPUT, sheet.FULL_OUTPUT, sheet.MOST_COUNTS) == (1000, 1000, 32_767)
    assert (table.MOST_ACCELERATION, FAMILY.motors["STS3215"].most_p_gain) == (254, 254)
    assert (table.SPEED_STEP_COUNTS, sheet.SPEED_STEP, sheet.ACCELERATION_STEP) == (50, 50, 100)
    assert pytest.approx(100 * 2 * pi / 4096) == table.RAD_PER_S2_PER_COUNT
    for module in table, sheet:
        assert pytest.approx(2 * pi / 4096) == module.RAD_PER_COUNT
        assert (module.VOLTS_PER_COUNT, module.RETURN_DELAY_STEP, module.OVERLOAD_TIME_STEP) == (
            0.1,
            2e-6,
            0.01,
        )
    assert sheet.AMPS_PER_COUNT == 0.0065


def test_each_model_has_its_data_sheets_figures():
    assert models.MODELS.keys() == sheet.MODELS.keys() == DATA_SHEETS.keys()
    for name, (number, kg_cm, amps, seconds, volts, most_volts) in DATA_SHEETS.items():
        torque, speed, ours = kg_cm * NM_PER_KG_CM, pi / 3 / seconds, models.MODELS[name]
        assert ours.number == sheet.MODELS[name].number == number
        assert sheet.MODELS[name][1:] == pytest.approx((torque, amps, speed, volts, most_volts), rel=0.005)
        assert (ours.stall_torque, ours.volts) == pytest.approx((torque, volts), rel=0.005)
        assert 0.91 * speed < ours.no_load_speed < 1.005 * speed
        # BAM measured a duty of 0.166 a radian for each step of P; LeRobot's ramp is 254 of 8.7 deg/s^2.
        motor = FAMILY.motors[name]
        assert (motor.p_gain, motor.stiffness) == pytest.approx((32, 0.166 * 32 * torque), rel=0.01)
        assert motor.ramp_acceleration == pytest.approx(254 * 8.7 * pi / 180, rel=0.02)
    assert (sheet.DUTY_PER_RAD, models.D_GAIN) == (0.166, 32)


def test_a_new_emulated_servo_has_the_makers_initial_values():
    memory = Bench("feetech", ["STS3215"]).servos[0].memory
    published = {8: 1, 11: 0xFF, 12: 0x0F, 13: 70, 15: 40, 16: 0xE8, 17: 3, 26: 1, 27: 1, 28: 0xFF, 29: 1}
    published |= {34: 20, 35: 200, 36: 80, 40: 0, 41: 0, 44: 0xE8, 45: 3, 48: 0xE8, 49: 3, 55: 1}
    reported = {0: 3, 1: 10, 14: 80, 21: 32, 22: 32, 85: 50, 86: 1}  # by owners
    assert {address: memory[address] for address in published | reported} == published | reported


@pytest.mark.parametrize(("phase", "speed"), [(8, b"\x14\x80"), (12, b"\xe8\x83")])
def test_a_quarter_turn_and_a_speed_are_the_same_bytes_to_driver_emulator_and_manual(phase, speed):
    bench = Bench("feetech", ["STS3215"], at=pi / 2)
    (servo,) = bench.servos
    servo.memory[18], bench.rig.velocity[:] = phase, -20 * 0.732 * RAD_PER_S_PER_RPM
    read = bench.connect().read()[:, 0]
    assert (servo.memory[56:58], servo.memory[58:60], servo.memory[62]) == (b"\x00\x0c", speed, 74)
    assert read[[Q, QD, VOLTAGE]] == pytest.approx([pi / 2, bench.rig.velocity[0], 7.4], rel=1e-3)


def test_a_goal_and_an_effort_are_the_same_bytes_to_driver_emulator_and_manual():
    bench = Bench("feetech", ["STS3215"])
    half = replace(bench.setup.motors[0], effort=19 * NM_PER_KG_CM / 2)
    bench.connect(replace(bench.setup, motors=(half,))).enable().write(position=-pi / 4)
    (servo,) = bench.servos
    assert servo.memory[42:44] == b"\x00\x06"
    assert int.from_bytes(servo.memory[48:50], "little") == pytest.approx(500, abs=1)
    assert bench.rig.drives[0, 0] == pytest.approx(-pi / 4)
    assert bench.rig.given == pytest.approx(-half.effort, rel=0.005)
