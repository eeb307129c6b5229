"""An emulated chain of Feetech servos: who answers which instruction, and when."""

from collections.abc import Sequence

from armbridge.hardware.family import Setup
from armbridge.sim.devices import feetech_sheet as sheet
from armbridge.sim.devices.chain import ChainDevice, in_turn, parts_by_id, together
from armbridge.sim.devices.feetech_servo import FeetechServo
from armbridge.sim.emulation.device import Reply, Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.feetech import packets
from armbridge_protocol.feetech.packets import BROADCAST, Instruction, Packet


class FeetechDevice(ChainDevice[FeetechServo]):
    """There is no code for a bad request, so one gets no reply."""

    def __init__(self, rig: Rig, setup: Setup) -> None:
        servos = [FeetechServo(rig, index, motor, setup.bitrate) for index, motor in enumerate(setup.motors)]
        super().__init__(servos, packets.Decoder)

    def _handle(self, packet: Packet, servos: Sequence[FeetechServo], now: float) -> list[Reply]:
        block, rest = packet.params[:2], packet.params[2:]
        if packet.id == BROADCAST and packet.code == Instruction.SYNC_READ:
            read = Packet(BROADCAST, Instruction.READ, block)
            groups = in_turn(rest, servos)
            return [reply for group in groups for reply in together(_obey(s, read, now) for s in group)]
        if packet.id == BROADCAST and packet.code == Instruction.SYNC_WRITE and rest:
            parts = parts_by_id(rest, block[1])
            for servo in servos:
                if servo.id in parts:
                    servo.write(block[0], parts[servo.id])
            return []
        replies = together(
            [_obey(servo, packet, now) for servo in servos if packet.id in (servo.id, BROADCAST)]
        )
        return replies if packet.id != BROADCAST or packet.code == Instruction.PING else []


def _obey(servo: FeetechServo, request: Packet, now: float) -> Reply | None:
    own_id, delay, params = servo.id, servo.return_delay, request.params
    data: bytes | None = b"" if servo[sheet.REPLY_LEVEL] else None
    match request.code:
        case Instruction.PING:
            data = b""
        case Instruction.READ if len(params) == 2:
            data = servo.read(Item(params[0], params[1]))
        case Instruction.WRITE if params:
            servo.write(params[0], params[1:])
        case Instruction.DEFERRED_WRITE if params:
            servo.deferred = params
        case Instruction.ACTION if servo.deferred:
            servo.write(servo.deferred[0], servo.deferred[1:])
            servo.deferred = None
        case Instruction.RESTART:
            servo.reboot(now)
        case _:
            data = None
    return None if data is None else Reply(packets.encode(Packet(own_id, servo[sheet.STATUS], data)), delay)
