"""Finds efforts that have lost their sign, as the current that many servos report has, and leaves them out.

A joint that always bears its weight has an effort of one sign too. But the size of a torque that does
change sign comes down to zero and folds back, which no signed balance can fit.
"""

from dataclasses import replace

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation import balance
from armbridge_controllers.estimation.conditioning import condition
from armbridge_controllers.estimation.recording import Recording
from armbridge_controllers.words import listed
from armbridge_urdf.errors import InputError

_RATE, _MOST_ROWS, _FEWEST_ROWS = 100.0, 3000, 50
# A fold comes to within this share of the effort's peak from zero.
_NEAR_ZERO = 0.25
# A torque has both signs if it has each in this share of the rows.
_EACH_WAY = 0.1
# A folded fit is clearly better if it leaves under this share of the signed fit's squares. A signed fit has
# failed if it leaves over this share of the effort's variance.
_CLEARLY_BETTER, _FAILED = 0.5, 0.3
# Friction is tried at these multiples of the rigid-body torque, to find where the sum changes sign.
_FRICTIONS = (0.0, 0.3, 1.0, 3.0, 30.0)


def without_unsigned(model: Model, recording: Recording) -> Recording:
    """The recording without such efforts, and with a note if it had any."""
    if (effort := recording.effort) is None:
        return recording
    lowest, highest = np.fmin.reduce(effort, axis=0), np.fmax.reduce(effort, axis=0)
    varies = highest > lowest
    one_signed = varies & ((lowest >= 0) | (highest <= 0))
    least, most = np.sort(np.abs([lowest, highest]), axis=0)
    if not (near_zero := one_signed & (least < _NEAR_ZERO * most)).any():
        return recording
    folded, unfit = _folds(model, recording, near_zero)
    # One servo that is seen to drop the sign speaks for all, unless another is seen to keep it.
    unsigned = folded if (varies & ~one_signed).any() else one_signed & (folded | unfit).any()
    if not unsigned.any():
        return recording
    note = (
        f"The effort of {listed(np.array(model.joint_names)[unsigned])} never changes sign, though the "
        "motion needs torque both ways. It is unsigned, as many servos' current is, and was left out. Log a "
        "signed current or torque."
    )
    effort = np.where(unsigned, np.nan, effort)
    return replace(
        recording, effort=None if np.isnan(effort).all() else effort, notes=(note, *recording.notes)
    )


def _folds(model: Model, recording: Recording, joints: Mask) -> tuple[Mask, Mask]:
    """Where the size of a torque fits the effort clearly better than a torque does, and where a joint that
    needs both signs is just not fitted by one."""
    folded, unfit = np.zeros((2, model.n), dtype=bool)
    try:
        signals = condition(model, _thinned(recording))
    except InputError:
        return folded, unfit
    motion, drives = (signals.qd, signals.qdd), model.drives
    rigid = model.inverse_dynamics(signals.q, *motion)
    sliding = balance.direction(
        np.eye(model.n), *motion, drives.friction_speed, signals.still, 1 / signals.rate
    )
    direction = signals.smooth(sliding)
    for j in np.flatnonzero(joints):
        rows = np.flatnonzero(signals.usable[:, j] & ~signals.still[:, j])
        if len(rows := rows[:: len(rows) // _MOST_ROWS + 1]) < _FEWEST_ROWS:
            continue
        size, load, way = np.abs(signals.effort[rows, j]), rigid[rows, j], direction[rows, j]
        terms = np.column_stack([load, way, signals.qd[rows, j], signals.qdd[rows, j]])
        sums = [load + share * (np.abs(load).mean() + 1e-9) * way for share in _FRICTIONS]
        sums = [each for each in sums if min(np.mean(each > 0), np.mean(each < 0)) > _EACH_WAY]
        if sums:
            signed = _left(terms, size)
            folded[j] = (
                min(_left(terms * np.sign(each)[:, None], size) for each in sums) < _CLEARLY_BETTER * signed
            )
            unfit[j] = signed > _FAILED * size.var() and min(np.mean(load > 0), np.mean(load < 0)) > _EACH_WAY
    return folded, unfit


def _thinned(recording: Recording) -> Recording:
    """Its positions and efforts at no less than _RATE, which is enough to show a fold."""
    t, effort, powered = recording.t, recording.effort, recording.powered
    step = max(1, int(len(t) / (_RATE * np.ptp(t) + 1)))
    effort, powered = (
        (None if effort is None else effort[::step]),
        (None if powered is None else powered[::step]),
    )
    breaks = tuple(-(-row // step) for row in recording.breaks)
    return Recording(
        recording.joint_names,
        t[::step],
        recording.q[::step],
        recording.measured,
        effort=effort,
        powered=powered,
        breaks=breaks,
    )


def _left(columns: Array, values: Array) -> float:
    """The mean square that these columns and a constant leave."""
    columns = np.column_stack([columns, np.ones(len(values))])
    return float(np.mean((values - columns @ np.linalg.lstsq(columns, values)[0]) ** 2))
