"""What a controller returned, as the five rows of a command."""

import reprlib
from typing import Any

import numpy as np

from armbridge.errors import Fault
from armbridge.logs.ticks import COMMAND_ROWS, KD, KP, POSITION, TORQUE, VELOCITY
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Command, Target
from armbridge_controllers.words import counted


def fill_request(result: Any, target: Target, out: Array) -> None:
    """Fills `out` (5, n). Anything but a Command must be one torque for each joint."""
    try:
        if not isinstance(result, Command) and len(result) != out.shape[1]:
            raise ValueError
        command = result if isinstance(result, Command) else Command(result)
        out[POSITION] = target.q if command.position is None else command.position
        out[VELOCITY] = target.qd if command.velocity is None else command.velocity
        out[KP], out[KD], out[TORQUE] = command.kp, command.kd, _real(command.torque)
    except (TypeError, ValueError) as error:
        n = out.shape[1]
        if isinstance(result, Command):
            message = f"the controller returned {_unfit_field(result, n)}; give one number or {n} of them"
        else:
            wanted = f"a Command or {counted(n, 'torque')}"
            message = f"the controller returned {_described(result)}; it must return {wanted}"
        raise Fault(message, cause="command") from error


def _real(value: Any) -> Any:
    """Assignment would take None for NaN, and drop an imaginary part."""
    if value is None or (
        value.dtype.kind == "c" if isinstance(value, np.ndarray) else np.iscomplexobj(value)
    ):
        raise TypeError
    return value


def _unfit_field(command: Command, joints: int) -> str:
    for name in COMMAND_ROWS:
        try:
            if (value := getattr(command, name)) is not None or name == "torque":
                np.empty(joints)[:] = _real(value)
        except (TypeError, ValueError):
            return f"a Command whose {name} is {_described(value)}"
    return "a Command that cannot be used"


def _described(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with the shape {value.shape}"
    return reprlib.repr(value)
