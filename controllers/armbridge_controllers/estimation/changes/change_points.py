"""The likeliest change in one series of estimates, and the chance that scatter alone would show as much.

Each shape is tried from each run on, by weighted least squares, and judged by Student's t against the scatter
that is left about it. The chances are added up over all that was tried (Bonferroni's bound).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import stdtr, stdtrit

from armbridge_controllers.arrays import Array, Indices

Kind = Literal["step", "drift", "spell"]

# The share of the false alarms that goes to each kind of change.
_SHARES = {"step": 0.6, "drift": 0.2, "spell": 0.2}
# A drift lasts at least so many runs. A spell lasts at most so many: a longer one is found as two steps.
_SHORTEST_DRIFT, _LONGEST_SPELL = 5, 12
# The scatter is as the runs show it. If that is less than the weights say, they count as so many degrees of
# freedom beside the runs' (Smyth's moderated t, 2004). With few runs they are all there is to go by, and the
# test is taken to have the second number.
_PRIOR_FREEDOM, _LEAST_FREEDOM = 4.0, 15.0
# A run counts as a whole degree of freedom if it has this share of the best run's weight.
_TELLING = 0.1
# Another first run fits about as well if its sum of squares is within this many variances: odds of 1 in 20.
_AS_LIKELY = 6.0
# What an accepted change does to the other series is taken to be right to within this share.
_LEFT_OVER = 0.3
# So many changes are taken out in turn, each only if it is five deviations of the weights. The chance of a
# later one counts so many times, which keeps the sum of them all within the bound.
_DEEPEST, _WORTH_TAKING_OUT, _DEEPER = 3, 25.0, 10.0
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class ChangePoint:
    """`shape` (N,) is 0 before run `first` and at most 1. The change may have begun as soon as `earliest`.

    `gain` is the fall in the weighted sum of squares, and `excess` the variance that is left over that of the
    weights. `chance` is of so large a gain anywhere in a series that has no change.
    """

    kind: Kind
    first: int
    earliest: int
    shape: Array
    gain: float
    excess: float
    chance: float


class Estimates:
    """One term's `values` (N,) with their inverse variances, which may change from run `first` on.

    `known` holds the shapes that have been accepted for it. Two runs at least must have weight.
    """

    def __init__(self, values: Array, weights: Array, known: Sequence[Array], first: int) -> None:
        self._values, self._known, self._first = values, known, first
        self._weights, self._roots = weights, np.sqrt(weights)
        design = np.column_stack([self._roots, *(self._roots * each for each in known)])
        self._basis = np.linalg.svd(design, full_matrices=False)[0]
        self._left = self._unexplained(values)
        telling = np.minimum(weights / (_TELLING * weights.max()), 1.0).sum()
        self._freedom = max(float(telling) - design.shape[1] - 1, 0.0)
        self._kernels = [each for each in _kernels(len(values), first) if len(each[2])]

    def likeliest_change(self, imprint: Array, allowed: float) -> ChangePoint | None:
        """None if none has less than the `allowed` chance. `imprint` (N,) is what was taken out of the values
        for the changes in other terms.

        Several changes hide each other, since each counts as scatter while another is tested. So a change
        passes too if a further one does once it is taken out, as in Rosner's test for outliers (1983).
        """
        passed = []
        for point in self._best_of_each_kind(imprint):
            stage, last, price = self, point, 0.0
            for depth in range(_DEEPEST):
                price += np.log(self._tries(last.kind) / allowed)
                if (chance := last.chance * (_DEEPER if depth else 1)) < allowed:
                    # Schwarz's criterion, with the tests' own price for each change.
                    cost = price + (_PRIOR_FREEDOM + self._freedom) / 2 * np.log(last.excess)
                    passed.append((cost, replace(point, excess=last.excess, chance=chance)))
                if last.gain < _WORTH_TAKING_OUT or stage._freedom < _PRIOR_FREEDOM:
                    break
                stage = Estimates(self._values, self._weights, [*stage._known, last.shape], self._first)
                last = min(stage._best_of_each_kind(imprint), key=lambda each: each.chance)
        return min(passed, key=lambda each: each[0])[1] if passed else None

    def _best_of_each_kind(self, imprint: Array) -> list[ChangePoint]:
        count, roots, imprint, found = len(self._roots), self._roots, self._unexplained(imprint), []
        for kind, kernel, starts in self._kernels:
            whole = _along(kernel**2, self._weights)
            size = whole - sum(_along(kernel, roots * each) ** 2 for each in self._basis.T)
            pull, leak = (_along(kernel, roots * each) for each in (self._left, imprint))
            is_new = (size > _ROUNDING * whole) & (np.abs(pull) > _LEFT_OVER * np.abs(leak))
            gains = np.divide(pull**2, size, out=np.zeros(count), where=is_new)[starts]
            # Of runs that tie, since they show nothing, the last is the first to show the change.
            best = int(np.flatnonzero(gains >= gains.max() * (1 - _ROUNDING))[-1])
            gain, start, excess = float(gains[best]), int(starts[best]), self._excess(gains[best])
            chance = (
                2 * stdtr(max(self._freedom, _LEAST_FREEDOM), -np.sqrt(gain / excess)) * self._tries(kind)
            )
            shape = np.append(np.zeros(start), kernel[: count - start])
            earliest = int(starts[np.argmax(gains >= gain - _AS_LIKELY * excess)])
            found.append(ChangePoint(kind, start, earliest, shape / shape.max(), gain, excess, float(chance)))
        return list({each.kind: each for each in sorted(found, key=lambda each: each.gain)}.values())

    def least_step(self, chance: float) -> float:
        """How far the last run must be from the others, to be as unlikely as this. It may be infinite."""
        critical = -stdtrit(max(self._freedom, _LEAST_FREEDOM), chance / 2 / self._tries("step"))
        with np.errstate(divide="ignore"):
            variance = 1 / self._weights[-1] + 1 / self._weights[:-1].sum()
        return float(critical * np.sqrt(self._excess(0.0) * variance))

    def _unexplained(self, values: Array) -> Array:
        weighted = self._roots * values
        return np.asarray(weighted - self._basis @ (self._basis.T @ weighted))

    def _excess(self, gain: float) -> float:
        squares = max(float(self._left @ self._left - gain), 0.0)
        moderated = (_PRIOR_FREEDOM + squares) / (_PRIOR_FREEDOM + self._freedom)
        return max(moderated, squares / self._freedom) if self._freedom >= 1 else 1.0

    def _tries(self, kind: Kind) -> float:
        """How many changes of this kind are tried, over their share of the false alarms."""
        kinds = {each[0] for each in self._kernels}
        count = sum(len(starts) for each, _, starts in self._kernels if each == kind)
        return count * sum(_SHARES[each] for each in kinds) / _SHARES[kind]


def _kernels(count: int, first: int) -> Iterator[tuple[Kind, Array, Indices]]:
    """Each shape (N,) as it goes on from its first run, and the runs at which it may begin."""
    runs = np.arange(count)
    yield "step", np.ones(count), runs[first:]
    yield "drift", np.arange(1, count + 1, dtype=float), runs[first : max(count - _SHORTEST_DRIFT + 1, 0)]
    for length in range(1, min(_LONGEST_SPELL, count) + 1):
        yield "spell", (runs < length).astype(float), runs[first : count - length]


def _along(kernel: Array, values: Array) -> Array:
    """(N,): the sum of the values times the kernel, as it begins at each run."""
    return np.correlate(np.append(values, np.zeros(len(values) - 1)), kernel, "valid")
