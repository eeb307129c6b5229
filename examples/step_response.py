"""A plain function as the controller, and a step that the guard would otherwise soften."""

import numpy as np

from armbridge import Bridge

KP, KD = np.array([20, 40, 20, 5]), np.array([2, 1.5, 1.5, 0.3])

with Bridge("bench4", start="up", trips=False) as bridge:
    goal, shoulder = np.array([0, 1.0, 0, 0]), []

    def pd(state):
        shoulder.append(state.q[1])
        return bridge.model.gravity_torques(state.q) + KP * (goal - state.q) - KD * state.qd

    bridge.run(pd, 3.0)
print(f"overshoot {max(shoulder) - 1:.0%}, and {shoulder[-1]:.3f} rad in the end")
