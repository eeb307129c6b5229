"""A whole `teleop`: opens both arms, and steps the follower after the leader until it is told to stop."""

import logging
from collections.abc import Callable, Sequence, Sized
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import numpy as np

from armbridge.bridge import Bridge, arm_of, attach, attach_window
from armbridge.config.arm import Arm
from armbridge.config.buses import branches, ports_of
from armbridge.config.load import load_arm
from armbridge.config.runnable import runnable
from armbridge.errors import BusError, Fault
from armbridge.logs.demonstration import FOLLOWING, GOAL, LEADER
from armbridge.outputs import refuse_overwrite
from armbridge.runtime.backends import choose_clock
from armbridge.runtime.controllers import make_controller, parse_settings
from armbridge.runtime.live_targets import check_seconds
from armbridge.view.web.page import WebOptions
from armbridge.workflows.bench.monitor import RunMonitor
from armbridge.workflows.bench.run import Operator
from armbridge.workflows.teleop.leader import Leader, Rehearsal, opened_leader
from armbridge.workflows.teleop.pairing import Approach, Pairing, pair
from armbridge.workflows.web import served
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.signals import Controller
from armbridge_urdf.errors import InputError

_HIGHEST_RATE = 200.0  # Hz: ample for the motion of a hand
_LONGEST_STEP = 0.1  # s of an approach that one late reading may count for
_AFTER_THE_HAND = 0.5  # s for the follower to arrive

_log = logging.getLogger("armbridge")


@dataclass(frozen=True, kw_only=True)
class TeleopOptions:
    """As the command takes them. `backend`, `port`, `start` and the controller are the follower's."""

    leader: str | Path | Arm
    follower: str | Path | Arm
    leader_port: str | None = None
    floating: bool = False
    hand: Path | None = None
    matches: Sequence[str] = ()
    backend: str = "hardware"
    port: str | None = None
    clock: str | None = None
    start: str | None = None
    controller: str = "impedance"
    settings: Sequence[str] = ()
    seconds: float | None = None
    log: Path | None = None
    view: bool = False
    web: WebOptions | None = None
    force: bool = False


@dataclass(eq=False)
class Session:
    """`peak` and `rms` (n,) are how far the follower was from its goal, while it followed.

    `approach` is the seconds that the first approach took. `lost` is why the leader is silent, if it is.
    `ended_by` is the follower's fault, or Ctrl-C.
    """

    leader: Arm
    follower: Arm
    pairing: Pairing
    monitor: RunMonitor
    seconds: float = 0.0
    followed: float = 0.0
    approach: float | None = None
    silences: int = 0
    lost: str | None = None
    ended_by: Fault | KeyboardInterrupt | None = None
    peak: Array = field(init=False)
    _squares: Array = field(init=False)

    def __post_init__(self) -> None:
        self.peak, self._squares = np.zeros((2, self.follower.model.n))

    @property
    def rms(self) -> Array:
        return np.sqrt(self._squares / (self.followed or np.nan))

    def note_error(self, error: Array, seconds: float) -> None:
        self.followed += seconds
        self.peak, self._squares = np.maximum(self.peak, np.abs(error)), self._squares + seconds * error**2


def teleop(options: TeleopOptions, operator: Operator | None = None) -> Session:
    """Bad input is refused before the follower is powered."""
    leader, written = runnable(load_arm(options.leader)), load_arm(options.follower)
    follower, is_real = runnable(written), _checked(options, leader, written)
    session = Session(leader, follower, pair(leader, follower, options.matches), RunMonitor(follower))
    controller = make_controller(options.controller, follower, parse_settings(options.settings, follower))
    if not getattr(controller, "follows_target", True):
        raise InputError(
            f"the {options.controller} controller follows no target; to float the leader, give --float"
        )
    rehearsal = None if options.hand is None else Rehearsal(leader, options.hand)
    if (names := session.pairing.names(leader, follower)) != {name: name for name in follower.joint_names}:
        pairs = (
            f"{name} follows {source}" if source else f"{name} holds still" for name, source in names.items()
        )
        _log.info("%s. --match changes that.", "; ".join(pairs))
    try:
        with ExitStack() as stack:
            window = None
            if options.view:
                from armbridge.view.window import Window

                window = stack.enter_context(closing(Window(follower)))
            requests: Sized = (
                stack.enter_context(operator(follower, session.monitor, False)) if operator else ()
            )
            # The leader is opened last and closed last, so that it floats until the follower has stopped.
            leaders = stack.enter_context(ExitStack())
            bridge = Bridge(
                written,
                options.backend,
                log=options.log,
                port=options.port,
                start=options.start,
                clock="real" if is_real else "stepped",
                overwrite=options.force,
            )
            attach(stack.enter_context(bridge), session.monitor)
            if window:
                attach_window(bridge, window)
            page = stack.enter_context(served(bridge, options.web))
            try:
                source = leaders.enter_context(
                    opened_leader(leader, options.leader_port, rehearsal, floating=options.floating)
                )
            except (BusError, InputError) as error:
                raise type(error)(f"the leader: {error}") from error
            except Fault as fault:
                fault.add_note("That was the leader; the follower was not powered.")
                raise

            def is_stopped() -> bool:
                return bool(len(requests) or (window and not window.is_open) or (page and page.is_stopped))

            seconds = inf if options.seconds is None else options.seconds
            _follow(session, bridge, controller, source, rehearsal, seconds, is_stopped)
    except (Fault, KeyboardInterrupt) as error:
        session.ended_by = error
    return session


def _checked(options: TeleopOptions, leader: Arm, follower: Arm) -> bool:
    """Refuses options that make no sense. Returns whether the clock is the real one."""
    check_seconds(options.seconds)
    if options.hand and options.leader_port:
        raise InputError("--hand emulates the leader; leave out --leader-port")
    if not (options.hand or options.leader_port or leader.has_ports):
        raise InputError("give the leader's --leader-port, or rehearse with --hand FILE")
    if options.clock == "stepped" and not options.hand:
        raise InputError(
            "a leader on a port moves in real time; leave out --clock, or rehearse with --hand FILE"
        )
    if options.port and options.backend != "hardware":
        raise InputError(
            f"--port {options.port} is for a real follower, but the backend is {options.backend}"
        )
    if options.backend == "hardware" and not options.hand:
        ports = set(ports_of(leader, branches(leader), options.leader_port))
        for port in ports.intersection(ports_of(follower, branches(follower), options.port)):
            raise InputError(f"the leader and the follower are both on {port}; each needs a port of its own")
    names = [name for j, name in enumerate(leader.joint_names) if not leader.joints[j].calibrated]
    if names and not options.hand:
        problem = (
            f"{leader.label}: the leader is not calibrated, so its angles may be wrong: {', '.join(names)}"
        )
        if options.backend == "hardware":
            raise InputError(f"{problem}; run `armbridge calibrate` on it")
        _log.warning(problem)
    if options.log:
        refuse_overwrite(options.log.expanduser(), options.force, suffix=".mcap")
    is_watched = options.view or options.web or not options.hand
    return choose_clock(options.backend, options.clock or ("real" if is_watched else None)).real


def _follow(
    session: Session,
    bridge: Bridge,
    controller: Controller,
    leader: Leader,
    rehearsal: Rehearsal | None,
    seconds: float,
    is_stopped: Callable[[], bool],
) -> None:
    """Streams the leader's poses to the follower. Each time the leader is back, a new approach begins."""
    follower = arm_of(bridge)
    period = 1 / min(follower.rate, session.leader.rate, _HIGHEST_RATE)
    state = bridge.step(controller=controller)
    goal, began, elapsed = bridge.pose("here"), state.t, 0.0
    approach: Approach | None = None
    was_following = False
    while session.seconds < seconds - period / 2 and not is_stopped():
        if (pose := leader.read(elapsed)) is None:
            if session.lost is None:
                session.silences += 1
                _log.warning("the leader has gone silent, so the follower holds: %s", leader.trouble)
            approach, session.lost = None, leader.trouble
        else:
            wanted, session.lost = session.pairing.follower_pose(pose, goal), None
            if approach is None:
                approach = Approach(follower, goal, wanted)
                _log.info("Going slowly to the leader's pose.")
            goal = approach.advance(wanted, min(elapsed, _LONGEST_STEP))
            for name, value in zip(session.leader.joint_names, pose.tolist(), strict=True):
                bridge.record(LEADER + name, value)
        is_following = approach is not None and approach.has_arrived
        bridge.record(FOLLOWING, is_following)
        bridge.record(GOAL, goal)
        if is_following and not was_following:
            _log.info("Following.")
            session.approach = session.seconds if session.approach is None else session.approach
            if rehearsal:
                rehearsal.begin()
        before, state, was_following = state.t, bridge.step(goal, period, controller=controller), is_following
        elapsed, session.seconds = state.t - before, state.t - began
        if is_following:
            session.note_error(goal - state.q, elapsed)
        if rehearsal and seconds == inf and (rehearsal.has_ended or session.lost):
            seconds = session.seconds + _AFTER_THE_HAND
