"""A controller of your own, for `--controller examples/soft_spring.py:SoftSpring`."""

from armbridge import Command


class SoftSpring:
    """Cancels gravity, and pulls each joint to its target with a spring that a hand can push aside."""

    follows_target = True

    def __init__(self, model, frequency=15.0):
        self.model, self.frequency = model, frequency

    def reset(self, state):
        inertia = self.model.mass_matrix(state.q).diagonal()
        self.kp, self.kd = inertia * self.frequency**2, 2 * inertia * self.frequency

    def update(self, state, target):
        return Command(torque=self.model.gravity_torques(state.q), kp=self.kp, kd=self.kd)
