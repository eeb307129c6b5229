"""A bench test: a short file of moves, each with the tolerances that it must keep."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from armbridge.config.arm import Arm
from armbridge.config.load import beside
from armbridge.config.poses import joint_value
from armbridge.config.schema import Pose
from armbridge.config.section import Positive, Section
from armbridge.config.validation import MOST_BYTES, parse_toml, validate
from armbridge.hardware.wiring import takes_torque
from armbridge.runtime.controllers import Changes, make_controller
from armbridge.runtime.motions import MOTIONS
from armbridge.runtime.refusals import no_torque_mode
from armbridge.workflows.bench.monitor import RunStatistics
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller
from armbridge_urdf.description import Joint
from armbridge_urdf.errors import InputError, unknown
from armbridge_urdf.text import read_text

Tolerance = Positive | str | dict[str, Positive | str]
_DISTANCES, _EFFORTS = ("tracking", "final", "drift"), ("effort", "residual")


class _StepSection(Section):
    name: str | None = None
    controller: str | None = None
    to: Pose | None = None
    motion: str | None = None
    seconds: Positive | None = None
    tracking: Tolerance | None = None
    final: Tolerance | None = None
    drift: Tolerance | None = None
    effort: Positive | dict[str, Positive] | None = None
    residual: Positive | dict[str, Positive] | None = None


class _ScriptFile(Section):
    steps: Annotated[tuple[_StepSection, ...], Field(min_length=1)]


@dataclass(frozen=True, eq=False)
class Step:
    """`bounds` gives each joint's tolerance (n,) by the name of the figure, infinite where it has none."""

    name: str
    controller: Controller
    to: Array | None
    motion: str | None
    seconds: float | None
    bounds: dict[str, Array]


@dataclass(frozen=True)
class Check:
    """A figure of a step, at the joint that came nearest to its tolerance. `value` is NaN if not measured."""

    step: str
    figure: str
    joint: str
    value: float
    tolerance: float
    unit: str
    passed: bool


def read_script(path: Path, arm: Arm, controller: str, settings: Changes | None = None) -> list[Step]:
    """The steps of a file, checked before anything moves. `controller` runs those that name none, and has
    the `settings` in those that name it too."""
    file = validate(_ScriptFile, parse_toml(read_text(path, most_bytes=MOST_BYTES), str(path)), str(path))
    steps = []
    for number, step in enumerate(file.steps, start=1):
        try:
            steps.append(_resolve(step, f"step {number}", path, arm, controller, settings))
        except InputError as error:
            raise InputError(f"{path}: step {number}: {error}") from None
    return steps


def judge(steps: Sequence[Step], scores: Sequence[RunStatistics], joints: Sequence[Joint]) -> Iterator[Check]:
    """`scores` are those of the steps that were finished. A figure that could not be measured fails."""
    for step, score in zip_longest(steps, scores):
        for figure, bounds in step.bounds.items():
            values = figure_of(figure, step, score)
            shares = np.where(np.isinf(bounds), -1.0, np.nan_to_num(values / bounds, nan=np.inf))
            j = int(np.argmax(shares))
            unit = joints[j].unit if figure in _DISTANCES else joints[j].effort_unit
            value, bound = float(values[j]), float(bounds[j])
            yield Check(step.name, figure, joints[j].name, value, bound, unit, bool(shares[j] <= 1))


def figure_of(name: str, step: Step, score: RunStatistics | None) -> Array:
    """(n,): one of a step's figures, by the name of its tolerance."""
    if score is None or score.last is None:
        return np.full_like(step.bounds[name], np.nan)
    if name == "residual":
        return score.comparison.summary().torque_rms
    if name == "final" and step.to is not None:  # `seconds` may end before the target arrives
        return np.asarray(np.abs(score.last["q"][0] - step.to))
    return np.asarray(getattr(score, name))


def _resolve(
    step: _StepSection, name: str, path: Path, arm: Arm, controller: str, settings: Changes | None
) -> Step:
    if step.to is not None and step.motion is not None:
        raise InputError("has both `to` and `motion`; keep one")
    if step.to is None and step.motion in (None, "hold") and step.seconds is None:
        raise InputError("holds still, so it needs `seconds`")
    motion = step.motion
    if (
        motion is not None
        and motion not in MOTIONS
        and not Path(motion := str(beside(path, motion))).is_file()
    ):
        raise InputError(unknown("motion", str(step.motion), [*MOTIONS, "a file"]))
    if step.controller is not None and step.controller != controller:
        settings = None
        controller = str(beside(path, step.controller)) if ".py" in step.controller else step.controller
    given = {figure: getattr(step, figure) for figure in (*_DISTANCES, *_EFFORTS)}
    bounds = {figure: _per_joint(value, arm) for figure, value in given.items() if value is not None}
    to = None if step.to is None else arm.pose(step.to)
    law = make_controller(controller, arm, settings)
    if getattr(law, "needs_torque", False) and not takes_torque(arm):
        raise no_torque_mode(law, arm)
    return Step(step.name or name, law, to, motion, step.seconds, bounds)


def _per_joint(tolerance: float | str | dict[str, float | str], arm: Arm) -> Array:
    given = tolerance if isinstance(tolerance, dict) else dict.fromkeys(arm.joint_names, tolerance)
    arm.description.refuse_undriven(given)
    joints = arm.description.independent
    bounds = np.array([joint_value(given[j.name], j) if j.name in given else np.inf for j in joints])
    if bounds.min() <= 0 or not given:
        raise InputError(f"the tolerance {tolerance!r} must be above zero")
    return bounds
