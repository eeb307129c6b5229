"""Finds wild samples, as from a corrupt packet or a slip in a spreadsheet, and bridges them.

A spike leaves a signal for a few rows and comes back, by far more than the signal moves from row to row
around it. A step does not come back, and noise or vibration is as large in the rows around.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation.filtering import widened
from armbridge_controllers.estimation.recording import Recording

_MOST_ROWS, _LONGEST_SECONDS = 5, 0.1
# Rows further apart than this are waypoints, each of which may be anywhere.
_SLOWEST_PERIOD = 0.2
_ROWS_AROUND, _TIMES_USUAL_STEP = 30, 5.0
_LEAST_POSITION = {"rad": 0.01, "m": 0.002}
# A torque may really jump, so a wild one is also this many times the joint's usual.
_TIMES_USUAL_TORQUE = 2.0
# A controller may kick so briefly that no effort shows it, so a wild command is this much larger again.
_KICK = 5.0
_ROWS_TO_ANSWER = 3
_FELT = 0.25  # the least share of an impulse that must show as momentum


def without_spikes(model: Model, recording: Recording, speeds: Array | None = None) -> Recording:
    """The recording with its spikes bridged, and a note for each signal that had any.

    A position that the joint can reach in one row at these `speeds` (n,) is taken to be meant.
    """
    t, joints = recording.t, model.description.independent
    least = np.array([_LEAST_POSITION[joint.unit] for joint in joints])
    if speeds is not None and len(t) > 1:
        least = np.maximum(least, speeds * np.median(np.diff(t)))
    # Where the drives' own commands were logged, the target is not wild and the command only vouches.
    trusted = recording.drive is not None
    wild, floors = {}, {}
    for name in ("q", "effort", "command") if trusted else ("q", "target", "effort", "command"):
        if (values := getattr(recording, name)) is not None:
            floors[name] = least if name in ("q", "target") else _least_torque(values)
            wild[name] = spikes(t, values, floors[name])
    if "effort" in wild and "command" in wild:
        # A torque that was both sent and measured was real.
        sent, measured = (widened(wild[name], _ROWS_TO_ANSWER) for name in ("command", "effort"))
        wild["effort"], wild["command"] = wild["effort"] & ~sent, wild["command"] & ~measured
    if trusted:
        wild.pop("command", None)
    elif (command := recording.command) is not None:
        wild["command"] &= np.abs(command) > _KICK * floors["command"]
    for name in wild.keys() & {"effort", "command"}:
        wild[name] &= ~_felt(model, recording, getattr(recording, name), wild[name])
    for name, mask in wild.items():
        if not mask.any():
            continue
        values, (row, j) = getattr(recording, name), np.argwhere(mask)[0]
        unit = joints[j].unit if name in ("q", "target") else joints[j].effort_unit
        signal, count = "position" if name == "q" else name, int(mask.sum())
        note = (
            f"The {signal} of {joints[j].name} spikes to {values[row, j]:.4g} {unit} at "
            f"{t[row]:.3f} s. "
            + ("That sample was" if count == 1 else f"{count} such {signal}s were")
            + " replaced from the rows around."
        )
        changes: dict[str, Any] = {name: _bridged(t, values, mask), "notes": (note, *recording.notes)}
        recording = replace(recording, **changes)
    return recording


def spikes(t: Array, values: Array, least: Array) -> Mask:
    """Where `values` (N, n) have a spike of more than `least` (n,). NaN is passed over."""
    wild = np.zeros(values.shape, dtype=bool)
    for j, column in enumerate(values.T):
        rows = np.flatnonzero(np.isfinite(column))
        steps = np.abs(np.diff(column[rows]))
        if len(rows) <= 2 * _MOST_ROWS or steps.max() <= least[j] / 2:
            continue
        if (period := float(np.median(np.diff(t[rows])))) > _SLOWEST_PERIOD:
            continue
        most = int(np.clip(_LONGEST_SECONDS / period, 1, _MOST_ROWS))
        excess = np.abs(column[rows] - ndimage.median_filter(column[rows], 2 * most + 1, mode="mirror"))
        # The largest steps nearby may be the spike's own, so the next largest is the usual one.
        around = min(_ROWS_AROUND, len(steps) // 2)
        usual = ndimage.rank_filter(steps, -2 - _MOST_ROWS, 2 * around + 1, mode="mirror")
        is_far = np.diff(t[rows]) > _SLOWEST_PERIOD
        is_waypoint = np.append(is_far, False) | np.append(False, is_far)
        wild[rows, j] = (excess > least[j] + _TIMES_USUAL_STEP * np.append(usual, usual[-1])) & ~is_waypoint
    return wild


def _felt(model: Model, recording: Recording, torques: Array, wild: Mask) -> Mask:
    """Those `wild` torques across which the joint's speed changed about as their impulse would have it."""
    t, q, felt = recording.t, recording.q, np.zeros_like(wild)
    for j in np.flatnonzero(wild.any(axis=0)):
        for (rows,) in ndimage.find_objects(ndimage.label(wild[:, j])[0]):
            before, after = rows.start - 1, rows.stop
            first, last = before - _ROWS_TO_ANSWER, after + _ROWS_TO_ANSWER
            if first < 0 or last >= len(t):
                continue
            change = (q[last, j] - q[after, j]) / (t[last] - t[after])
            change -= (q[before, j] - q[first, j]) / (t[before] - t[first])
            excess = torques[rows, j] - torques[[before, after], j].mean()
            impulse = float(excess @ np.diff(t[rows.start : after + 1]))
            momentum = change * model.mass_matrix(q[before])[j, j]
            felt[rows, j] = _FELT * impulse**2 < momentum * impulse < impulse**2 / _FELT
    return felt


def _least_torque(torques: Array) -> Array:
    usual = np.percentile(np.abs(np.nan_to_num(torques[:: len(torques) // 5000 + 1])), 95, axis=0)
    return np.asarray(_TIMES_USUAL_TORQUE * np.maximum(usual, 0.02 * usual.max()))


def _bridged(t: Array, values: Array, wild: Mask) -> Array:
    result = values.copy()
    for j in np.flatnonzero(wild.any(axis=0)):
        sound = np.isfinite(values[:, j]) & ~wild[:, j]
        result[wild[:, j], j] = np.interp(t[wild[:, j]], t[sound], values[sound, j])
    return result
