"""Decides which of the fitted hypotheses are large and sure enough to name, and what is left unexplained."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc, chdtri

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.balance import CLEAR_OF_DOUBT, HOLD_TIMING
from armbridge_controllers.estimation.diagnosis import estimates, wording
from armbridge_controllers.estimation.diagnosis.evidence import MOVING, Evidence
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.diagnosis.hypotheses import PLAY
from armbridge_controllers.estimation.diagnosis.hypothesis import Hypothesis
from armbridge_controllers.estimation.diagnosis.mass_hypotheses import hand_mass
from armbridge_controllers.estimation.diagnosis.posterior import Explanation, Posterior
from armbridge_controllers.estimation.diagnosis.response import response
from armbridge_controllers.estimation.diagnosis.search import Rivals, without
from armbridge_controllers.estimation.statistics import PARTS, rms
from armbridge_controllers.words import figure

# An error is named if, at some joint, it accounts for more than is left unexplained and this many times
# the floor. It must also be more than the slight misfit of a far larger error there could leave.
_OVER_FLOOR, _OF_LARGER_ERROR = 2.0, 0.04
# And it must be this many deviations from none.
_SURE = 3.0

# These look like the small errors of any log, so they must also be this part of the joint's torque.
_SUBTLE = {"offset": 0.02, "rotor_inertia": 0.03, "backlash": 0.005, "link_mass": 0.01, "mounting": 0.01}

# A joint that moves for less than this share of the log may be resting on something.
_ACTIVE = 0.2

_LEAST_GAIN_ERROR = 0.1
# The share of a torque that a second of delay accounts for, in a motion of about 1 Hz.
_PER_SECOND = 6.0

# A moving joint is unexplained if this share of its torque is left, which is so many times the floor, and
# correlates this well from one window to the next.
_UNEXPLAINED, _UNEXPLAINED_OVER_FLOOR, _SLOW = 0.15, 5.0, 0.6
# A joint at rest is, if this share is left, which is so many times what friction could hold.
_UNEXPLAINED_AT_REST, _OVER_STICTION = 0.4, 4.0

# A healthy arm's motion is within a tick or two of its torque: this many periods of an effort, and of a
# command unless that is over the longest time. Under the least times, in s, no delay matters.
_EFFORT_PERIODS, _COMMAND_PERIODS = 1.6, 2.6
_LEAST_EFFORT_DELAY, _LEAST_COMMAND_DELAY, _LONGEST_LATENCY = 0.0025, 0.0035, 0.015


def normal_delay(signal: str, period: float) -> float:
    """The seconds by which a healthy arm's motion may be out of step with its effort or its command."""
    if signal == "effort":
        return max(_EFFORT_PERIODS * period, _LEAST_EFFORT_DELAY)
    return max(
        min(_COMMAND_PERIODS * period, _LONGEST_LATENCY), _EFFORT_PERIODS * period, _LEAST_COMMAND_DELAY
    )


@dataclass(frozen=True, eq=False)
class Setup:
    """The model with its `mounting` rpy, and the log's sample `period` and `encoder_noise` (n,)."""

    model: Model
    mounting: Sequence[float]
    period: float
    encoder_noise: Array


class Naming:
    """`tried` holds the hypotheses that the `best` explanation was chosen from."""

    def __init__(
        self,
        setup: Setup,
        evidence: Evidence,
        posterior: Posterior,
        best: Explanation,
        tried: Sequence[Hypothesis],
    ) -> None:
        self._setup, self._model, self._evidence = setup, setup.model, evidence
        self._posterior, self._noise, self._best, self._tried = posterior, posterior.noise, best, tried
        self._trust = self._noise.share / self._noise.variance(best.residual)
        self._parts = _parts(
            evidence.t, [each.start for each in best.fitted if each.cause == "payload_change"]
        )
        self._covariances = posterior.covariances(best.fitted, self._parts)
        self._effects = {each: self._effect([each]) for each in best.fitted}
        left = np.sqrt(self._noise.share.sum(axis=0) / (self._trust.sum(axis=0) + 1e-300))
        # A reversal is exact, so it leaves no misfit however large it is.
        largest = np.max([effect for each, effect in self._effects.items() if each.cause != "sign"], axis=0)
        self._least = np.max([left, _OVER_FLOOR * self._noise.floor, _OF_LARGER_ERROR * largest], axis=0)
        self._response = response(evidence, self._noise.floor, setup.period)
        self._doubtful = [each for each in best.fitted if each.surprise and not self._sure(each)]

    def implausible(self) -> list[Hypothesis]:
        """Those that fit, but cannot be believed. In one pose some angle fits any torque, and a hand cannot
        put down more than it has."""
        fitted, found = self._best.fitted, []
        for each in fitted:
            if each.cause in ("zero", "mounting"):
                reversals = [
                    other for other in fitted if (other.cause, other.joints) == ("sign", each.joints)
                ]
                if self._shown(each).any() and self._only_at_rest(each, *reversals):
                    found += [each, *reversals]
            elif each.cause == "payload_change":
                loads = (other for other in fitted if other.cause in ("payload", "payload_change"))
                if sum(fitted[other][0] for other in loads if other.start <= each.start) < -hand_mass(
                    self._model
                ):
                    found.append(each)
        return found

    def errors(self, rivals: Rivals) -> Iterator[Finding]:
        """All but delays."""
        for each in (each for each in self._best.fitted if each.surprise and each not in self._doubtful):
            if each.cause != "delay" and self._shown(each).any() and (finding := self._finding(each)):
                others = {
                    estimates.described(self._model, other): other.cause
                    for other in rivals.get(each, [])
                    if not ("joints" in finding.details and other.cause == "torque_scale")
                }
                if each.cause == "zero" and self._may_be_play(finding):
                    others[f"backlash at {finding.joint}"] = "backlash"
                finding = wording.with_rivals(finding, others)
                yield wording.seen_only_at_rest(finding) if self._only_at_rest(each) else finding

    def delays(self) -> Iterator[Finding]:
        """The motion against the command where a joint has an effort too, then against its torque signal."""
        lags = [each for each in self._best.fitted if each.cause in ("timing", "delay")]
        lag, period = np.zeros(self._model.n), self._setup.period
        for each in lags:
            lag[list(each.joints)] += self._best.fitted[each]
        answers = np.isfinite(self._response.delay)
        behind = np.where(answers, self._response.delay + lag, 0.0)
        late = np.abs(behind) > normal_delay("command", period)
        yield from self._delays(behind, late, answers, "command", _PER_SECOND * float(np.abs(behind).max()))

        effect, measures = self._effect(lags), self._evidence.measures_effort
        for signal, joints in (("effort", measures), ("command", ~measures)):
            joints = joints & self._evidence.valid.any(axis=0)
            late = joints & (np.abs(lag) > normal_delay(signal, period))
            if (effect > self._least)[late].any():
                yield from self._delays(lag, late, joints, signal, self._weight(effect))

    def gains(self, others: Sequence[Finding]) -> Iterator[Finding]:
        """Drives that give, and truly report, another torque than they are asked for."""
        clipped = {finding.joint for finding in others if finding.cause == "saturation"}
        opposed, names = self._response.gain < 0, np.array(self._model.joint_names)
        for each in self._best.fitted:
            if each.cause == "sign" and each.form != "joint":
                opposed[list(each.joints)] = False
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
        mostly at rest, too large to be friction. A doubtful hypothesis explains nothing."""
        noise, valid, moving = self._noise, self._evidence.valid, self._evidence.stuck < MOVING
        whole = self._posterior.residual.at(without(self._best.fitted, self._doubtful))
        beyond = np.abs(whole) > np.maximum(
            _OVER_STICTION * np.sqrt(noise.known), _UNEXPLAINED_AT_REST * noise.size
        )
        residual = whole * (valid & moving)
        left = rms(residual, valid)
        slow = np.sum(residual[1:] * residual[:-1], axis=0) > _SLOW * np.sum(residual**2, axis=0)
        large = (left > _UNEXPLAINED * noise.size) & (left > _UNEXPLAINED_OVER_FLOOR * noise.floor)
        return np.asarray((slow & large) | ((beyond & valid & ~moving).sum(axis=0) > valid.sum(axis=0) / 2))

    def _shown(self, hypothesis: Hypothesis) -> Mask:
        """The joints at which it accounts for enough to be named."""
        least = np.maximum(self._least, _SUBTLE.get(hypothesis.cause, 0.0) * self._noise.size)
        for index, name in enumerate(("viscous", "rotor_inertia")):
            if name in (hypothesis.cause, hypothesis.form):
                ripple = rms(self._evidence.ripple[..., index], self._trust) * self._setup.period
                least = np.maximum(least, CLEAR_OF_DOUBT * HOLD_TIMING * ripple)
        return np.asarray(self._effects[hypothesis] > least)

    def _only_at_rest(self, hypothesis: Hypothesis, *with_it: Hypothesis) -> bool:
        """Whether most of what speaks for it comes from joints that stand still for most of the log."""
        noise, shown, valid = self._noise, self._shown(hypothesis), self._evidence.valid
        active = noise.moving & (
            (valid & (self._evidence.stuck < MOVING)).sum(axis=0) > _ACTIVE * valid.sum(axis=0)
        )
        if active[shown].all() or not noise.moving[shown].any():
            return not noise.moving[shown].any()
        left = self._posterior.fit(without(self._best.fitted, [hypothesis, *with_it])).residual
        sliding = active | (self._evidence.stuck < MOVING)
        moving, still = (replace(noise, share=noise.share * each) for each in (sliding, ~sliding))
        gains = [each.judge(left)[0] - each.judge(self._best.residual)[0] for each in (moving, still)]
        return gains[0] < gains[1]

    def _sure(self, hypothesis: Hypothesis) -> bool:
        """Whether its parameters are surely not all zero, by Wald's test."""
        values = self._best.fitted[hypothesis]
        # The parameters of these only refine what they are.
        if not values.any() or hypothesis.form in ("all", "tilted") or np.any(hypothesis.constant):
            return True
        squares = values @ np.linalg.lstsq(self._covariances[hypothesis], values, rcond=1e-15)[0]
        return bool(squares > chdtri(len(values), chdtrc(1, _SURE**2)))

    def _may_be_play(self, zero: Finding) -> bool:
        """Play lets a link sag under its load, by half of it. Whether it ever goes back is hard to see."""
        j = self._model.joint_names.index(zero.joint or "")
        sagging = np.sign(self._evidence.rigid[:, :, j]).mean() * zero.value > 0
        return bool(sagging and abs(zero.value) < PLAY[zero.unit])

    def _finding(self, hypothesis: Hypothesis) -> Finding | None:
        weight = self._weight(self._effects[hypothesis])
        values, covariance = self._best.fitted[hypothesis], self._covariances[hypothesis]
        estimate = estimates.Estimate(hypothesis, values, covariance, weight, self._trust)
        match hypothesis.cause:
            case "sign":
                return self._reversal(hypothesis)
            case "torque_scale":
                return estimates.scale_finding(self._model, estimate, self._only_shown_at(hypothesis))
            case "mounting":
                return estimates.mounting_finding(estimate, self._setup.mounting)
            case "payload" | "payload_change" | "link_mass":
                return estimates.mass_finding(self._model, estimate)
        return estimates.joint_finding(self._model, estimate, self._setup.encoder_noise)

    def _only_shown_at(self, shared: Hypothesis) -> list[str]:
        """The joints that show a scale of all by themselves, unless all do. Where the torque is mostly
        friction and rotor, which a URDF seldom gives, any scale fits."""
        if shared.joint is not None:
            return []
        fitted, gain = without(self._best.fitted, [shared]), self._best.fitted[shared]
        own = [each for each in self._tried if each.joint in shared.joints]
        scales, taken = [each for each in own if each.cause == "torque_scale"], {each.slot for each in fitted}
        drives = [each for each in own if each.cause == "rotor_inertia" or each.form == "both"]
        fitted |= {each: each.initial for each in drives if each.slot not in taken} | dict.fromkeys(
            scales, gain
        )
        freed = self._posterior.fit(fitted).fitted
        covariances = self._posterior.covariances(freed, self._parts)
        shown = [
            each for each in scales if freed[each] * np.sign(gain) > _SURE * np.sqrt(covariances[each][0])
        ]
        return (
            [] if len(shown) == len(scales) else [self._model.joint_names[each.joints[0]] for each in shown]
        )

    def _reversal(self, hypothesis: Hypothesis) -> Finding:
        """With the effort, the command is reversed too if it agrees with that, or stands in for it."""
        joints = list(hypothesis.joints)
        name = None if hypothesis.joint is None else self._model.joint_names[hypothesis.joint]
        if hypothesis.form != "effort":
            return wording.sign_finding(name, hypothesis.form)
        negated = ["command"]
        if self._evidence.measures_effort[joints].any():
            negated = ["effort", "command"] if self._response.direction[joints].sum() > 0 else ["effort"]
        return wording.sign_finding(name, "effort", negated=negated)

    def _delays(self, lag: Array, late: Mask, seen: Mask, signal: str, weight: float) -> Iterator[Finding]:
        """One for the arm if most of the joints that could be `seen` to be late are; else one a joint."""
        if late.sum() > seen.sum() / 2:
            yield wording.delay_finding(None, float(np.median(lag[late])), signal, weight)
        else:
            for j in np.flatnonzero(late):
                yield wording.delay_finding(self._model.joint_names[j], float(lag[j]), signal, weight)

    def _effect(self, hypotheses: Sequence[Hypothesis]) -> Array:
        """(n,): the RMS torque that these account for."""
        others = self._posterior.residual.at(without(self._best.fitted, hypotheses))
        return rms(others - self._best.residual, self._trust)

    def _weight(self, effect: Array) -> float:
        # Halfway between counting every joint alike and counting every newton metre alike.
        return float(np.linalg.norm(effect / np.sqrt(self._noise.size * self._noise.size.max())))


def _parts(t: Array, changes: Sequence[float]) -> Indices:
    """(K,): the part of the log that each window is in. No payload is held in one part alone."""
    cuts = list(np.quantile(t, np.arange(1, PARTS) / PARTS))
    if changes:
        cuts += [(start + end) / 2 for start, end in pairwise([t[0], *sorted(changes), t[-1]])]
    return np.searchsorted(np.sort(cuts), t)
