"""Turns a recording into evenly spaced, filtered signals with derivatives, and says which to trust.

The recording is cut at every gap and break, and no filter or difference reaches across a cut. Positions
and efforts pass through the same zero-phase filter. Logged velocities are not used: servos delay them.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from armbridge_controllers.arrays import Array, Mask
from armbridge_controllers.dynamics.model import Model
from armbridge_controllers.estimation import stops
from armbridge_controllers.estimation.filtering import SETTLING, choose_cutoff, derivatives, low_pass, widened
from armbridge_controllers.estimation.recording import Recording
from armbridge_urdf.errors import InputError

LONGER = "Widen --from and --to, or record for longer: 2 s of motion to compare, and 20 s to identify"

# A gap is longer than so many seconds and so many usual periods, so that a dropped row or two is none.
_SHORTEST_GAP = 0.02
_GAP_PERIODS = 3.5
_ROWS_PER_CUTOFF = 10  # filtered signals are thinned to no fewer rows in a period of the cut-off
_FEWEST_ROWS = 12
_MOST_GAPS_LISTED = 3
_MOST_SPECTRUM_ROWS = 120_000
# The median period is the log's rate if it is within this share of the mean.
_EVEN = 0.05
# A stretch must last this many settling times, to keep something after its ends are trimmed.
_SHORTEST_STRETCH = 2.5
# A rest at a limit is mentioned from this many seconds.
_NOTABLE_REST = 0.05


@dataclass(frozen=True, eq=False)
class Conditioned:
    """M filtered samples, `rate` a second within each of `pieces`. Arrays are (M, n) unless stated.

    `t` (M,) is the recording's own time. `effort`, `command` and `target` are NaN where not logged.
    `sound` (M,) is False near the ends of a piece and where the motors were off or the arm pressed on
    an obstacle. `usable` is where, besides, a joint has an effort and is not on its stop: the samples
    to fit and score. `still` is where a joint stands still, so that its friction may be anything up to
    its Coulomb value. `pressed` is where it pushes on a stop, and `stopped` where one may be carrying it.
    `noise` (n,) is the RMS that the filter took off the positions, and `period` the recording's own.
    `gaps` holds (start, seconds). `omissions` says what else was left out, in sentences.
    """

    t: Array
    q: Array
    qd: Array
    qdd: Array
    effort: Array
    command: Array
    target: Array
    sound: Mask
    usable: Mask
    still: Mask
    pressed: Mask
    stopped: Mask
    noise: Array
    period: float
    rate: float
    cutoff: float
    pieces: tuple[slice, ...]
    gaps: tuple[tuple[float, float], ...]
    omissions: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """The gaps and the omissions, in sentences."""
        return (gap_note(list(self.gaps)), *self.omissions) if self.gaps else self.omissions

    def smooth(self, values: Array, cutoff: float | None = None) -> Array:
        """`values` (M, ...) through the signals' own filter, or one with a lower cut-off, piece by piece.

        The logged effort was filtered, so a sharp term such as sign(qd) must be too before they are compared.
        """
        return np.concatenate(
            [low_pass(values[rows], self.rate, cutoff or self.cutoff) for rows in self.pieces]
        )


def unbroken(recording: Recording) -> tuple[list[slice], list[tuple[float, float]]]:
    """The runs of rows with no gap or break inside, and each gap as (start, seconds)."""
    t, cuts, gaps = recording.t, {0, len(recording.t), *recording.breaks}, []
    # Each backend of a run has its own rate, so a gap is judged against the rows around it.
    for first, last in pairwise(sorted(cuts)):
        periods = np.diff(t[first:last])
        if len(periods):
            longest = max(_SHORTEST_GAP, _GAP_PERIODS * np.percentile(periods, 80))
            for row in np.flatnonzero(periods > longest).tolist():
                cuts.add(first + row + 1)
                gaps.append((float(t[first + row]), float(periods[row])))
    return [slice(first, last) for first, last in pairwise(sorted(cuts))], gaps


def condition(
    model: Model, recording: Recording, *, cutoff: float | None = None, lowest: float = 4.0
) -> Conditioned:
    """Filter at `cutoff` Hz, by default chosen from the positions' spectrum and no less than `lowest`.
    It is at most a quarter of the sample rate. Raises InputError if no stretch is long enough."""
    runs, gaps = unbroken(recording)
    most = max(runs, key=lambda rows: rows.stop - rows.start)
    runs = [rows for rows in runs if rows.stop - rows.start >= _FEWEST_ROWS]
    if not runs:
        raise _too_short(recording.t[most], f"{_FEWEST_ROWS} rows")
    periods = np.concatenate([np.diff(recording.t[rows]) for rows in runs])
    typical, mean = float(np.median(periods)), float(periods.mean())
    # Rows that arrive in bursts, or with rounded times, have a median period that is not their rate.
    rate = 1 / (typical if abs(typical / mean - 1) < _EVEN else mean)
    if cutoff is None:
        longest = max(runs, key=lambda rows: rows.stop - rows.start)
        t = recording.t[longest]
        grid = _grid(t, rate)
        q = _resampled(recording.q[longest], t, grid[-_MOST_SPECTRUM_ROWS:])[0]
        # A short log must keep something after its ends are trimmed.
        cutoff = max(choose_cutoff(q, rate), lowest, 6 * SETTLING / float(t[-1] - t[0]))
    cutoff = min(cutoff, rate / 4)
    runs = [rows for rows in runs if np.ptp(recording.t[rows]) * cutoff >= _SHORTEST_STRETCH * SETTLING]
    if not runs:
        raise _too_short(recording.t[most], f"{_SHORTEST_STRETCH * SETTLING / cutoff:.2g} s")
    step = max(1, int(rate / (_ROWS_PER_CUTOFF * cutoff) + 1e-6))
    pieces = [_filtered(recording, rows, rate, cutoff, step) for rows in runs]
    return _joined(model, pieces, 1 / rate, rate / step, cutoff, gaps)


def _too_short(t: Array, needed: str) -> InputError:
    found = f"{np.ptp(t):.2g} s ({len(t)} rows)"
    return InputError(f"its longest stretch with no gap is {found}, and filtering needs {needed}.\n{LONGER}")


def gap_note(gaps: list[tuple[float, float]]) -> str:
    """A sentence that lists the first few gaps."""
    listed = ", ".join(
        f"{1e3 * seconds:.0f} ms at {start:.2f} s" for start, seconds in gaps[:_MOST_GAPS_LISTED]
    )
    count = "a gap" if len(gaps) == 1 else f"{len(gaps)} gaps"
    more = ", ..." if len(gaps) > _MOST_GAPS_LISTED else ""
    return f"The log has {count} ({listed}{more}); nothing was differentiated or predicted across a gap."


@dataclass(frozen=True, eq=False)
class _Piece:
    signals: dict[str, Array]
    inside: Mask
    unpowered: Mask
    still: Mask
    noise: Array


def _grid(t: Array, rate: float) -> Array:
    return np.asarray(t[0] + np.arange(int((t[-1] - t[0]) * rate + 1e-6) + 1) / rate)


def _resampled(values: Array, t: Array, grid: Array) -> tuple[Array, Mask]:
    """`values` at the times `grid`, with missing ones bridged, and where that bridged a long way."""
    result = np.zeros((len(grid), values.shape[1]), order="F")
    missing = np.zeros(result.shape, dtype=bool)
    for index, column in enumerate(values.T):
        known = np.isfinite(column)
        if known.all():
            result[:, index] = np.interp(grid, t, column)
        elif known.sum() < 2:
            missing[:, index] = True
        else:
            result[:, index] = np.interp(grid, t[known], column[known])
            edges = np.concatenate([[-np.inf], t[known], [np.inf]])
            longest = max(_SHORTEST_GAP, _GAP_PERIODS * float(np.median(np.diff(t[known]))))
            missing[:, index] = np.diff(edges)[np.searchsorted(t[known], grid)] > longest
    return result, missing


def _filtered(recording: Recording, rows: slice, rate: float, cutoff: float, step: int) -> _Piece:
    t = recording.t[rows]
    grid = _grid(t, rate)
    edge = max(2, round(SETTLING * rate / cutoff))
    raw = _resampled(recording.q[rows], t, grid)[0]
    q = low_pass(raw, rate, cutoff)
    qd, qdd = derivatives(q, rate)
    signals = {"t": grid, "q": q, "qd": qd, "qdd": qdd}
    for name in ("effort", "command", "target"):
        if (logged := getattr(recording, name)) is None:
            signals[name] = np.broadcast_to(np.nan, q.shape)
        else:
            values, missing = _resampled(logged[rows], t, grid)
            signals[name] = np.where(widened(missing, edge), np.nan, low_pass(values, rate, cutoff))
    inside = np.zeros(len(grid), dtype=bool)
    inside[edge:-edge] = True
    off = np.zeros(len(t)) if recording.powered is None else (~recording.powered[rows]).astype(float)
    unpowered = widened(np.interp(grid, t, off) > 0, edge)
    noise = np.sqrt(np.mean((raw - q) ** 2, axis=0))
    signals = {name: np.ascontiguousarray(values[::step]) for name, values in signals.items()}
    still = stops.standing_still(signals["q"], noise, rate / step)
    return _Piece(signals, inside[::step], unpowered[::step], still, noise)


def _joined(
    model: Model,
    pieces: list[_Piece],
    period: float,
    rate: float,
    cutoff: float,
    gaps: list[tuple[float, float]],
) -> Conditioned:
    signals = {name: np.concatenate([piece.signals[name] for piece in pieces]) for name in pieces[0].signals}
    lengths = [len(piece.inside) for piece in pieces]
    unpowered = np.concatenate([piece.unpowered for piece in pieces])
    still = np.concatenate([piece.still for piece in pieces])
    sound = np.concatenate([piece.inside for piece in pieces]) & ~unpowered
    q, effort, edge = signals["q"], signals["effort"], round(SETTLING * rate / cutoff)

    valid = sound[:, None] & np.isfinite(effort)
    rigid = model.inverse_dynamics(q, signals["qd"], signals["qdd"])
    excess = model.drives.torque_scale * (effort - model.drives.offset) - rigid
    at_limit = stops.at_limits(model.description, q, still)
    pressed = stops.pressing(effort, excess, still, valid) & (
        at_limit | ~stops.only_pausing(still, valid, rate)
    )
    # A gripper is meant to be stopped by what it holds, which is no fault and loads no other joint.
    gripping = stops.gripping(model, excess, still, valid) & ~at_limit
    pressed &= ~gripping
    # A joint's own stop loads that joint alone, but an obstacle loads every joint that carries the link.
    sound &= ~widened(np.asarray((pressed & ~at_limit).any(axis=1)), edge)
    stopped = widened(pressed | at_limit | gripping, edge)

    notes = []
    if unpowered.any():
        seconds = unpowered.sum() / rate
        notes.append(f"{seconds:.1f} s with the motors off or ramping in were left out.")
    for index, name in enumerate(model.joint_names):
        if seconds := gripping[:, index].sum() / rate:
            notes.append(f"{name} seems to have gripped something for {seconds:.1f} s; that was left out.")
        if pressed[:, index].any():
            seconds, first = pressed[:, index].sum() / rate, signals["t"][pressed[:, index]][0]
            notes.append(
                f"{name} pressed on a stop for {seconds:.1f} s, from {first:.1f} s; that was left out."
            )
        elif (resting := (at_limit & valid)[:, index]).sum() >= _NOTABLE_REST * rate:
            notes.append(f"{name} rested at its limit for {resting.sum() / rate:.1f} s; that was left out.")
    ends = np.cumsum([0, *lengths]).tolist()
    return Conditioned(
        **signals,
        sound=sound,
        usable=valid & sound[:, None] & ~stopped,
        still=still,
        pressed=pressed,
        stopped=stopped,
        noise=np.sqrt(np.average([piece.noise**2 for piece in pieces], axis=0, weights=lengths)),
        period=period,
        rate=rate,
        cutoff=cutoff,
        pieces=tuple(slice(first, last) for first, last in pairwise(ends)),
        gaps=tuple(gaps),
        omissions=tuple(notes),
    )
