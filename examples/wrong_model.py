"""The simulated arm is heavier, rougher, noisier and later than its model. An I term still finds the pose."""

import numpy as np

from armbridge import PID, Bridge, ComputedTorque, load_arm

joint = {"coulomb": 0.1, "position_noise": 2e-4, "encoder_step": 2 * np.pi / 4096}
plant = {"links": {"forearm": {"mass": 0.5}}, "joints": {"shoulder": joint, "elbow": joint}, "delay": 0.002}

with Bridge(load_arm("bench4", plant=plant)) as bridge:
    for controller in (ComputedTorque, PID):
        state = bridge.run(controller(bridge.model), 4.0, to="reach")
        print(controller.__name__, "is off by", (state.q - bridge.pose("reach")).round(4))
