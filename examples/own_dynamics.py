"""The kick test, on forward dynamics that leave out the Coriolis terms. kick.html draws them in yellow."""

import numpy as np

from armbridge import Bridge, kick_test, load_model

model = load_model("bench4")


def forward_dynamics(q, qd, tau):
    return np.linalg.solve(model.mass_matrix(q), tau - model.gravity_torques(q))


with Bridge("bench4", start="folded") as bridge:
    result = kick_test(bridge, forward_dynamics, report="kick.html", overwrite=True)
print("moved by", np.degrees(result.moved).round(1), "deg; missed by", np.degrees(result.error).round(2))
