"""Finding Damiao motors, and storing their bus settings."""

from collections.abc import Sequence

from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.damiao.bus import DamiaoBus
from armbridge.hardware.damiao.models import MODELS, model_name
from armbridge.hardware.damiao.registers import Registers
from armbridge.hardware.family import Found, Settings
from armbridge_protocol import damiao
from armbridge_protocol.damiao import Operation, Register, Status
from armbridge_urdf.errors import InputError

_SAVING_TIME = 0.1


def find(link: CanLink, ids: Sequence[int]) -> list[Found]:
    registers = Registers(link, {})
    present = sorted(registers.sweep(Register.MOTOR_ID, ids))
    ranges = registers.ranges(present)
    gears, versions, reply_ids = (
        registers.get(register, present)
        for register in (Register.GEAR_RATIO, Register.FIRMWARE, Register.MASTER_ID)
    )
    return [
        Found(motor, model_name(gears[motor], ranges[motor]), f"{versions[motor]:.0f}", int(reply_ids[motor]))
        for motor in present
    ]


def configure(link: CanLink, motor: Found, settings: Settings) -> None:
    """A new id also gets the usual reply id, unless one is given. A bit rate above 1M selects CAN FD.

    A setting may act at once or only after a power cycle, so the motor is looked for both ways.
    """
    _refuse_unfit(motor, settings)
    registers, at = Registers(link, {}), motor.id
    bus = DamiaoBus(link, registers, registers.ranges([at]), {at: motor.reply_id or 0})
    if bus.sample([at])[at].status == Status.ENABLED:
        raise InputError(f"id {at} is enabled; support the arm and cycle its power first")
    reply_id = settings.reply_id
    if reply_id is None and settings.id is not None:
        reply_id = settings.id + damiao.MASTER_ID_OFFSET
    if reply_id is not None:
        registers.put(Register.MASTER_ID, {at: reply_id}, "its reply id")
    if settings.id is not None:
        registers.write(Register.MOTOR_ID, {at: settings.id})
        at = settings.id if registers.gather(Register.MOTOR_ID, [settings.id]) else at
        registers.put(Register.MOTOR_ID, {at: settings.id}, "its id")
    if settings.bitrate is not None:
        code = damiao.BITRATES.index(settings.bitrate)
        registers.write(Register.BITRATE, {at: code})
        if not registers.gather(Register.BITRATE, [at]):
            link.set_bitrate(*damiao.link_bitrates(code))
        registers.put(Register.BITRATE, {at: code}, "its bit rate")
    link.send([registers.request(at, Operation.SAVE)])
    link.clock.sleep_until(link.clock.now() + _SAVING_TIME)


def _refuse_unfit(motor: Found, settings: Settings) -> None:
    has_fd = motor.model not in MODELS or MODELS[motor.model].has_fd
    bitrates = damiao.BITRATES if has_fd else damiao.CLASSIC_BITRATES
    if settings.bitrate not in (None, *bitrates):
        known = ", ".join(map(str, bitrates))
        raise InputError(f"a {motor.model} cannot run at {settings.bitrate} bit/s; it has {known}")
    if settings.return_delay:
        raise InputError(f"a {motor.model} has no return delay; that is for servos on a serial bus")
    if settings.reply_id is not None and not damiao.IDS[-1] < settings.reply_id <= 0xFF:
        raise InputError(
            f"the reply id must be from {damiao.IDS[-1] + 1} to 255, clear of the ids of commands"
        )
