"""What must be true of the Dynamixels before anything is written to them. `memory` is a control table."""

import logging
from collections.abc import Collection, Mapping
from math import isclose

from armbridge.hardware.dynamixel.models import MODELS, model_name
from armbridge.hardware.family import Motor
from armbridge_protocol.dynamixel import table
from armbridge_protocol.dynamixel.table import Mode
from armbridge_urdf.errors import InputError

_log = logging.getLogger(__name__)

_POSITION_MODES = (Mode.POSITION, Mode.EXTENDED_POSITION, Mode.CURRENT_CAPPED_POSITION)
_MOST_COUNTS_APART = 64  # for two servos that must share their goals
_CYCLE_POWER = "support the arm and cycle its power first"


def refuse_other_model(motor: Motor, memory: bytes) -> None:
    model, number = MODELS[motor.model], table.MODEL_NUMBER.decode(memory)
    if number != model.number:
        raise InputError(
            f"{motor} is an {model_name(number)}, not an {motor.model}; "
            f"set joints.{motor.joint}.motor in the arm file"
        )
    if not motor.position_only and model.stall_amps is None:
        raise InputError(f'{motor} is an {motor.model}, which has no current control; set mode = "position"')


def refuse_unfit(motor: Motor, memory: bytes, *, powered: bool) -> None:
    model, mode = MODELS[motor.model], table.OPERATING_MODE.decode(memory)
    if powered and mode not in (_POSITION_MODES if motor.position_only else (Mode.CURRENT,)):
        raise InputError(
            f"{motor} is powered in operating mode {mode}, and to change that would drop the arm; "
            + _CYCLE_POWER
        )
    if motor.position_only:
        _question_stiffness(motor)
        return
    if (firmware := table.FIRMWARE.decode(memory)) < model.frame.watchdog_firmware:
        raise InputError(
            f"{motor} has firmware {firmware}, with no bus watchdog to end a torque if the host dies; "
            f'update it to {model.frame.watchdog_firmware} or later, or set mode = "position"'
        )
    most = (table.CURRENT_LIMIT.decode(memory) + 1) * model.torque_per_count
    if most < min(motor.effort, model.safe_effort):
        raise InputError(
            f"{motor} stores a Current Limit worth {most:.3g} N m, below the {motor.effort:.3g} N m "
            f"of joints.{motor.joint}.effort; lower the one or raise the other"
        )


def _question_stiffness(motor: Motor) -> None:
    model = MODELS[motor.model]
    stated = (motor.stiffness or 0.0) / motor.supply * model.p_gain / (motor.p_gain or model.p_gain)
    if model.generic_stiffness != model.stiffness and isclose(stated, model.generic_stiffness, abs_tol=0.006):
        _log.warning(
            "joints.%s.servo_stiffness is not an %s's at its own gain, so sag is cancelled wrongly; "
            "multiply it by %.3g, or delete the key",
            *(motor.joint, motor.model, model.stiffness / model.generic_stiffness),
        )


def refuse_strange_followers(motors: Mapping[int, Motor], secondary_ids: Mapping[int, int]) -> None:
    """`secondary_ids` are those of the servos that the arm file does not know."""
    for stranger, leader in secondary_ids.items():
        if motor := motors.get(leader):
            raise InputError(
                f"id {stranger} obeys what is sent to {motor}, through its Secondary ID; "
                f"if the two share that joint, set joints.{motor.joint}.shadow_id = {stranger}"
            )


def followers(motors: Mapping[int, Motor], memory: Mapping[int, bytes], off: Collection[int]) -> list[int]:
    """Those whose Secondary ID is another's id, and must be cleared.

    It cannot be with the torque on, which will do only for a shadow that is in step with a powered leader.
    """
    leaders = {servo: table.SECONDARY_ID.decode(memory[servo]) for servo in motors}
    leaders = {servo: leader for servo, leader in leaders.items() if leader != servo and leader in motors}
    for servo, leader in leaders.items():
        apart = table.PRESENT_POSITION.decode(memory[servo]) - table.PRESENT_POSITION.decode(memory[leader])
        is_in_step = motors[leader].shadow_id == servo and abs(apart) <= _MOST_COUNTS_APART
        if servo not in off and (leader in off or not is_in_step):
            raise InputError(
                f"{motors[servo]} is powered, and obeys what is sent to {motors[leader]}; {_CYCLE_POWER}"
            )
    return [servo for servo in leaders if servo in off]
