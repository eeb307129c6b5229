"""bench4 without its payload, on each family's servos, with the arm file that `init` writes."""

from armbridge.config.arm import Arm
from armbridge.plugin.bench import bench_arm, on_servos

__all__ = ["MOTORS", "on_servos", "servo_arm"]

MOTORS = {"dynamixel": "XM540-W270", "feetech": "STS3250"}


def servo_arm(driver: str) -> Arm:
    return bench_arm(driver, MOTORS.get(driver))
