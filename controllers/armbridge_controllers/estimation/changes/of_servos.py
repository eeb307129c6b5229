"""The fingerprint of a run of position servos: their prediction error, linearised where the fit left it."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot

import numpy as np

from armbridge_controllers.estimation.changes.fingerprint import Fingerprint, Term, reversals
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.servo.estimate import Estimate
from armbridge_controllers.estimation.servo.parameters import FRICTION, Parameter
from armbridge_controllers.estimation.servo.solver import Problem

# What a parameter of one joint, and one of the whole arm, stands for. The rest are the same in every run.
_OF_JOINT = dict.fromkeys(FRICTION, "friction") | {"shift": "shift", "zero": "zero", "play": "backlash"}
_OF_JOINT |= {"torque_scale": "torque_scale", "loop": "stiffness", "damping": "lag"}
_OF_ARM = {"payload": "payload", "delay": "delay", "roll": "mounting", "pitch": "mounting"}
_OF_ARM |= {"torque_scale": "torque_scale", "stiffness": "stiffness", "damping": "lag"}
_FACTORS = ("torque_scale", "stiffness", "loop", "damping")
# Healthy runs differ by this share of a parameter's step, which moves the arm by about a milliradian.
_OF_STEP = 0.3
# They differ too by a share of what is ordinary between arms. For a ramp, the D gain and the like that is all
# of it, because the error is far from linear in those, and a real servo's fit moves with the motion.
_OF_NUISANCE, _OF_SHARED, _OF_OWN = 1.0, 0.4, 0.2
# So it is for a fit that leaves this error, in rad, as those of a real SO-101 do. A closer one moves less.
_USUAL_MISFIT, _LEAST_MISFIT = 0.002, 0.0005
# On top of that, friction differs by this share of itself.
_WARMTH = 0.05
# A gain that another program chose may be anything, but from run to run it only follows the supply.
_ORDINARY_GAIN = 0.1
# The most play that a gearbox is expected to gain, in steps.
_MOST_PLAY = 30.0


def servo_fingerprint(found: Estimate, findings: Sequence[Finding]) -> Fingerprint:
    fitted, arm, runs = found.problem, found.problem.arm, found.problem.runs
    plays = [
        Parameter("play", (j,), 0.0, 0.0, _MOST_PLAY * each.step, each.step)
        for each in fitted.parameters
        for j in runs.joints.tolist()
        if each.name == "play" and j in each.joints
    ]
    problem = Problem(arm, runs, [*fitted.parameters, *plays], 0.0)
    problem.weights, problem.carrying, problem.samples = fitted.weights, fitted.carrying, fitted.samples
    values, error = np.append(found.solution.values, np.zeros(len(plays))), found.solution.error
    kept = [k for k, each in enumerate(problem.parameters) if each.name not in ("sign", "change")]
    misfits = np.sqrt(problem.level(error) ** 2 - runs.resolution**2) / runs.scale
    roughness = float(np.clip(misfits.max(), _LEAST_MISFIT, _USUAL_MISFIT)) / _USUAL_MISFIT
    terms = [_term(problem, problem.parameters[k], roughness) for k in kept]
    at = values[kept] + [each.stated for each in terms]
    for column, j in enumerate(runs.joints.tolist()):
        at += [found.shifts[column] * ((each.name, each.joints) == ("shift", (j,))) for each in terms]
    roots = np.sqrt(problem.precision(error)).ravel()
    design = np.column_stack([problem.slope(values, error, k).ravel() * roots for k in kept])
    moving = np.isin(np.arange(arm.model.n), runs.joints[runs.moving.any(axis=0)])
    whole = Fingerprint.of(terms, design, error.ravel() * roots + design @ at)
    return Fingerprint.joined([whole, *reversals(arm.model.joint_names, moving, findings)])


def _term(problem: Problem, parameter: Parameter, roughness: float) -> Term:
    arm, name, joints = problem.arm, parameter.name, parameter.joints
    prior = max(parameter.ordinary, parameter.unknown, parameter.fault)
    is_own = bool(joints) and not parameter.shared
    cause = (_OF_JOINT if is_own else _OF_ARM).get(name, "")
    share = _OF_OWN if is_own or name in (*FRICTION, "play") else _OF_SHARED if cause else _OF_NUISANCE
    ordinary = _ORDINARY_GAIN if name == "stiffness" else parameter.ordinary
    term = Term(
        name, joints, prior, hypot(_OF_STEP * parameter.step, roughness * share * ordinary), cause=cause
    )
    term = replace(term, is_log=name in _FACTORS)
    if term.cause == "backlash":  # left free, it would go below zero, and friction would make up for it
        return replace(term, anchor=0.0)
    if term.cause == "friction":
        (j,) = joints
        moving = problem.runs.moving[:, problem.runs.joints.tolist().index(j)]
        q, qd = (each[moving] for each in problem.runs.states[:2])
        usual = {"coulomb": 1.0, "viscous": 0.0, "load_friction": 0.0}
        if len(q):
            usual["viscous"] = float(np.abs(qd[:, j]).mean())
            usual["load_friction"] = float(np.abs(arm.model.gravity_torques(q)[:, j]).mean())
        stated = float(getattr(arm.model.drives, name)[j])
        return replace(
            term, stated=stated, weight=usual[name], tested=name != "load_friction", relative=_WARMTH
        )
    if parameter.shared and arm.free_gains[joints[0]] and name in ("loop", "damping"):
        # These count from a first guess, which is another in every run.
        stiffness, damping = arm.servos.stiffness[joints[0]], arm.servos.damping[joints[0]]
        return replace(term, stated=float(np.log(stiffness if name == "loop" else damping / stiffness)))
    return term
