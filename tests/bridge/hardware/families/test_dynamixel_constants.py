"""The driver's and the emulator's Dynamixel constants, against literals from the maker's e-manual."""

from math import pi

import pytest

from armbridge.hardware.dynamixel import FAMILY, models
from armbridge.logs.ticks import EFFORT, QD, VOLTAGE, Q
from armbridge.sim.devices import dynamixel_sheet as sheet
from armbridge_protocol.control_table import Item
from armbridge_protocol.dynamixel import packets, table
from tests.bridge.hardware.families.bench import Bench

GAIN = (0, 16_383)
# Address, bytes, and the widest range that any model has.
WRITABLE = {
    "ID": (7, 1, (0, 252)),
    "BAUD": (8, 1, (0, 7)),
    "RETURN_DELAY": (9, 1, (0, 254)),
    "DRIVE_MODE": (10, 1, (0, 13)),
    "OPERATING_MODE": (11, 1, (0, 16)),
    "SECONDARY_ID": (12, 1, (0, 255)),
    "HOMING_OFFSET": (20, 4, (-1_044_479, 1_044_479)),
    "TEMPERATURE_LIMIT": (31, 1, (0, 100)),
    "MAX_VOLTAGE": (32, 2, (31, 160)),
    "MIN_VOLTAGE": (34, 2, (31, 160)),
    "PWM_LIMIT": (36, 2, (0, 885)),
    "CURRENT_LIMIT": (38, 2, (0, 2352)),
    "VELOCITY_LIMIT": (44, 4, (0, 2047)),
    "MAX_POSITION": (48, 4, (0, 4095)),
    "MIN_POSITION": (52, 4, (0, 4095)),
    "SHUTDOWN": (63, 1, (0, 255)),
    "TORQUE_ENABLE": (64, 1, (0, 1)),
    "LED": (65, 1, (0, 1)),
    "STATUS_RETURN_LEVEL": (68, 1, (0, 2)),
    "VELOCITY_I": (76, 2, GAIN),
    "VELOCITY_P": (78, 2, GAIN),
    "POSITION_D": (80, 2, GAIN),
    "POSITION_I": (82, 2, GAIN),
    "POSITION_P": (84, 2, GAIN),
    "FEEDFORWARD_2ND": (88, 2, GAIN),
    "FEEDFORWARD_1ST": (90, 2, GAIN),
    "BUS_WATCHDOG": (98, 1, (0, 127)),
    "GOAL_PWM": (100, 2, (-885, 885)),
    "GOAL_CURRENT": (102, 2, (-2352, 2352)),
    "GOAL_VELOCITY": (104, 4, (-2047, 2047)),
    "PROFILE_ACCELERATION": (108, 4, (0, 32_767)),
    "PROFILE_VELOCITY": (112, 4, (0, 32_767)),
    "GOAL_POSITION": (116, 4, (-1_048_575, 1_048_575)),
}
# Address, bytes, and whether it has a sign.
ITEMS = {name: (address, size, ends[0] < 0) for name, (address, size, ends) in WRITABLE.items()} | {
    "MODEL_NUMBER": (0, 2, False),
    "FIRMWARE": (6, 1, False),
    "HARDWARE_ERROR": (70, 1, False),
    "REALTIME_TICK": (120, 2, False),
    "PRESENT_PWM": (124, 2, True),
    "PRESENT_CURRENT": (126, 2, True),
    "PRESENT_VELOCITY": (128, 4, True),
    "PRESENT_POSITION": (132, 4, True),
    "VOLTAGE": (144, 2, False),
    "TEMPERATURE": (146, 1, False),
}
# Number, gear, N m and A at stall, rpm, V, mA a count, Current Limit, P, D, and the limits on heat and volts.
# The XM430-W210's and XM540-W150's initial values are taken to be those of the other XM models.
MODELS = {
    "XL330-M077": (1190, 77.5, 0.215, 1.47, 383, 5, 1, 1750, 400, 0, 70, 35, 70),
    "XL330-M288": (1200, 288.4, 0.52, 1.47, 103, 5, 1, 1750, 400, 0, 70, 35, 70),
    "XC330-M181": (1230, 180.62, 0.60, 1.80, 129, 5, 1, 2352, 1200, 500, 70, 35, 70),
    "XC330-M288": (1240, 288.35, 0.93, 1.80, 81, 5, 1, 2352, 1100, 500, 70, 35, 70),
    "XC330-T181": (1210, 180.62, 0.76, 0.80, 104, 11.1, 1, 910, 900, 0, 70, 55, 140),
    "XC330-T288": (1220, 288.35, 0.92, 0.80, 65, 11.1, 1, 910, 900, 0, 70, 55, 140),
    "XL430-W250": (1060, 258.5, 1.4, 1.3, 57, 11.1, None, 0, 640, 4000, 72, 60, 140),
    "XC430-W150": (1070, 159.59, 1.6, 1.4, 106, 12, None, 0, 460, 0, 80, 60, 160),
    "XC430-W240": (1080, 245.22, 1.9, 1.4, 70, 12, None, 0, 700, 0, 80, 60, 160),
    "XM430-W210": (1030, 212.6, 3.0, 2.3, 77, 12, 2.69, 1193, 800, 0, 80, 95, 160),
    "XM430-W350": (1020, 353.5, 4.1, 2.3, 46, 12, 2.69, 1193, 800, 0, 80, 95, 160),
    "XH430-W210": (1010, 212.6, 2.5, 1.3, 50, 12, 2.69, 648, 900, 0, 80, 95, 160),
    "XH430-W350": (1000, 353.5, 3.4, 1.3, 30, 12, 2.69, 648, 900, 0, 80, 95, 160),
    "XM540-W150": (1130, 152.3, 7.3, 4.4, 53, 12, 2.69, 2047, 800, 0, 80, 95, 160),
    "XM540-W270": (1120, 272.5, 10.6, 4.4, 30, 12, 2.69, 2047, 800, 0, 80, 95, 160),
    "XH540-W150": (1110, 152.3, 7.1, 4.9, 70, 12, 2.69, 2047, 800, 0, 80, 95, 160),
    "XH540-W270": (1100, 272.5, 9.9, 4.9, 39, 12, 2.69, 2047, 800, 0, 80, 95, 160),
    "MX-28": (30, 193, 2.5, 1.4, 55, 12, None, 0, 850, 0, 80, 95, 160),
    "MX-64": (311, 200, 6.0, 4.1, 63, 12, 3.36, 1941, 850, 0, 80, 95, 160),
    "MX-106": (321, 225, 8.4, 5.2, 45, 12, 3.36, 2047, 850, 0, 80, 95, 160),
}
BITRATES = (9600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_500_000)
RAD_PER_S_PER_RPM = pi / 30


def items(module):
    return {name: item[:3] for name, item in vars(module).items() if isinstance(item, Item)}


def test_each_item_has_the_makers_address_size_sign_and_range():
    assert items(table) == ITEMS | {"BUS_WATCHDOG": (98, 1, True)}
    assert items(sheet).items() <= ITEMS.items()
    assert {item.address: (ends[0], ends[-1]) for item, ends in sheet.RANGES.items()} == {
        address: ends for address, _, ends in WRITABLE.values()
    }


def test_each_model_has_the_makers_figures():
    assert models.MODELS.keys() == sheet.MODELS.keys() == MODELS.keys()
    for name, row in MODELS.items():
        number, gear, torque, amps, rpm, volts, milliamps, current_limit, p, d, hottest, *voltages = row
        ours, (_, series, *emulated) = models.MODELS[name], sheet.MODELS[name]
        is_x330, unit = "330" in name, milliamps and round(milliamps / 1000, 5)
        fast_read = 46 if is_x330 else None if name.startswith("MX") else 45
        divisor = 256 if name.startswith("XL330") else 128  # 256 is what Rhoban's BAM observed
        assert ours == models.Model(number, ours.frame, gear, torque, milliamps and amps, rpm, volts, p, d)
        assert (unit and ours.frame.amps_per_count, ours.frame.fast_read_firmware) == (unit, fast_read)
        assert (ours.frame.senses_torque, ours.frame.p_gain_divisor) == (not is_x330, divisor)
        assert ours.frame.bitrates == BITRATES[: 7 if is_x330 else 8]
        assert ours.frame.watchdog_firmware == (0 if is_x330 else 38)
        assert (sheet.MODELS[name].number, *emulated) == (
            number,
            torque,
            amps,
            rpm,
            volts,
            current_limit,
            p,
            d,
        )
        shutdown = 53 if name.startswith("XL330") else 52
        assert series == (unit, fast_read, hottest, tuple(voltages), shutdown, divisor, is_x330)


def test_the_codes_are_the_makers():
    assert list(table.Mode) == list(sheet.MODES) == [0, 1, 3, 4, 5, 16]
    assert [int(bit) for bit in table.DriveMode.__members__.values()] == [1, 4, 8]
    assert [int(bit) for bit in table.HardwareError.__members__.values()] == [1, 4, 8, 16, 32]
    assert (sheet.REVERSE_BIT, sheet.TORQUE_ON_BY_GOAL_BIT) == (1, 8)
    assert (sheet.VOLTAGE_BIT, sheet.OVERHEATING_BIT) == (1, 4)
    assert table.BITRATES == sheet.BITRATES == BITRATES == tuple(sorted(FAMILY.bitrates))
    assert (table.WATCHDOG_EXPIRED, sheet.WATCHDOG_EXPIRED) == (-1, 0xFF)
    assert table.NO_SECONDARY_ID == sheet.NO_SECONDARY_ID == 255


def test_the_units_are_the_makers():
    assert (table.COUNTS_PER_TURN, table.CENTRE_COUNTS) == (sheet.TURN, sheet.CENTRE) == (4096, 2048)
    assert (table.MOST_COUNTS, table.D_GAIN_DIVISOR, sheet.FULL_LOAD) == (1_048_575, 16, 1000)
    assert FAMILY.motors["MX-64"].most_p_gain == 16_383
    for module in table, sheet:
        assert pytest.approx(2 * pi / 4096) == module.RAD_PER_COUNT
        assert pytest.approx(0.229 * RAD_PER_S_PER_RPM) == module.RAD_PER_S_PER_COUNT
        assert (module.VOLTS_PER_COUNT, module.RETURN_DELAY_STEP, module.WATCHDOG_STEP) == (0.1, 2e-6, 0.02)
        assert (module.FULL_PWM, module.MOST_OFFSET) == (885, 1024)


def test_the_packets_are_the_makers():
    assert (packets.BROADCAST, packets.IDS[-1], packets.ALERT) == (254, 252, 128)
    assert list(packets.Instruction) == [0x01, 0x02, 0x03, 0x04, 0x05, 0x08, 0x55, 0x82, 0x83, 0x8A]
    assert list(packets.Refusal) == [1, 2, 3, 4, 5, 6, 7]
    assert packets.read(1, Item(132, 4)) == bytes.fromhex("ff ff fd 00 01 07 00 02 84 00 04 00 1d 15")
    assert packets.encode(packets.Status(1)) == bytes.fromhex("ff ff fd 00 01 04 00 55 00 a1 0c")
    assert packets.STATUS_OVERHEAD == 11
    assert packets.read(200, Item(0x8001, 0x8002))[4:12] == bytes.fromhex("c8 07 00 02 01 80 02 80")
    stuffed = packets.encode(packets.Request(1, 3, b"\xff\xff\xfd" + bytes(0x8000)))
    assert stuffed[5:13] == bytes.fromhex("07 80 03 ff ff fd fd 00")
    every_byte = bytes(range(256))
    assert packets.crc(b"123456789") == b"\xe8\xfe"
    assert packets.crc(every_byte + packets.crc(every_byte)[::-1]) == b"\0\0"
    assert packets.ping(1) == bytes.fromhex("ff ff fd 00 01 03 00 01 19 4e")


@pytest.mark.parametrize(
    ("model", "milliamps", "nm_per_amp"), [("XM430-W350", 2.69, 4.1 / 2.3), ("MX-64", 3.36, 6 / 4.1)]
)
def test_motion_and_torque_are_the_same_bytes_to_driver_emulator_and_manual(model, milliamps, nm_per_amp):
    bench, torque = Bench("dynamixel", [model]).connect().enable(), -300 * milliamps / 1000 * nm_per_amp
    bench.write(torque=torque)
    assert bench.rig.given == pytest.approx(torque)
    bench.rig.position[:], bench.rig.torque[:] = -1.25 * pi, torque
    bench.rig.velocity[:] = -100 * 0.229 * RAD_PER_S_PER_RPM
    read, memory = bench.read()[:, 0], bench.servos[0].memory
    assert memory[102:104] == memory[126:128] == bytes.fromhex("d4 fe")
    assert memory[128:136] == bytes.fromhex("9c ff ff ff 00 fe ff ff")
    assert memory[144:147] == bytes([120, 0, 30])
    assert read[[Q, QD, EFFORT, VOLTAGE]] == pytest.approx([-1.25 * pi, bench.rig.velocity[0], torque, 12])
