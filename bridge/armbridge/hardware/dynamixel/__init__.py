"""ROBOTIS Dynamixel X and MX series, Protocol 2.0."""

from armbridge.hardware.chain.driver import default_rate
from armbridge.hardware.chain.dump import dump
from armbridge.hardware.dynamixel.bus import DynamixelChain, configure, find
from armbridge.hardware.dynamixel.models import MODELS
from armbridge.hardware.dynamixel.pairs import driver_for
from armbridge.hardware.family import SerialFamily
from armbridge_protocol.dynamixel import table
from armbridge_protocol.dynamixel.packets import IDS

FAMILY = SerialFamily(
    name="dynamixel",
    motors={name: model.as_motor() for name, model in MODELS.items()},
    default_motor="XM430-W350",
    bitrate=1_000_000,
    bitrates=(1_000_000, 57_600, 115_200, 2_000_000, 3_000_000, 4_000_000, 4_500_000, 9600),
    ids=IDS,
    default_rate=default_rate,
    driver=driver_for,
    find=find,
    configure=configure,
    registers=lambda link, servo: dump(DynamixelChain(link, {}), servo.id, table),
)
