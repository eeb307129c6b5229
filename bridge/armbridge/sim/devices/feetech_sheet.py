"""The STS servos as the maker's memory table and data sheets have them, for the emulator alone.

It shares nothing with the driver's tables, so that a slip in either one shows.
"""

from math import radians
from typing import NamedTuple

from armbridge_protocol.control_table import Item

FIRMWARE_MAJOR, FIRMWARE_MINOR, MODEL_NUMBER = Item(0), Item(1), Item(3, 2)
ID, BAUD, RETURN_DELAY, REPLY_LEVEL = Item(5), Item(6), Item(7), Item(8)
MIN_POSITION, MAX_POSITION = Item(9, 2), Item(11, 2)
TEMPERATURE_LIMIT, MAX_VOLTAGE, MIN_VOLTAGE, MAX_OUTPUT = Item(13), Item(14), Item(15), Item(16, 2)
PHASE, PROTECTIONS, POSITION_P, POSITION_D = Item(18), Item(19), Item(21), Item(22)
DEAD_BAND_UP, DEAD_BAND_DOWN, PROTECTION_CURRENT = Item(26), Item(27), Item(28, 2)
HOMING_OFFSET, MODE = Item(31, 2, sign_bit=11), Item(33)
OVERLOAD_OUTPUT, OVERLOAD_TIME, OVERLOAD_THRESHOLD = Item(34), Item(35), Item(36)
TORQUE_SWITCH, ACCELERATION, GOAL_POSITION = Item(40), Item(41), Item(42, 2, sign_bit=15)
GOAL_PWM, GOAL_SPEED = Item(44, 2, sign_bit=10), Item(46, 2, sign_bit=15)
OUTPUT_LIMIT, LOCK = Item(48, 2), Item(55)
PRESENT_POSITION, PRESENT_SPEED = Item(56, 2, sign_bit=15), Item(58, 2, sign_bit=15)
PRESENT_LOAD, VOLTAGE, TEMPERATURE = Item(60, 2, sign_bit=10), Item(62), Item(63)
STATUS, MOVING, PRESENT_CURRENT = Item(65), Item(66), Item(69, 2)
ACCELERATION_LIMIT, ACCELERATION_FACTOR = Item(85), Item(86)

BITRATES = (1_000_000, 500_000, 250_000, 128_000, 115_200, 76_800, 57_600, 38_400)
POSITION_MODE, SPEED_MODE, PWM_MODE = 0, 1, 2
OFF, ON, SET_CENTRE = 0, 1, 128
FINE_SPEED_BIT, ZERO_SPEED_IS_FASTEST_BIT, MULTI_TURN_BIT = 4, 8, 16
VOLTAGE_BIT, OVERHEATING_BIT, CURRENT_BIT, OVERLOAD_BIT = 1, 4, 8, 32

TURN, CENTRE, MOST_COUNTS = 4096, 2048, 32_767
RAD_PER_COUNT = radians(360) / TURN
SPEED_STEP, ACCELERATION_STEP = 50, 100  # in counts a second, and a second squared
FULL_OUTPUT = 1000
VOLTS_PER_COUNT, AMPS_PER_COUNT = 0.1, 0.0065
RETURN_DELAY_STEP, OVERLOAD_TIME_STEP = 2e-6, 0.01
DUTY_PER_RAD = 0.166  # for each step of the P gain, as Rhoban's BAM project measured it

# The maker gives none for the firmware, gains and acceleration, which are as owners report them, or for the
# phase and the protections, which are guesses.
FACTORY = {
    FIRMWARE_MAJOR: 3,
    FIRMWARE_MINOR: 10,
    REPLY_LEVEL: 1,
    MAX_POSITION: 4095,
    TEMPERATURE_LIMIT: 70,
    MIN_VOLTAGE: 40,
    MAX_OUTPUT: 1000,
    PHASE: FINE_SPEED_BIT | ZERO_SPEED_IS_FASTEST_BIT,
    PROTECTIONS: OVERHEATING_BIT | CURRENT_BIT | OVERLOAD_BIT,
    POSITION_P: 32,
    POSITION_D: 32,
    DEAD_BAND_UP: 1,
    DEAD_BAND_DOWN: 1,
    PROTECTION_CURRENT: 511,
    OVERLOAD_OUTPUT: 20,
    OVERLOAD_TIME: 200,
    OVERLOAD_THRESHOLD: 80,
    ACCELERATION_LIMIT: 50,
    ACCELERATION_FACTOR: 1,
}


class Model(NamedTuple):
    """In N m, A, rad/s and V. `most_volts` is the limit that it stores."""

    number: int
    stall_torque: float
    stall_amps: float
    no_load_speed: float
    volts: float
    most_volts: float


MODELS = {
    "STS3215": Model(777, 1.86, 2.5, 5.45, 7.4, 8.0),
    "STS3215-12V": Model(777, 2.94, 2.7, 4.71, 12.0, 14.0),
    "STS3215-C044": Model(777, 2.69, 3.8, 9.0, 7.4, 8.0),
    "STS3215-C046": Model(777, 1.41, 3.3, 11.1, 7.4, 8.0),
    "STS3250": Model(2825, 4.9, 4.2, 7.85, 12.0, 14.0),
}
