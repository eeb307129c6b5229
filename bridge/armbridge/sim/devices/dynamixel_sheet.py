"""The Dynamixels as the maker's e-manual has them, for the emulator alone.

It shares nothing with the driver's tables, so that a slip in either one shows.
"""

from math import radians
from typing import NamedTuple

from armbridge_protocol.control_table import Item

RANGES: dict[Item, range] = {}


def _writable(address: int, size: int, least: int, most: int) -> Item:
    item = Item(address, size, signed=least < 0)
    RANGES[item] = range(least, most + 1)
    return item


MODEL_NUMBER, FIRMWARE, HARDWARE_ERROR = Item(0, 2), Item(6), Item(70)
ID = _writable(7, 1, 0, 252)
BAUD = _writable(8, 1, 0, 7)
RETURN_DELAY = _writable(9, 1, 0, 254)
DRIVE_MODE = _writable(10, 1, 0, 13)
OPERATING_MODE = _writable(11, 1, 0, 16)
SECONDARY_ID = _writable(12, 1, 0, 255)
HOMING_OFFSET = _writable(20, 4, -1_044_479, 1_044_479)
TEMPERATURE_LIMIT = _writable(31, 1, 0, 100)
MAX_VOLTAGE = _writable(32, 2, 31, 160)
MIN_VOLTAGE = _writable(34, 2, 31, 160)
PWM_LIMIT = _writable(36, 2, 0, 885)
CURRENT_LIMIT = _writable(38, 2, 0, 2352)
VELOCITY_LIMIT = _writable(44, 4, 0, 2047)
MAX_POSITION = _writable(48, 4, 0, 4095)
MIN_POSITION = _writable(52, 4, 0, 4095)
SHUTDOWN = _writable(63, 1, 0, 255)
TORQUE_ENABLE = _writable(64, 1, 0, 1)
LED = _writable(65, 1, 0, 1)
STATUS_RETURN_LEVEL = _writable(68, 1, 0, 2)
VELOCITY_I = _writable(76, 2, 0, 16_383)
VELOCITY_P = _writable(78, 2, 0, 16_383)
POSITION_D = _writable(80, 2, 0, 16_383)
POSITION_I = _writable(82, 2, 0, 16_383)
POSITION_P = _writable(84, 2, 0, 16_383)
FEEDFORWARD_2ND = _writable(88, 2, 0, 16_383)
FEEDFORWARD_1ST = _writable(90, 2, 0, 16_383)
BUS_WATCHDOG = _writable(98, 1, 0, 127)
GOAL_PWM = _writable(100, 2, -885, 885)
GOAL_CURRENT = _writable(102, 2, -2352, 2352)
GOAL_VELOCITY = _writable(104, 4, -2047, 2047)
PROFILE_ACCELERATION = _writable(108, 4, 0, 32_767)
PROFILE_VELOCITY = _writable(112, 4, 0, 32_767)
GOAL_POSITION = _writable(116, 4, -1_048_575, 1_048_575)
REALTIME_TICK, TEMPERATURE = Item(120, 2), Item(146)

BITRATES = (9600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_500_000)
MODES = CURRENT_MODE, VELOCITY_MODE, POSITION_MODE, EXTENDED_MODE, CAPPED_MODE, PWM_MODE = 0, 1, 3, 4, 5, 16
REVERSE_BIT, TORQUE_ON_BY_GOAL_BIT = 1, 8
VOLTAGE_BIT, OVERHEATING_BIT = 1, 4
NO_SECONDARY_ID = WATCHDOG_EXPIRED = 255

TURN, CENTRE, MOST_OFFSET = 4096, 2048, 1024
RAD_PER_COUNT = radians(360) / TURN
RAD_PER_S_PER_RPM = radians(360) / 60
RAD_PER_S_PER_COUNT = 0.229 * RAD_PER_S_PER_RPM
FULL_PWM, FULL_LOAD = 885, 1000
VOLTS_PER_COUNT, RETURN_DELAY_STEP, WATCHDOG_STEP = 0.1, 2e-6, 0.02


class Series(NamedTuple):
    """`amps_per_count` is None with no current sensor, and `fast_read_firmware` with no fast sync read."""

    amps_per_count: float | None
    fast_read_firmware: int | None
    hottest: int
    voltage_limits: tuple[int, int]
    shutdown: int = 52
    p_gain_divisor: int = 128
    is_x330: bool = False


_XC330_M = Series(0.001, 46, 70, (35, 70), is_x330=True)
_XC330_T = _XC330_M._replace(voltage_limits=(55, 140))
_XL330 = _XC330_M._replace(shutdown=53, p_gain_divisor=256)  # the divisor is as Rhoban's BAM observed it
_XL430 = Series(None, 45, 72, (60, 140))
_XC430 = Series(None, 45, 80, (60, 160))
_XM = Series(0.00269, 45, 80, (95, 160))
_MX = Series(0.00336, None, 80, (95, 160))


class Model(NamedTuple):
    number: int
    series: Series
    stall_torque: float
    stall_amps: float
    no_load_rpm: float
    volts: float
    current_limit: int
    p_gain: int
    d_gain: int = 0


MODELS = {
    "XL330-M077": Model(1190, _XL330, 0.215, 1.47, 383, 5.0, 1750, 400),
    "XL330-M288": Model(1200, _XL330, 0.52, 1.47, 103, 5.0, 1750, 400),
    "XC330-M181": Model(1230, _XC330_M, 0.6, 1.8, 129, 5.0, 2352, 1200, 500),
    "XC330-M288": Model(1240, _XC330_M, 0.93, 1.8, 81, 5.0, 2352, 1100, 500),
    "XC330-T181": Model(1210, _XC330_T, 0.76, 0.8, 104, 11.1, 910, 900),
    "XC330-T288": Model(1220, _XC330_T, 0.92, 0.8, 65, 11.1, 910, 900),
    "XL430-W250": Model(1060, _XL430, 1.4, 1.3, 57, 11.1, 0, 640, 4000),
    "XC430-W150": Model(1070, _XC430, 1.6, 1.4, 106, 12.0, 0, 460),
    "XC430-W240": Model(1080, _XC430, 1.9, 1.4, 70, 12.0, 0, 700),
    "XM430-W210": Model(1030, _XM, 3.0, 2.3, 77, 12.0, 1193, 800),
    "XM430-W350": Model(1020, _XM, 4.1, 2.3, 46, 12.0, 1193, 800),
    "XH430-W210": Model(1010, _XM, 2.5, 1.3, 50, 12.0, 648, 900),
    "XH430-W350": Model(1000, _XM, 3.4, 1.3, 30, 12.0, 648, 900),
    "XM540-W150": Model(1130, _XM, 7.3, 4.4, 53, 12.0, 2047, 800),
    "XM540-W270": Model(1120, _XM, 10.6, 4.4, 30, 12.0, 2047, 800),
    "XH540-W150": Model(1110, _XM, 7.1, 4.9, 70, 12.0, 2047, 800),
    "XH540-W270": Model(1100, _XM, 9.9, 4.9, 39, 12.0, 2047, 800),
    "MX-28": Model(30, _MX._replace(amps_per_count=None), 2.5, 1.4, 55, 12.0, 0, 850),
    "MX-64": Model(311, _MX, 6.0, 4.1, 63, 12.0, 1941, 850),
    "MX-106": Model(321, _MX, 8.4, 5.2, 45, 12.0, 2047, 850),
}
