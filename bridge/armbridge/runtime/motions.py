"""Turns what a run was asked to do (a pose, a motion's name, a file) into the motion that it follows."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.poses import PoseLike
from armbridge.runtime.controllers import accepts
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Target
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Glide
from armbridge_controllers.trajectories.kick import Kick, gentle_kick
from armbridge_controllers.trajectories.sweep import free_sweep
from armbridge_urdf.errors import InputError, unknown

if TYPE_CHECKING:
    from armbridge.runtime.planning.open_bench import OpenBench
    from armbridge.runtime.planning.router import Router
    from armbridge.runtime.planning.workspace import Workspace

MOTIONS = ("hold", "kick", "sweep", "excite")
_USUAL_SECONDS = {"sweep": 8.0, "excite": 20.0}
_SETTLE_SECONDS = 0.5
_OPEN_SPEED = 0.5  # of the limits, where no scene says what is in the way


@dataclass(frozen=True)
class MotionPlan:
    """No `motion` means holding still. `clear` says that the motion is known to hit nothing."""

    motion: Motion | None
    seconds: float
    clear: bool


def check_run(
    arm: Arm,
    seconds: float | None,
    to: PoseLike | ToolPose | None,
    motion: str | Path | Motion | None,
    straight: bool = False,
) -> None:
    """Refuses a run that makes no sense. It is cheap, so it can come before a port or a log is opened."""
    if to is not None and motion is not None:
        raise InputError("give a pose to go to or a motion, not both")
    if seconds is not None and not (isinstance(seconds, Real) and seconds >= 0):
        raise InputError(f"seconds = {seconds!r}; it must be a number, 0 or more")
    if straight and to is None:
        raise InputError("a straight move needs somewhere to go; give `to`")
    if isinstance(to, ToolPose):
        arm.model.inverse_kinematics(to, arm.home)
    elif to is not None:
        arm.pose(to, lambda: arm.home)
    if isinstance(motion, str | Path):
        if ".py:" in str(motion):
            raise InputError(f"{motion}: a motion of your own runs from Python, as bridge.run(motion=...)")
        if motion not in MOTIONS and not Path(motion).expanduser().exists():
            raise InputError(unknown("motion", str(motion), MOTIONS) + " (nor is there such a file)")
    elif motion is not None:
        _check_own_motion(motion, len(arm.joint_names))
    if seconds is None and to is None and motion in (None, "hold"):
        raise InputError("a run that holds still has no end; give it seconds")


def _check_own_motion(motion: Any, joints: int) -> None:
    kind, duration = type(motion).__name__, getattr(motion, "duration", None)
    if not (isinstance(duration, Real) and accepts(getattr(motion, "sample", None), 1)):
        raise InputError(
            f"this {kind} is no motion; give {', '.join(MOTIONS)}, a file, or an object with a duration and "
            "sample(t). For a pose, use `to`"
        )
    if not float(duration) >= 0:
        raise InputError(f"{kind}.duration = {duration!r}; it must be 0 or more seconds")
    first = motion.sample(0.0)
    if not isinstance(first, Target):
        raise InputError(f"{kind}.sample(0) gave a {type(first).__name__}; it must give a Target")
    for name in ("q", "qd", "qdd"):
        values = getattr(first, name)
        if not (isinstance(values, np.ndarray) and values.shape == (joints,) and np.isfinite(values).all()):
            raise InputError(
                f"{kind}.sample(0).{name} = {values!r}; it needs {joints} finite numbers, as an array"
            )


class Routes(Protocol):
    """A supervisor. It has a `router` to lend only if it is in this process."""

    @property
    def router(self) -> "Router | None": ...

    def route(self, start: Array, goal: Array) -> Motion: ...


class MotionPlanner:
    """Works in the user's process, since designing a motion or reading one may take seconds."""

    def __init__(self, arm: Arm) -> None:
        self._arm, self._resources = arm, ExitStack()

    def plan(
        self,
        routes: Routes,
        here: Array,
        to: Array | ToolPose | None,
        motion: str | Path | Motion | None,
        seconds: float | None,
        straight: bool = False,
    ) -> MotionPlan:
        """The plan from `here`. A run with no `seconds` lasts for the motion and a moment to settle."""
        arm, has_scene = self._arm, self._arm.file.scene is not None
        start = np.clip(here, arm.limits.lower, arm.limits.upper)
        if to is not None and (straight or (has_scene and isinstance(to, ToolPose))):
            from armbridge.runtime.planning.jobs import reach

            motion = reach(self._workspace, start, to, 1.0 if has_scene else _OPEN_SPEED, straight)
        elif to is not None:
            goal = arm.model.inverse_kinematics(to, start) if isinstance(to, ToolPose) else to
            motion = routes.route(start, goal) if has_scene else Glide(here, goal, arm.limits, _OPEN_SPEED)
        elif isinstance(motion, str | Path):
            motion = self._make(motion, start, seconds, routes)
        if motion is None:
            return MotionPlan(None, inf if seconds is None else seconds, clear=False)
        if isinstance(motion, Kick):
            return MotionPlan(motion, motion.duration if seconds is None else seconds, clear=False)
        clear = has_scene and (to is not None or self._keeps_clear(motion, routes))
        return MotionPlan(motion, motion.duration + _SETTLE_SECONDS if seconds is None else seconds, clear)

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _router(self) -> "Router":
        from armbridge.runtime.planning.router import Router

        return self._resources.enter_context(closing(Router(self._arm)))

    @cached_property
    def _workspace(self) -> "Workspace":
        from armbridge.runtime.planning.workspace import Workspace

        return Workspace(self._arm)

    @cached_property
    def _bench(self) -> "OpenBench":
        from armbridge.runtime.planning.open_bench import OpenBench

        return self._resources.enter_context(closing(OpenBench(self._arm)))

    def _keeps_clear(self, motion: Motion, routes: Routes) -> bool:
        from armbridge.runtime.planning.navigator import Navigator

        return isinstance(motion, Navigator) or (routes.router or self._router).keeps_clear(motion)

    def _make(self, name: str | Path, start: Array, seconds: float | None, routes: Routes) -> Motion | None:
        """The motion from `start`, or None for holding wherever the arm is."""
        arm = self._arm
        if name == "hold":
            return None
        if name == "kick":
            return kick_of(arm, start)
        if isinstance(name, str) and name in _USUAL_SECONDS:
            seconds = seconds if seconds and isfinite(seconds) else _USUAL_SECONDS[name]
            has_scene = arm.file.scene is not None
            is_free = (routes.router or self._router).is_free if has_scene else self._bench.room_about(start)
            if name == "sweep":
                return free_sweep(start, arm.limits, seconds, is_free)
            from armbridge_controllers.trajectories.excitation import excitation

            return excitation(arm.model, arm.limits, start, seconds=seconds, is_free=is_free)
        from armbridge.logs.motion import read_motion

        return read_motion(Path(name).expanduser(), arm)


def kick_of(arm: Arm, start: Array) -> Kick:
    torque = arm.file.kick
    return Kick(start, gentle_kick(arm.model, start, arm.limits) if torque is None else np.array(torque))
