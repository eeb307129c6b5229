"""Sets an arm up to measure one joint: finds room to move it, runs each motion, and keeps the ticks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from armbridge.bridge import Bridge, arm_of, attach
from armbridge.config.arm import Arm
from armbridge.config.limits import position_margins
from armbridge.config.poses import PoseLike
from armbridge.errors import Fault
from armbridge.hardware.loops import position_only, servos_of
from armbridge.logs.ticks import Event, Phase, Ticks
from armbridge.runtime.controllers import make_controller, parse_settings
from armbridge.runtime.planning.open_bench import OpenBench
from armbridge.sim.collision_model import CollisionModel
from armbridge_controllers.arrays import Array
from armbridge_controllers.control.asking import delivered_by
from armbridge_controllers.dynamics import servo
from armbridge_controllers.measurement.signals import Probe
from armbridge_controllers.trajectories.base import Motion
from armbridge_controllers.trajectories.glide import Glide
from armbridge_urdf.errors import InputError

_SLOW = 0.25  # of the limits, on the way to the test's pose
_PLACES = 1001  # along the joint's range, that are tried for room
_LEAST_SHARE = 0.25  # of a test's usual travel, that it can make do with
_TICKS_ARRIVE = 5.0  # s within which another process has sent a run's last ticks


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How to open the arm, as the command takes it. `amplitude` is in the joint's unit."""

    arm: Arm
    joint: int
    backend: str = "sim"
    port: str | None = None
    clock: str | None = None
    start: PoseLike | None = None
    amplitude: float | None = None
    settings: Sequence[str] = ()
    log: Path | None = None
    force: bool = False
    outcomes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.arm.joint_names[self.joint]

    @property
    def unit(self) -> str:
        return self.arm.description.independent[self.joint].unit

    @property
    def effort_unit(self) -> str:
        return self.arm.description.independent[self.joint].effort_unit

    @property
    def is_servo(self) -> bool:
        """Whether the joint is on a position-only servo."""
        return bool(position_only(self.arm)[self.joint])

    @property
    def second_log(self) -> Path | None:
        """For a position servo that is run again at half its gain."""
        return self.log.with_stem(f"{self.log.stem}-half-gain") if self.log and self.is_servo else None

    def sized(self, radians: float) -> float:
        """The `amplitude` that was asked for, or else `radians`; a prismatic joint gets 0.2 m for each."""
        return self.amplitude or radians * (1.0 if self.unit == "rad" else 0.2)


@dataclass(frozen=True, eq=False)
class Trace:
    """One motion's ticks. Indexing gives the measured joint's column (N,)."""

    arm: Arm
    joint: int
    ticks: Ticks

    def __getitem__(self, name: str) -> Array:
        values = self.ticks[name]
        return values if values.ndim == 1 else values[:, self.joint]

    @property
    def t(self) -> Array:
        """When each position was sampled."""
        return np.maximum.accumulate(self["t"] - self["age"])

    @property
    def torque(self) -> Array | None:
        """What the drive gave the joint, if it measures that."""
        if np.isnan(self["effort"]).any():
            return None
        return delivered_by(self.arm.model.drives)(np.nan_to_num(self.ticks["effort"]))[:, self.joint]

    @cached_property
    def pull(self) -> Array:
        """How far a position servo's setpoint, which ramps to each goal in turn, was from its joint."""
        own, sent_at = servo_loop(self.arm, self.joint), self["sent_at"].copy()
        ramp = (min(own[key], servo.UNLIMITED) for key in ("speed", "acceleration"))
        setpoints = servo.setpoints(sent_at, self["sent_position"].copy(), *ramp)[0]
        return np.asarray(np.interp(self.t, sent_at + 0.5 / self.arm.rate, setpoints) - self["q"])


class Bench:
    """Opened by `opened`. `place` comes before `follow`."""

    def __init__(self, setup: Setup, bridge: Bridge) -> None:
        self.setup, self.arm, self._bridge = setup, arm_of(bridge), bridge
        self._record = _Record(setup.outcomes)
        attach(bridge, self._record)
        self._changes = parse_settings(setup.settings, self.arm)
        self.probe, self.travel = Probe(self.arm.home, setup.joint), 0.0

    @property
    def measures_effort(self) -> bool:
        effort = self._bridge.state.effort
        return effort is not None and bool(np.isfinite(effort[self.setup.joint]))

    def place(self, travel: float, *, balanced: bool = False) -> float:
        """Takes the joint slowly to the nearest place where it can go `travel` each way. Returns that travel.

        It is less if there is no such place, unless an amplitude was asked for. If `balanced`, the place is
        one where the joint carries as little weight as it can. Nothing is powered unless there is a place.
        """
        setup, arm, j = self.setup, self.arm, self.setup.joint
        here = self._bridge.state.q if setup.start is None else arm.pose(setup.start)
        here = np.clip(here, arm.limits.lower, arm.limits.upper)
        low, high = _room(arm, j, here)
        if (room := (high - low) / 2) < travel * (1.0 if setup.amplitude else _LEAST_SHARE):
            raise InputError(
                f"at this pose {setup.name} has {max(room, 0):.3g} {setup.unit} each way, clear of its "
                f"limits and of anything to hit, and the test needs {travel:.3g}; "
                "give a --start with more room, or a smaller --amplitude"
            )
        travel = self.travel = min(travel, room)
        poses = np.tile(here, (_PLACES, 1))
        poses[:, j] = np.linspace(low + travel, high - travel, _PLACES)
        poses[0, j] = np.clip(here[j], low + travel, high - travel)
        cost = np.abs(poses[:, j] - here[j])
        if balanced:
            weight = np.abs(arm.model.gravity_torques(poses)[:, j])
            cost[weight > weight.min() + 0.01 * np.ptp(weight) + 1e-4 * arm.limits.effort[j]] = np.inf
        self.probe = Probe(poses[np.argmin(cost)], j)
        self.follow(Glide(here, self.probe.pose, arm.limits, _SLOW))
        return travel

    def follow(self, motion: Motion, controller: str = "impedance", seconds: float = 0.0) -> Trace:
        changes = self._changes if controller == "impedance" else None
        self._record.forget()
        state = self._bridge.run(
            make_controller(controller, self.arm, changes), seconds or motion.duration, motion=motion
        )
        return Trace(self.arm, self.setup.joint, self._record.run_until(state.t))


@contextmanager
def opened(setup: Setup) -> Iterator[Bench]:
    """Leaving it runs the stop policy."""
    with Bridge(
        setup.arm,
        setup.backend,
        log=setup.log,
        port=setup.port,
        start=setup.start,
        clock=setup.clock,
        overwrite=setup.force,
    ) as bridge:
        yield Bench(setup, bridge)


def servo_loop(arm: Arm, joint: int) -> dict[str, float]:
    """The rows of `Servos` for one joint, as the arm file has them."""
    servos = servos_of(arm)
    return {key: float(values[joint]) for key, values in vars(servos).items() if key != "delay"}


def _room(arm: Arm, joint: int, here: Array) -> tuple[float, float]:
    """The stretch about `here` along which the joint, moving alone, is clear of limits and obstacles."""
    travel = arm.limits.upper[joint] - arm.limits.lower[joint]
    margin = min(position_margins(arm.description.independent)[joint], 0.1 * travel)
    poses = np.tile(here, (_PLACES, 1))
    ends = np.clip(
        [arm.limits.lower[joint], arm.limits.upper[joint]], here[joint] - np.pi, here[joint] + np.pi
    )
    places = poses[:, joint] = np.linspace(ends[0], ends[1], _PLACES)
    if arm.file.scene is not None:
        blocked = places[~CollisionModel(arm).space.is_free(poses)]
    else:
        with closing(OpenBench(arm)) as bench:
            blocked = places[~bench.room_about(here)(poses)]
    low, high = (
        blocked[blocked <= here[joint]].max(initial=ends[0]),
        blocked[blocked > here[joint]].min(initial=ends[1]),
    )
    return float(low + margin), float(high - margin)


class _Record:
    """A sink that keeps the ticks of the last run, and notes in `outcomes` what became of the arm."""

    def __init__(self, outcomes: list[str]) -> None:
        self._rows: list[Array] = []
        self._outcomes, self._arrived = outcomes, threading.Condition()

    def forget(self) -> None:
        with self._arrived:
            self._rows = []

    def run_until(self, t: float) -> Ticks:
        with self._arrived:
            if not self._arrived.wait_for(lambda: self._rows and self._rows[-1][-1, 0] >= t, _TICKS_ARRIVE):
                raise Fault("the test's readings did not arrive; try it on a less busy machine", cause="bus")
            ticks = Ticks(np.concatenate(self._rows))
        return Ticks(ticks.rows[ticks["phase"] == Phase.RUN])

    def add_ticks(self, ticks: Ticks) -> None:
        with self._arrived:
            self._rows.append(ticks.rows)
            self._arrived.notify_all()

    def add_event(self, event: Event) -> None:
        if event.kind == "stop":
            self._outcomes.append(event.details["outcome"])

    def close(self) -> None:
        """What was kept stays."""
