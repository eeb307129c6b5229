"""bench4 without its payload, on each family's servos, with the arm file that `init` writes."""

from functools import cache
from pathlib import Path

from armbridge.config.arm import Arm
from armbridge.config.load import arm_from_text, load_arm
from armbridge.hardware.registry import family
from armbridge.workflows.bringup.template import arm_file_text

_MOTORS = {"dynamixel": ["XM540-W270"], "feetech": ["STS3250"]}
_POSES = {"home": [0, -0.5, 2, 1], "raised": [0.3, -0.1, 1.6, 0.7]}


def on_servos(urdf: Path, driver: str, motors: list[str]) -> Arm:
    text = arm_file_text(load_arm(urdf), family(driver), motors, urdf.parent, calibrated=True)
    return arm_from_text(text, urdf.with_name(f"{driver}.toml"))


@cache
def servo_arm(driver: str) -> Arm:
    urdf = load_arm("bench4").urdf_path
    assert urdf is not None
    return on_servos(urdf, driver, _MOTORS.get(driver, [])).changed(poses=_POSES)
