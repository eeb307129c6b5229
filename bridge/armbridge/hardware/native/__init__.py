"""The native protocol, for people who build their own drives. `firmware_protocol/SPEC.md` defines it."""

from armbridge.hardware.buses.links import byte_time
from armbridge.hardware.family import CanFamily, MotorModel, SerialFamily
from armbridge.hardware.native.channel import RECORD_BITS_ON_CAN, CanChannel, SerialChannel
from armbridge.hardware.native.driver import NativeDriver
from armbridge.hardware.native.requests import describe, find
from armbridge_protocol.native import RECORD_SIZE

_SERIAL_BITRATE = 2_000_000
_CAN_BITRATE = 1_000_000
_RATES = (500.0, 400.0, 250.0, 200.0, 125.0, 100.0, 50.0, 25.0)
_MOST_BUS_LOAD = 0.55

# A small geared drive. Only the arm's builder knows better, and `identify` finds out.
_MOTORS = {"generic": MotorModel(effort=None, speed=None, rotor_inertia=0.02, coulomb=0.05, viscous=0.02)}


def _default_rate(joints: int, record_time: float) -> float:
    """A tick is three records for each joint, and READ, HEALTH and FALLBACK."""
    tick = (3 * joints + 3) * record_time
    return next((rate for rate in _RATES if rate * tick <= _MOST_BUS_LOAD), _RATES[-1])


FAMILY = SerialFamily(
    name="native",
    motors=_MOTORS,
    default_motor="generic",
    bitrate=_SERIAL_BITRATE,
    bitrates=(2_000_000, 1_000_000, 500_000, 115_200, 921_600, 460_800, 250_000, 230_400),
    ids=range(1, 256),
    rotary=False,
    half_duplex=False,
    registers=lambda link, joint: describe(SerialChannel(link), joint),
    default_rate=lambda joints: _default_rate(joints, byte_time(RECORD_SIZE + 1, _SERIAL_BITRATE)),
    driver=lambda link, setup: NativeDriver(SerialChannel(link), setup),
    find=lambda link, ids: find(SerialChannel(link), may_be_booting=True),
)

CAN_FAMILY = CanFamily(
    name="native-can",
    motors=_MOTORS,
    default_motor="generic",
    bitrate=_CAN_BITRATE,
    bitrates=(1_000_000, 500_000, 250_000, 125_000),
    ids=range(1, 256),
    rotary=False,
    default_rate=lambda joints: _default_rate(joints, RECORD_BITS_ON_CAN / _CAN_BITRATE),
    driver=lambda link, setup: NativeDriver(CanChannel(link), setup),
    find=lambda link, ids: find(CanChannel(link)),
    registers=lambda link, joint: describe(CanChannel(link), joint),
)
