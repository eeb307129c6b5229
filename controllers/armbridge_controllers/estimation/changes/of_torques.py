"""The fingerprint of a run that has efforts: the torque balance, linearised where the diagnosis left it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import body_inertias
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.balance import BRISK_ACCELERATION, BRISK_SPEED
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint, Term, reversals
from armbridge_controllers.estimation.diagnosis.evidence import MOVING, Evidence
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.hypotheses import DELAY, FRICTION_FORMS, PLAY, SCALE, ZERO
from armbridge_controllers.estimation.diagnosis.hypothesis import Fitted, Hypothesis
from armbridge_controllers.estimation.diagnosis.mass_hypotheses import mass_hypotheses
from armbridge_controllers.estimation.diagnosis.mounting import TILT, turn_of
from armbridge_controllers.estimation.diagnosis.posterior import Explanation, Posterior
from armbridge_controllers.estimation.diagnosis.response import response
from armbridge_controllers.estimation.inertia_prior import INERTIA_ERROR, body_shape, body_sizes, variations
from armbridge_urdf.frames import rpy_of

# How healthy runs differ at the least, as standard deviations. A magnet loses 1 % in 10 K; a current sensor
# drifts by as much of the joint's torque; a cable weighs on the hand with a share of the arm's mass; and a
# zero, play or the base's tilt repeat to about a step of a 12-bit encoder.
_OF_SCALE, _OF_OFFSET, _OF_MASS, _OF_ANGLE = 0.01, 0.01, 0.001, {"rad": 0.0015, "m": 0.00015}
# Friction does by this share of itself, with how warm the grease is.
_WARMTH = 0.08
# The same for a friction that is next to none, as a share of the joint's torque; of a delay, in sample
# periods and in seconds; and of what sampling does to a held command, as a share of its prior.
_OF_FRICTION, _OF_PERIOD, _OF_DELAY, _OF_RIPPLE = 0.003, 0.15, 0.0003, 0.2

# The hypotheses in which the balance is linear, and which the terms below stand for.
_LINEAR = ("friction", "rotor_inertia", "offset", "backlash", "payload", "link_mass", "torque_scale")

_INERTIAL = ("mass", *(f"moment {x}" for x in "xyz"), *(f"inertia {k}" for k in range(6)))

_Columns = Iterator[tuple[Term, Array, float]]
"""Each term, the torque (K, n) of a unit of it, and its value where the balance is linearised."""


def torque_fingerprint(
    model: Model,
    evidence: Evidence,
    posterior: Posterior,
    best: Explanation,
    findings: Sequence[Finding],
    period: float,
) -> Fingerprint:
    balance = _Balance(model, evidence, posterior, best.fitted, period)
    every = [*balance.of_drives(), *balance.of_masses(), *balance.of_frames(), *balance.of_timing()]
    roots = np.sqrt(posterior.noise.judge(best.residual)[1]).ravel()
    terms, columns, values = zip(*(each for each in every if each[1].ravel()[roots > 0].any()), strict=True)
    design = np.column_stack([each.ravel() for each in columns])
    residual = posterior.residual.at({x: at for x, at in best.fitted.items() if x.cause not in _LINEAR})
    parts = [Fingerprint.of(terms, design * roots[:, None], (residual.ravel() + design @ values) * roots)]
    parts += reversals(model.joint_names, posterior.noise.moving & evidence.valid.any(axis=0), findings)
    late = response(evidence, posterior.noise.floor, period)
    if np.isfinite(late.doubt).any():
        j, latency = np.nanargmin(late.doubt), Term("latency", (), DELAY, balance.jitter, cause="delay")
        parts.append(
            Fingerprint.measured(latency, late.likeliest[j], np.hypot(late.doubt[j], balance.jitter))
        )
    return Fingerprint.joined(parts)


class _Balance:
    def __init__(
        self, model: Model, evidence: Evidence, posterior: Posterior, fitted: Fitted, period: float
    ) -> None:
        self._model, self._evidence, self._best = model, evidence, fitted
        self._fitted = {each: at for each, at in fitted.items() if each.cause != "torque_scale"}
        self._residual, self._size = posterior.residual, posterior.noise.size
        self._scored = np.flatnonzero(evidence.valid.any(axis=0)).tolist()
        self._units = [joint.unit for joint in model.description.independent]
        self.jitter = _OF_PERIOD * period + _OF_DELAY

    def of_drives(self) -> _Columns:
        drives, evidence = self._model.drives, self._evidence
        columns = evidence.columns(drives)
        for j in self._scored:
            size, unit, sliding = self._size[j], self._units[j], evidence.stuck[:, j] < MOVING
            brisk = {"viscous": BRISK_SPEED[unit], "root_friction": BRISK_SPEED[unit] ** 0.5}
            brisk |= {"load_friction": size, "rotor_inertia": BRISK_ACCELERATION[unit]}
            for name in (*FRICTION_FORMS["law"], "rotor_inertia", "offset"):
                stated, prior = float(getattr(drives, name)[j]), size / brisk.get(name, 1.0)
                term = Term(name, (j,), prior, 0.0, stated)
                if name == "offset":
                    term = replace(term, scatter=_OF_OFFSET * size, cause=name)
                elif name != "rotor_inertia":
                    usual = np.abs(columns[name][sliding, j]).mean() if sliding.any() else 0.0
                    weight, tested = 1.0 if name == "coulomb" else usual, name in FRICTION_FORMS["both"]
                    scatter = _OF_FRICTION * prior
                    term = replace(term, scatter=scatter, cause="friction", weight=weight, tested=tested)
                    term = replace(term, relative=_WARMTH)
                yield term, self._reported(np.outer(columns[name][:, j], drives.coupling[j])), stated
            for index, name in enumerate(("play in motion", "play under load")):
                term = Term(name, (j,), PLAY[unit], _OF_ANGLE[unit], cause="backlash")
                yield term, self._reported(evidence.slack[:, :, j, index]), 0.0
        # The effort times its scale is linear in the scale. One for the whole arm passes for masses.
        scales = {x.joints: np.expm1(-at[0]) for x, at in self._best.items() if x.cause == "torque_scale"}
        places = [(j,) for j in self._scored]
        for joints in places if len(places) == 1 else [*places, ()]:
            anchor = float(scales.get(joints, 0.0))
            term = Term("torque_scale", joints, SCALE, _OF_SCALE, cause="torque_scale", anchor=anchor)
            hypothesis = Hypothesis("torque_scale", joints or tuple(self._scored), "", 0, np.ones(1))
            yield term, -self._residual.slope(self._best, hypothesis)[..., 0], 0.0

    def of_masses(self) -> _Columns:
        model = self._model
        scatter, tried = (
            _OF_MASS * parameters(model)[::10].sum(),
            [*mass_hypotheses(model, np.zeros(model.n), ())],
        )
        at_tool = next(each for each in tried if each.form == "solid")
        for each in [at_tool, *(x for x in tried if (x.cause, x.form) == ("link_mass", "solid"))]:
            link, columns = None if each is at_tool else each.link, self._slope(each)
            for k, prior in enumerate(each.spread):
                share = prior / each.spread[0] if each is at_tool or not k else 0.0
                term = Term(_INERTIAL[k], (), prior, share * scatter, cause=each.cause, link=link)
                yield replace(term, weight=float(not k), tested=not k), columns[..., k], 0.0
        inertias = body_inertias(model.description)
        lengths, mass = body_sizes(model.description, inertias, self._size)
        shapes = (body_shape(*each, mass) for each in zip(inertias, lengths, strict=True))
        priors = np.concatenate([np.linalg.norm(variations(INERTIA_ERROR * x), axis=1) for x in shapes])
        columns = self._slope(
            Hypothesis("", (), "", 0, priors, columns=self._residual.inertial_columns(self._fitted))
        )
        for k, prior in enumerate(priors):
            yield Term(f"bodies {k}", (), prior, 0.0), columns[..., k], 0.0

    def of_frames(self) -> _Columns:
        for j, unit in enumerate(self._units):
            zero = next((x for x in self._fitted if (x.cause, x.joints) == ("zero", (j,))), None)
            column = self._slope(zero or Hypothesis("zero", (j,), "", 0, np.ones(1)))[..., 0]
            at = float(self._fitted[zero][0]) if zero else 0.0
            yield Term("zero", (j,), ZERO[unit], _OF_ANGLE[unit], cause="zero", anchor=at), column, at
        found = [turn_of(each, at) for each, at in self._fitted.items() if each.cause == "mounting"]
        turn = found[0] if found else np.eye(3)
        columns = self._slope(Hypothesis("mounting", (), "tilted", 0, np.ones(2), rotation=turn))
        for k, name in enumerate(("roll", "pitch")):
            at = rpy_of(turn)[k]
            yield Term(name, (), TILT, _OF_ANGLE["rad"], cause="mounting", anchor=at), columns[..., k], at

    def of_timing(self) -> _Columns:
        lags = np.zeros(self._model.n)
        for each, at in self._fitted.items():
            lags[list(each.joints)] += at[0] if each.cause in ("timing", "delay") else 0.0
        usual = float(np.median(lags[self._scored]))
        columns = {j: self._slope(Hypothesis("delay", (j,), "", 0, np.ones(1)))[..., 0] for j in self._scored}
        yield Term("lag", (), DELAY, self.jitter, cause="delay"), np.sum([*columns.values()], axis=0), usual
        for j, column in columns.items() if len(columns) > 1 else ():
            yield Term("lag", (j,), DELAY, self.jitter / 2, cause="delay"), column, lags[j] - usual
        for each, at in self._fitted.items():
            for k in range(len(at)) if each.cause == "ripple" else ():
                term = Term(f"ripple {each.form} {k}", each.joints, 1.0, _OF_RIPPLE)
                unit = each.spread[k]
                yield term, self._slope(each)[..., k] * unit, (at[k] - each.initial[k]) / unit

    def _slope(self, hypothesis: Hypothesis) -> Array:
        fitted = self._fitted
        if hypothesis.cause in ("zero", "mounting") and hypothesis not in fitted:
            fitted = {**fitted, hypothesis: hypothesis.initial}
        return self._residual.slope(fitted, hypothesis)

    def _reported(self, torques: Array) -> Array:
        return self._slope(Hypothesis("", (), "", 0, np.ones(1), columns=torques[..., None]))[..., 0]
