"""The step and chirp tests: how the joint follows its target under `impedance`, and the gains that follow."""

from dataclasses import astuple, dataclass, replace
from math import inf, isfinite, nan, sqrt

import numpy as np

from armbridge.config.limits import effort_rates
from armbridge.hardware.loops import gain_ratio, motor_model, supply_ratio
from armbridge.workflows.measure.bench import Bench, Setup, Trace, opened, servo_loop
from armbridge.workflows.measure.result import Measurement, Plot
from armbridge.workflows.reports.charts import Series
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.gains import MOST_DAMPING_PER_TICK
from armbridge_controllers.measurement.response import (
    SETTLED,
    Loop,
    bandwidth_of,
    fit_loop,
    frequency_response,
    step_response,
)
from armbridge_controllers.measurement.signals import QUIET
from armbridge_controllers.trajectories.glide import Hold
from armbridge_controllers.words import figure
from armbridge_urdf.errors import InputError

_AMPLITUDE = 0.1  # rad
_OVERSHOOT_ROOM = 2.0  # an undamped joint goes twice as far as its step
_EFFORT_SHARE, _SPEED_SHARE = 0.5, 0.7  # of what is left under the limits, so that the guard need not act
_DWELL = 1.0, 6.0  # s after a step, at least and at most
_CHIRP_SPAN = 1 / 8, 3.0  # of the bandwidth that a step gives
_TICKS_PER_CYCLE = 6
_CHIRP_SECONDS = 10.0, 60.0
_GOOD_FIT = 0.15
_WANTED_RATIO, _GOOD_RATIOS = 0.8, (0.6, 1.3)
_MOST_OVERSHOOT = 0.1
_LEAST_SWING = 0.3  # of a chirp: a joint that goes less far is stuck
_NOTABLE = 0.15  # of a key's value
_ALTERED = 0.1  # of the amplitude: the guard has changed the test if it moved the target by as much
_STUCK = "The joint hardly moved. Friction or an obstacle holds it; try a larger --amplitude or gain."


@dataclass(frozen=True)
class Spring:
    """The loop as it was asked for, with the model's inertia and the effort to spare."""

    kp: float
    kd: float
    inertia: float
    spare: float
    expected: Loop


def measure_step(setup: Setup) -> Measurement:
    with opened(setup) as bench:
        spring, size, trace = _stepped(bench)
    result = Measurement(setup, "step", bench.probe.pose, size)
    t, q, target, sent_at = trace.t, trace["q"], trace["target_q"], trace["sent_at"]
    edges = np.flatnonzero(np.abs(np.diff(target)) > size / 2) + 1
    quiet = q[edges[0] // 2 : edges[0]]
    count = np.diff(np.unique(q)).min(initial=size)
    steps = []
    for first, last in zip(edges, [*edges[1:], len(t)], strict=True):
        before = float(q[first - 3 : first].mean())
        since, moved = t[first:last] - sent_at[first], q[first:last] - before
        steps.append(step_response(since, moved, target[first] - before, max(1.5 * count, 4 * quiet.std())))
        if len(steps) == 1:
            shown = since <= (3 * steps[0].settling if isfinite(steps[0].settling) else inf)
            aim = Series("target", since[shown], (target[first:last] - before)[shown], "grey", dashed=True)
            result.plots.append(
                Plot("The first step", [Series("measured", since[shown], moved[shown]), aim], setup.unit)
            )
    rise, overshoot, settling, error = np.array([astuple(each) for each in steps]).T
    result.add("rise", rise.mean(), "s", "from 10 % to 90 % of the way")
    result.add(
        "overshoot", 100 * overshoot.mean(), "%", "past the target, or the final position if that falls short"
    )
    result.add("settling", settling.mean(), "s", f"to stay within {100 * SETTLED:g} % of the final position")
    result.add("steady_error", np.abs(error).mean(), setup.unit, "the steady-state error")
    result.curve = {"t": t - t[0], "target": target, "q": q}
    if np.isnan(rise).any():
        result.notes.append(_STUCK)
    elif np.isnan(settling).any():
        result.notes.append("It had not settled when the next step came: it rings, creeps or hunts.")
    _show_whole(result, trace, tolerated=rise.mean())
    if not setup.is_servo:
        _explain(result, spring, trace, stuck=bool(np.isnan(rise).any()))
        return result
    if (passed := overshoot.mean()) > _MOST_OVERSHOOT:
        _suggest_p_gain(result, float(-np.log(min(passed, 0.99)) / np.hypot(np.pi, np.log(passed))))
    result.notes.append("A servo's own ramp shapes its steps. `--test chirp` shows the loop behind that.")
    return result


def measure_chirp(setup: Setup) -> Measurement:
    """A small step comes first, to learn which frequencies matter and how large each may be."""
    with opened(setup) as bench:
        spring, _, trace = _stepped(bench, share=0.5)
        loop, largest = _fitted(setup, spring.expected, trace), bench.travel / _OVERSHOOT_ROOM
        loop = loop if loop.misfit < 2 * _GOOD_FIT else spring.expected
        highest = min(_CHIRP_SPAN[1] * loop.bandwidth, 2 * np.pi * setup.arm.rate / _TICKS_PER_CYCLE)
        lowest = highest * _CHIRP_SPAN[0] / _CHIRP_SPAN[1]
        seconds = float(np.clip(max(30 / lowest, 40 / (loop.ratio * loop.natural)), *_CHIRP_SECONDS))
        motion = bench.probe.chirp(
            lowest, highest, seconds, lambda w: _largest_amplitude(setup, spring, loop, w, largest)
        )
        trace = bench.follow(motion)
    t, q, target = trace.t, trace["q"], trace["target_q"]
    frequency, response = frequency_response(trace["sent_at"], target, t, q, 1.3 * lowest, 0.9 * highest)
    result = Measurement(setup, "chirp", bench.probe.pose, float(np.ptp(target)) / 2)
    hertz, gain = frequency / (2 * np.pi), 20 * np.log10(np.maximum(np.abs(response), 1e-6))
    phase, bandwidth = np.degrees(np.unwrap(np.angle(response))), bandwidth_of(frequency, response)
    result.add("bandwidth", bandwidth / (2 * np.pi), "Hz", "where the gain falls through -3 dB")
    result.add("peak", gain.max(), "dB", "the greatest gain")
    result.curve = {"frequency": hertz, "gain": gain, "phase": phase}
    stuck = bool(np.ptp(q) < _LEAST_SWING * np.ptp(target))
    if stuck:
        result.notes.append(_STUCK)
    elif not isfinite(bandwidth):
        result.notes.append(
            f"The gain does not fall through -3 dB between {figure(hertz[0])} and {figure(hertz[-1])} Hz."
        )
    _show_whole(result, trace, tolerated=0.1 * seconds)
    linear = _explain(result, replace(spring, expected=loop), trace, stuck=stuck).response(frequency)
    for title, unit, measured, fitted in (
        ("Phase", "degrees", phase, np.degrees(np.unwrap(np.angle(linear)))),
        ("Gain", "dB", gain, 20 * np.log10(np.abs(linear))),
    ):
        lines = [
            Series("measured", hertz, measured),
            Series("fitted, without friction", hertz, fitted, "yellow"),
        ]
        result.plots.insert(0, Plot(title, lines[: 2 - stuck], unit, "frequency (Hz)"))
    return result


def _stepped(bench: Bench, share: float = 1.0) -> tuple[Spring, float, Trace]:
    """Four steps of this `share` of the size that the guard should leave alone."""
    setup, j = bench.setup, bench.setup.joint
    size = bench.place(_OVERSHOOT_ROOM * setup.sized(_AMPLITUDE)) / _OVERSHOOT_ROOM
    spring = _spring(bench, bench.follow(Hold(bench.probe.pose), seconds=QUIET))
    loop = spring.expected
    if setup.amplitude is None:
        fastest = loop.natural / (1 + 1.7 * loop.ratio)  # its peak speed in a step of 1, or a little more
        size = min(
            size,
            _EFFORT_SHARE * spring.spare / spring.kp,
            _SPEED_SHARE * bench.arm.limits.velocity[j] / fastest,
        )
    decay = loop.natural * min(loop.ratio, 1 / (2 * loop.ratio))
    return (
        spring,
        share * size,
        bench.follow(bench.probe.steps(share * size, float(np.clip(8 / decay, *_DWELL)))),
    )


def _spring(bench: Bench, held: Trace) -> Spring:
    setup, model, j, pose = bench.setup, bench.arm.model, bench.setup.joint, bench.probe.pose
    kp, kd = (float(held[f"{'sent' if setup.is_servo else 'request'}_{gain}"][-1]) for gain in ("kp", "kd"))
    if not kp > 0:
        raise InputError(
            f"{setup.name} has kp = 0, so it follows no target; set one with --set {setup.name}.kp="
        )
    own = servo_loop(setup.arm, j) if setup.is_servo else {}
    inertia, derivative = float(model.mass_matrix(pose)[j, j]), own.get("derivative", 0.0)
    ratio = max((kd + derivative + model.drives.viscous[j]) / (2 * sqrt(kp * inertia)), 0.05)
    ramp = {key: own[key] for key in ("play", "speed", "acceleration") if key in own}
    spare = bench.arm.limits.effort[j] - abs(model.gravity_torques(pose)[j])
    return Spring(kp, kd, inertia, spare, Loop(sqrt(kp / inertia), ratio, lead=derivative / kp, **ramp))


def _largest_amplitude(setup: Setup, spring: Spring, loop: Loop, frequency: Array, largest: float) -> Array:
    """The greatest amplitude at each frequency that keeps the joint, and a servo's ramp, in bounds."""
    response, j, limits = loop.response(frequency), setup.joint, setup.arm.limits
    swing = np.maximum(np.abs(response), 1.0 if setup.is_servo else 0.0)
    torque = np.abs(spring.kp * (1 - response) - 1j * frequency * spring.kd * response)
    rate = effort_rates(limits, setup.arm.joints)[j]
    bounds = [
        largest / np.maximum(swing / 1.5, 1.0),
        _SPEED_SHARE * min(limits.velocity[j], loop.speed) / (frequency * swing),
        min(_SPEED_SHARE * spring.expected.acceleration, setup.arm.joints[j].acceleration or inf)
        / frequency**2,
        _EFFORT_SHARE * np.minimum(spring.spare, rate / frequency) / torque,
    ]
    return np.asarray(np.min(bounds, axis=0))


def _spring_end(setup: Setup, trace: Trace) -> Array:
    """The target as the guard left it: where the spring pulled to, apart from the model's own torque."""
    if setup.is_servo:
        return np.asarray(trace["sent_position"] - trace["request_torque"] / trace["sent_kp"])
    return np.asarray(trace["target_q"] + (trace["command"] - trace["request"]) / trace["request_kp"])


def _fitted(setup: Setup, guess: Loop, trace: Trace) -> Loop:
    rows = slice(int(np.searchsorted(trace.t, trace.t[0] + QUIET / 2)), None)
    return fit_loop(
        guess, trace["sent_at"][rows], _spring_end(setup, trace)[rows], trace.t[rows], trace["q"][rows]
    )


def _show_whole(result: Measurement, trace: Trace, tolerated: float) -> None:
    """Adds plots of the test, and a note if the guard altered it for more than `tolerated` seconds."""
    setup, t = result.setup, trace.t - trace.t[0]
    lines = [Series("measured", t, trace["q"]), Series("target", t, trace["target_q"], "grey", dashed=True)]
    result.plots.append(Plot("The whole test", lines, setup.unit))
    if (torque := trace.torque) is not None:
        result.plots.append(Plot("Effort", [Series("measured", t, torque)], setup.effort_unit))
    altered = np.abs(_spring_end(setup, trace) - trace["target_q"]) > _ALTERED * result.amplitude
    if (seconds := altered.sum() / setup.arm.rate) > tolerated:
        result.notes.append(
            f"The guard's limits on effort and speed held the target back for {figure(seconds)} s in all. "
            "That is part of what was measured; a smaller --amplitude avoids it."
        )


def _explain(result: Measurement, spring: Spring, trace: Trace, *, stuck: bool) -> Loop:
    """Adds the loop that fits the motion, and the keys that follow from it."""
    setup = result.setup
    loop = _fitted(setup, spring.expected, trace)
    fits = loop.misfit < _GOOD_FIT and not stuck
    known, delay = 1.0 if fits else nan, max(float(loop.delay), 0.0)
    result.add(
        "linear_bandwidth", known * loop.bandwidth / (2 * np.pi), "Hz", "of the fitted loop, without friction"
    )
    result.add("natural_frequency", known * loop.natural / (2 * np.pi), "Hz", "of the fitted loop")
    result.add("damping_ratio", known * loop.ratio, "", "of the fitted loop; 1 is critical")
    result.add("delay", known * delay, "s", "from sending a target to its effect")
    result.add("misfit", 100 * loop.misfit, "%", "the part of the motion that the fit does not explain")
    if fits:
        if setup.is_servo:
            _suggest_servo(result, spring, loop)
        else:
            _suggest_gains(result, spring, loop, trace)
        if result.test == "chirp" and abs(delay - setup.arm.file.delay) > max(0.001, 0.25 / setup.arm.rate):
            result.keys = {"delay": round(delay, 4), **result.keys}
    elif not stuck:
        result.notes.append(
            "A mass on a spring with friction does not explain this motion, so no loop or gain is given. "
            "Look for backlash, flex, a neighbour that swings with it, or a contact."
        )
    return loop


def _suggest_gains(result: Measurement, spring: Spring, loop: Loop, trace: Trace) -> None:
    """The damping for the wanted ratio. If the host closes the loop and cannot give it, kp is lowered."""
    inertia, kp = spring.kp / loop.natural**2, spring.kp
    own = 2 * loop.ratio * loop.natural * inertia - spring.kd
    kd = max(2 * _WANTED_RATIO * loop.natural * inertia - own, 0.0)
    tick = max(1 / result.setup.arm.rate, loop.delay / 2)
    if trace["sent_kd"].max() < spring.kd / 2 and kd > (most := MOST_DAMPING_PER_TICK * inertia / tick):
        kd, kp = most, min(kp, (max(most + own, most / 2) / (2 * _WANTED_RATIO)) ** 2 / inertia)
    result.suggest(kp=kp, kd=kd)
    result.notes.append(
        f"It ran with kp = {figure(spring.kp)} and kd = {figure(spring.kd)}, and moved an inertia of "
        f"{figure(inertia)}, where the model has {figure(spring.inertia)}. The gains given are for a damping "
        f"ratio of {_WANTED_RATIO:g} at this pose."
    )


def _suggest_servo(result: Measurement, spring: Spring, loop: Loop) -> None:
    """The loop's keys, if the file's are wrong whether or not the other joints give way; and the P gain."""
    arm, j = result.setup.arm, result.setup.joint
    lightest = 1 / np.linalg.inv(arm.model.mass_matrix(result.pose))[j, j]
    inertia = float(np.clip(spring.kp / loop.natural**2, lightest, spring.inertia))
    stiffness = inertia * loop.natural**2
    damping = max(stiffness * (2 * loop.ratio / loop.natural - loop.lead) - arm.model.drives.viscous[j], 0.0)
    differs = abs(stiffness / spring.kp - 1) > _NOTABLE or abs(damping - spring.kd) > 2 * _NOTABLE * spring.kd
    if differs:
        result.suggest(
            servo_stiffness=stiffness / gain_ratio(arm, j) / supply_ratio(arm, j), servo_damping=damping
        )
        result.notes.append("The servo's stiffness and damping are worked out from the model's inertia.")
    if not _GOOD_RATIOS[0] < loop.ratio < _GOOD_RATIOS[1]:
        _suggest_p_gain(result, loop.ratio)


def _suggest_p_gain(result: Measurement, ratio: float) -> None:
    """The damping `ratio` goes as one over the root of the gain, which is at most halved or doubled."""
    arm, j = result.setup.arm, result.setup.joint
    if (motor := motor_model(arm, j)) and motor.p_gain:
        used = arm.joints[j].servo_p or motor.p_gain
        wanted = np.clip(used * (ratio / _WANTED_RATIO) ** 2, used / 2, min(2 * used, motor.most_p_gain))
        result.suggest(servo_p=max(round(float(wanted)), 1))
        result.notes.append(
            f"It ran with servo_p = {used}. The value given brings the damping ratio towards "
            f"{_WANTED_RATIO:g} at this pose; with a lower one, friction leaves a larger error."
        )
