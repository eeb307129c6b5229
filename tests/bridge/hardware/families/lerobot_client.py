"""Uses an SO-101 through LeRobot's own client, in LeRobot's own Python, and prints what it saw as JSON.

python lerobot_client.py PORT CALIBRATION_FOLDER
"""

import json
import sys
import time
from pathlib import Path

from lerobot.motors.motors_bus import SerialMotorsBus
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

REGISTERS = (
    "Torque_Limit P_Coefficient D_Coefficient Acceleration Maximum_Acceleration Goal_Velocity Goal_Time Lock "
    "Operating_Mode Max_Torque_Limit Overload_Torque Homing_Offset Min_Position_Limit Max_Position_Limit"
)


def registers(bus):
    return {name: bus.sync_read(name, normalize=False) for name in REGISTERS.split()}


def reach(robot, goal):
    """Degrees, but for the gripper, which goes from 0 to 100."""
    deadline = time.monotonic() + 20
    while True:
        robot.send_action(goal)
        time.sleep(0.03)
        seen = robot.get_observation()
        if max(abs(seen[key] - value) for key, value in goal.items()) < 2.5 or time.monotonic() > deadline:
            return seen


def main(port, folder):
    SerialMotorsBus.default_timeout = 2000  # ms; a loaded machine can miss its 50
    robot = SO101Follower(SO101FollowerConfig(port=port, id="arm", calibration_dir=Path(folder)))
    robot.bus.connect()
    report = {"found": registers(robot.bus), "was_calibrated": robot.is_calibrated}
    if not robot.is_calibrated:
        robot.bus.disable_torque()
        robot.bus.write_calibration(robot.calibration)
    robot.bus.disconnect(False)

    robot.connect()
    rest = robot.get_observation()
    report["reached"] = reach(robot, rest | {"shoulder_pan.pos": 20.0, "gripper.pos": 70.0})
    reach(robot, rest)
    time.sleep(0.5)
    robot.disconnect()

    robot.bus.connect()
    report["left"] = registers(robot.bus)
    robot.bus.disconnect(False)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
