"""`--robot.type=armbridge`: LeRobot's actions become live targets, behind our guard and in our log."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.cameras import CameraConfig, make_cameras_from_configs
from lerobot.robots import Robot, RobotConfig
from lerobot.utils.decorators import check_if_already_connected, check_if_not_connected

from armbridge import Bridge, InputError, load_arm
from armbridge.logs.foreign.lerobot.ours import ROBOT_TYPE, units_of


@RobotConfig.register_subclass(ROBOT_TYPE)
@dataclass(kw_only=True)
class ArmbridgeConfig(RobotConfig):
    # An arm file, a URDF or a built-in arm.
    arm: str
    # hardware, emulated or sim.
    backend: str = "hardware"
    # Default: the arm file's.
    port: str | None = None
    # A pose that the arm goes to slowly as it connects.
    start: str | None = None
    # A folder, which gets a log for each connection.
    logs: Path | None = None
    cameras: dict[str, CameraConfig] = field(default_factory=dict)


class Armbridge(Robot):
    """Joints are in degrees or mm, and a gripper is 0 to 100. `bridge` is open while connected."""

    config_class = ArmbridgeConfig
    name = ROBOT_TYPE
    supports_position_hold = True

    def __init__(self, config: ArmbridgeConfig) -> None:
        self.bridge: Bridge | None = None
        super().__init__(config)
        self.config, self._arm = config, load_arm(config.arm)
        self._keys = [f"{name}.pos" for name in self._arm.joint_names]
        self._gains, self._offsets = units_of(self._arm)
        self.cameras = make_cameras_from_configs(config.cameras)

    @property
    def observation_features(self) -> dict[str, Any]:
        pictures = {name: (each.height, each.width, 3) for name, each in self.config.cameras.items()}
        return self.action_features | pictures

    @property
    def action_features(self) -> dict[str, Any]:
        return dict.fromkeys(self._keys, float)

    @property
    def is_connected(self) -> bool:
        return self.bridge is not None

    @property
    def is_calibrated(self) -> bool:
        return self.config.backend != "hardware" or all(joint.calibrated for joint in self._arm.joints)

    @check_if_already_connected
    def connect(self, calibrate: bool = True) -> None:
        """Powers the arm, which then holds until it is sent an action."""
        config = self.config
        log = config.logs and config.logs / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.mcap"
        self.bridge = Bridge(
            self._arm, config.backend, port=config.port, start=config.start, log=log, clock="real"
        )
        try:
            for camera in self.cameras.values():
                camera.connect()
            self.bridge.step()
        except BaseException:
            self.disconnect()
            raise

    def calibrate(self) -> None:
        if not self.is_calibrated:
            raise InputError(
                f"the calibration is the arm file's; run `armbridge calibrate {self.config.arm}`"
            )

    def configure(self) -> None:
        """The arm file has every setting, and they are made on connecting."""

    @check_if_not_connected
    def get_observation(self) -> dict[str, Any]:
        values = (self.bridge.step(None, 0).q - self._offsets) / self._gains
        pictures = {name: camera.async_read() for name, camera in self.cameras.items()}
        return dict(zip(self._keys, values.tolist(), strict=True)) | pictures

    @check_if_not_connected
    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        """It does not wait. Joints not named keep their target. Returns the action, within limits."""
        if unknown := [key for key in action if key not in self._keys]:
            raise InputError(f"this arm has no {', '.join(unknown)}; its actions are {', '.join(self._keys)}")
        q = self._gains * [float(action.get(key, 0.0)) for key in self._keys] + self._offsets
        named = [j for j, key in enumerate(self._keys) if key in action]
        self.bridge.step({self._arm.joint_names[j]: float(q[j]) for j in named}, 0)
        sent = (np.clip(q, self._arm.limits.lower, self._arm.limits.upper) - self._offsets) / self._gains
        return {self._keys[j]: float(sent[j]) for j in named}

    @check_if_not_connected
    def disconnect(self) -> None:
        """Runs the arm file's stop policy."""
        bridge, self.bridge = self.bridge, None
        try:
            bridge.close()
        finally:
            for camera in self.cameras.values():
                if camera.is_connected:
                    camera.disconnect()
