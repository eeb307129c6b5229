"""The built-in controllers. Gains are one number or one per joint; None takes the default."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from armbridge_controllers.arrays import Array
from armbridge_controllers.control.asking import asking_for
from armbridge_controllers.control.cartesian import DEFAULTS, ToolSpring, per_axis
from armbridge_controllers.control.gains import bandwidth, chosen, joint_gains
from armbridge_controllers.control.signals import Command, Restart, State, Target
from armbridge_controllers.dynamics.drives import FRICTION_TERMS
from armbridge_controllers.dynamics.model import Model
from armbridge_urdf.errors import InputError

HANDOVER_SECONDS = 0.25
_AT_REST = 1e-6  # rad/s
_CREEP = 0.05  # rad/s below which friction compensation from a measured speed fades out


@dataclass(eq=False)
class Law:
    """What the built-in controllers share: each starts from the torque in force and eases to its own.

    `follows_target` tells the guard to watch the tracking error. `needs_torque` marks a law that a
    position-only servo cannot run.
    """

    model: Model
    name: ClassVar[str]
    follows_target: ClassVar[bool] = True
    needs_torque: ClassVar[bool] = False
    _has_started = False

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"{type(self).__name__} needs a model, such as bridge.model, not {self.model!r}")
        if type(self) in BUILT_IN.values():  # a subclass may have settings of any kind
            for name in setting_names(type(self)):
                self._setting(name, 0.0)

    def _setting(self, name: str, default: float) -> Array:
        return chosen(name, getattr(self, name), np.full(self.model.n, default))

    def reset(self, state: State) -> None:
        in_force = state.effort if state.command is None else state.command
        self._inherited = None if in_force is None or np.isnan(in_force).any() else in_force.copy()
        self._step: Array | None = None
        self._since, self._has_started, self._eases = state.t, True, not isinstance(state, Restart)
        self._to_ask = asking_for(self.model.drives)
        self._start(state)

    def update(self, state: State, target: Target) -> Command:
        if not self._has_started:
            self.reset(state)
        if self._inherited is not None:
            # A motion that starts from rest needs its acceleration at once, so that is no part of the step.
            # In one that is under way, the torque in force has it already.
            steady = target if np.abs(target.qd).max() > _AT_REST else Target.at_rest(target.q)
            step = self._inherited - whole_torque(self._command(state, steady), state, steady)
            self._step = step if self._eases else None
            self._inherited, self._since = None, state.t
        command = self._command(state, target)
        if self._step is not None:
            if (left := 1 - (state.t - self._since) / HANDOVER_SECONDS) > 0:
                command.torque = np.add(command.torque, left * self._step)
            else:
                self._step = None
        return command

    def _start(self, state: State) -> None:
        raise NotImplementedError

    def _command(self, state: State, target: Target) -> Command:
        raise NotImplementedError


def whole_torque(command: Command, state: State, target: Target) -> Array:
    """The torque (n,) that `command` amounts to at `state`."""
    position = target.q if command.position is None else command.position
    velocity = target.qd if command.velocity is None else command.velocity
    spring = np.multiply(command.kp, np.subtract(position, state.q))
    torque: Array = spring + np.multiply(command.kd, np.subtract(velocity, state.qd)) + command.torque
    return torque


@dataclass(eq=False)
class GravityCompensation(Law):
    """Cancels gravity, so that the arm floats: tau = g(q) + friction * F(qd) - damping * qd.

    `friction` is the share, from 0 to 1, of the model's friction to cancel. Keep it below 1: cancelling
    more than there is makes the arm run away.
    """

    _: KW_ONLY
    friction: ArrayLike | None = None
    damping: ArrayLike | None = None
    name = "gravity"
    follows_target = False
    needs_torque = True

    def _setting(self, name: str, default: float) -> Array:
        values = super()._setting(name, default)
        if name == "friction" and values.max() > 1:
            raise InputError(f"friction = {self.friction!r}; it is the share to cancel, from 0 to 1")
        return values

    def _start(self, state: State) -> None:
        self._still = np.zeros(self.model.n)
        self._share, self._kd = self._setting("friction", 0.0), self._setting("damping", 0.0)
        self._cancels_friction = bool(self._share.any())
        # Easing out another law's torque would set a floating arm drifting. The guard bounds the step.
        self._inherited = None

    def _command(self, state: State, target: Target) -> Command:
        torque = self.model.gravity_torques(state.q)
        if self._cancels_friction:
            moving = np.tanh(np.abs(state.qd) / _CREEP) ** 2
            torque += self._share * moving * self.model.friction_torques(state.q, state.qd)
        return Command(self._to_ask(torque), target.q, self._still, self._still, self._kd)


@dataclass(eq=False)
class Position(Law):
    """A plain PD loop on each joint, or the servo's own. With no feed-forward, it sags under load."""

    _: KW_ONLY
    kp: ArrayLike | None = None
    kd: ArrayLike | None = None
    name = "position"

    def _start(self, state: State) -> None:
        self._kp, self._kd = self._gain("kp", state), self._gain("kd", state)

    def _gain(self, name: str, state: State) -> Array:
        """Defaults are worked out only if needed: the bridge resets its own law between two ticks."""
        given = self._setting(name, np.nan)
        if not np.isnan(given).any():
            return given
        return np.where(
            np.isnan(given), getattr(joint_gains(self.model, state.dt, state.max_kd), name), given
        )

    def _command(self, state: State, target: Target) -> Command:
        return Command(0.0, target.q, target.qd, self._kp, self._kd)


@dataclass(eq=False)
class Impedance(Position):
    """A spring and damper on each joint, with the model's torque for the target's motion fed forward."""

    name = "impedance"

    def _command(self, state: State, target: Target) -> Command:
        torque = self.model.expected_effort(state.q, target.qd, target.qdd)
        return Command(torque, target.q, target.qd, self._kp, self._kd)


@dataclass(eq=False)
class PID(Position):
    """PID on each joint. It uses the model only to choose default gains.

    The I term starts from the torque in force, and stops growing while the guard clips the command.
    """

    _: KW_ONLY
    ki: ArrayLike | None = None
    name = "pid"
    needs_torque = True

    def _start(self, state: State) -> None:
        super()._start(state)
        self._ki = self._gain("ki", state)
        self._integral = np.zeros(self.model.n)
        self._asked: Array | None = None

    def _feed_forward(self, state: State, target: Target) -> Array | float:
        return 0.0

    def _command(self, state: State, target: Target) -> Command:
        error = target.q - state.q
        rest = self._feed_forward(state, target) + self._kp * error + self._kd * (target.qd - state.qd)
        if self._inherited is not None:
            # What damps a moving arm is no steady load, so it is eased out and not kept.
            load = self._inherited - self._feed_forward(state, target) - self._kp * error
            self._integral = load * (self._ki > 0)  # with no I term, nothing would ever correct it
        elif self._asked is not None and state.command is not None:
            clipped = (self._asked - state.command) * np.sign(error) > 1e-9 + 1e-6 * np.abs(self._asked)
            self._integral = self._integral + self._ki * error * state.dt * ~clipped
        else:
            self._integral = self._integral + self._ki * error * state.dt
        self._asked = rest + self._integral if self._step is None and self._inherited is None else None
        return Command(
            self._integral + self._feed_forward(state, target), target.q, target.qd, self._kp, self._kd
        )


@dataclass(eq=False)
class Holding(PID):
    """Impedance with an I term: what the bridge itself holds and parks with, even if the model is wrong."""

    name = "holding"
    needs_torque = False

    def _feed_forward(self, state: State, target: Target) -> Array:
        return self.model.expected_effort(state.q, target.qd, target.qdd)


@dataclass(eq=False)
class ComputedTorque(Law):
    """tau = M(q) (qdd* + w^2 (q* - q) + 2 w (qd* - qd)) + h(q, qd) + F(qd*), with w the `bandwidth`.

    Friction is taken at the target's speed: from a measured one it would feed delay and noise back.
    """

    _: KW_ONLY
    bandwidth: ArrayLike | None = None
    name = "computed-torque"
    needs_torque = True

    def _start(self, state: State) -> None:
        omega = self._setting("bandwidth", bandwidth(state.dt))
        self._kp, self._kd = omega**2, 2 * omega
        self._has_friction = any(getattr(self.model.drives, name).any() for name in FRICTION_TERMS)

    def _command(self, state: State, target: Target) -> Command:
        qdd = target.qdd + self._kp * (target.q - state.q) + self._kd * (target.qd - state.qd)
        torque = self.model.inverse_dynamics(state.q, state.qd, qdd)
        if self._has_friction:
            torque += self.model.friction_torques(state.q, target.qd, target.qdd)
        return Command(self._to_ask(torque))


@dataclass(eq=False)
class CartesianImpedance(Position):
    """A spring and damper at the tool, with the model's torque for the target's motion fed forward.

    `stiffness` (N/m), `damping` (N s/m) and their rotational pair (per rad) are one number, or three for
    the world's axes. Damping is critical unless given. `nullspace_stiffness` draws spare joints to the
    target's posture. `kp` and `kd` are for the joints that do not move the tool, such as a gripper.
    """

    _: KW_ONLY
    stiffness: ArrayLike | None = None
    damping: ArrayLike | None = None
    rotational_stiffness: ArrayLike | None = None
    rotational_damping: ArrayLike | None = None
    nullspace_stiffness: ArrayLike | None = None
    name = "cartesian"
    needs_torque = True

    def _setting(self, name: str, default: float) -> Array:
        return per_axis(name, getattr(self, name)) if name in DEFAULTS else super()._setting(name, default)

    def _start(self, state: State) -> None:
        super()._start(state)
        stiffness, damping = np.reshape([self._setting(name, np.nan) for name in DEFAULTS], (2, 6))
        posture = self._setting("nullspace_stiffness", DEFAULTS["rotational_stiffness"])
        self._spring = ToolSpring(self.model, state.q, stiffness, damping, posture)
        self._kp, self._kd = self._kp * ~self._spring.moves_tool, self._kd * ~self._spring.moves_tool

    def _command(self, state: State, target: Target) -> Command:
        torque, kd = self._spring.pull(self.model, state, target)
        motion = state.q, target.qd, target.qdd
        torque += self.model.inverse_dynamics(*motion) + self.model.friction_torques(*motion)
        return Command(self._to_ask(torque), target.q, target.qd, self._kp, self._kd + kd)


BUILT_IN: dict[str, type[Law]] = {
    law.name: law
    for law in (GravityCompensation, PID, ComputedTorque, Impedance, Position, CartesianImpedance)
}


def setting_names(law: type[Law]) -> list[str]:
    return [field.name for field in fields(law) if field.kw_only]


def settings_of(law: Law) -> dict[str, Any]:
    """The keyword arguments that make this controller again, as JSON can hold them."""
    values = {name: getattr(law, name) for name in setting_names(type(law))}
    return {name: np.asarray(value).tolist() for name, value in values.items() if value is not None}
