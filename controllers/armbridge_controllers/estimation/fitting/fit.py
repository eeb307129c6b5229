"""Fits a model to recordings, and says how far to trust the result."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Literal

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.conditioning import condition
from armbridge_controllers.estimation.diagnosis.finding import Finding
from armbridge_controllers.estimation.fitting import doubts, scales
from armbridge_controllers.estimation.fitting.estimate import Estimate, estimate
from armbridge_controllers.estimation.fitting.holds import Loops
from armbridge_controllers.estimation.fitting.models import EVERYTHING, Parts, model_of
from armbridge_controllers.estimation.fitting.prior import FITTED_TERMS, LAG, make_prior, term
from armbridge_controllers.estimation.fitting.pruning import pruned
from armbridge_controllers.estimation.fitting.samples import Run, Samples, scored
from armbridge_controllers.estimation.fitting.scoring import Errors, Trace, trace, useful_cutoff
from armbridge_controllers.estimation.fitting.simplest import simplest
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.statistics import PARTS
from armbridge_controllers.progress import Progress, unreported
from armbridge_urdf.check import estimated_links
from armbridge_urdf.edit import with_point_mass
from armbridge_urdf.errors import InputError

Only = Literal["payload", "friction"]

_STAGES = 3
_NOTABLE_LAG = 0.003  # s; a shorter lag of the efforts gets no warning
_CLEARLY_WORSE = 1.05  # times the given model's RMS error


@dataclass(frozen=True, eq=False)
class Deviations:
    """One standard deviation of what was estimated; NaN for what was not.

    `drives` holds (n,) by the name of the field of `Drives`, and `masses` one value for each moving
    joint's body. `torque` (n,) is that of the fitted torque, over the arm's whole range.
    """

    drives: dict[str, Array]
    masses: Array
    payload: float
    torque: Array


@dataclass(frozen=True, eq=False)
class Fit:
    """`parts` says what may have changed.

    `traces`, `before` and `after` are on data that was not fitted: the validation run if there was
    one, or else each fifth of the logs as predicted by a fit to the other four. `cutoffs` has each
    log's filter in Hz, and `notes` what was left out of each, the validation run last."""

    model: Model
    parts: Parts
    deviations: Deviations
    traces: tuple[Trace, ...]
    before: Errors
    after: Errors
    effort_lag: float
    cutoffs: tuple[float, ...]
    warnings: tuple[str, ...]
    notes: tuple[tuple[str, ...], ...]


def fit(
    model: Model,
    recordings: Sequence[Recording],
    *,
    validation: Recording | None = None,
    only: Collection[Only] = (),
    payload: str | None = None,
    masses: Sequence[float] | None = None,
    findings: Sequence[Finding] = (),
    progress: Progress = unreported,
) -> Fit:
    """Fits inertias, rotors, friction, offsets and torque scales, or `only` payload and/or friction.

    `payload` is the link that stands for a carried load; by default an empty one is added at the tool.
    `masses` gives, for each recording, the kg known to have been added at its origin. `validation` is
    scored and never fitted. Without such masses, torque scales come from the diagnosis of the recordings,
    its `findings`. Raises InputError if the recordings can show nothing.
    """
    model, link = (model, payload) if payload else with_payload_link(model, model.tool)
    masses = [0.0] * len(recordings) if masses is None else masses
    if not recordings or not all(isfinite(mass) and mass >= 0 for mass in masses):
        raise InputError("a fit needs at least one log, and any added mass must be 0 kg or more")
    progress(0, _STAGES)
    runs = [Run(condition(model, each), link, mass) for each, mass in zip(recordings, masses, strict=True)]
    given, known_load = model, len(set(masses)) > 1
    is_guessed = bool(estimated_links(model.description))  # then a scale is far likelier to be mass
    scaled = scales.diagnosed(model, () if only or known_load or is_guessed else findings)
    model = scaled.model
    samples = Samples(model, runs, Loops(recordings))
    found = estimate(samples, make_prior(samples, links=not only))

    progress(1, _STAGES)
    parts: Parts = frozenset(only) or EVERYTHING
    first = model_of(samples, found, found.z, EVERYTHING - {"links"} if only else EVERYTHING)
    runs = [_refiltered(first, run, recording) for run, recording in zip(runs, recordings, strict=True)]
    if runs != samples.runs:
        samples = Samples(model, runs, samples.loops)
        found = estimate(samples, make_prior(samples, links=not only))
    # A plainer estimate may be kept, but the doubts are those of the one with the most freedom.
    if only:
        kept = pruned(samples, found)
    else:
        found = scales.weighed(samples) if known_load else found
        kept, parts = simplest(samples, found)
    fitted = model_of(samples, kept, kept.z, parts)

    progress(2, _STAGES)
    cutoffs = tuple(run.signals.cutoff for run in runs)
    if validation is None:
        traces = _cross_validated(given, samples, kept, parts)
    else:
        runs = [*runs, held := Run(condition(model, validation, cutoff=min(cutoffs)), link)]
        if not scored(held.signals).any():
            raise InputError("the log to validate on has no effort to score while the motors were on")
        traces = [trace(held, held.expected(given), held.expected(fitted))]
    before = Errors.of([each.before - each.measured for each in traces])
    after = Errors.of([each.after - each.measured for each in traces])

    uncertainty, torque = doubts.torque_uncertainty(samples, found, fitted)
    deviations, lag = _deviations(samples, kept, uncertainty), float(found.theta[LAG])
    deviations.drives["torque_scale"] = np.fmin(deviations.drives["torque_scale"], scaled.deviations)
    warnings = [
        *doubts.excitation_warnings(samples, found, uncertainty, torque),
        *doubts.form_warnings(samples, found),
        *scaled.warnings,
        *scales.offset_doubts(samples, fitted),
    ]
    if after.pooled > _CLEARLY_WORSE * before.pooled:
        warnings.insert(
            0, "On data that was not fitted, this model is worse than the one given; keep that one."
        )
    if abs(lag) > max(_NOTABLE_LAG, 2 * runs[0].signals.period, 3 * _deviation(found)[LAG]):
        warnings.append(
            f"Efforts are logged {1e3 * abs(lag):.0f} ms {'after' if lag > 0 else 'before'} the motion "
            "that they go with. The fit allows for that; the errors given do not."
        )
    progress(_STAGES, _STAGES)
    notes = tuple(run.signals.notes for run in runs)
    return Fit(fitted, parts, deviations, tuple(traces), before, after, lag, cutoffs, tuple(warnings), notes)


def with_payload_link(model: Model, link: str, com: Sequence[float] = (0.0, 0.0, 0.0)) -> tuple[Model, str]:
    """The model with an empty link at `com` on `link`, and the new link's name."""
    description = with_point_mass(model.description, link, 0.0, com)
    (name,) = description.links.keys() - model.description.links.keys()
    return Model(description, model.drives, tool=model.tool), name


def _refiltered(model: Model, run: Run, recording: Recording) -> Run:
    cutoff = useful_cutoff(model, run)
    return (
        run
        if cutoff == run.signals.cutoff
        else replace(run, signals=condition(model, recording, cutoff=cutoff))
    )


def _cross_validated(given: Model, samples: Samples, found: Estimate, parts: Parts) -> list[Trace]:
    afters = [np.empty_like(run.signals.q) for run in samples.runs]
    starts = [(0, 0), *samples.first_rows[1:]]
    ends = [*starts[1:], (len(afters) - 1, len(afters[-1]))]
    for fold, (first_run, first_row), (last_run, last_row) in zip(range(PARTS), starts, ends, strict=True):
        model = model_of(samples, found, found.without(fold), parts)
        for k in range(first_run, last_run + 1):
            rows = slice(first_row if k == first_run else 0, last_row if k == last_run else None)
            afters[k][rows] = samples.runs[k].expected(model)[rows]
    return [trace(run, run.expected(given), after) for run, after in zip(samples.runs, afters, strict=True)]


def _deviation(found: Estimate) -> Array:
    basis = found.prior.basis
    covariance = found.covariance() + found.variation()
    spread = np.sqrt(np.maximum(np.sum(basis @ covariance * basis, axis=1), 0))
    return np.where(basis.any(axis=1), spread, np.nan)


def _deviations(samples: Samples, found: Estimate, torque: Array) -> Deviations:
    spread, mass = _deviation(found), found.prior.payload_basis[0]
    return Deviations(
        drives={
            name: np.hypot(spread[term(samples.model, name)], samples.loops.doubt(name, found.theta[LAG]))
            for name in FITTED_TERMS
        },
        masses=spread[: samples.rigid.shape[2] : 10],
        payload=float(np.sqrt(mass @ (found.covariance() + found.variation())[:10, :10] @ mass)),
        torque=np.where(samples.usable.any(axis=0), torque, np.nan),
    )
