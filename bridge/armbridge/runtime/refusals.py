"""What these servos cannot do is refused before anything is powered."""

from collections.abc import Callable
from math import ceil, inf, sqrt

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.review import too_heavy
from armbridge.config.schema import StopPolicy
from armbridge.hardware.backend import Modes
from armbridge.logs.ticks import KD, KP, TORQUE, VELOCITY
from armbridge.runtime.controllers import identity
from armbridge.runtime.requests import fill_request
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import Gains
from armbridge_controllers.control.signals import Controller, State, Target
from armbridge_controllers.control.survey import survey
from armbridge_controllers.trajectories.base import Motion
from armbridge_urdf.errors import InputError

_TICKS_PER_WATCHDOG = 4
# An arm must stay up with a model that is this wrong, and sag no further than this.
_MODEL_ERROR = 0.15
_MOST_SAG = {"rad": 0.5, "m": 0.1}


def refuse_to_enable(arm: Arm, modes: Modes, gains: Gains, q: Array, *, on_bus: bool) -> None:
    """`gains` are those that the arm would be held with, at the pose `q`."""
    _refuse_impossible(arm.file.stop.policy, modes, arm.drivers)
    _refuse_too_heavy(arm, q)
    if on_bus:
        _refuse_slow(arm, modes, gains)


def _refuse_too_heavy(arm: Arm, q: Array) -> None:
    if np.isfinite(q).all() and (weakest := too_heavy(arm, q)):
        payload = f", first payload.mass = {mass:g}" if (mass := arm.file.payload.mass) else ""
        raise InputError(
            f"{arm.label}: the model cannot hold the starting pose: {' '.join(weakest)}.\n"
            f"Check that the masses are in kg{payload}, and the effort limit."
        )


def _refuse_impossible(policy: StopPolicy, modes: Modes, driver: str) -> None:
    if policy == "hold" and "hold" not in modes.unaided:
        raise InputError(
            f'stop.policy = "hold", but these {driver} servos cannot hold without the host; use "park"'
        )
    if policy == "damp" and "damp" not in modes.unaided and modes.position_only.any():
        raise InputError(f'stop.policy = "damp", but position-only {driver} servos cannot damp; use "park"')


def _refuse_slow(arm: Arm, modes: Modes, gains: Gains) -> None:
    """Refuses a rate too low to feed the watchdog, or for the host to hold a joint with `gains`."""
    if arm.rate < (least := _TICKS_PER_WATCHDOG / (arm.watchdog or inf)):
        raise InputError(
            f"at {arm.rate:g} Hz the servos' watchdog of {arm.watchdog:g} s would run out; "
            f"use a rate of {ceil(least)} or more, or a longer bus.watchdog"
        )
    needed = _MODEL_ERROR * survey(arm.model).gravity + arm.model.drives.coulomb
    for j, joint in enumerate(arm.description.independent):
        given = gains.kp[j] * _MOST_SAG[joint.unit]
        if not modes.position_only[j] and modes.max_kd[j] == 0 and given < needed[j]:
            enough = ceil(1.2 * arm.rate * sqrt(needed[j] / given))
            raise InputError(
                f"at {arm.rate:g} Hz the host cannot hold {joint.name} firmly enough to park it; "
                f"use a rate of about {enough}, or check its rotor_inertia"
            )


def refuse_beyond_reach(motion: Motion | None, arm: Arm, modes: Modes) -> None:
    """Refuses a motion that goes further past the servos' own range than it starts."""
    if modes.reach is None or motion is None or motion.duration == inf:
        return
    times = np.linspace(0, motion.duration, min(2 + int(20 * motion.duration), 5000))
    poses = np.array([motion.sample(t).q for t in times])
    past = np.maximum(np.maximum(modes.reach[0] - poses, poses - modes.reach[1]), 0.0)
    if len(furthest := np.argwhere((past == past.max(axis=0)) & (past > past[0] + 1e-6))):
        row, j = furthest[0]
        raise InputError(
            f"this motion takes {arm.joint_names[j]} to {poses[row, j]:.3f}, but its servo reaches only "
            f"{modes.reach[0, j]:.3f} to {modes.reach[1, j]:.3f}; narrow its `lower` and `upper` to that"
        )


def refuse_unfit(controller: Controller, arm: Arm, modes: Modes, state: State) -> None:
    """Refuses a controller that these servos cannot run, or not with their timeout off."""
    if modes.position_only.all():
        needs_torque = getattr(controller, "needs_torque", None)
        if needs_torque or (needs_torque is None and not _tried(controller, state)[KP].any()):
            raise no_torque_mode(controller, arm)
    elif not arm.watchdog:
        _refuse_loose(
            _tried(controller, state), f"the {identity(controller)[0]} controller", arm, modes, state
        )


def refuse_unfit_command(request: Array, arm: Arm, modes: Modes, state: Callable[[], State]) -> None:
    """As `refuse_unfit`, for a command (5, n) from the user's own loop."""
    if modes.position_only.all():
        if not request[KP].any():
            raise InputError(
                f"this Command has no kp, so it is a torque, but these {arm.drivers} servos are "
                "position-only: they have no torque mode. Give step a pose."
            )
    elif not arm.watchdog:
        _refuse_loose(request.copy(), "this Command", arm, modes, state())


def _refuse_loose(request: Array, what: str, arm: Arm, modes: Modes, state: State) -> None:
    request[KP], request[KD] = np.minimum(request[KP], modes.max_kp), np.minimum(request[KD], modes.max_kd)
    if (loose := unsafe_unattended(arm, state.q, request) & ~modes.position_only).any():
        raise InputError(
            f"bus.watchdog is 0, but under {what} no spring in the "
            f"motor would hold {arm.joint_names[int(np.argmax(loose))]} if the host died.\n"
            "Use impedance or position, with enough kp, or turn the watchdog on."
        )


def unsafe_unattended(arm: Arm, q: Array, command: Array) -> Mask:
    """The joints that would not come to rest near `q` if their drives kept `command` (5, n) for ever."""
    still = np.zeros(len(q))
    pull = command[TORQUE] + command[KD] * command[VELOCITY] - arm.model.expected_effort(q, still, still)
    reach = np.array([_MOST_SAG[joint.unit] for joint in arm.description.independent])
    needed = np.abs(pull) + _MODEL_ERROR * survey(arm.model).gravity
    return np.asarray((command[KP] * reach <= needed) | (command[KD] <= 0))


def _tried(controller: Controller, state: State) -> Array:
    """What it asks for (5, n) to stay where the arm is."""
    request, target = np.zeros((5, len(state.q))), Target.at_rest(state.q)
    controller.reset(state)
    fill_request(controller.update(state, target), target, request)
    return request


def no_torque_mode(controller: Controller, arm: Arm) -> InputError:
    return InputError(
        f"the {identity(controller)[0]} controller commands torque, but these {arm.drivers} "
        "servos are position-only: they have no torque mode.\n"
        "Use impedance, which cancels sag by shifting the goal, or position."
    )
