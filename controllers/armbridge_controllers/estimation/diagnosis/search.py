"""Finds the set of faults that explains the evidence best, by stepwise Bayesian model selection.

A set costs minus its log posterior: the misfit, how unlikely its faults and their values were beforehand,
and Laplace's Occam factor, which charges for each parameter that the data had to pin down. Every change
is first scored with the balance linearised, and only the most promising are fitted in full.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import pi

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.diagnosis.balance import Balance, Faults
from armbridge_controllers.estimation.diagnosis.noise import Noise
from armbridge_controllers.estimation.diagnosis.suspect import Suspect

_MOST_CHANGES = 40
_MOST_ITERATIONS = 12
_FITTED_IN_FULL = 3
_WORTHWHILE = 0.5
_IMPOSSIBLE = 30.0
_ZERO_STARTS = np.array([0.0, 1.0, -1.0, 2.0, -2.0, 3.0])[:, None] * pi / 3

# Two explanations whose misfits differ by less than this cannot be told apart.
_DECISIVE = 4.0


@dataclass(frozen=True, eq=False)
class Explanation:
    """Fitted faults, the `residual` (K, n) that they leave, and each parameter's standard deviation."""

    faults: Faults
    residual: Array
    misfit: float
    cost: float
    deviations: Faults


class Search:
    """`turning` lists the joints whose zero may be wrong by any angle."""

    def __init__(self, balance: Balance, noise: Noise, suspects: Sequence[Suspect], turning: Iterable[int]):
        self.balance, self.noise, self._suspects, self._turning = balance, noise, suspects, set(turning)

    def best(self, always: Sequence[Suspect]) -> tuple[Explanation, dict[Suspect, list[Suspect]]]:
        """The best explanation that includes `always`, and for each fault the rivals that fit as well."""
        current = self._fitted({suspect: _start(suspect) for suspect in always})
        rivals: dict[Suspect, list[Suspect]] = {}
        for _ in range(_MOST_CHANGES):
            changed = min(self._additions(current, self._suspects), key=_cost, default=current)
            if changed.cost > current.cost - _WORTHWHILE:
                changed, rivals = self._exchanged(current)
            if changed.cost > current.cost - _WORTHWHILE:
                break
            current = self._pruned(changed)
        # Only now is it known how much the residual's samples repeat each other.
        self.noise = self.noise.correlated_as(current.residual)
        return self._pruned(self._fitted(current.faults)), rivals

    def _additions(self, current: Explanation, suspects: Sequence[Suspect]) -> list[Explanation]:
        """The most promising ways to add to the faults, or to give one of them another form."""
        slopes = {suspect: self.balance.slope(current.faults, suspect) for suspect in current.faults}
        weights = self.noise.judge(current.residual)[1]
        scored: dict[object, Explanation] = {}
        for added in self._moves(current, suspects):
            slots = frozenset(suspect.slot for suspect in added)
            faults = {each: values for each, values in current.faults.items() if each.slot not in slots}
            trial = self._stepped(faults | added, slopes, weights)
            scored[slots] = min(trial, scored.get(slots, trial), key=_cost)
        return [self._fitted(each.faults) for each in sorted(scored.values(), key=_cost)[:_FITTED_IN_FULL]]

    def _moves(self, current: Explanation, suspects: Sequence[Suspect]) -> Iterable[dict[Suspect, Array]]:
        fresh = [suspect for suspect in suspects if suspect not in current.faults]
        yield from ({suspect: _start(suspect)} for suspect in fresh if suspect.cause != "zero")
        # Real arms have friction everywhere, and one joint's hides what is wrong with the others.
        taken = {suspect.slot for suspect in current.faults}
        everywhere = [each for each in fresh if (each.cause, each.form) == ("friction", "both")]
        # So does one reversed effort, and a wrong mass then explains more than any single reversal.
        negated = [
            each for each in fresh if (each.cause, each.form, len(each.joints)) == ("sign", "effort", 1)
        ]
        for group in (everywhere, negated):
            if len(together := [each for each in group if each.slot not in taken]) > 1:
                yield {suspect: _start(suspect) for suspect in together}
        # A zero can be too far out to be reached downhill, and a reversed joint's usually is.
        for zero in (each for each in fresh if each.cause == "zero"):
            starts = _ZERO_STARTS if zero.joint in self._turning else _ZERO_STARTS[:1]
            signs = [
                each for each in fresh if (each.slot, each.form) == (("sign", zero.joints, None), "joint")
            ]
            for others in ({}, *({sign: _start(sign)} for sign in signs if sign.slot not in taken)):
                trials = [others | {zero: start} for start in starts]
                yield min(trials, key=lambda each: self._misfit({**current.faults, **each}))

    def _pruned(self, current: Explanation) -> Explanation:
        """Without the faults that no longer pay their way."""
        while removable := [suspect for suspect in current.faults if suspect.surprise]:
            slopes = {suspect: self.balance.slope(current.faults, suspect) for suspect in current.faults}
            trials = [self._stepped(_without(current.faults, suspect), slopes) for suspect in removable]
            simpler = self._fitted(min(trials, key=_cost).faults)
            if simpler.cost > current.cost:
                break
            current = simpler
        return current

    def _exchanged(self, current: Explanation) -> tuple[Explanation, dict[Suspect, list[Suspect]]]:
        """The best result of putting another fault in the place of one, and each fault's rivals."""
        best, rivals = current, {}
        for suspect in (each for each in current.faults if each.surprise):
            others = [
                each for each in self._suspects if each.slot != suspect.slot and _related(suspect, each)
            ]
            rest = self._fitted(_without(current.faults, suspect))
            trials = self._additions(rest, others)
            best = min([best, *(self._pruned(each) for each in trials if each.cost < rest.cost)], key=_cost)
            close = [
                each
                for each in trials
                if each.misfit < min(current.misfit + _DECISIVE, rest.misfit - _DECISIVE)
            ]
            taken = {each.slot for each in current.faults}
            added = [[new for new in each.faults if new.slot not in taken] for each in close]
            rivals[suspect] = [new[0] for new in added if len(new) == 1]
        return best, rivals

    def _misfit(self, faults: Faults) -> float:
        return self.noise.judge(self.balance.residual(faults))[0]

    def _fitted(self, faults: Faults) -> Explanation:
        """Gauss-Newton steps until the cost stops falling."""
        result = self._stepped(faults, {})
        for _ in range(_MOST_ITERATIONS):
            before, result = result, self._stepped(result.faults, {})
            if abs(before.cost - result.cost) < 0.05:
                break
        residual = self.balance.residual(result.faults)
        misfit = self.noise.judge(residual)[0]
        return Explanation(
            result.faults, residual, misfit, result.cost - result.misfit + misfit, result.deviations
        )

    def _stepped(self, faults: Faults, slopes: Faults, weights: Array | None = None) -> Explanation:
        """The best values with the balance linearised at `faults`. `slopes` holds any already known.

        Given `weights` (K, n), it solves once with those, which is quicker and enough to rank changes.
        """
        residual = self.balance.residual(faults)
        columns = [slopes[each] if each in slopes else self.balance.slope(faults, each) for each in faults]
        spread = np.concatenate([suspect.spread for suspect in faults])
        centre = np.concatenate([_start(suspect) for suspect in faults])
        # In units of each parameter's prior deviation, where the prior's precision is the identity.
        design = np.concatenate(columns, axis=2).reshape(residual.size, -1) * spread
        values = (np.concatenate(list(faults.values())) - centre) / spread
        wanted = residual.ravel() + design @ values
        rounds = 2 if weights is None else 1
        weights = self.noise.judge(residual)[1] if weights is None else weights
        for _ in range(rounds):
            weighted = design.T * weights.ravel()
            precision = weighted @ design + np.eye(len(values))
            values = np.linalg.solve(precision, weighted @ wanted)
            left = (wanted - design @ values).reshape(residual.shape)
            misfit, weights = self.noise.judge(left)
        occam = np.linalg.slogdet(precision)[1] / 2
        ends = np.cumsum([len(suspect.spread) for suspect in faults])[:-1]
        fitted = dict(zip(faults, np.split(centre + spread * values, ends), strict=True))
        # A scale is held as a logarithm, but the torque that was fitted is linear in the scale itself.
        for each in (each for each in faults if each.cause == "torque_scale"):
            fitted[each] = faults[each] + np.log1p((fitted[each] - faults[each]).clip(-0.9))
        values = (np.concatenate(list(fitted.values())) - centre) / spread
        deviations = spread * np.sqrt(np.abs(np.diag(np.linalg.inv(precision))))
        least = np.concatenate([np.zeros(len(suspect.spread)) + suspect.least for suspect in faults])
        impossible = np.sum(centre + spread * values + 2 * deviations < 1.2 * least - 0.02 * spread)
        prior = values @ values / 2 + sum(suspect.surprise for suspect in faults) + _IMPOSSIBLE * impossible
        cost = float(misfit + prior + occam)
        return Explanation(
            fitted, left, misfit, cost, dict(zip(faults, np.split(deviations, ends), strict=True))
        )


def _cost(explanation: Explanation) -> float:
    return explanation.cost


def _start(suspect: Suspect) -> Array:
    return np.zeros(len(suspect.spread)) + suspect.centre


def _without(faults: Faults, suspect: Suspect) -> dict[Suspect, Array]:
    return {each: values for each, values in faults.items() if each is not suspect}


def _related(first: Suspect, second: Suspect) -> bool:
    """Whether the second fault could pass for the first."""
    if first.cause == "friction":
        return first.joint == second.joint and second.cause not in ("sign", "zero")
    if first.joint == second.joint or first.joint is None or second.joint is None:
        return True
    return first.cause in ("sign", "zero") and second.cause in ("sign", "zero")
