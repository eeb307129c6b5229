"""From a fitted hypothesis to a finding, in the units of the arm file. Some are too small to name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp

import numpy as np
from scipy.optimize import nnls

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.bodies import attachments
from armbridge_controllers.dynamics.inertia import parameters_of, pseudo_inertia_of
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis import wording
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.hypotheses import FRICTION_FORMS
from armbridge_controllers.estimation.diagnosis.hypothesis import Hypothesis
from armbridge_controllers.estimation.diagnosis.mass_hypotheses import heaviest_link, most_lost_of
from armbridge_controllers.estimation.diagnosis.mounting import tilt_of, turn_of, turned_rpy

# Errors under these are within what a calibration leaves.
_LEAST_ZERO = {"rad": 0.004, "m": 0.001}
_LEAST_PLAY = {"rad": 0.001, "m": 0.0001}
_LEAST_SCALE = 0.01
# Play must also be this many times the encoder's noise.
_PLAY_OVER_NOISE = 4.0
# A saturation must cut off this share of the torque beyond its level.
_LEAST_CUT_OFF = 0.7
# A Coulomb or viscous part that gives less than this share of the friction found is not mentioned.
_LEAST_SHARE = 0.12
# A mass is taken to sit somewhere only if it is this many deviations from none.
_CLEAR_MASS = 2.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """A hypothesis with its fitted `values` (p,), their `covariance` (p, p), and its weight among findings.

    `trust` (K, n) is how much each window counted.
    """

    hypothesis: Hypothesis
    values: Array
    covariance: Array
    weight: float
    trust: Array

    @property
    def first(self) -> tuple[float, float]:
        """The first parameter, and its deviation."""
        return float(self.values[0]), self.deviation(np.eye(len(self.values))[0])

    def deviation(self, combination: Array) -> float:
        return float(np.sqrt(np.abs(combination @ self.covariance @ combination)))


def joint_finding(model: Model, estimate: Estimate, encoder_noise: Array) -> Finding | None:
    """For an error of one joint or drive, other than a reversal, a scale or a delay."""
    hypothesis, weight, (value, deviation) = estimate.hypothesis, estimate.weight, estimate.first
    joint = model.description.independent[j := hypothesis.joints[0]]
    match hypothesis.cause:
        case "zero" if abs(value) >= _LEAST_ZERO[joint.unit]:
            return wording.zero_finding(joint.name, value, joint.unit, weight, deviation)
        case "friction":
            return _friction(model, estimate)
        case "backlash" if abs(value) >= max(_LEAST_PLAY[joint.unit], _PLAY_OVER_NOISE * encoder_noise[j]):
            return wording.backlash_finding(joint.name, abs(value), joint.unit, weight, deviation)
        case "saturation" if value > _LEAST_CUT_OFF:
            level = hypothesis.level + float(estimate.values[1])
            return wording.saturation_finding(joint.name, level, joint.effort_unit, hypothesis.form, weight)
        case "offset":
            return wording.offset_finding(joint.name, value, joint.effort_unit, weight, deviation)
        case "rotor_inertia":
            unit = "kg m^2" if joint.unit == "rad" else "kg"
            return wording.rotor_finding(joint.name, value, unit, weight, deviation)
    return None


def scale_finding(model: Model, estimate: Estimate, only: Sequence[str]) -> Finding | None:
    hypothesis, (log_gain, deviation) = estimate.hypothesis, estimate.first
    if abs(log_gain) < _LEAST_SCALE:
        return None
    name, scale = None if hypothesis.joint is None else model.joint_names[hypothesis.joint], exp(-log_gain)
    return wording.scale_finding(name, scale, hypothesis.form, estimate.weight, scale * deviation, only)


def mounting_finding(estimate: Estimate, rpy: Sequence[float]) -> Finding | None:
    """`rpy` is the model's own mounting. An exactly square one has no uncertainty."""
    rotation = turn_of(estimate.hypothesis, estimate.values)
    if (tilt := tilt_of(rotation)) < _LEAST_ZERO["rad"]:
        return None
    deviation = (
        float(np.sqrt(np.linalg.eigvalsh(estimate.covariance).max())) if len(estimate.values) else None
    )
    return wording.mounting_finding(turned_rpy(rpy, rotation), tilt, estimate.weight, deviation)


def mass_finding(model: Model, estimate: Estimate) -> Finding:
    hypothesis, (mass, deviation) = estimate.hypothesis, estimate.first
    assert hypothesis.basis is not None
    if hypothesis.link is None:
        return _rough_links(model, estimate)
    if hypothesis.cause == "payload_change":
        return wording.payload_change_finding(mass, hypothesis.start, estimate.weight, deviation)
    moment = hypothesis.basis[1:4] @ estimate.values
    # No real mass sits so far from its link: that is the fit making up for a wrong inertia.
    placed = abs(mass) > max(_CLEAR_MASS * deviation, float(np.linalg.norm(moment)) / hypothesis.reach)
    return wording.mass_finding(
        hypothesis.cause,
        hypothesis.link,
        mass,
        moment.tolist(),
        placed=placed,
        weight=estimate.weight,
        uncertainty=deviation,
    )


def described(model: Model, hypothesis: Hypothesis) -> str:
    """In a few words, as a rival to a finding."""
    where = "all joints" if hypothesis.joint is None else model.joint_names[hypothesis.joint]
    return {
        "payload": "a payload",
        "payload_change": "a change of payload",
        "link_mass": f"a wrong mass of {hypothesis.link or 'several links'}",
        "mounting": "a tilted base",
        "sign": f"a reversal at {where}",
        "zero": f"a wrong zero at {where}",
        "torque_scale": f"a torque scale at {where}",
        "delay": f"a delay at {where}",
    }.get(hypothesis.cause, f"{hypothesis.cause.replace('_', ' ')} at {where}")


def _rough_links(model: Model, estimate: Estimate) -> Finding:
    """With the figures of the body whose change is largest against its prior."""
    basis = estimate.hypothesis.basis
    assert basis is not None
    bodies = basis.reshape(-1, 10, basis.shape[1])
    changes, spreads = bodies @ estimate.values, np.linalg.norm(bodies, axis=2)
    body = int(np.argmax(np.linalg.norm(changes / (spreads + 1e-3 * spreads.max(axis=0) + 1e-300), axis=1)))
    link, inertial = heaviest_link(model, body)
    back = np.linalg.inv(attachments(model.description)[link].pose)
    change = parameters_of(back @ pseudo_inertia_of(changes[body]) @ back.T)
    mass = max(float(change[0]), -most_lost_of(inertial))
    return wording.rough_links_finding(
        link, mass, change[1:4].tolist(), estimate.weight, estimate.deviation(bodies[body, 0])
    )


def _friction(model: Model, estimate: Estimate) -> Finding | None:
    """As the Coulomb and viscous friction nearest to the change. One of the whole law has that as well."""
    hypothesis, j = estimate.hypothesis, estimate.hypothesis.joints[0]
    assert hypothesis.columns is not None
    joint, terms, roots = (
        model.description.independent[j],
        FRICTION_FORMS[hypothesis.form],
        np.sqrt(estimate.trust[:, j]),
    )
    columns, names = hypothesis.columns[:, j] * roots[:, None], terms[:2]
    torque = (
        columns @ estimate.values + np.broadcast_to(hypothesis.constant, estimate.trust.shape)[:, j] * roots
    )
    plain, stated = columns[:, : len(names)], -np.asarray(hypothesis.least)
    values = nnls(plain, torque + plain @ stated[: len(names)])[0] - stated[: len(names)]
    sizes = np.linalg.norm(plain, axis=0) * np.abs(values)
    shown = np.flatnonzero(sizes >= _LEAST_SHARE * sizes.max()).tolist()
    deviation = estimate.deviation(np.linalg.lstsq(plain, columns)[0][shown[0]])
    added, units = {names[i]: float(values[i]) for i in shown}, (joint.unit, joint.effort_unit)
    finding = wording.friction_finding(joint.name, added, units, estimate.weight, deviation)
    details = finding.details | dict(zip(names, values.tolist(), strict=True))
    if hypothesis.form != "law":
        return replace(finding, details=details)
    law = dict(zip(terms, (stated + estimate.values).tolist(), strict=True)) | {
        "friction_speed": hypothesis.width
    }
    message = f"{finding.message} That is on average, as it varies with speed and load in another way."
    return replace(finding, message=message, details=details | {"law": law})
