"""A whole `run`: one motion or a bench test, steering from a view, switches in mid-run, and a video."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, field
from logging import getLogger
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from armbridge.bridge import Bridge, arm_of, attach, attach_window, is_open, is_simulated
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.runnable import runnable
from armbridge.errors import Fault
from armbridge.hardware.wiring import takes_torque
from armbridge.logs.ticks import Sink
from armbridge.outputs import refuse_overwrite, refuse_same
from armbridge.runtime.backends import BACKENDS, choose_clock
from armbridge.runtime.client import head_start
from armbridge.runtime.controllers import Changes, make_controller, parse_settings
from armbridge.runtime.motions import check_run
from armbridge.view.web.page import Page, WebOptions
from armbridge.workflows.bench.monitor import RunMonitor
from armbridge.workflows.bench.script import Check, Step, judge, read_script
from armbridge.workflows.web import served
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import BUILT_IN
from armbridge_controllers.control.signals import Controller
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.progress import ShowProgress, unshown
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.view.window import Window

_HOLD_SECONDS = 5.0

Operator = Callable[[Arm, RunMonitor, bool], AbstractContextManager[deque[str]]]
"""Shows the run to someone, and yields the queue of what they ask for.

That is "stop" or, if the last argument allows a switch, the name of a built-in controller or a backend.
"""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """As the command takes them."""

    arm: str
    backend: str = "sim"
    controller: str | None = None
    settings: Sequence[str] = ()
    motion: str | None = None
    to: str | ToolPose | None = None
    straight: bool = False
    start: str | None = None
    seconds: float | None = None
    test: Path | None = None
    rate: float | None = None
    port: str | None = None
    clock: str | None = None
    log: Path | None = None
    view: bool = False
    web: WebOptions | None = None
    video: Path | None = None
    force: bool = False
    trips: bool = True
    bounding: Callable[[Sequence[Step], Arm], list[Step]] | None = None  # adds to a test's tolerances


@dataclass(frozen=True)
class RunResult:
    """`ended_by` is the fault or the Ctrl-C that cut the run short, if one did."""

    arm: Arm
    monitor: RunMonitor
    checks: list[Check]
    ended_by: Fault | KeyboardInterrupt | None

    @property
    def passed(self) -> bool:
        return self.ended_by is None and all(check.passed for check in self.checks)


def run_arm(
    options: RunOptions, operator: Operator | None = None, progress: ShowProgress = unshown
) -> RunResult:
    """All that can be refused is refused before the bus is opened."""
    real = choose_clock(
        options.backend, options.clock or ("real" if options.view or options.web else None)
    ).real
    with head_start(real):
        return _run(options, real, operator, progress)


def _run(options: RunOptions, real: bool, operator: Operator | None, progress: ShowProgress) -> RunResult:
    to, motion, seconds, test = options.to, options.motion, options.seconds, options.test
    written = (
        load_arm(options.arm) if options.rate is None else load_arm(options.arm).changed(rate=options.rate)
    )
    arm = runnable(written)
    name = options.controller or _usual_controller(arm, motion)
    settings = parse_settings(options.settings, arm)
    controller = make_controller(name, arm, settings)
    if test and (to or motion or seconds is not None):
        raise InputError("--test brings its own moves; leave out --to, --to-point, --motion and --seconds")
    steps = read_script(test, arm, name, settings) if test else []
    steps = options.bounding(steps, arm) if options.bounding else steps
    if seconds is None and to is None and motion in (None, "hold"):
        seconds = inf if (operator and real) or options.view or options.web else _HOLD_SECONDS
    check_run(arm, seconds, to, motion, options.straight)
    if options.log:
        for step in filter(lambda step: step.motion, steps):
            refuse_same(options.log, Path(str(step.motion)), f"the motion of {step.name}")
        refuse_overwrite(options.log.expanduser(), options.force, suffix=".mcap")

    monitor, finished_steps = RunMonitor(arm), 0
    ended_by: Fault | KeyboardInterrupt | None = None
    try:
        with ExitStack() as stack:
            sinks: list[Sink] = [monitor]
            window = None
            if options.view:
                from armbridge.view.window import Window

                steer = to is None and motion is None and not test
                window = stack.enter_context(closing(Window(arm, steer=steer)))
            if options.video:
                from armbridge.view.video import Video

                sinks.append(video := Video(options.video, arm, overwrite=options.force))
                stack.callback(video.render_with, progress)
            requests = stack.enter_context(operator(arm, monitor, real and not test)) if operator else deque()
            bridge = Bridge(
                *(written, options.backend),
                log=options.log,
                port=options.port,
                start=options.start,
                clock="real" if real else "stepped",  # for every backend that is switched to, too
                overwrite=options.force,
                trips=options.trips,
            )
            stack.enter_context(bridge)
            for sink in sinks:
                attach(bridge, sink)
            if window:
                attach_window(bridge, window)
            page = stack.enter_context(served(bridge, options.web))
            session = InteractiveRun(bridge, name, settings, controller, window, not real, requests, page)
            for step in steps:
                session.run_step(step)
                finished_steps += 1
            if not steps:
                session.run(seconds, to, motion, options.straight)
    except (Fault, KeyboardInterrupt) as error:
        ended_by = error
    checks = list(judge(steps, monitor.runs[:finished_steps], arm.description.independent))
    return RunResult(arm, monitor, checks, ended_by)


def _usual_controller(arm: Arm, motion: str | None) -> str:
    """A drive's own stiff loop biases the efforts that it reports, so a motion for fitting avoids it."""
    if not takes_torque(arm):
        return "impedance"
    return {"kick": "gravity", "excite": "computed-torque"}.get(motion or "", "impedance")


@dataclass
class InteractiveRun:
    """Runs that the operator's `requests`, the page's stop button or the closing of the window may end."""

    bridge: Bridge
    name: str
    settings: Changes
    controller: Controller
    window: "Window | None"
    stepped: bool
    requests: deque[str] = field(default_factory=deque)
    page: Page | None = None

    def run(
        self, seconds: float | None, to: str | ToolPose | None, motion: str | None, straight: bool = False
    ) -> None:
        """With no `to` and no `motion`, the arm holds, or is steered from the window or the page."""
        end = self.bridge.state.t + (inf if seconds is None else seconds)
        self._run(seconds, to, motion, straight)
        # After a switch the arm holds, or is steered, until it is told to stop or its seconds are up.
        while self.requests and (request := self.requests.popleft()) != "stop":
            before = self.name, self.controller
            try:
                self._switch(request)
                self._hold_until(end)
            except InputError as error:
                if not is_open(self.bridge):
                    raise
                getLogger("armbridge").warning("%s", error)
                self.name, self.controller = before
                self._hold_until(end)

    def run_step(self, step: Step) -> None:
        try:
            self.bridge.run(
                step.controller, step.seconds, to=step.to, motion=step.motion, until=self._finished
            )
        except Fault as fault:
            if fault.cause != "halted":
                raise
        if self._finished():
            raise Fault(f"the test was stopped during {step.name!r}", cause="stopped")

    def _switch(self, request: str) -> None:
        if request in BACKENDS:
            self.bridge.switch(request, start="measured" if request == "sim" else None)
        else:
            settings = self.settings if request == self.name else None
            self.name, self.controller = request, make_controller(request, arm_of(self.bridge), settings)

    def _hold_until(self, end: float) -> None:
        if (left := end - self.bridge.state.t) > 0:
            self._run(left, None, None)

    def _finished(self) -> bool:
        if self.page and self.page.is_stopped:
            return True
        return bool(self.requests) or (self.window is not None and not self.window.is_open)

    def _goal(self) -> str | Array | None:
        goals = (view.goal() for view in (self.window, self.page) if view)
        return next((goal for goal in goals if goal is not None), None)

    def _run(
        self, seconds: float | None, to: str | ToolPose | None, motion: str | None, straight: bool = False
    ) -> None:
        follows = self.name not in BUILT_IN or BUILT_IN[self.name].follows_target
        steerable = follows and to is None and motion is None
        if self.page and self.page.is_stopped:  # during a switch, when there was no arm to stop
            return
        by_page = self.page and self.page.steer(steerable, on_hardware=not is_simulated(self.bridge))
        if not (steerable and (self.window or by_page)):
            self.bridge.run(
                self.controller, seconds, to=to, motion=motion, until=self._finished, straight=straight
            )
            return
        from armbridge.runtime.planning.navigator import Navigator

        self.bridge.run(self.controller, 0.0)  # brings a real arm to its start
        navigator = Navigator(arm_of(self.bridge), self.bridge.state.q, self._goal, wait=self.stepped)
        with closing(navigator):
            self.bridge.run(self.controller, seconds, motion=navigator, until=self._finished)
