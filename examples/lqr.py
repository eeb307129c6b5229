"""An LQR balances the arm upright, with no gravity compensation, and recovers from a push."""

import numpy as np
from scipy.linalg import solve_continuous_are

from armbridge import Bridge

with Bridge("bench4", start="up", trips=False) as bridge:
    A, B = bridge.model.linearize(bridge.pose("up"))
    Q, R = np.diag([100.0] * 4 + [1.0] * 4), np.eye(4)
    K = np.linalg.solve(R, B.T @ solve_continuous_are(A, B, Q, R))

    def lqr(state):
        return -K @ np.concatenate([state.q, state.qd])

    bridge.world.push([5, 0, 0], 0.2)
    print("pushed to", bridge.run(lqr, 0.2).q.round(3))
    print("back at  ", bridge.run(lqr, 3.0).q.round(3))
