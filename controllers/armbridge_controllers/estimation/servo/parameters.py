"""What may differ between an arm of position servos and its model, and by how much.

Each parameter is a change, with a normal prior about none. Priors are stated as angles and times, which
the loop's stiffness turns into torques, so that they suit a servo of any size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.bodies import GROUND, attachments, body_inertias
from armbridge_controllers.dynamics.drives import Drives
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos

if TYPE_CHECKING:  # it imports scipy.signal, which a supervisor would wait a second for
    from armbridge_controllers.estimation.servo.runs import Runs

# The change is added to these fields, multiplies those by its exponential, and is added to the reciprocals
# of the last. `loop` multiplies stiffness and damping together.
_ADDED_TO_DRIVES = ("rotor_inertia", "coulomb", "viscous", "load_friction")
_ADDED_TO_SERVOS = ("derivative", "play")
_RECIPROCALS = ("speed", "acceleration")
FRICTION = ("coulomb", "viscous", "load_friction")

# A servo that holds its own arm up sags by no more than this, in rad.
USUAL_SAG = 0.05
_LAGS = 0.002, 1.0


@dataclass(frozen=True, eq=False)
class ServoArm:
    """An arm as described. A payload would sit at `com` on `link`, where the model has `payload` kg now.

    `groups` lists the joints that have the same servo. `known_gain` (n,) says where the loop's stiffness
    was the stated one in the log, and `shared_gain` where it is a register that one program sets alike.
    `mounting` is the rpy that the model has.
    """

    model: Model
    servos: Servos
    groups: tuple[tuple[int, ...], ...]
    known_gain: Mask
    shared_gain: Mask
    link: str
    com: tuple[float, float, float]
    payload: float
    mounting: tuple[float, float, float]

    @property
    def free_gains(self) -> Mask:
        """The loops whose gains another program chose freely, joint by joint."""
        return ~self.known_gain & ~self.shared_gain


@dataclass(frozen=True)
class Parameter:
    """A change of `name` at `joints`, or of the whole arm if there are none.

    Its standard deviation is `ordinary` between healthy arms or days, `unknown` for an arm that has yet to
    be identified, and `fault` under a hypothesis that frees it. It is never below `least`. `step` moves the
    arm by about a milliradian, and `starts` are values to try where the error is not smooth.
    """

    name: str
    joints: tuple[int, ...]
    ordinary: float
    unknown: float
    fault: float
    step: float
    least: float = -np.inf
    starts: tuple[float, ...] = ()
    shared: bool = False


@dataclass(frozen=True, eq=False)
class Changed:
    """An arm with changes made.

    The log's positions stand `shift` (n,) above its goals' own count. Both are `sign * q + zero` in the
    URDF's q. `tilt` is a roll and a pitch of the base. The hand carries `payload` kg more, and `change`
    kg more again for a time.
    """

    drives: Drives
    servos: Servos
    shift: Array
    sign: Array
    zero: Array
    tilt: tuple[float, float]
    payload: float
    change: float


def changed(arm: ServoArm, parameters: Sequence[Parameter], values: Array) -> Changed:
    n, drives, servos = arm.model.n, arm.model.drives, arm.servos
    changes: dict[str, Array] = {}
    for parameter, value in zip(parameters, values.tolist(), strict=True):
        if value:
            changes.setdefault(parameter.name, np.zeros(n))[list(parameter.joints) or slice(None)] += value

    def change(name: str) -> Array:
        return changes.get(name, np.zeros(n))

    def added(to: Drives | Servos, names: Sequence[str]) -> dict[str, Array]:
        return {name: np.maximum(getattr(to, name) + changes[name], 0) for name in names if name in changes}

    loop = added(servos, _ADDED_TO_SERVOS)
    with np.errstate(divide="ignore"):
        for name in changes.keys() & _RECIPROCALS:
            loop[name] = 1 / np.maximum(1 / getattr(servos, name) + changes[name], 0)
    loop["stiffness"] = servos.stiffness * np.exp(change("loop") + change("stiffness"))
    loop["damping"] = servos.damping * np.exp(change("loop") + change("damping"))
    drive = added(drives, _ADDED_TO_DRIVES)
    drive["offset"] = drives.offset + change("offset")
    drive["torque_scale"] = drives.torque_scale * np.exp(change("torque_scale"))
    delay, roll, pitch, payload, temporary = (
        float(change(name)[0]) for name in ("delay", "roll", "pitch", "payload", "change")
    )
    return Changed(
        replace(drives, **drive),
        replace(servos, **loop, delay=max(servos.delay + delay, 0.0)),
        change("shift"),
        1 - 2 * change("sign"),
        change("zero"),
        (roll, pitch),
        payload,
        temporary,
    )


def with_guessed_loops(arm: ServoArm, runs: "Runs") -> ServoArm:
    """A first guess for each loop that is not known at all: the lag seen, and stiff enough for the load."""
    q, qd = runs.states[:2]
    stiffness, damping = arm.servos.stiffness.copy(), arm.servos.damping.copy()
    inertia = np.einsum("kjj->kj", arm.model.mass_matrix(q[:: len(q) // 50 + 1])).max(axis=0)
    gravity = np.abs(arm.model.gravity_torques(q)).max(axis=0)
    for group in map(list, arm.groups):
        if not (logged := np.isin(runs.joints, group)).any():
            continue
        behind, speed = (runs.goal - runs.measured)[:, logged], qd[:, runs.joints[logged]]
        lag = np.sum((behind - behind.mean(axis=0)) * speed) / (np.sum(speed**2) + 1e-12)
        lag = float(np.clip(lag - arm.servos.delay, *_LAGS))
        sag = USUAL_SAG * runs.scale[logged][0]
        guess = max(float(np.max(inertia[group] * (2 / lag) ** 2)), gravity[group].max() / sag, 1e-3)
        stiffness[group] = np.where(np.isnan(stiffness[group]), guess, stiffness[group])
        usual = np.where(np.isnan(arm.servos.stiffness[group]) | arm.free_gains[group], lag, 0.0)
        stated = np.where(arm.free_gains[group], np.nan, damping[group])
        damping[group] = np.where(np.isnan(stated), stiffness[group] * usual, stated)
    return replace(arm, servos=replace(arm.servos, stiffness=stiffness, damping=damping))


def parameters_of(arm: ServoArm, runs: "Runs") -> list[Parameter]:
    """Every parameter of the servos in these runs. What identical servos share is one parameter."""
    found = list(_of_arm(arm, runs))
    for group in arm.groups:
        if logged := [k for k, j in enumerate(runs.joints) if j in group]:
            found += _of_group(arm, group, int(runs.joints[logged[0]]), float(runs.scale[logged[0]]))
    for j, scale in zip(runs.joints.tolist(), runs.scale.tolist(), strict=True):
        found += _of_joint(arm, j, scale)
    return found


def _of_arm(arm: ServoArm, runs: "Runs") -> Iterator[Parameter]:
    # The bus, the servo and the logger's stamps all add a little delay.
    usual = 0.004 + float(np.median(np.diff(runs.goals.t))) / 4
    starts = tuple(each - arm.servos.delay for each in (0.0, 0.01, 0.02, 0.04, 0.07, 0.12, 0.2))
    yield Parameter("delay", (), usual, 0.03, 0.1, 0.002, -arm.servos.delay, starts)
    if known := tuple(j for j in np.flatnonzero(arm.known_gain).tolist() if _has_data(arm, runs.joints, j)):
        # A motor's torque follows its supply and its temperature.
        yield Parameter("torque_scale", known, 0.08, 0.4, 0.4, 0.03, starts=(-0.7, -0.35, 0.35), shared=True)
    masses = body_inertias(arm.model.description)[:, 3, 3]
    hand = attachments(arm.model.description)[arm.link].body
    likely, own = 0.4 * max(float(masses.sum()), 0.1), float(masses[hand]) if hand != GROUND else 0.0
    starts = (*(likely * each for each in (0.25, 0.5, 1.0, 2.0)), -0.4 * own, -0.7 * own, -arm.payload)
    yield Parameter("payload", (), 0.0, 0.0, max(likely, arm.payload), 0.03 * likely, -own, starts)
    yield Parameter("change", (), 0.0, 0.0, likely, 0.03 * likely)
    for name, starts in (("roll", (-np.pi / 2, np.pi / 2, np.pi)), ("pitch", (-np.pi / 2, np.pi / 2))):
        yield Parameter(name, (), 0.0, 0.0, 1.0, 0.03, starts=starts)


def _has_data(arm: ServoArm, logged: Indices, joint: int) -> bool:
    return any(joint in group and np.isin(logged, group).any() for group in arm.groups)


def _of_group(arm: ServoArm, group: tuple[int, ...], j: int, scale: float) -> Iterator[Parameter]:
    drives, servos = arm.model.drives, arm.servos
    stiffness = servos.stiffness[j] * drives.torque_scale[j]

    def shared(name: str, ordinary: float, unknown: float, step: float, *starts: float) -> Parameter:
        fields = dict.fromkeys(_ADDED_TO_DRIVES, drives) | dict.fromkeys(_ADDED_TO_SERVOS, servos)
        least = -float(getattr(fields[name], name)[list(group)].max()) if name in fields else -np.inf
        if name in _RECIPROCALS:
            least = -1 / getattr(servos, name)[j]
            starts = tuple(least + each / scale for each in starts)
        return Parameter(name, group, ordinary, unknown, 0.0, step, least, starts, shared=True)

    if arm.free_gains[j]:
        yield shared("loop", 1.5, 1.5, 0.05, -2.0, -1.0, 1.0, 2.0)
        yield shared("damping", 0.7, 0.7, 0.03, -2.0, -0.7, 0.4)
    else:
        if not arm.known_gain[j]:
            yield shared("stiffness", 0.7, 0.7, 0.03, -1.4, -0.7, 0.7)
        lag = max(np.nan_to_num(servos.damping[j]) / servos.stiffness[j], _LAGS[0])
        yield shared("damping", 0.15, 0.4, min(max(0.03, 0.001 / lag), 0.3))
    own, unit = servos.derivative[j], 0.01 * stiffness
    yield shared("derivative", 0.3 * own, 0.5 * own + unit, 0.3 * unit)
    own, unit = drives.rotor_inertia[j], 0.01**2 * stiffness
    yield shared("rotor_inertia", 0.2 * own + unit, 0.3 * own + unit * (1 if own else 8), unit)
    # Ramps and speed limits are registers that any program may set, so any value is ordinary.
    yield shared("acceleration", 0.04 / scale, 0.06 / scale, 0.001 / scale, 0, 0.01, 0.025, 0.05, 0.13)
    yield shared("speed", 0.3 / scale, 0.3 / scale, 0.01 / scale, 0, 0.2, 0.3, 0.45, 0.7, 1.0)
    yield shared("play", 0.3 * servos.play[j] + 0.002 * scale, 0.005 * scale, 0.001 * scale)
    own, unit = drives.coulomb[j], 0.001 * scale * stiffness
    # A model with no load friction has not been near such a servo, and its Coulomb friction is a guess.
    usual = 0.2 * own + unit * (0.5 if drives.load_friction[j] else 4)
    yield shared("coulomb", usual, 0.5 * own + 10 * unit, 0.7 * unit, 5 * unit, 10 * unit)
    yield shared("load_friction", 0.12 if drives.load_friction[j] else 0.3, 0.4, 0.03, 0.3, 0.6)


def _of_joint(arm: ServoArm, j: int, scale: float) -> Iterator[Parameter]:
    drives, servos, joint = arm.model.drives, arm.servos, (j,)
    stiffness = servos.stiffness[j] * drives.torque_scale[j]
    own, unit = drives.coulomb[j], 0.001 * scale * stiffness
    # No two gearboxes rub alike, nor one on two days.
    yield Parameter("coulomb", joint, 0.2 * own + unit, 0.4 * own + 4 * unit, own + 30 * unit, 0.7 * unit)
    spread = 0.05 + 0.25 * drives.load_friction[j]
    yield Parameter("load_friction", joint, spread, spread + 0.15, 0.0, 0.03)
    drag = servos.damping[j] + drives.viscous[j] + 0.005 * stiffness
    yield Parameter("viscous", joint, 0.0, 0.1 * drag, 0.7 * drag, 0.03 * drag, -drives.viscous[j])
    if arm.free_gains[j]:
        yield Parameter("loop", joint, 0.7, 0.7, 0.0, 0.05)
        yield Parameter("damping", joint, 0.4, 0.4, 0.0, 0.03)
        yield Parameter("offset", joint, 3 * unit, 3 * unit, 0.0, unit)
    else:
        # Nor do two motors pull alike, and no URDF has every link's mass right.
        yield Parameter("torque_scale", joint, 0.07, 0.07, 0.5, 0.03, starts=(-0.7, 0.7))
    yield Parameter("shift", joint, 0.0, 0.0, 0.2 * scale, 0.002 * scale)
    starts = tuple(np.array([-2, -1, 1, 2, 3]) * np.pi / 3) if scale == 1 else ()
    yield Parameter("zero", joint, 0.0, 0.0, 0.6 * scale, 0.03 * scale, starts=starts)
    yield Parameter("sign", joint, 0.0, 0.0, 0.0, 0.0, least=0.0)
