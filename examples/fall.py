"""With no torque and no trips, the arm falls as its model says."""

import numpy as np

from armbridge import Bridge

with Bridge("bench4", start="level", trips=False) as bridge:
    limp = np.zeros(4)
    print("the model's acceleration:", bridge.model.forward_dynamics(bridge.state.q, limp, limp).round(1))
    state = bridge.run(lambda state: limp, 0.022)
    print("the arm's:               ", (state.qd / state.t).round(1))
