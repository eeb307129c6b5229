"""The backlash test: a shake for play behind the encoder, and passes for the dead zone of a servo's loop."""

from dataclasses import dataclass
from math import isfinite, nan, sqrt

import numpy as np

from armbridge.workflows.measure.bench import Bench, Setup, Trace, opened
from armbridge.workflows.measure.friction import Passes, run_passes, servo_losses
from armbridge.workflows.measure.result import Measurement, Plot
from armbridge.workflows.reports.charts import Series
from armbridge_controllers.measurement.backlash import Shake, fit_gap
from armbridge_controllers.measurement.friction import line_through, opposing
from armbridge_controllers.measurement.signals import QUIET, SHAKE_FADE
from armbridge_controllers.words import figure

_AMPLITUDE = 0.1  # rad
_ROOM = 1.5  # amplitudes, since a link that rattles goes further than its motor
_SHARES = 1.0, 0.5  # of the amplitude
_CYCLES = 12
_SPEED_SHARE, _EFFORT_SHARE = 0.6, 0.5
_TOO_HEAVY = 0.5  # of the torque that shakes the link: a weight above this keeps the gears on one flank
_GAUGE = "A dial gauge on the link can tell."


@dataclass(frozen=True, eq=False)
class _Shaken:
    amplitude: float
    frequency: float
    trace: Trace

    def mean_cycle(self) -> Shake:
        trace = self.trace
        cycles = (trace["t"] - trace["t"][0] - QUIET) * self.frequency / (2 * np.pi) - SHAKE_FADE
        rows, torque = (cycles > 1) & (cycles < _CYCLES), trace.torque
        signals = trace.t, trace.ticks["q"], trace["command"] if torque is None else torque
        return Shake(trace.arm.model, trace.joint, self.frequency, *(each[rows] for each in signals))


def measure_backlash(setup: Setup) -> Measurement:
    shakes: list[_Shaken] = []
    with opened(setup) as bench:
        feels = not setup.is_servo or bench.measures_effort
        travel = bench.place(_ROOM * setup.sized(_AMPLITUDE), balanced=True)
        if feels:
            shakes = _shaken(bench, travel / _ROOM)
        passes = run_passes(bench, travel) if setup.is_servo else None
    result = Measurement(setup, "backlash", bench.probe.pose, travel if passes else travel / _ROOM)
    result.add("backlash", nan, setup.unit, "")
    parts = [] if passes is None else [_dead_zone(result, passes)]
    if shakes:
        parts.append(_behind_encoder(result, shakes))
    elif feels:
        parts.append(nan)
        result.notes.append(
            f"Wherever it can go from this pose, {setup.name} carries a weight that keeps its gears on one "
            "flank, so play behind the encoder cannot show. Try a --start in which its link can balance."
        )
    else:
        parts.append(nan)
        result.notes.append(
            "This servo measures no torque, so play behind its encoder cannot show. Where the encoder is on "
            f"the output shaft, that is only the horn's and the bracket's. {_GAUGE}"
        )
    result.add("behind_encoder", parts[-1], setup.unit, "play between the encoder and the link")
    result.add(
        "backlash",
        nan if np.isnan(parts).all() else np.nansum(parts),
        setup.unit,
        "all the play that could be measured",
    )
    return result


def _shaken(bench: Bench, amplitude: float) -> list[_Shaken]:
    """Nothing, if the link's weight is more than a shake could lift off the gears."""
    model, limits, j, pose = bench.arm.model, bench.arm.limits, bench.setup.joint, bench.probe.pose
    inertia, weight = model.mass_matrix(pose)[j, j], abs(model.gravity_torques(pose)[j])
    acceleration = min(limits.acceleration[j], _EFFORT_SHARE * (limits.effort[j] - weight) / inertia)
    if weight > _TOO_HEAVY * (inertia - model.drives.rotor_inertia[j]) * acceleration + 1e-9:
        return []
    shakes = []
    for size in (share * amplitude for share in _SHARES):
        frequency = min(sqrt(acceleration / size), _SPEED_SHARE * limits.velocity[j] / size)
        shakes.append(_Shaken(size, frequency, bench.follow(bench.probe.shake(size, frequency, _CYCLES))))
    return shakes


def _behind_encoder(result: Measurement, shakes: list[_Shaken]) -> float:
    setup, cycles = result.setup, [each.mean_cycle() for each in shakes]
    gap = fit_gap(cycles)
    for k, (shake, cycle) in enumerate(zip(shakes, cycles, strict=True)):
        lines = [
            Series("measured", cycle.t, gap.measured[k]),
            Series("with no play", cycle.t, gap.rigid[k], "grey", dashed=True),
        ]
        lines += [Series("with play", cycle.t, gap.fitted[k], "yellow")] * gap.is_clear
        result.plots.append(
            Plot(f"Effort in a shake of {figure(shake.amplitude)} {setup.unit}", lines, setup.effort_unit)
        )
    if gap.is_clear:
        result.notes.append("The encoder cannot see the play behind it, so no key or gain takes it out.")
        return gap.width
    result.notes.append(
        "The shakes showed no play behind the encoder. There is none, or the link is too light, or too tight "
        f"in its bearings, for its knock to be felt at the motor. {_GAUGE}"
    )
    return nan


def _dead_zone(result: Measurement, passes: Passes) -> float:
    setup, trace = result.setup, passes.trace
    trailing, found = opposing(passes.means(trace.pull)), servo_losses(setup, passes).play
    play = max(found, 0.0) if found is not None and isfinite(found) else nan
    result.add("servo_play", play, setup.unit, "the dead zone of the servo's loop, gears included")
    lost = 2 * line_through(passes.speeds, trailing)[0]
    result.add(
        "lost_motion", lost, setup.unit, "how far the goal reverses before the joint: play and friction"
    )
    result.curve = {"speed": passes.speeds, "trailing": trailing}
    lines = [Series("measured", trace.t - trace.t[0], trace.pull)]
    result.plots.append(Plot("The setpoint minus the position, in steady passes", lines, setup.unit))
    if isfinite(play):
        result.suggest(servo_play=round(play, 4))
    elif found is None:
        result.notes.append(
            "To tell a dead zone from friction, the servo must be run at two P gains. That takes a Feetech "
            'or Dynamixel servo, and a stop.policy other than "hold".'
        )
    else:
        result.notes.append(
            "The servo never crossed its dead zone: a weight keeps it to one side, or the joint is stuck. "
            "Try a --start in which its link can balance."
        )
    return play
