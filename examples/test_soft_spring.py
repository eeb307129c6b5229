"""Testing a controller under pytest. To test a real arm, give "hardware" and a port, and no clock."""

import pytest
from soft_spring import SoftSpring

from armbridge import Bridge


@pytest.mark.parametrize(("backend", "tolerance"), [("sim", 0.01), ("emulated", 0.03)])
def test_the_arm_arrives(backend, tolerance):
    with Bridge("bench4", backend, clock="stepped") as bridge:
        state = bridge.run(SoftSpring(bridge.model), seconds=3, to="reach")
    assert state.q == pytest.approx(bridge.pose("reach"), abs=tolerance)
