"""Finding Damiao motors, reading their registers, and storing their bus settings."""

from collections.abc import Sequence

from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.damiao.bus import DamiaoBus
from armbridge.hardware.damiao.models import MODELS, model_name
from armbridge.hardware.family import Found, Settings
from armbridge_protocol import damiao
from armbridge_protocol.damiao import Register
from armbridge_urdf.errors import InputError

_SAVING_TIME = 0.1
_ALL_REGISTERS = (*range(37), *range(50, 56), 80, 81)


def find(link: CanLink, ids: Sequence[int]) -> list[Found]:
    bus = DamiaoBus(link, {})
    present = sorted(bus.sweep(Register.MOTOR_ID, ids))
    ranges = bus.read_ranges(present)
    gears, versions, reply_ids = (
        bus.get(register, present)
        for register in (Register.GEAR_RATIO, Register.FIRMWARE, Register.MASTER_ID)
    )
    # A motor that is set for CAN FD answers classic frames too.
    codes = bus.gather(Register.BITRATE, sorted(bus.answer_in_fd))
    fast = {code: damiao.link_bitrates(code)[1] for code in range(len(damiao.BITRATES))}
    return [
        Found(
            motor,
            model_name(gears[motor], ranges[motor]),
            damiao.version_text(versions[motor]),
            int(reply_ids[motor]),
            data_bitrate=fast.get(int(codes.get(motor, 0))),
        )
        for motor in present
    ]


def registers(link: CanLink, motor: Found) -> dict[str, object]:
    """All of the maker's list, by number, with the names of those that we use."""
    bus, names = DamiaoBus(link, {}), {int(each): f" {each.name.lower()}" for each in Register}
    return {
        f"{register}{names.get(register, '')}": bus.sweep(register, [motor.id]).get(motor.id)
        for register in _ALL_REGISTERS
    }


def configure(link: CanLink, motor: Found, settings: Settings) -> None:
    """A new id also gets the usual reply id, unless one is given. A bit rate above 1M selects CAN FD.

    A setting may act at once or only after a power cycle, so the motor is looked for both ways.
    """
    _refuse_unfit(motor, settings)
    bus, at = DamiaoBus(link, {}), motor.id
    bus.introduce(at, motor.reply_id or 0, bus.read_ranges([at])[at])
    bus.prepare_to_save(at)
    reply_id = settings.reply_id
    if reply_id is None and settings.id is not None:
        reply_id = settings.id + damiao.MASTER_ID_OFFSET
    if reply_id is not None:
        bus.put(Register.MASTER_ID, {at: reply_id}, "its reply id")
    if settings.id is not None:
        bus.write(Register.MOTOR_ID, {at: settings.id})
        at = settings.id if bus.gather(Register.MOTOR_ID, [settings.id]) else at
        bus.put(Register.MOTOR_ID, {at: settings.id}, "its id")
    if settings.bitrate is not None:
        code = damiao.BITRATES.index(settings.bitrate)
        bus.write(Register.BITRATE, {at: code})
        if not bus.gather(Register.BITRATE, [at]):
            link.set_bitrate(*damiao.link_bitrates(code))
        bus.put(Register.BITRATE, {at: code}, "its bit rate")
    link.send([bus.saving(at)])
    bus.pause(_SAVING_TIME)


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
