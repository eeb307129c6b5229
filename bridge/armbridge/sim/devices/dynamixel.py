"""An emulated chain of Dynamixels: who answers which instruction, and when."""

from collections.abc import Sequence

from armbridge.hardware.family import Setup
from armbridge.sim.devices import dynamixel_sheet as sheet
from armbridge.sim.devices.chain import ChainDevice, in_turn, parts_by_id, together
from armbridge.sim.devices.dynamixel_servo import DynamixelServo
from armbridge.sim.emulation.device import Reply, Rig
from armbridge_protocol.control_table import Item
from armbridge_protocol.dynamixel import packets
from armbridge_protocol.dynamixel.packets import BROADCAST, Instruction, Refusal, Request, Status

_LEVEL_NEEDED: dict[int, int] = {Instruction.PING: 0, Instruction.READ: 1}
_EVERYTHING = 2


class DynamixelDevice(ChainDevice[DynamixelServo]):
    """Any sound packet feeds every watchdog, whoever it is for. In `servos`, the shadows come last.

    Of a sync write, a servo takes the first part that is for its id or its Secondary ID.
    """

    def __init__(self, rig: Rig, setup: Setup) -> None:
        motors = [motor.one_of_pair() for motor in setup.motors]
        servos = [DynamixelServo(rig, index, motor, setup.bitrate) for index, motor in enumerate(motors)]
        for index, motor in enumerate(motors):
            if motor.shadow_id is not None:
                servos.append(DynamixelServo(rig, index, motor, setup.bitrate, is_shadow=True))
                servos[index].partner, servos[-1].partner = servos[-1], servos[index]
        super().__init__(servos, packets.Decoder)

    def receive(self, data: bytes, bitrate: int, now: float) -> list[Reply]:
        if (addressee := packets.addressee_of_damaged(data)) is None:
            return super().receive(data, bitrate, now)
        return together(
            Reply(packets.encode(Status(servo.id, Refusal.BAD_CRC | servo.alert)), servo.return_delay)
            for servo in self.servos
            if servo.id == addressee and servo.hears(bitrate, now)
        )

    def _handle(self, packet: object, servos: Sequence[DynamixelServo], now: float) -> list[Reply]:
        if not isinstance(packet, Request):
            return []
        for servo in servos:
            servo.heard_at = now
        if packet.id != BROADCAST:
            if packet.instruction == Instruction.WRITE:
                for servo in servos:
                    if servo.id != packet.id == servo[sheet.SECONDARY_ID]:
                        servo.overhear(_block(packet.params).address, packet.params[2:])
            return together([_obey(servo, packet, now) for servo in servos if servo.id == packet.id])
        block, rest = _block(packet.params), packet.params[4:]
        if packet.instruction == Instruction.SYNC_WRITE:
            parts = parts_by_id(rest, block.size)
            for servo in servos:
                ids = servo.id, servo[sheet.SECONDARY_ID]
                if (addressee := next((each for each in parts if each in ids), None)) is not None:
                    (servo.write if addressee == servo.id else servo.overhear)(
                        block.address, parts[addressee]
                    )
        elif packet.instruction == Instruction.SYNC_READ:
            read = Request(BROADCAST, Instruction.READ, packet.params[:4])
            groups = in_turn(rest, [servo for servo in servos if servo[sheet.STATUS_RETURN_LEVEL]])
            return [reply for group in groups for reply in together(_obey(s, read, now) for s in group)]
        elif packet.instruction == Instruction.FAST_SYNC_READ:
            return _fast_read(servos, block, rest, now)
        else:
            replies = [_obey(servo, packet, now) for servo in sorted(servos, key=lambda servo: servo.id)]
            if packet.instruction == Instruction.PING:
                return [reply for reply in replies if reply]
        return []


def _block(params: bytes) -> Item:
    return Item(int.from_bytes(params[:2], "little"), int.from_bytes(params[2:4], "little"))


def _obey(servo: DynamixelServo, request: Request, now: float) -> Reply | None:
    own_id, delay, level = servo.id, servo.return_delay, servo[sheet.STATUS_RETURN_LEVEL]
    error, data = 0, b""
    match request.instruction:
        case Instruction.PING:
            data = sheet.MODEL_NUMBER.encode(servo[sheet.MODEL_NUMBER]) + bytes([servo[sheet.FIRMWARE]])
        case Instruction.READ:
            found = servo.read(_block(request.params), now)
            error, data = (Refusal.ACCESS_DENIED, b"") if found is None else (0, found)
        case Instruction.WRITE:
            error = servo.write(_block(request.params).address, request.params[2:])
        case Instruction.DEFERRED_WRITE:
            servo.deferred = request.params
        case Instruction.ACTION if servo.deferred is not None:
            error = servo.write(_block(servo.deferred).address, servo.deferred[2:])
            servo.deferred = None
        case Instruction.REBOOT:
            servo.reboot(now)
        case _:
            error = Refusal.UNKNOWN_INSTRUCTION
    if level < _LEVEL_NEEDED.get(request.instruction, _EVERYTHING):
        return None
    return Reply(packets.encode(Status(own_id, error | servo.alert, data)), delay)


def _fast_read(servos: Sequence[DynamixelServo], block: Item, ids: bytes, now: float) -> list[Reply]:
    """The joint packet breaks off at the first servo that is missing, is too old, or shares its id."""
    groups = in_turn(ids, [s for s in servos if s.has_fast_read and s[sheet.STATUS_RETURN_LEVEL]])
    parts = []
    for servo, *namesakes in groups:
        if namesakes or (data := servo.read(block, now)) is None:
            break
        parts.append(Status(servo.id, servo.alert, data))
    if not parts:
        return []
    return [Reply(packets.encode_joint_status(parts, len(ids), block.size), groups[0][0].return_delay)]
