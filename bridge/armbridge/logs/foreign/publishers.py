"""Tells apart the nodes that publish joint states on one topic, and brings them to one clock.

A recording does not say who sent a message. Nodes differ in the joints that they name, the fields that they
fill and their clocks; and a placeholder, such as `joint_state_publisher`, in sending one pose over and over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from armbridge_controllers.arrays import Array, Indices, Mask
from armbridge_controllers.words import counted, listed

_MOST_SKEW = 0.5  # s: clocks that differ by more are not one clock
_MOST_DRIFT = 0.1  # s: clocks that drift further apart run at different rates, as a simulator's does
_LEAP = 5.0  # times a large step between samples, which no motion makes
_LEAST_LEAP = 20.0  # times the least step, so that an encoder's flicker is no leap
_LEAST_RETURNS = 3
_LOOK_BACK = 12  # samples within which each of two interleaved trajectories recurs


@dataclass(frozen=True, eq=False)
class Publisher:
    """Messages in order of arrival. `stamps` and `arrivals` (N,) are in ns, and an unset stamp is 0.

    `values` is (N, fields, joints), with the position first and NaN for what is absent.
    """

    joints: tuple[str, ...]
    stamps: Indices
    arrivals: Indices
    values: Array

    def __getitem__(self, rows: Mask) -> "Publisher":
        return Publisher(self.joints, self.stamps[rows], self.arrivals[rows], self.values[rows])

    @cached_property
    def is_stamped(self) -> bool:
        return bool(self.stamps.all() and 2 * len(np.unique(self.stamps)) > len(self.stamps))

    @cached_property
    def changes(self) -> int:
        """How often a field changes: a driver's do more than any placeholder's or relay's."""
        return int(np.count_nonzero(np.nan_to_num(np.diff(self.values, axis=0)).any(axis=2)))

    @property
    def filled(self) -> Mask:
        return np.asarray(~np.isnan(self.values).all(axis=(0, 2)))


def tracks(publishers: Sequence[Publisher], notes: list[str]) -> dict[str, Array]:
    """For each joint, rows of the time in seconds and then the fields, in order of time."""
    apart = [part for each in publishers for part in _without_placeholder(each, notes)]
    ranked = sorted(apart, key=lambda each: (-each.changes, -len(each.stamps)))
    lead = _lead(ranked)
    if not lead.is_stamped:
        notes.append("the messages' stamps are unset or stand still, so the times of arrival are used")
    lead = _without_clock_jumps(lead, notes)
    ranked = [_without_clock_jumps(each, []) for each in ranked]
    kept: dict[str, list[Array]] = {}
    first: dict[str, Publisher] = {}
    for publisher in ranked:
        t = _seconds(publisher, lead, notes)
        is_constant = len(t) > 1 and not publisher.changes
        accepted, contradicted = {}, []
        for place, joint in enumerate(publisher.joints):
            track = np.column_stack([t, publisher.values[:, :, place]])[np.argsort(t, kind="stable")]
            if joint in first:
                among = _among(track, main := kept[joint][0])
                # A placeholder may send only before the driver starts, or after it stops.
                if _contradicts(track if is_constant and not len(among) else among, main):
                    contradicted.append(joint)
                    continue
                if 2 * len(among) > len(track) and (first[joint].filled > publisher.filled).any():
                    continue  # a relay, which repeats the positions and drops the other fields
            accepted[joint] = track
        if contradicted:
            notes.append(_left_out(publisher, contradicted, len(first[contradicted[0]].stamps)))
            if is_constant:  # what a placeholder says of the other joints is no measurement either
                continue
        for joint, track in accepted.items():
            first.setdefault(joint, publisher)
            kept.setdefault(joint, []).append(track)
    whole = {joint: np.concatenate(parts) for joint, parts in kept.items()}
    whole = {joint: track[np.argsort(track[:, 0], kind="stable")] for joint, track in whole.items()}
    if torn := [joint for joint, track in whole.items() if _zigzags(track[:, 1])]:
        notes.append(
            f"the position of {listed(torn)} jumps back and forth between two trajectories, as if "
            "two nodes published it; they cannot be told apart, so record again with one of them stopped"
        )
    return whole


def _lead(publishers: Sequence[Publisher]) -> Publisher:
    """The one whose clock is used: the busiest, unless that is a gripper with no stamps beside an arm."""

    def activity(publisher: Publisher) -> tuple[int, int]:
        return publisher.changes * len(publisher.joints), len(publisher.stamps)

    busiest = max(publishers, key=activity)
    if busiest.is_stamped:
        return busiest
    larger = (each for each in publishers if len(each.joints) > len(busiest.joints))
    arms = (each for each in larger if each.is_stamped and set(each.joints).isdisjoint(busiest.joints))
    return max(arms, key=activity, default=busiest)


def _left_out(publisher: Publisher, joints: Sequence[str], others: int) -> str:
    positions = publisher.values[:, 0]
    what = "all zero" if not positions.any() else "moving" if np.ptp(positions, axis=0).any() else "all alike"
    what += "" if publisher.filled[1:].any() else ", with no velocity or effort"
    return (
        f"{len(positions)} messages ({what}) contradict the other {others} on {listed(joints)}, as from a "
        "second publisher such as joint_state_publisher, and are left out"
    )


def _without_placeholder(publisher: Publisher, notes: list[str]) -> Iterator[Publisher]:
    """Leaves out the commonest pose if the others jump to it and back, and splits off unstamped messages."""
    positions = np.nan_to_num(publisher.values[:, 0])
    poses, which, counts = np.unique(positions, axis=0, return_inverse=True, return_counts=True)
    zeros = np.flatnonzero(~poses.any(axis=1))
    for pose in dict.fromkeys([*zeros, counts.argmax()]):
        same, steps = which.ravel() == pose, _steps(positions)
        leaps, rest = steps[same[1:] != same[:-1]], positions[~same]
        # A driver that has not yet read its arm sends zeros, and may do so only at first.
        is_blank = pose in zeros and len(publisher.joints) > 1
        if len(rest) < 2 or len(leaps) < (1 if is_blank else 2 * _LEAST_RETURNS):
            continue
        moves = _steps(rest)
        # Two poses alone are an encoder's flicker, unless one is all zeros and the other is nowhere zero.
        least = moves[moves > 0].min(initial=np.inf) if moves.any() or not (is_blank and rest.all()) else 0.0
        brisk = np.quantile(moves, 0.9 if len(leaps) >= 2 * _LEAST_RETURNS else 1.0)
        if np.median(leaps) > max(_LEAP * brisk, _LEAST_LEAP * least):
            notes.append(_left_out(publisher[same], publisher.joints, len(rest)))
            publisher = publisher[~same]
            break
    unset = publisher.stamps == 0
    yield from (publisher[rows] for rows in (~unset, unset) if rows.any())


def _steps(values: Array) -> Array:
    return np.asarray(np.abs(np.diff(values, axis=0)).max(axis=1))


def _without_clock_jumps(publisher: Publisher, notes: list[str]) -> Publisher:
    """For a clock that was set while it ran, as at a computer's first time sync."""
    stamps, arrivals = np.diff(publisher.stamps), np.diff(publisher.arrivals)
    leaps = np.abs(stamps) > _MOST_SKEW * 1e9 + _LEAP * np.abs(arrivals)
    # In a recording that was converted, the arrivals are no clock.
    keeps_pace = 0 < stamps[~leaps].sum() < 2 * arrivals[~leaps].sum()
    if not (publisher.is_stamped and leaps.any() and keeps_pace):
        return publisher
    notes.append(f"the stamps leap by {stamps[leaps][0] * 1e-9:.4g} s; the times of arrival bridge that")
    steps = np.where(leaps, arrivals, stamps)
    return replace(publisher, stamps=publisher.stamps[0] + np.append(0, np.cumsum(steps)))


def _seconds(publisher: Publisher, lead: Publisher, notes: list[str]) -> Array:
    """The times of its messages on the clock of the `lead`, from the lead's first."""
    if not lead.is_stamped:
        return _since(publisher.arrivals, lead.arrivals)
    stamps, leading = _since(publisher.stamps, lead.stamps), _since(lead.stamps, lead.stamps)
    leads_arrivals = _since(lead.arrivals, lead.arrivals)
    arrivals, latency = _since(publisher.arrivals, lead.arrivals), leads_arrivals - leading
    if drifts := np.ptp(latency) > _MOST_DRIFT:
        order = np.argsort(leads_arrivals, kind="stable")
        arrivals = arrivals - np.interp(arrivals, leads_arrivals[order], latency[order])
    else:
        arrivals = arrivals - float(np.median(latency))
    who = listed(publisher.joints)
    if not publisher.is_stamped:
        messages = counted(len(stamps), "message")
        notes.append(f"times of arrival are used for {messages} of {who} with no usable stamp")
        return arrivals
    skew = float(np.median(arrivals - stamps))
    outside = [np.abs(t - t.clip(leading.min(), leading.max())).mean() for t in (stamps + skew, stamps)]
    if abs(skew) < _MOST_SKEW or outside[0] >= outside[1] or not leads_arrivals.any():
        return stamps
    notes.append(
        f"{who} is stamped by another clock, {abs(skew):.4g} s {'behind' if skew > 0 else 'ahead of'} the "
        "other joints', and was aligned with them by the times of arrival"
    )
    return arrivals if drifts and np.ptp(arrivals - stamps) > _MOST_DRIFT else stamps + skew


def _since(times: Indices, leads: Indices) -> Array:
    return np.asarray((times - leads[0]) * 1e-9)


def _among(track: Array, main: Array) -> Array:
    """The rows of `track` that lie among those of `main`, and not in a gap or past an end."""
    if len(main) < 2:
        return track[:0]
    gaps = np.concatenate([[np.inf], np.diff(main[:, 0]), [np.inf]])
    around = gaps[np.searchsorted(main[:, 0], track[:, 0], "right")]
    return np.asarray(track[around <= _LEAP * np.median(gaps[1:-1])])


def _contradicts(among: Array, main: Array) -> bool:
    if not len(among) or len(main) < 2:
        return False
    errors = np.abs(among[:, 1] - np.interp(among[:, 0], main[:, 0], main[:, 1]))
    return bool(np.quantile(errors, 0.75) > _LEAP * np.quantile(np.abs(np.diff(main[:, 1])), 0.9))


def _zigzags(position: Array) -> bool:
    """Whether many samples lie far from the one before, and near one a little earlier."""
    if len(position) < 2 * _LOOK_BACK or not (steps := np.abs(np.diff(position))).any():
        return False
    now = position[_LOOK_BACK:]
    back = np.min([np.abs(now - position[_LOOK_BACK - k : -k]) for k in range(1, _LOOK_BACK + 1)], axis=0)
    least = max(2 * _LEAP * np.quantile(back, 0.95), _LEAST_LEAP * back[back > 0].min(initial=np.inf))
    return bool(np.count_nonzero(steps > least) > max(2 * _LEAST_RETURNS, len(steps) / _LOOK_BACK))
