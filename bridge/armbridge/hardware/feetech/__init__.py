"""Feetech STS servos, as in the SO-100 and SO-101."""

from armbridge.hardware.chain.driver import default_rate
from armbridge.hardware.chain.dump import dump
from armbridge.hardware.family import SerialFamily
from armbridge.hardware.feetech.bus import FeetechChain, configure, find
from armbridge.hardware.feetech.driver import FeetechDriver
from armbridge.hardware.feetech.models import MODELS
from armbridge_protocol.feetech import table
from armbridge_protocol.feetech.packets import IDS
from armbridge_protocol.feetech.table import BITRATES

FAMILY = SerialFamily(
    name="feetech",
    motors={name: model.as_motor() for name, model in MODELS.items()},
    default_motor="STS3215",
    bitrate=1_000_000,
    bitrates=BITRATES,
    ids=IDS,
    default_rate=lambda joints: default_rate(joints) / 2,  # room for a return delay on every reply
    driver=FeetechDriver,
    find=find,
    configure=configure,
    registers=lambda link, servo: dump(FeetechChain(link, {}), servo.id, table),
)
