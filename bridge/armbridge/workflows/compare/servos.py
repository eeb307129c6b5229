"""The part of `compare` for position servos that log no torque."""

from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.conditioning import Conditioned
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis, Finding
from armbridge_controllers.estimation.diagnosis.wording import sign_finding
from armbridge_controllers.estimation.driving import judged_by_position, logged
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.servo.estimate import Estimate, estimate
from armbridge_controllers.estimation.servo.events import ANY_LAG, RECOVERY, misreadings
from armbridge_controllers.estimation.servo.findings import at_gripper, diagnosis
from armbridge_controllers.estimation.servo.parameters import ServoArm
from armbridge_controllers.estimation.servo.runs import runs_of
from armbridge_controllers.words import figure, listed

# A fit is worth suggesting if it would cut an error of over this many rad by this factor.
_NOTABLE_ERROR, _NOTABLE_GAIN = 0.004, 1.5


@dataclass(frozen=True, eq=False)
class ServoComparison:
    """`model` and `servos` are the arm's, with only what its file does not know fitted to the log.

    `grips` holds (joint, start, end) for each time that a gripper was held from its target.
    """

    model: Model
    servos: Servos
    diagnosis: Diagnosis | None = None
    notes: tuple[str, ...] = ()
    grips: tuple[tuple[int, float, float], ...] = ()
    estimate: Estimate | None = None

    def without_grips(self, signals: Conditioned) -> Conditioned:
        """With a gripper taken to be on a stop while it grips, so that it is not scored then."""
        stopped = signals.stopped.copy()
        for joint, start, end in self.grips:
            stopped[slice(*np.searchsorted(signals.t, [start - RECOVERY, end + RECOVERY])), joint] = True
        return replace(signals, stopped=stopped)


def compare_servos(arm: ServoArm, recording: Recording) -> ServoComparison:
    joints = judged_by_position(recording, arm.servos)
    if not joints.any() or (runs := runs_of(arm.model, [recording], joints)) is None:
        return ServoComparison(arm.model, arm.servos)
    found = estimate(arm, runs)
    problem, names = found.problem, np.array(arm.model.joint_names)
    unknown = joints & ~arm.known_gain
    guessed = joints & arm.free_gains
    # Of a servo in the table only the gain is unknown. Of any other, everything is but its links.
    kept = [
        each.name in ("stiffness", "loop")
        or (bool(each.joints) and guessed[list(each.joints)].any() and bool(each.ordinary))
        or (each.name == "delay" and guessed.any())
        for each in problem.parameters
    ]
    values = np.where(np.array(kept), found.solution.values, 0.0)
    fitted, notes, result = problem.changed(values), [], diagnosis(found)
    if guessed.any():
        lag = np.median((fitted.servos.damping / fitted.servos.stiffness)[guessed]) + fitted.servos.delay
        notes.append(
            f"The servo loops of {listed(names[guessed])} were fitted to this log, in which they trail their "
            f"targets by {round(1e3 * lag)} ms. `identify` writes them, as servo_stiffness and the like."
        )
    if (tabled := unknown & ~guessed).any():
        ratio = np.median((fitted.servos.stiffness / arm.servos.stiffness)[tabled])
        notes.append(
            f"The log does not say what P gain {'the servos' if tabled.all() else listed(names[tabled])} "
            f"had, so it was fitted: they were {figure(round(ratio, 2))} times as stiff as the arm file "
            "says. If you know the gain, set servo_p in the arm file."
        )
    before, after = (
        np.sqrt(np.mean(problem.level(x) ** 2)) for x in (problem.error(values), found.solution.error)
    )
    if not result.findings and before > max(_NOTABLE_ERROR, _NOTABLE_GAIN * after):
        notes.append(
            "Healthy servos differ in friction, ramp and delay. Fitting those to this log would cut the "
            f"typical open-loop error from {figure(round(1e3 * before, 1))} to "
            f"{figure(round(1e3 * after, 1))} mrad; `identify` does that."
        )
    model = Model(arm.model.description, fitted.drives, tool=arm.model.tool)
    result = replace(result, judged=result.judged and not guessed.any())
    if grips := _grips(found):
        notes.append(
            f"{listed(dict.fromkeys(names[j] for j, _, _ in grips))} was held from its target for "
            f"{sum(end - start for _, start, end in grips):.1f} s in all, first at {grips[0][1]:.1f} s, as a "
            "gripper is by what it grips; that was left out."
        )
    return ServoComparison(model, fitted.servos, result, tuple(notes), grips, found)


def reversed_targets(model: Model, recording: Recording) -> list[Finding]:
    """For the joints of another program's log that have a torque as well as a target."""
    torque = logged(recording.effort, model.n) | logged(recording.command, model.n)
    joints: Mask = logged(recording.target, model.n) & torque & recording.measured
    if (
        recording.drive is not None
        or not joints.any()
        or (runs := runs_of(model, [recording], joints)) is None
    ):
        return []
    opposed = runs.joints[misreadings(runs, runs.goal, np.zeros(len(runs.joints)), ANY_LAG)[0] < 0]
    return [sign_finding(model.joint_names[j], "target") for j in opposed]


def _grips(found: Estimate) -> tuple[tuple[int, float, float], ...]:
    runs, held = found.whole.runs, [each for each in found.events if at_gripper(found, each)]
    spans = [(int(runs.joints[each.column]), runs.clock[each.rows]) for each in held]
    return tuple((joint, float(t[0]), float(t[-1])) for joint, t in spans)
