"""Compares a log with its arm's model, a piece at a time so that memory does not grow with its length."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np

from armbridge.config.review import estimate_notes
from armbridge.config.runnable import runnable
from armbridge.hardware.loops import servos_of
from armbridge.logs.log import Log
from armbridge.workflows.compare.caveats import runaway_notes, vibration_notes
from armbridge.workflows.compare.health import LoopHealth
from armbridge.workflows.compare.mends import Mend, mends_of
from armbridge.workflows.compare.result import Comparison
from armbridge.workflows.compare.servos import ServoComparison, compare_servos, reversed_targets
from armbridge.workflows.compare.traces import Traces
from armbridge.workflows.compare.unlogged import unlogged_joints
from armbridge.workflows.servo_arm import servo_arm
from armbridge_controllers.estimation.balance import expected_efforts
from armbridge_controllers.estimation.changes.fingerprint import Fingerprint
from armbridge_controllers.estimation.changes.of_servos import servo_fingerprint
from armbridge_controllers.estimation.conditioning import LONGER, Conditioned, gap_note, unbroken
from armbridge_controllers.estimation.diagnosis.diagnose import (
    Observations,
    condition_for_diagnosis,
    diagnose,
    observe,
)
from armbridge_controllers.estimation.diagnosis.finding import Diagnosis
from armbridge_controllers.estimation.driving import Source, driving
from armbridge_controllers.estimation.prediction import predict
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.estimation.scores import Scores, Tally, check_horizon
from armbridge_controllers.estimation.spikes import without_spikes
from armbridge_controllers.estimation.unsigned import without_unsigned
from armbridge_urdf.errors import InputError

PIECE_ROWS = 100_000

_MOST_NOTES = 30
# In less time than this, in seconds, a joint hardly reverses, so friction passes for a payload or a delay.
_SHORTEST_DIAGNOSIS = 0.9
_PLAIN_AT_ONCE = ("sign", "stop")  # causes that need no more time
_MEND_THE_LOG = Mend("Change nothing until the missing positions are settled.", {})


def compare(
    log: Log | Iterable[Log],
    *,
    horizon: float = 0.1,
    start: float = 0.0,
    traces: bool = False,
    fingerprint: bool = False,
) -> Comparison:
    """Score and diagnose a log, or the consecutive pieces of one. `traces` keeps the curves for a report, and
    `fingerprint` what it takes to set the run beside others.

    Times count from the log's first sample, as `--from` and `--to` do; `start` is how much was skipped.
    Raises InputError if the log is too short to show anything.
    """
    check_horizon(horizon)
    pieces = iter([log] if isinstance(log, Log) else log)
    piece = next(pieces, None)
    if piece is None:
        raise InputError("there is no log to compare")
    origin = float(piece.recording.t[0]) - start
    totals = _Totals(piece, horizon, start, traces, fingerprint)
    # Reading is mostly decompression, which runs beside the arithmetic on the piece before.
    with ThreadPoolExecutor(1) as reader:
        while piece is not None:
            coming = reader.submit(lambda: next(pieces, None))
            totals.add(_timed_from(origin, piece))
            piece = coming.result()
    return totals.comparison()


class _Totals:
    def __init__(self, first: Log, horizon: float, start: float, traces: bool, fingerprint: bool) -> None:
        self._fingerprints: list[Fingerprint] | None = [] if fingerprint else None
        self._arm, self._path, self._horizon = first.arm, first.path, horizon
        self._model = first.arm.model
        self._effort, self._torque, self._position, self._tracking = (Tally(self._model.n) for _ in range(4))
        self._traces = Traces(self._model) if traces else None
        self._health = LoopHealth() if first.timing else None
        self._measured, self._recorded = first.recording.measured, first.recorded
        self._unlogged = unlogged_joints(self._model, first.recording)
        self._start = self._end = start
        self._samples, self._cutoff, self._powered_seconds = 0, 0.0, 0.0
        self._sources: list[Source | None] = [None] * self._model.n
        self._observations: list[Observations] = []
        self._of_servos: list[Diagnosis] = []
        self._gaps: list[tuple[float, float]] = []
        self._notes = estimate_notes(first.arm)
        self._refusal = ""
        self._servo_arm = None
        try:
            repaired = runnable(first.arm)
        except InputError as error:
            self._notes.append(f"Positions were not predicted: {error}")
        else:
            is_own = first.recording.drive is not None
            self._servo_arm = servo_arm(repaired, own_log=is_own, recorded=first.recorded)

    def add(self, log: Log) -> None:
        recording = without_unsigned(self._model, without_spikes(self._model, log.recording))
        log = replace(log, recording=recording)
        self._end = float(log.recording.t[-1])
        self._samples += len(log.recording.t)
        self._notes += log.recording.notes
        stretches, gaps = unbroken(recording)
        self._gaps += gaps
        powered = np.ones(len(recording.t), bool) if recording.powered is None else recording.powered
        self._powered_seconds += sum(float(np.diff(recording.t[x]) @ powered[x][1:]) for x in stretches)
        if self._traces:
            self._traces.begin(log.recording)
        if self._health and log.timing:
            self._health.add(log)
            if self._traces:
                self._traces.add_timing(log.timing)
        for recording in _in_pieces(log.recording):
            try:
                signals = condition_for_diagnosis(self._model, recording)
            except InputError as error:
                self._refusal = str(error)
            else:
                self._add_signals(recording, signals)

    def comparison(self) -> Comparison:
        if not self._observations:
            raise InputError(f"{self._path}: {self._refusal}" if self._path else self._refusal)
        names = np.array(self._model.joint_names)
        # What is wrong with a model repeats, so the pieces of a long log count as one between them.
        prints = [Fingerprint.joined(x, 1 / len(x))] if (x := self._fingerprints) else []
        keep = None if self._fingerprints is None else prints.append
        diagnosis = diagnose(self._model, self._observations, self._arm.file.mounting.rpy, keep)
        diagnosis = _with_servos(diagnosis, self._of_servos)
        if too_short := 0 < self._powered_seconds < _SHORTEST_DIAGNOSIS:
            diagnosis, prints = _of_short_log(diagnosis, self._powered_seconds), []
        notes = [gap_note(self._gaps)] if self._gaps else []
        notes += runaway_notes(self._model, self._sources, self._position.rms)
        if any(self._sources) and np.isnan(self._position.rms).all():
            notes.append(f"No powered stretch of the log is as long as the horizon, {self._horizon:g} s.")
        mends = mends_of(
            diagnosis.findings, self._arm, own_log=self._health is not None, recorded=self._recorded
        )
        return Comparison(
            **vars(Scores.of(self._horizon, self._torque, self._position)),
            arm=self._arm,
            path=self._path,
            seconds=self._end - self._start,
            samples=self._samples,
            cutoff=self._cutoff,
            effort_rms=self._effort.rms,
            tracking_rms=self._tracking.rms,
            sources=tuple(self._sources),
            held_at_zero=tuple(names[~self._measured].tolist()),
            unlogged=self._unlogged,
            findings=diagnosis.findings,
            mends=(_MEND_THE_LOG,) * len(mends) if self._unlogged else mends,
            judged=diagnosis.judged,
            unexplained=diagnosis.unexplained,
            blind_spots=diagnosis.blind_spots,
            gaps=tuple(self._gaps),
            notes=tuple(dict.fromkeys(notes + self._notes))[:_MOST_NOTES],
            too_short=too_short,
            health=self._health,
            traces=self._traces,
            fingerprint=Fingerprint.joined(prints) if prints else None,
        )

    def _add_signals(self, recording: Recording, signals: Conditioned) -> None:
        self._cutoff = max(self._cutoff, signals.cutoff)
        self._notes += signals.omissions
        expected = expected_efforts(self._model, signals)
        self._notes += vibration_notes(self._model, signals, expected)
        self._effort.add(np.where(signals.usable, signals.effort, np.nan))
        self._torque.add(np.where(signals.usable, signals.effort - expected, np.nan))
        self._tracking.add(np.where(signals.sound[:, None], signals.q - signals.target, np.nan))
        if self._traces:
            self._traces.add_signals(signals, expected)
        if self._servo_arm:
            servos = compare_servos(self._servo_arm, recording)
        else:
            servos = ServoComparison(self._model, servos_of(self._arm))
        self._notes += servos.notes
        plain, drive = reversed_targets(self._model, recording), driving(recording, servos.servos)
        if servos.diagnosis:
            self._of_servos.append(servos.diagnosis)
            plain += servos.diagnosis.findings
        if servos.estimate and self._fingerprints is not None:
            self._fingerprints.append(servo_fingerprint(servos.estimate, plain))
        found = observe(self._model, recording, signals, drive, servos.servos)
        self._observations.append(replace(found, findings=(*found.findings, *plain)))
        if self._servo_arm and any(drive.sources):
            self._predict(recording, servos.without_grips(signals), servos)

    def _predict(self, recording: Recording, signals: Conditioned, servos: ServoComparison) -> None:
        try:
            prediction = predict(
                servos.model, recording, horizon=self._horizon, servos=servos.servos, signals=signals
            )
        except InputError as error:
            self._notes.append(f"Positions were not predicted: {error}")
            return
        self._sources = [new or old for new, old in zip(prediction.sources, self._sources, strict=True)]
        self._position.add(prediction.error)
        if self._traces:
            self._traces.add_prediction(prediction)


def _with_servos(of_torques: Diagnosis, of_servos: list[Diagnosis]) -> Diagnosis:
    """The servos' findings are among the torques' already. With no torque, its lack is no blind spot."""
    if not of_servos:
        return of_torques
    parts = [of_torques, *of_servos] if of_torques.judged else of_servos
    return replace(
        of_torques,
        judged=any(each.judged for each in parts),
        unexplained=tuple(dict.fromkeys(name for each in parts for name in each.unexplained)),
        blind_spots=tuple(dict.fromkeys(text for each in parts for text in each.blind_spots)),
    )


def _of_short_log(diagnosis: Diagnosis, seconds: float) -> Diagnosis:
    reason = f"The motors are on for only {seconds:.2f} s, in which one cause passes for another. {LONGER}."
    findings = tuple(each for each in diagnosis.findings if each.cause in _PLAIN_AT_ONCE)
    return replace(diagnosis, findings=findings, judged=False, unexplained=(), blind_spots=(reason,))


def _timed_from(origin: float, log: Log) -> Log:
    recording, timing = log.recording, log.timing
    drive = recording.drive and replace(recording.drive, t=recording.drive.t - origin)
    return replace(
        log,
        recording=replace(recording, t=recording.t - origin, drive=drive),
        timing=timing and replace(timing, t=timing.t - origin),
        events=tuple(replace(event, t=event.t - origin) for event in log.events),
    )


def _in_pieces(recording: Recording) -> Iterator[Recording]:
    """Views of equal length, each of no more than one and a half times PIECE_ROWS."""
    count = max(1, round(len(recording.t) / PIECE_ROWS))
    for first, last in pairwise(np.linspace(0, len(recording.t), count + 1).astype(int).tolist()):
        yield recording.part(slice(first, last))
