"""Names the likely causes of the difference between a model and a recording."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.estimation.conditioning import LONGER, Conditioned
from armbridge_controllers.estimation.diagnosis import plain_signs, wording
from armbridge_controllers.estimation.diagnosis.balance import Balance
from armbridge_controllers.estimation.diagnosis.blind_spots import blind_spots
from armbridge_controllers.estimation.diagnosis.evidence import NO_LAG, Evidence, effort_steps, gather
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis, Finding
from armbridge_controllers.estimation.diagnosis.noise import Noise
from armbridge_controllers.estimation.diagnosis.search import Search
from armbridge_controllers.estimation.diagnosis.suspects import allowances, suspects
from armbridge_controllers.estimation.diagnosis.verdict import Verdict, normal_delay
from armbridge_controllers.estimation.driving import Driving, Servos
from armbridge_controllers.estimation.following import Following
from armbridge_controllers.estimation.recording import Recording

# The lowest cut-off that leaves the band of the evidence's windows untouched.
LOWEST_CUTOFF = 8.0

_FEWEST_WINDOWS, _ENOUGH_WINDOWS = 4, 10
_TOO_SHORT = f"The log has too little unbroken time with the motors on. {LONGER}."

# Faults that make every other figure doubtful come first, whatever their size.
_PRECEDENCE = {"sign": 0, "stop": 1, "saturation": 2}


@dataclass(frozen=True, eq=False)
class Clues:
    """All that is kept of one recording, or one piece of a long one."""

    evidence: Evidence
    findings: tuple[Finding, ...]
    period: float
    encoder_noise: Array


def clues(
    model: Model,
    recording: Recording,
    signals: Conditioned,
    drive: Driving,
    servos: Servos,
    followings: dict[int, Following],
) -> Clues:
    """`followings` has the fit of each joint that has a target."""
    steps, normal = effort_steps(recording), servos.delay + normal_delay("command", signals.period)
    findings = list(plain_signs.stops(model, signals))
    findings += plain_signs.clippings(model, recording, servos, signals.period, steps)
    for j, following in followings.items():
        joint, judged = model.description.independent[j], drive.sources[j] is not None
        findings += plain_signs.strayings(joint, following, judged=judged, normal_delay=normal)
    evidence = gather(model, signals, drive, servos, steps)
    return Clues(evidence, tuple(findings), signals.period, signals.noise)


def diagnose(model: Model, pieces: Sequence[Clues]) -> Diagnosis:
    """One diagnosis from the consecutive pieces of a log."""
    plain = [finding for piece in pieces for finding in piece.findings]
    if not parameters(model).any():
        reason = "No link of the model has any mass, so torques cannot be judged; give each an <inertial>."
        return Diagnosis(_ordered(plain), False, (), (reason,))
    evidence = Evidence.joined([piece.evidence for piece in pieces])
    logged = np.nan_to_num(evidence.torque[:, NO_LAG])
    # A column of zeros is what many drivers write for an effort that they do not measure.
    scored = (evidence.valid.sum(axis=0) >= _FEWEST_WINDOWS) & logged.any(axis=0)
    short = (_TOO_SHORT,) if len(evidence.t) < _ENOUGH_WINDOWS else ()
    if not scored.any():
        reason = (
            "No joint has enough of an effort or a command, so masses, friction and zeros cannot be judged."
        )
        return Diagnosis(_ordered(plain), False, (), short or (reason,))
    evidence = replace(evidence, valid=evidence.valid & scored)
    period = max(piece.period for piece in pieces)
    balance = Balance(model, evidence)
    noise = Noise.of(model, evidence, balance.residual({}))
    tried = suspects(model, evidence, scored, noise.moving, noise.size)
    turning = [j for j, joint in enumerate(model.description.independent) if joint.unit == "rad"]
    search = Search(balance, noise, tried, turning)
    best, rivals = search.best(allowances(evidence, scored, period))

    encoder_noise = np.max([piece.encoder_noise for piece in pieces], axis=0)
    verdict = Verdict(model, evidence, search, best, period, encoder_noise)
    fitted = list(verdict.faults(rivals))
    findings = _ordered([*plain, *verdict.delays(), *fitted, *verdict.gains(plain + fitted)])
    judged = bool(noise.moving.any()) and not short
    unexplained = tuple(np.array(model.joint_names)[verdict.unexplained()].tolist())
    unseen = tuple(blind_spots(model, evidence, search, best, tried))
    return Diagnosis(findings, judged, unexplained, short + unseen)


def _ordered(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Each cause once for each joint, the most important first. Joints late for their targets share one."""
    delays = [each for each in findings if each.cause == "delay" and each.details["early"] == "target"]
    if len({each.joint for each in delays}) > 1:
        seconds = float(np.median([each.value for each in delays]))
        findings = [
            wording.delay_finding(None, seconds, "target", seconds),
            *(each for each in findings if each not in delays),
        ]
    first = {(each.cause, each.joint, each.details.get("link")): each for each in reversed(findings)}
    return tuple(sorted(first.values(), key=lambda each: (_PRECEDENCE.get(each.cause, 3), -each.weight)))
