"""What the page plots and tabulates beside the poses, for each row of a track.

By name, `target`, `effort`, `command`, `residual`, `temperature` and `voltage` are (N, n). `phase` and the
running count of `bus_errors` are (N,), as are the number of `ticks` that a row stands for and how many of
those were `late`. What was not measured is NaN.
"""

from contextlib import suppress

import numpy as np

from armbridge.logs.log import Log
from armbridge.logs.ticks import Phase, Ticks
from armbridge_controllers.arrays import Array
from armbridge_controllers.estimation.balance import expected_efforts
from armbridge_controllers.estimation.diagnosis.diagnose import condition_for_diagnosis
from armbridge_controllers.estimation.spikes import without_spikes
from armbridge_controllers.estimation.unsigned import without_unsigned
from armbridge_urdf.errors import InputError

Readings = dict[str, Array]


def of_ticks(ticks: Ticks, residual: Array, rate: float) -> Readings:
    """One row, for the newest tick."""
    names = ("effort", "command", "temperature", "voltage", "phase", "bus_errors")
    late = _is_late(ticks["late"], ticks["phase"], rate).sum(keepdims=True)
    return {name: ticks[name][-1:] for name in names} | {
        "target": ticks["target_q"][-1:],
        "residual": residual[None],
        "ticks": np.array([len(ticks)], float),
        "late": late.astype(float),
    }


def of_log(log: Log, t: Array) -> Readings:
    """At those of the log's times that are `t`."""
    recording, rows = log.recording, np.searchsorted(log.recording.t, t)
    absent, unknown = np.full((len(t), recording.q.shape[1]), np.nan), np.full(len(t), np.nan)
    readings: Readings = dict.fromkeys(("phase", "bus_errors", "ticks", "late"), unknown)
    readings |= {"temperature": absent, "voltage": absent, "residual": _residual(log, t)}
    for name in ("target", "effort", "command"):
        readings[name] = absent if (values := getattr(recording, name)) is None else values[rows]
    if timing := log.timing:
        late = np.cumsum(_is_late(timing.late, timing.phase, log.arm.rate))[rows]
        readings |= {"phase": timing.phase[rows], "bus_errors": timing.bus_errors[rows]}
        readings |= {"ticks": np.diff(rows, prepend=-1.0), "late": np.diff(late, prepend=0.0)}
    return readings


def _is_late(late: Array, phase: Array, rate: float) -> Array:
    return np.asarray((late * rate >= 1) | (phase == Phase.LATE))


def _residual(log: Log, t: Array) -> Array:
    """As `compare` scores it. An arm with no mass, or a log too short to filter, has none."""
    model = log.arm.model
    with suppress(InputError):
        signals = condition_for_diagnosis(
            model, without_unsigned(model, without_spikes(model, log.recording))
        )
        residual = np.where(signals.usable, signals.effort - expected_efforts(model, signals), np.nan)
        return np.column_stack([np.interp(t, signals.t, each, np.nan, np.nan) for each in residual.T])
    return np.full((len(t), model.n), np.nan)
