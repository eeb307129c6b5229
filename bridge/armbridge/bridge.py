"""The user's handle on an arm: it checks what is asked, plans the motion, and calls the supervisor."""

import logging
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from math import inf
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from armbridge.clock import Clock
from armbridge.config.arm import Arm
from armbridge.config.load import load_arm
from armbridge.config.poses import PoseLike
from armbridge.config.runnable import repairs, runnable
from armbridge.connection import Connection
from armbridge.hardware.backend import Backend
from armbridge.logs.history import History
from armbridge.logs.log import Log
from armbridge.logs.signals import Shapes
from armbridge.logs.ticks import Sink
from armbridge.outputs import refuse_same
from armbridge.runtime import payload
from armbridge.runtime.backends import choose_clock
from armbridge.runtime.client import head_start
from armbridge.runtime.controllers import (
    ControlFunction,
    FunctionController,
    accepts,
    check_controller,
    identity,
    is_built_in,
)
from armbridge.runtime.live_targets import LiveTargets, check_seconds
from armbridge.runtime.messages import OWN_LOOP, Run
from armbridge.runtime.motions import MotionPlanner, check_run
from armbridge.runtime.refusals import refuse_beyond_reach, refuse_unfit
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.laws import Impedance
from armbridge_controllers.control.observer import tool_mass
from armbridge_controllers.control.signals import Command, Controller, State
from armbridge_controllers.dynamics.model import Model, warm_up
from armbridge_controllers.kinematics.tool_pose import ToolPose
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.kick import Kick
from armbridge_controllers.trajectories.weighing import WeighingLift
from armbridge_urdf.errors import InputError

if TYPE_CHECKING:
    from armbridge.runtime.client import SupervisorProcess
    from armbridge.runtime.stopping import Outcome
    from armbridge.runtime.supervisor import Supervisor
    from armbridge.view.window import Window
    from armbridge.world import World

_log = logging.getLogger("armbridge")


class Bridge:
    """An arm on one backend at a time: "sim", "emulated" or "hardware". Opening it powers nothing.

    Use it in a `with` block: leaving it, in any way, runs the arm's stop policy. `start` is where a
    simulated or emulated arm begins, and where a real one glides before its first run. `clock` is
    "real" or "stepped"; by default only a simulation with no window is stepped. `trips=False`
    turns the guard's trips and walls off, in "sim" alone.
    """

    def __init__(
        self,
        arm: str | Path | Arm,
        backend: str | Backend = "sim",
        *,
        log: str | Path | None = None,
        port: str | None = None,
        rate: float | None = None,
        start: PoseLike | None = None,
        clock: str | Clock | None = None,
        view: bool = False,
        overwrite: bool = False,
        trips: bool = True,
    ) -> None:
        if not trips and backend != "sim":
            raise InputError(
                "the guard's trips can be turned off only in sim; leave them on, or see guard.off"
            )
        self._port, self._clock, self._viewed = port, clock, view
        self._log_path = None if log is None else Path(log).expanduser()
        self._approach: Array | None = None  # where a real arm glides before its first run
        self._payload: payload.Payload | None = None
        self._live_key: object = None  # of the controller on the live target, if there is one
        self._instances: dict[int, tuple[int, Controller]] = {}
        first_clock = self._clock_for(backend, clock)
        with head_start(first_clock.real):
            loaded = load_arm(arm) if rate is None else load_arm(arm).changed(rate=rate)
            self._as_written = runnable(loaded)
            self._arm = payload.with_own_model(self._as_written)
            self._start = None if start is None else self._arm.pose(start)
            self._planner, self._targets = MotionPlanner(self._arm), LiveTargets(self._arm)
            self._history, self._shapes = History(self._as_written), Shapes()
            self._impedance = Impedance(self._arm.model)
            for note in repairs(loaded, self._arm):
                _log.warning(note)
            connection = self._connection = Connection(self._arm, trips=trips)
            connection.sinks.attach(self._history)
            connection.cleanup.callback(self._planner.close)
            try:
                if self._log_path is not None:
                    connection.open_log(self._log_path, overwrite=overwrite)
                if view:
                    connection.open_window()
                warm_up(self._arm.model)
                connection.close_at_exit()
                self._open(backend, first_clock)
            except BaseException as error:
                connection.close(error)
                raise

    @property
    def model(self) -> Model:
        return self._arm.model

    @property
    def state(self) -> State:
        """The arm as last measured."""
        return self._opened().state()

    @property
    def history(self) -> Log:
        """What has happened so far, as `read_log` gives it: the last 64 MB, and after closing too."""
        if (supervisor := self._connection.supervisor) is not None:
            supervisor.catch_up(self._history)
        return self._history.log()

    @property
    def world(self) -> "World":
        """The surroundings of a simulated or emulated arm. Each `switch` makes them anew."""
        return self._connection.world()

    def pose(self, pose: PoseLike) -> Array:
        """The joint positions (n,) of a pose that is given as `to` takes it: by its name, for one."""
        return self._arm.pose(pose, self._here)

    def step(
        self,
        to: PoseLike | ToolPose | Command | None = None,
        seconds: float | None = None,
        *,
        controller: Controller | ControlFunction | None = None,
    ) -> State:
        """Sets the live target, and returns the state `seconds` after the last step returned.

        That is one tick by default, and at once for 0. The arm goes there as fast as its limits allow,
        stops short of them and of obstacles, and holds if no more comes. Joints that a pose does not name
        keep their target, and None changes nothing. A `Command` goes to the guard as it is, and expires soon
        after its step. The controller is `Impedance` unless given, and is reset only when it changes.
        """
        supervisor = self._opened()
        check_seconds(seconds)
        seconds = None if seconds is None else float(seconds)  # a float32 would round the clock's time
        live_key = self._live_key if supervisor.is_live else None
        if isinstance(to, Command):
            if controller is not None:
                raise InputError("a Command takes the place of a controller; give one or the other")
            order = self._targets.order(to, seconds or 0.0, supervisor.modes, supervisor.state)
            if live_key != OWN_LOOP:
                self._go_live(None)
            return supervisor.step(order, seconds)
        if to is None and controller is None and live_key == OWN_LOOP:
            return supervisor.step(None, seconds)
        controller = self._impedance if controller is None else self._as_controller(controller)
        if live_key != self._key_of(controller):
            if to is not None:  # so that a bad target powers nothing
                self._targets.check(to)
            self._go_live(controller)
        return supervisor.step(None if to is None else self._targets.aim(to, self._here), seconds)

    def run(
        self,
        controller: Controller | ControlFunction,
        seconds: float | None = None,
        *,
        to: PoseLike | ToolPose | None = None,
        motion: str | Path | Motion | None = None,
        until: Callable[[], bool] | None = None,
        straight: bool = False,
    ) -> State:
        """Runs `controller` on a move `to` a pose, or on a `motion`, or else on holding still.

        With `straight`, the tool goes there in a line.
        A function of `(state, target)`, or of `state` alone, is a controller too.
        A motion is "hold", "kick", "sweep", "excite" or a file; the arm goes slowly to its start first.
        The run lasts `seconds`, or as long as the motion and a moment to settle, or `until()` is true.
        Afterwards the arm is held. Returns the last state; raises Fault, once the arm is stopped.
        """
        supervisor, arm = self._opened(), self._arm
        controller = self._as_controller(controller)
        check_controller(controller, arm)
        until = self._end_condition(until)
        check_run(arm, inf if seconds is None and until else seconds, to, motion, straight)
        if self._log_path and isinstance(motion, str | Path):
            refuse_same(self._log_path, Path(motion), "the motion")
        if supervisor.is_live:
            supervisor.end_live()
        state, anchor = supervisor.anchor()
        refuse_unfit(controller, arm, supervisor.modes, state)
        here = anchor if self._approach is None else self._approach
        goal = to if to is None or isinstance(to, ToolPose) else arm.pose(to, lambda: here)
        plan = self._planner.plan(supervisor, here, goal, motion, seconds, straight)
        refuse_beyond_reach(plan.motion, arm, supervisor.modes)
        first = self._approach if plan.motion is None or to is not None else plan.motion.sample(0.0).q
        moves = plan.motion is not None and plan.motion.duration > 0 and not isinstance(plan.motion, Kick)
        if isinstance(goal, ToolPose):
            goal = np.array([*goal.xyz, *(goal.rpy or ())])  # it is only compared with the next run's
        run = replace(
            self._prepare_run(controller, first, moves=moves),
            seconds=plan.seconds,
            until=until,
            motion=plan.motion,
            goal=None if seconds is None else goal,
            clear=plan.clear,
        )
        return supervisor.run(run)

    def watch(self, seconds: float | None = None, *, until: Callable[[], bool] | None = None) -> State:
        """Mirrors and logs the arm while sending only reads, as when it is moved by hand."""
        supervisor, seconds = self._opened(), inf if seconds is None else seconds
        check_run(self._arm, seconds, None, None)
        return supervisor.watch(Run(seconds, self._end_condition(until)))

    def record(self, name: str, value: ArrayLike) -> None:
        """Adds a number, or a row of them, to the signal `name` in the log and the history."""
        self._opened().record(name, self._shapes.checked(name, value))

    def weigh(self) -> float:
        """What the hand holds, in kg, with any payload that the model has. Afterwards the arm is held.

        The arm raises the tool a little and lets it down, twice in 3 s, so that friction cancels.
        """
        supervisor, arm, carried = self._opened(), self._arm, self._payload or self._arm.file.payload
        if supervisor.is_live:
            supervisor.end_live()
        state, here, place = supervisor.state(), self._here(), (carried.com, arm.file.payload.link)
        if state.effort is None:
            raise InputError(f"these {arm.drivers} servos do not measure their torque, so they cannot weigh")
        tool_mass(arm.model, here, 0 * state.effort, *place)  # which refuses a pose where no weight shows
        lift = WeighingLift(arm.model, arm.limits, here)
        began = self.run(self._impedance, lift.duration, motion=lift).t - lift.duration
        if (window := self._connection.window) is not None and not window.is_open:
            raise InputError("the window was closed, which ended the weighing")
        supervisor.catch_up(self._history)
        ticks = self._history.since(began + lift.window[0])
        rows = ticks["t"] < began + lift.window[1]
        beyond = tool_mass(arm.model, ticks["q"][rows], ticks["external"][rows], *place)
        return max(carried.mass + beyond, 0.0)

    def set_payload(self, mass: float, com: ArrayLike | None = None) -> None:
        """Changes the payload of `model`, for the guard and for every controller that was made with it.

        `mass` is in kg. `com` is in m, in the frame of the payload's link, and stays as it was unless given.
        """
        supervisor, carried = self._opened(), self._payload or self._arm.file.payload
        new = payload.payload_of(self._as_written, mass, carried.com if com is None else com)
        payload.refuse_too_heavy(self._as_written, new, supervisor.state().q)
        supervisor.set_payload(new)
        self._payload = new

    def switch(self, backend: str, *, port: str | None = None, start: PoseLike | None = None) -> None:
        """Runs the old backend's stop policy, then opens the new one, which also clears a fault.

        `start="measured"` begins a simulated or emulated arm where the old one is now. A real arm is
        never sent to a simulation's pose.
        """
        choose_clock(backend, None)
        if backend == "hardware" and not (port or self._port or self._arm.has_ports):
            raise InputError("there is no port to switch to; give one, or set bus.port in the arm file")
        if isinstance(start, str) and start == "measured":
            if backend == "hardware":
                raise InputError('a real arm starts where it is, and never from "measured"; leave start out')
            self._start = np.clip(self.state.q, self._arm.limits.lower, self._arm.limits.upper)
        elif start is not None or backend == "hardware":
            self._start = None if start is None else self._arm.pose(start)
        self._port = port or self._port
        clock = self._clock_for(backend, "real" if backend == "hardware" else self._clock)
        self._connection.close_backend()
        self._open(backend, clock)

    def close(self) -> None:
        """Runs the stop policy and closes the log. Raises any failure that has not been raised yet."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._connection.close(error)

    def _here(self) -> Array:
        return self._opened().anchor()[1] if self._approach is None else self._approach

    def _prepare_run(self, controller: Controller, first: Array | None, *, moves: bool) -> Run:
        """Enables the arm, takes it to the pose `first`, and resets a user's own controller."""
        self._approach = None
        name, settings = identity(controller)
        state = self._opened().prepare(first, name)
        if not is_built_in(controller):
            self._reset(controller, state)
        return Run(
            inf,
            controller=controller,
            name=name,
            instance=self._number_of(controller),
            settings=settings,
            reset_from=None if is_built_in(controller) else state,
            # A controller that does not say is taken to follow a target that moves.
            tracking=bool(getattr(controller, "follows_target", moves)),
            keeps_target=bool(getattr(controller, "follows_target", False)),
            floats=not getattr(controller, "follows_target", True),
        )

    def _key_of(self, controller: Controller) -> object:
        """A built-in controller is known by its model and settings, and a user's own by being that object."""
        if controller is self._impedance:
            return self._arm.model, Impedance.name, {}
        return (controller.model, *identity(controller)) if is_built_in(controller) else id(controller)

    def _go_live(self, controller: Controller | None) -> None:
        """With no controller, the user's own loop gives each command."""
        supervisor = self._opened()
        if controller is None:
            first, self._approach = self._approach, None
            supervisor.prepare(first, OWN_LOOP)
            run = Run(inf, name=OWN_LOOP)
        else:
            check_controller(controller, self._arm)
            refuse_unfit(controller, self._arm, supervisor.modes, supervisor.state())
            run = self._prepare_run(controller, self._approach, moves=True)
        self._targets.restart(supervisor.go_live(run))
        self._live_key = OWN_LOOP if controller is None else self._key_of(controller)

    def _clock_for(self, backend: str | Backend, clock: str | Clock | None) -> Clock:
        if clock is None or isinstance(clock, str):
            name = backend if isinstance(backend, str) else "hardware"
            clock = choose_clock(name, "real" if clock is None and self._viewed else clock)
        if clock.real and not isinstance(backend, str):
            raise InputError("on the real clock the supervisor opens the backend itself; give its name")
        return clock

    def _open(self, backend: str | Backend, clock: Clock) -> None:
        start, written = self._arm.home if self._start is None else self._start, self._as_written
        if self._payload is not None:  # gains and limits come from the arm file's, as they do in a replay
            payload.load(
                self._arm, payload.payload_of(written, written.file.payload.mass, written.file.payload.com)
            )
        self._connection.open_backend(backend, clock, self._port, start)
        if self._payload is not None:
            self._opened().set_payload(self._payload)
        self._approach = self._start if backend == "hardware" or not isinstance(backend, str) else None

    def _opened(self) -> "Supervisor | SupervisorProcess":
        return self._connection.opened()

    def _reset(self, controller: Controller, state: State) -> None:
        """The arm is held meanwhile, so this may take its time."""
        try:
            controller.reset(deepcopy(state))
        except InputError:
            raise
        except BaseException as error:
            with suppress(InputError):
                self._opened().stop(error)
            raise

    def _as_controller(self, given: Controller | ControlFunction) -> Controller:
        """A function is wrapped once, so that the log knows it again."""
        if not FunctionController.fits(given):
            return cast(Controller, given)
        known = (each for _, each in self._instances.values() if isinstance(each, FunctionController))
        return next((each for each in known if each.function == given), None) or FunctionController(given)

    def _number_of(self, controller: Controller) -> int:
        """From 0, in the order first seen. Each is kept, so that its address is not given to another."""
        return self._instances.setdefault(id(controller), (len(self._instances), controller))[0]

    def _end_condition(self, until: Callable[[], bool] | None) -> Callable[[], bool] | None:
        """`until`, or the closing of the window."""
        if until is not None and not accepts(until, 0):
            raise InputError("until must be a function of no arguments, such as lambda: bridge.state.t > 2")
        if (window := self._connection.window) is None:
            return until
        return lambda: not window.is_open or (until is not None and until())


# What the product's own workflows need of a bridge. Users are not promised these, so they are no methods.


def attach(bridge: Bridge, sink: Sink) -> None:
    """Gives `sink` every tick and event from now on, and closes it with the bridge."""
    bridge._connection.sinks.attach(sink)


def attach_window(bridge: Bridge, window: "Window") -> None:
    """As `attach`, and the window's mouse may drag a simulated arm."""
    attach(bridge, window)
    window.on_drag = bridge._connection.drag


def arm_of(bridge: Bridge) -> Arm:
    """The arm that runs, with any repairs made."""
    return bridge._arm


def halt(bridge: Bridge) -> None:
    """From any thread: runs the stop policy. Later runs raise a Fault whose cause is "halted"."""
    if (supervisor := bridge._connection.supervisor) is not None:
        supervisor.halt()


def is_simulated(bridge: Bridge) -> bool:
    return bridge._connection.is_simulated


def is_open(bridge: Bridge) -> bool:
    return bridge._connection.supervisor is not None


def release(bridge: Bridge, *, at_once: bool) -> "Outcome":
    """Turns off an arm that an earlier program left powered, having let it down unless `at_once`."""
    return bridge._opened().release(at_once)
