"""What changed over a series of runs, in which run, and by how much.

Each term's series is tested for a change point. Several series answer to one change, so of the quantities
that pass, the one whose change explains the runs best is accepted, and the tests are made again with it taken
out. A healthy series of any length raises an alarm with a chance of about FALSE_ALARMS, if its runs scatter
normally and independently.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.estimation.changes.change_points import ChangePoint, Estimates
from armbridge_controllers.estimation.changes.pooling import Effect, Pooled, Series
from armbridge_controllers.estimation.diagnosis.hypothesis import COMMON, RARE, UNCOMMON

FALSE_ALARMS = 0.01

# Minus the log of how likely a change is beforehand. Any other is COMMON.
_SURPRISE = {"friction": COMMON - 2, "payload": COMMON - 2, "link_mass": UNCOMMON, "offset": UNCOMMON}
_SURPRISE |= {"mounting": RARE, "backlash": RARE, "sign": RARE}
# A rival's evidence is within this of the change's own: odds of 1 in 50.
_DECISIVE = 4.0
_MOST_CHANGES, _MOST_CANDIDATES = 12, 6
# A run shows a quantity if it narrows its deviation to this share of the prior.
_SHOWN = 0.5
# A reading is left out of a trend if its deviation is this many times the usual.
_VAGUE = 3.0


@dataclass(frozen=True, eq=False)
class Quantity:
    """A `cause` at some `joints` or a `link`, or of the whole arm. It is made of the terms at `indices`, and
    for values x (p,) of all the terms it reads `stated + reading @ x`."""

    cause: str
    joints: tuple[int, ...]
    link: str | None
    indices: Indices
    stated: float
    reading: Array
    is_log: bool


@dataclass(frozen=True, eq=False)
class Change:
    """The `quantity` read `before` in the run before `point.first`, and changed by `size` at the most.

    `terms` has the change of each of its terms by name. `chance` is that of a healthy series showing so clear
    a change in anything, and `rivals` would explain it as well.
    """

    quantity: Quantity
    point: ChangePoint
    before: float
    size: float
    deviation: float
    terms: dict[str, float]
    chance: float
    rivals: tuple[Quantity, ...]


@dataclass(frozen=True, eq=False)
class Trend:
    """A quantity in each run (N,), NaN where the run does not show it, and as `fitted` with its changes.

    `least_step` is how far the last run would have had to be from the others to raise an alarm.
    """

    quantity: Quantity
    values: Array
    deviations: Array
    fitted: Array
    least_step: float


def find_changes(series: Series, first: int = 1) -> tuple[list[Change], list[Trend]]:
    """The changes, earliest first, that begin at run `first` or later; and each quantity's trend."""
    if not series.terms or len(series) <= first:
        return [], []
    search = _Search(series, first)
    while len(search.accepted) < _MOST_CHANGES and search.accept_another():
        pass
    return sorted(search.changes(), key=lambda each: each.point.first), list(search.trends())


class _Search:
    def __init__(self, series: Series, first: int) -> None:
        self._series, self._first, terms = series, first, series.terms
        self._priors = np.array([each.prior for each in terms])
        self._quantities = list(_quantities(series))
        self._scatter = np.array([each.scatter for each in terms]) / self._priors
        self._scatter = np.hypot(self._scatter, self._of_friction(series.pooled(self._scatter, [])))
        self._unchanged = self._pooled = series.pooled(self._scatter, [])
        shown = self._pooled.weights > _SHOWN**-2
        is_shown = (shown.sum(axis=0) > 1) & shown[first:].any(axis=0)
        self._tested = [
            (x, k) for x in self._quantities for k in x.indices if terms[k].tested and is_shown[k]
        ]
        # Likelier changes get more of the false alarms, and so show sooner.
        shares = {x: np.exp(-_SURPRISE.get(x.cause, COMMON) / 2) for x in self._quantities}
        whole = sum(shares[x] for x, _ in self._tested) or 1.0
        self._allowed = {x: float(FALSE_ALARMS * share / whole) for x, share in shares.items()}
        self.accepted: list[tuple[Quantity, ChangePoint, tuple[Quantity, ...]]] = []

    def accept_another(self) -> bool:
        candidates = sorted(self._candidates().items(), key=lambda each: -each[1].gain)[:_MOST_CANDIDATES]
        if not candidates:
            return False
        evidence = {quantity: self._evidence(point.shape) for quantity, point in candidates}
        quantity, point = max(candidates, key=lambda each: evidence[each[0]][each[0]])
        point = replace(point, chance=point.chance * FALSE_ALARMS / self._allowed[quantity])
        before, margin = evidence[quantity], _DECISIVE * max(point.excess, 1.0)
        after = self._evidence(point.shape, Effect(quantity.indices, point.shape))
        # One whose evidence stands as it did is no rival, but a second change.
        alike = [x for x in before if x is quantity or before[x] > max(2 * after[x], 0)]
        quantity, *others = sorted(alike, key=lambda each: -before[each])
        rivals = tuple(each for each in others if before[each] > before[quantity] - margin)
        self.accepted.append((quantity, point, rivals))
        self._pooled = self._series.pooled(self._scatter, self._effects())
        return True

    def changes(self) -> Iterator[Change]:
        pooled, terms = self._pooled, self._series.terms
        fits = zip(self.accepted, pooled.changes, pooled.covariances, strict=True)
        # A position that moves against its target moves against gravity too, and that is one change.
        shifts = {(x.joints, point.first) for x, point, _ in self.accepted if x.cause == "shift"}
        for (quantity, point, rivals), change, covariance in fits:
            if quantity.cause == "zero" and (quantity.joints, point.first) in shifts:
                continue
            reading = quantity.reading[quantity.indices]
            yield Change(
                quantity,
                point,
                float(quantity.stated + quantity.reading @ pooled.fitted[point.first - 1]),
                float(reading @ change),
                float(np.sqrt(point.excess * reading @ covariance @ reading)),
                {
                    terms[k].name: float(x * self._priors[k])
                    for k, x in zip(quantity.indices, change, strict=True)
                },
                point.chance,
                rivals,
            )

    def trends(self) -> Iterator[Trend]:
        for quantity in self._quantities:
            if own := [k for each, k in self._tested if each is quantity and quantity.reading[k]]:
                least = self._estimates(quantity, own[0]).least_step(self._allowed[quantity])
                fitted = quantity.stated + self._pooled.fitted @ quantity.reading
                readings = _readings(quantity, own[0], self._pooled)
                yield Trend(quantity, *readings, fitted, least * abs(quantity.reading[own[0]]))

    def _of_friction(self, rough: Pooled) -> Array:
        """(p,): the scatter that goes with friction's size, which is taken from the runs that have less."""
        scatter, terms = np.zeros(len(self._priors)), self._series.terms
        for quantity in (each for each in self._quantities if each.cause == "friction"):
            own = [k for k in quantity.indices if terms[k].tested and quantity.reading[k]]
            if own and np.isfinite(values := _readings(quantity, own[0], rough)[0]).any():
                size = terms[own[0]].relative * abs(np.nanpercentile(values, 25)) / np.sqrt(len(own))
                scatter[own] = np.minimum(size / quantity.reading[own], 1.0)
        return scatter

    def _candidates(self) -> dict[Quantity, ChangePoint]:
        """Those that pass the test, each with its clearest change point."""
        found: dict[Quantity, ChangePoint] = {}
        imprints = self._unchanged.own - self._pooled.own
        for quantity, k in self._tested:
            point = self._estimates(quantity, k).likeliest_change(imprints[:, k], self._allowed[quantity])
            if point:
                found[quantity] = max(point, found.get(quantity, point), key=lambda each: each.gain)
        return found

    def _estimates(self, quantity: Quantity, k: int) -> Estimates:
        known = [point.shape for each, point, _ in self.accepted if each is quantity]
        return Estimates(self._pooled.own[:, k], self._pooled.weights[:, k], known, self._first)

    def _evidence(self, shape: Array, *more: Effect) -> dict[Quantity, float]:
        """The log odds of a further change of this shape in each quantity: in all its terms, or in one."""
        forms = [(x, x.indices) for x in self._quantities] + [(x, np.array([k])) for x, k in self._tested]
        gains = self._series.gains(self._scatter, [*self._effects(), *more], shape, [x for _, x in forms])
        odds = dict.fromkeys(self._quantities, -np.inf)
        for (quantity, _), gain in zip(forms, gains, strict=True):
            odds[quantity] = max(odds[quantity], gain - _SURPRISE.get(quantity.cause, COMMON))
        return odds

    def _effects(self) -> list[Effect]:
        return [Effect(quantity.indices, point.shape) for quantity, point, _ in self.accepted]


def _readings(quantity: Quantity, k: int, pooled: Pooled) -> tuple[Array, Array]:
    """Each run's (N,), with its deviation, if term k takes up what the fit leaves; or else NaN."""
    least = max(_SHOWN**-2, float(np.median(pooled.weights[:, k])) / _VAGUE**2)
    shown = np.where(pooled.weights[:, k] > least, quantity.reading[k], np.nan)
    values = quantity.stated + pooled.fitted @ quantity.reading + shown * (pooled.own - pooled.fitted)[:, k]
    return values, np.abs(shown) / np.sqrt(pooled.weights[:, k] + 1e-12)


def _quantities(series: Series) -> Iterator[Quantity]:
    terms, weights = series.terms, series.usual_weights
    for place in dict.fromkeys((each.cause, each.joints, each.link) for each in terms if each.cause):
        indices = [k for k, each in enumerate(terms) if (each.cause, each.joints, each.link) == place]
        reading = np.zeros(len(terms))
        for k in indices:
            # What servos of one kind share is a term of its own, and part of each one's reading.
            shared = (
                x.name == terms[k].name and not x.cause and set(place[1]) <= set(x.joints) for x in terms
            )
            reading[[k, *np.flatnonzero(list(shared))]] = weights[k]
        stated = float(reading @ [each.stated for each in terms])
        yield Quantity(
            *place,
            np.array(indices),
            stated,
            reading * [each.prior for each in terms],
            terms[indices[0]].is_log,
        )
