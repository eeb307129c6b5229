"""Names the likely causes of the difference between a model and a recording."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armbridge_controllers.arrays import Array
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.dynamics.regressor import parameters
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint
from armbridge_controllers.estimation.changes.of_torques import torque_fingerprint
from armbridge_controllers.estimation.conditioning import LONGER, Conditioned, condition
from armbridge_controllers.estimation.diagnosis import signal_checks
from armbridge_controllers.estimation.diagnosis.blind_spots import GROSS_ERROR, blind_spots
from armbridge_controllers.estimation.diagnosis.events import find_events
from armbridge_controllers.estimation.diagnosis.evidence import (
    LOWEST_CUTOFF,
    NO_LAG,
    Evidence,
    effort_steps,
    gather,
)
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis, Finding
from armbridge_controllers.estimation.diagnosis.hypotheses import allowances, joint_hypotheses
from armbridge_controllers.estimation.diagnosis.mass_hypotheses import mass_hypotheses, rough_links
from armbridge_controllers.estimation.diagnosis.mounting import mounting_hypotheses
from armbridge_controllers.estimation.diagnosis.naming import Naming, Setup
from armbridge_controllers.estimation.diagnosis.noise import Noise
from armbridge_controllers.estimation.diagnosis.posterior import Posterior
from armbridge_controllers.estimation.diagnosis.residual import Residual
from armbridge_controllers.estimation.diagnosis.search import Search
from armbridge_controllers.estimation.driving import Driving, goal_driven, judged_by_position
from armbridge_controllers.estimation.recording import Recording

_FEWEST_WINDOWS, _ENOUGH_WINDOWS = 4, 10
_TOO_SHORT = f"The log has too little unbroken time with the motors on. {LONGER}."

# Accelerations are rough if this share of them is above the lowest cut-off. A stretch must last so many
# seconds to be filtered that low.
_ROUGH, _SECONDS_TO_REFILTER = 0.4, 1.5

# So many changes of payload are fitted, and so many bumps listed.
_MOST_EVENTS = 12

# What makes every other figure doubtful comes first, whatever torque it accounts for.
_PRECEDENCE = {"sign": 0, "mounting": 1, "zero": 1, "stop": 2, "saturation": 3, "payload_change": 4}


@dataclass(frozen=True, eq=False)
class Observations:
    """All that is kept of one recording, or one piece of a long one. `findings` show in the signals
    themselves, and `changes` are the times at which the payload may have changed."""

    evidence: Evidence
    findings: tuple[Finding, ...]
    changes: tuple[float, ...]
    period: float
    encoder_noise: Array


def condition_for_diagnosis(model: Model, recording: Recording) -> Conditioned:
    """At the spectrum's cut-off, or the lowest if that leaves the accelerations rough, as jitter in the
    timestamps does."""
    signals = condition(model, recording, lowest=LOWEST_CUTOFF)
    longest = max(np.ptp(signals.t[piece]) for piece in signals.pieces)
    if signals.cutoff > LOWEST_CUTOFF and longest > _SECONDS_TO_REFILTER:
        smooth = signals.smooth(signals.qdd, LOWEST_CUTOFF)[signals.sound]
        if np.linalg.norm(signals.qdd[signals.sound] - smooth) > _ROUGH * np.linalg.norm(smooth):
            return condition(model, recording, cutoff=LOWEST_CUTOFF)
    return signals


def observe(
    model: Model,
    recording: Recording,
    signals: Conditioned,
    drive: Driving,
    servos: Servos,
) -> Observations:
    """The torque of a position servo's loop is worked out and not measured, so it is no evidence here."""
    if (spoilt := judged_by_position(recording, servos)).any() and recording.effort is not None:
        recording = replace(recording, effort=np.where(spoilt, np.nan, recording.effort))
        signals = replace(signals, effort=np.where(spoilt, np.nan, signals.effort))
    signals = replace(signals, command=np.where(goal_driven(recording), np.nan, signals.command))
    steps = effort_steps(recording)
    findings = list(signal_checks.stops(model, signals))
    findings += signal_checks.clippings(model, recording, servos, signals.period, steps)
    return _observe(model, signals, steps, drive, servos.delay, findings)


def diagnose_efforts(model: Model, recordings: Sequence[Recording]) -> Diagnosis:
    """From the efforts alone, as a fit sees them, of several runs one after another."""
    pieces, end = [], 0.0
    for recording in recordings:
        efforts = replace(recording, t=recording.t - recording.t[0] + end, command=None, target=None)
        signals, end = condition_for_diagnosis(model, efforts), float(efforts.t[-1])
        pieces.append(_observe(model, signals, effort_steps(efforts), None, 0.0, []))
    return diagnose(model, pieces)


def _observe(
    model: Model,
    signals: Conditioned,
    steps: Array,
    drive: Driving | None,
    delay: float,
    plain: list[Finding],
) -> Observations:
    events = find_events(model, signals)
    evidence = gather(model, replace(signals, sound=signals.sound & ~events.disturbed), steps, drive, delay)
    return Observations(evidence, (*plain, *events.bumps), events.changes, signals.period, signals.noise)


def diagnose(
    model: Model,
    pieces: Sequence[Observations],
    mounting: Sequence[float] = (0.0, 0.0, 0.0),
    keep: Callable[[Fingerprint], None] | None = None,
) -> Diagnosis:
    """One diagnosis from the consecutive pieces of a log. `mounting` is the rpy that the model was given.

    `keep` is given the log's fingerprint, if it has torques to make one from.
    """
    plain = [finding for piece in pieces for finding in piece.findings]
    if not parameters(model).any():
        reason = "No link of the model has any mass, so torques cannot be judged; give each an <inertial>."
        return Diagnosis(ordered(plain), False, (), (reason,))
    changes, limits = [start for piece in pieces for start in piece.changes], []
    end = changes[_MOST_EVENTS] if len(changes) > _MOST_EVENTS else np.inf
    if len(changes) > _MOST_EVENTS:
        limits.append(f"The payload keeps changing, so causes were looked for only until {end:.1f} s.")
    evidence = Evidence.joined([piece.evidence for piece in pieces], end)
    logged = np.nan_to_num(evidence.torque[:, NO_LAG])
    # A column of zeros is what many drivers write for an effort that they do not measure.
    scored = (evidence.valid.sum(axis=0) >= _FEWEST_WINDOWS) & logged.any(axis=0)
    short = (_TOO_SHORT,) if len(evidence.t) < _ENOUGH_WINDOWS else ()
    if not scored.any():
        reason = (
            "No joint has enough of an effort or a command, so masses, friction and zeros cannot be judged."
        )
        return Diagnosis(ordered(plain), False, (), short or (reason,))
    evidence = replace(evidence, valid=evidence.valid & scored)
    period = max(piece.period for piece in pieces)
    residual = Residual(model, evidence)
    noise = Noise.of(model, evidence, left := residual.at({}))
    tried = [
        *mass_hypotheses(model, evidence.q[0, 0], changes[:_MOST_EVENTS]),
        *mounting_hypotheses(mounting),
        *joint_hypotheses(model, evidence, noise, left),
    ]
    turning = [j for j, joint in enumerate(model.description.independent) if joint.unit == "rad"]
    search, size = Search(Posterior(residual, noise), tried, turning), np.where(scored, noise.size, np.inf)
    best, rivals = search.best(
        allowances(evidence, scored, period),
        lambda fitted: rough_links(model, residual.inertial_columns(fitted), size),
    )

    setup = Setup(model, mounting, period, np.max([piece.encoder_noise for piece in pieces], axis=0))
    while implausible := (naming := Naming(setup, evidence, search.posterior, best, tried)).implausible():
        best = search.simplified(best, implausible)
    fitted = list(naming.errors(rivals))
    # A drive that gives out, or a link that crosses its play, jolts the arm by itself.
    jolting = {each.joint for each in plain + fitted if each.cause in ("saturation", "backlash")}
    plain = [each for each in plain if each.details.get("most_loaded", "") not in jolting]
    findings = ordered([*plain, *naming.delays(), *fitted, *naming.gains(plain + fitted)])
    judged = bool(noise.moving.any()) and not short
    unexplained = tuple(np.array(model.joint_names)[naming.unexplained()].tolist())
    unseen = tuple(blind_spots(model, evidence, search.posterior, best, tried))
    if keep:
        keep(torque_fingerprint(model, evidence, search.posterior, best, findings, period))
    return Diagnosis(findings, judged, unexplained, (*short, *limits, *unseen))


def ordered(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Each cause once for each joint or time, the most important first."""
    bumps = sorted((each for each in findings if each.cause == "bump"), key=lambda each: -each.weight)
    first = {_identity(each): each for each in reversed(findings) if each not in bumps[_MOST_EVENTS:]}
    return tuple(sorted(first.values(), key=_rank))


def _identity(finding: Finding) -> tuple[object, ...]:
    start = finding.details["start"] if finding.cause in ("payload_change", "bump") else None
    return finding.cause, finding.joint, finding.details.get("link"), start


def _rank(finding: Finding) -> tuple[int, float]:
    """A slight zero or tilt puts nothing else in doubt. Events of a kind stay in their order."""
    slight = finding.cause in ("zero", "mounting") and abs(finding.value) < GROSS_ERROR[finding.unit]
    if slight or finding.cause not in _PRECEDENCE:
        return len(_PRECEDENCE), -finding.weight
    return _PRECEDENCE[finding.cause], finding.details.get("start", -finding.weight)
