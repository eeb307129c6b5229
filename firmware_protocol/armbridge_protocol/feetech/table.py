"""The memory table of the Feetech STS series, with its units. Signed items are sign and magnitude."""

from enum import IntEnum, IntFlag
from math import tau

from armbridge_protocol.control_table import Item

FIRMWARE_MAJOR = Item(0)
FIRMWARE_MINOR = Item(1)
MODEL_NUMBER = Item(3, 2)
ID = Item(5)
BAUD = Item(6)
RETURN_DELAY = Item(7)
REPLY_LEVEL = Item(8)
MIN_POSITION = Item(9, 2)
MAX_POSITION = Item(11, 2)
TEMPERATURE_LIMIT = Item(13)
MAX_VOLTAGE = Item(14)
MIN_VOLTAGE = Item(15)
MAX_OUTPUT = Item(16, 2)
PHASE = Item(18)
PROTECTIONS = Item(19)
POSITION_P = Item(21)
POSITION_D = Item(22)
POSITION_I = Item(23)
DEAD_BAND_UP = Item(26)
DEAD_BAND_DOWN = Item(27)
PROTECTION_CURRENT = Item(28, 2)
HOMING_OFFSET = Item(31, 2, sign_bit=11)
MODE = Item(33)
OVERLOAD_OUTPUT = Item(34)
OVERLOAD_TIME = Item(35)
OVERLOAD_THRESHOLD = Item(36)
TORQUE_SWITCH = Item(40)
ACCELERATION = Item(41)
GOAL_POSITION = Item(42, 2, sign_bit=15)
GOAL_PWM = Item(44, 2, sign_bit=10)
GOAL_SPEED = Item(46, 2, sign_bit=15)
OUTPUT_LIMIT = Item(48, 2)
LOCK = Item(55)
PRESENT_POSITION = Item(56, 2, sign_bit=15)
PRESENT_SPEED = Item(58, 2, sign_bit=15)
PRESENT_LOAD = Item(60, 2, sign_bit=10)
VOLTAGE = Item(62)
TEMPERATURE = Item(63)
STATUS = Item(65)
MOVING = Item(66)
PRESENT_CURRENT = Item(69, 2)
ACCELERATION_LIMIT = Item(85)
ACCELERATION_FACTOR = Item(86)

# Sources disagree on what codes 5 to 7 mean, so they are never written.
BITRATES = (1_000_000, 500_000, 250_000, 128_000, 115_200)

COUNTS_PER_TURN = 4096
CENTRE_COUNTS = 2048
RAD_PER_COUNT = tau / COUNTS_PER_TURN
SPEED_STEP_COUNTS = 50
VOLTS_PER_COUNT = 0.1
RAD_PER_S2_PER_COUNT = 100 * RAD_PER_COUNT
MOST_ACCELERATION = 254
OVERLOAD_TIME_STEP = 0.01
RETURN_DELAY_STEP = 2e-6
FULL_OUTPUT = 1000


class Mode(IntEnum):
    POSITION = 0
    SPEED = 1
    PWM = 2
    STEP = 3


class Switch(IntEnum):
    OFF = 0
    ON = 1
    DAMPING = 2
    SET_CENTRE = 128


class Phase(IntFlag):
    FINE_SPEED_UNIT = 4
    ZERO_SPEED_IS_FASTEST = 8
    MULTI_TURN = 16


class Health(IntFlag):
    VOLTAGE = 1
    ENCODER = 2
    OVERHEATING = 4
    CURRENT = 8
    OVERLOAD = 32
