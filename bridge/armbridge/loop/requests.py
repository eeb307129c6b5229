"""What a controller returned, as the five rows of a command."""

from typing import Any

from armbridge.contracts.ticks import KD, KP, POSITION, TORQUE, VELOCITY
from armbridge.errors import Fault
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Command, Target


def fill_request(result: Any, target: Target, out: Array) -> None:
    """Fills `out` (5, n). Anything but a Command must be one torque for each joint."""
    try:
        if not isinstance(result, Command):
            if len(result) != out.shape[1]:
                raise ValueError(f"it has {len(result)} values")
            result = Command(result)
        out[POSITION] = target.q if result.position is None else result.position
        out[VELOCITY] = target.qd if result.velocity is None else result.velocity
        out[KP], out[KD], out[TORQUE] = result.kp, result.kd, result.torque
    except (TypeError, ValueError) as error:
        raise Fault(
            f"the controller must return a Command or {out.shape[1]} torques, "
            f"but its {type(result).__name__} will not do: {error}",
            cause="command",
        ) from error
