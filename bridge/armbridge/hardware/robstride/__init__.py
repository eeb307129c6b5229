"""RobStride motors in their factory protocol and its operation mode, as in the EDULITE A3."""

from armbridge.hardware.family import CanFamily
from armbridge.hardware.robstride.bringup import configure, find, registers
from armbridge.hardware.robstride.driver import RobStrideDriver
from armbridge.hardware.robstride.models import MODELS
from armbridge_protocol.robstride import BITRATES, IDS

FAMILY = CanFamily(
    name="robstride",
    motors={name: model.as_motor() for name, model in MODELS.items()},
    default_motor="RS02",
    bitrate=BITRATES[0],
    bitrates=BITRATES,
    ids=IDS,
    default_rate=lambda joints: float(1200 // max(6, joints)),  # two fifths of the bus
    driver=RobStrideDriver,
    find=find,
    configure=configure,
    registers=registers,
)
