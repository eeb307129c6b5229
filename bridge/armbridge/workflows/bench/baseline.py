"""A bench test's tolerances, taken from good runs of the same test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from armbridge.config.arm import Arm
from armbridge.logs.read import own_log
from armbridge.logs.ticks import Event
from armbridge.workflows.bench.monitor import RunMonitor, RunStatistics
from armbridge.workflows.bench.script import Check, Step, figure_of
from armbridge.workflows.compare.runs.history import History
from armbridge.workflows.compare.runs.wording import joint_of, unit_of
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.changes.detection import Quantity
from armbridge_controllers.words import counted
from armbridge_urdf.errors import InputError

# A figure may be this many times the baseline's worst in its step, plus a share of its worst in any step: a
# joint that sticks may come to rest anywhere in its band, and hold with any torque within its friction.
_TIMES, _OF_ANY_STEP = 1.5, 0.25
# To that are added two steps of a 12-bit encoder, or this share of the largest effort in the same unit.
_LEAST_DISTANCE, _OF_EFFORT = {"rad": 0.003, "m": 0.0003}, 0.01
# A step is another if it ends this far from its pose, or its length differs by this share plus these seconds.
_SAME_POSE, _OTHER_LENGTH, _SLACK = 0.01, 0.2, 0.1
_WHOLE_RUN, _NAMES = "change in the arm", {"shift": "zero"}
WHOLE_ARM = "all"  # the joint of a check on the payload or the mounting


def bounded_by(logs: Sequence[Path], steps: Sequence[Step], arm: Arm) -> list[Step]:
    """With a bound on each joint's tracking, effort and residual, wherever the file gives none."""
    scores = [_step_statistics(path, steps, arm) for path in logs]
    units = np.array([joint.unit for joint in arm.description.independent])

    def worst(name: str) -> Array:
        figures = [[figure_of(name, *each) for each in zip(steps, run, strict=True)] for run in scores]
        return np.asarray(np.fmax.reduce(figures, axis=0))

    efforts = np.nan_to_num(worst("effort"))
    least = np.array([_OF_EFFORT * efforts[:, units == unit].max() for unit in units])
    floors = {
        "tracking": np.array([_LEAST_DISTANCE[unit] for unit in units]),
        "effort": least,
        "residual": least,
    }
    bounded = [dict(step.bounds) for step in steps]
    for name, floor in floors.items():
        figures = worst(name)
        allowed = _TIMES * figures + _OF_ANY_STEP * np.fmax.reduce(figures, axis=0) + floor
        for bounds, row in zip(bounded, np.where(allowed > 0, allowed, np.inf), strict=True):
            given = bounds.get(name, np.full(len(units), np.inf))
            if np.isfinite(merged := np.where(np.isfinite(given), given, row)).any():
                bounds[name] = merged
    return [replace(step, bounds=bounds) for step, bounds in zip(steps, bounded, strict=True)]


def arm_checks(history: History) -> Iterator[Check]:
    """For one run beside a baseline: each change, and each other cause at the joint that came nearest one."""
    least_steps = {trend.quantity: trend.least_step for trend in history.trends}

    def check(quantity: Quantity, size: float, passed: bool) -> Check:
        name = _NAMES.get(quantity.cause, quantity.cause.replace("_", " "))
        place = quantity.link or joint_of(history.arm, quantity) or WHOLE_ARM
        # A change in several terms at once can show sooner than one in the first alone.
        least = (
            least_steps.get(quantity, np.inf) if passed else min(least_steps.get(quantity, np.inf), abs(size))
        )
        return Check(_WHOLE_RUN, name, place, abs(size), least, unit_of(history.arm, quantity), passed)

    failed = [check(each.quantity, each.size, False) for each in history.found]
    others = [check(x.quantity, float(x.values[-1] - x.fitted[0]), True) for x in history.trends]
    others = [
        x
        for x in others
        if x.figure not in ("sign", *(y.figure for y in failed)) and x.value < x.tolerance < np.inf
    ]
    yield from failed
    yield from {x.figure: x for x in sorted(others, key=lambda x: x.value / x.tolerance)}.values()


def _step_statistics(path: Path, steps: Sequence[Step], arm: Arm) -> list[RunStatistics]:
    """Of each step, as they were worked out while it ran. Raises InputError unless it is of this test."""
    log, monitor = own_log(path, arm), RunMonitor(arm)
    again = "Record one with `run --test FILE --log GOOD.mcap`"
    if log is None or log.logged != arm.joint_names:
        raise InputError(f"--baseline {path}: is not armbridge's own log of this arm. {again}")
    for item in log.stream():
        if not isinstance(item, Event):
            monitor.add_ticks(item)
        elif item.kind == "damage":
            raise InputError(f"--baseline {path}: is damaged or cut short. {again}")
        else:
            monitor.add_event(item)
    if monitor.trouble:
        raise InputError(f"--baseline {path}: is no good run; it ended in a fault: {monitor.trouble}")
    if len(monitor.runs) != len(steps):
        found = counted(len(monitor.runs), "step")
        raise InputError(f"--baseline {path}: has {found}, and the test has {len(steps)}. {again}")
    for step, run in zip(steps, monitor.runs, strict=True):
        if step.seconds is not None:
            differs = abs(run.seconds - step.seconds) > _OTHER_LENGTH * step.seconds + _SLACK
        else:
            differs = (
                step.to is not None
                and run.last is not None
                and np.abs(run.last["target_q"][0] - step.to).max() > _SAME_POSE
            )
        if differs:
            raise InputError(
                f"--baseline {path}: moved otherwise in {step.name!r}, so it is of another test. {again}"
            )
    return monitor.runs
