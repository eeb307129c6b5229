"""What these servos cannot do is refused before anything is powered."""

from math import ceil, inf, sqrt

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.schema import StopPolicy
from armbridge.hardware.backend import Modes
from armbridge.logs.ticks import KP
from armbridge.runtime.controllers import identity
from armbridge.runtime.requests import fill_request
from armbridge_controllers.control.gains import Gains
from armbridge_controllers.control.signals import Controller, State, Target
from armbridge_controllers.control.survey import survey
from armbridge_controllers.trajectories.base import Motion
from armbridge_urdf.errors import InputError

_TICKS_PER_WATCHDOG = 4
# The bridge must be able to park an arm whose model is this wrong, within this distance.
_MODEL_ERROR = 0.15
_MOST_SAG = {"rad": 0.5, "m": 0.1}


def refuse_impossible(policy: StopPolicy, modes: Modes, driver: str) -> None:
    if policy == "hold" and "hold" not in modes.unaided:
        raise InputError(
            f'stop.policy = "hold", but these {driver} servos cannot hold without the host; use "park"'
        )
    if policy == "damp" and "damp" not in modes.unaided and modes.position_only.any():
        raise InputError(f'stop.policy = "damp", but position-only {driver} servos cannot damp; use "park"')


def refuse_slow(arm: Arm, modes: Modes, gains: Gains) -> None:
    """Refuses a rate too low to feed the watchdog, or for the host to hold a joint with `gains`."""
    if arm.rate < (least := _TICKS_PER_WATCHDOG / arm.file.bus.watchdog):
        raise InputError(
            f"at {arm.rate:g} Hz the servos' watchdog of {arm.file.bus.watchdog:g} s would run out; "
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
    """Refuses a pure torque controller if no joint can take a torque. One that does not say is tried."""
    if not modes.position_only.all():
        return
    needs_torque = getattr(controller, "needs_torque", None)
    if needs_torque is None:
        request, target = np.zeros((5, arm.model.n)), Target.at_rest(state.q)
        controller.reset(state)
        fill_request(controller.update(state, target), target, request)
        needs_torque = not request[KP].any()
    if needs_torque:
        raise no_torque_mode(controller, arm)


def no_torque_mode(controller: Controller, arm: Arm) -> InputError:
    return InputError(
        f"the {identity(controller)[0]} controller commands torque, but these {arm.file.bus.driver} "
        "servos are position-only: they have no torque mode.\n"
        "Use impedance, which cancels sag by shifting the goal, or position."
    )
