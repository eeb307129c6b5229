"""A logged or planned motion, made fit to send to an arm: smooth, from rest to rest, and within limits."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from armbridge.config.arm import Arm
from armbridge.config.limits import position_margins
from armbridge.logs.demonstration import demonstrated, is_demonstration
from armbridge.logs.log import Log
from armbridge.logs.read import read_log
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.filtering import choose_cutoff, low_pass
from armbridge_controllers.estimation.spikes import without_spikes
from armbridge_controllers.trajectories import pacing
from armbridge_controllers.trajectories.glide import Glide
from armbridge_controllers.trajectories.sampled import SampledMotion
from armbridge_urdf.errors import InputError

LONGEST = 2 * 3600.0

_RATE = 500.0
_HIGHEST_CUTOFF = 10.0
_SWITCHES = 16  # full changes of acceleration that a quick move makes, however few its rows
_AT_REST = 0.02
_MOST_SLOWING = 20.0
_SQUEEZE = 0.02  # of a gripper's travel: one that stays nearer to its target holds nothing
_WORTH_EASING = 0.5  # of the time that slowing the whole motion would add
# A real arm rests against its stops, which lie up to this many of the guard's margins past a URDF's limits.
_CLIPPED_MARGINS = 4.0
# A step between two rows is a jump if it is this large, and this many times the velocity limit.
_LEAST_JUMP, _JUMP_SPEED = {"rad": 0.2, "m": 0.04}, 5.0

_logger = logging.getLogger(__name__)


def read_motion(path: str | Path, arm: Arm) -> SampledMotion:
    """The motion in a planned table or any log."""
    return motion_of(read_log(path, arm))


def motion_of(log: Log, speed: float = 1.0) -> SampledMotion:
    """The measured motion at `speed` times its pace, or slower, with a warning, if the limits need that.

    A clean table, such as a plan, is followed exactly. Raises InputError if no pace would do.
    """
    arm, source = log.arm, log.path or "the log"
    log = _with_targets_as_positions(demonstrated(log))
    positions = replace(log.recording, effort=None, command=None, target=None)
    log = replace(log, recording=without_spikes(arm.model, positions, arm.limits.velocity))
    for note in log.recording.notes:
        if not note.startswith("no effort"):
            _logger.warning("%s: %s", source, note)
    t, q, qd = _samples(log)
    _refuse_jumps(arm, t, q, source)
    if t[-1] / min(speed, 1.0) > LONGEST:
        raise InputError(
            f"{source}: lasts over {LONGEST / 3600:g} hours at this speed; trim it, or play it faster"
        )
    if len(t) == 1:
        return SampledMotion(t, q)
    if is_demonstration(log):  # its targets were smooth, and within the limits
        motion = SampledMotion(t, q)
    elif qd is not None and _is_clean(arm, t, q, qd):
        motion = SampledMotion(t, q, qd)
    else:
        motion = _smoothed(arm, t, q)
    motion = _ramped_from_rest(arm, motion)
    _refuse_too_heavy(arm, motion, source)
    motion = _within_limits(arm, motion, speed, source)
    return SampledMotion(
        motion.t, np.clip(motion.q, arm.limits.lower, arm.limits.upper), motion.qd, motion.qdd
    )


def _within_limits(arm: Arm, motion: SampledMotion, speed: float, source: Path | str) -> SampledMotion:
    """Moments that are too fast are slowed alone, unless so many are that the rhythm would be lost."""
    demands = pacing.demands(arm.model, arm.limits, motion)
    kind, demand = max(demands.items(), key=lambda item: item[1].max())
    row, index = np.unravel_index(demand.argmax(), demand.shape)
    fastest = 1 / max(float(demand.max()), 1e-9)
    if speed <= pacing.SLACK * fastest:
        return pacing.at_speed(motion, speed)
    reason = f"the {kind} limit of {arm.joint_names[index]} at {motion.t[row]:.2f} s"
    if fastest * _MOST_SLOWING < min(speed, 1.0):
        raise InputError(f"{source}: the motion jumps: {reason}. Check the log's time unit, or trim it")
    asked = pacing.at_speed(motion, speed)
    eased = pacing.slowed_where_needed(arm.model, arm.limits, asked)
    longer = eased.duration - asked.duration
    if longer < _WORTH_EASING * (motion.duration / fastest - asked.duration):
        _logger.warning(
            "%s: takes %.2f s longer, being slowed for moments, as for %s", source, longer, reason
        )
        return eased
    _logger.warning("%s: slowed to %.2f times the logged speed, for %s", source, fastest, reason)
    return pacing.at_speed(motion, fastest)


def _with_targets_as_positions(log: Log) -> Log:
    """For every joint of a demonstration, and for a gripper in any log.

    A gripper stops at what it holds, so where it was measured it would squeeze with nothing.
    """
    recording = log.recording
    if (target := recording.target) is None:
        return log
    travel = log.arm.limits.upper - log.arm.limits.lower
    # A gripper that floated was moved by hand, far more than its target was.
    was_led = np.ptp(target, axis=0) + _SQUEEZE * travel > np.ptp(recording.q, axis=0) / 2
    squeezes = was_led & (np.abs(target - recording.q).max(axis=0) > _SQUEEZE * travel)
    asked = (squeezes & [joint.gripper for joint in log.arm.joints]) | is_demonstration(log)
    if not (asked := asked & np.isfinite(target).all(axis=0)).any():
        return log
    t = log.timing.t if log.timing and is_demonstration(log) else recording.t
    q = np.where(asked, np.clip(target, log.arm.limits.lower, log.arm.limits.upper), recording.q)
    for j in np.flatnonzero(asked & _jumps(log.arm, t, q).any(axis=0)):  # a policy may ask for open or shut
        for row, most in enumerate(np.diff(t) * log.arm.limits.velocity[j], start=1):
            q[row, j] = min(max(q[row, j], q[row - 1, j] - most), q[row - 1, j] + most)
    return replace(log, recording=replace(recording, t=t, q=q, qd=None))


def _samples(log: Log) -> tuple[Array, Array, Array | None]:
    """Times from 0, positions within limits, and velocities."""
    arm, recording, limits = log.arm, log.recording, log.arm.limits
    t, logged = recording.t - recording.t[0], recording.q
    q = np.clip(logged, limits.lower, limits.upper)
    excess = np.abs(logged - q) / position_margins(arm.description.independent) * recording.measured
    if (beyond := excess > 1).any() and excess.max() <= _CLIPPED_MARGINS:
        names = ", ".join(np.array(arm.joint_names)[beyond.any(axis=0)])
        _logger.warning("%s: clipped to the limits of %s, which it passes", log.path or "the log", names)
    elif beyond.any():
        row, index = np.argwhere(beyond)[0]
        joint = arm.description.independent[index]
        raise InputError(
            f"{log.path or 'the log'}: at {t[row]:.2f} s {joint.name} is at {logged[row, index]:.3f} "
            f"{joint.unit}, outside its limits, {limits.lower[index]:.4g} to {limits.upper[index]:.4g}"
        )
    for row in recording.breaks:
        t[row:] += max(Glide(q[row - 1], q[row], limits).duration - (t[row] - t[row - 1]), 0.0)
    if recording.qd is None or recording.breaks:
        return t, q, None
    return t, q, np.where(recording.measured, recording.qd, 0.0)


def _jumps(arm: Arm, t: Array, q: Array) -> Mask:
    """(N - 1, n): the steps between rows that no arm could have made."""
    least = [_LEAST_JUMP[joint.unit] for joint in arm.description.independent]
    return np.abs(np.diff(q, axis=0)) > np.maximum(
        least, _JUMP_SPEED * arm.limits.velocity * np.diff(t)[:, None]
    )


def _refuse_jumps(arm: Arm, t: Array, q: Array, source: Path | str) -> None:
    """What follows a jump is no pose to go to, however slowly."""
    joints, steps, seconds = arm.description.independent, np.abs(np.diff(q, axis=0)), np.diff(t)[:, None]
    if (jumps := _jumps(arm, t, q)).any():
        row, index = np.argwhere(jumps)[0]
        raise InputError(
            f"{source}: at {t[row]:.2f} s {joints[index].name} jumps by {steps[row, index]:.3g} "
            f"{joints[index].unit} in {1e3 * seconds[row, 0]:.3g} ms. Correct those rows, or trim the log"
        )


def _is_clean(arm: Arm, t: Array, q: Array, qd: Array) -> bool:
    """Whether the velocities are those of the positions, and free of noise."""
    step = np.diff(t)[:, None]
    acceleration = np.diff(qd, axis=0) / step
    misfit = np.diff(q, axis=0) / step - (qd[1:] + qd[:-1]) / 2
    roughness = np.abs(np.diff(acceleration, axis=0)).sum(axis=0) / len(t)
    most = arm.limits.acceleration
    return bool(
        (np.abs(misfit) <= np.minimum(most * step / 2, 0.05 * arm.limits.velocity)).all()
        and (np.abs(acceleration) <= pacing.SLACK * most).all()
        and (roughness <= (0.05 + _SWITCHES / len(t)) * most).all()
    )


def _smoothed(arm: Arm, t: Array, q: Array) -> SampledMotion:
    """Resampled by the real times, with no overshoot between waypoints, then filtered with no lag."""
    curve = PchipInterpolator(t, q)
    step = float(np.median(np.diff(t)))
    own_times = np.linspace(0.0, t[-1], min(round(t[-1] / step), 4 * len(t)) + 1)
    cutoff = _HIGHEST_CUTOFF if step > 0.05 else choose_cutoff(curve(own_times), 1 / step)
    cutoff = min(cutoff, _HIGHEST_CUTOFF) or _HIGHEST_CUTOFF  # a still motion has no spectrum
    grid = np.linspace(0.0, t[-1], max(round(t[-1] * _RATE), 8) + 1)
    rough, rate = curve(grid), 1 / grid[1]
    # An end that is all but at rest is mirrored, which makes it quite so. A moving one keeps its slope.
    slopes = np.abs(np.diff(low_pass(rough, rate, cutoff), axis=0)[[0, -1]]) * rate
    moving = (slopes > arm.limits.acceleration / (15 * cutoff)).any(axis=1)
    count = round(6 * rate / cutoff)
    first, last = (
        np.pad(rough, ((count, count), (0, 0)), "reflect", reflect_type="odd" if each else "even")
        for each in moving
    )
    padded = np.vstack([first[:count], last[count:]])
    return SampledMotion(grid, low_pass(padded, rate, cutoff)[count:-count])


def _ramped_from_rest(arm: Arm, motion: SampledMotion) -> SampledMotion:
    """The same path, with its clock brought up from rest and down to rest if it is moving at its ends."""
    speeds = np.abs(motion.qd[[0, -1]])
    moving = (speeds > _AT_REST * arm.limits.velocity).any(axis=1)
    if not moving.any():
        return motion
    needed = np.clip((4 * speeds / arm.limits.acceleration).max(axis=1), 0.1, None)
    rise, fall = np.minimum(needed, motion.duration) * moving
    # A ramp of the pace, as (1 - cos) / 2, covers half the time that it takes.
    total = motion.duration + (rise + fall) / 2
    t = np.linspace(0.0, total, max(round(total * _RATE), 8) + 1)
    up, down = (
        np.clip(since / span, 0, 1) if span else np.ones_like(t)
        for since, span in ((t, rise), (total - t, fall))
    )
    pace = (1 - np.cos(np.pi * np.minimum(up, down))) / 2
    logged = np.append(0.0, np.cumsum(pace[1:] + pace[:-1]))
    logged *= motion.duration / logged[-1]
    path = CubicHermiteSpline(motion.t, motion.q, motion.qd)
    velocity = CubicHermiteSpline(motion.t, motion.qd, motion.qdd)
    return SampledMotion(t, path(logged), velocity(logged) * pace[:, None])


def _refuse_too_heavy(arm: Arm, motion: SampledMotion, source: Path | str) -> None:
    gravity, effort = np.abs(arm.model.gravity_torques(motion.q)), arm.limits.effort
    if (too_heavy := gravity >= effort).any():
        row, index = np.argwhere(too_heavy)[0]
        joint = arm.description.independent[index]
        raise InputError(
            f"{source}: at {motion.t[row]:.2f} s {joint.name} needs {gravity[row, index]:.3g} "
            f"{joint.effort_unit} to carry the arm, over its limit of {effort[index]:.3g}"
        )
