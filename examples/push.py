"""A floating arm yields to a push, and a spring gives way by J^T F / kp."""

import numpy as np

from armbridge import Bridge, GravityCompensation, Impedance

FORCE, STIFFNESS = np.array([0.0, 1.0, -2.0]), 30.0

with Bridge("bench4", start="reach") as bridge:
    model, start = bridge.model, bridge.state.q
    bridge.world.push(FORCE, 2.0)
    held = bridge.run(Impedance(model, kp=STIFFNESS), 2.0)
    print("held, it gave way by", (held.q - start).round(4))
    print("J^T F / kp is       ", (FORCE @ model.jacobian(held.q)[:3] / STIFFNESS).round(4))

    bridge.run(Impedance(model), to="reach")
    bridge.world.push(FORCE, 0.05)
    print("floating, it moved by", (bridge.run(GravityCompensation(model), 0.5).q - start).round(4))
