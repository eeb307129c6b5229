"""Finds the set of hypotheses that explains the evidence best, by stepwise Bayesian model selection.

Every change is first scored with the balance linearised, and only the most promising are fitted in full.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import pi

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.diagnosis.hypothesis import Fitted, Hypothesis
from armbridge_controllers.estimation.diagnosis.posterior import Explanation, Posterior

Rivals = dict[Hypothesis, list[Hypothesis]]

_MOST_CHANGES = 40
_FITTED_IN_FULL = 3
_ZERO_STARTS = np.array([0.0, 1.0, -1.0, 2.0, -2.0, 3.0])[:, None] * pi / 3

# Costs and misfits are logarithms of odds. A change must lower the cost by this much.
_WORTHWHILE = 0.5
# Two explanations cannot be told apart if their misfits differ by less than the first of these, unless one
# is so unlikely beforehand that their costs differ by more than the second.
_DECISIVE, _FAR_FETCHED = 4.0, 10.0
# The search is taken up again if the residual proves to hold less than this share of the samples assumed.
_FEWER_SAMPLES = 0.8


class Search:
    """`turning` lists the joints whose zero may be wrong by any angle."""

    def __init__(self, posterior: Posterior, hypotheses: Sequence[Hypothesis], turning: Iterable[int]):
        self.posterior, self._hypotheses, self._turning = posterior, list(hypotheses), set(turning)

    def best(
        self, always: Sequence[Hypothesis], diffuse: Callable[[Fitted], list[Hypothesis]]
    ) -> tuple[Explanation, Rivals]:
        """The best explanation that includes `always`, and for each hypothesis the rivals that fit as well.

        `diffuse` gives hypotheses of many parameters. They are tried once signs and zeros are settled.
        """
        current, rivals = self._descended(self.posterior.fit(_initial(always)))
        # Only now is it known how much the residual's samples repeat each other.
        assumed = self.posterior.noise
        self.posterior = replace(self.posterior, noise=assumed.correlated_as(current.residual))
        current = self._pruned(self.posterior.fit(current.fitted))
        broad = diffuse(current.fitted)
        self._hypotheses += broad
        widened = self._pruned(self._additions(current, broad)[0], keep=broad)
        fewer = self.posterior.noise.share.sum() < _FEWER_SAMPLES * assumed.share.sum()
        if fewer or _as_good(widened, current):
            return self._descended(min(current, widened, key=_cost))
        return current, rivals

    def simplified(self, current: Explanation, rejected: Sequence[Hypothesis]) -> Explanation:
        """Without these hypotheses, and without any that only made sense beside them."""
        return self._pruned(self.posterior.fit(without(current.fitted, rejected)))

    def _descended(self, current: Explanation) -> tuple[Explanation, Rivals]:
        rivals: Rivals = {}
        for _ in range(_MOST_CHANGES):
            changed = min(self._additions(current, self._hypotheses), key=_cost, default=current)
            if changed.cost > current.cost - _WORTHWHILE:
                changed, rivals = self._exchanged(current)
            if changed.cost > current.cost - _WORTHWHILE:
                break
            current = self._pruned(changed)
        return current, rivals

    def _additions(self, current: Explanation, hypotheses: Sequence[Hypothesis]) -> list[Explanation]:
        """The most promising ways to add to the hypotheses, or to give one of them another form."""
        slopes, weights = (
            self.posterior.slopes(current.fitted),
            self.posterior.noise.judge(current.residual)[1],
        )
        scored: dict[object, Explanation] = {}
        for added in self._moves(current, hypotheses):
            slots = frozenset(each.slot for each in added)
            kept = {each: values for each, values in current.fitted.items() if each.slot not in slots}
            trial = self.posterior.step(kept | added, slopes, weights)
            scored[slots] = min(trial, scored.get(slots, trial), key=_cost)
        promising = sorted(scored.values(), key=_cost)[:_FITTED_IN_FULL]
        return [self.posterior.fit(each.fitted) for each in promising]

    def _moves(
        self, current: Explanation, hypotheses: Sequence[Hypothesis]
    ) -> Iterable[dict[Hypothesis, Array]]:
        # A drive has one scale: its own, or that of all.
        scaled = {j for each in current.fitted if each.cause == "torque_scale" for j in each.joints}
        fresh = [
            each
            for each in hypotheses
            if each not in current.fitted and (each.cause != "torque_scale" or scaled.isdisjoint(each.joints))
        ]
        yield from (_initial([each]) for each in fresh if each.cause != "zero" and each.form != "tilted")
        if tilts := [_initial([each]) for each in fresh if each.form == "tilted"]:
            level = without(current.fitted, [each for each in current.fitted if each.cause == "mounting"])
            yield min(tilts, key=lambda each: self._misfit(level | each))
        # Real arms have friction everywhere, and one joint's hides what is wrong with the others.
        taken = {each.slot for each in current.fitted}
        everywhere = [each for each in fresh if (each.cause, each.form) == ("friction", "both")]
        # So does one reversed effort, and a wrong mass then explains more than any single reversal.
        negated = [
            each for each in fresh if (each.cause, each.form, len(each.joints)) == ("sign", "effort", 1)
        ]
        # And of many changes of payload by turns, none explains much alone.
        changes = [each for each in fresh if (each.cause, each.form) == ("payload_change", "placed")]
        for group in (everywhere, negated, changes):
            if len(together := [each for each in group if each.slot not in taken]) > 1:
                yield _initial(together)
        # What is put down sits where it was picked up, so neither gains much from a finer form alone.
        for link in {each.link for each in current.fitted if each.cause == "payload_change"}:
            for form in ("placed", "solid"):
                if loads := [
                    each for each in fresh if (each.link, each.form) == (link, form) and each.slot in taken
                ]:
                    yield _initial(loads)
        # A zero can be too far out to be reached downhill, and a reversed joint's usually is.
        for zero in (each for each in fresh if each.cause == "zero"):
            starts = _ZERO_STARTS if zero.joint in self._turning else _ZERO_STARTS[:1]
            signs = [
                each
                for each in fresh
                if (each.cause, each.form, each.joints) == ("sign", "joint", zero.joints)
            ]
            for others in ({}, *(_initial([sign]) for sign in signs if sign.slot not in taken)):
                trials = [others | {zero: start} for start in starts]
                yield min(trials, key=lambda each: self._misfit({**current.fitted, **each}))

    def _pruned(self, current: Explanation, keep: Sequence[Hypothesis] = ()) -> Explanation:
        """Without the hypotheses that no longer pay their way."""
        while removable := [each for each in current.fitted if each.surprise and each not in keep]:
            slopes = self.posterior.slopes(current.fitted)
            trials = [self.posterior.step(without(current.fitted, [each]), slopes) for each in removable]
            simpler = self.posterior.fit(min(trials, key=_cost).fitted)
            if simpler.cost > current.cost:
                break
            current = simpler
        return current

    def _exchanged(self, current: Explanation) -> tuple[Explanation, Rivals]:
        """The best result of putting another hypothesis in the place of one, and the rivals of each."""
        best, rivals, taken = current, {}, {each.slot for each in current.fitted}
        for old in (each for each in current.fitted if each.surprise):
            others = [each for each in self._hypotheses if each.slot != old.slot and _related(old, each)]
            rest = self.posterior.fit(without(current.fitted, [old]))
            trials = self._additions(rest, others)
            if old.link is not None:
                trials += self._zero_and_more(rest, others, current)
            best = min([best, *(self._pruned(each) for each in trials if each.cost < rest.cost)], key=_cost)
            close = [
                each for each in trials if _as_good(each, current) and each.misfit < rest.misfit - _DECISIVE
            ]
            added = [[new for new in each.fitted if new.slot not in taken] for each in close]
            rivals[old] = [new[0] for new in added if len(new) == 1 or (new and new[0].cause == "zero")]
        for trial in self._rescaled(current):
            best, kept = min(best, trial, key=_cost), {each.slot for each in trial.fitted}
            for old in (each for each in rivals if each.slot not in kept and _as_good(trial, current)):
                rivals[old] += [new for new in trial.fitted if new.slot not in taken]
        return best, rivals

    def _zero_and_more(
        self, rest: Explanation, others: Sequence[Hypothesis], current: Explanation
    ) -> list[Explanation]:
        """A wrong zero moves a link's mass, so a mass can stand in for it and for a lesser error at once."""
        zeros = self._additions(rest, [each for each in others if each.cause == "zero"])
        zero = min(zeros, key=_cost, default=rest)
        if zero.cost > rest.cost - _DECISIVE or _as_good(zero, current):
            return []
        return self._additions(zero, [each for each in self._hypotheses if each.basis is None])[:1]

    def _rescaled(self, current: Explanation) -> Iterable[Explanation]:
        """With a scale for each drive that needs one, and with one for all.

        Two weak motors pass for a heavy payload, or for a weak arm, until both have their own scale.
        """
        scales = [each for each in self._hypotheses if each.cause == "torque_scale"]
        rest = without(current.fitted, scales)
        own, shared = (
            [each for each in scales if (each.joint is None) == is_all] for is_all in (False, True)
        )
        freed = self.posterior.fit(rest | _initial(own))
        if len(rest) < len(current.fitted) or freed.misfit < current.misfit - _DECISIVE:
            yield self._pruned(freed)
        if shared and sum(each in current.fitted for each in own) > 1:
            yield self._pruned(self.posterior.fit(rest | _initial(shared)))

    def _misfit(self, fitted: Fitted) -> float:
        return self.posterior.noise.judge(self.posterior.residual.at(fitted))[0]


def without(fitted: Fitted, hypotheses: Sequence[Hypothesis]) -> dict[Hypothesis, Array]:
    return {each: values for each, values in fitted.items() if each not in hypotheses}


def _initial(hypotheses: Iterable[Hypothesis]) -> dict[Hypothesis, Array]:
    return {each: each.initial for each in hypotheses}


def _cost(explanation: Explanation) -> float:
    return explanation.cost


def _as_good(other: Explanation, best: Explanation) -> bool:
    """Errors in all the links can mimic any mass, so they must be about as likely, and not only fit."""
    diffuse = any(each.form == "all" and each not in best.fitted for each in other.fitted)
    return other.misfit < best.misfit + _DECISIVE and other.cost < best.cost + (
        _DECISIVE if diffuse else _FAR_FETCHED
    )


def _related(first: Hypothesis, second: Hypothesis) -> bool:
    """Whether the second error could pass for the first."""
    if first.cause == "payload_change":
        return second.cause in ("payload", "payload_change")
    if first.cause == "friction":
        return first.joint == second.joint and second.cause not in ("sign", "zero")
    if first.joint == second.joint or first.joint is None or second.joint is None:
        return True
    return first.cause in ("sign", "zero") and second.cause in ("sign", "zero")
