"""Which of a log's signals stands for the effort, and what the user should know of that."""

from dataclasses import replace

import numpy as np

from armbridge.logs.samples import missing_notes
from armbridge_controllers.dynamics.servo import Servos
from armbridge_controllers.estimation.fitting.holds import mean_commands, mean_efforts
from armbridge_controllers.estimation.recording import Recording

_COMMANDED = "No effort was measured, so the torque commanded was fitted."
_LOOPS = (
    "The servos closed their own loops, so each effort was corrected for when in the tick it was read. "
    "Viscous friction and rotor inertia stay as described unless they differ by more than that leaves in "
    "doubt; where the servos allow it, a run under computed-torque shows them better."
)


def efforts_to_fit(recording: Recording, servos: Servos) -> Recording:
    """The recording with the best effort that it offers, and notes that say which."""
    if recording.effort is not None:
        effort, notes = mean_efforts(recording, servos), [_LOOPS] if _has_loops(recording) else []
    else:
        effort = mean_commands(recording, servos) if _has_loops(recording) else recording.command
        notes = [] if effort is None else [_COMMANDED]
    stale, missing = (
        missing_notes(recording.joint_names, recording.measured, each) for each in (recording.effort, effort)
    )
    kept = [note for note in recording.notes if note not in stale]
    return replace(recording, effort=effort, notes=(*kept, *missing, *notes))


def _has_loops(recording: Recording) -> bool:
    """A short approach under the servos' own loops does not count."""
    drive = recording.drive
    return drive is not None and bool((np.sum(drive.kp > 0, axis=0) > np.sum(drive.kp == 0, axis=0)).any())
