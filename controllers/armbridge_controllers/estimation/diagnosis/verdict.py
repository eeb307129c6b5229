"""Decides which of the fitted faults are worth naming."""

from collections.abc import Iterator, Sequence

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.diagnosis import wording
from armbridge_controllers.estimation.diagnosis.evidence import Evidence
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.noise import rms
from armbridge_controllers.estimation.diagnosis.response import response
from armbridge_controllers.estimation.diagnosis.search import Explanation, Search
from armbridge_controllers.estimation.diagnosis.suspect import Suspect
from armbridge_controllers.words import figure

# A fault is named if, at some joint, it accounts for more than is left unexplained and twice the floor.
# It must also be more than the slight misfit of a far larger fault there could leave.
_OF_LARGER_FAULT = 0.04

# These look like the small errors of any log, so they must also be this part of the joint's torque.
_SUBTLE = {"offset": 0.02, "rotor_inertia": 0.03, "backlash": 0.01, "link_mass": 0.01}

_LEAST_GAIN_ERROR = 0.1
_UNEXPLAINED = 0.15


def normal_delay(signal: str, period: float) -> float:
    """The seconds by which a healthy arm's motion may be out of step with its effort or its command."""
    if signal == "effort":
        return max(1.6 * period, 0.0025)
    return max(min(2.6 * period, 0.015), 1.6 * period, 0.0035)


class Verdict:
    def __init__(
        self,
        model: Model,
        evidence: Evidence,
        search: Search,
        best: Explanation,
        period: float,
        encoder_noise: Array,
    ) -> None:
        self._encoder_noise = encoder_noise
        self._model, self._evidence, self._best, self._period = model, evidence, best, period
        self._balance, self._noise = search.balance, search.noise
        self._trust = self._noise.share / self._noise.variance(best.residual)
        self._effects = {suspect: self._effect([suspect]) for suspect in best.faults}
        left = np.sqrt(self._noise.share.sum(axis=0) / (self._trust.sum(axis=0) + 1e-300))
        # A reversal is exact, so it leaves no misfit however large it is.
        largest = np.max([each for suspect, each in self._effects.items() if suspect.cause != "sign"], axis=0)
        self._least = np.max([left, 2 * self._noise.floor, _OF_LARGER_FAULT * largest], axis=0)
        self._response = response(evidence, self._noise.floor, period)

    def faults(self, rivals: dict[Suspect, list[Suspect]]) -> Iterator[Finding]:
        """All but delays."""
        for suspect in self._best.faults:
            shown = self._shown(suspect)
            if suspect.cause != "delay" and shown.any() and (finding := self._finding(suspect)):
                others = rivals.get(suspect, [])
                finding = wording.with_rivals(
                    finding, {wording.described(self._model, x): x.cause for x in others}
                )
                yield finding if self._noise.moving[shown].any() else wording.seen_only_at_rest(finding)

    def delays(self) -> Iterator[Finding]:
        """The motion against the command where a joint has an effort too, then against its torque signal."""
        lags = [suspect for suspect in self._best.faults if suspect.cause in ("timing", "delay")]
        lag = np.zeros(self._model.n)
        for suspect in lags:
            lag[list(suspect.joints)] += self._best.faults[suspect]
        answers = np.isfinite(self._response.delay)
        behind = np.where(answers, self._response.delay + lag, 0.0)
        late = np.abs(behind) > normal_delay("command", self._period)
        # The share of a torque that such a delay accounts for, in a motion of about 1 Hz.
        yield from self._delays(behind, late, answers, "command", 6 * float(np.abs(behind).max()))

        effect, measures = self._effect(lags), self._evidence.measures_effort
        for signal, joints in (("effort", measures), ("command", ~measures)):
            joints = joints & self._evidence.valid.any(axis=0)
            late = joints & (np.abs(lag) > normal_delay(signal, self._period))
            if (effect > self._least)[late].any():
                yield from self._delays(lag, late, joints, signal, self._weight(effect))

    def gains(self, others: Sequence[Finding]) -> Iterator[Finding]:
        """Drives that give, and truly report, another torque than they are asked for."""
        clipped = {finding.joint for finding in others if finding.cause == "saturation"}
        opposed, names = self._response.gain < 0, np.array(self._model.joint_names)
        for suspect in self._best.faults:
            if suspect.cause == "sign" and suspect.form != "joint":
                opposed[list(suspect.joints)] = False
        everywhere = opposed.sum() > 1 and self._response.direction.max() <= 0
        for joint in [None] if everywhere else names[opposed].tolist():
            yield wording.sign_finding(joint, "command", negated=["command"])
        for name, gain in zip(self._model.joint_names, self._response.gain.tolist(), strict=True):
            if gain > 0 and abs(gain - 1) > _LEAST_GAIN_ERROR and name not in clipped:
                message = f"{name} delivers, and reports, {figure(gain)} times the torque it is asked for."
                details = {"of": "response"}
                yield Finding("torque_scale", name, gain, "", message, abs(gain - 1), details=details)

    def unexplained(self) -> Mask:
        """Where what is left is a good part of the torque, and too slow to be noise or, in a joint that is
        mostly at rest, too large to be friction. Less friction than none explains nothing."""
        possible = {
            each: values
            for each, values in self._best.faults.items()
            if each.cause != "friction" or self._finding(each)
        }
        whole = self._balance.residual(possible)
        beyond = np.abs(whole) > np.maximum(4 * np.sqrt(self._noise.known), 0.4 * self._noise.size)
        held = (beyond & self._evidence.valid & (self._evidence.stuck >= 0.5)).sum(axis=0)
        residual = whole * (self._evidence.valid & (self._evidence.stuck < 0.5))
        left = rms(residual, self._evidence.valid)
        slow = np.sum(residual[1:] * residual[:-1], axis=0) > 0.6 * np.sum(residual**2, axis=0)
        large = (left > _UNEXPLAINED * self._noise.size) & (left > 5 * self._noise.floor)
        return np.asarray((slow & large) | (held > self._evidence.valid.sum(axis=0) / 2))

    def _shown(self, suspect: Suspect) -> Mask:
        """The joints at which a fault accounts for enough to be named."""
        least = np.maximum(self._least, _SUBTLE.get(suspect.cause, 0.0) * self._noise.size)
        return np.asarray((self._effects[suspect] > least) & bool(suspect.surprise))

    def _finding(self, suspect: Suspect) -> Finding | None:
        if (suspect.cause, suspect.form) == ("sign", "effort"):
            return self._reversed_efforts(suspect)
        values, deviations = self._best.faults[suspect], self._best.deviations[suspect]
        weight, trust = self._weight(self._effects[suspect]), self._trust[:, suspect.joint or 0]
        fitted = wording.Fitted(suspect, values, deviations, weight, trust)
        return wording.finding_of(self._model, fitted, self._encoder_noise)

    def _reversed_efforts(self, suspect: Suspect) -> Finding:
        """The command is reversed too if it agrees with the effort, or stands in for it."""
        joints = list(suspect.joints)
        negated = ["command"]
        if self._evidence.measures_effort[joints].any():
            negated = ["effort", "command"] if self._response.direction[joints].sum() > 0 else ["effort"]
        name = None if suspect.joint is None else self._model.joint_names[suspect.joint]
        return wording.sign_finding(name, "effort", negated=negated)

    def _delays(self, lag: Array, late: Mask, seen: Mask, signal: str, weight: float) -> Iterator[Finding]:
        """One for the arm if most of the joints that could be `seen` to be late are; else one a joint."""
        if late.sum() > seen.sum() / 2:
            yield wording.delay_finding(None, float(np.median(lag[late])), signal, weight)
        else:
            for j in np.flatnonzero(late):
                yield wording.delay_finding(self._model.joint_names[j], float(lag[j]), signal, weight)

    def _effect(self, suspects: Sequence[Suspect]) -> Array:
        """(n,): the RMS torque that these account for."""
        others = {each: values for each, values in self._best.faults.items() if each not in suspects}
        return rms(self._balance.residual(others) - self._best.residual, self._trust)

    def _weight(self, effect: Array) -> float:
        # Halfway between counting every joint alike and counting every newton metre alike.
        return float(np.linalg.norm(effect / np.sqrt(self._noise.size * self._noise.size.max())))
