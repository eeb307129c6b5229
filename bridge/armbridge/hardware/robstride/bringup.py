"""Finding RobStride motors, reading their parameters, and storing their bus settings."""

from collections.abc import Sequence

from armbridge.hardware.buses.links import CanLink
from armbridge.hardware.family import Found, Settings
from armbridge.hardware.robstride.bus import RobStrideBus
from armbridge.hardware.robstride.models import MODELS, model_of_firmware, model_of_limit
from armbridge_protocol import robstride
from armbridge_protocol.robstride import Parameter
from armbridge_urdf.errors import InputError

_SAVING_TIME = 0.1
_IDLE_CURRENT = 0.1  # A
_UNKNOWN = "motor of unknown model"


def find(link: CanLink, ids: Sequence[int]) -> list[Found]:
    """Old firmware takes the question for its version as a stop, and no read tells if a motor is running.

    So that is asked only of a motor that has a recent parameter, and that carries no current besides.
    """
    bus = RobStrideBus(link, {})
    present = bus.identify(ids)
    currents = bus.sweep(Parameter.CURRENT, bus.sweep(Parameter.ZERO_OFFSET, present))
    versions = bus.versions([motor for motor, current in currents.items() if abs(current) < _IDLE_CURRENT])
    limits = bus.gather(Parameter.TORQUE_LIMIT, present)
    return [
        Found(
            motor,
            model_of_firmware(versions.get(motor)) or model_of_limit(limits.get(motor)) or _UNKNOWN,
            ".".join(map(str, versions[motor])) if motor in versions else None,
        )
        for motor in present
    ]


def registers(link: CanLink, motor: Found) -> dict[str, object]:
    bus = RobStrideBus(link, {})
    return {f"{x:#06x} {x.name.lower()}": bus.sweep(x, [motor.id]).get(motor.id) for x in Parameter}


def configure(link: CanLink, motor: Found, settings: Settings) -> None:
    """A new id acts at once, and a new bit rate from the next power-up."""
    if settings.bitrate not in (None, *robstride.BITRATES):
        known = ", ".join(map(str, robstride.BITRATES))
        raise InputError(f"a RobStride motor cannot run at {settings.bitrate} bit/s; it has {known}")
    if settings.return_delay or settings.reply_id is not None:
        raise InputError("a RobStride motor has no return delay and no reply id")
    bus, at = RobStrideBus(link, {}), motor.id
    bus.ranges[at] = MODELS["RS02"].ranges  # only the state in its feedback is looked at
    bus.limits = bus.get(Parameter.TORQUE_LIMIT, [at])
    bus.prepare_to_save(at)
    if settings.id is not None:
        link.send([robstride.set_id(at, settings.id)])
        bus.pause(_SAVING_TIME)
        at = settings.id
        bus.require_confirmed([] if bus.gather(Parameter.MODE, [at]) else [motor.id], "its new id")
    if settings.bitrate is not None:
        bus.require_confirmed([] if bus.set_bitrate(at, settings.bitrate) else [at], "its bit rate")
    link.send([robstride.save(at)])
    bus.pause(_SAVING_TIME)
