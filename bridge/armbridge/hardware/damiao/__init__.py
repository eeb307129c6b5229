"""Damiao DM-J motors in MIT mode, as in the OpenArm and the YAM."""

from armbridge.hardware.damiao.bringup import configure, find, registers
from armbridge.hardware.damiao.driver import DamiaoDriver
from armbridge.hardware.damiao.models import MODELS
from armbridge.hardware.family import CanFamily
from armbridge_protocol.damiao import FD_BITRATES, IDS

FAMILY = CanFamily(
    name="damiao",
    motors={name: model.as_motor() for name, model in MODELS.items()},
    default_motor="DM4340",
    bitrate=1_000_000,
    bitrates=(1_000_000, 500_000, 250_000, 200_000, 125_000),
    data_bitrates=FD_BITRATES,
    ids=IDS,
    default_rate=lambda joints: float(1200 // max(6, joints)),  # a third of a classic bus
    driver=DamiaoDriver,
    find=find,
    configure=configure,
    registers=registers,
)
