"""The hold test, on gravity torques worked out by hand for bench4."""

import numpy as np

from armbridge import Bridge, hold_test

# From the shoulder outwards: each body's length, its mass, and its first moment about its joint.
LENGTHS = np.array([0.30, 0.25, 0.0])
MASSES = np.array([0.6032, 0.3560, 0.1519 + 0.3])
MOMENTS = np.array([0.6032 * 0.0968, 0.3560 * 0.0791, 0.1519 * 0.0295 + 0.3 * 0.06])


def gravity_torques(q):
    beyond = MASSES[::-1].cumsum()[::-1] - MASSES
    each = -9.81 * (MOMENTS + beyond * LENGTHS) * np.sin(np.cumsum(q[1:]))
    return [0.0, *each[::-1].cumsum()[::-1]]


if __name__ == "__main__":
    with Bridge("bench4") as bridge:
        for pose in ("level", "reach", "side"):
            result = hold_test(bridge, pose, gravity_torques)
            print(f"{pose}: drifts by {np.degrees(result.drift.max()):.3f} deg")
            print("  yours:", result.model_torque.round(3), " a PID's:", result.pid_torque.round(3))
