"""One model of a series of runs: in run i the terms are `common + sum of shape[i] * change + scatter`.

This is a linear mixed model. What is wrong with the arm's description is the same in every run, so it goes
into `common`, and a run is judged against the others and not against the URDF. Every value here counts from
the model's own, in units of its term's prior.
"""

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from armbridge_controllers.arrays import Array, Indices
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint, Term

# The inverse variance that holds a term at its anchor.
_ANCHORED = 1e9


@dataclass(frozen=True, eq=False)
class Effect:
    """The terms at `indices` differ in each run by `shape` (N,) times a change that is to be fitted."""

    indices: Indices
    shape: Array


@dataclass(frozen=True, eq=False)
class Pooled:
    """The fit: `common` (p,), the `changes` of each effect with their `covariances`, and `fitted` (N, p).

    `own` (N, p) is what each run alone makes of a term, with the others as fitted but for their scatter, and
    `weights` (N, p) its inverse variance.
    """

    common: Array
    changes: list[Array]
    covariances: list[Array]
    fitted: Array
    own: Array
    weights: Array


class _Run(NamedTuple):
    """A fingerprint on the terms at `indices`. `anchors` is NaN for those that have none."""

    indices: Indices
    root: Array
    wanted: Array
    anchors: Array


class Series:
    """The fingerprints of one arm's runs. They are kept in `store`, which may be on disk.

    A term is as the first run that had it describes it, but with the widest prior and scatter of any.
    """

    def __init__(self, store: MutableMapping[str, _Run] | None = None) -> None:
        self.terms: list[Term] = []
        self._places: dict[object, int] = {}
        self._store, self._keys = {} if store is None else store, list[str]()
        self._weights: list[tuple[float, int]] = []

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, fingerprint: Fingerprint | None) -> None:
        """None stands for a run that shows nothing."""
        fingerprint = fingerprint or Fingerprint((), np.empty((0, 0)), np.empty(0))
        for term in fingerprint.terms:
            if (k := self._places.setdefault(term.key, len(self.terms))) == len(self.terms):
                self.terms.append(term)
                self._weights.append((0.0, 0))
            known = self.terms[k]
            self.terms[k] = replace(
                known, prior=max(known.prior, term.prior), scatter=max(known.scatter, term.scatter)
            )
            self._weights[k] = self._weights[k][0] + term.weight, self._weights[k][1] + 1
        indices = np.array([self._places[term.key] for term in fingerprint.terms], dtype=int)
        stated = np.array([self.terms[k].stated for k in indices])
        anchors = np.array([term.anchor for term in fingerprint.terms], dtype=float)
        wanted = fingerprint.wanted - fingerprint.root @ stated
        self._keys.append(key := str(len(self._store)))
        self._store[key] = _Run(indices, fingerprint.root, wanted, anchors - stated)

    def reorder(self, order: Sequence[int]) -> None:
        self._keys = [self._keys[k] for k in order]

    @property
    def usual_weights(self) -> Array:
        """(p,): each term's weight in its quantity, as a mean over the runs."""
        return np.array([total / count for total, count in self._weights])

    def pooled(self, scatter: Array, effects: Sequence[Effect]) -> Pooled:
        """`scatter` (p,) is each term's standard deviation between runs."""
        p = len(self.terms)
        information, pull = self._normal(scatter, effects)
        factor = cho_factor(information)
        values, covariance = cho_solve(factor, pull), cho_solve(factor, np.eye(len(pull)))
        blocks = np.split(np.arange(len(pull)), np.cumsum([p, *(len(x.indices) for x in effects)])[:-1])[1:]
        fitted = np.tile(values[:p], (len(self), 1))
        for effect, block in zip(effects, blocks, strict=True):
            fitted[:, effect.indices] += np.outer(effect.shape, values[block])
        own, weights = fitted.copy(), np.zeros_like(fitted)
        for i, (indices, root, wanted, _) in enumerate(self._whitened(scatter)):
            weights[i, indices] = np.sum(root**2, axis=0)
            own[i, indices] += (wanted - root @ fitted[i, indices]) @ root / (weights[i, indices] + 1e-12)
        changes, covariances = [values[x] for x in blocks], [covariance[np.ix_(x, x)] for x in blocks]
        return Pooled(values[:p], changes, covariances, fitted, own, weights)

    def gains(
        self, scatter: Array, effects: Sequence[Effect], shape: Array, groups: Sequence[Indices]
    ) -> Array:
        """For each group of terms: the log of the Bayes factor for one more effect on it, of this shape."""
        p = len(self.terms)
        information, pull = self._normal(scatter, [*effects, Effect(np.arange(p), shape)])
        through = cho_solve(cho_factor(information[:-p, :-p]), information[:-p, -p:])
        left, pull = information[-p:, -p:] - information[-p:, :-p] @ through, pull[-p:] - pull[:-p] @ through
        blocks = [(left[np.ix_(each, each)], pull[each]) for each in groups]
        return np.array([(b @ np.linalg.solve(a, b) - np.linalg.slogdet(a)[1]) / 2 for a, b in blocks])

    def _normal(self, scatter: Array, effects: Sequence[Effect]) -> tuple[Array, Array]:
        """The normal equations of the common values and then of each effect's changes, with their priors."""
        p = len(self.terms)
        columns = np.concatenate([np.arange(p), *(each.indices for each in effects)])
        information, pull = np.eye(len(columns)), np.zeros(len(columns))
        shares = np.vstack(
            [np.ones((p, len(self))), *(np.tile(x.shape, (len(x.indices), 1)) for x in effects)]
        )
        anchors, weights = np.full((2, p, len(self)), np.nan)
        for i, run in enumerate(self._whitened(scatter)):
            anchors[run.indices, i], weights[run.indices, i] = run.anchors, np.sum(run.root**2, axis=0)
            design = np.zeros((len(run.root), p))
            design[:, run.indices] = run.root
            design = design[:, columns] * shares[:, i]
            information += design.T @ design
            pull += run.wanted @ design
        for k in np.flatnonzero(np.isfinite(anchors).any(axis=1)):
            i = _typical(anchors[k], weights[k])
            row = (columns == k) * shares[:, i]
            own = np.flatnonzero(row)
            information[np.ix_(own, own)] += _ANCHORED * np.outer(row[own], row[own])
            pull += _ANCHORED * anchors[k, i] * row
        return information, pull

    def _whitened(self, scatter: Array) -> Iterator[_Run]:
        """Each run's likelihood with its scatter integrated out. It is made anew, to keep memory small."""
        priors = np.array([each.prior for each in self.terms])
        for indices, unscaled, wanted, anchors in map(self._store.__getitem__, self._keys):
            root = unscaled * priors[indices]
            spread = root * scatter[indices]
            lower = np.linalg.cholesky(np.eye(len(root)) + spread @ spread.T)
            both = solve_triangular(lower, np.column_stack([root, wanted]), lower=True)
            yield _Run(indices, both[:, :-1], both[:, -1], anchors / priors[indices])


def _typical(anchors: Array, weights: Array) -> int:
    """The run whose anchor is the median, of those that show the term well. One run's fit may be a fluke."""
    runs = np.flatnonzero(np.isfinite(anchors) & (weights >= np.nanmedian(weights) / 4))
    runs = runs if len(runs) else np.flatnonzero(np.isfinite(anchors))
    return int(runs[np.argsort(np.abs(anchors[runs]), kind="stable")[(len(runs) - 1) // 2]])
