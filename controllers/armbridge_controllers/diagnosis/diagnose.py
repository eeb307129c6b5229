"""Names the likely causes of the difference between a model and a recording."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.analysis.conditioning import Conditioned
from armbridge_controllers.analysis.driving import Driving, Servos
from armbridge_controllers.analysis.following import Following
from armbridge_controllers.analysis.recording import Recording
from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.diagnosis import plain_signs, wording
from armbridge_controllers.diagnosis.balance import Balance
from armbridge_controllers.diagnosis.blind_spots import blind_spots
from armbridge_controllers.diagnosis.evidence import Evidence, gather
from armbridge_controllers.diagnosis.finding import Diagnosis, Finding, figure
from armbridge_controllers.diagnosis.noise import Noise, rms
from armbridge_controllers.diagnosis.response import response
from armbridge_controllers.diagnosis.search import Explanation, Search
from armbridge_controllers.diagnosis.suspects import Suspect, suspects, timing
from armbridge_controllers.dynamics.model import Model

# The lowest cut-off that leaves the band of the evidence's windows untouched.
LOWEST_CUTOFF = 8.0

_FEWEST_WINDOWS = 4
_LEAST_GAIN_ERROR = 0.1
_UNEXPLAINED = 0.15

# A fault is named if, at some joint, it accounts for more than is left unexplained and twice the floor.
# It must also be more than the slight misfit of a far larger fault there could leave.
_OF_LARGER_FAULT = 0.04

# These look like the small errors of any log, so they must also be this part of the joint's torque.
_SUBTLE = {"offset": 0.02, "rotor_inertia": 0.03, "backlash": 0.02, "link_mass": 0.01}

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
    findings = [
        *plain_signs.stops(model, signals),
        *plain_signs.clippings(model, recording, servos, signals.period),
    ]
    evidence = gather(model, signals, drive, servos)
    for j, following in followings.items():
        joint, normal = (
            model.description.independent[j],
            servos.delay + normal_delay("command", signals.period),
        )
        findings += plain_signs.strayings(
            joint, following, judged=drive.sources[j] is not None, normal_delay=normal
        )
    return Clues(evidence, tuple(findings), signals.period, signals.noise)


def normal_delay(signal: str, period: float) -> float:
    """The seconds by which a healthy arm's motion may be out of step with its effort or its command."""
    if signal == "effort":
        return max(1.6 * period, 0.0025)
    return max(min(2.6 * period, 0.015), 1.6 * period, 0.0035)


def diagnose(model: Model, pieces: Sequence[Clues]) -> Diagnosis:
    """One diagnosis from the consecutive pieces of a log."""
    plain = [finding for piece in pieces for finding in piece.findings]
    evidence = Evidence.joined([piece.evidence for piece in pieces])
    scored = evidence.valid.sum(axis=0) >= _FEWEST_WINDOWS
    if not scored.any():
        reason = (
            "No joint has enough of an effort or a command, so masses, friction and zeros cannot be judged."
        )
        return Diagnosis(_ordered(model, plain), False, (), (reason,))
    evidence = replace(evidence, valid=evidence.valid & scored)
    period = max(piece.period for piece in pieces)
    balance = Balance(model, evidence)
    noise = Noise.of(model, evidence, balance.residual({}))
    tried = suspects(model, evidence, scored, noise.moving, noise.size)
    turning = [j for j, joint in enumerate(model.description.independent) if joint.unit == "rad"]
    search = Search(balance, noise, tried, turning)
    best, rivals = search.best(timing(evidence, scored, period))

    verdict = _Verdict(model, evidence, search, best, period)
    encoder_noise = np.max([piece.encoder_noise for piece in pieces], axis=0)
    fitted = list(verdict.fitted(rivals, encoder_noise))
    findings = _ordered(model, [*plain, *verdict.delays(), *fitted, *verdict.gains(plain + fitted)])
    unexplained = tuple(np.array(model.joint_names)[verdict.unexplained()].tolist())
    return Diagnosis(
        findings,
        bool(noise.moving.any()),
        unexplained,
        tuple(blind_spots(model, evidence, search, best, tried)),
    )


class _Verdict:
    """Decides which of the fitted faults are worth naming."""

    def __init__(self, model: Model, evidence: Evidence, search: Search, best: Explanation, period: float):
        self._model, self._evidence, self._best, self._period = model, evidence, best, period
        self._noise = noise = search.noise
        variance = noise.variance(best.residual)
        self._weights = noise.share / variance
        self._left = np.sqrt(noise.share.sum(axis=0) / (self._weights.sum(axis=0) + 1e-300))
        self._effects = {}
        for suspect in best.faults:
            others = {each: values for each, values in best.faults.items() if each is not suspect}
            self._effects[suspect] = rms(search.balance.residual(others) - best.residual, self._weights)
        self._response = response(evidence, noise.floor)

    def fitted(self, rivals: dict[Suspect, list[Suspect]], encoder_noise: Array) -> Iterator[Finding]:
        for suspect, values in self._best.faults.items():
            if suspect.cause not in ("timing", "delay") and self._stands_out(suspect):
                fitted = wording.Fitted(
                    suspect, values, self._best.deviations[suspect], self._weight(suspect)
                )
                if finding := wording.finding_of(self._model, fitted, encoder_noise):
                    others = {
                        wording.described(self._model, each): each.cause for each in rivals.get(suspect, [])
                    }
                    yield wording.with_rivals(finding, others)

    def delays(self) -> Iterator[Finding]:
        """The motion against each joint's torque signal, and against its command where it has both."""
        lag, weight = np.zeros((2, self._model.n))
        for suspect, values in self._best.faults.items():
            if suspect.cause in ("timing", "delay"):
                lag[list(suspect.joints)] += values
        for suspect in (
            each for each in self._best.faults if each.cause == "delay" and self._stands_out(each)
        ):
            weight[list(suspect.joints)] = self._weight(suspect)
        answers = np.isfinite(self._response.delay)
        behind = np.where(answers, self._response.delay + lag, 0.0)
        if (late := np.abs(behind) > normal_delay("command", self._period)).any():
            # The share of a torque that a delay accounts for, in a motion of about 1 Hz.
            yield from self._delays(behind, late, answers, "command", 6 * float(np.abs(behind).max()))
        for signal, joints in (
            ("effort", self._evidence.measures_effort),
            ("command", ~self._evidence.measures_effort),
        ):
            joints = joints & self._evidence.valid.any(axis=0)
            if (late := joints & (weight > 0) & (np.abs(lag) > normal_delay(signal, self._period))).any():
                yield from self._delays(lag, late, joints, signal, float(weight.max()))

    def gains(self, others: Sequence[Finding]) -> Iterator[Finding]:
        """Drives that give, and truly report, another torque than they are asked for."""
        clipped = {finding.joint for finding in others if finding.cause == "saturation"}
        for name, gain in zip(self._model.joint_names, self._response.gain.tolist(), strict=True):
            if gain < 0:
                yield wording.sign_finding(name, "command")
            elif abs(gain - 1) > _LEAST_GAIN_ERROR and name not in clipped:
                message = (
                    f"{name} delivers, and reports, {figure(gain)} times the torque that it is asked for."
                )
                yield Finding(
                    "torque_scale", name, gain, "", message, abs(gain - 1), details={"of": "response"}
                )

    def unexplained(self) -> Mask:
        """Where what is left is a good part of the torque, and too slow to be noise."""
        residual = self._best.residual * (self._evidence.valid & (self._evidence.stuck < 0.5))
        left = rms(residual, self._evidence.valid)
        slow = np.sum(residual[1:] * residual[:-1], axis=0) > 0.6 * np.sum(residual**2, axis=0)
        return np.asarray(slow & (left > _UNEXPLAINED * self._noise.size) & (left > 5 * self._noise.floor))

    def _delays(self, lag: Array, late: Mask, seen: Mask, signal: str, weight: float) -> Iterator[Finding]:
        if late.sum() > seen.sum() / 2:
            yield wording.delay_finding(None, float(np.median(lag[late])), signal, weight)
        else:
            for j in np.flatnonzero(late):
                yield wording.delay_finding(self._model.joint_names[j], float(lag[j]), signal, weight)

    def _stands_out(self, suspect: Suspect) -> bool:
        least = np.max(
            [
                self._left,
                2 * self._noise.floor,
                _SUBTLE.get(suspect.cause, 0.0) * self._noise.size,
                _OF_LARGER_FAULT
                * np.max([each for other, each in self._effects.items() if other.cause != "sign"], axis=0),
            ],
            axis=0,
        )
        return bool(np.any(self._effects[suspect] > least))

    def _weight(self, suspect: Suspect) -> float:
        # Halfway between counting every joint alike and counting every newton metre alike.
        scale = np.sqrt(self._noise.size * self._noise.size.max())
        return float(np.linalg.norm(self._effects[suspect] / scale))


def _ordered(model: Model, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Each cause once for each joint, the most important first. A delay of most joints is the arm's."""
    delays = [each for each in findings if each.cause == "delay" and each.details["early"] == "target"]
    if len({each.joint for each in delays}) > model.n / 2:
        seconds = float(np.median([each.value for each in delays]))
        findings = [
            wording.delay_finding(None, seconds, "target", seconds),
            *(each for each in findings if each not in delays),
        ]
    first = {(each.cause, each.joint, each.details.get("link")): each for each in reversed(findings)}
    return tuple(sorted(first.values(), key=lambda each: (_PRECEDENCE.get(each.cause, 3), -each.weight)))
