"""Checks every reading and limits every command, in simulation too. A trip raises a Fault.

A limit is a wall, and a fault is the last resort: the trips lie beyond the limits that `walls.py` keeps.
"""

from collections.abc import Callable

import numpy as np

from armbridge.config.arm import Arm
from armbridge.config.limits import effort_rates, grip_efforts, position_margins
from armbridge.errors import Fault
from armbridge.hardware.backend import Modes
from armbridge.hardware.wiring import motors_of
from armbridge.logs.ticks import AGE, COMMAND_ROWS, QD, TEMPERATURE, VOLTAGE, Q
from armbridge.runtime import clamps
from armbridge.runtime.refusals import unsafe_unattended
from armbridge.runtime.trips import InstabilityTrip, ResidualTrip, RunawayTrip
from armbridge.runtime.walls import Walls
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.control.gains import Gains, joint_gains
from armbridge_controllers.control.signals import Target
from armbridge_controllers.control.survey import survey

_SPEED_MARGIN = 1.3
_NO_LIMIT = 1e12  # where infinity times a step of no length would be NaN
_TRACKING = {"rad": 0.5, "m": 0.1}
_HEAT_MARGIN = 5.0  # deg C short of a servo's own shutdown, which leaves time to park
_SECONDS_TO_BRAKE = 0.2  # from full speed, if the effort allows
_LAG_SECONDS = 0.1  # by which a position servo may trail its target

CollisionAhead = Callable[[Array, Array, Target | None], tuple[str, str] | None]


class Guard:
    """`gains` are those that the arm is held with. `usual_tracking` (n,) is finite even with no trip."""

    def __init__(
        self, arm: Arm, modes: Modes, gains: Gains, collision_ahead: CollisionAhead | None = None
    ) -> None:
        self._arm, self._joints, n = arm, arm.description.independent, arm.model.n
        self._full_bounds = _bounds(arm, modes)
        self._bounds = self._full_bounds.copy()
        self.gains, self.walls = gains, Walls(arm, self._bounds, gains)
        self._collision_ahead = None if "collision" in arm.file.guard.off else collision_ahead
        self._is_unattended, self._takes_torque = not arm.watchdog, ~modes.position_only
        self._residual, self._instability = ResidualTrip(arm), InstabilityTrip(arm, self._takes_torque)
        self.runaway = RunawayTrip(arm)
        self._no_push, self._command = np.zeros(n), np.zeros((5, n))
        self._is_standing_down = False
        unwatched = np.where([joint.gripper for joint in arm.joints], np.inf, 0.0)
        usual = [_TRACKING[joint.unit] for joint in self._joints]
        self.usual_tracking = np.minimum(self._bounds[clamps.TRACKING], usual) + unwatched
        self._live_margin = self._bounds[clamps.MARGIN] + unwatched

    def stand_down(self) -> None:
        """For a lesson in simulation: no trips and no walls. Only the limits on effort are kept."""
        bounds = self._full_bounds
        bounds[[clamps.LOWER, clamps.FLOOR]] = -np.inf
        bounds[[clamps.UPPER, clamps.CEILING, clamps.SPEED_TRIP, clamps.TRACKING]] = np.inf
        bounds[[clamps.SPEED, clamps.EFFORT_STEP]] = _NO_LIMIT
        self._bounds[:] = bounds
        self._collision_ahead, self._is_standing_down = None, True

    def arm_all(self) -> None:
        """Restores every trip, and compiles the checks, which must not happen with a motor on."""
        self._bounds[:] = self._full_bounds
        self.runaway.suspect(None)
        reading, request, sent, totals = (np.zeros((rows, len(self._joints))) for rows in (6, 5, 5, 2))
        clamps.first_trip(reading, self._bounds, True)
        clamps.first_tracking_error(reading, reading[Q], self._bounds)
        self.limit(0.0, 0.0, reading, request, sent, totals)

    def allow_start(self, q: Array) -> None:
        """An arm may lie on its stops, a little past its limits; that is no trip unless it goes further."""
        past = np.maximum(self._bounds[clamps.LOWER] - q, q - self._bounds[clamps.UPPER])
        self._bounds[clamps.MARGIN] += np.clip(past, 0.0, 3 * self._bounds[clamps.MARGIN])
        self.walls.reset()
        self.allow_pose(q)

    def allow_pose(self, q: Array) -> None:
        """A joint that is past a limit now is not pulled back, but goes no further."""
        self._bounds[clamps.FLOOR] = np.fmin(self._bounds[clamps.LOWER], q)
        self._bounds[clamps.CEILING] = np.fmax(self._bounds[clamps.UPPER], q)

    def slow_to(self, share: float) -> None:
        """Keeps every joint to this share of its velocity limit, even if the trip on velocity is off."""
        self._bounds[clamps.SPEED] = share * self._full_bounds[clamps.SPEED]
        self._bounds[clamps.SPEED_TRIP] = _SPEED_MARGIN * self._full_bounds[clamps.SPEED]

    def silent(self, reading: Array, share: float = 1.0) -> Mask:
        """The joints whose samples have reached this share of the age that trips."""
        return np.asarray(reading[AGE] > share * self._full_bounds[clamps.OLDEST])

    def ignore(self, joints: Mask) -> None:
        """Stops watching just these joints' age and tracking, so that the others can be brought down."""
        for row in (clamps.OLDEST, clamps.TRACKING):
            self._bounds[row] = np.where(joints, np.inf, self._full_bounds[row])

    def check_reading(self, reading: Array, *, all_trips: bool) -> None:
        """Without `all_trips`, only a reading that is stale or not finite trips."""
        trip, joint = clamps.first_trip(reading, self._bounds, all_trips)
        if trip:
            raise self._fault(clamps.TRIPS[trip], joint, self._explain(clamps.TRIPS[trip], joint, reading))

    def check_tracking(self, reading: Array, target: Array) -> None:
        if (j := clamps.first_tracking_error(reading, target, self._bounds)) >= 0:
            error, unit = abs(target[j] - reading[Q, j]), self._joints[j].unit
            raise self._fault(
                "tracking",
                j,
                f"is {error:.3g} {unit} from its target, over its tracking limit of "
                f"{self._bounds[clamps.TRACKING, j]:.3g}. "
                "Check for an obstacle, a wrong sign, and gains or an effort limit that are too low.",
            )

    def check_surroundings(
        self, t: float, reading: Array, clear_target: Target | None, is_live: bool
    ) -> None:
        """Trips before a known collision, and on a torque that the model cannot explain.

        `clear_target` is this tick's target if its motion is known to keep clear of everything. One that
        `is_live` slides along things, where any sag or lag would trip, so the arm must have left it first.
        """
        ahead = self._collision_ahead
        if ahead and is_live and clear_target is not None:
            allowed = self._live_margin + _LAG_SECONDS * np.abs(reading[QD])
            ahead = ahead if (np.abs(reading[Q] - clear_target.q) > allowed).any() else None
        if ahead and (bodies := ahead(reading[Q], reading[QD], clear_target)):
            raise Fault(
                f"{bodies[0]} was about to hit {bodies[1]}. Plan a route round it.", cause="collision"
            )
        if not self._is_standing_down and (trip := self._residual.check(t, reading)):
            raise self._fault("residual", *trip)

    def limit(
        self,
        t: float,
        dt: float,
        reading: Array,
        request: Array,
        sent: Array,
        totals: Array,
        *,
        push: Array | None = None,
        followed: Array | None = None,
        walls: bool = True,
    ) -> None:
        """Turns `request` (5, n) into `sent`. `totals` (2, n) gets the whole torque of each.

        On entry `sent` and `totals` hold the tick of `dt` before, or NaN. `followed` (3, n) is the target, if
        the controller follows it.
        """
        push, command = self._no_push if push is None else push, self._command
        if (j := clamps.accept(request, push, reading, self._bounds, command, totals)) >= 0:
            asked = ", ".join(
                f"{row} {value:g}" for row, value in zip(COMMAND_ROWS, request[:, j], strict=True)
            )
            raise self._fault(
                "command", j, f"was asked for {asked}. Values must be finite, and gains not negative."
            )
        if walls and not self._is_standing_down:
            self.walls.restrain(t, reading, totals[1], followed, command)
        clamps.clamp(command, reading, self._bounds, dt, sent, totals)

    def check_run(
        self, t: float, dt: float, reading: Array, request: Array, sent: Array, totals: Array, *, floats: bool
    ) -> None:
        """The trips on what a run's controller asks, after `limit`. One that `floats` follows no target."""
        if self._is_standing_down:
            return
        if trip := self._instability.check(dt, request, totals[0]):
            raise self._fault("bus", *trip)
        if floats and (trip := self.runaway.check(t, reading, totals[1])):
            raise self._fault("torque_scale", *trip)
        if not self._is_unattended:
            return
        if (loose := unsafe_unattended(self._arm, reading[Q], sent) & self._takes_torque).any():
            raise self._fault(
                "command",
                int(np.argmax(loose)),
                "was given too soft a spring to hold it if the host died, and bus.watchdog is 0. "
                "Raise kp, or turn the watchdog on.",
            )

    def _fault(self, cause: str, joint: int, message: str) -> Fault:
        name = self._joints[joint].name
        return Fault(f"{name} {message}", cause=cause, joint=name)

    def _explain(self, cause: str, j: int, reading: Array) -> str:
        q, unit, bounds = reading[Q, j], self._joints[j].unit, self._bounds[:, j]
        nearest = np.clip(q, bounds[clamps.LOWER], bounds[clamps.UPPER])
        motor = f"(id {self._arm.joints[j].id})"
        if cause == "stale" and len(self._joints) > 1 and self.silent(reading, 0.5).all():
            return (
                f"and every other servo have not answered for {reading[AGE, j] * 1000:.0f} ms. "
                "Check the power and the bus's cable."
            )
        return {
            "reading": f"{motor} gave a position or velocity that is not finite. Check its encoder.",
            "stale": f"{motor} has not answered for {reading[AGE, j] * 1000:.0f} ms. Check its cable.",
            "position": f"is at {q:.3g} {unit}, past its limit of "
            f"{nearest:.3g} {unit}. Check the command and its zero.",
            "velocity": f"reached a velocity of {abs(reading[QD, j]):.3g} {unit}/s, over its limit of "
            f"{bounds[clamps.SPEED]:.3g}. Check the command, its sign and the model's masses.",
            "temperature": f"{motor} has a temperature of {reading[TEMPERATURE, j]:.0f} C, over the limit of "
            f"{bounds[clamps.HOTTEST]:.0f}. Let it cool.",
            "voltage": f"{motor} has a supply voltage of {reading[VOLTAGE, j]:.1f} V, outside "
            f"{bounds[clamps.LEAST_VOLTS]:g} to {bounds[clamps.MOST_VOLTS]:g}. Check the power supply.",
        }[cause]


def _bounds(arm: Arm, modes: Modes) -> Array:
    limits, settings, joints = arm.limits, arm.file.guard, arm.description.independent
    gains, grips = joint_gains(arm.model, 1 / arm.rate), grip_efforts(limits, arm.joints)
    effort = np.minimum(limits.effort, grips)

    bounds = np.empty((clamps.ROWS, len(joints)))
    bounds[clamps.LOWER], bounds[clamps.UPPER] = limits.lower, limits.upper
    bounds[clamps.FLOOR], bounds[clamps.CEILING] = limits.lower, limits.upper
    bounds[clamps.MARGIN] = position_margins(joints)
    bounds[clamps.SPEED], bounds[clamps.EFFORT] = limits.velocity, effort
    bounds[clamps.SPEED_TRIP] = np.inf if "velocity" in settings.off else _SPEED_MARGIN * limits.velocity
    bounds[clamps.EFFORT_STEP] = effort_rates(limits, arm.joints)
    tracking = [
        each.tracking or _TRACKING[joint.unit] for each, joint in zip(arm.joints, joints, strict=True)
    ]
    bounds[clamps.TRACKING] = np.inf if "tracking" in settings.off else tracking
    bounds[clamps.TRACKING, np.isfinite(grips)] = np.inf  # a gripper that is blocked is gripping
    bounds[clamps.OLDEST] = max(settings.sample_age, 3 / arm.rate)
    shutdown = np.inf if modes.shutdown_temperature is None else modes.shutdown_temperature
    bounds[clamps.HOTTEST] = np.minimum(settings.temperature, shutdown - _HEAT_MARGIN)
    bounds[clamps.LEAST_VOLTS], bounds[clamps.MOST_VOLTS] = settings.voltage or (0.0, np.inf)
    bounds[clamps.POSITION_ONLY] = modes.position_only
    bounds[clamps.MOST_KP], bounds[clamps.MOST_KD] = modes.max_kp, modes.max_kd
    loads = survey(arm.model)
    spare = np.maximum(effort - loads.gravity, 0.2 * effort)
    affordable = spare / np.maximum(np.diag(loads.coupling), 1e-12)
    bounds[clamps.BRAKING] = np.minimum(
        affordable, np.maximum(limits.velocity / _SECONDS_TO_BRAKE, limits.acceleration)
    )
    for j, motor in enumerate(motors_of(arm)):
        squared_gear = arm.gears[j, j] ** 2
        bounds[clamps.SERVO_KP, j] = motor.stiffness * squared_gear if motor.stiffness else gains.kp[j]
        bounds[clamps.SERVO_KD, j] = gains.kd[j] if motor.damping is None else motor.damping * squared_gear
    # With so little effort a gripper would crawl, so its D term and half a tick are made up for too.
    slowing = (
        np.array([joint.servo_derivative for joint in arm.joints]) + bounds[clamps.SERVO_KP] / arm.rate / 2
    )
    bounds[clamps.LEAD_KD] = bounds[clamps.SERVO_KD] + np.where(np.isfinite(grips), slowing, 0.0)
    bounds[clamps.MOST_LEAD] = limits.effort
    # Such a servo brakes with its own spring, and so overshoots by I a / kp.
    gentle = (
        0.25 * bounds[clamps.MARGIN] * bounds[clamps.SERVO_KP] / np.maximum(np.diag(loads.coupling), 1e-12)
    )
    np.minimum(bounds[clamps.BRAKING], gentle, out=bounds[clamps.BRAKING], where=modes.position_only)
    return bounds
