"""The friction test: passes each way at steady speeds. They also show the dead zone of a servo's loop."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite, nan, sqrt

import numpy as np

from armbridge.hardware.loops import motor_model
from armbridge.workflows.measure.bench import Bench, Setup, Trace, opened, servo_loop
from armbridge.workflows.measure.result import Measurement, Plot
from armbridge.workflows.reports.charts import Series
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.filtering import derivatives, low_pass
from armbridge_controllers.measurement.friction import each_way, line_through, opposing
from armbridge_controllers.measurement.response import first_crossing
from armbridge_controllers.words import figure

REACH = 0.3  # rad each way

_SPEEDS = np.array([1.5, 3, 4.5, 6, 8]) / 8  # of the top speed
_SPEED_SHARE = 0.5  # of the velocity limit
_SHORTEST_PASS = 1.0  # s
_PLAYS = 100  # widths of a dead zone that are tried
_CROSSED = 0.2  # of a slow pass: for so much of it, a servo must pull against the way it pulled before
_CUTOFF = 8.0  # Hz
_CURVED = 0.1  # of the friction: a line that misses a point by more is not the whole story


@dataclass(frozen=True, eq=False)
class Passes:
    """Up and down at each of `speeds`, by `reach` each way from `pose`."""

    trace: Trace
    speeds: Array
    pose: Array
    reach: float

    def means(self, values: Array) -> Array:
        return each_way(values, self.trace["q"], self.trace["target_qd"], self.speeds.tolist())

    @cached_property
    def _motion(self) -> tuple[Array, Array]:
        """Measured velocities and accelerations (N, n)."""
        rate = 1 / float(np.median(np.diff(self.trace["t"])))
        return derivatives(low_pass(self.trace.ticks["q"], rate, min(_CUTOFF, rate / 4)), rate)

    @property
    def speed(self) -> Array:
        return self._motion[0][:, self.trace.joint]

    @property
    def rigid(self) -> Array:
        """The torque (N,) for the arm's weight and inertia, as a pass is never quite steady."""
        trace = self.trace
        return trace.arm.model.inverse_dynamics(trace.ticks["q"], *self._motion)[:, trace.joint]

    def trailing(self, play: float) -> Array:
        """How far a servo's joint would trail its setpoint at each speed, beyond a dead zone of `play`."""
        pull = self.trace.pull
        return opposing(self.means(pull - np.clip(pull, -play / 2, play / 2) - self._unsteady))

    @cached_property
    def _unsteady(self) -> Array:
        trace = self.trace
        return np.asarray(
            (self.rigid + trace["sent_kd"] * (self.speed - trace["target_qd"])) / trace["sent_kp"]
        )


@dataclass(frozen=True, eq=False)
class ServoLosses:
    """A servo's `friction` at each speed, and the whole width of its dead zone.

    That is None if the servo could not be run at two gains, and NaN if a weight kept it to one side.
    """

    friction: Array
    play: float | None


def run_passes(bench: Bench, reach: float) -> Passes:
    """A stiff loop in the drive biases the effort that it reports, so the host closes the loop if it can."""
    limits, j = bench.arm.limits, bench.setup.joint
    top = min(
        _SPEED_SHARE * limits.velocity[j],
        2 * reach / _SHORTEST_PASS,
        sqrt(limits.acceleration[j] * reach) / 2,
    )
    motion = bench.probe.passes(reach, (top * _SPEEDS).tolist(), limits.acceleration[j])
    on_host = not bench.setup.is_servo and bench.arm.buses[j].watchdog
    trace = bench.follow(motion, "computed-torque" if on_host else "impedance")
    return Passes(trace, top * _SPEEDS, bench.probe.pose, reach)


def servo_losses(setup: Setup, passes: Passes) -> ServoLosses:
    """From how far the joint trails its goal, which is `(friction + damping v) / stiffness + rest`.

    The rest is the dead zone and the delay. Where the P gain is a register, the passes are made again
    at half of it: that doubles the first part alone, and so tells the two apart.
    """
    arm, j, own, speeds = setup.arm, setup.joint, servo_loop(setup.arm, setup.joint), passes.speeds
    stiffness, damping = passes.trace["sent_kp"][0], passes.trace["sent_kd"][0]
    motor = motor_model(arm, j)
    gain = motor and motor.p_gain and (arm.joints[j].servo_p or motor.p_gain)
    # A servo that is left holding the arm keeps its gain.
    if not gain or gain < 2 or arm.file.stop.policy == "hold":
        strain = passes.trailing(own["play"]) - speeds * arm.file.delay
        return ServoLosses(stiffness * strain - damping * speeds, None)
    softer = arm.changed(joints={setup.name: {"servo_p": gain // 2}})
    with opened(replace(setup, arm=softer, start=passes.pose, log=setup.second_log)) as bench:
        again = run_passes(bench, bench.place(passes.reach))

    def parts(play: float) -> tuple[Array, float]:
        """The first part at each speed, and what is left of the rest at no speed."""
        trailing = passes.trailing(play)
        strain = (again.trailing(play) - trailing) / (gain / (gain // 2) - 1)
        return strain, line_through(speeds, trailing - strain)[0]

    plays = np.linspace(0.0, 2 * np.abs(passes.trace.pull).max(), _PLAYS)
    play = first_crossing(plays, -np.array([parts(each)[1] for each in plays]), 0.0)
    if not opposing(passes.means(np.sign(passes.trace.pull)))[0] > _CROSSED:
        play = nan
    return ServoLosses(stiffness * parts(play if isfinite(play) else own["play"])[0] - damping * speeds, play)


def measure_friction(setup: Setup) -> Measurement:
    with opened(setup) as bench:
        passes = run_passes(bench, bench.place(setup.sized(REACH)))
    result = Measurement(setup, "friction", passes.pose, passes.reach)
    trace, model, j, unit = passes.trace, bench.arm.model, setup.joint, setup.effort_unit
    weight = model.gravity_torques(trace.ticks["q"])[:, j]
    speeds, torque = opposing(passes.means(passes.speed)), trace.torque
    if torque is None and setup.is_servo:
        losses, stiffness = servo_losses(setup, passes), trace["sent_kp"][0]
        speeds, friction, torque = passes.speeds, losses.friction, stiffness * trace.pull
        result.notes.append(
            "This servo measures no torque. Friction is its error times the arm file's stiffness, "
            f"{figure(stiffness)} {unit}/{setup.unit}, and is as wrong as that is; `--test chirp` checks it."
            + (" A dead zone that servo_play leaves out counts as friction." if losses.play is None else "")
        )
    else:
        if torque is None:
            torque = trace["command"]
            result.notes.append("This drive measures no torque, so it is taken to give what it is sent.")
        friction = opposing(passes.means(torque - passes.rigid))
    dry, viscous = line_through(speeds, friction)
    load = float(np.mean(passes.means(np.abs(weight))[0]))
    by_load = model.drives.load_friction[j] * load + model.drives.joint_coulomb[j]
    coulomb, slope = line_through(
        speeds, friction - by_load - model.drives.root_friction[j] * np.sqrt(np.abs(speeds))
    )
    result.add("coulomb", coulomb, unit, "dry friction, without the arm file's load-dependent part")
    result.add(
        "viscous",
        slope - model.drives.joint_viscous[j],
        f"{unit} s/{setup.unit}",
        "friction per unit of speed",
    )
    result.add("dry", dry, unit, "all the dry friction at this pose")
    result.add("load", load, unit, "the weight that the joint carried, by the model")
    result.curve = {"speed": speeds, "friction": friction}
    both = np.concatenate([-speeds[::-1], [0.0], speeds])
    curves = [np.concatenate([-each[::-1], [np.nan], each]) for each in (friction, dry + viscous * speeds)]
    result.plots = [
        Plot(
            "Friction",
            [Series("measured", both, curves[0]), Series("fitted", both, curves[1], "yellow")],
            unit,
            f"speed ({setup.unit}/s)",
        ),
        Plot(
            "Effort beyond the arm's weight",
            [Series("measured", trace.t - trace.t[0], torque - weight)],
            unit,
        ),
    ]
    _conclude(result, np.abs(friction - dry - viscous * speeds), by_load)
    return result


def _conclude(result: Measurement, misses: Array, by_load: float) -> None:
    setup, (coulomb, viscous, dry, load) = result.setup, (each.value for each in result.figures.values())
    floor = 1e-3 * setup.arm.limits.effort[setup.joint]
    if not isfinite(coulomb):
        result.notes.append(
            "The joint did not keep a steady speed. Try a larger --amplitude, and look for an obstacle."
        )
        return
    if np.nanmax(misses) > max(_CURVED * np.nanmax(result.curve["friction"]), floor):
        result.notes.append("The points do not lie on a line; `identify` can fit nonlinear friction.")
    if setup.arm.coupled[setup.joint]:
        result.notes.append(
            "This joint turns more than one motor, and the friction is theirs together; `identify` splits it."
        )
        return
    if coulomb < -floor:
        result.notes.append(
            f"The arm file's other keys claim {figure(by_load)} {setup.effort_unit} here: more than there is."
        )
    elif not by_load and load > dry > floor:
        result.notes.append(
            "Gears drag more under load. A second --start, where it carries less, would show that."
        )
    result.suggest(coulomb=max(coulomb, 0.0), viscous=max(viscous, 0.0))
