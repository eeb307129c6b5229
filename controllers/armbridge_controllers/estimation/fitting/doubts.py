"""What a fit could not learn from its data, and signs that the model has the wrong form."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters, regressor
from armbridge_controllers.estimation.balance import NON_NEGATIVE_TERMS, drive_columns, sliding
from armbridge_controllers.estimation.fitting.estimate import Estimate
from armbridge_controllers.estimation.fitting.prior import term
from armbridge_controllers.estimation.fitting.samples import Samples

_PLAIN_TERMS = ("rotor_inertia", "viscous", "coulomb", "offset")
# The torque's uncertainty is averaged over so many random states, with these RMS speeds and accelerations.
_STATES = 200
_SPEED, _ACCELERATION = {"rad": 0.5, "m": 0.05}, {"rad": 2.0, "m": 0.3}
# A joint is poorly excited if its torque is uncertain by the first share. No joint's torque counts as less
# than the second share of the largest.
_UNSURE_SHARE, _MINOR_JOINT = 0.1, 0.05
# A fit is poor if it leaves this share of a joint's RMS effort.
_UNEXPLAINED_SHARE = 0.4
# Two joints look coupled if one sign of coupling leaves under this share of the other's misfit, takes this
# much off the weighted squares, and accounts for this share of the second drive's terms.
_MOST_LEFT, _CLEAR_GAIN, _LEAST_OF_DRIVE = 0.4, 6.0, 0.3
# Links that need this many times more or less torque than described point to a wrong unit or gear.
_FAR_OFF = 3.0


def torque_uncertainty(samples: Samples, found: Estimate, fitted: Model) -> tuple[Array, Array]:
    """Per drive (n,), over brisk states throughout the arm's range: the RMS standard deviation of the
    fitted torque, and the RMS of that torque itself."""
    model, rng = samples.model, np.random.default_rng(0)
    joints, shape = model.description.independent, (_STATES, model.n)
    middle = samples.joint_position.mean(axis=0)
    low, high = (
        np.clip(middle + x, [j.lower for j in joints], [j.upper for j in joints]) for x in (-np.pi, np.pi)
    )
    q = low + (high - low) * rng.random(shape)
    qd = rng.normal(0, [_SPEED[joint.unit] for joint in joints], shape)
    qdd = rng.normal(0, [_ACCELERATION[joint.unit] for joint in joints], shape)

    coupling, drives = model.drives.coupling, np.arange(model.n)
    columns = np.zeros((*shape, len(found.theta)))
    columns[..., : samples.rigid.shape[2]] = np.linalg.inv(coupling).T @ regressor(model, q, qd, qdd)
    slides = sliding(coupling, qd, qdd, np.zeros(model.n), np.zeros(shape, dtype=bool), 0.0)
    own = drive_columns(coupling, qd, qdd, np.zeros(shape), slides)
    own["root_friction"] = own["root_friction"] * (fitted.drives.root_friction > 0)
    for name in (*_PLAIN_TERMS, "root_friction"):
        columns[:, drives, term(model, name).start + drives] = own[name]
    by_z = columns @ found.prior.basis
    variance = np.sum(by_z @ (found.covariance() + found.variation()) * by_z, axis=2).mean(axis=0)
    torque = fitted.expected_effort(q, qd, qdd) @ np.linalg.inv(coupling)
    return np.sqrt(np.maximum(variance, 0)), np.sqrt(np.mean(torque**2, axis=0))


def excitation_warnings(
    samples: Samples, found: Estimate, uncertainty: Array, torque: Array
) -> Iterator[str]:
    names, scored = np.array(samples.model.joint_names), samples.usable.any(axis=0)
    if (still := scored & ~samples.moves).any():
        yield f"Poor excitation: {', '.join(names[still])} never moved, so friction there was not fitted."
    if (one_way := samples.moves & ~samples.reverses).any():
        yield (
            f"Poor excitation: {', '.join(names[one_way])} never reversed, so friction there cannot be "
            "told from an offset or from weight, and rotor inertia was not fitted."
        )
    # A gripper's torque is next to nothing, so a large share of it may still be too small to matter.
    torque = np.maximum(torque, _MINOR_JOINT * torque.max())
    unsure = scored & (uncertainty > _UNSURE_SHARE * torque)
    if (unsure := unsure & (uncertainty > 2 * samples.rms(found.residual))).any():
        shares = zip(names[unsure], uncertainty[unsure] / np.maximum(torque[unsure], 1e-12), strict=True)
        advice = (
            "Add a longer log, or one that starts from another pose."
            if samples.reverses[scored].all()
            else "Add a log in which every joint moves both ways, as in `run --motion excite`."
        )
        yield (
            "Poor excitation: away from the logged motion, the torque is unsure at "
            f"{', '.join(f'{name} ({min(share, 1):.0%})' for name, share in shares)}. "
            f"{advice}"
        )


def form_warnings(samples: Samples, found: Estimate) -> Iterator[str]:
    names = np.array(samples.model.joint_names)
    described, fitted = (
        np.linalg.norm(samples.rms(samples.rigid @ each))
        for each in (parameters(samples.model), found.theta[: samples.rigid.shape[2]])
    )
    if described > 0 and not 1 / _FAR_OFF < fitted / described < _FAR_OFF:
        yield (
            f"The fitted links need {fitted / described:.2g} times the torque of those described. If the "
            "efforts' unit, gear or torque constant is wrong, this model is unsafe to run; check them first."
        )
    yield from _couplings(samples, found)
    left, effort = found.unexplained(samples), samples.rms(samples.effort(), samples.moving)
    if (poor := samples.moves & (left > _UNEXPLAINED_SHARE * effort) & (effort > 0.1 * effort.max())).any():
        yield (
            f"The fit leaves much of the effort of {', '.join(names[poor])} unexplained. Unless that is "
            "noise, check signs, zeros and units with `compare` before trusting it."
        )


def _couplings(samples: Samples, found: Estimate) -> Iterator[str]:
    """Tries each pair of neighbours as a wrist whose second motor turns with both joints."""
    model = samples.model
    plain = samples.moves & (np.count_nonzero(model.drives.coupling + model.drives.coupling.T, axis=1) == 1)
    for i, j in pairwise(range(model.n)):
        if not (plain[i] and plain[j]):
            continue
        left = {ratio: _left_if_coupled(samples, found, i, j, ratio) for ratio in (1, -1)}
        ratio = min(left, key=left.__getitem__)
        if left[ratio] < _MOST_LEFT * left[-ratio]:
            first, second = model.joint_names[i], model.joint_names[j]
            yield (
                f"The friction of {first} and {second} looks coupled, as if the motor of {second} turned "
                f"with {second} {'+' if ratio > 0 else '-'} {first}. Only if the wrist is built so, declare "
                f"coupling = {{ {first} = {ratio} }}, times the sign and gear, under [joints.{second}] and "
                "fit again; it also changes what the motors are sent."
            )


def _left_if_coupled(samples: Samples, found: Estimate, i: int, j: int, ratio: int) -> float:
    """The share of the two joints' misfit that a motor turning with `j + ratio i` would leave.

    It is 1 unless the motor is a believable one: its friction and inertia are not negative, the gain is
    beyond chance, and a good part of what drive j was fitted with turns out to be its own.
    """
    model, eye = samples.model, np.eye(samples.model.n)
    row = (eye[j] + ratio * eye[i])[None]
    motor = np.hstack(
        [samples.direction(row, found.widths[[j]]), samples.speed @ row.T, samples.acceleration @ row.T]
    )
    own = [term(model, name).start + k for name in _PLAIN_TERMS for k in (i, j)]
    roots = np.sqrt(found.caution * found.weights[:, [i, j]])[..., None]
    tried = np.dstack([motor[:, None] * row[0, [i, j], None], found.residual[:, [i, j]]])
    tried, free = (
        (each * roots).reshape(roots.size, -1) for each in (tried, found.columns[:, [i, j]][..., own])
    )
    tried -= free @ np.linalg.lstsq(free, tried)[0]
    values, left = nnls(tried[:, :-1], tried[:, -1], maxiter=100)
    before = float(tried[:, -1] @ tried[:, -1])
    drive = [term(model, name).start + j for name in NON_NEGATIVE_TERMS]
    size, fitted = (np.std(x) for x in (motor @ values, found.columns[:, j, drive] @ found.theta[drive]))
    believable = before - left**2 > _CLEAR_GAIN and size > _LEAST_OF_DRIVE * fitted
    return float(left**2 / before) if believable else 1.0
