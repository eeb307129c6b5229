"""The control table of the Dynamixel X series and of the MX series on Protocol 2.0, with its units."""

from enum import IntEnum, IntFlag
from math import tau

from armbridge_protocol.control_table import Item

MODEL_NUMBER = Item(0, 2)
FIRMWARE = Item(6)
ID = Item(7)
BAUD = Item(8)
RETURN_DELAY = Item(9)
DRIVE_MODE = Item(10)
OPERATING_MODE = Item(11)
SECONDARY_ID = Item(12)
HOMING_OFFSET = Item(20, 4, signed=True)
TEMPERATURE_LIMIT = Item(31)
MAX_VOLTAGE = Item(32, 2)
MIN_VOLTAGE = Item(34, 2)
PWM_LIMIT = Item(36, 2)
CURRENT_LIMIT = Item(38, 2)
VELOCITY_LIMIT = Item(44, 4)
MAX_POSITION = Item(48, 4)
MIN_POSITION = Item(52, 4)
SHUTDOWN = Item(63)
TORQUE_ENABLE = Item(64)
LED = Item(65)
STATUS_RETURN_LEVEL = Item(68)
HARDWARE_ERROR = Item(70)
VELOCITY_I = Item(76, 2)
VELOCITY_P = Item(78, 2)
POSITION_D = Item(80, 2)
POSITION_I = Item(82, 2)
POSITION_P = Item(84, 2)
FEEDFORWARD_2ND = Item(88, 2)
FEEDFORWARD_1ST = Item(90, 2)
BUS_WATCHDOG = Item(98, signed=True)
GOAL_PWM = Item(100, 2, signed=True)
GOAL_CURRENT = Item(102, 2, signed=True)
GOAL_VELOCITY = Item(104, 4, signed=True)
PROFILE_ACCELERATION = Item(108, 4)
PROFILE_VELOCITY = Item(112, 4)
GOAL_POSITION = Item(116, 4, signed=True)
REALTIME_TICK = Item(120, 2)
PRESENT_PWM = Item(124, 2, signed=True)
PRESENT_CURRENT = Item(126, 2, signed=True)
PRESENT_VELOCITY = Item(128, 4, signed=True)
PRESENT_POSITION = Item(132, 4, signed=True)
VOLTAGE = Item(144, 2)
TEMPERATURE = Item(146)

NO_SECONDARY_ID = 255
BITRATES = (9600, 57_600, 115_200, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_500_000)

COUNTS_PER_TURN = 4096
CENTRE_COUNTS = 2048
MOST_COUNTS = 256 * COUNTS_PER_TURN - 1
MOST_OFFSET = 1024  # one-turn position mode ignores a Homing Offset beyond this
RAD_PER_COUNT = tau / COUNTS_PER_TURN
RAD_PER_S_PER_COUNT = 0.229 * tau / 60
VOLTS_PER_COUNT = 0.1
RETURN_DELAY_STEP = 2e-6
WATCHDOG_STEP = 0.02
WATCHDOG_EXPIRED = -1
WATCHDOG_FIRMWARE = 38
FULL_PWM = 885
P_GAIN_DIVISOR = 128
D_GAIN_DIVISOR = 16


class Mode(IntEnum):
    CURRENT = 0
    VELOCITY = 1
    POSITION = 3
    EXTENDED_POSITION = 4
    CURRENT_CAPPED_POSITION = 5
    PWM = 16


class DriveMode(IntFlag):
    REVERSE = 1
    TIME_BASED_PROFILE = 4
    TORQUE_ON_BY_GOAL = 8


class HardwareError(IntFlag):
    VOLTAGE = 1
    OVERHEATING = 4
    ENCODER = 8
    ELECTRICAL = 16
    OVERLOAD = 32
