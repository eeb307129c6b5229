"""All that is kept of a run to set it beside others: what it says of a fixed set of physical terms.

A diagnosis keeps the few causes that explain one run, and so flickers from run to run wherever the model is
rough. A fingerprint chooses nothing. It is the run's likelihood of every term, as a Gaussian in square-root
information form, so whatever a motion cannot show stays unknown and does not read as zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.estimation.diagnosis.finding import Finding

# A reversal reads 0 or 1, so its deviation need only be small beside that.
_REVERSAL = 0.02


@dataclass(frozen=True)
class Term:
    """A parameter `name` of these `joints`, or of `link`, or of the whole arm.

    Its value is believed to be within `prior` of the model's, `stated`, and to differ between healthy runs by
    `scatter`, and a friction by the share `relative` of its whole too; all are standard deviations. Terms
    with the same `cause` and place make up one quantity, which is the sum of each times its `weight`. A term
    with no cause is taken not to change, and a change is looked for in those that are `tested`.

    A term with an `anchor` is held there in one typical run, and only its changes are estimated. One that
    multiplies others needs that: it is linearised at each run's own fit of those, and could explain any run.
    A factor is held as its logarithm if it `is_log`, and else as its excess over 1.
    """

    name: str
    joints: tuple[int, ...]
    prior: float
    scatter: float
    stated: float = 0.0
    cause: str = ""
    weight: float = 1.0
    tested: bool = True
    link: str | None = None
    anchor: float | None = None
    relative: float = 0.0
    is_log: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        return self.name, self.joints, self.link, self.cause, self.is_log


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The run's misfit for values x (p,) of the `terms` is `|root @ x - wanted|^2 / 2`."""

    terms: tuple[Term, ...]
    root: Array
    wanted: Array

    @classmethod
    def of(cls, terms: Sequence[Term], design: Array, wanted: Array) -> "Fingerprint":
        """From rows (M, p) and (M,) whose errors have unit variance."""
        reduced = np.asarray(np.linalg.qr(np.column_stack([design, wanted]), mode="r"))[: len(terms)]
        return cls(tuple(terms), reduced[:, :-1], reduced[:, -1])

    @classmethod
    def measured(cls, term: Term, value: float, deviation: float) -> "Fingerprint":
        return cls((term,), np.array([[1 / deviation]]), np.array([value / deviation]))

    @classmethod
    def joined(cls, parts: Sequence["Fingerprint"], share: float = 1.0) -> "Fingerprint":
        """Independent evidence on one run, each part counted as this `share` of itself."""
        every = [term for part in parts for term in part.terms]
        terms = {term.key: term for term in every}
        merging = np.array([[term.key == key for key in terms] for term in every], dtype=float)
        design = block_diag(*(part.root for part in parts)) @ merging
        wanted = np.concatenate([part.wanted for part in parts])
        return cls.of(list(terms.values()), np.sqrt(share) * design, np.sqrt(share) * wanted)


def reversals(names: Sequence[str], moving: Mask, findings: Sequence[Finding]) -> Iterator[Fingerprint]:
    """Whether each joint is reversed, for those of which the run can tell."""
    for j, name in enumerate(names):
        found = [each for each in findings if each.cause == "sign" and each.joint in (name, None)]
        if (moving[j] or found) and not any(each.rivals for each in found):
            yield Fingerprint.measured(Term("sign", (j,), 1.0, 0.0, cause="sign"), bool(found), _REVERSAL)
