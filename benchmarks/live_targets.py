"""A campaign: how a live target follows a sine, and a minute of leaps on every family's emulator."""

import numpy as np

from armbridge import Bridge, Impedance
from armbridge.clock import SteppedClock
from armbridge.config.arm import Arm
from armbridge.hardware.registry import DRIVERS
from armbridge.sim.emulated import SteppedEmulation
from armbridge_controllers.arrays import Array
from benchmarks.servo_arms import servo_arm

_AMPLITUDE, _OMEGA, _RATE = 0.3, np.pi, 30


def sine_response(bridge: Bridge, seconds: int) -> tuple[Array, Array]:
    """Each joint's share of the amplitude, and its lag in s, for 0.3 rad at 0.5 Hz sent at 30 Hz."""
    start = bridge.step(None, 0)
    states = [
        bridge.step(start.q + _AMPLITUDE * np.sin(_OMEGA * count / _RATE), 1 / _RATE)
        for count in range(seconds * _RATE)
    ][2 * _RATE :]
    phase = _OMEGA * (np.array([state.t for state in states]) - start.t)
    waves = np.column_stack([np.sin(phase), np.cos(phase)])
    sine, cosine = np.linalg.lstsq(waves, [state.q - start.q for state in states], rcond=None)[0]
    return np.hypot(sine, cosine) / _AMPLITUDE, -np.arctan2(cosine, sine) / _OMEGA


def leaps(bridge: Bridge, arm: Arm, seconds: float, seed: int) -> None:
    """Targets across half as much again as the whole range, at any time from a tick to 2 s apart."""
    random, end = np.random.default_rng(seed), bridge.state.t + seconds
    middle, span = (arm.limits.upper + arm.limits.lower) / 2, arm.limits.upper - arm.limits.lower
    while bridge.state.t < end:
        target = middle + span * random.uniform(-0.75, 0.75, len(span))
        bridge.step(target, random.choice([1 / arm.rate, 0.03, 0.1, 0.5, 1.0, 2.0]))


class _Judge(SteppedClock):
    """Keeps how near the true arm has come to its limits."""

    def __init__(self, arm: Arm) -> None:
        super().__init__()
        self._limits, self.backend = arm.limits, SteppedEmulation(arm, self, arm.home)
        self.room, self.speed = np.inf, 0.0

    def sleep_until(self, deadline: float) -> None:
        super().sleep_until(deadline)
        if backend := getattr(self, "backend", None):
            q, qd, limits = backend.plant.q, backend.plant.qd, self._limits
            self.room = min(self.room, (q - limits.lower).min(), (limits.upper - q).min())
            self.speed = max(self.speed, (np.abs(qd) / limits.velocity).max())


def main() -> int:
    with Bridge("bench4", start="reach") as bridge:
        amplitude, lag = sine_response(bridge, 10)
    print(f"sine: {amplitude.min():.1%} of the amplitude or more, at most {lag.max():.3f} s late")
    failed = False
    for driver in DRIVERS:
        judge = _Judge(arm := servo_arm(driver))
        with Bridge(arm, judge.backend, clock=judge) as bridge:
            bridge.run(Impedance(arm.model), to="raised")
            leaps(bridge, arm, 60, seed=0)
        print(f"{driver}: {judge.room:.4f} rad or more from a limit, up to {judge.speed:.2f} of its speed")
        failed |= judge.room < 0 or judge.speed > 1
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
