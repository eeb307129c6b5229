"""What keeps a gripper's grip when the arm changes hands. The bound on its force is among the guard's limits.

A gripper squeezes because its target lies inside what it holds. So the next motion must start from that
target and not from where the fingers are, and it must go on being driven while the arm floats.
"""

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import grip_efforts
from armbridge.logs.ticks import KD, KP, POSITION, TORQUE, VELOCITY
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import Gains

_GRIPPING = 0.1  # of the bound on its force, beyond its friction


class Grippers:
    """`mask` (n,) marks them."""

    def __init__(self, arm: Arm, gains: Gains, position_only: Mask) -> None:
        self.mask = np.array([joint.gripper for joint in arm.joints])
        self._gains, self._own_loop, drives = gains, position_only, arm.model.drives
        self._least = _GRIPPING * grip_efforts(arm.limits, arm.joints) + drives.coulomb + drives.joint_coulomb
        self._driven, self._floating = np.zeros_like(self.mask), object()

    def gripping(self, torque: Array) -> Mask:
        """Which of them squeeze something with this `torque` (n,)."""
        return np.asarray(np.abs(torque) > self._least)

    def while_floating(self, segment: object, target: Array, torque: Array, request: Array) -> Array:
        """`request` (5, n), with a spring for each that gripped as `segment` began, or whose target moved.

        The others float, as the trigger of a leader arm must.
        """
        if segment is not self._floating:
            self._floating, self._driven = segment, self.gripping(torque)
        self._driven = self._driven | (self.mask & (target[1] != 0))
        if not (sprung := self._driven & (request[KP] == 0)).any():
            return request
        request = request.copy()
        request[POSITION, sprung], request[VELOCITY, sprung] = target[:2, sprung]
        request[KP, sprung], request[KD, sprung] = self._gains.kp[sprung], self._gains.kd[sprung]
        return request

    def anchor(self, measured: Array, target: Array, request: Array) -> Array:
        """The pose `measured`, but with each gripper where `request` pulls it to.

        That is its spring's position, or its `target` if a plain torque squeezes towards that.
        """
        torque = request[TORQUE]
        squeezing = self.mask & self.gripping(torque) & (torque * (target - measured) > 0)
        pulled = self.mask & ((request[KP] > 0) | self._own_loop) & np.isfinite(request[POSITION])
        return np.where(pulled, request[POSITION], np.where(squeezing, target, measured))
